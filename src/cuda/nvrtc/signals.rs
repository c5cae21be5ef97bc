//! Keeps the application's signal handlers in force during a compile.

use std::ffi::c_int;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{ptr, thread};

use crate::process::{PerProcess, library_at, without_signals};
use crate::sync::lock;

/// Some releases take these over while they compile, and exit on the first two. They give back the
/// application's handler without its flags and its mask.
const TAKEN_SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGXFSZ];
const TAKE_BACK_EVERY: Duration = Duration::from_micros(500);

#[derive(Default)]
struct Watched {
    compiles: usize,
    /// From before the first of those.
    actions: Option<[libc::sigaction; TAKEN_SIGNALS.len()]>,
}

fn watched() -> MutexGuard<'static, Watched> {
    static WATCHED: PerProcess<Mutex<Watched>> = PerProcess::new();
    lock(WATCHED.get_or_init(Mutex::default))
}

/// Lasts as long as one compile.
pub struct Watch {
    _keeps_thread: Arc<()>,
}

impl Watch {
    pub fn begin() -> Self {
        let mut watched = watched();
        watched.compiles += 1;
        watched.actions.get_or_insert_with(|| TAKEN_SIGNALS.map(action_of));
        drop(watched);

        let token = Arc::new(());
        let lasting = Arc::downgrade(&token);
        let watch = move || {
            while lasting.strong_count() > 0 {
                take_back();
                thread::sleep(TAKE_BACK_EVERY);
            }
        };
        // Never joined: it cannot start while the caller is inside dlopen.
        let builder = thread::Builder::new().name("kvikio-signals".into());
        if let Err(error) = without_signals(|| builder.spawn(watch)) {
            log::warn!("NVRTC may handle signals until it ends, for lack of a thread: {error}");
        }
        Self { _keeps_thread: token }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        take_back();
        let mut watched = watched();
        watched.compiles -= 1;
        if watched.compiles == 0 {
            watched.actions = None;
        }
    }
}

/// Leaves alone a handler that the application has installed meanwhile.
fn take_back() {
    for (index, signal) in TAKEN_SIGNALS.into_iter().enumerate() {
        let handler = action_of(signal).sa_sigaction;
        // This takes the loader's lock, so it comes before ours.
        let is_nvrtcs = library_at(handler).is_some_and(|library| {
            library.file.file_name().is_some_and(|n| n.as_encoded_bytes().starts_with(b"libnvrtc"))
        });
        let watched = watched();
        let before = watched.actions.as_ref().map(|actions| &actions[index]);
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
