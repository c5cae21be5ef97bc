//! One thread's share of the tasks whose chunks the GPU decodes.
//!
//! The thread sends stored bytes for as long as the GPU has room. Otherwise it waits, or
//! decodes a chunk itself if enough other threads are waiting or the GPU is slow.

use std::collections::VecDeque;
use std::ops::Range;

use super::device::{Candidate, Room, pieces_of};
use super::load::Located;
use super::pass::Visit;
use super::runner::Runner;
use super::segments::SegmentTable;
use super::state::{ArrayWork, Offload};
use crate::array::buffers;
use crate::array::dataset::{ChunkAccess, FoundChunk};
use crate::process::without_signals;
use crate::storage::Piece;

/// A chunk, with the number of its pass.
type PassChunk = (usize, Visit, Located);

impl Runner<'_> {
    /// Runs tasks of passes that the GPU decodes. Their last chunks may still be there on return.
    ///
    /// # Safety
    /// The selections' memory is lent to the request.
    pub unsafe fn offload(&self, offload: &Offload, tasks: impl Iterator<Item = u64>) {
        let (queue, table) = (&offload.queue, SegmentTable::new(self.work, &offload.transfer));
        let (mut tasks, mut has_tasks) = (tasks.fuse(), true);
        let (mut waiting, mut for_host) = (VecDeque::<(Candidate, PassChunk)>::new(), Vec::new());
        while !self.work.has_failed() && (!waiting.is_empty() || (has_tasks && !queue.is_off())) {
            let mut room = Room::Now;
            let send_some = || {
                if room != Room::Now || !for_host.is_empty() || queue.returned() > 0 {
                    return None;
                }
                if waiting.is_empty() {
                    let task = tasks.next();
                    has_tasks = task.is_some();
                    let (pass, located) = self.locate_all(task?);
                    for (located, visit) in located {
                        match self.candidate(offload, task?, pass, &visit, &located) {
                            Some(candidate) => {
                                waiting.push_back((candidate, (pass, visit, located)))
                            }
                            None => for_host.push((pass, visit, located)),
                        }
                    }
                }
                let places;
                (places, room) = queue.admit(
                    waiting.iter().map(|(it, (pass, visit, _))| (it, (*pass, visit.clone()))),
                );
                let admitted = waiting.drain(..places.len()).zip(places);
                let segment =
                    |((_, (pass, visit, located)), (batch, address)): ((_, PassChunk), _)| {
                        let (store, Range { start, end }) = located.into_stored();
                        let piece = Piece { offset: start, address, size: (end - start) as usize };
                        table.enter_stored(
                            self.work.place_of(pass, &visit.part),
                            store,
                            piece,
                            queue.context,
                            batch,
                        )
                    };
                Some(Vec::from_iter(admitted.map(segment)).into_iter())
            };
            // SAFETY: each segment's memory is its chunk's own, until its batch knows that it has arrived.
            unsafe { offload.transfer.move_segments(&table, std::iter::from_fn(send_some)) };

            let turn = (room == Room::Soon && for_host.is_empty())
                .then(|| queue.wait_for_room(&waiting[0].0, || self.work.has_failed()))
                .flatten();
            let taken = if room == Room::No { waiting.len() } else { turn.iter().len() };
            for_host.extend(waiting.drain(..taken).map(|(_, chunk)| chunk));
            // SAFETY: the caller's promise.
            unsafe {
                self.run_on_host(std::mem::take(&mut for_host));
                self.decode_returned(offload);
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.run(tasks) }
    }

    /// Describes a chunk to the GPU, unless the host must decode it.
    fn candidate(
        &self,
        offload: &Offload,
        task: u64,
        number: usize,
        visit: &Visit,
        located: &Located,
    ) -> Option<Candidate> {
        let (queue, pass) = (&offload.queue, &self.work.plan.passes[number]);
        let kind = queue.plan.kind_of_pass[number]?;
        let outer_checksums = queue.plan.kinds[kind].recipe.outer_checksums as usize;
        let stored_size = located.stored_size().filter(|&size| size > outer_checksums)?;
        if self.loader(number).caches(visit) && !queue.plan.is_forced {
            return None;
        }
        let mut placed_size = 0;
        let regions = pass.pieces(visit).map(|(selection, region)| {
            let selection = &self.work.plan.selections[selection];
            placed_size += region.elements() as usize * selection.element_size;
            (selection.location.device_context() == Some(queue.context)).then_some(region)
        });
        let pieces = pieces_of(&queue.plan.kinds[kind], pass.source.grid(), regions)?;
        Some(Candidate { kind, task, stored_size, pieces, placed_size })
    }

    /// Decodes chunks of this runner's route on the host, and moves their elements.
    unsafe fn run_on_host(&self, chunks: Vec<PassChunk>) {
        // SAFETY: the promise made to `offload`.
        unsafe {
            let segments = chunks
                .into_iter()
                .filter_map(|(pass, visit, located)| self.segments_in(pass, visit, located));
            self.transfer.move_segments(&self.table, std::iter::once(segments.flatten()));
        }
    }

    /// Decodes the chunks that the GPU has declined or not got to, which may be of any route.
    unsafe fn decode_returned(&self, offload: &Offload) {
        while !self.work.has_failed()
            && let Some(((pass, visit), bytes)) = offload.queue.take_returned()
            && let Some(bytes) = self.or_fail(|| self.work.place_of(pass, &visit.part), || bytes)
        {
            let runner = Runner::new(self.work, self.work.plan.passes[pass].route, self.accesses);
            // SAFETY: the promise made to `offload`.
            unsafe {
                runner.run_on_host(vec![(
                    pass,
                    visit,
                    Located::Found(FoundChunk::fetched(Some(bytes))),
                )])
            };
        }
    }
}

/// Waits for the GPU, after all other threads have left the request.
///
/// # Safety
/// As for [`Runner::offload`].
pub(crate) unsafe fn finish(
    work: &ArrayWork,
    offload: &Offload,
    accesses: &[Box<dyn ChunkAccess>],
) {
    let decode = || {
        let runner = Runner::new(work, 0, accesses);
        // SAFETY: the caller's promise.
        buffers::with_reuse(|| unsafe { runner.decode_returned(offload) })
    };
    while !work.has_failed() && offload.queue.wait_for_batches() {
        // Chunks seldom come back, so no worker is kept waiting for that.
        std::thread::scope(|scope| {
            for _ in 1..offload.queue.returned().min(work.plan.threads) {
                let _ = without_signals(|| std::thread::Builder::new().spawn_scoped(scope, decode));
            }
            decode();
        });
    }
}
