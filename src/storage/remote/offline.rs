//! What stands in for `online` in a build without the feature `remote`.

use std::sync::Arc;

use super::{Endpoint, RemoteOptions};
use crate::config::RemoteSettings;
use crate::error::{Error, Result};
use crate::stats::Stats;
use crate::storage::{Direction, OpenMode, Piece, Storage};

pub fn endpoint_of(_: &[u8], _: &RemoteOptions) -> Result<Endpoint> {
    Err(Error::unavailable("this library was built without remote files")
        .with_remedy("build it with KvikIO_REMOTE_SUPPORT=ON"))
}

pub fn folders_beside(
    url: &[u8],
    options: &RemoteOptions,
    _: &RetryControl,
) -> Result<Option<Vec<String>>> {
    endpoint_of(url, options).map(|_| None)
}

#[derive(Clone)]
pub struct RetryControl;

impl RetryControl {
    pub fn new(_: RemoteSettings, _: Arc<Stats>) -> Self {
        Self
    }

    pub fn interrupt(&self, _: &Error) {}
}

pub enum RemoteFile {}

impl RemoteFile {
    pub fn open(
        url: &[u8],
        _: OpenMode,
        options: &RemoteOptions,
        _: RetryControl,
        _: bool,
    ) -> Result<Self> {
        endpoint_of(url, options).map(|_| unreachable!("it refuses every URL"))
    }

    pub fn name(&self) -> &str {
        match *self {}
    }

    pub fn mode(&self) -> OpenMode {
        match *self {}
    }

    pub fn endpoint(&self) -> Endpoint {
        match *self {}
    }

    pub fn is_own_upload(&self) -> bool {
        match *self {}
    }

    pub fn most_connections(&self) -> usize {
        match *self {}
    }

    pub fn stamp(&self) -> Option<String> {
        match *self {}
    }

    pub fn replace_only(&self, _: Option<&Self>) -> Result<()> {
        match *self {}
    }

    pub fn sync(&self) -> Result<()> {
        match *self {}
    }

    pub fn finish(&self, _: bool, _: Option<&RetryControl>) -> Result<()> {
        match *self {}
    }
}

impl Storage for RemoteFile {
    fn size(&self) -> Result<u64> {
        match *self {}
    }

    unsafe fn transfer(&self, _: Direction, _: Piece, _: Option<&RetryControl>) -> Result<usize> {
        match *self {}
    }
}
