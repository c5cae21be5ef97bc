//! Finding an object by its name, through soft links and links to other files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rust_hdf5::format::messages::link::LinkTarget;

use super::file::{Access, Image, Lease};
use super::metadata::{Header, ObjectKind, find_link};
use super::netcdf;
use crate::array::place::{Place, unless_absent};
use crate::error::{Error, Kind, Result};

/// As in libhdf5.
pub const MOST_LINKS: usize = 16;

/// The hard links that lead from a file's root to an object.
#[derive(Clone)]
pub struct Trail {
    pub names: Vec<String>,
    /// That of the root, and then one for each name.
    pub addresses: Vec<u64>,
}

impl Trail {
    pub fn root(image: &Image) -> Self {
        Self { names: Vec::new(), addresses: vec![image.superblock.root] }
    }

    pub fn address(&self) -> u64 {
        self.addresses[self.names.len()]
    }

    /// The groups above the object, the root first.
    pub fn groups(&self) -> &[u64] {
        &self.addresses[..self.names.len()]
    }

    pub fn push(&mut self, name: &str, address: u64) {
        self.names.push(name.into());
        self.addresses.push(address);
    }
}

/// Where a name leads within one file.
pub enum Destination {
    Here(Trail),
    /// To this name in that file.
    Elsewhere {
        file: String,
        name: String,
    },
    Nowhere,
}

/// Follows `name`, which starts at the end of `trail`.
pub fn follow(
    image: &mut Image,
    mut trail: Trail,
    name: &str,
    is_netcdf: bool,
) -> Result<Destination> {
    let parts_of = |name: &str| {
        name.rsplit('/')
            .filter(|part| !["", "."].contains(part))
            .map(String::from)
            .collect::<Vec<_>>()
    };
    let (mut pending, mut soft_links) = (parts_of(name), 0);
    while let Some(part) = pending.pop() {
        let found = match is_netcdf {
            true => netcdf::find_member(image, trail.address(), &part)?,
            false => find_link(image, trail.address(), &part)?.map(|target| (part, target)),
        };
        match found {
            Some((name, LinkTarget::Hard { address })) => trail.push(&name, address),
            Some((_, LinkTarget::Soft { target })) if soft_links < MOST_LINKS => {
                if target.starts_with('/') {
                    trail = Trail::root(image);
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
    Ok(Destination::Here(trail))
}

pub fn no_such_object() -> Error {
    Error::new(Kind::NotFound, "the file has no such dataset or group, or its link leads nowhere")
}

/// A dataset or a group, with a lease on the file that it has turned out to be in.
pub struct Object {
    pub lease: Lease,
    pub file: Place,
    pub trail: Trail,
    pub kind: ObjectKind,
    /// Whether it is taken as NetCDF-4 means it.
    pub is_netcdf: bool,
}

impl Object {
    /// Finds the name as the file's own format means it.
    pub fn open(file: &Place, name: &str, access: Access) -> Result<Self> {
        Self::find(file, name, access, true, MOST_LINKS)
    }

    /// Finds the name as HDF5 stores it.
    pub fn open_stored(file: &Place, name: &str, access: Access) -> Result<Self> {
        Self::find(file, name, access, false, MOST_LINKS)
    }

    fn find(
        file: &Place,
        name: &str,
        access: Access,
        may_be_netcdf: bool,
        links_left: usize,
    ) -> Result<Self> {
        let lease = Lease::new(file, access, Default::default())?;
        let (destination, is_netcdf) = lease.read(|image| {
            let is_netcdf = may_be_netcdf && netcdf::is_netcdf(image, file)?;
            Ok((follow(image, Trail::root(image), name, is_netcdf)?, is_netcdf))
        })?;
        match destination {
            Destination::Here(trail) => {
                let kind = lease.read(|image| Header::read(image, trail.address()))?.kind();
                Ok(Self { lease, file: file.clone(), trail, kind, is_netcdf })
            }
            Destination::Elsewhere { file: other, name } if links_left > 0 => {
                drop(lease);
                let open =
                    |other: &Place| Self::find(other, &name, access, may_be_netcdf, links_left - 1);
                let found = SearchPath::for_link(file, &other).open(&other, open);
                found.map_err(|error| error.during(format!("its link to \"{other}\"")))
            }
            _ => Err(no_such_object()),
        }
    }
}

/// The folders in which the files that one file names are looked for. The current one is not among them.
pub struct SearchPath {
    own: Place,
    /// Those that the user has named come first. Empty for a remote file.
    folders: Vec<PathBuf>,
}

/// An absolute name that is gone is tried without its folders, since the files may have moved together.
fn relative_part(file: &Path) -> &Path {
    if file.is_absolute() { file.file_name().unwrap_or_default().as_ref() } else { file }
}

impl SearchPath {
    /// `variable` has more folders, as for libhdf5, and `files` are all that will be looked for.
    pub fn new<'a>(own: &Place, variable: &str, files: impl IntoIterator<Item = &'a Path>) -> Self {
        let Some(path) = own.local() else { return Self { own: own.clone(), folders: Vec::new() } };
        let folder_of = |file: &Path| file.parent().unwrap_or(file).to_owned();
        let (given, real) =
            (folder_of(path), folder_of(&path.canonicalize().unwrap_or(path.into())));
        // Some stores keep each file under its hash, and only the symbolic links beside each other.
        let mut others = files.into_iter().filter(|&file| file != Path::new("."));
        let origin = if given == real || others.any(|file| real.join(relative_part(file)).exists())
        {
            real
        } else {
            given
        };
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

    pub fn for_link(own: &Place, file: &str) -> Self {
        Self::new(own, "HDF5_EXT_PREFIX", [Path::new(file)])
    }

    /// In the order in which they are tried. A remote file leads only to others within its folder.
    pub fn places(&self, file: &Path) -> Vec<Place> {
        let relative = relative_part(file);
        if file == Path::new(".") {
            return vec![self.own.clone()];
        }
        if self.own.local().is_none() {
            let below = relative.to_str().filter(|name| !name.split('/').any(|part| part == ".."));
            return Vec::from_iter(
                below.map(|name| self.own.folder().join(name.trim_start_matches("./"))),
            );
        }
        let in_folders = self.folders.iter().map(|folder| folder.join(relative));
        file.is_absolute()
            .then(|| file.into())
            .into_iter()
            .chain(in_folders)
            .map(|path| self.own.at(path))
            .collect()
    }

    /// Calls `open` for the first of those that exists.
    pub fn open<T>(&self, file: &str, open: impl Fn(&Place) -> Result<T>) -> Result<T> {
        let places = self.places(file.as_ref());
        places.iter().find_map(|place| unless_absent(open(place)).transpose()).unwrap_or_else(
            || {
                let missing = Error::from_errno(libc::ENOENT);
                Err(places.last().map_or(missing.clone(), |place| {
                    missing.during(format!("\"{}\"", place.shown()))
                }))
            },
        )
    }
}
