//! The traits through which a format exposes an open array, and the geometry of its chunks.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::buffers::{self, MAX_CHUNK_BYTES};
use super::codec::CodecChain;
use super::data_type::DataType;
use super::description::{
    Description, Fill, Format, Shape, bytes_of, packed_strides, without_zeros,
};
use super::json::Attributes;
use super::partition::Part;
use super::region::{Placement, Region};
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::storage::remote::RetryControl;
use crate::storage::{Direction, Store, repeat_into};

/// What a format has found under a name.
pub(crate) enum Opened {
    Array(Arc<dyn Dataset>),
    Group(Group),
}

/// A group's attributes and members, as they were when it was opened.
pub struct Group {
    pub format: Format,
    pub attributes: Attributes,
    /// Sorted by name. This is an error if the server cannot list them.
    pub members: Result<Vec<Member>>,
    /// Set if the group has parsed what its members would each parse again, such as a file's header.
    pub(crate) opener: Option<Box<MemberOpener>>,
}

/// Opens a group's member for reading, by its name in the group.
pub(crate) type MemberOpener = dyn Fn(&str) -> Result<Opened> + Send + Sync;

/// An array or a group within a group.
pub struct Member {
    pub name: String,
    pub is_group: bool,
}

/// The pieces of a region, each with the source that stores it, and in the coordinates of that source.
pub(crate) type Sources = Vec<(Arc<dyn ChunkSource>, Region)>;

/// An open array.
pub(crate) trait Dataset: Send + Sync {
    /// Returns the array's type, shape and attributes.
    fn description(&self) -> &Description;

    /// Splits a region among the sources that store it. Only a virtual dataset has several.
    fn sources(&self, direction: Direction, region: Region) -> Result<Sources>;

    /// Returns whether [`Self::sources`] can give several sources.
    fn is_virtual(&self) -> bool {
        false
    }

    /// Returns whether no element can change for as long as the array is open.
    fn is_immutable(&self) -> bool {
        false
    }

    /// Makes the completed writes durable.
    fn sync(&self) -> Result<()>;

    /// Returns the means to change the array's shape, if its format has any.
    fn resizable(&self) -> Result<&dyn Resizable> {
        Err(Error::unavailable(format!(
            "an array in {} keeps its shape",
            self.description().format.name()
        )))
    }
}

/// Makes a larger shape visible. Several of one HDF5 file become visible together, at the first call.
pub(crate) type PendingGrowth = Box<dyn FnOnce() -> Result<()>>;

/// A dataset whose shape can change. Each change fails if another has come first.
pub(crate) trait Resizable {
    /// Returns the shape that the dataset expects to be stored. A NetCDF variable may have fewer records than it shows.
    fn stored_shape(&self) -> &[u64];

    /// Fails for a shape, of the right rank, that the dataset cannot have.
    fn check_shape(&self, shape: &[u64]) -> Result<()>;

    /// Returns an *extended* dataset, which can write all of `shape` while the shape in its metadata is `stored`.
    fn extended(&self, stored: &[u64], shape: &[u64]) -> Arc<dyn Dataset>;

    /// Returns the dataset as it will be once it has grown.
    fn grown_to(&self, shape: &[u64]) -> Arc<dyn Dataset>;

    /// Prepares to store an extended dataset's shape.
    fn grow(&self) -> Result<PendingGrowth>;

    /// Stores a smaller shape.
    fn shrink(&self, shape: &[u64], settings: &Settings) -> Result<()>;

    /// Removes what it can of an extended dataset's shards outside the stored shape. Returns the positions of the
    /// others that have elements there.
    fn remove_outside(&self) -> Result<Vec<Shape>>;
}

/// Elements that are stored in one grid of chunks, with one list of codecs.
pub(crate) trait ChunkSource: Send + Sync {
    /// Returns the number of a `SourceId`. Sources with the same number have the same chunks.
    fn id(&self) -> u64;

    /// Returns whether a part's region may be the box around what several selections need.
    fn takes_boxes(&self) -> bool {
        true
    }

    /// Does what [`Dataset::is_immutable`] does.
    fn is_immutable(&self) -> bool {
        false
    }

    /// Returns whether several tasks can each find a compressed chunk, get one version of it, and
    /// read only a part.
    fn can_share_chunks(&self) -> bool {
        self.is_immutable()
    }

    /// Returns the geometry and the codecs of the chunks.
    fn grid(&self) -> &Grid;

