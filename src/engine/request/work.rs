//! What a request does, apart from which threads do it and when.

use std::ops::Range;

use super::outcome::Outcome;
use crate::error::{Error, catch_panic};
use crate::monitor::Backend;
use crate::staging::{Segment, SegmentOwner, Transfer};
use crate::storage::Direction;

/// Numbered tasks, each of which is run or skipped once.
pub trait Work: Send + Sync {
    /// For work that has [`Self::rows`].
    fn items(&self) -> Option<&dyn SegmentOwner> {
        None
    }

    fn transfer(&self) -> &Transfer;

    fn direction(&self) -> Direction {
        self.transfer().direction
    }

    fn tasks(&self) -> u64;

    /// How many threads can work on it.
    fn threads(&self) -> usize;

    /// Describes the work, for messages.
    fn describe(&self) -> String;

    /// Returns the ways that the bytes take, for counters and monitors.
    fn routes(&self) -> Routes;

    /// Returns what the work reads or writes, for monitors.
    fn target(&self) -> Target;

    /// Does one thread's share.
    ///
    /// # Safety
    /// The work's memory is lent until [`Self::conclude`] returns.
    unsafe fn run(&self, tasks: &mut dyn Iterator<Item = u64>);

    /// Calls [`Self::run`], and makes a panic the work's failure.
    ///
    /// # Safety
    /// As for [`Self::run`].
    unsafe fn run_catching_panics(&self, tasks: &mut dyn Iterator<Item = u64>) {
        let ran = catch_panic(|| {
            // SAFETY: the caller's promise.
            unsafe { self.run(tasks) };
            Ok(())
        });
        ran.unwrap_or_else(|bug| self.fail_remaining(bug));
    }

    /// The first task from `task` on that an early stop may not have made pointless.
    fn next_useful(&self, task: u64) -> u64;

    fn skip(&self, tasks: Range<u64>, cause: Option<Error>);

    /// Stops the tasks that are waiting for a server.
    fn interrupt(&self, cause: &Error) {
        self.transfer().retry.as_ref().inspect(|retry| retry.interrupt(cause));
    }

    /// Fails all that has not finished.
    fn fail_remaining(&self, cause: Error);

    /// The bytes moved so far.
    fn moved(&self) -> usize;

    /// Follows the last task. After it, the memory is no longer touched.
    fn conclude(&self) -> Outcome;

    /// After a failed write: what went wrong with the file of this one of its trackers.
    fn failure_of(&self, _ledger: usize, outcome: &Outcome) -> Option<Error> {
        outcome.error.clone()
    }

    /// All of it as one row for each item, if it has that form and its files are open.
    fn rows(&self) -> Option<Vec<Segment>> {
        None
    }
}

/// The ways that one request's bytes take. Only a batch can have both kinds of memory.
pub struct Routes {
    pub has_host_memory: bool,
    pub device: Option<DevicePath>,
}

impl Routes {
    /// Returns the routes of a request with one buffer, which is on the host if `device` is None.
    pub fn only(device: Option<DevicePath>) -> Self {
        Self { has_host_memory: device.is_none(), device }
    }
}

/// How bytes get between storage and device memory.
#[derive(Clone, Copy, PartialEq)]
pub enum DevicePath {
    BounceBuffers,
    CuFile,
    /// The device copies from the file's registered mapping.
    Mapping,
}

impl DevicePath {
    /// Returns the path of a request that has no registered mapping.
    pub fn cufile_if(uses_cufile: bool) -> Self {
        if uses_cufile { Self::CuFile } else { Self::BounceBuffers }
    }
}

/// The file or array, and the range of it, that a request reads or writes.
pub struct Target {
    pub name: String,
    pub offset: u64,
    pub size: usize,
    /// The kind of storage, whatever the route.
    pub backend: Backend,
}
