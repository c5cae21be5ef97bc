//! How long a lease waits for a file that is locked.

use std::time::{Duration, Instant};

use super::Access;
use super::lock::is_held_by_this_process;
use crate::error::{Error, Kind, Result};
use crate::logging::print_warning;
use crate::storage::Store;

/// Who is in the way of a lease.
#[derive(Clone, Copy, PartialEq)]
pub enum Obstacle {
    OwnHolder(u64),
    OwnWriter,
    OtherDescriptor,
    /// It goes by itself, or is taken over.
    LockFile,
}

/// A wait for one obstacle to go.
pub struct Waiting {
    pub obstacle: Obstacle,
    start: Instant,
    last_change: (Option<std::time::SystemTime>, Instant),
    is_long: bool,
}

impl Waiting {
    const BRIEF: Duration = Duration::from_secs(2);
    const WITHOUT_A_CHANGE: Duration = Duration::from_secs(10);

    pub fn new(obstacle: Obstacle) -> Self {
        Self {
            obstacle,
            start: Instant::now(),
            last_change: (None, Instant::now()),
            is_long: false,
        }
    }

    /// Says how long to sleep, or gives up.
    pub fn next_pause(&mut self, store: &Store, access: Access) -> Result<Duration> {
        let (file, waited) = (store.require_local()?, self.start.elapsed());
        let locked = |remedy| {
            Err(Error::new(Kind::Io, format!("\"{}\" is locked", file.name())).with_remedy(remedy))
        };
        let modified = file.file().metadata()?.modified().ok();
        if modified != self.last_change.0 {
            self.last_change = (modified, Instant::now());
        }
        let has_become_long = waited > Self::BRIEF && !std::mem::replace(&mut self.is_long, true);
        match self.obstacle {
            Obstacle::OwnHolder(_) if has_become_long => {
                return locked("close the arrays that are open in it with mode r");
            }
            Obstacle::OtherDescriptor if has_become_long => match access {
                Access::Hold | Access::Look => {
                    return locked("close it wherever else it is open for writing");
                }
                _ if is_held_by_this_process(file) => {
                    return locked(
                        "close it wherever else this process, or its parent, has it open",
                    );
                }
                _ => print_warning(format!(
                    "waiting for another process to close \"{}\"",
                    file.name()
                )),
            },
            Obstacle::OtherDescriptor
                if access == Access::Open
                    && self.last_change.1.elapsed() > Self::WITHOUT_A_CHANGE =>
            {
                return locked("close it wherever else it is open for writing");
            }
            Obstacle::LockFile if has_become_long => print_warning(format!(
                "waiting for another process to finish with \"{}\"",
                file.name()
            )),
            _ => {}
        }
        Ok((waited / 8).clamp(Duration::from_micros(100), Duration::from_millis(20)))
    }
}
