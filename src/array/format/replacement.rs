//! Replacing a file or an object atomically, and retrying when another writer is faster.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use super::path::{FileId, FileVersion, StorePath, unless_absent};
use crate::error::{Cause, Error, Kind, Native, Result};
use crate::process::unique_number;
use crate::storage::{Draft, OpenMode, Store, create_folders, stop_other_writer};

/// What a replacement expects to find at its path.
#[derive(Clone, Copy)]
pub(crate) enum Expected<'a> {
    Anything,
    Nothing,
    /// The version that this store has read.
    Version(&'a Store),
}

/// A new file or upload, which [`Self::publish`] puts in place of the old one.
pub(crate) struct Replacement<'a> {
    base: Expected<'a>,
    store: Option<Store>,
    draft: Option<(Draft, FileId)>,
    /// Bytes that have been appended and not written yet.
    pending: Vec<u8>,
    written: u64,
    /// Whether all bytes stay in memory until the end, because an upload's head is written last.
    holds_all: bool,
}

/// Whether a failure to replace means that another writer has been faster.
fn is_conflict(error: &Error) -> bool {
    error.is_errno(libc::EEXIST) || matches!(error.native, Native::Http(409 | 412))
}

/// The retries of one writer to change a file that other writers may be changing too.
#[derive(Default)]
pub(crate) struct Retries {
    last_base: Option<FileVersion>,
    /// How often a replacement of `last_base` has been refused, although that version is still
    /// there.
    repeats: u32,
}

impl Retries {
    /// Runs `replace`, which returns the result of [`Replacement::publish`]. After a conflict,
    /// sleeps briefly and returns false, and the writer must start again.
    pub fn run(&mut self, base: Expected, replace: impl FnOnce() -> Result<bool>) -> Result<bool> {
        const MAX_REPEATS: u32 = 10;
        // A remote object that has been replaced can no longer be read.
        let is_remote = matches!(base, Expected::Version(Store::Remote(_)));
        let refusal = match replace() {
            Ok(false) => Error::new(
                Kind::Io,
                "replacing it keeps failing, although no other writer has changed it",
            ),
            Err(error) if is_conflict(&error) || (is_remote && error.cause == Cause::Changed) => {
                error
            }
            ended => return ended,
        };
        let version =
            if let Expected::Version(old) = base { Some(FileVersion::of(old)?) } else { None };
        let is_same = std::mem::replace(&mut self.last_base, version) == self.last_base;
        self.repeats = if is_same { self.repeats + 1 } else { 0 };
        if self.repeats > MAX_REPEATS {
            return Err(refusal);
        }
        std::thread::sleep(Duration::from_micros(unique_number() % (200 << self.repeats)));
        Ok(false)
    }
}

impl<'a> Replacement<'a> {
    const MIN_WRITE: usize = 1 << 20;

    /// Starts the new file, and creates its folder if that is missing.
    pub fn begin(path: &StorePath, base: Expected<'a>) -> Result<Self> {
        let (store, draft) = match path.folder().local() {
            Some(folder) => {
                let mode = OpenMode::REPLACE;
                let mode = if matches!(base, Expected::Nothing) { mode.exclusive() } else { mode };
                let begin = || path.draft(mode);
                let make_folder = || {
                    create_folders(folder).map_err(Error::from).map_err(|error| {
                        if is_conflict(&error) { Error::from_errno(libc::ENOTDIR) } else { error }
                    })
                };
                let (file, draft) = unless_absent(begin())?
                    .map_or_else(|| make_folder().and_then(|()| begin()), Ok)?;
                let store = Store::Local(file);
                let identity = FileId::of_store(&store)?;
                (store, Some((draft, identity)))
            }
            None => (path.open(OpenMode::REPLACE)?, None),
        };
        match (store.remote(), base) {
            (Some(upload), Expected::Nothing) => upload.set_write_condition(None)?,
            (Some(upload), Expected::Version(old)) => upload.set_write_condition(old.remote())?,
            _ => {}
        }
        let store = Some(store);
        Ok(Self { base, store, draft, pending: Vec::new(), written: 0, holds_all: false })
    }

