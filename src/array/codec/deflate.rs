//! DEFLATE (RFC 1951): Zarr's `gzip` (RFC 1952) and `zlib` (RFC 1950), and HDF5's filter 1.

use std::ptr::NonNull;
use std::sync::Arc;

use libdeflate_sys::{
    libdeflate_result_LIBDEFLATE_INSUFFICIENT_SPACE as INSUFFICIENT_SPACE,
    libdeflate_result_LIBDEFLATE_SUCCESS as SUCCESS,
};
use libdeflater::{CompressionLvl, Compressor};

use super::chain::{Codec, output_too_large};
use super::options::{FilterOptions, ZarrOptions};
use super::recipe::DeviceStep;
use crate::array::buffers::with_state;
use crate::cuda::decode::{Container, Format};
use crate::error::{Error, Result};

use libdeflate_sys as sys;

struct Deflate {
    level: i32,
    /// False for zlib's header.
    has_gzip_header: bool,
}

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    // -1 stands for zlib's default, which is 6.
    let level = options.number("level", -1..=12).map_or(5, |it| if it < 0 { 6 } else { it });
    Ok(options.finish_compressor(Deflate { level, has_gzip_header: options.codec == "gzip" }))
}

/// Makes the codec from its options in HDF5.
pub(crate) fn from_hdf5(filter: &FilterOptions) -> Result<Arc<dyn Codec>> {
    let &level = filter.values.first().ok_or_else(|| filter.damaged())?;
    Ok(Arc::new(Deflate { level: level as i32, has_gzip_header: false }))
}

impl Codec for Deflate {
    fn name(&self) -> String {
        "gzip".into()
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        with_state(Inflater::new, |Inflater(state)| {
            let inflate = match self.has_gzip_header {
                true => sys::libdeflate_gzip_decompress_ex,
                false => sys::libdeflate_zlib_decompress_ex,
            };
            let (mut taken, mut made) = (0, 0);
            // A gzip stream may have several members.
            while taken == 0 || (self.has_gzip_header && taken < from.len() && made < into.len()) {
                let (source, size) = (from[taken..].as_ptr().cast(), from.len() - taken);
                let (target, room) = (into[made..].as_mut_ptr().cast(), into.len() - made);
                let (state, mut read, mut written) = (state.as_ptr(), 0, 0);
                // SAFETY: each buffer comes with its size.
                match unsafe { inflate(state, source, size, target, room, &mut read, &mut written) }
                {
                    SUCCESS => (taken, made) = (taken + read, made + written),
                    INSUFFICIENT_SPACE => return Err(output_too_large(into.len())),
                    _ => return Err(Error::damaged("it is damaged or truncated")),
                }
            }
            Ok(made)
        })
    }

    fn device_step(&self) -> Option<DeviceStep> {
        let format = if self.has_gzip_header { Format::Gzip } else { Format::Zlib };
        Some(DeviceStep::decompress(Container::Bare, format))
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let deflate = match self.has_gzip_header {
            true => Compressor::gzip_compress,
            false => Compressor::zlib_compress,
        };
        let mut state = Compressor::new(CompressionLvl::new(self.level).unwrap_or_default());
        deflate(&mut state, from, into).map_err(|error| Error::invalid(error.to_string()))
    }
}

/// A libdeflate decompressor. The wrapper in libdeflater does not say how much input it took.
struct Inflater(NonNull<sys::libdeflate_decompressor>);

impl Inflater {
    fn new() -> Result<Self> {
        // SAFETY: the call has no preconditions.
        let state = NonNull::new(unsafe { sys::libdeflate_alloc_decompressor() });
        state.map(Self).ok_or_else(|| Error::from_errno(libc::ENOMEM))
    }
}

impl Drop for Inflater {
    fn drop(&mut self) {
        // SAFETY: this value owns the decompressor.
        unsafe { sys::libdeflate_free_decompressor(self.0.as_ptr()) }
    }
}
