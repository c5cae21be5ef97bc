use std::ffi::c_char;
use std::ptr;
use std::sync::Arc;

use super::boundary::{self, guard};
use super::context::kvikio_context;
use super::extensible;
use super::remote::{kvikio_remote_options, remote_options};
use super::status::kvikio_status;
use crate::config::CompatMode;
use crate::engine::{File, FileOptions};
use crate::error::{Error, Result};
use crate::storage::publish_path;

/// An open file.
pub struct kvikio_file(pub(super) Arc<File>);

/// Device memory goes through cuFile, and a local file that it cannot take is not opened. URLs, and
/// some requests on streams, still use bounce buffers.
pub const KVIKIO_COMPAT_OFF: i32 = 1;
/// Device memory goes through bounce buffers, and no transfer loads libcufile.
pub const KVIKIO_COMPAT_ON: i32 = 2;
/// Device memory goes through cuFile only where GPUDirect Storage is really available.
pub const KVIKIO_COMPAT_AUTO: i32 = 3;

const _: () = assert!(
    CompatMode::Off as i32 == KVIKIO_COMPAT_OFF
        && CompatMode::On as i32 == KVIKIO_COMPAT_ON
        && CompatMode::Auto as i32 == KVIKIO_COMPAT_AUTO
);

/// With mode w: create the file if it is missing, but keep what it holds.
pub const KVIKIO_OPEN_NO_TRUNCATE: u64 = 1;
/// With mode w: leave the path as it is until kvikio_file_publish, and write to a draft meanwhile.
pub const KVIKIO_OPEN_ATOMIC: u64 = 2;
/// For an array: a virtual dataset's missing tiles read as its fill value, and are no error.
pub const KVIKIO_OPEN_SPARSE: u64 = 4;

/// Device memory is reached through pinned bounce buffers.
pub const KVIKIO_ROUTE_BOUNCE: i32 = 1;
/// Device memory is reached through cuFile.
pub const KVIKIO_ROUTE_CUFILE: i32 = 2;

/// Options for opening a file.
#[repr(C)]
pub struct kvikio_file_options {
    /// sizeof(kvikio_file_options).
    pub struct_size: usize,
    /// KVIKIO_OPEN_ flags.
    pub flags: u64,
    /// The context that runs the file's requests.
    pub context: *mut kvikio_context,
    /// A KVIKIO_COMPAT_ constant. The default is the context's setting.
    pub compat_mode: i32,
    /// The permissions of a new file, before the umask. The default is 0666.
    pub permissions: u32,
    /// For a URL.
    pub remote: *const kvikio_remote_options,
}

extensible::sizes!(kvikio_file_options: 40);

pub(super) unsafe fn file_options(options: *const kvikio_file_options) -> Result<FileOptions> {
    let options = unsafe { extensible::read(options) }?;
    boundary::check_flags(
        options.flags,
        KVIKIO_OPEN_NO_TRUNCATE | KVIKIO_OPEN_ATOMIC | KVIKIO_OPEN_SPARSE,
        "KVIKIO_OPEN_",
    )?;
    if options.permissions > 0o7777 {
        return Err(Error::invalid(format!("{:#o} are no permissions", options.permissions)));
    }
    Ok(FileOptions {
        context: unsafe { boundary::optional(options.context) }.map(|handle| handle.0.clone()),
        compat_mode: match options.compat_mode {
            0 => None,
            number => Some(CompatMode::from_number(number.into())?),
        },
        permissions: (options.permissions != 0).then_some(options.permissions),
        keep_contents: options.flags & KVIKIO_OPEN_NO_TRUNCATE != 0,
        is_atomic: options.flags & KVIKIO_OPEN_ATOMIC != 0,
        is_sparse: options.flags & KVIKIO_OPEN_SPARSE != 0,
        remote: unsafe { remote_options(options.remote) }?,
    })
}

/// A reference of the call's own, since another thread may close the file while the call waits.
pub(super) unsafe fn borrow(file: *const kvikio_file) -> Result<Arc<File>> {
    unsafe { boundary::required(file, "file") }.map(|handle| handle.0.clone())
}

/// Opens a file. `mode` is as for fopen: r, w or a, then any of +, x and b.
///
/// In mode a, every write goes to the end of the file, in the order of the calls, whatever its
/// offset. Directories, pipes and sockets are refused.
///
/// Text that starts with a scheme and :// is a URL: see the KVIKIO_ENDPOINT_ constants. In mode r, its
/// version is pinned, and reads fail once it has changed. In mode w, an object of S3, GCS or Azure is
/// written in order, and appears at the close, unless any write to it has failed. An atomic one
/// appears at the publish.
///
/// Errors: those of storage, CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_open(
    path_or_url: *const c_char,
    mode: *const c_char,
    options: *const kvikio_file_options,
    out: *mut *mut kvikio_file,
) -> kvikio_status {
    unsafe {
        boundary::produce_handle(out, || {
            let path = boundary::path(path_or_url, "path_or_url")?;
            let file = File::open(path, boundary::text(mode, "mode")?, &file_options(options)?)?;
            Ok(kvikio_file(Arc::new(file)))
        })
    }
}

