//! Stream order through cuFile's own stream calls, followed by a callback.
//!
//! Such a request cannot be cancelled: cuFile may have taken its arguments at once.

use std::sync::Arc;

use crate::cuda::UserStream;
use crate::cuda::cufile::{CuFileHandle, StreamTransfer};
use crate::engine::call::CheckedCall;
use crate::engine::future::Future;
use crate::engine::request::{Request, TrackedWork, Work};
use crate::error::{Error, Kind, Result};
use crate::staging::{CopyPath, Segment};
use crate::storage::Direction;

/// Each item takes several of the thousand or so entries in a stream's queue. Beyond, calls block.
const MAX_ITEMS: usize = 32;

/// The cuFile stream calls of one request, one for each item.
pub(crate) struct CuFileTransfers(Vec<(Arc<CuFileHandle>, Row)>);

struct Row {
    segment: Segment,
    /// Boxed, since cuFile keeps its address.
    queued: Box<StreamTransfer>,
    refusal: Option<Error>,
}

impl CuFileTransfers {
    /// Makes the call's work. Returns None unless cuFile's stream calls can do all of it.
    pub fn of(call: &impl CheckedCall, copy_path: CopyPath) -> Result<Option<(TrackedWork, Self)>> {
        if !(1..=MAX_ITEMS).contains(&call.items()) || call.bytes() == 0 {
            return Ok(None);
        }
        let tracked = call.make_work(copy_path, true)?;
        let row = |segment: Segment| {
            let (owner, piece) = (tracked.work.segment_owner()?, segment.piece);
            let handle = segment.context.and_then(|_| owner.cufile(&segment))?;
            let store = owner.storage(segment.source).ok()?;
            store.local()?.suits_stream_call(call.direction(), piece).then_some(())?;
            let queued = StreamTransfer::new(piece.address, piece.size, piece.offset)?;
            Some((handle, Row { segment, queued: Box::new(queued), refusal: None }))
        };
        let rows = tracked
            .work
            .item_segments()
            .and_then(|segments| segments.into_iter().map(row).collect());
        Ok(rows.map(|rows| (tracked, Self(rows))))
    }

    /// Queues the transfers on the stream, and then a callback that completes the request.
    ///
    /// # Safety
    /// The request was admitted for the work that [`Self::of`] returned, whose memory stays valid.
    pub unsafe fn enqueue(self, request: Arc<Request>, stream: &UserStream) -> Future {
        if request.claim_all() {
            let reads = request.direction == Direction::Read;
            let queue = |(handle, row): (Arc<CuFileHandle>, Row)| {
                // SAFETY: the memory stays valid. The request keeps the files, and `end` the rows.
                let refusal = unsafe { row.queued.enqueue(reads, &handle, stream) }.err();
                Row { refusal, ..row }
            };
            let (rows, waiting) =
                (self.0.into_iter().map(queue).collect::<Arc<[Row]>>(), request.clone());
            let end = move |stream_status| {
                waiting
                    .settle_all(|work| rows.iter().for_each(|row| row.record(work, &stream_status)))
            };
            if stream.then(end.clone()).is_err() {
                end(stream.synchronize());
            }
        }
        Future::of(request)
    }
}

impl Row {
    /// Stores the row's result in the work, once the stream has passed the row.
    fn record(&self, work: &dyn Work, stream_status: &Result<()>) {
        let (size, owner) =
            (self.segment.bytes(), work.segment_owner().expect("work with rows has an owner"));
        let outcome = stream_status
            .clone()
            .and(self.refusal.clone().map_or_else(|| self.queued.outcome(), Err));
        let count = outcome.as_ref().map_or(0, |&count| count.min(size));
        if count < size {
            let stalled = || Error::new(Kind::Io, "the file accepts no more bytes");
            let cause = outcome.err().or((work.direction() == Direction::Write).then(stalled));
            owner.stop_at(self.segment.item, count as u64, cause);
        }
        work.transfer().direction_stats().cufile.bytes.add(count);
        owner.finish_segments(&[self.segment], count);
    }
}
