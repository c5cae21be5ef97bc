//! A file or an object that takes the place of the old one in one step, or not at all.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use super::place::{Identity, Place, Stamp, unless_absent};
use crate::error::{Cause, Error, Kind, Native, Result};
use crate::process::unique_number;
use crate::storage::{Draft, OpenMode, Store, stop_other_writer};

/// What a replacement expects to replace.
#[derive(Clone, Copy)]
pub enum Base<'a> {
    Anything,
    Nothing,
    /// The version that this store has read.
    Version(&'a Store),
}

pub struct Replacement<'a> {
    base: Base<'a>,
    store: Option<Store>,
    draft: Option<(Draft, Identity)>,
    waiting: Vec<u8>,
    written: u64,
    holds_all: bool,
}

fn identity_of(store: &Store) -> Result<Identity> {
    Ok(Identity::of(&store.require_local()?.file().metadata()?))
}

/// Whether a failure to replace means that another writer has been faster.
fn is_conflict(error: &Error) -> bool {
    error.is_errno(libc::EEXIST) || matches!(error.native, Native::Http(409 | 412))
}

/// The attempts of one writer to change one file that others may be changing too.
#[derive(Default)]
pub struct Attempts {
    last_base: Option<Stamp>,
    /// How often that has been refused, although nothing had replaced it.
    repeats: u32,
}

impl Attempts {
    /// `replace` gives what [`Replacement::publish`] does. False if the writer is to start again.
    pub fn run(&mut self, base: Base, replace: impl FnOnce() -> Result<bool>) -> Result<bool> {
        const MOST_REPEATS: u32 = 10;
        let refusal = match replace() {
            Ok(false) => Error::new(Kind::Io, "it cannot be told from the file that was read"),
            // An object that has been replaced can no longer be read.
            Err(error)
                if is_conflict(&error)
                    || (error.cause == Cause::Changed
                        && matches!(base, Base::Version(Store::Remote(_)))) =>
            {
                error
            }
            ended => return ended,
        };
        let stamp = if let Base::Version(old) = base { Some(Stamp::of(old)?) } else { None };
        self.repeats = if std::mem::replace(&mut self.last_base, stamp) == self.last_base {
            self.repeats + 1
        } else {
            0
        };
        if self.repeats > MOST_REPEATS {
            return Err(refusal);
        }
        std::thread::sleep(Duration::from_micros(unique_number() % (200 << self.repeats)));
        Ok(false)
    }
}

impl<'a> Replacement<'a> {
    const WORTH_A_CALL: usize = 1 << 20;

    pub fn begin(place: &Place, base: Base<'a>) -> Result<Self> {
        let (store, draft) = match place.folder().local() {
            Some(folder) => {
                let begin = || {
                    place.draft(if matches!(base, Base::Nothing) {
                        OpenMode::REPLACE.exclusive()
                    } else {
                        OpenMode::REPLACE
                    })
                };
                let make_folder = || {
                    std::fs::create_dir_all(folder).map_err(Error::from).map_err(|error| {
                        if is_conflict(&error) { Error::from_errno(libc::ENOTDIR) } else { error }
                    })
                };
                let (file, draft) = unless_absent(begin())?
                    .map_or_else(|| make_folder().and_then(|()| begin()), Ok)?;
                let store = Store::Local(file);
                let identity = identity_of(&store)?;
                (store, Some((draft, identity)))
            }
            None => (place.open(OpenMode::REPLACE)?, None),
        };
        match (store.remote(), base) {
            (Some(upload), Base::Nothing) => upload.replace_only(None)?,
            (Some(upload), Base::Version(old)) => upload.replace_only(old.remote())?,
            _ => {}
        }
        Ok(Self {
            base,
            store: Some(store),
            draft,
            waiting: Vec::new(),
            written: 0,
            holds_all: false,
        })
    }

    /// Replaces a small file, and gives what [`Self::publish`] does.
    pub fn write(place: &Place, base: Base<'a>, bytes: &[u8]) -> Result<bool> {
        let mut new = Self::begin(place, base)?;
        new.append(bytes).and_then(|()| new.seal()).and_then(|()| new.publish())
    }

    fn store(&self) -> &Store {
        self.store.as_ref().expect("it is not sealed")
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if self.holds_all || self.waiting.len() + bytes.len() < Self::WORTH_A_CALL {
            let lack = |_| Error::new(Kind::OutOfMemory, "there is no memory for the whole object");
            self.waiting.try_reserve(bytes.len()).map_err(lack)?;
            self.waiting.extend_from_slice(bytes);
            return Ok(());
        }
        self.flush()?;
        self.store().write_all(self.written, bytes)?;
        self.written += bytes.len() as u64;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.store().write_all(self.written, &self.waiting)?;
        self.written += std::mem::take(&mut self.waiting).len() as u64;
        Ok(())
    }

    /// Leaves room at the start, for [`Self::set_head`]. An upload then waits in memory.
    pub fn reserve_head(&mut self, size: usize) -> Result<()> {
        self.holds_all = self.draft.is_none();
        self.append(&vec![0; size])
    }

    pub fn set_head(&mut self, head: &[u8]) -> Result<()> {
        if self.written > 0 {
            return self.store().write_all(0, head);
        }
        self.waiting[..head.len()].copy_from_slice(head);
        Ok(())
    }

    /// Does all that comes before the one step.
    pub fn seal(&mut self) -> Result<()> {
        self.flush()?;
        let Some((draft, Store::Local(file))) =
            self.draft.as_mut().and_then(|(draft, _)| Some((draft, self.store.take()?)))
        else {
            return Ok(());
        };
        draft.name(&file).and(file.close())
    }

    /// Follows [`Self::seal`]. It does not wait for the disk. It gives false or an error if
    /// another writer has been in the way, and [`Attempts`] tells those errors from others.
    pub fn publish(mut self) -> Result<bool> {
        let Some((draft, own)) = &mut self.draft else {
            return self
                .store
                .take()
                .as_ref()
                .and_then(Store::remote)
                .map_or(Ok(()), |upload| upload.finish(true, None))
                .map(|()| true);
        };
        // Only an open makes NFS ask its server.
        let is_at = |path: &Path, identity| {
            Ok(unless_absent(
                File::open(path).and_then(|file| file.metadata()).map_err(Error::from),
            )?
            .is_some_and(|found| Identity::of(&found) == identity))
        };
        match self.base {
            Base::Nothing => draft.rename().map(|()| true),
            Base::Version(old) => draft.rename_if(|target| is_at(target, identity_of(old)?)),
            // One that has kept a part of the old file may have published since.
            Base::Anything => draft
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
