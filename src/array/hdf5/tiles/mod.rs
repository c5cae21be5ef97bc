//! Virtual datasets: which tile has each element of a region. A tile may be virtual too.

mod gather;
mod mappings;
mod partition;
mod picks;

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::{Arc, Mutex};

use self::gather::Gathered;
use self::mappings::{Mapping, TileName, read_stored, tile_name};
use self::partition::{have_few_phases, partition, translate};
use super::dataset::{Handle, Hdf5Dataset, Session};
use super::file::Access;
use super::lookup::{Object, SearchPath};
use super::metadata::{Layout, ObjectKind};
use crate::array::dataset::{Dataset, Source};
use crate::array::description::{Description, without_zeros};
use crate::array::region::Region;
use crate::error::{Error, Kind, Result};
use crate::process::PerProcess;
use crate::storage::Direction;
use crate::sync::lock;

const DEEPEST: usize = 16;

/// The sessions of the tiles that were used last.
pub struct OpenTiles(PerProcess<Mutex<VecDeque<Arc<Session>>>>);

impl OpenTiles {
    pub fn keep(&self, session: &Arc<Session>) {
        const MOST: usize = 32;
        let mut kept = lock(self.0.get_or_init(Mutex::default));
        if !kept.iter().any(|known| Arc::ptr_eq(known, session)) {
            kept.truncate(MOST - 1);
            kept.push_front(session.clone());
        }
    }
}

/// What a virtual dataset passes on to its tiles.
#[derive(Clone)]
pub struct Nesting {
    is_sparse: bool,
    depth: usize,
    open_tiles: Arc<OpenTiles>,
}

impl Nesting {
    pub fn new(is_sparse: bool) -> Self {
        Self { is_sparse, depth: 0, open_tiles: Arc::new(OpenTiles(PerProcess::new())) }
    }
}

/// The mappings of one virtual dataset, and the tiles that have been found.
pub struct Virtual {
    description: Description,
    mappings: Vec<Mapping>,
    search_path: SearchPath,
    nesting: Nesting,
    tiles: PerProcess<Mutex<HashMap<TileName, Arc<Handle>>>>,
}

fn about_tile(error: Error, [file, name]: &TileName) -> Error {
    error.during(format!("its tile \"{name}\" in \"{file}\""))
}

impl Virtual {
    /// None for another layout. The dataset gets the shape that its tiles give it.
    pub fn open(
        dataset: &mut Hdf5Dataset,
        session: &Session,
        nesting: Nesting,
    ) -> Result<Option<Self>> {
        let Layout::Virtual(address, index) = dataset.storage.layout else { return Ok(None) };
        if nesting.depth >= DEEPEST {
            return Err(Error::damaged(format!(
                "its tiles lead in a circle, or more than {DEEPEST} deep"
            )));
        }
        let stored = session.lease.read(|image| read_stored(image, address, index))?;
        let names =
            stored.iter().map(|mapping| tile_name(mapping, 0)).collect::<Result<Vec<_>>>()?;
        let search_path = SearchPath::new(
            &dataset.file,
            "HDF5_VDS_PREFIX",
            names.iter().map(|[file, _]| Path::new(file)),
        );
        let mut this = Self {
            description: dataset.description.clone(),
            mappings: Vec::new(),
            search_path,
            nesting,
            tiles: PerProcess::new(),
        };
        this.add_mappings(&stored)?;
        let Description { shape, chunk_shape, shard_shape, .. } = &mut this.description;
        (*chunk_shape, *shard_shape) = (without_zeros(shape), without_zeros(shape));
        dataset.description = this.description.clone();
        Ok(Some(this))
    }

    fn tile(&self, key: &TileName) -> Result<Arc<Handle>> {
        let tiles = self.tiles.get_or_init(Mutex::default);
        if let Some(tile) = lock(tiles).get(key) {
            return Ok(tile.clone());
        }
        let open = || {
            let object = self
                .search_path
                .open(&key[0], |file| Object::open_stored(file, &key[1], Access::Look))?;
            if object.kind != ObjectKind::Dataset {
                return Err(Error::new(Kind::NotFound, "it is not a dataset"));
            }
            let (mut dataset, session) = Hdf5Dataset::open(object, false)?;
            dataset.open_tiles.insert(self.nesting.open_tiles.clone()).keep(&session);
            Handle::nested(
                dataset,
                &session,
                Nesting { depth: self.nesting.depth + 1, ..self.nesting.clone() },
            )
        };
        let tile = Arc::new(open().map_err(|error| about_tile(error, key))?);
        Ok(lock(tiles).entry(key.clone()).or_insert(tile).clone())
    }

    /// None only if the application has said that tiles may be missing.
    fn tile_unless_missing(&self, name: &TileName) -> Result<Option<Arc<Handle>>> {
        match self.tile(name) {
            Err(missing) if missing.kind == Kind::NotFound => match self.nesting.is_sparse {
                true => Ok(None),
                false => Err(missing.with_remedy(
                    "with KVIKIO_OPEN_SPARSE, a missing tile reads as the fill value",
                )),
            },
            tile => tile.map(Some),
        }
    }

    pub fn sources(self: &Arc<Self>, region: Region) -> Result<Vec<(Arc<dyn Source>, Region)>> {
        let (gathered, unmapped): (Arc<dyn Source>, Arc<dyn Source>) =
            (Arc::new(Gathered::new(self)?), Arc::new(Gathered::unmapped(self)?));
        let targets = self
            .mappings
            .iter()
            .map(|mapping| mapping.lattice.as_deref())
            .collect::<Option<Vec<_>>>();
        let Some(targets) = targets.filter(|targets| have_few_phases(targets, region.axes.len()))
        else {
            return Ok(vec![(gathered, region)]);
        };
        let mut sources = Vec::new();
        for (index, piece) in partition(region, &targets) {
            let found = index
                .map(|index| self.tile_unless_missing(&self.mappings[index].tile))
                .transpose()?
                .flatten();
            let Some((index, tile)) = index.zip(found) else {
                sources.push((unmapped.clone(), piece));
                continue;
            };
            let (mapping, array) = (&self.mappings[index], tile.description());
            let is_same_type = (array.element, array.is_big_endian)
                == (self.description.element, self.description.is_big_endian);
            let in_tile = |error| about_tile(error, &mapping.tile);
            let source = mapping
                .source_in(&array.shape)
                .map_err(in_tile)?
                .lattice()
                .filter(|_| is_same_type);
            match source.and_then(|source| translate(&piece, targets[index], &source)) {
                Some(part) => sources.extend(tile.sources(Direction::Read, part).map_err(in_tile)?),
                None => sources.push((gathered.clone(), piece)),
            }
        }
        Ok(sources)
    }
}
