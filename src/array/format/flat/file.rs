//! A file whose header has been parsed, and opening its arrays.

use std::sync::{Arc, Mutex};

use super::array::{ChangeCheck, FlatArray};
use super::header::{Contents, Describe, StoredArray};
use crate::array::dataset::{Group, Member, Opened};
use crate::array::description::Format;
use crate::array::format::driver::{NodePath, normalize_name};
use crate::array::format::file_start::FileStart;
use crate::array::format::path::{FileId, FileVersion, StorePath};
use crate::error::{Cause, Error, Kind, Result};
use crate::storage::{Direction, OpenMode, Store};
use crate::sync::lock;

/// Parses one format's header.
pub(crate) type Parser = fn(&mut FileStart) -> Result<Contents>;

/// An open file, whose arrays are sorted by name.
pub(crate) struct FlatFile {
    format: Format,
    store: Arc<Store>,
    path: StorePath,
    parse: Parser,
    size: u64,
    version: FileVersion,
    contents: Contents,
}

/// Returns the entry that has this name. `sorted` is by name. Unless `is_exact`, the name has been
/// normalized, and stands for all that differ from it only in slashes.
pub(crate) fn find_by_name<'a, T>(
    sorted: &'a [(String, T)],
    name: &str,
    is_exact: bool,
) -> Result<&'a (String, T)> {
    let found: Vec<_> = match is_exact {
        true => sorted[sorted.partition_point(|it| *it.0 < *name)..]
            .iter()
            .take_while(|it| it.0 == name)
            .collect(),
        false => {
            sorted.iter().filter(|it| normalize_name(&it.0).is_ok_and(|it| it == name)).collect()
        }
    };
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
    pub fn new(
        format: Format,
        parse: Parser,
        path: &StorePath,
        mut start: FileStart,
    ) -> Result<Self> {
        let (path, version) = (path.clone(), FileVersion::of(&start.store)?);
        let mut contents = parse(&mut start).map_err(|error| error.during(format.name()))?;
        contents.arrays.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(Self {
            format,
            path,
            parse,
            version,
            size: start.file_size,
            store: start.store,
            contents,
        })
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
        let file = Self::new(format, parse, at.path, start)?;
        if format == Format::Npy {
            let explain = |error: Error| match error.kind {
                Kind::NotFound => {
                    error.with_remedy("a .npy file has one array, whose name is empty")
                }
                _ => error,
            };
            return file.array(at.name, false).map_err(explain);
        } else if !at.name.is_empty() {
            return file.array(at.name, false);
        }
        let (attributes, members) =
            (file.contents.attributes.clone(), members_of(&file.contents.arrays));
        Ok(Opened::Group(Group {
            format,
            attributes,
            members,
            opener: Some(Box::new(move |name| file.array(name, true))),
        }))
    }

    fn describe(&self, name: &str, is_exact: bool) -> Result<(&str, StoredArray)> {
        let (name, describe): &(_, Describe) = find_by_name(&self.contents.arrays, name, is_exact)?;
        Ok((name, describe().map_err(|error| error.during(self.format.name()))?))
    }

    /// Opens an array by its name. `is_exact` is as for [`find_by_name`].
    pub fn array(&self, name: &str, is_exact: bool) -> Result<Opened> {
        let (name, stored) = self.describe(name, is_exact)?;
        let check = self.change_check(name.into(), stored.clone());
        Ok(Opened::Array(Arc::new(FlatArray::new(
            self.format,
            stored,
            self.store.clone(),
            self.size,
            check,
        )?)))
    }

    /// Returns the check that a local file still has an array. `numpy.save` writes over the old file.
    fn change_check(&self, name: String, opened: StoredArray) -> ChangeCheck {
        let Self { format, parse, .. } = *self;
        let (path, store, verified) =
            (self.path.clone(), self.store.clone(), Mutex::new(self.version.clone()));
        Box::new(move |direction| {
            let Some(local) = path.local() else { return Ok(()) };
            let version = FileVersion::of(&store)?;
            // A write to a file that has lost its name would be lost.
            let is_named =
                || local.metadata().is_ok_and(|it| Ok(FileId::of(&it)) == FileId::of_store(&store));
            let is_same = || {
                let now = FileStart::of(store.clone())
                    .and_then(|start| Self::new(format, parse, &path, start));
                now.is_ok_and(|now| {
                    now.describe(&name, true).is_ok_and(|(_, now)| opened.is_like(&now))
                })
            };
            let is_verified = *lock(&verified) == version;
            if (direction == Direction::Write && !is_named()) || !(is_verified || is_same()) {
                let changed = Error::new(Kind::Io, "the file has changed since it was opened");
                return Err(changed.with_remedy("open it again").with_cause(Cause::Changed));
            }
            *lock(&verified) = version;
            Ok(())
        })
    }
}

/// Returns the error for changing a part of a file on a server.
pub(crate) fn remote_is_read_only(format: Format) -> Error {
    Error::unavailable(format!("{} on a server cannot be changed in place", format.name()))
}
