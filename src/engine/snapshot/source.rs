//! The memory that a write stores, and where that goes in a snapshot.

use crate::cuda::Location;
use crate::process::page_offset;
use crate::staging::PackedRows;

/// Equally long runs of the application's memory.
#[derive(Clone)]
pub(crate) struct Source {
    pub location: Location,
    /// The address of the run whose indices are all 0.
    pub address: usize,
    pub width: usize,
    /// Counts and strides, in any order.
    pub dimensions: Vec<(usize, isize)>,
    /// The first run's offset in its file, if direct I/O could take the copy as it lies.
    pub offset: Option<u64>,
}

impl Source {
    /// Packs the runs at some position after `end`, in the order of their addresses, which copies fastest. Returns
    /// them, and makes this the source at that position. Returns None if there is no byte.
    pub(super) fn pack_after(&mut self, end: usize) -> Option<PackedRows> {
        const ALIGNMENT: usize = 64;
        let is_empty = self.width == 0 || self.dimensions.iter().any(|&(count, _)| count == 0);
        let position = match self.offset {
            _ if is_empty => end,
            Some(offset) => end + page_offset(offset.wrapping_sub(end as u64)),
            None => end.next_multiple_of(ALIGNMENT),
        };
        let lowest = std::mem::replace(&mut self.address, position);
        let mut rows = (!is_empty).then(|| PackedRows::range(position, lowest, self.width))?;
        let mut moving =
            Vec::from_iter(self.dimensions.iter_mut().filter(|it| it.0 > 1 && it.1 != 0));
        moving.sort_by_key(|(_, stride)| stride.unsigned_abs());
        for (count, stride) in moving {
            let packed = rows.end() - position;
            if *stride < 0 {
                rows.address -= (*count - 1) * stride.unsigned_abs();
                self.address += (*count - 1) * packed;
            }
            rows.repeat(*count, stride.abs());
            *stride = stride.signum() * packed as isize;
        }
        Some(rows)
    }
}
