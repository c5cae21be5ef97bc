//! What a dataset's header says about its elements, and where they are.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use rust_hdf5::format::UNDEF_ADDR;
use rust_hdf5::format::messages::data_layout::{
    Bt2Params, ChunkIndexType, DataLayoutMessage, EarrayParams,
};
use rust_hdf5::format::messages::dataspace::DataspaceMessage;
use rust_hdf5::format::messages::external_file_list::{ExternalFileListMessage, ExternalFileSlot};
use rust_hdf5::format::messages::fill_value::FillValueMessage;
use rust_hdf5::format::messages::filter::{Filter, FilterPipeline};
use rust_hdf5::format::messages::*;

use super::datatype;
use super::header::Header;
use super::heaps::LocalHeap;
use super::stored_type::StoredType;
use crate::array::description::{Fill, Shape, bytes_of};
use crate::array::format::hdf5::bytes::{FieldReader, le_bytes};
use crate::array::format::hdf5::file::{FileView, WriteOrder};
use crate::error::{Error, Kind, Result};

/// A dataset's type, shape and layout.
#[derive(Clone)]
pub(crate) struct DatasetStorage {
    /// The address of the dataset's header.
    pub address: u64,
    pub stored: StoredType,
    pub shape: Shape,
    /// `u64::MAX` stands for an unlimited dimension.
    pub largest_shape: Shape,
    /// None if the dataset has only the default, which is zeros.
    pub fill: Option<Fill>,
    pub filters: Vec<Filter>,
    pub layout: Layout,
    /// Where the layout's message has its address, or its elements.
    layout_field: usize,
}

/// Where the elements are.
#[derive(Clone, PartialEq)]
pub(crate) enum Layout {
    /// In the header itself.
    Compact(Vec<u8>),
    /// At this address, once they have been written.
    Contiguous(Option<u64>),
    External(Vec<ExternalSegment>),
    Chunked(Chunking),
    /// With the place of the mappings in the global heap.
    Virtual(u64, u32),
}

/// A range of another file that holds some of a dataset's bytes.
#[derive(Clone, PartialEq)]
pub(crate) struct ExternalSegment {
    pub path: PathBuf,
    pub offset: u64,
    pub size: u64,
}

/// The chunks of a dataset, and their index.
#[derive(Clone, PartialEq)]
pub(crate) struct Chunking {
    pub shape: Shape,
    pub index: IndexKind,
    /// The address of the index, or of the only or first chunk. It is undefined until the first
    /// write.
    pub address: u64,
    /// The size of a chunk in the file, before any filter.
    pub bytes: u64,
    /// How many bytes a newer index has for the size of a filtered chunk.
    pub size_width: u8,
    pub skips_filters_at_edges: bool,
}

/// How a chunk is found.
#[derive(Clone, PartialEq)]
pub(crate) enum IndexKind {
    BTree1,
    /// The only chunk. With filters, this has its size, and a bit for each filter that was left
    /// out.
    Single(Option<(u64, u32)>),
    Implicit,
    FixedArray {
        page_bits: u8,
    },
    ExtensibleArray(EarrayParams),
    BTree2(Bt2Params),
}

fn damaged(what: &str) -> Error {
    Error::damaged(format!("the dataset's {what} is damaged"))
}

impl DatasetStorage {
    /// Parses the header of the dataset at `address`.
    pub fn read(view: &mut FileView, address: u64) -> Result<Arc<Self>> {
        view.cached(address, |view| Self::load(view, address))
    }

    /// Returns the shape and the largest shape of a dataset of any type. None for the null
    /// dataspace.
    pub fn shapes(view: &mut FileView, header: &Header) -> Result<Option<[Shape; 2]>> {
        let bytes = header.find(view, MSG_DATASPACE)?.ok_or_else(|| damaged("shape"))?;
        let space = DataspaceMessage::decode(&bytes, &view.widths())?.0;
        let unlimited = u64::MAX >> (64 - 8 * view.widths().sizeof_size);
        let largest = space.max_dims.as_ref().unwrap_or(&space.dims).iter();
        let largest = largest.map(|&it| if it == unlimited { u64::MAX } else { it });
        Ok((!space.is_null()).then(|| [space.dims[..].into(), largest.collect()]))
    }

