//! Making a new dataset a NetCDF variable, with real dimensions.

use std::collections::{BTreeSet, HashMap};

use super::new_link::NewLink;
use crate::array::description::Shape;
use crate::array::format::hdf5::file::FileView;
use crate::array::format::hdf5::libhdf5::{DEFAULT, Hdf5Lib, Hid, Id};
use crate::array::format::hdf5::netcdf::{
    DIMENSION_ID, Dimensions, NAME, NON_COORDINATE, PLACEHOLDER, Scale, check_name,
};
use crate::array::format::hdf5::scales::CLASS;
use crate::array::json::scalar_of;
use crate::array::spec::ArraySpec;
use crate::compute::ScalarBytes;
use crate::element::Element;
use crate::error::{Error, Result};

/// Chooses a new variable's dimensions. Fails for what NetCDF's readers could not open.
pub(crate) fn plan(
    view: &mut FileView,
    link: &NewLink,
    spec: &ArraySpec,
    is_virtual: bool,
) -> Result<Dimensions> {
    if matches!(spec.element.plain_number(), Some(Element::Float16 | Element::BFloat16)) {
        return Err(Error::invalid(format!("NetCDF has no {}", spec.element))
            .with_remedy("store it in HDF5 or Zarr"));
    }
    let names = spec.dimension_names.clone().unwrap_or(vec![String::new(); spec.shape.len()]);
    names.iter().try_for_each(|name| check_name(name))?;
    let groups = (&link.path.addresses[..], link.missing_groups.is_empty());
    let mut dimensions =
        Dimensions::plan(view, groups, &link.name, (&names, &spec.shape), link.replaced())?;
    for at in (0..names.len())
        .filter(|&at| spec.is_unlimited(at) && !dimensions.scales[at].is_unlimited)
        .collect::<Vec<_>>()
    {
        let name = dimensions.scales[at].name.clone();
        if dimensions.scales[at].address.is_some() && spec.shape[at] > 0 {
            return Err(Error::invalid(format!(
                "the dimension \"{name}\" exists, and is not unlimited"
            )));
        }
        let is_new = |scale: &&mut Scale| scale.name == name && scale.address.is_none();
        dimensions.scales.iter_mut().filter(is_new).for_each(|scale| scale.is_unlimited = true);
    }
    match dimensions.scales.iter().find(|scale| scale.is_unlimited && is_virtual) {
        Some(scale) => Err(Error::invalid(format!(
            "a virtual dataset cannot have the unlimited dimension \"{}\"",
            scale.name
        ))),
        None => Ok(dimensions),
    }
}

/// Returns the fill value: the application's if it is not zero, or else the attribute `_FillValue`.
pub(crate) fn fill_of(spec: &ArraySpec, element: Element) -> Result<ScalarBytes> {
    let marked = spec.attributes.get("_FillValue")?.and_then(|it| scalar_of(&it)?.fit(element));
    let given = ScalarBytes::of(&spec.fill);
    Ok(marked.filter(|_| given == ScalarBytes::default()).unwrap_or(given))
}

fn largest_length(scale: &Scale) -> u64 {
    if scale.is_unlimited { u64::MAX } else { scale.length }
}

/// Returns the variable's largest shape, with `u64::MAX` for an unlimited dimension.
pub(crate) fn largest_shape(dimensions: &Dimensions) -> Shape {
    dimensions.scales.iter().map(largest_length).collect()
}

/// Makes a dataset a scale. `name` is the dimension's, or the text that marks a placeholder.
fn mark_as_scale(hdf5: &Hdf5Lib, dataset: Hid, name: &str, id: i32) -> Result<()> {
    // libhdf5's functions for scales expect the NUL.
    hdf5.set_characters(dataset, CLASS.0, format!("{}\0", CLASS.1).as_bytes())?;
    hdf5.set_characters(dataset, NAME, format!("{name}\0").as_bytes())?;
    hdf5.set_numbers(dataset, DIMENSION_ID, Element::Int32, &[], &id.to_le_bytes())
}

