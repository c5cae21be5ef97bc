//! Lists of indices and of points, and turning them into regions.

use smallvec::SmallVec;

use super::description::{Shape, unravel};
use super::region::{Axis, Region};

/// The indices that a selection lists for one dimension, or the points for several.
///
/// In the selection's region, the axis of the first of these dimensions counts the list's entries,
/// and has their stride in memory.
pub(crate) struct IndexList {
    pub dimensions: SmallVec<[usize; 4]>,
    /// Each entry in turn, with an index for each of the dimensions.
    pub indices: Vec<u64>,
}

/// Entries of a list that lie in one cell, at even steps both along its last dimension and in the list.
pub(crate) struct Run {
    /// What the entries add to the key of their cell.
    pub key: u128,
    first: usize,
    count: u64,
    step: u64,
    entry_step: i64,
}

impl IndexList {
    /// Returns one entry's indices.
    pub fn entry(&self, number: usize) -> &[u64] {
        &self.indices[number * self.dimensions.len()..][..self.dimensions.len()]
    }

    /// Sorts the entries by key and by index, and joins them into runs. With `drops_repeats`, only
    /// the last of equal entries is kept, as an assignment in NumPy does.
    pub fn runs(&self, key_of: impl Fn(&[u64]) -> u128, drops_repeats: bool) -> Vec<Run> {
        let entries = self.indices.chunks_exact(self.dimensions.len()).enumerate();
        let mut sorted: Vec<_> =
            entries.map(|(number, entry)| (key_of(entry), entry, number)).collect();
        sorted.sort_unstable();
        let mut runs = Vec::<Run>::new();
        for (at, &(key, entry, number)) in sorted.iter().enumerate() {
            if drops_repeats && sorted.get(at + 1).is_some_and(|next| next.1 == entry) {
                continue;
            }
            if !runs.last_mut().is_some_and(|run| run.key == key && self.extend(run, number)) {
                runs.push(Run { key, first: number, count: 1, step: 1, entry_step: 0 });
            }
        }
        runs
    }

    /// Adds an entry to a run, unless it would break the run's steps.
    fn extend(&self, run: &mut Run, number: usize) -> bool {
        let last =
            run.first.wrapping_add_signed(((run.count - 1) as i64 * run.entry_step) as isize);
        let (before, entry, along) =
            (self.entry(last), self.entry(number), self.dimensions.len() - 1);
        let steps = (entry[along].wrapping_sub(before[along]), number as i64 - last as i64);
        let fits = before[..along] == entry[..along]
            && steps.0 > 0
            && (run.count == 1 || steps == (run.step, run.entry_step));
        if fits {
            (run.count, (run.step, run.entry_step)) = (run.count + 1, steps);
        }
        fits
    }

    /// Narrows the selection's region to a run, whose indices then count from `origin`.
    pub fn narrow(&self, region: &mut Region, run: &Run, origin: &[u64]) {
        let stride = region.axes[self.dimensions[0]].stride;
        region.address = region.address.wrapping_add_signed((run.first as i64 * stride) as isize);
        for (&dimension, index) in self.dimensions.iter().zip(self.entry(run.first)) {
            region.axes[dimension] =
                Axis { start: index - origin[dimension], count: 1, step: 1, stride: 0 };
        }
        let along = &mut region.axes[self.dimensions[self.dimensions.len() - 1]];
        *along =
            Axis { count: run.count, step: run.step, stride: stride * run.entry_step, ..*along };
    }
}

/// Returns a region for each way to choose one of every list's `runs`.
pub(crate) fn regions_of<'a>(
    region: Region,
    lists: &'a [IndexList],
    runs: SmallVec<[&'a [Run]; 4]>,
    origin: Shape,
) -> impl Iterator<Item = Region> + 'a {
    let counts: Shape = runs.iter().map(|runs| runs.len() as u64).collect();
    (0..counts.iter().product()).map(move |number| {
        let mut region = region.clone();
        for ((list, runs), chosen) in lists.iter().zip(&runs).zip(unravel(number, &counts)) {
            list.narrow(&mut region, &runs[chosen as usize], &origin);
        }
        region
    })
}
