//! LZ4 blocks. numcodecs' `lz4` has one, behind its decoded size. HDF5's filter 32004 has several, each
//! behind its stored size.

use std::ffi::c_int;
use std::sync::Arc;

use lz4_sys::{LZ4_compress_fast, LZ4_decompress_safe};

use super::chain::{Codec, check_size, output_of, take_big_endian, take_input};
use super::options::{FilterOptions, ZarrOptions};
use super::recipe::DeviceStep;
use crate::cuda::decode::{Container, Format};
use crate::error::{Error, Result};

struct Lz4 {
    acceleration: c_int,
}

struct Hdf5Lz4 {
    block_size: usize,
}

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    let acceleration = options.number("acceleration", i32::MIN..=i32::MAX).unwrap_or(1);
    Ok(options.finish_compressor(Lz4 { acceleration }))
}

/// Makes the codec from its options in HDF5.
pub(crate) fn from_hdf5(options: &FilterOptions) -> Result<Arc<dyn Codec>> {
    const DEFAULT_BLOCK_SIZE: u32 = 1 << 30;
    let given = Some(options.value(0, 0)).filter(|size| (1..DEFAULT_BLOCK_SIZE).contains(size));
    Ok(Arc::new(Hdf5Lz4 { block_size: given.unwrap_or(DEFAULT_BLOCK_SIZE) as usize }))
}

fn size_of(bytes: &[u8]) -> c_int {
    bytes.len().try_into().unwrap_or(c_int::MAX)
}

/// Decodes one block, which must fill `into`.
pub(crate) fn decode_block(from: &[u8], into: &mut [u8]) -> Result<()> {
    // SAFETY: each buffer comes with a size that is no more than its own.
    let size = unsafe {
        LZ4_decompress_safe(
            from.as_ptr().cast(),
            into.as_mut_ptr().cast(),
            size_of(from),
            size_of(into),
        )
    };
    let size = size.try_into().map_err(|_| Error::damaged("it is damaged or truncated"))?;
    check_size(size, into.len() as u64)
}

/// Encodes one block, and returns its size. Fails if it does not fit in `into`.
pub(crate) fn encode_block(from: &[u8], into: &mut [u8], acceleration: c_int) -> Result<usize> {
    let (source, target) = (from.as_ptr().cast(), into.as_mut_ptr().cast());
    // SAFETY: each buffer comes with a size that is no more than its own. LZ4 refuses the largest.
    match unsafe { LZ4_compress_fast(source, target, size_of(from), size_of(into), acceleration) } {
        size @ 1.. => Ok(size as usize),
        _ => Err(Error::invalid("the chunk is too large for it")),
    }
}

impl Codec for Lz4 {
    fn name(&self) -> String {
        "lz4".into()
    }

    fn decode(&self, mut from: &[u8], into: &mut [u8]) -> Result<usize> {
        let size = (take_big_endian(&mut from, 4)? as u32).swap_bytes() as usize;
        decode_block(from, output_of(into, size)?).map(|()| size)
    }

    fn device_step(&self) -> Option<DeviceStep> {
        Some(DeviceStep::decompress(Container::SizeFirst, Format::Lz4))
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        into[..4].copy_from_slice(&(from.len() as u32).to_le_bytes());
        Ok(4 + encode_block(from, &mut into[4..], self.acceleration)?)
    }
}

impl Codec for Hdf5Lz4 {
    fn name(&self) -> String {
        "lz4".into()
    }

    fn bound(&self, size: usize) -> usize {
        // The plugin may be given blocks of a few bytes, whose sizes then outweigh them.
        size.saturating_add(12 + 4 * size.div_ceil(self.block_size)).min(1 << 40)
            + size / 4
            + (64 << 10)
    }

    fn decode(&self, mut from: &[u8], into: &mut [u8]) -> Result<usize> {
        let output = output_of(into, take_big_endian(&mut from, 8)?)?;
        for block in output.chunks_mut(take_big_endian(&mut from, 4)?.max(1)) {
            let size = take_big_endian(&mut from, 4)?;
            match take_input(&mut from, size)? {
                unchanged if size == block.len() => block.copy_from_slice(unchanged),
                encoded => decode_block(encoded, block)?,
            }
        }
        Ok(output.len())
    }

    fn device_step(&self) -> Option<DeviceStep> {
        Some(DeviceStep::decompress(Container::Hdf5Lz4, Format::Lz4))
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let block_size = self.block_size.min(from.len()).max(1);
        into[..8].copy_from_slice(&(from.len() as u64).to_be_bytes());
        into[8..12].copy_from_slice(&(block_size as u32).to_be_bytes());
        Ok(from.chunks(block_size).fold(12, |at, block| {
            let room = &mut into[at + 4..][..block.len()];
            // A block that does not become smaller is stored as it is.
            let size = encode_block(block, &mut room[..block.len() - 1], 1).unwrap_or_else(|_| {
                room.copy_from_slice(block);
                block.len()
            });
            into[at..][..4].copy_from_slice(&(size as u32).to_be_bytes());
            at + 4 + size
        }))
    }
}
