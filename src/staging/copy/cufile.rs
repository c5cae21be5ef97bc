//! Moving segments through cuFile: several as a batch, and one, or what a batch left, by itself.

use std::sync::Arc;

use crate::cuda::cufile::CuFileHandle;
use crate::cuda::cufile::batch::{BatchEntry, CuFileBatch};
use crate::error::Result;
use crate::staging::segment::{Segment, SegmentOwner};
use crate::staging::transfer::Transfer;
use crate::storage::{Direction, MoveResult, Piece, ShortTransfer, transfer_fully};

/// One thread's segments that are waiting to go through cuFile.
pub(crate) struct CuFileQueue<'a> {
    transfer: &'a Transfer,
    owner: &'a dyn SegmentOwner,
    /// Single rows, all of one CUDA context.
    waiting: Vec<(Arc<CuFileHandle>, Segment)>,
    batch: Option<CuFileBatch>,
}

impl<'a> CuFileQueue<'a> {
    /// Makes an empty queue.
    pub fn new(transfer: &'a Transfer, owner: &'a dyn SegmentOwner) -> Self {
        Self { transfer, owner, waiting: Vec::new(), batch: None }
    }

    /// Queues a segment's runs, and flushes the queue whenever it is full.
    ///
    /// # Safety
    /// The segment is in device memory that stays valid until [`Self::flush`] has returned.
    pub unsafe fn add(&mut self, handle: Arc<CuFileHandle>, segment: Segment) {
        for segment in segment.runs() {
            let is_foreign =
                self.waiting.first().is_some_and(|(_, first)| first.context != segment.context);
            if is_foreign || self.waiting.len() == CuFileBatch::CAPACITY {
                self.flush();
            }
            self.waiting.push((handle.clone(), segment));
        }
    }

    /// Moves and settles the waiting segments.
    pub fn flush(&mut self) {
        let Some(context) = self.waiting.first().and_then(|row| row.1.context) else { return };
        let waiting = std::mem::take(&mut self.waiting);
        let entered = context.enter();
        let is_batch = entered.is_ok() && waiting.len() > 1;
        let batched = if is_batch { self.run_batch(&waiting) } else { Vec::new() };
        for (index, (handle, segment)) in waiting.into_iter().enumerate() {
            let count = batched.get(index).map_or(0, |&count| count.min(segment.bytes()));
            let moved = match &entered {
                Ok(_) => self.run_alone(&handle, &segment, count).map_err(|it| it.after(count)),
                Err(error) => Err(error.clone().into()),
            };
            let count = ShortTransfer::count_of(&moved, segment.piece);
            if let Err(short) = moved {
                self.owner.stop_at(segment.item, segment.position + count as u64, short.error);
            }
            self.transfer.direction_stats().cufile.bytes.add(count);
            // The handle must not outlive its file.
            drop(handle);
            self.owner.release_storage(&[segment]);
            self.owner.finish_segments(&[segment], count);
        }
    }

    /// Returns where I/O must stop. Asked for more than the file has, cuFile overwrites the buffer.
    fn end_of(&self, source: u32) -> Result<u64> {
        match self.transfer.direction {
            Direction::Read => self.owner.storage(source)?.size(),
            Direction::Write => Ok(u64::MAX),
        }
    }

    /// Returns each segment's count, or nothing if cuFile refuses the batch for one bad entry.
    fn run_batch(&mut self, waiting: &[(Arc<CuFileHandle>, Segment)]) -> Vec<usize> {
        let mut entries = Vec::new();
        let mut positions = Vec::new();
        for run in waiting.chunk_by(|(_, segment), (_, next)| segment.source == next.source) {
            let end = self.end_of(run[0].1.source).unwrap_or(0);
            for (file, segment) in run {
                let Piece { offset, address, size } = segment.piece;
                let fits = size > 0 && segment.piece.end() <= end;
                positions.push(fits.then_some(entries.len()));
                entries.extend(fits.then(|| BatchEntry { file, address, size, offset }));
            }
        }
        let mut run = || -> Result<Vec<usize>> {
            let mut batch = self.batch.take().map_or_else(CuFileBatch::new, Ok)?;
            // SAFETY: `add`'s caller keeps the memory valid.
            let counts =
                unsafe { batch.run(self.transfer.direction == Direction::Read, &entries) }?;
            self.batch = Some(batch);
            Ok(counts)
        };
        match (!entries.is_empty()).then(&mut run) {
            Some(Ok(counts)) => positions.iter().map(|at| at.map_or(0, |at| counts[at])).collect(),
            Some(Err(error)) => {
                log::debug!("a cuFile batch goes one by one: {error}");
                Vec::new()
            }
            None => Vec::new(),
        }
    }

    fn run_alone(&self, file: &CuFileHandle, segment: &Segment, done: usize) -> MoveResult {
        let direction = self.transfer.direction;
        // SAFETY: `add`'s caller keeps the memory valid.
        transfer_fully(
            direction,
            segment.piece.after(done),
            |Piece { offset, address, size }| unsafe {
                let left = self.end_of(segment.source)?.saturating_sub(offset);
                match (direction, left.min(size as u64)) {
                    (Direction::Write, _) => file.write(address, size, offset),
                    (Direction::Read, 0) => Ok(0),
                    (Direction::Read, readable) => file.read(address, readable as usize, offset),
                }
            },
        )
    }
}
