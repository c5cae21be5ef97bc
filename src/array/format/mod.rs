//! The file formats, and choosing among them. To add a format, implement `FormatDriver` in a new
//! module, add a variant to `Format`, and name it in `driver_of` and `likely_format`.

mod chunk_version;
mod driver;
#[cfg(feature = "hdf5")]
mod hdf5;
mod path;
mod replacement;
#[cfg(feature = "zarr")]
mod zarr;

use self::driver::{FormatDriver, HDF5_EXTENSIONS};
pub(crate) use self::driver::{NodePath, normalize_name};
pub(crate) use self::path::StorePath;
use super::dataset::Opened;
use super::description::Format;
use crate::config::Settings;
use crate::error::{Error, Kind, Result};

fn driver_of(format: Format) -> Result<&'static dyn FormatDriver> {
    match format {
        #[cfg(feature = "zarr")]
        Format::Zarr3 | Format::Zarr2 => Ok(&zarr::Zarr),
        #[cfg(feature = "hdf5")]
        Format::Hdf5 => Ok(&hdf5::Hdf5 { makes_netcdf: false }),
        #[cfg(feature = "hdf5")]
        Format::NetCdf4 => Ok(&hdf5::Hdf5 { makes_netcdf: true }),
        #[cfg(not(all(feature = "zarr", feature = "hdf5")))]
        _ => {
            let name = if format.is_zarr() { "Zarr" } else { "HDF5" };
            Err(Error::unavailable(format!("this library was built without {name}"))
                .with_remedy(format!("build it with KvikIO_{}_SUPPORT=ON", name.to_uppercase())))
        }
    }
}

/// Loads libhdf5, and returns its version and its path.
pub fn hdf5_library(settings: &Settings) -> Result<String> {
    driver_of(Format::Hdf5)?.library(settings)
}

/// Guesses the format: a folder is Zarr, a file is not, and otherwise the extension decides.
pub(crate) fn likely_format(path: &StorePath) -> Format {
    let is_folder = path.local().and_then(|path| path.metadata().ok()).map(|found| found.is_dir());
    match (is_folder, &*path.extension()) {
        (Some(true), _) => Format::Zarr3,
        (_, "nc" | "nc4") => Format::NetCdf4,
        (_, extension) if is_folder.is_some() || HDF5_EXTENSIONS.contains(&extension) => {
            Format::Hdf5
        }
        _ => Format::Zarr3,
    }
}

/// Returns the driver that creates an array or a group. Without `format`, the path decides.
pub(crate) fn driver_for_new(
    path: &StorePath,
    format: Option<Format>,
) -> Result<&'static dyn FormatDriver> {
    match format.unwrap_or_else(|| likely_format(path)) {
        Format::Zarr2 => Err(Error::unavailable("Zarr v2 can only be read")),
        format => driver_of(format),
    }
}

/// Opens an array or a group. If S3 refuses a read, tries again without credentials.
pub(crate) fn open(at: &NodePath, writes: bool) -> Result<Opened> {
    if let Some(path) = at.path.local() {
        path.metadata()?;
    }
    open_as_given(at, writes).or_else(|refusal| {
        let may_be_public = refusal.kind == Kind::Permission && !writes;
        let open = |path| open_as_given(&NodePath { path: &path, ..*at }, false).ok();
        may_be_public.then(|| at.path.unsigned()).flatten().and_then(open).ok_or(refusal)
    })
}

/// Opens with the likely format. For a URL, whose name may mislead, also tries the other one.
fn open_as_given(at: &NodePath, writes: bool) -> Result<Opened> {
    let (likely, open) = (likely_format(at.path), |format| driver_of(format)?.open(at, writes));
    open(likely).or_else(|error| {
        let may_be_other =
            at.path.local().is_none() && [Kind::NotFound, Kind::Permission].contains(&error.kind);
        let other = if likely.is_zarr() { Format::Hdf5 } else { Format::Zarr3 };
        if may_be_other { open(other).map_err(|_| error) } else { Err(error) }
    })
}
