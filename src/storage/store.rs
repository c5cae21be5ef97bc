//! An open file of any backend.

use std::path::Path;
use std::sync::LazyLock;

use super::remote::{Endpoint, RemoteFile, RetryControl};
use super::{DeviceRoute, Direction, Memory, OpenMode, Piece, PosixFile, Storage, repeat};
use crate::error::{Error, Result};
use crate::monitor::Backend;

#[allow(clippy::large_enum_variant, reason = "it is always behind a pointer")]
pub enum Store {
    Local(PosixFile),
    Remote(RemoteFile),
    Memory(Memory),
}

impl std::ops::Deref for Store {
    type Target = dyn Storage;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Local(file) => file,
            Self::Remote(file) => file,
            Self::Memory(bytes) => bytes,
        }
    }
}

impl Store {
    pub fn name(&self) -> &str {
        match self {
            Self::Local(file) => file.name(),
            Self::Remote(file) => file.name(),
            Self::Memory(_) => "memory",
        }
    }

    pub fn mode(&self) -> OpenMode {
        match self {
            Self::Local(file) => file.mode(),
            Self::Remote(file) => file.mode(),
            Self::Memory(_) => OpenMode::UPDATE,
        }
    }

    pub fn local(&self) -> Option<&PosixFile> {
        if let Self::Local(file) = self { Some(file) } else { None }
    }

    pub fn remote(&self) -> Option<&RemoteFile> {
        if let Self::Remote(file) = self { Some(file) } else { None }
    }

    pub fn require_local(&self) -> Result<&PosixFile> {
        self.local().ok_or_else(|| Error::unavailable("that needs a local file"))
    }

    pub fn endpoint(&self) -> Endpoint {
        self.remote().map_or(Endpoint::Local, RemoteFile::endpoint)
    }

    pub fn backend(&self) -> Backend {
        match self.endpoint() {
            Endpoint::Local => Backend::Posix,
            Endpoint::WebHdfs => Backend::RemoteHdfs,
            _ => Backend::RemoteHttp,
        }
    }

    pub fn disk(&self) -> Option<&Path> {
        self.local().map(PosixFile::disk)
    }

    pub fn mapping(&self) -> Option<&super::Mapping> {
        self.local()?.mapping()
    }

    pub fn device_route(&self) -> &DeviceRoute {
        static REMOTE: LazyLock<DeviceRoute> =
            LazyLock::new(|| DeviceRoute { cufile: None, reason: c"the file is remote".into() });
        self.local().map_or_else(|| &*REMOTE, PosixFile::device_route)
    }

    /// Fills `into` from `offset` on, and returns the count, which is short only at the end of the file.
    pub fn read_into(
        &self,
        offset: u64,
        into: &mut [u8],
        retry: Option<&RetryControl>,
    ) -> Result<usize> {
        let whole = Piece { offset, address: into.as_mut_ptr() as usize, size: into.len() };
        // SAFETY: each part lies in `into`.
        repeat(Direction::Read, whole, |rest| unsafe {
            self.transfer(Direction::Read, rest, retry)
        })
        .map_or_else(|short| short.error.map_or(Ok(short.count), Err), |()| Ok(whole.size))
    }

    /// Writes all of `bytes` at `offset`.
    pub fn write_all(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let whole = Piece { offset, address: bytes.as_ptr() as usize, size: bytes.len() };
        // SAFETY: each part lies in `bytes`.
        repeat(Direction::Write, whole, |rest| unsafe {
            self.transfer(Direction::Write, rest, None)
        })
        .map_err(|short| short.error.expect("a write stops only for an error"))
    }

    pub fn sync(&self) -> Result<()> {
        match self {
            Self::Local(file) => file.sync(),
            Self::Remote(file) => file.sync(),
            Self::Memory(_) => Ok(()),
        }
    }
}
