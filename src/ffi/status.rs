//! Status codes, and each thread's last error.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char};

use crate::error::{Error, Kind, Native};

/// The result of a call: KVIKIO_OK, KVIKIO_NOT_READY or a KVIKIO_ERROR_ constant.
pub type kvikio_status = i32;

/// Success.
pub const KVIKIO_OK: kvikio_status = 0;
/// A poll, a query or a timed wait returned before the work had ended. The work continues.
pub const KVIKIO_NOT_READY: kvikio_status = 1;
/// An argument or a setting is invalid.
pub const KVIKIO_ERROR_INVALID_ARGUMENT: kvikio_status = 2;
/// There is no such file, array or group, or no such name in a module.
pub const KVIKIO_ERROR_NOT_FOUND: kvikio_status = 3;
/// Access is denied.
pub const KVIKIO_ERROR_PERMISSION: kvikio_status = 4;
/// The file, array or group that was to be created exists already.
pub const KVIKIO_ERROR_EXISTS: kvikio_status = 5;
/// The disk, or the quota, is full.
pub const KVIKIO_ERROR_NO_SPACE: kvikio_status = 6;
/// Any other failure of a system call, or of a server.
pub const KVIKIO_ERROR_IO: kvikio_status = 7;
/// Host or device memory ran out.
pub const KVIKIO_ERROR_OUT_OF_MEMORY: kvikio_status = 8;
/// A CUDA call failed.
pub const KVIKIO_ERROR_CUDA: kvikio_status = 9;
/// A cuFile call failed.
pub const KVIKIO_ERROR_CUFILE: kvikio_status = 10;
/// A library, a device or a feature is missing on this machine, in this process, or in this library.
pub const KVIKIO_ERROR_UNAVAILABLE: kvikio_status = 11;
/// The request was cancelled.
pub const KVIKIO_ERROR_CANCELLED: kvikio_status = 12;
/// A bug in this library.
pub const KVIKIO_ERROR_INTERNAL: kvikio_status = 13;
/// A kernel's source does not compile.
pub const KVIKIO_ERROR_COMPILE: kvikio_status = 14;
/// One of the application's functions has reported a failure.
pub const KVIKIO_ERROR_CALLBACK: kvikio_status = 15;
/// The stored data breaks the rules of its format, or fails its checksum.
pub const KVIKIO_ERROR_DAMAGED: kvikio_status = 16;

/// The failure has no native code.
pub const KVIKIO_SOURCE_NONE: i32 = 0;
/// The native code is an errno value.
pub const KVIKIO_SOURCE_ERRNO: i32 = 1;
/// The native code is a CUresult.
pub const KVIKIO_SOURCE_CUDA: i32 = 2;
/// The native code is a CUfileOpError.
pub const KVIKIO_SOURCE_CUFILE: i32 = 3;
/// The native code is an nvrtcResult.
pub const KVIKIO_SOURCE_NVRTC: i32 = 4;
/// The native code is an HTTP status.
pub const KVIKIO_SOURCE_HTTP: i32 = 5;

const CAPACITY: usize = 2048;

thread_local! {
    // The first three have no destructors, so they work in the application's exit handlers too.
    static MESSAGE: RefCell<[u8; CAPACITY]> = const { RefCell::new([0; CAPACITY]) };
    static NATIVE: Cell<Native> = const { Cell::new(Native::None) };
    static HAS_FULL_MESSAGE: Cell<bool> = const { Cell::new(false) };
    // A message with a compiler's log. After its destructor has run, `MESSAGE` is used instead.
    static FULL_MESSAGE: RefCell<CString> = RefCell::default();
}

/// Sets this thread's last error.
pub(super) fn set_last_error(message: &str, native: Native) {
    // Too long a message loses its middle, since the operation is first and the cause last.
    let parts = if message.len() < CAPACITY {
        [message, "", ""]
    } else {
        let mut boundaries = message.char_indices().map(|(at, _)| at);
        let keep = CAPACITY / 2 - 8;
        let head = boundaries.find(|&at| at >= keep).unwrap_or(0);
        let tail = boundaries.find(|&at| at >= message.len() - keep).unwrap_or(message.len());
        [&message[..head], "...", &message[tail..]]
    };
    MESSAGE.with_borrow_mut(|buffer| {
        let bytes = parts.iter().flat_map(|part| part.bytes()).chain([0]);
        buffer.iter_mut().zip(bytes).for_each(|(place, byte)| *place = byte);
    });
    NATIVE.set(native);
    let keep = |whole: &RefCell<_>| CString::new(message).map(|text| whole.replace(text)).is_ok();
    HAS_FULL_MESSAGE
        .set(matches!(native, Native::Nvrtc(_)) && FULL_MESSAGE.try_with(keep) == Ok(true));
}

