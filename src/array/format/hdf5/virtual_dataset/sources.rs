//! Finding and opening the tiles of a virtual dataset. A tile may be virtual too.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::mappings::{TileMapping, TileName, read_stored, tile_name};
use crate::array::chunk_cache::SourceId;
use crate::array::description::{Description, without_zeros};
use crate::array::format::hdf5::dataset::{DatasetSession, Hdf5Dataset, OpenSources};
use crate::array::format::hdf5::file::LockPurpose;
use crate::array::format::hdf5::handle::Hdf5Array;
use crate::array::format::hdf5::lookup::{Object, SearchPath};
use crate::array::format::hdf5::metadata::{Layout, ObjectKind};
use crate::array::format::path::StorePath;
use crate::error::{Error, Kind, Result};
use crate::process::PerProcess;
use crate::sync::lock;

const MAX_DEPTH: usize = 16;

/// What a virtual dataset passes on to its tiles.
#[derive(Clone)]
pub(crate) struct Nesting {
    pub is_sparse: bool,
    depth: usize,
    open_sources: Arc<OpenSources>,
}

impl Nesting {
    /// Returns the state for a dataset that the application opens.
    pub fn new(is_sparse: bool) -> Self {
        Self { is_sparse, depth: 0, open_sources: Arc::new(OpenSources(PerProcess::new())) }
    }
}

/// The mappings of one virtual dataset, and the tiles that have been found.
pub(crate) struct VirtualSources {
    pub gathered_id: SourceId,
    pub unmapped_id: SourceId,
    pub description: Description,
    pub mappings: Vec<TileMapping>,
    search_path: SearchPath,
    pub nesting: Nesting,
    tiles: PerProcess<Mutex<HashMap<TileName, Arc<Hdf5Array>>>>,
}

/// Adds a tile's name to an error.
pub(crate) fn about_tile(error: Error, [file, name]: &TileName) -> Error {
    error.during(format!("its tile \"{name}\" in \"{file}\""))
}

impl VirtualSources {
    /// Reads the mappings, or returns None for another layout. Gives `dataset` its tiles' extent.
    pub fn open(
        dataset: &mut Hdf5Dataset,
        session: &DatasetSession,
        nesting: Nesting,
    ) -> Result<Option<Self>> {
        let Layout::Virtual(address, index) = dataset.storage.layout else { return Ok(None) };
        if nesting.depth >= MAX_DEPTH {
            let message = format!("its tiles lead in a circle, or more than {MAX_DEPTH} deep");
            return Err(Error::damaged(message));
        }
        let stored = session.lease.read(|view| read_stored(view, address, index))?;
        let names =
            stored.iter().map(|mapping| tile_name(mapping, 0)).collect::<Result<Vec<_>>>()?;
        let files = names.iter().map(|[file, _]| Path::new(file));
        let search_path = SearchPath::new(&dataset.file, "HDF5_VDS_PREFIX", files);
        let (description, tiles) = (dataset.description.clone(), PerProcess::new());
        let (gathered_id, unmapped_id) = Default::default();
        let mut this = Self {
            gathered_id,
            unmapped_id,
            description,
            mappings: Vec::new(),
            search_path,
            nesting,
            tiles,
        };
        this.add_mappings(&stored)?;
        let Description { shape, chunk_shape, shard_shape, .. } = &mut this.description;
        (*chunk_shape, *shard_shape) = (without_zeros(shape), without_zeros(shape));
        dataset.description = this.description.clone();
        Ok(Some(this))
    }

    /// Returns a tile, which is opened at its first use.
    pub fn tile(&self, key: &TileName) -> Result<Arc<Hdf5Array>> {
        let tiles = self.tiles.get_or_init(Mutex::default);
        if let Some(tile) = lock(tiles).get(key) {
            return Ok(tile.clone());
        }
        let open = || {
            let open_in =
                |file: &StorePath| Object::open_stored(file, &key[1], LockPurpose::Lookup);
            let object = self.search_path.open(&key[0], open_in)?;
            if object.kind != ObjectKind::Dataset {
                return Err(Error::new(Kind::NotFound, "it is not a dataset"));
            }
            let (mut dataset, session) = Hdf5Dataset::open(object, false)?;
            dataset.open_sources.insert(self.nesting.open_sources.clone()).keep(&session);
            let nesting = Nesting { depth: self.nesting.depth + 1, ..self.nesting.clone() };
            Hdf5Array::nested(dataset, &session, nesting)
        };
        let tile = Arc::new(open().map_err(|error| about_tile(error, key))?);
        Ok(lock(tiles).entry(key.clone()).or_insert(tile).clone())
    }

    /// Returns a tile, or None if it is missing and the application has allowed that.
    pub fn tile_unless_missing(&self, name: &TileName) -> Result<Option<Arc<Hdf5Array>>> {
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
}
