//! What the threads of one request share.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Once, OnceLock, RwLock};

use super::device::BatchQueue;
use super::pass::Visit;
use super::plan::Plan;
use super::shared_chunks::SharedChunks;
use crate::array::dataset::{ChunkAccess, Dataset};
use crate::array::description::{Shape, format_list};
use crate::array::partition::Part;
use crate::config::{CompatMode, Settings};
use crate::error::{Cause, Error, Kind, Result};
use crate::process::{is_readable, is_writable};
use crate::staging::Transfer;
use crate::storage::Direction;

/// One run of a read or a write. The first failure stops it.
pub(crate) struct ArrayWork {
    pub name: String,
    pub plan: Arc<Plan>,
    /// One for each of the plan's routes.
    pub transfers: Vec<Transfer>,
    /// Set if the GPU decodes chunks.
    pub offload: Option<Offload>,
    /// Whether any buffer is device memory, and whether any is not.
    pub is_on_device: bool,
    pub has_host_memory: bool,
    pub settings: Settings,
    /// None if cuFile is not to be used.
    pub cufile_mode: Option<CompatMode>,
    pub outside: Option<ExtendedDataset>,
    /// One for each pass, until the request concludes.
    pub accesses: RwLock<Vec<Box<dyn ChunkAccess>>>,
    pub shared_chunks: SharedChunks,
    pub moved: AtomicUsize,
    pub failure: OnceLock<Error>,
    /// Runs [`Self::check_host_memory`] and [`Self::take_locks`] before the first task.
    pub checked: Once,
}

/// What the threads of a read share if the GPU decodes chunks.
pub(crate) struct Offload {
    /// Each chunk there has the number of its pass, and its visit.
    pub queue: BatchQueue<(usize, Visit)>,
    /// Moves the stored bytes.
    pub transfer: Transfer,
    /// The tasks that are not claimed, or whose thread has not left the request.
    pub tasks_left: AtomicU64,
}

/// Where something has failed: the numbers of a pass and of a selection, and a chunk's position.
#[derive(Clone)]
pub(crate) struct Place {
    pub pass: usize,
    pub selection: usize,
    pub chunk: Shape,
}

impl ArrayWork {
    /// Returns the place of a pass's part.
    pub fn place_of(&self, pass: usize, part: &Part) -> Place {
        Place { pass, selection: self.plan.passes[pass].selection, chunk: part.chunk.clone() }
    }

    /// Adds the name of a selection's array to an error, unless the request's name has it.
    pub fn about_array(&self, selection: usize, error: Error) -> Error {
        if self.plan.selections.len() > 1 {
            error.during(&self.plan.array_names[selection])
        } else {
            error
        }
    }

    /// Records the request's first failure, with the name of its chunk or of its element.
    pub fn fail_at(&self, Place { pass, selection, chunk }: &Place, cause: Error) {
        self.failure.get_or_init(|| {
            let what = match cause.cause {
                Cause::Overflow(address) => format!(
                    "element {}",
                    format_list(&self.plan.selections[*selection].index_at(address))
                ),
                _ => self.plan.passes[*pass].source.name_of(self.transfers[0].direction, chunk),
            };
            self.about_array(*selection, cause.during(what))
        });
    }

    /// Returns the first failure, if there has been one.
    pub fn status(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Returns whether any failure has been recorded.
    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    /// Takes the locks of several files in one order, so that two requests cannot wait for each other.
    pub fn take_locks(&self, accesses: &[Box<dyn ChunkAccess>]) {
        let mut locking = Vec::from_iter(
            accesses.iter().enumerate().filter_map(|(pass, it)| Some((it.lock_order()?, pass))),
        );
        locking.sort_unstable();
        for &(_, pass) in locking.iter().filter(|_| locking.len() > 1 && !self.has_failed()) {
            if let Err(cause) = accesses[pass].lock() {
                self.failure
                    .get_or_init(|| self.about_array(self.plan.passes[pass].selection, cause));
            }
        }
    }

    /// Fails the request if either end of a host buffer is unmapped, since a copy would crash.
    pub unsafe fn check_host_memory(&self) {
        let is_usable = |address| match self.transfers[0].direction {
            // SAFETY: the byte is selected, and no task has begun.
            Direction::Read => unsafe { is_writable(address) },
            Direction::Write => is_readable(address),
        };
        for (number, selection) in self.plan.selections.iter().enumerate() {
            let Range { start, end } = selection.memory;
            if start < end
                && !selection.location.kind.is_on_device()
                && !(is_usable(start) && is_usable(end - 1))
            {
                self.failure
                    .get_or_init(|| self.about_array(number, Error::from_errno(libc::EFAULT)));
            }
        }
    }
}

/// An extended dataset, which a write to one array uses in place of the array's own.
#[derive(Clone)]
pub(crate) struct ExtendedDataset {
    pub dataset: Arc<dyn Dataset>,
    /// For an append, whose shape is stored after its elements: whether an earlier append has failed.
    pub growth: Option<Arc<AtomicBool>>,
}

impl ExtendedDataset {
    /// Stores an append's shape if its elements were written, and those of all earlier ones.
    pub fn conclude(&self, written: Result<()>) -> Result<()> {
        let Some(has_failed) = &self.growth else { return written };
        let grow = |()| match has_failed.load(Relaxed) {
            true => Err(Error::new(Kind::Io, "an earlier append has failed")
                .with_remedy("refresh the array")),
            false => self.dataset.resizable()?.grow()?(),
        };
        written.and_then(grow).inspect_err(|_| has_failed.store(true, Relaxed))
    }
}
