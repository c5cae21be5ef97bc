//! The 8-bit floats, as "FP8 Formats for Deep Learning", the OCP's microscaling formats and ml_dtypes define them.

/// How a type spells the values that are not finite. convert.cu has the same numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Specials {
    /// The highest exponent stands for the infinities and NaN.
    Ieee,
    /// All ones, whatever the sign, is NaN. There is no infinity.
    Finite,
    /// What would be -0 is NaN. There is no infinity.
    UnsignedZero,
    /// All eight bits are the exponent, and all ones is NaN.
    PowersOfTwo,
}

use Specials::*;

/// A floating-point type of one byte. Arrays can have it, and kernels cannot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Float8 {
    /// The constant of the C API.
    pub number: u8,
    pub name: &'static str,
    pub(crate) fraction_bits: u8,
    pub(crate) bias: u8,
    pub(crate) specials: Specials,
}

const fn row(
    number: u8,
    name: &'static str,
    (fraction_bits, bias): (u8, u8),
    specials: Specials,
) -> Float8 {
    Float8 { number, name, fraction_bits, bias, specials }
}

impl Float8 {
    /// Every type, in the order of the numbers.
    pub const ALL: [Self; 8] = [
        row(16, "float8_e4m3fn", (3, 7), Finite),
        row(17, "float8_e4m3fnuz", (3, 8), UnsignedZero),
        row(18, "float8_e5m2", (2, 15), Ieee),
        row(19, "float8_e5m2fnuz", (2, 16), UnsignedZero),
        row(20, "float8_e8m0fnu", (0, 127), PowersOfTwo),
        row(21, "float8_e4m3", (3, 7), Ieee),
        row(22, "float8_e3m4", (4, 3), Ieee),
        row(23, "float8_e4m3b11fnuz", (3, 11), UnsignedZero),
    ];

    /// Returns the type for a constant of the C API.
    pub fn from_number(number: i32) -> Option<Self> {
        Self::ALL.into_iter().find(|it| i32::from(it.number) == number)
    }

    /// Returns the number that these bits stand for.
    pub fn value_of(self, bits: u8) -> f64 {
        let power_of_two = |power: i32| f64::from_bits(((1023 + power) as u64) << 52);
        let (magnitude, one) = (bits & 0x7f, 1 << self.fraction_bits);
        let (exponent, fraction) = (magnitude >> self.fraction_bits, magnitude % one);
        let is_highest = exponent == 0x7f >> self.fraction_bits;
        let size = match self.specials {
            PowersOfTwo if bits == 0xff => return f64::NAN,
            PowersOfTwo => return power_of_two(i32::from(bits) - i32::from(self.bias)),
            Finite if magnitude == 0x7f => return f64::NAN,
            UnsignedZero if bits == 0x80 => return f64::NAN,
            Ieee if is_highest && fraction > 0 => return f64::NAN,
            Ieee if is_highest => f64::INFINITY,
            _ => {
                let digits = if exponent == 0 { fraction } else { fraction + one };
                let power = i32::from(exponent.max(1)) - i32::from(self.bias + self.fraction_bits);
                f64::from(digits) * power_of_two(power)
            }
        };
        if bits >> 7 == 1 { -size } else { size }
    }

    /// Returns the bits of the nearest number, or None if `value` is outside the type's range.
    pub fn bits_of(self, value: f64) -> Option<u8> {
        let is_same = |it: f64| it.to_bits() == value.to_bits() || (it.is_nan() && value.is_nan());
        let finite = || (0..=u8::MAX).filter(|&bits| self.value_of(bits).is_finite());
        let is_inside = finite().any(|bits| self.value_of(bits).abs() >= value.abs());
        // A tie goes to the even number.
        let distance = |&bits: &u8| ((self.value_of(bits) - value).abs().to_bits(), bits % 2);
        let exact = (0..=u8::MAX).find(|&bits| is_same(self.value_of(bits)));
        exact.or_else(|| finite().min_by_key(distance).filter(|_| is_inside))
    }
}
