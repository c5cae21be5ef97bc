//! Creating a context's streams and loading its kernels, at a time when that cannot wait for long.
//!
//! Until then the copy engine does all copies, on one stream.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::activity::{OtherWork, seems_idle};
use super::stream::HAS_RUN_OUT;
use super::{BuiltinKernels, CudaContext, EnteredContext, Stream};
use crate::config::Settings;
use crate::process::PerProcess;

/// What transfers need in a context.
#[derive(Clone, Copy)]
pub(crate) struct Setup {
    streams: usize,
    has_kernels: bool,
}

/// The time until which callers do not ask again whether a context is idle, by its id.
static BUSY_UNTIL: PerProcess<Mutex<HashMap<u64, Instant>>> = PerProcess::new();
/// The [`Setup::key`] that was last found to be done.
static LAST_DONE: AtomicU64 = AtomicU64::new(u64::MAX);

impl Setup {
    /// Returns what transfers with these settings need.
    pub fn of(settings: &Settings) -> Self {
        /// For decoding, and for a read whose threads share their buffers.
        const OTHER_STREAMS: usize = 16;
        Self {
            streams: settings.buffers_wanted() + OTHER_STREAMS,
            has_kernels: settings.copy_kernel,
        }
    }

    /// Returns this with the kernels, whatever the settings say.
    pub fn with_kernels(self) -> Self {
        Self { has_kernels: true, ..self }
    }

    fn key(self, context: CudaContext) -> u64 {
        2 * context.id + u64::from(self.has_kernels)
    }

    fn is_known_done(self, context: CudaContext) -> bool {
        LAST_DONE.load(Relaxed) == self.key(context) && !HAS_RUN_OUT.load(Relaxed)
    }

    /// Does what is missing, if the context is idle. This is for the thread that starts a request: it
    /// cannot launch a kernel meanwhile.
    #[inline]
    pub fn run_if_idle(self, context: CudaContext) {
        const RETRY_AFTER: Duration = Duration::from_millis(5);
        if self.is_known_done(context) {
            return;
        }
        let Ok(entered) = context.enter() else { return };
        self.run_if(&entered, || {
            let (now, until) = (Instant::now(), BUSY_UNTIL.lock().get(&context.id).copied());
            let may_ask = until.is_none_or(|until| until <= now);
            let is_idle = may_ask && seems_idle(&entered);
            if may_ask && !is_idle {
                BUSY_UNTIL.lock().insert(context.id, now + RETRY_AFTER);
            }
            is_idle
        });
    }

    /// Does what is missing, if the work beside a request has ended. A busy context may never be idle.
    #[inline]
    pub fn run_after(self, other_work: &OtherWork, entered: &EnteredContext) {
        if !self.is_known_done(entered.context) {
            self.run_if(entered, || other_work.has_ended(entered));
        }
    }

    /// Does what is missing, and may wait for every running kernel. A failure only makes transfers slower.
    pub fn run(self, entered: &EnteredContext) {
        Stream::stock(entered, self.streams);
        if self.has_kernels {
            let _ = BuiltinKernels::of(entered);
        }
    }

    #[cold]
    fn run_if(self, entered: &EnteredContext, is_harmless: impl FnOnce() -> bool) {
        let has_kernels = !self.has_kernels || BuiltinKernels::loaded(entered).is_some();
        if has_kernels && Stream::is_stocked(entered) {
            HAS_RUN_OUT.store(false, Relaxed);
            LAST_DONE.store(self.key(entered.context), Relaxed);
        } else if is_harmless() {
            self.run(entered);
        }
    }
}
