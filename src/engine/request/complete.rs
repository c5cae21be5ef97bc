//! The one way in which requests end: setting their outcomes, waking waiters and running callbacks.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Request;
use super::completion::Callback;
use super::tracker;
use super::workers::WorkerJob;
use crate::sync::spin_for;

/// Where the callbacks of completed requests run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CallbackPlace {
    /// On this thread, unless the request is on a stream.
    Here,
    /// On a worker, because a callback might wait for this thread. The workers have been started.
    OnWorker,
}

/// Requests whose outcomes are visible, and whose waiters and callbacks are not yet notified.
#[must_use]
pub(crate) struct Completed<'a>(Cow<'a, [Arc<Request>]>);

/// Sets the outcomes of requests whose last tasks are settled. If there are several, each has one
/// tracker, and all have the same workers.
pub(crate) fn complete<'a>(requests: impl Into<Cow<'a, [Arc<Request>]>>) -> Completed<'a> {
    let requests = requests.into();
    requests.iter().for_each(Request::conclude);
    Completed(requests)
}

impl Completed<'_> {
    /// Wakes the waiters, runs the callbacks, and then removes the requests from their trackers.
    pub fn run_callbacks(self, place: CallbackPlace) {
        let requests = self.0;
        let with_callbacks = requests.iter().filter(|request| request.completion.wake()).count();
        if with_callbacks == 0 {
            return remove_from_trackers(&requests);
        }
        let runs_here = place == CallbackPlace::Here && !requests[0].is_on_stream();
        if let ([request], true) = (&*requests, runs_here) {
            // The usual case needs no allocation.
            request.completion.run_callbacks();
            return remove_from_trackers(&requests);
        }
        let batch = Arc::new(CallbackBatch { requests: requests.into_owned(), next: 0.into() });
        let needs_help = with_callbacks > 1;
        match runs_here {
            true => batch.run_rest(needs_help),
            false => batch.requests[0].workers.clone().run(move || batch.run_rest(needs_help)),
        }
    }
}

/// Runs a callback of a completed request on a worker. A close waits for it as for any other.
pub(crate) fn run_late_callback(request: Arc<Request>, callback: Callback) {
    request.completion.keep(callback);
    let entry = tracker::next_id();
    request.trackers.iter().for_each(|tracker| tracker.add_again(entry, &request));
    request.workers.clone().run(move || {
        request.completion.run_callbacks();
        request.trackers.iter().for_each(|tracker| tracker.remove([entry]));
    });
}

fn remove_from_trackers(requests: &[Arc<Request>]) {
    for of_a_file in requests.chunk_by(|a, b| Arc::ptr_eq(&a.trackers[0], &b.trackers[0])) {
        for tracker in &of_a_file[0].trackers {
            tracker.remove(of_a_file.iter().map(|request| request.id));
        }
    }
}

/// Finished requests whose callbacks have yet to run. Dropping the batch removes each request from
/// its trackers.
struct CallbackBatch {
    requests: Vec<Arc<Request>>,
    next: AtomicUsize,
}

impl CallbackBatch {
    /// Runs callbacks until none is left. With `needs_help`, a worker is asked to join.
    fn run_rest(self: &Arc<Self>, needs_help: bool) {
        if needs_help {
            self.requests[0].workers.offer(self.clone());
        }
        while let Some(request) = self.requests.get(self.next.fetch_add(1, Relaxed)) {
            request.completion.run_callbacks();
        }
    }
}

impl WorkerJob for CallbackBatch {
    fn work(self: Arc<Self>, _: bool) {
        // One thread is enough for quick callbacks. After this long another joins it, since a
        // callback may also be slow, or wait for a later one.
        const HELP_AFTER: Duration = Duration::from_micros(50);
        let none_is_left = || (self.next.load(Relaxed) >= self.requests.len()).then_some(());
        if spin_for(HELP_AFTER, none_is_left).is_none() {
            self.run_rest(true);
        }
    }
}

impl Drop for CallbackBatch {
    fn drop(&mut self) {
        remove_from_trackers(&self.requests);
    }
}
