//! The fields and checksums of HDF5's structures.

use rust_hdf5::format::checksum::checksum_metadata;
use rust_hdf5::format::{FormatError, UNDEF_ADDR};

use crate::error::{Error, Result};

/// The size of the checksum that ends a newer structure.
pub(crate) const CHECKSUM: usize = 4;

/// Computes a structure's checksum into its last bytes.
pub(crate) fn set_checksum(block: &mut [u8]) {
    let (body, sum) = block.split_at_mut(block.len() - CHECKSUM);
    sum.copy_from_slice(&checksum_metadata(body).to_le_bytes());
}

/// Fails unless a structure has the checksum that it ends with.
pub(crate) fn verify_checksum(block: &[u8]) -> Result<()> {
    match block.split_last_chunk() {
        Some((body, sum)) if checksum_metadata(body).to_le_bytes() == *sum => Ok(()),
        _ => Err(Error::damaged("a checksum of its metadata is wrong")),
    }
}

/// Returns the `width` low bytes of a number, the lowest first.
pub(crate) fn le_bytes(number: u64, width: u8) -> impl Iterator<Item = u8> {
    number.to_le_bytes().into_iter().take(width.into())
}

/// A cursor over the bytes of a structure.
pub(crate) struct FieldReader<'a>(pub &'a [u8]);

impl<'a> FieldReader<'a> {
    /// Reads `size` bytes. Fails if the structure ends sooner.
    pub fn take(&mut self, size: usize) -> Result<&'a [u8]> {
        let too_short = || Error::damaged("a part of its metadata ends too soon");
        self.0.split_off(..size).ok_or_else(too_short)
    }

    /// Reads a number of up to 8 bytes.
    pub fn number(&mut self, width: u8) -> Result<u64> {
        let bytes = self.take(width.into())?.iter().rev();
        Ok(bytes.fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Reads an address. An undefined address of any width gives `UNDEF_ADDR`.
    pub fn address(&mut self, width: u8) -> Result<u64> {
        let address = self.number(width)?;
        Ok(if address == u64::MAX >> (64 - 8 * width) { UNDEF_ADDR } else { address })
    }
}

impl From<FormatError> for Error {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::UnsupportedFeature(what) => {
                Error::unavailable(format!("it has what is not supported: {what}"))
            }
            FormatError::InvalidVersion(version) => Error::damaged(format!(
                "a part of its metadata has the version {version}, so it is damaged, or newer than this library"
            )),
            other => Error::damaged(format!("its metadata is damaged ({other})")),
        }
    }
}
