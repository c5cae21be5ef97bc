//! Replaces `client` in a build without the feature `remote`: the same interface, refusing every URL.

use std::sync::Arc;

use super::{Endpoint, RemoteOptions};
use crate::config::RemoteSettings;
use crate::error::{Error, Result};
use crate::stats::Stats;
use crate::storage::{Direction, OpenMode, Piece, Retry, Storage};

/// Refuses the URL.
pub fn endpoint_of(_: &[u8], _: &RemoteOptions) -> Result<Endpoint> {
    Err(Error::unavailable("this library was built without remote files")
        .with_remedy("build it with KvikIO_REMOTE_SUPPORT=ON"))
}

/// Refuses the URL.
pub fn folders_beside(
    url: &[u8],
    options: &RemoteOptions,
    _: &RetryControl,
) -> Result<Option<Vec<String>>> {
    endpoint_of(url, options).map(|_| None)
}

pub use folders_beside as keys_beside;

/// Refuses the URL.
pub fn remove_object(url: &[u8], options: &RemoteOptions, _: &RetryControl) -> Result<()> {
    endpoint_of(url, options).map(drop)
}

/// A placeholder, since there is nothing to retry.
#[derive(Clone)]
pub struct RetryControl;

impl RetryControl {
    /// Makes the placeholder.
    pub fn new(_: RemoteSettings, _: Arc<Stats>) -> Self {
        Self
    }

    /// Does nothing.
    pub fn interrupt(&self, _: &Error) {}
}

/// A type with no values, since no remote file can be opened.
pub enum RemoteFile {}

/// Declares methods that can never be called, as there is no `self` to call them on.
macro_rules! uncallable {
    ($(fn $name:ident($($argument:ty),*) -> $result:ty;)*) => {
        $(pub fn $name(&self, $(_: $argument),*) -> $result { match *self {} })*
    };
}

impl RemoteFile {
    /// Refuses the URL.
    pub fn open(
        url: &[u8],
        _: OpenMode,
        options: &RemoteOptions,
        _: RetryControl,
        _: bool,
    ) -> Result<Self> {
        endpoint_of(url, options).map(|_| unreachable!("it refuses every URL"))
    }

    uncallable! {
        fn name() -> &str;
        fn mode() -> OpenMode;
        fn endpoint() -> Endpoint;
        fn is_own_upload() -> bool;
        fn max_connections() -> usize;
        fn version_tag() -> Option<String>;
        fn set_write_condition(Option<&Self>) -> Result<()>;
        fn sync() -> Result<()>;
        fn finish(bool, Retry) -> Result<()>;
    }
}

impl Storage for RemoteFile {
    fn size(&self) -> Result<u64> {
        match *self {}
    }

    unsafe fn transfer(&self, _: Direction, _: Piece, _: Retry) -> Result<usize> {
        match *self {}
    }
}
