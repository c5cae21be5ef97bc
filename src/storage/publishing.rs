//! Replacing a file only if it is still the one that was read, among processes on any machines.
//!
//! It needs only `rename`, which is atomic on every shared file system, and no locks. A writer moves its
//! new file into a folder, and renames that to the target's lock name, which fails while another's is
//! there. It then checks the target, and renames the file from the folder to the target. So whoever
//! removes the file from the folder has stopped that writer for certain, be it dead or only slow.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::error::Result;

/// A writer that keeps the lock for longer is made to start again.
const PATIENCE: Duration = Duration::from_secs(1);

fn lock_of(target: &Path) -> PathBuf {
    let name = target.file_name().unwrap_or_default().as_bytes();
    target.with_file_name(format!(
        ".{:016x}.kvikio-lock",
        u64::from_le_bytes(*blake3::hash(name).as_bytes().first_chunk().expect("it has 32 bytes"))
    ))
}

/// The name of the file of the writer that has the lock.
fn holder_of(lock: &Path) -> Result<Option<OsString>> {
    match lock.read_dir().and_then(|mut files| files.next().transpose()) {
        // NFS says so of a folder that another machine has just removed.
        Err(gone)
            if [ErrorKind::NotFound, ErrorKind::StaleNetworkFileHandle].contains(&gone.kind()) =>
        {
            Ok(None)
        }
        found => Ok(found?.map(|file| file.file_name())),
    }
}

fn stop(lock: &Path, holder: &OsString) -> Result<()> {
    match fs::remove_file(lock.join(holder)) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

/// Stops any writer that has checked `target` already. It follows a replacement that has taken no lock.
pub fn stop_other_writer(target: &Path) -> Result<()> {
    let lock = lock_of(target);
    holder_of(&lock)?
        .map_or(Ok(()), |holder| stop(&lock, &holder).map(|()| drop(fs::remove_dir(&lock))))
}

fn take_lock(own: &Path, lock: &Path) -> Result<()> {
    let mut seen: Option<(OsString, Instant)> = None;
    loop {
        match fs::rename(own, lock) {
            Err(taken)
                if [ErrorKind::DirectoryNotEmpty, ErrorKind::AlreadyExists]
                    .contains(&taken.kind()) => {}
            taken => return Ok(taken?),
        }
        let Some(holder) = holder_of(lock)? else {
            // Not every file system renames onto an empty folder.
            let _ = fs::remove_dir(lock);
            continue;
        };
        seen.take_if(|(earlier, _)| *earlier != holder);
        let (holder, since) = seen.get_or_insert((holder, Instant::now()));
        match since.elapsed() {
            waited if waited > PATIENCE => stop(lock, holder)?,
            waited => std::thread::sleep((waited / 4).max(Duration::from_micros(50))),
        }
    }
}

/// Renames `new` to `target`, which is in the same folder, if `is_unchanged` says so while no other
/// writer can. Otherwise it removes `new`, and returns false.
pub fn rename_if(
    new: &Path,
    target: &Path,
    is_unchanged: impl FnOnce() -> Result<bool>,
) -> Result<bool> {
    let (own, lock, name) =
        (new.with_extension("kvikio-lock"), lock_of(target), new.file_name().unwrap_or_default());
    let attempt = || {
        fs::create_dir(&own)?;
        // Whoever may replace the target may also stop this writer.
        let _ = fs::metadata(target.with_file_name(""))
            .and_then(|folder| fs::set_permissions(&own, folder.permissions()));
        fs::rename(new, own.join(name))?;
        take_lock(&own, &lock)?;
        match is_unchanged()?.then(|| fs::rename(lock.join(name), target)) {
            Some(Err(stopped)) if stopped.kind() == ErrorKind::NotFound => Ok(false),
            renamed => Ok(renamed.transpose()?.is_some()),
        }
    };
    let result = attempt();
    if result != Ok(true) {
        let _ = [fs::remove_file(lock.join(name)), fs::remove_dir_all(&own), fs::remove_file(new)];
    }
    let _ = fs::remove_dir(&lock);
    result
}
