//! Leases on an HDF5 file. All of a process's uses of a local file share one lock and one view.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::time::Duration;

use super::lock::{FileLock, LockLevel, LockPurpose};
use super::space;
use super::view::FileView;
use super::waiting::{Blocker, LockWait};
use crate::array::format::hdf5::metadata::read_extension;
use crate::array::format::path::{FileId, FileVersion, StorePath};
use crate::engine::block_in_place;
use crate::error::{Error, Kind, Result};
use crate::process::{Generation, PerProcess};
use crate::storage::{OpenMode, Store};
use crate::sync::lock;

/// A slot for the error that ends a wait for a lock.
pub(crate) type Interruption = Arc<OnceLock<Error>>;

struct SharedFile {
    path: StorePath,
    /// None for a remote file, which is never shared, since each open has pinned its own version.
    identity: Option<FileId>,
    state: Mutex<State>,
}

struct State {
    store: Arc<Store>,
    lock: FileLock,
    /// Dropped whenever the file is not locked.
    view: Option<FileView>,
    /// On a file system without locks, the file's version before the view was loaded.
    version: Option<FileVersion>,
    /// Whether the last view was marked as open for writing. A SWMR writer holds no lock.
    is_live: bool,
    /// The number of leases for each level of the lock.
    leases: [usize; 4],
    /// The numbers of the leases for [`LockPurpose::ReadOnlyArray`].
    holders: BTreeSet<u64>,
    /// How often uncommitted changes have been dropped, and why they last were.
    rollbacks: (u64, Option<Error>),
}

/// One use of a file. The file stays locked for as long as any use needs that.
pub(crate) struct Lease {
    file: Arc<SharedFile>,
    purpose: LockPurpose,
    number: u64,
    interruption: Interruption,
    rollbacks_before: u64,
    generation: Generation,
}

impl SharedFile {
    fn open(path: &StorePath) -> Result<Arc<Self>> {
        static FILES: PerProcess<Mutex<HashMap<FileId, Weak<SharedFile>>>> = PerProcess::new();
        let store = Arc::new(path.open(OpenMode::READ)?);
        let identity = store.local().map(|_| FileId::of_store(&store)).transpose()?;
        let (view, version, leases, holders, rollbacks) = Default::default();
        let state = State {
            store,
            lock: FileLock::default(),
            view,
            version,
            is_live: false,
            leases,
            holders,
            rollbacks,
        };
        let fresh = Arc::new(Self { path: path.clone(), identity, state: Mutex::new(state) });
        let Some(identity) = identity else { return Ok(fresh) };
        let mut files = FILES.lock();
        if files.len() == files.capacity() {
            files.retain(|_, file| file.strong_count() > 0);
        }
        let known = files.entry(identity).or_default();
        Ok(known.upgrade().unwrap_or_else(|| {
            *known = Arc::downgrade(&fresh);
            fresh
        }))
    }
}

impl State {
    fn has_writers(&self) -> bool {
        self.leases[LockLevel::Exclusive as usize] > 0
    }

    /// Tries once to raise the file's lock to at least `level`.
    fn try_lock(&mut self, path: &StorePath, level: LockLevel) -> Result<bool> {
        let (Some(old), Some(local)) = (self.store.local(), path.local()) else { return Ok(true) };
        if self.lock.level() >= level {
            return Ok(true);
        }
        self.view = None;
        if level == LockLevel::Exclusive && !old.mode().writes() {
            let new = path.open(OpenMode::UPDATE)?;
            if new.require_local()?.identity() != old.identity() {
                return Err(Error::new(Kind::Io, "the file has been replaced since it was opened"));
            }
            self.lock.try_set(old, local, LockLevel::Unlocked)?;
            self.store = Arc::new(new);
        }
        self.lock.try_set(self.store.require_local()?, local, level)
    }

