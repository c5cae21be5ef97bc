//! safetensors, as the section "Format" of its README specifies it: the header's size, a JSON object
//! with a field for each tensor, and then the tensors' bytes.

use serde_json::Value;

use super::header::{Contents, Header, StoredArray};
use crate::array::codec::Dtype;
use crate::array::description::{Shape, bytes_of};
use crate::array::json::{Attributes, brief, each_field, parse_fields};
use crate::element::Element::{self, *};
use crate::error::{Error, Result};

#[rustfmt::skip]
const TYPES: [(&str, Element); 14] = [
    ("BOOL", Bool), ("I8", Int8), ("I16", Int16), ("I32", Int32), ("I64", Int64),
    ("U8", UInt8), ("U16", UInt16), ("U32", UInt32), ("U64", UInt64),
    ("F16", Float16), ("BF16", BFloat16), ("F32", Float32), ("F64", Float64), ("C64", Complex64),
];

/// Parses the header. Its `__metadata__` becomes the file's attributes.
pub(crate) fn parse(header: &mut Header, contents: &mut Contents) -> Result<()> {
    let size = header.little_endian(8)?;
    let text = str::from_utf8(header.take(size)?)
        .map_err(|_| Error::damaged("its header is not UTF-8"))?;
    each_field(text, |name, value| match (&*name, value) {
        ("__metadata__", "null") => Ok(()),
        ("__metadata__", _) => Attributes::parse(value).map(|it| contents.attributes = it),
        _ => contents.add(name, || tensor(value, 8 + size)),
    })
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
    let unsupported = || {
        Error::unavailable(format!("the data type {} is not supported", brief(&fields["dtype"])))
    };
    let &(_, element) = TYPES.iter().find(|(known, _)| *known == name).ok_or_else(unsupported)?;
    let shape = numbers("shape")?;
    let [start, end] = numbers("data_offsets")?[..] else { return Err(wrong("data_offsets")) };
    let bytes = bytes_of(&shape, element.size())?;
    if end.checked_sub(start) != Some(bytes) {
        let problem =
            format!("its shape needs {bytes} bytes, and its data_offsets are {start} and {end}");
        return Err(Error::damaged(problem));
    }
    Ok(StoredArray::plain(Dtype::native(element), shape, data_start.saturating_add(start)))
}
