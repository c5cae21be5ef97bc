//! A file whose header has been parsed, and opening its arrays.

use std::sync::Arc;

use super::array::FlatArray;
use super::header::{Contents, Describe};
use crate::array::dataset::{Group, Member, Opened};
use crate::array::description::Format;
use crate::array::format::driver::{NodePath, normalize_name};
use crate::array::format::file_start::FileStart;
use crate::error::{Error, Kind, Result};
use crate::storage::{OpenMode, Store};

/// Parses one format's header.
pub(crate) type Parser = fn(&mut FileStart) -> Result<Contents>;

/// An open file, whose arrays are sorted by name.
pub(crate) struct FlatFile {
    format: Format,
    store: Arc<Store>,
    size: u64,
    contents: Contents,
}

/// Returns the entry that has this name, or else that has it but for slashes. `sorted` is by name.
pub(crate) fn find_by_name<'a, T>(
    sorted: &'a [(String, T)],
    name: &str,
) -> Result<&'a (String, T)> {
    let mut found = Vec::from_iter(
        sorted[sorted.partition_point(|it| *it.0 < *name)..].iter().take_while(|it| it.0 == name),
    );
    if found.is_empty() {
        found.extend(sorted.iter().filter(|it| normalize_name(&it.0).is_ok_and(|it| it == name)));
    }
    match found[..] {
        [] => Err(Error::new(Kind::NotFound, "there is no array of this name")),
        [only] => Ok(only),
        _ => {
            Err(Error::invalid("several arrays have this name, or differ from it only in slashes"))
        }
    }
}

/// Returns the members of a group that has only these arrays.
pub(crate) fn members_of<T>(arrays: &[(String, T)]) -> Result<Vec<Member>> {
    Ok(arrays.iter().map(|(name, _)| Member { name: name.clone(), is_group: false }).collect())
}

impl FlatFile {
    /// Parses a file's header.
    pub fn new(format: Format, parse: Parser, mut start: FileStart) -> Result<Self> {
        let mut contents = parse(&mut start).map_err(|error| error.during(format.name()))?;
        contents.arrays.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(Self { format, size: start.file_size, store: start.store, contents })
    }

    /// Opens the array or the group at an address. `start` has the file open for reading.
    pub fn open(
        format: Format,
        parse: Parser,
        at: &NodePath,
        start: FileStart,
        writes: bool,
    ) -> Result<Opened> {
        let start = match writes {
            false => start,
            true if format == Format::NetCdfClassic => return Err(format.read_only()),
            true if at.path.local().is_none() => return Err(remote_is_read_only(format)),
            true => FileStart::read(at.path, OpenMode::UPDATE)?,
        };
        let file = Self::new(format, parse, start)?;
        if format == Format::Npy {
            let explain = |error: Error| match error.kind {
                Kind::NotFound => {
                    error.with_remedy("a .npy file has one array, whose name is empty")
                }
                _ => error,
            };
            return file.array(at.name).map_err(explain);
        } else if !at.name.is_empty() {
            return file.array(at.name);
        }
        let (attributes, members) =
            (file.contents.attributes.clone(), members_of(&file.contents.arrays));
        Ok(Opened::Group(Group {
            format,
            attributes,
            members,
            opener: Some(Box::new(move |name| file.array(name))),
        }))
    }

    /// Opens an array by its name.
    pub fn array(&self, name: &str) -> Result<Opened> {
        let (_, describe): &(_, Describe) = find_by_name(&self.contents.arrays, name)?;
        let stored = describe().map_err(|error| error.during(self.format.name()))?;
        Ok(Opened::Array(Arc::new(FlatArray::new(
            self.format,
            stored,
            self.store.clone(),
            self.size,
        )?)))
    }
}

/// Returns the error for changing a part of a file on a server.
pub(crate) fn remote_is_read_only(format: Format) -> Error {
    Error::unavailable(format!("{} on a server cannot be changed in place", format.name()))
}
