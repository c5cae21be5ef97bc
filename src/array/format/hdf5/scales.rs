//! Dimension scales: datasets that stand for the dimensions of others.

use std::collections::{HashMap, HashSet, VecDeque};

use rust_hdf5::format::messages::link::LinkTarget;

use super::file::FileView;
use super::metadata::{Header, ObjectKind, attributes_of, links_of};
use super::object_path::ObjectPath;
use crate::error::{Kind, Result};

/// The attribute that marks a scale, and its text.
pub(crate) const CLASS: (&str, &str) = ("CLASS", "DIMENSION_SCALE");
/// A dataset's scales for each dimension.
pub(crate) const DIMENSION_LIST: &str = "DIMENSION_LIST";
/// The datasets that use a scale.
pub(crate) const REFERENCE_LIST: &str = "REFERENCE_LIST";
/// Names for a dataset's dimensions, which need no scales.
pub(crate) const LABELS: &str = "DIMENSION_LABELS";

/// Returns whether the object at `address` is a dimension scale.
pub(crate) fn is_scale(view: &mut FileView, address: u64) -> Result<bool> {
    Ok(attributes_of(view, address)?.text(view, CLASS.0)?.is_some_and(|class| class == CLASS.1))
}

/// Returns the address of the first scale of each dimension. A scale is its own dimension's.
pub(crate) fn scales_of(
    view: &mut FileView,
    address: u64,
    rank: usize,
) -> Result<Vec<Option<u64>>> {
    let listed =
        attributes_of(view, address)?.get(DIMENSION_LIST).map(|list| list.first_references(view));
    let mut scales =
        listed.transpose()?.filter(|scales| scales.len() == rank).unwrap_or(vec![None; rank]);
    if rank == 1 && is_scale(view, address)? {
        scales[0] = Some(address);
    }
    Ok(scales)
}

/// Calls `visit` with the name and the address of each dataset in a group and below it, the nearest
/// first, until `visit` returns false.
pub(crate) fn each_dataset(
    view: &mut FileView,
    group: u64,
    mut visit: impl FnMut(&mut FileView, &str, u64) -> Result<bool>,
) -> Result<()> {
    let (mut pending, mut seen) = (VecDeque::from([group]), HashSet::from([group]));
    while let Some(group) = pending.pop_front() {
        for (name, target) in links_of(view, group)? {
            let LinkTarget::Hard { address } = target else { continue };
            let header = seen.insert(address).then(|| Header::read(view, address)).transpose()?;
            match header.map(|header| header.kind()) {
                Some(ObjectKind::Group) => pending.push_back(address),
                Some(ObjectKind::Dataset) if !visit(view, &name, address)? => return Ok(()),
                _ => {}
            }
        }
    }
    Ok(())
}

/// Returns the labels of a dataset's dimensions, or else the names of their scales.
pub(crate) fn dimension_names(
    view: &mut FileView,
    path: &ObjectPath,
    scales: &[Option<u64>],
) -> Result<Vec<String>> {
    let attributes = attributes_of(view, path.address())?;
    let labels = attributes.get(LABELS).map(|labels| labels.texts(view)).transpose()?;
    let mut names = HashMap::new();
    let lacks = |names: &HashMap<u64, String>| {
        scales.iter().flatten().any(|scale| !names.contains_key(scale))
    };
    for &group in path.groups().iter().rev() {
        for (name, target) in if lacks(&names) { links_of(view, group)? } else { Vec::new() } {
            if let LinkTarget::Hard { address } = target {
                names.entry(address).or_insert(name);
            }
        }
    }
    if lacks(&names) {
        let searched = each_dataset(view, path.addresses[0], |_, name, address| {
            names.entry(address).or_insert(name.into());
            Ok(lacks(&names))
        });
        // Damage to another object costs only a name.
        searched.or_else(|error| if error.kind == Kind::Damaged { Ok(()) } else { Err(error) })?;
    }
    let name = |(at, scale): (usize, &Option<u64>)| {
        let label =
            labels.as_ref().and_then(|labels| labels.get(at)).filter(|label| !label.is_empty());
        label.or(scale.and_then(|scale| names.get(&scale))).cloned().unwrap_or_default()
    };
    Ok(scales.iter().enumerate().map(name).collect())
}
