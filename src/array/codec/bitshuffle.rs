//! Bitshuffle, HDF5's filter 32008. Each block of elements is stored as its planes of bits, as they are
//! or compressed with LZ4 or Zstandard. Fewer than eight last elements follow unchanged.

use std::sync::Arc;

use super::chain::{Codec, check_size, copy_output, output_of, take_big_endian, take_input};
use super::options::FilterOptions;
use super::recipe::{self, DeviceStep};
use super::shuffle::Shuffle;
use super::zstd::Zstd;
use super::{hdf5_plugin, lz4};
use crate::array::buffers;
use crate::cuda::decode::{self, Container, Format, ShuffleKind};
use crate::error::{Error, Result};

struct Bitshuffle {
    element_size: usize,
    /// In bytes. It is a multiple of eight elements.
    block_size: usize,
    compressor: Option<Compressor>,
}

enum Compressor {
    Lz4,
    Zstd(Zstd),
}

/// Makes the codec from its options in HDF5.
pub(crate) fn from_hdf5(options: &FilterOptions) -> Result<Arc<dyn Codec>> {
    let [element_size, elements] = [2, 3].map(|index| options.value(index, 0) as usize);
    if element_size == 0 || elements % 8 != 0 {
        return Err(options.damaged());
    }
    let elements = if elements == 0 { (8192 / element_size / 8 * 8).max(128) } else { elements };
    let compressor = match options.value(4, 0) {
        0 => None,
        2 => Some(Compressor::Lz4),
        3 => Some(Compressor::Zstd(Zstd::new(options.value(5, 0) as i32))),
        _ => return hdf5_plugin::from_hdf5(options),
    };
    Ok(Arc::new(Bitshuffle { element_size, block_size: elements * element_size, compressor }))
}

/// Transposes the 8 x 8 matrix of bits whose rows are the word's bytes.
fn transpose_bits(mut word: u64) -> u64 {
    for (shift, mask) in
        [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0xf0f0_f0f0)]
    {
        let swapped = (word ^ word >> shift) & mask;
        word ^= swapped | swapped << shift;
    }
    word
}

/// Transposes the bits of each eight bytes.
fn transpose_words(bytes: &mut [u8]) {
    for word in bytes.as_chunks_mut().0 {
        *word = transpose_bits(u64::from_le_bytes(*word)).to_le_bytes();
    }
}

impl Bitshuffle {
    /// Returns how many of `size` bytes lie in blocks.
    fn shuffled_size(&self, size: usize) -> usize {
        size - size % (8 * self.element_size)
    }

    /// Turns planes of bits into elements. `scratch` has at least the size of each.
    fn unshuffle(&self, planes: &[u8], block: &mut [u8], scratch: &mut [u8]) -> Result<()> {
        let (scratch, elements) = (&mut scratch[..block.len()], block.len() / self.element_size);
        for (bits, bytes) in planes.chunks(elements).zip(scratch.chunks_mut(elements)) {
            Shuffle(8).decode(bits, bytes)?;
        }
        transpose_words(scratch);
        Shuffle(self.element_size).decode(scratch, block).map(drop)
    }

    /// Undoes [`Self::unshuffle`].
    fn shuffle(&self, block: &[u8], planes: &mut [u8], scratch: &mut [u8]) -> Result<()> {
        let (scratch, elements) = (&mut scratch[..block.len()], block.len() / self.element_size);
        Shuffle(self.element_size).encode(block, scratch)?;
        transpose_words(scratch);
        let mut pairs = scratch.chunks(elements).zip(planes.chunks_mut(elements));
        pairs.try_for_each(|(bytes, bits)| Shuffle(8).encode(bytes, bits).map(drop))
    }
}

impl Codec for Bitshuffle {
    fn name(&self) -> String {
        "bitshuffle".into()
    }

