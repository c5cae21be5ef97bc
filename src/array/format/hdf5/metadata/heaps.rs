//! The heaps that hold names, texts and the mappings of virtual datasets.

use std::collections::HashMap;
use std::sync::Arc;

use rust_hdf5::format::global_heap::GlobalHeapCollection;
use rust_hdf5::format::local_heap::{LocalHeapHeader, local_heap_get_bytes};

use crate::array::format::hdf5::file::FileView;
use crate::error::{Error, Result};

/// The names of an older group's members, or of a dataset's external files.
pub(crate) struct LocalHeap(Vec<u8>);

impl LocalHeap {
    /// Reads the heap whose header is at `address`.
    pub fn read(view: &mut FileView, address: u64) -> Result<Arc<Self>> {
        view.cached(address, |view| {
            let (bytes, widths) = (view.read_up_to(address, 32)?, view.widths());
            let (address_width, size_width) =
                (widths.sizeof_addr.into(), widths.sizeof_size.into());
            let header = LocalHeapHeader::decode(&bytes, address_width, size_width)?;
            view.read(header.data_addr, header.data_size).map(Self)
        })
    }

    /// Returns the name that starts at `offset`, without its NUL.
    pub fn name_at(&self, offset: u64) -> Result<&[u8]> {
        Ok(local_heap_get_bytes(&self.0, offset)?)
    }
}

struct Collection(HashMap<u16, Arc<[u8]>>);

/// Returns one object of the global heap's collection at `address`.
pub(crate) fn global_heap_object(
    view: &mut FileView,
    address: u64,
    index: u32,
) -> Result<Arc<[u8]>> {
    let load = |view: &mut FileView| {
        let size =
            GlobalHeapCollection::decode_size(&view.read_up_to(address, 16)?, &view.widths())?;
        let (found, _) =
            GlobalHeapCollection::decode(&view.read(address, size as u64)?, &view.widths())?;
        Ok(Collection(found.objects.into_iter().map(|it| (it.index, it.data.into())).collect()))
    };
    let collection = view.cached(address, load).map_err(|error| error.during("its global heap"))?;
    let object = index.try_into().ok().and_then(|index: u16| collection.0.get(&index));
    object.cloned().ok_or_else(|| Error::damaged(format!("its global heap has no object {index}")))
}
