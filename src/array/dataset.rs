//! What a format provides.

use std::ops::Range;
use std::sync::Arc;

use super::buffers::{self, MAX_CHUNK_BYTES};
use super::codec::CodecChain;
use super::description::{Description, Format, Shape, bytes_of, packed_strides, without_zeros};
use super::json::Attributes;
use super::partition::Part;
use super::region::{Placement, Region};
use crate::element::Element;
use crate::error::{Error, Result};
use crate::storage::remote::RetryControl;
use crate::storage::{Direction, Store, repeat_into};

pub enum Opened {
    Array(Arc<dyn Dataset>),
    Group(Group),
}

pub struct Group {
    pub format: Format,
    pub attributes: Attributes,
    /// By name. A server may be unable to list them.
    pub members: Result<Vec<Member>>,
}

pub struct Member {
    pub name: String,
    pub is_group: bool,
}

/// The pieces of a region, each with the source that stores it, and in the coordinates of that source.
pub type Sources = Vec<(Arc<dyn ChunkSource>, Region)>;

/// An open array.
pub trait Dataset: Send + Sync {
    fn description(&self) -> &Description;

    /// Where the region's elements are. Each comes back once, in the coordinates of its source.
    fn sources(&self, direction: Direction, region: Region) -> Result<Sources>;

    /// Makes the completed writes durable.
    fn sync(&self) -> Result<()>;
}

/// Elements that are stored in one way.
pub trait ChunkSource: Send + Sync {
    fn grid(&self) -> &Grid;

    /// For messages: that of a part's chunk, or in a write of its shard.
    fn name_of(&self, direction: Direction, chunk: &[u64]) -> String;

    /// It does no I/O yet. Each part is asked for as so many slices.
    fn access(
        self: Arc<Self>,
        direction: Direction,
        slices: u64,
        retry: Option<&RetryControl>,
    ) -> Box<dyn ChunkAccess>;
}

/// One request's use of a source. None of it may call CUDA, or hold a lock while it gathers.
pub trait ChunkAccess: Send + Sync {
    fn find(&self, part: &Part) -> Result<FoundChunk>;

    /// Stands for that, for a slice that is empty.
    fn skip_empty(&self, _: &Part) {}

    /// For a grid that is not written in place. The part is one of a whole shard.
    fn store(&self, part: &Part, gather: &Gather) -> Result<()>;

    /// Ends a wait for a lock. Any thread may call it at any time.
    fn interrupt(&self, _: &Error) {}

    /// Follows the last of those. With `unpacks`, the request has relied on the attributes.
    fn finish(&self, _unpacks: bool) -> Result<()> {
        Ok(())
    }
}

/// Copies a region's elements from the application's memory to their places in the bytes.
pub type Gather<'a> = dyn Fn(&Region, &mut [u8], Placement) -> Result<()> + 'a;

pub enum FoundChunk {
    /// It holds the fill value.
    Missing,
    /// With a bit for each codec that was left out.
    Stored { store: Arc<Store>, range: Range<u64>, skipped: u32 },
    /// The whole chunk, as it is stored.
    Fetched { bytes: Vec<u8>, skipped: u32 },
    /// The part's elements alone, in C order.
    Packed(Vec<u8>),
}

impl FoundChunk {
    /// Wraps a chunk's stored bytes, to which all codecs have been applied. None is a missing chunk.
    pub fn fetched(bytes: Option<Vec<u8>>) -> Self {
        bytes.map_or(Self::Missing, |bytes| Self::Fetched { bytes, skipped: 0 })
    }

    /// Wraps the place of a chunk to which all codecs have been applied. None is a missing chunk.
    pub fn stored(place: Option<(Arc<Store>, Range<u64>)>) -> Self {
        place.map_or(Self::Missing, |(store, range)| Self::Stored { store, range, skipped: 0 })
    }
}

