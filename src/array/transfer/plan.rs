//! Grouping a request's selections by their sources, and numbering its tasks.

use std::collections::HashMap;
use std::sync::Arc;

use super::pass::{Pass, Workload};
use crate::array::cell_table::Share;
use crate::array::dataset::{ChunkSource, Dataset, Sources};
use crate::array::description::Shape;
use crate::array::index_list::regions_of;
use crate::array::selection::CheckedSelection;
use crate::config::Settings;
use crate::error::Result;
use crate::staging::Conversion;
use crate::storage::Direction;

/// A checked selection, split among the sources that store it.
pub(crate) struct PlannedItem {
    pub selection: CheckedSelection,
    array_name: String,
    sources: Sources,
    /// Whether the regions of `sources` still go with the selection's lists.
    has_lists: bool,
}

/// What the passes that can share a pipeline have in common.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Route {
    pub conversion: Option<Conversion>,
    /// Whether whole shards are rewritten.
    pub replaces: bool,
}

/// A request's tasks, numbered through all of its passes, and how many threads run them.
pub(crate) struct Plan {
    pub selections: Vec<CheckedSelection>,
    /// The name of each selection's array.
    pub array_names: Vec<String>,
    /// The size of all selections in their buffers.
    pub bytes: usize,
    /// There is at least one.
    pub routes: Vec<Route>,
    /// Sorted by route.
    pub passes: Vec<Pass>,
    pub tasks: u64,
    pub threads: usize,
}

impl PlannedItem {
    /// Finds the sources of a selection. This may open the tiles of a virtual dataset.
    pub fn new(
        dataset: &dyn Dataset,
        name: &str,
        direction: Direction,
        selection: CheckedSelection,
    ) -> Result<Self> {
        let lists = &selection.lists;
        let (has_lists, mut sources) = (!lists.is_empty() && !dataset.is_virtual(), Sources::new());
        match selection.region.clone() {
            None => {}
            Some(region) if has_lists || lists.is_empty() => {
                sources = dataset.sources(direction, region)?
            }
            // Only a region can be split among tiles.
            Some(region) => {
                let runs: Vec<_> = lists.iter().map(|list| list.runs(|_| 0, false)).collect();
                let origin = Shape::from_elem(0, region.axes.len());
                let mut known = HashMap::new();
                for region in
                    regions_of(region, lists, runs.iter().map(Vec::as_slice).collect(), origin)
                {
                    for (source, region) in dataset.sources(direction, region)? {
                        sources.push((known.entry(source.id()).or_insert(source).clone(), region));
                    }
                }
            }
        }
        Ok(Self { selection, array_name: name.into(), sources, has_lists })
    }
}

/// The shares that have one source and one route.
struct ShareGroup {
    source: Arc<dyn ChunkSource>,
    route: usize,
    shares: Vec<Share>,
}

/// Returns the number of a list's entry for `key`, and first pushes `new()` if it has none.
fn number_in<K: std::hash::Hash + Eq, T>(
    list: &mut Vec<T>,
    numbers: &mut HashMap<K, usize>,
    key: K,
    new: impl FnOnce() -> T,
) -> usize {
    *numbers.entry(key).or_insert_with(|| {
        list.push(new());
        list.len() - 1
    })
}

impl Plan {
    /// Plans a request. Fails if a chunk that must be whole in memory is too large.
    pub fn new(items: Vec<PlannedItem>, direction: Direction, settings: &Settings) -> Result<Self> {
        let (mut selections, mut array_names, mut stored_bytes) =
            (Vec::<CheckedSelection>::new(), Vec::new(), 0_u64);
        let (mut routes, mut groups) = (Vec::new(), Vec::new());
        let (mut route_numbers, mut group_numbers) = (HashMap::new(), HashMap::new());
        for PlannedItem { selection, array_name, sources, has_lists } in items {
            let conversion = selection.conversion;
            for (source, region) in sources {
                let grid = source.grid();
                stored_bytes =
                    stored_bytes.saturating_add(region.elements() * grid.element.size() as u64);
                let replaces = direction == Direction::Write && !grid.is_written_in_place;
                let key = (conversion.map(|it| it.key()), replaces);
                let route = number_in(&mut routes, &mut route_numbers, key, || Route {
                    conversion,
                    replaces,
                });
                let key = (source.id(), route, if source.takes_boxes() { 0 } else { groups.len() });
                let group = number_in(&mut groups, &mut group_numbers, key, || ShareGroup {
                    source,
                    route,
                    shares: Vec::new(),
                });
                let lists = if has_lists { selection.lists.clone() } else { Arc::default() };
                groups[group].shares.push(Share { selection: selections.len(), region, lists });
            }
            selections.push(selection);
            array_names.push(array_name);
        }
        groups.sort_by_key(|group| group.route);
        let workload = Workload { direction, bytes: stored_bytes, settings };
        let (mut passes, mut tasks, mut held) = (Vec::new(), 0, 1);
        for ShareGroup { source, route, shares } in groups {
            let Route { conversion, replaces } = routes[route];
            let unpacks = shares.iter().any(|share| selections[share.selection].unpacks);
            let is_whole_in_memory = replaces || !source.grid().is_divisible;
            if is_whole_in_memory {
                source.grid().check_fits_memory()?;
            }
            let mut pass = Pass::new(source, shares, replaces, conversion.is_some(), &workload);
            if is_whole_in_memory {
                // A codec reads one copy of the chunk, and writes another.
                held = held.max(2 * (pass.source.grid().chunk_bytes / pass.slices()) as usize);
            }
            (pass.route, pass.first_task, pass.unpacks) = (route, tasks, unpacks);
            tasks += pass.tasks();
            passes.push(pass);
        }
        routes.resize(routes.len().max(1), Route::default());
        let threads =
            settings.nthreads.min(settings.chunk_budget / held).min(tasks as usize).max(1);
        let bytes = selections.iter().fold(0_usize, |all, it| all.saturating_add(it.bytes));
        Ok(Self { selections, array_names, bytes, routes, passes, tasks, threads })
    }

    /// Returns the index of a task's pass.
    pub fn pass_of(&self, task: u64) -> usize {
        self.passes.partition_point(|pass| pass.first_task <= task) - 1
    }
}
