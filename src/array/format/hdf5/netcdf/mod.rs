//! NetCDF-4: what its variables, dimensions and attributes are, in terms of HDF5's objects.
//!
//! The specification: <https://docs.unidata.ucar.edu/netcdf-c/current/file_format_specifications.html>.
//! Each dimension is a scale that has its name. That is either its coordinate variable, or a placeholder.

mod dimensions;

use rust_hdf5::format::messages::link::LinkTarget;

pub(crate) use self::dimensions::{Dimensions, Scale};
use super::file::FileView;
use super::metadata::{
    Attribute, DatasetStorage, Header, attributes_of, find_link, links_of, tracks_link_order,
};
use super::object_path::ObjectPath;
use super::scales::{self, CLASS, DIMENSION_LIST, REFERENCE_LIST};
use crate::array::description::Shape;
use crate::array::format::driver::HDF5_EXTENSIONS;
use crate::array::format::path::StorePath;
use crate::compute::Scalar;
use crate::error::{Error, Result};

/// The prefix of the stored name of a variable that has a dimension's name, but is no coordinate.
pub(crate) const NON_COORDINATE: &str = "_nc4_non_coord_";
/// The attribute that has a scale's name.
pub(crate) const NAME: &str = "NAME";
/// How `NAME` starts for a scale that is only a dimension, and no variable.
pub(crate) const PLACEHOLDER: &str = "This is a netCDF dimension but not a netCDF variable.";
/// The attribute that has a scale's number, which is unique in the file.
pub(crate) const DIMENSION_ID: &str = "_Netcdf4Dimid";
/// The root's attribute that says what has written the file.
pub(crate) const PROPERTIES: &str = "_NCProperties";
/// The numbers of a variable's dimensions.
const COORDINATES: &str = "_Netcdf4Coordinates";
const CLASSIC_MODEL: &str = "_nc3_strict";

/// The attributes that belong to the format, and are hidden from the user.
pub(crate) const RESERVED: [&str; 8] = [
    CLASS.0,
    NAME,
    DIMENSION_LIST,
    REFERENCE_LIST,
    DIMENSION_ID,
    COORDINATES,
    PROPERTIES,
    CLASSIC_MODEL,
];

/// Returns whether the file, which is at `path`, is to be read as NetCDF-4.
pub(crate) fn is_netcdf(view: &mut FileView, path: &StorePath) -> Result<bool> {
    const MAX_DATASETS: usize = 256;
    let root = view.superblock.root;
    let marks = attributes_of(view, root)?;
    if marks.get(PROPERTIES).or(marks.get(CLASSIC_MODEL)).is_some() {
        // h5netcdf also writes files for h5py, and its manual gives those an extension of HDF5's.
        let is_from_h5netcdf =
            marks.text(view, PROPERTIES)?.is_some_and(|writer| writer.contains("h5netcdf"));
        return Ok(!(is_from_h5netcdf && HDF5_EXTENSIONS.contains(&&*path.extension())));
    }
    // Files from before 2016 have no such attribute, and only their dimensions tell.
    let mut left = MAX_DATASETS;
    let mut is_found = false;
    if tracks_link_order(view, root)? {
        scales::each_dataset(view, root, |view, _, address| {
            is_found = is_placeholder(view, address)?
                || attributes_of(view, address)?.get(DIMENSION_ID).is_some();
            left -= 1;
            Ok(!is_found && left > 0)
        })?;
    }
    Ok(is_found)
}

/// Returns whether the file has the classic model, without groups and 64-bit integers.
pub(crate) fn is_classic(view: &mut FileView) -> Result<bool> {
    Ok(attributes_of(view, view.superblock.root)?.get(CLASSIC_MODEL).is_some())
}

/// Fails for a name that is too long for NetCDF's readers.
pub(crate) fn check_name(name: &str) -> Result<()> {
    const MAX_BYTES: usize = 255;
    let too_long = || Error::invalid(format!("in NetCDF, a name has at most {MAX_BYTES} bytes"));
    (name.len() <= MAX_BYTES).then_some(()).ok_or_else(too_long)
}

fn is_placeholder(view: &mut FileView, address: u64) -> Result<bool> {
    let name = attributes_of(view, address)?.text(view, NAME)?;
    Ok(name.is_some_and(|name| name.starts_with(PLACEHOLDER)))
}

/// Finds a variable or a group. Returns its stored name too.
pub(crate) fn find_member(
    view: &mut FileView,
    group: u64,
    name: &str,
) -> Result<Option<(String, LinkTarget)>> {
    for stored in [format!("{NON_COORDINATE}{name}"), name.into()] {
        match find_link(view, group, &stored)? {
            Some(LinkTarget::Hard { address }) if is_placeholder(view, address)? => {}
            Some(target) => return Ok(Some((stored, target))),
            None => {}
        }
    }
    Ok(None)
}

