//! The work of one range, or of one strided selection, of one file.

use std::ops::Range;
use std::sync::{Arc, Once};

use super::outcome::{self, Outcome, describe};
use super::plan::Plan;
use super::selection::Selection;
use super::work::Work;
use crate::cuda::{CudaContext, cufile};
use crate::error::{Error, Result};
use crate::monitor::{Backend, Subject};
use crate::staging::{
    Depot, Items, Progress, Strip, Transfer, Window, append_from_device, lone, mapped,
    move_user_memory,
};
use crate::storage::{Direction, Piece, Store};

pub enum Route {
    /// Straight to host memory.
    Host,
    /// As strips, through bounce buffers that each thread has to itself, or through cuFile.
    Strips(Option<Arc<cufile::Handle>>),
    /// Through bounce buffers that the threads share.
    Window(Window),
    /// One thread, one bounce buffer, and the default stream.
    Lone(CudaContext),
    /// The device copies from the file's registered mapping.
    Mapped(CudaContext),
    /// From the device to host memory as a whole, and then to the end of the file.
    Append(CudaContext),
}

pub struct Single {
    /// First, so that cuFile lets go of the file before that is closed.
    pub route: Route,
    pub storage: Arc<Store>,
    pub transfer: Transfer,
    pub device: Option<CudaContext>,
    /// With a selection, this cuts up its bytes as if they had no gaps.
    pub plan: Plan,
    pub selection: Option<Arc<Selection>>,
    pub progress: Progress,
    pub prepared: Once,
}

impl Single {
    fn origin(&self) -> u64 {
        self.plan.whole.offset
    }

    fn strip(&self, piece: Piece) -> Strip {
        Strip { position: piece.offset - self.origin(), ..Strip::of(piece, self.device) }
    }

    fn prepare(&self) {
        let Plan { whole, threads, .. } = self.plan;
        if threads > 1 && self.direction() == Direction::Write {
            let extent =
                self.selection.as_ref().map_or(whole.offset..whole.end(), |s| s.file.clone());
            self.prepared
                .call_once(|| self.transfer.expect_writes(&**self.storage, extent, whole.size));
        }
    }
}

impl Work for Single {
    fn items(&self) -> Option<&dyn Items> {
        Some(self)
    }

    fn transfer(&self) -> &Transfer {
        &self.transfer
    }

    fn tasks(&self) -> u64 {
        self.plan.count
    }

    fn threads(&self) -> usize {
        self.plan.threads
    }

    fn describe(&self) -> String {
        describe(self.direction(), self.selection.is_some(), self.plan.whole, self.storage.name())
    }

    fn subject(&self) -> Subject {
        let writes = self.direction() == Direction::Write;
        let backend = match self.route {
            Route::Strips(Some(_)) => Backend::Gds,
            _ if !writes && self.storage.mapping().is_some() => Backend::Mmap,
            _ => self.storage.backend(),
        };
        let (source, Piece { offset, size, .. }) = (self.storage.name().into(), self.plan.whole);
        Subject { source, offset, size, backend, writes, is_on_device: self.device.is_some() }
    }

    fn begin(&self) {
        let flow = self.transfer.flow();
        let traffic = match (&self.route, self.device) {
            (Route::Strips(Some(_)), _) => &flow.cufile,
            (Route::Mapped(_), _) => &self.transfer.stats.mapped,
            (_, Some(_)) => &flow.bounce,
            (_, None) => &flow.host,
        };
        outcome::begin(&self.transfer, [traffic]);
    }

    unsafe fn run(&self, tasks: &mut dyn Iterator<Item = u64>) {
        let (transfer, progress) = (&self.transfer, &self.progress);
        let (access, flow) = (transfer.on(&**self.storage), transfer.flow());
        let pieces =
            tasks.map(|task| self.plan.piece(task)).filter(|piece| piece.offset < progress.limit());
        let pieces = pieces.inspect(|_| self.prepare());
        // SAFETY: the caller's promise, and the route was chosen from the memory.
        unsafe {
            match (&self.route, &transfer.depot, &self.selection) {
                (Route::Window(window), ..) => window.fill(access, pieces, progress),
                (Route::Mapped(context), ..) => {
                    let file = self.storage.local().expect("it has a mapping");
                    let left = mapped::copy(transfer, file, *context, pieces, progress);
                    if let Some(left) = left {
                        let tasks = left.map(|piece| std::iter::once(self.strip(piece)));
                        transfer.move_strips(self, tasks);
                    }
                }
                (Route::Append(context), ..) => {
                    pieces.for_each(|piece| append_from_device(access, *context, piece, progress))
                }
                (Route::Host, Depot::Pool(pool), _) => pieces.for_each(|piece| {
                    progress.record(&flow.host, piece, move_user_memory(access, pool, piece));
                }),
                (Route::Lone(context), Depot::Pool(pool), _) => pieces.for_each(|piece| {
                    progress.record(&flow.bounce, piece, lone::run(access, pool, *context, piece));
                }),
                (_, _, None) => transfer
                    .move_strips(self, pieces.map(|piece| std::iter::once(self.strip(piece)))),
                (_, _, Some(selection)) => {
                    let positions = pieces
                        .map(|piece| piece.offset - self.origin()..piece.end() - self.origin());
                    let strips = |positions| {
                        Selection::strips(&**selection, transfer.direction, self.device, positions)
                    };
                    transfer.move_strips(self, positions.map(strips));
                }
            }
        }
    }

    fn next_useful(&self, task: u64) -> u64 {
        let limit = self.progress.limit();
        let has_stopped =
            limit < self.plan.whole.end() && self.plan.lowest_offset_from(task) >= limit;
        if has_stopped { self.plan.count } else { task }
    }

    fn skip(&self, tasks: Range<u64>, cause: Option<Error>) {
        self.progress.stop_at(self.plan.lowest_offset_from(tasks.start), cause);
    }

    fn doom(&self, cause: Error) {
        self.progress.stop_at(self.origin(), Some(cause));
    }

    fn moved(&self) -> usize {
        self.progress.moved()
    }

    fn conclude(&self) -> Outcome {
        if let Route::Window(window) = &self.route {
            window.close(&self.transfer, &self.progress);
        }
        let done = (self.progress.limit() - self.origin()) as usize;
        let request = || self.describe();
        let stopped =
            |cause: Error| cause.during(format!("{} stopped after {done} bytes", request()));
        outcome::conclude(
            &self.transfer,
            Outcome { done, error: self.progress.take_cause().map(stopped) },
            request,
        )
    }

    fn rows(&self) -> Option<Vec<Strip>> {
        self.selection.is_none().then(|| vec![self.strip(self.plan.whole)])
    }
}

impl Items for Single {
    fn storage(&self, _: u32) -> Result<Arc<Store>> {
        Ok(self.storage.clone())
    }

    fn cufile(&self, _: &Strip) -> Option<Arc<cufile::Handle>> {
        if let Route::Strips(handle) = &self.route { handle.clone() } else { None }
    }

    fn limit(&self, _: u32) -> u64 {
        self.progress.limit() - self.origin()
    }

    fn stop_at(&self, _: u32, position: u64, cause: Option<Error>) {
        self.progress.stop_at(self.origin() + position, cause);
    }

    fn leave_storage(&self, _: &[Strip]) {}

    fn settle(&self, _: &[Strip], moved: usize) {
        self.progress.advance(moved);
    }
}
