//! numcodecs' `delta`, which stores the first number, and then each difference from the one before.

use std::sync::Arc;

use super::chain::Codec;
use super::dtype::{Dtype, Types, wrap};
use super::options::ZarrOptions;
use crate::element::Element;
use crate::error::{Error, Result};

struct Delta(Types);

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    let types = options.types("dtype", "astype")?;
    let both = [types.from.element, types.to.element];
    // NumPy has no sensible sum of these.
    if both.contains(&Element::Bool)
        || (both.contains(&Element::UInt64) && both.iter().any(|it| it.is_signed()))
    {
        let [from, to] = both;
        return Err(Error::unavailable(format!(
            "the codec delta is not supported from {from} to {to}"
        )));
    }
    options.finish().map(|()| Arc::new(Delta(types)) as _)
}

impl Delta {
    fn has_only_integers(&self) -> bool {
        !(self.0.from.element.is_float() || self.0.to.element.is_float())
    }

    /// Returns the type that NumPy adds the differences up in: the smallest float that holds both types.
    fn sum_type(&self) -> Dtype {
        let needed = |it: Dtype| if it.element.is_float() { it.size() } else { 2 * it.size() };
        Dtype::native(match needed(self.0.from).max(needed(self.0.to)) {
            2 => Element::Float16,
            4 => Element::Float32,
            _ => Element::Float64,
        })
    }
}

impl Codec for Delta {
    fn name(&self) -> String {
        "delta".into()
    }

    fn bound(&self, size: usize) -> usize {
        self.0.output_size(size)
    }

    fn encoded_type(&self) -> Option<Dtype> {
        Some(self.0.to)
    }

    fn is_elementwise(&self) -> bool {
        false
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        if self.has_only_integers() {
            let mut sum = 0_u64;
            return self.0.reversed().map_integers(from, into, |difference| {
                sum = sum.wrapping_add(difference);
                sum
            });
        }
        // Adding -0.0 changes no number.
        let (sum_type, mut sum) = (self.sum_type(), -0.0);
        self.0.reversed().map_doubles(from, into, |difference| {
            sum = sum_type.round(sum + difference);
            sum
        })
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let (Types { from: decoded, to: encoded }, mut is_lost) = (self.0, false);
        let size = if self.has_only_integers() {
            let mut last = 0;
            self.0.map_integers(from, into, |number| {
                let difference = number.wrapping_sub(std::mem::replace(&mut last, number));
                is_lost |= wrap(decoded, wrap(encoded, difference)) != wrap(decoded, difference);
                difference
            })
        } else {
            // Floats come back with rounding errors. More than this share of a number is a loss.
            let tolerance = if decoded.element.is_float() { 1e-3 } else { 0.0 };
            let (sum_type, mut last, mut sum, mut scale) = (self.sum_type(), 0.0, 0.0, 0.0_f64);
            self.0.map_doubles(from, into, |number| {
                let difference = decoded.round(number - std::mem::replace(&mut last, number));
                let stored = if encoded.element.is_float() {
                    encoded.round(difference)
                } else {
                    difference.trunc()
                };
                sum = sum_type.round(sum + stored);
                // A small number among larger ones is judged by those, but not by a huge fill value.
                scale = if number.abs() < 1e15 { scale.max(number.abs()) } else { scale };
                let is_near = (sum - number).abs() <= tolerance * scale.max(number.abs());
                is_lost |= !(sum == number
                    || (is_near && number.is_finite())
                    || (sum.is_nan() && number.is_nan()));
                difference
            })
        };
        let problem =
            || format!("the difference between two neighbours does not fit in {}", encoded.element);
        if is_lost { Err(Error::invalid(problem())) } else { size }
    }
}
