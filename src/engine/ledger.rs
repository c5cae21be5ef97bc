//! A file's requests in flight, and its write failures that nobody has collected.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock};

use super::outcome::Outcome;
use super::request::Request;
use crate::error::{Error, Kind, Result};
use crate::storage::Direction;
use crate::sync::lock;

pub struct Ledger {
    file_name: String,
    next_id: AtomicU64,
    books: Mutex<Books>,
    /// Shared by the transfers that run on their callers without a request.
    unlisted: RwLock<()>,
}

#[derive(Default)]
struct Books {
    /// A request stays here until its callbacks have run.
    in_flight: BTreeMap<u64, Arc<Request>>,
    /// The append that may run, and the ones on hold behind it.
    appending: Option<u64>,
    waiting_to_append: BTreeSet<u64>,
    uncollected: BTreeMap<u64, Error>,
}

impl Ledger {
    pub fn new(file_name: &str) -> Arc<Self> {
        let (file_name, books) = (file_name.to_owned(), Mutex::default());
        let ledger =
            Arc::new(Self { file_name, next_id: 0.into(), books, unlisted: RwLock::new(()) });
        super::exit::track(&ledger);
        ledger
    }

    pub fn file_name(&self) -> &str {
        &self.file_name
    }

    pub fn next_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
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

    /// Publishes the outcome under the lock, so that it and the books always agree.
    pub fn discharge(&self, request: &Request, outcome: Outcome) {
        let mut books = lock(&self.books);
        if let Some(error) = &outcome.error
            && request.direction == Direction::Write
            && error.kind != Kind::Cancelled
        {
            books.uncollected.insert(request.id, error.clone());
        }
        request.completion.set(outcome);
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

    /// Lists a completed request again, for a late callback, and returns the entry's id.
    pub fn relist(&self, request: &Arc<Request>) -> u64 {
        let id = self.next_id();
        lock(&self.books).in_flight.insert(id, request.clone());
        id
    }

    pub fn strike_off(&self, id: u64) {
        lock(&self.books).in_flight.remove(&id);
    }

    /// Runs a transfer that has no request, so that [`Self::drain`] still waits for it.
    pub fn cover<T>(&self, transfer: impl FnOnce() -> T) -> T {
        let _running = self.unlisted.read();
        transfer()
    }

    /// The requests that are not in `seen`, which then stands for all that are listed now.
    pub fn unseen(&self, seen: &mut BTreeSet<u64>) -> Vec<Arc<Request>> {
        let books = lock(&self.books);
        let before = std::mem::replace(seen, books.in_flight.keys().copied().collect());
        let unseen = books.in_flight.iter().filter(|(id, _)| !before.contains(id));
        unseen.map(|(_, request)| request.clone()).collect()
    }

    /// Waits for the requests submitted so far.
    pub fn drain(&self) {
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
