//! How a request is cut into pieces, and the order in which they are handed out.

use std::ops::RangeInclusive;

use crate::config::Settings;
use crate::process::page_size;
use crate::staging::{BufferPool, Ring};
use crate::storage::{Direction, Piece};

/// A range's pieces, one for each task. Each is computed from its index, and takes no memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PiecePlan {
    pub whole: Piece,
    /// The offset from which piece boundaries are counted.
    origin: u64,
    piece_size: u64,
    pub count: u64,
    /// How many threads can work on the pieces at once.
    pub threads: usize,
    /// How many sequential runs advance side by side.
    lanes: u64,
}

/// The length of one lane's run. Readahead needs long runs to keep a disk busy.
const LANE_BYTES: u64 = 64 << 20;

/// Below this, handing a piece to another thread costs more than it saves.
pub(crate) const MIN_SHARED_TASK: usize = 256 << 10;

impl PiecePlan {
    /// Cuts a range into pieces of at most `largest` bytes, and into enough of them for `threads`.
    pub fn new(whole: Piece, largest: usize, threads: usize) -> Self {
        // A second piece for each thread lets its first copy overlap a read.
        let share = (whole.size / (2 * threads)).next_power_of_two();
        Self::in_pieces_of(whole, share.max(MIN_SHARED_TASK).min(largest), threads)
    }

    /// As [`Self::new`], with pieces that are each worth an HTTP request.
    pub fn for_server(whole: Piece, largest: usize, threads: usize) -> Self {
        let share = (whole.size / threads).next_power_of_two();
        Self::in_pieces_of(whole, share.max(1 << 20).min(largest), threads)
    }

    /// Returns a plan with the whole range as its only piece.
    pub fn undivided(whole: Piece) -> Self {
        let (origin, piece_size) = (whole.offset, whole.size as u64);
        Self { whole, origin, piece_size, count: 1, threads: 1, lanes: 1 }
    }

    /// Cuts a range into pieces of `largest` bytes, rounded down to whole pages.
    pub fn in_pieces_of(whole: Piece, largest: usize, threads: usize) -> Self {
        let mut piece_size = largest as u64;
        let mut origin = whole.offset;
        let page = page_size() as u64;
        if piece_size >= page {
            // Boundaries on pages leave direct I/O no partial page but the first and the last.
            piece_size -= piece_size % page;
            origin -= origin % page;
        }
        let count = if whole.size == 0 { 0 } else { (whole.end() - origin).div_ceil(piece_size) };
        Self { whole, origin, piece_size, count, threads: threads.min(count as usize), lanes: 1 }
    }

    /// Takes turns among several sequential runs, if the request is long enough to gain by it.
    pub fn in_lanes(self) -> Self {
        let lanes = (self.whole.size as u64 / (LANE_BYTES / 4)).min(self.threads as u64).max(1);
        Self { lanes, ..self }
    }

    /// Returns the piece of the task with this index.
    pub fn piece(&self, index: u64) -> Piece {
        let start = self.origin + self.position(index) * self.piece_size;
        let offset = start.max(self.whole.offset);
        let piece = self.whole.after((offset - self.whole.offset) as usize);
        piece.first((start + self.piece_size - offset) as usize)
    }

    /// Returns the lowest offset among the pieces from `index` on.
    pub fn lowest_offset_from(&self, index: u64) -> u64 {
        let next_of_each_lane = index..self.count.min(index + self.lanes);
        next_of_each_lane.map(|index| self.piece(index).offset).min().unwrap_or(self.whole.end())
    }

    /// Returns a task's place in file order. Lanes share one band of the file at a time.
    fn position(&self, index: u64) -> u64 {
        if self.lanes == 1 {
            return index;
        }
        let band_size = self.lanes * LANE_BYTES.div_ceil(self.piece_size);
        let (band, within) = (index - index % band_size, index % band_size);
        let run = band_size.min(self.count - band) / self.lanes;
        if within >= run * self.lanes {
            return index;
        }
        band + within % self.lanes * run + within / self.lanes
    }
}

/// The sizes of reads whose threads can share bounce buffers.
pub(crate) const MIDDLE_SIZED: RangeInclusive<usize> = MIN_SHARED_TASK..=64 << 20;

/// The most bytes in one task.
#[derive(Clone, Copy)]
pub(crate) struct TaskSizes {
    /// The limit for a part of one long range.
    contiguous: usize,
    /// The limit for many short ranges, which share a bounce buffer with their table.
    pub packed: usize,
    /// Whether so many threads read the page cache that their buffers crowd the shared cache.
    crowds_cache: bool,
}

impl TaskSizes {
    /// Works out the limits from the sizes of the bounce buffers.
    pub fn of(settings: &Settings, direction: Direction, on_stream: bool) -> Self {
        let buffer = BufferPool::buffer_size(settings);
        // One direct write takes both of a thread's buffers.
        let buffers = if direction == Direction::Write && settings.direct_write { 2 } else { 1 };
        let [contiguous, packed] = if on_stream {
            [Ring::piece_size(settings); 2]
        } else {
            [buffers * buffer, buffer / 2]
        };
        let reads_cache =
            direction == Direction::Read && !(settings.direct_read || settings.is_remote);
        Self {
            contiguous: contiguous.min(settings.task_size),
            packed: packed.min(settings.task_size),
            crowds_cache: reads_cache && settings.can_saturate_link(),
        }
    }

    /// Returns the limit for a part of one long range, in a request of `bytes` bytes.
    pub fn contiguous(&self, bytes: usize) -> usize {
        self.contiguous.min(self.cache_limit(bytes))
    }

    /// Returns the limit that keeps the threads' buffers in the shared cache.
    pub fn cache_limit(&self, bytes: usize) -> usize {
        // A shorter request hardly reuses a buffer, and more tasks would have it pin more of them.
        if self.crowds_cache && bytes > *MIDDLE_SIZED.end() { 1 << 20 } else { usize::MAX }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_tile_the_request_exactly_and_know_their_floor() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..400 {
            let bits = random.u32(0..33);
            let size = random.usize(..1 << bits);
            let whole =
                Piece { offset: random.u64(..1 << 40), address: random.usize(..1 << 40), size };
            let (largest, threads) = (random.usize(size / 3000 + 1..8 << 20), random.usize(1..40));
            let plan = PiecePlan::new(whole, largest, threads).in_lanes();

            let mut pieces: Vec<Piece> = (0..plan.count).map(|index| plan.piece(index)).collect();
            let mut floor = whole.end();
            for (index, piece) in pieces.iter().enumerate().rev() {
                floor = floor.min(piece.offset);
                assert_eq!(plan.lowest_offset_from(index as u64), floor, "{plan:?}");
            }
            pieces.sort_by_key(|piece| piece.offset);
            let mut rest = whole;
            for piece in pieces {
                assert!((1..=largest).contains(&piece.size), "{plan:?}");
                assert_eq!(piece, rest.first(piece.size), "{plan:?}");
                rest = rest.after(piece.size);
            }
            assert_eq!(rest.size, 0, "{plan:?}");
        }
    }

    #[test]
    fn a_middle_sized_request_has_a_piece_for_each_thread() {
        let plan = |size| PiecePlan::new(Piece { offset: 0, address: 0, size }, 2 << 20, 16);
        assert_eq!(plan(64 << 10).count, 1);
        assert!(plan(4 << 20).count >= 16);
    }
}
