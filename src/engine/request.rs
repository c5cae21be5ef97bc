//! One read or write in flight, and how threads share its pieces.
//!
//! A thread joins a request as a runner, claims pieces until none is left, and settles them once
//! their memory is no longer touched. Whoever settles the last piece completes the request. Workers
//! join through tickets in their queue; a caller that waits joins by itself.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use super::completion::Completion;
use super::ledger::Ledger;
use super::outcome::{self, Outcome};
use super::plan::Plan;
use super::workers::{Errand, Workers};
use crate::error::{Error, Kind, catch_panic};
use crate::process::Generation;
use crate::staging::{Direct, Progress, Transfer};
use crate::storage::{Direction, Piece};
use crate::sync::{Isolated, lock};

/// How long a worker stays with one request while another is waiting.
const TURN: Duration = Duration::from_millis(1);

pub struct Request {
    pub id: u64,
    pub direction: Direction,
    pub born_in: Generation,
    pub progress: Progress,
    pub completion: Completion,
    pub ledger: Arc<Ledger>,
    plan: Plan,
    /// Given up at completion, so that a future does not keep its file open.
    transfer: Mutex<Option<Arc<Transfer>>>,
    pub workers: Arc<Workers>,
    prepared: Once,
    /// How many things must happen before it may start.
    holds: AtomicUsize,
    next_piece: Isolated<AtomicU64>,
    unsettled: AtomicU64,
    runners: AtomicUsize,
    tickets: AtomicUsize,
}

impl Request {
    /// The request starts with one hold, which its maker gives up.
    ///
    /// # Safety
    /// The plan's memory suits the transfer's route, and is lent to the request until it completes.
    pub unsafe fn new(
        transfer: Transfer,
        plan: Plan,
        workers: Arc<Workers>,
        ledger: Arc<Ledger>,
    ) -> Arc<Self> {
        Arc::new(Self {
            id: ledger.next_id(),
            direction: transfer.direction,
            born_in: Generation::current(),
            progress: Progress::new(plan.whole.end()),
            completion: Completion::default(),
            ledger,
            plan,
            transfer: Mutex::new(Some(Arc::new(transfer))),
            workers,
            prepared: Once::new(),
            holds: 1.into(),
            next_piece: Isolated(0.into()),
            unsettled: plan.count.into(),
            runners: 0.into(),
            tickets: 0.into(),
        })
    }

    /// Enters the request in the books. It completes only after this.
    pub fn admit(self: &Arc<Self>, appends: bool) {
        outcome::begin(&self.transfer());
        self.ledger.admit(self, appends);
        if self.plan.count == 0 {
            self.complete();
        }
    }

    pub fn hold(&self) {
        self.holds.fetch_add(1, Relaxed);
    }

    /// Gives up a hold. After the last, the workers take over. This makes no CUDA call.
    pub fn release(self: Arc<Self>) {
        if self.holds.fetch_sub(1, AcqRel) == 1 {
            self.offer_ticket();
        }
    }

    /// Gives up a hold. After the last, this thread runs the request.
    pub fn release_and_run(self: &Arc<Self>) {
        if self.holds.fetch_sub(1, AcqRel) == 1 {
            self.run(|| false);
        }
    }

    /// Makes a request that is on hold fail when its time comes.
    pub fn doom(&self, error: Error) {
        self.progress.stop_at(self.plan.whole.offset, Some(error));
    }

    /// Helps with the remaining pieces, then waits for the rest.
    pub fn finish(self: &Arc<Self>) -> &Outcome {
        if self.holds.load(Acquire) == 0 {
            self.run(|| false);
        }
        self.completion.wait(None).expect("a wait without a deadline ends with the outcome")
    }

    /// Waits for the request and its callbacks.
    pub fn outlast(self: &Arc<Self>) {
        self.finish();
        self.completion.wait_for_callbacks(None);
    }

    pub fn cancel(&self) {
        self.settle(self.abandon(Some(Error::new(Kind::Cancelled, "it was cancelled"))));
    }

    /// Claims all remaining pieces, to leave them undone, and returns how many they are.
    fn abandon(&self, cause: Option<Error>) -> u64 {
        let first = self.next_piece.0.fetch_max(self.plan.count, SeqCst).min(self.plan.count);
        self.progress.stop_at(self.plan.lowest_offset_from(first), cause);
        self.plan.count - first
    }

