//! Moving strips through cuFile: several as a batch, and one, or what a batch left, by itself.

use std::sync::Arc;

use super::{Items, Moved, Short, Strip, Transfer, repeat};
use crate::cuda::cufile::Handle;
use crate::cuda::cufile::batch::{Batch, Entry};
use crate::error::Result;
use crate::storage::{Direction, Piece};

pub struct CuFileQueue<'a> {
    transfer: &'a Transfer,
    items: &'a dyn Items,
    /// Single rows, of one CUDA context.
    waiting: Vec<(Arc<Handle>, Strip)>,
    batch: Option<Batch>,
}

impl<'a> CuFileQueue<'a> {
    pub fn new(transfer: &'a Transfer, items: &'a dyn Items) -> Self {
        Self { transfer, items, waiting: Vec::new(), batch: None }
    }

    /// # Safety
    /// The strip's memory is device memory, and is lent until [`Self::flush`] has returned.
    pub unsafe fn add(&mut self, handle: Arc<Handle>, strip: Strip) {
        for strip in strip.runs() {
            let is_foreign =
                self.waiting.first().is_some_and(|(_, first)| first.context != strip.context);
            if is_foreign || self.waiting.len() == Batch::CAPACITY {
                self.flush();
            }
            self.waiting.push((handle.clone(), strip));
        }
    }

    pub fn flush(&mut self) {
        let Some(context) = self.waiting.first().and_then(|(_, strip)| strip.context) else {
            return;
        };
        let waiting = std::mem::take(&mut self.waiting);
        let entered = context.enter();
        let batched = if entered.is_ok() && waiting.len() > 1 {
            self.run_batch(&waiting)
        } else {
            Vec::new()
        };
        for (index, (handle, strip)) in waiting.into_iter().enumerate() {
            let count = batched.get(index).map_or(0, |&count| count.min(strip.bytes()));
            let moved = match &entered {
                Ok(_) => self.run_alone(&handle, &strip, count).map_err(|short| short.after(count)),
                Err(error) => Err(error.clone().into()),
            };
            let count = Short::count_of(&moved, strip.piece);
            if let Err(short) = moved {
                self.items.stop_at(strip.item, strip.position + count as u64, short.error);
            }
            self.transfer.flow().cufile.bytes.add(count);
            // It must not outlive its file.
            drop(handle);
            self.items.leave_storage(&[strip]);
            self.items.settle(&[strip], count);
        }
    }

    /// Asked for more than the file has, cuFile overwrites the buffer past its count.
    fn end_of(&self, source: u32) -> Result<u64> {
        match self.transfer.direction {
            Direction::Read => self.items.storage(source)?.size(),
            Direction::Write => Ok(u64::MAX),
        }
    }

    /// The counts of the strips, or of none. cuFile refuses a whole batch for one bad entry.
    fn run_batch(&mut self, waiting: &[(Arc<Handle>, Strip)]) -> Vec<usize> {
        let mut entries = Vec::new();
        let mut positions = Vec::new();
        for run in waiting.chunk_by(|(_, strip), (_, next)| strip.source == next.source) {
            let end = self.end_of(run[0].1.source).unwrap_or(0);
            for (file, Strip { piece: piece @ Piece { offset, address, size }, .. }) in run {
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

    fn run_alone(&self, file: &Handle, strip: &Strip, done: usize) -> Moved {
        let direction = self.transfer.direction;
        // SAFETY: the promise made to `add`.
        repeat(direction, strip.piece.after(done), |Piece { offset, address, size }| unsafe {
            match (direction, self.end_of(strip.source)?.saturating_sub(offset).min(size as u64)) {
                (Direction::Write, _) => file.write(address, size, offset),
                (Direction::Read, 0) => Ok(0),
                (Direction::Read, readable) => file.read(address, readable as usize, offset),
            }
        })
    }
}
