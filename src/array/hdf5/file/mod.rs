//! An HDF5 file that is in use. All of a process's uses of a local file share one lock and one image.

mod image;
mod lock;
mod space;
mod superblock;
mod transaction;
mod waiting;

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

pub use self::image::Image;
use self::lock::{FileLock, Level};
pub use self::space::{ALIGNED_FROM, ALIGNMENT};
pub use self::transaction::{Order, Transaction};
use self::waiting::{Obstacle, Waiting};
use super::metadata::read_extension;
use crate::array::place::{Identity, Place, Stamp};
use crate::engine::block_in_place;
use crate::error::{Error, Kind, Result};
use crate::process::{Generation, PerProcess};
use crate::storage::{OpenMode, Store};
use crate::sync::lock;

/// What a lease is for, which also says how long it waits for other processes.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// An array in mode r, which keeps out this process's writers too. It waits briefly.
    Hold,
    /// A group or a tile. It waits briefly.
    Look,
    /// The open of an array for writing. It waits for as long as the file keeps changing.
    Open,
    /// A request of such an array. These two wait until they are cancelled.
    Read,
    Write,
}

impl Access {
    fn level(self) -> Level {
        match self {
            Self::Hold | Self::Look => Level::Shared,
            Self::Open | Self::Read => Level::Guarded,
            Self::Write => Level::Exclusive,
        }
    }
}

/// The failure with which a wait for a lock is to end.
pub type Interruption = Arc<OnceLock<Error>>;

struct SharedFile {
    place: Place,
    /// None for a remote file, which is never shared, since each has pinned its own version.
    identity: Option<Identity>,
    state: Mutex<State>,
}

struct State {
    store: Arc<Store>,
    lock: FileLock,
    /// Dropped whenever the file is not locked.
    image: Option<Image>,
    /// Without locks, that of the file before the image was loaded.
    stamp: Option<Stamp>,
    /// How many there are for each level of the lock.
    leases: [usize; 4],
    /// The numbers of the leases for [`Access::Hold`].
    holders: BTreeSet<u64>,
    /// How often uncommitted changes have been dropped, and why they last were.
    losses: (u64, Option<Error>),
}

/// One use of a file. The file stays locked for as long as any use needs that.
pub struct Lease {
    file: Arc<SharedFile>,
    access: Access,
    number: u64,
    interruption: Interruption,
    losses_before: u64,
    born_in: Generation,
}

impl SharedFile {
    fn open(place: &Place) -> Result<Arc<Self>> {
        static FILES: PerProcess<Mutex<HashMap<Identity, Weak<SharedFile>>>> = PerProcess::new();
        let store = Arc::new(place.open(OpenMode::READ)?);
        let identity = store
            .local()
            .map(|file| file.file().metadata())
            .transpose()?
            .as_ref()
            .map(Identity::of);
        let (lock_state, holders, losses) = Default::default();
        let state = State {
            store,
            lock: lock_state,
            image: None,
            stamp: None,
            leases: [0; 4],
            holders,
            losses,
        };
        let fresh = Arc::new(Self { place: place.clone(), identity, state: Mutex::new(state) });
        let Some(identity) = identity else { return Ok(fresh) };
        let mut files = lock(FILES.get_or_init(Mutex::default));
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
        self.leases[Level::Exclusive as usize] > 0
    }

    /// Tries once to have the file locked at least that much.
    fn try_lock(&mut self, place: &Place, level: Level) -> Result<bool> {
        let (Some(old), Some(path)) = (self.store.local(), place.local()) else { return Ok(true) };
        if self.lock.level() >= level {
            return Ok(true);
        }
        self.image = None;
        if level == Level::Exclusive && !old.mode().writes() {
            let new = place.open(OpenMode::UPDATE)?;
            if new.require_local()?.identity() != old.identity() {
                return Err(Error::new(Kind::Io, "the file has been replaced since it was opened"));
            }
            self.lock.try_set(old, path, Level::Unlocked)?;
            self.store = Arc::new(new);
        }
        self.lock.try_set(self.store.require_local()?, path, level)
    }

    fn image(&mut self, identity: Option<Identity>) -> Result<&mut Image> {
        let writes = self.lock.level() == Level::Exclusive;
        self.lock.keep_alive();
        if self.image.is_none() {
            self.stamp = self.lock.is_lacking.then(|| Stamp::of(&self.store)).transpose()?;
            let mut image = Image::load(self.store.clone(), writes)?;
            read_extension(&mut image)?;
            image.holes = identity
                .filter(|_| writes)
                .map(|file| space::recall(file, &self.store))
                .unwrap_or_default();
            self.image = Some(image);
        }
        Ok(self.image.as_mut().expect("it has been loaded"))
    }

    /// Drops the image, and keeps what it knows of holes.
    fn put_image_away(&mut self, identity: Option<Identity>) {
        if let Some((image, file)) = self.image.take().zip(identity) {
            space::remember(file, &self.store, image.superblock.base, image.holes);
        }
    }

    /// Forgets the changes that are not committed, which fails every write that has a part in them.
    fn drop_changes(&mut self, cause: &Error) {
        (self.image, self.losses) = (None, (self.losses.0 + 1, Some(cause.clone())));
    }
}

