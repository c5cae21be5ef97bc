//! A context's counters.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};

/// A total that only grows. Each has a cache line of its own, since all workers add to it.
#[derive(Default)]
#[repr(align(64))]
pub struct Counter(AtomicU64);

impl Counter {
    /// Adds `amount` to the total.
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }
}

/// An amount that rises and falls, and the highest it has been.
#[derive(Default)]
#[repr(align(64))]
pub struct Gauge {
    now: AtomicU64,
    peak: AtomicU64,
}

fn rise(now: &AtomicU64, peak: &AtomicU64, amount: usize) {
    let now = now.fetch_add(amount as u64, Relaxed) + amount as u64;
    if now > peak.load(Relaxed) {
        peak.fetch_max(now, Relaxed);
    }
}

impl Gauge {
    /// Adds `amount`, and raises the peak if needed.
    pub fn rise(&self, amount: usize) {
        rise(&self.now, &self.peak, amount);
    }

    /// Subtracts `amount`.
    pub fn fall(&self, amount: usize) {
        self.now.fetch_sub(amount as u64, Relaxed);
    }
}

/// The requests in flight. The local ones are counted apart, since routes are chosen by those alone.
#[derive(Default)]
#[repr(align(64))]
pub struct InFlight {
    all: AtomicU64,
    peak: AtomicU64,
    local: AtomicU64,
}

impl InFlight {
    /// Counts a request that has started.
    pub fn begin(&self, is_local: bool) {
        rise(&self.all, &self.peak, 1);
        self.local.fetch_add(is_local.into(), Relaxed);
    }

    /// Counts a request that has finished.
    pub fn end(&self, is_local: bool) {
        self.all.fetch_sub(1, Relaxed);
        self.local.fetch_sub(is_local.into(), Relaxed);
    }

    /// Returns the number of local requests in flight.
    pub fn local(&self) -> u64 {
        self.local.load(Relaxed)
    }
}

/// A number of requests or copies, and their total bytes.
#[derive(Default)]
pub struct RouteStats {
    pub count: Counter,
    pub bytes: Counter,
}

impl RouteStats {
    /// Counts one request or copy of this many bytes.
    pub fn add(&self, bytes: usize) {
        self.count.add(1);
        self.bytes.add(bytes);
    }
}

/// Requests and their bytes in one direction, by route.
#[derive(Default)]
pub struct DirectionStats {
    pub host: RouteStats,
    pub bounce: RouteStats,
    pub cufile: RouteStats,
    /// The part of `host` and `bounce` that bypassed the page cache.
    pub direct_bytes: Counter,
    pub failures: Counter,
    /// Copies between a bounce buffer and the device.
    pub copies: RouteStats,
}

/// Counts where compiled kernels came from.
#[derive(Default)]
pub struct CompileStats {
    pub runs: Counter,
    pub memory_hits: Counter,
    pub disk_hits: Counter,
}

/// The application's own allocations and copies.
#[derive(Default)]
pub struct MemoryStats {
    pub allocations: Counter,
    pub in_use: Gauge,
    pub fills: Counter,
    pub to_device: RouteStats,
    pub from_device: RouteStats,
    pub on_device: RouteStats,
    pub on_host: RouteStats,
}

/// Counts the application's launches, by kind.
#[derive(Default)]
pub struct LaunchStats {
    pub kernels: Counter,
    pub graphs: Counter,
    pub host_functions: Counter,
}

/// Counts HTTP traffic.
#[derive(Default)]
pub struct RemoteStats {
    pub requests: Counter,
    pub retries: Counter,
    /// The bytes received for reads, including gaps that were read through.
    pub bytes: Counter,
}

/// Counts where compressed chunks were decoded.
#[derive(Default)]
pub struct DecodeStats {
    /// The chunks, and their decoded bytes.
    pub on_device: RouteStats,
    pub on_host: RouteStats,
    /// The chunks that went to the GPU, and that the host then decoded after all.
    pub declined: Counter,
    pub late: Counter,
    pub memory: Gauge,
}

/// The snapshots in each kind of memory, and the memory that is kept for them.
#[derive(Default)]
pub struct SnapshotStats {
    pub on_host: RouteStats,
    pub on_device: RouteStats,
    /// The snapshots that have had to wait for room.
    pub waits: Counter,
    pub host_memory: Gauge,
    pub device_memory: Gauge,
}

/// All the counters of one context.
#[derive(Default)]
pub struct Stats {
    pub read: DirectionStats,
    pub write: DirectionStats,
    /// Reads straight from a registered mapping.
    pub mapped: RouteStats,
    pub pinned: Gauge,
    pub pin_failures: Counter,
    pub queue: InFlight,
    pub workers: Gauge,
    pub compiles: CompileStats,
    pub memory: MemoryStats,
    pub launches: LaunchStats,
    pub remote: RemoteStats,
    pub decode: DecodeStats,
    pub snapshots: SnapshotStats,
}

type Field = fn(&Stats) -> &AtomicU64;

