//! The slow path for irregular mappings and for tiles of another type: their elements are put
//! together in host memory.

use std::sync::Arc;

use super::mappings::TileMapping;
use super::selection::Run;
use super::sources::{VirtualSources, about_tile};
use crate::array::buffers;
use crate::array::dataset::{ChunkAccess, ChunkSource, Dataset, FoundChunk, Gather, Grid};
use crate::array::description::{Shape, cell_start, packed_strides, slab_shape};
use crate::array::format::hdf5::host_read::read_region;
use crate::array::partition::Part;
use crate::array::region::{Axis, Placement, Region};
use crate::error::{Cause, Error, Result};
use crate::staging::Conversion;
use crate::storage::remote::RetryControl;
use crate::storage::{Direction, repeat_into};

/// The most elements that are put together at once, and the most that are read from a tile at once.
const SLAB: u64 = 1 << 19;
const MAX_BOX: u64 = 4 * SLAB;

/// The elements of a virtual dataset that the engine does not get from a tile.
pub(crate) struct GatheredSource {
    id: u64,
    /// None for elements that no mapping covers.
    tiles: Option<Arc<VirtualSources>>,
    grid: Grid,
}

/// Elements of one row of a tile, at the step of the region's last axis. `to` is the number of the
/// first among the region's elements.
struct RowPiece {
    from: Shape,
    count: u64,
    to: u64,
}

impl GatheredSource {
    /// Returns the source that gathers from all mappings.
    pub fn new(tiles: &Arc<VirtualSources>) -> Result<Self> {
        let array = &tiles.description;
        let grid = Grid::plain(array, array.is_big_endian, &slab_shape(&array.shape, SLAB))?;
        Ok(Self {
            id: tiles.gathered_id.0,
            tiles: Some(tiles.clone()),
            grid: Grid { is_divisible: false, ..grid },
        })
    }

    /// Returns the source that has only the fill value.
    pub fn unmapped(tiles: &VirtualSources) -> Result<Self> {
        let array = &tiles.description;
        Ok(Self {
            id: tiles.unmapped_id.0,
            tiles: None,
            grid: Grid::plain(array, array.is_big_endian, &array.shape)?,
        })
    }
}

impl ChunkSource for GatheredSource {
    fn id(&self) -> u64 {
        self.id
    }

    /// A box could reach a missing tile that no selection needs.
    fn takes_boxes(&self) -> bool {
        self.tiles.is_none()
    }

    fn grid(&self) -> &Grid {
        &self.grid
    }

    fn name_of(&self, _: Direction, _: &[u64]) -> String {
        "the data".into()
    }

    fn access(
        self: Arc<Self>,
        _: Direction,
        _: u64,
        _: Option<&RetryControl>,
    ) -> Box<dyn ChunkAccess> {
        Box::new(self)
    }
}

impl ChunkAccess for Arc<GatheredSource> {
    fn find(&self, part: &Part) -> Result<FoundChunk> {
        let GatheredSource { tiles: Some(tiles), grid, .. } = &**self else {
            return Ok(FoundChunk::Missing);
        };
        let mut region = part.region.clone();
        let starts = cell_start(&part.chunk, &grid.chunk_shape);
        region.axes.iter_mut().zip(starts).for_each(|(axis, start)| axis.start += start);
        let mut elements = buffers::take(region.elements() as usize * grid.element.size())?;
        repeat_into(&mut elements, &grid.fill);
        grid.swap(&mut elements);
        for mapping in &tiles.mappings {
            tiles.copy_mapping(mapping, &region, &mut elements)?;
        }
        grid.swap(&mut elements);
        Ok(FoundChunk::Packed(elements))
    }

    fn store(&self, _: &Part, _: &dyn Gather) -> Result<()> {
        unreachable!("a virtual dataset is never written")
    }
}

/// Returns which of a run's elements the region has: how many lie before the first, how many there
/// are, and the number of the first among the region's.
fn selected(region: &Region, run: &Run) -> Option<[u64; 3]> {
    let Some((last, outer)) = region.axes.split_last() else { return Some([0, 1, 0]) };
    let index_in = |axis: &Axis, at: u64| {
        Some(axis.before(at)).filter(|&index| index < axis.count && axis.at(index) == at)
    };
    let mut indices = outer.iter().zip(&run.start);
    let row =
        indices.try_fold(0, |row, (axis, &at)| Some(row * axis.count + index_in(axis, at)?))?;
    let start = run.start[outer.len()];
    let (first, end) = (last.before(start), last.before(start + run.length));
    (first < end).then(|| [last.at(first) - start, end - first, row * last.count + first])
}

