//! An open dataset, and when its file is locked.
//!
//! One that is only read keeps its file locked, which keeps writers out. One that is written locks it
//! for each request, so that others can use it in between.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use super::describe;
use super::file::{Access, Image, Interruption, Lease};
use super::filters::Filters;
use super::lookup::{Destination, Object, Trail, follow, no_such_object};
use super::metadata::{Layout, Storage};
use super::netcdf::NON_COORDINATE;
use super::tiles::{Nesting, OpenTiles, Virtual};
use super::visits::{ExternalFiles, Hdf5Source};
use crate::array::dataset::{Dataset, Source};
use crate::array::description::{Description, Format};
use crate::array::place::{Identity, Place, unless_absent};
use crate::array::region::Region;
use crate::error::{Error, Kind, Result};
use crate::process::PerProcess;
use crate::storage::{Direction, OpenMode, Store};
use crate::sync::lock;

pub struct Hdf5Dataset {
    pub description: Description,
    /// The file that it is in, which a link may have made another than the one that was opened.
    pub file: Place,
    pub identity: Option<Identity>,
    /// Its name there, as NetCDF means it if the file is that.
    pub name: String,
    /// As it was at the open.
    pub storage: Arc<Storage>,
    pub filters: Filters,
    pub writes: bool,
    /// For a contiguous one that is written, which the engine does by itself.
    pub own_file: Option<Arc<Store>>,
    pub external_files: Option<ExternalFiles>,
    /// The session that all requests share, unless it is written.
    shared: PerProcess<Mutex<Weak<Session>>>,
    /// For a tile, what keeps its sessions.
    pub open_tiles: Option<Arc<OpenTiles>>,
}

/// A lease on a dataset's file.
pub struct Session {
    pub lease: Lease,
    /// That of the last image in which the dataset was found to be the same.
    checked_epoch: AtomicU64,
}

fn changed() -> Error {
    Error::new(Kind::Io, "the dataset has changed since it was opened").with_remedy("open it again")
}

impl Hdf5Dataset {
    /// Nothing keeps the session but the caller.
    pub fn open(object: Object, writes: bool) -> Result<(Self, Arc<Session>)> {
        let storage = object.lease.read(|image| Storage::read(image, object.trail.address()))?;
        // This may load a plugin, which must not happen while the file's other users wait.
        let filters = Filters::of(&storage)?;
        let (description, epoch) = object.lease.read(|image| {
            Ok((describe::dataset(image, &object, &storage, filters.codecs.names())?, image.epoch))
        })?;
        let Object { lease, file, trail, is_netcdf, .. } = object;
        let own_file = writes.then(|| file.open(OpenMode::UPDATE)).transpose()?;
        if let Some(own) = &own_file
            && Some(Identity::of(&own.require_local()?.file().metadata()?)) != lease.identity()
        {
            return Err(changed());
        }
        let names = trail
            .names
            .iter()
            .map(|name| name.strip_prefix(NON_COORDINATE).filter(|_| is_netcdf).unwrap_or(name));
        let dataset = Self {
            description,
            identity: lease.identity(),
            name: names.collect::<Vec<_>>().join("/"),
            own_file: own_file
                .filter(|_| matches!(storage.layout, Layout::Contiguous(_)))
                .map(Arc::new),
            external_files: ExternalFiles::of(&file, &storage)?,
            file,
            storage,
            filters,
            writes,
            shared: PerProcess::new(),
            open_tiles: None,
        };
        let session = Arc::new(Session { lease, checked_epoch: epoch.into() });
        *lock(dataset.shared.get_or_init(Mutex::default)) = Arc::downgrade(&session);
        Ok((dataset, session))
    }

    /// A session for one request. `changes` says whether that changes more than elements in their places.
    pub fn session(&self, changes: bool, interruption: &Interruption) -> Result<Arc<Session>> {
        let open = |access| {
            Lease::new(&self.file, access, interruption.clone())
                .map(|lease| Arc::new(Session { lease, checked_epoch: 0.into() }))
        };
        if self.writes {
            return open(if changes { Access::Write } else { Access::Read });
        }
        let mut shared = lock(self.shared.get_or_init(Mutex::default));
        let session = shared.upgrade().map_or_else(
            || open(if self.open_tiles.is_some() { Access::Look } else { Access::Hold }),
            Ok,
        )?;
        *shared = Arc::downgrade(&session);
        drop(shared);
        self.open_tiles.as_ref().inspect(|tiles| tiles.keep(&session));
        Ok(session)
    }

    /// What the header says now. It fails if the file has come to have another dataset.
    pub fn storage_in(&self, session: &Session, image: &mut Image) -> Result<Arc<Storage>> {
        if session.checked_epoch.load(Relaxed) != image.epoch {
            let is_netcdf = self.description.format == Format::NetCdf4;
            let is_same = match follow(image, Trail::root(image), &self.name, is_netcdf)? {
                Destination::Nowhere => return Err(no_such_object()),
                Destination::Here(trail) if trail.address() == self.storage.address => {
                    self.storage.is_like(&*Storage::read(image, trail.address())?, is_netcdf)
                }
                _ => false,
            };
            if !is_same || session.lease.identity() != self.identity {
                return Err(changed());
            }
            session.checked_epoch.store(image.epoch, Relaxed);
        }
        Storage::read(image, self.storage.address)
    }
}

/// What the application has opened, or one tile of that.
pub struct Handle {
    pub dataset: Arc<Hdf5Dataset>,
    tiles: Option<Arc<Virtual>>,
    /// Keeps writers out, in mode r.
    _session: Option<Arc<Session>>,
}

impl Handle {
    pub fn new(dataset: Hdf5Dataset, session: Arc<Session>, is_sparse: bool) -> Result<Self> {
        let kept = (!dataset.writes).then(|| session.clone());
        Ok(Self { _session: kept, ..Self::nested(dataset, &session, Nesting::new(is_sparse))? })
    }

    /// It keeps no session.
    pub fn nested(mut dataset: Hdf5Dataset, session: &Session, nesting: Nesting) -> Result<Self> {
        let tiles = Virtual::open(&mut dataset, session, nesting)?.map(Arc::new);
        Ok(Self { dataset: Arc::new(dataset), tiles, _session: None })
    }
}

impl Dataset for Handle {
    fn description(&self) -> &Description {
        &self.dataset.description
    }

    fn sources(
        &self,
        direction: Direction,
        region: Region,
    ) -> Result<Vec<(Arc<dyn Source>, Region)>> {
        match (&self.tiles, direction) {
            (Some(_), Direction::Write) => {
                Err(Error::invalid("a virtual dataset cannot be written")
                    .with_remedy("write its tiles"))
            }
            (Some(tiles), _) => tiles.sources(region),
            (None, _) => Ok(vec![(Arc::new(Hdf5Source::new(&self.dataset, direction)?), region)]),
        }
    }

    fn sync(&self) -> Result<()> {
        // An external file is made by the first write to it.
        for file in self.dataset.external_files.iter().flat_map(ExternalFiles::places) {
            unless_absent(file.open(OpenMode::READ))?.map_or(Ok(()), |file| file.sync())?;
        }
        self.dataset.file.open(OpenMode::READ)?.sync()
    }
}
