//! Hadoop's REST API, whose ranges are in the query, and whose replies do not say what they hold.

use object_store::client::HttpRequest;
use url::Url;

use super::address::web_url;
use super::object::{Object, Version};
use super::ranges::{Body, check_encoding};
use super::reply::{body_of, refusal, wrong};
use super::retry::{Failure, RetryControl};
use crate::config::RemoteSettings;
use crate::error::{Error, Result};
use crate::storage::Piece;
use crate::storage::remote::RemoteOptions;

/// Without the parameters that each request sets, and with the user.
pub fn address(mut url: Url, options: &RemoteOptions, settings: &RemoteSettings) -> Url {
    let mut pairs: Vec<_> = url.query_pairs().into_owned().collect();
    let in_query = pairs.iter().find(|(name, _)| name == "user.name").map(|(_, user)| user.clone());
    let of_setting = Some(settings.webhdfs_user.to_owned()).filter(|user| !user.is_empty());
    let user = options.user_name.clone().or(in_query).or(of_setting);
    let is_set_later =
        |name: &str| ["op", "offset", "length", "noredirect", "user.name"].contains(&name);
    pairs.retain(|(name, _)| !is_set_later(&name.to_ascii_lowercase()));
    url.query_pairs_mut()
        .clear()
        .extend_pairs(pairs)
        .extend_pairs(user.map(|user| ("user.name", user)));
    url
}

pub fn delegate(request: &mut HttpRequest, token: &str) -> Result<()> {
    let mut url = web_url(&request.uri().to_string())?;
    if !url.query_pairs().any(|(name, _)| name == "delegation") {
        url.query_pairs_mut().append_pair("delegation", token);
    }
    *request.uri_mut() =
        url.as_str().parse().map_err(|_| Error::invalid("the token is too long"))?;
    Ok(())
}

async fn get(
    object: &Object,
    retry: &RetryControl,
    parameters: &[(&str, &str)],
) -> Result<reqwest::Response, Failure> {
    let mut url = object.url.clone();
    url.query_pairs_mut().extend_pairs(parameters);
    let reply = object.get(retry, url, &[]).await?;
    if reply.status() != 200 {
        return Err(refusal(retry, reply).await);
    }
    check_encoding(object, &reply)?;
    Ok(reply)
}

fn version_in(body: &[u8]) -> Result<Version> {
    let status = serde_json::from_slice::<serde_json::Value>(body).unwrap_or_default();
    let status = &status["FileStatus"];
    if status["type"] == "DIRECTORY" {
        return Err(Error::from_errno(libc::EISDIR));
    }
    let size = status["length"].as_u64().ok_or_else(|| wrong("it is no FileStatus"))?;
    Ok(Version {
        generation: None,
        size,
        stamp: Some(format!("{} {}", status["fileId"], status["modificationTime"])),
    })
}

/// Gives the size, and fails if the file is not the one that it was.
pub async fn check_status(object: &Object, retry: &RetryControl) -> Result<u64> {
    let attempt = || async {
        let mut reply = get(object, retry, &[("op", "GETFILESTATUS")]).await?;
        Ok(version_in(&body_of(&mut reply, 1 << 20).await?)?)
    };
    let version = object.with_fresh_credentials(|| retry.persist(attempt)).await?;
    object.pin(version.clone()).map(|()| version.size)
}

/// What is read between two equal statuses is of that version.
pub async fn guard<T>(
    object: &Object,
    retry: &RetryControl,
    reads: impl Future<Output = T>,
) -> Result<T> {
    if !object.is_pinned() {
        check_status(object, retry).await?;
    }
    let counts = reads.await;
    check_status(object, retry).await.map(|_| counts)
}

/// The piece lies within the file.
pub async fn ask(object: &Object, retry: &RetryControl, piece: Piece) -> Result<Body, Failure> {
    let (offset, length) = (piece.offset.to_string(), piece.size as u64);
    let reply =
        get(object, retry, &[("op", "OPEN"), ("offset", &offset), ("length", &length.to_string())])
            .await?;
    match reply.content_length().filter(|&promised| promised != length) {
        Some(promised) => Err(wrong(format!("it has {promised} bytes, and not {length}")).into()),
        None => Ok(Body { reply, length }),
    }
}
