//! Shards: several chunks in one file, with an index at its start or at its end.

use std::ops::Range;

use serde_json::Value;

use super::chain::ZarrCodecs;
use super::values::chunk_shape_of;
use crate::array::buffers;
use crate::array::codec::{Codec, CodecChain, check_size, output_of};
use crate::array::dataset::Grid;
use crate::array::description::{
    Description, MAX_RANK, Shape, format_list, packed_strides, unravel,
};
use crate::array::ranges::read_range;
use crate::array::region::Region;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::storage::{Direction, Store, repeat_into};

/// The most chunks in a shard. The index then has 64 MiB.
const MAX_CHUNKS: u64 = 1 << 22;
const ABSENT: u64 = u64::MAX;

/// The `sharding_indexed` codec of Zarr v3.
pub(crate) struct Sharding {
    /// The grid of the inner chunks, with the shape of these shards.
    pub inner: Grid,
    /// How many chunks a shard has in each dimension.
    pub counts: Shape,
    pub is_index_at_start: bool,
    index: Grid,
}

/// One shard's index: for each chunk in C order, its offset and then its size.
pub(crate) struct ShardIndex {
    entries: Vec<u8>,
    shard_size: u64,
}

impl ShardIndex {
    /// Returns where a chunk is in the shard, or None if it was never written.
    pub fn range_of(&self, number: u64) -> Result<Option<Range<u64>>> {
        let words = &self.entries.as_chunks().0[2 * number as usize..];
        match [words[0], words[1]].map(u64::from_ne_bytes) {
            [ABSENT, ABSENT] => Ok(None),
            [offset, size]
                if offset.checked_add(size).is_some_and(|end| end <= self.shard_size) =>
            {
                Ok(Some(offset..offset + size))
            }
            _ => Err(Error::damaged(format!(
                "the shard is truncated, or its index is damaged: it names bytes past its {}",
                self.shard_size
            ))),
        }
    }
}

impl Sharding {
    /// Parses the codec's configuration, for shards of this `shape`.
    pub fn new(configuration: &Value, array: &Description, shape: &[u64]) -> Result<Self> {
        let chunk = chunk_shape_of(&configuration["chunk_shape"], shape, array.element.size())?;
        if shape.iter().zip(&chunk).any(|(length, size)| length % size != 0) {
            let [shape, chunk] = [shape, &chunk].map(format_list);
            return Err(Error::damaged(format!(
                "a shard of shape {shape} is no whole number of chunks of shape {chunk}"
            )));
        }
        let counts: Shape = shape.iter().zip(&chunk).map(|(length, size)| length / size).collect();
        if counts.iter().product::<u64>() > MAX_CHUNKS {
            let message = format!("a shard has more than the limit of {MAX_CHUNKS} chunks");
            return Err(Error::invalid(message));
        }
        let inner = ZarrCodecs::of_v3(&configuration["codecs"], array, &chunk)?.grid;
        inner.check_decodable()?;

        let index_shape: Shape = counts.iter().copied().chain([2]).collect();
        let words =
            Description { element: Element::UInt64.into(), fill: [0; 8].into(), ..array.clone() };
        let index = ZarrCodecs::of_v3(&configuration["index_codecs"], &words, &index_shape)?.grid;
        let has_fixed_size = index.codecs.0.iter().all(|codec| codec.name() == "crc32c");
        if !has_fixed_size || index.strides != packed_strides(&index_shape, 8) {
            let message = "a shard's index may have only the codecs bytes and crc32c";
            return Err(Error::unavailable(message));
        }
        let is_index_at_start = match &configuration["index_location"] {
            location if location.is_null() || location == "end" => false,
            location if location == "start" => true,
            _ => return Err(Error::damaged("the index_location is neither start nor end")),
        };
        let inner = Grid { shard_shape: shape.into(), ..inner };
        Ok(Self { inner, counts, is_index_at_start, index })
    }

    /// Returns the number of chunks in a shard.
    pub fn chunks(&self) -> u64 {
        self.counts.iter().product()
    }

    /// Returns the size of the encoded index.
    pub fn index_size(&self) -> u64 {
        self.index.codecs.bound(self.index.chunk_bytes)
    }

    /// Returns the position of a chunk's shard, and the chunk's number in the shard.
    pub fn locate(&self, chunk: &[u64]) -> (Shape, u64) {
        let each = || chunk.iter().zip(&self.counts);
        let number = each().fold(0, |number, (at, count)| number * count + at % count);
        (each().map(|(at, count)| at / count).collect(), number)
    }

