//! A transfer in a graph: each replay makes a new request, just before its kernel.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::keep::Keep;
use super::{Link, blocks_for, dock};
use crate::cuda::UserStream;
use crate::engine::exit;
use crate::engine::future::Future;
use crate::engine::outcome::Outcome;
use crate::engine::request::Request;
use crate::engine::work::Order;
use crate::error::{Result, catch_panic};
use crate::staging::Berth;
use crate::sync::lock;

/// Which request a captured transfer's future stands for.
pub struct Replays(Mutex<State>);

struct State {
    latest: Arc<Request>,
    /// An earlier one, which comes first until its failure has been reported.
    failed: Option<Arc<Request>>,
}

fn has_unreported_failure(request: &Request) -> bool {
    let has_failed = request.completion.outcome().is_some_and(|outcome| outcome.error.is_some());
    has_failed && !request.was_reported.load(Relaxed)
}

impl Replays {
    pub fn current(&self) -> Arc<Request> {
        let mut state = lock(&self.0);
        state.failed.take_if(|failed| !has_unreported_failure(failed));
        state.failed.as_ref().unwrap_or(&state.latest).clone()
    }

    fn begin(&self, request: Arc<Request>) {
        let mut state = lock(&self.0);
        let previous = std::mem::replace(&mut state.latest, request);
        state.failed =
            state.failed.take().into_iter().chain([previous]).find(|r| has_unreported_failure(r));
    }
}

/// # Safety
/// The order's memory is lent to each replay.
pub(super) unsafe fn capture(link: Link, order: impl Order, stream: &UserStream) -> Result<Future> {
    exit::prepare(true);
    let workers = link.context.resources().workers.clone();
    let before_any = Request::ended(Outcome::NOTHING, workers.clone());
    let replays = Arc::new(Replays(Mutex::new(State { latest: before_any, failed: None })));
    let (ticket, blocks) = (dock::new_ticket(), blocks_for(&order));
    let (link, order) = (Arc::new(link), Keep::new(Arc::new(order), &workers));

    let (graph_link, graph_replays) = (link.clone(), replays.clone());
    stream.at_each_replay(move || {
        let berth = Arc::<Berth>::default();
        let request = match catch_panic(|| order.book(graph_link.depot(&berth), false)) {
            // SAFETY: the caller's promise.
            Ok(booking) => unsafe { graph_link.request(booking, berth.clone()) },
            Err(error) => {
                let error = error.during("replay of a captured transfer");
                log::error!("{error}");
                berth.release();
                Request::ended(error.into(), workers.clone())
            }
        };
        graph_replays.begin(request.clone());
        graph_link.dock.expect(ticket, blocks, request, berth);
    })?;
    link.launch(ticket, blocks, stream)?;
    Ok(Future::of_replays(replays))
}
