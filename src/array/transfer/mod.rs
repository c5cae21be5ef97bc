//! Reading and writing selections, as one request of the engine's.

mod device;
mod load;
mod offload;
mod pass;
mod plan;
mod runner;
mod segments;
mod shared_chunks;
mod state;
mod store;
mod work;

use std::collections::HashSet;
use std::sync::{Arc, Once, OnceLock, RwLock};

use self::device::{BatchQueue, DevicePlan};
use self::pass::Pass;
use self::plan::{Plan, PlannedItem};
pub(crate) use self::state::ExtendedDataset;
use self::state::{ArrayWork, Offload};
use super::dataset::Dataset;
use super::handle::Array;
use super::selection::{CheckedSelection, Selection};
use crate::config::Settings;
use crate::cuda::decode::DeviceDecoder;
use crate::cuda::{Location, MemoryKind};
use crate::engine::{
    CheckedCall, Context, Future, IoOptions, RequestTracker, Source, TrackedWork, Trackers,
    may_use_cufile, start_call,
};
use crate::error::Result;
use crate::staging::{CopyPath, DirectIo, Transfer};
use crate::storage::{Direction, Piece};

/// One selection of a request.
pub struct ArrayItem<'a> {
    pub array: Arc<Array>,
    /// The first element's address, and the buffer's size.
    pub buffer: Piece,
    pub selection: Selection<'a>,
}

/// Any number of selections, of one array or several, that are read or written together.
pub struct ArrayRequest<'a> {
    pub direction: Direction,
    pub items: &'a [ArrayItem<'a>],
}

/// A request that has been checked and planned.
struct ArrayCall {
    name: String,
    /// Each array once.
    arrays: Vec<Arc<Array>>,
    /// The dataset of each of the plan's selections.
    datasets: Vec<Arc<dyn Dataset>>,
    outside: Option<ExtendedDataset>,
    context: Arc<Context>,
    direction: Direction,
    locations: Vec<Location>,
    settings: Settings,
    plan: Arc<Plan>,
    /// Whether the caller waits for the request at once.
    is_blocking: bool,
}

impl ArrayItem<'_> {
    fn check(
        &self,
        direction: Direction,
        outside: Option<&ExtendedDataset>,
    ) -> Result<(Arc<dyn Dataset>, PlannedItem)> {
        if direction == Direction::Write {
            self.array.check_writes()?;
        }
        let dataset = outside.map_or_else(|| self.array.dataset(), |it| Ok(it.dataset.clone()))?;
        let selection = self.selection.check(direction, dataset.description(), self.buffer)?;
        PlannedItem::new(&*dataset, self.array.handle.name(), direction, selection)
            .map(|it| (dataset, it))
    }
}

impl ArrayRequest<'_> {
    /// Starts the request.
    ///
    /// # Safety
    /// The selections' memory, and any stream, are valid until the request completes.
    pub unsafe fn submit(&self, options: IoOptions) -> Result<Future> {
        // SAFETY: the caller's promise.
        unsafe { self.start(options, false, None) }
    }

    /// Runs the request, and waits for it.
    ///
    /// # Safety
    /// The selections' memory is valid during the call.
    pub unsafe fn run(&self) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.start(IoOptions::default(), true, None) }?.wait().into_result().map(drop)
    }

    fn name(&self) -> String {
        match self.items {
            [only] => only.array.handle.name().into(),
            all => format!("{} selections", all.len()),
        }
    }

    /// Starts the request. `is_blocking` says that the caller waits at once.
    ///
    /// # Safety
    /// As for [`Self::submit`].
    pub(super) unsafe fn start(
        &self,
        options: IoOptions,
        is_blocking: bool,
        outside: Option<ExtendedDataset>,
    ) -> Result<Future> {
        let Self { direction, items } = *self;
        let check = || {
            let checked = |(number, item): (usize, &ArrayItem)| {
                item.check(direction, outside.as_ref()).map_err(|error| match items.len() {
                    1 => error,
                    _ => {
                        error.during(format!("selection {number}, of {}", item.array.handle.name()))
                    }
                })
            };
            let (datasets, planned): (Vec<_>, Vec<_>) =
                items.iter().enumerate().map(checked).collect::<Result<_>>()?;
            let (mut seen, mut locations) = (HashSet::new(), Vec::new());
            let arrays = items.iter().map(|item| item.array.clone());
            let arrays: Vec<_> =
                arrays.filter(|it| items.len() == 1 || seen.insert(Arc::as_ptr(it))).collect();
            for item in &planned {
                let location = item.selection.location;
                locations.extend((!locations.contains(&location)).then_some(location));
            }
            // A remote array's context has the threads that waiting for a server needs.
            let chosen =
                arrays.iter().find(|array| array.context.settings().is_remote).or(arrays.first());
            let context = chosen
                .map_or_else(|| Context::global().cloned(), |array| Ok(array.context.clone()))?;
            let settings = options.settings(&context);
            let plan = Arc::new(Plan::new(planned, direction, &settings)?);
            Ok(ArrayCall {
                name: self.name(),
                arrays,
                datasets,
                outside,
                context,
                direction,
                locations,
                settings,
                plan,
                is_blocking,
            })
        };
        let describe = || format!("{} of {}", direction.verb(), self.name());
        // SAFETY: the caller's promise.
        unsafe { start_call(options, check) }.map_err(|error| error.during(describe()))
    }
}

