//! An open dataset, and when its file is locked.
//!
//! A dataset that is only read keeps its file locked, which keeps writers out. A dataset that is
//! written locks the file for each request, so that others can use it in between.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use super::describe;
use super::external::ExternalFiles;
use super::file::{FileView, Interruption, Lease, LockPurpose};
use super::filters::Filters;
use super::lookup::{Destination, Object, follow, no_such_object};
use super::metadata::{DatasetStorage, Layout};
use super::netcdf::NON_COORDINATE;
use super::object_path::ObjectPath;
use crate::array::chunk_cache::SourceId;
use crate::array::description::{Description, Format};
use crate::array::format::path::{FileId, StorePath};
use crate::error::{Error, Kind, Result};
use crate::process::PerProcess;
use crate::storage::{OpenMode, Store};

/// An open dataset.
pub(crate) struct Hdf5Dataset {
    pub id: SourceId,
    pub description: Description,
    /// The dataset's file, which differs from the opened one after an external link.
    pub file: StorePath,
    pub identity: Option<FileId>,
    /// The dataset's name in that file. In NetCDF, this is the variable's name.
    pub name: String,
    /// The header as it was at the open.
    pub storage: Arc<DatasetStorage>,
    pub filters: Filters,
    pub writes: bool,
    /// Whether the file's lock, or the version of a remote file, keeps the elements as they are.
    pub is_immutable: bool,
    /// Whether a write may lie outside the stored shape, which it then leaves as it is.
    pub is_extended: bool,
    /// A writable descriptor for a contiguous dataset, which the engine writes by itself.
    pub own_file: Option<Arc<Store>>,
    pub external_files: Option<ExternalFiles>,
    /// The session that all requests share, unless the dataset is open for writing.
    shared: PerProcess<Mutex<Weak<DatasetSession>>>,
    /// Set for a tile of a virtual dataset, to keep the tile's sessions open.
    pub open_sources: Option<Arc<OpenSources>>,
}

/// A lease on a dataset's file.
pub(crate) struct DatasetSession {
    pub lease: Lease,
    /// The epoch of the last view in which the dataset was found to be unchanged.
    checked_epoch: AtomicU64,
}

fn changed() -> Error {
    Error::new(Kind::Io, "the dataset has changed since it was opened")
        .with_remedy("refresh it, or open it again")
}

impl Hdf5Dataset {
    /// Opens a dataset. The file stays locked only while the caller keeps the returned session.
    pub fn open(object: Object, writes: bool) -> Result<(Self, Arc<DatasetSession>)> {
        let storage =
            object.lease.read(|view| DatasetStorage::read(view, object.path.address()))?;
        // This may load a plugin, which must not happen while the file's other users wait.
        let filters = Filters::of(&storage)?;
        let (description, epoch) = object.lease.read(|view| {
            Ok((describe::dataset(view, &object, &storage, filters.codecs.names())?, view.epoch))
        })?;
        let Object { lease, file, path, is_netcdf, .. } = object;
        let own_file = writes.then(|| file.open(OpenMode::UPDATE)).transpose()?;
        if let Some(own) = &own_file
            && Some(FileId::of_store(own)?) != lease.identity()
        {
            return Err(changed());
        }
        let prefix = if is_netcdf { NON_COORDINATE } else { "" };
        let names = path.names.iter().map(|name| name.strip_prefix(prefix).unwrap_or(name));
        let is_contiguous = matches!(storage.layout, Layout::Contiguous(_));
        // The writers of a contiguous dataset take only a shared lock.
        let is_guarded = match storage.layout {
            Layout::Chunked(_) | Layout::Compact(_) => true,
            Layout::Contiguous(_) => lease.identity().is_none(),
            Layout::External(_) | Layout::Virtual(..) => false,
        };
        let dataset = Self {
            is_immutable: is_guarded && lease.keeps_chunks_in_place(),
            id: SourceId::default(),
            description,
            identity: lease.identity(),
            name: names.collect::<Vec<_>>().join("/"),
            own_file: own_file.filter(|_| is_contiguous).map(Arc::new),
            external_files: ExternalFiles::of(&file, &storage)?,
            file,
            storage,
            filters,
            writes,
            is_extended: false,
            shared: PerProcess::new(),
            open_sources: None,
        };
        let session = Arc::new(DatasetSession { lease, checked_epoch: epoch.into() });
        *dataset.shared.lock() = Arc::downgrade(&session);
        Ok((dataset, session))
    }

