//! Formats that are a header and then plain elements: `.npy`, safetensors and NetCDF classic.
//!
//! Each is a parser that lists a file's arrays. The engine reads them as it does any ranges of a file.

mod array;
mod header;
mod netcdf_classic;
mod npy;
mod safetensors;

use std::sync::Arc;

use self::array::FlatArray;
use self::header::{Contents, Header};
use super::driver::NodePath;
use crate::array::dataset::{Group, Member, Opened};
use crate::array::description::Format;
use crate::error::{Error, Kind, Result};
use crate::storage::OpenMode;

/// The extensions of files that have one of these formats and no other.
pub(crate) const EXTENSIONS: [&str; 2] = ["npy", "safetensors"];

type Parser = fn(&mut Header, &mut Contents) -> Result<()>;

/// Recognises a format by the first bytes of a file.
fn format_of(start: &[u8]) -> Option<(Format, Parser)> {
    match start {
        [b'C', b'D', b'F', _, ..] => Some((Format::NetCdfClassic, netcdf_classic::parse)),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Some((Format::Npy, npy::parse)),
        [_, _, _, _, 0, 0, 0, 0, b'{' | b' ', ..] => {
            Some((Format::Safetensors, safetensors::parse))
        }
        _ => None,
    }
}

/// Opens an array or a group. Returns None if the file has none of these formats.
pub(crate) fn open(at: &NodePath, writes: bool) -> Result<Option<Opened>> {
    let store = Arc::new(at.path.open(OpenMode::READ)?);
    let mut header = Header::read(&store)?;
    let Some((format, parse)) = format_of(header.start()) else { return Ok(None) };
    if writes {
        return Err(format.read_only());
    }
    let mut contents = Contents { wanted: at.name, ..Contents::default() };
    parse(&mut header, &mut contents).map_err(|error| error.during(format.name()))?;
    let Contents { attributes, mut names, array, .. } = contents;
    if let Some(stored) = array {
        let array = FlatArray::new(format, stored, store.clone(), header.file_size)?;
        return Ok(Some(Opened::Array(Arc::new(array))));
    }
    if !at.name.is_empty() {
        let missing = Error::new(Kind::NotFound, "there is no array of this name");
        return Err(match format {
            Format::Npy => missing.with_remedy("a .npy file has one array, whose name is empty"),
            _ => missing,
        });
    }
    names.sort();
    let members = names.into_iter().map(|name| Member { name, is_group: false }).collect();
    Ok(Some(Opened::Group(Group { format, attributes, members: Ok(members) })))
}
