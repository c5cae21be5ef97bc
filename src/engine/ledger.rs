//! A file's requests in flight, and its write failures that nobody has collected.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock};

use super::backlog::Backlog;
use super::outcome::Outcome;
use super::request::Request;
use crate::error::{Error, Kind, Result};
use crate::logging::tell_user;
use crate::storage::Direction;
use crate::sync::lock;

pub type Ledgers = smallvec::SmallVec<[Arc<Ledger>; 1]>;

pub struct Ledger {
    file_name: String,
    books: Mutex<Books>,
    /// Those that are not sealed. They have a lock of their own, since the workers keep the other busy.
    backlogs: Mutex<HashMap<u64, Arc<Backlog>>>,
    /// Shared by the transfers that run on their callers without a request.
    unlisted: RwLock<()>,
    arriving: AtomicUsize,
}

#[derive(Default)]
struct Books {
    /// A request stays here until its callbacks have run.
    in_flight: HashMap<u64, Arc<Request>>,
    /// The append that may run, and the ones on hold behind it.
    appending: Option<u64>,
    waiting_to_append: BTreeSet<u64>,
    uncollected: BTreeMap<u64, Error>,
    /// The first write or sync that failed or was cancelled, whether or not it was reported.
    first_loss: Option<Error>,
    /// Whether what was written is discarded unless the file is published or closed.
    awaits_close: bool,
}

/// Stands for a request that has its file, and is about to be admitted.
pub struct Arriving<'a>(&'a AtomicUsize);

impl Drop for Arriving<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

pub fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl Ledger {
    pub fn new(file_name: &str) -> Arc<Self> {
        let (file_name, books) = (file_name.to_owned(), Mutex::default());
        let ledger = Arc::new(Self {
            file_name,
            books,
            backlogs: Mutex::default(),
            unlisted: RwLock::new(()),
            arriving: 0.into(),
        });
        super::exit::track(&ledger);
        ledger
    }

    pub fn file_name(&self) -> &str {
        &self.file_name
    }

    pub fn arriving(&self) -> Arriving<'_> {
        self.arriving.fetch_add(1, SeqCst);
        Arriving(&self.arriving)
    }

    pub fn expect(&self, backlog: &Arc<Backlog>) {
        lock(&self.backlogs).insert(backlog.id, backlog.clone());
    }

    /// Follows the admission of its requests.
    pub fn forget(&self, backlog: &Backlog) {
        lock(&self.backlogs).remove(&backlog.id);
    }

    pub fn admit(&self, request: &Arc<Request>, appends: bool) {
        let mut books = lock(&self.books);
        books.in_flight.insert(request.id, request.clone());
        if appends {
            if books.appending.is_none() {
                books.appending = Some(request.id);
            } else {
                request.hold();
                books.waiting_to_append.insert(request.id);
            }
        }
    }

    /// For reads. Many threads that took the lock for each would spend most of their time at it.
    pub fn admit_all(&self, requests: &[Arc<Request>]) {
        lock(&self.books).in_flight.extend(requests.iter().map(|it| (it.id, it.clone())));
    }

    pub fn strike_off_all(&self, requests: &[Arc<Request>]) {
        let mut books = lock(&self.books);
        for request in requests {
            books.in_flight.remove(&request.id);
        }
    }

    pub fn note_loss(&self, error: &Error) {
        lock(&self.books).first_loss.get_or_insert_with(|| error.clone());
    }

    pub fn first_loss(&self) -> Option<Error> {
        lock(&self.books).first_loss.clone()
    }

    /// Comes before the write's outcome is visible, so that whoever sees that finds it here.
    pub fn note_failure(&self, request: &Request, error: &Error) {
        self.note_loss(error);
        if error.kind != Kind::Cancelled {
            lock(&self.books).uncollected.insert(request.id, error.clone());
        }
    }

    /// Lets the next append go, if this request was one.
    pub fn discharge(&self, request: &Request) {
        let mut books = lock(&self.books);
        books.waiting_to_append.remove(&request.id);
        if books.appending == Some(request.id) {
            books.appending = books.waiting_to_append.pop_first();
            let next = books.appending.map(|id| books.in_flight[&id].clone());
            drop(books);
            next.into_iter().for_each(Request::release);
        }
    }

    /// Notes that the caller has been told of this request's failure.
    pub fn collect(&self, request: &Request) {
        lock(&self.books).uncollected.remove(&request.id);
    }

    /// Whether a write's failure is still to be reported.
    pub fn has_uncollected(&self, request: &Request) -> bool {
        lock(&self.books).uncollected.contains_key(&request.id)
    }

    /// Notes whether the file is an atomic one, or an upload, that is still open.
    pub fn set_awaits_close(&self, awaits_close: bool) {
        lock(&self.books).awaits_close = awaits_close;
    }

    /// Tells the user of losses that no call can report any more.
    pub fn report_losses(&self) {
        if let Err(failure) = self.collect_all() {
            tell_user(format!("a write has failed, and nothing has waited for it: {failure}"));
        }
        if std::mem::take(&mut lock(&self.books).awaits_close) {
            let name = &self.file_name;
            tell_user(format!(
                "{name} was never published or closed, so what was written to it is discarded"
            ));
        }
    }

    /// Lists a completed request again, for a late callback.
    pub fn relist(&self, entry: u64, request: &Arc<Request>) {
        lock(&self.books).in_flight.insert(entry, request.clone());
    }

    pub fn strike_off(&self, id: u64) {
        // Dropped after the lock.
        let _request = lock(&self.books).in_flight.remove(&id);
    }

    /// Runs a transfer that has no request, so that [`Self::drain`] still waits for it.
    pub fn cover(&self, direction: Direction, transfer: impl FnOnce() -> Outcome) -> Outcome {
        let _running = self.unlisted.read();
        let outcome = transfer();
        if direction == Direction::Write {
            outcome.error.as_ref().inspect(|error| self.note_loss(error));
        }
        outcome
    }

    /// The requests that are not in `seen`, which then stands for all that are listed now.
    pub fn unseen(&self, seen: &mut BTreeSet<u64>) -> Vec<Arc<Request>> {
        let backlogs: Vec<_> = lock(&self.backlogs).values().cloned().collect();
        for backlog in backlogs {
            backlog.seal();
        }
        let books = lock(&self.books);
        let before = std::mem::replace(seen, books.in_flight.keys().copied().collect());
        seen.difference(&before).map(|id| books.in_flight[id].clone()).collect()
    }

    /// Waits for the requests submitted so far.
    pub fn drain(&self) {
        while self.arriving.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
        drop(self.unlisted.write());
        for request in self.unseen(&mut BTreeSet::new()) {
            request.finish();
        }
    }

    /// Also waits for their callbacks, and for the requests that those start.
    pub fn drain_with_callbacks(&self) {
        let mut seen = BTreeSet::new();
        loop {
            drop(self.unlisted.write());
            let requests = self.unseen(&mut seen);
            if requests.is_empty() {
                return;
            }
            requests.iter().for_each(Request::outlast);
        }
    }

    /// Fails with the earliest write failure that nobody has collected, and collects them all.
    pub fn collect_all(&self) -> Result<()> {
        let mut failures = std::mem::take(&mut lock(&self.books).uncollected).into_values();
        match (failures.next(), failures.len()) {
            (None, _) => Ok(()),
            (Some(first), 0) => Err(first),
            (Some(first), others) => Err(first.with_remedy(format!("{others} more writes failed"))),
        }
    }
}

impl Drop for Ledger {
    /// A batch of paths has no close that could report its failure.
    fn drop(&mut self) {
        self.report_losses();
    }
}
