//! Bounce buffers for a whole middle-sized read, which all its threads fill together.
//!
//! With a buffer each, no copy could start until a thread had read a large piece, and small pieces
//! would cost a driver call each. Here threads read small pieces side by side, and whoever
//! completes a group of them queues its copy, so the link is busy almost from the start.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Instant;

use super::cache;
use crate::cuda::{BuiltinKernels, CudaContext, GatedLaunches, MemoryCopy, Stream};
use crate::error::Result;
use crate::process::{page_offset, page_size};
use crate::staging::buffers::bounce::HUGE_PAGE;
use crate::staging::buffers::pool::{BufferPool, PooledBuffer};
use crate::staging::copy::backoff::{Backoff, PATIENCE};
use crate::staging::file_io;
use crate::staging::progress::Progress;
use crate::staging::transfer::{FileAccess, Transfer};
use crate::storage::{Piece, ShortTransfer};
use crate::sync::CachePadded;

/// The bounce buffers that hold one whole read, and the state of their copies.
pub(crate) struct SharedBuffers {
    pool: Arc<BufferPool>,
    context: CudaContext,
    whole: Piece,
    /// One huge page each.
    buffers: Vec<PooledBuffer>,
    group_size: usize,
    /// The bytes that each group still lacks.
    missing: Vec<CachePadded<AtomicUsize>>,
    /// The stream for the copy engine, before whose copies threads must evict what they read.
    stream: Stream,
    /// If set, a kernel copies each group instead. The launches are taken when they are waited for.
    kernel: Option<(BuiltinKernels, RwLock<Option<GatedLaunches>>)>,
}

impl SharedBuffers {
    /// Returns the size of the pieces to read, counted from the page in which the read starts.
    pub fn piece_size(whole: Piece) -> usize {
        // Smaller pieces start the link sooner, and larger ones cost fewer system calls.
        page_size().max(if whole.size <= 8 << 20 { 32 << 10 } else { 64 << 10 })
    }

    /// Reserves buffers for a read, if the pool has enough idle. New ones are left to ordinary
    /// reads, which pin them in parallel.
    ///
    /// # Safety
    /// `whole` is device memory of the context, and stays valid until [`Self::close`] returns.
    pub unsafe fn open(
        pool: &Arc<BufferPool>,
        context: CudaContext,
        whole: Piece,
        may_launch: bool,
    ) -> Option<Self> {
        let span = page_offset(whole.offset) + whole.size;
        let mut buffers = pool.reserve(span.div_ceil(HUGE_PAGE), HUGE_PAGE)?;
        let entered = context.enter().ok()?;
        buffers.iter_mut().for_each(|buffer| buffer.attach(&entered));
        let (stream, group_size) =
            (Stream::for_copies(&entered).ok()?, 16 * Self::piece_size(whole));
        let groups = 0..span.div_ceil(group_size);
        let launches = may_launch
            && buffers.iter().all(|buffer| buffer.device_address().is_some())
            && pool.kernel_backoff.is_over(Instant::now());
        let kernel = launches.then(|| {
            let kernels = BuiltinKernels::loaded(&entered)?.ok()?;
            let launches = GatedLaunches::new(&entered, groups.end, BuiltinKernels::COPY_STREAMS)?;
            Some((kernels, RwLock::new(Some(launches))))
        });
        let (pool, missing, kernel) = (pool.clone(), Vec::new(), kernel.flatten());
        let mut shared =
            Self { pool, context, whole, buffers, group_size, missing, stream, kernel };
        shared.missing =
            groups.map(|index| CachePadded::new(shared.group(index).size.into())).collect();
        Some(shared)
    }

    /// Returns where `piece` starts, counted from the start of the first buffer.
    fn position(&self, piece: Piece) -> usize {
        (piece.offset - self.whole.offset) as usize + page_offset(self.whole.offset)
    }

    fn group(&self, index: usize) -> Piece {
        let (start, head) = (index * self.group_size, page_offset(self.whole.offset));
        let before = start.saturating_sub(head);
        self.whole.after(before).first(start + self.group_size - head - before)
    }

