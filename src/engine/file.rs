//! An open file, as callers see it.

use std::os::fd::RawFd;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::checks::{check_access, check_range, require_writable};
use super::context::Context;
use super::handle::OpenHandle;
use super::options::FileOptions;
use super::request::tracker::RequestTracker;
use crate::config::{CompatMode, expand_home};
use crate::cuda::CudaContext;
use crate::error::{Error, Kind, Result};
use crate::storage::remote::{Endpoint, RemoteFile, as_url, display_path};
use crate::storage::{DeviceRoute, Direction, Draft, PosixFile, Storage, Store, close_store};
use crate::sync::lock;

pub struct File {
    pub(super) context: Arc<Context>,
    handle: OpenHandle<Store>,
    /// For an atomic file that is not published yet.
    draft: Mutex<Option<Draft>>,
    is_atomic: bool,
}

impl File {
    pub fn open(path: &Path, mode: &str, options: &FileOptions) -> Result<Self> {
        let open_locally = |compat_mode| {
            let (mode, permissions) = (options.mode(mode)?, options.permissions());
            options.remote.check_local()?;
            Draft::open_if(options.is_atomic, &expand_home(path), mode, permissions, compat_mode)
        };
        let opened = match as_url(path) {
            Some(url) => Self::remote(url, mode, options),
            None => Self::local(options, open_locally),
        };
        opened.map_err(|error| error.during(format!("open \"{}\"", display_path(path))))
    }

    pub fn from_descriptor(fd: RawFd, options: &FileOptions) -> Result<Self> {
        let open = |compat_mode| match options.is_atomic {
            true => Err(Error::invalid("KVIKIO_OPEN_ATOMIC needs a path")),
            false => Ok((PosixFile::from_descriptor(fd, compat_mode)?, None)),
        };
        Self::local(options, open).map_err(|error| error.during(format!("use descriptor {fd}")))
    }

    fn local(
        options: &FileOptions,
        open: impl FnOnce(CompatMode) -> Result<(PosixFile, Option<Draft>)>,
    ) -> Result<Self> {
        let context = options.context()?;
        let (file, draft) = open(options.compat_mode.unwrap_or(context.settings().compat_mode))?;
        Ok(Self::new(context, Store::Local(file), draft, options))
    }

    fn remote(url: &[u8], mode: &str, options: &FileOptions) -> Result<Self> {
        let context = options.context()?.for_remote_files().clone();
        let file =
            RemoteFile::open(url, options.mode(mode)?, &options.remote, context.retry(), true)?;
        Ok(Self::new(context, Store::Remote(file), None, options))
    }

    fn new(
        context: Arc<Context>,
        storage: Store,
        draft: Option<Draft>,
        options: &FileOptions,
    ) -> Self {
        log::debug!("opened {}", storage.name());
        let awaits_close =
            draft.is_some() || storage.remote().is_some_and(RemoteFile::is_own_upload);
        let file = Self {
            context,
            handle: OpenHandle::new(
                storage.name().to_owned(),
                storage,
                "the file is closed, or published",
            ),
            draft: Mutex::new(draft),
            is_atomic: options.is_atomic,
        };
        if awaits_close {
            file.tracker().set_awaits_close(true);
        }
        file
    }

    pub fn name(&self) -> &str {
        self.handle.name()
    }

    pub(super) fn storage(&self) -> Result<Arc<Store>> {
        self.handle.get()
    }

    pub(super) fn tracker(&self) -> &Arc<RequestTracker> {
        self.handle.tracker()
    }

    fn act<T>(&self, verb: &str, action: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        let outcome = self.storage().and_then(|storage| action(&storage));
        outcome.map_err(|error| error.during(format!("{verb} {}", self.name())))
    }

    fn act_locally<T>(
        &self,
        verb: &str,
        action: impl FnOnce(&PosixFile) -> Result<T>,
    ) -> Result<T> {
        self.act(verb, |storage| action(storage.require_local()?))
    }

    pub fn size(&self) -> Result<u64> {
        self.act("get the size of", |storage| storage.size())
    }

    pub fn endpoint(&self) -> Result<Endpoint> {
        self.act("get the endpoint of", |storage| Ok(storage.endpoint()))
    }

    pub fn descriptor(&self, direct: bool) -> Result<RawFd> {
        self.act_locally("get a descriptor of", |storage| match direct {
            true => storage.direct_descriptor(),
            false => Ok(storage.descriptor()),
        })
    }

