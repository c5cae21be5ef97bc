//! Adding the stored mappings to a virtual dataset. An unlimited mapping ends where its tiles do.

use rust_hdf5::format::messages::virtual_mapping::VirtualMapping;

use super::mappings::{TileMapping, TileName, tile_name};
use super::selection::{SelectedSpan, SpaceSelection, damaged_mapping};
use super::sources::VirtualSources;
use crate::array::dataset::Dataset;
use crate::array::description::{Shape, bytes_of};
use crate::error::{Kind, Result};

impl VirtualSources {
    /// Adds the stored mappings. An unlimited dimension becomes as long as the tiles are now.
    pub(super) fn add_mappings(&mut self, stored: &[VirtualMapping]) -> Result<()> {
        let stored_shape = self.description.shape.clone();
        let (mut extent, mut unlimited, mut series) =
            (Shape::from_elem(0, stored_shape.len()), Vec::new(), Vec::new());
        for mapping in stored {
            let target = SpaceSelection::of(&mapping.virtual_selection)?
                .unwrap_or_else(|| SpaceSelection::all(&stored_shape));
            let (source, tile) =
                (SpaceSelection::of(&mapping.source_selection)?, tile_name(mapping, 0)?);
            let Some((dimension, span)) = target.unlimited() else {
                self.add(tile, target, source, &mut extent)?;
                continue;
            };
            let stored_length = *stored_shape.get(dimension).ok_or_else(damaged_mapping)?;
            unlimited.push(dimension);
            if let Some((along, from)) = source.as_ref().and_then(SpaceSelection::unlimited) {
                let end = self
                    .tile_unless_missing(&tile)?
                    .map_or(Some(0), |tile| tile.description().shape.get(along).copied());
                let length = from.length_before(end.ok_or_else(damaged_mapping)?);
                let source =
                    source.map(|source| source.with_span(along, SelectedSpan { length, ..from }));
                let target = target.with_span(dimension, SelectedSpan { length, ..span });
                self.add(tile, target, source, &mut extent)?;
            } else {
                let count =
                    self.count_series(mapping, span.length_before(stored_length) / span.block)?;
                series.push((mapping, target, source, dimension, span, count));
                if count > 0 {
                    extent[dimension] =
                        extent[dimension].max(block_of(span, count - 1)?.start + span.block);
                }
            }
        }
        // A series that ends before the others lacks tiles.
        for (mapping, target, source, dimension, span, count) in series {
            let needed = span.length_before(extent[dimension]).div_ceil(span.block);
            let blocks = if self.nesting.is_sparse { count } else { needed };
            if blocks > count + (1 << 20) {
                self.tile(&tile_name(mapping, count)?)?;
            }
            for block in 0..blocks {
                let target = target.with_span(dimension, block_of(span, block)?);
                self.add(tile_name(mapping, block)?, target, source.clone(), &mut extent.clone())?;
            }
        }
        unlimited.into_iter().for_each(|at| self.description.shape[at] = extent[at]);
        bytes_of(&self.description.shape, self.description.element.size()).map(drop)
    }

    /// Adds one mapping, unless it is empty, and grows `extent` to cover its target.
    fn add(
        &mut self,
        tile: TileName,
        target: SpaceSelection,
        source: Option<SpaceSelection>,
        extent: &mut Shape,
    ) -> Result<()> {
        let end = target.extent()?;
        if target.count() > 0 {
            (end.len() == extent.len()).then_some(()).ok_or_else(damaged_mapping)?;
            extent.iter_mut().zip(end).for_each(|(length, end)| *length = end.max(*length));
            self.mappings.push(TileMapping { tile, lattice: target.lattice(), target, source });
        }
        Ok(())
    }

    /// Counts the tiles of a numbered series. `expected` is how many the stored shape has room for.
    fn count_series(&self, mapping: &VirtualMapping, expected: u64) -> Result<u64> {
        const MAX_GAP: u64 = 64;
        if tile_name(mapping, 0)? == tile_name(mapping, 1)? {
            return Err(damaged_mapping());
        }
        let exists = |block| match self.tile(&tile_name(mapping, block)?) {
            Err(missing) if missing.kind == Kind::NotFound => Ok(false),
            tile => tile.map(|_| true),
        };
        let mut count = 0;
        while exists(count)? {
            count += 1;
        }
        // libhdf5 silently ends the series at a gap. Here, a gap before later tiles is an error.
        let gap = if self.nesting.is_sparse { 0 } else { MAX_GAP };
        let later = (count + 1..=count + gap).map(exists).find(|found| *found != Ok(false));
        if later.transpose()?.is_some() || (count == 0 && expected > 0) {
            self.tile_unless_missing(&tile_name(mapping, count)?)?;
        }
        Ok(count)
    }
}

fn block_of(span: SelectedSpan, number: u64) -> Result<SelectedSpan> {
    let start = number.checked_mul(span.stride).and_then(|offset| offset.checked_add(span.start));
    let start = start
        .filter(|start| start.checked_add(span.block).is_some())
        .ok_or_else(damaged_mapping)?;
    Ok(SelectedSpan::solid(start, span.block))
}
