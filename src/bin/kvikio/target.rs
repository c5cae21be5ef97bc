//! What a path given to a command stands for: the user's file, or a scratch file in a folder.

use std::fs;
use std::os::fd::AsRawFd;
use std::path::Path;

use kvikio::internal::{Context, Error, File, FileOptions, Result, display_path};

pub struct Target {
    pub file: File,
    /// The same file, to use without the library.
    pub plain: fs::File,
    /// Otherwise it is the user's, and open for reading only.
    pub is_scratch: bool,
}

impl Target {
    pub fn open(path: &Path) -> Result<Self> {
        // So that a bad setting is not blamed on the path.
        Context::global()?;
        let about_path =
            |error| Error::from(error).during(format!("use \"{}\"", display_path(path)));
        let (options, is_scratch) = (FileOptions::default(), path.is_dir());
        let (file, plain) = if is_scratch {
            // It has no name, so even a kill leaves nothing behind.
            let plain = tempfile::tempfile_in(path).map_err(about_path)?;
            (File::from_descriptor(plain.as_raw_fd(), &options)?, plain)
        } else {
            (File::open(path, "r", &options)?, fs::File::open(path).map_err(about_path)?)
        };
        Ok(Self { file, plain, is_scratch })
    }
}
