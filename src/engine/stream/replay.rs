//! A transfer in a graph: each replay makes a new request, just before its kernel.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};

use super::failures::StreamFailures;
use super::keep::Keep;
use super::{Link, blocks_for, dock};
use crate::cuda::UserStream;
use crate::engine::exit;
use crate::engine::future::Future;
use crate::engine::request::Request;
use crate::engine::work::Order;
use crate::error::{Error, Result, catch_panic};
use crate::process::is_readable;
use crate::staging::Berth;
use crate::storage::Direction;
use crate::sync::lock;

/// Which requests a captured transfer's future stands for.
pub struct Replays(Mutex<State>);

struct State {
    /// Before the first replay, it is one that has failed for that reason.
    latest: Arc<Request>,
    /// The first earlier one whose failure has not been reported.
    failed: Option<Arc<Request>>,
    /// The one of those that the last wait has reported.
    shown: Option<Arc<Request>>,
}

impl Replays {
    pub fn latest(&self) -> Arc<Request> {
        lock(&self.0).latest.clone()
    }

    /// An earlier replay that a wait must report first.
    pub fn take_failed(&self) -> Option<Arc<Request>> {
        let mut state = lock(&self.0);
        state.shown = state.failed.take();
        state.shown.clone()
    }

    /// The replay whose items explain what the last wait returned.
    pub fn shown(&self) -> Arc<Request> {
        let state = lock(&self.0);
        state.shown.as_ref().unwrap_or(&state.latest).clone()
    }

    fn begin(&self, request: Arc<Request>) {
        let mut state = lock(&self.0);
        let previous = std::mem::replace(&mut state.latest, request);
        let has_failed =
            previous.completion.outcome().is_some_and(|outcome| outcome.error.is_some());
        if has_failed && !previous.was_reported.load(Relaxed) {
            match &state.failed {
                None => state.failed = Some(previous),
                // No wait will give this one, so it must not hold up the stream's writes for good.
                Some(_) if previous.direction == Direction::Read => previous.note_reported(),
                Some(_) => {}
            }
        }
        state.shown = None;
    }
}

/// # Safety
/// The order's memory is lent to each replay.
pub(super) unsafe fn capture(
    link: Link,
    order: impl Order,
    stream: &UserStream,
    failures: Arc<StreamFailures>,
) -> Result<Future> {
    check(&order)?;
    exit::prepare(true);
    failures.expect_replays();
    let workers = link.context.resources().workers.clone();
    let too_early = Error::invalid("the transfer was captured, and no replay of it has begun")
        .with_remedy("launch the graph, and wait for its stream");
    let latest = Request::ended(too_early.into(), workers.clone());
    latest.note_reported();
    let replays = Arc::new(Replays(Mutex::new(State { latest, failed: None, shown: None })));
    let (ticket, blocks) = (dock::new_ticket(), blocks_for(&order));
    let (link, order) = (Arc::new(link), Keep::new(Arc::new(order), &workers));

    let has_kernel = Arc::new(AtomicBool::new(false));
    let shared = (link.clone(), replays.clone(), has_kernel.clone());
    stream.at_each_replay(move || {
        let (link, replays, has_kernel) = &shared;
        if has_kernel.load(SeqCst) {
            let berth = Arc::<Berth>::default();
            // SAFETY: the caller's promise.
            let request =
                unsafe { new_request(link, &*order, &berth, &failures) }.unwrap_or_else(|error| {
                    log::error!("{error}");
                    berth.release();
                    let ended = Request::ended(error.into(), workers.clone());
                    failures.enter(&ended, order.direction());
                    ended
                });
            replays.begin(request.clone());
            link.dock.expect(ticket, blocks, request, berth);
        }
    })?;
    link.launch(ticket, blocks, stream)?;
    has_kernel.store(true, SeqCst);
    Ok(Future::of_replays(replays))
}

unsafe fn new_request(
    link: &Link,
    order: &impl Order,
    berth: &Arc<Berth>,
    failures: &Arc<StreamFailures>,
) -> Result<Arc<Request>> {
    // The application cannot know when this runs, and may be closing the files.
    let ledgers = order.ledgers();
    let _arriving: Vec<_> = ledgers.iter().map(|ledger| ledger.arriving()).collect();
    let booking = catch_panic(|| order.book(link.depot(berth), false));
    let booking = booking.map_err(|error| error.during("replay of a captured transfer"))?;
    // SAFETY: the promise made to `capture`.
    Ok(unsafe { link.request(booking, berth.clone(), failures) })
}

fn check(order: &impl Order) -> Result<()> {
    if order.direction() == Direction::Write && order.files().iter().any(|file| file.is_draft()) {
        return Err(Error::invalid(
            "a write to an atomic file cannot be captured, since a publish could not wait for it",
        )
        .with_remedy("capture a kvikio_write_path_batch, which publishes at each replay"));
    }
    // During a capture, the driver does not know the memory that the graph will allocate.
    let unknown = order.pageable_addresses().into_iter().find(|&address| !is_readable(address));
    unknown.map_or(Ok(()), |address| {
        Err(Error::invalid(format!("there is no memory at {address:#x}")).with_remedy(
            "a captured transfer needs a buffer that was allocated outside the capture",
        ))
    })
}
