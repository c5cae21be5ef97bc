//! Replaces a file only if it is still the version that was read, among processes on any machines.
//!
//! The protocol needs only `rename`, which is atomic on every shared file system, and no file
//! locks. A writer moves its new file into a private folder, and renames the folder to the target's
//! lock name, which fails while another writer's folder is there. The writer then checks the
//! target, and renames its file from the folder to the target. So whoever removes the file from the
//! folder has stopped that writer for certain, whether it is dead or only slow.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind::{AlreadyExists, DirectoryNotEmpty, NotFound, StaleNetworkFileHandle};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::error::Result;

/// A writer that keeps the lock for longer is made to start again.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

fn lock_path(target: &Path) -> PathBuf {
    let name = target.file_name().unwrap_or_default().as_bytes();
    let hash = *blake3::hash(name).as_bytes().first_chunk().expect("it has 32 bytes");
    target.with_file_name(format!(".{:016x}.kvikio-lock", u64::from_le_bytes(hash)))
}

/// Returns the name of the lock holder's new file, or None if the lock is free.
fn holder_of(lock: &Path) -> Result<Option<OsString>> {
    match lock.read_dir().and_then(|mut files| files.next().transpose()) {
        // NFS reports a stale handle for a folder that another machine has just removed.
        Err(error) if matches!(error.kind(), NotFound | StaleNetworkFileHandle) => Ok(None),
        found => Ok(found?.map(|file| file.file_name())),
    }
}

fn stop_holder(lock: &Path, holder: &OsString) -> Result<()> {
    match fs::remove_file(lock.join(holder)) {
        Err(error) if error.kind() != NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

/// Stops any writer that has already checked `target`. Call this after replacing `target` unconditionally.
pub(crate) fn stop_other_writer(target: &Path) -> Result<()> {
    let lock = lock_path(target);
    holder_of(&lock)?
        .map_or(Ok(()), |holder| stop_holder(&lock, &holder).map(|()| drop(fs::remove_dir(&lock))))
}

fn take_lock(own_folder: &Path, lock: &Path) -> Result<()> {
    let mut seen: Option<(OsString, Instant)> = None;
    loop {
        match fs::rename(own_folder, lock) {
            Err(error) if matches!(error.kind(), DirectoryNotEmpty | AlreadyExists) => {}
            outcome => return Ok(outcome?),
        }
        let Some(holder) = holder_of(lock)? else {
            // Not every file system renames onto an empty folder.
            let _ = fs::remove_dir(lock);
            continue;
        };
        seen.take_if(|(earlier, _)| *earlier != holder);
        let (holder, since) = seen.get_or_insert((holder, Instant::now()));
        match since.elapsed() {
            waited if waited > LOCK_TIMEOUT => stop_holder(lock, holder)?,
            waited => std::thread::sleep((waited / 4).max(Duration::from_micros(50))),
        }
    }
}

/// Renames `new` to `target`, in the same folder, if `is_unchanged` returns true while this writer
/// holds the lock. Otherwise, or if another writer stops this one, removes `new` and returns false.
pub(crate) fn rename_if(
    new: &Path,
    target: &Path,
    is_unchanged: impl FnOnce() -> Result<bool>,
) -> Result<bool> {
    let (own_folder, lock, name) =
        (new.with_extension("kvikio-lock"), lock_path(target), new.file_name().unwrap_or_default());
    let attempt = || {
        fs::create_dir(&own_folder)?;
        // Whoever may replace the target may also stop this writer.
        let _ = fs::metadata(target.with_file_name(""))
            .and_then(|folder| fs::set_permissions(&own_folder, folder.permissions()));
        fs::rename(new, own_folder.join(name))?;
        take_lock(&own_folder, &lock)?;
        match is_unchanged()?.then(|| fs::rename(lock.join(name), target)) {
            Some(Err(stopped)) if stopped.kind() == NotFound => Ok(false),
            renamed => Ok(renamed.transpose()?.is_some()),
        }
    };
    let result = attempt();
    if result != Ok(true) {
        let _ = [
            fs::remove_file(lock.join(name)),
            fs::remove_dir_all(&own_folder),
            fs::remove_file(new),
        ];
    }
    let _ = fs::remove_dir(&lock);
    result
}
