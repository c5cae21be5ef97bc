//! Where new chunks go: into the holes that replaced ones have left, or else at the file's end.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Mutex;

use crate::array::format::path::FileId;
use crate::process::{PerProcess, unique_number};
use crate::storage::Store;

/// From this size on, data starts on a boundary that suits direct I/O.
pub(crate) const ALIGNED_FROM: u64 = 1 << 20;
/// The boundary for direct I/O.
pub(crate) const ALIGNMENT: u64 = 4096;

/// The holes in one file, by HDF5's addresses. Only this process knows of them.
#[derive(Default)]
pub(crate) struct FreeSpace {
    ends: BTreeMap<u64, u64>,
    by_size: BTreeSet<(u64, u64)>,
    pub bytes: u64,
}

impl FreeSpace {
    fn remove(&mut self, start: u64) -> Range<u64> {
        let end = self.ends.remove(&start).expect("a hole starts there");
        self.by_size.remove(&(end - start, start));
        self.bytes -= end - start;
        start..end
    }

    /// Adds a range, and joins it to its neighbours.
    pub fn add(&mut self, Range { mut start, mut end }: Range<u64>) {
        if start == end {
            return;
        }
        start = self.take_ending_at(start).unwrap_or(start);
        if self.ends.contains_key(&end) {
            end = self.remove(end).end;
        }
        self.ends.insert(start, end);
        self.by_size.insert((end - start, start));
        self.bytes += end - start;
    }

    /// Removes the hole that ends at `end`, if there is one, and returns its start.
    pub fn take_ending_at(&mut self, end: u64) -> Option<u64> {
        let (&start, _) = self.ends.range(..end).next_back().filter(|&(_, &found)| found == end)?;
        Some(self.remove(start).start)
    }

    /// Returns the start of the smallest hole that has room, if data begins at `align(start)`.
    pub fn find(&self, size: u64, align: impl Fn(u64) -> u64) -> Option<u64> {
        const MAX_TRIES: usize = 16;
        let mut large_enough = self.by_size.range((size, 0)..).take(MAX_TRIES);
        let found = large_enough.find(|&&(room, start)| align(start) + size <= start + room);
        found.map(|&(_, start)| start)
    }

    /// Takes a range out of the hole that begins at `start`.
    pub fn take(&mut self, start: u64, taken: Range<u64>) {
        let hole = self.remove(start);
        self.add(hole.start..taken.start);
        self.add(taken.end..hole.end);
    }
}

/// The holes of a file that is not locked now. Other processes never use the holes, but may rewrite
/// the whole file. A token in one hole shows that they have not.
struct Remembered {
    file: FileId,
    holes: FreeSpace,
    offset: u64,
    token: [u8; 8],
}

static REMEMBERED: PerProcess<Mutex<VecDeque<Remembered>>> = PerProcess::new();

/// Keeps the holes for this process's next write to the file, whose addresses count from `base`.
pub(crate) fn remember(file: FileId, store: &Store, base: u64, holes: FreeSpace) {
    const MAX_FILES: usize = 256;
    let token = unique_number().to_ne_bytes();
    let largest = holes.by_size.last().filter(|(size, _)| *size >= token.len() as u64);
    let Some(&(_, start)) = largest else { return };
    if store.write_all(base + start, &token).is_ok() {
        let mut files = REMEMBERED.lock();
        files.truncate(MAX_FILES - 1);
        files.push_front(Remembered { file, holes, offset: base + start, token });
    }
}

/// Returns the holes from [`remember`], if they are still valid. The file is locked for writing.
pub(crate) fn recall(file: FileId, store: &Store) -> FreeSpace {
    let kept = {
        let mut files = REMEMBERED.lock();
        files.iter().position(|kept| kept.file == file).and_then(|index| files.remove(index))
    };
    let is_intact = |kept: &Remembered| {
        let mut found = [0; 8];
        store.read_into(kept.offset, &mut found, None).is_ok() && found == kept.token
    };
    kept.filter(is_intact).map(|kept| kept.holes).unwrap_or_default()
}
