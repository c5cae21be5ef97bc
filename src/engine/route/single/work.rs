//! The work of one range, or of one strided selection, of one file.

use std::ops::Range;
use std::sync::{Arc, Once};

use crate::cuda::{CudaContext, cufile};
use crate::engine::plan::PiecePlan;
use crate::engine::request::{DevicePath, Outcome, RequestTarget, Routes, Work, describe};
use crate::engine::strided::StridedRuns;
use crate::error::{Error, Result};
use crate::monitor::Backend;
use crate::staging::{
    CopyPath, Progress, Segment, SegmentOwner, SharedBuffers, Transfer, append_from_device,
    in_steps, inline, mapped, move_user_memory,
};
use crate::storage::{Direction, Piece, Store};

/// How the bytes of a request on one file move.
pub(crate) enum Route {
    /// Straight to host memory.
    Host,
    /// By the transfer's copy path, or through cuFile.
    Segments(Option<Arc<cufile::CuFileHandle>>),
    /// Through bounce buffers that the threads share.
    SharedBuffers(Box<SharedBuffers>),
    /// One thread, one bounce buffer, and the default stream.
    Inline(CudaContext),
    /// The device copies from the file's registered mapping.
    Mapped(CudaContext),
    /// From the device to host memory as a whole, and then to the end of the file.
    Append(CudaContext),
}

/// The work of one range, or of one strided selection, of one file.
pub(crate) struct SingleWork {
    /// Declared first, so that cuFile lets go of the file before the file is closed.
    pub route: Route,
    pub storage: Arc<Store>,
    pub transfer: Transfer,
    pub device: Option<CudaContext>,
    /// With a selection, the plan cuts up the selected bytes as if they had no gaps.
    pub plan: PiecePlan,
    pub selection: Option<Arc<StridedRuns>>,
    pub progress: Progress,
    pub prepared: Once,
}

impl SingleWork {
    fn origin(&self) -> u64 {
        self.plan.whole.offset
    }

    fn segment(&self, piece: Piece) -> Segment {
        Segment { position: piece.offset - self.origin(), ..Segment::of(piece, self.device) }
    }

    fn prepare(&self) {
        let PiecePlan { whole, threads, .. } = self.plan;
        if threads > 1 && self.direction() == Direction::Write {
            let extent =
                self.selection.as_ref().map_or(whole.offset..whole.end(), |s| s.file.clone());
            self.prepared
                .call_once(|| self.transfer.prepare_writes(&**self.storage, extent, whole.size));
        }
    }
}

impl Work for SingleWork {
    fn segment_owner(&self) -> Option<&dyn SegmentOwner> {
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

    fn routes(&self) -> Routes {
        Routes::only(self.device.map(|_| match &self.route {
            Route::Mapped(_) => DevicePath::Mapping,
            route => DevicePath::cufile_if(matches!(route, Route::Segments(Some(_)))),
        }))
    }

    fn target(&self) -> RequestTarget {
        let is_mapped = self.direction() == Direction::Read && self.storage.mapping().is_some();
        let backend = if is_mapped { Backend::Mmap } else { self.storage.backend() };
        let Piece { offset, size, .. } = self.plan.whole;
        RequestTarget { name: self.storage.name().into(), offset, size, backend }
    }

    unsafe fn run(&self, tasks: &mut dyn Iterator<Item = u64>) {
        let (transfer, progress) = (&self.transfer, &self.progress);
        let (access, flow) = (transfer.on(&**self.storage), transfer.direction_stats());
        let pieces =
            tasks.map(|task| self.plan.piece(task)).filter(|piece| piece.offset < progress.limit());
        let pieces = pieces.inspect(|_| self.prepare());
        let as_task = |piece| std::iter::once(self.segment(piece));
        // SAFETY: the caller keeps the memory valid, and the route suits its kind.
        unsafe {
            match (&self.route, &transfer.copy_path, &self.selection) {
                (_, CopyPath::Steps(steps), _) => in_steps::run(access, steps, pieces, progress),
                (Route::SharedBuffers(shared), ..) => shared.fill(access, pieces, progress),
                (Route::Mapped(context), ..) => {
                    let file = self.storage.local().expect("a mapped file is local");
                    if let Some(rest) = mapped::copy(transfer, file, *context, pieces, progress) {
                        transfer.move_segments(self, rest.map(as_task));
                    }
                }
                (Route::Append(context), ..) => {
                    pieces.for_each(|piece| append_from_device(access, *context, piece, progress))
                }
                (Route::Host, CopyPath::Driver(pool), _) => pieces.for_each(|piece| {
                    progress.record(&flow.host, piece, move_user_memory(access, pool, piece));
                }),
                (Route::Inline(context), CopyPath::Driver(pool), _) => pieces.for_each(|piece| {
                    let moved = inline::run(access, pool, *context, piece);
                    progress.record(&flow.bounce, piece, moved);
                }),
                (_, _, None) => transfer.move_segments(self, pieces.map(as_task)),
                (_, _, Some(selection)) => {
                    let segments = |piece: Piece| {
                        let positions = piece.offset - self.origin()..piece.end() - self.origin();
                        StridedRuns::segments(
                            &**selection,
                            transfer.direction,
                            self.device,
                            positions,
                        )
                    };
                    transfer.move_segments(self, pieces.map(segments));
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

    fn fail_remaining(&self, cause: Error) {
        self.progress.stop_at(self.origin(), Some(cause));
    }

    fn moved(&self) -> usize {
        self.progress.moved()
    }

    fn conclude(&self) -> Outcome {
        if let Route::SharedBuffers(shared) = &self.route {
            shared.close(&self.transfer, &self.progress);
        }
        if let CopyPath::Steps(steps) = &self.transfer.copy_path {
            in_steps::close(self.transfer.on(&**self.storage), steps, &self.progress);
        }
        let done = (self.progress.limit() - self.origin()) as usize;
        let stopped =
            |cause: Error| cause.during(format!("{} stopped after {done} bytes", self.describe()));
        Outcome { done, error: self.progress.take_cause().map(stopped) }
    }

    fn item_segments(&self) -> Option<Vec<Segment>> {
        self.selection.is_none().then(|| vec![self.segment(self.plan.whole)])
    }
}

impl SegmentOwner for SingleWork {
    fn storage(&self, _: u32) -> Result<Arc<Store>> {
        Ok(self.storage.clone())
    }

    fn cufile(&self, _: &Segment) -> Option<Arc<cufile::CuFileHandle>> {
        if let Route::Segments(handle) = &self.route { handle.clone() } else { None }
    }

    fn limit(&self, _: u32) -> u64 {
        self.progress.limit() - self.origin()
    }

    fn stop_at(&self, _: u32, position: u64, cause: Option<Error>) {
        self.progress.stop_at(self.origin() + position, cause);
    }

    fn finish_segments(&self, _: &[Segment], moved: usize) {
        self.progress.advance(moved);
    }
}
