//! A file that is written under a temporary name, and then takes its real one in a single step.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::syscall::{c_path, proc_path, retry_on_eintr};
use super::{OpenMode, Ownership, PosixFile, Retry, Store, conditional_rename};
use crate::config::{CompatMode, local_path};
use crate::cuda::gds;
use crate::error::{Error, Result};
use crate::process::{Generation, unique_number};

/// The names of a new file that is to replace `target` atomically.
///
/// Where the file system allows, the file is nameless until it is complete, so a killed process
/// leaves nothing behind. A drop removes an unpublished file, unless a parent process made it.
pub(crate) struct Draft {
    /// None while the file has no name, and after it has been published.
    temporary: Option<PathBuf>,
    target: PathBuf,
    /// The target's folder, opened first so that a failure to open it cannot lose written data.
    folder: File,
    may_replace: bool,
    generation: Generation,
}

impl Draft {
    /// Opens a draft of `path` if `is_atomic`, and else the file itself.
    pub fn open_if(
        is_atomic: bool,
        path: &Path,
        mode: OpenMode,
        permissions: u32,
        compat: CompatMode,
    ) -> Result<(PosixFile, Option<Self>)> {
        if !is_atomic {
            return Ok((PosixFile::open(path, mode, permissions, compat)?, None));
        }
        Self::begin(path, mode, permissions, compat).map(|(file, draft)| (file, Some(draft)))
    }

    /// Creates a draft in the folder of `path`, with the ownership of any file that it will replace.
    pub fn begin(
        path: &Path,
        mode: OpenMode,
        permissions: u32,
        compat: CompatMode,
    ) -> Result<(PosixFile, Self)> {
        let target = resolve_for_writing(path)?;
        let inherited = ownership_of_replaced(&target, mode)?;
        let folder = open_folder(&target)?;
        let permissions = if inherited.is_some() { 0o600 } else { permissions };
        // cuFile looks a file up by its name.
        let may_be_nameless =
            compat == CompatMode::On || (compat == CompatMode::Auto && gds::mechanism().is_err());
        let open = |path: &Path, mode| PosixFile::open(path, mode, permissions, compat);
        let nameless = may_be_nameless.then(|| open(&target.with_file_name(""), mode.nameless()));
        let can_be_linked = |file: &PosixFile| proc_path(file.descriptor()).exists();
        let (file, temporary) = match nameless.and_then(Result::ok).filter(can_be_linked) {
            Some(file) => (file, None),
            None => with_temporary_name(&target, |name| open(name, mode.exclusive()))
                .map(|(file, name)| (file, Some(name)))?,
        };
        inherited.inspect(|old| old.give_to(file.file()));
        let (may_replace, generation) = (!mode.is_exclusive(), Generation::current());
        Ok((file.with_name(path), Self { temporary, target, folder, may_replace, generation }))
    }

    /// Returns whether the draft was begun by a process from which this one was forked.
    pub fn is_inherited(&self) -> bool {
        !self.generation.is_current()
    }

    /// Gives `file`, which is this draft's, a temporary name if it has none yet.
    pub fn link_temporary_name(&mut self, file: &PosixFile) -> Result<()> {
        if self.temporary.is_none() {
            let link = |name: &Path| {
                let (from, to) = (c_path(&proc_path(file.descriptor()))?, c_path(name)?);
                let (here, follow) = (libc::AT_FDCWD, libc::AT_SYMLINK_FOLLOW);
                let (old, new) = (from.as_ptr(), to.as_ptr());
                // SAFETY: both names are C strings.
                retry_on_eintr(|| unsafe { libc::linkat(here, old, here, new, follow) })
            };
            self.temporary = Some(with_temporary_name(&self.target, link)?.1);
        }
        Ok(())
    }

    /// Gives the draft its real name, without waiting for the disk. Call [`Self::link_temporary_name`] first.
    pub fn rename(&mut self) -> Result<()> {
        let temporary = self.temporary.as_ref().expect("it has been named");
        match self.may_replace {
            true => fs::rename(temporary, &self.target)?,
            false => rename_no_replace(temporary, &self.target)?,
        }
        self.temporary = None;
        Ok(())
    }

    /// Renames the draft only if `is_unchanged` holds for the target, and returns whether it did.
    /// No other conditional writer can replace the target between the check and the rename.
    pub fn rename_if(&mut self, is_unchanged: impl FnOnce(&Path) -> Result<bool>) -> Result<bool> {
        let temporary = self.temporary.take().expect("it has been named");
        conditional_rename::rename_if(&temporary, &self.target, || is_unchanged(&self.target))
    }

    /// Returns the absolute path that the draft will take, with symbolic links resolved.
    pub fn target(&self) -> &Path {
        &self.target
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(temporary) = self.temporary.as_ref().filter(|_| !self.is_inherited()) {
            let _ = fs::remove_file(temporary);
        }
    }
}

/// Closes a file. Its draft or its upload is published if `is_kept`, and is otherwise discarded.
/// If a call on another thread still uses a local file, the descriptor closes when that call ends.
pub(crate) fn close_store(
    store: Arc<Store>,
    draft: Option<Draft>,
    is_kept: bool,
    retry: Retry,
) -> Result<()> {
    if let Some(file) = store.remote() {
        return file.finish(is_kept, retry);
    }
    let mut draft = draft.filter(|_| is_kept);
    let synced = draft.as_mut().map_or(Ok(()), |draft| {
        store
            .require_local()
            .and_then(|file| draft.link_temporary_name(file).and_then(|()| file.sync()))
    });
    let closed = match Arc::into_inner(store) {
        Some(Store::Local(file)) => file.close(),
        _ => Ok(()),
    };
    synced.and(closed)?;
    draft.map_or(Ok(()), |mut draft| draft.rename().and_then(|()| sync_after_rename(&draft.folder)))
}

