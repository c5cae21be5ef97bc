//! Zarr's codecs from bytes to bytes.

use std::ffi::{CStr, c_int};
use std::sync::Arc;

use serde_json::Value;
use zstd::bulk::Compressor;
use zstd::zstd_safe::zstd_sys::{ZSTD_ErrorCode, ZSTD_getErrorCode};
use zstd::zstd_safe::{DCtx, get_error_name};

use super::options::Options;
use crate::array::buffers::with_state;
use crate::array::codec::{Codec, Shuffle, copy_output, inflates};
use crate::array::deflate::Deflate;
use crate::element::Element;
use crate::error::{Error, Result};

/// `shuffled_size` is what a shuffle that names no element size takes.
pub fn codec_named(
    name: &str,
    options: &Value,
    element: Element,
    shuffled_size: usize,
) -> Result<Arc<dyn Codec>> {
    let options = Options::new(name, options)?;
    let number = |name, range, default| options.number(name, range).unwrap_or(default);
    let codec: Arc<dyn Codec> = match name {
        "gzip" | "zlib" => {
            // zlib's own word for its default is -1.
            let level = Some(number("level", -1..=12, 5)).filter(|&level| level >= 0).unwrap_or(6);
            Arc::new(Deflate { level, has_gzip_header: name == "gzip" })
        }
        "zstd" => Arc::new(Zstd {
            level: number("level", -131_072..=22, 0),
            has_checksum: options.choice("checksum", &[false, true]) == Some(1),
        }),
        "crc32c" => {
            options.choice("location", &["end"]);
            return options.finish().map(|()| Arc::new(Crc32c) as _);
        }
        "shuffle" => {
            // netCDF-C writes 0 for the size of the array's elements.
            let size = options.number("elementsize", 0..=i32::MAX).map_or(shuffled_size, |size| {
                if size == 0 { element.size() } else { size as usize }
            });
            return options.finish().map(|()| Arc::new(Shuffle(size)) as _);
        }
        "blosc" => {
            let compressor =
                options.choice("cname", &Blosc::COMPRESSORS.map(|name| name.to_string_lossy()));
            if let Some(wanted) = options.text("cname").filter(|_| compressor.is_none()) {
                return Err(Error::unavailable(format!(
                    "blosc's compressor {wanted:?} is not supported"
                )));
            }
            // Version 2 has numbers, of which -1 leaves the choice to the element size.
            let shuffle = match options.text("shuffle").is_some() {
                true => options.choice("shuffle", &Blosc::SHUFFLES).unwrap_or(0) as c_int,
                false => Some(number("shuffle", -1..=2, 0))
                    .filter(|&it| it >= 0)
                    .unwrap_or(if element.size() == 1 { 2 } else { 1 }),
            };
            Arc::new(Blosc {
                compressor: Blosc::COMPRESSORS[compressor.unwrap_or(4)],
                level: number("clevel", 0..=9, 5),
                shuffle,
                type_size: number("typesize", 0..=i32::MAX, element.size() as i32).max(1) as usize,
                block_size: number("blocksize", 0..=i32::MAX, 0) as usize,
            })
        }
        _ => return Err(Error::unavailable(format!("the codec {name:?} is not supported"))),
    };
    Ok(options.finish().map_or_else(
        |refusal| Arc::new(DecodeOnly(codec.clone(), refusal)) as _,
        |()| codec.clone(),
    ))
}

/// A compressor with an option that is not understood. Its stream has all that decoding needs.
struct DecodeOnly(Arc<dyn Codec>, Error);

impl Codec for DecodeOnly {
    fn name(&self) -> String {
        self.0.name()
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        self.0.decode(from, into)
    }

    fn encode(&self, _: &[u8], _: &mut [u8]) -> Result<usize> {
        Err(self.1.clone())
    }
}

struct Zstd {
    level: i32,
    has_checksum: bool,
}

impl Codec for Zstd {
    fn name(&self) -> String {
        "zstd".into()
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        with_state(
            || DCtx::try_create().ok_or_else(|| Error::from_errno(libc::ENOMEM)),
            |state| {
                state.decompress(into, from).map_err(|code| {
                    // SAFETY: the call takes a plain value.
                    match unsafe { ZSTD_getErrorCode(code) } {
                        ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall => inflates(into.len()),
                        _ => Error::damaged(format!(
                            "it is damaged or truncated ({})",
                            get_error_name(code)
                        )),
                    }
                })
            },
        )
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let mut state = Compressor::new(self.level)?;
        state.include_checksum(self.has_checksum)?;
        Ok(state.compress_to_buffer(from, into)?)
    }
}

struct Crc32c;

impl Codec for Crc32c {
    fn name(&self) -> String {
        "crc32c".into()
    }

    fn bound(&self, size: usize) -> usize {
        size + 4
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let (bytes, &stored) =
            from.split_last_chunk().ok_or_else(|| Error::damaged("it is truncated"))?;
        if crc32c::crc32c(bytes) != u32::from_le_bytes(stored) {
            return Err(Error::damaged("its checksum is wrong"));
        }
        copy_output(bytes, into)
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        into[..from.len()].copy_from_slice(from);
        into[from.len()..].copy_from_slice(&crc32c::crc32c(from).to_le_bytes());
        Ok(into.len())
    }
}

struct Blosc {
    compressor: &'static CStr,
    level: c_int,
    shuffle: c_int,
    type_size: usize,
    block_size: usize,
}

impl Blosc {
    const COMPRESSORS: [&CStr; 5] = [c"blosclz", c"lz4", c"lz4hc", c"zlib", c"zstd"];
    /// In the order of their numbers.
    const SHUFFLES: [&str; 3] = ["noshuffle", "shuffle", "bitshuffle"];
    /// Its sizes are `int`s.
    const LARGEST: usize = c_int::MAX as usize;
}

impl Codec for Blosc {
    fn name(&self) -> String {
        format!("blosc ({})", self.compressor.to_string_lossy())
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let (damaged, mut size) = (|| Error::damaged("it is damaged or truncated"), 0);
        // SAFETY: the first call makes sure that the second stays within `from`.
        let made = unsafe {
            if blosc_src::blosc_cbuffer_validate(from.as_ptr().cast(), from.len(), &mut size) != 0 {
                return Err(damaged());
            }
            if size > into.len() {
                return Err(inflates(into.len()));
            }
            blosc_src::blosc_decompress_ctx(from.as_ptr().cast(), into.as_mut_ptr().cast(), size, 1)
        };
        usize::try_from(made).map_err(|_| damaged())
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let &Self { compressor, level, shuffle, type_size, block_size } = self;
        let (source, room, target) =
            (from.as_ptr().cast(), into.len().min(Self::LARGEST), into.as_mut_ptr().cast());
        // SAFETY: both buffers have the sizes that it is told.
        let made = unsafe {
            blosc_src::blosc_compress_ctx(
                level,
                shuffle,
                type_size,
                from.len(),
                source,
                target,
                room,
                compressor.as_ptr(),
                block_size,
                1,
            )
        };
        (made > 0)
            .then_some(made as usize)
            .ok_or_else(|| Error::invalid("the chunk is too large for it"))
    }
}
