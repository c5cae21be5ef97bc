//! The filters that rust-hdf5 implements: Fletcher-32, SZIP, N-bit and scale-offset, as libhdf5's
//! H5Z module defines them, and h5py's LZF. numcodecs' `fletcher32` is HDF5's.

use std::sync::Arc;

use rust_hdf5::format::messages::filter::*;

use super::chain::{Codec, copy_output};
use super::options::{FilterOptions, ZarrOptions};
use super::recipe::DeviceStep;
use crate::cuda::decode::Checksum;
use crate::error::{Error, Result};

struct BuiltIn(FilterPipeline);

/// Makes the codec from its options in HDF5.
pub(crate) fn from_hdf5(
    &FilterOptions { id, flags, name, values }: &FilterOptions,
) -> Result<Arc<dyn Codec>> {
    let filter = Filter { id, flags, name: name.clone(), cd_values: values.into() };
    Ok(Arc::new(BuiltIn(FilterPipeline { filters: vec![filter] })))
}

/// Makes Fletcher-32 from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    options.finish()?;
    from_hdf5(&FilterOptions {
        id: FILTER_FLETCHER32,
        flags: 0,
        name: &Some("fletcher32".into()),
        values: &[],
    })
}

impl Codec for BuiltIn {
    fn name(&self) -> String {
        self.0.filters[0].name.clone().unwrap_or_default()
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let decoded = reverse_filters_masked_bounded(&self.0, from, 0, into.len());
        let damaged = |error| Error::damaged(format!("it is damaged ({error})"));
        copy_output(&decoded.map_err(damaged)?, into)
    }

    fn device_step(&self) -> Option<DeviceStep> {
        let check = DeviceStep::Check { checksum: Checksum::Fletcher32, is_first: false };
        (self.0.filters[0].id == FILTER_FLETCHER32).then_some(check)
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let encoded =
            apply_filters(&self.0, from).map_err(|error| Error::invalid(error.to_string()))?;
        // A chunk that LZF does not shrink is stored unfiltered, because libhdf5 keeps the old
        // filter mask when it rewrites a chunk at the same size.
        if self.0.filters[0].id == FILTER_LZF && encoded.len() >= from.len() {
            return Err(Error::invalid("the chunk does not become smaller"));
        }
        copy_output(&encoded, into)
    }
}