/// Durably renames a file that other code has written. After a failure, the temporary name stays.
pub(crate) fn publish_path(temporary: &Path, path: &Path) -> Result<()> {
    let (temporary, path) = (&*local_path(temporary), &*local_path(path));
    let publish = || {
        let target = resolve_for_writing(path)?;
        let inherited = ownership_of_replaced(&target, OpenMode::REPLACE)?;
        let folder = open_folder(&target)?;
        if !fs::symlink_metadata(temporary)?.is_file() {
            return Err(Error::invalid("the temporary path is not a regular file"));
        }
        let file = File::open(temporary)?;
        inherited.inspect(|old| old.give_to(&file));
        file.sync_all()?;
        let remedy = "write it in the same folder";
        fs::rename(temporary, &target).map_err(|error| match Error::from(error) {
            error if error.is_errno(libc::EXDEV) => error.with_remedy(remedy),
            error => error,
        })?;
        sync_after_rename(&folder)
    };
    let (temporary, path) = (temporary.display(), path.display());
    publish().map_err(|error| error.during(format!("publish \"{temporary}\" as \"{path}\"")))
}

/// Returns the absolute path of the file that writing to `path` would change or create.
pub(crate) fn resolve_for_writing(path: &Path) -> Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let name =
            path.file_name().filter(|name| path.as_os_str().as_bytes().ends_with(name.as_bytes()));
        let name = name.ok_or_else(|| Error::invalid("the path does not end in a file's name"))?;
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new(".")).canonicalize()?;
        match fs::read_link(&path) {
            Ok(link) => path = folder.join(link),
            Err(_) => return Ok(folder.join(name)),
        }
    }
    Err(Error::from_errno(libc::ELOOP))
}

/// Returns the ownership of `target`, if it exists. Refuses what `fopen` would, and special files.
fn ownership_of_replaced(target: &Path, mode: OpenMode) -> Result<Option<Ownership>> {
    let old = match fs::metadata(target) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        outcome => outcome?,
    };
    if mode.is_exclusive() {
        return Err(Error::from_errno(libc::EEXIST));
    }
    if !old.is_file() {
        return Err(Error::invalid("it is not a regular file, and so is not replaced"));
    }
    let name = c_path(target)?;
    // SAFETY: `name` is a C string.
    match unsafe { libc::faccessat(libc::AT_FDCWD, name.as_ptr(), libc::W_OK, libc::AT_EACCESS) } {
        0 => Ownership::of(target, &old).map(Some),
        _ => Err(io::Error::last_os_error().into()),
    }
}

/// Calls `create` with random names beside `target` until one is free.
fn with_temporary_name<T>(
    target: &Path,
    create: impl Fn(&Path) -> Result<T>,
) -> Result<(T, PathBuf)> {
    loop {
        let name = temporary_name(target);
        match create(&name) {
            Err(taken) if taken.is_errno(libc::EEXIST) => {}
            outcome => return Ok((outcome?, name)),
        }
    }
}

fn temporary_name(target: &Path) -> PathBuf {
    // A name has at most 255 bytes.
    const MAX_STEM: usize = 100;
    let name = target.file_name().map(OsStr::to_string_lossy).unwrap_or_default();
    let name: String =
        name.char_indices().take_while(|(at, _)| *at < MAX_STEM).map(|(_, c)| c).collect();
    target.with_file_name(format!(".{name}.{:016x}.kvikio-draft", unique_number()))
}

fn open_folder(target: &Path) -> Result<File> {
    let folder = target.parent().expect("the path is absolute");
    File::open(folder).map_err(|error| {
        Error::from(error).during(format!("open its folder {}, to sync that", folder.display()))
    })
}

fn sync_names(folder: &File) -> Result<()> {
    match folder.sync_all().map_err(Error::from) {
        // Some file systems cannot sync a folder, and need not.
        Err(error) if !error.is_errno(libc::EINVAL) => Err(error),
        _ => Ok(()),
    }
}

/// Creates a folder and its parents, unless it exists.
pub(crate) fn create_folders(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder).or_else(|error| {
        // The call reports a failure to look at an existing folder as "File exists".
        let is_there = error.kind() == io::ErrorKind::AlreadyExists && folder.metadata()?.is_dir();
        if is_there { Ok(()) } else { Err(error) }
    })
}

/// Makes the names in a folder durable.
pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    sync_names(&File::open(folder)?)
}

fn sync_after_rename(folder: &File) -> Result<()> {
    sync_names(folder).map_err(|error| {
        error.during("the new file is in place, but its folder could not be synced")
    })
}

fn rename_no_replace(from: &Path, to: &Path) -> Result<()> {
    let (from_name, to_name, here) = (c_path(from)?, c_path(to)?, libc::AT_FDCWD);
    let (old, new, flag) = (from_name.as_ptr(), to_name.as_ptr(), libc::RENAME_NOREPLACE);
    // SAFETY: both names are C strings.
    if unsafe { libc::syscall(libc::SYS_renameat2, here, old, here, new, flag) } != 0 {
        // NFS and Lustre lack the flag. A link fails for the same reasons, and is as atomic.
        fs::hard_link(from, to)?;
        let _ = fs::remove_file(from);
    }
    Ok(())
}
