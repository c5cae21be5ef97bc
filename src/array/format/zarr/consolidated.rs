//! Consolidated metadata: a group's copy of the metadata of all below it. xarray writes it, and then
//! reads nothing else.

use std::collections::BTreeMap;

use super::node::{
    ARRAY_V2, ATTRIBUTES_V2, CONSOLIDATED, METADATA, ZarrNode, absent, edit_json, read_json,
};
use crate::array::dataset::Member;
use crate::array::description::Format;
use crate::array::format::driver::NodePath;
use crate::array::format::path::StorePath;
use crate::array::json::{ObjectText, each_field, field_text, with_field};
use crate::error::{Error, Kind, Result};

/// The consolidated metadata of a group within the copy, whose members are listed beside it.
pub(crate) const EMPTY: &str = r#"{"kind":"inline","must_understand":false,"metadata":{}}"#;

/// The file that has a group's copy in Zarr v2.
const COPY_V2: &str = ".zmetadata";

/// Returns a group's members from the root's consolidated metadata, or None if the root has none.
pub(crate) fn members(at: &NodePath, format: Format) -> Result<Option<Vec<Member>>> {
    let is_v3 = format == Format::Zarr3;
    let Some((root, _)) = read_json(at.path, if is_v3 { METADATA } else { COPY_V2 })? else {
        return Ok(None);
    };
    let copy = if is_v3 { field_text(&root, CONSOLIDATED)? } else { Some(&*root) };
    let Some(entries) = copy.map(|copy| field_text(copy, "metadata")).transpose()?.flatten() else {
        return Ok(None);
    };
    let (prefix, mut members) =
        (if at.name.is_empty() { String::new() } else { format!("{}/", at.name) }, Vec::new());
    each_field(entries, |path, node| {
        let (name, is_group) =
            match path.strip_prefix(&prefix).map(|below| (below, below.split_once('/'))) {
                Some((name, None)) if is_v3 => {
                    (name, field_text(node, "node_type")? == Some("\"group\""))
                }
                Some((_, Some((name, file @ (ARRAY_V2 | ".zgroup"))))) if !is_v3 => {
                    (name, file != ARRAY_V2)
                }
                _ => return Ok(()),
            };
        members.push(Member { name: name.into(), is_group });
        Ok(())
    })?;
    Ok(Some(members))
}

/// The groups that have a copy of one node's metadata, each with the node's path from there.
pub(crate) struct ConsolidatedCopies(Vec<(StorePath, String)>, Format);

impl ConsolidatedCopies {
    /// Finds the groups for the node at a path. In Zarr v2, a group's copy has its own metadata too.
    pub fn of(node: &StorePath, format: Format) -> Result<Self> {
        if format == Format::Zarr3 {
            return Self::find(node, "");
        }
        let real = node.local().map(|path| path.canonicalize()).transpose()?;
        let (mut group, mut path) =
            (real.map_or(node.clone(), |path| node.at(path)), String::new());
        let mut groups = Vec::new();
        loop {
            groups.extend(read_json(&group, COPY_V2)?.map(|_| (group.clone(), path.clone())));
            let is_group =
                |(above, _): &(StorePath, _)| matches!(read_json(above, ".zgroup"), Ok(Some(_)));
            let Some((above, name)) = group.split().filter(is_group) else {
                return Ok(Self(groups, format));
            };
            (group, path) = (above, format!("{name}/{path}"));
        }
    }

    /// Finds the groups, also above the application's path, which may lead into a larger hierarchy.
    pub fn find(root: &StorePath, name: &str) -> Result<Self> {
        let has_copy =
            |node: &ZarrNode| Ok::<_, Error>(field_text(&node.text, CONSOLIDATED)?.is_some());
        let read = |group: &StorePath| {
            read_json(group, METADATA)?.map(|(text, _)| ZarrNode::parse(METADATA, text)).transpose()
        };
        let mut groups = Vec::new();
        let starts = name.match_indices('/').map(|(slash, _)| slash + 1);
        let starts = starts.chain((!name.is_empty()).then_some(0));
        for (above, path) in starts.map(|start| name.split_at(start)) {
            let group = root.join(above.trim_end_matches('/'));
            if read(&group)?.as_ref().map(has_copy).transpose()? == Some(true) {
                groups.push((group, path.into()));
            }
        }
        let real = root.local().map(|path| path.canonicalize()).transpose()?;
        let mut below = real.map_or(root.clone(), |path| root.at(path));
        let mut path = name.to_owned();
        while let Some((group, name)) = below.split() {
            // What lies above the hierarchy may be anything, or be closed to this user.
            let harmless = [Kind::Permission, Kind::Damaged, Kind::InvalidArgument];
            let node = match read(&group) {
                Err(error) if !harmless.contains(&error.kind) => return Err(error),
                Ok(Some(node)) if node.is_group() == Ok(true) => node,
                _ => break,
            };
            path = if path.is_empty() { name } else { format!("{name}/{path}") };
            groups.extend(has_copy(&node)?.then(|| (group.clone(), path.clone())));
            below = group;
        }
        Ok(Self(groups, Format::Zarr3))
    }

