//! The file formats, and choosing among them. docs/developing.md has the steps to add one.

mod chunk_version;
mod driver;
mod flat;
#[cfg(feature = "hdf5")]
mod hdf5;
mod netcdf_fill;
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
use crate::error::{Kind, Result};

fn driver_of(format: Format) -> Result<&'static dyn FormatDriver> {
    match format {
        #[cfg(feature = "zarr")]
        Format::Zarr3 | Format::Zarr2 => Ok(&zarr::Zarr),
        #[cfg(feature = "hdf5")]
        Format::Hdf5 => Ok(&hdf5::Hdf5 { makes_netcdf: false }),
        #[cfg(feature = "hdf5")]
        Format::NetCdf4 => Ok(&hdf5::Hdf5 { makes_netcdf: true }),
        Format::NetCdfClassic | Format::Npy | Format::Safetensors => Err(format.read_only()),
        #[cfg(not(all(feature = "zarr", feature = "hdf5")))]
        _ => {
            use crate::error::Error;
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
        Format::Zarr2 => Err(Format::Zarr2.read_only()),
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
    let likely = if has_flat_extension(at.path) && at.path.local().is_none() {
        Format::Hdf5
    } else {
        likely_format(at.path)
    };
    let open = |format: Format| match format.is_zarr() {
        true => driver_of(format)?.open(at, writes),
        false => open_file(format, at, writes),
    };
    open(likely).or_else(|error| {
        let may_be_other =
            at.path.local().is_none() && [Kind::NotFound, Kind::Permission].contains(&error.kind);
        let other = if likely.is_zarr() { Format::Hdf5 } else { Format::Zarr3 };
        if may_be_other { open(other).map_err(|_| error) } else { Err(error) }
    })
}

fn has_flat_extension(path: &StorePath) -> bool {
    flat::EXTENSIONS.contains(&&*path.extension())
}

/// Opens a single file, whose first bytes decide its format. `likely` is one of HDF5's.
fn open_file(likely: Format, at: &NodePath, writes: bool) -> Result<Opened> {
    let open_hdf5 = || driver_of(likely)?.open(at, writes);
    if at.path.local().is_some() || has_flat_extension(at.path) {
        return match flat::open(at, writes) {
            Ok(found) => found.map_or_else(open_hdf5, Ok),
            // An HDF5 file may start with any bytes, in its user block.
            Err(error) if matches!(error.kind, Kind::Damaged | Kind::Unavailable) => {
                open_hdf5().map_err(|_| error)
            }
            Err(error) => Err(error),
        };
    }
    // Looking first would cost each remote HDF5 file a request.
    open_hdf5().or_else(|error| match error.kind {
        Kind::Damaged | Kind::Unavailable => flat::open(at, writes)?.ok_or(error),
        _ => Err(error),
    })
}
