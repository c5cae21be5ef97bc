//! Stream order through cuFile's own stream calls, between two callbacks.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use super::keep::Keep;
use crate::cuda::UserStream;
use crate::cuda::cufile::{Handle, Queued};
use crate::engine::future::Future;
use crate::engine::request::Request;
use crate::engine::work::{Booking, Order, Work};
use crate::error::{Error, Kind, Result};
use crate::staging::{Depot, Strip};
use crate::storage::{Direction, Storage};

/// Each takes several of the thousand or so places in a stream's queue, beyond which calls block.
const MOST_ITEMS: usize = 32;

pub struct Transfers {
    rows: Vec<Row>,
    has_started: AtomicBool,
}

struct Row {
    strip: Strip,
    queued: Queued,
    refusal: OnceLock<Error>,
    handle: Arc<Handle>,
    /// Keeps the handle's descriptor open, also for a request that was cancelled and has completed.
    _storage: Arc<dyn Storage>,
}

impl Transfers {
    /// None unless all of the work is on the cuFile route, and in a form that those calls take.
    pub fn of(order: &impl Order, depot: Depot) -> Result<Option<(Booking, Self)>> {
        if !(1..=MOST_ITEMS).contains(&order.items()) || order.bytes() == 0 {
            return Ok(None);
        }
        let booking = order.book(depot, true)?;
        let row = |strip: Strip| {
            let handle = strip.context.and_then(|_| booking.work.cufile(&strip))?;
            let queued = Queued::new(strip.piece.address, strip.piece.size, strip.piece.offset)?;
            let _storage = booking.work.storage(strip.source).ok()?;
            Some(Row { strip, queued, refusal: OnceLock::new(), handle, _storage })
        };
        let rows = booking.work.rows().and_then(|strips| strips.into_iter().map(row).collect());
        Ok(rows.map(|rows| (booking, Self { rows, has_started: false.into() })))
    }

    /// # Safety
    /// The request is the admitted one of the booking, and its memory is lent to it.
    pub unsafe fn enqueue(self, request: Arc<Request>, stream: &UserStream) -> Result<Future> {
        let transfers = Keep::new(Arc::new(self), &request.workers);
        let (shared, waiting) = (transfers.clone(), request.clone());
        let begin = move |_| match waiting.claim_all() {
            true => shared.has_started.store(true, SeqCst),
            false => shared.rows.iter().for_each(|row| row.queued.disarm()),
        };
        stream.then(begin).inspect_err(|error| request.refuse(error))?;
        for row in &transfers.rows {
            // SAFETY: the caller's promise, and `transfers` lives until the stream has passed it.
            let queued = unsafe {
                row.queued.enqueue(request.direction == Direction::Read, &row.handle, stream)
            };
            let _ = queued.map_err(|error| row.refusal.set(error));
        }
        let (shared, waiting) = (transfers.clone(), request.clone());
        if stream.then(move |passed| Self::end(shared, &waiting, passed)).is_err() {
            let passed = stream.synchronize();
            Self::end(transfers, &request, passed);
        }
        Ok(Future::of(request))
    }

    fn end(transfers: Keep<Self>, request: &Arc<Request>, passed: Result<()>) {
        if transfers.has_started.load(SeqCst) {
            // The files are let go of before the request completes, so that closing them closes them.
            request.settle_all(move |work| {
                transfers.rows.iter().for_each(|row| row.record(work, &passed))
            });
        }
    }
}

impl Row {
    fn record(&self, work: &dyn Work, passed: &Result<()>) {
        let size = self.strip.bytes();
        let outcome = passed
            .clone()
            .and(self.refusal.get().cloned().map_or_else(|| self.queued.outcome(), Err));
        let count = outcome.as_ref().map_or(0, |&count| count.min(size));
        if count < size {
            let stalled = || Error::new(Kind::Io, "the file accepts no more bytes");
            let cause = outcome.err().or((work.direction() == Direction::Write).then(stalled));
            work.stop_at(self.strip.item, count as u64, cause);
        }
        work.transfer().flow().cufile.bytes.add(count);
        work.settle(&[self.strip], count);
    }
}