    /// Returns the same dataset, which has chunks, with the shape that it expects to be stored and the one that it shows.
    pub fn with_shapes(&self, stored: &[u64], shape: &[u64], is_extended: bool) -> Self {
        Self {
            id: SourceId::default(),
            description: Description { shape: shape.into(), ..self.description.clone() },
            file: self.file.clone(),
            name: self.name.clone(),
            storage: Arc::new(self.storage.with_shape(stored)),
            filters: self.filters.clone(),
            is_extended,
            own_file: self.own_file.clone(),
            external_files: None,
            shared: PerProcess::new(),
            open_sources: None,
            ..*self
        }
    }

    /// Does what [`Self::storage_in`] does, and also fails if the dataset has grown.
    pub fn exact_storage_in(
        &self,
        session: &DatasetSession,
        view: &mut FileView,
    ) -> Result<Arc<DatasetStorage>> {
        Some(self.storage_in(session, view)?)
            .filter(|now| now.shape == self.storage.shape)
            .ok_or_else(changed)
    }

    /// Returns a session for one request. `changes` says that the request changes metadata.
    pub fn session(
        &self,
        changes: bool,
        interruption: &Interruption,
    ) -> Result<Arc<DatasetSession>> {
        let open = |purpose| {
            Lease::new(&self.file, purpose, interruption.clone())
                .map(|lease| Arc::new(DatasetSession { lease, checked_epoch: 0.into() }))
        };
        if self.writes {
            return open(if changes {
                LockPurpose::WriteRequest
            } else {
                LockPurpose::ReadRequest
            });
        }
        let mut shared = self.shared.lock();
        let purpose = if self.open_sources.is_some() {
            LockPurpose::Lookup
        } else {
            LockPurpose::ReadOnlyArray
        };
        let session = shared.upgrade().map_or_else(|| open(purpose), Ok)?;
        *shared = Arc::downgrade(&session);
        drop(shared);
        self.open_sources.as_ref().inspect(|tiles| tiles.keep(&session));
        Ok(session)
    }

    /// Returns the dataset's current header. Fails if the name now leads to another dataset.
    pub fn storage_in(
        &self,
        session: &DatasetSession,
        view: &mut FileView,
    ) -> Result<Arc<DatasetStorage>> {
        if session.checked_epoch.load(Relaxed) != view.epoch {
            let is_netcdf = self.description.format == Format::NetCdf4;
            let is_same = match follow(view, ObjectPath::root(view), &self.name, is_netcdf)? {
                Destination::Nowhere => return Err(no_such_object()),
                Destination::Here(path) if path.address() == self.storage.address => self
                    .storage
                    .is_like(&*DatasetStorage::read(view, path.address())?, !self.is_extended),
                _ => false,
            };
            if !is_same || session.lease.identity() != self.identity {
                return Err(changed());
            }
            session.checked_epoch.store(view.epoch, Relaxed);
        }
        DatasetStorage::read(view, self.storage.address)
    }
}

/// The sessions of the tiles that were used last, which keep their files open.
pub(crate) struct OpenSources(pub PerProcess<Mutex<VecDeque<Arc<DatasetSession>>>>);

impl OpenSources {
    /// Keeps a session, and drops the oldest if there are too many.
    pub fn keep(&self, session: &Arc<DatasetSession>) {
        const MAX: usize = 32;
        let mut kept = self.0.lock();
        if !kept.iter().any(|known| Arc::ptr_eq(known, session)) {
            kept.truncate(MAX - 1);
            kept.push_front(session.clone());
        }
    }
}