impl VirtualSources {
    /// Copies one mapping's elements to `into`, which has the region in C order and native byte
    /// order.
    fn copy_mapping(&self, mapping: &TileMapping, region: &Region, into: &mut [u8]) -> Result<()> {
        let corner = |of: fn(Axis) -> u64| Shape::from_iter(region.axes.iter().copied().map(of));
        let (first, last, target) =
            (corner(|axis| axis.start), corner(Axis::last), &mapping.target);
        let numbers = target.first_number(|at| *at < first)..target.first_number(|at| *at <= last);
        let mut number = numbers.start;
        // A tile that the region does not need may be missing.
        while number < numbers.end
            && let run = target.run_from(number)
            && selected(region, &run).is_none()
        {
            number += run.length;
        }
        let tile = (number < numbers.end).then(|| self.tile_unless_missing(&mapping.tile));
        let Some(tile) = tile.transpose()?.flatten() else { return Ok(()) };
        let mut copy = || {
            let (source, mut pieces) = (mapping.source_in(&tile.description().shape)?, Vec::new());
            while number < numbers.end {
                let (to, from) = (target.run_from(number), source.run_from(number));
                let length = to.length.min(from.length).min(numbers.end - number);
                pieces.extend(selected(region, &Run { length, ..to }).map(
                    |[skipped, count, to]| RowPiece { from: from.after(skipped).start, count, to },
                ));
                number += length;
            }
            self.copy_pieces(&*tile, &pieces, region.axes.last().map_or(1, |axis| axis.step), into)
        };
        copy().map_err(|error| about_tile(error.with_cause(Cause::Other), &mapping.tile))
    }

    /// Reads the box around the pieces and copies them. If the box is too large, halves the list.
    fn copy_pieces(
        &self,
        tile: &dyn Dataset,
        pieces: &[RowPiece],
        step: u64,
        into: &mut [u8],
    ) -> Result<()> {
        let (array, Some(first)) = (tile.description(), pieces.first()) else { return Ok(()) };
        let bounds = |at: usize| {
            let reach = |piece: &RowPiece| {
                if at + 1 == first.from.len() { (piece.count - 1) * step } else { 0 }
            };
            let start = pieces.iter().fold(u64::MAX, |start, piece| start.min(piece.from[at]));
            let last = pieces.iter().fold(0, |last, piece| last.max(piece.from[at] + reach(piece)));
            (start, last + 1 - start)
        };
        let (starts, counts): (Shape, Shape) = (0..first.from.len()).map(bounds).unzip();
        if counts.iter().product::<u64>() > MAX_BOX && pieces.len() > 1 {
            let mut halves = pieces.chunks(pieces.len().div_ceil(2));
            return halves.try_for_each(|half| self.copy_pieces(tile, half, step, into));
        }
        let (from, to) = (&array.element, &self.description.element);
        let is_unlike = from != to && to.plain_number().is_none();
        let conversion =
            from.conversion_to(to.kind, array.is_big_endian).ok().filter(|_| !is_unlike);
        let refusal = || Error::unavailable(format!("{from} cannot be converted to {to}"));
        let conversion = Conversion { checks: true, ..conversion.ok_or_else(refusal)? };
        let conversion = Some(&conversion).filter(|it| it.has_effect());
        let elements = read_region(tile, Region::of_box(&starts, &counts))?;
        let strides = packed_strides(&counts, from.size());
        for piece in pieces {
            let indices = piece.from.iter().zip(&starts).map(|(at, start)| at - start);
            let offset: u64 = indices.zip(&strides).map(|(at, stride)| at * stride).sum();
            let stored = Placement {
                offset: elements.as_ptr() as u64 + offset,
                strides: [step * from.size() as u64][..].into(),
            };
            let room =
                &mut into[piece.to as usize * to.size()..][..piece.count as usize * to.size()];
            let row = Region::of_box(&[0], &[piece.count])
                .in_buffer(room.as_mut_ptr() as usize, to.size());
            // SAFETY: the row is `room`, and the box that `elements` has is around the piece.
            unsafe { row.copy(Direction::Read, &stored, from.size(), conversion) }?;
        }
        buffers::give_back(elements);
        Ok(())
    }
}
