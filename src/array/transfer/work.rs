//! One run of an array's request: its first failure stops it.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Once, OnceLock, PoisonError, RwLock};

use super::plan::Plan;
use super::runner::Runner;
use crate::array::buffers;
use crate::array::dataset::Visit;
use crate::array::description::format_list;
use crate::array::selection::Checked;
use crate::config::{CompatMode, Settings};
use crate::engine::{DevicePath, Outcome, Routes, Target, Work};
use crate::error::{Cause, Error, Result};
use crate::monitor::Backend;
use crate::process::{is_readable, is_writable};
use crate::staging::Transfer;
use crate::storage::Direction;

pub struct ArrayWork {
    name: String,
    pub plan: Arc<Plan>,
    pub selection: Arc<Checked>,
    pub transfer: Transfer,
    pub settings: Settings,
    /// None if cuFile is not to be used.
    pub cufile_mode: Option<CompatMode>,
    /// One for each pass, until it concludes.
    visits: RwLock<Vec<Box<dyn Visit>>>,
    pub moved: AtomicUsize,
    failure: OnceLock<Error>,
    checked: Once,
}

impl ArrayWork {
    pub fn new(
        name: String,
        plan: Arc<Plan>,
        selection: Arc<Checked>,
        transfer: Transfer,
        settings: Settings,
        cufile_mode: Option<CompatMode>,
    ) -> Self {
        let visits = plan.passes.iter().map(|pass| {
            pass.source.clone().visit(
                transfer.direction,
                pass.slicing.slices,
                transfer.retry.as_ref(),
            )
        });
        let (visits, moved, failure) = (RwLock::new(visits.collect()), 0.into(), OnceLock::new());
        Self {
            name,
            plan,
            selection,
            transfer,
            settings,
            cufile_mode,
            visits,
            moved,
            failure,
            checked: Once::new(),
        }
    }

    pub fn fail_at(&self, pass: usize, chunk: &[u64], cause: Error) {
        self.failure.get_or_init(|| match (cause.cause, &self.selection.region) {
            (Cause::Overflow(address), Some(region)) => {
                cause.during(format!("element {}", format_list(&region.place_at(address))))
            }
            _ => cause.during(self.plan.passes[pass].source.name_of(self.direction(), chunk)),
        });
    }

    pub fn status(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    fn is_on_device(&self) -> bool {
        self.selection.location.kind.is_on_device()
    }

    /// A system call would refuse such a buffer, where a copy would crash.
    unsafe fn check_host_memory(&self) {
        let Range { start, end } = self.selection.memory;
        let is_usable = |address| match self.direction() {
            // SAFETY: both bytes are selected, and no task has begun.
            Direction::Read => unsafe { is_writable(address) },
            Direction::Write => is_readable(address),
        };
        if !(self.is_on_device() || (is_usable(start) && is_usable(end - 1))) {
            self.fail_remaining(Error::from_errno(libc::EFAULT));
        }
    }
}

impl Work for ArrayWork {
    fn transfer(&self) -> &Transfer {
        &self.transfer
    }

    fn tasks(&self) -> u64 {
        self.plan.tasks
    }

    fn threads(&self) -> usize {
        self.plan.threads
    }

    fn describe(&self) -> String {
        format!("{} of {}", self.direction().verb(), self.name)
    }

    fn routes(&self) -> Routes {
        Routes::only(
            self.is_on_device().then_some(DevicePath::cufile_if(self.cufile_mode.is_some())),
        )
    }

    fn target(&self) -> Target {
        let backend = if self.settings.is_remote { Backend::RemoteHttp } else { Backend::Posix };
        Target { name: self.name.clone(), offset: 0, size: self.selection.bytes, backend }
    }

    unsafe fn run(&self, tasks: &mut dyn Iterator<Item = u64>) {
        let visits = self.visits.read().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the caller's promise.
        unsafe {
            self.checked.call_once(|| self.check_host_memory());
            buffers::reusing(|| Runner::new(self, &visits).run(tasks));
        }
    }

    fn next_useful(&self, task: u64) -> u64 {
        if self.has_failed() { self.tasks() } else { task }
    }

    fn skip(&self, _: Range<u64>, cause: Option<Error>) {
        cause.into_iter().for_each(|cause| self.fail_remaining(cause));
    }

    fn interrupt(&self, cause: &Error) {
        self.transfer.retry.as_ref().inspect(|retry| retry.interrupt(cause));
        self.visits
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .for_each(|visit| visit.interrupt(cause));
    }

    fn fail_remaining(&self, cause: Error) {
        self.failure.get_or_init(|| cause);
    }

    fn moved(&self) -> usize {
        self.moved.load(Relaxed)
    }

    fn conclude(&self) -> Outcome {
        let visits =
            std::mem::take(&mut *self.visits.write().unwrap_or_else(PoisonError::into_inner));
        let mut status = self.status();
        for cause in
            visits.into_iter().filter_map(|visit| visit.finish(self.selection.unpacks).err())
        {
            // That an array has been replaced explains any failure of its chunks.
            if status.is_ok() || cause.cause == Cause::Changed {
                status = Err(cause);
            }
        }
        match status {
            Ok(()) => Outcome { done: self.selection.bytes, error: None },
            Err(cause) => cause.during(self.describe()).into(),
        }
    }
}
