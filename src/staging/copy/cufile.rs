//! Moving segments through cuFile: several as a batch, and one, or what a batch left, by itself.

use std::sync::Arc;

use crate::cuda::cufile::Handle;
use crate::cuda::cufile::batch::{Batch, Entry};
use crate::error::Result;
use crate::staging::segment::{Segment, SegmentOwner};
use crate::staging::transfer::Transfer;
use crate::storage::{Direction, MoveResult, Piece, ShortTransfer, repeat};

pub struct CuFileQueue<'a> {
    transfer: &'a Transfer,
    items: &'a dyn SegmentOwner,
    /// SingleWork rows, of one CUDA context.
    waiting: Vec<(Arc<Handle>, Segment)>,
    batch: Option<Batch>,
}

impl<'a> CuFileQueue<'a> {
    pub fn new(transfer: &'a Transfer, items: &'a dyn SegmentOwner) -> Self {
        Self { transfer, items, waiting: Vec::new(), batch: None }
    }

    /// # Safety
    /// The segment's memory is device memory, and is lent until [`Self::flush`] has returned.
    pub unsafe fn add(&mut self, handle: Arc<Handle>, segment: Segment) {
        for segment in segment.runs() {
            let is_foreign =
                self.waiting.first().is_some_and(|(_, first)| first.context != segment.context);
            if is_foreign || self.waiting.len() == Batch::CAPACITY {
                self.flush();
            }
            self.waiting.push((handle.clone(), segment));
        }
    }

    pub fn flush(&mut self) {
        let Some(context) = self.waiting.first().and_then(|(_, segment)| segment.context) else {
            return;
        };
        let waiting = std::mem::take(&mut self.waiting);
        let entered = context.enter();
        let batched = if entered.is_ok() && waiting.len() > 1 {
            self.run_batch(&waiting)
        } else {
            Vec::new()
        };
        for (index, (handle, segment)) in waiting.into_iter().enumerate() {
            let count = batched.get(index).map_or(0, |&count| count.min(segment.bytes()));
            let moved = match &entered {
                Ok(_) => {
                    self.run_alone(&handle, &segment, count).map_err(|short| short.after(count))
                }
                Err(error) => Err(error.clone().into()),
            };
            let count = ShortTransfer::count_of(&moved, segment.piece);
            if let Err(short) = moved {
                self.items.stop_at(segment.item, segment.position + count as u64, short.error);
            }
            self.transfer.flow().cufile.bytes.add(count);
            // It must not outlive its file.
            drop(handle);
            self.items.leave_storage(&[segment]);
            self.items.settle(&[segment], count);
        }
    }

    /// Asked for more than the file has, cuFile overwrites the buffer past its count.
    fn end_of(&self, source: u32) -> Result<u64> {
        match self.transfer.direction {
            Direction::Read => self.items.storage(source)?.size(),
            Direction::Write => Ok(u64::MAX),
        }
    }

    /// The counts of the segments, or of none. cuFile refuses a whole batch for one bad entry.
    fn run_batch(&mut self, waiting: &[(Arc<Handle>, Segment)]) -> Vec<usize> {
        let mut entries = Vec::new();
        let mut positions = Vec::new();
        for run in waiting.chunk_by(|(_, segment), (_, next)| segment.source == next.source) {
            let end = self.end_of(run[0].1.source).unwrap_or(0);
            for (file, Segment { piece: piece @ Piece { offset, address, size }, .. }) in run {
                let fits = *size > 0 && piece.end() <= end;
                positions.push(fits.then_some(entries.len()));
                entries.extend(fits.then(|| Entry {
                    file,
                    address: *address,
                    size: *size,
                    offset: *offset,
                }));
            }
        }
        let mut run = || -> Result<Vec<usize>> {
            let mut batch = self.batch.take().map_or_else(Batch::new, Ok)?;
            // SAFETY: the promise made to `add`.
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

    fn run_alone(&self, file: &Handle, segment: &Segment, done: usize) -> MoveResult {
        let direction = self.transfer.direction;
        // SAFETY: the promise made to `add`.
        repeat(direction, segment.piece.after(done), |Piece { offset, address, size }| unsafe {
            match (direction, self.end_of(segment.source)?.saturating_sub(offset).min(size as u64))
            {
                (Direction::Write, _) => file.write(address, size, offset),
                (Direction::Read, 0) => Ok(0),
                (Direction::Read, readable) => file.read(address, readable as usize, offset),
            }
        })
    }
}
