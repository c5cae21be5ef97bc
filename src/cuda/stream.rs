//! The library's own copy streams, and the copies that any stream can run.

use std::collections::HashMap;
use std::ffi::{c_int, c_uint};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use cudarc::driver::sys::{
    CUmemcpyFlags, CUmemcpySrcAccessOrder, CUstream, CUstream_flags, CUstreamBatchMemOpType,
};

use super::context::{CudaContext, EnteredContext};
use super::driver::{CopyAttributes, Driver, WordOperation, is_ready};
use crate::dylib::output;
use crate::error::Result;
use crate::process::PerProcess;

/// The streams that are not borrowed, by context id. Each is kept forever, since its context may be gone.
static SPARE_STREAMS: PerProcess<Mutex<HashMap<u64, SpareStreams>>> = PerProcess::new();

#[derive(Default)]
struct SpareStreams {
    idle: Vec<usize>,
    /// The one that copies share while none is idle.
    shared: Option<usize>,
    is_stocked: bool,
}

/// Set when some context has run out of idle streams.
pub(super) static HAS_RUN_OUT: AtomicBool = AtomicBool::new(false);
static BLOCKED_QUEUES: AtomicUsize = AtomicUsize::new(0);

/// Says that a stream waits for the host, and so may block one of the copy engine's four queues.
///
/// Streams share a queue once more than four have copies at once. So while this lasts, the library's copies keep
/// to one stream.
pub(crate) struct BlockedQueue(());

impl BlockedQueue {
    /// Makes the guard. This and the drop make no driver call.
    pub fn new() -> Self {
        BLOCKED_QUEUES.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for BlockedQueue {
    fn drop(&mut self) {
        BLOCKED_QUEUES.fetch_sub(1, Relaxed);
    }
}

/// One copy between any two kinds of memory.
#[derive(Clone, Copy)]
pub struct MemoryCopy {
    pub to: usize,
    pub from: usize,
    pub size: usize,
}

/// A non-blocking stream of the highest priority. Dropping it returns it to the idle streams.
pub struct Stream {
    pub(super) driver: &'static Driver,
    pub(super) handle: CUstream,
    pub(super) context_id: u64,
}

// SAFETY: any thread may use a stream.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}

impl Stream {
    /// Takes an idle stream of the entered context, or creates one. Now and then the driver makes that
    /// wait for every running kernel.
    pub fn borrow(entered: &EnteredContext) -> Result<Self> {
        let idle = SPARE_STREAMS.lock().entry(entered.context.id).or_default().idle.pop();
        idle.map_or_else(|| Self::create(entered), Ok).map(|handle| Self::of(entered, handle))
    }

    /// Takes an idle stream. If there is none, the context counts as not stocked.
    pub fn take_idle(entered: &EnteredContext) -> Option<Self> {
        let mut all = SPARE_STREAMS.lock();
        let SpareStreams { idle, is_stocked, .. } = all.entry(entered.context.id).or_default();
        if idle.is_empty() {
            *is_stocked = false;
            HAS_RUN_OUT.store(true, Relaxed);
        }
        idle.pop().map(|handle| Self::of(entered, handle))
    }

    /// Returns whether [`Self::stock`] has been called since the context last ran out of idle streams.
    pub(super) fn is_stocked(entered: &EnteredContext) -> bool {
        SPARE_STREAMS.lock().entry(entered.context.id).or_default().is_stocked
    }

    /// Creates `count` idle streams, unless the context is stocked. This may wait as [`Self::borrow`] does.
    pub(super) fn stock(entered: &EnteredContext, count: usize) {
        let id = entered.context.id;
        if !std::mem::replace(&mut SPARE_STREAMS.lock().entry(id).or_default().is_stocked, true) {
            (0..count)
                .map_while(|_| Self::create(entered).ok())
                .for_each(|it| drop(Self::of(entered, it)));
        }
    }

    /// Takes an idle stream, or else one that other copies use too. No kernel may go on it.
    pub fn for_copies(entered: &EnteredContext) -> Result<Self> {
        let mut all = SPARE_STREAMS.lock();
        let SpareStreams { idle, shared, .. } = all.entry(entered.context.id).or_default();
        if shared.is_none() {
            *shared = Some(idle.pop().map_or_else(|| Self::create(entered), Ok)?);
        }
        let own = (BLOCKED_QUEUES.load(Relaxed) == 0).then(|| idle.pop()).flatten();
        Ok(Self::of(entered, own.or(*shared).expect("there is one by now")))
    }

    fn create(entered: &EnteredContext) -> Result<usize> {
        // The driver clamps this. It lets the copy kernel overtake other kernels' blocks.
        const HIGHEST_PRIORITY: c_int = -100;
        const FLAGS: c_uint = CUstream_flags::CU_STREAM_NON_BLOCKING as c_uint;
        let driver = entered.context.driver;
        // SAFETY: a context is current.
        let create =
            |out| unsafe { driver.cuStreamCreateWithPriority(out, FLAGS, HIGHEST_PRIORITY) };
        output(ptr::null_mut(), create).map(|handle| handle as usize)
    }

    fn of(entered: &EnteredContext, handle: usize) -> Self {
        let CudaContext { driver, id: context_id, .. } = entered.context;
        Self { driver, handle: handle as CUstream, context_id }
    }

    /// Queues a copy from host memory to device memory.
    ///
    /// # Safety
    /// Both ranges stay valid, and otherwise unused, until [`Self::synchronize`] returns.
    pub unsafe fn copy_to_device(&self, to: usize, from: usize, size: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.driver.cuMemcpyHtoDAsync_v2(to as u64, from as _, size, self.handle) }
    }

    /// Queues the copies in any order, as one submission if the driver is for CUDA 12.8 or later.
    ///
    /// # Safety
    /// As for [`Self::copy_to_device`], after a failure too.
    pub unsafe fn copy_all(&self, copies: &[MemoryCopy]) -> Result<()> {
        let column = |field: fn(&MemoryCopy) -> usize| copies.iter().map(field).collect::<Vec<_>>();
        let columns = [column(|copy| copy.to), column(|copy| copy.from), column(|copy| copy.size)];
        let [to, from, sizes] = columns.each_ref().map(|column| column.as_ptr());
        let attributes = CopyAttributes {
            source_access_order: CUmemcpySrcAccessOrder::CU_MEMCPY_SRC_ACCESS_ORDER_STREAM
                as c_uint,
            location_hints: [0; 4],
            // Otherwise the driver may use a kernel, which would wait for a free multiprocessor.
            flags: CUmemcpyFlags::CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE as c_uint,
        };
        let (driver, count) = (self.driver, copies.len());
        // SAFETY: the caller's promise. Copying something twice does no harm.
        unsafe {
            driver
                .cuMemcpyBatchAsync(to, from, sizes, count, &attributes, &0, 1, &mut 0, self.handle)
                .or_else(|_| copies.iter().try_for_each(|c| self.copy(c.to, c.from, c.size)))
        }
    }

    /// Queues a copy from device memory to host memory.
    ///
    /// # Safety
    /// As for [`Self::copy_to_device`].
    pub unsafe fn copy_from_device(&self, to: usize, from: usize, size: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.driver.cuMemcpyDtoHAsync_v2(to as _, from as u64, size, self.handle) }
    }

