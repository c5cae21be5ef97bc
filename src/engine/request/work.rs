//! What a request does, apart from which threads do it and when.

use std::ops::Range;

use super::outcome::Outcome;
use crate::error::{Error, catch_panic};
use crate::monitor::Backend;
use crate::staging::{Segment, SegmentOwner, Transfer};
use crate::storage::Direction;

/// Numbered tasks, each of which is run or skipped once.
pub(crate) trait Work: Send + Sync {
    /// Returns the owner of the work's segments. Only work that has [`Self::item_segments`] needs one.
    fn segment_owner(&self) -> Option<&dyn SegmentOwner> {
        None
    }

    /// Returns the state that all the tasks share.
    fn transfer(&self) -> &Transfer;

    /// Returns whether the work reads or writes.
    fn direction(&self) -> Direction {
        self.transfer().direction
    }

    /// Returns the number of tasks.
    fn tasks(&self) -> u64;

    /// Returns how many threads can run tasks at once.
    fn threads(&self) -> usize;

    /// Describes the work, for messages.
    fn describe(&self) -> String;

    /// Returns the ways that the bytes take, for counters and monitors.
    fn routes(&self) -> Routes;

    /// Returns what the work reads or writes, for monitors.
    fn target(&self) -> RequestTarget;

    /// Runs one thread's share of the tasks.
    ///
    /// # Safety
    /// The work's memory stays valid, and otherwise unused, until [`Self::conclude`] returns.
    unsafe fn run(&self, tasks: &mut dyn Iterator<Item = u64>);

    /// Calls [`Self::run`], and makes a panic the work's failure.
    ///
    /// # Safety
    /// As for [`Self::run`].
    unsafe fn run_catching_panics(&self, tasks: &mut dyn Iterator<Item = u64>) {
        let ran = catch_panic(|| {
            // SAFETY: the caller keeps the memory valid.
            unsafe { self.run(tasks) };
            Ok(())
        });
        ran.unwrap_or_else(|bug| self.fail_remaining(bug));
    }

    /// Returns the first task from `task` on that may still be needed after an early stop.
    fn next_useful(&self, task: u64) -> u64;

    /// Leaves tasks undone. The cause is None if an earlier stop has made them needless, and by
    /// default any other fails the whole request.
    fn skip(&self, _tasks: Range<u64>, cause: Option<Error>) {
        cause.into_iter().for_each(|cause| self.fail_remaining(cause));
    }

    /// Stops the tasks that are waiting for a server.
    fn interrupt(&self, cause: &Error) {
        self.transfer().retry.as_ref().inspect(|retry| retry.interrupt(cause));
    }

    /// Fails every part that has not finished.
    fn fail_remaining(&self, cause: Error);

    /// Returns the bytes moved so far.
    fn moved(&self) -> usize;

    /// Returns whether the work is in a call that may rightly take long, and that [`Self::moved`] does not show.
    fn works_without_progress(&self) -> bool {
        false
    }

    /// Returns the outcome, after the last task. The memory is then no longer touched.
    fn conclude(&self) -> Outcome;

    /// Returns a failed write's error for the file whose tracker has this index.
    fn failure_of(&self, _tracker: usize, outcome: &Outcome) -> Option<Error> {
        outcome.error.clone()
    }

    /// Returns the work as one row for each item, if it has that form and its files are open.
    fn item_segments(&self) -> Option<Vec<Segment>> {
        None
    }
}

/// The ways that one request's bytes take. Only a batch can have both kinds of memory.
pub(crate) struct Routes {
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
pub(crate) enum DevicePath {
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
pub(crate) struct RequestTarget {
    pub name: String,
    pub offset: u64,
    pub size: usize,
    /// The kind of storage, whatever the route.
    pub backend: Backend,
}
