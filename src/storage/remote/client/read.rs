//! Reads pieces of an object into memory, and resumes after a lost connection.

use futures_util::future::join_all;

use super::failure::AttemptError;
use super::object::Session;
use super::ranges::{self, RangeBody};
use super::reply::bad_reply;
use super::{multi_range, webhdfs};
use crate::error::Result;
use crate::storage::Piece;
use crate::storage::remote::Endpoint;

/// Reads the pieces concurrently, and returns each one's count. A piece that is an error keeps it.
///
/// # Safety
/// The pieces' memory is lent to the future, here and in the functions below.
pub(crate) async unsafe fn read_all(
    session: &Session,
    pieces: &[Result<Piece>],
) -> Result<Vec<Result<usize>>> {
    // SAFETY: the caller lends the memory.
    let read = |group| unsafe { read_group(session, group) };
    let reads = async { join_all(pieces.chunks(multi_range::MAX_RANGES).map(read)).await.concat() };
    match session.object.endpoint {
        Endpoint::WebHdfs => webhdfs::with_version_checks(session, reads).await,
        _ => Ok(reads.await),
    }
}

/// Reads a group with one multi-range request, or else with a request for each piece.
async unsafe fn read_group(session: &Session, pieces: &[Result<Piece>]) -> Vec<Result<usize>> {
    if let Ok(all) = pieces.iter().cloned().collect::<Result<Vec<_>>>()
        // SAFETY: the caller lends the memory to this call.
        && unsafe { multi_range::try_read(session, &all) }.await
    {
        return all.iter().map(|piece| Ok(piece.size)).collect();
    }
    let read = |piece: Result<Piece>| async move {
        // SAFETY: the caller lends the memory to this call.
        unsafe { read_piece(session, piece?) }.await
    };
    join_all(pieces.iter().cloned().map(read)).await
}

/// Copies a body into `into`, and adds to `done` what has arrived, even if the connection is then lost.
async unsafe fn receive(
    session: &Session,
    mut body: RangeBody,
    into: Piece,
    done: &mut usize,
) -> Result<(), AttemptError> {
    let (before, wanted) = (*done, into.size.min(body.length as usize));
    // Without a length, a lost connection and a body of other bytes may look alike.
    let has_length = body.reply.content_length().is_some();
    let mut count = 0;
    while count < wanted || body.length == wanted as u64 {
        let Some(chunk) = body.reply.chunk().await? else { break };
        if (count + chunk.len()) as u64 > body.length {
            return Err(bad_reply("its body is longer than its range").into());
        }
        let size = chunk.len().min(wanted - count);
        // SAFETY: the caller lends `into`, and the copy ends within it.
        unsafe { chunk.as_ptr().copy_to_nonoverlapping(into.after(count).address as _, size) };
        session.retry.stats().remote.bytes.add(size);
        count += size;
        if has_length {
            *done = before + count;
        }
    }
    if count < wanted {
        return Err(AttemptError::Transient(bad_reply("its body is shorter than its range"), None));
    }
    *done = before + count;
    Ok(())
}

/// Reads one piece, with retries. The count is short only at the end of the object.
async unsafe fn read_piece(session: &Session, piece: Piece) -> Result<usize> {
    let Session { object, retry } = session;
    let whole = || async {
        let (mut done, mut attempts) = (0, retry.attempts());
        loop {
            let offset = piece.offset + done as u64;
            let left = object.known_size().map_or(u64::MAX, |size| size.saturating_sub(offset));
            let (rest, before) = (piece.after(done).first(left as usize), done);
            if rest.size == 0 {
                return Ok(done);
            }
            let attempt = async {
                let body = match object.endpoint {
                    Endpoint::WebHdfs => Some(webhdfs::request_range(session, rest).await?),
                    _ => ranges::request_range(session, rest.offset..rest.end()).await?,
                };
                let Some(body) = body else { return Ok(false) };
                // SAFETY: the caller lends the memory to this call.
                unsafe { receive(session, body, rest, &mut done) }.await.map(|()| true)
            };
            match retry.try_once(attempt).await {
                // Only the pinned version may say where the end is.
                Ok(false) if !object.is_pinned() => drop(ranges::probe_size(session).await?),
                Ok(false) => {}
                Ok(true) => attempts = retry.attempts(),
                Err(AttemptError::Transient(..)) if done > before => attempts.note_progress(),
                Err(failure) => attempts.back_off(failure).await?,
            }
        }
    };
    object.read(whole).await
}
