//! Finding and storing a dataset's elements, for one request.

mod chunks;
mod slabs;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::dataset::{DatasetSession, Hdf5Dataset};
use super::describe;
use super::file::{FileView, Interruption};
use super::metadata::{DatasetStorage, Layout};
use crate::array::dataset::{ChunkAccess, ChunkSource, FoundChunk, Gather, Grid};
use crate::array::description::{Format, Shape, cell_start, format_list, slab_shape};
use crate::array::format::chunk_version::ChunkVersion;
use crate::array::format::path::FileId;
use crate::array::partition::Part;
use crate::array::unpacking::check_same_packing;
use crate::engine::block_in_place;
use crate::error::{Error, Result};
use crate::storage::remote::RetryControl;
use crate::storage::{Direction, Store};
use crate::sync::lock;

/// The unit in which a dataset's elements are moved.
#[derive(Clone, Copy, PartialEq)]
enum TransferUnit {
    /// The engine moves any range of a contiguous dataset.
    Range,
    /// A piece of a dataset that has no chunks, and that the engine cannot reach or convert.
    Slab,
    Chunk,
}

/// The chunks of a dataset that is not virtual.
pub(crate) struct Hdf5Source {
    dataset: Arc<Hdf5Dataset>,
    unit: TransferUnit,
    grid: Grid,
}

impl Hdf5Source {
    /// Chooses the unit and the grid for a read or a write.
    pub fn new(dataset: &Arc<Hdf5Dataset>, direction: Direction) -> Result<Self> {
        const SLAB: u64 = 256 << 10;
        let (array, filters) = (&dataset.description, &dataset.filters);
        let codecs =
            if direction == Direction::Read { &filters.codecs } else { &filters.for_writes };
        // The engine does not swap bytes on their way to a file.
        let is_plain = codecs.is_empty() && (direction == Direction::Read || !array.is_big_endian);
        let (unit, shape) = match dataset.storage.layout {
            Layout::Chunked(_) => (TransferUnit::Chunk, array.chunk_shape.clone()),
            Layout::Contiguous(_) if is_plain => (TransferUnit::Range, array.chunk_shape.clone()),
            _ => (TransferUnit::Slab, slab_shape(&array.shape, SLAB / array.element.size() as u64)),
        };
        let grid = Grid::plain(array, array.is_big_endian, &shape)?.with_codecs(codecs.clone());
        let grid = Grid {
            is_written_in_place: unit == TransferUnit::Range,
            is_divisible: grid.is_divisible && unit != TransferUnit::Slab,
            ..grid
        };
        grid.check_decodable().map(|()| Self { dataset: dataset.clone(), unit, grid })
    }

    fn start_of(&self, chunk: &[u64]) -> Shape {
        cell_start(chunk, &self.grid.chunk_shape)
    }
}

impl ChunkSource for Hdf5Source {
    fn id(&self) -> u64 {
        self.dataset.id.0
    }

    fn is_immutable(&self) -> bool {
        // Only `find` knows which records a NetCDF variable lacks, so it must not be skipped.
        self.dataset.is_immutable && self.dataset.storage.shape == self.grid.shape
    }

    fn grid(&self) -> &Grid {
        &self.grid
    }

    fn name_of(&self, _: Direction, chunk: &[u64]) -> String {
        let part = match self.unit {
            TransferUnit::Chunk => format!("the chunk at {}", format_list(&self.start_of(chunk))),
            _ => "the data".into(),
        };
        let Hdf5Dataset { name, file, open_sources, .. } = &*self.dataset;
        match open_sources {
            Some(_) => format!("{part} of \"{name}\" in \"{}\"", file.display()),
            None => part,
        }
    }

    fn access(
        self: Arc<Self>,
        direction: Direction,
        _: u64,
        _: Option<&RetryControl>,
    ) -> Box<dyn ChunkAccess> {
        let (session, interruption, range, last_chunks) = Default::default();
        Box::new(Hdf5Access { source: self, direction, session, interruption, range, last_chunks })
    }
}

struct Hdf5Access {
    source: Arc<Hdf5Source>,
    direction: Direction,
    /// A tile's session is not kept here, so that a request with thousands of tiles has few open.
    session: Mutex<Option<Arc<DatasetSession>>>,
    interruption: Interruption,
    /// Where a contiguous dataset that is open for writing has been found.
    range: OnceLock<Option<(Arc<Store>, Range<u64>)>>,
    /// The few chunks that the request has written nearest to the file's end, by address.
    last_chunks: Mutex<BTreeMap<u64, Shape>>,
}

