//! Zarr: a folder, or a prefix of keys, with JSON metadata and a file for each chunk or shard.

mod access;
mod array;
mod chain;
mod consolidated;
mod create;
mod fill_attribute;
mod metadata;
mod node;
mod shard;
mod values;
mod writing;

use std::sync::Arc;

use self::array::ZarrArray;
use self::node::{REPLACED, ZarrNode};
use super::driver::{FormatDriver, NodePath};
use crate::array::dataset::{Group, Member, Opened};
use crate::array::description::Format;
use crate::array::json::Attributes;
use crate::array::spec::ArraySpec;
use crate::error::{Error, Kind, Result};

/// The driver for Zarr. Both versions are read, and v3 is written.
pub(crate) struct Zarr;

impl FormatDriver for Zarr {
    fn open(&self, at: &NodePath, writes: bool) -> Result<Opened> {
        let path = at.path.join(at.name);
        let absent = || Error::new(Kind::NotFound, "there is no zarr.json, .zarray or .zgroup");
        let (node, version) = ZarrNode::read_with_version(&path)?.ok_or_else(absent)?;
        if !node.is_group()? {
            let array = ZarrArray::new(path, node, Some(version), writes)?;
            return Ok(Opened::Array(Arc::new(Arc::new(array))));
        }
        let (format, attributes) = (node.format(), node.attributes(&path)?);
        let mut members = members_of(at, format);
        members.iter_mut().for_each(|all| all.sort_by(|one, other| one.name.cmp(&other.name)));
        Ok(Opened::Group(Group { format, attributes, members }))
    }

    fn create(&self, at: &NodePath, spec: &ArraySpec) -> Result<()> {
        create::array(at, spec)
    }

    fn create_group(&self, at: &NodePath, attributes: &Attributes) -> Result<()> {
        create::group(at, attributes)
    }
}

/// Lists a group's folders, or else its consolidated metadata.
fn members_of(at: &NodePath, format: Format) -> Result<Vec<Member>> {
    let path = at.path.join(at.name);
    let Some(names) = path.folders()? else {
        let message = "the server lists no folders, and the metadata is not consolidated";
        let unlisted = Error::unavailable(message).with_remedy("open its arrays by name");
        return consolidated::members(at, format)?.ok_or(unlisted);
    };
    let member = |name: String| {
        let is_group = ZarrNode::read(&path.join(&name)).transpose()?.and_then(|it| it.is_group());
        Some(is_group.map_err(|it| it.during(&name)).map(|is_group| Member { name, is_group }))
    };
    names.into_iter().filter(|name| !name.ends_with(REPLACED)).filter_map(member).collect()
}
