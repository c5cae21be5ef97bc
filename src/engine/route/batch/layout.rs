//! A batch's items in the order of their files, and how they are grouped into tasks.

use std::ops::Range;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;

use super::order::{refuse_overlap, sorted};
use crate::config::Settings;
use crate::cuda::Location;
use crate::engine::plan::{MIN_SHARED_TASK, PiecePlan, TaskSizes};
use crate::error::{Error, Result};
use crate::process::{page_offset, page_size, without_signals};
use crate::staging::Segment;
use crate::storage::{Direction, Piece};

/// What an item, and the opening of a path, cost in time, as bytes that take as long.
const ITEM_COST: usize = 2 << 10;
const OPEN_COST: usize = 128 << 10;
/// Sorting so many items takes several times as long as starting a thread.
const WORTH_A_THREAD: usize = 8192;

/// One range of a batch, with the indices of its file and of its kind of memory.
#[derive(Clone, Copy)]
pub(crate) struct Item {
    pub piece: Piece,
    pub source: u32,
    pub location: u32,
}

/// What a layout must know of a batch's files.
pub(crate) struct FileFacts {
    pub names: Arc<[Box<Path>]>,
    /// For each source of a write, the first source that is known to be the same file.
    pub identities: Vec<u32>,
    /// Whether the workers open the files.
    pub are_paths: bool,
}

/// Several items that make one task, or one item that makes several.
struct Group {
    /// An index into `order`.
    first_item: usize,
    first_task: u64,
}

/// A batch's items, sorted and grouped into tasks. It holds no file, so a future may keep it.
pub(crate) struct BatchLayout {
    pub direction: Direction,
    /// The items in the caller's order.
    pub items: Vec<Item>,
    pub locations: Vec<Location>,
    pub names: Arc<[Box<Path>]>,
    /// The items' indices, sorted by file and offset.
    order: Vec<u32>,
    /// The last group only marks the end.
    groups: Vec<Group>,
    largest: usize,
    pub bytes: usize,
    pub cost: usize,
}

impl BatchLayout {
    /// Sorts and groups the items. Fails if two of them would write the same bytes.
    pub fn new(
        direction: Direction,
        items: Vec<Item>,
        locations: Vec<Location>,
        files: FileFacts,
        sizes: TaskSizes,
        settings: &Settings,
    ) -> Result<Self> {
        let (bytes, smallest) =
            items.iter().fold((0_usize, usize::MAX), |(sum, smallest), item| {
                (sum.saturating_add(item.piece.size), smallest.min(item.piece.size))
            });
        if bytes > isize::MAX as usize {
            return Err(Error::invalid("the items have more than 2^63 - 1 bytes in all"));
        }
        let open_cost = if files.are_paths { OPEN_COST } else { 0 };
        let cost = bytes + items.len() * ITEM_COST + files.names.len() * open_cost;
        // A second task for each thread lets its first copy overlap a read.
        let share = (cost / (2 * settings.nthreads)).max(MIN_SHARED_TASK);
        // An upload takes its bytes in order, and so from one thread.
        let is_upload = settings.is_remote && direction == Direction::Write;
        let largest = match is_upload {
            true => isize::MAX as usize,
            false => share.min(sizes.contiguous(bytes)).max(page_size()),
        };
        let (names, (order, groups)) = (files.names, Default::default());
        let mut layout =
            Self { direction, items, locations, names, order, groups, largest, bytes, cost };

        let (count, item) = (layout.items.len(), |index: u32| &layout.items[index as usize]);
        let size = |index| item(index).piece.size;
        let arrange = || -> Result<_> {
            let order =
                sorted(count, smallest, |index| (item(index).source, item(index).piece.offset))?;
            let groups = match is_upload {
                true => layout.group_by_file(&order),
                false => layout.group(&order, share.min(sizes.packed), open_cost),
            };
            Ok((order, groups))
        };
        (layout.order, layout.groups) = if direction == Direction::Read {
            let start = |index| (0, item(index).piece.address as u64);
            let check = || refuse_overlap(0..count as u32, "memory", smallest, start, size);
            side_by_side(count >= WORTH_A_THREAD && settings.nthreads > 1, check, arrange)?
        } else {
            let start =
                |index| (files.identities[item(index).source as usize], item(index).piece.offset);
            let arranged = arrange()?;
            refuse_overlap(arranged.0.iter().copied(), "their file", smallest, start, size)?;
            arranged
        };
        Ok(layout)
    }

    fn group_by_file(&self, order: &[u32]) -> Vec<Group> {
        let source_at = |place: usize| self.items[order[place] as usize].source;
        let starts = (0..order.len())
            .filter(|&place| place == 0 || source_at(place) != source_at(place - 1));
        let bounds = starts.chain([self.items.len()]).zip(0..);
        bounds.map(|(first_item, first_task)| Group { first_item, first_task }).collect()
    }

