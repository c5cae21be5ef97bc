//! The one error type: a kind, the native code behind it, and a message for people.

use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A result whose error defaults to this library's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an error, which the C API returns as its status code.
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
    /// S3 denies the request, as it does for an absent key without the right to list.
    AccessDenied,
    /// S3 has the bucket in this other region.
    WrongRegion(&'static str),
    /// The compiler could not find a header.
    MissingHeader,
    /// The process was short of descriptors or memory, so another try may succeed.
    Shortage,
    /// A number does not fit the buffer's element type. This is the address it would have had.
    Overflow(usize),
    /// An object or an array has been replaced since it was opened.
    Changed,
}

/// A failure, as every layer of the library reports it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub native: Native,
    pub cause: Cause,
    message: String,
}

impl Error {
    /// Makes an error with no native code and no particular cause.
    #[cold]
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, native: Native::None, cause: Cause::Other, message: message.into() }
    }

    /// Makes an error for a bad argument.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::InvalidArgument, message)
    }

    /// Makes an error for something that this machine, build or file does not support.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Kind::Unavailable, message)
    }

    /// Makes an error for stored data that is corrupt.
    pub fn damaged(message: impl Into<String>) -> Self {
        Self::new(Kind::Damaged, message)
    }

    /// Makes the error for an `errno`, with the matching kind and the system's message.
    pub fn from_errno(errno: i32) -> Self {
        io::Error::from_raw_os_error(errno).into()
    }

    /// Replaces the kind.
    pub fn with_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// Replaces the native code.
    pub fn with_native(self, native: Native) -> Self {
        Self { native, ..self }
    }

    /// Replaces the cause.
    pub fn with_cause(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    /// Prefixes the message with the operation that failed.
    #[cold]
    pub fn during(self, operation: impl Display) -> Self {
        Self { message: format!("{operation}: {}", self.message), ..self }
    }

    /// Appends what the user can do about the error.
    pub fn with_remedy(self, remedy: impl Display) -> Self {
        Self { message: format!("{}; {remedy}", self.message), ..self }
    }

    /// Appends a compiler's log, on lines of its own.
    pub fn with_log(self, log: &str) -> Self {
        Self { message: format!("{}\n{log}", self.message).trim_end().into(), ..self }
    }

    /// Returns whether the native code is this `errno`.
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

/// Returns an empty vector with room for `count` values, or an error where `Vec` would abort.
pub(crate) fn try_with_capacity<T>(count: usize) -> Result<Vec<T>> {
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
