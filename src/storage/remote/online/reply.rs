//! What a reply's status and headers mean.

use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
use reqwest::Response;

use super::network::failure_of;
use super::retry::{Failure, RetryControl};
use crate::error::{Cause, Error, Kind, Native};

/// The server has broken the protocol.
pub fn wrong(problem: impl std::fmt::Display) -> Error {
    Error::new(Kind::Io, format!("the server's reply cannot be trusted: {problem}"))
}

pub fn header(reply: &Response, name: impl http::header::AsHeaderName) -> Option<&str> {
    reply.headers().get(name)?.to_str().ok().map(str::trim)
}

/// The body, or its start if it is longer than `most`.
pub async fn body_of(reply: &mut Response, most: usize) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while body.len() < most {
        let Some(chunk) = reply.chunk().await.map_err(failure_of)? else { break };
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// A server's own word. The rest of a body is never shown, since S3's repeats the request's secrets.
fn word(text: &str) -> Option<&str> {
    let length =
        text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'-').count();
    (1..=64).contains(&length).then(|| &text[..length])
}

pub fn code_in(body: &str) -> Option<&str> {
    let of_hadoop =
        || Some(body.split_once("\"exception\"")?.1.trim_start_matches([' ', ':', '"']));
    word(body.split_once("<Code>").map(|(_, rest)| rest).or_else(of_hadoop)?)
}

fn pause_asked_by(reply: &Response) -> Option<Duration> {
    let text = header(reply, RETRY_AFTER)?;
    let until_date =
        || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// For a reply that is no success.
pub async fn refusal(retry: &RetryControl, mut reply: Response) -> Failure {
    let (status, body) = (reply.status(), body_of(&mut reply, 16 << 10).await.unwrap_or_default());
    let body = String::from_utf8_lossy(&body);
    let code = code_in(&body);
    let kind = match (status.as_u16(), code) {
        (404 | 410, _) => Kind::NotFound,
        (401 | 403 | 407, _) | (400, Some("ExpiredToken" | "InvalidToken")) => Kind::Permission,
        (507, _) => Kind::NoSpace,
        _ => Kind::Io,
    };
    let lacks_bucket = matches!(code, Some("NoSuchBucket" | "ContainerNotFound"));
    let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
    let mut error = Error::new(kind, format!("HTTP {status}{code}"))
        .with_native(Native::Http(status.as_u16().into()))
        .with_cause(if lacks_bucket { Cause::MissingBucket } else { Cause::Other });
    let in_body = || word(body.split_once("<Region>")?.1);
    let region = header(&reply, "x-amz-bucket-region").and_then(word).or_else(in_body);
    if let Some(region) = region.filter(|_| matches!(status.as_u16(), 301 | 400)) {
        error =
            error.with_remedy(format!("the bucket is in {region}: set AWS_DEFAULT_REGION to that"));
    }
    match retry.settings().retried_statuses.split(',').any(|listed| listed == status.as_str()) {
        true => Failure::Passing(error, pause_asked_by(&reply)),
        false => Failure::Final(error),
    }
}
