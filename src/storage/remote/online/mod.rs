//! Remote files, on a runtime of the library's own. The engine's threads only wait for it.

mod address;
mod bridge;
mod cloud;
mod freshness;
mod listing;
mod network;
mod object;
mod ranges;
mod reply;
mod retry;
mod several;
mod tls;
mod upload;
mod webhdfs;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

pub use address::endpoint_of;
use futures_util::future::join_all;
pub use listing::folders_beside;
use object_store::{PutMode, UpdateVersion};
pub use retry::RetryControl;

use self::network::Network;
use self::object::Object;
use self::upload::Upload;
use super::{Endpoint, RemoteOptions};
use crate::error::{Error, Kind, Result};
use crate::monitor;
use crate::process::{is_readable, is_writable};
use crate::storage::{Direction, OpenMode, Piece, Storage};

pub struct RemoteFile {
    object: Arc<Object>,
    mode: OpenMode,
    upload: Option<Upload>,
    /// For what no request asks for.
    retry: RetryControl,
}

impl RemoteFile {
    /// Unless it `probes`, or is given the size, that is learnt from the first read.
    pub fn open(
        url: &[u8],
        mode: OpenMode,
        options: &RemoteOptions,
        retry: RetryControl,
        probes: bool,
    ) -> Result<Self> {
        let of_kind = |endpoint| -> Result<Self> {
            let object = Arc::new(Object::new(url, endpoint, options, retry.settings())?);
            let upload = mode.writes().then(|| Upload::new(&object, mode, &retry)).transpose()?;
            let file = Self { object, mode, upload, retry: retry.clone() };
            if probes {
                file.size()?;
            }
            Ok(file)
        };
        let endpoint = endpoint_of(url, options)?;
        // A public object is refused too, if the signature is of another account's or has expired.
        let may_be_public = endpoint == Endpoint::S3
            && options.endpoint.is_none()
            && options.allows(Endpoint::S3Public);
        of_kind(endpoint).or_else(|refusal| match refusal.kind {
            Kind::Permission if may_be_public && mode.reads() => {
                of_kind(Endpoint::S3Public).map_err(|_| refusal)
            }
            _ => Err(refusal),
        })
    }

    pub fn name(&self) -> &str {
        &self.object.name
    }

    pub fn mode(&self) -> OpenMode {
        self.mode
    }

    pub fn endpoint(&self) -> Endpoint {
        self.object.endpoint
    }

    /// For one long read. From a server next door, more would only push each other out of the cache.
    pub fn most_connections(&self) -> usize {
        let network = Network::get().ok().filter(|_| self.object.is_near.load(Relaxed));
        network.map_or(usize::MAX, |network| 3 * network.runtime.metrics().num_workers())
    }

    /// A forked child leaves an upload to its parent.
    pub fn is_own_upload(&self) -> bool {
        self.upload.as_ref().is_some_and(Upload::is_own)
    }

    /// What the server has given to tell the version that has been read from others.
    pub fn stamp(&self) -> Option<String> {
        self.object.version()?.stamp.clone()
    }

    /// Makes an upload fail with HTTP 412 or 409, unless it replaces the version that `old` has read,
    /// or with None, no object at all.
    pub fn replace_only(&self, old: Option<&Self>) -> Result<()> {
        let mode =
            match old.map(|old| old.object.version().filter(|version| version.stamp.is_some())) {
                None => PutMode::Create,
                Some(Some(old)) => PutMode::Update(UpdateVersion {
                    e_tag: old.stamp.clone(),
                    version: old.generation.clone(),
                }),
                Some(None) => {
                    return Err(Error::unavailable(
                        "the server gives no ETag, so a part of an object cannot be changed safely",
                    ));
                }
            };
        self.upload.as_ref().map_or(Ok(()), |upload| upload.set_mode(mode))
    }

    /// Waits for the parts that are on their way.
    pub fn sync(&self) -> Result<()> {
        self.upload.as_ref().map_or(Ok(()), Upload::settle)
    }