    /// Writes the current metadata of the node, and of the groups above it, into each copy.
    pub fn refresh(&self) -> Result<()> {
        self.change(true)
    }

    /// Removes the node from each copy.
    pub fn remove(&self) -> Result<()> {
        self.change(false)
    }

    fn change(&self, is_listed: bool) -> Result<()> {
        for (group, path) in &self.0 {
            let about = |error: Error| {
                error.during(format!("update the consolidated metadata of \"{}\"", group.display()))
            };
            match self.1 {
                Format::Zarr3 => edit_json(group, METADATA, |text| {
                    with_entries(text.ok_or_else(absent)?, |entries| {
                        relist(entries, group, path, is_listed)
                    })
                }),
                _ => edit_json(group, COPY_V2, |text| {
                    refreshed_v2(text.ok_or_else(absent)?, group, path)
                }),
            }
            .map_err(about)?;
        }
        Ok(())
    }
}

/// The metadata of each node in a group's copy, by its path.
pub(crate) type Entries = BTreeMap<String, String>;

/// Returns the entries of the copy in a group's metadata, or None if it has no copy.
pub(crate) fn entries_of(group: &str) -> Result<Option<Entries>> {
    let (Some(copy), mut entries) = (field_text(group, CONSOLIDATED)?, Entries::new()) else {
        return Ok(None);
    };
    each_field(field_text(copy, "metadata")?.unwrap_or("{}"), |path, node| {
        entries.insert(path, node.to_owned());
        Ok(())
    })?;
    Ok(Some(entries))
}

/// Returns a group's metadata after `change` has edited its copy, if it has one.
pub(crate) fn with_entries(
    group: &str,
    change: impl FnOnce(&mut Entries) -> Result<()>,
) -> Result<String> {
    let Some(mut entries) = entries_of(group)? else { return Ok(group.into()) };
    change(&mut entries)?;
    // zarr-python needs the members of a group to follow each other.
    let (mut entries, mut all) = (Vec::from_iter(entries), ObjectText::default());
    entries.sort_by_key(|(path, _)| path.matches('/').count());
    entries.iter().try_for_each(|(path, node)| all.push(path, node))?;
    let copy = field_text(group, CONSOLIDATED)?.unwrap_or(EMPTY);
    with_field(group, CONSOLIDATED, Some(&with_field(copy, "metadata", Some(&all.finish()))?))
}

fn relist(entries: &mut Entries, group: &StorePath, path: &str, is_listed: bool) -> Result<()> {
    entries.remove(path);
    let groups = path.match_indices('/').map(|(slash, _)| &path[..slash]);
    for path in groups.chain([path]).filter(|_| is_listed) {
        if !entries.contains_key(path)
            && let Some((node, _)) = read_json(&group.join(path), METADATA)?
        {
            let is_group = field_text(&node, "node_type")? == Some("\"group\"");
            entries
                .insert(path.into(), with_field(&node, CONSOLIDATED, is_group.then_some(EMPTY))?);
        }
    }
    Ok(())
}

/// Returns a copy of Zarr v2 with the current files of the node whose keys start with `prefix`.
fn refreshed_v2(copy: &str, group: &StorePath, prefix: &str) -> Result<String> {
    let mut files = field_text(copy, "metadata")?.unwrap_or("{}").to_owned();
    for file in [ARRAY_V2, ATTRIBUTES_V2].map(|file| format!("{prefix}{file}")) {
        if let Some((text, _)) = read_json(group, &file)? {
            files = with_field(&files, &file, Some(&text))?;
        }
    }
    with_field(copy, "metadata", Some(&files))
}
