//! numcodecs' `quantize`, which rounds floats to a multiple of a power of two.

use std::sync::Arc;

use super::chain::Codec;
use super::dtype::{Dtype, Types};
use super::options::ZarrOptions;
use crate::error::Result;

struct Quantize {
    types: Types,
    /// The smallest power of two that keeps the wanted decimal digits.
    scale: f64,
}

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    let types = options.types("dtype", "astype")?;
    let digits = options.number("digits", -300..=300).ok_or_else(|| options.lacks("digits"))?;
    let scale = (f64::from(digits) * std::f64::consts::LOG2_10).ceil().exp2();
    options.finish().map(|()| Arc::new(Quantize { types, scale }) as _)
}

impl Codec for Quantize {
    fn name(&self) -> String {
        "quantize".into()
    }

    fn bound(&self, size: usize) -> usize {
        self.types.output_size(size)
    }

    fn encoded_type(&self) -> Option<Dtype> {
        Some(self.types.to)
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        self.types.reversed().cast(from, into)
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        self.types.map_doubles(from, into, |number| {
            let scaled = number * self.scale;
            // A number that is too large to scale has no digits to lose.
            if scaled.is_finite() { scaled.round_ties_even() / self.scale } else { number }
        })
    }
}