    fn load(view: &mut FileView, address: u64) -> Result<Self> {
        let header = Header::read(view, address)?;
        let datatype = header.find(view, MSG_DATATYPE)?.ok_or_else(|| damaged("type"))?;
        let stored = StoredType::of(&datatype::parse(&datatype, &view.widths())?)?;
        let [shape, largest_shape] = Self::shapes(view, &header)?
            .ok_or_else(|| Error::unavailable("the null dataspace is not supported"))?;
        bytes_of(&shape, stored.element.size()).map_err(|error| error.with_kind(Kind::Damaged))?;
        let filters = match header.find(view, MSG_FILTER_PIPELINE)? {
            Some(bytes) => FilterPipeline::decode(&bytes)?.0.filters,
            None => Vec::new(),
        };
        let fill = fill_of(view, &header)?.filter(|fill| !fill.is_empty());
        if fill.as_ref().is_some_and(|fill| fill.len() != stored.size()) {
            return Err(damaged("fill value"));
        }
        let fill = fill.map(|fill| stored.fill_from(fill));
        let layout = Layout::Contiguous(None);
        let mut storage =
            Self { address, stored, shape, largest_shape, fill, filters, layout, layout_field: 0 };
        (storage.layout, storage.layout_field) = storage.read_layout(view, &header)?;
        Ok(storage)
    }

    /// Returns whether `now` is still this dataset. With `grows`, it may be larger.
    pub fn is_like(&self, now: &Self, grows: bool) -> bool {
        let has_same_layout = match (&self.layout, &now.layout) {
            (Layout::Compact(_), Layout::Compact(_))
            | (Layout::Contiguous(None), Layout::Contiguous(_)) => true,
            (Layout::Chunked(old), Layout::Chunked(new)) => old.shape == new.shape,
            (old, new) => old == new,
        };
        let has_same_shape =
            self.shape.iter().zip(&now.shape).all(|(old, new)| old == new || (old < new && grows));
        has_same_layout
            && has_same_shape
            && (&self.stored, &self.fill, &self.filters, &self.largest_shape)
                == (&now.stored, &now.fill, &now.filters, &now.largest_shape)
    }

    /// Returns the size of all elements in the file, before any filter.
    pub fn bytes(&self) -> u64 {
        self.shape.iter().product::<u64>() * self.stored.size() as u64
    }

    fn read_layout(&self, view: &mut FileView, header: &Header) -> Result<(Layout, usize)> {
        let bytes = header.find(view, MSG_DATA_LAYOUT)?.ok_or_else(|| damaged("layout"))?;
        let widths = view.widths();
        // The oldest versions have their class and their address at other places, and no size.
        let is_old = matches!(bytes[..], [1 | 2, ..]);
        let (message, size) = match bytes[..] {
            [1 | 2, _, 1, ..] => {
                let address =
                    FieldReader(bytes.get(8..).unwrap_or_default()).address(widths.sizeof_addr)?;
                (DataLayoutMessage::contiguous(1, address, self.bytes()), 0)
            }
            _ => DataLayoutMessage::decode(&bytes, &widths)?,
        };
        Ok(match message {
            DataLayoutMessage::Compact { data, .. } if data.len() as u64 == self.bytes() => {
                let at = size - data.len();
                (Layout::Compact(data), at)
            }
            DataLayoutMessage::Contiguous { address, size, .. }
                if size >= self.bytes() || address == UNDEF_ADDR =>
            {
                let layout = match header.find(view, MSG_EXTERNAL_FILE_LIST)? {
                    Some(list) => Layout::External(segments_of(view, &list)?),
                    None if address == UNDEF_ADDR => Layout::Contiguous(None),
                    None => view
                        .range_of(address, self.bytes())
                        .map(|_| Layout::Contiguous(Some(address)))?,
                };
                (layout, if is_old { 8 } else { 2 })
            }
            DataLayoutMessage::Virtual { heap_address, heap_index, .. } => {
                (Layout::Virtual(heap_address, heap_index), 0)
            }
            DataLayoutMessage::ChunkedV3 { chunk_dims, b_tree_address } => (
                Layout::Chunked(self.chunking(&chunk_dims, IndexKind::BTree1, b_tree_address)?),
                if is_old { 8 } else { 3 },
            ),
            DataLayoutMessage::ChunkedV4 {
                version,
                flags,
                chunk_dims,
                index_type,
                earray_params,
                farray_params,
                bt2_params,
                single_chunk_filter,
                index_address,
            } => {
                let is_inconsistent = single_chunk_filter.is_none() != self.filters.is_empty();
                let index = match index_type {
                    ChunkIndexType::SingleChunk if is_inconsistent => None,
                    ChunkIndexType::SingleChunk => Some(IndexKind::Single(
                        single_chunk_filter.map(|it| (it.nbytes, it.filter_mask)),
                    )),
                    ChunkIndexType::Implicit => Some(IndexKind::Implicit),
                    ChunkIndexType::FixedArray => farray_params.map(|it| IndexKind::FixedArray {
                        page_bits: it.max_dblk_page_nelmts_bits,
                    }),
                    ChunkIndexType::ExtensibleArray => {
                        earray_params.map(IndexKind::ExtensibleArray)
                    }
                    ChunkIndexType::BTreeV2 => bt2_params.map(IndexKind::BTree2),
                };
                let index = index.ok_or_else(|| damaged("layout"))?;
                let chunking = self.chunking(&chunk_dims, index, index_address)?;
                let size_width =
                    if version >= 5 { widths.sizeof_size } else { chunking.size_width };
                let chunking =
                    Chunking { size_width, skips_filters_at_edges: flags & 1 != 0, ..chunking };
                (Layout::Chunked(chunking), size - usize::from(widths.sizeof_addr))
            }
            _ => return Err(Error::damaged("the dataset has fewer bytes than its shape needs")),
        })
    }

