//! A virtual dataset's mappings.

use std::borrow::Cow;

use rust_hdf5::format::UNDEF_ADDR;
use rust_hdf5::format::messages::virtual_mapping::{
    VirtualMapping, VirtualMappingList, parse_source_name,
};

use super::selection::SpaceSelection;
use crate::array::description::format_list;
use crate::array::format::hdf5::file::FileView;
use crate::array::format::hdf5::metadata::global_heap_object;
use crate::array::region::Axis;
use crate::error::{Error, Result};

/// The name of a tile's file, and the tile's name in it.
pub(crate) type TileName = [String; 2];

/// Some elements of a virtual dataset, and those of a tile that fill them.
pub(crate) struct TileMapping {
    pub tile: TileName,
    pub target: SpaceSelection,
    /// The axes of `target`, if its elements lie at even steps.
    pub lattice: Option<Vec<Axis>>,
    /// The tile's elements, or None for all of them.
    pub source: Option<SpaceSelection>,
}

impl TileMapping {
    /// Returns the mapping's elements in a tile of this shape. Fails if they do not fit.
    pub fn source_in(&self, shape: &[u64]) -> Result<Cow<'_, SpaceSelection>> {
        let source = self
            .source
            .as_ref()
            .map_or_else(|| Cow::Owned(SpaceSelection::all(shape)), Cow::Borrowed);
        let extent = source.extent()?;
        let fits = extent.len() == shape.len()
            && extent.iter().zip(shape).all(|(end, length)| end <= length);
        let misfit = || format!("its shape {} does not suit its mapping", format_list(shape));
        let suits = fits && source.count() == self.target.count();
        if suits { Ok(source) } else { Err(Error::damaged(misfit())) }
    }
}

/// Reads the mappings from the global heap.
pub(crate) fn read_stored(
    view: &mut FileView,
    address: u64,
    index: u32,
) -> Result<Vec<VirtualMapping>> {
    if address == UNDEF_ADDR {
        return Ok(Vec::new());
    }
    Ok(VirtualMappingList::decode(&global_heap_object(view, address, index)?, &view.widths())?
        .mappings)
}

/// Returns the name of a mapping's tile. In the stored names, %b stands for `block`.
pub(crate) fn tile_name(stored: &VirtualMapping, block: u64) -> Result<TileName> {
    Ok([
        parse_source_name(&stored.source_file_name)?.build(block),
        parse_source_name(&stored.source_dset_name)?.build(block),
    ])
}
