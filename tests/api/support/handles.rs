//! Contexts, files and futures, with `Result`s. A handle is a plain copy, freed only when a test
//! says so.

use std::ffi::{CStr, CString, c_char, c_void};
use std::fmt::Debug;
use std::ptr::{null, null_mut};

use kvikio::ffi::*;

use super::{Buffer, assert_mentions};

/// Returns `text` as an owned C string.
pub fn c_string(text: &str) -> CString {
    CString::new(text).unwrap()
}

/// Returns a copy of the C string at `pointer`.
pub fn from_c_str(pointer: *const c_char) -> String {
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap().into()
}

/// A failed call's status, with the thread's last error.
#[derive(Debug, PartialEq)]
pub struct Failure {
    pub status: kvikio_status,
    pub message: String,
    /// The `KVIKIO_SOURCE_` of the underlying error, and that source's own code.
    pub native: (i32, i32),
    /// The count that the call gave out, or `usize::MAX` if it gave none.
    pub done: usize,
}

/// The result of a call of the C API.
pub type Result<T> = std::result::Result<T, Failure>;

/// Turns a status into a `Result`. Call this before the thread's next call can fail.
pub fn checked(status: kvikio_status) -> Result<()> {
    out_count(|_| status).map(drop)
}

/// Makes a call that has a count as its output, and returns the count. A failure keeps the count
/// too.
pub fn out_count(call: impl FnOnce(*mut usize) -> kvikio_status) -> Result<usize> {
    let mut done = usize::MAX;
    match call(&mut done) {
        KVIKIO_OK => Ok(done),
        status => {
            let native = (kvikio_last_error_source(), kvikio_last_error_code());
            Err(Failure { status, message: from_c_str(kvikio_last_error()), native, done })
        }
    }
}

/// Makes a call that has one output, which starts as `out`, and returns that output.
pub fn out_value<T>(mut out: T, call: impl FnOnce(*mut T) -> kvikio_status) -> Result<T> {
    checked(call(&mut out)).map(|()| out)
}

/// Asserts that a call has failed with `status` and a message that contains each of `words`.
#[track_caller]
pub fn fails<T: Debug>(result: Result<T>, status: kvikio_status, words: &[&str]) -> Failure {
    let failure = result.unwrap_err();
    assert_eq!(failure.status, status, "{failure:?}");
    assert_mentions(&failure.message, words);
    failure
}

