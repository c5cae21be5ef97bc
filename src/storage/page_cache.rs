//! Queries and empties the page cache.

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::mapping::Mapping;
use super::syscall::retry_on_eintr;
use crate::error::{Error, Result};
use crate::process::page_size;

/// Returns `fd` as a `File` that is never closed. Closing a duplicate would release the file's locks.
fn borrowed(fd: BorrowedFd) -> std::mem::ManuallyDrop<File> {
    // SAFETY: the `File` is never dropped, so the descriptor keeps its one owner.
    std::mem::ManuallyDrop::new(unsafe { std::os::fd::FromRawFd::from_raw_fd(fd.as_raw_fd()) })
}

/// Returns a range's number of cached pages, and of all pages. A `size` of 0 means the rest.
pub(crate) fn residency(fd: BorrowedFd, offset: u64, size: u64) -> Result<(u64, u64)> {
    /// This bounds the memory for `mincore`'s answer.
    const PAGES_AT_ONCE: usize = 1 << 18;
    let (file, page) = (borrowed(fd), page_size() as u64);
    let length = file.metadata()?.len();
    let end = if size == 0 { length } else { length.min(offset.saturating_add(size)) };
    if offset >= end {
        return Ok((0, 0));
    }
    let (pages, mut cached) = (offset / page..end.div_ceil(page), 0);
    for first in pages.clone().step_by(PAGES_AT_ONCE) {
        let mut states = vec![0_u8; PAGES_AT_ONCE.min((pages.end - first) as usize)];
        let (start, size) = (first * page, states.len() * page as usize);
        let mapping = Mapping::new(&file, start..start + size as u64, false)?;
        let address = mapping.address_of(start) as _;
        // SAFETY: the range is mapped, and there is a state for each of its pages.
        retry_on_eintr(|| unsafe { libc::mincore(address, size, states.as_mut_ptr()) })?;
        cached += states.iter().filter(|&state| state & 1 == 1).count() as u64;
    }
    Ok((cached, pages.end - pages.start))
}

/// Evicts a range from the cache, except dirty or mapped pages. A `size` of 0 means the rest.
pub(crate) fn drop_range(fd: BorrowedFd, offset: u64, size: u64, syncs_first: bool) -> Result<()> {
    if syncs_first {
        borrowed(fd).sync_data()?;
    }
    let [offset, size] = [offset, size].map(|number| number.min(i64::MAX as u64) as i64);
    // SAFETY: the call takes plain values.
    match unsafe { libc::posix_fadvise64(fd.as_raw_fd(), offset, size, libc::POSIX_FADV_DONTNEED) }
    {
        0 => Ok(()),
        errno => Err(Error::from_errno(errno)),
    }
}

/// Empties the whole machine's page cache, which only root may do.
pub(crate) fn drop_all(with_inodes: bool, syncs_first: bool) -> Result<()> {
    const CONTROL: &str = "/proc/sys/vm/drop_caches";
    let refused =
        |error| Error::from(error).during(format!("write {CONTROL}")).with_remedy("only root can");
    let mut control = File::options().write(true).open(CONTROL).map_err(refused)?;
    if syncs_first {
        // SAFETY: sync has no preconditions.
        unsafe { libc::sync() };
    }
    std::io::Write::write_all(&mut control, if with_inodes { b"3" } else { b"1" }).map_err(refused)
}