/// Returns the names of a group's possible members. Some are only the names of dimensions.
pub(crate) fn member_names(view: &mut FileView, group: u64) -> Result<Vec<String>> {
    let display = |(stored, _): (String, _)| {
        stored.strip_prefix(NON_COORDINATE).unwrap_or(&stored).to_owned()
    };
    let mut names: Vec<_> = links_of(view, group)?.into_iter().map(display).collect();
    names.sort();
    names.dedup();
    Ok(names)
}

/// Returns an attribute as JSON. NetCDF has only lists, and its readers show a list of one as a
/// scalar.
pub(crate) fn json_of(view: &mut FileView, attribute: &Attribute) -> Result<Option<String>> {
    match attribute.shape.as_deref() {
        _ if RESERVED.contains(&&*attribute.name) => Ok(None),
        None => Ok(Some(if attribute.is_text() { "\"\"" } else { "[]" }.into())),
        Some([1]) => attribute.json(view, Some(&[])),
        shape => attribute.json(view, shape),
    }
}

fn integers_of(view: &mut FileView, address: u64, name: &str) -> Result<Vec<i128>> {
    let integer = |number| if let Scalar::Integer(number) = number { Some(number) } else { None };
    let numbers = attributes_of(view, address)?.get(name).map(Attribute::numbers);
    Ok(numbers.into_iter().flatten().filter_map(integer).collect())
}

/// Returns the scale of each dimension of a variable, which is in the last of `groups` or below it.
pub(crate) fn scales_of(
    view: &mut FileView,
    groups: &[u64],
    address: u64,
    rank: usize,
) -> Result<Vec<Option<u64>>> {
    let mut found = scales::scales_of(view, address, rank)?;
    // A scale cannot have scales, so a coordinate of several dimensions has only their numbers.
    let numbers =
        if found.contains(&None) { integers_of(view, address, COORDINATES)? } else { Vec::new() };
    for &group in groups.iter().filter(|_| numbers.len() == rank) {
        for (_, target) in links_of(view, group)? {
            let LinkTarget::Hard { address: scale } = target else { continue };
            let number = integers_of(view, scale, DIMENSION_ID)?.pop();
            if scales::is_scale(view, scale)? {
                let same = found.iter_mut().zip(&numbers).filter(|&(_, &it)| Some(it) == number);
                same.for_each(|(found, _)| *found = Some(scale));
            }
        }
    }
    Ok(found)
}

/// Returns the length of an unlimited dimension, which is that of its longest variable.
fn record_count(view: &mut FileView, groups: &[u64], scale: u64) -> Result<u64> {
    let mut longest = 0;
    scales::each_dataset(view, groups[0], |view, _, address| {
        let header = Header::read(view, address)?;
        let [shape, largest] = DatasetStorage::shapes(view, &header)?.unwrap_or_default();
        let may_be_longer =
            shape.iter().zip(&largest).any(|(&length, &most)| most == u64::MAX && length > longest);
        if may_be_longer && !is_placeholder(view, address)? {
            let each = scales_of(view, groups, address, shape.len())?.into_iter().zip(shape);
            let along = each.filter(|&(found, _)| found == Some(scale));
            longest = along.fold(longest, |longest, (_, length)| longest.max(length));
        }
        Ok(true)
    })?;
    Ok(longest)
}

/// Returns a variable's shape, which exceeds its dataset's if it lags an unlimited dimension.
pub(crate) fn shape_of(
    view: &mut FileView,
    path: &ObjectPath,
    storage: &DatasetStorage,
    scales: &[Option<u64>],
) -> Result<Shape> {
    let mut shape = storage.shape.clone();
    for ((length, &most), scale) in shape.iter_mut().zip(&storage.largest_shape).zip(scales) {
        if let Some(scale) = scale.filter(|_| most == u64::MAX) {
            *length = record_count(view, path.groups(), scale)?.max(*length);
        }
    }
    Ok(shape)
}

/// Cuts the placeholders of a variable's unlimited dimensions to their longest variables. h5netcdf counts them too.
pub(crate) fn shorten_placeholders(view: &mut FileView, path: &ObjectPath) -> Result<()> {
    let rank = DatasetStorage::read(view, path.address())?.shape.len();
    for scale in scales_of(view, path.groups(), path.address(), rank)?.into_iter().flatten() {
        if is_placeholder(view, scale)? {
            let storage = DatasetStorage::read(view, scale)?;
            if storage.largest_shape[..] == [u64::MAX] {
                let length = record_count(view, path.groups(), scale)?;
                storage.set_shape(view, &[length.min(storage.shape[0])])?;
            }
        }
    }
    Ok(())
}