    /// Names a chunk for error messages. In a write, `chunk` is the position of a shard.
    fn name_of(&self, direction: Direction, chunk: &[u64]) -> String;

    /// Prepares one request's access, without I/O. Each part will be asked for `slices` times.
    fn access(
        self: Arc<Self>,
        direction: Direction,
        slices: u64,
        retry: Option<&RetryControl>,
    ) -> Box<dyn ChunkAccess>;
}

/// One request's access to the chunks of a source. An implementation must not call CUDA, and must
/// not hold a lock while it calls [`Gather`].
pub(crate) trait ChunkAccess: Send + Sync {
    /// Locates or fetches the chunk that has `part`.
    fn find(&self, part: &Part) -> Result<FoundChunk>;

    /// For an access that will wait for a file's lock and then keep it, returns its place in the
    /// order in which all processes take such locks.
    fn lock_order(&self) -> Option<(u64, u64)> {
        None
    }

    /// Takes that lock now.
    fn lock(&self) -> Result<()> {
        Ok(())
    }

    /// Called in place of `find` when a task's slice of the chunk is empty.
    fn skip_empty(&self, _: &Part) {}

    /// Rewrites the shard that has `part`. Not called for a grid that is written in place.
    fn store(&self, part: &Part, gather: &dyn Gather) -> Result<()>;

    /// Ends any wait for a lock with this error. Any thread may call it at any time.
    fn interrupt(&self, _: &Error) {}

    /// Commits or validates the request after its last part. `unpacks` says that the request has
    /// relied on the array's attributes.
    fn finish(&self, _unpacks: bool) -> Result<()> {
        Ok(())
    }
}

/// The application's new elements for one part. A `chunk` is a position in the grid.
pub(crate) trait Gather {
    /// Returns whether the part's region is only the box around the new elements.
    fn has_gaps(&self) -> bool;

    /// Returns whether a chunk that the part's region reaches has any new element.
    fn touches(&self, chunk: &[u64]) -> bool;

    /// Copies the new elements in a region of a chunk to their placement in `into`. If there are
    /// gaps, `into` must be the whole chunk.
    fn copy(
        &self,
        chunk: &[u64],
        region: &Region,
        into: &mut [u8],
        stored: Placement,
    ) -> Result<()>;
}

/// Where a chunk's data is. `skipped` has a bit for each codec that the writer left out.
pub(crate) enum FoundChunk {
    /// The chunk was never written, and reads as the fill value.
    Missing,
    /// The chunk is a range of a file.
    Stored { store: Arc<Store>, range: Range<u64>, skipped: u32 },
    /// The whole chunk is in memory, still encoded.
    Fetched { bytes: Vec<u8>, skipped: u32 },
    /// Only the part's elements are in memory, decoded and in C order.
    Packed(Vec<u8>),
}

impl FoundChunk {
    /// Wraps a chunk's stored bytes, to which all codecs have been applied. None is a missing chunk.
    pub fn fetched(bytes: Option<Vec<u8>>) -> Self {
        bytes.map_or(Self::Missing, |bytes| Self::Fetched { bytes, skipped: 0 })
    }

    /// Wraps the place of a chunk to which all codecs have been applied. None is a missing chunk.
    pub fn stored(found: Option<(Arc<Store>, Range<u64>)>) -> Self {
        found.map_or(Self::Missing, |(store, range)| Self::Stored { store, range, skipped: 0 })
    }
}

/// How an array is divided into chunks, and how each chunk is laid out and encoded.
#[derive(Clone)]
pub(crate) struct Grid {
    pub element: DataType,
    pub is_big_endian: bool,
    /// The fill value, in the stored byte order.
    pub fill: Fill,
    pub shape: Shape,
    pub chunk_shape: Shape,
    /// The unit that a write replaces. Without shards, it equals `chunk_shape`.
    pub shard_shape: Shape,
    /// The byte strides within a decoded chunk.
    pub strides: Shape,
    pub chunk_bytes: u64,
    pub codecs: CodecChain,
    /// Whether a piece of a chunk can be read without the rest.
    pub is_divisible: bool,
    /// Whether a write goes straight to the range that [`ChunkAccess::find`] returns.
    pub is_written_in_place: bool,
    /// Whether each shard is a file, which takes time to open.
    pub has_files: bool,
}

