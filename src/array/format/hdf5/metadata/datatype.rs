//! HDF5's datatypes that are numbers.

use rust_hdf5::format::FormatContext;
use rust_hdf5::format::messages::datatype::{
    ByteOrder, CompoundMember, DatatypeMessage as Datatype, FloatNormalization,
};

use crate::element::Element::{self, *};
use crate::error::Result;

/// How the numbers of a dataset or an attribute are stored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct StoredNumber {
    pub element: Element,
    pub is_big_endian: bool,
    /// Set for a type that has to be converted to `element`, such as a 24-bit integer.
    pub packing: Option<Packing>,
}

/// Where the bits of a number of an unusual type are. Positions count from the lowest bit.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Packing {
    pub size: usize,
    pub is_big_endian: bool,
    /// The position and the width of an integer, or of a float's fraction.
    pub digits: (u32, u32),
    /// A float's sign bit, the position and the width of its exponent, and the exponent's bias.
    pub float: Option<(u32, (u32, u32), i32)>,
}

/// Parses a datatype. HDF5 2's complex class becomes the compound that stood for it before.
pub(crate) fn parse(bytes: &[u8], widths: &FormatContext) -> Result<Datatype> {
    const COMPLEX: u8 = 11;
    let complex = bytes.split_first_chunk::<8>().filter(|(head, _)| head[0] & 0xf == COMPLEX);
    let Some((_, part)) = complex else { return Ok(Datatype::decode(bytes, widths)?.0) };
    let part = Datatype::decode(part, widths)?.0;
    let member =
        |name: &str, offset| CompoundMember { name: name.into(), offset, datatype: part.clone() };
    let size = part.element_size();
    Ok(Datatype::compound(size.saturating_mul(2), vec![member("r", 0), member("i", size)]))
}

impl StoredNumber {
    /// Returns the size of an element in the file.
    pub fn size(&self) -> usize {
        self.packing.map_or(self.element.size(), |packing| packing.size)
    }

    /// Returns None for a datatype that is no number, or that no element type can hold.
    pub fn of(datatype: &Datatype) -> Option<Self> {
        let exact = |datatype| Self::of(datatype).filter(|it| it.packing.is_none());
        match datatype {
            &Datatype::FixedPoint { size, byte_order, bit_offset, bit_precision, .. }
            | &Datatype::BitField { size, byte_order, bit_offset, bit_precision, .. } => {
                let signed = matches!(datatype, Datatype::FixedPoint { signed: true, .. });
                let holders = match signed {
                    true => [Int8, Int16, Int32, Int64],
                    false => [UInt8, UInt16, UInt32, UInt64],
                };
                let element =
                    holders.into_iter().find(|element| element.size() >= size as usize)?;
                let digits = (bit_offset.into(), bit_precision.into());
                let is_usual = digits == (0, 8 * element.size() as u32);
                Self::number(element, size, byte_order, digits, None, is_usual)
            }
            &Datatype::FloatingPoint {
                size,
                byte_order,
                sign_location,
                exponent_location,
                exponent_size,
                mantissa_location,
                mantissa_size,
                exponent_bias,
                normalization: FloatNormalization::Implied,
                ..
            } => {
                let digits = (mantissa_location.into(), mantissa_size.into());
                let exponent = (exponent_location.into(), exponent_size.into());
                let float = (sign_location.into(), exponent, exponent_bias.try_into().ok()?);
                let is_like = |&(element, fraction): &(Element, u32)| {
                    let sign = 8 * element.size() as u32 - 1;
                    let exponent = sign - fraction;
                    let ieee = (sign, (fraction, exponent), (1 << (exponent - 1)) - 1);
                    (size as usize, digits, float) == (element.size(), (0, fraction), ieee)
                };
                let known = [(Float16, 10), (BFloat16, 7), (Float32, 23), (Float64, 52)];
                let usual = known.into_iter().find(is_like).map(|(element, _)| element);
                let element = usual.unwrap_or(if size <= 4 { Float32 } else { Float64 });
                Self::number(element, size, byte_order, digits, Some(float), usual.is_some())
            }
            Datatype::Enum { base, members } => {
                let base = exact(base)?;
                let has = |name: &str, value| {
                    members.iter().any(|it| it.name == name && it.value == [value])
                };
                let is_bool =
                    base.element == Int8 && members.len() == 2 && has("FALSE", 0) && has("TRUE", 1);
                Some(if is_bool { Self { element: Bool, ..base } } else { base })
            }
            Datatype::Compound { size, members } if members.len() == 2 => {
                let part = |names: [&str; 3], offset| {
                    let mut at_offset = members.iter().filter(|it| it.offset == offset);
                    exact(&at_offset.find(|it| names.contains(&&*it.name))?.datatype)
                };
                let real = part(["r", "re", "real"], 0)
                    .filter(|&real| Some(real) == part(["i", "im", "imag"], size / 2))?;
                let is_like =
                    |it: &Element| it.part() == real.element && it.size() == *size as usize;
                Some(Self { element: [Complex64, Complex128].into_iter().find(is_like)?, ..real })
            }
            _ => None,
        }
    }

    fn number(
        element: Element,
        size: u32,
        order: ByteOrder,
        digits: (u32, u32),
        float: Option<(u32, (u32, u32), i32)>,
        is_usual: bool,
    ) -> Option<Self> {
        let (size, is_big_endian) = (size as usize, order == ByteOrder::BigEndian && size > 1);
        let fits =
            |(position, width): (u32, u32)| width > 0 && (position + width) as usize <= 8 * size;
        let is_valid = size <= 8
            && order != ByteOrder::Vax
            && fits(digits)
            && float.is_none_or(|(sign, exponent, _)| {
                fits((sign, 1)) && fits(exponent) && exponent.1 < 16 && digits.1 < 63
            });
        let packing = (!is_usual).then_some(Packing { size, is_big_endian, digits, float });
        is_valid.then_some(Self { element, is_big_endian: is_big_endian && is_usual, packing })
    }
}