impl Lease {
    pub fn new(place: &Place, access: Access, interruption: Interruption) -> Result<Self> {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        let (file, number) = (SharedFile::open(place)?, NUMBERS.fetch_add(1, Relaxed));
        let mut state = wait_for(&file, place, access, &interruption)?;
        state.leases[access.level() as usize] += 1;
        state.holders.extend((access == Access::Hold).then_some(number));
        let losses_before = state.losses.0;
        drop(state);
        Ok(Self {
            file,
            access,
            number,
            interruption,
            losses_before,
            born_in: Generation::current(),
        })
    }

    pub fn identity(&self) -> Option<Identity> {
        self.file.identity
    }

    /// Whether no chunk can move while the lease lasts.
    pub fn keeps_chunks_in_place(&self) -> bool {
        self.file.identity.is_none() || (self.access == Access::Hold && !self.lacks_locks())
    }

    /// If so, a lease for mode r keeps no other process out, and any other lease keeps all of them out.
    pub fn lacks_locks(&self) -> bool {
        lock(&self.file.state).lock.is_lacking
    }

    /// Drops the image if another process has changed the file since, which it can only without locks.
    pub fn refresh(&self) -> Result<()> {
        let state = &mut *lock(&self.file.state);
        let is_exposed = state.lock.is_lacking && state.lock.level() == Level::Shared;
        if is_exposed && state.stamp != Some(Stamp::of(&state.store)?) {
            state.image = None;
        }
        Ok(())
    }

    /// A writer of this process's that had to wait may have left the file unlocked.
    fn state(&self) -> Result<MutexGuard<'_, State>> {
        let access = if self.access == Access::Write { Access::Read } else { self.access };
        wait_for(&self.file, &self.file.place, access, &self.interruption)
    }

    /// Runs `look` on the file's image, which no other thread uses meanwhile.
    pub fn read<T>(&self, look: impl FnOnce(&mut Image) -> Result<T>) -> Result<T> {
        look(self.state()?.image(self.file.identity)?)
    }

    /// The same for a change. A failure drops all changes since the last commit.
    pub fn change<T>(&self, change: impl FnOnce(&mut Image) -> Result<T>) -> Result<T> {
        assert!(self.access == Access::Write, "only a writer has the exclusive lock");
        let mut state = lock(&self.file.state);
        if state.losses.0 != self.losses_before {
            return Err(state.losses.1.clone().expect("each loss has a cause"));
        }
        let image = state.image(self.file.identity)?;
        crate::error::catch_panic(|| change(image)).inspect_err(|cause| state.drop_changes(cause))
    }

    /// Lets `change` work on the bare file, after which nothing that was known of its metadata holds.
    /// It gets the image as it is before, and whether this is the only lease. It returns the file's new size.
    pub fn rewrite(&self, change: impl FnOnce(&mut Image, bool) -> Result<u64>) -> Result<()> {
        let mut state = lock(&self.file.state);
        state.image(self.file.identity)?.commit().inspect_err(|cause| state.drop_changes(cause))?;
        let is_alone = state.leases.iter().sum::<usize>() == 1;
        let changed = state
            .image(self.file.identity)
            .and_then(|image| change(image, is_alone).and_then(|size| image.file.commit(size)));
        state.put_image_away(self.file.identity);
        changed.inspect_err(|_| drop(Image::load(state.store.clone(), true)))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.born_in.is_current() {
            return;
        }
        let state = &mut *lock(&self.file.state);
        state.leases[self.access.level() as usize] -= 1;
        state.holders.remove(&self.number);
        let mut levels = [Level::Exclusive, Level::Guarded, Level::Shared].into_iter();
        let needed = levels.find(|&level| state.leases[level as usize] > 0).unwrap_or_default();
        if needed >= state.lock.level() {
            return;
        }
        if self.access == Access::Write {
            // Each writer commits for itself. What is left is that of one that has failed.
            if state.image.as_mut().is_some_and(|image| image.commit().is_ok()) {
                state.put_image_away(self.file.identity);
            }
            state.image = None;
            // This cuts off what a failed write has left behind the file's end.
            if state.losses.0 != self.losses_before {
                let _ = Image::load(state.store.clone(), true);
            }
        }
        state.image = None;
        if let Some((file, path)) = state.store.local().zip(self.file.place.local()) {
            let _ = state.lock.try_set(file, path, needed);
        }
    }
}

/// Waits until nothing is in the way of such a lease, and the file is locked for it.
fn wait_for<'a>(
    file: &'a SharedFile,
    place: &Place,
    access: Access,
    interruption: &Interruption,
) -> Result<MutexGuard<'a, State>> {
    let mut waiting = None;
    loop {
        let mut state = lock(&file.state);
        let obstacle = match state.holders.first().copied() {
            Some(holder) if access == Access::Write => Obstacle::OwnHolder(holder),
            _ if access == Access::Hold && state.has_writers() => Obstacle::OwnWriter,
            _ if state.try_lock(place, access.level())? => return Ok(state),
            _ if state.lock.is_lacking => Obstacle::LockFile,
            _ => Obstacle::OtherDescriptor,
        };
        interruption.get().cloned().map_or(Ok(()), Err)?;
        waiting.take_if(|waiting: &mut Waiting| waiting.obstacle != obstacle);
        // Meanwhile, no other thread can lock the library's own descriptor, which would look like the application's.
        let pause = waiting
            .get_or_insert_with(|| Waiting::new(obstacle))
            .next_pause(&state.store, access)?;
        drop(state);
        block_in_place(|| std::thread::sleep(pause));
    }
}
