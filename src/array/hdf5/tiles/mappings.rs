//! Reading a virtual dataset's mappings, and giving an end to those that have none.

use std::borrow::Cow;

use rust_hdf5::format::UNDEF_ADDR;
use rust_hdf5::format::messages::virtual_mapping::{
    VirtualMapping, VirtualMappingList, parse_source_name,
};

use super::Virtual;
use super::picks::{Picks, Span, damaged};
use crate::array::description::{Shape, bytes_of, format_list};
use crate::array::hdf5::file::Image;
use crate::array::hdf5::metadata::global_heap_object;
use crate::array::region::Axis;
use crate::error::{Error, Kind, Result};

/// The name of a tile's file, and its name there.
pub type TileName = [String; 2];

/// Some elements of a virtual dataset, and those of a tile that fill them.
pub struct Mapping {
    pub tile: TileName,
    pub target: Picks,
    /// The target, if its elements lie at even steps.
    pub lattice: Option<Vec<Axis>>,
    /// None for all of the tile.
    source: Option<Picks>,
}

impl Mapping {
    /// What it takes of a tile of this shape.
    pub fn source_in(&self, shape: &[u64]) -> Result<Cow<'_, Picks>> {
        let source =
            self.source.as_ref().map_or_else(|| Cow::Owned(Picks::all(shape)), Cow::Borrowed);
        let extent = source.extent()?;
        match extent.len() == shape.len()
            && extent.iter().zip(shape).all(|(end, length)| end <= length)
            && source.count() == self.target.count()
        {
            true => Ok(source),
            false => Err(Error::damaged(format!(
                "its shape {} does not suit its mapping",
                format_list(shape)
            ))),
        }
    }
}

pub fn read_stored(image: &mut Image, address: u64, index: u32) -> Result<Vec<VirtualMapping>> {
    if address == UNDEF_ADDR {
        return Ok(Vec::new());
    }
    Ok(VirtualMappingList::decode(&global_heap_object(image, address, index)?, &image.widths())?
        .mappings)
}

/// In the stored names, %b stands for the number of a block.
pub fn tile_name(stored: &VirtualMapping, block: u64) -> Result<TileName> {
    Ok([
        parse_source_name(&stored.source_file_name)?.build(block),
        parse_source_name(&stored.source_dset_name)?.build(block),
    ])
}

impl Virtual {
    /// Takes up the stored mappings. An unlimited dimension becomes as long as the tiles are now.
    pub(super) fn add_mappings(&mut self, stored: &[VirtualMapping]) -> Result<()> {
        let stored_shape = self.description.shape.clone();
        let (mut extent, mut unlimited, mut series) =
            (Shape::from_elem(0, stored_shape.len()), Vec::new(), Vec::new());
        for mapping in stored {
            let target =
                Picks::of(&mapping.virtual_selection)?.unwrap_or_else(|| Picks::all(&stored_shape));
            let (source, tile) = (Picks::of(&mapping.source_selection)?, tile_name(mapping, 0)?);
            let Some((dimension, span)) = target.unlimited() else {
                self.add(tile, target, source, &mut extent)?;
                continue;
            };
            let stored_length = *stored_shape.get(dimension).ok_or_else(damaged)?;
            unlimited.push(dimension);
            if let Some((along, from)) = source.as_ref().and_then(Picks::unlimited) {
                let end = self
                    .tile_unless_missing(&tile)?
                    .map_or(Some(0), |tile| tile.dataset.description.shape.get(along).copied());
                let length = from.length_before(end.ok_or_else(damaged)?);
                let source = source.map(|source| source.with_span(along, Span { length, ..from }));
                self.add(
                    tile,
                    target.with_span(dimension, Span { length, ..span }),
                    source,
                    &mut extent,
                )?;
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
            let blocks = if self.nesting.is_sparse {
                count
            } else {
                span.length_before(extent[dimension]).div_ceil(span.block)
            };
            if blocks > count + (1 << 20) {
                self.tile(&tile_name(mapping, count)?)?;
            }
            for block in 0..blocks {
                let target = target.with_span(dimension, block_of(span, block)?);
                self.add(tile_name(mapping, block)?, target, source.clone(), &mut extent.clone())?;
            }
        }
        unlimited
            .into_iter()
            .for_each(|dimension| self.description.shape[dimension] = extent[dimension]);
        bytes_of(&self.description.shape, self.description.element.size()).map(drop)
    }

    /// Lets `extent` reach as far as the target does.
    fn add(
        &mut self,
        tile: TileName,
        target: Picks,
        source: Option<Picks>,
        extent: &mut Shape,
    ) -> Result<()> {
        let end = target.extent()?;
        if target.count() > 0 {
            (end.len() == extent.len()).then_some(()).ok_or_else(damaged)?;
            extent.iter_mut().zip(end).for_each(|(length, end)| *length = end.max(*length));
            self.mappings.push(Mapping { tile, lattice: target.lattice(), target, source });
        }
        Ok(())
    }

    /// How many tiles a numbered series has. `expected` is how many the stored shape has room for.
    fn count_series(&self, mapping: &VirtualMapping, expected: u64) -> Result<u64> {
        const WIDEST_GAP: u64 = 64;
        if tile_name(mapping, 0)? == tile_name(mapping, 1)? {
            return Err(damaged());
        }
        let exists = |block| match self.tile(&tile_name(mapping, block)?) {
            Err(missing) if missing.kind == Kind::NotFound => Ok(false),
            tile => tile.map(|_| true),
        };
        let mut count = 0;
        while exists(count)? {
            count += 1;
        }
        // For libhdf5, the series ends there in silence, even if later tiles exist.
        let mut later = (count + 1..)
            .take(if self.nesting.is_sparse { 0 } else { WIDEST_GAP as usize })
            .map(exists);
        if later.find(|found| *found != Ok(false)).transpose()?.is_some()
            || (count == 0 && expected > 0)
        {
            self.tile_unless_missing(&tile_name(mapping, count)?)?;
        }
        Ok(count)
    }
}

fn block_of(span: Span, number: u64) -> Result<Span> {
    let start = number.checked_mul(span.stride).and_then(|offset| offset.checked_add(span.start));
    start
        .filter(|start| start.checked_add(span.block).is_some())
        .map(|start| Span::solid(start, span.block))
        .ok_or_else(damaged)
}
