//! The first bytes of a file, which give its format and often hold its header.

use std::sync::Arc;

use super::path::StorePath;
use crate::array::json::{MAX_BYTES, too_long};
use crate::error::{Error, Result};
use crate::storage::{OpenMode, Store};

/// A cursor in a file's first bytes, which fetches more as they are needed.
pub(crate) struct FileStart {
    pub store: Arc<Store>,
    pub file_size: u64,
    bytes: Vec<u8>,
    /// How many bytes have been taken.
    pub position: usize,
}

impl FileStart {
    /// Opens a file, and reads as much as most headers have.
    pub fn read(path: &StorePath, mode: OpenMode) -> Result<Self> {
        Self::of(Arc::new(path.open(mode)?))
    }

    /// Does the same for a file that is open.
    pub fn of(store: Arc<Store>) -> Result<Self> {
        // A request to a server costs far more than its bytes.
        let mut bytes = vec![0; if store.remote().is_some() { 128 << 10 } else { 4 << 10 }];
        let count = store.read_into(0, &mut bytes, None)?;
        bytes.truncate(count);
        Ok(Self { file_size: store.size()?, store, bytes, position: 0 })
    }

    /// Returns the bytes that have been read so far.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Returns the next bytes. Fails, before it reads them, if they cannot be part of a header.
    pub fn take(&mut self, size: u64) -> Result<&[u8]> {
        let truncated = || Error::damaged("its header runs past the end of the file");
        let (start, end) = (self.position, (self.position as u64).saturating_add(size));
        if end > self.file_size {
            return Err(truncated());
        } else if end > MAX_BYTES as u64 {
            return Err(too_long());
        }
        self.position = end as usize;
        let known = self.bytes.len();
        if self.position > known {
            self.bytes.resize(self.position.max(2 * known).min(self.file_size as usize), 0);
            let count = self.store.read_into(known as u64, &mut self.bytes[known..], None)?;
            self.bytes.truncate(known + count);
        }
        self.bytes.get(start..self.position).ok_or_else(truncated)
    }

    /// Takes an unsigned number of `size` bytes whose highest byte comes first.
    pub fn big_endian(&mut self, size: u64) -> Result<u64> {
        Ok(self.take(size)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Takes an unsigned number of `size` bytes whose lowest byte comes first.
    pub fn little_endian(&mut self, size: u64) -> Result<u64> {
        Ok(self.big_endian(size)?.swap_bytes() >> (64 - 8 * size))
    }
}

/// Returns the error for a file with these first bytes, which no driver knows.
pub(crate) fn unknown_format(start: &[u8]) -> Error {
    #[rustfmt::skip]
    const OTHERS: [(&[u8], &str); 9] = [
        (b"\x0e\x03\x13\x01", "HDF4"), (b"GRIB", "GRIB"), (b"II*\0", "TIFF"), (b"MM\0*", "TIFF"),
        (b"SIMPLE  =", "FITS"), (b"PAR1", "Parquet"), (b"GGUF", "GGUF"), (b"\x1f\x8b", "gzip"),
        (b"version https://git-lfs", "a Git LFS pointer"),
    ];
    let message = match OTHERS.iter().find(|(signature, _)| start.starts_with(signature)) {
        Some((_, name)) => format!("its format, {name}, is not supported"),
        None if start.is_empty() => "it is empty, so its format is unknown".into(),
        None => "its format is unknown".into(),
    };
    Error::unavailable(message)
        .with_remedy("the known ones are Zarr, HDF5, NetCDF, .npy and safetensors")
}
