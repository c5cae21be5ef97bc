//! The byte shuffle: numcodecs' `shuffle`, and HDF5's filter 2 (`H5Z_FILTER_SHUFFLE`).

use std::sync::Arc;

use super::chain::{Codec, output_of};
use super::options::{FilterOptions, ZarrOptions};
use super::recipe::DeviceStep;
use crate::cuda::decode::{self, ShuffleKind};
use crate::error::Result;

/// Stores the first bytes of all elements of this size, then their second bytes, and so on.
pub(crate) struct Shuffle(pub usize);

impl Shuffle {
    fn run(
        &self,
        from: &[u8],
        into: &mut [u8],
        reorder: impl FnOnce(&[u8], &mut [u8]),
    ) -> Result<usize> {
        let whole = from.len() - from.len() % self.0;
        let into = output_of(into, from.len())?;
        if whole > 0 {
            reorder(&from[..whole], &mut into[..whole]);
        }
        into[whole..].copy_from_slice(&from[whole..]);
        Ok(from.len())
    }
}

/// Undoes the shuffle. With a constant size, the compiler turns this into vector instructions.
fn unshuffle<const N: usize>(from: &[u8], into: &mut [u8]) {
    let elements = into.as_chunks_mut::<N>().0;
    let planes: [&[u8]; N] =
        std::array::from_fn(|plane| &from[plane * elements.len()..][..elements.len()]);
    for (index, element) in elements.iter_mut().enumerate() {
        let wide =
            (0..N).fold(0, |wide, plane| wide | u64::from(planes[plane][index]) << (8 * plane));
        element.copy_from_slice(&wide.to_le_bytes()[..N]);
    }
}

fn transpose(from: &[u8], into: &mut [u8], columns: usize) {
    for (column, row) in into.chunks_exact_mut(from.len() / columns).enumerate() {
        let bytes = from[column..].iter().step_by(columns);
        row.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
    }
}

impl Codec for Shuffle {
    fn name(&self) -> String {
        "shuffle".into()
    }

    fn bound(&self, size: usize) -> usize {
        size
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        self.run(from, into, |from, into| match self.0 {
            2 => unshuffle::<2>(from, into),
            4 => unshuffle::<4>(from, into),
            8 => unshuffle::<8>(from, into),
            size => transpose(from, into, from.len() / size),
        })
    }

    fn device_step(&self) -> Option<DeviceStep> {
        let element = u32::try_from(self.0).ok().filter(|&size| size <= 1 << 16)?;
        let whole = decode::Shuffle { kind: ShuffleKind::Bytes, element, block: 1 << 30 };
        Some(if element == 1 { DeviceStep::Nothing } else { DeviceStep::Unshuffle(whole) })
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        self.run(from, into, |from, into| transpose(from, into, self.0))
    }
}

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    let size = match options.number("elementsize", 0..=i32::MAX) {
        // The default of numcodecs.
        None if options.is_v2 => 4,
        // netCDF-C writes 0 for the size of the array's elements.
        None | Some(0) => options.element_size,
        Some(size) => size as usize,
    };
    options.finish().map(|()| Arc::new(Shuffle(size)) as _)
}

/// Makes the codec from its options in HDF5.
pub(crate) fn from_hdf5(filter: &FilterOptions) -> Result<Arc<dyn Codec>> {
    let &[size @ 1..=u32::MAX] = filter.values else { return Err(filter.damaged()) };
    Ok(Arc::new(Shuffle(size as usize)))
}
