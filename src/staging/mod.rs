//! Moving pieces between storage and memory, through bounce buffers where that is needed.

mod backoff;
mod bounce;
mod cache;
mod convoy;
mod host;
mod lone;
mod pool;
mod progress;
mod slot;
mod window;

use std::sync::Arc;

pub use convoy::Convoys;
pub use pool::SlotPool;
pub use progress::Progress;
pub use window::Window;

use crate::cuda::{CudaContext, Stream, cufile};
use crate::error::{Error, Kind, Result};
use crate::stats::{Flow, Stats, Traffic};
use crate::storage::{Direction, Piece, Storage};

pub enum Route {
    Host,
    /// Each thread has bounce buffers of its own.
    Bounce(CudaContext),
    /// The threads share them.
    Window(Window),
    /// One thread, one bounce buffer, and the default stream.
    Lone(CudaContext),
    CuFile(CudaContext, Arc<cufile::Handle>),
}

/// When to bypass the page cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direct {
    Never,
    WholePages,
    /// On the way to the device also for partial pages, by reading all of them.
    Overread,
}

/// Everything that the pieces of one request have in common.
pub struct Transfer {
    pub route: Route,
    pub storage: Arc<dyn Storage>,
    pub direction: Direction,
    pub direct: Direct,
    /// For a long read, where a copy can wait until its thread has read some more, and for others.
    pub convoys: Option<Convoys>,
    pub slots: Arc<SlotPool>,
    pub stats: Arc<Stats>,
}

impl Transfer {
    /// Does one thread's share of the work.
    ///
    /// # Safety
    /// The pieces' memory is of the route's kind, and is lent until [`Self::finish`] returns.
    pub unsafe fn run(&self, pieces: impl Iterator<Item = Piece>, progress: &Progress) {
        let record = |piece, moved| self.record(progress, piece, moved);
        // SAFETY: the caller's promise.
        unsafe {
            match &self.route {
                Route::Host => pieces.for_each(|p| record(p, host::move_user_memory(self, p))),
                Route::Bounce(cuda) => bounce::run(self, *cuda, pieces, progress),
                Route::Window(window) => window.fill(self, pieces, progress),
                Route::Lone(cuda) => pieces.for_each(|p| record(p, lone::run(self, *cuda, p))),
                Route::CuFile(cuda, file) => {
                    pieces.for_each(|p| record(p, self.through_cufile(*cuda, file, p)))
                }
            }
        }
    }

    /// Follows the last [`Self::run`]. After it, the memory is no longer touched.
    pub fn finish(&self, progress: &Progress) {
        if let Route::Window(window) = &self.route {
            window.close(self, progress);
        }
    }

    /// Queues the copy between `chunk` on the device and `staged` in a bounce buffer.
    unsafe fn queue_copy(&self, stream: &Stream, chunk: Piece, staged: Piece) -> Result<()> {
        // SAFETY: the caller keeps both until it has waited for the stream.
        unsafe {
            match self.direction {
                Direction::Read => stream.copy_to_device(chunk.address, staged.address, chunk.size),
                Direction::Write => {
                    stream.copy_from_device(staged.address, chunk.address, chunk.size)
                }
            }
        }?;
        self.flow().copies.add(chunk.size);
        Ok(())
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
            if self.direction == Direction::Write {
                return file.write(address, size, offset);
            }
            // Asked for more than the file has, cuFile overwrites the buffer past its count.
            match self.storage.size()?.saturating_sub(offset).min(size as u64) {
                0 => Ok(0),
                readable => file.read(address, readable as usize, offset),
            }
        })
    }

    fn record(&self, progress: &Progress, piece: Piece, moved: Moved) {
        let count = Short::count_of(&moved, piece);
        self.traffic().bytes.add(count);
        progress.advance(count);
        if let Err(short) = moved {
            progress.stop_at(piece.offset + count as u64, short.error);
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
            Route::Bounce(_) | Route::Window(_) | Route::Lone(_) => &self.flow().bounce,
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
    fn count_of(moved: &Moved, piece: Piece) -> usize {
        moved.as_ref().map_or_else(|short| short.count, |()| piece.size)
    }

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
