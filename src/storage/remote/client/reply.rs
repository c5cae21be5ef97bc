//! Reads a reply's headers and body, and turns an error status into an error.

use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
use reqwest::Response;

use super::failure::AttemptError;
use super::retry::RetryControl;
use crate::config::intern;
use crate::error::{Cause, Error, Kind, Native};

/// Returns the error for a reply that breaks the protocol.
pub(crate) fn bad_reply(problem: impl std::fmt::Display) -> Error {
    Error::new(Kind::Io, format!("the server's reply cannot be trusted: {problem}"))
}

/// Returns a header's trimmed value, or None if it is absent or not ASCII.
pub(crate) fn header(reply: &Response, name: impl http::header::AsHeaderName) -> Option<&str> {
    reply.headers().get(name)?.to_str().ok().map(str::trim)
}

/// Reads the body, and stops early once it has at least `limit` bytes.
pub(crate) async fn read_body(reply: &mut Response, limit: usize) -> Result<Vec<u8>, AttemptError> {
    let mut body = Vec::new();
    while body.len() < limit {
        let Some(chunk) = reply.chunk().await? else { break };
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Returns the short identifier that starts `text`. No more of a body is shown: S3's repeats secrets.
fn identifier(text: &str) -> Option<&str> {
    let length =
        text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'-').count();
    (1..=64).contains(&length).then(|| &text[..length])
}

/// Returns the error code in an object store's XML, or the exception's name in Hadoop's JSON.
pub(crate) fn error_code_in(body: &str) -> Option<&str> {
    let of_hadoop =
        || Some(body.split_once("\"exception\"")?.1.trim_start_matches([' ', ':', '"']));
    identifier(body.split_once("<Code>").map(|(_, rest)| rest).or_else(of_hadoop)?)
}

fn retry_after(reply: &Response) -> Option<Duration> {
    let text = header(reply, RETRY_AFTER)?;
    let until_date =
        || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// Turns an unsuccessful reply into a failure, which is transient if it is a timeout or the settings list its status.
pub(crate) async fn status_failure(retry: &RetryControl, mut reply: Response) -> AttemptError {
    let body = read_body(&mut reply, 16 << 10).await.unwrap_or_default();
    let (status, body) = (reply.status(), String::from_utf8_lossy(&body));
    let code = error_code_in(&body);
    let kind = match (status.as_u16(), code) {
        (404 | 410, _) => Kind::NotFound,
        (401 | 403 | 407, _) | (400, Some("ExpiredToken" | "InvalidToken")) => Kind::Permission,
        (507, _) => Kind::NoSpace,
        _ => Kind::Io,
    };
    let in_body = || identifier(body.split_once("<Region>")?.1);
    let region = header(&reply, "x-amz-bucket-region").and_then(identifier).or_else(in_body);
    let is_misdirected = status == 301
        || (status == 400 && kind != Kind::Permission && code != Some("RequestTimeout"));
    let cause = match (code, region) {
        (Some("NoSuchBucket" | "ContainerNotFound"), _) => Cause::MissingBucket,
        (Some("AccessDenied"), _) if status == 403 => Cause::AccessDenied,
        (_, Some(region)) if is_misdirected => Cause::WrongRegion(intern(region)),
        _ => Cause::Other,
    };
    // These say that the request was too slow in coming, which is a stall like any other.
    let is_stall = status == 408 || code == Some("RequestTimeout");
    let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
    let mut error = Error::new(kind, format!("HTTP {status}{code}"))
        .with_native(Native::Http(status.as_u16().into()))
        .with_cause(cause);
    if let Cause::WrongRegion(region) = cause {
        error = error.with_remedy(format!("the bucket is in {region}"));
    }
    let mut retried = retry.settings().retried_statuses.split(',');
    match is_stall || retried.any(|listed| listed == status.as_str()) {
        true => AttemptError::Transient(error, retry_after(&reply)),
        false => AttemptError::Permanent(error),
    }
}
