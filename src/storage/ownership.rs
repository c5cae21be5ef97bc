//! Copies a file's owner and permissions to its replacement, never giving wider access.

use std::ffi::CStr;
use std::fs::{File, Metadata, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use super::syscall::{c_path, retry_on_eintr};
use crate::error::Result;

const ACL: &CStr = c"system.posix_acl_access";

/// The owner, group, permission bits and access control list of a file or a folder.
pub(crate) struct Ownership {
    user: u32,
    group: u32,
    mode: u32,
    acl: Option<Vec<u8>>,
}

impl Ownership {
    /// Reads the ownership of `path`, whose `metadata` the caller has already.
    pub fn of(path: &Path, metadata: &Metadata) -> Result<Self> {
        let path = c_path(path)?;
        let get = |into: &mut [u8]| {
            // SAFETY: both names are C strings, and the buffer comes with its size.
            retry_on_eintr(|| unsafe {
                libc::getxattr(path.as_ptr(), ACL.as_ptr(), into.as_mut_ptr().cast(), into.len())
            })
        };
        let acl = match get(&mut []) {
            Err(none) if none.is_errno(libc::ENODATA) || none.is_errno(libc::EOPNOTSUPP) => None,
            size => {
                let mut acl = vec![0; size?];
                get(&mut acl).map(|size| Some(acl[..size].into()))?
            }
        };
        // A folder's setgid and sticky bits decide who owns its files, and who may remove them.
        let mode = metadata.mode() & if metadata.is_dir() { 0o3777 } else { 0o777 };
        Ok(Self { user: metadata.uid(), group: metadata.gid(), mode, acl })
    }

    /// Applies as much to `file` as this process may. Whatever fails leaves the file more private.
    pub fn give_to(&self, file: &File) {
        let Ok(now) = file.metadata() else { return };
        let has_group = now.gid() == self.group || fchown(file, None, Some(self.group)).is_ok();
        let fd = file.as_raw_fd();
        // SAFETY: the name is a C string, and the list comes with its size.
        let has_acl = unsafe {
            // The folder may have given the file a list of its own.
            libc::fremovexattr(fd, ACL.as_ptr());
            let set =
                |acl: &[u8]| libc::fsetxattr(fd, ACL.as_ptr(), acl.as_ptr().cast(), acl.len(), 0);
            self.acl.as_ref().is_none_or(|acl| has_group && set(acl) == 0)
        };
        let common_bits = self.mode >> 3 & self.mode & 0o7;
        let mode = match (has_group, has_acl) {
            (true, true) => self.mode,
            // Without the old file's ACL, the bits alone cannot keep the same users out.
            (_, false) => self.mode & !0o77,
            (false, _) => self.mode & !0o77 | common_bits << 3 | common_bits,
        };
        let _ = file.set_permissions(Permissions::from_mode(mode));
        if now.uid() != self.user {
            let _ = fchown(file, Some(self.user), None);
        }
    }
}