    /// Returns the buffer that holds `piece`, and the piece's offset in that buffer.
    fn place(&self, piece: Piece) -> (&PooledBuffer, usize) {
        let position = self.position(piece);
        assert!(position % self.group_size + piece.size <= self.group_size, "it is in one group");
        (&self.buffers[position / HUGE_PAGE], position % HUGE_PAGE)
    }

    /// Reads pieces into the buffers, and queues the copy of each group that they complete.
    ///
    /// # Safety
    /// The pieces are parts of the read that no other call has.
    pub unsafe fn fill(
        &self,
        access: FileAccess,
        pieces: impl Iterator<Item = Piece>,
        progress: &Progress,
    ) {
        for piece in pieces {
            let (buffer, start) = self.place(piece);
            let staged = piece.at(buffer.address() + start);
            // SAFETY: this part of the buffer is this piece's alone.
            let read = unsafe { file_io::move_in_place(access, staged) };
            if let Err(ShortTransfer { count, error }) = read {
                progress.stop_at(piece.offset + count as u64, error);
                continue;
            }
            if self.kernel.is_none() {
                cache::evict(staged.address, staged.size);
            }
            let index = self.position(piece) / self.group_size;
            if self.missing[index].fetch_sub(piece.size, AcqRel) == piece.size {
                self.send(access.transfer, self.group(index), progress);
            }
        }
    }

    fn send(&self, transfer: &Transfer, group: Piece, progress: &Progress) {
        let (buffer, start) = self.place(group);
        let queue = || -> Result<()> {
            let _entered = self.context.enter()?;
            // SAFETY: the group is filled, and `close` waits for the copy.
            unsafe {
                if let Some(((kernels, launches), mapped)) =
                    self.kernel.as_ref().zip(buffer.device_address())
                    && let Some(launches) =
                        &*launches.read().unwrap_or_else(PoisonError::into_inner)
                {
                    let copy =
                        MemoryCopy { to: group.address, from: mapped + start, size: group.size };
                    kernels.copy(launches, self.position(group) / self.group_size, copy)?;
                    transfer.direction_stats().copies.add(group.size);
                    return Ok(());
                }
                transfer.queue_copy(&self.stream, group, group.at(buffer.address() + start))
            }
        };
        queue().unwrap_or_else(|error| progress.stop_at(group.offset, Some(error)));
    }

    /// Sends what has been read of the groups: of all, or of those that an early stop has left behind.
    fn send_filled(&self, transfer: &Transfer, progress: &Progress, all: bool) {
        for (index, missing) in self.missing.iter().enumerate() {
            let group = self.group(index);
            let filled = progress.limit().saturating_sub(group.offset) as usize;
            if filled > 0 && (all || missing.load(Acquire) > 0) {
                self.send(transfer, group.first(filled), progress);
            }
        }
    }

    /// Waits for the kernels. Returns false if the copy engine has to do the copies.
    fn wait_for_kernels(&self) -> Result<bool> {
        let take = |(_, it): &(_, RwLock<Option<_>>)| {
            it.write().unwrap_or_else(PoisonError::into_inner).take()
        };
        let Some::<GatedLaunches>(launches) = self.kernel.as_ref().and_then(take) else {
            return Ok(false);
        };
        let met = launches.wait(|| Backoff::copying(self.whole.size) + PATIENCE)?;
        self.pool.kernel_backoff.note(self.whole.size, met, Instant::now());
        Ok(met.is_some())
    }

    /// Copies what an early stop has left behind, and waits for all copies. No thread is filling.
    pub fn close(&self, transfer: &Transfer, progress: &Progress) {
        self.send_filled(transfer, progress, false);
        // A stream can be waited for even if its context cannot be entered.
        let _entered = self.context.enter();
        let copied = self.wait_for_kernels().and_then(|are_done| {
            if !are_done && self.kernel.is_some() {
                self.send_filled(transfer, progress, true);
            }
            if are_done { Ok(()) } else { self.stream.synchronize() }
        });
        let filled = self.whole.first((progress.limit() - self.whole.offset) as usize);
        progress.record(
            &transfer.direction_stats().bounce,
            filled,
            copied.map_err(ShortTransfer::from),
        );
    }
}
