//! The type of an array's elements: a number, or anything else that has a fixed size.
//!
//! A type's description is JSON in NumPy's terms. It is a code such as `"<M8[ns]"` or `"|S8"`, a
//! pair of a description and a shape, or an object with `names`, `formats`, `offsets` and `itemsize`.

use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};

use super::codec::Dtype;
use super::json::brief;
use crate::element::Element;
use crate::error::{Error, Kind, Result};
use crate::float8::Float8;
use crate::staging::Conversion;

/// The size limit of one element.
const MAX_SIZE: u64 = 16 << 20;

/// What the library can do with an element: what a KVIKIO_TYPE_ constant says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TypeKind {
    Number(Element),
    Float8(Float8),
    /// The element is only moved.
    Opaque,
}

impl TypeKind {
    /// The constant of the C API for [`Self::Opaque`].
    pub const OPAQUE: i32 = 64;

    /// Returns the kind for a constant of the C API.
    pub fn from_number(number: i32) -> Option<Self> {
        let opaque = (number == Self::OPAQUE).then_some(Self::Opaque);
        let float8 = || Float8::from_number(number).map(Self::Float8);
        Element::from_number(number).map(Self::Number).or_else(float8).or(opaque)
    }

    /// Returns the constant of the C API.
    pub fn number(self) -> i32 {
        match self {
            Self::Number(element) => element as i32,
            Self::Float8(float) => float.number.into(),
            Self::Opaque => Self::OPAQUE,
        }
    }
}

impl fmt::Display for TypeKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(element) => element.fmt(out),
            Self::Float8(float) => out.write_str(float.name),
            Self::Opaque => out.write_str("opaque elements"),
        }
    }
}

/// The type of an array's elements. A time is an `Int64` with a description.
#[derive(Clone, Debug, PartialEq)]
pub struct DataType {
    pub kind: TypeKind,
    size: usize,
    /// The size of the parts that have a byte order, which is also the alignment.
    unit: usize,
    /// None if the kind says everything.
    described: Option<Arc<Value>>,
}

impl From<Element> for DataType {
    fn from(element: Element) -> Self {
        let (size, unit) = (element.size(), element.alignment());
        Self { kind: TypeKind::Number(element), size, unit, described: None }
    }
}

impl From<Float8> for DataType {
    fn from(float: Float8) -> Self {
        Self { kind: TypeKind::Float8(float), size: 1, unit: 1, described: None }
    }
}

/// One field of a compound.
pub(crate) struct Field {
    pub name: String,
    pub offset: u64,
    pub data_type: DataType,
    pub is_big_endian: bool,
}

/// Returns the error for elements whose sizes differ, such as Python's objects or its strings.
pub(crate) fn variable_length(name: impl fmt::Display) -> Error {
    Error::unavailable(format!(
        "the data type {name} has elements of variable length, which are not supported"
    ))
}

/// Returns the error for a type that the library does not know.
pub(crate) fn unknown_type(name: &Value) -> Error {
    Error::unavailable(format!("the data type {} is not supported", brief(name)))
}

/// Returns whether this is the unit of a time as NumPy writes it, such as `[10ms]`, or no unit.
fn is_time_unit(text: &str) -> bool {
    let name = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let name = name.map(|it| it.trim_start_matches(|it: char| it.is_ascii_digit()));
    text.is_empty() || "Y M W D h m s ms us ns ps fs as".split(' ').any(|it| Some(it) == name)
}

impl DataType {
    /// Returns a type that is moved as it is. Fails if its size is 0, or over the limit.
    pub(crate) fn opaque(size: u64, description: Value) -> Result<Self> {
        if !(1..=MAX_SIZE).contains(&size) {
            let message = format!("an element has {size} bytes, and may have from 1 to 16 MiB");
            return Err(Error::unavailable(message));
        }
        let described = Some(Arc::new(description));
        Ok(Self { kind: TypeKind::Opaque, size: size as usize, unit: 1, described })
    }

