//! Zstandard (RFC 8878): Zarr's `zstd`, and HDF5's filter 32015.

use std::sync::Arc;

use zstd::bulk::Compressor;
use zstd::zstd_safe::zstd_sys::{ZSTD_ErrorCode, ZSTD_getErrorCode};
use zstd::zstd_safe::{
    BLOCKSIZE_MAX, DCtx, DParameter, InBuffer, OutBuffer, ResetDirective,
    find_frame_compressed_size, get_error_name, get_frame_content_size,
};

use super::chain::{Codec, output_too_large};
use super::options::{FilterOptions, ZarrOptions};
use super::recipe::DeviceStep;
use crate::array::buffers::with_state;
use crate::cuda::decode::{Container, Format};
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

/// A state that decodes block by block, straight into its output.
struct BlockDecoder(DCtx<'static>);

impl BlockDecoder {
    fn new() -> Result<Self> {
        let mut state = DCtx::try_create().ok_or_else(|| Error::from_errno(libc::ENOMEM))?;
        state
            .set_parameter(DParameter::StableOutBuffer(true))
            .map_err(|code| Error::unavailable(get_error_name(code)))?;
        Ok(Self(state))
    }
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

    /// Stops only where the blocks so far are whole ones, since a wrong size is often the only sign of damage.
    fn decode_start(&self, from: &[u8], into: &mut [u8], wanted: usize) -> bool {
        const HAS_CHECKSUM: u8 = 4;
        let (size, block) = (into.len(), BLOCKSIZE_MAX as usize);
        let is_worth_it = wanted.next_multiple_of(block) < size
            && from.get(4).is_some_and(|flags| flags & HAS_CHECKSUM == 0)
            && get_frame_content_size(from).is_ok_and(|declared| declared == Some(size as u64))
            && find_frame_compressed_size(from) == Ok(from.len());
        let mut decode = |BlockDecoder(state): &mut BlockDecoder| {
            state.reset(ResetDirective::SessionOnly).ok()?;
            let (mut output, mut done, mut next) = (OutBuffer::around(into), 0, 0);
            while output.pos() < wanted || output.pos() % block != 0 {
                // Each call asks for the next block, and gets no more.
                let mut input = InBuffer::around(from.get(done..done + next)?);
                next = state.decompress_stream(&mut output, &mut input).ok()?;
                done += input.pos();
                if next == 0 {
                    return (output.pos() == size).then_some(());
                }
            }
            Some(())
        };
        is_worth_it
            && with_state(BlockDecoder::new, |state| Ok(decode(state)))
                .is_ok_and(|done| done.is_some())
    }

    fn device_step(&self) -> Option<DeviceStep> {
        Some(DeviceStep::decompress(Container::Bare, Format::Zstd))
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let mut state = Compressor::new(self.level)?;
        state.include_checksum(self.has_checksum)?;
        Ok(state.compress_to_buffer(from, into)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_is_decoded_alone_unless_the_frame_has_a_checksum_or_the_wrong_size() {
        let mut random = fastrand::Rng::with_seed(2);
        let chunk = Vec::from_iter((0..400_000).map(|_| random.u8(..16)));
        let encoded = |has_checksum| {
            let mut bytes = vec![0; 500_000];
            let size = Zstd { level: 1, has_checksum }.encode(&chunk, &mut bytes).unwrap();
            bytes[..size].to_vec()
        };
        let (codec, plain) = (Zstd::new(1), encoded(false));
        for (wanted, decoded) in [(1, 1 << 17), (1 << 17, 1 << 17), ((1 << 17) + 1, 1 << 18)] {
            let mut into = vec![99; chunk.len()];
            assert!(codec.decode_start(&plain, &mut into, wanted));
            assert!(into[..decoded] == chunk[..decoded] && into[chunk.len() - 1] == 99);
        }
        let mut into = vec![0; chunk.len()];
        assert!(!codec.decode_start(&encoded(true), &mut into, 1));
        assert!(!codec.decode_start(&plain[..plain.len() - 1], &mut into, 1));
        assert!(!codec.decode_start(&plain, &mut into[1..], 1));
    }
}
