//! Opening each path of a batch for its first segment, and closing it after its last.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{AcqRel, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::layout::BatchLayout;
use super::results::weight;
use crate::config::{CompatMode, local_path};
use crate::engine::context::Context;
use crate::engine::options::FileOptions;
use crate::error::{Error, Result, try_with_capacity};
use crate::process::PerProcess;
use crate::storage::remote::{RemoteFile, RemoteOptions, RetryControl, as_url};
use crate::storage::{Draft, OpenMode, PosixFile, Store, close_store, resolve_for_writing};
use crate::sync::lock;

/// How a batch's paths are opened.
pub(crate) struct PathOptions {
    pub context: Arc<Context>,
    pub mode: OpenMode,
    permissions: u32,
    pub compat_mode: CompatMode,
    is_atomic: bool,
    remote: RemoteOptions,
    /// The working directory at the call, which relative paths start from.
    folder: PathBuf,
}

impl PathOptions {
    /// Checks the mode and the options, and fills in the defaults.
    pub fn new(mode: &str, options: &FileOptions) -> Result<Self> {
        let (context, mode) = (options.context()?, options.mode(mode)?);
        let compat_mode = options.compat_mode.unwrap_or(context.settings().compat_mode);
        let folder = std::env::current_dir().unwrap_or_default();
        let (permissions, is_atomic) = (options.permissions(), options.is_atomic);
        // The size that the options give cannot be that of every file.
        let remote = RemoteOptions { size: None, ..options.remote.clone() };
        Ok(Self { context, mode, permissions, compat_mode, is_atomic, remote, folder })
    }

    /// Returns a key that is equal for paths to share one open file. An atomic file's path is
    /// resolved, since two drafts of one file would each publish a part.
    pub fn key(&self, path: &Path) -> OsString {
        let target = (self.is_atomic && as_url(path).is_none())
            .then(|| resolve_for_writing(&self.absolute(path)).ok())
            .flatten();
        target.unwrap_or_else(|| path.into()).into()
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        if path.as_os_str().is_empty() { path.into() } else { self.folder.join(local_path(path)) }
    }
}

/// The files of one run of a batch of paths. Each is open only while segments need it.
pub(crate) struct PathFiles {
    names: Arc<[Box<Path>]>,
    options: Arc<PathOptions>,
    compat_mode: CompatMode,
    files: Vec<PathFile>,
    /// The inodes written so far, with their sources, since two paths may name one.
    written: Mutex<HashMap<(u64, u64), u32>>,
}

/// How many files of all batches are open or being opened, and how many have been closed.
#[derive(Default)]
struct DescriptorCounts {
    open: AtomicUsize,
    closed: AtomicUsize,
}

fn descriptors() -> &'static DescriptorCounts {
    static COUNTS: PerProcess<DescriptorCounts> = PerProcess::new();
    COUNTS.get_or_init(DescriptorCounts::default)
}

/// One path's file, which the first segment to need it opens.
#[derive(Default)]
struct PathFile {
    /// The weight of the segments that still need the file.
    users: AtomicU64,
    opened: Mutex<Option<Box<Result<Opened>>>>,
}

struct Opened {
    storage: Arc<Store>,
    draft: Option<Draft>,
}

impl PathFiles {
    /// Counts the segments that need each file, and opens none yet.
    pub fn new(
        layout: &BatchLayout,
        options: Arc<PathOptions>,
        may_use_cufile: bool,
    ) -> Result<Self> {
        let mut files = try_with_capacity(layout.names.len())?;
        files.resize_with(layout.names.len(), PathFile::default);
        for item in &layout.items {
            *files[item.source as usize].users.get_mut() += weight(item.piece.size);
        }
        let compat_mode = if may_use_cufile { options.compat_mode } else { CompatMode::On };
        let names = layout.names.clone();
        Ok(Self { names, options, compat_mode, files, written: Mutex::default() })
    }

