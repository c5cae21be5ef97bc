//! Requests one byte range, and checks the reply's status, range, length and version.

use std::ops::Range;

use http::header::{CONTENT_ENCODING, CONTENT_RANGE, ETAG, LAST_MODIFIED, TRANSFER_ENCODING};
use reqwest::Response;

use super::failure::AttemptError;
use super::object::{ObjectVersion, RemoteObject, Session, changed_error};
use super::reply::{bad_reply, header, read_body, status_failure};
use super::strong_version::with_strong_version;
use crate::error::{Error, Kind, Result};
use crate::storage::remote::Endpoint::{self, Azure, S3, S3Presigned, S3Public};

/// A reply whose body starts with the bytes that were asked for.
pub(crate) struct RangeBody {
    pub reply: Response,
    /// The body's length in bytes, as the headers promise it.
    pub length: u64,
}

/// Parses "bytes 0-9/100" into the range and the size. Either is None where the header has `*`.
pub(crate) fn parse_content_range(text: &str) -> Option<(Option<Range<u64>>, Option<u64>)> {
    let number = |digits: &str| digits.parse::<u64>().ok().filter(|_| !digits.starts_with('+'));
    let (unit, rest) = text.split_once(' ')?;
    let (range, size) =
        rest.trim().split_once('/').filter(|_| unit.eq_ignore_ascii_case("bytes"))?;
    let size = if size == "*" { None } else { Some(number(size)?) };
    let Some((first, last)) = range.split_once('-') else {
        return (range == "*").then_some((None, size));
    };
    let range = number(first)?..number(last)?.checked_add(1)?;
    (!range.is_empty() && size.is_none_or(|size| range.end <= size)).then_some((Some(range), size))
}

/// Fails if the server has compressed or otherwise encoded the body.
pub(crate) fn check_encoding(object: &RemoteObject, reply: &Response) -> Result<()> {
    // These stores label an object with the encoding that it was stored in, and send the stored bytes.
    let sends_as_stored = matches!(object.endpoint, S3 | S3Public | S3Presigned | Azure);
    let is_plain = |value: &http::HeaderValue| {
        value.is_empty() || value.as_bytes().eq_ignore_ascii_case(b"identity")
    };
    match sends_as_stored || reply.headers().get_all(CONTENT_ENCODING).iter().all(is_plain) {
        true => Ok(()),
        false => Err(bad_reply("it has a Content-Encoding, which was not asked for")),
    }
}

/// Returns the version that a reply's headers give to an object of `size` bytes.
pub(crate) fn version_of(reply: &Response, size: u64) -> ObjectVersion {
    let version_tag = match (header(reply, ETAG), header(reply, LAST_MODIFIED)) {
        // A weak tag may stay while the bytes change.
        (Some(tag), Some(date)) if tag.starts_with("W/") => Some(format!("{tag} {date}")),
        (tag, date) => tag.or(date).map(String::from),
    };
    ObjectVersion {
        size,
        version_tag,
        generation: header(reply, "x-goog-generation").map(String::from),
    }
}

/// Buffers a short chunked reply with status 200, so that its length is known.
async fn with_length(mut reply: Response) -> Result<Response, AttemptError> {
    const MAX_BUFFERED: usize = 1 << 20;
    if reply.status() != 200 || header(&reply, TRANSFER_ENCODING) != Some("chunked") {
        return Ok(reply);
    }
    let body = read_body(&mut reply, MAX_BUFFERED + 1).await?;
    if body.len() > MAX_BUFFERED {
        return Err(no_range_support());
    }
    let mut whole = http::Response::new(body);
    *whole.headers_mut() = reply.headers().clone();
    Ok(whole.into())
}

fn no_range_support() -> AttemptError {
    let error = Error::new(Kind::Io, "the server does not support ranges");
    error.with_remedy("download the file, or serve it with nginx or the like").into()
}

/// Returns whether an object is empty, after its server has refused the first byte and given no size.
async fn is_empty(session: &Session) -> Result<bool, AttemptError> {
    // An object store has no other reason for that.
    if session.object.endpoint != Endpoint::Http {
        return Ok(true);
    }
    let whole = session.get(session.object.url().clone(), &[]).await?;
    Ok(whole.status() == 200 && whole.content_length() == Some(0))
}

