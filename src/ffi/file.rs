//! Opening, closing, syncing and publishing files.

use std::ffi::c_char;
use std::ptr;
use std::sync::Arc;

use super::boundary::{self, guard};
use super::context::kvikio_context;
use super::extensible;
use super::future::kvikio_future;
use super::remote::{kvikio_remote_options, remote_options};
use super::status::kvikio_status;
use crate::config::CompatMode;
use crate::engine::{File, FileOptions};
use crate::error::{Error, Result};
use crate::storage::publish_path;

/// An open file.
pub struct kvikio_file(pub(super) Arc<File>);

/// Device memory goes through cuFile, and opening a local file fails if cuFile refuses the file.
/// URLs, and some requests on streams, still use bounce buffers.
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

/// With mode w: create the file if it is missing, but keep the contents of an existing file.
pub const KVIKIO_OPEN_NO_TRUNCATE: u64 = 1;
/// With mode w: write to a temporary draft, and leave the path unchanged until kvikio_file_publish.
pub const KVIKIO_OPEN_ATOMIC: u64 = 2;
/// For an array: read a virtual dataset's missing tiles as its fill value, instead of failing.
pub const KVIKIO_OPEN_SPARSE: u64 = 4;

/// Device memory is reached through pinned bounce buffers.
pub const KVIKIO_ROUTE_BOUNCE: i32 = 1;
/// Device memory is reached through cuFile.
pub const KVIKIO_ROUTE_CUFILE: i32 = 2;

/// Options for opening a file.
#[repr(C)]
pub struct kvikio_file_options {
    /// Set this to sizeof(kvikio_file_options).
    pub struct_size: usize,
    /// KVIKIO_OPEN_ flags.
    pub flags: u64,
    /// The context that runs the file's requests.
    pub context: *mut kvikio_context,
    /// A KVIKIO_COMPAT_ constant. The default is the context's setting.
    pub compat_mode: i32,
    /// The permissions of a new file, before the umask. The default is 0666.
    pub permissions: u32,
    /// Further options for a URL, or NULL.
    pub remote: *const kvikio_remote_options,
}

extensible::sizes!(kvikio_file_options: 40);

/// Checks and converts a `kvikio_file_options`. NULL gives the defaults.
pub(super) unsafe fn file_options(options: *const kvikio_file_options) -> Result<FileOptions> {
    let options = extensible::read(options)?;
    let known = KVIKIO_OPEN_NO_TRUNCATE | KVIKIO_OPEN_ATOMIC | KVIKIO_OPEN_SPARSE;
    boundary::check_flags(options.flags, known, "KVIKIO_OPEN_")?;
    if options.permissions > 0o7777 {
        return Err(Error::invalid(format!("{:#o} are no permissions", options.permissions)));
    }
    Ok(FileOptions {
        context: boundary::optional(options.context).map(|handle| handle.0.clone()),
        compat_mode: match options.compat_mode {
            0 => None,
            number => Some(CompatMode::from_number(number.into())?),
        },
        permissions: (options.permissions != 0).then_some(options.permissions),
        keep_contents: options.flags & KVIKIO_OPEN_NO_TRUNCATE != 0,
        is_atomic: options.flags & KVIKIO_OPEN_ATOMIC != 0,
        is_sparse: options.flags & KVIKIO_OPEN_SPARSE != 0,
        remote: remote_options(options.remote)?,
    })
}

/// Returns a new reference to the file, since another thread may free the handle during the call.
pub(super) unsafe fn borrow(file: *const kvikio_file) -> Result<Arc<File>> {
    boundary::required(file, "file").map(|handle| handle.0.clone())
}

/// Opens a local file or a URL. `mode` is as for fopen: r, w or a, then any of +, x and b.
///
/// In mode a, every write goes to the end of the file, in the order of the calls, whatever its
/// offset. Directories, pipes and sockets are refused.
///
/// Text that starts with a scheme and :// is a URL: see the KVIKIO_ENDPOINT_ constants. In mode r,
/// the object's version is pinned, and reads fail once the object has changed. In mode w, an object
/// of S3, GCS or Azure must be written in order. The object appears at the close, unless a write to
/// it has failed. With KVIKIO_OPEN_ATOMIC, it appears at kvikio_file_publish.
///
/// Errors: storage errors, CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_open(
    path_or_url: *const c_char,
    mode: *const c_char,
    options: *const kvikio_file_options,
    out: *mut *mut kvikio_file,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        let path = boundary::path(path_or_url, "path_or_url")?;
        let file = File::open(path, boundary::text(mode, "mode")?, &file_options(options)?)?;
        Ok(kvikio_file(Arc::new(file)))
    })
}

/// Opens the file that a descriptor refers to, with the same access. The caller still owns `fd`,
/// and may close it at once. The descriptor's file position is never used or moved. As with any
/// descriptor, closing the file releases this process's F_SETLK locks on the file.
///
/// Errors: storage errors, CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_open_fd(
    fd: i32,
    options: *const kvikio_file_options,
    out: *mut *mut kvikio_file,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        Ok(kvikio_file(Arc::new(File::from_descriptor(fd, &file_options(options)?)?)))
    })
}

