//! Sending several threads' copies to the device together.
//!
//! Each submission costs the link about 3 µs, which is 15% of a 1 MiB copy. Larger bounce buffers
//! would save as much, but fall out of the shared cache.

use std::sync::{Arc, Mutex, OnceLock};

use crate::cuda::{CudaContext, HostToDevice, Stream};
use crate::error::Result;
use crate::sync::lock;

const FULL: usize = 4;

#[derive(Default)]
pub struct CopyGrouper {
    forming: Mutex<Option<Arc<CopyGroup>>>,
}

/// It leaves when it is full, or when a member waits for it. So no thread waits for another's I/O.
pub struct CopyGroup {
    context: CudaContext,
    /// None once it has left.
    copies: Mutex<Option<Vec<HostToDevice>>>,
    /// The stream that it went on, and whether all its copies were queued.
    sent: OnceLock<Result<(Stream, Result<()>)>>,
}

impl CopyGrouper {
    /// # Safety
    /// Both ranges stay valid, and otherwise unused, until [`CopyGroup::wait`] returns.
    pub unsafe fn join(&self, context: CudaContext, copy: HostToDevice) -> Arc<CopyGroup> {
        let mut forming = lock(&self.forming);
        if let Some(group) = forming.clone()
            && let Some(members) = group.admit(context, copy)
        {
            if members == FULL {
                *forming = None;
                drop(forming);
                group.leave();
            }
            return group;
        }
        let copies = Mutex::new(Some(vec![copy]));
        forming.insert(Arc::new(CopyGroup { context, copies, sent: OnceLock::new() })).clone()
    }
}

impl CopyGroup {
    /// How many members it has with this one, or None if this one cannot join.
    fn admit(&self, context: CudaContext, copy: HostToDevice) -> Option<usize> {
        let mut copies = lock(&self.copies);
        let copies = copies.as_mut().filter(|_| self.context == context)?;
        copies.push(copy);
        Some(copies.len())
    }

    fn leave(&self) -> &Result<(Stream, Result<()>)> {
        self.sent.get_or_init(|| {
            let copies = lock(&self.copies).take().unwrap_or_default();
            let entered = self.context.enter()?;
            let stream = Stream::borrow(&entered)?;
            // SAFETY: each member's promise to `join`.
            let queued = unsafe { stream.copy_all_to_device(&copies) };
            Ok((stream, queued))
        })
    }

    pub fn wait(&self) -> Result<()> {
        let (stream, queued) = self.leave().as_ref().map_err(Clone::clone)?;
        // A stream can be waited for even if its context cannot be entered.
        let _entered = self.context.enter();
        let ended = stream.synchronize();
        queued.clone().and(ended)
    }
}
