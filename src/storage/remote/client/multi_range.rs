//! Reads many short ranges with one request, which web servers such as nginx and Apache answer.
//!
//! This is only a fast path. After anything unusual, each range is requested in the usual way.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use http::header::CONTENT_TYPE;

use super::failure::AttemptError;
use super::object::Session;
use super::ranges::{check_encoding, parse_content_range, version_of};
use super::reply::{header, read_body};
use crate::storage::Piece;
use crate::storage::remote::Endpoint;

/// The most ranges in one request. Apache takes 200 by default.
pub(crate) const MAX_RANGES: usize = 32;
/// Fewer ranges are as quick in concurrent requests.
const MIN_RANGES: usize = 4;
const MAX_RANGE_SIZE: usize = 256 << 10;
const MAX_PART_HEADER: usize = 1 << 10;

fn boundary_in(content_type: &str) -> Option<&str> {
    let (kind, parameters) = content_type.split_once(';')?;
    let boundary = parameters.trim().strip_prefix("boundary=")?.trim_matches('"');
    kind.trim().eq_ignore_ascii_case("multipart/byteranges").then_some(boundary)
}

/// Splits a multipart body. Returns None unless it has exactly these ranges, in this order.
fn parts_of<'a>(
    mut body: &'a [u8],
    boundary: &str,
    ranges: &[Range<u64>],
    size: u64,
) -> Option<Vec<&'a [u8]>> {
    let delimiter = format!("\r\n--{boundary}");
    let mut parts = Vec::new();
    body = body.strip_prefix(b"\r\n").unwrap_or(body).strip_prefix(&delimiter.as_bytes()[2..])?;
    for range in ranges {
        let end = memchr::memmem::find(body, b"\r\n\r\n")?;
        let mut headers =
            str::from_utf8(&body[..end]).ok()?.lines().filter_map(|line| line.split_once(':'));
        let (_, claimed) = headers.find(|(name, _)| name.eq_ignore_ascii_case("content-range"))?;
        parse_content_range(claimed.trim())
            .filter(|found| *found == (Some(range.clone()), Some(size)))?;
        let (part, rest) = body[end + 4..].split_at_checked((range.end - range.start) as usize)?;
        body = rest.strip_prefix(delimiter.as_bytes())?;
        parts.push(part);
    }
    body.starts_with(b"--").then_some(parts)
}

/// Tries to read the pieces with one request, and returns whether all have been filled.
///
/// # Safety
/// The pieces' memory is lent to the future.
pub(crate) async unsafe fn try_read(session: &Session, pieces: &[Piece]) -> bool {
    let Session { object, retry } = session;
    let Some(size) = object.known_size().filter(|_| object.is_pinned()) else { return false };
    let is_short = |piece: &Piece| (1..=MAX_RANGE_SIZE).contains(&piece.size);
    let suits = object.endpoint == Endpoint::Http
        && pieces.len() >= MIN_RANGES
        && pieces.iter().all(|piece| is_short(piece) && piece.end() <= size)
        && pieces.is_sorted_by(|one, next| one.end() < next.offset);
    if !suits || object.refuses_multi_range.load(Relaxed) {
        return false;
    }
    let ranges: Vec<_> = pieces.iter().map(|piece| piece.offset..piece.end()).collect();
    let attempt = async {
        let mut reply = session.get(object.url().clone(), &ranges).await?;
        let boundary = header(&reply, CONTENT_TYPE).and_then(boundary_in).map(String::from);
        let Some(boundary) = boundary.filter(|_| reply.status() == 206) else { return Ok(false) };
        check_encoding(object, &reply)?;
        let bytes = pieces.iter().map(|piece| piece.size).sum::<usize>();
        let body = read_body(&mut reply, bytes + (pieces.len() + 1) * MAX_PART_HEADER).await?;
        let Some(parts) = parts_of(&body, &boundary, &ranges, size) else { return Ok(false) };
        object.pin(version_of(&reply, size))?;
        for (part, piece) in parts.iter().zip(pieces) {
            // SAFETY: the caller lends the memory, and each part has its piece's size.
            unsafe { part.as_ptr().copy_to_nonoverlapping(piece.address as _, piece.size) };
        }
        retry.stats().remote.bytes.add(bytes);
        Ok::<_, AttemptError>(true)
    };
    let has_worked = matches!(retry.try_once(attempt).await, Ok(true));
    object.refuses_multi_range.fetch_or(!has_worked, Relaxed);
    has_worked
}
