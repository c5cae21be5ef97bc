//! A selection as one request of the engine's.

mod manifest;
mod plan;
mod runner;
mod work;

use std::sync::Arc;

use self::plan::Plan;
use self::work::ArrayWork;
use super::handle::Array;
use super::selection::Checked;
use crate::config::Settings;
use crate::cuda::{Location, MemoryKind};
use crate::engine::{CheckedCall, Context, IoOptions, TrackedWork, Trackers, may_use_cufile};
use crate::error::Result;
use crate::staging::{CopyPath, DirectIo, Transfer};
use crate::storage::Direction;

pub struct ArrayCall {
    array: Arc<Array>,
    direction: Direction,
    selection: Arc<Checked>,
    settings: Settings,
    plan: Arc<Plan>,
}

impl ArrayCall {
    pub fn new(
        array: &Arc<Array>,
        direction: Direction,
        selection: Checked,
        options: IoOptions,
    ) -> Result<Self> {
        let (dataset, settings) = (array.dataset()?, options.settings(&array.context));
        let sources = selection
            .region
            .clone()
            .map_or(Ok(Vec::new()), |region| dataset.sources(direction, region))?;
        let plan =
            Arc::new(Plan::new(sources, direction, selection.conversion.is_some(), &settings)?);
        Ok(Self { array: array.clone(), direction, selection: Arc::new(selection), settings, plan })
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
        let work = ArrayWork::new(
            array.handle.name().to_owned(),
            plan.clone(),
            selection.clone(),
            transfer,
            *settings,
            cufile_mode,
        );
        Ok(TrackedWork::of(work, array.handle.tracker()))
    }
}
