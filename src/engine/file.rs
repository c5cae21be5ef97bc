//! An open file, as callers see it.

use std::os::fd::RawFd;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::checks::{check_access, check_range, require_writable};
use super::context::Context;
use super::future::Future;
use super::handle::OpenHandle;
use super::job::start_job;
use super::options::FileOptions;
use super::request::RequestTracker;
use crate::config::{CompatMode, local_path};
use crate::cuda::CudaContext;
use crate::error::{Error, Kind, Result};
use crate::storage::remote::{Endpoint, RemoteFile, as_url, display_path};
use crate::storage::{DeviceRoute, Direction, Draft, PosixFile, Storage, Store, close_store};
use crate::sync::lock;

/// An open local or remote file. Any thread may use or close it at any time.
pub struct File {
    pub(super) context: Arc<Context>,
    handle: OpenHandle<Store>,
    /// The unpublished contents of an atomic file.
    draft: Mutex<Option<Draft>>,
    is_atomic: bool,
}

impl File {
    /// Opens a path or a URL, with a mode as for `fopen`.
    pub fn open(path: &Path, mode: &str, options: &FileOptions) -> Result<Self> {
        let open_locally = |compat_mode| {
            let (mode, permissions) = (options.mode(mode)?, options.permissions());
            options.remote.check_local()?;
            Draft::open_if(options.is_atomic, &local_path(path), mode, permissions, compat_mode)
        };
        let opened = match as_url(path) {
            Some(url) => Self::remote(url, mode, options),
            None => Self::local(options, open_locally),
        };
        opened.map_err(|error| error.during(format!("open \"{}\"", display_path(path))))
    }

