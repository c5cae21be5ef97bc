//! What the threads of one request share.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Once, OnceLock, RwLock};

use super::plan::Plan;
use crate::array::dataset::ChunkAccess;
use crate::array::description::format_list;
use crate::array::selection::CheckedSelection;
use crate::config::{CompatMode, Settings};
use crate::error::{Cause, Error, Result};
use crate::process::{is_readable, is_writable};
use crate::staging::Transfer;
use crate::storage::Direction;

/// One run of a read or a write. The first failure stops it.
pub(crate) struct ArrayWork {
    pub name: String,
    pub plan: Arc<Plan>,
    pub selection: Arc<CheckedSelection>,
    pub transfer: Transfer,
    pub settings: Settings,
    /// None if cuFile is not to be used.
    pub cufile_mode: Option<CompatMode>,
    /// One for each pass, until the request concludes.
    pub accesses: RwLock<Vec<Box<dyn ChunkAccess>>>,
    pub moved: AtomicUsize,
    pub failure: OnceLock<Error>,
    /// Runs [`Self::check_host_memory`] before the first task.
    pub checked: Once,
}

impl ArrayWork {
    /// Records the request's first failure, with the name of its chunk or of its element.
    pub fn fail_at(&self, pass: usize, chunk: &[u64], cause: Error) {
        self.failure.get_or_init(|| match (cause.cause, &self.selection.region) {
            (Cause::Overflow(address), Some(region)) => {
                cause.during(format!("element {}", format_list(&region.index_at(address))))
            }
            _ => {
                cause.during(self.plan.passes[pass].source.name_of(self.transfer.direction, chunk))
            }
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

    /// Returns whether the buffer is device memory.
    pub fn is_on_device(&self) -> bool {
        self.selection.location.kind.is_on_device()
    }

    /// Fails the request if either end of a host buffer is unmapped, since a copy would crash.
    pub unsafe fn check_host_memory(&self) {
        let Range { start, end } = self.selection.memory;
        let is_usable = |address| match self.transfer.direction {
            // SAFETY: both bytes are selected, and no task has begun.
            Direction::Read => unsafe { is_writable(address) },
            Direction::Write => is_readable(address),
        };
        if !(self.is_on_device() || (is_usable(start) && is_usable(end - 1))) {
            self.failure.get_or_init(|| Error::from_errno(libc::EFAULT));
        }
    }
}
