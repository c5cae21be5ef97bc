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
use crate::config::{CompatMode, expand_home};
use crate::engine::context::Context;
use crate::engine::options::FileOptions;
use crate::engine::route::cufile::may_use_cufile;
use crate::error::{Error, Result, try_with_capacity};
use crate::process::PerProcess;
use crate::storage::remote::{RemoteFile, RemoteOptions, RetryControl, as_url};
use crate::storage::{Draft, OpenMode, PosixFile, Store, close_store, resolve_for_writing};
use crate::sync::lock;

pub struct PathRules {
    pub context: Arc<Context>,
    pub mode: OpenMode,
    permissions: u32,
    compat_mode: CompatMode,
    is_atomic: bool,
    remote: RemoteOptions,
    /// What relative paths start from, even if the process has moved on by the time they are opened.
    folder: PathBuf,
}

impl PathRules {
    pub fn new(mode: &str, options: &FileOptions) -> Result<Self> {
        let (context, mode) = (options.context()?, options.mode(mode)?);
        let compat_mode = options.compat_mode.unwrap_or(context.settings().compat_mode);
        let folder = std::env::current_dir().unwrap_or_default();
        Ok(Self {
            context,
            mode,
            permissions: options.permissions(),
            compat_mode,
            is_atomic: options.is_atomic,
            // One size cannot be that of all.
            remote: RemoteOptions { size: None, ..options.remote.clone() },
            folder,
        })
    }

    /// Equal for paths that share one open file. Two drafts of a file would each publish a part.
    pub fn key(&self, path: &Path) -> OsString {
        let target = (self.is_atomic && as_url(path).is_none())
            .then(|| resolve_for_writing(&self.absolute(path)).ok())
            .flatten();
        target.unwrap_or_else(|| path.into()).into()
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        if path.as_os_str().is_empty() { path.into() } else { self.folder.join(expand_home(path)) }
    }

    pub fn may_use_cufile(&self) -> bool {
        may_use_cufile(self.compat_mode)
    }
}

pub struct Paths {
    names: Arc<[Box<Path>]>,
    rules: Arc<PathRules>,
    compat_mode: CompatMode,
    files: Vec<Lazy>,
    /// The inodes written so far, with their sources, since two paths may name one.
    written: Mutex<HashMap<(u64, u64), u32>>,
}

/// How many files of all batches are open or being opened, and how many have been closed.
#[derive(Default)]
struct Descriptors {
    open: AtomicUsize,
    closed: AtomicUsize,
}

fn descriptors() -> &'static Descriptors {
    static COUNTS: PerProcess<Descriptors> = PerProcess::new();
    COUNTS.get_or_init(Descriptors::default)
}

#[derive(Default)]
struct Lazy {
    /// The weight of the segments that still need it.
    users: AtomicU64,
    opened: Mutex<Option<Box<Result<Opened>>>>,
}

struct Opened {
    storage: Arc<Store>,
    draft: Option<Draft>,
}

impl Paths {
    pub fn new(layout: &BatchLayout, rules: Arc<PathRules>, may_use_cufile: bool) -> Result<Self> {
        let mut files = try_with_capacity(layout.names.len())?;
        files.resize_with(layout.names.len(), Lazy::default);
        for item in &layout.items {
            *files[item.source as usize].users.get_mut() += weight(item.piece.size);
        }
        let compat_mode = if may_use_cufile { rules.compat_mode } else { CompatMode::On };
        Ok(Self {
            names: layout.names.clone(),
            rules,
            compat_mode,
            files,
            written: Mutex::default(),
        })
    }

    pub fn open(&self, source: u32) -> Result<Arc<Store>> {
        let mut opened = lock(&self.files[source as usize].opened);
        let opened = opened.get_or_insert_with(|| Box::new(self.open_in_turn(source)));
        opened.as_ref().as_ref().map(|opened| opened.storage.clone()).map_err(Error::clone)
    }

    /// Where descriptors run out, waits for those that other threads are using for batches.
    fn open_in_turn(&self, source: u32) -> Result<Opened> {
        const PATIENCE: Duration = Duration::from_secs(5);
        let (mut closed, mut since) = (descriptors().closed.load(SeqCst), Instant::now());
        loop {
            let had_company = descriptors().open.fetch_add(1, SeqCst) > 0;
            let error = match self.open_now(source) {
                Ok(opened) => return Ok(opened),
                Err(error) => error,
            };
            let has_company = descriptors().open.fetch_sub(1, SeqCst) > 1;
            let has_moved =
                std::mem::replace(&mut closed, descriptors().closed.load(SeqCst)) != closed;
            if has_moved {
                since = Instant::now();
            }
            let may_pass =
                has_moved || ((had_company || has_company) && since.elapsed() < PATIENCE);
            if !(may_pass && (error.is_errno(libc::EMFILE) || error.is_errno(libc::ENFILE))) {
                return Err(error.during("open"));
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    fn open_now(&self, source: u32) -> Result<Opened> {
        let PathRules { mode, permissions, is_atomic, .. } = *self.rules;
        if let Some(url) = as_url(&self.names[source as usize]) {
            let file =
                RemoteFile::open(url, mode, &self.rules.remote, self.rules.context.retry(), false)?;
            return Ok(Opened { storage: Arc::new(Store::Remote(file)), draft: None });
        }
        self.rules.remote.check_local()?;
        let path = self.rules.absolute(&self.names[source as usize]);
        let (storage, draft) = Draft::open_if(
            is_atomic,
            &path,
            mode.without_truncation(),
            permissions,
            self.compat_mode,
        )?;
        if mode.writes() && !is_atomic && !self.is_first_to_write(source, &storage) {
            return Err(Error::invalid("the batch also names this file by another path")
                .with_remedy("use one spelling for all its items"));
        }
        if mode.truncates() {
            storage.empty()?;
        }
        Ok(Opened { storage: Arc::new(Store::Local(storage)), draft })
    }

    fn is_first_to_write(&self, source: u32, storage: &PosixFile) -> bool {
        let Some(earlier) = lock(&self.written).insert(storage.identity(), source) else {
            return true;
        };
        // If that file has been removed since, this one may have got its inode.
        let found = self.rules.absolute(&self.names[earlier as usize]).metadata();
        !found.is_ok_and(|found| (found.dev(), found.ino()) == storage.identity())
    }

    /// Whether those were the last segments to need it. Then [`Self::close`] must follow.
    pub fn leave(&self, source: u32, weight: u64) -> bool {
        self.files[source as usize].users.fetch_sub(weight, AcqRel) == weight
    }

    pub fn is_all_or_nothing(&self, source: u32) -> bool {
        self.rules.is_atomic || as_url(&self.names[source as usize]).is_some()
    }

    /// A draft, or an upload, is published if it is whole, and else removed.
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
