//! A series' metadata. The group's consolidated copy is the truth, since one rename changes all of it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::array::description::Description;
use crate::array::format::path::StorePath;
use crate::array::format::zarr::array::{Stored, ZarrArray};
use crate::array::format::zarr::consolidated::{entries_of, with_entries};
use crate::array::format::zarr::metadata::KeyEncoding;
use crate::array::format::zarr::node::{
    METADATA, ZarrNode, absent, edit_json, overwrite_json, read_json,
};
use crate::array::json::{field_text, with_field};
use crate::array::series_store::{GENERATION, TIME};
use crate::error::{Error, Kind, Result};
use crate::storage::sync_folder;

/// The arrays of a series, and what all of them have in common.
pub(super) struct Catalog {
    pub root: StorePath,
    /// The metadata of each field and of the time coordinate, by name.
    pub arrays: BTreeMap<String, String>,
    pub steps: u64,
    /// Whether keys start with "c". A checkpoint changes that to give all its steps new indices at once.
    pub has_prefix: bool,
    pub generation: u64,
}

impl Catalog {
    /// Reads the group's metadata. Returns None if there is none, and fails if it is not a series'.
    pub fn read(root: &StorePath) -> Result<Option<Self>> {
        let Some(group) = ZarrNode::read(root)? else { return Ok(None) };
        let foreign =
            || Error::new(Kind::Exists, "it is Zarr, but no series, so it is left as it is");
        let mut arrays = entries_of(&group.text)?.ok_or_else(foreign)?;
        let is_along_time = |text: &str| {
            let names = field_text(text, "dimension_names").ok().flatten();
            names
                .and_then(|names| serde_json::from_str::<Value>(names).ok())
                .is_some_and(|names| names[0] == TIME)
        };
        arrays.retain(|name, text| !name.contains('/') && is_along_time(text));
        arrays.get(TIME).ok_or_else(foreign)?;
        let catalog =
            Self { root: root.clone(), arrays, steps: 0, has_prefix: true, generation: 0 };
        let time = catalog.open(TIME, false)?;
        let generation = time.description.attributes.get(GENERATION)?.and_then(|it| it.as_u64());
        let (steps, has_prefix) =
            (time.description.shape[0], time.keys == KeyEncoding::with_folders(true));
        Ok(Some(Self { steps, has_prefix, generation: generation.ok_or_else(foreign)?, ..catalog }))
    }

    /// Opens one of the arrays.
    pub fn open(&self, name: &str, may_go_direct: bool) -> Result<ZarrArray> {
        let text = self
            .arrays
            .get(name)
            .ok_or_else(|| Error::new(Kind::NotFound, "the series has no such field"))?;
        let array = ZarrArray::new(
            self.root.join(name),
            ZarrNode::parse(METADATA, text.clone())?,
            None,
            true,
        )?;
        Ok(array.with_shape(&array.description.shape, Stored::InSeries { may_go_direct }))
    }

    /// Describes the fields. An array along time that another tool has added may be unable to take steps. It is then left
    /// out, or with `is_strict` an error.
    pub fn fields(&self, is_strict: bool) -> Result<Vec<(String, Description)>> {
        let field = |name: &String| {
            let ZarrArray { description, keys, sharding, .. } = self.open(name, false)?;
            let suits = description.shard_shape[0] == 1
                && keys == KeyEncoding::with_folders(self.has_prefix)
                && !sharding.is_some_and(|it| it.is_index_at_start);
            let problem = || {
                Error::invalid(format!(
                    "its array {name:?} lies along time, and is not stored as a field is"
                ))
                .with_remedy("move that array to another group")
            };
            suits.then(|| (name.clone(), description)).ok_or_else(problem)
        };
        let all = self.arrays.keys().filter(|name| *name != TIME).map(field);
        all.filter(|it| is_strict || it.is_ok()).collect()
    }

    /// Returns the folder that has an entry for each of an array's steps.
    pub fn steps_folder(&self, name: &str) -> PathBuf {
        let array = self.root.local().expect("a series is local").join(name);
        if self.has_prefix { array.join("c") } else { array }
    }

    /// Returns an array's metadata with this catalog's steps, keys and generation.
    fn current_text(&self, text: &str) -> Result<String> {
        let mut shape = ZarrNode::parse(METADATA, text.into())?.field("shape").clone();
        *shape.get_mut(0).ok_or_else(|| Error::damaged("its shape is damaged"))? =
            self.steps.into();
        let keys = json!({"name": if self.has_prefix { "default" } else { "v2" }, "configuration": {"separator": "/"}});
        let text = with_field(text, "shape", Some(&shape.to_string()))?;
        let text = with_field(&text, "chunk_key_encoding", Some(&keys.to_string()))?;
        let attributes = field_text(&text, "attributes")?.unwrap_or("{}");
        with_field(
            &text,
            "attributes",
            Some(&with_field(attributes, GENERATION, Some(&self.generation.to_string()))?),
        )
    }

    /// Durably stores the catalog in the group, and then in each array's own metadata. `new_group` replaces the group's.
    pub fn publish(&mut self, new_group: Option<&str>) -> Result<()> {
        for (name, listed) in self.arrays.clone() {
            // Another tool may have changed the attributes in the array's own file.
            let own = read_json(&self.root.join(&name), METADATA).ok().flatten();
            let own = own.and_then(|(text, _)| self.current_text(&text).ok());
            let text = own.map_or_else(|| self.current_text(&listed), Ok)?;
            self.arrays.insert(name, text);
        }
        edit_json(&self.root, METADATA, |group| {
            with_entries(new_group.or(group).ok_or_else(absent)?, |entries| {
                entries.extend(self.arrays.clone());
                Ok(())
            })
        })?;
        sync_folder(self.root.local().expect("a series is local"))?;
        // A reader that finds a time there finds its fields too.
        let (time, fields): (Vec<_>, Vec<_>) =
            self.arrays.iter().partition(|(name, _)| *name == TIME);
        fields
            .into_iter()
            .chain(time)
            .try_for_each(|(name, text)| overwrite_json(&self.root.join(name), METADATA, text))
    }
}
