//! The options with which a file is opened, and those of one read or write.

use std::sync::Arc;

use super::context::Context;
use crate::config::{CompatMode, Settings};
use crate::error::{Error, Result};
use crate::storage::OpenMode;
use crate::storage::remote::RemoteOptions;

/// How a file or an array is opened. `None` stands for the default.
#[derive(Clone, Default)]
pub struct FileOptions {
    pub context: Option<Arc<Context>>,
    pub compat_mode: Option<CompatMode>,
    pub permissions: Option<u32>,
    pub keep_contents: bool,
    pub is_atomic: bool,
    /// For arrays: whether a missing tile reads as the fill value.
    pub is_sparse: bool,
    pub remote: RemoteOptions,
}

impl FileOptions {
    /// Returns the chosen context, or else the default one.
    pub(crate) fn context(&self) -> Result<Arc<Context>> {
        self.context.as_ref().map_or_else(|| Context::global(), Ok).cloned()
    }

    /// Parses a file's mode, and checks it against the other options.
    pub fn mode(&self, letters: &str) -> Result<OpenMode> {
        if self.is_sparse {
            return Err(Error::invalid("KVIKIO_OPEN_SPARSE is for arrays"));
        }
        let mode = OpenMode::parse(letters)?;
        let mode = if self.keep_contents { mode.without_truncation() } else { mode };
        if self.is_atomic && !mode.truncates() {
            return Err(Error::invalid("KVIKIO_OPEN_ATOMIC makes a new, empty file")
                .with_remedy("it is for mode w, without KVIKIO_OPEN_NO_TRUNCATE"));
        }
        Ok(mode)
    }

    /// Returns the permissions of a new file, before the umask.
    pub(crate) fn permissions(&self) -> u32 {
        self.permissions.unwrap_or(0o666)
    }
}

/// What work on the GPU a request must come after.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum RequestOrder {
    #[default]
    AfterDefaultStream,
    Unordered,
    /// The request takes its place in the stream with this handle.
    OnStream(usize),
}

/// The options of one read or write. The two sizes override the context's settings.
#[derive(Clone, Copy, Default)]
pub struct IoOptions {
    pub task_size: Option<usize>,
    pub gds_threshold: Option<usize>,
    pub order: RequestOrder,
    /// Whether a write copies its memory first.
    pub is_snapshot: bool,
}

impl IoOptions {
    /// The options for memory that is ready, such as the library's own.
    pub(crate) const UNORDERED: Self = Self {
        task_size: None,
        gds_threshold: None,
        order: RequestOrder::Unordered,
        is_snapshot: false,
    };

    /// Returns the context's settings with these overrides.
    pub(crate) fn settings(&self, context: &Context) -> Settings {
        let settings = context.settings();
        Settings {
            task_size: self.task_size.unwrap_or(settings.task_size),
            gds_threshold: self.gds_threshold.unwrap_or(settings.gds_threshold),
            ..settings
        }
    }
}
