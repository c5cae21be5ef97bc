//! Small reads that have been called for, but are not requests yet.
//!
//! Making a request writes to a dozen cache lines that the workers write too, which would hold a
//! loop to a third of the link's rate. So the looping thread only lists its reads. Whoever first
//! needs one of them, usually a worker, seals the list and makes all its requests.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use crate::cuda::Location;
use crate::engine::admit::{Admission, admit};
use crate::engine::request::{
    Callback, CallbackPlace, Deferred, Request, RequestTracker, Trace, TrackedWork, tracker,
};
use crate::engine::resources::Resources;
use crate::engine::route::single::router::{FileCall, Router};
use crate::process::Generation;
use crate::storage::{Piece, Store};
use crate::sync::lock;

/// The cost at which a list is full, and which is worth a worker.
pub(crate) const GROUP_COST: usize = 1 << 20;

/// Returns what a read costs in time, as bytes that take as long.
pub(crate) fn cost_of(size: usize) -> usize {
    size.max(4 << 10)
}

/// A list of one thread's reads of one file.
pub(crate) struct PendingReads {
    id: u64,
    pub generation: Generation,
    pub tracker: Arc<RequestTracker>,
    pub location: Location,
    pub is_in_loop: bool,
    is_ordered: bool,
    /// Whether some of the reads must still wait for the default stream.
    pub awaits_stream: AtomicBool,
    cost: AtomicUsize,
    list: Arc<Mutex<List>>,
    /// Set when the list is sealed. Each keeps its first hold until the merger gets to it.
    requests: OnceLock<Vec<Arc<Request>>>,
}

struct List {
    /// None once the list is sealed, so that a future does not keep the file open.
    common: Option<Common>,
    reads: Vec<Read>,
}

struct Common {
    /// The first read. The others differ from it only in their ranges.
    call: FileCall,
    storage: Arc<Store>,
    resources: Arc<Resources>,
    is_traced: bool,
}

/// Keeps a list's memory allocated for the looping thread to free. A worker that freed the memory
/// would hold the lock in malloc that the loop needs.
pub(crate) struct KeptAllocation {
    pub pending: Weak<PendingReads>,
    _list: Arc<Mutex<List>>,
}

struct Read {
    piece: Piece,
    callback: Option<Callback>,
}

impl PendingReads {
    /// Makes a list with the router's read. The file's tracker has the list until it is sealed.
    ///
    /// # Safety
    /// The call's memory stays valid, and otherwise unused, until its read completes.
    pub unsafe fn new(
        tracker: &Arc<RequestTracker>,
        router: &Router,
        is_in_loop: bool,
        is_ordered: bool,
        awaits_stream: bool,
    ) -> Arc<Self> {
        let cost = cost_of(router.call.whole.size);
        let mut reads = Vec::with_capacity(if is_in_loop { GROUP_COST.div_ceil(cost) } else { 1 });
        reads.push(Read { piece: router.call.whole, callback: None });
        let (call, storage, resources) =
            (router.call.clone(), router.storage.clone(), router.resources.clone());
        let is_traced = Trace::is_wanted();
        let common = Some(Common { call, storage, resources, is_traced });
        let pending = Arc::new(Self {
            id: tracker::next_id(),
            generation: Generation::current(),
            tracker: tracker.clone(),
            location: router.call.location,
            is_in_loop,
            is_ordered,
            awaits_stream: awaits_stream.into(),
            cost: cost.into(),
            list: Arc::new(Mutex::new(List { common, reads })),
            requests: OnceLock::new(),
        });
        if is_traced {
            // A trace starts with the call.
            pending.seal();
        } else {
            tracker.add_deferred(pending.id, pending.clone());
        }
        pending
    }

    /// Adds a read, and returns its index. Returns None if the read needs another list.
    ///
    /// # Safety
    /// As for [`Self::new`].
    pub unsafe fn add(&self, router: &Router, is_ordered: bool) -> Option<usize> {
        let mut list = lock(&self.list);
        list.common.as_ref().filter(|common| {
            Arc::ptr_eq(&common.storage, &router.storage)
                && (self.location, &common.call.settings)
                    == (router.call.location, &router.call.settings)
                && self.is_ordered == is_ordered
                && !Trace::is_wanted()
        })?;
        let grow = |cost| (cost < GROUP_COST).then_some(cost + cost_of(router.call.whole.size));
        self.cost.fetch_update(SeqCst, SeqCst, grow).ok()?;
        self.awaits_stream.fetch_or(is_ordered, SeqCst);
        list.reads.push(Read { piece: router.call.whole, callback: None });
        Some(list.reads.len() - 1)
    }

    /// Lets no more reads join the list, and returns the cost of those that have.
    pub fn close(&self) -> usize {
        const CLOSED: usize = 1 << 62;
        self.cost.fetch_or(CLOSED, SeqCst) & !CLOSED
    }

    /// Stores a read's callback, or hands it back if the list is sealed or the read has one.
    pub fn keep(&self, index: usize, callback: Callback) -> Option<Callback> {
        match lock(&self.list).reads.get_mut(index).map(|read| &mut read.callback) {
            Some(place @ None) => place.replace(callback),
            _ => Some(callback),
        }
    }

    /// Returns a reference that keeps the list's memory, but not its file or requests.
    pub fn keep_allocation(self: &Arc<Self>) -> KeptAllocation {
        KeptAllocation { pending: Arc::downgrade(self), _list: self.list.clone() }
    }

    /// Returns the requests, if they have been made.
    pub fn sealed(&self) -> Option<&[Arc<Request>]> {
        self.requests.get().map(Vec::as_slice)
    }

    /// Makes and admits the requests, unless that has happened, and returns them.
    pub fn seal(&self) -> &[Arc<Request>] {
        self.requests.get_or_init(|| {
            let mut list = lock(&self.list);
            let Common { call, storage, resources, is_traced } =
                list.common.take().expect("the list is sealed once");
            let mut router = Router { call, storage, resources: &resources };
            let make = |Read { piece, callback }| {
                router.call.whole = piece;
                let tracked = TrackedWork::of(router.in_one_piece(), &self.tracker);
                // SAFETY: whoever listed the read keeps its memory valid.
                let request = unsafe { Request::new(tracked, resources.workers.clone(), None) };
                callback.into_iter().for_each(|callback| request.completion.keep(callback));
                request
            };
            let requests: Vec<_> = list.reads.drain(..).map(make).collect();
            // An exit may cancel one at once, and its callback may wait for the others.
            let callbacks = CallbackPlace::OnWorker;
            admit(&requests, Admission { may_trace: is_traced, callbacks, ..Admission::USUAL });
            self.tracker.remove_deferred(self.id);
            requests
        })
    }
}

impl Deferred for PendingReads {
    fn make_requests(&self) {
        self.seal();
    }
}
