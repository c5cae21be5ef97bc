//! numcodecs' `astype`, which stores numbers as another type.

use std::sync::Arc;

use super::chain::Codec;
use super::dtype::{Dtype, Types};
use super::options::ZarrOptions;
use crate::error::Result;

struct AsType(Types);

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    let types = options.types("decode_dtype", "encode_dtype")?;
    options.finish().map(|()| Arc::new(AsType(types)) as _)
}

impl Codec for AsType {
    fn name(&self) -> String {
        "astype".into()
    }

    fn bound(&self, size: usize) -> usize {
        self.0.output_size(size)
    }

    fn encoded_type(&self) -> Option<Dtype> {
        Some(self.0.to)
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        self.0.reversed().cast(from, into)
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        self.0.cast(from, into)
    }
}
