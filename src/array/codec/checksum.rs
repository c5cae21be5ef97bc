//! A little-endian checksum before or after the bytes: Zarr's `crc32c` (RFC 3720), and numcodecs'
//! `crc32` (RFC 1952) and `adler32` (RFC 1950).

use std::sync::Arc;

use super::chain::{Codec, copy_output};
use super::options::ZarrOptions;
use super::recipe::DeviceStep;
use crate::cuda::decode::Checksum as DeviceChecksum;
use crate::error::{Error, Result};

struct Checksum {
    name: String,
    sum: fn(&[u8]) -> u32,
    on_device: DeviceChecksum,
    is_at_end: bool,
}

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    let (sum, on_device): (fn(&[u8]) -> u32, _) = match options.codec {
        "crc32c" => (crc32c::crc32c, DeviceChecksum::Crc32c),
        "crc32" => (libdeflater::crc32, DeviceChecksum::Crc32),
        _ => (libdeflater::adler32, DeviceChecksum::Adler32),
    };
    let ends_by_default = options.codec == "crc32c";
    let is_at_end =
        options.choice("location", &["start", "end"]).map_or(ends_by_default, |at| at == 1);
    options
        .finish()
        .map(|()| Arc::new(Checksum { name: options.codec.into(), sum, on_device, is_at_end }) as _)
}

impl Codec for Checksum {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn bound(&self, size: usize) -> usize {
        size + 4
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let parts = match self.is_at_end {
            true => from.split_last_chunk(),
            false => from.split_first_chunk().map(|(stored, bytes)| (bytes, stored)),
        };
        let (bytes, &stored) = parts.ok_or_else(|| Error::damaged("it is truncated"))?;
        if (self.sum)(bytes) != u32::from_le_bytes(stored) {
            return Err(Error::damaged("its checksum is wrong"));
        }
        copy_output(bytes, into)
    }

    fn device_step(&self) -> Option<DeviceStep> {
        Some(DeviceStep::Check { checksum: self.on_device, is_first: !self.is_at_end })
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let (bytes_at, sum_at) = if self.is_at_end { (0, from.len()) } else { (4, 0) };
        into[bytes_at..][..from.len()].copy_from_slice(from);
        into[sum_at..][..4].copy_from_slice(&(self.sum)(from).to_le_bytes());
        Ok(into.len())
    }
}