    fn view(&mut self, identity: Option<FileId>) -> Result<&mut FileView> {
        let writes = self.lock.level() == LockLevel::Exclusive;
        self.lock.keep_alive();
        if self.view.is_none() {
            self.version =
                self.lock.is_unsupported.then(|| FileVersion::of(&self.store)).transpose()?;
            let mut view = FileView::load(self.store.clone(), writes)?;
            self.is_live = view.superblock.is_marked_open;
            read_extension(&mut view)?;
            if let Some(file) = identity.filter(|_| writes) {
                view.holes = space::recall(file, &self.store);
            }
            self.view = Some(view);
        }
        Ok(self.view.as_mut().expect("it has been loaded"))
    }

    /// Drops the view if a SWMR writer may have changed the file.
    fn drop_live_view(&mut self) {
        self.view.take_if(|_| self.is_live);
    }

    /// Drops the view, and remembers its free space for the next write.
    fn unload_view(&mut self, identity: Option<FileId>) {
        if let Some((view, file)) = self.view.take().zip(identity) {
            space::remember(file, &self.store, view.superblock.base, view.holes);
        }
    }

    /// Forgets the changes that are not committed, which fails every write that has a part in them.
    fn roll_back(&mut self, cause: &Error) {
        (self.view, self.rollbacks) = (None, (self.rollbacks.0 + 1, Some(cause.clone())));
    }
}

impl Lease {
    /// Opens the file, and waits until it is locked for `purpose`.
    pub fn new(path: &StorePath, purpose: LockPurpose, interruption: Interruption) -> Result<Self> {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        let (file, number) = (SharedFile::open(path)?, NUMBERS.fetch_add(1, Relaxed));
        let mut state = wait_for(&file, path, purpose, &interruption)?;
        state.drop_live_view();
        state.leases[purpose.level() as usize] += 1;
        state.holders.extend((purpose == LockPurpose::ReadOnlyArray).then_some(number));
        let rollbacks_before = state.rollbacks.0;
        drop(state);
        let generation = Generation::current();
        Ok(Self { file, purpose, number, interruption, rollbacks_before, generation })
    }

    /// Returns the identity of the file, or None if it is remote.
    pub fn identity(&self) -> Option<FileId> {
        self.file.identity
    }

    /// Returns whether no chunk can move while the lease lasts.
    pub fn keeps_chunks_in_place(&self) -> bool {
        let state = lock(&self.file.state);
        self.file.identity.is_none()
            || (self.purpose == LockPurpose::ReadOnlyArray
                && !state.lock.is_unsupported
                && !state.is_live)
    }

    /// Lets the next read see what a SWMR writer has flushed.
    pub fn catch_up(&self) {
        if self.file.identity.is_some() {
            lock(&self.file.state).drop_live_view();
        }
    }

    /// Returns whether the file system has no locks. A lease for mode r then keeps no other process
    /// out, and any other lease keeps all of them out.
    pub fn lacks_locks(&self) -> bool {
        lock(&self.file.state).lock.is_unsupported
    }

    /// Drops the view if another process has changed the file, which is possible only without
    /// locks.
    pub fn refresh(&self) -> Result<()> {
        let state = &mut *lock(&self.file.state);
        let is_exposed = state.lock.is_unsupported && state.lock.level() == LockLevel::Shared;
        if is_exposed && state.version != Some(FileVersion::of(&state.store)?) {
            state.view = None;
        }
        Ok(())
    }

