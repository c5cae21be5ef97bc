//! Decoding only some of a Blosc chunk's blocks, which are independent of each other.

use std::ops::Range;

use super::chain::{Codec, StoredChunk, check_size, output_too_large};
use crate::array::buffers;
use crate::error::{Error, Result};

const HEADER: usize = 16;
/// The header, and the offset of a single block.
const FRAME: usize = HEADER + 4;
const IS_COPIED: u8 = 0x02;
const IS_UNSPLIT: u8 = 0x10;
/// Neighbouring blocks share a read, up to about so many decoded bytes.
const MAX_RUN: usize = 4 << 20;
const MAX_BLOCKS: usize = 1 << 15;

fn damaged() -> Error {
    Error::damaged("it is damaged or truncated")
}

fn number_at(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(*bytes[at..].first_chunk().expect("the header has it")) as usize
}

/// Does what `BlockCodec::decode_blocks` does. `blosc` decodes whole chunks.
pub(super) fn decode(
    blosc: &dyn Codec,
    stored: &StoredChunk,
    size: usize,
    wanted: &mut dyn Iterator<Item = Range<u64>>,
) -> Result<Option<(u64, Vec<u8>)>> {
    let read = |range: Range<usize>, front: usize| {
        let mut bytes = buffers::take(front + range.len())?;
        stored.read(range.start, &mut bytes[front..]).map(|()| bytes)
    };
    let header = (stored.size() >= HEADER).then(|| read(0..HEADER, 0)).ok_or_else(damaged)??;
    let [declared, block, end] = [4, 8, 12].map(|at| number_at(&header, at));
    if end != stored.size() || block == 0 || block > declared {
        return Err(damaged());
    }
    if declared > size {
        return Err(output_too_large(size));
    }
    check_size(declared as u64, size as u64)?;
    let is_copied = header[2] & IS_COPIED != 0;
    let block = if is_copied { 256 << 10 } else { block };
    // Many callers may each need a block, and each of them goes through all offsets.
    let count = size.div_ceil(block);
    if block > MAX_RUN || count > MAX_BLOCKS {
        return Ok(None);
    }
    if if is_copied { end != HEADER + size } else { end < HEADER + 4 * count } {
        return Err(damaged());
    }

    let mut is_wanted = vec![false; count];
    wanted.for_each(|it| {
        is_wanted[it.start as usize / block..(it.end as usize).div_ceil(block)].fill(true)
    });
    let wanted = Vec::from_iter((0..count).filter(|&index| is_wanted[index]));
    let bytes_of =
        |blocks: &[usize]| blocks[0] * block..size.min((blocks[blocks.len() - 1] + 1) * block);
    let span = bytes_of(&wanted);
    let mut decoded = buffers::take(span.len())?;
    let in_span = |bytes: Range<usize>| bytes.start - span.start..bytes.end - span.start;
    let runs = wanted.chunk_by(|one, next| one + 1 == *next);
    let runs = runs.flat_map(|run| run.chunks(MAX_RUN.div_ceil(block)));
    if is_copied {
        for bytes in runs.map(bytes_of) {
            stored.read(HEADER + bytes.start, &mut decoded[in_span(bytes)])?;
        }
        return Ok(Some((span.start as u64, decoded)));
    }

    // A writer with several threads stores the blocks in any order, so a block ends where another starts.
    let offsets = read(HEADER..HEADER + 4 * count, 0)?;
    let start_of = |index: usize| number_at(&offsets, 4 * index).min(end);
    let mut starts = Vec::from_iter((0..count).map(start_of));
    starts.sort_unstable();
    for run in runs {
        let (first, last) = run.iter().fold((end, 0), |(first, last), &index| {
            (first.min(start_of(index)), last.max(start_of(index)))
        });
        let after =
            starts.get(starts.partition_point(|&start| start <= last)).map_or(end, |&it| it);
        let mut frame = read(first..after, FRAME)?;
        // Each block is decoded as a chunk of its own. A short last block is never split.
        for &index in run {
            let into = &mut decoded[in_span(bytes_of(&[index]))];
            let numbers = [into.len(), into.len(), frame.len(), FRAME + start_of(index) - first];
            frame[..4].copy_from_slice(&header[..4]);
            frame[2] |= if into.len() < block { IS_UNSPLIT } else { 0 };
            frame[4..FRAME]
                .copy_from_slice(numbers.map(|it| (it as u32).to_le_bytes()).as_flattened());
            check_size(blosc.decode(&frame, into)? as u64, into.len() as u64)?;
        }
        buffers::give_back(frame);
    }
    Ok(Some((span.start as u64, decoded)))
}
