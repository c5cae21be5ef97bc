//! Writes that first copy their memory, so that the application can go on at once.
//!
//! A `Snapshot` gets room in the context's `memory`, and `copy` fills that. The call then runs as an ordinary write
//! of the copy, which is held until the copy has ended.

mod arena;
mod copy;
pub(crate) mod memory;
mod source;

use std::sync::{Arc, Mutex};

pub(crate) use self::copy::{CopyOrder, Snapshot};
pub(crate) use self::source::Source;
use super::admit::{Admission, admit};
use super::call::CheckedCall;
use super::future::Future;
use super::options::RequestOrder;
use super::request::Request;
use super::route::stream::{self, failures::StreamFailures};
use super::start::{set_up, start_off_stream};
use crate::error::{Error, Result};
use crate::process::PerProcess;
use crate::storage::Direction;

/// Starts the write that `make` returns. Its memory is free on return, or once its stream has passed it.
///
/// # Safety
/// The memory stays valid, and otherwise unused, until then. So does any stream.
pub(crate) unsafe fn submit<C: CheckedCall>(
    order: RequestOrder,
    make: impl FnOnce() -> Result<C>,
) -> Result<Future> {
    // SAFETY: the caller keeps the stream alive.
    let (call, order) = unsafe { CopyOrder::new(order, make, C::locations) }?;
    if call.direction() == Direction::Read {
        return Err(Error::invalid("KVIKIO_IO_SNAPSHOT is for writes"));
    }
    let (context, stream) = (call.context().clone(), order.stream()?);
    let may_copy = !stream.as_ref().is_some_and(|it| it.is_captured());
    let sources = may_copy.then(|| call.sources()).flatten();
    let Some(snapshot) = sources.and_then(|sources| Snapshot::reserve(&context, sources)) else {
        // SAFETY: the caller's promise.
        return unsafe { write_in_place(call, &order) };
    };
    set_up(call.locations(), &context.settings());
    let call = call.with_sources(&snapshot.sources)?;
    let (mut tracked, workers) =
        (call.make_work(context.resources().copy_path(), true)?, call.workers());
    if call.trackers().is_empty() {
        tracked.trackers = [context.resources().path_snapshots.clone()].into();
    }
    let failures =
        stream.as_ref().map(|it| Ok::<_, Error>(StreamFailures::of(it.name(), it.id()?)));
    let failures = failures.transpose()?;
    workers.start()?;

    // Two requests that share several files must be in the same order in all their queues.
    static ADMISSION: PerProcess<Mutex<()>> = PerProcess::new();
    let turn = ADMISSION.lock();
    // SAFETY: the request keeps the snapshot's memory.
    let request = unsafe { Request::new(tracked, workers, None) };
    request.keep(Box::new(snapshot.lease()));
    request.delay_completion();
    let admission =
        Admission { is_serial: true, uses_cuda: snapshot.uses_cuda(&order), ..Admission::USUAL };
    admit(std::slice::from_ref(&request), admission);
    request.trackers.iter().for_each(|tracker| tracker.add_snapshot(&request, call.extent()));
    drop(turn);

    failures.inspect(|failures| failures.enter(&request, Direction::Write));
    let waiting: Arc<Request> = request.clone();
    let start = move |copied: Result<()>| {
        copied.unwrap_or_else(|cause| waiting.fail_remaining(cause));
        waiting.clone().release();
        waiting.end_delay();
    };
    // SAFETY: the caller's promise.
    unsafe { snapshot.copy(&order, start) };
    Ok(Future::of(request))
}

/// Does without a copy, by holding up the stream or the caller until the write has ended.
unsafe fn write_in_place(call: impl CheckedCall, order: &CopyOrder) -> Result<Future> {
    call.trackers().iter().for_each(|tracker| tracker.wait_for_snapshots(call.extent()));
    if call.trackers().is_empty() {
        call.context().resources().path_snapshots.wait_for_snapshots(call.extent());
    }
    // SAFETY: `submit`'s caller keeps the memory valid until the stream has passed it, or until this returns.
    unsafe {
        match order.stream()? {
            Some(stream) if call.may_hold_stream() => return stream::start(call, &stream),
            Some(stream) => stream
                .refuse_capture("and an append cannot be replayed")
                .and_then(|()| stream.synchronize())?,
            None => {}
        }
        start_off_stream(call, order.off_stream()).inspect(Future::wait_with_callbacks)
    }
}