/// Waits for the file's requests and their callbacks, closes the file and frees the handle. The
/// handle is freed on failure too. Fails if a write has failed and no wait, poll or sync has
/// reported that failure. An atomic file that was not published is discarded, with
/// KVIKIO_ERROR_CANCELLED.
///
/// Errors: write errors, CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_close(file: *mut kvikio_file) -> kvikio_status {
    guard(|| {
        // A callback may still use the handle, so the handle is freed last.
        let closed = borrow(file).map_or(Ok(()), |file| file.close());
        drop(boundary::consume_handle(file));
        closed
    })
}

/// Gets the file's current size in bytes. Does not wait for writes in flight.
///
/// Errors: storage errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_size(
    file: *const kvikio_file,
    out: *mut u64,
) -> kvikio_status {
    boundary::produce(out, || borrow(file)?.size())
}

/// Gets the file's descriptor. The library owns the descriptor, which is valid until the file is
/// closed or published. Stores -1 on failure.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_fd(file: *const kvikio_file, out: *mut i32) -> kvikio_status {
    boundary::produce_or(out, -1, || borrow(file)?.descriptor(false))
}

/// Gets a second descriptor of the file, opened with O_DIRECT. The rules of kvikio_file_fd apply.
/// Fails with KVIKIO_ERROR_UNAVAILABLE if the file system refuses direct I/O.
///
/// Errors: storage errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_direct_fd(
    file: *const kvikio_file,
    out: *mut i32,
) -> kvikio_status {
    boundary::produce_or(out, -1, || borrow(file)?.descriptor(true))
}

/// Gets the KVIKIO_ROUTE_ constant that says how the file reaches device memory. `reason`, unless
/// NULL, gets a text that says why, and is valid until the file is closed or published.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_route(
    file: *const kvikio_file,
    out: *mut i32,
    reason: *mut *const c_char,
) -> kvikio_status {
    boundary::store(reason, ptr::null());
    boundary::produce(out, || {
        borrow(file)?.route(|route| {
            boundary::store(reason, route.reason.as_ptr());
            if route.cufile.is_some() { KVIKIO_ROUTE_CUFILE } else { KVIKIO_ROUTE_BOUNCE }
        })
    })
}

/// Waits for the file's earlier requests, then sets the file's size. New bytes read as zeros.
///
/// Errors: storage errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_truncate(file: *mut kvikio_file, size: u64) -> kvikio_status {
    guard(|| borrow(file)?.truncate(size))
}

/// Reserves disk space for the first `size` bytes, and extends a shorter file. No data changes.
/// Fails with KVIKIO_ERROR_UNAVAILABLE if the file system cannot reserve space.
///
/// Errors: storage errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_preallocate(
    file: *mut kvikio_file,
    size: u64,
) -> kvikio_status {
    guard(|| borrow(file)?.preallocate(size))
}

/// Waits for the file's earlier requests, then makes the file's data durable with fsync. Also fails
/// if a write has failed and no call has reported that failure. An upload is durable once closed.
///
/// Errors: write errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_sync(file: *mut kvikio_file) -> kvikio_status {
    guard(|| borrow(file)?.sync())
}

/// Starts a sync like kvikio_file_sync, and gets its future, whose count is 0. If nothing waits for
/// the future, the next sync or the close reports its failure.
///
/// Errors: common errors only. The future reports write errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_start_sync(
    file: *mut kvikio_file,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    boundary::produce_handle(out, || borrow(file)?.start_sync().map(kvikio_future))
}

/// Puts a file that was opened with KVIKIO_OPEN_ATOMIC in place at its path. Waits for the file's
/// requests, syncs the draft, renames it to the path and syncs the folder. A process that is killed
/// at any moment leaves either the old file or the new one.
///
/// If any write, truncate or sync of the draft failed, was refused or was cancelled, the call fails
/// and the old file stays. If only the folder's sync fails, the new file is in place, but may not
/// be durable. Whatever the result, the file takes no more requests, and kvikio_file_close must
/// still free the handle.
///
/// Errors: write errors, CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_publish(file: *mut kvikio_file) -> kvikio_status {
    guard(|| borrow(file)?.publish())
}

/// Starts what kvikio_file_publish does, and gets its future, whose count is 0. The file takes no
/// more requests. If nothing waits for the future, the close reports its failure.
///
/// Errors: common errors only. The future reports write errors and CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_start_publish(
    file: *mut kvikio_file,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    boundary::produce_handle(out, || borrow(file)?.start_publish().map(kvikio_future))
}

/// Syncs the file at `temporary`, renames it to `path` and syncs the folder. Use this for a file
/// that several processes have written. Each process must first have synced and closed the file.
///
/// Errors: storage errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_path_publish(
    temporary: *const c_char,
    path: *const c_char,
) -> kvikio_status {
    guard(|| publish_path(boundary::path(temporary, "temporary")?, boundary::path(path, "path")?))
}
