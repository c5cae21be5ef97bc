//! Kernels that run one after another, launched as one graph.
//!
//! Launched one by one, they would block one of the GPU's eight queues until the first had run. Beside a
//! kernel that fills the GPU, enough such chains would hold up the short copies that use those queues.

use std::ffi::{c_uint, c_void};
use std::ptr;

use cudarc::driver::sys::{CUDA_KERNEL_NODE_PARAMS, CUfunction, CUgraphNode};

use crate::cuda::activity::with_own_graph;
use crate::cuda::{EnteredContext, Graph, Stream};
use crate::dylib::output;
use crate::error::Result;

/// Kernels that have yet to be launched.
pub(crate) struct KernelChain {
    graph: Graph,
    last: Option<CUgraphNode>,
}

impl KernelChain {
    /// Returns a chain of no kernels.
    pub fn new(entered: &EnteredContext) -> Result<Self> {
        Ok(Self { graph: with_own_graph(1, || Graph::empty(entered))?, last: None })
    }

    /// Adds a kernel at the end.
    ///
    /// # Safety
    /// The pointers lead to the kernel's arguments, which will meet its contract when it runs.
    pub(super) unsafe fn add<const N: usize>(
        &mut self,
        func: CUfunction,
        blocks: usize,
        threads: usize,
        mut arguments: [*mut c_void; N],
    ) -> Result<()> {
        let launch = CUDA_KERNEL_NODE_PARAMS {
            func,
            gridDimX: blocks as c_uint,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: threads as c_uint,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            kernelParams: arguments.as_mut_ptr(),
            extra: ptr::null_mut(),
            kern: ptr::null_mut(),
            ctx: ptr::null_mut(),
        };
        let (driver, graph, after) =
            (self.graph.context.driver, self.graph.handle(), self.last.as_slice());
        // SAFETY: the caller's promise. The driver copies the arguments.
        self.last = Some(output(ptr::null_mut(), |out| unsafe {
            driver.cuGraphAddKernelNode_v2(out, graph as _, after.as_ptr(), after.len(), &launch)
        })?);
        Ok(())
    }

    /// Queues the kernels. `reused` keeps an executable graph for the next chain, since updating one takes
    /// a quarter of the time for making one.
    pub fn launch(self, stream: &Stream, reused: &mut Option<Graph>) -> Result<()> {
        let (driver, new) = (self.graph.context.driver, self.graph.handle());
        // SAFETY: both graphs are live, and the array is as large as a CUgraphExecUpdateResultInfo.
        let update = |old| unsafe { driver.cuGraphExecUpdate_v2(old as _, new as _, &mut [0; 3]) };
        let updated = reused.take().filter(|old| old.instantiate().and_then(update).is_ok());
        // Instantiating takes two numbers.
        let numbers = if updated.is_some() { 0 } else { 2 };
        let graph = reused.insert(updated.unwrap_or(self.graph));
        let executable = with_own_graph(numbers, || graph.instantiate())?;
        // SAFETY: the promises made to `add`.
        unsafe { driver.cuGraphLaunch(executable as _, stream.handle) }
    }
}