impl ArrayCall {
    /// Prepares a read's decoding on the GPU, if it is to have any. `first` is its first transfer.
    fn offload(&self, first: &Transfer) -> Option<Offload> {
        let Self { plan, settings, .. } = self;
        // The threads of a request that holds a stream must not call CUDA.
        let may_offload =
            self.direction == Direction::Read && matches!(first.copy_path, CopyPath::Driver(_));
        let context =
            self.locations.iter().find_map(Location::device_context).filter(|_| may_offload)?;
        let stats = self.context.stats();
        let queue = BatchQueue::new(
            DevicePlan::new(plan, settings, || DeviceDecoder::of(context).recent_delay())?,
            context,
            settings.gpu_decode_budget,
            stats.clone(),
        );
        let mut transfer =
            Transfer::new(self.direction, settings, first.copy_path.clone(), stats.clone());
        (transfer.retry, transfer.may_launch) = (first.retry.clone(), false);
        transfer.expect_tasks(plan.tasks, plan.threads, settings);
        Some(Offload { queue, transfer, tasks_left: plan.tasks.into() })
    }
}

impl CheckedCall for ArrayCall {
    fn context(&self) -> &Arc<Context> {
        &self.context
    }

    fn direction(&self) -> Direction {
        self.direction
    }

    fn trackers(&self) -> Trackers {
        self.arrays.iter().map(|array| array.handle.tracker().clone()).collect()
    }

    fn locations(&self) -> &[Location] {
        &self.locations
    }

    fn pageable_addresses(&self) -> Vec<usize> {
        let pageable = self
            .plan
            .selections
            .iter()
            .filter(|it| it.location.kind == MemoryKind::Pageable && it.bytes > 0);
        pageable.map(|selection| selection.memory.start).collect()
    }

    fn bytes(&self) -> usize {
        self.plan.bytes
    }

    fn is_quick(&self) -> bool {
        self.is_blocking && self.plan.tasks == 1
    }

    fn may_hold_stream(&self) -> bool {
        self.outside.is_none()
    }

    fn sources(&self) -> Option<Vec<Source>> {
        Some(self.plan.selections.iter().map(CheckedSelection::source).collect())
    }

    fn with_sources(self, sources: &[Source]) -> Result<Self> {
        let Self { plan, direction, .. } = &self;
        let item = |(at, source): (usize, _)| {
            let selection: &CheckedSelection = &plan.selections[at];
            PlannedItem::new(
                &*self.datasets[at],
                &plan.array_names[at],
                *direction,
                selection.moved_to(source),
            )
        };
        let items = sources.iter().enumerate().map(item).collect::<Result<_>>()?;
        let plan = Arc::new(Plan::new(items, *direction, &self.settings)?);
        Ok(Self { plan, locations: vec![sources[0].location], ..self })
    }

    fn make_work(&self, copy_path: CopyPath, is_free_to_use_cufile: bool) -> Result<TrackedWork> {
        let Self { arrays, settings, plan, .. } = self;
        arrays.iter().try_for_each(|array| array.dataset().map(drop))?;
        let is_on_device = self.locations.iter().any(|location| location.kind.is_on_device());
        let cufile_mode = arrays.first().map(|array| array.compat_mode).filter(|&mode| {
            is_free_to_use_cufile
                && matches!(copy_path, CopyPath::Driver(_))
                && is_on_device
                && plan.routes.iter().all(|route| route.conversion.is_none())
                && !settings.is_remote
                && arrays.iter().all(|array| array.compat_mode == mode)
                && may_use_cufile(mode)
        });
        let mut transfers = Vec::<Transfer>::new();
        for route in &plan.routes {
            let stats = self.context.stats().clone();
            let mut transfer =
                Transfer::new(self.direction, settings, copy_path.clone(), stats).scattered();
            // One cancellation must reach them all.
            transfer.retry = transfers.first().map_or(transfer.retry, |first| first.retry.clone());
            transfer.conversion = route.conversion;
            if transfer.conversion.is_some() {
                transfer.direct = DirectIo::Never;
            }
            transfer.expect_tasks(plan.tasks, plan.threads, settings);
            transfers.push(transfer);
        }
        let retry = transfers[0].retry.as_ref();
        let access = |pass: &Pass| pass.source.clone().access(self.direction, pass.slices(), retry);
        let work = ArrayWork {
            name: self.name.clone(),
            accesses: RwLock::new(plan.passes.iter().map(access).collect()),
            plan: plan.clone(),
            offload: self.offload(&transfers[0]),
            transfers,
            settings: *settings,
            is_on_device,
            has_host_memory: self.locations.iter().any(|location| !location.kind.is_on_device()),
            cufile_mode,
            outside: self.outside.clone(),
            shared_chunks: Default::default(),
            moved: 0.into(),
            failure: OnceLock::new(),
            checked: Once::new(),
        };
        let mut trackers = self.trackers();
        if trackers.is_empty() {
            trackers.push(RequestTracker::new(&self.name));
        }
        Ok(TrackedWork { work: Arc::new(work), trackers, results: None })
    }
}
