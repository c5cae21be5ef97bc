//! Where `log` records go. The level and the file belong to the process, not to a context.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use arc_swap::ArcSwapOption;
use log::{LevelFilter, Log, Metadata, Record};

/// KvikIO's level names. Nothing here is logged as critical.
pub const LEVELS: [&str; 7] = ["OFF", "CRITICAL", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"];

static LEVEL: AtomicUsize = AtomicUsize::new(0);
static FILE: ArcSwapOption<(String, File)> = ArcSwapOption::const_empty();

/// The position of the current level in [`LEVELS`].
pub fn level() -> usize {
    LEVEL.load(Relaxed)
}

pub fn set_level(level: usize) {
    LEVEL.store(level, Relaxed);
    // Fails when the sink is installed already.
    let _ = log::set_logger(&Sink);
    log::set_max_level(LEVELS[level].parse().unwrap_or(LevelFilter::Off));
}

/// The log file's path, or nothing for standard error.
pub fn file() -> String {
    FILE.load().as_ref().map(|target| target.0.clone()).unwrap_or_default()
}

/// Adds to the log at `path`, or goes back to standard error if it is empty.
pub fn set_file(path: &str) -> io::Result<()> {
    if path.is_empty() {
        FILE.store(None);
    } else {
        // Emptying it would lose the lines of other ranks, or of the job being investigated.
        let file = File::options().create(true).append(true).open(path)?;
        FILE.store(Some(Arc::new((path.to_owned(), file))));
    }
    Ok(())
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
        // One write and no lock, so that a fork at any moment leaves the child able to log.
        if let Some((_, file)) = FILE.load().as_deref() {
            let _ = (&*file).write_all(line.as_bytes());
        } else {
            // SAFETY: `line` is readable for its length.
            unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
        }
    }

    fn flush(&self) {}
}
