//! The file that `bench` and `doctor` work on: the user's file, or a scratch file in a folder.

use std::fs;
use std::os::fd::AsRawFd;
use std::path::Path;

use kvikio::internal::{Context, Error, File, FileOptions, Result, display_path};

/// One file, opened both with and without the library.
pub struct Target {
    pub file: File,
    /// The same file, opened without the library.
    pub plain: fs::File,
    /// Whether the file is a scratch file. The user's own file is open for reading only.
    pub is_scratch: bool,
}

impl Target {
    /// Opens the file at `path`, or a scratch file if `path` is a folder.
    pub fn open(path: &Path) -> Result<Self> {
        // Read the settings first, so that the error for a bad one does not name the path.
        Context::global()?;
        let about_path =
            |error| Error::from(error).during(format!("use \"{}\"", display_path(path)));
        let (options, is_scratch) = (FileOptions::default(), path.is_dir());
        let (file, plain) = if is_scratch {
            // The file has no name, so even a kill leaves nothing behind.
            let plain = tempfile::tempfile_in(path).map_err(about_path)?;
            (File::from_descriptor(plain.as_raw_fd(), &options)?, plain)
        } else {
            (File::open(path, "r", &options)?, fs::File::open(path).map_err(about_path)?)
        };
        Ok(Self { file, plain, is_scratch })
    }
}