const COUNTERS: [(&std::ffi::CStr, Field); 64] = [
    (c"read.host.requests", |s| &s.read.host.count.0),
    (c"read.host.bytes", |s| &s.read.host.bytes.0),
    (c"read.bounce.requests", |s| &s.read.bounce.count.0),
    (c"read.bounce.bytes", |s| &s.read.bounce.bytes.0),
    (c"read.cufile.requests", |s| &s.read.cufile.count.0),
    (c"read.cufile.bytes", |s| &s.read.cufile.bytes.0),
    (c"read.mapped.requests", |s| &s.mapped.count.0),
    (c"read.mapped.bytes", |s| &s.mapped.bytes.0),
    (c"read.direct.bytes", |s| &s.read.direct_bytes.0),
    (c"read.failures", |s| &s.read.failures.0),
    (c"write.host.requests", |s| &s.write.host.count.0),
    (c"write.host.bytes", |s| &s.write.host.bytes.0),
    (c"write.bounce.requests", |s| &s.write.bounce.count.0),
    (c"write.bounce.bytes", |s| &s.write.bounce.bytes.0),
    (c"write.cufile.requests", |s| &s.write.cufile.count.0),
    (c"write.cufile.bytes", |s| &s.write.cufile.bytes.0),
    (c"write.direct.bytes", |s| &s.write.direct_bytes.0),
    (c"write.failures", |s| &s.write.failures.0),
    (c"to_device.copies", |s| &s.read.copies.count.0),
    (c"to_device.bytes", |s| &s.read.copies.bytes.0),
    (c"from_device.copies", |s| &s.write.copies.count.0),
    (c"from_device.bytes", |s| &s.write.copies.bytes.0),
    (c"pinned.bytes", |s| &s.pinned.now),
    (c"pinned.peak", |s| &s.pinned.peak),
    (c"pinned.failures", |s| &s.pin_failures.0),
    (c"queue.depth", |s| &s.queue.all),
    (c"queue.peak", |s| &s.queue.peak),
    (c"workers", |s| &s.workers.now),
    (c"compile.runs", |s| &s.compiles.runs.0),
    (c"compile.memory_hits", |s| &s.compiles.memory_hits.0),
    (c"compile.disk_hits", |s| &s.compiles.disk_hits.0),
    (c"memory.allocations", |s| &s.memory.allocations.0),
    (c"memory.bytes", |s| &s.memory.in_use.now),
    (c"memory.peak", |s| &s.memory.in_use.peak),
    (c"memory.fills", |s| &s.memory.fills.0),
    (c"memory.to_device.copies", |s| &s.memory.to_device.count.0),
    (c"memory.to_device.bytes", |s| &s.memory.to_device.bytes.0),
    (c"memory.from_device.copies", |s| &s.memory.from_device.count.0),
    (c"memory.from_device.bytes", |s| &s.memory.from_device.bytes.0),
    (c"memory.on_device.copies", |s| &s.memory.on_device.count.0),
    (c"memory.on_device.bytes", |s| &s.memory.on_device.bytes.0),
    (c"memory.on_host.copies", |s| &s.memory.on_host.count.0),
    (c"memory.on_host.bytes", |s| &s.memory.on_host.bytes.0),
    (c"launch.kernels", |s| &s.launches.kernels.0),
    (c"launch.graphs", |s| &s.launches.graphs.0),
    (c"launch.host_functions", |s| &s.launches.host_functions.0),
    (c"remote.requests", |s| &s.remote.requests.0),
    (c"remote.retries", |s| &s.remote.retries.0),
    (c"remote.bytes", |s| &s.remote.bytes.0),
    (c"decode.device.chunks", |s| &s.decode.on_device.count.0),
    (c"decode.device.bytes", |s| &s.decode.on_device.bytes.0),
    (c"decode.host.chunks", |s| &s.decode.on_host.count.0),
    (c"decode.host.bytes", |s| &s.decode.on_host.bytes.0),
    (c"decode.declined.chunks", |s| &s.decode.declined.0),
    (c"decode.late.chunks", |s| &s.decode.late.0),
    (c"decode.memory.bytes", |s| &s.decode.memory.now),
    (c"decode.memory.peak", |s| &s.decode.memory.peak),
    (c"snapshot.host.copies", |s| &s.snapshots.on_host.count.0),
    (c"snapshot.host.bytes", |s| &s.snapshots.on_host.bytes.0),
    (c"snapshot.host.memory", |s| &s.snapshots.host_memory.now),
    (c"snapshot.device.copies", |s| &s.snapshots.on_device.count.0),
    (c"snapshot.device.bytes", |s| &s.snapshots.on_device.bytes.0),
    (c"snapshot.device.memory", |s| &s.snapshots.device_memory.now),
    (c"snapshot.waits", |s| &s.snapshots.waits.0),
];

impl Stats {
    /// Returns the name of every counter.
    pub fn names() -> impl Iterator<Item = &'static std::ffi::CStr> {
        COUNTERS.iter().map(|(name, _)| *name)
    }

    /// Returns the value of the counter with this name.
    pub fn get(&self, name: &str) -> Result<u64> {
        let found = COUNTERS.iter().find(|(known, _)| known.to_bytes() == name.as_bytes());
        let (_, field) = found.ok_or_else(|| {
            Error::invalid(format!("there is no counter {name:?}"))
                .with_remedy("kvikio_counter_name lists them")
        })?;
        Ok(field(self).load(Relaxed))
    }
}
