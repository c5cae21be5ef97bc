//! The work of one range, or of one strided selection, of one file.

use std::ops::Range;
use std::sync::{Arc, Once};

use crate::cuda::{CudaContext, cufile};
use crate::engine::plan::PiecePlan;
use crate::engine::request::{DevicePath, Outcome, RequestTarget, Routes, Work, describe};
use crate::engine::strided::StridedRuns;
use crate::error::{Error, Result};
use crate::monitor::Backend;
use crate::process::page_offset;
use crate::staging::{
    CopyPath, Progress, Segment, SegmentOwner, SharedBuffers, StepIo, StepOwner, Transfer,
    append_from_device, inline, mapped, move_user_memory,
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
    /// In the steps of the copy path. The addresses of a selection are then its positions in those.
    Steps,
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

    fn step_io(&self) -> Option<StepIo<'_>> {
        let transfer = &self.transfer;
        transfer.copy_path.steps().map(|steps| StepIo { transfer, steps, owner: self })
    }

    /// Returns the position in the steps at which an offset of the plan lies. The first has the gap before it too.
    fn step_position(&self, offset: u64) -> usize {
        let distance = (offset - self.origin()) as usize;
        if distance == 0 { 0 } else { page_offset(self.origin()) + distance }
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
        let is_wanted = |piece: &Piece| piece.offset < progress.limit();
        let pieces = tasks.map(|task| self.plan.piece(task));
        let pieces = pieces.inspect(|piece| {
            if is_wanted(piece) {
                self.prepare()
            }
        });
        if let Some(io) = self.step_io() {
            let positions = |it: Piece| self.step_position(it.offset)..self.step_position(it.end());
            // SAFETY: tasks are claimed once and in order, after the stream has got to the request.
            return pieces.for_each(|piece| unsafe { io.run(positions(piece)) });
        }
        let pieces = pieces.filter(is_wanted);
        let as_task = |piece| std::iter::once(self.segment(piece));
        // SAFETY: the caller keeps the memory valid, and the route suits its kind.
        unsafe {
            match (&self.route, &transfer.copy_path, &self.selection) {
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
        if has_stopped && !matches!(self.route, Route::Steps) { self.plan.count } else { task }
    }

    fn skip(&self, tasks: Range<u64>, cause: Option<Error>) {
        let offset = self.plan.lowest_offset_from(tasks.start);
        self.progress.stop_at(offset, cause);
        self.step_io().inspect(|io| io.skip_from(self.step_position(offset)));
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
        if let Some(Err(cause)) = self.step_io().map(|io| io.close()) {
            self.fail_remaining(cause);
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

impl StepOwner for SingleWork {
    fn segments_at(&self, positions: Range<usize>) -> Vec<Segment> {
        let (whole, head) = (self.plan.whole, page_offset(self.origin()));
        let [start, end] = [positions.start, positions.end].map(|it| it.saturating_sub(head));
        match &self.selection {
            Some(packed) => {
                StridedRuns::segments(&**packed, self.direction(), None, start as u64..end as u64)
                    .collect()
            }
            None => vec![Segment {
                context: None,
                ..self.segment(whole.at(head).first(end).after(start))
            }],
        }
    }

    fn owns_pages(&self) -> bool {
        self.selection.is_none()
    }

    fn fail_unless_failed(&self, _: u32, cause: Error) {
        self.progress.fail_unless_failed(cause);
    }
}
