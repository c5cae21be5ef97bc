//! The application's own use of CUDA: calls of the driver that bypass the library under test.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::c_string;

/// The legacy default stream.
pub const DEFAULT_STREAM: usize = 0;
/// The calling thread's own default stream.
pub const PER_THREAD_STREAM: usize = 2;

/// Calls a function of a loaded library by name, with up to 11 integers or pointers.
pub fn call(library: *mut c_void, name: &str, arguments: &[usize]) -> usize {
    type W = usize;
    type Function = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W) -> W;
    // The function ignores the arguments that it does not take.
    let [a, b, c, d, e, f, g, h, i, j, k] =
        std::array::from_fn(|at| *arguments.get(at).unwrap_or(&0));
    unsafe {
        let function: Option<Function> =
            std::mem::transmute(libc::dlsym(library, c_string(name).as_ptr()));
        function.expect(name)(a, b, c, d, e, f, g, h, i, j, k)
    }
}

/// Calls a function of the CUDA driver by name, and asserts that it succeeds.
#[track_caller]
pub fn driver(name: &str, arguments: &[usize]) {
    let library = unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW) };
    assert!(!library.is_null());
    assert_eq!(call(library, name, arguments) as i32, 0, "{name}");
}

/// Calls a driver function whose first argument is its output, and returns that output.
#[track_caller]
pub fn driver_output(name: &str, arguments: &[usize]) -> usize {
    let mut out = 0_usize;
    driver(name, &[&[&raw mut out as usize], arguments].concat());
    out
}

/// Makes the device's primary context current, and returns it.
pub fn use_device(device: usize) -> usize {
    driver("cuInit", &[0]);
    let context = driver_output("cuDevicePrimaryCtxRetain", &[device]);
    driver("cuCtxPushCurrent_v2", &[context]);
    context
}

/// Returns the calling thread's CUDA context, or 0 if the thread has none.
pub fn current_context() -> usize {
    driver_output("cuCtxGetCurrent", &[])
}

/// Creates a stream in the current context. A blocking one is ordered with the default stream.
pub fn new_stream(blocking: bool) -> usize {
    driver_output("cuStreamCreate", &[usize::from(!blocking)])
}

/// Waits for all work on a stream.
pub fn synchronize(stream: usize) {
    driver("cuStreamSynchronize", &[stream]);
}

/// Returns an executable graph of the work that `queue` puts on the stream, and `queue`'s result.
pub fn capture<T>(stream: usize, queue: impl FnOnce() -> T) -> (usize, T) {
    const GLOBAL: usize = 0;
    driver("cuStreamBeginCapture_v2", &[stream, GLOBAL]);
    let (queued, mut graph) = (queue(), 0_usize);
    driver("cuStreamEndCapture", &[stream, &raw mut graph as usize]);
    let executable = driver_output("cuGraphInstantiateWithFlags", &[graph, 0]);
    driver("cuGraphDestroy", &[graph]);
    (executable, queued)
}

/// Launches an executable graph `times` times, and waits for the stream.
pub fn replay(executable: usize, stream: usize, times: usize) {
    (0..times).for_each(|_| driver("cuGraphLaunch", &[executable, stream]));
    synchronize(stream);
}

/// A kernel that copies bytes, each XORed with a key. Only a real GPU can run it.
#[derive(Clone, Copy)]
pub struct XorKernel(usize);

impl XorKernel {
    /// Loads the kernel into the current context.
    pub fn load() -> Self {
        let source = c".version 7.0
            .target sm_70
            .address_size 64
            .visible .entry mix(.param .u64 to, .param .u64 from, .param .u64 size, .param .u64 key) {
                .reg .b64 %at, %word;
                .reg .b32 %block, %thread, %byte, %key;
                .reg .pred %past;
                mov.u32 %block, %ctaid.x;
                mov.u32 %thread, %tid.x;
                mad.lo.u32 %thread, %block, 256, %thread;
                cvt.u64.u32 %at, %thread;
                ld.param.u64 %word, [size];
                setp.ge.u64 %past, %at, %word;
                @%past ret;
                ld.param.u64 %word, [key];
                cvt.u32.u64 %key, %word;
                ld.param.u64 %word, [from];
                add.u64 %word, %word, %at;
                ld.global.u8 %byte, [%word];
                xor.b32 %byte, %byte, %key;
                ld.param.u64 %word, [to];
                add.u64 %word, %word, %at;
                st.global.u8 [%word], %byte;
                ret;
            }";
        let module = driver_output("cuModuleLoadData", &[source.as_ptr() as usize]);
        Self(driver_output("cuModuleGetFunction", &[module, c"mix".as_ptr() as usize]))
    }

