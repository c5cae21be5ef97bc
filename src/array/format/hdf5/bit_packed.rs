//! Numbers of unusual types, such as 12-bit integers, as a codec that turns them into elements.

use super::metadata::{Packing, StoredNumber};
use crate::array::codec::{Codec, output_of};
use crate::compute::{Scalar, ScalarBytes};
use crate::element::Element;
use crate::error::{Error, Result};

/// The codec between stored numbers of an unusual type and little-endian elements.
pub(crate) struct BitPacked {
    element: Element,
    packing: Packing,
}

fn ones(width: u32) -> u64 {
    u64::MAX >> (64 - width)
}

/// `number` times two to the `power`, in steps that overflow only if the result does.
fn scaled(number: f64, power: i64) -> f64 {
    let power = power.clamp(-3000, 3000) as i32;
    let steps = [power / 3, power / 3, power - 2 * (power / 3)];
    steps.into_iter().fold(number, |number, step| number * 2_f64.powi(step))
}

impl BitPacked {
    /// Returns the codec, or None for a type that needs no conversion.
    pub fn of(stored: StoredNumber) -> Option<Self> {
        stored.packing.map(|packing| Self { element: stored.element, packing })
    }

    /// Returns the element that one stored number stands for.
    fn unpack(&self, stored: &[u8]) -> ScalarBytes {
        let shift_in = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = match self.packing.is_big_endian {
            true => stored.iter().fold(0, shift_in),
            false => stored.iter().rev().fold(0, shift_in),
        };
        let part = |(position, width): (u32, u32)| bits >> position & ones(width);
        let (digits, width) = (part(self.packing.digits), self.packing.digits.1);
        let Some((sign, exponent, bias)) = self.packing.float else {
            let unused = if self.element.is_signed() { 64 - width } else { 0 };
            let number = (digits << unused) as i64 >> unused;
            return ScalarBytes::of(&number.to_le_bytes()[..self.element.size()]);
        };
        let shift = i64::from(bias) + i64::from(width);
        let size = match part(exponent) {
            all if all == ones(exponent.1) && digits == 0 => f64::INFINITY,
            all if all == ones(exponent.1) => f64::NAN,
            0 => scaled(digits as f64, 1 - shift),
            power => scaled((digits | 1 << width) as f64, power as i64 - shift),
        };
        let number = if part((sign, 1)) == 1 { -size } else { size };
        match self.element {
            Element::Float32 => ScalarBytes::of(&(number as f32).to_le_bytes()),
            _ => ScalarBytes::of(&number.to_le_bytes()),
        }
    }

    /// Returns a number's stored bits, or None if the stored type cannot hold it.
    fn pack(&self, number: Scalar) -> Option<u64> {
        let (position, width) = self.packing.digits;
        let (number, (sign, (at, exponent_width), bias)) = match (number, self.packing.float) {
            (Scalar::Real(number), Some(float)) => (number, float),
            (Scalar::Integer(number), _) => {
                let fits =
                    [0, -1].contains(&(number >> (width - u32::from(self.element.is_signed()))));
                return fits.then_some((number as u64 & ones(width)) << position);
            }
            _ => return None,
        };
        let (exponent, digits) = match number.is_finite() {
            false => (ones(exponent_width), u64::from(number.is_nan())),
            true => {
                let power =
                    ((number.to_bits() >> 52 & 0x7ff) as i64 - 1023).max(1 - i64::from(bias));
                let whole = scaled(number.abs(), i64::from(width) - power).round_ties_even() as u64;
                // The leading one, and any carry from the rounding, add to the exponent.
                let below = (power + i64::from(bias) - 1) as u64;
                let exponent = if whole == 0 { 0 } else { below + (whole >> width) };
                (Some(exponent).filter(|&it| it < ones(exponent_width))?, whole & ones(width))
            }
        };
        Some(u64::from(number.is_sign_negative()) << sign | exponent << at | digits << position)
    }
}

impl Codec for BitPacked {
    fn name(&self) -> String {
        let more = self.packing.float.map_or(0, |(_, (_, width), _)| 1 + width);
        format!("numbers of {} bits", self.packing.digits.1 + more)
    }

    fn bound(&self, size: usize) -> usize {
        size / self.element.size() * self.packing.size
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let size = self.element.size();
        let into = output_of(into, from.len() / self.packing.size * size)?;
        let numbers = from.chunks_exact(self.packing.size);
        for (stored, element) in numbers.zip(into.chunks_exact_mut(size)) {
            element.copy_from_slice(&self.unpack(stored).0[..size]);
        }
        Ok(into.len())
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let elements = from.chunks_exact(self.element.size());
        for (element, stored) in elements.zip(into.chunks_exact_mut(self.packing.size)) {
            let number = Scalar::read(self.element, ScalarBytes::of(element));
            let misfit = || Error::invalid(format!("{number} does not fit"));
            let bits = self.pack(number).ok_or_else(misfit)?;
            stored.copy_from_slice(&bits.to_le_bytes()[..self.packing.size]);
            if self.packing.is_big_endian {
                stored.reverse();
            }
        }
        Ok(self.bound(from.len()))
    }
}

impl StoredNumber {
    /// Converts one stored number to an element in this machine's byte order.
    pub fn element_from(self, stored: &[u8]) -> ScalarBytes {
        BitPacked::of(self).map(|packed| packed.unpack(stored)).unwrap_or_else(|| {
            let mut bytes = ScalarBytes::of(stored);
            if self.is_big_endian {
                bytes.0.chunks_exact_mut(self.element.part().size()).for_each(<[u8]>::reverse);
            }
            bytes
        })
    }
}
