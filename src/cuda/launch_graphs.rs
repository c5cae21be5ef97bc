//! Repeated launches, through a graph of one kernel.
//!
//! Setting such a graph's arguments and launching it takes half as long as a plain launch, for the
//! caller and for the GPU. Launches of one graph run in turn, so each stream gets its own. So does
//! each geometry, since changing that costs as much as a plain launch.

use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cudarc::driver::sys::{CUDA_KERNEL_NODE_PARAMS as Launch, CUgraphNode};

use super::function::Geometry;
use super::graph::Graph;
use super::user_stream::UserStream;
use crate::dylib::output;
use crate::error::Result;

/// Making a graph takes as long as this many launches save.
const LAUNCHES_BEFORE: u32 = 32;
const MOST_LANES: usize = 16;
/// A lane can lose its place after this many launches on others.
const PATIENCE: u64 = 1024;
/// Each takes about 110 KiB of device memory.
const MOST_GRAPHS: usize = 128;

static GRAPHS: AtomicUsize = AtomicUsize::new(0);

/// One function's graphs.
#[derive(Default)]
pub(super) struct LaunchGraphs(Mutex<Lanes>);

#[derive(Default)]
struct Lanes {
    launches: u64,
    lanes: Vec<Lane>,
}

/// A stream's id, and a geometry.
type Key = (u64, Geometry);

struct Lane {
    key: Key,
    last_use: u64,
    plain_launches: u32,
    graph: Option<OneKernel>,
}

impl LaunchGraphs {
    /// `None` if the caller must launch it the plain way.
    ///
    /// # Safety
    /// As for a plain launch, and the stream is not being captured.
    #[inline]
    pub unsafe fn launch(
        &self,
        stream: &UserStream,
        geometry: Geometry,
        launch: &Launch,
    ) -> Option<Result<()>> {
        // Whoever has the lock may be waiting for room on a full stream.
        let mut lanes = self.0.try_lock().ok()?;
        // SAFETY: the stream is live. Unlike its handle, its id is never reused.
        let id =
            output(0, |out| unsafe { stream.driver.cuStreamGetId(stream.handle, out) }).ok()?;
        let lane = lanes.of((id, geometry))?;
        // SAFETY: the caller's promise.
        unsafe {
            if lane.graph.is_none() {
                lane.plain_launches = lane.plain_launches.saturating_add(1);
                if lane.plain_launches != LAUNCHES_BEFORE + 1 {
                    return None;
                }
                lane.graph = OneKernel::new(stream, launch);
            }
            // After a refusal, the plain way says what is wrong, and is kept.
            lane.graph.take_if(|graph| graph.set(launch).is_err());
        }
        lane.graph.as_ref().map(|one| one.launch(stream))
    }
}

impl Lanes {
    fn of(&mut self, key: Key) -> Option<&mut Lane> {
        self.launches += 1;
        let (now, lanes) = (self.launches, &mut self.lanes);
        let place = lanes.iter().position(|lane| lane.key == key).or_else(|| {
            lanes.retain(|lane| now - lane.last_use < PATIENCE);
            (lanes.len() < MOST_LANES).then(|| {
                lanes.push(Lane { key, last_use: now, plain_launches: 0, graph: None });
                lanes.len() - 1
            })
        })?;
        lanes[place].last_use = now;
        Some(&mut lanes[place])
    }
}

struct OneKernel {
    graph: Graph,
    executable: usize,
    node: CUgraphNode,
}

// SAFETY: it is used under the lock.
unsafe impl Send for OneKernel {}

impl OneKernel {
    #[cold]
    unsafe fn new(stream: &UserStream, launch: &Launch) -> Option<Self> {
        GRAPHS
            .fetch_update(Relaxed, Relaxed, |count| (count < MOST_GRAPHS).then_some(count + 1))
            .ok()?;
        let make = || -> Result<Self> {
            let graph = Graph::empty(stream.entered)?;
            // SAFETY: the promise made to `LaunchGraphs::launch`.
            let node = output(ptr::null_mut(), |out| unsafe {
                stream.driver.cuGraphAddKernelNode_v2(
                    out,
                    graph.handle() as _,
                    ptr::null(),
                    0,
                    launch,
                )
            })?;
            Ok(Self { executable: graph.instantiate()?, graph, node })
        };
        let failed = |error: &_| {
            GRAPHS.fetch_sub(1, Relaxed);
            log::info!("a kernel cannot be launched as a graph: {error}");
        };
        make().inspect_err(failed).ok()
    }

    /// Launches that are in flight keep what they had.
    unsafe fn set(&self, launch: &Launch) -> Result<()> {
        let driver = self.graph.context.driver;
        // SAFETY: the promise made to `LaunchGraphs::launch`.
        unsafe { driver.cuGraphExecKernelNodeSetParams_v2(self.executable as _, self.node, launch) }
    }

    fn launch(&self, stream: &UserStream) -> Result<()> {
        // SAFETY: both are live.
        unsafe { stream.driver.cuGraphLaunch(self.executable as _, stream.handle) }
    }
}

impl Drop for OneKernel {
    fn drop(&mut self) {
        GRAPHS.fetch_sub(1, Relaxed);
    }
}
