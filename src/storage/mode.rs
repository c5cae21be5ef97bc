//! Parses `fopen`'s mode strings into flags for `open`.

use std::ffi::c_int;

use crate::error::{Error, Result};

/// The flags with which a file is opened, as `open` takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenMode(pub(super) c_int);

impl OpenMode {
    /// The modes "r", "r+" and "w", in this order.
    pub const READ: Self = Self(libc::O_RDONLY);
    pub const UPDATE: Self = Self(libc::O_RDWR);
    pub const REPLACE: Self = Self(libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC);

    /// Parses an `fopen` mode such as "r+" or "wx". A repeated or unknown letter is an error.
    pub fn parse(mode: &str) -> Result<Self> {
        let refuse = |problem: &str| {
            Error::invalid(format!("the mode {mode:?} {problem}"))
                .with_remedy("use r, w or a, then any of + (read and write), x (must be new) and b")
        };
        let mut letters = mode.chars();
        let mut flags = match letters.next() {
            Some('r') => libc::O_RDONLY,
            Some('w') => libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC,
            Some('a') => libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND,
            _ => return Err(refuse("does not start with r, w or a")),
        };
        for letter in letters {
            match letter {
                _ if mode.matches(letter).count() > 1 => {
                    return Err(refuse(&format!("repeats {letter:?}")));
                }
                '+' => flags = flags & !libc::O_ACCMODE | libc::O_RDWR,
                'x' if flags & libc::O_CREAT != 0 => flags |= libc::O_EXCL,
                // Files are always binary, and always closed on exec.
                'b' | 'e' => {}
                _ => return Err(refuse(&format!("has a stray {letter:?}"))),
            }
        }
        Ok(Self(flags))
    }

    /// Returns this mode without `O_TRUNC`.
    pub fn without_truncation(self) -> Self {
        Self(self.0 & !libc::O_TRUNC)
    }

    /// Returns this mode with `O_EXCL`, so that an open fails if the file exists.
    pub fn exclusive(self) -> Self {
        Self(self.0 | libc::O_EXCL)
    }

    /// Returns the mode that creates an unnamed file (`O_TMPFILE`) in the folder that is opened.
    pub fn nameless(self) -> Self {
        Self(self.0 & libc::O_ACCMODE | libc::O_TMPFILE)
    }

    /// Returns whether the file must be new.
    pub fn is_exclusive(self) -> bool {
        self.0 & libc::O_EXCL != 0
    }

    /// Returns whether an open empties the file.
    pub fn truncates(self) -> bool {
        self.0 & libc::O_TRUNC != 0
    }

    /// Returns whether the mode allows reading.
    pub fn reads(self) -> bool {
        self.0 & libc::O_ACCMODE != libc::O_WRONLY
    }

    /// Returns whether the mode allows writing.
    pub fn writes(self) -> bool {
        self.0 & libc::O_ACCMODE != libc::O_RDONLY
    }

    /// Returns whether every write goes to the end of the file.
    pub fn appends(self) -> bool {
        self.0 & libc::O_APPEND != 0
    }
}

#[cfg(test)]
mod tests {
    use libc::{O_APPEND, O_CREAT, O_EXCL, O_RDONLY, O_RDWR, O_TRUNC, O_WRONLY};

    use super::OpenMode;

    #[test]
    fn modes_mean_what_they_mean_to_fopen() {
        for (mode, flags) in [
            ("rb", O_RDONLY),
            ("r+", O_RDWR),
            ("wx", O_WRONLY | O_CREAT | O_TRUNC | O_EXCL),
            ("wb+", O_RDWR | O_CREAT | O_TRUNC),
            ("a+b", O_RDWR | O_CREAT | O_APPEND),
        ] {
            assert_eq!(OpenMode::parse(mode).unwrap(), OpenMode(flags), "{mode}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for mode in ["", "x", "+", "R", "rw", "rx", "w++", "wt", "r ", "ww", "ré"] {
            assert!(OpenMode::parse(mode).is_err(), "{mode}");
        }
    }
}
