//! An open array whose elements lie in its file as they are.

use std::sync::{Arc, OnceLock};

use super::header::{ElementOrder, StoredArray};
use crate::array::chunk_cache::SourceId;
use crate::array::dataset::{ChunkAccess, ChunkSource, Dataset, FoundChunk, Gather, Grid, Sources};
use crate::array::description::{
    Description, Format, Shape, bytes_of, check_rank, packed_strides, without_zeros,
};
use crate::array::partition::Part;
use crate::array::region::Region;
use crate::error::{Error, Result};
use crate::storage::remote::RetryControl;
use crate::storage::{Direction, Store};

/// Fails if the file no longer has the array, for a request in this direction.
pub(crate) type ChangeCheck = Box<dyn Fn(Direction) -> Result<()> + Send + Sync>;

/// An open array. It is one chunk, unless its records are misaligned.
pub(crate) struct FlatArray {
    description: Description,
    elements: Arc<Elements>,
}

struct Elements {
    id: SourceId,
    grid: Grid,
    store: Arc<Store>,
    offset: u64,
    /// The distance between records, or 0 if the array has none.
    record_size: u64,
    check: ChangeCheck,
}

/// One request's access. A write is checked before it starts, and any request at its end.
struct FlatAccess {
    elements: Arc<Elements>,
    direction: Direction,
    first_check: OnceLock<Result<()>>,
}

impl FlatArray {
    /// Checks what a header says of an array against the size of its file.
    pub fn new(
        format: Format,
        stored: StoredArray,
        store: Arc<Store>,
        file_size: u64,
        check: ChangeCheck,
    ) -> Result<Self> {
        let StoredArray {
            element,
            is_big_endian,
            shape,
            offset,
            order,
            fill,
            dimension_names,
            attributes,
        } = stored;
        let size = element.size();
        check_rank(shape.len())?;
        if is_big_endian && store.mode().writes() {
            return Err(Error::unavailable(format!(
                "a big-endian {element} can only be read in this format"
            )));
        }
        let (bytes, mut chunk_shape) = (bytes_of(&shape, size)?, without_zeros(&shape));
        let (storage, record_size) = match order {
            ElementOrder::C => ("contiguous", 0),
            ElementOrder::Fortran => ("contiguous, in Fortran order", 0),
            ElementOrder::Records(size) => ("in records", size),
        };
        let later_records = if record_size > 0 { chunk_shape[0] - 1 } else { 0 };
        // A stride must keep the elements aligned. Otherwise each record is a chunk, which is slower.
        let has_chunks = !record_size.is_multiple_of(size as u64);
        let record_bytes = bytes_of(&chunk_shape[usize::from(record_size > 0)..], size)?;
        let extent = later_records.saturating_mul(record_size).saturating_add(record_bytes);
        if bytes > 0 && offset.saturating_add(extent) > file_size {
            let problem = format!(
                "it is truncated: it has {extent} bytes from byte {offset} on, and the file {file_size}"
            );
            return Err(Error::damaged(problem));
        }
        if has_chunks {
            chunk_shape[0] = 1;
        }
        let description = Description {
            format,
            element,
            is_big_endian,
            shape,
            shard_shape: chunk_shape.clone(),
            chunk_shape,
            fill,
            fill_is_mask: false,
            dimension_names,
            attributes,
            storage: storage.into(),
        };
        let mut grid = Grid::plain(&description, is_big_endian, &description.chunk_shape)?;
        grid.is_written_in_place = true;
        if let ElementOrder::Fortran = order {
            let reversed: Shape = grid.chunk_shape.iter().rev().copied().collect();
            grid.strides = packed_strides(&reversed, size).into_iter().rev().collect();
        } else if record_size > 0 && !has_chunks && bytes > 0 {
            (grid.strides[0], grid.chunk_bytes) = (record_size, extent);
        }
        Ok(Self {
            description,
            elements: Arc::new(Elements {
                id: SourceId::default(),
                grid,
                store,
                offset,
                record_size,
                check,
            }),
        })
    }
}

impl Dataset for FlatArray {
    fn description(&self) -> &Description {
        &self.description
    }

    fn sources(&self, _: Direction, region: Region) -> Result<Sources> {
        Ok(vec![(self.elements.clone(), region)])
    }

    fn sync(&self) -> Result<()> {
        self.elements.store.sync()
    }
}

impl ChunkSource for Elements {
    fn id(&self) -> u64 {
        self.id.0
    }

    fn grid(&self) -> &Grid {
        &self.grid
    }

    fn name_of(&self, _: Direction, _: &[u64]) -> String {
        "its elements".into()
    }

    fn access(
        self: Arc<Self>,
        direction: Direction,
        _: u64,
        _: Option<&RetryControl>,
    ) -> Box<dyn ChunkAccess> {
        Box::new(FlatAccess { elements: self, direction, first_check: OnceLock::new() })
    }
}

impl ChunkAccess for FlatAccess {
    fn find(&self, part: &Part) -> Result<FoundChunk> {
        let Elements { grid, store, offset, record_size, check, .. } = &*self.elements;
        if self.direction == Direction::Write {
            self.first_check.get_or_init(|| check(Direction::Write)).clone()?;
        }
        let start = offset + part.chunk.first().map_or(0, |record| record * record_size);
        Ok(FoundChunk::stored(Some((store.clone(), start..start + grid.chunk_bytes))))
    }

    fn finish(&self, _: bool) -> Result<()> {
        (self.elements.check)(self.direction)
    }

    fn store(&self, _: &Part, _: &dyn Gather) -> Result<()> {
        unreachable!("these formats are written in place")
    }
}
