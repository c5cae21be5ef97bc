//! Describing a region of a decoded chunk to the kernel that places it.

use smallvec::SmallVec;

use super::choice::Kind;
use crate::array::dataset::Grid;
use crate::array::region::Region;
use crate::cuda::decode::Piece;

/// The most pieces of one chunk. The host is as quick with a chunk that has more.
const MAX_PIECES: usize = 512;

/// Returns the pieces for a chunk's regions, or None if the host must copy them.
pub(crate) fn pieces_of(
    kind: &Kind,
    grid: &Grid,
    regions: impl Iterator<Item = Option<Region>>,
) -> Option<Vec<Piece>> {
    let mut pieces = Vec::new();
    for region in regions {
        add_region(kind, grid, &region?, &mut pieces)?;
    }
    (!pieces.is_empty()).then_some(pieces)
}

fn add_region(kind: &Kind, grid: &Grid, region: &Region, pieces: &mut Vec<Piece>) -> Option<()> {
    let conversion = kind.conversion.as_ref();
    let runs = region.runs(&region.placement(0, &grid.strides), grid.element.size(), conversion);
    let real = |scaled: isize| conversion.map_or(scaled, |it| it.unscaled(scaled));
    let start = u64::from(kind.recipe.final_offset());
    let strides =
        runs.dimensions().iter().fold(0, |bits, it| bits | it.file_stride | it.memory_stride);
    let bits = strides as u64 | start | runs.run.offset | (runs.run.address | runs.run.size) as u64;
    let widest = 1 << bits.trailing_zeros().min(4);
    let unit = conversion.map_or(widest, |it| it.from_size.into());
    if unit > widest {
        return None;
    }

    // Each has its count, and its strides in the chunk and in memory.
    let along_run = ((runs.run.size / unit) as u32, unit as u32, real(unit as isize));
    let outer = runs.dimensions().iter();
    let outer =
        outer.map(|it| (it.count as u32, it.file_stride as u32, real(it.memory_stride as isize)));
    let dimensions: SmallVec<[_; 8]> =
        std::iter::once(along_run).chain(outer).filter(|&(count, ..)| count > 1).collect();
    let (inner, outer) = dimensions.split_at(dimensions.len().min(Piece::RANK));
    let mut first = Piece {
        address: real(runs.run.address as isize) as usize,
        offset: runs.run.offset as u32,
        counts: [1; Piece::RANK],
        unit: unit as u32,
        units: inner.iter().map(|&(count, ..)| count).product(),
        ..Piece::default()
    };
    for (at, &dimension) in inner.iter().enumerate() {
        (first.counts[at], first.from_strides[at], first.to_strides[at]) = dimension;
    }
    let count: u32 = outer.iter().map(|&(count, ..)| count).product();
    if pieces.len() + count as usize > MAX_PIECES {
        return None;
    }
    pieces.extend((0..count).map(|mut rest| {
        let mut piece = first;
        for &(count, from_stride, to_stride) in outer {
            piece.offset += rest % count * from_stride;
            piece.address = piece.address.wrapping_add_signed((rest % count) as isize * to_stride);
            rest /= count;
        }
        piece
    }));
    Some(())
}