    /// Returns the type with this name, such as `float32` or `float8_e5m2`.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let float8 = Float8::ALL.into_iter().find(|it| it.name == name).map(Self::from);
        Element::all().find(|it| it.to_string() == name).map(Self::from).or(float8)
    }

    /// Parses one of NumPy's codes, or a name. The flag is true for big-endian.
    pub(crate) fn from_code(text: &str) -> Result<(Self, bool)> {
        if let Some(Dtype { element, is_big_endian }) = Dtype::parse(text) {
            return Ok((element.into(), is_big_endian));
        }
        let (code, is_big_endian) =
            (text.strip_prefix(['<', '>', '|', '=']).unwrap_or(text), text.starts_with('>'));
        let unknown = || unknown_type(&text.into());
        let (letter, rest) = code.split_at_checked(1).ok_or_else(unknown)?;
        match (letter, rest.parse::<u32>().map(u64::from)) {
            ("O" | "T", _) => Err(variable_length(brief(&text.into()))),
            ("M" | "m", _) if rest.strip_prefix('8').is_some_and(is_time_unit) => {
                let described = Some(Arc::new(format!("<{code}").into()));
                Ok((Self { described, ..Element::Int64.into() }, is_big_endian))
            }
            ("U", Ok(length)) => {
                let characters = Self::opaque(4 * length, format!("<U{length}").into())?;
                Ok((Self { unit: 4, ..characters }, is_big_endian))
            }
            ("S" | "V", Ok(size)) => {
                Ok((Self::opaque(size, format!("|{letter}{size}").into())?, false))
            }
            // C's long double.
            ("f", Ok(size @ 16)) | ("c", Ok(size @ 32)) => {
                Ok((Self::opaque(size, text.into())?, false))
            }
            _ => Ok((Self::from_name(text).ok_or_else(unknown)?, false)),
        }
    }

    /// Parses a code, or NumPy's list of fields, each a name, a type and perhaps a shape.
    pub(crate) fn from_descr(descr: &Value) -> Result<(Self, bool)> {
        let Some(list) = descr.as_array() else {
            return Self::from_code(descr.as_str().ok_or_else(|| unknown_type(descr))?);
        };
        let (mut fields, mut size) = (Vec::new(), 0);
        for field in list {
            // A name may come behind a title.
            let name =
                field[0].as_str().or(field[0][1].as_str()).ok_or_else(|| unknown_type(descr))?;
            let (data_type, is_big_endian) = Self::from_descr(&field[1])?;
            let (data_type, is_big_endian) = match field.get(2) {
                Some(shape) => (data_type.repeated(is_big_endian, shape)?, false),
                None => (data_type, is_big_endian),
            };
            let offset = size;
            size += data_type.size as u64;
            // A field without a name is padding.
            fields.extend((!name.is_empty()).then(|| Field {
                name: name.into(),
                offset,
                data_type,
                is_big_endian,
            }));
        }
        Ok((Self::compound(&fields, size)?, false))
    }

    /// Parses a description. The flag is true for big-endian.
    pub(crate) fn from_description(description: &Value) -> Result<(Self, bool)> {
        match description {
            Value::String(code) => Self::from_code(code),
            Value::Array(pair) if pair.len() == 2 => {
                let (item, is_big_endian) = Self::from_description(&pair[0])?;
                Ok((item.repeated(is_big_endian, &pair[1])?, false))
            }
            _ => {
                let size =
                    description["itemsize"].as_u64().ok_or_else(|| unknown_type(description))?;
                Ok((Self::compound(&Field::all_in(description)?, size)?, false))
            }
        }
    }

    /// Returns the type of a new array from its kind, the text of its description, or both.
    pub(crate) fn from_given(kind: Option<TypeKind>, description: Option<&str>) -> Result<Self> {
        let parsed = match (kind, description.map(serde_json::from_str)) {
            (Some(TypeKind::Number(element)), None) => return Ok(element.into()),
            (Some(TypeKind::Float8(float)), None) => return Ok(float.into()),
            (_, None) => return Err(Error::invalid("opaque elements need a description")),
            (_, Some(Err(error))) => Err(Error::invalid(format!("it is not JSON: {error}"))),
            (_, Some(Ok(description))) => Self::from_description(&description),
        };
        match parsed.map_err(|error| {
            error.with_kind(Kind::InvalidArgument).during("the type's description")
        })? {
            (_, true) => Err(Error::invalid("a new array has this machine's byte order")),
            (parsed, _) if kind.is_none_or(|kind| kind == parsed.kind) => Ok(parsed),
            (parsed, _) => {
                Err(Error::invalid(format!("the `element_type` does not suit {parsed}")))
            }
        }
    }

    /// Returns the type of a small array of this type. `shape` is a list of lengths.
    pub(crate) fn repeated(&self, is_big_endian: bool, shape: &Value) -> Result<Self> {
        let description = json!([self.description(is_big_endian), shape]);
        let times = |size: u64, length: &Value| Some(size.saturating_mul(length.as_u64()?));
        let size = shape.as_array().and_then(|it| it.iter().try_fold(self.size as u64, times));
        Self::opaque(size.ok_or_else(|| unknown_type(&description))?, description)
    }

    /// Returns the type of a compound of `size` bytes.
    pub(crate) fn compound(fields: &[Field], size: u64) -> Result<Self> {
        let is_outside = |it: &&Field| it.offset.saturating_add(it.data_type.size as u64) > size;
        if let Some(Field { name, .. }) = fields.iter().find(is_outside) {
            return Err(Error::damaged(format!("the field {name:?} lies outside its compound")));
        }
        let list = |of: fn(&Field) -> Value| Value::from_iter(fields.iter().map(of));
        let description = json!({
            "names": list(|it| it.name.as_str().into()),
            "formats": list(|it| it.data_type.description(it.is_big_endian)),
            "offsets": list(|it| it.offset.into()),
            "itemsize": size,
        });
        Self::opaque(size, description)
    }

    /// Returns the size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Returns the size of the parts whose bytes have an order. A buffer is aligned to it.
    pub fn unit(&self) -> usize {
        self.unit
    }

    /// Returns the type if it is one of the ordinary numbers, and no time.
    pub fn plain_number(&self) -> Option<Element> {
        match (self.kind, &self.described) {
            (TypeKind::Number(element), None) => Some(element),
            _ => None,
        }
    }

    /// Returns the description, for elements in the given byte order.
    pub fn description(&self, is_big_endian: bool) -> Value {
        let little = match (&self.described, self.kind) {
            (Some(described), _) => Value::clone(described),
            (_, TypeKind::Number(element)) => Dtype::native(element).code().into(),
            _ => self.kind.to_string().into(),
        };
        match little.as_str().filter(|_| is_big_endian && self.unit > 1) {
            Some(code) => code.replacen('<', ">", 1).into(),
            None => little,
        }
    }

    /// Reverses the byte order of whole elements.
    pub(crate) fn swap(&self, elements: &mut [u8]) {
        elements.chunks_exact_mut(self.unit).for_each(<[u8]>::reverse);
    }

    /// Returns the conversion to another kind, which may change nothing. Fails if there is none.
    pub(crate) fn conversion_to(&self, to: TypeKind, swaps: bool) -> Result<Conversion> {
        match (self.kind, to) {
            (TypeKind::Number(from), TypeKind::Number(to))
                if from.is_complex() == to.is_complex() =>
            {
                Ok(Conversion::new(from.part(), to.part(), swaps))
            }
            (TypeKind::Float8(from), TypeKind::Number(to)) if !to.is_complex() => {
                Ok(Conversion::from_float8(from, to))
            }
            (from, to) if from == to => {
                let unit = if self.unit == 4 { Element::UInt32 } else { Element::UInt8 };
                Ok(Conversion::new(unit, unit, swaps))
            }
            _ => Err(Error::invalid(format!("{self} cannot be converted to {to}"))),
        }
    }
}

impl Field {
    /// Returns the fields in the description of a compound.
    pub fn all_in(description: &Value) -> Result<Vec<Self>> {
        let unknown = || unknown_type(description);
        let field = |(at, name): (usize, &Value)| {
            let (data_type, is_big_endian) =
                DataType::from_description(&description["formats"][at])?;
            let (name, offset) =
                name.as_str().zip(description["offsets"][at].as_u64()).ok_or_else(unknown)?;
            Ok(Self { name: name.into(), offset, data_type, is_big_endian })
        };
        description["names"].as_array().ok_or_else(unknown)?.iter().enumerate().map(field).collect()
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.described.as_deref() {
            None => self.kind.fmt(out),
            Some(Value::String(code)) => out.write_str(code),
            Some(Value::Array(_)) => write!(out, "arrays of {} bytes", self.size),
            Some(_) => write!(out, "compounds of {} bytes", self.size),
        }
    }
}
