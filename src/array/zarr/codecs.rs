//! Zarr's codecs from bytes to bytes.

use std::ffi::{CStr, c_int};
use std::sync::Arc;

use serde_json::Value;
use zstd::bulk::Compressor;
use zstd::zstd_safe::zstd_sys::{ZSTD_ErrorCode, ZSTD_getErrorCode};
use zstd::zstd_safe::{DCtx, get_error_name};

use crate::array::buffers::with_state;
use crate::array::codec::{Codec, Shuffle, inflates};
use crate::array::deflate::Deflate;
use crate::element::Element;
use crate::error::{Error, Result};

/// Options only matter to a writer, so one that makes no sense gets its default.
pub fn codec_named(name: &str, options: &Value, element: Element) -> Result<Arc<dyn Codec>> {
    let number = |name: &str, default| {
        options[name].as_i64().and_then(|it| it.try_into().ok()).unwrap_or(default)
    };
    Ok(match name {
        "gzip" | "zlib" => {
            Arc::new(Deflate { level: number("level", 5), has_gzip_header: name == "gzip" })
        }
        "zstd" => {
            Arc::new(Zstd { level: number("level", 0), has_checksum: options["checksum"] == true })
        }
        "crc32c" if options["location"] != "start" => Arc::new(Crc32c),
        "shuffle" => Arc::new(Shuffle(number("elementsize", 4).max(1) as usize)),
        "blosc" => {
            let wanted = options["cname"].as_str().unwrap_or("zstd");
            let compressor =
                Blosc::COMPRESSORS.into_iter().find(|name| name.to_bytes() == wanted.as_bytes());
            let lacking =
                || Error::unavailable(format!("blosc's compressor {wanted:?} is not supported"));
            Arc::new(Blosc {
                compressor: compressor.ok_or_else(lacking)?,
                level: number("clevel", 5).clamp(0, 9),
                shuffle: Blosc::SHUFFLES
                    .iter()
                    .position(|name| options["shuffle"] == *name)
                    .unwrap_or(0) as c_int,
                type_size: number("typesize", element.size() as i32).max(1) as usize,
                block_size: number("blocksize", 0).max(0) as usize,
            })
        }
        _ => return Err(Error::unavailable(format!("the codec {name:?} is not supported"))),
    })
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
        let room = into.len();
        into.get_mut(..bytes.len()).ok_or_else(|| inflates(room))?.copy_from_slice(bytes);
        Ok(bytes.len())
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
