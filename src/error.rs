//! The one error type: a kind, the native code behind it, and a message for people.

use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    InvalidArgument,
    NotFound,
    Permission,
    Exists,
    NoSpace,
    Io,
    OutOfMemory,
    Cuda,
    CuFile,
    Unavailable,
    Cancelled,
    Compile,
    Callback,
    Damaged,
    Internal,
}

/// The code that a lower layer reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Native {
    None,
    Errno(i32),
    Cuda(i32),
    CuFile(i32),
    Nvrtc(i32),
    Http(i32),
}

/// A reason that a caller acts on. No decision is made from the words of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Other,
    /// The object store lacks the whole bucket, and not only the key.
    MissingBucket,
    /// The compiler could not find a header.
    MissingHeader,
    /// The process was short of descriptors or memory, so another try may succeed.
    Shortage,
    /// A number does not fit the type of the buffer, where it was to have this address.
    Overflow(usize),
    /// An object or an array has been replaced since it was opened.
    Changed,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub native: Native,
    pub cause: Cause,
    message: String,
}

impl Error {
    #[cold]
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, native: Native::None, cause: Cause::Other, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::InvalidArgument, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Kind::Unavailable, message)
    }

    pub fn damaged(message: impl Into<String>) -> Self {
        Self::new(Kind::Damaged, message)
    }

    pub fn from_errno(errno: i32) -> Self {
        io::Error::from_raw_os_error(errno).into()
    }

    pub fn with_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    pub fn with_native(self, native: Native) -> Self {
        Self { native, ..self }
    }

    pub fn with_cause(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    /// Says what was being done.
    #[cold]
    pub fn during(self, operation: impl Display) -> Self {
        Self { message: format!("{operation}: {}", self.message), ..self }
    }

    /// Says what the user can do about it.
    pub fn with_remedy(self, remedy: impl Display) -> Self {
        Self { message: format!("{}; {remedy}", self.message), ..self }
    }

    /// Adds a compiler's own words, on lines of their own.
    pub fn with_log(self, log: &str) -> Self {
        Self { message: format!("{}\n{log}", self.message).trim_end().into(), ..self }
    }

    pub fn is_errno(&self, errno: i32) -> bool {
        self.native == Native::Errno(errno)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let Some(errno) = error.raw_os_error() else {
            return Self::new(Kind::Io, error.to_string());
        };
        let kind = match errno {
            libc::ENOENT | libc::ENOTDIR => Kind::NotFound,
            libc::EACCES | libc::EPERM | libc::EROFS => Kind::Permission,
            libc::EEXIST => Kind::Exists,
            libc::ENOSPC | libc::EDQUOT => Kind::NoSpace,
            libc::ENOMEM => Kind::OutOfMemory,
            libc::EFAULT | libc::EISDIR | libc::ENAMETOOLONG | libc::EBADF => Kind::InvalidArgument,
            _ => Kind::Io,
        };
        let error = Self::new(kind, error.to_string()).with_native(Native::Errno(errno));
        match errno {
            libc::EMFILE => error.with_remedy("close other files, or raise `ulimit -n`"),
            libc::EFAULT => error.with_remedy(
                "check the buffer's address and size, and note that device memory cannot be used \
                 in a forked child",
            ),
            _ => error,
        }
    }
}

/// An empty vector with room for `count` values, or an error where `Vec` would abort.
pub fn try_with_capacity<T>(count: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(count).map_err(|_| {
        Error::new(Kind::OutOfMemory, format!("there is no memory for a table of {count} entries"))
    })?;
    Ok(vector)
}

/// Runs `body`, turning a panic into an error.
pub fn catch_panic<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = (panic.downcast_ref::<&str>().copied())
            .or_else(|| panic.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("no details");
        Err(Error::new(Kind::Internal, format!("a bug in kvikio: {text}")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_with_its_text() {
        let error = catch_panic::<()>(|| panic!("slot {} is missing", 7)).unwrap_err();
        assert_eq!(error.kind, Kind::Internal);
        assert!(error.to_string().contains("slot 7 is missing"));
    }
}