    fn bound(&self, size: usize) -> usize {
        // A compressor adds up to 16 bytes to a block, which may have as few as eight.
        let blocks = size.div_ceil(self.block_size);
        if self.compressor.is_some() {
            (size + size / 4 + 20 * blocks).min(1 << 40) + (64 << 10)
        } else {
            size
        }
    }

    fn decode(&self, mut from: &[u8], into: &mut [u8]) -> Result<usize> {
        let (size, block_size) = match self.compressor {
            Some(_) => (take_big_endian(&mut from, 8)?, take_big_endian(&mut from, 4)?),
            None => (from.len(), 0),
        };
        let block_size = if block_size == 0 { self.block_size } else { block_size };
        if self.shuffled_size(block_size) != block_size {
            return Err(Error::damaged("its blocks are not multiples of eight elements"));
        }
        let (shuffled, rest) = output_of(into, size)?.split_at_mut(self.shuffled_size(size));
        let mut spare = buffers::take(2 * block_size.min(size))?;
        let (planes, scratch) = spare.split_at_mut(block_size.min(size));
        for block in shuffled.chunks_mut(block_size) {
            let Some(compressor) = &self.compressor else {
                self.unshuffle(take_input(&mut from, block.len())?, block, scratch)?;
                continue;
            };
            let (planes, size) = (&mut planes[..block.len()], take_big_endian(&mut from, 4)?);
            let encoded = take_input(&mut from, size)?;
            match compressor {
                Compressor::Lz4 => lz4::decode_block(encoded, planes)?,
                Compressor::Zstd(zstd) => {
                    check_size(zstd.decode(encoded, planes)? as u64, block.len() as u64)?
                }
            }
            self.unshuffle(planes, block, scratch)?;
        }
        copy_output(take_input(&mut from, rest.len())?, rest).map(|_| size)
    }

    fn device_step(&self) -> Option<DeviceStep> {
        let element = u32::try_from(self.element_size).ok().filter(|&size| size <= 1 << 16)?;
        let shuffle = decode::Shuffle { kind: ShuffleKind::Bits, element, block: 0 };
        let format = match self.compressor {
            Some(Compressor::Lz4) => Format::Lz4,
            Some(Compressor::Zstd(_)) => Format::Zstd,
            None => {
                let block = u32::try_from(self.block_size).ok().filter(|&size| size <= 1 << 30)?;
                return Some(DeviceStep::Unshuffle(decode::Shuffle { block, ..shuffle }));
            }
        };
        Some(DeviceStep::Decompress(recipe::Compressor {
            container: Container::Bitshuffle,
            format,
            shuffle,
        }))
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        // The plugin decodes only whole elements, which an earlier filter may not have left.
        if !from.len().is_multiple_of(self.element_size) {
            return Err(Error::invalid("the chunk is not a whole number of elements"));
        }
        let (shuffled, rest) = from.split_at(self.shuffled_size(from.len()));
        let mut spare = buffers::take(2 * self.block_size.min(from.len()))?;
        let ((planes, scratch), mut at) = (spare.split_at_mut(self.block_size.min(from.len())), 0);
        if self.compressor.is_some() {
            let block_size = u32::try_from(self.block_size)
                .map_err(|_| Error::invalid("its blocks are too large"))?;
            at += copy_output(&(from.len() as u64).to_be_bytes(), into)?;
            at += copy_output(&block_size.to_be_bytes(), &mut into[at..])?;
        }
        for block in shuffled.chunks(self.block_size) {
            let planes = &mut planes[..block.len()];
            self.shuffle(block, planes, scratch)?;
            let size = match &self.compressor {
                Some(Compressor::Lz4) => lz4::encode_block(planes, &mut into[at + 4..], 1)?,
                Some(Compressor::Zstd(zstd)) => zstd.encode(planes, &mut into[at + 4..])?,
                None => {
                    at += copy_output(planes, &mut into[at..])?;
                    continue;
                }
            };
            at += copy_output(&(size as u32).to_be_bytes(), &mut into[at..])? + size;
        }
        Ok(at + copy_output(rest, &mut into[at..])?)
    }
}
