//! The types of arrays' elements, and of scalars.

use std::fmt;

/// A numeric type. The discriminants are the C API's constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    Bool = 1,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float16,
    BFloat16,
    Float32,
    Float64,
    Complex64,
    Complex128,
}

use Element::*;

/// Each type's size, NumPy name and C names, in the order of the discriminants.
const TABLE: [(Element, usize, &str, &[&str]); 15] = [
    (Bool, 1, "bool", &[]),
    (Int8, 1, "int8", &["int8_t"]),
    (Int16, 2, "int16", &["int16_t", "short"]),
    (Int32, 4, "int32", &["int32_t", "int"]),
    (Int64, 8, "int64", &["int64_t", "long"]),
    (UInt8, 1, "uint8", &["uint8_t"]),
    (UInt16, 2, "uint16", &["uint16_t"]),
    (UInt32, 4, "uint32", &["uint32_t", "unsigned"]),
    (UInt64, 8, "uint64", &["uint64_t", "size_t"]),
    (Float16, 2, "float16", &[]),
    (BFloat16, 2, "bfloat16", &[]),
    (Float32, 4, "float32", &["float"]),
    (Float64, 8, "float64", &["double"]),
    (Complex64, 8, "complex64", &[]),
    (Complex128, 16, "complex128", &[]),
];

impl Element {
    /// Returns the type for a constant of the C API.
    #[inline]
    pub fn from_number(number: i32) -> Option<Self> {
        TABLE.get((number as usize).wrapping_sub(1)).map(|row| row.0)
    }

    /// Returns the type with this NumPy or C name.
    pub fn from_name(name: &str) -> Option<Self> {
        TABLE.iter().find(|row| row.2 == name || row.3.contains(&name)).map(|row| row.0)
    }

    /// Returns every type.
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.iter().map(|row| row.0)
    }

    /// Returns the size in bytes.
    #[inline]
    pub fn size(self) -> usize {
        TABLE[self as usize - 1].1
    }

    /// Returns the alignment in bytes, which for a complex type is that of its parts.
    #[inline]
    pub fn alignment(self) -> usize {
        self.part().size()
    }

    /// Returns the type of a complex number's two parts. Any other type returns itself.
    pub fn part(self) -> Self {
        match self {
            Complex64 => Float32,
            Complex128 => Float64,
            other => other,
        }
    }

    /// Returns whether this is a complex type.
    pub fn is_complex(self) -> bool {
        self.part() != self
    }

    /// Returns whether this is a floating-point type that is not complex.
    pub fn is_float(self) -> bool {
        matches!(self, Float16 | BFloat16 | Float32 | Float64)
    }

    /// Returns whether this is a signed integer type.
    pub fn is_signed(self) -> bool {
        matches!(self, Int8 | Int16 | Int32 | Int64)
    }

    /// Returns the type in which a kernel computes: `Float32` for the 16-bit floats, else the same.
    pub fn widened(self) -> Self {
        if matches!(self, Float16 | BFloat16) { Float32 } else { self }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(TABLE[*self as usize - 1].2)
    }
}
