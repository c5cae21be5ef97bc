//! An open Zarr array, and finding its chunks.

use std::collections::HashMap;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::metadata::{Keys, Metadata};
use super::node::Node;
use super::shard::{Index, Sharding};
use super::watch::Watch;
use crate::array::cut::Part;
use crate::array::dataset::{Dataset, Found, Gather, Grid, Source, Visit};
use crate::array::description::{Description, Format, Shape, format_list};
use crate::array::place::{Place, Stamp, unless_absent};
use crate::array::region::Region;
use crate::array::replacement::Attempts;
use crate::error::{Error, Result};
use crate::storage::remote::RetryControl;
use crate::storage::{Direction, OpenMode, Store};
use crate::sync::lock;

pub struct ZarrArray {
    pub description: Description,
    place: Place,
    pub watch: Watch,
    pub keys: Keys,
    pub grid: Grid,
    pub sharding: Option<Arc<Sharding>>,
}

impl ZarrArray {
    /// `stamp` is that of its metadata, unless that is not stored yet.
    pub fn new(place: Place, node: Node, stamp: Option<Stamp>, writes: bool) -> Result<Self> {
        if writes && node.format() == Format::Zarr2 {
            return Err(Error::unavailable("Zarr v2 can only be read"));
        }
        let attributes = node.attributes(&place)?;
        let Metadata { mut description, chain, keys } =
            Metadata::new(&node, attributes).map_err(|error| error.during(node.file))?;
        let grid = chain.sharding.as_ref().map_or(chain.grid, |sharding| sharding.inner.clone());
        if writes { grid.check_fits_memory() } else { grid.check_decodable() }?;
        description.chunk_shape = grid.chunk_shape.clone();
        Ok(Self {
            description,
            watch: Watch::new(&place, node.file, stamp)?,
            place,
            keys,
            grid,
            sharding: chain.sharding,
        })
    }
}

impl Dataset for Arc<ZarrArray> {
    fn description(&self) -> &Description {
        &self.description
    }

    fn sources(&self, _: Direction, region: Region) -> Result<Vec<(Arc<dyn Source>, Region)>> {
        Ok(vec![(self.clone(), region)])
    }

    /// One call for the file system is far faster than two for each chunk.
    fn sync(&self) -> Result<()> {
        let Some(folder) = self.place.local().map(std::fs::File::open).transpose()? else {
            return Ok(());
        };
        // SAFETY: the call takes a plain value.
        match unsafe { libc::syncfs(folder.as_raw_fd()) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error().into()),
        }
    }
}

impl Source for ZarrArray {
    fn grid(&self) -> &Grid {
        &self.grid
    }

    fn name_of(&self, direction: Direction, place: &[u64]) -> String {
        match (&self.sharding, direction) {
            (None, _) => format!("chunk {}", self.keys.of(place)),
            (Some(_), Direction::Write) => format!("shard {}", self.keys.of(place)),
            (Some(sharding), Direction::Read) => {
                format!(
                    "chunk {} in shard {}",
                    format_list(place),
                    self.keys.of(&sharding.locate(place).0)
                )
            }
        }
    }

    fn visit(
        self: Arc<Self>,
        direction: Direction,
        slices: u64,
        retry: Option<&RetryControl>,
    ) -> Box<dyn Visit> {
        let (place, (files, has_begun, first_check)) =
            (self.place.clone().with_retry(retry), Default::default());
        Box::new(ZarrVisit { array: self, place, direction, slices, files, has_begun, first_check })
    }
}

pub struct ZarrVisit {
    pub array: Arc<ZarrArray>,
    pub place: Place,
    direction: Direction,
    slices: u64,
    /// Those that several tasks need, so that all read one version; with how many uses are left.
    files: Mutex<HashMap<Shape, (u64, Arc<LazyFile>)>>,
    has_begun: AtomicBool,
    /// That of a write, before it has made any folder.
    first_check: OnceLock<Result<()>>,
}

