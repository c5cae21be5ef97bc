//! Sorting a batch's items, and finding those that overlap. No I/O can start before that.

use crate::error::{Error, Result, try_with_capacity};

/// Where an item starts: the number of a file or of the memory, and the offset in that.
type Start = (u32, u64);

/// Returns the indices of `count` items, sorted by where they start. If none is shorter than `smallest`, only
/// items that overlap can be out of order.
pub(super) fn sorted(
    count: usize,
    smallest: usize,
    start: impl Fn(u32) -> Start,
) -> Result<Vec<u32>> {
    let (mut order, indices) = (try_with_capacity(count)?, 0..count as u32);
    if indices.clone().is_sorted_by_key(&start) {
        order.extend(indices);
        return Ok(order);
    }
    // Shorter keys take fewer passes.
    let ignored_bits = smallest.max(1).ilog2();
    let start = |index| {
        let (space, offset) = start(index);
        (space, offset >> ignored_bits)
    };
    let bounds = |(spaces, lowest, highest): (u32, u64, u64), (space, offset): Start| {
        (spaces.max(space), lowest.min(offset), highest.max(offset))
    };
    let (spaces, lowest, highest) = indices.clone().map(start).fold((0, u64::MAX, 0), bounds);
    let [space_bits, offset_bits, index_bits] =
        [spaces.into(), highest - lowest, count as u64].map(|most| 64 - most.leading_zeros());
    if space_bits + offset_bits + index_bits <= 64 {
        // A start and its index nearly always fit in one word, which sorts several times faster.
        let mut words = try_with_capacity(count)?;
        words.extend(indices.map(|index| {
            let (space, offset) = start(index);
            (u64::from(space) << offset_bits | (offset - lowest)) << index_bits | u64::from(index)
        }));
        match space_bits + offset_bits {
            ..=16 => sort_by(&mut words, |word| (word >> index_bits) as u16),
            17..=32 => sort_by(&mut words, |word| (word >> index_bits) as u32),
            _ => sort_by(&mut words, |word| word >> index_bits),
        }
        order.extend(words.iter().map(|word| (word % (1 << index_bits)) as u32));
    } else {
        let mut pairs = try_with_capacity(count)?;
        pairs.extend(indices.map(|index| (start(index), index)));
        sort_by(&mut pairs, |pair| pair.0);
        order.extend(pairs.iter().map(|pair| pair.1));
    }
    Ok(order)
}

/// Sorts in linear time, if there is memory for that.
fn sort_by<T, K: radsort::Key + Ord>(values: &mut [T], key: impl Fn(&T) -> K) {
    // A radix sort needs a second copy, and aborts if it cannot get one.
    match try_with_capacity::<T>(values.len()).map(drop) {
        Ok(()) => radsort::sort_by_key(values, key),
        Err(_) => values.sort_unstable_by_key(key),
    }
}

/// Fails if two items overlap in the `space` that they write. `likely_order` has all their indices.
pub(super) fn refuse_overlap(
    likely_order: impl ExactSizeIterator<Item = u32>,
    space: &str,
    smallest: usize,
    start: impl Fn(u32) -> Start,
    size: impl Fn(u32) -> usize,
) -> Result<()> {
    let count = likely_order.len();
    // Most batches come in order, and need no sorting.
    if first_clash(likely_order, &start, &size).is_none() {
        return Ok(());
    }
    first_clash(sorted(count, smallest, &start)?.into_iter(), &start, &size).map_or(
        Ok(()),
        |[one, other]| {
            let (first, second) = (one.min(other), one.max(other));
            Err(Error::invalid(format!("items {first} and {second} overlap in {space}")))
        },
    )
}

/// Returns the first item that starts before the end of the one before it, after that one.
fn first_clash(
    order: impl Iterator<Item = u32>,
    start: impl Fn(u32) -> Start,
    size: impl Fn(u32) -> usize,
) -> Option<[u32; 2]> {
    let (mut end, mut previous) = ((0, 0), 0);
    order.filter(|&index| size(index) > 0).find_map(|index| {
        let (space, offset) = start(index);
        let clash = ((space, offset) < end).then_some([previous, index]);
        (end, previous) = ((space, offset + size(index) as u64), index);
        clash
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn starts_of_any_width_are_sorted_and_equal_ones_keep_their_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (spaces, offsets) = (u32::MAX >> random.u32(..32), u64::MAX >> random.u32(1..64));
            let (lowest, count) = (random.u64(..=u64::MAX / 2 - offsets), random.usize(..70));
            let start = |_| (random.u32(..spaces), lowest + random.u64(..=offsets));
            let starts = Vec::from_iter((0..count).map(start));
            let mut expected = Vec::from_iter(0..count as u32);
            expected.sort_by_key(|&index| starts[index as usize]);
            assert_eq!(sorted(count, 1, |index| starts[index as usize]), Ok(expected));
        }
    }

    #[test]
    fn an_overlap_is_found_whatever_the_smallest_size() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (smallest, count) = (random.usize(1..40), random.u32(..6));
            let item = |_| (random.usize(..400), smallest + random.usize(..20));
            let items = Vec::from_iter((0..count).map(item));
            let covering = |at| items.iter().filter(|it| (it.0..it.0 + it.1).contains(&at)).count();
            let (start, size) = (|at| (0, items[at as usize].0 as u64), |at| items[at as usize].1);
            let found = refuse_overlap(0..count, "memory", smallest, start, size);
            assert_eq!(found.is_err(), (0..500).any(|at| covering(at) > 1));
        }
    }
}