    /// Locks the state, and the file again if a waiting writer of this process has left it
    /// unlocked.
    fn state(&self) -> Result<MutexGuard<'_, State>> {
        let purpose = if self.purpose == LockPurpose::WriteRequest {
            LockPurpose::ReadRequest
        } else {
            self.purpose
        };
        wait_for(&self.file, &self.file.path, purpose, &self.interruption)
    }

    /// Runs `action` on the file's view, which no other thread uses meanwhile.
    /// It may run again, if it has met a structure that a SWMR writer was changing.
    pub fn read<T>(&self, mut action: impl FnMut(&mut FileView) -> Result<T>) -> Result<T> {
        const MAX_RETRIES: u32 = 10;
        let mut retries = 0;
        loop {
            let mut state = self.state()?;
            let result = state.view(self.file.identity).and_then(&mut action);
            let is_torn = state.is_live
                && self.file.identity.is_some()
                && result.as_ref().is_err_and(|it| it.kind == Kind::Damaged);
            if !is_torn || retries == MAX_RETRIES {
                return result;
            }
            state.view = None;
            drop(state);
            std::thread::sleep(Duration::from_micros(100 << retries));
            retries += 1;
        }
    }

    /// Runs a change on the file's view. A failure drops all changes since the last commit.
    pub fn change<T>(&self, change: impl FnOnce(&mut FileView) -> Result<T>) -> Result<T> {
        assert!(self.purpose == LockPurpose::WriteRequest, "only a writer has the exclusive lock");
        let mut state = lock(&self.file.state);
        if state.rollbacks.0 != self.rollbacks_before {
            return Err(state.rollbacks.1.clone().expect("each loss has a cause"));
        }
        let view = state.view(self.file.identity)?;
        crate::error::catch_panic(|| change(view)).inspect_err(|cause| state.roll_back(cause))
    }

    /// Lets `change` work on the raw file, commits, and drops the view. `change` gets the old view
    /// and whether this is the only lease, and returns the file's new size.
    pub fn rewrite(&self, change: impl FnOnce(&mut FileView, bool) -> Result<u64>) -> Result<()> {
        let mut state = lock(&self.file.state);
        state.view(self.file.identity)?.commit().inspect_err(|cause| state.roll_back(cause))?;
        let is_alone = state.leases.iter().sum::<usize>() == 1;
        let changed = state
            .view(self.file.identity)
            .and_then(|view| change(view, is_alone).and_then(|size| view.file.commit(size)));
        state.unload_view(self.file.identity);
        changed.inspect_err(|_| drop(FileView::load(state.store.clone(), true)))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.generation.is_current() {
            return;
        }
        let state = &mut *lock(&self.file.state);
        state.leases[self.purpose.level() as usize] -= 1;
        state.holders.remove(&self.number);
        let mut levels = [LockLevel::Exclusive, LockLevel::Guarded, LockLevel::Shared].into_iter();
        let needed = levels.find(|&level| state.leases[level as usize] > 0).unwrap_or_default();
        if needed >= state.lock.level() {
            return;
        }
        if self.purpose == LockPurpose::WriteRequest {
            // Each writer commits for itself, so any changes that are left are a failed writer's.
            if state.view.as_mut().is_some_and(|view| view.commit().is_ok()) {
                state.unload_view(self.file.identity);
            }
            state.view = None;
            // This cuts off what a failed write has left behind the file's end.
            if state.rollbacks.0 != self.rollbacks_before {
                let _ = FileView::load(state.store.clone(), true);
            }
        }
        state.view = None;
        if let Some((file, path)) = state.store.local().zip(self.file.path.local()) {
            let _ = state.lock.try_set(file, path, needed);
        }
    }
}

/// Waits until nothing blocks a lease for `purpose`, and the file is locked for it.
fn wait_for<'a>(
    file: &'a SharedFile,
    path: &StorePath,
    purpose: LockPurpose,
    interruption: &Interruption,
) -> Result<MutexGuard<'a, State>> {
    let mut waiting = None;
    loop {
        let mut state = lock(&file.state);
        let blocker = match state.holders.first().copied() {
            Some(holder) if purpose == LockPurpose::WriteRequest => Blocker::OwnHolder(holder),
            _ if purpose == LockPurpose::ReadOnlyArray && state.has_writers() => Blocker::OwnWriter,
            _ if state.try_lock(path, purpose.level())? => return Ok(state),
            _ if state.lock.is_unsupported => Blocker::LockFile,
            _ => Blocker::OtherDescriptor,
        };
        interruption.get().cloned().map_or(Ok(()), Err)?;
        waiting.take_if(|waiting: &mut LockWait| waiting.blocker != blocker);
        // `state` is still held, or another thread's lock on the library's descriptor could be
        // taken for the application's.
        let wait = waiting.get_or_insert_with(|| LockWait::new(blocker));
        let pause = wait.next_pause(&state.store, purpose)?;
        drop(state);
        block_in_place(|| std::thread::sleep(pause));
    }
}
