//! Settings, and the workers, bounce buffers and counters that they govern.

use std::sync::Arc;

use arc_swap::ArcSwap;
use once_cell::race::OnceBox;

use super::request::WorkerPool;
use super::resources::Resources;
use super::route::small_reads::merge::Merger;
use crate::compute::{Allocators, CallContext};
use crate::config::{CompatMode, Setting, Settings, Value};
use crate::cuda::decode::DeviceDecoder;
use crate::cuda::{cufile, current, gds};
use crate::error::Result;
use crate::process::PerProcess;
use crate::staging::{Ring, StepRing};
use crate::stats::Stats;
use crate::storage::Store;
use crate::storage::remote::RetryControl;
use crate::sync::lock;

/// The settings that files are opened under, with their workers, bounce buffers and counters.
pub struct Context {
    settings: ArcSwap<Settings>,
    pub allocators: Allocators,
    resources: PerProcess<Arc<Resources>>,
    merger: PerProcess<Arc<Merger>>,
    stats: Arc<PerProcess<Arc<Stats>>>,
    remote: OnceBox<Arc<Context>>,
}

impl Context {
    /// Makes a context with the settings that the environment variables give.
    pub fn from_environment() -> Result<Arc<Self>> {
        let settings = Settings::from_environment()?;
        crate::profile::attach();
        log::debug!("new context: {settings:?}");
        Ok(Self::new(settings, Arc::new(PerProcess::new())))
    }

    fn new(settings: Settings, stats: Arc<PerProcess<Arc<Stats>>>) -> Arc<Self> {
        let (settings, allocators) = (ArcSwap::from_pointee(settings), Allocators::default());
        let (resources, merger, remote) = (PerProcess::new(), PerProcess::new(), OnceBox::new());
        Arc::new(Self { settings, allocators, resources, merger, stats, remote })
    }

    /// Returns the context for remote files, whose workers and buffers no local request waits for.
    pub(crate) fn for_remote_files(&self) -> &Arc<Self> {
        self.remote.get().unwrap_or_else(|| {
            let _no_change = lock(&self.resources().workers_by_disk);
            self.remote.get_or_init(|| {
                Box::new(Self::new(self.settings().for_remote_files(), self.stats.clone()))
            })
        })
    }

    /// Returns the retries and timeouts for one operation on a remote file.
    pub(crate) fn retry(&self) -> RetryControl {
        RetryControl::new(self.settings().remote, self.resources().stats.clone())
    }

