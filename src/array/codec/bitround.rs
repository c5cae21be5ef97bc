//! numcodecs' `bitround`, which rounds floats to fewer bits of mantissa, so that they compress well.

use std::sync::Arc;

use super::chain::{Codec, copy_output};
use super::dtype::{Dtype, Types};
use super::options::ZarrOptions;
use super::recipe::DeviceStep;
use crate::element::Element;
use crate::error::Result;

struct BitRound {
    dtype: Dtype,
    /// How many low bits become zero.
    dropped: u32,
}

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    let dtype = options.input;
    let mantissa = match dtype.element {
        Element::Float16 => 10,
        Element::Float32 => 23,
        Element::Float64 => 52,
        _ => 0,
    };
    let kept = options.number("keepbits", 0..=mantissa).ok_or_else(|| options.lacks("keepbits"))?;
    options.finish().map(|()| Arc::new(BitRound { dtype, dropped: (mantissa - kept) as u32 }) as _)
}

impl Codec for BitRound {
    fn name(&self) -> String {
        "bitround".into()
    }

    fn bound(&self, size: usize) -> usize {
        size
    }

    fn encoded_type(&self) -> Option<Dtype> {
        Some(self.dtype)
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        copy_output(from, into)
    }

    fn device_step(&self) -> Option<DeviceStep> {
        Some(DeviceStep::Nothing)
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let (element, exponent) = match self.dtype.size() {
            _ if self.dropped == 0 => return copy_output(from, into),
            2 => (Element::UInt16, 0x1f << 10),
            4 => (Element::UInt32, 0xff << 23),
            _ => (Element::UInt64, 0x7ff << 52),
        };
        let (bits, mask) = (Dtype { element, ..self.dtype }, (1_u64 << self.dropped) - 1);
        Types { from: bits, to: bits }.map_integers(from, into, |bits| {
            match bits & exponent == exponent {
                // Rounding could turn a NaN into an infinity or a zero.
                true => bits,
                // A tie goes to the even neighbour.
                false => (bits + (mask >> 1) + (bits >> self.dropped & 1)) & !mask,
            }
        })
    }
}
