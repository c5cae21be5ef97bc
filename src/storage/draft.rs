//! A file that is written under a temporary name, and then takes its real one in a single step.

use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::posix::{c_path, path_of, retrying};
use super::remote::RetryControl;
use super::{OpenMode, Ownership, PosixFile, Store, publishing};
use crate::config::{CompatMode, expand_home};
use crate::cuda::gds;
use crate::error::{Error, Result};
use crate::process::{Generation, unique_number};

/// Where the file system allows, it gets its temporary name only when it is whole, so that a killed
/// process leaves nothing behind. Dropping it removes the temporary file, unless that is published or is a parent process's.
pub struct Draft {
    temporary: Option<PathBuf>,
    target: PathBuf,
    /// Opened first, so that nothing that has been written is lost for the lack of it.
    folder: File,
    may_replace: bool,
    born_in: Generation,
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
        match is_atomic {
            true => Self::begin(path, mode, permissions, compat)
                .map(|(file, draft)| (file, Some(draft))),
            false => Ok((PosixFile::open(path, mode, permissions, compat)?, None)),
        }
    }

    pub fn begin(
        path: &Path,
        mode: OpenMode,
        permissions: u32,
        compat: CompatMode,
    ) -> Result<(PosixFile, Self)> {
        let target = resolve_for_writing(path)?;
        let inherited = ownership_of_replaced(&target, mode)?;
        let folder = folder_of(&target)?;
        let permissions = if inherited.is_some() { 0o600 } else { permissions };
        // cuFile looks a file up by its name.
        let may_be_nameless =
            compat == CompatMode::On || (compat == CompatMode::Auto && gds::mechanism().is_err());
        let nameless = may_be_nameless.then(|| {
            PosixFile::open(&target.with_file_name(""), mode.nameless(), permissions, compat).ok()
        });
        let (file, temporary) =
            match nameless.flatten().filter(|file| path_of(file.descriptor()).exists()) {
                Some(file) => (file, None),
                None => {
                    let open =
                        |name: &Path| PosixFile::open(name, mode.exclusive(), permissions, compat);
                    with_temporary_name(&target, open).map(|(file, name)| (file, Some(name)))?
                }
            };
        inherited.inspect(|old| old.give_to(file.file()));
        let (may_replace, born_in) = (!mode.is_exclusive(), Generation::current());
        Ok((file.named(path), Self { temporary, target, folder, may_replace, born_in }))
    }

    pub fn is_inherited(&self) -> bool {
        !self.born_in.is_current()
    }

    /// Gives `file`, which is this draft's, a temporary name if it has none yet.
    pub fn name(&mut self, file: &PosixFile) -> Result<()> {
        if self.temporary.is_none() {
            let link = |name: &Path| {
                let (old, new) = (c_path(&path_of(file.descriptor()))?, c_path(name)?);
                let (here, follow) = (libc::AT_FDCWD, libc::AT_SYMLINK_FOLLOW);
                // SAFETY: both names are C strings.
                retrying(|| unsafe { libc::linkat(here, old.as_ptr(), here, new.as_ptr(), follow) }
                    as isize)
            };
            self.temporary = Some(with_temporary_name(&self.target, link)?.1);
        }
        Ok(())
    }

    /// Gives the draft its real name, without waiting for the disk. [`Self::name`] comes first.
    pub fn rename(&mut self) -> Result<()> {
        let temporary = self.temporary.as_ref().expect("it has been named");
        match self.may_replace {
            true => fs::rename(temporary, &self.target)?,
            false => rename_to_new(temporary, &self.target)?,
        }
        self.temporary = None;
        Ok(())
    }

    /// The same, if `is_unchanged` says so of the target while no other such writer can replace it.
    pub fn rename_if(&mut self, is_unchanged: impl FnOnce(&Path) -> Result<bool>) -> Result<bool> {
        let temporary = self.temporary.take().expect("it has been named");
        publishing::rename_if(&temporary, &self.target, || is_unchanged(&self.target))
    }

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
pub fn close_store(
    store: Arc<Store>,
    draft: Option<Draft>,
    is_kept: bool,
    retry: Option<&RetryControl>,
) -> Result<()> {
    if let Some(file) = store.remote() {
        return file.finish(is_kept, retry);
    }
    let mut draft = draft.filter(|_| is_kept);
    let synced = draft.as_mut().map_or(Ok(()), |draft| {
        store.require_local().and_then(|file| draft.name(file).and_then(|()| file.sync()))
    });
    let closed = match Arc::into_inner(store) {
        Some(Store::Local(file)) => file.close(),
        _ => Ok(()),
    };
    synced.and(closed)?;
    draft.map_or(Ok(()), |mut draft| draft.rename().and_then(|()| sync_after_rename(&draft.folder)))
}

/// Publishes a file that others have written. After a failure it keeps its temporary name.
pub fn publish_path(temporary: &Path, path: &Path) -> Result<()> {
    let (temporary, path) = (&*expand_home(temporary), &*expand_home(path));
    let publish = || {
        let target = resolve_for_writing(path)?;
        let (inherited, folder) =
            (ownership_of_replaced(&target, OpenMode::REPLACE)?, folder_of(&target)?);
        if !fs::symlink_metadata(temporary)?.is_file() {
            return Err(Error::invalid("the temporary path is not a regular file"));
        }
        let file = File::open(temporary)?;
        inherited.inspect(|old| old.give_to(&file));
        file.sync_all()?;
        fs::rename(temporary, &target).map_err(|error| match Error::from(error) {
            far if far.is_errno(libc::EXDEV) => far.with_remedy("write it in the same folder"),
            error => error,
        })?;
        sync_after_rename(&folder)
    };
    let (temporary, path) = (temporary.display(), path.display());
    publish().map_err(|error| error.during(format!("publish \"{temporary}\" as \"{path}\"")))
}

/// The absolute name of the file that writing to `path` would change or create.
pub fn resolve_for_writing(path: &Path) -> Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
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

/// Refuses to replace what `fopen` could not, and what is not an ordinary file.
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

/// Gives `create` names until one is free.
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
    const KEPT: usize = 100;
    let name = target.file_name().map(OsStr::to_string_lossy).unwrap_or_default();
    let name: String =
        name.char_indices().take_while(|(at, _)| *at < KEPT).map(|(_, c)| c).collect();
    target.with_file_name(format!(".{name}.{:016x}.kvikio-draft", unique_number()))
}

fn folder_of(target: &Path) -> Result<File> {
    let folder = target.parent().expect("the path is absolute");
    File::open(folder).map_err(|error| {
        Error::from(error).during(format!("open its folder {}, to sync that", folder.display()))
    })
}

fn sync_after_rename(folder: &File) -> Result<()> {
    match folder.sync_all().map_err(Error::from) {
        // Some file systems cannot sync a folder, and need not.
        Err(error) if !error.is_errno(libc::EINVAL) => {
            Err(error.during("the new file is in place, but its folder could not be synced"))
        }
        _ => Ok(()),
    }
}

fn rename_to_new(from: &Path, to: &Path) -> Result<()> {
    let names: [CString; 2] = [c_path(from)?, c_path(to)?];
    let (here, [old, new]) = (libc::AT_FDCWD, names.each_ref().map(|name| name.as_ptr()));
    // SAFETY: both names are C strings.
    if unsafe { libc::syscall(libc::SYS_renameat2, here, old, here, new, libc::RENAME_NOREPLACE) }
        != 0
    {
        // NFS and Lustre lack the flag. A link fails for the same reasons, and is as atomic.
        fs::hard_link(from, to)?;
        let _ = fs::remove_file(from);
    }
    Ok(())
}
