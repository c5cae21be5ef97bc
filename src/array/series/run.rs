//! The folder through which the ranks of one run talk to each other, since the library has no MPI.
//!
//! ```text
//! .kvikio-series/RUN/ready        from rank 0, once all ranks have joined
//!                    plan         from rank 0: all ranks' blocks
//!                    failed       the first failure of any rank
//!                    steps/       the steps that are not committed
//!                    RANK/status  how far the rank has come
//!                    RANK/fields  its declarations
//!                    RANK/pieces-STEP-FIELD
//! ```

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::array::format::unless_absent;
use crate::error::{Error, Kind, Result};
use crate::process::unique_number;
use crate::storage::create_folders;

const RUNS: &str = ".kvikio-series";
/// A status always has this size, so that a full disk has room for the next one.
const STATUS_SIZE: usize = 1024;
const HASH_SIZE: usize = 16;
/// How long to wait for a process that is about to go.
pub(super) const SHORT_WAIT: Duration = Duration::from_secs(5);

/// How far a rank has come.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Status {
    /// The run's steps whose part is durable or, for rank 0, that are committed.
    pub steps: u64,
    /// Whether the rank is closing the series, and will end no more steps.
    pub is_final: bool,
    /// Whether it will not look at the run's folder again.
    pub has_left: bool,
}

/// One rank's membership in a run.
pub(super) struct Run {
    pub folder: PathBuf,
    pub rank: usize,
    pub ranks: usize,
    /// For rank 0, keeps other jobs out, where the file system has locks.
    _lock: Option<File>,
}

/// Returns how long to sleep in a wait for another rank that has taken so long.
pub(super) fn pause_after(waited: Duration) -> Duration {
    (waited / 8).clamp(Duration::from_micros(500), Duration::from_secs(1))
}

/// Returns the error for a rank that has not done something in time.
pub(super) fn too_late(what: &str, timeout: Duration) -> Error {
    Error::new(Kind::Io, format!("{what} within {timeout:?}"))
        .with_remedy("if it is only slow, give the series a longer timeout")
}

/// Calls `poll` until that gives a result. `late` says what has not happened if the time runs out.
fn wait_for<T>(
    timeout: Duration,
    late: impl FnOnce() -> String,
    mut poll: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        match poll()? {
            Some(found) => return Ok(found),
            None if start.elapsed() > timeout => return Err(too_late(&late(), timeout)),
            None => std::thread::sleep(pause_after(start.elapsed())),
        }
    }
}

/// Opens a file that another machine may just have made. Only an open of its folder makes NFS look again.
fn peek(path: &Path) -> Result<Option<File>> {
    let open = || File::open(path.parent().unwrap_or(path)).and_then(|_| File::open(path));
    unless_absent(open().map_err(|error| match error.raw_os_error() {
        Some(libc::ESTALE) => Error::from_errno(libc::ENOENT),
        _ => error.into(),
    }))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = unless_absent(folder.read_dir().map_err(Error::from))?;
    listed.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}

/// Opens and locks a folder, where the file system has locks. The ranks of a killed job may take a moment to go.
fn lock_out_others(timeout: Duration, open: impl Fn() -> std::io::Result<File>) -> Result<File> {
    let start = Instant::now();
    loop {
        let folder = open()?;
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) if start.elapsed() > timeout.min(SHORT_WAIT) => {
                return Err(Error::new(Kind::Io, "another process has the series open as rank 0")
                    .with_remedy(
                        "the ranks of one job must each give their own rank, and their number",
                    ));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(pause_after(start.elapsed())),
            _ => return Ok(folder),
        }
    }
}

impl Run {
    /// Starts a run as rank 0, and ends any earlier one.
    pub fn begin(series: &Path, ranks: usize, timeout: Duration) -> Result<Self> {
        create_folders(series)?;
        let lock = lock_out_others(timeout, || File::open(series))?;
        let runs = series.join(RUNS);
        for old in entries(&runs)? {
            // Under a hidden name no rank joins it, and its own ranks find it gone.
            let hidden = runs.join(format!(".{:016x}", unique_number()));
            fs::rename(old, &hidden)?;
            let _ = fs::remove_dir_all(hidden);
        }
        let run = Self {
            folder: runs.join(format!("{:016x}", unique_number())),
            rank: 0,
            ranks,
            _lock: Some(lock),
        };
        create_folders(&run.folder)?;
        run.enter().map(|()| run)
    }

