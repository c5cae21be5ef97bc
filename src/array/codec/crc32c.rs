//! A CRC-32C (RFC 3720) behind the bytes: the `crc32c` codec of the Zarr v3 specification.

use std::sync::Arc;

use super::chain::{Codec, copy_output};
use super::options::ZarrOptions;
use crate::error::{Error, Result};

struct Crc32c;

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    options.choice("location", &["end"]);
    options.finish().map(|()| Arc::new(Crc32c) as _)
}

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
