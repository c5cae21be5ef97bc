//! An array's request as the engine sees it.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::offload;
use super::runner::Runner;
use super::state::ArrayWork;
use crate::array::buffers;
use crate::engine::{DevicePath, Outcome, RequestTarget, Routes, Work};
use crate::error::{Cause, Error};
use crate::monitor::Backend;
use crate::staging::Transfer;

impl Work for ArrayWork {
    fn transfer(&self) -> &Transfer {
        &self.transfers[0]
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
        let path = DevicePath::cufile_if(self.cufile_mode.is_some());
        Routes { has_host_memory: self.has_host_memory, device: self.is_on_device.then_some(path) }
    }

    fn target(&self) -> RequestTarget {
        let backend = if self.settings.is_remote { Backend::RemoteHttp } else { Backend::Posix };
        RequestTarget { name: self.name.clone(), offset: 0, size: self.plan.bytes, backend }
    }

    unsafe fn run(&self, tasks: &mut dyn Iterator<Item = u64>) {
        let accesses = self.accesses.read().unwrap_or_else(PoisonError::into_inner);
        self.checked.call_once(|| {
            // SAFETY: the caller's promise.
            unsafe { self.check_host_memory() };
            self.take_locks(&accesses);
        });
        let (offload, mut count) = (self.offload.as_ref(), 0);
        // Tasks can share a pipeline if they have the same route, and the same place for decoding.
        let way_of = |task: &u64| {
            let pass = self.plan.pass_of(*task);
            let is_offloaded = offload.is_some_and(|it| it.queue.plan.kind_of_pass[pass].is_some());
            (self.plan.passes[pass].route, is_offloaded)
        };
        let mut tasks = tasks.inspect(|_| count += 1).peekable();
        buffers::with_reuse(|| {
            while let Some(way @ (route, is_offloaded)) = tasks.peek().map(way_of) {
                let runner = Runner::new(self, route, &accesses);
                let alike = std::iter::from_fn(|| tasks.next_if(|task| way_of(task) == way));
                // SAFETY: the caller's promise.
                unsafe {
                    match offload.filter(|_| is_offloaded) {
                        Some(offload) => runner.offload(offload, alike),
                        None if self.plan.routes[route].replaces => runner.store(alike),
                        None => runner.run(alike),
                    }
                }
            }
        });
        if let Some(offload) = offload.filter(|it| it.tasks_left.fetch_sub(count, SeqCst) == count)
        {
            // SAFETY: the caller's promise.
            unsafe { offload::finish(self, offload, &accesses) };
        }
    }

    fn next_useful(&self, task: u64) -> u64 {
        if self.has_failed() { self.tasks() } else { task }
    }

    fn interrupt(&self, cause: &Error) {
        self.transfer().retry.as_ref().inspect(|retry| retry.interrupt(cause));
        let accesses = self.accesses.read().unwrap_or_else(PoisonError::into_inner);
        accesses.iter().for_each(|access| access.interrupt(cause));
    }

    fn fail_remaining(&self, cause: Error) {
        self.failure.get_or_init(|| cause);
    }

    fn moved(&self) -> usize {
        self.moved.load(Relaxed) + self.offload.as_ref().map_or(0, |it| it.queue.placed_bytes())
    }

    fn conclude(&self) -> Outcome {
        let accesses =
            std::mem::take(&mut *self.accesses.write().unwrap_or_else(PoisonError::into_inner));
        let unfinished = self.offload.as_ref().map_or(0, |offload| offload.queue.cancel());
        let mut status = self.status();
        assert!(unfinished == 0 || status.is_err(), "the last thread has waited for the GPU");
        for (access, pass) in accesses.into_iter().zip(&self.plan.passes) {
            let Err(cause) = access.finish(pass.unpacks) else { continue };
            // A replaced array explains any failure of its chunks, so that error wins.
            if status.is_ok() || cause.cause == Cause::Changed {
                status = Err(self.about_array(pass.selection, cause));
            }
        }
        if let Some(outside) = &self.outside {
            status = outside.conclude(status);
        }
        match status {
            Ok(()) => Outcome { done: self.plan.bytes, error: None },
            Err(cause) => cause.during(self.describe()).into(),
        }
    }
}