impl Hdf5Access {
    fn changes_file(&self) -> bool {
        self.direction == Direction::Write && self.source.unit != TransferUnit::Range
    }

    fn session(&self) -> Result<Arc<DatasetSession>> {
        let open = || self.source.dataset.session(self.changes_file(), &self.interruption);
        if self.source.dataset.open_sources.is_some() {
            return open();
        }
        // The mutex's holder may be waiting for the file, and other files' requests must not wait
        // too.
        const SHORT_WAIT: Duration = Duration::from_millis(1);
        let mut since = None;
        let mut kept = loop {
            match self.session.try_lock() {
                Ok(kept) => break kept,
                Err(_) if since.get_or_insert_with(Instant::now).elapsed() < SHORT_WAIT => {
                    std::thread::yield_now()
                }
                Err(_) => break block_in_place(|| lock(&self.session)),
            }
        };
        let first = || open().inspect(|session| session.lease.catch_up());
        kept.clone().map_or_else(|| first().inspect(|session| *kept = Some(session.clone())), Ok)
    }

    /// Runs `action` on the file's view and the dataset's current header.
    fn read<T>(
        &self,
        mut action: impl FnMut(&mut FileView, &DatasetStorage) -> Result<T>,
    ) -> Result<T> {
        let session = self.session()?;
        session.lease.read(|view| {
            let storage = self.source.dataset.storage_in(&session, view)?;
            action(view, &storage)
        })
    }

    /// Does what [`Self::read`] does, for a change that [`ChunkAccess::finish`] commits.
    fn change<T>(
        &self,
        change: impl FnOnce(&mut FileView, &DatasetStorage) -> Result<T>,
    ) -> Result<T> {
        self.change_in(&*self.session()?, change)
    }

    fn change_in<T>(
        &self,
        session: &DatasetSession,
        change: impl FnOnce(&mut FileView, &DatasetStorage) -> Result<T>,
    ) -> Result<T> {
        // A dataset that is gone fails only this request, and keeps the changes of others.
        session.lease.change(|view| match self.source.dataset.storage_in(session, view) {
            Ok(storage) => change(view, &storage).map(Ok),
            Err(error) => Ok(Err(error)),
        })?
    }

    fn version(&self, chunk: &[u64], keeps_old: bool) -> ChunkVersion {
        let Hdf5Dataset { identity, storage, .. } = &*self.source.dataset;
        ChunkVersion::observe(format!("{identity:?} {} {chunk:?}", storage.address), keeps_old)
    }
}

impl ChunkAccess for Hdf5Access {
    fn find(&self, part: &Part) -> Result<FoundChunk> {
        match self.source.unit {
            TransferUnit::Range => self.find_range(),
            TransferUnit::Slab => self.read_slab(&part.chunk).map(FoundChunk::fetched),
            TransferUnit::Chunk => self.find_chunk(part),
        }
    }

    fn lock_order(&self) -> Option<(u64, u64)> {
        let Hdf5Dataset { identity, writes, .. } = &*self.source.dataset;
        identity.filter(|_| *writes).map(FileId::order)
    }

    fn lock(&self) -> Result<()> {
        // A first write to a contiguous dataset needs a stronger lock for a moment.
        if self.source.unit == TransferUnit::Range {
            self.find_range().map(drop)
        } else {
            self.session().map(drop)
        }
    }

    fn store(&self, part: &Part, gather: &dyn Gather) -> Result<()> {
        // Wait for the file's lock first, and never while holding a chunk's.
        self.session()?;
        let try_store = match self.source.unit {
            TransferUnit::Chunk => Self::try_store_chunk,
            _ => Self::try_store_slab,
        };
        while !try_store(self, part, gather)? {}
        Ok(())
    }

    fn interrupt(&self, cause: &Error) {
        self.interruption.get_or_init(|| cause.clone());
    }

    fn finish(&self, unpacks: bool) -> Result<()> {
        let (dataset, Some(session)) = (&self.source.dataset, lock(&self.session).take()) else {
            return Ok(());
        };
        if self.changes_file() {
            return self.change_in(&session, |view, storage| {
                view.commit().and_then(|()| self.compact_tail(view, storage.address))
            });
        }
        // A file that is written anew may have the same dataset at the same address, with another scale.
        let is_netcdf = dataset.description.format == Format::NetCdf4;
        let now = |view: &mut FileView| {
            let address = dataset.storage_in(&session, view)?.address;
            describe::attributes(view, address, is_netcdf)
        };
        match unpacks && dataset.writes {
            true => check_same_packing(&dataset.description.attributes, &session.lease.read(now)?),
            false => Ok(()),
        }
    }
}