/// Opens the file that `fd` refers to, with the same access. `fd` stays the caller's, who may
/// close it at once. Its file position is never used or moved. As with any descriptor, closing the
/// file releases this process's F_SETLK locks on it.
///
/// Errors: those of storage, CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_open_fd(
    fd: i32,
    options: *const kvikio_file_options,
    out: *mut *mut kvikio_file,
) -> kvikio_status {
    unsafe {
        boundary::produce_handle(out, || {
            Ok(kvikio_file(Arc::new(File::from_descriptor(fd, &file_options(options)?)?)))
        })
    }
}

/// Waits for the file's requests and their callbacks, closes it and frees the handle, whatever the
/// result. Fails if a write has failed and no wait, poll or sync has reported that.
/// An atomic file that was not published is discarded, with KVIKIO_ERROR_CANCELLED.
///
/// Errors: those of a write, CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_close(file: *mut kvikio_file) -> kvikio_status {
    guard(|| unsafe {
        // A callback may still use the handle, so it goes last.
        let closed = borrow(file).map_or(Ok(()), |file| file.close());
        drop(boundary::consume_handle(file));
        closed
    })
}

/// Gets the present size in bytes. Does not wait for writes in flight.
///
/// Errors: those of storage.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_size(
    file: *const kvikio_file,
    out: *mut u64,
) -> kvikio_status {
    unsafe { boundary::produce(out, 0, || borrow(file)?.size()) }
}

/// Gets the file's descriptor, which is the library's, and valid until the file is closed or published.
/// Stores -1 on failure.
///
/// Errors: only the common ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_fd(file: *const kvikio_file, out: *mut i32) -> kvikio_status {
    unsafe { boundary::produce(out, -1, || borrow(file)?.descriptor(false)) }
}

/// As kvikio_file_fd, for a second descriptor that has O_DIRECT. Where the file system refuses
/// that, fails with KVIKIO_ERROR_UNAVAILABLE.
///
/// Errors: those of storage.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_direct_fd(
    file: *const kvikio_file,
    out: *mut i32,
) -> kvikio_status {
    unsafe { boundary::produce(out, -1, || borrow(file)?.descriptor(true)) }
}

/// Gets the way in which the file reaches device memory: a KVIKIO_ROUTE_ constant. `reason`, unless
/// NULL, gets a text that says why, and is valid until the file is closed or published.
///
/// Errors: only the common ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_route(
    file: *const kvikio_file,
    out: *mut i32,
    reason: *mut *const c_char,
) -> kvikio_status {
    unsafe {
        boundary::store(reason, ptr::null());
        boundary::produce(out, 0, || {
            borrow(file)?.route(|route| {
                boundary::store(reason, route.reason.as_ptr());
                if route.cufile.is_some() { KVIKIO_ROUTE_CUFILE } else { KVIKIO_ROUTE_BOUNCE }
            })
        })
    }
}

/// Waits for the file's requests so far, then sets its size. New bytes read as zeros.
///
/// Errors: those of storage.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_truncate(file: *mut kvikio_file, size: u64) -> kvikio_status {
    guard(|| unsafe { borrow(file) }?.truncate(size))
}

/// Reserves disk space for the first `size` bytes, and extends a shorter file. No data changes.
/// Fails with KVIKIO_ERROR_UNAVAILABLE where the file system cannot reserve.
///
/// Errors: those of storage.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_preallocate(
    file: *mut kvikio_file,
    size: u64,
) -> kvikio_status {
    guard(|| unsafe { borrow(file) }?.preallocate(size))
}

/// Waits for the file's requests so far, then makes its data durable with fsync. Also fails if a
/// write has failed and nothing has reported that. An upload is durable only once it is closed.
///
/// Errors: those of a write.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_sync(file: *mut kvikio_file) -> kvikio_status {
    guard(|| unsafe { borrow(file) }?.sync())
}

/// For a file opened with KVIKIO_OPEN_ATOMIC: waits for its requests, syncs it, renames it to its
/// path and syncs the folder. A process killed at any moment leaves the old file or the new one.
///
/// If any write, truncate or sync of it has failed, or was refused or cancelled, this fails, and the
/// old file stays. If only the folder's sync fails, the new one is in place, but may not be durable.
/// In any case the file takes no more requests, and kvikio_file_close must still free the handle.
///
/// Errors: those of a write, CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_publish(file: *mut kvikio_file) -> kvikio_status {
    guard(|| unsafe { borrow(file) }?.publish())
}

/// Syncs the file at `temporary`, renames it to `path` and syncs the folder. This is for a file that
/// several processes have written; each must have synced and closed it.
///
/// Errors: those of storage.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_path_publish(
    temporary: *const c_char,
    path: *const c_char,
) -> kvikio_status {
    guard(|| unsafe {
        publish_path(boundary::path(temporary, "temporary")?, boundary::path(path, "path")?)
    })
}
