//! Waits on an application's stream, which the host ends one by one. They take no multiprocessor.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, OnceLock};

use super::hold::StreamHold;
use crate::cuda::{BlockedQueue, EnteredContext, Stream};
use crate::error::{Error, Result};
use crate::staging::buffers::bounce::BounceBuffer;
use crate::sync::lock;

/// The pinned words of one request. The next request counts on from where they stand, since the stream may not
/// have seen the last value yet.
#[repr(C, align(64))]
struct Counters {
    /// The waits that the stream has got to, and those that the host has ended.
    reached: AtomicU32,
    ended: AtomicU32,
}

/// One CUDA context's counters, with their addresses on the device. They are never freed.
pub(crate) struct CounterPool(Mutex<Vec<(&'static Counters, usize)>>);

impl CounterPool {
    /// Allocates the counters for the entered context.
    pub fn new(entered: &EnteredContext) -> Result<Self> {
        // With more requests than this, their waits would fill the stream's queue.
        const COUNT: usize = 512;
        let (on_host, on_device) =
            BounceBuffer::pin_for_good(COUNT * size_of::<Counters>(), entered)?;
        // SAFETY: the memory is large enough, began as zeros, and outlives even a device reset.
        let all = unsafe { std::slice::from_raw_parts(on_host as *const Counters, COUNT) };
        Ok(Self(Mutex::new(all.iter().zip((on_device..).step_by(size_of::<Counters>())).collect())))
    }
}

/// The waits of one request. The stream stays in the last until the request is complete.
pub(crate) struct StreamWaits {
    pool: &'static CounterPool,
    counters: &'static Counters,
    on_device: usize,
    /// Where the counters stood at first.
    base: u32,
    count: u32,
    /// The number of the last wait that is on the stream, counted from 1.
    queued: AtomicU32,
    failure: OnceLock<Error>,
    _blocked: BlockedQueue,
}

impl StreamWaits {
    /// Prepares `count` waits. Returns None if counters are scarce, or the driver cannot wait on the stream.
    pub fn new(pool: &'static CounterPool, count: u32, stream: &Stream) -> Option<Self> {
        let (counters, on_device) = lock(&pool.0).pop()?;
        let (base, (queued, failure)) = (counters.ended.load(Relaxed), Default::default());
        let _blocked = BlockedQueue::new();
        let waits = Self { pool, counters, on_device, base, count, queued, failure, _blocked };
        // SAFETY: this wait is over already.
        unsafe { stream.signal_and_wait(None, waits.address_of_ended(), base) }.ok().map(|()| waits)
    }

    fn address_of_ended(&self) -> usize {
        self.on_device + std::mem::offset_of!(Counters, ended)
    }

    /// Queues the wait with this number, which counts from 1. Earlier ones may be left out.
    ///
    /// # Safety
    /// The hold is released eventually.
    pub unsafe fn queue(&self, number: u32, stream: &Stream) -> Result<()> {
        let value = self.base.wrapping_add(number);
        // SAFETY: the counters are never freed, and the caller's promise.
        unsafe { stream.signal_and_wait(Some(self.on_device), self.address_of_ended(), value) }?;
        self.queued.store(number, Relaxed);
        Ok(())
    }

    /// Returns the number of the last wait that the stream has got to, or 0.
    pub fn reached(&self) -> u32 {
        (self.counters.reached.load(Acquire).wrapping_sub(self.base) as i32).max(0) as u32
    }

    /// Returns whether the stream has got to the wait with this number. Fails if it never will.
    pub fn has_reached(&self, number: u32) -> Result<bool> {
        self.failure.get().map_or(Ok(self.reached() >= number), |cause| Err(cause.clone()))
    }

    /// Ends the waits up to this number.
    pub fn end_up_to(&self, number: u32) {
        let later = |ended: u32| {
            (ended.wrapping_sub(self.base) < number).then(|| self.base.wrapping_add(number))
        };
        let _ = self.counters.ended.fetch_update(Release, Relaxed, later);
    }
}

impl StreamHold for StreamWaits {
    fn release(&self) {
        self.end_up_to(self.count);
    }

    fn mark_failed(&self, cause: Error) {
        self.failure.get_or_init(|| cause);
    }

    fn abandon(&self, cause: Error) {
        self.mark_failed(cause);
        self.release();
    }
}

impl Drop for StreamWaits {
    fn drop(&mut self) {
        // Otherwise the stream might yet write to the counters.
        if self.reached() >= *self.queued.get_mut() {
            self.release();
            lock(&self.pool.0).push((self.counters, self.on_device));
        }
    }
}
