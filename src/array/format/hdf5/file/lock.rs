//! Locking a file against other processes, as libhdf5 does.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::error::{Error, Result};
use crate::storage::PosixFile;

/// A lock file whose holder has changed nothing for this long is a killed process's.
const ABANDONED_AFTER: Duration = Duration::from_secs(30);

/// How a process has a file locked.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) enum LockLevel {
    #[default]
    Unlocked,
    Shared,
    /// Shared, but on a file system without locks it takes the lock file.
    Guarded,
    Exclusive,
}

/// What a lease is for, which decides its level and how long it waits for other processes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LockPurpose {
    /// An array in mode r, which keeps out this process's writers too. It waits briefly.
    ReadOnlyArray,
    /// A group or a tile. It waits briefly.
    Lookup,
    /// The open of an array in mode r+. It waits for as long as the file keeps changing.
    OpenForWriting,
    /// A request of an array in mode r+ that changes no metadata. It waits until it is cancelled.
    ReadRequest,
    /// A change of metadata. It also waits until it is cancelled.
    WriteRequest,
}

impl LockPurpose {
    /// Returns the lock that such a lease needs.
    pub fn level(self) -> LockLevel {
        match self {
            Self::ReadOnlyArray | Self::Lookup => LockLevel::Shared,
            Self::OpenForWriting | Self::ReadRequest => LockLevel::Guarded,
            Self::WriteRequest => LockLevel::Exclusive,
        }
    }
}

/// This process's lock on one file.
#[derive(Default)]
pub(crate) struct FileLock {
    level: LockLevel,
    /// Whether the file system has been found to have no locks.
    pub is_unsupported: bool,
    /// The lock file that replaces `flock` there, and when it was last touched.
    lock_file: Option<(PathBuf, Instant)>,
    /// The modification times of another process's lock file and of the file, and since when they
    /// hold.
    watched: Option<([Option<SystemTime>; 2], Instant)>,
}

/// Tries `flock` once. Returns whether it succeeded, or None if locks are not available.
fn flock(file: &PosixFile, operation: i32) -> Option<bool> {
    let is_off =
        std::env::var("HDF5_USE_FILE_LOCKING").is_ok_and(|value| ["FALSE", "0"].contains(&&*value));
    // SAFETY: the call takes plain values.
    match (!is_off).then(|| unsafe { libc::flock(file.descriptor(), operation | libc::LOCK_NB) })? {
        0 => Some(true),
        _ => (std::io::Error::last_os_error().kind() == ErrorKind::WouldBlock).then_some(false),
    }
}

impl FileLock {
    /// Returns the lock that this process holds now.
    pub fn level(&self) -> LockLevel {
        self.level
    }

    /// Tries once to change the lock. After a refusal, the file is not locked at all.
    pub fn try_set(&mut self, file: &PosixFile, path: &Path, level: LockLevel) -> Result<bool> {
        let operations = [libc::LOCK_UN, libc::LOCK_SH, libc::LOCK_SH, libc::LOCK_EX];
        let answer = flock(file, operations[level as usize]);
        (self.level, self.is_unsupported) = (LockLevel::Unlocked, answer.is_none());
        self.lock_file
            .take_if(|_| level < LockLevel::Guarded)
            .map(|(name, _)| fs::remove_file(name));
        let is_granted = match answer {
            None if level == LockLevel::Exclusive => self.try_lock_file(path)?,
            // Where nobody can make the lock file, nobody changes the file's structure.
            None if level == LockLevel::Guarded => self.try_lock_file(path).unwrap_or(true),
            answer => answer.unwrap_or(true),
        };
        match is_granted {
            true => self.level = level,
            false => _ = flock(file, libc::LOCK_UN),
        }
        Ok(is_granted)
    }

    /// Touches the lock file now and then, to show other processes that its holder is alive.
    pub fn keep_alive(&mut self) {
        let Some((name, touched)) = &mut self.lock_file else { return };
        if touched.elapsed() > ABANDONED_AFTER / 10 {
            let file = fs::File::options().write(true).open(name);
            let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
            *touched = Instant::now();
        }
    }

    fn try_lock_file(&mut self, path: &Path) -> Result<bool> {
        if self.lock_file.is_some() {
            return Ok(true);
        }
        let mut name = path.canonicalize()?.into_os_string();
        name.push(".kvikio-lock");
        match fs::File::create_new(&name) {
            Ok(_) => self.lock_file = Some((name.into(), Instant::now())),
            Err(taken) if taken.kind() == ErrorKind::AlreadyExists => {
                let times = [name.as_ref(), path]
                    .map(|it: &Path| it.metadata().and_then(|it| it.modified()).ok());
                self.watched.take_if(|(before, _)| *before != times);
                if self.watched.get_or_insert((times, Instant::now())).1.elapsed() > ABANDONED_AFTER
                {
                    let _ = fs::remove_file(name);
                }
            }
            Err(error) => {
                return Err(Error::from(error)
                    .during("make a lock file, since the file system has no locks"));
            }
        }
        Ok(self.lock_file.is_some())
    }
}

/// Returns whether another descriptor of this process has the file locked: the application's, or
/// one that was inherited through a fork.
pub(crate) fn is_held_by_this_process(file: &PosixFile) -> bool {
    let holds = |entry: fs::DirEntry| {
        let info = || fs::read_to_string(Path::new("/proc/self/fdinfo").join(entry.file_name()));
        entry.path().metadata().is_ok_and(|found| (found.dev(), found.ino()) == file.identity())
            && info().is_ok_and(|info| info.contains("FLOCK"))
    };
    fs::read_dir("/proc/self/fd").into_iter().flatten().flatten().any(holds)
}
