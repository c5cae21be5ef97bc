//! The page cache, and the disk that a path is on.

use std::ffi::c_char;
use std::os::fd::BorrowedFd;

use super::boundary::{self, guard};
use super::extensible;
use super::status::kvikio_status;
use crate::error::{Error, Result};
use crate::storage::{Disk, page_cache};

/// Write dirty pages to the disk first, since dirty pages cannot be dropped.
pub const KVIKIO_DROP_SYNC_FIRST: u64 = 1;
/// For the whole system: also drop cached folders and inodes.
pub const KVIKIO_DROP_INODES: u64 = 2;

/// A whole disk, or an NVMe drive's controller.
#[repr(C)]
pub struct kvikio_block_device {
    /// Set this to sizeof(kvikio_block_device) before the call.
    pub struct_size: usize,
    /// The device's name, such as "sda", "dm-0" or "nvme0".
    pub name: [c_char; 64],
    /// The device's dev_t.
    pub id: u64,
    /// The major part of `id`.
    pub major_number: u32,
    /// The minor part of `id`.
    pub minor_number: u32,
}

extensible::sizes!(kvikio_block_device: 88);

unsafe fn with_descriptor<T>(
    fd: i32,
    verb: &str,
    body: impl FnOnce(BorrowedFd) -> Result<T>,
) -> Result<T> {
    let outcome = match fd {
        0.. => body(BorrowedFd::borrow_raw(fd)),
        _ => Err(Error::from_errno(libc::EBADF)),
    };
    outcome.map_err(|error| error.during(format!("{verb} the cached pages of descriptor {fd}")))
}

/// Counts the pages in a range of a readable file, and how many of them are in the page cache. A
/// `size` of 0 means the rest of the file, and either output may be NULL. Linux reports all pages
/// as cached if the process neither owns the file nor may write it.
///
/// Errors: storage errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_page_cache_query(
    fd: i32,
    offset: u64,
    size: u64,
    cached: *mut u64,
    total: *mut u64,
) -> kvikio_status {
    guard(|| {
        let counts = with_descriptor(fd, "count", |fd| page_cache::residency(fd, offset, size));
        let (some, all) = counts.clone().unwrap_or_default();
        boundary::store(cached, some);
        boundary::store(total, all);
        counts.map(drop)
    })
}

/// Drops the whole pages of a range from the page cache, except those that are dirty or mapped. A
/// `size` of 0 means the rest of the file. `flags` is KVIKIO_DROP_SYNC_FIRST or 0.
///
/// Errors: storage errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_page_cache_drop(
    fd: i32,
    offset: u64,
    size: u64,
    flags: u64,
) -> kvikio_status {
    guard(|| {
        boundary::check_flags(flags, KVIKIO_DROP_SYNC_FIRST, "KVIKIO_DROP_")?;
        with_descriptor(fd, "drop", |fd| page_cache::drop_range(fd, offset, size, flags != 0))
    })
}

/// Empties the page cache of the whole system. Only root can do this. `flags` are KVIKIO_DROP_
/// flags.
///
/// Errors: storage errors.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_page_cache_drop_all(flags: u64) -> kvikio_status {
    guard(|| {
        boundary::check_flags(flags, KVIKIO_DROP_SYNC_FIRST | KVIKIO_DROP_INODES, "KVIKIO_DROP_")?;
        page_cache::drop_all(flags & KVIKIO_DROP_INODES != 0, flags & KVIKIO_DROP_SYNC_FIRST != 0)
    })
}

/// Finds the disk that a path is on. RAID and LVM volumes count as disks. Fails with
/// KVIKIO_ERROR_NOT_FOUND on a file system without a disk, such as tmpfs or NFS.
///
/// Errors: storage errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_path_get_block_device(
    path: *const c_char,
    out: *mut kvikio_block_device,
) -> kvikio_status {
    extensible::fill(out, || {
        let path = boundary::path(path, "path")?;
        let Disk { name, major: major_number, minor: minor_number } = Disk::of(path)?;
        let (name, id) = (boundary::fixed_text(&name), libc::makedev(major_number, minor_number));
        Ok(kvikio_block_device { struct_size: 0, name, id, major_number, minor_number })
    })
}
