//! Stream order through cuFile's own stream calls, followed by a callback.
//!
//! Such a request cannot be cancelled: cuFile may have taken its arguments at once.

use std::sync::Arc;

use crate::cuda::UserStream;
use crate::cuda::cufile::{Handle, Queued};
use crate::engine::call::CheckedCall;
use crate::engine::future::Future;
use crate::engine::request::work::Work;
use crate::engine::request::{Request, TrackedWork};
use crate::error::{Error, Kind, Result};
use crate::staging::{CopyPath, Segment};
use crate::storage::Direction;

/// Each takes several of the thousand or so arguments in a stream's queue, beyond which calls block.
const MOST_ITEMS: usize = 32;

pub struct Transfers(Vec<(Arc<Handle>, Row)>);

struct Row {
    segment: Segment,
    /// Boxed, since cuFile kept its address.
    queued: Box<Queued>,
    refusal: Option<Error>,
}

impl Transfers {
    /// None unless all of the work is on the cuFile route, and in a form that those calls take.
    pub fn of(call: &impl CheckedCall, copy_path: CopyPath) -> Result<Option<(TrackedWork, Self)>> {
        if !(1..=MOST_ITEMS).contains(&call.items()) || call.bytes() == 0 {
            return Ok(None);
        }
        let tracked = call.make_work(copy_path, true)?;
        let row = |segment: Segment| {
            let handle = segment.context.and_then(|_| tracked.work.items()?.cufile(&segment))?;
            let store = tracked.work.items()?.storage(segment.source).ok()?;
            store.local()?.suits_stream_call(call.direction(), segment.piece).then_some(())?;
            let queued =
                Queued::new(segment.piece.address, segment.piece.size, segment.piece.offset)?;
            Some((handle, Row { segment, queued: Box::new(queued), refusal: None }))
        };
        let rows = tracked.work.rows().and_then(|segments| segments.into_iter().map(row).collect());
        Ok(rows.map(|rows| (tracked, Self(rows))))
    }

    /// # Safety
    /// The request is the admitted one of the tracked, and its memory is lent to it.
    pub unsafe fn enqueue(self, request: Arc<Request>, stream: &UserStream) -> Future {
        if request.claim_all() {
            let reads = request.direction == Direction::Read;
            let queue = |(handle, row): (Arc<Handle>, Row)| {
                // SAFETY: the caller's promise. The request kept the files, and `end` the rows.
                let refusal = unsafe { row.queued.enqueue(reads, &handle, stream) }.err();
                Row { refusal, ..row }
            };
            let (rows, waiting) =
                (self.0.into_iter().map(queue).collect::<Arc<[Row]>>(), request.clone());
            let end = move |passed| {
                waiting.settle_all(|work| rows.iter().for_each(|row| row.record(work, &passed)))
            };
            if stream.then(end.clone()).is_err() {
                end(stream.synchronize());
            }
        }
        Future::of(request)
    }
}

impl Row {
    fn record(&self, work: &dyn Work, passed: &Result<()>) {
        let (size, items) = (self.segment.bytes(), work.items().expect("it has rows"));
        let outcome =
            passed.clone().and(self.refusal.clone().map_or_else(|| self.queued.outcome(), Err));
        let count = outcome.as_ref().map_or(0, |&count| count.min(size));
        if count < size {
            let stalled = || Error::new(Kind::Io, "the file accepts no more bytes");
            let cause = outcome.err().or((work.direction() == Direction::Write).then(stalled));
            items.stop_at(self.segment.item, count as u64, cause);
        }
        work.transfer().flow().cufile.bytes.add(count);
        items.settle(&[self.segment], count);
    }
}
