//! Consolidated metadata: a group's copy of the metadata of all below it. xarray writes it, and then
//! reads nothing else.

use std::collections::BTreeMap;

use super::node::{ARRAY_V2, CONSOLIDATED, METADATA, ZarrNode, read_json};
use crate::array::dataset::Member;
use crate::array::description::Format;
use crate::array::format::driver::NodePath;
use crate::array::format::path::StorePath;
use crate::array::format::replacement::{Expected, Replacement, Retries};
use crate::array::json::{ObjectText, each_field, field_text, restore_bare_words, with_field};
use crate::error::{Cause, Error, Kind, Result};

/// The consolidated metadata of a group within the copy, whose members are listed beside it.
const EMPTY: &str = r#"{"kind":"inline","must_understand":false,"metadata":{}}"#;

/// Returns a group's members from the root's consolidated metadata, or None if the root has none.
pub(crate) fn members(at: &NodePath, format: Format) -> Result<Option<Vec<Member>>> {
    let is_v3 = format == Format::Zarr3;
    let Some((root, _)) = read_json(at.path, if is_v3 { METADATA } else { ".zmetadata" })? else {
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
pub(crate) struct ConsolidatedCopies(Vec<(StorePath, String)>);

impl ConsolidatedCopies {
    /// Finds the groups, also above the application's path, which may lead into a larger hierarchy.
    pub fn find(at: &NodePath) -> Result<Self> {
        let has_copy =
            |node: &ZarrNode| Ok::<_, Error>(field_text(&node.text, CONSOLIDATED)?.is_some());
        let read = |group: &StorePath| {
            read_json(group, METADATA)?.map(|(text, _)| ZarrNode::parse(METADATA, text)).transpose()
        };
        let mut groups = Vec::new();
        let starts = at.name.match_indices('/').map(|(slash, _)| slash + 1);
        let starts = starts.chain((!at.name.is_empty()).then_some(0));
        for (above, path) in starts.map(|start| at.name.split_at(start)) {
            let group = at.path.join(above.trim_end_matches('/'));
            if read(&group)?.as_ref().map(has_copy).transpose()? == Some(true) {
                groups.push((group, path.into()));
            }
        }
        let real = at.path.local().map(|path| path.canonicalize()).transpose()?;
        let mut below = real.map_or(at.path.clone(), |path| at.path.at(path));
        let mut path = at.name.to_owned();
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
        Ok(Self(groups))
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
            let mut retries = Retries::default();
            while !try_change(group, path, is_listed, &mut retries).map_err(about)? {}
        }
        Ok(())
    }
}

/// Updates one group's copy. Returns false if another process has changed the group meanwhile.
fn try_change(
    group: &StorePath,
    path: &str,
    is_listed: bool,
    retries: &mut Retries,
) -> Result<bool> {
    let found = match read_json(group, METADATA) {
        Err(error) if error.cause == Cause::Changed => return Ok(false),
        found => found?,
    };
    let Some((text, version)) = found else { return Ok(true) };
    let Some(copy) = field_text(&text, CONSOLIDATED)? else { return Ok(true) };
    // zarr-python needs the members of a group to follow each other.
    let (key, mut entries) =
        (|path: &str| (path.matches('/').count(), path.to_owned()), BTreeMap::new());
    each_field(field_text(copy, "metadata")?.unwrap_or("{}"), |path, node| {
        entries.insert(key(&path), node.to_owned());
        Ok(())
    })?;
    entries.remove(&key(path));
    let groups = path.match_indices('/').map(|(slash, _)| &path[..slash]);
    for path in groups.chain([path]).filter(|_| is_listed) {
        if !entries.contains_key(&key(path))
            && let Some((node, _)) = read_json(&group.join(path), METADATA)?
        {
            let is_group = field_text(&node, "node_type")? == Some("\"group\"");
            entries.insert(key(path), with_field(&node, CONSOLIDATED, is_group.then_some(EMPTY))?);
        }
    }
    let mut all = ObjectText::default();
    entries.iter().try_for_each(|((_, path), node)| all.push(path, node))?;
    let text =
        with_field(&text, CONSOLIDATED, Some(&with_field(copy, "metadata", Some(&all.finish()))?))?;
    let base = Expected::Version(&version);
    retries.run(base, || {
        Replacement::write(&group.join(METADATA), base, restore_bare_words(text).as_bytes())
    })
}
