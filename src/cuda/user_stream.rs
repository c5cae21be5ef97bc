//! The application's streams, including the default ones.

use std::ffi::{c_int, c_uint, c_void};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr;

use cudarc::driver::sys::{
    CUresult, CUstream, CUstreamCaptureStatus, CUuserObject_flags, CUuserObjectRetain_flags,
};

use super::context::{CudaContext, EnteredContext};
use super::driver::{Driver, is_code, means_no_cuda};
use super::stream::Stream;
use crate::dylib::output;
use crate::error::{Error, Result, catch_panic};

/// `CU_STREAM_LEGACY`, which also waits for every blocking and per-thread default stream.
const LEGACY: usize = 1;
const PER_THREAD: usize = 2;

/// A key that identifies a live stream, and is made without any call that a capture forbids.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct StreamKey {
    context: u64,
    handle: usize,
    /// The thread of a per-thread default stream, and otherwise 0.
    thread: libc::pthread_t,
}

/// One of the application's streams, whose context is current.
pub struct UserStream<'a> {
    /// Never dropped, since the stream must not join the library's idle streams.
    stream: ManuallyDrop<Stream>,
    is_captured: bool,
    pub entered: &'a EnteredContext,
}

impl Deref for UserStream<'_> {
    type Target = Stream;
    fn deref(&self) -> &Stream {
        &self.stream
    }
}

/// The context that a stream's handle belongs to on this thread.
pub(crate) enum StreamOwner {
    Context(CudaContext),
    /// The handle is a default stream, and no context is current.
    NoContext,
    /// The handle is a default stream, and CUDA is not running in this process.
    NoCuda,
}

impl StreamOwner {
    /// Finds the stream's context, without starting CUDA.
    ///
    /// # Safety
    /// `handle` is a live stream, or one of the handles that stand for a default stream.
    pub unsafe fn of(handle: usize) -> Result<Self> {
        let mut context = ptr::null_mut();
        if handle > PER_THREAD {
            let driver = Driver::required()?;
            // SAFETY: the caller's promise.
            unsafe { driver.cuStreamGetCtx(handle as CUstream, &mut context) }?;
            return CudaContext::from_handle(driver, context).map(Self::Context);
        }
        let Ok(driver) = Driver::loaded() else { return Ok(Self::NoCuda) };
        // SAFETY: the call only writes its output.
        match unsafe { driver.cuCtxGetCurrent(&mut context) } {
            Err(error) if means_no_cuda(&error) => Ok(Self::NoCuda),
            Err(error) => Err(error),
            Ok(()) if context.is_null() => Ok(Self::NoContext),
            Ok(()) => CudaContext::of_thread(driver, context).map(Self::Context),
        }
    }
}

/// Creates a stream for the application, and returns its handle. A lower `priority` runs sooner.
pub(crate) fn create_stream(
    context: CudaContext,
    is_blocking: bool,
    priority: i32,
) -> Result<usize> {
    let (_entered, flags) = (context.enter()?, c_uint::from(!is_blocking));
    // SAFETY: a context is current, and the driver clamps the priority.
    let create = |out| unsafe { context.driver.cuStreamCreateWithPriority(out, flags, priority) };
    output(ptr::null_mut(), create).map(|stream| stream as usize)
}

/// Destroys a stream. Work that is queued on the stream still runs.
///
/// # Safety
/// `handle` came from [`create_stream`] in the entered context, and is not used again.
pub(crate) unsafe fn destroy_stream(entered: &EnteredContext, handle: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { entered.context.driver.cuStreamDestroy_v2(handle as CUstream) }
}

impl<'a> UserStream<'a> {
    /// Returns the entered context's legacy default stream.
    pub fn legacy(entered: &'a EnteredContext) -> Result<Self> {
        // SAFETY: every context has this stream.
        unsafe { Self::named(entered, LEGACY) }
    }

    /// Wraps the application's handle. Fails for the legacy stream while a blocking stream is being
    /// captured, since using the legacy stream would invalidate that capture.
    ///
    /// # Safety
    /// `handle` is a live stream of the entered context.
    pub unsafe fn named(entered: &'a EnteredContext, handle: usize) -> Result<Self> {
        let (driver, context_id) = (entered.context.driver, entered.context.id);
        let handle = handle.max(LEGACY) as CUstream;
        // SAFETY: the caller's promise.
        let status = output(0, |out| unsafe { driver.cuStreamIsCapturing(handle, out) });
        let status = status.map_err(|error| {
            if !is_code(&error, CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
                return error;
            }
            let remedy =
                "capture a non-blocking stream, or give a file transfer KVIKIO_IO_UNORDERED";
            (error.during("cannot use the default stream while a blocking stream is captured"))
                .with_remedy(remedy)
        })?;
        let is_captured = status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE as c_uint;
        let stream = ManuallyDrop::new(Stream { driver, handle, context_id });
        Ok(Self { stream, is_captured, entered })
    }

