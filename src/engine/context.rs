//! Settings, and the workers, bounce buffers and counters that they govern.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use once_cell::race::OnceBox;

use super::merge::Merger;
use super::workers::Workers;
use crate::compute::{Allocators, Scope};
use crate::config::{CompatMode, Setting, Settings, Value};
use crate::cuda::{cufile, gds};
use crate::error::Result;
use crate::process::PerProcess;
use crate::staging::{Depot, Ring, SlotPool};
use crate::stats::Stats;
use crate::storage::Store;
use crate::storage::remote::Terms;
use crate::sync::lock;

pub struct Context {
    settings: ArcSwap<Settings>,
    pub allocators: Allocators,
    resources: PerProcess<Resources>,
    stats: Arc<PerProcess<Arc<Stats>>>,
    remote: OnceBox<Arc<Context>>,
}

pub(super) struct Resources {
    pub stats: Arc<Stats>,
    pub slots: Arc<SlotPool>,
    pub workers: Arc<Workers>,
    /// The workers of stream-ordered requests, which never call CUDA.
    pub feeders: Arc<Workers>,
    pub merger: Arc<Merger>,
    ring: Mutex<Option<Arc<Ring>>>,
    /// Also held while a setting changes, so that pools are sized in the order of the changes.
    workers_by_disk: Mutex<HashMap<PathBuf, Arc<Workers>>>,
}

impl Context {
    pub fn from_environment() -> Result<Arc<Self>> {
        let settings = Settings::from_environment()?;
        crate::profile::attach();
        log::debug!("new context: {settings:?}");
        Ok(Self::new(settings, Arc::new(PerProcess::new())))
    }

    fn new(settings: Settings, stats: Arc<PerProcess<Arc<Stats>>>) -> Arc<Self> {
        let (settings, allocators) = (ArcSwap::from_pointee(settings), Allocators::default());
        Arc::new(Self {
            settings,
            allocators,
            resources: PerProcess::new(),
            stats,
            remote: OnceBox::new(),
        })
    }

    /// Its twin for remote files, with workers and bounce buffers that no local request waits for.
    pub(crate) fn for_remote_files(&self) -> &Arc<Self> {
        self.remote.get().unwrap_or_else(|| {
            let _no_change = lock(&self.resources().workers_by_disk);
            self.remote.get_or_init(|| {
                Box::new(Self::new(self.settings().for_remote_files(), self.stats.clone()))
            })
        })
    }

    pub(crate) fn terms(&self) -> Terms {
        Terms::new(self.settings().remote, self.resources().stats.clone())
    }

    /// The default context. It is never dropped, so nothing is torn down at exit. A forked child
    /// keeps its settings.
    pub fn global() -> Result<&'static Arc<Self>> {
        static DEFAULT: OnceBox<Arc<Context>> = OnceBox::new();
        DEFAULT.get_or_try_init(|| Self::from_environment().map(Box::new))
    }

    pub fn settings(&self) -> Settings {
        **self.settings.load()
    }

    pub fn get(&self, name: &str) -> Result<Value> {
        Ok(Setting::find(name)?.get(self.settings()))
    }

    pub fn set_text(&self, name: &str, text: &str) -> Result<()> {
        self.change(&|settings| Setting::find(name)?.set_text(settings, text))
    }

    pub fn set_number(&self, name: &str, number: u64) -> Result<()> {
        self.change(&|settings| Setting::find(name)?.set_number(settings, number))
    }

    /// Requests in flight keep the settings that they started with.
    fn change(&self, edit: &dyn Fn(&mut Settings) -> Result<()>) -> Result<()> {
        let resources = self.resources();
        let by_disk = lock(&resources.workers_by_disk);
        let mut settings = self.settings();
        edit(&mut settings)?;
        self.settings.store(Arc::new(settings));
        for workers in by_disk.values().chain([&resources.workers, &resources.feeders]) {
            workers.resize(settings.workers());
        }
        let unsuited = lock(&resources.ring).take_if(|ring| !ring.suits(&settings));
        drop(unsuited);
        resources.slots.configure(&settings);
        let follow = |its: &mut Settings| {
            *its = settings.for_remote_files();
            Ok(())
        };
        self.remote.get().map_or(Ok(()), |remote| remote.change(&follow))
    }

    pub fn stats(&self) -> &Arc<Stats> {
        &self.resources().stats
    }

    #[inline]
    pub fn scope(&self) -> Scope<'_> {
        let stats = &self.resources().stats;
        Scope { settings: self.settings(), stats, allocators: &self.allocators }
    }

    /// Frees the bounce buffers that are not in use.
    pub fn trim(&self) {
        let ring = lock(&self.resources().ring).take_if(|ring| Arc::strong_count(ring) == 1);
        drop(ring);
        self.resources().slots.free_idle();
        self.remote.get().inspect(|remote| remote.trim());
    }

    /// Registers device memory with cuFile, if this context's files would use cuFile.
    pub fn register_buffer(&self, address: usize, size: usize, flags: i32) -> Result<()> {
        let uses_cufile = match self.settings().compat_mode {
            CompatMode::On => false,
            CompatMode::Off => true,
            CompatMode::Auto => gds::confirmed().is_ok(),
        };
        if !uses_cufile {
            return Ok(());
        }
        cufile::buffers::register(address, size, flags)
    }

    pub(super) fn resources(&self) -> &Resources {
        self.resources.get_or_init(|| {
            let (settings, stats) = (self.settings(), self.stats.get_or_init(Arc::default).clone());
            let workers = Workers::new(settings.workers(), stats.clone());
            Resources {
                slots: Arc::new(SlotPool::new(&settings, stats.clone())),
                merger: Merger::new(workers.clone()),
                workers,
                feeders: Workers::new(settings.workers(), stats.clone()),
                ring: Mutex::default(),
                workers_by_disk: Mutex::default(),
                stats,
            }
        })
    }

    pub(super) fn ring(&self) -> Result<Arc<Ring>> {
        let resources = self.resources();
        let mut ring = lock(&resources.ring);
        match &*ring {
            Some(ring) => Ok(ring.clone()),
            None => {
                Ok(ring.insert(Arc::new(Ring::new(&self.settings(), &resources.slots)?)).clone())
            }
        }
    }

    pub(super) fn workers_for(&self, settings: &Settings, file: Option<&Store>) -> Arc<Workers> {
        let resources = self.resources();
        let Some(disk) = file.filter(|_| settings.pool_per_block_device).and_then(Store::disk)
        else {
            return resources.workers.clone();
        };
        let mut by_disk = lock(&resources.workers_by_disk);
        let start = || Workers::new(self.settings().nthreads, resources.stats.clone());
        by_disk.entry(disk.to_owned()).or_insert_with(start).clone()
    }
}

impl Resources {
    pub fn depot(&self) -> Depot {
        Depot::Pool(self.slots.clone())
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        for workers in lock(&self.workers_by_disk).values().chain([&self.workers, &self.feeders]) {
            workers.resize(0);
        }
    }
}