    /// Queues a copy between any two kinds of memory.
    ///
    /// # Safety
    /// As for [`Self::copy_to_device`], and the ranges do not overlap.
    pub unsafe fn copy(&self, to: usize, from: usize, size: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.driver.cuMemcpyAsync(to as u64, from as u64, size, self.handle) }
    }

    /// Queues a write of `value` to the word at `signal`, if there is one, and then a wait until the word at
    /// `awaited` has reached `value`. Values may wrap around.
    ///
    /// # Safety
    /// The words are never freed, and the second reaches the value eventually.
    pub unsafe fn signal_and_wait(
        &self,
        signal: Option<usize>,
        awaited: usize,
        value: u32,
    ) -> Result<()> {
        use CUstreamBatchMemOpType::{
            CU_STREAM_MEM_OP_WAIT_VALUE_32, CU_STREAM_MEM_OP_WRITE_VALUE_32,
        };
        let both = [
            (CU_STREAM_MEM_OP_WRITE_VALUE_32, signal.unwrap_or(0)),
            (CU_STREAM_MEM_OP_WAIT_VALUE_32, awaited),
        ]
        .map(|(it, address)| WordOperation {
            operation: it as c_uint,
            address,
            value,
            ..Default::default()
        });
        let operations = &both[usize::from(signal.is_none())..];
        // SAFETY: the caller's promise.
        unsafe {
            self.driver.cuStreamBatchMemOp_v2(
                self.handle,
                operations.len() as c_uint,
                operations.as_ptr(),
                0,
            )
        }
    }

    /// Queues a fill with `count` copies of a `word` of 1, 2 or 4 bytes.
    ///
    /// # Safety
    /// As for [`Self::copy_to_device`]. The memory is CUDA's, and is aligned to the word.
    pub unsafe fn memset(&self, to: usize, word: &[u8], count: usize) -> Result<()> {
        let (driver, to, stream) = (self.driver, to as u64, self.handle);
        // SAFETY: the caller's promise.
        unsafe {
            match *word {
                [byte] => driver.cuMemsetD8Async(to, byte, count, stream),
                [a, b] => driver.cuMemsetD16Async(to, u16::from_ne_bytes([a, b]), count, stream),
                [a, b, c, d] => {
                    driver.cuMemsetD32Async(to, u32::from_ne_bytes([a, b, c, d]), count, stream)
                }
                _ => unreachable!("a word has 1, 2 or 4 bytes"),
            }
        }
    }

    /// Returns the CUstream.
    pub fn handle(&self) -> usize {
        self.handle as usize
    }

    /// Returns whether all work on the stream has ended.
    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the handle is valid.
        is_ready(unsafe { self.driver.cuStreamQuery(self.handle) })
    }

    /// Waits for all work on the stream.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is valid.
        unsafe { self.driver.cuStreamSynchronize(self.handle) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let (mut all, handle) = (SPARE_STREAMS.lock(), self.handle as usize);
        let SpareStreams { idle, shared, .. } = all.entry(self.context_id).or_default();
        idle.extend((*shared != Some(handle)).then_some(handle));
    }
}
