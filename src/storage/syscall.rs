//! Thin wrappers for the system calls that local files need.

use std::ffi::{CString, c_int};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Direction, Piece};
use crate::error::{Error, Result};

/// Makes a system call, again if a signal interrupts it. A negative result becomes its `errno`.
pub(crate) fn retry_on_eintr<T: TryInto<usize>>(mut call: impl FnMut() -> T) -> Result<usize> {
    loop {
        if let Ok(result) = call().try_into() {
            return Ok(result);
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error.into());
        }
    }
}

/// Returns `path` as a C string. Fails if the path holds a NUL byte.
pub(crate) fn c_path(path: &Path) -> Result<CString> {
    CString::new(path.as_os_str().as_bytes())
        .map_err(|_| Error::invalid("the path holds a NUL byte"))
}

/// Opens `path` with these flags. The descriptor is closed on exec.
pub(crate) fn open(path: &Path, flags: c_int, permissions: u32) -> Result<File> {
    let path = c_path(path)?;
    let flags = flags | libc::O_CLOEXEC | libc::O_NOCTTY;
    // SAFETY: `path` is a C string, and the new descriptor has no other owner.
    unsafe {
        let fd = retry_on_eintr(|| libc::open64(path.as_ptr(), flags, permissions))?;
        Ok(File::from_raw_fd(fd as RawFd))
    }
}

/// Returns a path to the very file that `fd` refers to, even after a rename or an unlink.
pub(crate) fn proc_path(fd: RawFd) -> PathBuf {
    format!("/proc/self/fd/{fd}").into()
}

/// Returns whether `path` is on NFS. For a missing file, its folder decides.
pub(crate) fn is_on_nfs(path: &Path) -> bool {
    let file_system = |path: &Path| {
        let (path, mut info) = (c_path(path).ok()?, MaybeUninit::<libc::statfs>::uninit());
        // SAFETY: `path` is a C string, and `info` is read only after the call has filled it.
        unsafe {
            (libc::statfs(path.as_ptr(), info.as_mut_ptr()) == 0).then(|| info.assume_init().f_type)
        }
    };
    file_system(path).or_else(|| file_system(&path.with_file_name(".")))
        == Some(libc::NFS_SUPER_MAGIC)
}

/// Calls `fcntl` with a command whose argument is an integer.
pub(crate) fn fcntl(fd: RawFd, command: c_int, argument: c_int) -> Result<c_int> {
    // SAFETY: the commands used here take an integer, and fail on a bad descriptor.
    retry_on_eintr(|| unsafe { libc::fcntl(fd, command, argument) }).map(|flags| flags as c_int)
}

/// Returns the magic number of the file system that holds `fd`, as in `statfs`.
pub(crate) fn file_system(fd: RawFd) -> Option<u64> {
    let mut info = MaybeUninit::<libc::statfs>::uninit();
    // SAFETY: `info` is read only after the call has filled it.
    unsafe { (libc::fstatfs(fd, info.as_mut_ptr()) == 0).then(|| info.assume_init().f_type as u64) }
}

/// Makes one `pread` or `pwrite`, and returns its count.
///
/// # Safety
/// The piece's memory is lent to this call.
pub(crate) unsafe fn transfer(fd: RawFd, direction: Direction, piece: Piece) -> Result<usize> {
    let Piece { offset, address, size } = piece;
    // SAFETY: the caller lends the memory, and the kernel checks the address.
    retry_on_eintr(|| unsafe {
        match direction {
            Direction::Read => libc::pread64(fd, address as _, size, offset as i64),
            Direction::Write => libc::pwrite64(fd, address as _, size, offset as i64),
        }
    })
}
