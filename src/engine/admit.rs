//! The one way in which requests begin.

use std::sync::Arc;

use super::exit;
use super::request::Request;
use super::request::complete::{CallbackPlace, complete};

/// What [`admit`] must know of new requests, beyond their work.
pub(crate) struct Admission {
    /// Whether the requests use CUDA, whose teardown at exit must then wait for them.
    pub uses_cuda: bool,
    /// Whether each request must wait for the file's earlier appends.
    pub is_serial: bool,
    /// False for deferred reads that were submitted before a monitor or profiler was attached.
    pub may_trace: bool,
    /// Where callbacks run if a request is empty, or is cancelled at once.
    pub callbacks: CallbackPlace,
}

impl Admission {
    /// The admission of a usual request that uses CUDA.
    pub const USUAL: Self =
        Self { uses_cuda: true, is_serial: false, may_trace: true, callbacks: CallbackPlace::Here };
}

/// Counts, traces and tracks new requests, which all have the same trackers. They stay on hold
/// until their route releases them.
pub(crate) fn admit(requests: &[Arc<Request>], admission: Admission) {
    exit::prepare(admission.uses_cuda);
    requests.iter().for_each(|request| request.begin(admission.may_trace));
    // One lock for all: taking it for each small read would cost most of the threads' time.
    requests[0].trackers.iter().for_each(|tracker| tracker.add(requests, admission.is_serial));
    let ended = requests.iter().filter(|request| request.count_settled(1));
    complete(Vec::from_iter(ended.cloned())).run_callbacks(admission.callbacks);
}
