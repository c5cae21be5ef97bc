//! Finding an object by its name, through soft links and links to other files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rust_hdf5::format::messages::link::LinkTarget;

use super::file::{FileView, Lease, LockPurpose};
use super::metadata::{Header, ObjectKind, find_link};
use super::netcdf;
use super::object_path::ObjectPath;
use crate::array::format::path::{StorePath, unless_absent};
use crate::error::{Error, Kind, Result};

/// The most soft links, or external links, that one name may lead through, as in libhdf5.
pub(crate) const MAX_LINKS: usize = 16;

/// Where a name leads within one file.
pub(crate) enum Destination {
    Here(ObjectPath),
    /// The name goes on as `name` in another file.
    Elsewhere {
        file: String,
        name: String,
    },
    Nowhere,
}

/// Follows `name`, which starts at the end of `path`, as far as it stays in this file.
pub(crate) fn follow(
    view: &mut FileView,
    mut path: ObjectPath,
    name: &str,
    is_netcdf: bool,
) -> Result<Destination> {
    let parts_of = |name: &str| {
        let parts = name.rsplit('/').filter(|part| !["", "."].contains(part));
        Vec::from_iter(parts.map(String::from))
    };
    let (mut pending, mut soft_links) = (parts_of(name), 0);
    while let Some(part) = pending.pop() {
        let found = match is_netcdf {
            true => netcdf::find_member(view, path.address(), &part)?,
            false => find_link(view, path.address(), &part)?.map(|target| (part, target)),
        };
        match found {
            Some((name, LinkTarget::Hard { address })) => path.push(&name, address),
            Some((_, LinkTarget::Soft { target })) if soft_links < MAX_LINKS => {
                if target.starts_with('/') {
                    path = ObjectPath::root(view);
                }
                pending.extend(parts_of(&target));
                soft_links += 1;
            }
            Some((_, LinkTarget::External { file, path })) => {
                let name = pending.iter().rev().fold(path, |path, part| format!("{path}/{part}"));
                return Ok(Destination::Elsewhere { file, name });
            }
            _ => return Ok(Destination::Nowhere),
        }
    }
    Ok(Destination::Here(path))
}

/// Returns the error for a name that leads nowhere.
pub(crate) fn no_such_object() -> Error {
    Error::new(Kind::NotFound, "the file has no such dataset or group, or its link leads nowhere")
}

/// A dataset or a group, with a lease on the file that it has turned out to be in.
pub(crate) struct Object {
    pub lease: Lease,
    pub file: StorePath,
    pub path: ObjectPath,
    pub kind: ObjectKind,
    /// Whether the file is read as NetCDF-4.
    pub is_netcdf: bool,
}

impl Object {
    /// Finds an object by its NetCDF name in a NetCDF file, and by its HDF5 name otherwise.
    pub fn open(file: &StorePath, name: &str, purpose: LockPurpose) -> Result<Self> {
        Self::find(file, name, purpose, true, MAX_LINKS)
    }

    /// Finds an object by its HDF5 name, also in a NetCDF file.
    pub fn open_stored(file: &StorePath, name: &str, purpose: LockPurpose) -> Result<Self> {
        Self::find(file, name, purpose, false, MAX_LINKS)
    }

    fn find(
        file: &StorePath,
        name: &str,
        purpose: LockPurpose,
        may_be_netcdf: bool,
        links_left: usize,
    ) -> Result<Self> {
        let lease = Lease::new(file, purpose, Default::default())?;
        let (destination, is_netcdf) = lease.read(|view| {
            let is_netcdf = may_be_netcdf && netcdf::is_netcdf(view, file)?;
            Ok((follow(view, ObjectPath::root(view), name, is_netcdf)?, is_netcdf))
        })?;
        match destination {
            Destination::Here(path) => {
                let kind = lease.read(|view| Header::read(view, path.address()))?.kind();
                Ok(Self { lease, file: file.clone(), path, kind, is_netcdf })
            }
            Destination::Elsewhere { file: other, name } if links_left > 0 => {
                drop(lease);
                let open = |other: &StorePath| {
                    Self::find(other, &name, purpose, may_be_netcdf, links_left - 1)
                };
                let found = SearchPath::for_link(file, &other).open(&other, open);
                found.map_err(|error| error.during(format!("its link to \"{other}\"")))
            }
            _ => Err(no_such_object()),
        }
    }
}

