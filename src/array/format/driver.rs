//! The trait that each file format implements.

use super::path::StorePath;
use crate::array::dataset::Opened;
use crate::array::json::Attributes;
use crate::array::spec::{ArraySpec, SourceTile};
use crate::config::Settings;
use crate::error::{Error, Kind, Result};

pub const HDF5_EXTENSIONS: [&str; 4] = ["h5", "hdf5", "hdf", "he5"];

/// A place, and the name of an array or a group in it.
pub struct Address<'a> {
    pub path: &'a StorePath,
    /// With one slash between its parts. It is empty for the root.
    pub name: &'a str,
    pub settings: &'a Settings,
    /// Whether a missing tile reads as the fill value.
    pub is_sparse: bool,
}

pub trait FormatDriver {
    fn open(&self, at: &Address, writes: bool) -> Result<Opened>;
    fn create(&self, at: &Address, spec: &ArraySpec) -> Result<()>;
    fn create_group(&self, at: &Address, attributes: &Attributes) -> Result<()>;

    /// The version and the file of the library that it needs.
    fn library(&self, _: &Settings) -> Result<String> {
        Ok("built in".into())
    }

    fn join(&self, _: &Address, _: &ArraySpec, _: &[SourceTile]) -> Result<()> {
        Err(Error::invalid("only HDF5 has virtual datasets")
            .with_remedy("in Zarr, ranks write chunks of one array"))
    }
}

pub fn name_is_taken() -> Error {
    Error::new(Kind::Exists, "there is an array or a group already")
        .with_remedy("a new array can replace an old one with KVIKIO_CREATE_REPLACE")
}

pub fn cannot_replace_group() -> Error {
    Error::new(Kind::Exists, "there is a group, and only an array is replaced")
}

pub fn normalize_name(name: &str) -> Result<String> {
    let parts: Vec<_> = name.split('/').filter(|part| !["", "."].contains(part)).collect();
    match parts.contains(&"..") {
        true => Err(Error::invalid("the name of an array or a group cannot have .. in it")),
        false => Ok(parts.join("/")),
    }
}
