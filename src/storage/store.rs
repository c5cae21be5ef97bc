//! An open file of any backend.

use std::path::Path;
use std::sync::LazyLock;

use super::remote::{Endpoint, RemoteFile};
use super::{
    DeviceRoute, Direction, MemoryStore, OpenMode, Piece, PosixFile, Retry, Storage, transfer_fully,
};
use crate::error::{Error, Result};
use crate::monitor::Backend;

/// An open file of any backend. It dereferences to that backend's [`Storage`].
#[allow(clippy::large_enum_variant, reason = "it is always behind a pointer")]
pub enum Store {
    Local(PosixFile),
    Remote(RemoteFile),
    Memory(MemoryStore),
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
    /// Returns the name to show in messages. A URL's secrets are left out.
    pub fn name(&self) -> &str {
        match self {
            Self::Local(file) => file.name(),
            Self::Remote(file) => file.name(),
            Self::Memory(_) => "memory",
        }
    }

    /// Returns the mode in which the file is open.
    pub fn mode(&self) -> OpenMode {
        match self {
            Self::Local(file) => file.mode(),
            Self::Remote(file) => file.mode(),
            Self::Memory(_) => OpenMode::UPDATE,
        }
    }

    /// Returns the local file, or None for another backend.
    pub fn local(&self) -> Option<&PosixFile> {
        if let Self::Local(file) = self { Some(file) } else { None }
    }

    /// Returns the remote file, or None for another backend.
    pub fn remote(&self) -> Option<&RemoteFile> {
        if let Self::Remote(file) = self { Some(file) } else { None }
    }

    /// Returns the local file, or fails for another backend.
    pub fn require_local(&self) -> Result<&PosixFile> {
        self.local().ok_or_else(|| Error::unavailable("that needs a local file"))
    }

    /// Returns the kind of server, which is `Local` for every backend but the remote one.
    pub fn endpoint(&self) -> Endpoint {
        self.remote().map_or(Endpoint::Local, RemoteFile::endpoint)
    }

    /// Returns the backend under which monitors count this file's requests.
    pub fn backend(&self) -> Backend {
        match self.endpoint() {
            Endpoint::Local => Backend::Posix,
            Endpoint::WebHdfs => Backend::RemoteHdfs,
            _ => Backend::RemoteHttp,
        }
    }

    /// Returns [`PosixFile::disk`] for a local file.
    pub fn disk(&self) -> Option<&Path> {
        self.local().map(PosixFile::disk)
    }

    /// Returns the file's memory mapping, if it is local and has been mapped.
    pub fn mapping(&self) -> Option<&super::Mapping> {
        self.local()?.mapping()
    }

    /// Returns how data reaches device memory. Only a local file can use cuFile.
    pub fn device_route(&self) -> &DeviceRoute {
        static REMOTE: LazyLock<DeviceRoute> =
            LazyLock::new(|| DeviceRoute { cufile: None, reason: c"the file is remote".into() });
        self.local().map_or_else(|| &*REMOTE, PosixFile::device_route)
    }

    /// Fills `into` from `offset` on, and returns the count, which is short only at the end of the file.
    pub fn read_into(&self, offset: u64, into: &mut [u8], retry: Retry) -> Result<usize> {
        let whole = Piece { offset, address: into.as_mut_ptr() as usize, size: into.len() };
        // SAFETY: each part lies in `into`.
        let read = |rest| unsafe { self.transfer(Direction::Read, rest, retry) };
        transfer_fully(Direction::Read, whole, read)
            .map_or_else(|short| short.error.map_or(Ok(short.count), Err), |()| Ok(whole.size))
    }

    /// Writes all of `bytes` at `offset`.
    pub fn write_all(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let whole = Piece { offset, address: bytes.as_ptr() as usize, size: bytes.len() };
        // SAFETY: each part lies in `bytes`.
        let write = |rest| unsafe { self.transfer(Direction::Write, rest, None) };
        transfer_fully(Direction::Write, whole, write)
            .map_err(|short| short.error.expect("a write stops only for an error"))
    }

    /// Flushes a local file to its disk, or waits for the parts that an upload has in flight.
    pub fn sync(&self) -> Result<()> {
        match self {
            Self::Local(file) => file.sync(),
            Self::Remote(file) => file.sync(),
            Self::Memory(_) => Ok(()),
        }
    }
}
