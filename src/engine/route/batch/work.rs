//! One run of a batch.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};

use super::files::BatchStores;
use super::layout::BatchLayout;
use super::results::{ItemResults, weight};
use crate::config::Settings;
use crate::cuda::cufile;
use crate::engine::request::{DevicePath, Outcome, RequestTarget, Routes, Work};
use crate::engine::route::cufile::cufile_for;
use crate::error::{Error, Result};
use crate::monitor::Backend;
use crate::staging::{DirectIo, Segment, SegmentOwner, StepIo, StepOwner, Transfer};
use crate::storage::remote::display_path;
use crate::storage::{Direction, Store};

/// The work of one run of a batch.
pub(crate) struct BatchWork {
    stores: BatchStores,
    may_use_cufile: bool,
    results: Arc<ItemResults>,
    transfer: Transfer,
    settings: Settings,
    moved: AtomicUsize,
    prepared: Once,
    /// If the batch goes in steps, the items' [`BatchLayout::packed_starts`].
    starts: Vec<usize>,
}

impl BatchWork {
    /// Makes the work whose layout `results` has.
    pub fn new(
        stores: BatchStores,
        may_use_cufile: bool,
        results: Arc<ItemResults>,
        transfer: Transfer,
        settings: Settings,
    ) -> Self {
        let (moved, prepared) = (0.into(), Once::new());
        let packed = |_| results.layout.packed_starts(transfer.direct != DirectIo::Never);
        let starts = transfer.copy_path.steps().map(packed).unwrap_or_default();
        Self { stores, may_use_cufile, results, transfer, settings, moved, prepared, starts }
    }

    fn step_io(&self) -> Option<StepIo<'_>> {
        let transfer = &self.transfer;
        transfer.copy_path.steps().map(|steps| StepIo { transfer, steps, owner: self })
    }

    /// Returns the position in the steps at which a task starts. The first has the gap before it too.
    fn step_position(&self, task: u64) -> usize {
        let (place, position) = self.layout().start_of(task);
        if task == 0 { 0 } else { self.starts[place] + position }
    }

    fn layout(&self) -> &BatchLayout {
        &self.results.layout
    }

    fn all_items(&self) -> Range<usize> {
        0..self.layout().items.len()
    }

    /// Tells each open file of the range that the batch is about to write.
    fn prepare(&self) {
        let BatchStores::Open(files) = &self.stores else { return };
        for (file, source) in files.iter().zip(0..) {
            let pieces = self.layout().items_of(source).map(|item| self.layout().items[item].piece);
            let pieces = pieces.filter(|piece| piece.size > 0);
            let bytes = pieces.clone().map(|piece| piece.size).sum::<usize>();
            let ends = pieces.clone().next().zip(pieces.last());
            if let Some((first, last)) = ends.filter(|_| bytes > self.settings.task_size) {
                self.transfer.prepare_writes(&***file, first.offset..last.end(), bytes);
            }
        }
    }

    /// Returns whether items finish only with their file. A written path's close may yet fail.
    fn finishes_by_file(&self) -> bool {
        self.direction() == Direction::Write && matches!(self.stores, BatchStores::ByPath(_))
    }
}

impl Work for BatchWork {
    fn segment_owner(&self) -> Option<&dyn SegmentOwner> {
        Some(self)
    }

    fn transfer(&self) -> &Transfer {
        &self.transfer
    }

    fn tasks(&self) -> u64 {
        self.layout().tasks()
    }

    fn threads(&self) -> usize {
        let most =
            self.step_io().map_or(self.settings.nthreads, |_| self.settings.threads_for_steps());
        most.min(self.tasks() as usize)
    }

    fn describe(&self) -> String {
        format!("batched {} of {} items", self.direction().verb(), self.all_items().len())
    }

    fn routes(&self) -> Routes {
        let has = |on_device| {
            self.layout().locations.iter().any(|at| at.kind.is_on_device() == on_device)
        };
        let device = has(true).then_some(DevicePath::cufile_if(self.may_use_cufile));
        Routes { has_host_memory: has(false), device }
    }

    fn target(&self) -> RequestTarget {
        let backend = match &self.stores {
            BatchStores::Open(files) => files.first().map_or(Backend::Posix, |file| file.backend()),
            BatchStores::ByPath(_) if self.settings.is_remote => Backend::RemoteHttp,
            BatchStores::ByPath(_) => Backend::Posix,
        };
        let name = self.layout().names.first().map(|name| display_path(name)).unwrap_or_default();
        RequestTarget { name, offset: 0, size: self.layout().bytes, backend }
    }

    unsafe fn run(&self, tasks: &mut dyn Iterator<Item = u64>) {
        let tasks = tasks.inspect(|_| {
            if self.direction() == Direction::Write {
                self.prepared.call_once(|| self.prepare());
            }
        });
        if let Some(io) = self.step_io() {
            let positions = |task| self.step_position(task)..self.step_position(task + 1);
            // SAFETY: tasks are claimed once and in order, after the stream has got to the request.
            return tasks.for_each(|task| unsafe { io.run(positions(task)) });
        }
        let segments_of = |task: u64| {
            let mut segments: Vec<Segment> = self.layout().segments(task..task + 1).collect();
            // A bounce buffer goes to one device.
            let locations = self.layout().locations.iter();
            if locations.filter(|location| location.kind.is_on_device()).count() > 1 {
                segments.sort_by_key(|segment| segment.context.map(|context| context.id()));
            }
            segments.into_iter()
        };
        // SAFETY: the caller keeps the memory valid, and each item's kind of memory is known.
        unsafe { self.transfer.move_segments(self, tasks.map(segments_of)) };
    }

