//! Rewriting chunks and shards with the application's elements.

use std::sync::Arc;

use super::pass::{Contents, Pass};
use super::runner::Runner;
use super::state::Place;
use crate::array::dataset::Gather;
use crate::array::region::{Placement, Region};
use crate::error::Result;
use crate::storage::{MemoryStore, Store};

/// The new elements of one part. The selections' memory is lent to it.
struct NewElements<'a> {
    runner: &'a Runner<'a>,
    pass: &'a Pass,
    place: &'a Place,
    contents: Contents,
}

impl Runner<'_> {
    /// Runs tasks that rewrite shards, and records any failure in the request.
    ///
    /// # Safety
    /// The selections' memory is lent to this call.
    pub unsafe fn store(&self, tasks: impl Iterator<Item = u64>) {
        for task in tasks {
            let number = self.work.plan.pass_of(task);
            let pass = &self.work.plan.passes[number];
            for visit in pass.visits_of(task, |_| {}) {
                let place = &self.work.place_of(number, &visit.part);
                let elements = NewElements { runner: self, pass, place, contents: visit.contents };
                self.or_fail(
                    || place.clone(),
                    || self.accesses[number].store(&visit.part, &elements),
                );
            }
        }
    }
}

impl NewElements<'_> {
    /// Copies pieces, each with the number of its selection, to their places in `into`.
    fn copy_pieces(
        &self,
        pieces: impl Iterator<Item = (usize, Region, Placement)>,
        into: &mut [u8],
    ) -> Result<()> {
        let (runner, size) = (self.runner, self.pass.source.grid().element.size());
        let address = into.as_mut_ptr() as usize;
        // SAFETY: the stores end with this call, for which `into` is borrowed.
        let lent = || unsafe { MemoryStore::borrowed(address, into.len()) };
        let store = Arc::new(Store::Memory(lent()));
        let segments = pieces.filter_map(|(selection, piece, stored)| {
            let place = || Place { selection, ..self.place.clone() };
            if runner.work.plan.selections[selection].location.kind.is_on_device() {
                return Some(runner.table.enter(place(), &piece, store.clone(), &stored));
            }
            // SAFETY: the selection's memory is lent, and the piece lies within `into`.
            runner
                .or_fail(place, || unsafe {
                    runner.copy_on_host(selection, &piece, size, &lent(), stored)
                })
                .and(None)
        });
        runner.work.status()?;
        // SAFETY: the selections' memory is lent, and nothing uses `into` after this returns.
        unsafe {
            runner.transfer.move_segments(&runner.table, std::iter::once(segments.flatten()))
        };
        runner.work.status()
    }
}

impl Gather for NewElements<'_> {
    fn has_gaps(&self) -> bool {
        matches!(self.contents, Contents::Pieces(_))
    }

    fn touches(&self, chunk: &[u64]) -> bool {
        !self.has_gaps() || self.pass.table().cell_of(chunk).is_some()
    }

    fn copy(
        &self,
        chunk: &[u64],
        region: &Region,
        into: &mut [u8],
        stored: Placement,
    ) -> Result<()> {
        if let Contents::Whole(selection) = self.contents {
            return self.copy_pieces(std::iter::once((selection, region.clone(), stored)), into);
        }
        let (table, grid) = (self.pass.table(), self.pass.source.grid());
        assert_eq!(into.len() as u64, grid.chunk_bytes);
        let pieces =
            table.cell_of(chunk).into_iter().flat_map(|cell| table.pieces(cell, &grid.chunk_shape));
        let placed = |(selection, piece): (usize, Region)| {
            let stored = piece.placement(0, &grid.strides);
            (selection, piece, stored)
        };
        self.copy_pieces(pieces.map(placed), into)
    }
}
