//! How long a lease waits for a file that is locked.

use std::time::{Duration, Instant};

use super::lock::{LockPurpose, is_held_by_this_process};
use crate::error::{Error, Kind, Result};
use crate::logging::print_warning;
use crate::storage::Store;

/// What keeps a lease from getting its lock.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Blocker {
    /// An array of this process in mode r, by the number of its lease.
    OwnHolder(u64),
    OwnWriter,
    OtherDescriptor,
    /// Another process's lock file, which that process removes or this one takes over.
    LockFile,
}

/// A wait for one blocker to go.
pub(crate) struct LockWait {
    pub blocker: Blocker,
    start: Instant,
    last_change: (Option<std::time::SystemTime>, Instant),
    is_long: bool,
}

impl LockWait {
    const SHORT_WAIT: Duration = Duration::from_secs(2);
    const STALE_AFTER: Duration = Duration::from_secs(10);

    /// Starts the wait.
    pub fn new(blocker: Blocker) -> Self {
        let start = Instant::now();
        Self { blocker, start, last_change: (None, start), is_long: false }
    }

    /// Returns how long to sleep before the next try, or fails if the lease is to give up.
    pub fn next_pause(&mut self, store: &Store, purpose: LockPurpose) -> Result<Duration> {
        const CLOSE_WRITER: &str = "close it wherever else it is open for writing";
        const CLOSE_OWN: &str = "close it wherever else this process, or its parent, has it open";
        let (file, waited) = (store.require_local()?, self.start.elapsed());
        let locked = |remedy| {
            Err(Error::new(Kind::Io, format!("\"{}\" is locked", file.name())).with_remedy(remedy))
        };
        let modified = file.file().metadata()?.modified().ok();
        if modified != self.last_change.0 {
            self.last_change = (modified, Instant::now());
        }
        let has_become_long =
            waited > Self::SHORT_WAIT && !std::mem::replace(&mut self.is_long, true);
        let is_stale = purpose == LockPurpose::OpenForWriting
            && self.last_change.1.elapsed() > Self::STALE_AFTER;
        let warn = |what| {
            print_warning(format!("waiting for another process to {what} \"{}\"", file.name()))
        };
        match self.blocker {
            Blocker::OwnHolder(_) if has_become_long => {
                return locked("close the arrays that are open in it with mode r");
            }
            Blocker::OtherDescriptor if has_become_long => match purpose {
                LockPurpose::ReadOnlyArray | LockPurpose::Lookup => return locked(CLOSE_WRITER),
                _ if is_held_by_this_process(file) => return locked(CLOSE_OWN),
                _ => warn("close"),
            },
            Blocker::OtherDescriptor if is_stale => return locked(CLOSE_WRITER),
            Blocker::LockFile if has_become_long => warn("finish with"),
            _ => {}
        }
        Ok((waited / 8).clamp(Duration::from_micros(100), Duration::from_millis(20)))
    }
}
