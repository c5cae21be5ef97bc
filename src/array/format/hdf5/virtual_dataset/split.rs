//! Cutting a region along mappings whose elements lie at even steps, so that the engine reads their tiles.

use crate::array::region::{Axis, Region};

/// The most interleaved pieces that a region may be cut into, where it would otherwise be one.
const MAX_PHASES: u64 = 1 << 16;

fn common_divisor(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { common_divisor(other, one % other) }
}

/// Returns after how many elements `axis` is in step with `target` again: 1 if always or never.
fn period(axis: &Axis, target: &Axis) -> u64 {
    (target.step / common_divisor(target.step, axis.step)).min(axis.count)
}

/// Returns whether [`split_region`] makes few enough pieces for these targets.
pub(crate) fn have_few_phases(targets: &[&[Axis]], rank: usize) -> bool {
    let multiple =
        |multiple: u64, step: u64| (multiple / common_divisor(multiple, step)).checked_mul(step);
    let phases = |dimension: usize| {
        targets.iter().map(|target| target[dimension].step).try_fold(1, multiple)
    };
    let all = (0..rank).try_fold(1_u64, |all, dimension| all.checked_mul(phases(dimension)?));
    all.is_some_and(|all| all <= MAX_PHASES)
}

/// Counts the region's elements within a target's bounds. Returns 0 if the steps never meet.
fn overlap(region: &Region, target: &[Axis]) -> u64 {
    let count = |(axis, target): (&Axis, &Axis)| {
        let is_apart =
            period(axis, target) == 1 && axis.start % target.step != target.start % target.step;
        if is_apart { 0 } else { axis.before(target.last() + 1) - axis.before(target.start) }
    };
    region.axes.iter().zip(target).map(count).product()
}

/// Cuts a region until each piece lies in one target, or in none. The later of two targets wins.
pub(crate) fn split_region(region: Region, targets: &[&[Axis]]) -> Vec<(Option<usize>, Region)> {
    let (mut pieces, mut pending) = (Vec::new(), vec![(region, Vec::from_iter(0..targets.len()))]);
    while let Some((region, mut touching)) = pending.pop() {
        touching.retain(|&index| overlap(&region, targets[index]) > 0);
        let Some(&last) = touching.last() else {
            pieces.push((None, region));
            continue;
        };
        let cuts = if overlap(&region, targets[last]) < region.elements() {
            halves(&region, touching.iter().map(|&index| targets[index]))
        } else {
            phases(&region, targets[last])
        };
        match cuts.is_empty() {
            true => pieces.push((Some(last), region)),
            false => pending.extend(cuts.into_iter().rev().map(|piece| (piece, touching.clone()))),
        }
    }
    pieces
}

/// Cuts at the middle one of the targets' borders, in the dimension that has the most.
fn halves<'a>(region: &Region, targets: impl Iterator<Item = &'a [Axis]> + Clone) -> Vec<Region> {
    let borders = |(dimension, axis): (usize, &Axis)| {
        let ends = targets.clone().flat_map(|it| [it[dimension].start, it[dimension].last() + 1]);
        let inside = ends.map(|end| axis.before(end)).filter(|at| (1..axis.count).contains(at));
        (dimension, Vec::from_iter(inside))
    };
    let most = region.axes.iter().enumerate().map(borders).max_by_key(|(_, borders)| borders.len());
    let (dimension, mut borders) = most.expect("a scalar is covered");
    let middle = borders.len() / 2;
    let middle = *borders.select_nth_unstable(middle).1;
    let half = |(first, end)| {
        let mut half = region.clone();
        half.narrow(dimension, first, end);
        half
    };
    [(0, middle), (middle, region.axes[dimension].count)].map(half).into()
}

/// Splits a region into interleaved pieces, each always or never in step with the target. Returns
/// no pieces if the region itself is so.
fn phases(region: &Region, target: &[Axis]) -> Vec<Region> {
    let mut periods =
        region.axes.iter().zip(target).map(|(axis, target)| period(axis, target)).enumerate();
    let Some((dimension, period)) = periods.find(|&(_, period)| period > 1) else {
        return Vec::new();
    };
    let phase = |first| {
        let mut piece = region.clone();
        piece.narrow(dimension, first, region.axes[dimension].count);
        let axis = &mut piece.axes[dimension];
        axis.count = axis.count.div_ceil(period);
        (axis.step, axis.stride) = match axis.count {
            1 => (1, axis.stride),
            _ => (axis.step * period, axis.stride * period as i64),
        };
        piece
    };
    (0..period).map(phase).collect()
}

/// Maps a piece to the tile's coordinates. Returns None if the mapping's two sides differ in shape.
pub(crate) fn translate(piece: &Region, target: &[Axis], source: &[Axis]) -> Option<Region> {
    let mut long = piece.axes.iter().zip(target).filter(|(_, target)| target.count > 1);
    let axis = |&source: &Axis| match source.count {
        1 => Some(Axis { step: 1, ..source }),
        count => {
            let (axis, target) = long.next().filter(|(_, target)| target.count == count)?;
            let step = if axis.count == 1 { 1 } else { axis.step / target.step * source.step };
            let start = source.at((axis.start - target.start) / target.step);
            Some(Axis { start, step, ..*axis })
        }
    };
    let axes = source.iter().map(axis).collect::<Option<_>>()?;
    long.next().is_none().then_some(Region { address: piece.address, axes })
}
