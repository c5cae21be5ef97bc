//! NumPy's `.npy`, versions 1 to 3, as `numpy.lib.format` specifies it.

use super::header::{Contents, ElementOrder, Header, StoredArray};
use crate::array::codec::Dtype;
use crate::array::description::{Shape, check_rank};
use crate::error::{Error, Result};

/// Parses the header, which is a Python dictionary with three keys.
pub(crate) fn parse(header: &mut Header, contents: &mut Contents) -> Result<()> {
    let size = match header.take(8)?[6] {
        1 => header.little_endian(2)?,
        2 | 3 => header.little_endian(4)?,
        newer => return Err(Error::unavailable(format!("version {newer} is not supported"))),
    };
    let text = String::from_utf8_lossy(header.take(size)?).replace('"', "'");
    let wrong = |key| Error::damaged(format!("its header has no valid {key}"));
    // The text from the key's value on.
    let value_of = |key| {
        let (_, rest) = text.split_once(&format!("'{key}'")).ok_or_else(|| wrong(key))?;
        rest.trim_start().strip_prefix(':').map(str::trim_start).ok_or_else(|| wrong(key))
    };
    let between = |key, open, close| {
        let inside = value_of(key)?.strip_prefix(open).and_then(|rest| rest.split_once(close));
        inside.map(|(inside, _)| inside).ok_or_else(|| wrong(key))
    };

    if value_of("descr")?.starts_with('[') {
        return Err(Error::unavailable("a structured data type is not supported"));
    }
    let code = between("descr", '\'', '\'')?;
    let unsupported =
        || Error::unavailable(format!("the data type \"{code:.40}\" is not supported"));
    let dtype = Dtype::parse(code).ok_or_else(unsupported)?;
    let order = match value_of("fortran_order")? {
        value if value.starts_with("False") => ElementOrder::C,
        value if value.starts_with("True") => ElementOrder::Fortran,
        _ => return Err(wrong("fortran_order")),
    };
    let lengths = between("shape", '(', ')')?.trim().split_terminator(',');
    check_rank(lengths.clone().count())?;
    // Python 2 wrote an L behind a long number.
    let length = |text: &str| text.trim().trim_end_matches('L').parse::<u64>();
    let shape = lengths.map(length).collect::<Result<Shape, _>>().map_err(|_| wrong("shape"))?;
    let array = StoredArray { order, ..StoredArray::plain(dtype, shape, header.position as u64) };
    contents.array = contents.wanted.is_empty().then_some(array);
    Ok(())
}