/// The folders to search for the files that an HDF5 file names. The working directory is not one.
pub(crate) struct SearchPath {
    own: StorePath,
    /// The user's folders come first. The list is empty for a remote file.
    folders: Vec<PathBuf>,
}

/// Returns the name to search for. An absolute name loses its folders, since files move together.
fn relative_part(file: &Path) -> &Path {
    if file.is_absolute() { file.file_name().unwrap_or_default().as_ref() } else { file }
}

impl SearchPath {
    /// Builds the path for the file `own`. The environment `variable` names more folders, as for
    /// libhdf5, and `files` are all the names that will be searched for.
    pub fn new<'a>(
        own: &StorePath,
        variable: &str,
        files: impl IntoIterator<Item = &'a Path>,
    ) -> Self {
        let Some(path) = own.local() else { return Self { own: own.clone(), folders: Vec::new() } };
        let folder_of = |file: &Path| file.parent().unwrap_or(file).to_owned();
        let (given, real) =
            (folder_of(path), folder_of(&path.canonicalize().unwrap_or(path.into())));
        // Some stores keep each file under its hash, and only the symbolic links beside each other.
        let mut others = files.into_iter().filter(|&file| file != Path::new("."));
        let is_beside = given == real || others.any(|it| real.join(relative_part(it)).exists());
        let origin = if is_beside { real } else { given };
        let named = std::env::var_os(variable).unwrap_or_default();
        let folder =
            |prefix: PathBuf| match prefix.as_os_str().as_bytes().strip_prefix(b"${ORIGIN}") {
                Some(rest) => {
                    Some(OsStr::from_bytes(&[origin.as_os_str().as_bytes(), rest].concat()).into())
                }
                None => std::path::absolute(prefix).ok(),
            };
        let folders =
            std::env::split_paths(&named).filter_map(folder).chain([origin.clone()]).collect();
        Self { own: own.clone(), folders }
    }

    /// Builds the path for an external link from `own` to `file`.
    pub fn for_link(own: &StorePath, file: &str) -> Self {
        Self::new(own, "HDF5_EXT_PREFIX", [Path::new(file)])
    }

    /// Returns the candidates for `file`, in order. A remote file leads only below its own folder.
    pub fn paths(&self, file: &Path) -> Vec<StorePath> {
        let relative = relative_part(file);
        if file == Path::new(".") {
            return vec![self.own.clone()];
        }
        if self.own.local().is_none() {
            let below = relative.to_str().filter(|name| !name.split('/').any(|part| part == ".."));
            let join = |name: &str| self.own.folder().join(name.trim_start_matches("./"));
            return Vec::from_iter(below.map(join));
        }
        let in_folders = self.folders.iter().map(|folder| folder.join(relative));
        let as_given = file.is_absolute().then(|| file.into());
        as_given.into_iter().chain(in_folders).map(|path| self.own.at(path)).collect()
    }

    /// Calls `open` for each candidate, until one exists.
    pub fn open<T>(&self, file: &str, open: impl Fn(&StorePath) -> Result<T>) -> Result<T> {
        let paths = self.paths(file.as_ref());
        if let Some(opened) = paths.iter().find_map(|it| unless_absent(open(it)).transpose()) {
            return opened;
        }
        let missing = Error::from_errno(libc::ENOENT);
        let Some(last) = paths.last() else { return Err(missing) };
        Err(missing.during(format!("\"{}\"", last.display())))
    }
}
