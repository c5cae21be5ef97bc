//! The backend for remote files. Requests run on the library's own tokio runtime, while workers wait.

mod adapter;
mod address;
mod aws_profile;
mod bucket;
mod cloud;
mod connecting;
mod credential_process;
mod failure;
mod listing;
mod multi_range;
mod network;
mod object;
mod part_sizes;
mod ranges;
mod read;
mod reply;
mod retry;
mod strong_version;
mod tls;
mod upload;
mod variables;
mod webhdfs;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

pub(crate) use address::endpoint_of;
pub(crate) use listing::{folders_beside, keys_beside, remove_object};
use object_store::{PutMode, UpdateVersion};
pub use retry::RetryControl;

use self::network::Network;
use self::object::{RemoteObject, Session};
use self::upload::Upload;
use super::{Endpoint, RemoteOptions};
use crate::error::{Error, Result};
use crate::monitor;
use crate::process::{is_readable, is_writable};
use crate::storage::{Direction, OpenMode, Piece, Retry, Storage};

/// An open remote object, which is either read or, with an upload, replaced as a whole.
pub struct RemoteFile {
    object: Arc<RemoteObject>,
    mode: OpenMode,
    upload: Option<Upload>,
    /// The control for calls that bring none of their own.
    retry: RetryControl,
}

impl RemoteFile {
    /// Opens a URL. With `probes`, an unknown size is fetched now, and otherwise by the first read.
    pub fn open(
        url: &[u8],
        mode: OpenMode,
        options: &RemoteOptions,
        retry: RetryControl,
        probes: bool,
    ) -> Result<Self> {
        let object = Arc::new(RemoteObject::new(url, options, retry.settings())?);
        let upload = mode.writes().then(|| Upload::new(&object, mode, &retry)).transpose()?;
        let file = Self { object, mode, upload, retry };
        if probes {
            file.size()?;
        }
        Ok(file)
    }

    /// Returns the URL without its secrets, for messages.
    pub fn name(&self) -> &str {
        &self.object.name
    }

    /// Returns the mode in which the file is open.
    pub fn mode(&self) -> OpenMode {
        self.mode
    }

    /// Returns the kind of server.
    pub fn endpoint(&self) -> Endpoint {
        if self.mode.reads() && self.object.is_taken_as_public() {
            Endpoint::S3Public
        } else {
            self.object.endpoint
        }
    }

    /// Returns the limit for one long read. To a nearby server, more connections would thrash the cache.
    pub fn max_connections(&self) -> usize {
        let network = Network::get().ok().filter(|_| self.object.is_near.load(Relaxed));
        network.map_or(usize::MAX, |network| 3 * network.runtime.metrics().num_workers())
    }

    /// Returns whether this process has begun an upload here. A forked child leaves one to its parent.
    pub fn is_own_upload(&self) -> bool {
        self.upload.as_ref().is_some_and(Upload::is_own)
    }

    /// Returns the ETag, or its substitute, of the version that has been read.
    pub fn version_tag(&self) -> Option<String> {
        self.object.version()?.version_tag.clone()
    }

    /// Makes the upload fail with HTTP 412 or 409 unless it replaces the version that `old` has
    /// read. With None, the object must not exist yet.
    pub fn set_write_condition(&self, old: Option<&Self>) -> Result<()> {
        let update = |old: &Self| -> Result<_> {
            let problem =
                "the server gives no ETag, so a part of an object cannot be changed safely";
            let version = old.object.version().filter(|version| version.version_tag.is_some());
            let version = version.ok_or_else(|| Error::unavailable(problem))?.clone();
            Ok(PutMode::Update(UpdateVersion {
                e_tag: version.version_tag,
                version: version.generation,
            }))
        };
        let mode = old.map_or(Ok(PutMode::Create), update)?;
        self.upload.as_ref().map_or(Ok(()), |upload| upload.set_mode(mode))
    }

    /// Waits for an upload's parts that are in flight.
    pub fn sync(&self) -> Result<()> {
        self.upload.as_ref().map_or(Ok(()), Upload::flush)
    }

    /// Completes an upload if `is_wanted`. Otherwise aborts it, which leaves any old object in place.
    pub fn finish(&self, is_wanted: bool, retry: Retry) -> Result<()> {
        let retry = retry.unwrap_or(&self.retry);
        self.upload.as_ref().map_or(Ok(()), |upload| upload.finish(is_wanted, retry))
    }
}

/// Fails with EFAULT, as a system call would, for a buffer on which a copy would crash.
unsafe fn check_memory(direction: Direction, piece: Piece) -> Result<()> {
    let is_usable = |address| match direction {
        // SAFETY: the piece is lent to the caller.
        Direction::Read => unsafe { is_writable(address) },
        Direction::Write => is_readable(address),
    };
    let Piece { address, size, .. } = piece;
    let is_valid = size == 0 || (is_usable(address) && is_usable(address + size - 1));
    if is_valid { Ok(()) } else { Err(Error::from_errno(libc::EFAULT)) }
}

impl Storage for RemoteFile {
    fn size(&self) -> Result<u64> {
        if let Some(size) = self.upload.as_ref().map(Upload::size).or(self.object.known_size()) {
            return Ok(size);
        }
        let session = Session { object: self.object.clone(), retry: self.retry.clone() };
        let start = Instant::now();
        let size = self.retry.block_on(async move {
            match session.object.endpoint {
                Endpoint::WebHdfs => webhdfs::check_status(&session).await,
                _ => ranges::probe_size(&session).await,
            }
        });
        monitor::note_remote(|totals| [&mut totals.size_probes, &mut totals.size_probe_ns], start);
        size
    }

    unsafe fn transfer(&self, direction: Direction, piece: Piece, retry: Retry) -> Result<usize> {
        let retry = retry.unwrap_or(&self.retry);
        let Some(upload) = &self.upload else {
            // SAFETY: the caller lends the memory to this call.
            return unsafe { self.read_concurrently(&[piece], retry) }.remove(0);
        };
        // SAFETY: the caller lends the memory to this call.
        let bytes = unsafe {
            check_memory(direction, piece)?;
            std::slice::from_raw_parts(piece.address as *const u8, piece.size)
        };
        upload.write(piece.offset, bytes, retry).map(|()| piece.size)
    }

    unsafe fn read_concurrently(
        &self,
        pieces: &[Piece],
        retry: &RetryControl,
    ) -> Vec<Result<usize>> {
        // SAFETY: the caller lends the pieces' memory to this call.
        let check = |&piece| unsafe { check_memory(Direction::Read, piece) }.map(|()| piece);
        let checked: Vec<_> = pieces.iter().map(check).collect();
        let session = Session { object: self.object.clone(), retry: retry.clone() };
        // SAFETY: the memory is lent, and the future is dropped before `block_on` returns.
        let reads = async move { unsafe { read::read_all(&session, &checked) }.await };
        retry.block_on(reads).unwrap_or_else(|error| vec![Err(error); pieces.len()])
    }
}