/// Makes one attempt to request `wanted`, and pins the version. Returns None past the object's end.
pub(crate) async fn request_range(
    session: &Session,
    wanted: Range<u64>,
) -> Result<Option<RangeBody>, AttemptError> {
    let Session { object, retry } = session;
    let get = || session.get(object.url().clone(), std::slice::from_ref(&wanted));
    // Only a web server needs the wait: an object store's version changes with each upload.
    let reply = match object.endpoint == Endpoint::Http && !object.is_pinned() {
        true => with_strong_version(get).await?,
        false => get().await?,
    };
    let reply = with_length(reply).await?;
    let all = reply.content_length().map(|size| (Some(0..size), Some(size)));
    let claimed = header(&reply, CONTENT_RANGE).map(parse_content_range);
    let claimed = claimed.filter(|claim| reply.status() != 200 || *claim != all || all.is_none());
    let (sent, size) = match (reply.status().as_u16(), claimed) {
        (416, claimed) => {
            let size = claimed.flatten().and_then(|(_, size)| size);
            let is_within = |size: Option<u64>| size.is_some_and(|size| wanted.start < size);
            let problem = match (object.known_size(), size) {
                (known, _) if is_within(known) && object.is_pinned() => changed_error(),
                (known, _) if is_within(known) => bad_reply("it has fewer bytes than were given"),
                _ if is_within(size) => bad_reply("it refuses a range within the object"),
                (None, None) if wanted.start == 0 && !is_empty(session).await? => {
                    bad_reply("it refuses the first byte, and gives no size")
                }
                _ => return Ok(None),
            };
            return Err(problem.into());
        }
        (206, Some(Some((Some(sent), size)))) => (sent, size),
        (206, _) | (200, Some(_)) => {
            return Err(bad_reply("its Content-Range is missing or wrong").into());
        }
        (200, None) => match reply.content_length() {
            // Some servers have no range of an empty object.
            Some(size) if wanted.start == 0 || size == 0 => (0..size, Some(size)),
            _ => return Err(no_range_support()),
        },
        _ => return Err(status_failure(retry, reply).await),
    };
    check_encoding(object, &reply)?;
    let size = size.or(object.known_size());
    let size = size.ok_or_else(|| bad_reply("it does not give the object's size"))?;
    object.pin(version_of(&reply, size))?;
    if size == 0 {
        return Ok(None);
    }
    let length = sent.end - sent.start;
    if sent.start != wanted.start || (sent.end > wanted.end && reply.status() == 206) {
        let [got, asked] = [sent, wanted].map(|range| format!("{}-{}", range.start, range.end - 1));
        return Err(bad_reply(format!("it has bytes {got}, and not {asked}")).into());
    }
    if reply.content_length().is_some_and(|promised| promised != length) {
        return Err(bad_reply("its Content-Length and its Content-Range disagree").into());
    }
    Ok(Some(RangeBody { reply, length }))
}

/// Gets the size with a request for one byte, which also works where HEAD is refused.
pub(crate) async fn probe_size(session: &Session) -> Result<u64> {
    let Session { object, retry } = session;
    let attempt = || async {
        if let Some(mut body @ RangeBody { length: 1, .. }) = request_range(session, 0..1).await? {
            // Reading the body lets the connection be used again.
            let _ = read_body(&mut body.reply, 2).await;
        }
        // An empty object has no first byte.
        if !object.is_pinned() {
            object.pin(ObjectVersion { size: 0, version_tag: None, generation: None })?;
        }
        Ok(object.known_size().unwrap_or(0))
    };
    object.read(|| retry.with_retries(attempt)).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_content_range_that_makes_sense_is_taken() {
        assert_eq!(parse_content_range("Bytes 5-9/10"), Some((Some(5..10), Some(10))));
        assert_eq!(parse_content_range("bytes 5-9/*"), Some((Some(5..10), None)));
        assert_eq!(parse_content_range("bytes */7"), Some((None, Some(7))));
        for text in [
            "bytes 5-10/10",
            "bytes 6-5/10",
            "items 0-1/2",
            "bytes 0-18446744073709551615/*",
            "bytes -1/2",
        ] {
            assert_eq!(parse_content_range(text), None, "{text}");
        }
    }
}
