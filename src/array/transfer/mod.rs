//! Reading and writing a selection, as one request of the engine's.

mod plan;
mod runner;
mod segments;
mod state;
mod work;

use std::sync::{Arc, Once, OnceLock, RwLock};

use self::plan::{Pass, Plan};
use self::state::ArrayWork;
use super::handle::Array;
use super::selection::{CheckedSelection, Selection};
use crate::config::Settings;
use crate::cuda::{Location, MemoryKind};
use crate::engine::{
    CheckedCall, Context, Future, IoOptions, TrackedWork, Trackers, may_use_cufile, start_call,
};
use crate::error::{Error, Result};
use crate::staging::{CopyPath, DirectIo, Transfer};
use crate::storage::{Direction, Piece};

/// A read or a write whose selection has been checked and planned.
struct ArrayCall {
    array: Arc<Array>,
    direction: Direction,
    selection: Arc<CheckedSelection>,
    settings: Settings,
    plan: Arc<Plan>,
}

impl Array {
    /// Starts a read or a write. `buffer` has the first element's address, and the buffer's size.
    ///
    /// # Safety
    /// The selection's memory, and any stream, are valid until the request completes.
    pub unsafe fn submit(
        self: &Arc<Self>,
        direction: Direction,
        buffer: Piece,
        selection: &Selection,
        options: IoOptions,
    ) -> Result<Future> {
        let check = || {
            if direction == Direction::Write && !self.writes {
                let refusal = Error::invalid("the array is open for reading only");
                return Err(refusal.with_remedy("open it with mode r+"));
            }
            let selection = Arc::new(selection.check(direction, &self.description, buffer)?);
            let (dataset, settings) = (self.dataset()?, options.settings(&self.context));
            let sources = selection.region.clone().map(|it| dataset.sources(direction, it));
            let (sources, converts) = (sources.transpose()?, selection.conversion.is_some());
            let plan = Plan::new(sources.unwrap_or_default(), direction, converts, &settings)?;
            Ok(ArrayCall { array: self.clone(), direction, selection, settings, plan: plan.into() })
        };
        let describe = || format!("{} of {}", direction.verb(), self.handle.name());
        // SAFETY: the caller's promise.
        unsafe { start_call(options.order, check) }.map_err(|error| error.during(describe()))
    }
}

impl CheckedCall for ArrayCall {
    fn context(&self) -> &Arc<Context> {
        &self.array.context
    }

    fn direction(&self) -> Direction {
        self.direction
    }

    fn trackers(&self) -> Trackers {
        [self.array.handle.tracker().clone()].into()
    }

    fn locations(&self) -> &[Location] {
        std::slice::from_ref(&self.selection.location)
    }

    fn pageable_addresses(&self) -> Vec<usize> {
        let is_pageable = self.selection.location.kind == MemoryKind::Pageable && self.bytes() > 0;
        is_pageable.then_some(self.selection.memory.start).into_iter().collect()
    }

    fn bytes(&self) -> usize {
        self.selection.bytes
    }

    fn make_work(&self, copy_path: CopyPath, is_free_to_use_cufile: bool) -> Result<TrackedWork> {
        let Self { array, selection, settings, plan, .. } = self;
        array.dataset()?;
        let cufile_mode = Some(array.compat_mode).filter(|&mode| {
            is_free_to_use_cufile
                && matches!(copy_path, CopyPath::Driver(_))
                && selection.location.kind.is_on_device()
                && selection.conversion.is_none()
                && !settings.is_remote
                && may_use_cufile(mode)
        });
        let mut transfer =
            Transfer::new(self.direction, settings, copy_path, array.context.stats().clone())
                .scattered();
        transfer.conversion = selection.conversion;
        if transfer.conversion.is_some() {
            transfer.direct = DirectIo::Never;
        }
        transfer.expect_tasks(plan.tasks, plan.threads, settings);
        let retry = transfer.retry.as_ref();
        let access =
            |pass: &Pass| pass.source.clone().access(self.direction, pass.slicing.slices, retry);
        let work = ArrayWork {
            name: array.handle.name().to_owned(),
            accesses: RwLock::new(plan.passes.iter().map(access).collect()),
            plan: plan.clone(),
            selection: selection.clone(),
            transfer,
            settings: *settings,
            cufile_mode,
            moved: 0.into(),
            failure: OnceLock::new(),
            checked: Once::new(),
        };
        Ok(TrackedWork::of(work, array.handle.tracker()))
    }
}
