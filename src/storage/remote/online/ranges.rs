//! Reading a range, and believing nothing about a reply that has not been checked.

use std::ops::Range;

use http::header::{CONTENT_ENCODING, CONTENT_RANGE, ETAG, LAST_MODIFIED, TRANSFER_ENCODING};
use reqwest::Response;

use super::freshness::with_strong_version;
use super::network::failure_of;
use super::object::{Object, Version, changed};
use super::reply::{body_of, header, refusal, wrong};
use super::retry::{Failure, RetryControl};
use super::webhdfs;
use crate::error::{Error, Kind, Result};
use crate::storage::Piece;
use crate::storage::remote::Endpoint;

/// A reply whose body starts with the bytes that were asked for.
pub struct Body {
    pub reply: Response,
    /// As the headers promise.
    pub length: u64,
}

/// From "bytes 0-9/100", or with `*` for the range or the size.
pub fn parse_content_range(text: &str) -> Option<(Option<Range<u64>>, Option<u64>)> {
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

pub fn check_encoding(object: &Object, reply: &Response) -> Result<()> {
    // These label an object with the encoding that it was stored in, and send the stored bytes.
    let sends_as_stored = matches!(
        object.endpoint,
        Endpoint::S3 | Endpoint::S3Public | Endpoint::S3Presigned | Endpoint::Azure
    );
    let is_plain = |value: &http::HeaderValue| {
        value.is_empty() || value.as_bytes().eq_ignore_ascii_case(b"identity")
    };
    match sends_as_stored || reply.headers().get_all(CONTENT_ENCODING).iter().all(is_plain) {
        true => Ok(()),
        false => Err(wrong("it has a Content-Encoding, which was not asked for")),
    }
}

pub fn version_of(reply: &Response, size: u64) -> Version {
    let stamp = match (header(reply, ETAG), header(reply, LAST_MODIFIED)) {
        // A weak tag may stay while the bytes change.
        (Some(tag), Some(date)) if tag.starts_with("W/") => Some(format!("{tag} {date}")),
        (tag, date) => tag.or(date).map(String::from),
    };
    Version { size, stamp, generation: header(reply, "x-goog-generation").map(String::from) }
}

/// A short reply that comes in chunks gets its length from its end.
async fn with_length(mut reply: Response) -> Result<Response, Failure> {
    const LONGEST: usize = 1 << 20;
    if reply.status() != 200 || header(&reply, TRANSFER_ENCODING) != Some("chunked") {
        return Ok(reply);
    }
    let body = body_of(&mut reply, LONGEST + 1).await?;
    if body.len() > LONGEST {
        return Err(lacks_ranges());
    }
    let mut whole = http::Response::new(body);
    *whole.headers_mut() = reply.headers().clone();
    Ok(whole.into())
}

fn lacks_ranges() -> Failure {
    let error = Error::new(Kind::Io, "the server does not support ranges");
    error.with_remedy("download the file, or serve it with nginx or the like").into()
}

/// None past the end.
async fn ask(
    object: &Object,
    retry: &RetryControl,
    wanted: Range<u64>,
) -> Result<Option<Body>, Failure> {
    let get = || object.get(retry, object.url.clone(), std::slice::from_ref(&wanted));
    // An object store's version changes with each upload.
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
            return match (object.known_size(), size) {
                (Some(known), _) if wanted.start < known && object.is_pinned() => {
                    Err(changed().into())
                }
                (Some(known), _) if wanted.start < known => {
                    Err(wrong("it has fewer bytes than were given").into())
                }
                (_, Some(size)) if wanted.start < size => {
                    Err(wrong("it refuses a range within the object").into())
                }
                // Only an object store may leave it at that for an empty object.
                (None, None) if wanted.start == 0 && object.endpoint == Endpoint::Http => {
                    Err(wrong("it refuses the first byte, and gives no size").into())
                }
                _ => Ok(None),
            };
        }
        (206, Some(Some((Some(sent), size)))) => (sent, size),
        (206, _) | (200, Some(_)) => {
            return Err(wrong("its Content-Range is missing or wrong").into());
        }
        (200, None) => match reply.content_length() {
            // Some servers have no range of an empty object.
            Some(size) if wanted.start == 0 || size == 0 => (0..size, Some(size)),
            _ => return Err(lacks_ranges()),
        },
        _ => return Err(refusal(retry, reply).await),
    };
    check_encoding(object, &reply)?;
    let size =
        size.or(object.known_size()).ok_or_else(|| wrong("it does not give the object's size"))?;
    object.pin(version_of(&reply, size))?;
    if size == 0 {
        return Ok(None);
    }
    let length = sent.end - sent.start;
    if sent.start != wanted.start || (sent.end > wanted.end && reply.status() == 206) {
        let [first, last] = [wanted.start, wanted.end - 1];
        return Err(wrong(format!(
            "it has bytes {}-{}, and not {first}-{last}",
            sent.start,
            sent.end - 1
        ))
        .into());
    }
    if reply.content_length().is_some_and(|promised| promised != length) {
        return Err(wrong("its Content-Length and its Content-Range disagree").into());
    }
    Ok(Some(Body { reply, length }))
}

