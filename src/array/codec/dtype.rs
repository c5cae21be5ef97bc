//! NumPy's number types, and casts between them, for the codecs that turn numbers into numbers.

use half::f16;

use crate::element::Element::{self, *};
use crate::error::{Error, Result};
use crate::staging::{Conversion, StridedPointer};

/// An element type with a byte order.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Dtype {
    pub element: Element,
    pub is_big_endian: bool,
}

impl Dtype {
    /// Returns the type in this machine's byte order.
    pub fn native(element: Element) -> Self {
        Self { element, is_big_endian: false }
    }

    /// Returns NumPy's code, such as `>f4`, or the name of a type that has no code.
    pub fn code(self) -> String {
        let letter = match self.element {
            BFloat16 => return self.element.to_string(),
            Bool => 'b',
            element if element.is_complex() => 'c',
            element if element.is_float() => 'f',
            element if element.is_signed() => 'i',
            _ => 'u',
        };
        let order = if self.is_big_endian { '>' } else { '<' };
        format!("{}{letter}{}", if self.size() == 1 { '|' } else { order }, self.size())
    }

    /// Parses a code such as `>f4` or `u1`, or a name such as `float32`.
    pub fn parse(text: &str) -> Option<Self> {
        const ORDERS: [char; 4] = ['<', '>', '|', '='];
        let code = text.strip_prefix(ORDERS).unwrap_or(text);
        let is_named = |&it: &Element| {
            Self::native(it).code().strip_prefix(ORDERS) == Some(code) || text == it.to_string()
        };
        let element = Element::all().find(is_named)?;
        Some(Self { element, is_big_endian: text.starts_with('>') && element.size() > 1 })
    }

    /// Returns the size of one number in bytes.
    pub fn size(self) -> usize {
        self.element.size()
    }

    /// Rounds a result as NumPy's arithmetic on this type would. Integers compute in doubles.
    pub fn round(self, result: f64) -> f64 {
        match self.element {
            Float16 => f16::from_f32(result as f32).to_f64(),
            Float32 => f64::from(result as f32),
            _ => result,
        }
    }
}

/// Casts all the numbers in `input`, for which `output` has just the room. Fails if one does not fit.
fn cast(from: Dtype, input: &[u8], to: Dtype, output: &mut [u8]) -> Result<()> {
    assert_eq!(input.len() * to.size(), output.len() * from.size());
    let conversion = Conversion {
        checks: true,
        ..Conversion::new(from.element, to.element, from.is_big_endian)
    };
    let at = |address| StridedPointer { address, stride: 0 };
    let (source, target) = (at(input.as_ptr() as usize), at(output.as_mut_ptr() as usize));
    // SAFETY: the two slices hold equally many numbers.
    unsafe { conversion.apply_to_runs(source, target, 1, input.len()) }
        .map_err(|_| Error::invalid(format!("a number does not fit in {}", to.element)))?;
    if to.is_big_endian {
        output.chunks_exact_mut(to.size()).for_each(<[u8]>::reverse);
    }
    Ok(())
}

/// The two types of a codec that turns each number into another.
#[derive(Clone, Copy)]
pub(crate) struct Types {
    pub from: Dtype,
    pub to: Dtype,
}

impl Types {
    /// Returns the types of the opposite direction.
    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from }
    }

    /// Returns the size that `size` bytes of numbers become.
    pub fn output_size(self, size: usize) -> usize {
        // The cap is far above any chunk, and keeps a long chain of these from overflowing.
        size.min(1 << 40).div_ceil(self.from.size()) * self.to.size()
    }

    /// Returns the part of `into` that the numbers in `input` will fill.
    fn output<'a>(self, input: &[u8], into: &'a mut [u8]) -> Result<&'a mut [u8]> {
        let is_whole = input.len().is_multiple_of(self.from.size());
        let output = into.get_mut(..self.output_size(input.len())).filter(|_| is_whole);
        output.ok_or_else(|| Error::damaged(format!("its size of {} bytes is wrong", input.len())))
    }

    /// Casts the numbers in `input`, and returns the size of the result.
    pub fn cast(self, input: &[u8], into: &mut [u8]) -> Result<usize> {
        let output = self.output(input, into)?;
        cast(self.from, input, self.to, output).map(|()| output.len())
    }

    /// Changes each number in turn, as a double, and returns the size of the result.
    pub fn map_doubles(
        self,
        input: &[u8],
        into: &mut [u8],
        mut change: impl FnMut(f64) -> f64,
    ) -> Result<usize> {
        self.map([Float64; 2], input, into, |bits| change(f64::from_bits(bits)).to_bits())
    }

    /// Changes each integer in turn, wraps it to the result's type, and returns the result's size.
    pub fn map_integers(
        self,
        input: &[u8],
        into: &mut [u8],
        mut change: impl FnMut(u64) -> u64,
    ) -> Result<usize> {
        let wide =
            [self.from, self.to].map(|it| if it.element.is_signed() { Int64 } else { UInt64 });
        self.map(wide, input, into, |bits| wrap(self.to, change(bits)))
    }

    fn map(
        self,
        wide: [Element; 2],
        input: &[u8],
        into: &mut [u8],
        mut change: impl FnMut(u64) -> u64,
    ) -> Result<usize> {
        const BLOCK: usize = 1024;
        let (output, mut block) = (self.output(input, into)?, [[0; 8]; BLOCK]);
        let inputs = input.chunks(BLOCK * self.from.size());
        for (input, output) in inputs.zip(output.chunks_mut(BLOCK * self.to.size())) {
            let block = &mut block[..input.len() / self.from.size()];
            cast(self.from, input, Dtype::native(wide[0]), block.as_flattened_mut())?;
            block.iter_mut().for_each(|it| *it = change(u64::from_le_bytes(*it)).to_le_bytes());
            cast(Dtype::native(wide[1]), block.as_flattened(), self.to, output)?;
        }
        Ok(output.len())
    }
}

/// Keeps the bits of an integer that fit in `dtype`, and extends their sign if that type has one.
pub(crate) fn wrap(dtype: Dtype, bits: u64) -> u64 {
    let unused = 64 - 8 * dtype.size();
    match dtype.element.is_signed() {
        true => ((bits << unused) as i64 >> unused) as u64,
        false => bits << unused >> unused,
    }
}
