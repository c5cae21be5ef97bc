//! Helpers for living inside another program's process: fork, dlclose, signals and memory checks.

use std::ffi::{CStr, CString, OsStr};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::num::NonZero;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Mutex, MutexGuard};

use once_cell::race::{OnceBox, OnceNonZeroUsize};

use crate::sync::lock;

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Returns a random number that differs between processes, where a forked generator would repeat.
pub(crate) fn unique_number() -> u64 {
    let mut number = 0_u64;
    // The getrandom crate is avoided, since its first call takes the loader's lock.
    // SAFETY: the call fills the number's bytes, and so few are never cut short.
    unsafe { libc::syscall(libc::SYS_getrandom, &raw mut number, size_of::<u64>(), 0) };
    // A sandbox may refuse the call.
    number ^ fastrand::u64(..) ^ u64::from(std::process::id())
}

/// A count of forks, which differs between a process and each of its ancestors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Generation(u32);

impl Generation {
    /// Returns this process's generation.
    pub fn current() -> Self {
        // A constructor in a static library may never run.
        watch_forks();
        Self(FORKS.load(Relaxed))
    }

    /// Returns false in a child that was forked after this value was taken.
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

#[ctor::ctor(unsafe)]
fn at_load() {
    watch_forks();
}

fn watch_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    // A fork could leave a `Once` locked, so this is a plain flag. Registering twice does no harm.
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.load(Acquire) {
        // SAFETY: the handler only touches an atomic.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        WATCHING.store(true, Release);
    }
}

/// A value made on first use, and made again in a forked child.
///
/// The child leaks its parent's value, whose locks may be held by threads that it does not have.
pub(crate) struct PerProcess<T> {
    latest: AtomicPtr<(Generation, T)>,
    owns: PhantomData<std::sync::Arc<T>>,
}

impl<T> PerProcess<T> {
    /// Makes an empty cell.
    pub const fn new() -> Self {
        Self { latest: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }

    /// Returns the value, if this process has made one.
    pub fn get(&self) -> Option<&T> {
        // SAFETY: a stored pointer stays valid until `self` is dropped.
        let (generation, value) = unsafe { self.latest.load(Acquire).as_ref() }?;
        generation.is_current().then_some(value)
    }

    /// Returns the value, making it if needed. Racing threads may each run `make`; one result is kept.
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let stale = self.latest.load(Acquire);
        if let Some(value) = self.get() {
            return value;
        }
        let fresh = Box::into_raw(Box::new((Generation::current(), make())));
        match self.latest.compare_exchange(stale, fresh, AcqRel, Acquire) {
            // SAFETY: `fresh` now lives as long as `self`.
            Ok(_) => unsafe { &(*fresh).1 },
            // SAFETY: `fresh` was never shared, and `winner` lives as long as `self`.
            Err(winner) => unsafe {
                drop(Box::from_raw(fresh));
                &(*winner).1
            },
        }
    }
}

impl<T: Default> PerProcess<Mutex<T>> {
    /// Locks this process's value, which starts as the default.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        lock(self.get_or_init(Mutex::default))
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: the pointer came from `Box::into_raw`, and nothing borrows from it now.
            drop(unsafe { Box::from_raw(*self.latest.get_mut()) });
        }
    }
}

/// A value made once, by one thread. Unlike a `OnceLock`, a fork never leaves it locked.
pub(crate) struct MadeOnce<T> {
    value: OnceBox<T>,
    making: PerProcess<Mutex<()>>,
}

impl<T> MadeOnce<T> {
    /// Makes an empty cell.
    pub const fn new() -> Self {
        Self { value: OnceBox::new(), making: PerProcess::new() }
    }