    /// Returns a reader's run, which has no files.
    pub fn of_reader() -> Self {
        Self { folder: PathBuf::new(), rank: 0, ranks: 1, _lock: None }
    }

    /// Starts the run of one process that writes a single file. The file's own lock is HDF5's, so a folder beside it has one.
    pub fn beside(file: &Path, timeout: Duration) -> Result<Self> {
        let mut name = std::ffi::OsString::from(".");
        name.extend([file.file_name().unwrap_or_default(), RUNS.as_ref()]);
        let runs = file.with_file_name(name);
        let folder = runs.join("run");
        let lock = lock_out_others(timeout, || {
            create_folders(&folder).and_then(|()| File::open(&folder))
        })?;
        Ok(Self { folder, _lock: Some(lock), ..Self::of_reader() })
    }

    fn enter(&self) -> Result<()> {
        if self.ranks > 1 {
            fs::create_dir(self.path_of(self.rank, ""))?;
            fs::write(self.path_of(self.rank, "status"), self.record(Status::default(), ""))?;
        }
        Ok(())
    }

    /// As rank 0, waits until all ranks have joined.
    pub fn wait_for_all(&self, timeout: Duration) -> Result<()> {
        let next = std::cell::Cell::new(1);
        let late = || format!("rank {} of {} has not opened the series", next.get(), self.ranks);
        wait_for(timeout, late, || {
            while next.get() < self.ranks && self.status_of(next.get())?.is_some() {
                next.set(next.get() + 1);
            }
            Ok((next.get() == self.ranks).then_some(()))
        })
    }

    /// As rank 0, lets the others go on from their open.
    pub fn admit_all(&self) -> Result<()> {
        if self.ranks > 1 {
            self.post(&self.folder.join("ready"), &self.ranks.to_string())
        } else {
            Ok(())
        }
    }

    /// Joins rank 0's run, and waits until all ranks have. A killed job's run has this rank already, or is never ready.
    pub fn join(series: &Path, rank: usize, ranks: usize, timeout: Duration) -> Result<Self> {
        let mut joined = Vec::<Self>::new();
        let late = || "rank 0 has not opened the series".into();
        wait_for(timeout.saturating_mul(2), late, || {
            if let Some(run) = joined
                .last()
                .filter(|run| matches!(peek(&run.path_of(rank, "status")), Ok(Some(_))))
            {
                let is_ready = run
                    .check_no_failure()
                    .inspect_err(|_| _ = fs::remove_dir_all(run.path_of(rank, "")))
                    .and_then(|()| run.read(&run.folder.join("ready")))?
                    .is_some();
                return Ok(is_ready.then(|| joined.pop()).flatten());
            }
            for folder in entries(&series.join(RUNS)).unwrap_or_default() {
                let is_hidden = folder
                    .file_name()
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
                let is_over = || {
                    ["ready", "failed"]
                        .iter()
                        .any(|name| !matches!(peek(&folder.join(name)), Ok(None)))
                };
                if !is_hidden && !is_over() {
                    let run = Self { folder, rank, ranks, _lock: None };
                    match run.enter() {
                        Err(error) if matches!(error.kind, Kind::Exists | Kind::NotFound) => {}
                        entered => joined.push(entered.map(|()| run)?),
                    }
                }
            }
            Ok(None)
        })
    }

    /// Returns the path of one of a rank's files.
    pub fn path_of(&self, rank: usize, name: &str) -> PathBuf {
        self.folder.join(rank.to_string()).join(name)
    }

    /// Makes a file, which others see only whole.
    pub fn post(&self, path: &Path, text: &str) -> Result<()> {
        let draft = self.path_of(self.rank, "draft");
        Ok(fs::write(&draft, text).and_then(|()| fs::rename(&draft, path))?)
    }

    /// Returns a file that has been posted, or None while it has not.
    pub fn read(&self, path: &Path) -> Result<Option<String>> {
        Ok(peek(path)?.map(std::io::read_to_string).transpose()?)
    }

