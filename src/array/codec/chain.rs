//! The trait that each codec implements, and a chunk's list of codecs.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use super::dtype::Dtype;
use super::recipe::{DeviceStep, Recipe};
use crate::array::buffers;
use crate::error::{Error, Kind, Result};
use crate::storage::Store;
use crate::storage::remote::RetryControl;

/// A chunk's stored bytes, of which a codec reads what it needs.
pub(crate) struct StoredChunk<'a> {
    pub store: &'a Store,
    pub range: Range<u64>,
    pub retry: Option<&'a RetryControl>,
}

impl StoredChunk<'_> {
    /// Returns the number of stored bytes.
    pub fn size(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    /// Fills `into` with the bytes from `offset` on, which lie within the chunk.
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        let count = self.store.read_into(self.range.start + offset as u64, into, self.retry)?;
        check_size(count as u64, into.len() as u64)
    }
}

/// A reversible transformation of a chunk's bytes, such as a compressor or a checksum.
pub(crate) trait Codec: Send + Sync {
    /// Returns the codec's name, for messages and descriptions.
    fn name(&self) -> String;

    /// Returns the largest encoded size of `size` bytes, from any reasonable writer.
    fn bound(&self, size: usize) -> usize {
        size + size / 4 + (64 << 10)
    }

    /// Decodes `from`, and returns the bytes written. Fails if `into` is too small.
    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize>;

    /// Decodes at least the first `wanted` bytes of a chunk that has the size of `into`, and checks
    /// those as well as [`Self::decode`] would. Returns false if it has not.
    fn decode_start(&self, _from: &[u8], _into: &mut [u8], _wanted: usize) -> bool {
        false
    }

    /// Returns the codec, if its chunks consist of blocks that can be decoded alone.
    fn as_blocks(&self) -> Option<&dyn BlockCodec> {
        None
    }

    /// Returns how the GPU's kernels decode the codec, if they can.
    fn device_step(&self) -> Option<DeviceStep> {
        None
    }

    /// Encodes `from`, and returns the bytes written. `into` has the size that `bound` gives.
    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize>;

    /// For a codec that turns numbers into numbers, returns the type that it encodes them as.
    fn encoded_type(&self) -> Option<Dtype> {
        None
    }

    /// Returns whether such a codec treats each number alone, so that their order does not matter.
    fn is_elementwise(&self) -> bool {
        true
    }
}

/// A codec whose chunks consist of independent blocks.
pub(crate) trait BlockCodec: Codec {
    /// Decodes the blocks that have any of the `wanted` bytes of a chunk, which decodes to `size`.
    /// Returns an offset in the chunk, and the bytes from there on. Those of other blocks may be anything.
    /// Returns None if this chunk is better decoded whole.
    fn decode_blocks(
        &self,
        stored: &StoredChunk,
        size: usize,
        wanted: &mut dyn Iterator<Item = Range<u64>>,
    ) -> Result<Option<(u64, Vec<u8>)>>;
}

/// Returns the error for a chunk that decodes to more than `size` bytes.
pub(crate) fn output_too_large(size: usize) -> Error {
    Error::damaged(format!("it inflates past its declared size of {size} bytes"))
}

/// Fails, as for a damaged chunk, unless the two sizes are equal.
pub(crate) fn check_size(found: u64, wanted: u64) -> Result<()> {
    Err(Error::damaged(match found.cmp(&wanted) {
        Ordering::Equal => return Ok(()),
        Ordering::Less => format!("it is truncated: it has {found} bytes of {wanted}"),
        Ordering::Greater => format!("it has {found} bytes, and not the declared {wanted}"),
    }))
}

/// A chunk's codecs, in the order in which they encode.
#[derive(Clone, Default)]
pub(crate) struct CodecChain(pub Vec<Arc<dyn Codec>>);

impl CodecChain {
    /// A chain has fewer codecs than this, so that each has a bit in a mask. The limit keeps the
    /// bounds from overflowing.
    pub const MAX: usize = 32;

    /// Returns whether chunks are stored as they are.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the codecs' names, or "uncompressed".
    pub fn names(&self) -> String {
        let names: Vec<_> = self.0.iter().map(|codec| codec.name()).collect();
        if names.is_empty() { "uncompressed".into() } else { names.join(", ") }
    }

    /// Returns the largest size of `size` bytes after all codecs.
    pub fn bound(&self, size: u64) -> u64 {
        self.0.iter().fold(size as usize, |size, codec| codec.bound(size)) as u64
    }

    /// Fails if `stored` bytes cannot encode `size` bytes. Callers check before they read.
    pub fn check_stored(&self, stored: u64, size: u64) -> Result<()> {
        match self.is_empty() || stored > self.bound(size) {
            true => check_size(stored, size),
            false => Ok(()),
        }
    }

    /// Returns the only codec, if chunks of `size` bytes are worth decoding block by block.
    pub fn with_blocks(&self, size: u64) -> Option<&dyn BlockCodec> {
        const MIN_SIZE: u64 = 4 << 20;
        match &self.0[..] {
            [only] if size > MIN_SIZE => only.as_blocks(),
            _ => None,
        }
    }

