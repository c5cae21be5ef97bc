//! gzip and zlib.

use std::ptr::NonNull;

use libdeflate_sys as sys;
use libdeflater::{CompressionLvl, Compressor};

use super::buffers::with_state;
use super::codec::{Codec, inflates};
use crate::error::{Error, Result};

pub struct Deflate {
    pub level: i32,
    /// Otherwise it has zlib's.
    pub has_gzip_header: bool,
}

impl Codec for Deflate {
    fn name(&self) -> String {
        "gzip".into()
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        with_state(Inflater::new, |state| {
            let (mut taken, mut made) = (0, 0);
            // A gzip stream may have several members.
            while taken == 0 || (self.has_gzip_header && taken < from.len() && made < into.len()) {
                let room = into.len();
                let [more_taken, more_made] =
                    state.inflate(self.has_gzip_header, &from[taken..], &mut into[made..], room)?;
                (taken, made) = (taken + more_taken, made + more_made);
            }
            Ok(made)
        })
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let deflate = if self.has_gzip_header {
            Compressor::gzip_compress
        } else {
            Compressor::zlib_compress
        };
        let mut state = Compressor::new(CompressionLvl::new(self.level).unwrap_or_default());
        deflate(&mut state, from, into).map_err(|error| Error::invalid(error.to_string()))
    }
}

/// libdeflater's own does not say how much of its input it has taken.
struct Inflater(NonNull<sys::libdeflate_decompressor>);

impl Inflater {
    fn new() -> Result<Self> {
        // SAFETY: it has no preconditions.
        let state = NonNull::new(unsafe { sys::libdeflate_alloc_decompressor() });
        state.map(Self).ok_or_else(|| Error::from_errno(libc::ENOMEM))
    }

    /// Returns the bytes that it has taken, and those that it has made.
    fn inflate(
        &mut self,
        is_gzip: bool,
        from: &[u8],
        into: &mut [u8],
        declared: usize,
    ) -> Result<[usize; 2]> {
        let call = if is_gzip {
            sys::libdeflate_gzip_decompress_ex
        } else {
            sys::libdeflate_zlib_decompress_ex
        };
        let (mut taken, mut made, to) = (0, 0, into.as_mut_ptr().cast());
        // SAFETY: each buffer comes with its size.
        match unsafe {
            call(
                self.0.as_ptr(),
                from.as_ptr().cast(),
                from.len(),
                to,
                into.len(),
                &mut taken,
                &mut made,
            )
        } {
            sys::libdeflate_result_LIBDEFLATE_SUCCESS => Ok([taken, made]),
            sys::libdeflate_result_LIBDEFLATE_INSUFFICIENT_SPACE => Err(inflates(declared)),
            _ => Err(Error::damaged("it is damaged or truncated")),
        }
    }
}

impl Drop for Inflater {
    fn drop(&mut self) {
        // SAFETY: the state is this value's.
        unsafe { sys::libdeflate_free_decompressor(self.0.as_ptr()) }
    }
}
