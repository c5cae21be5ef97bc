//! What the application is told about a dataset or a group.

use super::file::{FileView, LockPurpose};
use super::lookup::{Destination, Object, SearchPath, follow};
use super::metadata::{DatasetStorage, Header, Layout, ObjectKind, attributes_of, links_of};
use super::{netcdf, scales};
use crate::array::dataset::{Group, Member};
use crate::array::description::{Description, Format, bytes_of, fill_from, without_zeros};
use crate::array::json::{Attributes, ObjectText};
use crate::error::{Kind, Result};

fn format_of(object: &Object) -> Format {
    if object.is_netcdf { Format::NetCdf4 } else { Format::Hdf5 }
}

/// Returns an object's attributes, without those that JSON has no form for, such as references.
pub(crate) fn attributes(view: &mut FileView, address: u64, is_netcdf: bool) -> Result<Attributes> {
    let mut text = ObjectText::default();
    for attribute in &attributes_of(view, address)?.0 {
        let value = match is_netcdf {
            true => netcdf::json_of(view, attribute),
            false => attribute.json(view, attribute.shape.as_deref()),
        };
        let name = &attribute.name;
        if let Some(value) = value.map_err(|it| it.during(format!("the attribute {name:?}")))? {
            text.push(name, &value)?;
        }
    }
    Ok(text.into())
}

/// Describes a dataset. `filters` has the names of its filters.
pub(crate) fn dataset(
    view: &mut FileView,
    object: &Object,
    storage: &DatasetStorage,
    filters: String,
) -> Result<Description> {
    let (path, rank) = (&object.path, storage.shape.len());
    let (scales, shape) = match object.is_netcdf {
        true => {
            let scales = netcdf::scales_of(view, path.groups(), storage.address, rank)?;
            let shape = netcdf::shape_of(view, path, storage, &scales)?;
            (scales, shape)
        }
        false => (scales::scales_of(view, storage.address, rank)?, storage.shape.clone()),
    };
    bytes_of(&shape, storage.stored.element.size())?;
    let (chunk_shape, words) = match &storage.layout {
        Layout::Chunked(chunking) => (chunking.shape.clone(), filters),
        Layout::Compact(_) => (without_zeros(&shape), "compact".into()),
        Layout::Contiguous(_) => (without_zeros(&shape), "contiguous".into()),
        Layout::External(_) => (without_zeros(&shape), "contiguous, in external files".into()),
        Layout::Virtual(..) => (without_zeros(&shape), "virtual".into()),
    };
    Ok(Description {
        format: format_of(object),
        element: storage.stored.element.clone(),
        is_big_endian: storage.stored.is_big_endian,
        shape,
        shard_shape: chunk_shape.clone(),
        chunk_shape,
        fill: storage.fill.clone().unwrap_or_else(|| fill_from(&[], &storage.stored.element)),
        fill_is_mask: false,
        dimension_names: scales::dimension_names(view, path, &scales)?,
        attributes: attributes(view, object.path.address(), object.is_netcdf)?,
        storage: words,
    })
}

/// Reads a group's attributes and members.
pub(crate) fn group(object: &Object) -> Result<Group> {
    let attributes =
        object.lease.read(|view| attributes(view, object.path.address(), object.is_netcdf))?;
    Ok(Group { format: format_of(object), attributes, members: members_of(object), opener: None })
}

fn members_of(group: &Object) -> Result<Vec<Member>> {
    let names = group.lease.read(|view| match group.is_netcdf {
        true => netcdf::member_names(view, group.path.address()),
        false => {
            Ok(links_of(view, group.path.address())?.into_iter().map(|(name, _)| name).collect())
        }
    })?;
    let mut members = Vec::new();
    for name in names {
        match kind_of(group, &name) {
            Ok(ObjectKind::Other) => {}
            Ok(kind) => members.push(Member { name, is_group: kind == ObjectKind::Group }),
            Err(dangling) if dangling.kind == Kind::NotFound => {}
            Err(error) => return Err(error.during(format!("its member {name:?}"))),
        }
    }
    Ok(members)
}

fn kind_of(group: &Object, name: &str) -> Result<ObjectKind> {
    match group.lease.read(|view| follow(view, group.path.clone(), name, group.is_netcdf))? {
        Destination::Here(path) => {
            Ok(group.lease.read(|view| Header::read(view, path.address()))?.kind())
        }
        Destination::Elsewhere { file, name } => Ok(SearchPath::for_link(&group.file, &file)
            .open(&file, |path| Object::open(path, &name, LockPurpose::Lookup))?
            .kind),
        Destination::Nowhere => Ok(ObjectKind::Other),
    }
}
