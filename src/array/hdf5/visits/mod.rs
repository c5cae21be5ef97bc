//! Finding and storing a dataset's elements, for one request.

mod chunks;
mod external;
mod slabs;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

pub use self::external::ExternalFiles;
use super::dataset::{Hdf5Dataset, Session};
use super::describe;
use super::file::{Image, Interruption};
use super::metadata::{Layout, Storage};
use crate::array::cut::Part;
use crate::array::dataset::{Found, Gather, Grid, Source, Visit};
use crate::array::description::{Format, Shape, format_list, slab_shape};
use crate::array::turn::Turn;
use crate::array::unpacking::check_same_packing;
use crate::engine::block_in_place;
use crate::error::{Error, Result};
use crate::storage::remote::RetryControl;
use crate::storage::{Direction, Store};
use crate::sync::lock;

/// The unit in which elements are moved.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    /// The engine moves any range of a contiguous dataset.
    Range,
    /// A piece of a dataset that has no chunks, and that the engine cannot reach or convert.
    Slab,
    Chunk,
}

pub struct Hdf5Source {
    dataset: Arc<Hdf5Dataset>,
    unit: Unit,
    grid: Grid,
}

impl Hdf5Source {
    /// The dataset is not virtual.
    pub fn new(dataset: &Arc<Hdf5Dataset>, direction: Direction) -> Result<Self> {
        const SLAB: u64 = 256 << 10;
        let (array, codecs) = (&dataset.description, &dataset.filters.codecs);
        // The engine does not swap bytes on their way to a file.
        let is_plain = codecs.is_empty() && (direction == Direction::Read || !array.is_big_endian);
        let (unit, shape) = match dataset.storage.layout {
            Layout::Chunked(_) => (Unit::Chunk, array.chunk_shape.clone()),
            Layout::Contiguous(_) if is_plain => (Unit::Range, array.chunk_shape.clone()),
            _ => (Unit::Slab, slab_shape(&array.shape, SLAB / array.element.size() as u64)),
        };
        let grid = Grid::plain(array, array.is_big_endian, &shape)?.with_codecs(codecs.clone());
        let grid = Grid {
            is_written_in_place: unit == Unit::Range,
            is_divisible: grid.is_divisible && unit != Unit::Slab,
            ..grid
        };
        grid.check_decodable().map(|()| Self { dataset: dataset.clone(), unit, grid })
    }

    fn start_of(&self, chunk: &[u64]) -> Shape {
        chunk.iter().zip(&self.grid.chunk_shape).map(|(at, size)| at * size).collect()
    }
}

impl Source for Hdf5Source {
    fn grid(&self) -> &Grid {
        &self.grid
    }

    fn name_of(&self, _: Direction, chunk: &[u64]) -> String {
        let part = match self.unit {
            Unit::Chunk => format!("the chunk at {}", format_list(&self.start_of(chunk))),
            _ => "the data".into(),
        };
        let Hdf5Dataset { name, file, open_tiles, .. } = &*self.dataset;
        if open_tiles.is_some() {
            format!("{part} of \"{name}\" in \"{}\"", file.shown())
        } else {
            part
        }
    }

    fn visit(
        self: Arc<Self>,
        direction: Direction,
        _: u64,
        _: Option<&RetryControl>,
    ) -> Box<dyn Visit> {
        let (session, interruption, range, last_chunks) = Default::default();
        Box::new(Hdf5Visit { source: self, direction, session, interruption, range, last_chunks })
    }
}

struct Hdf5Visit {
    source: Arc<Hdf5Source>,
    direction: Direction,
    /// A tile's is not kept here, so that a request with thousands has few open.
    session: Mutex<Option<Arc<Session>>>,
    interruption: Interruption,
    /// Where a contiguous dataset that is open for writing has been found.
    range: OnceLock<Option<(Arc<Store>, Range<u64>)>>,
    /// By their addresses, the few chunks that it has written nearest to the file's end.
    last_chunks: Mutex<BTreeMap<u64, Shape>>,
}

impl Hdf5Visit {
    fn changes_file(&self) -> bool {
        self.direction == Direction::Write && self.source.unit != Unit::Range
    }

    fn session(&self) -> Result<Arc<Session>> {
        let open = || self.source.dataset.session(self.changes_file(), &self.interruption);
        if self.source.dataset.open_tiles.is_some() {
            return open();
        }
        // Its holder may be waiting for the file, and other files' requests must not wait with it.
        const BRIEF: Duration = Duration::from_millis(1);
        let mut since = None;
        let mut kept = loop {
            match self.session.try_lock() {
                Ok(kept) => break kept,
                Err(_) if since.get_or_insert_with(Instant::now).elapsed() < BRIEF => {
                    std::thread::yield_now()
                }
                Err(_) => break block_in_place(|| lock(&self.session)),
            }
        };
        kept.clone().map_or_else(|| open().inspect(|session| *kept = Some(session.clone())), Ok)
    }

    /// Runs `look` on the file's image, and on the dataset as that has it.
    fn read<T>(&self, look: impl FnOnce(&mut Image, &Storage) -> Result<T>) -> Result<T> {
        let session = self.session()?;
        session.lease.read(|image| {
            self.source
                .dataset
                .storage_in(&session, image)
                .and_then(|storage| look(image, &storage))
        })
    }

    /// The same for a change, which [`Visit::finish`] commits.
    fn change<T>(&self, change: impl FnOnce(&mut Image, &Storage) -> Result<T>) -> Result<T> {
        self.change_in(&*self.session()?, change)
    }

    fn change_in<T>(
        &self,
        session: &Session,
        change: impl FnOnce(&mut Image, &Storage) -> Result<T>,
    ) -> Result<T> {
        // A dataset that is gone fails only this request, and keeps the changes of others.
        session.lease.change(|image| match self.source.dataset.storage_in(session, image) {
            Ok(storage) => change(image, &storage).map(Ok),
            Err(error) => Ok(Err(error)),
        })?
    }

    fn turn(&self, chunk: &[u64], keeps_old: bool) -> Turn {
        let Hdf5Dataset { identity, storage, .. } = &*self.source.dataset;
        Turn::take(format!("{identity:?} {} {chunk:?}", storage.address), keeps_old)
    }
}

impl Visit for Hdf5Visit {
    fn find(&self, part: &Part) -> Result<Found> {
        match self.source.unit {
            Unit::Range => self.find_range(),
            Unit::Slab => Ok(self
                .read_slab(&part.chunk)?
                .map_or(Found::Missing, |bytes| Found::Fetched { bytes, skipped: 0 })),
            Unit::Chunk => self.find_chunk(part),
        }
    }

    fn store(&self, part: &Part, gather: &Gather) -> Result<()> {
        // Any wait for the file comes before that for a turn.
        self.session()?;
        let try_store = if self.source.unit == Unit::Chunk {
            Self::try_store_chunk
        } else {
            Self::try_store_slab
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
            return self.change_in(&session, |image, storage| {
                image.commit().and_then(|()| self.shorten_file(image, storage.address))
            });
        }
        // A file that is written anew may have the same dataset at the same address, with another scale.
        let is_netcdf = dataset.description.format == Format::NetCdf4;
        let now = |image: &mut Image| {
            dataset
                .storage_in(&session, image)
                .and_then(|it| describe::attributes(image, it.address, is_netcdf))
        };
        match unpacks && dataset.writes {
            true => check_same_packing(&dataset.description.attributes, &session.lease.read(now)?),
            false => Ok(()),
        }
    }
}
