//! Codecs that turn bytes into bytes, and those of them that both formats have.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::array::buffers;
use crate::error::{Error, Kind, Result};

pub trait Codec: Send + Sync {
    fn name(&self) -> String;

    /// The most that so many bytes can become, by any sensible writer.
    fn bound(&self, size: usize) -> usize {
        size + size / 4 + (64 << 10)
    }

    /// Returns how many bytes it has made.
    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize>;

    /// The same. There is room for the bound.
    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize>;
}

pub fn output_too_large(size: usize) -> Error {
    Error::damaged(format!("it inflates past its declared size of {size} bytes"))
}

pub fn check_size(found: u64, wanted: u64) -> Result<()> {
    Err(Error::damaged(match found.cmp(&wanted) {
        Ordering::Equal => return Ok(()),
        Ordering::Less => format!("it is truncated: it has {found} bytes of {wanted}"),
        Ordering::Greater => format!("it has {found} bytes, and not the declared {wanted}"),
    }))
}

/// In the order in which they encode.
#[derive(Clone, Default)]
pub struct CodecChain(pub Vec<Arc<dyn Codec>>);

impl CodecChain {
    /// As in HDF5. It keeps the bounds from overflowing.
    pub const MAX: usize = 32;

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> String {
        let names: Vec<_> = self.0.iter().map(|codec| codec.name()).collect();
        if names.is_empty() { "uncompressed".into() } else { names.join(", ") }
    }

    pub fn bound(&self, size: u64) -> u64 {
        self.0.iter().fold(size as usize, |size, codec| codec.bound(size)) as u64
    }

    /// Refuses, before it is read, what cannot be the code of `size` bytes.
    pub fn check_stored(&self, stored: u64, size: u64) -> Result<()> {
        match self.is_empty() || stored > self.bound(size) {
            true => check_size(stored, size),
            false => Ok(()),
        }
    }

    /// `skipped` has a bit for each codec that the writer has left out.
    pub fn decode(&self, mut bytes: Vec<u8>, size: u64, skipped: u32) -> Result<Vec<u8>> {
        let used = (0..).zip(&self.0).filter(|(index, _)| skipped >> index & 1 == 0);
        let with_room = used.scan(size as usize, |room, (_, codec)| {
            Some((codec, std::mem::replace(room, codec.bound(*room))))
        });
        for (codec, room) in with_room.collect::<smallvec::SmallVec<[_; 4]>>().into_iter().rev() {
            run(&mut bytes, room, |from, into| codec.decode(from, into))
                .map_err(|error| error.during(codec.name()))?;
        }
        check_size(bytes.len() as u64, size).map(|()| bytes)
    }

    pub fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        self.encode_some(bytes, 0, 0).map(|(bytes, _)| bytes)
    }

    /// Leaves out the codecs that `skipped` has a bit for, and the `optional` ones that fail. Returns
    /// the bits of both.
    pub fn encode_some(
        &self,
        mut bytes: Vec<u8>,
        mut skipped: u32,
        optional: u32,
    ) -> Result<(Vec<u8>, u32)> {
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
        Ok((bytes, skipped))
    }
}

/// Replaces the bytes with what `step` makes of them.
fn run(
    bytes: &mut Vec<u8>,
    room: usize,
    step: impl FnOnce(&[u8], &mut [u8]) -> Result<usize>,
) -> Result<()> {
    let mut into = buffers::take(room)?;
    let size = step(bytes, &mut into)?;
    into.truncate(size);
    buffers::give_back(std::mem::replace(bytes, into));
    Ok(())
}

/// For a codec whose output is in memory of its own.
pub fn copy_output(output: &[u8], into: &mut [u8]) -> Result<usize> {
    let room = into.len();
    into.get_mut(..output.len()).ok_or_else(|| output_too_large(room))?.copy_from_slice(output);
    Ok(output.len())
}
