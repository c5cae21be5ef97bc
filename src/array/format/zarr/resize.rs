//! Changing the shape or the attributes in a Zarr node's metadata.

use std::sync::Arc;

use serde_json::Value;

use super::array::{Stored, ZarrArray};
use super::consolidated::ConsolidatedCopies;
use super::fill_attribute;
use super::node::{ATTRIBUTES_V2, METADATA, ZarrNode, edit_json};
use crate::array::cells_outside::CellsOutside;
use crate::array::dataset::{Dataset, PendingGrowth, Resizable};
use crate::array::description::{Format, Shape};
use crate::array::format::path::StorePath;
use crate::array::json::{Attributes, field_text, with_field};
use crate::config::Settings;
use crate::error::{Error, Kind, Result};
use crate::storage::{Direction, OpenMode};

impl ZarrArray {
    /// Stores a new shape, if the metadata is still what this array expects.
    fn store_shape(&self, shape: &[u64]) -> Result<()> {
        let shape = Value::from(shape).to_string();
        edit_json(&self.path, self.metadata_file, |text| {
            self.check_unchanged(&self.path, Direction::Write, false)?;
            with_field(text.unwrap_or("{}"), "shape", Some(&shape))
        })?;
        ConsolidatedCopies::of(&self.path, self.description.format)?.refresh()
    }
}

impl Resizable for Arc<ZarrArray> {
    fn stored_shape(&self) -> &[u64] {
        if let Stored::WithShape(shape) = &self.stored { shape } else { &self.grid.shape }
    }

    fn check_shape(&self, _: &[u64]) -> Result<()> {
        match self.description.attributes.get("_nczarr_array")? {
            Some(_) => Err(Error::unavailable(
                "NetCDF's library keeps this array's shape in its group too",
            )),
            None => Ok(()),
        }
    }

    fn extended(&self, stored: &[u64], shape: &[u64]) -> Arc<dyn Dataset> {
        Arc::new(Arc::new(self.with_shape(shape, Stored::WithShape(stored.into()))))
    }

    fn grown_to(&self, shape: &[u64]) -> Arc<dyn Dataset> {
        Arc::new(Arc::new(self.with_shape(shape, Stored::AsOpened)))
    }

    fn grow(&self) -> Result<PendingGrowth> {
        let array = self.clone();
        Ok(Box::new(move || array.store_shape(&array.grid.shape)))
    }

    fn shrink(&self, shape: &[u64], _: &Settings) -> Result<()> {
        self.with_shape(&self.grid.shape, Stored::WithShape(self.grid.shape.clone()))
            .store_shape(shape)
    }

    fn remove_outside(&self) -> Result<Vec<Shape>> {
        self.check_unchanged(&self.path, Direction::Write, false)?;
        let (grid, inner) = (&self.grid, self.stored_shape());
        let outside = CellsOutside { inner, outer: &grid.shape, cell_shape: &grid.shard_shape };
        // A listing takes as long as trying about so many names, or else longer.
        let is_many = outside.count() > if self.path.local().is_some() { 4096 } else { 8 };
        let cells = match is_many.then(|| self.path.files()).transpose()?.flatten() {
            Some(files) => {
                let cells = files.iter().filter_map(|key| self.keys.position_of(key, inner.len()));
                Vec::from_iter(cells.filter(|cell| outside.contains(cell)))
            }
            None => Vec::from_iter(outside.nearest(u64::MAX)),
        };
        let mut left = Vec::new();
        for cell in cells {
            let path = self.path.join(&self.keys.of(&cell));
            match path.open(OpenMode::READ).and_then(|file| file.size()) {
                Err(error) if error.kind == Kind::NotFound => {}
                Err(error) => return Err(error),
                Ok(_) if outside.is_at_edge(&cell) => left.push(cell),
                Ok(_) => path.remove()?,
            }
        }
        Ok(left)
    }
}

/// Sets some attributes of an array or a group, and removes those that are null.
pub(super) fn update_attributes(path: &StorePath, changes: &Attributes) -> Result<()> {
    let node = ZarrNode::read(path)?.ok_or_else(super::node::absent)?;
    let format = node.format();
    let is_encoded =
        format == Format::Zarr3 && changes.get("_FillValue")?.is_some_and(|it| !it.is_null());
    let changes = match is_encoded && !node.is_group()? {
        true => fill_attribute::encoded(
            changes,
            ZarrArray::new(path.clone(), node, None, false)?.grid.element.kind,
        )?,
        false => changes.clone(),
    };
    match format {
        Format::Zarr3 => edit_json(path, METADATA, |text| {
            let text = text.ok_or_else(super::node::absent)?;
            with_field(
                text,
                "attributes",
                Some(&changes.applied_to(field_text(text, "attributes")?)?),
            )
        }),
        _ => edit_json(path, ATTRIBUTES_V2, |text| changes.applied_to(text)),
    }?;
    ConsolidatedCopies::of(path, format)?.refresh()
}
