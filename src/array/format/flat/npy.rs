//! NumPy's `.npy`, versions 1 to 3, as `numpy.lib.format` specifies it.

use serde_json::Value;

use super::file::FlatFile;
use super::header::{Contents, ElementOrder, StoredArray};
use super::python_literal::{self, quoted, tuple};
use crate::array::data_type::{DataType, Field};
use crate::array::dataset::Opened;
use crate::array::description::{Format, Shape, check_rank};
use crate::array::format::driver::NodePath;
use crate::array::format::file_start::FileStart;
use crate::error::{Error, Result};

const SIGNATURE: &[u8] = b"\x93NUMPY";

/// Returns whether a file with these first bytes has the format.
pub(crate) fn is_npy(start: &[u8]) -> bool {
    start.starts_with(SIGNATURE)
}

/// Opens the file's one array.
pub(crate) fn open_npy(at: &NodePath, start: FileStart, writes: bool) -> Result<Opened> {
    FlatFile::open(Format::Npy, parse, at, start, writes)
}

/// Parses the header, which is a Python dictionary with three keys.
fn parse(header: &mut FileStart) -> Result<Contents> {
    const MAX_BYTES: u64 = 1 << 20;
    let Some(&[version, _]) = header.take(8)?.strip_prefix(SIGNATURE) else {
        return Err(Error::damaged("it has no signature"));
    };
    let size = match version {
        1 => header.little_endian(2)?,
        2 | 3 => header.little_endian(4)?,
        newer => return Err(Error::unavailable(format!("version {newer} is not supported"))),
    };
    let bytes = header.take(size)?;
    if size > MAX_BYTES {
        return Err(Error::invalid("its header has more than the limit of 1 MiB"));
    }
    // The first two versions are in Latin-1.
    let text = match version {
        3 => String::from_utf8_lossy(bytes).into(),
        _ => String::from_iter(bytes.iter().copied().map(char::from)),
    };
    let wrong = |what| Error::damaged(format!("its header has no valid {what}"));
    let fields = python_literal::parse(&text).ok_or_else(|| wrong("dictionary"))?;
    let element = DataType::from_descr(fields.get("descr").ok_or_else(|| wrong("descr"))?)?;
    let is_fortran = fields["fortran_order"].as_bool().ok_or_else(|| wrong("fortran_order"))?;
    let order = if is_fortran { ElementOrder::Fortran } else { ElementOrder::C };
    let lengths = fields["shape"].as_array().ok_or_else(|| wrong("shape"))?;
    check_rank(lengths.len())?;
    let shape: Option<Shape> = lengths.iter().map(|length| length.as_u64()).collect();
    let shape = shape.ok_or_else(|| wrong("shape"))?;
    let array = StoredArray { order, ..StoredArray::plain(element, shape, header.position as u64) };
    Ok(Contents {
        arrays: vec![(String::new(), Box::new(move || Ok(array.clone())))],
        ..Contents::default()
    })
}

/// Returns a type as the literal that `descr` has. A compound's fields must be in their order.
fn descr_of(description: &Value) -> Result<String> {
    let refusal = |what| Error::invalid(format!("a .npy file cannot have {what}"));
    if let Some(code) = description.as_str() {
        return code
            .starts_with(['<', '>', '|'])
            .then(|| quoted(code))
            .ok_or_else(|| refusal(code));
    }
    let size = description["itemsize"].as_u64().ok_or_else(|| refusal("arrays as its elements"))?;
    let (mut items, mut end) = (Vec::new(), 0);
    let padding = |size| (size > 0).then(|| tuple([quoted(""), quoted(&format!("|V{size}"))]));
    for Field { name, offset, data_type, is_big_endian } in Field::all_in(description)? {
        items.extend(padding(
            offset
                .checked_sub(end)
                .ok_or_else(|| refusal("fields that overlap or are out of order"))?,
        ));
        items.push(match data_type.description(is_big_endian) {
            Value::Array(pair) => tuple([
                quoted(&name),
                descr_of(&pair[0])?,
                tuple(pair[1].as_array().into_iter().flatten()),
            ]),
            other => tuple([quoted(&name), descr_of(&other)?]),
        });
        end = offset + data_type.size() as u64;
    }
    items.extend(padding(size - end));
    Ok(format!("[{}]", items.join(", ")))
}

/// Returns the header of a new file.
pub(crate) fn header_of(element: &DataType, shape: &[u64]) -> Result<Vec<u8>> {
    // The elements then start on a page, as direct I/O needs.
    const ALIGNMENT: usize = 4096;
    let descr = descr_of(&element.description(false))?;
    let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {}, }}", tuple(shape));
    let (version, width) = if text.len() < 60_000 { (1, 2) } else { (2, 4) };
    let before = SIGNATURE.len() + 2 + width;
    let end = (before + text.len() + 1).next_multiple_of(ALIGNMENT);
    let mut header =
        [SIGNATURE, &[version, 0], &(end - before).to_le_bytes()[..width], text.as_bytes()]
            .concat();
    header.resize(end - 1, b' ');
    header.push(b'\n');
    Ok(header)
}
