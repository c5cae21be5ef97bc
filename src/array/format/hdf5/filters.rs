//! A dataset's filters, as codecs.

use std::sync::Arc;

use rust_hdf5::format::messages::filter::{FLAG_OPTIONAL, Filter};

use super::bit_packed::BitPacked;
use super::metadata::{DatasetStorage, Layout};
use crate::array::codec::{Codec, CodecChain, FilterOptions, hdf5_codec};
use crate::error::{Error, Result};

/// The codecs between a dataset's elements and its stored bytes.
#[derive(Clone)]
pub(crate) struct Filters {
    /// A conversion from an unusual type comes before HDF5's own filters.
    pub codecs: CodecChain,
    /// The same, for a request that writes.
    pub for_writes: CodecChain,
    /// A bit for each codec that may be left out when it fails.
    pub optional: u32,
    /// The position of the first filter among the codecs.
    pub first: u32,
}

impl Filters {
    /// Makes the codecs of a dataset. This may load a plugin.
    pub fn of(storage: &DatasetStorage) -> Result<Self> {
        let filters =
            if matches!(storage.layout, Layout::Chunked(_)) { &storage.filters[..] } else { &[] };
        if filters.len() >= CodecChain::MAX {
            return Err(Error::unavailable(format!("{} filters are not supported", filters.len())));
        }
        let mut codecs = Vec::from_iter(
            storage.stored.number.and_then(BitPacked::of).map(|it| Arc::new(it) as Arc<dyn Codec>),
        );
        if !storage.stored.padding.is_needless() {
            codecs.push(Arc::new(storage.stored.padding.clone()));
        }
        let (first, mut optional) = (codecs.len() as u32, 0);
        for &Filter { id, flags, ref name, cd_values: ref values } in filters {
            optional |= u32::from(flags & FLAG_OPTIONAL != 0) << codecs.len();
            codecs.push(hdf5_codec(&FilterOptions { id, flags, name, values })?);
        }
        let mut for_writes = codecs.clone();
        if !storage.stored.padding.is_needless() {
            for_writes[0] = Arc::new(storage.stored.padding.for_writes());
        }
        Ok(Self { codecs: CodecChain(codecs), for_writes: CodecChain(for_writes), optional, first })
    }
}
