//! The library's own devices, memory, streams and graphs, with `Result`s.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use super::*;

/// Short for `KVIKIO_DEVICE_CURRENT`.
pub const CURRENT: i32 = KVIKIO_DEVICE_CURRENT;
/// Short for `KVIKIO_MEMORY_DEVICE`.
pub const DEVICE: i32 = KVIKIO_MEMORY_DEVICE;
/// Short for `KVIKIO_MEMORY_PINNED`.
pub const PINNED: i32 = KVIKIO_MEMORY_PINNED;
/// Short for `KVIKIO_MEMORY_PAGEABLE`.
pub const PAGEABLE: i32 = KVIKIO_MEMORY_PAGEABLE;
/// Short for `KVIKIO_MEMORY_MANAGED`.
pub const MANAGED: i32 = KVIKIO_MEMORY_MANAGED;

/// Returns the options of a memory call that has no stream, and so blocks.
pub fn blocking() -> kvikio_memory_options {
    sized()
}

/// Calls `kvikio_memory_alloc` for the given device.
pub fn alloc_on(
    kind: i32,
    device: i32,
    size: usize,
    options: &kvikio_memory_options,
) -> Result<Buffer> {
    let address = out_value(null_mut(), |out| unsafe {
        kvikio_memory_alloc(kind, device, size, options, out)
    })?;
    let memory =
        [Memory::Pageable, Memory::Pinned, Memory::Device, Memory::Managed][kind as usize - 1];
    Ok(Buffer { address: address as usize, size, memory })
}

/// Calls `kvikio_memory_alloc` for the current device.
pub fn alloc(kind: i32, size: usize, options: &kvikio_memory_options) -> Result<Buffer> {
    alloc_on(kind, CURRENT, size, options)
}

/// Calls `kvikio_memory_free`.
pub fn free(buffer: Buffer, options: &kvikio_memory_options) -> Result<()> {
    checked(unsafe { kvikio_memory_free(buffer.address as _, options) })
}

/// Copies all of `from` to the start of `to`. The size of `to` is ignored.
pub fn copy(to: Buffer, from: Buffer, options: &kvikio_memory_options) -> Result<()> {
    checked(unsafe { kvikio_memory_copy(to.address as _, from.address as _, from.size, options) })
}

/// Repeats `pattern` as often as it fits wholly in `to`.
pub fn fill(to: Buffer, pattern: &[u8], options: &kvikio_memory_options) -> Result<()> {
    let (start, size, count) =
        (pattern.as_ptr().cast(), pattern.len(), to.size / pattern.len().max(1));
    checked(unsafe { kvikio_memory_fill(to.address as _, start, size, count, options) })
}

/// Returns the `KVIKIO_MEMORY_` kind that the library finds at the buffer's address.
pub fn kind_of(buffer: Buffer) -> i32 {
    out_value(0, |out| unsafe { kvikio_memory_kind(buffer.address as _, out) }).unwrap()
}

/// Calls `kvikio_device_select`.
pub fn select(device: i32) {
    checked(kvikio_device_select(device)).unwrap();
}

/// Calls `kvikio_current_device`.
pub fn current_device() -> i32 {
    out_value(-9, |out| unsafe { kvikio_current_device(out) }).unwrap()
}

/// Runs `body` on a new thread, which has no CUDA context, and returns its result.
pub fn on_another_thread<T: Send>(body: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(body).join().unwrap())
}

/// A CUDA stream, used through the library's calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stream(pub usize);

impl Stream {
    /// The legacy default stream.
    pub const DEFAULT: Self = Self(0);

    /// Creates a stream on a device, with `KVIKIO_STREAM_` flags.
    pub fn new(device: i32, flags: u64) -> Self {
        let options = kvikio_stream_options { flags, ..sized() };
        Self(
            out_value(null_mut(), |out| unsafe { kvikio_stream_create(device, &options, out) })
                .unwrap() as usize,
        )
    }

    /// Creates a stream on the current device that does not wait for the default stream.
    pub fn non_blocking() -> Self {
        Self::new(CURRENT, KVIKIO_STREAM_NON_BLOCKING)
    }

    /// Returns the stream as the C API takes it.
    pub fn raw(self) -> *mut c_void {
        self.0 as _
    }

