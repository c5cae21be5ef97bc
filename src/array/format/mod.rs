//! The file formats, and choosing among them. docs/developing.md has the steps to add one.

mod chunk_version;
mod driver;
mod file_start;
mod flat;
#[cfg(feature = "hdf5")]
mod hdf5;
mod netcdf_fill;
mod new_file;
mod path;
mod replacement;
#[cfg(feature = "zarr")]
mod zarr;
#[cfg(feature = "zarr")]
mod zip;

use self::driver::{FormatDriver, HDF5_EXTENSIONS};
pub(crate) use self::driver::{NodePath, normalize_name};
use self::file_start::FileStart;
pub(crate) use self::flat::SafetensorsHeader;
pub(crate) use self::path::{StorePath, unless_absent};
use super::dataset::Opened;
use super::description::Format;
use crate::config::Settings;
use crate::error::{Error, Kind, Result};
use crate::storage::OpenMode;

/// A kind of single file that its first bytes give away. HDF5 is not among them, since a user block
/// of any bytes may come first.
struct FileKind {
    /// The extension, unless HDF5 files have it too.
    extension: Option<&'static str>,
    has_start: fn(&[u8]) -> bool,
    open: fn(&NodePath, FileStart, bool) -> Result<Opened>,
}

#[rustfmt::skip]
const FILE_KINDS: &[FileKind] = &[
    FileKind { extension: None, has_start: flat::is_netcdf_classic, open: flat::open_netcdf_classic },
    FileKind { extension: Some("npy"), has_start: flat::is_npy, open: flat::open_npy },
    FileKind { extension: Some("safetensors"), has_start: flat::is_safetensors, open: flat::open_safetensors },
    FileKind { extension: Some("json"), has_start: flat::is_model_index, open: flat::open_model_index },
    #[cfg(feature = "zarr")]
    FileKind { extension: Some("zip"), has_start: zip::is_zip, open: zarr::open_zip },
];

/// Returns a format's driver, unless the library was built without it.
pub(crate) fn driver_of(format: Format) -> Result<&'static dyn FormatDriver> {
    match format {
        #[cfg(feature = "zarr")]
        Format::Zarr3 | Format::Zarr2 => Ok(&zarr::Zarr),
        #[cfg(feature = "hdf5")]
        Format::Hdf5 => Ok(&hdf5::Hdf5 { makes_netcdf: false }),
        #[cfg(feature = "hdf5")]
        Format::NetCdf4 => Ok(&hdf5::Hdf5 { makes_netcdf: true }),
        Format::Npy => Ok(&flat::NpyDriver),
        Format::Safetensors => Ok(&flat::SafetensorsDriver),
        Format::NetCdfClassic => Err(format.read_only()),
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
        (_, "npy") => Format::Npy,
        (_, "safetensors") => Format::Safetensors,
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
        Format::Zarr2 => Err(Format::Zarr2.cannot_create()),
        format => driver_of(format),
    }
}

/// Opens an array or a group, in a folder or a file. For a URL, whose name may mislead, also tries the other one.
pub(crate) fn open(at: &NodePath, writes: bool) -> Result<Opened> {
    if let Some(path) = at.path.local() {
        path.metadata()?;
    }
    let is_remote = at.path.local().is_none();
    let extension = at.path.extension();
    let is_named = FILE_KINDS.iter().any(|kind| kind.extension == Some(&*extension));
    let is_folder = likely_format(at.path).is_zarr() && !(is_remote && is_named);
    let open = |is_folder| match is_folder {
        true => driver_of(Format::Zarr3)?.open(at, writes),
        // Looking at the first bytes would cost each remote HDF5 file a request.
        false => open_file(at, writes, !is_remote || is_named),
    };
    open(is_folder).or_else(|error| {
        let may_be_other = is_remote && [Kind::NotFound, Kind::Permission].contains(&error.kind);
        if may_be_other { open(!is_folder).map_err(|_| error) } else { Err(error) }
    })
}

/// Opens a single file as the kind that its first bytes show, or else as HDF5. Without
/// `looks_first`, tries HDF5 first.
fn open_file(at: &NodePath, writes: bool, looks_first: bool) -> Result<Opened> {
    let open_hdf5 = || driver_of(Format::Hdf5)?.open(at, writes);
    let open_other = || {
        let start = FileStart::read(at.path, OpenMode::READ)?;
        let kind = FILE_KINDS.iter().find(|kind| (kind.has_start)(start.bytes()));
        kind.map(|kind| (kind.open)(at, start, writes)).transpose()
    };
    let is_unreadable = |error: &Error| matches!(error.kind, Kind::Damaged | Kind::Unavailable);
    if !looks_first {
        return open_hdf5().or_else(|error| {
            if is_unreadable(&error) { open_other()?.ok_or(error) } else { Err(error) }
        });
    }
    match open_other() {
        Ok(found) => found.map_or_else(open_hdf5, Ok),
        // These first bytes may be an HDF5 file's user block.
        Err(error) if is_unreadable(&error) => open_hdf5().map_err(|_| error),
        Err(error) => Err(error),
    }
}
