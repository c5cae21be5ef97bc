//! The types of elements, in arrays and in kernels.

use crate::element::Element;
use crate::error::{Error, Result};

/// One byte that is 0 or 1.
pub const KVIKIO_TYPE_BOOL: i32 = 1;
/// int8_t.
pub const KVIKIO_TYPE_INT8: i32 = 2;
/// int16_t.
pub const KVIKIO_TYPE_INT16: i32 = 3;
/// int32_t.
pub const KVIKIO_TYPE_INT32: i32 = 4;
/// int64_t.
pub const KVIKIO_TYPE_INT64: i32 = 5;
/// uint8_t.
pub const KVIKIO_TYPE_UINT8: i32 = 6;
/// uint16_t.
pub const KVIKIO_TYPE_UINT16: i32 = 7;
/// uint32_t.
pub const KVIKIO_TYPE_UINT32: i32 = 8;
/// uint64_t.
pub const KVIKIO_TYPE_UINT64: i32 = 9;
/// IEEE half precision.
pub const KVIKIO_TYPE_FLOAT16: i32 = 10;
/// The upper 16 bits of a float.
pub const KVIKIO_TYPE_BFLOAT16: i32 = 11;
/// float.
pub const KVIKIO_TYPE_FLOAT32: i32 = 12;
/// double.
pub const KVIKIO_TYPE_FLOAT64: i32 = 13;
/// Two floats: the real part, then the imaginary one.
pub const KVIKIO_TYPE_COMPLEX64: i32 = 14;
/// Two doubles: the real part, then the imaginary one.
pub const KVIKIO_TYPE_COMPLEX128: i32 = 15;

/// Converts a KVIKIO_TYPE_ constant.
pub(super) fn element_of(number: i32) -> Result<Element> {
    let unknown =
        || Error::invalid(format!("the `element_type` {number} is no KVIKIO_TYPE_ constant"));
    Element::from_number(number).ok_or_else(unknown)
}
