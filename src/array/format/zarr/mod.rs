//! Zarr: a folder, or a prefix of keys, with JSON metadata and a file for each chunk or shard.

mod access;
mod array;
mod chain;
mod consolidated;
mod create;
mod data_type;
mod fill_attribute;
mod metadata;
mod node;
mod resize;
mod series;
mod shard;
mod values;
mod writing;

use std::path::Path;
use std::sync::Arc;

use self::array::ZarrArray;
use self::node::{REPLACED, ZarrNode};
use super::driver::{FormatDriver, NodePath, normalize_name};
use super::file_start::FileStart;
use super::path::StorePath;
use super::zip::ZipFile;
use crate::array::dataset::{Group, Member, MemberOpener, Opened};
use crate::array::description::Format;
use crate::array::json::Attributes;
use crate::array::series_store::SeriesStore;
use crate::array::spec::ArraySpec;
use crate::error::{Error, Kind, Result};

/// The driver for Zarr. Both versions are read and written, and v3 is created.
pub(crate) struct Zarr;

impl FormatDriver for Zarr {
    fn open(&self, at: &NodePath, writes: bool) -> Result<Opened> {
        let path = at.path.join(at.name);
        let (node, version) = ZarrNode::read_with_version(&path)?.ok_or_else(node::absent)?;
        if !node.is_group()? {
            let array = ZarrArray::new(path, node, Some(version), writes)?;
            return Ok(Opened::Array(Arc::new(Arc::new(array))));
        }
        let (format, attributes) = (node.format(), node.attributes(&path)?);
        let mut members = members_of(at, format);
        members.iter_mut().for_each(|all| all.sort_by(|one, other| one.name.cmp(&other.name)));
        let (settings, folder) = (*at.settings, path.clone());
        let open = move |name: &str| {
            Zarr.open(
                &NodePath {
                    path: &folder,
                    name: &normalize_name(name)?,
                    settings: &settings,
                    is_sparse: false,
                },
                false,
            )
        };
        let opener = path.archive().map(|_| Box::new(open) as Box<MemberOpener>);
        Ok(Opened::Group(Group { format, attributes, members, opener }))
    }

    fn create(&self, at: &NodePath, spec: &ArraySpec) -> Result<()> {
        create::array(at, spec)
    }

    fn create_group(&self, at: &NodePath, attributes: &Attributes) -> Result<()> {
        create::group(at, attributes)
    }

    fn series(&self, at: &NodePath, run: &Path, keep_last: u64) -> Result<Arc<dyn SeriesStore>> {
        Ok(Arc::new(series::ZarrSeries::new(at, run, keep_last)?))
    }

    fn update_attributes(&self, at: &NodePath, changes: &Attributes) -> Result<()> {
        resize::update_attributes(&at.path.join(at.name), changes)
    }
}

/// Opens an array or a group in a zip file. The store is its top folder, or the only folder in that.
pub(crate) fn open_zip(at: &NodePath, start: FileStart, writes: bool) -> Result<Opened> {
    if writes {
        return Err(Error::unavailable("Zarr in a zip file can only be read"));
    }
    let mut root = at.path.within(Arc::new(ZipFile::new(start)?));
    let mut folders = root.folders()?.unwrap_or_default();
    folders.retain(|name| name != "__MACOSX");
    let has_node = |path: &StorePath| ZarrNode::read(path).map(|node| node.is_some());
    if !has_node(&root)? && (at.name.is_empty() || !has_node(&root.join(at.name))?) {
        let only = (folders.len() == 1).then(|| root.join(&folders[0]));
        let no_store = || {
            Error::unavailable(
                "the zip file has no Zarr store, and no other kind, such as .npz, is supported",
            )
        };
        root = only.filter(|folder| has_node(folder) != Ok(false)).ok_or_else(no_store)?;
    }
    Zarr.open(&NodePath { path: &root, ..*at }, false)
}

/// Lists a group's folders, or else its consolidated metadata.
fn members_of(at: &NodePath, format: Format) -> Result<Vec<Member>> {
    let path = at.path.join(at.name);
    let folders = match path.folders() {
        Err(refusal) if refusal.kind == Kind::Permission => {
            return consolidated::members(at, format)?.ok_or(refusal.during("list the group"));
        }
        folders => folders?,
    };
    let Some(names) = folders else {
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