    /// Returns the default context. It is never dropped, so nothing is torn down at exit. A forked
    /// child keeps its settings.
    pub fn global() -> Result<&'static Arc<Self>> {
        static DEFAULT: OnceBox<Arc<Context>> = OnceBox::new();
        DEFAULT.get_or_try_init(|| Self::from_environment().map(Box::new))
    }

    /// Returns a copy of the current settings.
    pub fn settings(&self) -> Settings {
        **self.settings.load()
    }

    /// Returns the value of the setting with this name.
    pub fn get(&self, name: &str) -> Result<Value> {
        Ok(Setting::find(name)?.get(self.settings()))
    }

    /// Changes a setting to the value that `text` spells.
    pub fn set_text(&self, name: &str, text: &str) -> Result<()> {
        self.change(&|settings| Setting::find(name)?.set_text(settings, text))
    }

    /// Changes a setting to a number.
    pub fn set_number(&self, name: &str, number: u64) -> Result<()> {
        self.change(&|settings| Setting::find(name)?.set_number(settings, number))
    }

    /// Edits the settings and resizes the pools. Requests in flight keep their old settings.
    fn change(&self, edit: &dyn Fn(&mut Settings) -> Result<()>) -> Result<()> {
        let resources = self.resources();
        let by_disk = lock(&resources.workers_by_disk);
        let mut settings = self.settings();
        edit(&mut settings)?;
        self.settings.store(Arc::new(settings));
        for workers in by_disk.values().chain([&resources.workers, &resources.stream_workers]) {
            workers.resize(settings.workers());
        }
        let unsuited = lock(&resources.ring).take_if(|ring| !ring.suits(&settings));
        drop(unsuited);
        self.drop_step_rings(|ring| ring.budget != settings.pinned_budget);
        resources.buffers.configure(&settings);
        resources.snapshot_memory.configure(&settings);
        let follow = |remote: &mut Settings| {
            *remote = settings.for_remote_files();
            Ok(())
        };
        self.remote.get().map_or(Ok(()), |remote| remote.change(&follow))
    }

    /// Returns the counters of this process.
    pub fn stats(&self) -> &Arc<Stats> {
        &self.resources().stats
    }

    /// Returns the settings, counters and allocators that the compute layer works with.
    #[inline]
    pub fn scope(&self) -> CallContext<'_> {
        let stats = &self.resources().stats;
        CallContext { settings: self.settings(), stats, allocators: &self.allocators }
    }

    /// Frees the bounce buffers, and the memory for decoding and for snapshots, that are not in use.
    pub fn trim(&self) {
        DeviceDecoder::free_all_idle();
        let ring = lock(&self.resources().ring).take_if(|ring| Arc::strong_count(ring) == 1);
        drop(ring);
        self.drop_step_rings(|ring| Arc::strong_count(ring) == 1);
        self.resources().buffers.free_idle();
        self.resources().snapshot_memory.free_idle();
        self.remote.get().inspect(|remote| remote.trim());
    }

    /// Allocates the memory for snapshots ahead of time: `size` bytes on the host, and the device's budget.
    pub fn reserve_snapshots(&self, size: usize) -> Result<()> {
        let (resources, device) = (self.resources(), current::if_started()?);
        resources.workers.start()?;
        resources.snapshot_memory.reserve(&self.settings(), size, device, &resources.workers)
    }

    /// Registers device memory with cuFile, if this context's files would use cuFile.
    pub fn register_buffer(&self, address: usize, size: usize, flags: i32) -> Result<()> {
        let uses_cufile = match self.settings().compat_mode {
            CompatMode::On => false,
            CompatMode::Off => true,
            CompatMode::Auto => gds::confirmed().is_ok(),
        };
        if uses_cufile { cufile::buffers::register(address, size, flags) } else { Ok(()) }
    }

    /// Returns this process's workers and bounce buffers.
    pub(super) fn resources(&self) -> &Arc<Resources> {
        let make = || Resources::new(&self.settings(), self.stats.get_or_init(Arc::default));
        self.resources.get_or_init(|| Arc::new(make()))
    }

    /// Returns the queue in which this context's small reads are merged.
    pub(super) fn merger(&self) -> &Arc<Merger> {
        self.merger.get_or_init(|| Merger::new(self.resources().workers.clone()))
    }

    /// Returns the bounce buffers of the stream kernel, and makes them at the first call.
    pub(super) fn ring(&self) -> Result<Arc<Ring>> {
        let resources = self.resources();
        let mut ring = lock(&resources.ring);
        if let Some(ring) = &*ring {
            return Ok(ring.clone());
        }
        Ok(ring.insert(Arc::new(Ring::new(&self.settings(), &resources.buffers)?)).clone())
    }

    /// Gives `claim` the ring of the stream with this id, or else one that no stream has, if there is any.
    pub(super) fn with_step_ring<T>(
        &self,
        stream: Option<u64>,
        claim: impl FnOnce(&Arc<StepRing>) -> Option<T>,
    ) -> Option<T> {
        // The kernel's ring gets its share first. Later, it might have to push out bounce buffers.
        let (resources, _) = (self.resources(), self.ring().ok()?);
        let mut rings = lock(&resources.step_rings);
        let owned_by = |owner| rings.iter().position(|ring| ring.owner() == owner);
        let index = owned_by(stream).or_else(|| owned_by(None)).unwrap_or(rings.len());
        if index == rings.len() && index < StepRing::MOST {
            rings.push(Arc::new(StepRing::new(&self.settings(), &resources.buffers)?));
        }
        rings.get(index).and_then(claim)
    }

    fn drop_step_rings(&self, is_unwanted: impl Fn(&Arc<StepRing>) -> bool) {
        let unwanted =
            Vec::from_iter(lock(&self.resources().step_rings).extract_if(.., |it| is_unwanted(it)));
        drop(unwanted);
    }

    /// Returns the workers for a file: the usual pool, or its disk's if each disk has one.
    pub(super) fn workers_for(&self, settings: &Settings, file: Option<&Store>) -> Arc<WorkerPool> {
        let resources = self.resources();
        let Some(disk) = file.filter(|_| settings.pool_per_block_device).and_then(Store::disk)
        else {
            return resources.workers.clone();
        };
        let mut by_disk = lock(&resources.workers_by_disk);
        let start = || WorkerPool::new(self.settings().nthreads, resources.stats.clone());
        by_disk.entry(disk.to_owned()).or_insert_with(start).clone()
    }
}
