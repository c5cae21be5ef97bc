//! The tiles of a new virtual dataset.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::array::description::{Shape, format_list};
use crate::array::format::driver::{NodePath, normalize_name};
use crate::array::format::hdf5::file::LockPurpose;
use crate::array::format::hdf5::libhdf5::{Hdf5Lib, Hid, c_text};
use crate::array::format::hdf5::lookup::Object;
use crate::array::format::hdf5::metadata::{DatasetStorage, ObjectKind};
use crate::array::spec::{ArraySpec, SourceTile};
use crate::config::local_path;
use crate::error::{Error, Result};
use crate::storage::resolve_for_writing;

/// A tile that has been found to fit.
pub(crate) struct CheckedTile {
    /// The tile's file, without symbolic links.
    file: PathBuf,
    /// The tile's HDF5 name in that file.
    name: String,
    start: Shape,
    shape: Shape,
}

impl CheckedTile {
    /// Opens a tile, and checks its type and that it lies within the new dataset.
    pub fn new(at: &NodePath, spec: &ArraySpec, tile: &SourceTile) -> Result<Self> {
        let about = |error: Error| {
            error.during(format!("the tile \"{}\" in \"{}\"", tile.name, tile.path.display()))
        };
        Self::check(at, spec, tile).map_err(about)
    }

    fn check(at: &NodePath, spec: &ArraySpec, tile: &SourceTile) -> Result<Self> {
        let path = at.path.at(std::path::absolute(local_path(&tile.path))?);
        let object =
            Object::open(&path, &normalize_name(&tile.name)?, LockPurpose::OpenForWriting)?;
        if object.kind != ObjectKind::Dataset {
            return Err(Error::invalid("it is not a dataset"));
        }
        let found = object.lease.read(|view| DatasetStorage::read(view, object.path.address()))?;
        if found.stored.element != spec.element {
            let message = format!("it has {}, and not {}", found.stored.element, spec.element);
            return Err(Error::invalid(message));
        }
        let ends = tile.start.iter().zip(&found.shape).map(|(at, size)| at.saturating_add(*size));
        if found.shape.len() != spec.shape.len()
            || ends.zip(&spec.shape).any(|(end, &length)| end > length)
        {
            let [shape, start, all] =
                [&found.shape, &tile.start, &spec.shape].map(|list| format_list(list));
            let message = format!("its shape {shape} at {start} does not lie within {all}");
            return Err(Error::invalid(message));
        }
        let file = object.file.local().unwrap_or(Path::new("")).canonicalize()?;
        let name = object.path.names.join("/");
        if name == at.name
            && at.path.local().is_some_and(|own| own.canonicalize().is_ok_and(|own| own == file))
        {
            return Err(Error::invalid("a virtual dataset cannot be its own tile"));
        }
        Ok(Self { file, name, start: tile.start.clone(), shape: found.shape.clone() })
    }

    /// Returns the tile's path relative to the folder of `own`, so that the two can move together.
    fn path_from(&self, own: &Path) -> PathBuf {
        let folder = own.parent().unwrap_or(own);
        let pairs = folder.components().zip(self.file.components());
        let shared = pairs.take_while(|(one, other)| one == other).count();
        let up = folder.components().skip(shared).map(|_| Component::ParentDir);
        match shared {
            _ if self.file == own => ".".into(),
            ..=1 => self.file.clone(),
            _ => up.chain(self.file.components().skip(shared)).collect(),
        }
    }
}

/// Makes the creation properties those of a virtual dataset of this shape.
pub(crate) fn set_tiles(
    at: &NodePath,
    hdf5: &Hdf5Lib,
    creation: Hid,
    shape: &[u64],
    tiles: &[CheckedTile],
) -> Result<()> {
    const VIRTUAL: i32 = 3;
    let own = resolve_for_writing(at.path.local().unwrap_or(Path::new("")))?;
    // SAFETY: the call takes only plain values.
    unsafe { hdf5.H5Pset_layout(creation, VIRTUAL) }?;
    for tile in tiles.iter().filter(|tile| !tile.shape.contains(&0)) {
        // In these names, a % starts a pattern.
        let path = tile.path_from(&own);
        let pieces = Vec::from_iter(path.as_os_str().as_bytes().split(|&byte| byte == b'%'));
        let file = pieces.join(&b"%%"[..]);
        let (file, name) =
            (CString::new(file).unwrap_or_default(), c_text(&tile.name.replace('%', "%%"))?);
        let (target, source) =
            (hdf5.space_with_box(shape, &tile.start, &tile.shape)?, hdf5.space(&tile.shape)?);
        // SAFETY: the names are C strings.
        unsafe { hdf5.H5Pset_virtual(creation, *target, file.as_ptr(), name.as_ptr(), *source) }?;
    }
    Ok(())
}
