//! bzip2 streams: numcodecs' `bz2`, and HDF5's filter 307.

use std::sync::Arc;

use bzip2::bufread::{BzEncoder, MultiBzDecoder};

use super::chain::{Codec, read_output};
use super::options::{FilterOptions, ZarrOptions};
use crate::error::Result;

struct Bzip2 {
    level: u32,
}

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    Ok(options
        .finish_compressor(Bzip2 { level: options.number("level", 1..=9).unwrap_or(1) as u32 }))
}

/// Makes the codec from its options in HDF5.
pub(crate) fn from_hdf5(options: &FilterOptions) -> Result<Arc<dyn Codec>> {
    Ok(Arc::new(Bzip2 { level: options.value(0, 9).clamp(1, 9) }))
}

impl Codec for Bzip2 {
    fn name(&self) -> String {
        "bzip2".into()
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        read_output(MultiBzDecoder::new(from), into)
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        read_output(BzEncoder::new(from, bzip2::Compression::new(self.level)), into)
    }
}
