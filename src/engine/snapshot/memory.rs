//! A context's memory for snapshots, and waiting for room in it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};

use super::arena::Arena;
use crate::config::Settings;
use crate::cuda::CudaContext;
use crate::engine::request::{WorkerPool, block_in_place};
use crate::error::{Error, Result};
use crate::stats::Stats;
use crate::sync::{lock, sleep_until};

/// With more snapshots than this, the next one waits, however small they are.
const MAX_LEASES: usize = 4096;

/// One arena of host memory, and one for each device.
pub(crate) struct SnapshotMemory {
    /// By the id of their CUDA context. The lock is held across driver calls.
    arenas: Mutex<HashMap<Option<u64>, Arc<Arena>>>,
    /// Held by whoever waits for room, so that small snapshots cannot starve a large one.
    queue: Mutex<()>,
    leases: Mutex<usize>,
    freed: Condvar,
    stats: Arc<Stats>,
}

/// The room of one snapshot, until this is dropped.
pub(crate) struct Lease {
    pub(super) arena: Arc<Arena>,
    pub(super) range: Range<usize>,
    memory: Arc<SnapshotMemory>,
}

impl SnapshotMemory {
    /// Makes the pool, which has no memory yet.
    pub fn new(stats: Arc<Stats>) -> Arc<Self> {
        let (arenas, queue, leases, freed) = Default::default();
        Arc::new(Self { arenas, queue, leases, freed, stats })
    }

    fn budget(settings: &Settings, is_on_device: bool) -> usize {
        if is_on_device { settings.snapshot_device_budget } else { settings.snapshot_budget }
    }

    fn arena(&self, settings: &Settings, device: Option<CudaContext>) -> Result<Arc<Arena>> {
        let (mut arenas, key) = (lock(&self.arenas), device.map(CudaContext::id));
        if let Some(arena) = arenas.get(&key) {
            return Ok(arena.clone());
        }
        let (size, stats) = (Self::budget(settings, device.is_some()), self.stats.clone());
        let arena = match device {
            Some(context) => Arena::on_device(context, size, stats),
            None => Arena::on_host(size, stats),
        };
        Ok(arenas.entry(key).insert_entry(Arc::new(arena?)).get().clone())
    }

    /// Waits for room, on `device` if that has some. Returns None if there can never be enough.
    pub(super) fn take(
        self: &Arc<Self>,
        settings: &Settings,
        device: Option<CudaContext>,
        size: usize,
    ) -> Option<Lease> {
        let places = device.map(Some).into_iter().chain([None]);
        let large_enough = places.filter(|place| Self::budget(settings, place.is_some()) >= size);
        let usable =
            |place| self.arena(settings, place).inspect_err(|error| log::warn!("{error}")).ok();
        let arenas = Vec::from_iter(large_enough.filter_map(usable).filter(|it| it.size >= size));
        if arenas.is_empty() {
            return None;
        }
        let try_take = |leases: &mut usize| {
            let with_room = |arena: &Arc<Arena>| Some((arena.take(size)?, arena.clone()));
            let (range, arena) =
                (*leases < MAX_LEASES).then(|| arenas.iter().find_map(with_room))??;
            *leases += 1;
            Some(Lease { arena, range, memory: self.clone() })
        };
        let at_once =
            self.queue.try_lock().ok().and_then(|_turn| try_take(&mut lock(&self.leases)));
        at_once.or_else(|| {
            block_in_place(|| {
                let (_turn, mut lease, mut tries) = (lock(&self.queue), None, 0);
                drop(sleep_until(&self.freed, lock(&self.leases), None, |leases| {
                    (lease, tries) = (try_take(leases), tries + 1);
                    self.stats.snapshots.waits.add(usize::from(tries == 1 && lease.is_none()));
                    lease.is_some()
                }));
                lease
            })
        })
    }

    /// Allocates the device's budget, and so much host memory, which is pinned if there is a device.
    pub fn reserve(
        &self,
        settings: &Settings,
        size: usize,
        device: Option<CudaContext>,
        workers: &Arc<WorkerPool>,
    ) -> Result<()> {
        let budget = settings.snapshot_budget;
        if size > budget {
            let problem = format!("{size} bytes are more than the SNAPSHOT_BUDGET of {budget}");
            return Err(Error::invalid(problem).with_remedy("raise that setting first"));
        }
        if device.is_some() && settings.snapshot_device_budget > 0 {
            self.arena(settings, device)?;
        }
        if size > 0 {
            let (arena, entered) =
                (self.arena(settings, None)?, device.map(CudaContext::enter).transpose()?);
            arena.prepare(
                arena.address..arena.address + size.min(arena.size),
                entered.as_ref(),
                workers,
            )?;
        }
        Ok(())
    }

    /// Lets go of the arenas that the settings no longer suit. Each is freed once its snapshots have ended.
    pub fn configure(&self, settings: &Settings) {
        self.drop_arenas(|arena| arena.size != Self::budget(settings, arena.device.is_some()));
    }

    /// Frees the arenas that have no snapshot.
    pub fn free_idle(&self) {
        self.drop_arenas(|arena| Arc::strong_count(arena) == 1);
    }

    fn drop_arenas(&self, is_unwanted: impl Fn(&Arc<Arena>) -> bool) {
        let unwanted = Vec::from_iter(lock(&self.arenas).extract_if(|_, arena| is_unwanted(arena)));
        drop(unwanted);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut leases = lock(&self.memory.leases);
        self.arena.give_back(&self.range);
        *leases -= 1;
        self.memory.freed.notify_all();
    }
}
