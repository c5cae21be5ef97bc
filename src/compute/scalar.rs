//! Converting a scalar to the type that a kernel declares, if it fits.

use std::fmt;

use half::{bf16, f16};

use crate::element::Element::{self, *};

/// The bytes of one value of any element type, padded with zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(align(16))]
pub struct ScalarBytes(pub [u8; 16]);

impl ScalarBytes {
    /// Copies up to 16 bytes.
    pub fn of(bytes: &[u8]) -> Self {
        let mut all = Self::default();
        all.0[..bytes.len()].copy_from_slice(bytes);
        all
    }

    fn at<const N: usize>(&self, index: usize) -> [u8; N] {
        *self.0[index * N..].first_chunk().expect("a value has 16 bytes")
    }
}

/// A number of any element type, held without loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Integer(i128),
    Real(f64),
    Complex(f64, f64),
}

impl Scalar {
    /// Decodes a value of the given type.
    pub fn read(element: Element, bytes: ScalarBytes) -> Self {
        let single = |index| f32::from_ne_bytes(bytes.at(index)).into();
        let double = |index| f64::from_ne_bytes(bytes.at(index));
        let unused_bits = 128 - 8 * element.size();
        let high_bits = u128::from_le_bytes(bytes.0) << unused_bits;
        match element {
            Bool => Self::Integer((bytes.0[0] != 0).into()),
            Int8 | Int16 | Int32 | Int64 => Self::Integer(high_bits as i128 >> unused_bits),
            UInt8 | UInt16 | UInt32 | UInt64 => Self::Integer((high_bits >> unused_bits) as i128),
            Float16 => Self::Real(f16::from_ne_bytes(bytes.at(0)).into()),
            BFloat16 => Self::Real(bf16::from_ne_bytes(bytes.at(0)).into()),
            Float32 => Self::Real(single(0)),
            Float64 => Self::Real(double(0)),
            Complex64 => Self::Complex(single(0), single(1)),
            Complex128 => Self::Complex(double(0), double(1)),
        }
    }

    /// Encodes the number as `element`, or returns `None` if it does not fit. An integer type must
    /// hold the number exactly. Other types may round it, but not to 0 or to infinity.
    pub fn fit(self, element: Element) -> Option<ScalarBytes> {
        fn rounded<T: Into<f64> + Copy>(value: f64, round: fn(f64) -> T) -> Option<T> {
            let class = |value: f64| (value == 0.0, value.is_infinite());
            Some(round(value)).filter(|&near| class(near.into()) == class(value))
        }
        let single = |value| rounded(value, |value| value as f32).map(f32::to_ne_bytes);
        let (real, imaginary) = self.parts();
        if imaginary != 0.0 && !matches!(element, Complex64 | Complex128) {
            return None;
        }
        Some(match element {
            Bool | Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 => {
                let value = self.as_integer()?;
                let low_bytes = ScalarBytes::of(&value.to_le_bytes()[..element.size()]);
                (Self::read(element, low_bytes) == Self::Integer(value)).then_some(low_bytes)?
            }
            Float16 => ScalarBytes::of(&rounded(real, f16::from_f64)?.to_ne_bytes()),
            BFloat16 => ScalarBytes::of(&rounded(real, bf16::from_f64)?.to_ne_bytes()),
            Float32 => ScalarBytes::of(&single(real)?),
            Float64 => ScalarBytes::of(&real.to_ne_bytes()),
            Complex64 => ScalarBytes::of([single(real)?, single(imaginary)?].as_flattened()),
            Complex128 => ScalarBytes::of([real, imaginary].map(f64::to_ne_bytes).as_flattened()),
        })
    }

    fn parts(self) -> (f64, f64) {
        match self {
            Self::Integer(value) => (value as f64, 0.0),
            Self::Real(value) => (value, 0.0),
            Self::Complex(real, imaginary) => (real, imaginary),
        }
    }

    fn as_integer(self) -> Option<i128> {
        match self {
            Self::Integer(value) => Some(value),
            // The cast saturates, at a number that no type here holds.
            Self::Real(value) | Self::Complex(value, _) => {
                (value.fract() == 0.0).then_some(value as i128)
            }
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(out),
            Self::Real(value) => write!(out, "{value:?}"),
            Self::Complex(real, imaginary) => write!(out, "{real:?}{imaginary:+?}i"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_fits_its_own_type_and_an_integer_is_kept_or_refused() {
        let mut random = fastrand::Rng::with_seed(4);
        let is_integer = |element| (element as i32) < Float16 as i32;
        for _ in 0..2000 {
            let bytes = ScalarBytes((random.u128(..) >> random.u32(..128)).to_ne_bytes());
            for from in Element::all() {
                let value = Scalar::read(from, bytes);
                let same = Scalar::read(from, value.fit(from).unwrap());
                assert_eq!(same.to_string(), value.to_string());
                for to in Element::all().filter(|&to| is_integer(to)) {
                    let kept = value.fit(to).map(|bytes| Scalar::read(to, bytes));
                    assert!(
                        kept.is_none_or(|kept| kept.as_integer() == value.as_integer()),
                        "{value} {to}"
                    );
                }
            }
        }
    }
}
