//! HDF5 and NetCDF-4. This module finds and changes the bytes, and the engine moves them. Only a new
//! dataset or group needs libhdf5.

mod bytes;
mod create;
mod dataset;
mod describe;
mod file;
mod filters;
mod index;
mod libhdf5;
mod lookup;
mod metadata;
mod netcdf;
mod packing;
mod plugins;
mod scales;
mod tiles;
mod visits;

use std::sync::Arc;

use self::dataset::{Handle, Hdf5Dataset};
use self::file::Access;
use self::libhdf5::Api;
use self::lookup::Object;
use self::metadata::ObjectKind;
use super::dataset::Opened;
use super::formats::{Address, Store};
use super::json::Attributes;
use super::spec::{ArraySpec, SourceTile};
use crate::config::Settings;
use crate::error::{Error, Result};

/// Both formats. A file's contents tell which one it has.
pub struct Hdf5 {
    /// Whether a file that is added to becomes NetCDF-4, if it is not that already.
    pub makes_netcdf: bool,
}

fn only_read_remotely() -> Error {
    Error::unavailable("a remote HDF5 file can only be read")
}

impl Store for Hdf5 {
    fn open(&self, at: &Address, writes: bool) -> Result<Opened> {
        if writes && at.place.local().is_none() {
            return Err(only_read_remotely());
        }
        let object =
            Object::open(at.place, at.name, if writes { Access::Open } else { Access::Hold })?;
        match object.kind {
            ObjectKind::Group => describe::group(&object).map(Opened::Group),
            ObjectKind::Dataset => {
                let (dataset, session) = Hdf5Dataset::open(object, writes)?;
                Ok(Opened::Array(Arc::new(Handle::new(dataset, session, at.is_sparse)?)))
            }
            ObjectKind::Other => Err(Error::invalid("it is neither a dataset nor a group")),
        }
    }

    fn create(&self, at: &Address, spec: &ArraySpec) -> Result<()> {
        create::dataset(at, self.makes_netcdf, spec, None)
    }

    fn create_group(&self, at: &Address, attributes: &Attributes) -> Result<()> {
        create::group(at, self.makes_netcdf, attributes)
    }

    fn library(&self, settings: &Settings) -> Result<String> {
        let hdf5 = Api::lock(settings.hdf5_library)?;
        Ok(format!("{}, {}", hdf5.version_text(), hdf5.file.display()))
    }

    fn join(&self, at: &Address, spec: &ArraySpec, tiles: &[SourceTile]) -> Result<()> {
        create::dataset(at, self.makes_netcdf, spec, Some(tiles))
    }
}
