//! Keeps the application's signal handlers in force during a compile.

use std::ffi::c_int;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{ptr, thread};

use crate::process::{PerProcess, library_at, without_signals};

/// The signals that some releases of NVRTC take over while they compile, exiting on the first two.
/// Those releases then restore the application's handler without its flags and its mask.
const SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGXFSZ];
const RESTORE_INTERVAL: Duration = Duration::from_micros(500);

#[derive(Default)]
struct SavedHandlers {
    compiles: usize,
    /// The application's actions, from before the first of the running compiles.
    actions: Option<[libc::sigaction; SIGNALS.len()]>,
}

static SAVED: PerProcess<Mutex<SavedHandlers>> = PerProcess::new();

/// A guard that lasts for one compile, during which a thread keeps restoring the handlers.
pub(crate) struct SignalGuard {
    _keeps_thread: Arc<()>,
}

impl SignalGuard {
    /// Saves the application's handlers, and starts the thread.
    pub fn begin() -> Self {
        let mut saved = SAVED.lock();
        saved.compiles += 1;
        saved.actions.get_or_insert_with(|| SIGNALS.map(action_of));
        drop(saved);

        let token = Arc::new(());
        let guard = Arc::downgrade(&token);
        let watch = move || {
            while guard.strong_count() > 0 {
                restore_handlers();
                thread::sleep(RESTORE_INTERVAL);
            }
        };
        // The thread is never joined, because it cannot start while the caller is inside dlopen.
        let builder = thread::Builder::new().name("kvikio-signals".into());
        if let Err(error) = without_signals(|| builder.spawn(watch)) {
            log::warn!("NVRTC may handle signals until it ends, for lack of a thread: {error}");
        }
        Self { _keeps_thread: token }
    }
}

impl Drop for SignalGuard {
    fn drop(&mut self) {
        restore_handlers();
        let mut saved = SAVED.lock();
        saved.compiles -= 1;
        if saved.compiles == 0 {
            saved.actions = None;
        }
    }
}

/// Restores the saved actions, but leaves alone a handler that the application has installed since.
fn restore_handlers() {
    for (index, signal) in SIGNALS.into_iter().enumerate() {
        let handler = action_of(signal).sa_sigaction;
        // This takes the loader's lock, so it must come before our own lock.
        let is_nvrtcs = library_at(handler).is_some_and(|library| {
            library.file.file_name().is_some_and(|n| n.as_encoded_bytes().starts_with(b"libnvrtc"))
        });
        let saved = SAVED.lock();
        let before = saved.actions.as_ref().map(|actions| &actions[index]);
        if let Some(before) = before.filter(|before| is_nvrtcs || before.sa_sigaction == handler) {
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
