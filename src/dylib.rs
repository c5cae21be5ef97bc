//! Tables of functions from a shared library that may be missing, or older than this code.

use std::borrow::Cow;
use std::ffi::{CStr, c_void};

use once_cell::race::OnceBox;

use crate::error::{Cause, Error, Result};

/// A library that stays loaded: vendor libraries do not survive being unloaded.
pub(crate) struct Library(*mut c_void);

impl Library {
    /// Loads a library. The error has [`Cause::Shortage`] if descriptors or memory ran out.
    pub fn open(name: &CStr) -> Result<Self> {
        // SAFETY: `name` is a C string, and dlerror's text is copied before any other dl call.
        unsafe {
            let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL);
            if !handle.is_null() {
                return Ok(Self(handle));
            }
            let reason = libc::dlerror().as_ref().map(|text| CStr::from_ptr(text));
            let reason = reason.unwrap_or(name).to_string_lossy();
            // The loader gives its errno only as text.
            let ends_with =
                |errno| reason.ends_with(&*CStr::from_ptr(libc::strerror(errno)).to_string_lossy());
            let is_shortage = [libc::EMFILE, libc::ENFILE, libc::ENOMEM].into_iter().any(ends_with);
            let cause = if is_shortage { Cause::Shortage } else { Cause::Other };
            Err(Error::unavailable(reason).with_cause(cause))
        }
    }

    /// Returns the library of this name, if the process has already loaded it.
    pub fn already_loaded(name: &CStr) -> Option<Self> {
        // SAFETY: `name` is a C string, and NOLOAD runs no new code.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then_some(Self(handle))
    }

    /// Unloads a library. Call this only for one that has not been put to use.
    pub fn close(self) {
        // SAFETY: the handle came from dlopen, and is not used again.
        unsafe { libc::dlclose(self.0) };
    }

    /// Looks up a function, and returns None if the library lacks it.
    ///
    /// # Safety
    /// `name` ends in NUL, and `F` is the pointer type of the function of that name.
    pub unsafe fn function<F>(&self, name: &str) -> Option<F> {
        // SAFETY: the caller vouches for `name` and `F`; a null address becomes `None`.
        unsafe { std::mem::transmute_copy(&libc::dlsym(self.0, name.as_ptr().cast())) }
    }
}

/// Loads a library's table once. A failure is remembered too, unless its cause is a shortage.
pub(crate) fn load_once<T>(
    kept: &'static OnceBox<Result<T>>,
    load: impl FnOnce() -> Result<T>,
) -> Result<&'static T, Cow<'static, Error>> {
    let loaded = kept.get_or_try_init(|| match load() {
        Err(error) if error.cause == Cause::Shortage => Err(Cow::Owned(error)),
        lasting => Ok(Box::new(lasting)),
    });
    loaded?.as_ref().map_err(Cow::Borrowed)
}

/// Declares a table with a method for each function.
///
/// Each method hands the function's name and return value to the table's own `check`, or calls its
/// `missing` if the library lacks the function. Return values are plain integers, because newer
/// libraries return codes that a Rust enum would not know.
macro_rules! function_table {
    ($table:ident returning $status:ty { $($name:ident($($argument:ident: $type:ty),*);)* }) => {
        #[allow(non_snake_case)]
        pub(crate) struct $table {
            $($name: Option<unsafe extern "C" fn($($type),*) -> $status>,)*
        }

        // Some functions are only called through their fields.
        #[allow(non_snake_case, dead_code, clippy::too_many_arguments)]
        impl $table {
            fn bind(library: &$crate::dylib::Library) -> Self {
                // SAFETY: each declaration follows the vendor's header.
                unsafe { Self { $($name: library.function(concat!(stringify!($name), "\0")),)* } }
            }

            $(#[inline] pub unsafe fn $name(&self, $($argument: $type),*) -> $crate::error::Result<()> {
                let function = self.$name.ok_or_else(|| Self::missing(stringify!($name)))?;
                // SAFETY: the caller keeps the function's own contract.
                self.check(stringify!($name), unsafe { function($($argument),*) })
            })*
        }
    };
}
pub(crate) use function_table;

/// Calls a function that has one output, and returns that output.
pub(crate) fn output<T>(mut value: T, call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    call(&mut value)?;
    Ok(value)
}
