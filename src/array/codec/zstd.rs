//! Zstandard (RFC 8878): Zarr's `zstd`, and HDF5's filter 32015.

use std::sync::Arc;

use zstd::bulk::Compressor;
use zstd::zstd_safe::zstd_sys::{ZSTD_ErrorCode, ZSTD_getErrorCode};
use zstd::zstd_safe::{DCtx, get_error_name};

use super::chain::{Codec, output_too_large};
use super::options::{FilterOptions, ZarrOptions};
use crate::array::buffers::with_state;
use crate::error::{Error, Result};

/// The codec, with the options that encoding needs.
pub(crate) struct Zstd {
    level: i32,
    has_checksum: bool,
}

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    let level = options.number("level", -131_072..=22).unwrap_or(0);
    let has_checksum = options.choice("checksum", &[false, true]) == Some(1);
    Ok(options.finish_compressor(Zstd { level, has_checksum }))
}

/// Makes the codec from its options in HDF5.
pub(crate) fn from_hdf5(options: &FilterOptions) -> Result<Arc<dyn Codec>> {
    Ok(Arc::new(Zstd::new(options.value(0, 3) as i32)))
}

impl Zstd {
    /// Returns the codec for a level, without a checksum.
    pub fn new(level: i32) -> Self {
        Self { level, has_checksum: false }
    }
}

impl Codec for Zstd {
    fn name(&self) -> String {
        "zstd".into()
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let new_state = || DCtx::try_create().ok_or_else(|| Error::from_errno(libc::ENOMEM));
        let room = into.len();
        // SAFETY: the call takes a plain value.
        let explain = |code| match unsafe { ZSTD_getErrorCode(code) } {
            ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall => output_too_large(room),
            _ => Error::damaged(format!("it is damaged or truncated ({})", get_error_name(code))),
        };
        with_state(new_state, |state| state.decompress(into, from).map_err(explain))
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let mut state = Compressor::new(self.level)?;
        state.include_checksum(self.has_checksum)?;
        Ok(state.compress_to_buffer(from, into)?)
    }
}
