//! A dataset's filters, as codecs.

use std::sync::Arc;

use rust_hdf5::format::messages::filter::*;

use super::metadata::{Layout, Storage};
use super::packing::Packed;
use super::plugins::Plugin;
use crate::array::codec::{Codec, Codecs, Shuffle, copy_output};
use crate::array::deflate::Deflate;
use crate::error::{Error, Result};

/// All that lies between a dataset's elements and its stored bytes.
pub struct Filters {
    /// A conversion from an unusual type comes before HDF5's own filters.
    pub codecs: Codecs,
    /// A bit for each codec that may be left out when it fails.
    pub optional: u32,
    /// The position of the first filter among the codecs.
    pub first: u32,
}

impl Filters {
    pub fn of(storage: &Storage) -> Result<Self> {
        let filters =
            if matches!(storage.layout, Layout::Chunked(_)) { &storage.filters[..] } else { &[] };
        if filters.len() >= Codecs::MOST {
            return Err(Error::unavailable(format!("{} filters are not supported", filters.len())));
        }
        let mut codecs =
            Vec::from_iter(Packed::of(storage.stored).map(|it| Arc::new(it) as Arc<dyn Codec>));
        let (first, mut optional) = (codecs.len() as u32, 0);
        for filter in filters {
            optional |= u32::from(filter.flags & FLAG_OPTIONAL != 0) << codecs.len();
            codecs.push(codec_of(filter)?);
        }
        Ok(Self { codecs: Codecs(codecs), optional, first })
    }
}

fn codec_of(filter: &Filter) -> Result<Arc<dyn Codec>> {
    Ok(match (filter.id, &filter.cd_values[..]) {
        (FILTER_DEFLATE, &[level, ..]) => {
            Arc::new(Deflate { level: level as i32, has_gzip_header: false })
        }
        (FILTER_SHUFFLE, &[size @ 1..=u32::MAX]) => Arc::new(Shuffle(size as usize)),
        (FILTER_DEFLATE | FILTER_SHUFFLE, _) => {
            return Err(Error::damaged(format!(
                "the options of its filter {} are damaged",
                filter.id
            )));
        }
        (FILTER_FLETCHER32 | FILTER_SZIP | FILTER_NBIT | FILTER_SCALEOFFSET | FILTER_LZF, _) => {
            Arc::new(BuiltIn(FilterPipeline { filters: vec![filter.clone()] }))
        }
        _ => Arc::new(Plugin::find(filter)?),
    })
}

/// One of the filters that libhdf5 or h5py comes with.
struct BuiltIn(FilterPipeline);

impl Codec for BuiltIn {
    fn name(&self) -> String {
        self.0.filters[0].name.clone().unwrap_or_default()
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let decoded = reverse_filters_masked_bounded(&self.0, from, 0, into.len());
        copy_output(
            &decoded.map_err(|error| Error::damaged(format!("it is damaged ({error})")))?,
            into,
        )
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let encoded =
            apply_filters(&self.0, from).map_err(|error| Error::invalid(error.to_string()))?;
        // libhdf5 would keep this chunk's mask for a later one of the same size that skips the filter.
        if self.0.filters[0].id == FILTER_LZF && encoded.len() >= from.len() {
            return Err(Error::invalid("the chunk does not become smaller"));
        }
        copy_output(&encoded, into)
    }
}