    /// Returns a path's file. Only the first call opens it, and later ones repeat a failure.
    pub fn open(&self, source: u32) -> Result<Arc<Store>> {
        let mut opened = lock(&self.files[source as usize].opened);
        let opened = opened.get_or_insert_with(|| Box::new(self.open_with_retries(source)));
        opened.as_ref().as_ref().map(|opened| opened.storage.clone()).map_err(Error::clone)
    }

    /// Opens a file. If descriptors run out, waits for those that other threads use for batches.
    fn open_with_retries(&self, source: u32) -> Result<Opened> {
        const RETRY_TIMEOUT: Duration = Duration::from_secs(5);
        let (mut closed, mut since) = (descriptors().closed.load(SeqCst), Instant::now());
        loop {
            let others_before = descriptors().open.fetch_add(1, SeqCst) > 0;
            let error = match self.open_now(source) {
                Ok(opened) => return Ok(opened),
                Err(error) => error,
            };
            let others_after = descriptors().open.fetch_sub(1, SeqCst) > 1;
            let any_closed =
                std::mem::replace(&mut closed, descriptors().closed.load(SeqCst)) != closed;
            if any_closed {
                since = Instant::now();
            }
            let may_retry =
                any_closed || ((others_before || others_after) && since.elapsed() < RETRY_TIMEOUT);
            if !(may_retry && (error.is_errno(libc::EMFILE) || error.is_errno(libc::ENFILE))) {
                return Err(error.during("open"));
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    fn open_now(&self, source: u32) -> Result<Opened> {
        let PathOptions { mode, permissions, is_atomic, .. } = *self.options;
        if let Some(url) = as_url(&self.names[source as usize]) {
            let file = RemoteFile::open(
                url,
                mode,
                &self.options.remote,
                self.options.context.retry(),
                false,
            )?;
            return Ok(Opened { storage: Arc::new(Store::Remote(file)), draft: None });
        }
        self.options.remote.check_local()?;
        let path = self.options.absolute(&self.names[source as usize]);
        let untruncated = mode.without_truncation();
        let (storage, draft) =
            Draft::open_if(is_atomic, &path, untruncated, permissions, self.compat_mode)?;
        if mode.writes() && !is_atomic && !self.is_first_to_write(source, &storage) {
            return Err(Error::invalid("the batch also names this file by another path")
                .with_remedy("use one spelling for all its items"));
        }
        if mode.truncates() {
            storage.truncate_at_open()?;
        }
        Ok(Opened { storage: Arc::new(Store::Local(storage)), draft })
    }

    fn is_first_to_write(&self, source: u32, storage: &PosixFile) -> bool {
        let Some(earlier) = lock(&self.written).insert(storage.identity(), source) else {
            return true;
        };
        // If that file has been removed since, this one may have got its inode.
        let found = self.options.absolute(&self.names[earlier as usize]).metadata();
        !found.is_ok_and(|found| (found.dev(), found.ino()) == storage.identity())
    }

    /// Counts segments as done with a file. After true, for the last, [`Self::close`] must follow.
    pub fn release(&self, source: u32, weight: u64) -> bool {
        self.files[source as usize].users.fetch_sub(weight, AcqRel) == weight
    }

    /// Returns whether a file is discarded as a whole if one of its writes fails.
    pub fn is_all_or_nothing(&self, source: u32) -> bool {
        self.options.is_atomic || as_url(&self.names[source as usize]).is_some()
    }

    /// Closes a file. A draft or an upload is published if `is_whole`, and is otherwise removed.
    pub fn close(&self, source: u32, is_whole: bool, retry: Option<&RetryControl>) -> Result<()> {
        let opened = lock(&self.files[source as usize].opened).take();
        let Some(Ok(Opened { storage, draft })) = opened.map(|opened| *opened) else {
            return Ok(());
        };
        let published = close_store(storage, draft, is_whole, retry);
        descriptors().closed.fetch_add(1, SeqCst);
        descriptors().open.fetch_sub(1, SeqCst);
        published
    }
}