    /// Returns whether a file has been posted.
    pub fn has(&self, path: &Path) -> Result<bool> {
        peek(path).map(|file| file.is_some())
    }

    fn record(&self, Status { steps, is_final, has_left }: Status, message: &str) -> Vec<u8> {
        let text = format!("{} {steps} {is_final} {has_left} {message}", self.ranks);
        let mut text = text.into_bytes();
        text.resize(STATUS_SIZE - HASH_SIZE, b' ');
        [&blake3::hash(&text).as_bytes()[..HASH_SIZE], &text].concat()
    }

    /// Returns a record's text, or None while it is missing or being written.
    fn read_record(path: &Path) -> Result<Option<String>> {
        let mut bytes = Vec::new();
        peek(path)?
            .map(|mut file| std::io::Read::read_to_end(&mut file, &mut bytes))
            .transpose()?;
        let whole = bytes
            .split_at_checked(HASH_SIZE)
            .filter(|(hash, text)| blake3::hash(text).as_bytes().starts_with(hash));
        Ok(whole.map(|(_, text)| String::from_utf8_lossy(text).into()))
    }

    fn overwrite_status(&self, status: Status, message: &str) -> Result<()> {
        let mut file = File::options().write(true).open(self.path_of(self.rank, "status"))?;
        Ok(file.write_all(&self.record(status, message))?)
    }

    /// Tells the other ranks how far this one has come.
    pub fn report(&self, status: Status) -> Result<()> {
        if self.ranks > 1 {
            self.overwrite_status(status, "").or_else(|error| self.check().and(Err(error)))
        } else {
            Ok(())
        }
    }

    /// Returns another rank's status, or None if it cannot be read just now.
    pub fn status_of(&self, rank: usize) -> Result<Option<Status>> {
        let Some(text) = Self::read_record(&self.path_of(rank, "status"))? else { return Ok(None) };
        let words = Vec::from_iter(text.splitn(5, ' '));
        if words[0] != self.ranks.to_string() {
            return Err(Error::invalid(format!(
                "rank {rank} says that there are {} ranks, and rank {} says {}",
                words[0], self.rank, self.ranks
            )));
        }
        let status =
            |steps| Status { steps, is_final: words[2] == "true", has_left: words[3] == "true" };
        Ok(words[1].parse().ok().filter(|_| words[4].trim().is_empty()).map(status))
    }

    /// Tells the other ranks of a failure, unless one has been told. This needs no space on the disk.
    pub fn report_failure(&self, error: &Error) {
        if self.ranks > 1 && self.check().is_ok() {
            let written = self.overwrite_status(
                Status::default(),
                &format!("rank {} has failed: {error}", self.rank),
            );
            let _ = written.and_then(|()| {
                Ok(fs::rename(self.path_of(self.rank, "status"), self.folder.join("failed"))?)
            });
        }
    }

    fn check_no_failure(&self) -> Result<()> {
        let message =
            |text: String| text.splitn(5, ' ').last().unwrap_or_default().trim().to_owned();
        Self::read_record(&self.folder.join("failed"))?
            .map_or(Ok(()), |text| Err(Error::new(Kind::Io, message(text))))
    }

    /// Fails if any rank has, or if the run is over.
    pub fn check(&self) -> Result<()> {
        if self.ranks == 1 {
            return Ok(());
        }
        let is_there = self.has(&self.path_of(self.rank, "status"))?;
        self.check_no_failure()?;
        is_there.then_some(()).ok_or_else(|| {
            Error::new(Kind::Io, "another job has opened the series, or it has been removed")
        })
    }

    /// As rank 0, tells the ranks that have joined why the open has failed, and removes the run once they have gone.
    pub fn refuse_all(&self, error: &Error) {
        self.report_failure(error);
        let is_joined = |path: &PathBuf| path.join("status").exists();
        let have_gone = || Ok((!entries(&self.folder)?.iter().any(is_joined)).then_some(()));
        if self.ranks == 1 || wait_for(SHORT_WAIT, String::new, have_gone).is_ok() {
            self.remove();
        }
    }

    /// As rank 0, removes the run's files. The next run removes whatever is left.
    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.folder).map(|()| self.folder.parent().map(fs::remove_dir));
    }
}