macro_rules! handles {
    ($($(#[$comment:meta])* $name:ident($target:ty);)*) => {$(
        $(#[$comment])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name(pub *mut $target);
        unsafe impl Send for $name {}
        unsafe impl Sync for $name {}
    )*};
}

handles! {
    /// A handle of a context, which has settings, counters, workers and bounce buffers.
    Context(kvikio_context);
    /// A handle of an open local or remote file.
    File(kvikio_file);
    /// A handle of a request that has been started.
    Future(kvikio_future);
    /// A handle of an open Zarr or HDF5 array.
    Array(kvikio_array);
}

/// The default context, which the C API takes as NULL.
pub const DEFAULT_CONTEXT: Context = Context(null_mut());

impl Context {
    /// Calls `kvikio_context_create`.
    pub fn create() -> Result<Self> {
        out_value(null_mut(), |out| unsafe { kvikio_context_create(out) }).map(Self)
    }

    /// Calls `kvikio_context_free`.
    pub fn free(self) {
        unsafe { kvikio_context_free(self.0) }
    }

    /// Calls `kvikio_context_trim`, which gives idle memory back.
    pub fn trim(self) {
        checked(unsafe { kvikio_context_trim(self.0) }).unwrap();
    }

    /// Changes a setting, given as text.
    pub fn set(self, name: &str, value: &str) -> Result<()> {
        checked(unsafe {
            kvikio_context_set_text(self.0, c_string(name).as_ptr(), c_string(value).as_ptr())
        })
    }

    /// Returns a setting as a number.
    pub fn number(self, name: &str) -> Result<u64> {
        out_value(0, |out| unsafe {
            kvikio_context_get_number(self.0, c_string(name).as_ptr(), out)
        })
    }

    /// Returns a setting as text.
    pub fn text(self, name: &str) -> String {
        let (name, mut buffer) = (c_string(name), [1; 256]);
        let get = |length| unsafe {
            kvikio_context_get_text(self.0, name.as_ptr(), buffer.as_mut_ptr(), 256, length)
        };
        let length = out_count(get).unwrap();
        let text = from_c_str(buffer.as_ptr());
        assert_eq!(text.len(), length);
        text
    }

    /// Returns the value of a counter, such as "read.host.bytes".
    pub fn counter(self, name: &str) -> usize {
        let get = |out| unsafe { kvikio_context_get_counter(self.0, c_string(name).as_ptr(), out) };
        out_value(0, get).unwrap() as usize
    }

    /// Returns the options that open a file in this context.
    pub fn file_options(self) -> kvikio_file_options {
        kvikio_file_options { context: self.0, ..sized() }
    }

    /// Opens a file in this context, and panics on failure.
    pub fn open(self, path: &str, mode: &str) -> File {
        File::open_with(path, mode, &self.file_options()).unwrap()
    }
}

/// Returns a struct of the C API with its defaults: all zero but for its `struct_size`.
pub fn sized<T>() -> T {
    unsafe {
        let mut value = std::mem::zeroed();
        std::ptr::from_mut::<T>(&mut value).cast::<usize>().write(size_of::<T>());
        value
    }
}

/// Returns the default options for opening a file.
pub fn file_options() -> kvikio_file_options {
    sized()
}

/// Returns the default options of a request.
pub fn io_options() -> kvikio_io_options {
    sized()
}

/// Opens a file in the default context, and panics on failure.
pub fn open(path: &str, mode: &str) -> File {
    File::open(path, mode).unwrap()
}

impl File {
    /// Calls `kvikio_file_open` with the default options.
    pub fn open(path: &str, mode: &str) -> Result<Self> {
        Self::open_with(path, mode, null())
    }

    /// Calls `kvikio_file_open`.
    pub fn open_with(path: &str, mode: &str, options: *const kvikio_file_options) -> Result<Self> {
        let (path, mode) = (c_string(path), c_string(mode));
        out_value(null_mut(), |out| unsafe {
            kvikio_file_open(path.as_ptr(), mode.as_ptr(), options, out)
        })
        .map(Self)
    }

    /// Calls `kvikio_file_open_fd`.
    pub fn from_fd(fd: i32) -> Result<Self> {
        out_value(null_mut(), |out| unsafe { kvikio_file_open_fd(fd, null(), out) }).map(Self)
    }

    /// Calls `kvikio_file_close`.
    pub fn close(self) -> Result<()> {
        checked(unsafe { kvikio_file_close(self.0) })
    }

    /// Calls `kvikio_file_sync`.
    pub fn sync(self) -> Result<()> {
        checked(unsafe { kvikio_file_sync(self.0) })
    }

    /// Calls `kvikio_file_truncate`.
    pub fn truncate(self, size: u64) -> Result<()> {
        checked(unsafe { kvikio_file_truncate(self.0, size) })
    }

    /// Returns the file's size in bytes.
    pub fn size(self) -> usize {
        out_value(0, |out| unsafe { kvikio_file_size(self.0, out) }).unwrap() as usize
    }

    /// Returns the `KVIKIO_ROUTE_` that device memory takes, and the library's reason for it.
    pub fn route(self) -> (i32, String) {
        let mut reason = null();
        let route = out_value(0, |out| unsafe { kvikio_file_route(self.0, out, &mut reason) });
        (route.unwrap(), from_c_str(reason))
    }

    /// Reads into the whole buffer, blocks until that is done, and returns the bytes read.
    pub fn read(self, into: Buffer, offset: usize) -> Result<usize> {
        out_count(|done| unsafe {
            kvikio_file_read(self.0, into.address as _, into.size, offset as u64, done)
        })
    }

    /// Writes the whole buffer, blocks until that is done, and returns the bytes written.
    pub fn write(self, from: Buffer, offset: usize) -> Result<usize> {
        out_count(|done| unsafe {
            kvikio_file_write(self.0, from.address as _, from.size, offset as u64, done)
        })
    }

    /// Starts a read with the default options, and panics if the read is refused.
    pub fn pread(self, into: Buffer, offset: usize) -> Future {
        self.pread_with(into, offset, null()).unwrap()
    }

    /// Starts a read.
    pub fn pread_with(
        self,
        into: Buffer,
        offset: usize,
        options: *const kvikio_io_options,
    ) -> Result<Future> {
        let start = |out| unsafe {
            kvikio_file_pread(self.0, into.address as _, into.size, offset as u64, options, out)
        };
        out_value(null_mut(), start).map(Future)
    }

    /// Starts a write with the default options, and panics if the write is refused.
    pub fn pwrite(self, from: Buffer, offset: usize) -> Future {
        let start = |out| unsafe {
            kvikio_file_pwrite(self.0, from.address as _, from.size, offset as u64, null(), out)
        };
        Future(out_value(null_mut(), start).unwrap())
    }
}

impl Future {
    /// Waits for the request, and returns its bytes. The calling thread may do some of the work.
    pub fn wait(self) -> Result<usize> {
        out_count(|done| unsafe { kvikio_future_wait(self.0, done) })
    }

    /// Waits for at most `timeout_ns`, and then fails with `KVIKIO_NOT_READY`.
    pub fn wait_for(self, timeout_ns: i64) -> Result<usize> {
        out_count(|done| unsafe { kvikio_future_wait_for(self.0, timeout_ns, done) })
    }

    /// Waits for the request, and leaves all of the work to the workers.
    pub fn wait_passively(self) -> Result<usize> {
        self.wait_for(KVIKIO_FOREVER)
    }

    /// Waits for the request, and frees the future.
    pub fn finish(self) -> Result<usize> {
        let outcome = self.wait();
        self.free();
        outcome
    }

    /// Returns whether the request has yet to end.
    pub fn is_pending(self) -> bool {
        unsafe { kvikio_future_poll(self.0, null_mut()) == KVIKIO_NOT_READY }
    }

    /// Returns the bytes that the request has moved so far.
    pub fn progress(self) -> usize {
        out_count(|out| unsafe { kvikio_future_progress(self.0, out) }).unwrap()
    }

    /// Calls `kvikio_future_cancel`.
    pub fn cancel(self) {
        checked(unsafe { kvikio_future_cancel(self.0) }).unwrap();
    }

    /// Has `callback` run once the request has ended.
    pub fn notify<F: FnOnce() + Send + 'static>(self, callback: F) {
        unsafe extern "C" fn call<F: FnOnce()>(user: *mut c_void) {
            unsafe { Box::from_raw(user.cast::<F>())() }
        }
        let user = Box::into_raw(Box::new(callback)).cast();
        checked(unsafe { kvikio_future_notify(self.0, Some(call::<F>), user) }).unwrap();
    }

    /// Calls `kvikio_future_free`.
    pub fn free(self) {
        unsafe { kvikio_future_free(self.0) }
    }

    /// Frees the future, and lets the request go on.
    pub fn detach(self) {
        unsafe { kvikio_future_detach(self.0) }
    }
}

/// Waits until one of the requests has ended, and returns its index.
pub fn wait_any(futures: &[Future], timeout_ns: i64) -> Result<usize> {
    let handles: Vec<_> = futures.iter().map(|future| future.0).collect();
    out_count(|out| unsafe {
        kvikio_future_wait_any(handles.as_ptr(), handles.len(), timeout_ns, out)
    })
}
