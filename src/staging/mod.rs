//! Moving pieces between storage and memory, through bounce buffers where that is needed.

mod bounce;
mod cache;
mod host;
mod pool;
mod progress;
mod slot;

use std::sync::Arc;

pub use pool::SlotPool;
pub use progress::Progress;

use crate::cuda::{CudaContext, cufile};
use crate::error::{Error, Kind, Result};
use crate::stats::{Flow, Stats, Traffic};
use crate::storage::{Direction, Piece, Storage};

pub enum Route {
    Host,
    Bounce(CudaContext),
    CuFile(CudaContext, Arc<cufile::Handle>),
}

/// When to bypass the page cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direct {
    Never,
    WholePages,
    /// Also for partial pages, by reading all of them into a bounce buffer.
    Overread,
}

/// Everything that the pieces of one request have in common.
pub struct Transfer {
    pub route: Route,
    pub storage: Arc<dyn Storage>,
    pub direction: Direction,
    pub direct: Direct,
    /// Whether the link would sit waiting for data that is still in a core's private cache.
    pub evict: bool,
    pub slots: Arc<SlotPool>,
    pub stats: Arc<Stats>,
}

impl Transfer {
    /// Moves each piece, and returns when their memory is no longer touched.
    ///
    /// # Safety
    /// The pieces' memory is of the route's kind, and is lent to this call.
    pub unsafe fn run(&self, pieces: impl Iterator<Item = Piece>, progress: &Progress) {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.route {
                Route::Host => pieces.for_each(|piece| {
                    self.record(progress, piece, host::move_user_memory(self, piece));
                }),
                Route::Bounce(context) => bounce::run(self, *context, pieces, progress),
                Route::CuFile(context, handle) => pieces.for_each(|piece| {
                    self.record(progress, piece, self.through_cufile(*context, handle, piece));
                }),
            }
        }
    }

    unsafe fn through_cufile(
        &self,
        cuda: CudaContext,
        file: &cufile::Handle,
        piece: Piece,
    ) -> Moved {
        let _entered = cuda.enter()?;
        // SAFETY: the promise made to `run`.
        repeat(self.direction, piece, |Piece { offset, address, size }| unsafe {
            match self.direction {
                Direction::Read => file.read(address, size, offset),
                Direction::Write => file.write(address, size, offset),
            }
        })
    }

    fn record(&self, progress: &Progress, piece: Piece, moved: Moved) {
        let (count, stop) = match moved {
            Ok(()) => (piece.size, None),
            Err(short) => (short.count, Some(short.error)),
        };
        self.traffic().bytes.add(count);
        progress.advance(count);
        if let Some(error) = stop {
            progress.stop_at(piece.offset + count as u64, error);
        }
    }

    pub fn flow(&self) -> &Flow {
        match self.direction {
            Direction::Read => &self.stats.read,
            Direction::Write => &self.stats.write,
        }
    }

    pub fn traffic(&self) -> &Traffic {
        match self.route {
            Route::Host => &self.flow().host,
            Route::Bounce(_) => &self.flow().bounce,
            Route::CuFile(..) => &self.flow().cufile,
        }
    }
}

/// All of a piece was moved, or less.
type Moved = Result<(), Short>;

struct Short {
    count: usize,
    /// None at the end of the file.
    error: Option<Error>,
}

impl Short {
    /// The same stop, seen from a piece that starts `earlier` bytes before.
    fn after(self, earlier: usize) -> Self {
        Self { count: earlier + self.count, ..self }
    }
}

impl From<Error> for Short {
    fn from(error: Error) -> Self {
        Self { count: 0, error: Some(error) }
    }
}

/// Repeats an attempt that may be short until all of `piece` is moved.
fn repeat(
    direction: Direction,
    piece: Piece,
    mut attempt: impl FnMut(Piece) -> Result<usize>,
) -> Moved {
    let mut count = 0;
    while count < piece.size {
        match attempt(piece.after(count)) {
            Err(error) if error.is_errno(libc::EINTR) => {}
            Err(error) => return Err(Short { count, error: Some(error) }),
            Ok(0) => {
                let stalled = || Error::new(Kind::Io, "the file accepts no more bytes");
                return Err(Short { count, error: (direction == Direction::Write).then(stalled) });
            }
            Ok(more) => count += more,
        }
    }
    Ok(())
}
