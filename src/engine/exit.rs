//! Handles requests in flight when the process exits: most reads are cancelled, and writes finish.
//!
//! Without this, workers would go on using buffers, and CUDA, while those are being torn down.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::request::{Request, RequestTracker};
use crate::cuda::cufile;
use crate::cuda::decode::DeviceDecoder;
use crate::error::catch_panic;
use crate::logging::print_warning;
use crate::process::{PerProcess, stay_loaded};
use crate::storage::Direction;

/// The exit goes on once nothing has moved for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);

/// Registers the exit handler, and again at the first use of CUDA and of cuFile. Handlers run
/// latest first, so this one then runs before those libraries' teardown.
pub(crate) fn prepare(uses_cuda: bool) {
    static REGISTERED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
    let uses_cufile = uses_cuda && cufile::is_open();
    let registered = &REGISTERED[usize::from(uses_cuda) + usize::from(uses_cufile)];
    if !registered.load(Relaxed) && !registered.swap(true, Relaxed) {
        stay_loaded();
        // SAFETY: the handler stays mapped, and lets no panic out.
        unsafe { libc::atexit(at_exit) };
    }
}

/// Something with background work of its own, which must end before the process does.
pub(crate) trait ClosedAtExit: Send + Sync {
    /// Finishes that work, and tells the user of any failure.
    fn close_at_exit(&self);
}

static CLOSERS: PerProcess<Mutex<Vec<Weak<dyn ClosedAtExit>>>> = PerProcess::new();

/// Has the exit handler close something, unless that is gone by then.
pub(crate) fn close_at_exit(closer: Weak<dyn ClosedAtExit>) {
    prepare(false);
    let mut closers = CLOSERS.lock();
    closers.retain(|it| it.strong_count() > 0);
    closers.push(closer);
}

/// Runs after all exit handlers and static destructors, which may still close their files.
extern "C" fn after_exit_handlers() {
    let _ = catch_panic(|| {
        RequestTracker::all().iter().for_each(|tracker| tracker.report_losses());
        Ok(())
    });
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AFTER_EXIT_HANDLERS: extern "C" fn() = after_exit_handlers;

extern "C" fn at_exit() {
    let _ = catch_panic(|| {
        let closers = std::mem::take(&mut *CLOSERS.lock());
        closers.iter().filter_map(Weak::upgrade).for_each(|it| it.close_at_exit());
        // Callbacks may start more requests. Threads that never stop doing so get a limited time.
        let mut seen = HashMap::new();
        let mut stop_at = None;
        while stop_at.is_none_or(|stop| Instant::now() < stop) {
            for tracker in RequestTracker::all() {
                seen.entry(Arc::as_ptr(&tracker)).or_insert((tracker, BTreeSet::new()));
            }
            let requests: Vec<_> =
                seen.values_mut().flat_map(|(tracker, ids)| tracker.new_requests(ids)).collect();
            // Reads on a stream go on, since a later write on the stream may store their bytes.
            let reads = requests.iter().filter(|request| request.direction == Direction::Read);
            reads.filter(|read| !read.is_on_stream()).for_each(Request::cancel);
            if requests.is_empty() || !wait_while_moving(&requests) {
                break;
            }
            stop_at.get_or_insert(Instant::now() + STALL_TIMEOUT);
        }
        DeviceDecoder::stop_at_exit();
        Ok(())
    });
}

/// Waits for the requests and their callbacks. If all stall, cancels them and returns false.
fn wait_while_moving(requests: &[Arc<Request>]) -> bool {
    let moved = || requests.iter().map(|request| request.moved()).sum::<usize>();
    let mut moved_before = moved();
    for request in requests {
        let ends_by =
            |at| request.completion.wait(at).is_some() && request.completion.wait_for_callbacks(at);
        while !ends_by(Some(Instant::now() + STALL_TIMEOUT)) {
            let is_busy = requests.iter().any(|request| request.works_without_progress());
            if std::mem::replace(&mut moved_before, moved()) == moved_before && !is_busy {
                let stalled = requests.iter().filter(|request| !request.is_complete());
                for write in stalled.filter(|request| request.direction == Direction::Write) {
                    print_warning(format!("exiting with a stalled write to {}", write.file_name()));
                }
                log::error!("exiting with a stalled request on {}", request.file_name());
                // Writes go first, so that none stores the buffer of a cancelled read.
                let (writes, reads): (Vec<_>, _) =
                    requests.iter().partition(|r| r.direction == Direction::Write);
                writes.into_iter().chain(reads).for_each(Request::cancel);
                requests.iter().for_each(|request| request.abandon_stream());
                return false;
            }
        }
    }
    true
}
