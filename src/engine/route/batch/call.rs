//! A checked batch, from which the work of each run is made.

use std::sync::Arc;

use super::files::BatchFiles;
use super::layout::{BatchLayout, Item};
use super::results::ItemResults;
use super::work::BatchWork;
use crate::config::Settings;
use crate::cuda::{Location, MemoryKind};
use crate::engine::call::CheckedCall;
use crate::engine::context::Context;
use crate::engine::file::File;
use crate::engine::request::{RequestTracker, TrackedWork, Trackers, WorkerPool};
use crate::engine::snapshot::Source;
use crate::error::Result;
use crate::staging::{CopyPath, DirectIo, MIN_DIRECT_WRITE, PackedRows, Packing, Transfer};
use crate::storage::{Direction, Piece};

/// A batch whose items have been checked, sorted and grouped.
pub(crate) struct BatchCall {
    pub context: Arc<Context>,
    pub settings: Settings,
    pub layout: Arc<BatchLayout>,
    pub files: BatchFiles,
}

impl CheckedCall for BatchCall {
    fn workers(&self) -> Arc<WorkerPool> {
        let first = self.files.handles().first().and_then(|file| file.storage().ok());
        self.context.workers_for(&self.settings, first.as_deref())
    }

    fn is_quick(&self) -> bool {
        self.layout.cost < self.settings.gds_threshold.max(1)
    }

    fn context(&self) -> &Arc<Context> {
        &self.context
    }

    fn direction(&self) -> Direction {
        self.layout.direction
    }

    fn trackers(&self) -> Trackers {
        self.files.handles().iter().map(|file| file.tracker().clone()).collect()
    }

    fn has_draft(&self) -> bool {
        self.files.handles().iter().any(|file| file.is_draft())
    }

    fn locations(&self) -> &[Location] {
        &self.layout.locations
    }

    fn pageable_addresses(&self) -> Vec<usize> {
        let items = self.layout.items.iter().filter(|item| item.piece.size > 0);
        let pageable =
            items.filter(|item| self.layout.location_of(item).kind == MemoryKind::Pageable);
        pageable.map(|item| item.piece.address).collect()
    }

    fn bytes(&self) -> usize {
        self.layout.bytes
    }

    fn items(&self) -> usize {
        self.layout.items.len()
    }

    fn packing_for_steps(&self) -> Option<Packing> {
        let (layout, BatchFiles::Files(files)) = (&self.layout, &self.files) else { return None };
        let is_read = layout.direction == Direction::Read;
        // The copies are slow to stop at the end of a file.
        let end_of = |file: &Arc<File>| {
            let store = file.storage().ok().filter(|it| it.device_route().cufile.is_none())?;
            if is_read { store.size().ok() } else { Some(u64::MAX) }
        };
        let ends = files.iter().map(end_of).collect::<Option<Vec<_>>>()?;
        let suits =
            |item: &Item| item.piece.size > 0 && item.piece.end() <= ends[item.source as usize];
        let is_on_device = layout.locations.iter().all(|it| it.kind == MemoryKind::Device);
        (is_on_device && layout.items.iter().all(suits)).then(|| {
            let starts = layout
                .packed_starts(DirectIo::of(layout.direction, &self.settings) != DirectIo::Never);
            let rows = |(item, start): (&Item, usize)| {
                PackedRows::range(start, item.piece.address, item.piece.size)
            };
            layout.in_file_order().zip(starts).map(rows).collect()
        })
    }

    fn sources(&self) -> Option<Vec<Source>> {
        let source = |item: &Item| {
            let (Piece { address, size: width, offset }, location) =
                (item.piece, self.layout.location_of(item));
            let offset = (width >= MIN_DIRECT_WRITE).then_some(offset);
            Source { location, address, width, dimensions: Vec::new(), offset }
        };
        Some(self.layout.items.iter().map(source).collect())
    }

    fn with_sources(mut self, sources: &[Source]) -> Result<Self> {
        let layout = Arc::get_mut(&mut self.layout).expect("the call has made no work yet");
        for (item, source) in layout.items.iter_mut().zip(sources) {
            (item.piece.address, item.location) = (source.address, 0);
        }
        layout.locations = vec![sources[0].location];
        Ok(self)
    }

    fn make_work(&self, copy_path: CopyPath, may_use_cufile: bool) -> Result<TrackedWork> {
        let has_device_memory =
            self.locations().iter().any(|location| location.kind.is_on_device());
        let on_stream = copy_path.is_on_stream();
        let (layout, settings) = (&self.layout, self.settings);
        let (stores, may_use_cufile) =
            self.files.stores(layout, may_use_cufile && has_device_memory, on_stream)?;
        let stats = self.context.resources().stats.clone();
        let mut transfer = Transfer::new(layout.direction, &settings, copy_path, stats).scattered();
        transfer.expect_tasks(layout.tasks(), settings.nthreads, &settings);
        let results = Arc::new(ItemResults::new(layout.clone())?);
        let work = BatchWork::new(stores, may_use_cufile, results.clone(), transfer, settings);
        let mut trackers = self.trackers();
        if trackers.is_empty() {
            // An exit finds the request through this tracker.
            trackers.push(RequestTracker::new("a batch of paths"));
        }
        Ok(TrackedWork { work: Arc::new(work), trackers, results: Some(results) })
    }
}