impl Grid {
    /// Returns a grid of uncompressed chunks in C order, without shards.
    pub fn plain(array: &Description, is_big_endian: bool, chunk_shape: &[u64]) -> Result<Self> {
        let (element, chunk_shape) = (&array.element, without_zeros(chunk_shape));
        let mut grid = Self {
            element: element.clone(),
            is_big_endian,
            fill: array.fill.clone(),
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
        if is_big_endian {
            element.swap(Arc::make_mut(&mut grid.fill));
        }
        Ok(grid)
    }

    /// Returns the grid with these codecs. Any codec makes the chunks indivisible.
    pub fn with_codecs(self, codecs: CodecChain) -> Self {
        Self { is_divisible: codecs.is_empty(), codecs, ..self }
    }

    /// Fails if chunks must be decoded whole, and are too large for that.
    pub fn check_decodable(&self) -> Result<()> {
        if self.is_divisible { Ok(()) } else { self.check_fits_memory() }
    }

    /// Fails if a decoded chunk is over [`MAX_CHUNK_BYTES`].
    pub fn check_fits_memory(&self) -> Result<()> {
        let bytes = self.chunk_bytes;
        let too_large = || format!("a chunk of {bytes} bytes is over the limit of 2 GiB");
        if bytes > MAX_CHUNK_BYTES { Err(Error::invalid(too_large())) } else { Ok(()) }
    }

    /// Converts elements between the stored byte order and this machine's.
    pub fn swap(&self, bytes: &mut [u8]) {
        if self.is_big_endian {
            self.element.swap(bytes);
        }
    }

    /// Returns the dimensions in the order in which they are stored, the slowest first.
    pub fn slowest_first(&self) -> SmallVec<[usize; 4]> {
        let mut order = SmallVec::from_iter(0..self.strides.len());
        order.sort_by_key(|&at| std::cmp::Reverse(self.strides[at]));
        order
    }

    /// Returns whether a write to a part of a chunk or shard of this `shape` needs its old elements.
    pub fn keeps_old(&self, part: &Part, shape: &[u64], gather: &dyn Gather) -> bool {
        gather.has_gaps() || !self.is_covered(&part.chunk, shape, &part.region)
    }

    /// Returns whether `region`, counted from the cell's start, has all of the cell's elements.
    pub fn is_covered(&self, cell: &[u64], shape: &[u64], region: &Region) -> bool {
        self.lengths_in(cell, shape).eq(region.counts())
    }

    /// Returns the lengths of one cell of a grid of this `shape`, as the array's edges clip it.
    pub fn lengths_in(&self, cell: &[u64], shape: &[u64]) -> impl Iterator<Item = u64> {
        (0..cell.len()).map(move |at| shape[at].min(self.shape[at] - cell[at] * shape[at]))
    }

    /// Returns an encoded chunk with the region's new elements, and the others from `old`.
    pub fn compose(
        &self,
        chunk: &[u64],
        region: &Region,
        old: Option<Vec<u8>>,
        gather: &dyn Gather,
    ) -> Result<Vec<u8>> {
        let old = old.map(|stored| self.codecs.decode(stored, self.chunk_bytes, 0)).transpose()?;
        let (mut bytes, size) = (self.merge(chunk, region, old, gather)?, self.element.size());
        let is_padded = region.elements() * (size as u64) < self.chunk_bytes
            && !gather.has_gaps()
            && self.is_covered(chunk, &self.chunk_shape, region);
        // A codec of numbers may be unable to store the fill value, so an element pads in its place.
        if is_padded && self.codecs.0.iter().any(|codec| codec.encoded_type().is_some()) {
            let first = region.placement(0, &self.strides).offset as usize;
            let element = bytes[first..][..size].to_vec();
            repeat_into(&mut bytes, &element);
            bytes = self.merge(chunk, region, Some(bytes), gather)?;
        }
        self.codecs.encode(bytes)
    }

    /// Does what [`Self::compose`] does, but takes and returns decoded chunks.
    pub fn merge(
        &self,
        position: &[u64],
        region: &Region,
        old: Option<Vec<u8>>,
        gather: &dyn Gather,
    ) -> Result<Vec<u8>> {
        let has_others = gather.has_gaps()
            || region.elements() * (self.element.size() as u64) < self.chunk_bytes;
        let is_new = old.is_none();
        let mut chunk = old.map_or_else(|| buffers::take(self.chunk_bytes as usize), Ok)?;
        if has_others {
            if is_new {
                repeat_into(&mut chunk, &self.fill);
            }
            self.swap(&mut chunk);
        }
        gather.copy(position, region, &mut chunk, region.placement(0, &self.strides))?;
        self.swap(&mut chunk);
        Ok(chunk)
    }
}