    /// Checks a chunk shape. `sizes` has the chunk's lengths, and then the size of an element.
    fn chunking(&self, sizes: &[u64], index: IndexKind, address: u64) -> Result<Chunking> {
        let suits = |&(&last, shape): &(&u64, &[u64])| {
            last == self.stored.size() as u64
                && shape.len() == self.shape.len()
                && !shape.contains(&0)
        };
        let misfit = || Error::damaged("its chunk shape does not suit its shape");
        let (_, shape) = sizes.split_last().filter(suits).ok_or_else(misfit)?;
        let bytes =
            bytes_of(shape, self.stored.size()).map_err(|error| error.with_kind(Kind::Damaged))?;
        let size_width = (1 + (bytes.ilog2() + 8) / 8).min(8) as u8;
        let shape = shape.into();
        Ok(Chunking { shape, index, address, bytes, size_width, skips_filters_at_edges: false })
    }

    fn patch(&self, view: &mut FileView, kind: u16, offset: usize, bytes: &[u8]) -> Result<()> {
        view.forget::<Self>(self.address);
        // A header points at the index, so the header is written after the index.
        Header::read(view, self.address)?.patch(view, kind, offset, bytes, WriteOrder::MAX - 1)
    }

    /// Stores the address of the elements, or of their index, after the fields that come just before it.
    pub fn set_address(&self, view: &mut FileView, before: &[u8], address: u64) -> Result<()> {
        let bytes: Vec<_> =
            before.iter().copied().chain(le_bytes(address, view.widths().sizeof_addr)).collect();
        self.patch(view, MSG_DATA_LAYOUT, self.layout_field - before.len(), &bytes)
    }

    /// Changes the elements of a compact dataset.
    pub fn set_compact(&self, view: &mut FileView, offset: u64, bytes: &[u8]) -> Result<()> {
        self.patch(view, MSG_DATA_LAYOUT, self.layout_field + offset as usize, bytes)
    }

    /// Returns the header as it would be with another shape.
    pub fn with_shape(&self, shape: &[u64]) -> Self {
        Self { shape: shape.into(), ..self.clone() }
    }

    /// Changes the shape of a chunked dataset, and none of its chunks.
    pub fn set_shape(&self, view: &mut FileView, shape: &[u64]) -> Result<()> {
        let header = Header::read(view, self.address)?;
        let is_old = header.find(view, MSG_DATASPACE)?.is_some_and(|bytes| bytes[0] == 1);
        let bytes: Vec<_> =
            shape.iter().flat_map(|&length| le_bytes(length, view.widths().sizeof_size)).collect();
        self.patch(view, MSG_DATASPACE, if is_old { 8 } else { 4 }, &bytes)
    }
}

fn fill_of(view: &mut FileView, header: &Header) -> Result<Option<Vec<u8>>> {
    if let Some(bytes) = header.find(view, MSG_FILL_VALUE)? {
        return Ok(FillValueMessage::decode(&bytes)?.0.fill_value);
    }
    let Some(old) = header.find(view, MSG_FILL_VALUE_OLD)? else { return Ok(None) };
    let mut fields = FieldReader(&old);
    fields.number(4).and_then(|size| fields.take(size as usize)).map(|bytes| Some(bytes.into()))
}

fn segments_of(view: &mut FileView, list: &[u8]) -> Result<Vec<ExternalSegment>> {
    let list = ExternalFileListMessage::decode(list, &view.widths())?.0;
    let names = LocalHeap::read(view, list.heap_addr)?;
    let segment = |slot: &ExternalFileSlot| {
        let path = OsStr::from_bytes(names.name_at(slot.name_offset)?).into();
        Ok(ExternalSegment { path, offset: slot.offset, size: slot.size })
    };
    list.slots.iter().map(segment).collect()
}