    /// Queues a copy of all of `from` to `to`.
    pub fn launch(self, stream: usize, to: Buffer, from: Buffer, key: u8) {
        let values = [to.address, from.address, from.size, key.into()];
        let arguments = values.each_ref().map(std::ptr::from_ref);
        let blocks = from.size.div_ceil(256);
        driver(
            "cuLaunchKernel",
            &[self.0, blocks, 1, 1, 256, 1, 1, 0, stream, arguments.as_ptr() as usize],
        );
    }
}

/// A guard that keeps a stream busy until it is dropped.
pub struct Busy(Arc<AtomicBool>);

/// Holds up a stream's later work, as a long kernel would, until the guard is dropped.
pub fn keep_busy(stream: usize) -> Busy {
    extern "C" fn wait(released: *const AtomicBool) {
        let released = unsafe { Arc::from_raw(released) };
        while !released.load(SeqCst) {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
    let released = Arc::new(AtomicBool::new(false));
    driver(
        "cuLaunchHostFunc",
        &[stream, wait as *const () as usize, Arc::into_raw(released.clone()) as usize],
    );
    Busy(released)
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// The kinds of memory that a buffer can have. `Pool` is device memory from `cuMemAllocAsync`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Memory {
    Pageable,
    Pinned,
    Device,
    Managed,
    Pool,
}

impl Memory {
    /// Every kind of memory.
    pub const ALL: [Self; 5] =
        [Self::Pageable, Self::Pinned, Self::Device, Self::Managed, Self::Pool];
    /// One kind that files reach directly, and one that needs a copy to or from the device.
    pub const HOST_AND_DEVICE: [Self; 2] = [Self::Pageable, Self::Device];
}

/// A range of memory that is never freed, so that a request may outlive any part of a test.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub address: usize,
    pub size: usize,
    pub memory: Memory,
}

impl Buffer {
    /// Allocates a buffer, page-aligned if it is on the host. Memory that is not pageable belongs
    /// to the current context; device 0's is made current if the thread has none.
    pub fn new(memory: Memory, size: usize) -> Self {
        if memory != Memory::Pageable {
            driver("cuInit", &[0]);
            if current_context() == 0 {
                use_device(0);
            }
        }
        let address = match memory {
            Memory::Pageable => unsafe {
                let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
                libc::mmap(
                    std::ptr::null_mut(),
                    size,
                    libc::PROT_READ | libc::PROT_WRITE,
                    flags,
                    -1,
                    0,
                ) as usize
            },
            Memory::Pinned => driver_output("cuMemAllocHost_v2", &[size]),
            Memory::Device => driver_output("cuMemAlloc_v2", &[size]),
            Memory::Managed => driver_output("cuMemAllocManaged", &[size, 1]),
            Memory::Pool => driver_output("cuMemAllocAsync", &[size, DEFAULT_STREAM]),
        };
        Self { address, size, memory }
    }

    /// Allocates device memory.
    pub fn device(size: usize) -> Self {
        Self::new(Memory::Device, size)
    }

    /// Allocates ordinary host memory, which needs no driver.
    pub fn pageable(size: usize) -> Self {
        Self::new(Memory::Pageable, size)
    }

    /// Allocates ordinary host memory, and copies `bytes` into it.
    pub fn on_host(bytes: &[u8]) -> Self {
        Self::with_bytes(Memory::Pageable, bytes)
    }

    /// Allocates a buffer, and copies `bytes` into it.
    pub fn with_bytes(memory: Memory, bytes: &[u8]) -> Self {
        let buffer = Self::new(memory, bytes.len());
        buffer.fill(bytes);
        buffer
    }

    /// Returns the `size` bytes from `start` as a buffer of their own.
    pub fn part(self, start: usize, size: usize) -> Self {
        assert!(start + size <= self.size);
        Self { address: self.address + start, size, ..self }
    }

    fn copy(self, to: usize, from: usize) {
        if self.memory == Memory::Pageable {
            unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, self.size) };
        } else if self.size > 0 {
            driver("cuMemcpyAsync", &[to, from, self.size, DEFAULT_STREAM]);
            driver("cuStreamSynchronize", &[DEFAULT_STREAM]);
        }
    }

    /// Overwrites the whole buffer. Unless it is pageable, this waits for the default stream.
    pub fn fill(self, bytes: &[u8]) {
        assert_eq!(bytes.len(), self.size);
        self.copy(self.address, bytes.as_ptr() as usize);
    }

    /// Returns the buffer's bytes. Unless it is pageable, this waits for the default stream.
    pub fn bytes(self) -> Vec<u8> {
        let mut bytes = vec![0; self.size];
        self.copy(bytes.as_mut_ptr() as usize, self.address);
        bytes
    }

    /// Queues a copy from `from` into the whole buffer.
    pub fn copy_on(self, stream: usize, from: Self) {
        driver("cuMemcpyAsync", &[self.address, from.address, self.size, stream]);
    }

    /// Queues work that sets every byte to `value`.
    pub fn set_on(self, stream: usize, value: u8) {
        driver("cuMemsetD8Async", &[self.address, value.into(), self.size, stream]);
    }
}
