//! Sending several threads' copies to the device together.
//!
//! Each submission costs the link about 3 µs, which is 15% of a 1 MiB copy. Larger bounce buffers
//! would save as much, but fall out of the shared cache.

use std::sync::{Arc, Mutex, OnceLock};

use crate::cuda::{CudaContext, MemoryCopy, Stream};
use crate::error::Result;
use crate::sync::lock;

const GROUP_SIZE: usize = 4;

/// Collects the copies of one request's threads into groups.
#[derive(Default)]
pub(crate) struct CopyGrouper {
    open_group: Mutex<Option<Arc<CopyGroup>>>,
}

/// Copies that are submitted when the group is full, or when a member waits for its copy. So no
/// thread waits for another's I/O.
pub(crate) struct CopyGroup {
    context: CudaContext,
    /// None once the group is submitted.
    copies: Mutex<Option<Vec<MemoryCopy>>>,
    /// The stream that the copies went on, and whether all of them were queued.
    sent: OnceLock<Result<(Stream, Result<()>)>>,
}

impl CopyGrouper {
    /// Adds a copy to the open group, or to a new one, and returns that group.
    ///
    /// # Safety
    /// Both ranges stay valid, and otherwise unused, until [`CopyGroup::wait`] returns.
    pub unsafe fn join(&self, context: CudaContext, copy: MemoryCopy) -> Arc<CopyGroup> {
        let mut open_group = lock(&self.open_group);
        if let Some(group) = open_group.clone()
            && let Some(members) = group.try_add(context, copy)
        {
            if members == GROUP_SIZE {
                *open_group = None;
                drop(open_group);
                group.submit();
            }
            return group;
        }
        let copies = Mutex::new(Some(vec![copy]));
        open_group.insert(Arc::new(CopyGroup { context, copies, sent: OnceLock::new() })).clone()
    }
}

impl CopyGroup {
    /// Adds a copy, and returns the new number of members. Returns None if the copy cannot join.
    fn try_add(&self, context: CudaContext, copy: MemoryCopy) -> Option<usize> {
        let mut copies = lock(&self.copies);
        let copies = copies.as_mut().filter(|_| self.context == context)?;
        copies.push(copy);
        Some(copies.len())
    }

    fn submit(&self) -> &Result<(Stream, Result<()>)> {
        self.sent.get_or_init(|| {
            let copies = lock(&self.copies).take().unwrap_or_default();
            let entered = self.context.enter()?;
            let stream = Stream::for_copies(&entered)?;
            // SAFETY: each member keeps its ranges valid until `wait` returns.
            let queued = unsafe { stream.copy_all(&copies) };
            Ok((stream, queued))
        })
    }

    /// Submits the group unless that has happened, and waits for all its copies.
    pub fn wait(&self) -> Result<()> {
        let (stream, queued) = self.submit().as_ref().map_err(Clone::clone)?;
        // A stream can be waited for even if its context cannot be entered.
        let _entered = self.context.enter();
        let ended = stream.synchronize();
        queued.clone().and(ended)
    }
}
