//! What a request does, apart from which threads do it and when.

use std::ops::Range;
use std::sync::Arc;

use super::batch::Results;
use super::context::Context;
use super::file::File;
use super::ledger::{Ledger, Ledgers};
use super::outcome::Outcome;
use super::workers::Workers;
use crate::cuda::Location;
use crate::error::{Error, Result};
use crate::monitor::Subject;
use crate::staging::{Depot, Items, Strip, Transfer};
use crate::storage::Direction;

/// Numbered tasks, each of which is run or skipped once.
pub trait Work: Send + Sync {
    /// For work that has [`Self::rows`].
    fn items(&self) -> Option<&dyn Items> {
        None
    }

    fn transfer(&self) -> &Transfer;

    fn direction(&self) -> Direction {
        self.transfer().direction
    }

    fn tasks(&self) -> u64;

    /// How many threads can work on it.
    fn threads(&self) -> usize;

    /// For messages.
    fn describe(&self) -> String;

    fn subject(&self) -> Subject;

    /// Counts it as started. [`Self::conclude`] must follow.
    fn begin(&self);

    /// Does one thread's share.
    ///
    /// # Safety
    /// The work's memory is lent until [`Self::conclude`] returns.
    unsafe fn run(&self, tasks: &mut dyn Iterator<Item = u64>);

    /// The first task from `task` on that an early stop may not have made pointless.
    fn next_useful(&self, task: u64) -> u64;

    fn skip(&self, tasks: Range<u64>, cause: Option<Error>);

    /// Stops the tasks that are waiting for a server.
    fn interrupt(&self, cause: &Error) {
        self.transfer().terms.as_ref().inspect(|terms| terms.interrupt(cause));
    }

    /// Fails all that has not finished.
    fn doom(&self, cause: Error);

    /// The bytes moved so far.
    fn moved(&self) -> usize;

    /// Follows the last task. After it, the memory is no longer touched.
    fn conclude(&self) -> Outcome;

    /// After a failed write: what went wrong with the file of this one of its ledgers.
    fn failure_of(&self, _ledger: usize, outcome: &Outcome) -> Option<Error> {
        outcome.error.clone()
    }

    /// All of it as one row for each item, if it has that form and its files are open.
    fn rows(&self) -> Option<Vec<Strip>> {
        None
    }
}

/// Work, with the books that it is entered in.
pub struct Booking {
    pub work: Arc<dyn Work>,
    pub ledgers: Ledgers,
    pub results: Option<Arc<Results>>,
}

impl Booking {
    /// For work on one file.
    pub fn of(work: impl Work + 'static, ledger: &Arc<Ledger>) -> Self {
        Self { work: Arc::new(work), ledgers: [ledger.clone()].into(), results: None }
    }
}

/// A checked call, from which work can be made any number of times.
pub trait Order: Send + Sync + 'static {
    fn context(&self) -> &Arc<Context>;

    fn direction(&self) -> Direction;

    /// The open files that it names.
    fn files(&self) -> &[Arc<File>];

    /// The ledgers of the open files or the array that it names.
    fn ledgers(&self) -> Ledgers {
        self.files().iter().map(|file| file.ledger().clone()).collect()
    }

    /// The kinds of memory that it uses.
    fn locations(&self) -> &[Location];

    /// An address in each of its ranges of pageable memory.
    fn pageable_addresses(&self) -> Vec<usize>;

    fn bytes(&self) -> usize;

    fn items(&self) -> usize;

    /// Those that run it, if it is not on a stream.
    fn workers(&self) -> Arc<Workers> {
        self.context().resources().workers.clone()
    }

    /// Whether handing it to a worker would cost more than doing it.
    fn is_quick(&self) -> bool {
        false
    }

    /// With a ferry, this makes no CUDA call unless `may_use_cufile`.
    fn book(&self, depot: Depot, may_use_cufile: bool) -> Result<Booking>;
}
