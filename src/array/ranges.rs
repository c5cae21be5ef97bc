//! Reading ranges of a file into memory, on the calling thread.

use std::collections::VecDeque;
use std::ops::Range;

use super::buffers;
use super::codec::check_size;
use crate::error::Result;
use crate::storage::remote::RetryControl;
use crate::storage::{Piece, Store};

/// Reads a range into a new buffer. Fails if the file ends sooner.
pub(crate) fn read_range(
    store: &Store,
    range: Range<u64>,
    retry: Option<&RetryControl>,
) -> Result<Vec<u8>> {
    let mut bytes = buffers::take((range.end - range.start) as usize)?;
    let count = store.read_into(range.start, &mut bytes, retry)?;
    check_size(count as u64, bytes.len() as u64).map(|()| bytes)
}

/// Fetches ranges from a server concurrently. Ranges that are close together share a request.
pub(crate) fn fetch_all(
    store: &Store,
    ranges: &[Range<u64>],
    retry: &RetryControl,
) -> Result<Vec<Vec<u8>>> {
    const MAX_GAP: u64 = 32 << 10;
    let mut spans = ranges.to_vec();
    spans.sort_by_key(|range| range.start);
    spans.dedup_by(|next, span| {
        let joins = next.start <= span.end + MAX_GAP;
        span.end = if joins { span.end.max(next.end) } else { span.end };
        joins
    });
    let buffer = |span: &Range<u64>| buffers::take((span.end - span.start) as usize);
    let mut fetched = spans.iter().map(buffer).collect::<Result<Vec<_>>>()?;
    let piece = |(span, bytes): (&Range<u64>, &mut Vec<u8>)| Piece {
        offset: span.start,
        address: bytes.as_mut_ptr() as usize,
        size: bytes.len(),
    };
    let pieces: Vec<_> = spans.iter().zip(&mut fetched).map(piece).collect();
    // SAFETY: each piece is one of the buffers in `fetched`.
    let counts = unsafe { store.read_concurrently(&pieces, retry) };
    for (count, piece) in counts.into_iter().zip(&pieces) {
        check_size(count? as u64, piece.size as u64)?;
    }
    let cut = |range: &Range<u64>| {
        let index = spans.partition_point(|span| span.start <= range.start) - 1;
        let start = spans[index].start;
        fetched[index][(range.start - start) as usize..(range.end - start) as usize].to_vec()
    };
    Ok(ranges.iter().map(cut).collect())
}

/// The last blocks that were read from one remote file, so that small reads share requests.
#[derive(Default)]
pub(crate) struct BlockCache(VecDeque<(u64, Vec<u8>)>);

impl BlockCache {
    const BLOCK: u64 = 256 << 10;
    const MAX_BLOCKS: usize = 32;

    /// Reads as [`Store::read_into`] does. Local files and large reads bypass the cache.
    pub fn read_into(&mut self, store: &Store, offset: u64, into: &mut [u8]) -> Result<usize> {
        if store.remote().is_none() || into.len() as u64 >= Self::BLOCK {
            return store.read_into(offset, into, None);
        }
        let mut done = 0;
        while done < into.len() {
            let at = offset + done as u64;
            let rest = self.block(store, at - at % Self::BLOCK)?.get((at % Self::BLOCK) as usize..);
            let Some(rest) = rest.filter(|rest| !rest.is_empty()) else { break };
            let count = rest.len().min(into.len() - done);
            into[done..][..count].copy_from_slice(&rest[..count]);
            done += count;
        }
        Ok(done)
    }

    fn block(&mut self, store: &Store, start: u64) -> Result<&[u8]> {
        let kept =
            self.0.iter().position(|(at, _)| *at == start).and_then(|index| self.0.remove(index));
        let block = match kept {
            Some((_, block)) => block,
            None => {
                let mut block = vec![0; Self::BLOCK as usize];
                let count = store.read_into(start, &mut block, None)?;
                block.truncate(count);
                block
            }
        };
        self.0.truncate(Self::MAX_BLOCKS - 1);
        self.0.push_front((start, block));
        Ok(&self.0[0].1)
    }
}
