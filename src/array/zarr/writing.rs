//! Replacing the file of one chunk or shard.

use super::array::{File, ZarrVisit};
use super::shard::Sharding;
use crate::array::buffers;
use crate::array::codec::check_size;
use crate::array::cut::Part;
use crate::array::dataset::Gather;
use crate::array::description::{Shape, unravel};
use crate::array::replacement::{Attempts, Base, Replacement};
use crate::array::turn::Turn;
use crate::array::window::Window;
use crate::error::{Cause, Result};
use std::ops::Range;

impl ZarrVisit {
    /// False if another write has replaced the file meanwhile, and this one must start again.
    pub fn try_store(&self, part: &Part, gather: &Gather, attempts: &mut Attempts) -> Result<bool> {
        let (grid, place) = (&self.array.grid, self.place_of(&part.chunk));
        let keeps_old = !grid.is_covered(&part.chunk, &grid.shard_shape, &part.region);
        let turn = Turn::take(place.shown(), keeps_old);
        let old = match keeps_old.then(|| self.open(&part.chunk)).transpose() {
            Err(error) if error.cause == Cause::Changed => return Ok(false),
            old => old?.flatten(),
        };
        let base = if keeps_old {
            old.as_ref().map_or(Base::Nothing, |old| Base::Version(&old.store))
        } else {
            Base::Anything
        };
        attempts.run(base, || {
            let mut new = Replacement::begin(&place, base)?;
            self.build(part, old.as_ref(), &mut new, gather).and_then(|()| new.seal())?;
            // The sealed file is in the array's folder, and moves away with that from now on.
            place.local().map(|_| self.check_is_same()).transpose()?;
            turn.commit(|| new.publish())
        })
    }

    fn build(
        &self,
        part: &Part,
        old: Option<&File>,
        new: &mut Replacement,
        gather: &Gather,
    ) -> Result<()> {
        let (grid, mut window) = (&self.array.grid, Window::default());
        let mut read = |old: &File, range: Range<u64>| {
            grid.codecs.check_stored(range.end - range.start, grid.chunk_bytes)?;
            let mut bytes = buffers::take((range.end - range.start) as usize)?;
            let count = window.read_into(&old.store, range.start, &mut bytes)?;
            check_size(count as u64, bytes.len() as u64).map(|()| bytes)
        };
        let Some(sharding) = &self.array.sharding else {
            let chunk = grid.compose(
                &part.region,
                old.map(|old| read(old, 0..old.size)).transpose()?,
                gather,
            )?;
            return new.append(&chunk).map(|()| buffers::give_back(chunk));
        };
        let chunk = |number| {
            let inner = unravel(number, &sharding.counts);
            let region = part.region.in_cell(&inner, &grid.chunk_shape);
            let cell = cell_of(sharding, &part.chunk, &inner);
            let kept = old.filter(|_| {
                !region.as_ref().is_some_and(|it| grid.is_covered(&cell, &grid.chunk_shape, it))
            });
            let range = kept
                .and_then(|old| old.index.as_ref()?.range_of(number).transpose())
                .transpose()?;
            let stored = kept.zip(range).map(|(old, range)| read(old, range)).transpose()?;
            match region {
                Some(region) => grid.compose(&region, stored, gather).map(Some),
                None => Ok(stored),
            }
        };
        if sharding.is_index_at_start {
            new.reserve_head(sharding.index_size() as usize)?;
        }
        let index = sharding.build(chunk, |bytes| new.append(bytes))?;
        if sharding.is_index_at_start { new.set_head(&index) } else { new.append(&index) }
    }
}

fn cell_of(sharding: &Sharding, shard: &[u64], inner: &[u64]) -> Shape {
    shard
        .iter()
        .zip(&sharding.counts)
        .zip(inner)
        .map(|((at, count), inner)| at * count + inner)
        .collect()
}
