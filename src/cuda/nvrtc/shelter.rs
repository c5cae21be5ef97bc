//! Keeps what a compile does to its process away from the application.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{ptr, thread};

use crate::error::{Error, Result};
use crate::process::{PerProcess, library_at, stay_loaded, without_signals};
use crate::sync::lock;

/// NVRTC recurses as deeply as the source nests, and the caller's stack may be a task's.
const STACK_SIZE: usize = 64 << 20;

/// Some releases take these over while they compile, and exit on the first two. They give back the
/// application's handler without its flags and its mask.
const TAKEN_SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGXFSZ];
const TAKE_BACK_EVERY: Duration = Duration::from_micros(500);

type Actions = [libc::sigaction; TAKEN_SIGNALS.len()];

/// Compiles in progress. A forked child inherits the count, without the threads.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// `compile` stays on this thread, which may hold the loader's lock that NVRTC needs.
pub fn run<T>(compile: impl FnOnce() -> Result<T>) -> Result<T> {
    let _watch = Watch::begin()?;
    stacker::grow(STACK_SIZE, compile)
}

/// Holds the application's actions until the compile ends.
struct Watch(Arc<Mutex<Option<Actions>>>);

impl Watch {
    fn begin() -> Result<Self> {
        static INHERITED: PerProcess<usize> = PerProcess::new();
        static BEFORE_THE_FIRST: PerProcess<Mutex<Option<Actions>>> = PerProcess::new();
        if *INHERITED.get_or_init(|| RUNNING.load(SeqCst)) > 0 {
            let cause = "this process was forked during a compile, which has left NVRTC locked";
            return Err(Error::unavailable(cause).with_remedy("fork before or after compiling"));
        }
        let mut actions = lock(BEFORE_THE_FIRST.get_or_init(Mutex::default));
        if RUNNING.fetch_add(1, SeqCst) == 0 {
            *actions = Some(TAKEN_SIGNALS.map(action_of));
        }
        let watch = Self(Arc::new(Mutex::new(*actions)));
        drop(actions);
        watch.start_thread();
        Ok(watch)
    }

    fn start_thread(&self) {
        let actions = self.0.clone();
        let watch = move || {
            while lock(&actions).as_ref().map(take_back).is_some() {
                thread::sleep(TAKE_BACK_EVERY);
            }
        };
        stay_loaded();
        let builder = thread::Builder::new().name("kvikio-signals".into());
        if let Err(error) = without_signals(|| builder.spawn(watch)) {
            log::warn!("NVRTC may handle signals until it ends, for lack of a thread: {error}");
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let actions = lock(&self.0).take();
        actions.iter().for_each(take_back);
        RUNNING.fetch_sub(1, SeqCst);
    }
}

/// Leaves alone a handler that the application has installed meanwhile.
fn take_back(actions: &Actions) {
    let is_nvrtcs = |handler| {
        let library = library_at(handler).unwrap_or_default();
        library.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libnvrtc"))
    };
    for (signal, before) in TAKEN_SIGNALS.into_iter().zip(actions) {
        let handler = action_of(signal).sa_sigaction;
        if handler == before.sa_sigaction || is_nvrtcs(handler) {
            // SAFETY: this action was the signal's a moment ago.
            unsafe { libc::sigaction(signal, before, ptr::null_mut()) };
        }
    }
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: an all-zero action is valid, and the call only writes it.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}
