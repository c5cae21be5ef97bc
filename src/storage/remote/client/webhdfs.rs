//! Reads through Hadoop's REST API, where ranges are in the query and replies name no range or version.

use reqwest::Response;

use super::failure::AttemptError;
use super::object::{ObjectVersion, Session};
use super::ranges::{RangeBody, check_encoding};
use super::reply::{bad_reply, read_body, status_failure};
use crate::error::{Error, Result};
use crate::storage::Piece;

async fn get(session: &Session, parameters: &[(&str, &str)]) -> Result<Response, AttemptError> {
    let mut url = session.object.url().clone();
    url.query_pairs_mut().extend_pairs(parameters);
    let reply = session.get(url, &[]).await?;
    if reply.status() != 200 {
        return Err(status_failure(&session.retry, reply).await);
    }
    check_encoding(&session.object, &reply)?;
    Ok(reply)
}

fn version_in(body: &[u8]) -> Result<ObjectVersion> {
    let status = serde_json::from_slice::<serde_json::Value>(body).unwrap_or_default();
    let status = &status["FileStatus"];
    if status["type"] == "DIRECTORY" {
        return Err(Error::from_errno(libc::EISDIR));
    }
    let size = status["length"].as_u64().ok_or_else(|| bad_reply("it is no FileStatus"))?;
    let version_tag = Some(format!("{} {}", status["fileId"], status["modificationTime"]));
    Ok(ObjectVersion { size, version_tag, generation: None })
}

/// Asks for the file's status and returns its size. Fails if the version has changed.
pub(crate) async fn check_status(session: &Session) -> Result<u64> {
    let Session { object, retry } = session;
    let attempt = || async {
        let mut reply = get(session, &[("op", "GETFILESTATUS")]).await?;
        Ok(version_in(&read_body(&mut reply, 1 << 20).await?)?)
    };
    let version = object.read(|| retry.with_retries(attempt)).await?;
    object.pin(version.clone()).map(|()| version.size)
}

/// Runs `reads` between two checks of the version, so that all their bytes are of that version.
pub(crate) async fn with_version_checks<T>(
    session: &Session,
    reads: impl Future<Output = T>,
) -> Result<T> {
    if !session.object.is_pinned() {
        check_status(session).await?;
    }
    let counts = reads.await;
    check_status(session).await.map(|_| counts)
}

/// Requests `piece`, which must lie within the file.
pub(crate) async fn request_range(
    session: &Session,
    piece: Piece,
) -> Result<RangeBody, AttemptError> {
    let (offset, length) = (piece.offset.to_string(), piece.size as u64);
    let parameters = [("op", "OPEN"), ("offset", &offset), ("length", &length.to_string())];
    let reply = get(session, &parameters).await?;
    if let Some(promised) = reply.content_length().filter(|&promised| promised != length) {
        return Err(bad_reply(format!("it has {promised} bytes, and not {length}")).into());
    }
    Ok(RangeBody { reply, length })
}
