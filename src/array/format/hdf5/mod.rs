//! HDF5 and NetCDF-4. This module finds and changes the bytes, and the engine moves them. Only a new
//! dataset or group, new attributes and a shrink need libhdf5.

mod access;
mod bit_packed;
mod bytes;
mod create;
mod dataset;
mod describe;
mod external;
mod file;
mod filters;
mod handle;
mod host_read;
mod index;
mod libhdf5;
mod lookup;
mod metadata;
mod netcdf;
mod object_path;
mod padding;
mod resize;
mod scales;
mod virtual_dataset;

use std::sync::Arc;

use self::create::remote_is_read_only;
use self::dataset::Hdf5Dataset;
use self::file::LockPurpose;
use self::handle::Hdf5Array;
use self::libhdf5::Hdf5Guard;
use self::lookup::Object;
use self::metadata::ObjectKind;
use super::driver::{FormatDriver, NodePath};
use crate::array::dataset::Opened;
use crate::array::json::Attributes;
use crate::array::spec::{ArraySpec, SourceTile};
use crate::config::Settings;
use crate::error::{Error, Result};

/// The driver for HDF5 and NetCDF-4. A file's contents tell which of the two it is.
pub(crate) struct Hdf5 {
    /// Whether adding an object to a file makes the file NetCDF-4.
    pub makes_netcdf: bool,
}

impl FormatDriver for Hdf5 {
    fn open(&self, at: &NodePath, writes: bool) -> Result<Opened> {
        if writes && at.path.local().is_none() {
            return Err(remote_is_read_only());
        }
        let object = Object::open(
            at.path,
            at.name,
            if writes { LockPurpose::OpenForWriting } else { LockPurpose::ReadOnlyArray },
        )?;
        match object.kind {
            ObjectKind::Group => describe::group(&object).map(Opened::Group),
            ObjectKind::Dataset => {
                let (dataset, session) = Hdf5Dataset::open(object, writes)?;
                Ok(Opened::Array(Arc::new(Hdf5Array::new(dataset, session, at.is_sparse)?)))
            }
            ObjectKind::Other => Err(Error::invalid("it is neither a dataset nor a group")),
        }
    }

    fn create(&self, at: &NodePath, spec: &ArraySpec) -> Result<()> {
        create::dataset(at, self.makes_netcdf, spec, None)
    }

    fn create_group(&self, at: &NodePath, attributes: &Attributes) -> Result<()> {
        create::group(at, self.makes_netcdf, attributes)
    }

    fn update_attributes(&self, at: &NodePath, changes: &Attributes) -> Result<()> {
        resize::update_attributes(at, changes)
    }

    fn library(&self, settings: &Settings) -> Result<String> {
        let hdf5 = Hdf5Guard::lock(settings.hdf5_library)?;
        Ok(format!("{}, {}", hdf5.version_text(), hdf5.file.display()))
    }

    fn join(&self, at: &NodePath, spec: &ArraySpec, tiles: &[SourceTile]) -> Result<()> {
        create::dataset(at, self.makes_netcdf, spec, Some(tiles))
    }
}