/// Returns this thread's last error message, shortened to `CAPACITY`.
pub(super) fn last_message() -> String {
    MESSAGE.with_borrow(|text| {
        CStr::from_bytes_until_nul(text).unwrap_or_default().to_string_lossy().into()
    })
}

/// Makes `error` this thread's last error, and returns its status.
pub(super) fn report(error: &Error) -> kvikio_status {
    set_last_error(&error.to_string(), error.native);
    status_of(error.kind)
}

/// Returns the KVIKIO_ERROR_ constant for a kind of error.
pub(super) fn status_of(kind: Kind) -> kvikio_status {
    match kind {
        Kind::InvalidArgument => KVIKIO_ERROR_INVALID_ARGUMENT,
        Kind::NotFound => KVIKIO_ERROR_NOT_FOUND,
        Kind::Permission => KVIKIO_ERROR_PERMISSION,
        Kind::Exists => KVIKIO_ERROR_EXISTS,
        Kind::NoSpace => KVIKIO_ERROR_NO_SPACE,
        Kind::Io => KVIKIO_ERROR_IO,
        Kind::OutOfMemory => KVIKIO_ERROR_OUT_OF_MEMORY,
        Kind::Cuda => KVIKIO_ERROR_CUDA,
        Kind::CuFile => KVIKIO_ERROR_CUFILE,
        Kind::Unavailable => KVIKIO_ERROR_UNAVAILABLE,
        Kind::Cancelled => KVIKIO_ERROR_CANCELLED,
        Kind::Compile => KVIKIO_ERROR_COMPILE,
        Kind::Callback => KVIKIO_ERROR_CALLBACK,
        Kind::Damaged => KVIKIO_ERROR_DAMAGED,
        Kind::Internal => KVIKIO_ERROR_INTERNAL,
    }
}

/// Returns the message of this thread's last failure. The text is empty if no call has failed, and
/// is never NULL. It is valid until a call on this thread returns a status other than KVIKIO_OK.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_last_error() -> *const c_char {
    let whole =
        HAS_FULL_MESSAGE.get().then(|| FULL_MESSAGE.try_with(|text| text.borrow().as_ptr()).ok());
    whole.flatten().unwrap_or_else(|| MESSAGE.with(|buffer| buffer.as_ptr().cast_const().cast()))
}

/// Returns the errno, CUDA, cuFile, NVRTC or HTTP code of this thread's last failure, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_last_error_code() -> i32 {
    match NATIVE.get() {
        Native::None => 0,
        Native::Errno(code)
        | Native::Cuda(code)
        | Native::CuFile(code)
        | Native::Nvrtc(code)
        | Native::Http(code) => code,
    }
}

/// Returns the KVIKIO_SOURCE_ constant that says which kind of code kvikio_last_error_code() is.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_last_error_source() -> i32 {
    match NATIVE.get() {
        Native::None => KVIKIO_SOURCE_NONE,
        Native::Errno(_) => KVIKIO_SOURCE_ERRNO,
        Native::Cuda(_) => KVIKIO_SOURCE_CUDA,
        Native::CuFile(_) => KVIKIO_SOURCE_CUFILE,
        Native::Nvrtc(_) => KVIKIO_SOURCE_NVRTC,
        Native::Http(_) => KVIKIO_SOURCE_HTTP,
    }
}

/// Returns the name of a status's constant, or "unknown". The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_status_name(status: kvikio_status) -> *const c_char {
    macro_rules! name_among {
        ($($constant:ident)*) => {
            match status {
                $($constant => concat!(stringify!($constant), "\0"),)*
                _ => "unknown\0",
            }
        };
    }
    let name = name_among!(
        KVIKIO_OK KVIKIO_NOT_READY KVIKIO_ERROR_INVALID_ARGUMENT KVIKIO_ERROR_NOT_FOUND
        KVIKIO_ERROR_PERMISSION KVIKIO_ERROR_EXISTS KVIKIO_ERROR_NO_SPACE KVIKIO_ERROR_IO
        KVIKIO_ERROR_OUT_OF_MEMORY KVIKIO_ERROR_CUDA KVIKIO_ERROR_CUFILE KVIKIO_ERROR_UNAVAILABLE
        KVIKIO_ERROR_CANCELLED KVIKIO_ERROR_INTERNAL KVIKIO_ERROR_COMPILE KVIKIO_ERROR_CALLBACK
        KVIKIO_ERROR_DAMAGED
    );
    name.as_ptr().cast()
}
