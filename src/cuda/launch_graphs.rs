//! Repeated launches, through a graph of one kernel.
//!
//! Setting such a graph's arguments and launching it takes half as long as a plain launch, for the
//! caller and for the GPU. Launches of one graph run in turn, so each stream gets its own graph. So
//! does each geometry, since changing a graph's geometry costs as much as a plain launch.

use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cudarc::driver::sys::{CUDA_KERNEL_NODE_PARAMS as Launch, CUgraphNode};

use super::graph::Graph;
use super::user_stream::UserStream;
use crate::dylib::output;
use crate::error::Result;

/// The plain launches before a graph is made. Making one takes as long as this many launches save.
const PLAIN_LAUNCHES: u32 = 32;
/// The most pairs of a stream and a geometry that one function tracks.
const MAX_ENTRIES: usize = 16;
/// An entry can be evicted after this many launches that did not use it.
const EVICTION_AGE: u64 = 1024;
/// The most graphs in the process. Each takes about 110 KiB of device memory.
const MAX_GRAPHS: usize = 128;

static GRAPH_COUNT: AtomicUsize = AtomicUsize::new(0);

/// One function's graphs.
#[derive(Default)]
pub(super) struct LaunchGraphs(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    launches: u64,
    entries: Vec<Entry>,
}

/// A stream's id, the grid and the block, and the bytes of shared memory.
type Key = (u64, [[u32; 3]; 2], u32);

struct Entry {
    key: Key,
    last_use: u64,
    plain_launches: u32,
    graph: Option<KernelGraph>,
}

impl LaunchGraphs {
    /// Launches the kernel through a graph. Returns `None` if the caller must do a plain launch.
    ///
    /// # Safety
    /// As for a plain launch, and the stream is not being captured.
    #[inline]
    pub unsafe fn launch(&self, stream: &UserStream, launch: &Launch) -> Option<Result<()>> {
        // Do not wait for the lock: its holder may be waiting for room on a full stream.
        let mut cache = self.0.try_lock().ok()?;
        // SAFETY: the stream is live. Unlike its handle, its id is never reused.
        let id =
            output(0, |out| unsafe { stream.driver.cuStreamGetId(stream.handle, out) }).ok()?;
        let grid = [launch.gridDimX, launch.gridDimY, launch.gridDimZ];
        let block = [launch.blockDimX, launch.blockDimY, launch.blockDimZ];
        let entry = cache.entry((id, [grid, block], launch.sharedMemBytes))?;
        // SAFETY: the caller's promise.
        unsafe {
            if entry.graph.is_none() {
                entry.plain_launches = entry.plain_launches.saturating_add(1);
                if entry.plain_launches != PLAIN_LAUNCHES + 1 {
                    return None;
                }
                entry.graph = KernelGraph::new(stream, launch);
            }
            // If the driver refuses the arguments, go back to plain launches, which report why.
            entry.graph.take_if(|graph| graph.set(launch).is_err());
        }
        entry.graph.as_ref().map(|graph| graph.launch(stream))
    }
}

impl Cache {
    /// Finds or adds the key's entry. Returns `None` if the cache is full of recently used entries.
    fn entry(&mut self, key: Key) -> Option<&mut Entry> {
        self.launches += 1;
        let (now, entries) = (self.launches, &mut self.entries);
        let index = entries.iter().position(|entry| entry.key == key).or_else(|| {
            entries.retain(|entry| now - entry.last_use < EVICTION_AGE);
            (entries.len() < MAX_ENTRIES).then(|| {
                entries.push(Entry { key, last_use: now, plain_launches: 0, graph: None });
                entries.len() - 1
            })
        })?;
        entries[index].last_use = now;
        Some(&mut entries[index])
    }
}

/// An instantiated graph of one kernel node.
struct KernelGraph {
    graph: Graph,
    executable: usize,
    node: CUgraphNode,
}

// SAFETY: the node is used only under the cache's lock.
unsafe impl Send for KernelGraph {}

impl KernelGraph {
    #[cold]
    unsafe fn new(stream: &UserStream, launch: &Launch) -> Option<Self> {
        let add_one = |count| (count < MAX_GRAPHS).then_some(count + 1);
        GRAPH_COUNT.fetch_update(Relaxed, Relaxed, add_one).ok()?;
        let make = || -> Result<Self> {
            let graph = Graph::empty(stream.entered)?;
            let (driver, handle) = (stream.driver, graph.handle() as _);
            // SAFETY: the promise made to `LaunchGraphs::launch`.
            let node = output(ptr::null_mut(), |out| unsafe {
                driver.cuGraphAddKernelNode_v2(out, handle, ptr::null(), 0, launch)
            })?;
            Ok(Self { executable: graph.instantiate()?, graph, node })
        };
        let failed = |error: &_| {
            GRAPH_COUNT.fetch_sub(1, Relaxed);
            log::info!("a kernel cannot be launched as a graph: {error}");
        };
        make().inspect_err(failed).ok()
    }

    /// Sets the arguments of later launches. Launches in flight keep their arguments.
    unsafe fn set(&self, launch: &Launch) -> Result<()> {
        let driver = self.graph.context.driver;
        // SAFETY: the promise made to `LaunchGraphs::launch`.
        unsafe { driver.cuGraphExecKernelNodeSetParams_v2(self.executable as _, self.node, launch) }
    }

    fn launch(&self, stream: &UserStream) -> Result<()> {
        // SAFETY: the executable graph and the stream are valid.
        unsafe { stream.driver.cuGraphLaunch(self.executable as _, stream.handle) }
    }
}

impl Drop for KernelGraph {
    fn drop(&mut self) {
        GRAPH_COUNT.fetch_sub(1, Relaxed);
    }
}
