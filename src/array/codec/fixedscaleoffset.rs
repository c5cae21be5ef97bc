//! numcodecs' `fixedscaleoffset`, which stores `(x - offset) * scale`, rounded to an integer.

use std::sync::Arc;

use super::chain::Codec;
use super::dtype::{Dtype, Types};
use super::options::ZarrOptions;
use crate::error::Result;

struct FixedScaleOffset {
    types: Types,
    offset: f64,
    scale: f64,
}

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    let types = options.types("dtype", "astype")?;
    let (offset, scale) = (options.real("offset")?, options.real("scale")?);
    options.finish().map(|()| Arc::new(FixedScaleOffset { types, offset, scale }) as _)
}

impl Codec for FixedScaleOffset {
    fn name(&self) -> String {
        "fixedscaleoffset".into()
    }

    fn bound(&self, size: usize) -> usize {
        self.types.output_size(size)
    }

    fn encoded_type(&self) -> Option<Dtype> {
        Some(self.types.to)
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let round = |result| self.types.to.round(result);
        let (offset, scale) = (round(self.offset), round(self.scale));
        self.types
            .reversed()
            .map_doubles(from, into, |number| round(round(number / scale) + offset))
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let round = |result| self.types.from.round(result);
        let (offset, scale) = (round(self.offset), round(self.scale));
        self.types.map_doubles(from, into, |number| {
            round(round(number - offset) * scale).round_ties_even()
        })
    }
}