    fn group(&self, order: &[u32], budget: usize, open_cost: usize) -> Vec<Group> {
        let (mut groups, mut tasks, mut room) = (Vec::new(), 0, 0);
        let mut source = None;
        for (index, item) in order.iter().map(|&index| &self.items[index as usize]).enumerate() {
            let opens = source.replace(item.source) != Some(item.source);
            let cost = item.piece.size.max(ITEM_COST) + if opens { open_cost } else { 0 };
            let is_large = item.piece.size >= MIN_SHARED_TASK.min(budget);
            if is_large || cost > room {
                groups.push(Group { first_item: index, first_task: tasks });
                tasks += self.plan(item).count.max(1);
                room = if is_large || self.plan(item).count > 1 { 0 } else { budget };
            }
            room = room.saturating_sub(cost);
        }
        groups.push(Group { first_item: self.items.len(), first_task: tasks });
        groups
    }

    /// Returns the item at this place in the order, with its index.
    pub fn in_order(&self, place: usize) -> (usize, &Item) {
        let index = self.order[place] as usize;
        (index, &self.items[index])
    }

    fn plan(&self, item: &Item) -> PiecePlan {
        PiecePlan::in_pieces_of(item.piece, self.largest, 1)
    }

    /// Returns the number of tasks.
    pub fn tasks(&self) -> u64 {
        self.groups[self.groups.len() - 1].first_task
    }

    /// Returns the kind of memory that an item's buffer is.
    pub fn location_of(&self, item: &Item) -> Location {
        self.locations[item.location as usize]
    }

    /// Returns the indices of one file's items, sorted by offset.
    pub fn items_of(&self, source: u32) -> impl Iterator<Item = usize> + Clone {
        let before = |source| {
            self.order.partition_point(|&index| self.items[index as usize].source < source)
        };
        self.order[before(source)..before(source + 1)].iter().map(|&index| index as usize)
    }

    /// Returns where each item starts if all are packed in the order, and then their end. With `like_files`, each
    /// is aligned as in its file.
    pub fn packed_starts(&self, like_files: bool) -> Vec<usize> {
        let (mut end, mut starts) = (0, Vec::with_capacity(self.order.len() + 1));
        for Item { piece, .. } in self.in_file_order() {
            let gap =
                if like_files { page_offset(piece.offset.wrapping_sub(end as u64)) } else { 0 };
            starts.push(end + gap);
            end += gap + piece.size;
        }
        starts.push(end);
        starts
    }

    /// Returns the items, sorted by file and offset.
    pub fn in_file_order(&self) -> impl Iterator<Item = &Item> {
        self.order.iter().map(|&index| &self.items[index as usize])
    }

    fn group_of(&self, task: u64) -> usize {
        self.groups.partition_point(|group| group.first_task <= task) - 1
    }

    /// Returns the place in the order, and the position in that item, at which a task starts.
    pub fn start_of(&self, task: u64) -> (usize, usize) {
        let Group { first_item, first_task } = self.groups[self.group_of(task)];
        if task == first_task {
            return (first_item, 0);
        }
        let (_, item) = self.in_order(first_item);
        (first_item, (self.plan(item).piece(task - first_task).offset - item.piece.offset) as usize)
    }

    /// Returns the item and the position, if the task starts in the middle of an item.
    pub fn continued_by(&self, task: u64) -> Option<(usize, u64)> {
        let (place, position) = self.start_of(task);
        (position > 0).then(|| (self.in_order(place).0, position as u64))
    }

    /// Returns the first task after `task` that shares no item with it.
    pub fn task_after_items_of(&self, task: u64) -> u64 {
        self.groups[self.group_of(task) + 1].first_task
    }

    /// Returns one segment for each item that has a part in these tasks.
    pub fn segments(&self, tasks: Range<u64>) -> impl Iterator<Item = Segment> {
        self.segments_between(self.start_of(tasks.start), self.start_of(tasks.end))
    }

    /// Returns the segments between two points, each of which is a place in the order and a position in that item.
    pub fn segments_between(
        &self,
        (first, start): (usize, usize),
        (last, end): (usize, usize),
    ) -> impl Iterator<Item = Segment> {
        (first..last + usize::from(end > 0)).map(move |place| {
            let (index, item) = self.in_order(place);
            let position = if place == first { start } else { 0 };
            let piece =
                item.piece.first(if place == last { end } else { usize::MAX }).after(position);
            let segment = Segment::of(piece, self.location_of(item).device_context());
            let (source, item, position) = (item.source, index as u32, position as u64);
            Segment { source, item, position, ..segment }
        })
    }
}

/// Runs `check` and `work`, with a thread for the first if it `gains` by one.
fn side_by_side<T>(
    gains: bool,
    check: impl Fn() -> Result<()> + Sync,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    std::thread::scope(|scope| {
        let spawn =
            || without_signals(|| std::thread::Builder::new().spawn_scoped(scope, &check)).ok();
        let (checking, result) = (gains.then(spawn).flatten(), work());
        checking
            .map_or_else(&check, |it| it.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .and(result)
    })
}
