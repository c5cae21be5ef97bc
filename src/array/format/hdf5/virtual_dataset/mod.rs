//! Virtual datasets, whose elements come from other datasets. HDF5 calls those source datasets, and
//! this library's API calls them tiles.

mod gather;
mod mappings;
mod selection;
mod sources;
mod split;
mod unlimited;

use std::sync::Arc;

use self::gather::GatheredSource;
use self::sources::about_tile;
pub(crate) use self::sources::{Nesting, VirtualSources};
use self::split::{have_few_phases, split_region, translate};
use crate::array::dataset::{ChunkSource, Dataset, Sources};
use crate::array::region::Region;
use crate::error::Result;
use crate::storage::Direction;

impl VirtualSources {
    /// Splits a region among the tiles. A piece that the engine cannot read from a tile is
    /// gathered.
    pub fn sources(self: &Arc<Self>, region: Region) -> Result<Sources> {
        let (gathered, unmapped): (Arc<dyn ChunkSource>, Arc<dyn ChunkSource>) =
            (Arc::new(GatheredSource::new(self)?), Arc::new(GatheredSource::unmapped(self)?));
        let targets: Option<Vec<_>> =
            self.mappings.iter().map(|it| it.lattice.as_deref()).collect();
        let Some(targets) = targets.filter(|targets| have_few_phases(targets, region.axes.len()))
        else {
            return Ok(vec![(gathered, region)]);
        };
        let mut sources = Vec::new();
        for (index, piece) in split_region(region, &targets) {
            let found = index.map(|index| self.tile_unless_missing(&self.mappings[index].tile));
            let found = found.transpose()?.flatten();
            let Some((index, tile)) = index.zip(found) else {
                sources.push((unmapped.clone(), piece));
                continue;
            };
            let (mapping, array) = (&self.mappings[index], tile.description());
            let is_same_type = (&array.element, array.is_big_endian)
                == (&self.description.element, self.description.is_big_endian);
            let in_tile = |error| about_tile(error, &mapping.tile);
            let source = mapping.source_in(&array.shape).map_err(in_tile)?;
            let source = source.lattice().filter(|_| is_same_type);
            match source.and_then(|source| translate(&piece, targets[index], &source)) {
                Some(part) => sources.extend(tile.sources(Direction::Read, part).map_err(in_tile)?),
                None => sources.push((gathered.clone(), piece)),
            }
        }
        Ok(sources)
    }
}
