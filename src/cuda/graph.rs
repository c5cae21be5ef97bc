//! Graphs, captured from streams.

use std::ffi::c_uint;
use std::ptr;
use std::sync::Mutex;

use cudarc::driver::sys::{
    CUgraph, CUgraphExec, CUgraphInstantiate_flags, CUresult, CUstream, CUstreamCaptureMode,
};

use super::context::{CudaContext, EnteredContext};
use super::driver::{Driver, as_invalid_argument, is_code};
use super::user_stream::UserStream;
use crate::dylib::output;
use crate::error::{Error, Result};
use crate::sync::lock;

/// A CUgraph, with its executable graph once that is needed.
pub struct Graph {
    pub context: CudaContext,
    handle: CUgraph,
    /// Null until the graph is instantiated. The driver lets only one thread at a time use a graph.
    executable: Mutex<CUgraphExec>,
}

// SAFETY: the handles are used under the lock, or in the drop.
unsafe impl Send for Graph {}
// SAFETY: as above.
unsafe impl Sync for Graph {}

impl Graph {
    /// Starts capturing the stream. Fails if the stream is being captured already.
    pub fn begin_capture(stream: &UserStream) -> Result<()> {
        // The other modes tie the capture to this thread, which a Julia task may leave.
        const MODE: c_uint = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as c_uint;
        stream.refuse_capture("and has been since an earlier call")?;
        // SAFETY: the stream is live.
        unsafe { stream.driver.cuStreamBeginCapture_v2(stream.handle, MODE) }
    }

    /// Ends the stream's capture, and returns the graph.
    pub fn end_capture(stream: &UserStream) -> Result<Self> {
        if !stream.is_captured() {
            return Err(Error::invalid("the stream is not being captured"));
        }
        // SAFETY: the stream is live.
        unsafe { end(stream.driver, stream.handle) }.map(|handle| Self::of(stream.entered, handle))
    }

    /// Ends the capture if `cause`, a failure to find the stream's context, says that the capture
    /// was invalidated. Returns the error to report.
    ///
    /// # Safety
    /// `stream` is live.
    pub unsafe fn abandon_capture(stream: usize, cause: Error) -> Error {
        let is_invalidated = is_code(&cause, CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        let driver = Driver::loaded().ok().filter(|_| is_invalidated);
        // SAFETY: the caller's promise.
        driver.and_then(|driver| unsafe { end(driver, stream as _) }.err()).unwrap_or(cause)
    }

    /// Creates a graph with no nodes.
    pub(super) fn empty(entered: &EnteredContext) -> Result<Self> {
        // SAFETY: the call only writes its output.
        let create = |out| unsafe { entered.context.driver.cuGraphCreate(out, 0) };
        output(ptr::null_mut(), create).map(|handle| Self::of(entered, handle))
    }

    fn of(entered: &EnteredContext, handle: CUgraph) -> Self {
        Self { context: entered.context, handle, executable: Mutex::new(ptr::null_mut()) }
    }

    /// Returns the CUgraph.
    pub fn handle(&self) -> usize {
        self.handle as usize
    }

    /// Returns the CUgraphExec, which the first call creates.
    pub fn instantiate(&self) -> Result<usize> {
        self.with_executable(|executable| Ok(executable as usize))
    }

    /// Queues the graph on the stream.
    pub fn launch(&self, stream: &UserStream) -> Result<()> {
        stream.refuse_capture("and a graph cannot launch another")?;
        // SAFETY: the executable graph and the stream are valid.
        self.with_executable(|executable| unsafe {
            stream.driver.cuGraphLaunch(executable, stream.handle)
        })
    }

    fn with_executable<T>(&self, body: impl FnOnce(CUgraphExec) -> Result<T>) -> Result<T> {
        // Otherwise a graph that leaves memory allocated could be launched only once.
        const FLAGS: u64 =
            CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH.0 as u64;
        self.context.check_exists()?;
        let mut executable = lock(&self.executable);
        if executable.is_null() {
            let (_entered, driver) = (self.context.enter()?, self.context.driver);
            // SAFETY: the graph is live.
            let make = |out| unsafe { driver.cuGraphInstantiateWithFlags(out, self.handle, FLAGS) };
            *executable = output(ptr::null_mut(), make)?;
        }
        body(*executable)
    }
}

/// Ends the stream's capture, and explains a failure.
///
/// # Safety
/// The stream is live.
unsafe fn end(driver: &Driver, stream: CUstream) -> Result<CUgraph> {
    // SAFETY: the caller's promise.
    let end = |out| unsafe { driver.cuStreamEndCapture(stream, out) };
    output(ptr::null_mut(), end).map_err(|error| {
        if is_code(&error, CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
            return error.with_remedy("a call during the capture failed, or waited for the device");
        }
        let remedy = "the stream must wait for an event of each other stream that has joined";
        as_invalid_argument(error, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNJOINED, remedy)
    })
}

impl Drop for Graph {
    fn drop(&mut self) {
        let (driver, executable) = (self.context.driver, self.executable.get_mut());
        let executable = executable.map_or(ptr::null_mut(), |executable| *executable);
        // SAFETY: the driver lets launches that are in flight finish.
        let _ = self.context.clean_up(|_| unsafe {
            if !executable.is_null() {
                driver.cuGraphExecDestroy(executable)?;
            }
            driver.cuGraphDestroy(self.handle)
        });
    }
}