    /// Shows `inspect` how the file reaches device memory, which then stays so until it is closed.
    pub fn route<T>(&self, inspect: impl FnOnce(&DeviceRoute) -> T) -> Result<T> {
        self.act("get the route of", |storage| Ok(inspect(storage.device_route())))
    }

    /// Returns the address of `offset`. A `size` of 0 means the rest.
    pub fn map(&self, offset: u64, size: usize, populates: bool) -> Result<usize> {
        self.act_locally("map", |storage| {
            check_access(Direction::Read, storage.mode())?;
            let length = storage.size()?;
            let end = if size == 0 { length } else { offset.saturating_add(size as u64) };
            if offset >= end || end > length {
                return Err(Error::invalid(format!(
                    "the range is empty, or ends past the file's {length} bytes"
                )));
            }
            Ok(storage.map(offset..end, populates)?.address_of(offset))
        })
    }

    pub fn register_mapping(&self, context: CudaContext) -> Result<()> {
        self.act_locally("map", |storage| {
            storage.mapping().map_or(Ok(()), |mapping| mapping.register(storage.file(), context))
        })
    }

    /// Takes effect after the requests submitted so far.
    pub fn truncate(&self, size: u64) -> Result<()> {
        self.act_locally("truncate", |storage| {
            check_range(0, size)?;
            require_writable(storage.mode())?;
            self.tracker().drain();
            storage.truncate(size)
        })
        .inspect_err(|error| self.note_refusal(Direction::Write, error))
    }

    pub fn preallocate(&self, size: u64) -> Result<()> {
        self.act_locally("preallocate", |storage| {
            check_range(0, size)?;
            require_writable(storage.mode())?;
            if size == 0 { Ok(()) } else { storage.preallocate(size) }
        })
    }

    /// Makes the writes submitted so far durable, or fails.
    pub fn sync(&self) -> Result<()> {
        self.handle.sync(Store::sync)
    }

    pub(super) fn is_draft(&self) -> bool {
        lock(&self.draft).is_some()
    }

    /// Notes a call that has failed without a request. If it was to write, the file is not whole.
    pub fn note_refusal(&self, direction: Direction, error: &Error) {
        if direction == Direction::Write {
            self.tracker().note_loss(error);
        }
    }

    fn check_whole(&self) -> Result<()> {
        self.handle.first_loss().map_or(Ok(()), |loss| {
            Err(loss.during("the old file stays, since the new one is not whole"))
        })
    }

    /// Gives an atomic file its name. It takes no more requests, whatever the result.
    pub fn publish(&self) -> Result<()> {
        let publish = || {
            let is_upload =
                self.is_atomic && self.storage().is_ok_and(|storage| storage.remote().is_some());
            let draft = lock(&self.draft).take_if(|draft| !draft.is_inherited());
            if draft.is_none() && !is_upload {
                return Err(Error::invalid(match self.is_atomic {
                    true if self.storage().is_ok() => "this process has only inherited it",
                    true => "that has been tried before",
                    false => "it was not opened with KVIKIO_OPEN_ATOMIC",
                }));
            }
            let storage = self.handle.take().ok_or_else(|| self.handle.closed_error())?;
            // Each of these failures is also a loss, which the next line reports.
            let _ = self.handle.take_failures();
            let whole = self.check_whole();
            whole.clone().and(close_store(storage, draft, whole.is_ok(), None))
        };
        publish().map_err(|error| error.during(format!("publish {}", self.name())))
    }

    /// Waits for the file's requests and their callbacks. The file is closed whatever the result.
    pub fn close(&self) -> Result<()> {
        let Some(storage) = self.handle.take() else { return Ok(()) };
        let written = self.handle.take_failures();
        let is_upload = storage.remote().is_some_and(RemoteFile::is_own_upload);
        let whole = if is_upload { self.check_whole() } else { Ok(()) };
        let is_wanted = is_upload && whole.is_ok() && !self.is_atomic;
        let mut closed = whole.and(written).and(close_store(storage, None, is_wanted, None));
        let has_draft = lock(&self.draft).take().is_some_and(|draft| !draft.is_inherited());
        if has_draft || (is_upload && self.is_atomic) {
            let discarded = Error::new(
                Kind::Cancelled,
                "it was not published, so what was written is discarded",
            );
            closed = closed.and(Err(discarded.with_remedy("call kvikio_file_publish to keep it")));
        }
        closed.map_err(|error| error.during(format!("close {}", self.name())))
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // The context must wait_with_callbacks the requests. A failure is in the log already.
        let _ = self.close();
    }
}