#[derive(Clone)]
pub struct Grid {
    pub element: Element,
    pub is_big_endian: bool,
    /// Copies of the fill value, in the stored byte order.
    pub fill: [u8; 16],
    pub shape: Shape,
    pub chunk_shape: Shape,
    /// A write replaces that much at once.
    pub shard_shape: Shape,
    /// In a decoded chunk, in bytes.
    pub strides: Shape,
    pub chunk_bytes: u64,
    pub codecs: CodecChain,
    /// Whether a piece of a chunk can be had without the rest.
    pub is_divisible: bool,
    /// Whether a write goes to where [`ChunkAccess::find`] says.
    pub is_written_in_place: bool,
    /// Whether each shard is a file, which takes time to open.
    pub has_files: bool,
}

impl Grid {
    /// Uncompressed, in C order, and without shards.
    pub fn plain(array: &Description, is_big_endian: bool, chunk_shape: &[u64]) -> Result<Self> {
        let (element, chunk_shape) = (array.element, without_zeros(chunk_shape));
        let mut grid = Self {
            element,
            is_big_endian,
            fill: std::array::from_fn(|index| array.fill.0[index % element.size()]),
            shape: array.shape.clone(),
            chunk_bytes: bytes_of(&chunk_shape, element.size())?,
            strides: packed_strides(&chunk_shape, element.size()),
            shard_shape: chunk_shape.clone(),
            chunk_shape,
            codecs: CodecChain::default(),
            is_divisible: true,
            is_written_in_place: false,
            has_files: false,
        };
        let mut fill = grid.fill;
        grid.swap(&mut fill);
        grid.fill = fill;
        Ok(grid)
    }

    pub fn with_codecs(self, codecs: CodecChain) -> Self {
        Self { is_divisible: codecs.is_empty(), codecs, ..self }
    }

    pub fn check_decodable(&self) -> Result<()> {
        if self.is_divisible { Ok(()) } else { self.check_fits_memory() }
    }

    pub fn check_fits_memory(&self) -> Result<()> {
        let bytes = self.chunk_bytes;
        let too_large = || format!("a chunk of {bytes} bytes is over the limit of 2 GiB");
        if bytes > MAX_CHUNK_BYTES { Err(Error::invalid(too_large())) } else { Ok(()) }
    }

    /// Between the stored byte order and this machine's.
    pub fn swap(&self, bytes: &mut [u8]) {
        if self.is_big_endian {
            bytes.chunks_exact_mut(self.element.part().size()).for_each(<[u8]>::reverse);
        }
    }

    /// Whether the region, which is counted from the cell's start, is all that the array has there.
    pub fn is_covered(&self, cell: &[u64], shape: &[u64], region: &Region) -> bool {
        self.lengths_in(cell, shape).eq(region.counts())
    }

    /// Returns the lengths of one cell of a grid of this `shape`, as the array's edges clip it.
    pub fn lengths_in(&self, cell: &[u64], shape: &[u64]) -> impl Iterator<Item = u64> {
        (0..cell.len()).map(move |at| shape[at].min(self.shape[at] - cell[at] * shape[at]))
    }

    /// The chunk as it is to be stored: the region's elements, and else what `old` has stored.
    pub fn compose(
        &self,
        region: &Region,
        old: Option<Vec<u8>>,
        gather: &Gather,
    ) -> Result<Vec<u8>> {
        let old = old.map(|stored| self.codecs.decode(stored, self.chunk_bytes, 0)).transpose()?;
        self.codecs.encode(self.merge(region, old, gather)?)
    }

    /// The same for chunks that are decoded.
    pub fn merge(&self, region: &Region, old: Option<Vec<u8>>, gather: &Gather) -> Result<Vec<u8>> {
        let has_others = region.elements() * (self.element.size() as u64) < self.chunk_bytes;
        let is_new = old.is_none();
        let mut chunk = old.map_or_else(|| buffers::take(self.chunk_bytes as usize), Ok)?;
        if has_others {
            if is_new {
                repeat_into(&mut chunk, self.fill);
            }
            self.swap(&mut chunk);
        }
        gather(region, &mut chunk, region.placement(0, &self.strides))?;
        self.swap(&mut chunk);
        Ok(chunk)
    }
}
