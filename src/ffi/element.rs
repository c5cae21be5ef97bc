//! The types of elements, in arrays and in kernels.

use crate::array::TypeKind;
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

/// For arrays: an 8-bit float with 4 exponent bits, 3 fraction bits, and no infinity.
pub const KVIKIO_TYPE_FLOAT8_E4M3FN: i32 = 16;
/// For arrays: an 8-bit float with 4 exponent bits, 3 fraction bits, and neither an infinity nor -0.
pub const KVIKIO_TYPE_FLOAT8_E4M3FNUZ: i32 = 17;
/// For arrays: an 8-bit float with 5 exponent bits and 2 fraction bits.
pub const KVIKIO_TYPE_FLOAT8_E5M2: i32 = 18;
/// For arrays: an 8-bit float with 5 exponent bits, 2 fraction bits, and neither an infinity nor -0.
pub const KVIKIO_TYPE_FLOAT8_E5M2FNUZ: i32 = 19;
/// For arrays: an 8-bit float with only an exponent.
pub const KVIKIO_TYPE_FLOAT8_E8M0FNU: i32 = 20;
/// For arrays: an 8-bit float with 4 exponent bits and 3 fraction bits.
pub const KVIKIO_TYPE_FLOAT8_E4M3: i32 = 21;
/// For arrays: an 8-bit float with 3 exponent bits and 4 fraction bits.
pub const KVIKIO_TYPE_FLOAT8_E3M4: i32 = 22;
/// For arrays: an 8-bit float with the layout of E4M3FNUZ, and a bias of 11.
pub const KVIKIO_TYPE_FLOAT8_E4M3B11FNUZ: i32 = 23;
/// For arrays: any other element of fixed size, such as text or a compound, which is moved as it is.
/// kvikio_array_type_description says what it holds.
pub const KVIKIO_TYPE_OPAQUE: i32 = 64;

const _: () = assert!(KVIKIO_TYPE_OPAQUE == TypeKind::OPAQUE);

/// Converts a KVIKIO_TYPE_ constant.
pub(super) fn kind_of(number: i32) -> Result<TypeKind> {
    let unknown =
        || Error::invalid(format!("the `element_type` {number} is no KVIKIO_TYPE_ constant"));
    TypeKind::from_number(number).ok_or_else(unknown)
}
