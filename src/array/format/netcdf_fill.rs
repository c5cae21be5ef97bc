//! NetCDF's default fill values, which the classic formats and NetCDF-4 share.

use crate::compute::{Scalar, ScalarBytes};
use crate::element::Element::{self, *};

/// Returns the fill value of a variable that has none of its own.
pub(crate) fn default_fill(element: Element) -> ScalarBytes {
    let number = match element {
        Int8 | Int16 | Int32 => Scalar::Integer(1 - (1 << (8 * element.size() - 1))),
        Int64 => Scalar::Integer(i128::from(i64::MIN) + 2),
        UInt8 | UInt16 | UInt32 => Scalar::Integer((1 << (8 * element.size())) - 1),
        UInt64 => Scalar::Integer(i128::from(u64::MAX) - 1),
        Float32 | Float64 => Scalar::Real(1.875 * 2_f64.powi(122)),
        _ => Scalar::Integer(0),
    };
    number.fit(element).unwrap_or_default()
}