fn new_placeholder<'a>(hdf5: &'a Hdf5Lib, parent: Hid, scale: &Scale) -> Result<Id<'a>> {
    let creation = hdf5.object_properties("DATASET_CREATE", true)?;
    let space = hdf5.growing_space(&[scale.length], &[largest_length(scale)])?;
    // SAFETY: the chunk shape has one entry.
    let dataset = unsafe {
        scale.is_unlimited.then(|| hdf5.H5Pset_chunk(*creation, 1, &1)).transpose()?;
        hdf5.H5Dcreate_anon(parent, *hdf5.datatype(Element::Float32)?, *space, *creation, DEFAULT)
    }?;
    mark_as_scale(hdf5, *dataset, &format!("{PLACEHOLDER}{:10}", scale.length), scale.id)
        .map(|()| dataset)
}

/// Gives the dataset its name and its scales, and updates the lists of other variables and scales.
pub(crate) fn link_with_scales(
    hdf5: &Hdf5Lib,
    link: &NewLink,
    parent: Hid,
    dataset: Hid,
    dimensions: &Dimensions,
) -> Result<()> {
    let Dimensions { scales, is_coordinate, stored_name, users, left_scales } = dimensions;
    let (own_address, mut placeholders) = (hdf5.address_of(dataset)?, Vec::new());
    let mut addresses = HashMap::new();
    for scale in scales {
        let address = match scale.address {
            _ if addresses.contains_key(&scale.name) => continue,
            _ if *is_coordinate => {
                mark_as_scale(hdf5, dataset, &scale.name, scale.id).map(|()| own_address)?
            }
            Some(address) => address,
            None => {
                placeholders.push((scale, new_placeholder(hdf5, parent, scale)?));
                hdf5.address_of(*placeholders[placeholders.len() - 1].1)?
            }
        };
        addresses.insert(&scale.name, address);
    }

    let listed = users.iter().filter(|user| user.has_list);
    let mut lists: Vec<_> = listed.map(|user| (user.address, user.scales.clone())).collect();
    let superseded = scales.first().and_then(|scale| scale.address).filter(|_| *is_coordinate);
    for (user, list) in
        lists.iter_mut().filter(|(_, list)| superseded.is_some() && list.contains(&superseded))
    {
        list.iter_mut()
            .filter(|scale| **scale == superseded)
            .for_each(|scale| *scale = Some(own_address));
        hdf5.set_dimension_list(*hdf5.open_at(parent, *user)?, list)?;
    }
    if !is_coordinate && !scales.is_empty() {
        let list: Vec<_> = scales.iter().map(|scale| Some(addresses[&scale.name])).collect();
        hdf5.set_dimension_list(dataset, &list)?;
        lists.push((own_address, list));
    }
    link.remove_old(hdf5, parent)?;
    for (scale, placeholder) in &placeholders {
        if let Some(variable) = scale.displaced {
            let name = format!("{NON_COORDINATE}{}", scale.name);
            hdf5.link(parent, &name, *hdf5.open_at(parent, variable)?)?;
        }
        hdf5.unlink(parent, &scale.name)?;
        hdf5.link(parent, &scale.name, **placeholder)?;
    }
    // A coordinate takes the place of its dimension's placeholder.
    hdf5.unlink(parent, stored_name).and_then(|()| hdf5.link(parent, stored_name, dataset))?;

    for &scale in addresses.values().chain(left_scales).collect::<BTreeSet<_>>() {
        let uses = lists.iter().flat_map(|(user, list)| {
            let found = (0..).zip(list).filter(|&(_, &it)| it == Some(scale));
            found.map(|(dimension, _)| [*user, dimension])
        });
        hdf5.set_reference_list(*hdf5.open_at(parent, scale)?, &uses.collect::<Vec<_>>())?;
    }
    Ok(())
}
