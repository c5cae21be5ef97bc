//! A call whose arguments have been checked, from which work is made.

use std::ops::Range;
use std::sync::Arc;

use super::context::Context;
use super::request::{TrackedWork, Trackers, WorkerPool};
use super::snapshot::Source;
use crate::cuda::Location;
use crate::error::Result;
use crate::staging::{CopyPath, Packing};
use crate::storage::Direction;

/// A checked call. A graph makes new work from the same call at each replay.
pub(crate) trait CheckedCall: Sized + Send + Sync + 'static {
    /// Returns the context whose workers and buffers run the call.
    fn context(&self) -> &Arc<Context>;

    /// Returns whether the call reads or writes.
    fn direction(&self) -> Direction;

    /// Returns the trackers of the open files, or the array, that the call names.
    fn trackers(&self) -> Trackers;

    /// Returns whether one of the call's files is atomic and not yet published.
    fn has_draft(&self) -> bool {
        false
    }

    /// Returns the kinds of memory that the call uses.
    fn locations(&self) -> &[Location];

    /// Returns an address in each of the call's ranges of pageable memory.
    fn pageable_addresses(&self) -> Vec<usize>;

    /// Returns the most bytes that the call can move.
    fn bytes(&self) -> usize;

    /// Returns how many items have a result of their own.
    fn items(&self) -> usize {
        1
    }

    /// Returns the workers that run the call if it is not on a stream.
    fn workers(&self) -> Arc<WorkerPool> {
        self.context().resources().workers.clone()
    }

    /// Returns whether handing the call to a worker would cost more than doing it.
    fn is_quick(&self) -> bool {
        false
    }

    /// Returns the call's device memory in the order of its tasks, if it can go on a stream in steps.
    fn packing_for_steps(&self) -> Option<Packing> {
        None
    }

    /// Returns whether the call must run after its file's earlier appends, and off a stream.
    fn is_serial(&self) -> bool {
        false
    }

    /// Returns whether a stream may wait for the call.
    fn may_hold_stream(&self) -> bool {
        true
    }

    /// Returns offsets that include all those that the call may use in its files.
    fn extent(&self) -> Range<u64> {
        0..u64::MAX
    }

    /// Returns the memory that a snapshot must copy, or None if that is not known yet.
    fn sources(&self) -> Option<Vec<Source>>;

    /// Returns the same write of other memory, which has an entry for each of the [`Self::sources`].
    fn with_sources(self, sources: &[Source]) -> Result<Self>;

    /// Makes the work for one run. With a stream's `copy_path` and without `may_use_cufile`, this
    /// makes no CUDA call.
    fn make_work(&self, copy_path: CopyPath, may_use_cufile: bool) -> Result<TrackedWork>;
}
