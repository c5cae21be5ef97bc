//! safetensors, as the section "Format" of its README specifies it: the header's size, a JSON object
//! with a field for each tensor, and then the tensors' bytes.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::{Value, json};

use super::file::FlatFile;
use super::header::{Contents, StoredArray};
use crate::array::data_type::{DataType, unknown_type};
use crate::array::dataset::Opened;
use crate::array::description::{Format, Shape, bytes_of};
use crate::array::format::driver::NodePath;
use crate::array::format::file_start::FileStart;
use crate::array::json::{Attributes, ObjectText, brief, each_field, parse_fields};
use crate::error::{Error, Kind, Result};

/// The format's name of each type, and the library's.
#[rustfmt::skip]
const TYPES: [(&str, &str); 19] = [
    ("BOOL", "bool"), ("I8", "int8"), ("I16", "int16"), ("I32", "int32"), ("I64", "int64"),
    ("U8", "uint8"), ("U16", "uint16"), ("U32", "uint32"), ("U64", "uint64"),
    ("F16", "float16"), ("BF16", "bfloat16"), ("F32", "float32"), ("F64", "float64"), ("C64", "complex64"),
    ("F8_E4M3", "float8_e4m3fn"), ("F8_E4M3FNUZ", "float8_e4m3fnuz"), ("F8_E5M2", "float8_e5m2"),
    ("F8_E5M2FNUZ", "float8_e5m2fnuz"), ("F8_E8M0", "float8_e8m0fnu"),
];

const METADATA: &str = "__metadata__";

/// Returns whether a file with these first bytes has the format.
pub(crate) fn is_safetensors(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, 0, 0, 0, 0, b'{' | b' ', ..])
}

/// Opens a tensor, or the group of all.
pub(crate) fn open_safetensors(at: &NodePath, start: FileStart, writes: bool) -> Result<Opened> {
    FlatFile::open(Format::Safetensors, parse, at, start, writes)
}

/// Returns the header's object, and where the tensors' bytes start.
fn object_of(header: &mut FileStart) -> Result<(&str, u64)> {
    let size = header.little_endian(8)?;
    let text = str::from_utf8(header.take(size)?)
        .map_err(|_| Error::damaged("its header is not UTF-8"))?;
    Ok((text, 8 + size))
}

/// Parses the header. Its `__metadata__` becomes the file's attributes.
pub(crate) fn parse(header: &mut FileStart) -> Result<Contents> {
    let ((object, data_start), mut contents) = (object_of(header)?, Contents::default());
    each_field(object, |name, value| {
        match (&*name, Box::<str>::from(value)) {
            (METADATA, _) if value == "null" => {}
            (METADATA, _) => contents.attributes = Attributes::parse(value)?,
            (_, value) => {
                contents.arrays.push((name, Box::new(move || tensor(&value, data_start))))
            }
        }
        Ok(())
    })?;
    Ok(contents)
}

fn tensor(object: &str, data_start: u64) -> Result<StoredArray> {
    let fields = Value::Object(parse_fields(object, |name| {
        ["dtype", "shape", "data_offsets"].contains(&name)
    })?);
    let wrong = |name| Error::damaged(format!("its {name} is {}", brief(&fields[name])));
    let numbers = |name| {
        let numbers = fields[name]
            .as_array()
            .and_then(|list| list.iter().map(Value::as_u64).collect::<Option<Shape>>());
        numbers.ok_or_else(|| wrong(name))
    };
    let name = fields["dtype"].as_str().ok_or_else(|| wrong("dtype"))?;
    let known = TYPES.iter().find(|(known, _)| *known == name);
    let element = known.and_then(|(_, name)| DataType::from_name(name));
    let element = element.ok_or_else(|| unknown_type(&fields["dtype"]))?;
    let shape = numbers("shape")?;
    let [start, end] = numbers("data_offsets")?[..] else { return Err(wrong("data_offsets")) };
    let bytes = bytes_of(&shape, element.size())?;
    if end.checked_sub(start) != Some(bytes) {
        let problem =
            format!("its shape needs {bytes} bytes, and its data_offsets are {start} and {end}");
        return Err(Error::damaged(problem));
    }
    Ok(StoredArray::plain((element, false), shape, data_start.saturating_add(start)))
}

/// A header that is being made or extended.
#[derive(Default)]
pub(crate) struct SafetensorsHeader {
    object: ObjectText,
    names: HashSet<String>,
    /// The size of all tensors so far.
    pub data_bytes: u64,
}

impl SafetensorsHeader {
    /// Starts a header without tensors. Fails unless all attributes are strings.
    pub fn new(attributes: &Attributes) -> Result<Self> {
        let mut header = Self::default();
        each_field(attributes.text(), |name, value| match value.starts_with('"') {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "the attribute {name:?} is no string, as safetensors needs"
            ))),
        })?;
        (attributes.text() != "{}")
            .then(|| header.object.push(METADATA, attributes.text()))
            .transpose()?;
        Ok(header)
    }

    /// Reads a file's header, and returns it with where the tensors' bytes start.
    pub fn read(start: &mut FileStart) -> Result<(Self, u64)> {
        let ((object, data_start), mut header) = (object_of(start)?, Self::default());
        each_field(object, |name, value| {
            header.object.push(&name, value)?;
            if name != METADATA {
                let wrong = || Error::damaged(format!("{name:?} has no valid data_offsets"));
                let fields = Value::Object(parse_fields(value, |name| name == "data_offsets")?);
                header.data_bytes =
                    header.data_bytes.max(fields["data_offsets"][1].as_u64().ok_or_else(wrong)?);
                header.names.insert(name);
            }
            Ok(())
        })?;
        Ok((header, data_start))
    }

    /// Returns whether the file has this tensor, and no other.
    pub fn has_only(&self, name: &str) -> bool {
        self.names.len() == 1 && self.names.contains(name)
    }

    /// Adds a tensor behind the others, and returns its range among their bytes.
    pub fn push(&mut self, name: &str, element: &DataType, shape: &[u64]) -> Result<Range<u64>> {
        let own_name = element.to_string();
        let lacks = || Error::invalid(format!("safetensors has no {element}"));
        let (dtype, _) = TYPES.iter().find(|(_, known)| *known == own_name).ok_or_else(lacks)?;
        if name == METADATA || !self.names.insert(name.into()) {
            return Err(Error::new(Kind::Exists, format!("the name {name:?} is taken")));
        }
        let end = self
            .data_bytes
            .checked_add(bytes_of(shape, element.size())?)
            .filter(|&end| end < 1 << 62);
        let range = self.data_bytes..end.ok_or_else(|| Error::from_errno(libc::EFBIG))?;
        let entry =
            json!({"dtype": dtype, "shape": shape, "data_offsets": [range.start, range.end]});
        self.data_bytes = range.end;
        self.object.push(name, &entry.to_string()).map(|()| range)
    }

    /// Returns the bytes before the first tensor, padded to `size` if they are fewer.
    pub fn into_bytes(self, size: usize) -> Vec<u8> {
        let object = self.object.finish();
        let needed = 8 + object.len();
        let size = if needed <= size { size } else { needed.next_multiple_of(8) };
        let mut bytes = [&(size as u64 - 8).to_le_bytes(), object.as_bytes()].concat();
        bytes.resize(size, b' ');
        bytes
    }
}
