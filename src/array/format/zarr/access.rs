//! One request's access to the chunks of a Zarr array.

use std::collections::HashMap;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::array::{Stored, ZarrArray};
use super::shard::ShardIndex;
use crate::array::dataset::{
    ChunkAccess, ChunkSource, Dataset, FoundChunk, Gather, Grid, Resizable, Sources,
};
use crate::array::description::{Description, Shape, format_list};
use crate::array::format::path::{StorePath, unless_absent};
use crate::array::format::replacement::Retries;
use crate::array::partition::Part;
use crate::array::region::Region;
use crate::error::{Error, Result};
use crate::storage::remote::RetryControl;
use crate::storage::{Direction, Store};
use crate::sync::lock;

impl Dataset for Arc<ZarrArray> {
    fn description(&self) -> &Description {
        &self.description
    }

    fn sources(&self, _: Direction, region: Region) -> Result<Sources> {
        Ok(vec![(self.clone(), region)])
    }

    /// Syncs the whole file system, which is far faster than two calls for each chunk.
    fn sync(&self) -> Result<()> {
        let Some(folder) = self.path.local().map(std::fs::File::open).transpose()? else {
            return Ok(());
        };
        // SAFETY: the call takes a plain value.
        match unsafe { libc::syncfs(folder.as_raw_fd()) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error().into()),
        }
    }

    fn resizable(&self) -> Result<&dyn Resizable> {
        Ok(self)
    }
}

impl ChunkSource for ZarrArray {
    fn id(&self) -> u64 {
        self.id.0
    }

    fn can_share_chunks(&self) -> bool {
        self.sharding.is_some() || !self.path.is_in_zip()
    }

    fn grid(&self) -> &Grid {
        &self.grid
    }

    fn name_of(&self, direction: Direction, chunk: &[u64]) -> String {
        match (&self.sharding, direction) {
            (None, _) => format!("chunk {}", self.keys.of(chunk)),
            (Some(_), Direction::Write) => format!("shard {}", self.keys.of(chunk)),
            (Some(sharding), Direction::Read) => {
                let shard = self.keys.of(&sharding.locate(chunk).0);
                format!("chunk {} in shard {shard}", format_list(chunk))
            }
        }
    }

    fn access(
        self: Arc<Self>,
        direction: Direction,
        slices: u64,
        retry: Option<&RetryControl>,
    ) -> Box<dyn ChunkAccess> {
        let (path, (files, has_begun, first_check)) =
            (self.path.clone().with_retry(retry), Default::default());
        Box::new(ZarrAccess { array: self, path, direction, slices, files, has_begun, first_check })
    }
}

/// One request's access to a Zarr array.
pub(crate) struct ZarrAccess {
    pub array: Arc<ZarrArray>,
    pub path: StorePath,
    direction: Direction,
    slices: u64,
    /// The files that several tasks need, so that all read one version, each with its remaining
    /// uses.
    files: Mutex<HashMap<Shape, (u64, Arc<LazyFile>)>>,
    has_begun: AtomicBool,
    /// The result of checking, before a write makes any folder, that the array is unchanged.
    first_check: OnceLock<Result<()>>,
}

type LazyFile = OnceLock<Result<Option<ChunkFile>>>;

/// The open file of a chunk or a shard.
pub(crate) struct ChunkFile {
    pub store: Arc<Store>,
    /// The file starts at 0, except in a zip file.
    pub range: Range<u64>,
    pub index: Option<ShardIndex>,
}

impl ZarrAccess {
    /// Returns the path of the chunk or shard at this grid position.
    pub fn path_of(&self, file: &[u64]) -> StorePath {
        self.path.join(&self.array.keys.of(file))
    }

    /// Fails if the array is gone, or another has taken its place.
    pub fn check_unchanged(&self) -> Result<()> {
        self.array.check_unchanged(&self.path, self.direction, false)
    }

    /// Opens a chunk's file, or a shard's with its index. Returns None if there is no such file.
    pub fn open(&self, file: &[u64]) -> Result<Option<ChunkFile>> {
        unless_absent(self.path_of(file).open_range().and_then(|(store, range)| {
            let index =
                self.array.sharding.as_ref().map(|it| it.read_index(&store, &range)).transpose()?;
            Ok(ChunkFile { store, range, index })
        }))
    }

    /// Returns the grid position of the file that has a chunk, and the chunk's number in that file.
    fn locate(&self, chunk: &Shape) -> (Shape, u64) {
        self.array.sharding.as_ref().map_or_else(|| (chunk.clone(), 0), |it| it.locate(chunk))
    }

    /// Returns the slot that the tasks share for a file, and counts one of its `uses`.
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

impl ChunkAccess for ZarrAccess {
    fn find(&self, part: &Part) -> Result<FoundChunk> {
        // A chunk up to this size is fetched whole, since a part would need a request for the size
        // first, or could not be checked against a zip file's checksum.
        const MAX_WHOLE_FETCH: u64 = 1 << 20;
        self.has_begun.store(true, Relaxed);
        let ZarrArray { grid, sharding, .. } = &*self.array;
        let is_wanted_whole = match grid.codecs.with_blocks(grid.chunk_bytes) {
            Some(_) if self.path.is_in_zip() => true,
            Some(_) => {
                self.slices == 1 && grid.is_covered(&part.chunk, &grid.chunk_shape, &part.region)
            }
            None => !grid.is_divisible || (grid.chunk_bytes <= MAX_WHOLE_FETCH && self.slices == 1),
        };
        if self.path.local().is_none() && sharding.is_none() && is_wanted_whole {
            let check = |size| grid.codecs.check_stored(size, grid.chunk_bytes);
            let bytes = self.path_of(&part.chunk).read(grid.codecs.bound(grid.chunk_bytes), check);
            return Ok(FoundChunk::fetched(unless_absent(bytes)?.map(|(bytes, _)| bytes)));
        }
        let (position, number) = self.locate(&part.chunk);
        let lazy = match part.siblings * self.slices {
            1 => Arc::default(),
            uses => self.share(&position, uses),
        };
        let file = lazy.get_or_init(|| self.open(&position)).as_ref().map_err(Error::clone)?;
        let Some(file) = file else { return Ok(FoundChunk::Missing) };
        let Range { start, end } = file.range;
        let range =
            file.index.as_ref().map_or(Ok(Some(0..end - start)), |index| index.range_of(number))?;
        Ok(FoundChunk::stored(
            range.map(|it| (file.store.clone(), start + it.start..start + it.end)),
        ))
    }

    fn skip_empty(&self, part: &Part) {
        self.share(&self.locate(&part.chunk).0, part.siblings * self.slices);
    }

    fn store(&self, part: &Part, gather: &dyn Gather) -> Result<()> {
        if let Stored::InSeries { may_go_direct } = self.array.stored {
            return self.store_new(part, gather, may_go_direct);
        }
        self.first_check.get_or_init(|| self.check_unchanged()).clone()?;
        let mut retries = Retries::default();
        let explain = |error| self.check_unchanged().and(Err(error));
        while !self.try_store(part, gather, &mut retries).or_else(explain)? {}
        Ok(())
    }

    /// Checks that the array was not replaced while its chunks were being read.
    fn finish(&self, unpacks: bool) -> Result<()> {
        match self.has_begun.load(Relaxed) {
            true => self.array.check_unchanged(&self.path, self.direction, unpacks),
            false => Ok(()),
        }
    }
}