    fn unclaimed(&self) -> u64 {
        self.plan.count.saturating_sub(self.next_piece.0.load(SeqCst))
    }

    /// The next piece that is worth moving. `claimed` also counts those that are not.
    fn claim(&self, claimed: &mut u64) -> Option<Piece> {
        loop {
            let index = self.next_piece.0.fetch_add(1, SeqCst);
            if index >= self.plan.count {
                return None;
            }
            *claimed += 1;
            let (piece, limit) = (self.plan.piece(index), self.progress.limit());
            if piece.offset < limit {
                return Some(piece);
            }
            if self.plan.lowest_offset_from(index) >= limit {
                *claimed += self.abandon(None);
            }
        }
    }

    /// Joins as a runner, if there is room for one, until no piece is left or `must_yield`.
    fn run(self: &Arc<Self>, must_yield: impl Fn() -> bool) {
        let join = |runners| (runners < self.plan.threads).then_some(runners + 1);
        if self.unclaimed() == 0 || self.runners.fetch_update(SeqCst, SeqCst, join).is_err() {
            return;
        }
        let mut claimed = 0;
        // Holding a claim keeps the request from completing, and so its transfer from going away.
        if let Some(first) = self.claim(&mut claimed) {
            let rest = std::iter::from_fn(|| (!must_yield()).then(|| self.claim(&mut claimed))?);
            let pieces = std::iter::once(first).chain(rest).inspect(|_| self.recruit());
            if let Err(bug) = catch_panic(|| {
                self.move_pieces(pieces);
                Ok(())
            }) {
                self.doom(bug);
            }
        }
        self.runners.fetch_sub(1, SeqCst);
        if self.unclaimed() > 0 {
            self.clone().offer_ticket();
        }
        self.settle(claimed);
    }

    fn move_pieces(&self, pieces: impl Iterator<Item = Piece>) {
        let transfer = self.transfer();
        if self.direction == Direction::Write
            && transfer.direct != Direct::Never
            && self.plan.threads > 1
        {
            let Piece { offset, size, .. } = self.plan.whole;
            self.prepared.call_once(|| transfer.storage.expect_direct_write(offset, size as u64));
        }
        // SAFETY: the promise made to `new`; each piece is claimed by one runner.
        unsafe { transfer.run(pieces, &self.progress) };
    }

    fn transfer(&self) -> Arc<Transfer> {
        lock(&self.transfer).clone().expect("the request has not completed")
    }

    /// Calls in idle workers. Those that are up help to wake the others.
    fn recruit(self: &Arc<Self>) {
        loop {
            let vacancies = self.plan.threads.saturating_sub(self.runners.load(SeqCst));
            let wanted = if vacancies == 0 { 0 } else { vacancies.min(self.unclaimed() as usize) };
            let issue = |tickets| (tickets < wanted).then_some(tickets + 1);
            if wanted == 0
                || self.workers.capacity() == 0
                || self.workers.start().is_err()
                || self.tickets.fetch_update(SeqCst, SeqCst, issue).is_err()
            {
                return;
            }
            self.workers.offer(self.clone());
        }
    }

    fn offer_ticket(self: Arc<Self>) {
        self.tickets.fetch_add(1, SeqCst);
        self.workers.clone().offer(self);
    }

    fn settle(&self, pieces: u64) {
        if pieces > 0 && self.unsettled.fetch_sub(pieces, AcqRel) == pieces {
            self.complete();
        }
    }

    fn complete(&self) {
        let transfer = lock(&self.transfer).take().expect("a request completes once");
        let name = self.ledger.file_name();
        let outcome = outcome::conclude(&transfer, &self.progress, self.plan.whole, name);
        drop(transfer);
        self.ledger.discharge(self, outcome);
        self.completion.announce();
        self.ledger.strike_off(self.id);
    }
}

impl Errand for Request {
    fn work(self: Arc<Self>) {
        self.tickets.fetch_sub(1, SeqCst);
        let start = Instant::now();
        self.run(|| self.workers.has_backlog() && start.elapsed() >= TURN);
    }
}
