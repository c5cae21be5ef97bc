//! A stream-ordered call on one file, which a graph may run many times.

use std::sync::Arc;

use super::indirect::{IndirectRange, IndirectWork};
use super::router::{FileCall, Router};
use crate::cuda::{Location, MemoryKind};
use crate::engine::call::CheckedCall;
use crate::engine::context::Context;
use crate::engine::file::File;
use crate::engine::request::{TrackedWork, Trackers};
use crate::error::Result;
use crate::staging::{CopyPath, Packing};
use crate::storage::Direction;

/// A call together with its file's handle. Each run fails if the file has been closed since.
pub(crate) struct StreamCall {
    pub file: Arc<File>,
    pub call: FileCall,
    /// If the range is not known yet, `call` has the buffer's first byte, and this has the rest.
    pub indirect: Option<IndirectRange>,
}

impl CheckedCall for StreamCall {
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
