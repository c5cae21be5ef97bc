//! cuFile: its driver, and the files and buffers registered with it.
//!
//! The driver is never closed, and is not called once the process has begun to exit: libcufile
//! crashes when used during its own teardown.

pub mod batch;
pub mod buffers;
mod library;
pub mod properties;
mod queued;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cudarc::cufile::sys::{
    CUfileDescr_t, CUfileDescr_t__bindgen_ty_1, CUfileFileHandleType, CUfileHandle_t,
};
use once_cell::race::OnceBox;

use self::library::CuFile;
pub use self::queued::Queued;
use super::driver::Driver;
use crate::dylib::output;
use crate::error::{Error, Result};
use crate::process::{Generation, PerProcess, stay_loaded};
use crate::sync::lock;

/// The process in which the driver was opened.
static OPENED_IN: OnceBox<Generation> = OnceBox::new();
static EXITING: AtomicBool = AtomicBool::new(false);

/// libcufile's version, as 1000 × major + 10 × minor. The driver is not opened.
pub fn version() -> Result<i32> {
    let control = &CuFile::loaded()?.control;
    // SAFETY: the call only writes its output.
    output(0, |out| unsafe { control.cuFileGetVersion(out) })
}

pub fn is_open() -> bool {
    OPENED_IN.get().is_some()
}

/// Held while the driver opens, and while something that must come before that is done.
fn opening() -> &'static Mutex<()> {
    static OPENING: PerProcess<Mutex<()>> = PerProcess::new();
    OPENING.get_or_init(Mutex::default)
}

/// Loads the library and opens its driver, unless that has been done.
pub fn open() -> Result<()> {
    opened().map(drop)
}

/// The library, with its driver open.
fn opened() -> Result<&'static CuFile> {
    let cufile = CuFile::loaded()?;
    if !is_open() {
        let _opening = lock(opening());
        if !is_open() {
            open_driver(cufile)?;
        }
    }
    if !OPENED_IN.get().is_some_and(|generation| generation.is_current()) {
        Err(Error::unavailable("cuFile cannot be used in a child forked after its parent used it"))
    } else if EXITING.load(Relaxed) {
        Err(Error::unavailable("cuFile cannot be used while the process exits"))
    } else {
        Ok(cufile)
    }
}

fn open_driver(cufile: &CuFile) -> Result<()> {
    extern "C" fn at_exit() {
        EXITING.store(true, Relaxed);
    }
    Driver::initialised()?;
    // SAFETY: CUDA is initialised.
    keeping_stdin(|| unsafe { cufile.control.cuFileDriverOpen() })?;
    stay_loaded();
    // SAFETY: the handler only touches an atomic. Coming later, it runs before libcufile's own.
    unsafe { libc::atexit(at_exit) };
    OPENED_IN.get_or_init(|| Box::new(Generation::current()));
    Ok(())
}

/// A driver open that goes wrong closes descriptor 0.
fn keeping_stdin<T>(action: impl FnOnce() -> T) -> T {
    const STDIN: RawFd = libc::STDIN_FILENO;
    // SAFETY: if the descriptor is not open, the duplication just fails.
    let saved = unsafe { BorrowedFd::borrow_raw(STDIN) }.try_clone_to_owned();
    let outcome = action();
    // SAFETY: the descriptor is replaced only if nothing holds its number.
    unsafe {
        if let Ok(saved) = saved
            && libc::fcntl(STDIN, libc::F_GETFD) < 0
        {
            libc::dup2(saved.as_raw_fd(), STDIN);
        }
    }
    outcome
}

/// A descriptor's registration with cuFile.
pub struct Handle(CUfileHandle_t);

// SAFETY: cuFile's handles are thread-safe.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    /// # Safety
    /// `fd` stays open for as long as the result lives.
    pub unsafe fn register(fd: RawFd) -> Result<Self> {
        let control = &opened()?.control;
        let mut description = CUfileDescr_t {
            type_: CUfileFileHandleType::CU_FILE_HANDLE_TYPE_OPAQUE_FD,
            handle: CUfileDescr_t__bindgen_ty_1 { handle: ptr::null_mut() },
            fs_ops: ptr::null(),
        };
        description.handle.fd = fd;
        // SAFETY: the description is complete, and the caller keeps `fd` open.
        output(ptr::null_mut(), |out| unsafe {
            control.cuFileHandleRegister(out, &mut description)
        })
        .map(Self)
    }

    pub fn raw(&self) -> usize {
        self.0 as usize
    }

    /// One attempt, which may be short.
    ///
    /// # Safety
    /// The range is device memory that nothing else uses meanwhile.
    pub unsafe fn read(&self, address: usize, size: usize, offset: u64) -> Result<usize> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer("cuFileRead", opened()?.read, address, size, offset) }
    }

    /// # Safety
    /// As for [`Self::read`].
    pub unsafe fn write(&self, address: usize, size: usize, offset: u64) -> Result<usize> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer("cuFileWrite", opened()?.write, address, size, offset) }
    }

    unsafe fn transfer(
        &self,
        name: &str,
        function: library::Transfer,
        address: usize,
        size: usize,
        offset: u64,
    ) -> Result<usize> {
        // cuFile recognises a registered buffer only by its base.
        let (base, size) = buffers::base_and_reach(address, size);
        // SAFETY: the caller's promise; the range is the same, counted from `base`.
        let result =
            unsafe { function(self.0, base as _, size, offset as i64, (address - base) as i64) };
        count_or_error(name, result)
    }
}

fn count_or_error(name: &str, result: isize) -> Result<usize> {
    match result {
        count @ 0.. => Ok(count as usize),
        -1 => Err(Error::from(io::Error::last_os_error()).during(name)),
        // Some versions return a negated errno.
        errno @ -4095..-1 => Err(Error::from_errno(-errno as i32).during(name)),
        code => Err(library::error(name, -code as i32)),
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Ok(cufile) = opened() {
            // SAFETY: the handle is registered, and no longer in use.
            unsafe { (cufile.deregister_handle)(self.0) };
        }
    }
}