    /// Returns the options of a memory call that runs on this stream.
    pub fn memory_options(self) -> kvikio_memory_options {
        kvikio_memory_options { flags: KVIKIO_MEMORY_ON_STREAM, stream: self.raw(), ..sized() }
    }

    /// Returns the options of a launch on this stream.
    pub fn launch_options(self) -> kvikio_launch_options {
        kvikio_launch_options { stream: self.raw(), ..sized() }
    }

    /// Calls `kvikio_stream_synchronize`.
    pub fn synchronize(self) -> Result<()> {
        checked(unsafe { kvikio_stream_synchronize(self.raw()) })
    }

    /// Returns `KVIKIO_OK` if the stream is idle, and `KVIKIO_NOT_READY` if it has work left.
    pub fn query(self) -> kvikio_status {
        unsafe { kvikio_stream_query(self.raw()) }
    }

    /// Returns the number of the stream's device.
    pub fn device(self) -> i32 {
        out_value(-9, |out| unsafe { kvikio_stream_device(self.raw(), out) }).unwrap()
    }

    /// Calls `kvikio_stream_free`.
    pub fn free(self) -> Result<()> {
        checked(unsafe { kvikio_stream_free(self.raw()) })
    }

    /// Queues a callback. The closure is never freed, because a graph may call it many times.
    pub fn notify<F: Fn() + Send + Sync + 'static>(self, callback: F) {
        unsafe extern "C" fn call<F: Fn()>(user: *mut c_void) {
            unsafe { (*user.cast::<F>())() }
        }
        let user = Box::into_raw(Box::new(callback)).cast();
        checked(unsafe { kvikio_stream_notify(self.raw(), Some(call::<F>), user) }).unwrap();
    }

    /// Holds up the stream's later work for one [`pause`].
    pub fn delay(self) {
        self.notify(pause);
    }

    /// Returns a graph of the work that `queue` puts on this stream.
    pub fn capture(self, queue: impl FnOnce()) -> Graph {
        checked(unsafe { kvikio_stream_begin_capture(self.raw()) }).unwrap();
        queue();
        self.end_capture().unwrap()
    }

    /// Calls `kvikio_stream_end_capture`.
    pub fn end_capture(self) -> Result<Graph> {
        out_value(null_mut(), |out| unsafe { kvikio_stream_end_capture(self.raw(), out) })
            .map(|graph| Graph(graph as usize))
    }
}

/// A handle of a graph that the library has captured.
#[derive(Clone, Copy, Debug)]
pub struct Graph(pub usize);

impl Graph {
    /// Queues the graph on a stream.
    pub fn launch(self, stream: Stream) -> Result<()> {
        checked(unsafe { kvikio_graph_launch(self.0 as _, &stream.launch_options()) })
    }

    /// Launches the graph, and waits for the stream.
    pub fn run(self, stream: Stream) {
        self.launch(stream).and_then(|()| stream.synchronize()).unwrap();
    }

    /// Calls `kvikio_graph_free`.
    pub fn free(self) {
        unsafe { kvikio_graph_free(self.0 as _) }
    }
}

/// A handle of a pool of device or pinned memory.
#[derive(Clone, Copy, Debug)]
pub struct Pool(pub *mut kvikio_pool);

impl Pool {
    /// Calls `kvikio_pool_create` with the default options.
    pub fn new(kind: i32, device: i32) -> Result<Self> {
        out_value(null_mut(), |out| unsafe { kvikio_pool_create(kind, device, null(), out) })
            .map(Self)
    }

    /// Returns `options`, changed to allocate from this pool.
    pub fn with(self, options: kvikio_memory_options) -> kvikio_memory_options {
        kvikio_memory_options { pool: self.0, ..options }
    }

    /// Calls `kvikio_pool_get_usage`.
    pub fn usage(self) -> kvikio_pool_usage {
        out_value(sized(), |out| unsafe { kvikio_pool_get_usage(self.0, out) }).unwrap()
    }
}

/// Returns whether the kernels of device 0 can reach pageable memory.
pub fn reaches_pageable_memory() -> bool {
    const PAGEABLE_MEMORY_ACCESS: i32 = 88;
    out_value(0, |out| unsafe { kvikio_device_get_attribute(0, PAGEABLE_MEMORY_ACCESS, out) })
        .unwrap()
        != 0
}
