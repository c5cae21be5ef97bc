//! Where `log` records go. The level and the file belong to the process, not to a context.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use arc_swap::ArcSwapOption;
use log::{LevelFilter, Log, Metadata, Record};
use once_cell::race::OnceBox;

/// KvikIO's level names. Nothing here is logged as critical.
pub(crate) const LEVELS: [&str; 7] = ["OFF", "CRITICAL", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"];

static LEVEL: AtomicUsize = AtomicUsize::new(0);
static PATH: ArcSwapOption<String> = ArcSwapOption::const_empty();
/// Writing a line takes no lock and sets up nothing for its thread. So a fork at any moment leaves
/// the child able to log, and a thread that a stream waits for is never held up.
static DESCRIPTOR: AtomicI32 = AtomicI32::new(libc::STDERR_FILENO);
/// The first log file. Later files take over its descriptor, which a thread may be about to use.
static FIRST_FILE: OnceBox<File> = OnceBox::new();

/// Returns the index of the current level in [`LEVELS`].
pub(crate) fn level() -> usize {
    LEVEL.load(Relaxed)
}

/// Sets the level by its index in [`LEVELS`], and installs the logger.
pub(crate) fn set_level(level: usize) {
    LEVEL.store(level, Relaxed);
    // Fails when the sink is installed already.
    let _ = log::set_logger(&Sink);
    log::set_max_level(LEVELS[level].parse().unwrap_or(LevelFilter::Off));
}

/// Returns the log file's path, or empty text for standard error.
pub(crate) fn file() -> String {
    PATH.load().as_deref().cloned().unwrap_or_default()
}

/// Appends the log to `path` from now on. An empty path goes back to standard error.
pub(crate) fn set_file(path: &std::path::Path) -> io::Result<()> {
    let mut descriptor = libc::STDERR_FILENO;
    if !path.as_os_str().is_empty() {
        // Truncating the file would lose the lines of other ranks, or of the job being investigated.
        let mut file = Some(File::options().create(true).append(true).open(path)?);
        descriptor =
            FIRST_FILE.get_or_init(|| Box::new(file.take().expect("it is open"))).as_raw_fd();
        // SAFETY: both descriptors are this module's.
        let take_over =
            |file: File| unsafe { libc::dup3(file.as_raw_fd(), descriptor, libc::O_CLOEXEC) };
        if file.map_or(0, take_over) < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    DESCRIPTOR.store(descriptor, Relaxed);
    PATH.store(Some(Arc::new(path.display().to_string())));
    Ok(())
}

/// Prints a line to standard error at any log level, for a problem that no call can return.
pub fn print_warning(message: impl std::fmt::Display) {
    let line = format!("kvikio[{}]: {message}\n", std::process::id());
    // SAFETY: `line` is readable for its length.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

struct Sink;

impl Log for Sink {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("kvikio")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let time = humantime::format_rfc3339_micros(SystemTime::now());
        let (process, level) = (std::process::id(), record.level());
        let line = format!("{time} kvikio[{process}] {level} {}\n", record.args());
        // SAFETY: `line` is readable for its length.
        unsafe { libc::write(DESCRIPTOR.load(Relaxed), line.as_ptr().cast(), line.len()) };
    }

    fn flush(&self) {}
}
