//! Which kind of storage a path, a URL or an open file uses.

use std::ffi::c_char;

use super::boundary;
use super::file::{borrow, kvikio_file};
use super::remote::{KVIKIO_ENDPOINT_LOCAL, kvikio_remote_options, remote_options};
use super::status::kvikio_status;
use crate::storage::remote::{as_url, endpoint_of};

/// Gets the KVIKIO_ENDPOINT_ constant that an open of this path or URL would try first. Fails, as
/// the open would, if the URL is invalid or the options do not allow it. Sends no request.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_path_endpoint(
    path_or_url: *const c_char,
    options: *const kvikio_remote_options,
    out: *mut u32,
) -> kvikio_status {
    boundary::produce(out, || {
        let (path, options) =
            (boundary::path(path_or_url, "path_or_url")?, remote_options(options)?);
        match as_url(path) {
            Some(url) => endpoint_of(url, &options).map(|endpoint| endpoint as u32),
            None => options.check_local().map(|()| KVIKIO_ENDPOINT_LOCAL),
        }
    })
}

/// Gets the file's KVIKIO_ENDPOINT_ constant.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_endpoint(
    file: *const kvikio_file,
    out: *mut u32,
) -> kvikio_status {
    boundary::produce(out, || borrow(file)?.endpoint().map(|endpoint| endpoint as u32))
}
