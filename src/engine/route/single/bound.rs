//! A call on one file whose work is made later: for a stream, for each replay of a graph, or for a snapshot.

use std::ops::Range;
use std::sync::Arc;

use super::indirect::{IndirectRange, IndirectWork};
use super::router::{FileCall, Router};
use crate::cuda::{Location, MemoryKind};
use crate::engine::call::CheckedCall;
use crate::engine::context::Context;
use crate::engine::file::File;
use crate::engine::request::{TrackedWork, Trackers, WorkerPool};
use crate::engine::snapshot::Source;
use crate::error::Result;
use crate::staging::{CopyPath, Packing};
use crate::storage::{Direction, Piece};

/// A call together with its file's handle. Each run fails if the file has been closed since.
pub(crate) struct BoundCall {
    pub file: Arc<File>,
    pub call: FileCall,
    /// If the range is not known yet, `call` has the buffer's first byte, and this has the rest.
    pub indirect: Option<IndirectRange>,
}

impl CheckedCall for BoundCall {
    fn context(&self) -> &Arc<Context> {
        &self.file.context
    }

    fn direction(&self) -> Direction {
        self.call.direction
    }

    fn trackers(&self) -> Trackers {
        [self.file.tracker().clone()].into()
    }

    fn has_draft(&self) -> bool {
        self.file.is_draft()
    }

    fn locations(&self) -> &[Location] {
        std::slice::from_ref(&self.call.location)
    }

    fn pageable_addresses(&self) -> Vec<usize> {
        let FileCall { location, whole, .. } = self.call;
        let is_pageable = location.kind == MemoryKind::Pageable && whole.size > 0;
        Vec::from_iter(is_pageable.then_some(whole.address))
    }

    fn bytes(&self) -> usize {
        self.indirect.as_ref().map_or(self.call.whole.size, |range| range.allocation.len())
    }

    fn packing_for_steps(&self) -> Option<Packing> {
        let (storage, resources) = (self.file.storage().ok()?, self.file.context.resources());
        let router = Router { call: self.call.clone(), storage, resources };
        (self.indirect.is_none() && router.suits_steps()).then(|| self.call.packing())
    }

    fn workers(&self) -> Arc<WorkerPool> {
        self.file.context.workers_for(&self.call.settings, self.file.storage().ok().as_deref())
    }

    fn is_serial(&self) -> bool {
        self.call.is_serial
    }

    fn extent(&self) -> Range<u64> {
        if self.indirect.is_some() { 0..u64::MAX } else { self.call.extent() }
    }

    fn sources(&self) -> Option<Vec<Source>> {
        let FileCall { whole, selection, location, .. } = &self.call;
        let Piece { address, size: width, offset } = selection.as_ref().map_or(*whole, |it| it.run);
        let dimensions = selection.iter().flat_map(|selection| selection.dimensions());
        let dimensions =
            dimensions.map(|it| (it.count as usize, it.memory_stride as isize)).collect();
        let source =
            Source { location: *location, address, width, dimensions, offset: Some(offset) };
        self.indirect.is_none().then(|| vec![source])
    }

    fn with_sources(mut self, sources: &[Source]) -> Result<Self> {
        let (call, Source { location, address, dimensions, .. }) = (&mut self.call, &sources[0]);
        let moved =
            call.selection.take().map(|it| it.moved_to(*address, dimensions.iter().map(|it| it.1)));
        call.selection = moved.filter(|it| !it.is_contiguous()).map(Arc::new);
        (call.whole.address, call.location) = (*address, *location);
        Ok(self)
    }

    fn make_work(&self, copy_path: CopyPath, may_use_cufile: bool) -> Result<TrackedWork> {
        let Self { file, call, indirect } = self;
        let (storage, resources) = (file.storage()?, file.context.resources());
        let router = Router { call: call.clone(), storage, resources };
        let work = router.work(copy_path, may_use_cufile && indirect.is_none(), false);
        let Some(range) = indirect.clone() else {
            return Ok(TrackedWork::of(work, file.tracker()));
        };
        let (call, first_byte, actual) = (router.call, work, Default::default());
        let work = IndirectWork { range, file: file.clone(), call, first_byte, actual };
        Ok(TrackedWork::of(work, file.tracker()))
    }
}
