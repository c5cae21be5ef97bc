//! Sorts the failures of one HTTP attempt into permanent and transient ones.

use std::error::Error as StdError;
use std::time::Duration;

use super::tls;
use crate::error::{Error, Kind, Native};

/// Why one attempt at a request has failed.
pub(crate) enum AttemptError {
    /// Another attempt would fail in the same way.
    Permanent(Error),
    /// Another attempt may succeed, after the pause that the server asks for, if any.
    Transient(Error, Option<Duration>),
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> Self {
        Self::Permanent(error)
    }
}

/// A connection that could not be made, or was lost, is a transient failure unless TLS refused it.
impl From<reqwest::Error> for AttemptError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        if let Some(refusal) = chain(&error).find_map(|cause| cause.downcast_ref()) {
            return Self::Permanent(tls::explain(refusal));
        }
        let native = errno_in(&error).map_or(Native::None, Native::Errno);
        Self::Transient(Error::new(Kind::Io, causes(&error)).with_native(native), None)
    }
}

type AnyError = dyn StdError + 'static;

/// Returns `error` and all its causes, from the outermost.
pub(crate) fn chain(error: &AnyError) -> impl Iterator<Item = &AnyError> {
    // An I/O error's `source` skips the error that it wraps.
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<std::io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

/// Returns the messages of the two innermost causes. The outer ones only say that a request failed.
pub(crate) fn causes(error: &AnyError) -> String {
    let mut texts: Vec<_> = chain(error).map(ToString::to_string).collect();
    texts.dedup();
    texts[texts.len().saturating_sub(2)..].join(": ")
}

/// Returns the first `errno` among the causes of `error`.
pub(crate) fn errno_in(error: &AnyError) -> Option<i32> {
    chain(error).find_map(|cause| cause.downcast_ref::<std::io::Error>()?.raw_os_error())
}
