//! The cells that a change of an array's shape concerns.

use super::description::{Shape, unravel};

/// The cells of a grid that have elements inside one shape, and outside a smaller one.
pub(crate) struct CellsOutside<'a> {
    pub inner: &'a [u64],
    pub outer: &'a [u64],
    pub cell_shape: &'a [u64],
}

impl CellsOutside<'_> {
    fn all_cells(&self, dimension: usize) -> u64 {
        self.outer[dimension].div_ceil(self.cell_shape[dimension])
    }

    /// Returns how many leading cells along a dimension have nothing outside in that dimension.
    fn cells_inside(&self, dimension: usize) -> u64 {
        match self.inner[dimension] < self.outer[dimension] {
            true => self.inner[dimension] / self.cell_shape[dimension],
            false => self.all_cells(dimension),
        }
    }

    /// Returns the counts of the box of cells that first reach outside in this dimension.
    fn counts(&self, dimension: usize) -> Shape {
        let count = |at: usize| match at.cmp(&dimension) {
            std::cmp::Ordering::Less => self.cells_inside(at),
            std::cmp::Ordering::Equal => self.all_cells(at) - self.cells_inside(at),
            std::cmp::Ordering::Greater => self.all_cells(at),
        };
        (0..self.outer.len()).map(count).collect()
    }

    /// Returns the number of cells.
    pub fn count(&self) -> u64 {
        (0..self.outer.len()).map(|dimension| self.counts(dimension).iter().product::<u64>()).sum()
    }

    /// Returns the cells' positions. Far from the inner shape, this leaves out all but about `most` in each dimension.
    pub fn nearest(&self, most: u64) -> impl Iterator<Item = Shape> {
        (0..self.outer.len()).flat_map(move |dimension| {
            let mut counts = self.counts(dimension);
            let layers = std::mem::replace(&mut counts[dimension], 1);
            counts[dimension] = layers.min((most / counts.iter().product::<u64>().max(1)).max(2));
            (0..counts.iter().product()).map(move |index| {
                let mut cell = unravel(index, &counts);
                cell[dimension] += self.cells_inside(dimension);
                cell
            })
        })
    }

    /// Returns whether a position is one of the cells'.
    pub fn contains(&self, cell: &[u64]) -> bool {
        (0..cell.len()).all(|at| cell[at] < self.all_cells(at))
            && (0..cell.len()).any(|at| cell[at] >= self.cells_inside(at))
    }

    /// Returns whether a cell has elements inside the inner shape too.
    pub fn is_at_edge(&self, cell: &[u64]) -> bool {
        (0..cell.len()).all(|at| cell[at] * self.cell_shape[at] < self.inner[at])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cell_with_an_element_outside_is_listed_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let outer = Shape::from_iter((0..random.usize(1..4)).map(|_| random.u64(..7)));
            let inner = Shape::from_iter(outer.iter().map(|&length| random.u64(..=length)));
            let cell_shape = Shape::from_iter(outer.iter().map(|_| random.u64(1..4)));
            let elements = (0..outer.iter().product()).map(|index| unravel(index, &outer));
            let outside =
                elements.filter(|it| it.iter().zip(&inner).any(|(at, length)| at >= length));
            let cell_of = |element: Shape| {
                element.iter().zip(&cell_shape).map(|(at, size)| at / size).collect()
            };
            let expected = std::collections::BTreeSet::<Shape>::from_iter(outside.map(cell_of));
            let cells = CellsOutside { inner: &inner, outer: &outer, cell_shape: &cell_shape };
            let mut listed = Vec::from_iter(cells.nearest(u64::MAX));
            listed.sort();
            assert!(listed.iter().eq(&expected) && listed.iter().all(|cell| cells.contains(cell)));
            assert_eq!(cells.count(), listed.len() as u64);
        }
    }
}