    /// Makes a file from a descriptor that the caller has opened.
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
        let name = storage.name().to_owned();
        let handle = OpenHandle::new(name, storage, "the file is closed, or published");
        let file = Self { context, handle, draft: Mutex::new(draft), is_atomic: options.is_atomic };
        if awaits_close {
            file.tracker().set_awaits_close(true);
        }
        file
    }

    /// Returns the name that messages use.
    pub fn name(&self) -> &str {
        self.handle.name()
    }

    /// Returns the open storage, or fails if the file is closed.
    pub(super) fn storage(&self) -> Result<Arc<Store>> {
        self.handle.get()
    }

    /// Returns the tracker of the file's requests.
    pub(super) fn tracker(&self) -> &Arc<RequestTracker> {
        self.handle.tracker()
    }

    /// Runs `action` on the open storage, and adds the verb and the file's name to a failure.
    fn with_storage<T>(&self, verb: &str, action: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        let outcome = self.storage().and_then(|storage| action(&storage));
        outcome.map_err(|error| error.during(format!("{verb} {}", self.name())))
    }

    fn with_local<T>(&self, verb: &str, action: impl FnOnce(&PosixFile) -> Result<T>) -> Result<T> {
        self.with_storage(verb, |storage| action(storage.require_local()?))
    }

    /// Returns the file's length in bytes.
    pub fn size(&self) -> Result<u64> {
        self.with_storage("get the size of", |storage| storage.size())
    }

    /// Returns the kind of server that has the file.
    pub fn endpoint(&self) -> Result<Endpoint> {
        self.with_storage("get the endpoint of", |storage| Ok(storage.endpoint()))
    }

    /// Returns a local file's descriptor, or its `O_DIRECT` one if `direct`.
    pub fn descriptor(&self, direct: bool) -> Result<RawFd> {
        self.with_local("get a descriptor of", |file| {
            if direct { file.direct_descriptor() } else { Ok(file.descriptor()) }
        })
    }

    /// Shows `inspect` how the file reaches device memory. The route stays until the close.
    pub fn route<T>(&self, inspect: impl FnOnce(&DeviceRoute) -> T) -> Result<T> {
        self.with_storage("get the route of", |storage| Ok(inspect(storage.device_route())))
    }

    /// Maps a range into memory, and returns the address of `offset`. A `size` of 0 means the rest.
    pub fn map(&self, offset: u64, size: usize, populates: bool) -> Result<usize> {
        self.with_local("map", |storage| {
            check_access(Direction::Read, storage.mode())?;
            let length = storage.size()?;
            let end = if size == 0 { length } else { offset.saturating_add(size as u64) };
            if offset >= end || end > length {
                let problem = format!("the range is empty, or ends past the file's {length} bytes");
                return Err(Error::invalid(problem));
            }
            Ok(storage.map(offset..end, populates)?.address_of(offset))
        })
    }

    /// Registers the file's mapping, if there is one, so that a device can copy from it.
    pub fn register_mapping(&self, context: CudaContext) -> Result<()> {
        self.with_local("map", |storage| {
            storage.mapping().map_or(Ok(()), |mapping| mapping.register(storage.file(), context))
        })
    }

    /// Sets the file's length, after the requests submitted so far.
    pub fn truncate(&self, size: u64) -> Result<()> {
        self.with_local("truncate", |storage| {
            check_range(0, size)?;
            require_writable(storage.mode())?;
            self.tracker().drain();
            storage.truncate(size)
        })
        .inspect_err(|error| self.note_refusal(Direction::Write, error))
    }

    /// Reserves disk space for the file's first `size` bytes.
    pub fn preallocate(&self, size: u64) -> Result<()> {
        self.with_local("preallocate", |storage| {
            check_range(0, size)?;
            require_writable(storage.mode())?;
            if size == 0 { Ok(()) } else { storage.preallocate(size) }
        })
    }

    /// Makes the writes submitted so far durable, or fails.
    pub fn sync(&self) -> Result<()> {
        self.handle.sync(Store::sync)
    }

    /// Starts what [`Self::sync`] does.
    pub(crate) fn start_sync(&self) -> Result<Future> {
        self.handle.start_sync(&self.context, Store::sync)
    }

    /// Returns whether the file is atomic and not yet published.
    pub(super) fn is_draft(&self) -> bool {
        lock(&self.draft).is_some()
    }

    /// Notes a call that has failed without a request. A refused write blocks publishing, unless that has begun.
    pub fn note_refusal(&self, direction: Direction, error: &Error) {
        if direction == Direction::Write && self.storage().is_ok() {
            self.tracker().note_loss(error);
        }
    }

    /// Closes the handle with `take`, and returns what is left to do once its requests have ended.
    fn begin_publishing(
        &self,
        take: fn(&OpenHandle<Store>) -> Option<Arc<Store>>,
    ) -> Result<impl FnOnce() -> Result<()> + use<>> {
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
        let storage = take(&self.handle).ok_or_else(|| self.handle.closed_error())?;
        let tracker = self.tracker().clone();
        Ok(move || {
            // Each of these failures is also a loss, which the next line reports.
            let _ = tracker.take_failures();
            let whole = check_no_write_failed(&tracker);
            whole.clone().and(close_store(storage, draft, whole.is_ok(), None))
        })
    }

    /// Gives an atomic file its name. The file takes no more requests, whatever the result.
    pub fn publish(&self) -> Result<()> {
        let published = self.begin_publishing(OpenHandle::take).and_then(|finish| finish());
        published.map_err(|error| error.during(format!("publish {}", self.name())))
    }

    /// Starts what [`Self::publish`] does.
    pub(crate) fn start_publish(&self) -> Result<Future> {
        let started = self.begin_publishing(OpenHandle::take_at_once);
        let started =
            started.and_then(|finish| start_job(&self.context, self.tracker(), "publish", finish));
        started.map_err(|error| error.during(format!("publish {}", self.name())))
    }

    /// Waits for the file's requests and their callbacks. The file is closed whatever the result.
    pub fn close(&self) -> Result<()> {
        let (storage, written) = (self.handle.take(), self.handle.take_failures());
        let Some(storage) = storage else { return written };
        let is_upload = storage.remote().is_some_and(RemoteFile::is_own_upload);
        let whole = if is_upload { check_no_write_failed(self.tracker()) } else { Ok(()) };
        let is_wanted = is_upload && whole.is_ok() && !self.is_atomic;
        let mut closed = whole.and(written).and(close_store(storage, None, is_wanted, None));
        let has_draft = lock(&self.draft).take().is_some_and(|draft| !draft.is_inherited());
        if has_draft || (is_upload && self.is_atomic) {
            let problem = "it was not published, so what was written is discarded";
            let discarded = Error::new(Kind::Cancelled, problem);
            closed = closed.and(Err(discarded.with_remedy("call kvikio_file_publish to keep it")));
        }
        closed.map_err(|error| error.during(format!("close {}", self.name())))
    }
}

fn check_no_write_failed(tracker: &RequestTracker) -> Result<()> {
    tracker.first_loss().map_or(Ok(()), |loss| {
        Err(loss.during("the old file stays, since the new one is not whole"))
    })
}

impl Drop for File {
    fn drop(&mut self) {
        // The context must outlive the requests. A failure is in the log already.
        let _ = self.close();
    }
}