    /// Returns whether the stream was being captured when it was wrapped.
    pub fn is_captured(&self) -> bool {
        self.is_captured
    }

    /// Returns a key that tells this stream from all other live streams.
    pub fn name(&self) -> StreamKey {
        let handle = self.handle as usize;
        // SAFETY: the call has no preconditions.
        let thread = if handle == PER_THREAD { unsafe { libc::pthread_self() } } else { 0 };
        StreamKey { context: self.context_id, handle, thread }
    }

    /// Returns a number that no other stream of the process ever has. Returns `None` during a
    /// capture, which the query would invalidate.
    pub fn id(&self) -> Result<Option<u64>> {
        // SAFETY: the stream is live.
        let ask = || output(0, |out| unsafe { self.driver.cuStreamGetId(self.handle, out) });
        (!self.is_captured).then(ask).transpose()
    }

    /// Returns whether this is the legacy default stream.
    pub fn is_legacy(&self) -> bool {
        self.handle as usize == LEGACY
    }

    /// Returns whether [`Stream::copy_all`] makes one operation of many copies.
    pub fn takes_batches(&self) -> bool {
        self.driver.can_batch_copies() && !self.is_legacy()
    }

    /// Fails during a capture. `reason` completes "the stream is being captured, ...".
    pub fn refuse_capture(&self, reason: &str) -> Result<()> {
        match self.is_captured {
            true => Err(Error::invalid(format!("the stream is being captured, {reason}"))),
            false => Ok(()),
        }
    }

    /// Runs `action` on a driver thread once the work queued so far has ended, with that work's
    /// outcome. `action` must make no CUDA call.
    pub fn then<F: FnOnce(Result<()>) + Send + 'static>(&self, action: F) -> Result<()> {
        unsafe extern "C" fn run<F: FnOnce(Result<()>)>(
            _: CUstream,
            code: c_int,
            user: *mut c_void,
        ) {
            // SAFETY: `then` boxed this, and the driver calls back exactly once.
            let (driver, action) = *unsafe { Box::from_raw(user.cast::<(&Driver, F)>()) };
            ignore_panic(|| action(driver.check("earlier work on the stream", code)));
        }
        let driver = self.driver;
        let user = Box::into_raw(Box::new((driver, action)));
        // Not cuLaunchHostFunc, which never calls back after a kernel has faulted.
        // SAFETY: `run` takes the box; if the driver refuses, it is still ours.
        unsafe {
            let queued = driver.cuStreamAddCallback(self.handle, run::<F>, user.cast(), 0);
            queued.inspect_err(|_| drop(Box::from_raw(user)))
        }
    }

    /// Adds `action` to the graph that is being captured. The graph keeps `action` for as long as
    /// any copy of the graph can run. Neither `action` nor its drop may make a CUDA call.
    pub fn at_each_replay<F: Fn() + Send + Sync + 'static>(&self, action: F) -> Result<()> {
        unsafe extern "C" fn run<F: Fn()>(user: *mut c_void) {
            // SAFETY: the graph owns the box.
            ignore_panic(unsafe { &*user.cast::<F>() });
        }
        unsafe extern "C" fn free<F>(user: *mut c_void) {
            // SAFETY: the driver calls this once, after the last `run`.
            ignore_panic(|| drop(unsafe { Box::from_raw(user.cast::<F>()) }));
        }
        const LATER: c_uint = CUuserObject_flags::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC as c_uint;
        const MOVE: c_uint = CUuserObjectRetain_flags::CU_GRAPH_USER_OBJECT_MOVE as c_uint;
        let (driver, stream, none) = (self.driver, self.handle, ptr::null_mut());
        // SAFETY: the box has one owner at each step: this call, the object, then the graph.
        unsafe {
            let graph = output(ptr::null_mut(), |out| {
                driver.cuStreamGetCaptureInfo_v2(stream, &mut 0, &mut 0, out, none, none)
            })?;
            let user = Box::into_raw(Box::new(action)).cast();
            let object = output(ptr::null_mut(), |out| {
                driver.cuUserObjectCreate(out, user, free::<F>, 1, LATER)
            })
            .inspect_err(|_| free::<F>(user))?;
            (driver.cuGraphRetainUserObject(graph, object, 1, MOVE))
                .inspect_err(|_| drop(driver.cuUserObjectRelease(object, 1)))?;
            driver.cuLaunchHostFunc(stream, run::<F>, user)
        }
    }
}

/// Runs `action`, and keeps a panic from unwinding into the driver.
fn ignore_panic(action: impl FnOnce()) {
    let _ = catch_panic(|| {
        action();
        Ok(())
    });
}

/// Returns whether work is still queued on the context's legacy default stream.
pub(crate) fn is_default_stream_busy(context: CudaContext) -> Result<bool> {
    Ok(!UserStream::legacy(&context.enter()?)?.is_idle()?)
}