    fn next_useful(&self, task: u64) -> u64 {
        let continued = self.layout().continued_by(task).filter(|_| self.step_io().is_none());
        let has_stopped =
            continued.is_some_and(|(item, position)| position >= self.results.limit(item));
        if has_stopped { self.layout().task_after_items_of(task) } else { task }
    }

    fn skip(&self, tasks: Range<u64>, cause: Option<Error>) {
        self.step_io().inspect(|io| io.skip_from(self.step_position(tasks.start)));
        for segment in self.layout().segments(tasks) {
            self.results.stop_at(segment.item as usize, segment.position, cause.as_ref());
            self.skip_segment(segment, None);
        }
    }

    fn fail_remaining(&self, cause: Error) {
        self.all_items().for_each(|item| self.results.stop_at(item, 0, Some(&cause)));
    }

    fn moved(&self) -> usize {
        self.moved.load(Relaxed)
    }

    fn conclude(&self) -> Outcome {
        if let Some(Err(cause)) = self.step_io().map(|io| io.close()) {
            self.fail_remaining(cause);
        }
        // Only steps, whose copies have just ended, or a panic leave items unfinished.
        if !self.results.are_all_finished() {
            self.results.finish(self.all_items());
        }
        if !self.results.has_stopped() {
            return Outcome { done: self.layout().bytes, error: None };
        }
        let done = self.all_items().map(|item| self.results.done(item)).sum();
        let failure = self.results.first_failure(self.all_items());
        let error =
            failure.map(|error| error.during(format!("batched {}", self.direction().verb())));
        Outcome { done, error }
    }

    fn failure_of(&self, tracker: usize, _: &Outcome) -> Option<Error> {
        self.results.first_failure(self.layout().items_of(tracker as u32))
    }

    fn item_segments(&self) -> Option<Vec<Segment>> {
        matches!(self.stores, BatchStores::Open(_))
            .then(|| self.layout().segments(0..self.tasks()).collect())
    }
}

impl SegmentOwner for BatchWork {
    fn storage(&self, source: u32) -> Result<Arc<Store>> {
        match &self.stores {
            BatchStores::Open(files) => Ok(files[source as usize].clone()),
            BatchStores::ByPath(paths) => paths.open(source),
        }
    }

    fn cufile(&self, segment: &Segment) -> Option<Arc<cufile::CuFileHandle>> {
        let item = &self.layout().items[segment.item as usize];
        let kind = self.layout().location_of(item).kind;
        // A path that cannot be opened fails on the other route.
        let choose = |storage: &_| cufile_for(storage, kind, item.piece.size, &self.settings);
        match &self.stores {
            _ if !self.may_use_cufile => None,
            BatchStores::Open(files) => choose(&files[segment.source as usize]),
            BatchStores::ByPath(paths) => choose(&*paths.open(segment.source).ok()?),
        }
    }

    fn limit(&self, item: u32) -> u64 {
        self.results.limit(item as usize)
    }

    fn stop_at(&self, item: u32, position: u64, cause: Option<Error>) {
        self.results.stop_at(item as usize, position, cause.as_ref());
    }

    fn release_storage(&self, segments: &[Segment]) {
        let BatchStores::ByPath(paths) = &self.stores else { return };
        let source = segments[0].source;
        if !paths.release(source, segments.iter().map(|segment| weight(segment.bytes())).sum()) {
            return;
        }
        if !self.finishes_by_file() {
            return drop(paths.close(source, true, None));
        }
        let items = self.layout().items_of(source);
        let failure = self.results.first_failure(items.clone());
        let closed = paths.close(source, failure.is_none(), self.transfer.retry.as_ref());
        let discarded = failure.filter(|_| paths.is_all_or_nothing(source));
        let discarded = discarded.map(|cause| cause.during("the file was not published"));
        if let Some(cause) = closed.err().or(discarded) {
            items.clone().for_each(|item| self.results.stop_at(item, 0, Some(&cause)));
        }
        self.results.finish(items);
    }

    fn finish_segments(&self, segments: &[Segment], moved: usize) {
        self.moved.fetch_add(moved, Relaxed);
        if !self.finishes_by_file() && self.step_io().is_none() {
            self.results.settle(segments);
        }
    }
}

impl StepOwner for BatchWork {
    fn segments_at(&self, positions: Range<usize>) -> Vec<Segment> {
        let point = |position: usize| {
            let place = self.starts.partition_point(|&start| start <= position).saturating_sub(1);
            (place, position.saturating_sub(self.starts[place]))
        };
        let (mut first, last) = (point(positions.start), point(positions.end));
        // A position in the gap after an item stands for the start of the next.
        if first.1 >= self.layout().in_order(first.0).1.piece.size {
            first = (first.0 + 1, 0);
        }
        let segments = self.layout().segments_between(first, last).zip(&self.starts[first.0..]);
        let packed = |(segment, start): (Segment, &usize)| {
            let piece = segment.piece.at(start + segment.position as usize);
            Segment { piece, context: None, ..segment }
        };
        segments.map(packed).collect()
    }

    fn owns_pages(&self) -> bool {
        false
    }

    fn fail_unless_failed(&self, item: u32, cause: Error) {
        self.results.fail_unless_failed(item as usize, cause);
    }
}
