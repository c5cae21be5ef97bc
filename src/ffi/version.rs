//! The library's version.

use std::ffi::c_char;

/// Returns the version of the library in use, such as "1.0.0". The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Returns the version of the library in use, to compare with KVIKIO_RS_VERSION_NUMBER.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_version_number() -> u32 {
    let parts = crate::VERSION.split(['.', '-']).take(3);
    parts.fold(0, |number, part| number * 1000 + part.parse().unwrap_or(0))
}
