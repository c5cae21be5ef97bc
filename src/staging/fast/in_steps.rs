//! The I/O of a request that goes on a stream in steps, straight to or from its ring.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::cache;
use crate::error::{Error, Kind, Result, catch_panic};
use crate::staging::copy::steps::Steps;
use crate::staging::file_io;
use crate::staging::segment::{Segment, SegmentOwner};
use crate::staging::transfer::Transfer;
use crate::storage::{Direction, ShortTransfer, Store};

/// A request that can go in steps.
pub(crate) trait StepOwner: SegmentOwner {
    /// Returns the segments for some positions of the packing, as host memory whose addresses are those positions.
    fn segments_at(&self, positions: Range<usize>) -> Vec<Segment>;

    /// Returns whether each segment has the pages around it to itself.
    fn owns_pages(&self) -> bool;

    /// Gives an item that has stopped an error, unless it has one.
    fn fail_unless_failed(&self, item: u32, cause: Error);
}

/// One request's I/O in its steps.
pub(crate) struct StepIo<'a> {
    pub transfer: &'a Transfer,
    pub steps: &'a Steps,
    pub owner: &'a dyn StepOwner,
}

impl StepIo<'_> {
    /// Reads or writes some positions. This must be done for all of them, even after a failure.
    ///
    /// # Safety
    /// No other call has these positions, calls for all earlier ones have begun, and the stream has got to the
    /// request.
    pub unsafe fn run(&self, positions: Range<usize>) {
        let Self { transfer, steps, owner } = *self;
        for part in steps.layout.parts(positions) {
            let (mut segments, slot) =
                (owner.segments_at(part.clone()), steps.address_of(part.start));
            segments
                .iter_mut()
                .for_each(|it| it.piece.address = slot + it.piece.address - part.start);
            let has_slot = steps.wait_for_slot(part.start);
            // SAFETY: this part of the ring is this call's alone.
            let moved = has_slot.clone().and_then(|()| unsafe { self.move_all(owner, &segments) });
            if let Err(cause) = moved {
                segments
                    .iter()
                    .for_each(|it| owner.stop_at(it.item, it.position, Some(cause.clone())));
            }
            if transfer.direction == Direction::Read && has_slot.is_ok() {
                // SAFETY: as above.
                unsafe { self.fill_unread(&segments, |address| part.start + (address - slot)) };
                // In a longer read, the next parts do this sooner.
                if steps.layout.end <= 17 << 20 {
                    cache::evict(slot, part.len());
                }
            }
            steps.finish(part).inspect(|&size| transfer.direction_stats().copies.add(size));
        }
    }

    /// Notes that no task will have the positions from this one on.
    pub fn skip_from(&self, position: usize) {
        self.steps.skipped_from.fetch_min(position, Relaxed);
    }

    /// Ends the steps, after the last call of [`Self::run`], and waits for their copies.
    pub fn close(&self) -> Result<()> {
        // SAFETY: no task has had these positions. A request with steps ends only once its stream has got to it.
        unsafe { self.run(self.steps.skipped_from.load(Relaxed)..self.steps.layout.end) };
        self.steps.wait_for_end()
    }

    unsafe fn move_all(&self, owner: &dyn SegmentOwner, segments: &[Segment]) -> Result<()> {
        let transfer = self.transfer;
        // A panic must not leave the stream waiting.
        catch_panic(|| {
            // A single row needs no pack, whose size would limit that of the I/O.
            if let [only @ Segment { rows: 1, piece, .. }] = *segments
                && only.position < owner.limit(only.item)
                && piece.size >= transfer.min_direct_size
                && let storage = owner.storage(only.source)?
                && let access = transfer.on(&**storage)
                && !file_io::needs_staging(access, piece)
            {
                // SAFETY: the callers have the segments' memory.
                let moved = unsafe {
                    match transfer.direction == Direction::Read && self.owner.owns_pages() {
                        true => file_io::fill_buffer(access, piece),
                        false => file_io::move_in_place(access, piece),
                    }
                };
                let count = ShortTransfer::count_of(&moved, piece);
                if let Err(short) = moved {
                    owner.stop_at(only.item, only.position + count as u64, short.error);
                }
                transfer.direction_stats().bounce.bytes.add(count);
                owner.finish_segments(segments, count);
            } else {
                // SAFETY: as above.
                unsafe { transfer.move_segments(owner, [segments.iter().copied()].into_iter()) };
            }
            Ok(())
        })
    }

    /// The copies of bytes that were not read cannot be taken back. So this gives them the bytes that the buffer
    /// has already. If the driver stalls, it gives them the file's after all, or else zeros.
    unsafe fn fill_unread(&self, segments: &[Segment], position_of: impl Fn(usize) -> usize) {
        let unread = |segment: &Segment| {
            let read = self.owner.limit(segment.item).saturating_sub(segment.position) as usize;
            let start = segment.piece.address;
            (read < segment.bytes()).then(|| (*segment, start + read..start + segment.bytes()))
        };
        let holes = Vec::from_iter(segments.iter().filter_map(unread));
        if holes.is_empty() {
            return;
        }
        // SAFETY: the caller has the segments' memory.
        let memory = |hole: &Range<usize>| unsafe {
            std::slice::from_raw_parts_mut(hole.start as *mut u8, hole.len())
        };
        let runs = Vec::from_iter(
            (holes.chunk_by(|(_, one), (_, next)| one.end == next.start))
                .map(|run| run[0].1.start..run[run.len() - 1].1.end),
        );
        let positions = runs.iter().map(|run| position_of(run.start)..position_of(run.end));
        if let Some(fetched) = self.steps.fetch(positions.collect()) {
            return runs.iter().zip(fetched).for_each(|(run, it)| memory(run).copy_from_slice(&it));
        }
        for (segment, hole) in holes {
            memory(&hole).fill(0);
            let again = ReadAgain { owner: self.owner, is_short: false.into() };
            // SAFETY: as above.
            if unsafe { self.move_all(&again, &[segment]) }.is_err() || again.is_short.into_inner()
            {
                let problem = "the file has become shorter since the call, and the rest of the buffer has zeros";
                self.owner.fail_unless_failed(segment.item, Error::new(Kind::Io, problem));
            }
        }
    }
}

/// Owns segments that are read although their request has stopped.
struct ReadAgain<'a> {
    owner: &'a dyn StepOwner,
    is_short: AtomicBool,
}

impl SegmentOwner for ReadAgain<'_> {
    fn storage(&self, source: u32) -> Result<Arc<Store>> {
        self.owner.storage(source)
    }

    fn limit(&self, _: u32) -> u64 {
        u64::MAX
    }

    fn stop_at(&self, _: u32, _: u64, _: Option<Error>) {
        self.is_short.store(true, Relaxed);
    }
}