type LazyFile = OnceLock<Result<Option<File>>>;

/// That of a chunk, or of a shard.
pub struct File {
    pub store: Arc<Store>,
    pub size: u64,
    pub index: Option<Index>,
}

impl ZarrVisit {
    pub fn place_of(&self, file: &[u64]) -> Place {
        self.place.join(&self.array.keys.of(file))
    }

    /// Fails if the array is gone, or another has taken its place.
    pub fn check_is_same(&self) -> Result<()> {
        self.array.check_is_same(&self.place, self.direction, false)
    }

    pub fn open(&self, file: &[u64]) -> Result<Option<File>> {
        unless_absent(self.place_of(file).open(OpenMode::READ).and_then(|store| {
            let index = self
                .array
                .sharding
                .as_ref()
                .map(|sharding| sharding.read_index(&store))
                .transpose()?;
            Ok(File { size: store.size()?, store: Arc::new(store), index })
        }))
    }

    fn share(&self, file: &Shape, uses: u64) -> Arc<LazyFile> {
        let mut files = lock(&self.files);
        let (left, lazy) = files.entry(file.clone()).or_insert_with(|| (uses, Arc::default()));
        let lazy = lazy.clone();
        *left -= 1;
        if *left == 0 {
            files.remove(file);
        }
        lazy
    }
}

impl Visit for ZarrVisit {
    fn find(&self, part: &Part) -> Result<Found> {
        // Asking for less would take a request for the size first.
        const WORTH_A_REQUEST: u64 = 1 << 20;
        self.has_begun.store(true, Relaxed);
        let ZarrArray { grid, sharding, .. } = &*self.array;
        let is_wanted_whole =
            !grid.is_divisible || (grid.chunk_bytes <= WORTH_A_REQUEST && self.slices == 1);
        if self.place.local().is_none() && sharding.is_none() && is_wanted_whole {
            let check = |size| grid.codecs.check_stored(size, grid.chunk_bytes);
            let bytes = self.place_of(&part.chunk).read(grid.codecs.bound(grid.chunk_bytes), check);
            return Ok(unless_absent(bytes)?
                .map_or(Found::Missing, |(bytes, _)| Found::Fetched { bytes, skipped: 0 }));
        }
        let (place, number) =
            sharding.as_ref().map_or_else(|| (part.chunk.clone(), 0), |it| it.locate(&part.chunk));
        let lazy = match part.siblings * self.slices {
            1 => Arc::default(),
            uses => self.share(&place, uses),
        };
        let Some(file) = lazy.get_or_init(|| self.open(&place)).as_ref().map_err(Error::clone)?
        else {
            return Ok(Found::Missing);
        };
        let range =
            file.index.as_ref().map_or(Ok(Some(0..file.size)), |index| index.range_of(number))?;
        Ok(range.map_or(Found::Missing, |range| Found::Stored {
            store: file.store.clone(),
            range,
            skipped: 0,
        }))
    }

    fn pass_over(&self, part: &Part) {
        let place = self
            .array
            .sharding
            .as_ref()
            .map_or_else(|| part.chunk.clone(), |it| it.locate(&part.chunk).0);
        self.share(&place, part.siblings * self.slices);
    }

    fn store(&self, part: &Part, gather: &Gather) -> Result<()> {
        self.first_check.get_or_init(|| self.check_is_same()).clone()?;
        let mut attempts = Attempts::default();
        while !self
            .try_store(part, gather, &mut attempts)
            .or_else(|error| self.check_is_same().and(Err(error)))?
        {}
        Ok(())
    }

    /// Only now can a read know that all of its chunks were this array's.
    fn finish(&self, unpacks: bool) -> Result<()> {
        match self.has_begun.load(Relaxed) {
            true => self.array.check_is_same(&self.place, self.direction, unpacks),
            false => Ok(()),
        }
    }
}
