//! The threads, bounce buffers and counters that one context has in one process.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::request::{RequestTracker, WorkerPool};
use super::snapshot::memory::SnapshotMemory;
use crate::config::Settings;
use crate::staging::{BufferPool, CopyPath, Ring, StepRing};
use crate::stats::Stats;
use crate::sync::lock;

/// What a context's requests run on. A forked child makes its own.
pub(crate) struct Resources {
    pub stats: Arc<Stats>,
    pub buffers: Arc<BufferPool>,
    pub workers: Arc<WorkerPool>,
    /// The workers of stream-ordered requests, which never call CUDA.
    pub stream_workers: Arc<WorkerPool>,
    /// The bounce buffers of the stream kernel, made for its first request.
    pub ring: Mutex<Option<Arc<Ring>>>,
    /// Those of the requests that go in steps.
    pub step_rings: Mutex<Vec<Arc<StepRing>>>,
    pub snapshot_memory: Arc<SnapshotMemory>,
    /// Keeps the snapshots for batches of paths in order, since those have no handle.
    pub path_snapshots: Arc<RequestTracker>,
    /// One pool for each disk. The lock also keeps changes of settings, and resizes, in order.
    pub workers_by_disk: Mutex<HashMap<PathBuf, Arc<WorkerPool>>>,
}

impl Resources {
    /// Makes empty pools. Threads and buffers are added when a request needs them.
    pub fn new(settings: &Settings, stats: &Arc<Stats>) -> Self {
        Self {
            stats: stats.clone(),
            buffers: Arc::new(BufferPool::new(settings, stats.clone())),
            workers: WorkerPool::new(settings.workers(), stats.clone()),
            stream_workers: WorkerPool::new(settings.workers(), stats.clone()),
            ring: Mutex::default(),
            step_rings: Mutex::default(),
            snapshot_memory: SnapshotMemory::new(stats.clone()),
            path_snapshots: RequestTracker::new("a batch of paths"),
            workers_by_disk: Mutex::default(),
        }
    }

    /// Returns the copy path of requests that are not on a stream.
    pub fn copy_path(&self) -> CopyPath {
        CopyPath::Driver(self.buffers.clone())
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        let by_disk = lock(&self.workers_by_disk);
        by_disk
            .values()
            .chain([&self.workers, &self.stream_workers])
            .for_each(|pool| pool.resize(0));
    }
}
