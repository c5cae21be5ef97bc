//! Blosc 1, as c-blosc's README_CHUNK_FORMAT describes it: Zarr's `blosc`, and HDF5's filter 32001.

use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::sync::Arc;

use blosc_src::{blosc_cbuffer_validate, blosc_compress_ctx, blosc_decompress_ctx};

use super::chain::{BlockCodec, Codec, StoredChunk, output_too_large};
use super::options::{FilterOptions, ZarrOptions};
use super::recipe::{Compressor, DeviceStep};
use super::{blosc_blocks, hdf5_plugin};
use crate::cuda::decode::{Container, Format, Shuffle, ShuffleKind};
use crate::error::{Error, Result};

const COMPRESSORS: [&CStr; 5] = [c"blosclz", c"lz4", c"lz4hc", c"zlib", c"zstd"];
/// The names of Blosc's shuffles, in the order of their numbers.
const SHUFFLES: [&str; 3] = ["noshuffle", "shuffle", "bitshuffle"];

struct Blosc {
    compressor: &'static CStr,
    level: c_int,
    shuffle: c_int,
    type_size: usize,
    block_size: usize,
}

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    let number = |name, range, default| options.number(name, range).unwrap_or(default);
    let compressor = options.choice("cname", &COMPRESSORS.map(CStr::to_string_lossy));
    if let Some(wanted) = options.text("cname").filter(|_| compressor.is_none()) {
        return Err(Error::unavailable(format!("blosc's compressor {wanted:?} is not supported")));
    }
    // Version 2 has numbers, of which -1 leaves the choice to the element size.
    let shuffle = match options.text("shuffle") {
        Some(_) => options.choice("shuffle", &SHUFFLES).unwrap_or(0) as c_int,
        None => match number("shuffle", -1..=2, 0) {
            -1 if options.element_size == 1 => 2,
            -1 => 1,
            given => given,
        },
    };
    Ok(options.finish_compressor(Blosc {
        compressor: COMPRESSORS[compressor.unwrap_or(4)],
        level: number("clevel", 0..=9, 5),
        shuffle,
        type_size: number("typesize", 0..=i32::MAX, options.element_size as i32).max(1) as usize,
        block_size: number("blocksize", 0..=i32::MAX, 0) as usize,
    }))
}

/// Makes the codec from its options in HDF5.
pub(crate) fn from_hdf5(options: &FilterOptions) -> Result<Arc<dyn Codec>> {
    let compressor = match options.value(6, 0) as usize {
        code @ 0..=2 => COMPRESSORS[code],
        code @ 4..=5 => COMPRESSORS[code - 1],
        // Snappy is not built in.
        _ => return hdf5_plugin::from_hdf5(options),
    };
    let (level, shuffle) =
        (options.value(4, 5).min(9) as c_int, options.value(5, 1).min(2) as c_int);
    let type_size = options.value(2, 1).clamp(1, i32::MAX as u32) as usize;
    Ok(Arc::new(Blosc { compressor, level, shuffle, type_size, block_size: 0 }))
}

impl Codec for Blosc {
    fn name(&self) -> String {
        format!("blosc ({})", self.compressor.to_string_lossy())
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let (damaged, mut size) = (|| Error::damaged("it is damaged or truncated"), 0);
        // SAFETY: the first call makes sure that the second stays within `from`.
        let made = unsafe {
            if blosc_cbuffer_validate(from.as_ptr().cast(), from.len(), &mut size) != 0 {
                return Err(damaged());
            }
            if size > into.len() {
                return Err(output_too_large(into.len()));
            }
            blosc_decompress_ctx(from.as_ptr().cast(), into.as_mut_ptr().cast(), size, 1)
        };
        usize::try_from(made).map_err(|_| damaged())
    }

    fn as_blocks(&self) -> Option<&dyn BlockCodec> {
        Some(self)
    }

    fn device_step(&self) -> Option<DeviceStep> {
        let format = match self.compressor.to_bytes() {
            b"lz4" | b"lz4hc" => Format::Lz4,
            b"zlib" => Format::Zlib,
            b"zstd" => Format::Zstd,
            _ => return None,
        };
        let kind = match (self.shuffle, self.type_size) {
            (0, _) | (1, 1) => ShuffleKind::Nothing,
            (1, _) => ShuffleKind::Bytes,
            _ => ShuffleKind::Bits,
        };
        let shuffle = Shuffle { kind, ..Shuffle::default() };
        Some(DeviceStep::Decompress(Compressor { container: Container::Blosc, format, shuffle }))
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let &Self { compressor, level, shuffle, type_size, block_size: block } = self;
        let (source, size, name) = (from.as_ptr().cast(), from.len(), compressor.as_ptr());
        // Blosc's sizes are `int`s.
        let (target, room) = (into.as_mut_ptr().cast(), into.len().min(c_int::MAX as usize));
        // SAFETY: each buffer comes with its size.
        match unsafe {
            blosc_compress_ctx(
                level, shuffle, type_size, size, source, target, room, name, block, 1,
            )
        } {
            made @ 1.. => Ok(made as usize),
            _ => Err(Error::invalid("the chunk is too large for it")),
        }
    }
}

impl BlockCodec for Blosc {
    fn decode_blocks(
        &self,
        stored: &StoredChunk,
        size: usize,
        wanted: &mut dyn Iterator<Item = Range<u64>>,
    ) -> Result<Option<(u64, Vec<u8>)>> {
        blosc_blocks::decode(self, stored, size, wanted)
    }
}
