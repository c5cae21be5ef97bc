//! The trait that each file format implements.

use std::path::Path;
use std::sync::Arc;

use super::path::StorePath;
use crate::array::dataset::Opened;
use crate::array::json::Attributes;
use crate::array::series_store::SeriesStore;
use crate::array::spec::{ArraySpec, SourceTile};
use crate::config::Settings;
use crate::error::{Error, Kind, Result};

/// The extensions of files that are plain HDF5.
pub(crate) const HDF5_EXTENSIONS: [&str; 4] = ["h5", "hdf5", "hdf", "he5"];

/// A file or a folder, and the name of an array or a group in it.
pub(crate) struct NodePath<'a> {
    pub path: &'a StorePath,
    /// The name has one slash between its parts, and is empty for the root.
    pub name: &'a str,
    pub settings: &'a Settings,
    /// Whether a missing tile reads as the fill value.
    pub is_sparse: bool,
}

/// A file format: opens and creates arrays and groups.
pub(crate) trait FormatDriver {
    /// Opens the array or the group at an address.
    fn open(&self, at: &NodePath, writes: bool) -> Result<Opened>;
    /// Creates an array, and any missing groups above it. `spec` has passed its own check.
    fn create(&self, at: &NodePath, spec: &ArraySpec) -> Result<()>;
    /// Creates a group, and any missing groups above it.
    fn create_group(&self, at: &NodePath, attributes: &Attributes) -> Result<()>;

    /// Sets some attributes of an array or a group, and removes those that are null.
    fn update_attributes(&self, _: &NodePath, _: &Attributes) -> Result<()> {
        Err(Error::unavailable("attributes can be changed only in Zarr, HDF5 and NetCDF-4"))
    }

    /// Returns a series that many ranks can write, with a folder for this run's files. It keeps only so many steps.
    fn series(&self, _: &NodePath, _run: &Path, _keep_last: u64) -> Result<Arc<dyn SeriesStore>> {
        Err(Error::invalid("a series is a folder of Zarr, or a file whose name ends in .nc"))
    }

    /// Returns the version and the path of the library that the format needs.
    fn library(&self, _: &Settings) -> Result<String> {
        Ok("built in".into())
    }

    /// Creates a virtual dataset from tiles.
    fn join(&self, _: &NodePath, _: &ArraySpec, _: &[SourceTile]) -> Result<()> {
        Err(Error::invalid("only HDF5 has virtual datasets")
            .with_remedy("in Zarr, ranks write chunks of one array"))
    }
}

/// Returns the error for creating an array or a group that exists.
pub(crate) fn name_is_taken() -> Error {
    Error::new(Kind::Exists, "there is an array or a group already")
        .with_remedy("a new array can replace an old one with KVIKIO_CREATE_REPLACE")
}

/// Returns the error for replacing a group with an array.
pub(crate) fn cannot_replace_group() -> Error {
    Error::new(Kind::Exists, "there is a group, and only an array is replaced")
}

/// Returns a name without empty or "." parts. Fails if a part is "..".
pub(crate) fn normalize_name(name: &str) -> Result<String> {
    let parts: Vec<_> = name.split('/').filter(|part| !["", "."].contains(part)).collect();
    match parts.contains(&"..") {
        true => Err(Error::invalid("the name of an array or a group cannot have .. in it")),
        false => Ok(parts.join("/")),
    }
}