    /// Makes an upload's object appear, or else leaves the old one.
    pub fn finish(&self, is_wanted: bool, retry: Option<&RetryControl>) -> Result<()> {
        self.upload
            .as_ref()
            .map_or(Ok(()), |upload| upload.finish(is_wanted, retry.unwrap_or(&self.retry)))
    }
}

/// A system call would refuse such a buffer, where a copy would crash.
unsafe fn check_memory(direction: Direction, piece: Piece) -> Result<()> {
    let is_usable = |address| match direction {
        // SAFETY: the piece is lent to the caller.
        Direction::Read => unsafe { is_writable(address) },
        Direction::Write => is_readable(address),
    };
    match piece.size == 0 || (is_usable(piece.address) && is_usable(piece.address + piece.size - 1))
    {
        true => Ok(()),
        false => Err(Error::from_errno(libc::EFAULT)),
    }
}

/// # Safety
/// The pieces' memory is lent to the future.
async unsafe fn read_together(
    object: &Object,
    retry: &RetryControl,
    pieces: &[Result<Piece>],
) -> Vec<Result<usize>> {
    if let Ok(all) = pieces.iter().cloned().collect::<Result<Vec<_>>>()
        // SAFETY: the caller's promise.
        && unsafe { several::try_read(object, retry, &all) }.await
    {
        return all.iter().map(|piece| Ok(piece.size)).collect();
    }
    let read = |piece: Result<Piece>| async move {
        // SAFETY: the caller's promise.
        unsafe { ranges::read(object, retry, piece?) }.await
    };
    join_all(pieces.iter().cloned().map(read)).await
}

impl Storage for RemoteFile {
    fn size(&self) -> Result<u64> {
        if let Some(size) = self.upload.as_ref().map(Upload::size).or(self.object.known_size()) {
            return Ok(size);
        }
        let (object, retry, start) = (self.object.clone(), self.retry.clone(), Instant::now());
        let size = self.retry.block_on(async move {
            match object.endpoint {
                Endpoint::WebHdfs => webhdfs::check_status(&object, &retry).await,
                _ => ranges::probe(&object, &retry).await,
            }
        });
        monitor::note_remote(|totals| (&mut totals.size_probes, &mut totals.size_probe_ns), start);
        size
    }

    unsafe fn transfer(
        &self,
        direction: Direction,
        piece: Piece,
        retry: Option<&RetryControl>,
    ) -> Result<usize> {
        let retry = retry.unwrap_or(&self.retry);
        let Some(upload) = &self.upload else {
            // SAFETY: the caller's promise.
            return unsafe { self.read_each(&[piece], retry) }.remove(0);
        };
        // SAFETY: the caller's promise.
        let bytes = unsafe {
            check_memory(direction, piece)?;
            std::slice::from_raw_parts(piece.address as *const u8, piece.size)
        };
        upload.write(piece.offset, bytes, retry).map(|()| piece.size)
    }

    unsafe fn read_each(&self, pieces: &[Piece], retry: &RetryControl) -> Vec<Result<usize>> {
        // SAFETY: the caller's promise.
        let check =
            |&piece: &Piece| unsafe { check_memory(Direction::Read, piece) }.map(|()| piece);
        let checked = pieces.iter().map(check);
        let (checked, object, kept): (Vec<_>, _, _) =
            (checked.collect(), self.object.clone(), retry.clone());
        let counts = retry.block_on(async move {
            let (object, retry) = (&*object, &kept);
            // SAFETY: the caller's promise, and this is dropped before `block_on` returns.
            let read = |pieces| unsafe { read_together(object, retry, pieces) };
            let reads = async { join_all(checked.chunks(several::MOST).map(read)).await.concat() };
            match object.endpoint {
                Endpoint::WebHdfs => webhdfs::guard(object, retry, reads).await,
                _ => Ok(reads.await),
            }
        });
        counts.unwrap_or_else(|error| vec![Err(error); pieces.len()])
    }
}
