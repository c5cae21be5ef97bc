//! numcodecs' `fixedscaleoffset`, which stores `(x - offset) * scale`, rounded to an integer.

use std::sync::Arc;

use super::chain::Codec;
use super::dtype::{Dtype, Types};
use super::options::ZarrOptions;
use crate::element::Element;
use crate::error::Result;

struct FixedScaleOffset {
    types: Types,
    offset: f64,
    scale: f64,
    fill: Option<f64>,
}

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    let from = options.dtype("dtype", options.input)?;
    let types = Types { from, to: options.dtype("astype", from)? };
    let (offset, scale) = (options.real("offset")?, options.real("scale")?);
    options
        .finish()
        .map(|()| Arc::new(FixedScaleOffset { types, offset, scale, fill: options.fill }) as _)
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
        let pack = |number| round(round(number - offset) * scale).round_ties_even();
        // The fill value pads a chunk at the array's edge, so it must not fail a write.
        let fits = |number: f64| {
            Types { from: Dtype::native(Element::Float64), ..self.types }
                .cast(&number.to_le_bytes(), &mut [0; 8])
                .is_ok()
        };
        let unfit_fill = self.fill.filter(|&fill| !fits(pack(fill))).map(f64::to_bits);
        self.types.map_doubles(from, into, |number| {
            if Some(number.to_bits()) == unfit_fill { 0.0 } else { pack(number) }
        })
    }
}