    /// Returns how the GPU decodes chunks of `size` bytes, if it can.
    pub fn recipe(&self, size: u64) -> Option<Recipe> {
        let steps: Option<smallvec::SmallVec<[_; 4]>> =
            self.0.iter().map(|it| it.device_step()).collect();
        Recipe::new(steps?.into_iter(), size)
    }

    /// Decodes a chunk of `size` bytes. `skipped` has a bit for each codec that was left out.
    pub fn decode(&self, bytes: Vec<u8>, size: u64, skipped: u32) -> Result<Vec<u8>> {
        self.decode_any(Cow::Owned(bytes), size, skipped)
    }

    /// Does what [`Self::decode`] does, but the bytes from `wanted` on may be anything.
    pub fn decode_start(
        &self,
        bytes: Vec<u8>,
        size: u64,
        skipped: u32,
        wanted: u64,
    ) -> Result<Vec<u8>> {
        if let ([only], 0, true) = (&self.0[..], skipped, wanted < size) {
            let mut into = buffers::take(size as usize)?;
            if only.decode_start(&bytes, &mut into, wanted as usize) {
                buffers::give_back(bytes);
                return Ok(into);
            }
            buffers::give_back(into);
        }
        self.decode(bytes, size, skipped)
    }

    /// Does what [`Self::decode`] does, also for bytes that the caller keeps.
    pub fn decode_any(&self, mut bytes: Cow<[u8]>, size: u64, skipped: u32) -> Result<Vec<u8>> {
        let used = (0..).zip(&self.0).filter(|(index, _)| skipped >> index & 1 == 0);
        let with_room = used.scan(size as usize, |room, (_, codec)| {
            Some((codec, std::mem::replace(room, codec.bound(*room))))
        });
        for (codec, room) in with_room.collect::<smallvec::SmallVec<[_; 4]>>().into_iter().rev() {
            run(&mut bytes, room, |from, into| codec.decode(from, into))
                .map_err(|error| error.during(codec.name()))?;
        }
        check_size(bytes.len() as u64, size).map(|()| bytes.into_owned())
    }

    /// Encodes a chunk with all codecs.
    pub fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        self.encode_some(bytes, 0, 0).map(|(bytes, _)| bytes)
    }

    /// Encodes a chunk without the codecs that have a bit in `skipped`, and without the `optional`
    /// ones that fail. Returns the bytes, and a bit for each codec that was left out.
    pub fn encode_some(
        &self,
        bytes: Vec<u8>,
        mut skipped: u32,
        optional: u32,
    ) -> Result<(Vec<u8>, u32)> {
        let mut bytes = Cow::from(bytes);
        for (bit, codec) in self.0.iter().enumerate().map(|(index, codec)| (1 << index, codec)) {
            let room = codec.bound(bytes.len());
            if skipped & bit == 0
                && let Err(error) = run(&mut bytes, room, |from, into| codec.encode(from, into))
            {
                if optional & bit == 0 || error.kind == Kind::OutOfMemory {
                    return Err(error.during(codec.name()));
                }
                skipped |= bit;
            }
        }
        Ok((bytes.into_owned(), skipped))
    }
}

/// Replaces the bytes with what `step` makes of them.
fn run(
    bytes: &mut Cow<[u8]>,
    room: usize,
    step: impl FnOnce(&[u8], &mut [u8]) -> Result<usize>,
) -> Result<()> {
    let mut into = buffers::take(room)?;
    let size = step(bytes, &mut into)?;
    into.truncate(size);
    if let Cow::Owned(old) = std::mem::replace(bytes, Cow::Owned(into)) {
        buffers::give_back(old);
    }
    Ok(())
}

/// Copies a codec's output into `into`, and returns its size. Fails if it does not fit.
pub(crate) fn copy_output(output: &[u8], into: &mut [u8]) -> Result<usize> {
    output_of(into, output.len())?.copy_from_slice(output);
    Ok(output.len())
}

/// Reads all of a streaming codec's output into `into`, and returns its size.
pub(crate) fn read_output(mut codec: impl Read, into: &mut [u8]) -> Result<usize> {
    let (mut size, mut spare) = (0, [0]);
    loop {
        let is_full = size == into.len();
        match codec.read(if is_full { &mut spare } else { &mut into[size..] }) {
            Ok(0) => return Ok(size),
            Ok(_) if is_full => return Err(output_too_large(size)),
            Ok(more) => size += more,
            Err(cause) => {
                return Err(Error::damaged(format!("it is damaged or truncated ({cause})")));
            }
        }
    }
}

/// Returns the first `size` bytes of a codec's output buffer. Fails if it has fewer.
pub(crate) fn output_of(into: &mut [u8], size: usize) -> Result<&mut [u8]> {
    let room = into.len();
    into.get_mut(..size).ok_or_else(|| output_too_large(room))
}

/// Removes the first `size` bytes from a codec's input, and returns them. Fails if it has fewer.
pub(crate) fn take_input<'a>(from: &mut &'a [u8], size: usize) -> Result<&'a [u8]> {
    from.split_off(..size).ok_or_else(|| Error::damaged("it is truncated"))
}

/// Removes a big-endian number of `size` bytes from a codec's input, and returns it.
pub(crate) fn take_big_endian(from: &mut &[u8], size: usize) -> Result<usize> {
    Ok(take_input(from, size)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}
