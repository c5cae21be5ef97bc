//! Small reads that have been called for, but are not requests yet.
//!
//! Making a request writes to a dozen cache lines that the workers write too, which would hold a loop
//! to a third of the link's rate. So its thread only lists its reads. Whoever first needs one of them,
//! usually a worker, seals the list and makes them all.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use crate::cuda::Location;
use crate::engine::admit::{Admission, admit};
use crate::engine::request::accounting::Trace;
use crate::engine::request::complete::Callbacks;
use crate::engine::request::completion::Callback;
use crate::engine::request::tracker::{Deferred, RequestTracker};
use crate::engine::request::{Request, TrackedWork, tracker};
use crate::engine::resources::Resources;
use crate::engine::route::single::router::{FileCall, Router};
use crate::process::Generation;
use crate::storage::{Piece, Store};
use crate::sync::lock;

/// A pending with this cost is full.
pub const ROUND: usize = 1 << 20;

pub fn cost_of(size: usize) -> usize {
    size.max(4 << 10)
}

/// One thread's reads of one file.
pub struct PendingReads {
    pub id: u64,
    pub born_in: Generation,
    pub tracker: Arc<RequestTracker>,
    pub location: Location,
    pub is_of_a_loop: bool,
    is_ordered: bool,
    /// Whether some of them have yet to come after the default stream.
    pub awaits_stream: AtomicBool,
    cost: AtomicUsize,
    list: Arc<Mutex<List>>,
    /// Each keeps its first hold until the merger gets to it.
    requests: OnceLock<Vec<Arc<Request>>>,
}

struct List {
    /// None once it is sealed, so that a future does not keep the file open.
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

/// Keeps a pending's memory, and nothing else. A worker that freed it would hold the lock in malloc
/// that the loop needs.
pub struct KeptAllocation {
    pub pending: Weak<PendingReads>,
    _list: Arc<Mutex<List>>,
}

struct Read {
    piece: Piece,
    callback: Option<Callback>,
}

impl PendingReads {
    /// It is in the file's tracker until it is sealed.
    ///
    /// # Safety
    /// The call's memory is lent until its read completes.
    pub unsafe fn new(
        tracker: &Arc<RequestTracker>,
        router: &Router,
        is_of_a_loop: bool,
        is_ordered: bool,
        awaits_stream: bool,
    ) -> Arc<Self> {
        let room = if is_of_a_loop { ROUND.div_ceil(cost_of(router.call.whole.size)) } else { 1 };
        let mut reads = Vec::with_capacity(room);
        reads.push(Read { piece: router.call.whole, callback: None });
        let (call, storage, resources) =
            (router.call.clone(), router.storage.clone(), router.resources.clone());
        let is_traced = Trace::is_wanted();
        let common = Some(Common { call, storage, resources, is_traced });
        let pending = Arc::new(Self {
            id: tracker::next_id(),
            born_in: Generation::current(),
            tracker: tracker.clone(),
            location: router.call.location,
            is_of_a_loop,
            is_ordered,
            awaits_stream: awaits_stream.into(),
            cost: cost_of(router.call.whole.size).into(),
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

    /// Gives the read's index, unless it needs another pending.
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
        let grow = |cost| (cost < ROUND).then_some(cost + cost_of(router.call.whole.size));
        self.cost.fetch_update(SeqCst, SeqCst, grow).ok()?;
        self.awaits_stream.fetch_or(is_ordered, SeqCst);
        list.reads.push(Read { piece: router.call.whole, callback: None });
        Some(list.reads.len() - 1)
    }

    /// Lets no more reads join it, and returns the cost of those that have.
    pub fn close(&self) -> usize {
        const CLOSED: usize = 1 << 62;
        self.cost.fetch_or(CLOSED, SeqCst) & !CLOSED
    }

    /// Hands the callback back if the read's request must take it.
    pub fn keep(&self, index: usize, callback: Callback) -> Option<Callback> {
        match lock(&self.list).reads.get_mut(index).map(|read| &mut read.callback) {
            Some(place @ None) => place.replace(callback),
            _ => Some(callback),
        }
    }

    pub fn keep_allocation(self: &Arc<Self>) -> KeptAllocation {
        KeptAllocation { pending: Arc::downgrade(self), _list: self.list.clone() }
    }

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
                // SAFETY: the promise made when the read was listed.
                let request = unsafe { Request::new(tracked, resources.workers.clone(), None) };
                callback.into_iter().for_each(|callback| request.completion.keep(callback));
                request
            };
            let requests: Vec<_> = list.reads.drain(..).map(make).collect();
            // An exit may cancel one at once, and its callback may wait for the others.
            let callbacks = Callbacks::OnWorker;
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