    fn index_from(
        &self,
        shard_size: u64,
        read: impl FnOnce(Range<u64>) -> Result<Vec<u8>>,
    ) -> Result<ShardIndex> {
        let decode = || {
            check_size(shard_size.min(self.index_size()), self.index_size())?;
            let start = if self.is_index_at_start { 0 } else { shard_size - self.index_size() };
            let stored = read(start..start + self.index_size())?;
            self.index.codecs.decode(stored, self.index.chunk_bytes, 0)
        };
        let mut entries = decode().map_err(|error| error.during("the shard's index"))?;
        self.index.swap(&mut entries);
        Ok(ShardIndex { entries, shard_size })
    }

    /// Reads and decodes the index of the shard in a range of a store.
    pub fn read_index(
        &self,
        store: &Store,
        &Range { start, end }: &Range<u64>,
    ) -> Result<ShardIndex> {
        self.index_from(end - start, |range| {
            read_range(store, start + range.start..start + range.end, None)
        })
    }

    /// Has `emit` store each chunk in order, and returns the encoded index. `emit` gives the size, unless there is no chunk.
    pub fn build(&self, mut emit: impl FnMut(u64) -> Result<Option<usize>>) -> Result<Vec<u8>> {
        let (mut offset, mut index) =
            (if self.is_index_at_start { self.index_size() } else { 0 }, Vec::new());
        for number in 0..self.chunks() {
            let mut entry = [ABSENT; 2];
            if let Some(size) = emit(number)? {
                entry = [offset, size as u64];
                offset += entry[1];
            }
            index.extend(entry.map(u64::to_ne_bytes).as_flattened());
        }
        self.index.swap(&mut index);
        self.index.codecs.encode(index)
    }

    /// Copies between a decoded chunk and its place in a decoded shard, which a read writes to.
    ///
    /// # Safety
    /// `chunk` and `shard` are the addresses of whole decoded ones, which nothing else uses
    /// meanwhile.
    unsafe fn copy(
        &self,
        direction: Direction,
        number: u64,
        chunk: usize,
        shard: usize,
    ) -> Result<()> {
        let Grid { shard_shape, chunk_shape, element, strides, .. } = &self.inner;
        let whole =
            Region::of_box(&[0; MAX_RANK + 1], shard_shape).in_buffer(shard, element.size());
        let part = whole.in_cell(&unravel(number, &self.counts), chunk_shape);
        let part = part.expect("the chunk is in the shard");
        // SAFETY: the caller's promise.
        unsafe {
            part.copy(direction, &part.placement(chunk as u64, strides), element.size(), None)
        }
    }

    fn decoded_size(&self) -> usize {
        (self.chunks() * self.inner.chunk_bytes) as usize
    }
}

/// For shards that are nested, transposed or compressed, and so are handled whole.
impl Codec for Sharding {
    fn name(&self) -> String {
        format!("shards of chunks ({})", CodecChain::names(&self.inner.codecs))
    }

    fn bound(&self, _: usize) -> usize {
        (self.chunks().saturating_mul(self.inner.codecs.bound(self.inner.chunk_bytes)).min(1 << 40)
            + self.index_size()) as usize
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let cut = |range: Range<u64>| Ok(from[range.start as usize..range.end as usize].to_vec());
        let index = self.index_from(from.len() as u64, cut)?;
        let shard = output_of(into, self.decoded_size())?;
        repeat_into(shard, &self.inner.fill);
        for number in 0..self.chunks() {
            if let Some(range) = index.range_of(number)? {
                let chunk = self.inner.codecs.decode(cut(range)?, self.inner.chunk_bytes, 0)?;
                let (from, to) = (chunk.as_ptr() as usize, shard.as_mut_ptr() as usize);
                // SAFETY: the sizes of the chunk and the shard have just been checked.
                unsafe { self.copy(Direction::Read, number, from, to) }?;
            }
        }
        Ok(shard.len())
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        check_size(from.len() as u64, self.decoded_size() as u64)?;
        let mut end = if self.is_index_at_start { self.index_size() as usize } else { 0 };
        let index = self.build(|number| {
            let mut chunk = buffers::take(self.inner.chunk_bytes as usize)?;
            let (to, from) = (chunk.as_mut_ptr() as usize, from.as_ptr() as usize);
            // SAFETY: the chunk and the shard have their sizes, and only the chunk is written.
            unsafe { self.copy(Direction::Write, number, to, from) }?;
            let bytes = self.inner.codecs.encode(chunk)?;
            let size = bytes.len();
            into[end..][..size].copy_from_slice(&bytes);
            end += size;
            buffers::give_back(bytes);
            Ok(Some(size))
        })?;
        let start = if self.is_index_at_start { 0 } else { end };
        into[start..][..index.len()].copy_from_slice(&index);
        Ok(end.max(start + index.len()))
    }
}
