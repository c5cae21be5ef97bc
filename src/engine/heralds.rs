//! Running the callbacks of requests that have completed together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::request::Request;
use super::workers::Errand;
use crate::sync::spin_for;

/// One thread is enough for quick callbacks. After this long another joins it, since a callback may
/// also be slow, or wait for a later one.
const PATIENCE: Duration = Duration::from_micros(50);

/// Each request has one file. They leave its ledger when this is dropped.
struct Heralds {
    requests: Vec<Arc<Request>>,
    next: AtomicUsize,
}

pub fn announce(requests: Vec<Arc<Request>>) {
    let with_callbacks = requests.iter().filter(|request| request.completion.wake()).count();
    let heralds = Arc::new(Heralds { requests, next: 0.into() });
    heralds.announce_rest(with_callbacks > 1);
}

impl Heralds {
    fn announce_rest(self: &Arc<Self>, needs_relief: bool) {
        if needs_relief {
            self.requests[0].workers.offer(self.clone());
        }
        while let Some(request) = self.requests.get(self.next.fetch_add(1, Relaxed)) {
            request.completion.announce();
        }
    }
}

impl Errand for Heralds {
    fn work(self: Arc<Self>, _: bool) {
        let none_is_left = || (self.next.load(Relaxed) >= self.requests.len()).then_some(());
        if spin_for(PATIENCE, none_is_left).is_none() {
            self.announce_rest(true);
        }
    }
}

impl Drop for Heralds {
    fn drop(&mut self) {
        for of_a_file in self.requests.chunk_by(|a, b| Arc::ptr_eq(&a.ledgers[0], &b.ledgers[0])) {
            of_a_file[0].ledgers[0].strike_off_all(of_a_file);
        }
    }
}