    /// Replaces a small file, and returns the result of [`Self::publish`].
    pub fn write(path: &StorePath, base: Expected<'a>, bytes: &[u8]) -> Result<bool> {
        let mut new = Self::begin(path, base)?;
        new.append(bytes).and_then(|()| new.seal()).and_then(|()| new.publish())
    }

    /// Does the same, but a power cut leaves the old file or the new one, and never an empty one.
    pub fn write_synced(path: &StorePath, base: Expected<'a>, bytes: &[u8]) -> Result<bool> {
        let mut new = Self::begin(path, base)?;
        new.append(bytes)?;
        path.local().map(|_| new.flush().and_then(|()| new.store().sync())).transpose()?;
        new.seal().and_then(|()| new.publish())
    }

    fn store(&self) -> &Store {
        self.store.as_ref().expect("the store is not used after `seal`")
    }

    /// Adds bytes at the end. Small pieces are collected into larger writes.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if self.holds_all || self.pending.len() + bytes.len() < Self::MIN_WRITE {
            let lack = |_| Error::new(Kind::OutOfMemory, "there is no memory for the whole object");
            self.pending.try_reserve(bytes.len()).map_err(lack)?;
            self.pending.extend_from_slice(bytes);
            return Ok(());
        }
        self.flush()?;
        self.store().write_all(self.written, bytes)?;
        self.written += bytes.len() as u64;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.store().write_all(self.written, &self.pending)?;
        self.written += std::mem::take(&mut self.pending).len() as u64;
        Ok(())
    }

    /// Leaves room at the start for [`Self::set_head`]. An upload is then held in memory.
    pub fn reserve_head(&mut self, size: usize) -> Result<()> {
        self.holds_all = self.draft.is_none();
        self.append(&vec![0; size])
    }

    /// Fills the room that [`Self::reserve_head`] has left.
    pub fn set_head(&mut self, head: &[u8]) -> Result<()> {
        if self.written > 0 {
            return self.store().write_all(0, head);
        }
        self.pending[..head.len()].copy_from_slice(head);
        Ok(())
    }

    /// Writes the remaining bytes, and gives a local file its temporary name.
    pub fn seal(&mut self) -> Result<()> {
        self.flush()?;
        let Some((draft, _)) = &mut self.draft else { return Ok(()) };
        let Some(Store::Local(file)) = self.store.take() else { return Ok(()) };
        draft.link_temporary_name(&file).and(file.close())
    }

    /// Puts the sealed file in place, without waiting for the disk. A conflict with another writer
    /// gives false, or an error that [`Retries`] recognizes.
    pub fn publish(mut self) -> Result<bool> {
        let Some((draft, own)) = &mut self.draft else {
            let Some(Store::Remote(upload)) = self.store.take() else { return Ok(true) };
            return upload.finish(true, None).map(|()| true);
        };
        // Only an open makes NFS ask its server.
        let is_at = |path: &Path, identity| {
            let found = File::open(path).and_then(|file| file.metadata()).map_err(Error::from);
            Ok(unless_absent(found)?.is_some_and(|found| FileId::of(&found) == identity))
        };
        match self.base {
            Expected::Nothing => draft.rename().map(|()| true),
            Expected::Version(old) => {
                draft.rename_if(|target| is_at(target, FileId::of_store(old)?))
            }
            // A writer that has kept a part of the old file may have published since.
            Expected::Anything => draft
                .rename()
                .and_then(|()| stop_other_writer(draft.target()))
                .and_then(|()| is_at(draft.target(), *own)),
        }
    }
}

impl Drop for Replacement<'_> {
    fn drop(&mut self) {
        // This aborts an upload.
        let _ = self.store.as_ref().and_then(Store::remote).map(|file| file.finish(false, None));
    }
}
