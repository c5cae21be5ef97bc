//! Consolidated metadata: a group's copy of the metadata of all below it. xarray writes it, and then
//! reads nothing else.

use std::collections::BTreeMap;

use super::node::{ARRAY_V2, METADATA, Node, read_json};
use crate::array::dataset::Member;
use crate::array::description::Format;
use crate::array::formats::Address;
use crate::array::json::{ObjectText, each_field, field_text, restore_bare_words, with_field};
use crate::array::place::Place;
use crate::array::replacement::{Attempts, Base, Replacement};
use crate::error::{Cause, Error, Kind, Result};

/// The field of a group that has it.
pub const CONSOLIDATED: &str = "consolidated_metadata";
/// That of a group within the copy, whose members are listed beside it.
const EMPTY: &str = r#"{"kind":"inline","must_understand":false,"metadata":{}}"#;

/// The members of a group, from the root's copy. None if there is none.
pub fn members(at: &Address, format: Format) -> Result<Option<Vec<Member>>> {
    let is_v3 = format == Format::Zarr3;
    let Some((root, _)) = read_json(at.place, if is_v3 { METADATA } else { ".zmetadata" })? else {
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
pub struct Copies(Vec<(Place, String)>);

impl Copies {
    /// The application's path may itself lead into a larger hierarchy.
    pub fn find(at: &Address) -> Result<Self> {
        let has_copy =
            |node: &Node| Ok::<_, Error>(field_text(&node.text, CONSOLIDATED)?.is_some());
        let read = |group: &Place| {
            read_json(group, METADATA)?.map(|(text, _)| Node::parse(METADATA, text)).transpose()
        };
        let mut groups = Vec::new();
        let starts = at
            .name
            .match_indices('/')
            .map(|(slash, _)| slash + 1)
            .chain((!at.name.is_empty()).then_some(0));
        for (above, path) in starts.map(|start| at.name.split_at(start)) {
            let group = at.place.join(above.trim_end_matches('/'));
            if read(&group)?.as_ref().map(has_copy).transpose()? == Some(true) {
                groups.push((group, path.into()));
            }
        }
        let mut below = at
            .place
            .local()
            .map(|path| path.canonicalize())
            .transpose()?
            .map_or(at.place.clone(), |path| at.place.at(path));
        let mut path = at.name.to_owned();
        while let Some((group, name)) = below.split() {
            // What lies above the hierarchy may be anything, or be closed to this user.
            let node = match read(&group) {
                Err(error)
                    if ![Kind::Permission, Kind::Damaged, Kind::InvalidArgument]
                        .contains(&error.kind) =>
                {
                    return Err(error);
                }
                Ok(Some(node)) if node.is_group() == Ok(true) => node,
                _ => break,
            };
            path = if path.is_empty() { name } else { format!("{name}/{path}") };
            groups.extend(has_copy(&node)?.then(|| (group.clone(), path.clone())));
            below = group;
        }
        Ok(Self(groups))
    }

    /// Makes each copy say what the node, and the groups on the way to it, are now.
    pub fn refresh(&self) -> Result<()> {
        self.change(true)
    }

    pub fn remove(&self) -> Result<()> {
        self.change(false)
    }

    fn change(&self, is_listed: bool) -> Result<()> {
        for (group, path) in &self.0 {
            let about = |error: Error| {
                error.during(format!("update the consolidated metadata of \"{}\"", group.shown()))
            };
            let mut attempts = Attempts::default();
            while !try_change(group, path, is_listed, &mut attempts).map_err(about)? {}
        }
        Ok(())
    }
}

/// False if another process has changed the group meanwhile.
fn try_change(group: &Place, path: &str, is_listed: bool, attempts: &mut Attempts) -> Result<bool> {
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
    for path in
        path.match_indices('/').map(|(slash, _)| &path[..slash]).chain([path]).filter(|_| is_listed)
    {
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
    let base = Base::Version(&version);
    attempts.run(base, || {
        Replacement::write(&group.join(METADATA), base, restore_bare_words(text).as_bytes())
    })
}
