//! Telling the formats apart, and leaving out those that are not built.

use super::dataset::Opened;
use super::description::Format;
use super::json::Attributes;
use super::place::Place;
use super::spec::{ArraySpec, SourceTile};
use crate::config::Settings;
use crate::error::{Error, Kind, Result};

pub const HDF5_EXTENSIONS: [&str; 4] = ["h5", "hdf5", "hdf", "he5"];

/// A place, and the name of an array or a group in it.
pub struct Address<'a> {
    pub place: &'a Place,
    /// With one slash between its parts. It is empty for the root.
    pub name: &'a str,
    pub settings: &'a Settings,
    /// Whether a missing tile reads as the fill value.
    pub is_sparse: bool,
}

pub trait Store {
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

pub fn group_is_kept() -> Error {
    Error::new(Kind::Exists, "there is a group, and only an array is replaced")
}

pub fn tidy_name(name: &str) -> Result<String> {
    let parts: Vec<_> = name.split('/').filter(|part| !["", "."].contains(part)).collect();
    match parts.contains(&"..") {
        true => Err(Error::invalid("the name of an array or a group cannot have .. in it")),
        false => Ok(parts.join("/")),
    }
}

fn store_of(format: Format) -> Result<&'static dyn Store> {
    match format {
        #[cfg(feature = "zarr")]
        Format::Zarr3 | Format::Zarr2 => Ok(&super::zarr::Zarr),
        #[cfg(feature = "hdf5")]
        Format::Hdf5 => Ok(&super::hdf5::Hdf5 { makes_netcdf: false }),
        #[cfg(feature = "hdf5")]
        Format::NetCdf4 => Ok(&super::hdf5::Hdf5 { makes_netcdf: true }),
        #[cfg(not(all(feature = "zarr", feature = "hdf5")))]
        _ => {
            let name = if format.is_zarr() { "Zarr" } else { "HDF5" };
            Err(Error::unavailable(format!("this library was built without {name}"))
                .with_remedy(format!("build it with KvikIO_{}_SUPPORT=ON", name.to_uppercase())))
        }
    }
}

pub fn hdf5_library(settings: &Settings) -> Result<String> {
    store_of(Format::Hdf5)?.library(settings)
}

/// A folder is Zarr, and a file is not. Beyond that, the extension decides.
pub fn likely_format(place: &Place) -> Format {
    let is_folder = place.local().and_then(|path| path.metadata().ok()).map(|found| found.is_dir());
    match (is_folder, &*place.extension()) {
        (Some(true), _) => Format::Zarr3,
        (_, "nc" | "nc4") => Format::NetCdf4,
        (_, extension) if is_folder.is_some() || HDF5_EXTENSIONS.contains(&extension) => {
            Format::Hdf5
        }
        _ => Format::Zarr3,
    }
}

pub fn store_for_new(place: &Place, format: Option<Format>) -> Result<&'static dyn Store> {
    match format.unwrap_or_else(|| likely_format(place)) {
        Format::Zarr2 => Err(Error::unavailable("Zarr v2 can only be read")),
        format => store_of(format),
    }
}

pub fn open(at: &Address, writes: bool) -> Result<Opened> {
    if let Some(path) = at.place.local() {
        path.metadata()?;
    }
    open_as_given(at, writes).or_else(|refusal| {
        let unsigned =
            (refusal.kind == Kind::Permission && !writes).then(|| at.place.unsigned()).flatten();
        unsigned
            .and_then(|place| open_as_given(&Address { place: &place, ..*at }, false).ok())
            .ok_or(refusal)
    })
}

fn open_as_given(at: &Address, writes: bool) -> Result<Opened> {
    let (likely, open) = (likely_format(at.place), |format| store_of(format)?.open(at, writes));
    open(likely).or_else(|error| {
        let may_be_other =
            at.place.local().is_none() && [Kind::NotFound, Kind::Permission].contains(&error.kind);
        let other = if likely.is_zarr() { Format::Hdf5 } else { Format::Zarr3 };
        if may_be_other { open(other).map_err(|_| error) } else { Err(error) }
    })
}