    /// Returns the value, if it has been made.
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// Returns the value, making it if needed. Other threads wait meanwhile.
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.value.get().unwrap_or_else(|| {
            let _making = self.making.lock();
            self.value.get_or_init(|| Box::new(make()))
        })
    }

    /// Like `get_or_init`, but keeps only a success, so the call after a failure tries again.
    #[cfg(feature = "remote")]
    pub fn get_or_try_init<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        let _making = self.value.get().is_none().then(|| self.making.lock());
        self.value.get_or_try_init(|| make().map(Box::new))
    }
}

/// Keeps this code mapped until the process exits, also where it is linked statically into a plugin
/// that the application unloads while workers or driver callbacks still need it.
pub(crate) fn stay_loaded() {
    static DONE: AtomicBool = AtomicBool::new(false);
    if DONE.swap(true, Relaxed) {
        return;
    }
    let Some(library) = library_at(stay_loaded as *const () as usize) else { return };
    let name = CString::new(library.file.into_os_string().into_vec()).unwrap_or_default();
    // SAFETY: NOLOAD runs no new code.
    unsafe {
        libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE)
    };
}

/// A shared library, or the executable, as the dynamic loader has mapped it.
pub(crate) struct LoadedLibrary {
    pub file: PathBuf,
    /// Where the start of that file is mapped.
    pub start: usize,
}

/// Returns the loaded library that contains `address`.
pub(crate) fn library_at(address: usize) -> Option<LoadedLibrary> {
    let mut module = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `module` is read only after dladdr has filled it, and its name is a C string.
    unsafe {
        let module =
            (libc::dladdr(address as _, module.as_mut_ptr()) != 0).then(|| module.assume_init())?;
        let file = OsStr::from_bytes(CStr::from_ptr(module.dli_fname).to_bytes()).into();
        Some(LoadedLibrary { file, start: module.dli_fbase as usize })
    }
}

/// Initializes the thread-locals that a request's I/O needs. Their first use takes the loader's
/// lock, whose holder may be waiting for the request by the time this thread works on it.
pub(crate) fn prepare_thread() {
    let (_sender, receiver) = crossbeam_channel::bounded::<()>(0);
    let _ = receiver.recv_timeout(std::time::Duration::ZERO);
    drop(arc_swap::ArcSwapOption::<()>::empty().load());
    #[cfg(feature = "remote")]
    drop(tokio::runtime::Handle::try_current());
}

/// Runs `spawn` with signals blocked, so that threads it starts never take the application's signals.
pub(crate) fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        // Blocking a fault's signal would keep it from the application's crash handler.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(all.as_mut_ptr(), fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        result
    }
}

/// Returns false only if the kernel says that the byte at `address` cannot be read.
pub(crate) fn is_readable(address: usize) -> bool {
    let mut byte = 0_u8;
    // SAFETY: only `byte` is written.
    unsafe { can_copy(address, &raw mut byte as usize) }
}

/// Returns false only if the kernel says that the byte at `address` cannot be written.
///
/// # Safety
/// Nothing else writes to the byte meanwhile.
pub(crate) unsafe fn is_writable(address: usize) -> bool {
    // SAFETY: the byte is copied onto itself, and nothing else writes to it.
    unsafe { can_copy(address, address) }
}

unsafe fn can_copy(from: usize, to: usize) -> bool {
    let vector = |address: usize| libc::iovec { iov_base: address as _, iov_len: 1 };
    // SAFETY: the caller allows the write to `to`, and the kernel checks both addresses.
    let read =
        unsafe { libc::process_vm_readv(libc::getpid(), &vector(to), 1, &vector(from), 1, 0) };
    read == 1 || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

/// Returns how far `offset` is from the start of its page.
pub(crate) fn page_offset(offset: u64) -> usize {
    (offset % page_size() as u64) as usize
}

/// Returns the size of a memory page, in bytes.
pub(crate) fn page_size() -> usize {
    static SIZE: OnceNonZeroUsize = OnceNonZeroUsize::new();
    // SAFETY: sysconf has no preconditions.
    let ask = || NonZero::new(unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);
    SIZE.get_or_init(|| ask().expect("pages have a size")).get()
}