/// Gets the size with a request for one byte, which also works where HEAD is refused.
pub async fn probe(object: &Object, retry: &RetryControl) -> Result<u64> {
    let attempt = || async {
        if let Some(mut body) = ask(object, retry, 0..1).await?.filter(|body| body.length == 1) {
            // So that the connection can be used again.
            let _ = body_of(&mut body.reply, 2).await;
        }
        // An empty object has no first byte.
        if !object.is_pinned() {
            object.pin(Version { size: 0, stamp: None, generation: None })?;
        }
        Ok(object.known_size().unwrap_or(0))
    };
    object.with_fresh_credentials(|| retry.persist(attempt)).await
}

/// Adds to `done` what has arrived, also if the connection is then lost.
async unsafe fn receive(
    retry: &RetryControl,
    mut body: Body,
    into: Piece,
    done: &mut usize,
) -> Result<(), Failure> {
    let (before, wanted) = (*done, into.size.min(body.length as usize));
    // Without a length, a lost connection and a body of other bytes may look alike.
    let has_length = body.reply.content_length().is_some();
    let mut count = 0;
    while count < wanted || body.length == wanted as u64 {
        let Some(chunk) = body.reply.chunk().await.map_err(failure_of)? else { break };
        if (count + chunk.len()) as u64 > body.length {
            return Err(wrong("its body is longer than its range").into());
        }
        let size = chunk.len().min(wanted - count);
        // SAFETY: the promise made to `read`, and it ends within the piece.
        unsafe {
            std::ptr::copy_nonoverlapping(chunk.as_ptr(), (into.address + count) as *mut u8, size)
        };
        retry.stats().remote.bytes.add(size);
        count += size;
        if has_length {
            *done = before + count;
        }
    }
    if count < wanted {
        return Err(Failure::Passing(wrong("its body is shorter than its range"), None));
    }
    *done = before + count;
    Ok(())
}

/// The count is short only at the end of the object.
///
/// # Safety
/// The piece's memory is lent to the future.
pub async unsafe fn read(object: &Object, retry: &RetryControl, piece: Piece) -> Result<usize> {
    let whole = || async {
        let (mut done, mut attempts) = (0, retry.attempts());
        loop {
            let left = object
                .known_size()
                .map_or(u64::MAX, |size| size.saturating_sub(piece.offset + done as u64));
            let (rest, before) = (piece.after(done).first(left as usize), done);
            if rest.size == 0 {
                return Ok(done);
            }
            let attempt = async {
                let body = match object.endpoint {
                    Endpoint::WebHdfs => Some(webhdfs::ask(object, retry, rest).await?),
                    _ => ask(object, retry, rest.offset..rest.end()).await?,
                };
                let Some(body) = body else { return Ok(false) };
                // SAFETY: the caller's promise.
                unsafe { receive(retry, body, rest, &mut done) }.await.map(|()| true)
            };
            let permit = retry.permit().await;
            let outcome = retry.in_time(1, attempt).await;
            drop(permit);
            match outcome {
                // Only the pinned version may say where the end is.
                Ok(false) if !object.is_pinned() => drop(probe(object, retry).await?),
                Ok(false) => {}
                Ok(true) => attempts = retry.attempts(),
                Err(Failure::Passing(..)) if done > before => attempts.note_progress(),
                Err(failure) => attempts.back_off(failure).await?,
            }
        }
    };
    object.with_fresh_credentials(whole).await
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
