//! The streams and events that this library has created. Their handles are raw, so only a list can
//! refuse to destroy one twice, after its context, or if another library created it.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::cuda::event::Event;
use crate::cuda::{CudaContext, EnteredContext, destroy_stream};
use crate::error::{Error, Result};
use crate::process::PerProcess;
use crate::sync::lock;

/// The live handles of one kind that this library has created, each with its context.
pub(crate) struct OwnedHandles {
    created_by: &'static str,
    destroy: unsafe fn(&EnteredContext, usize) -> Result<()>,
    contexts: PerProcess<Mutex<HashMap<usize, CudaContext>>>,
}

/// The streams from `kvikio_stream_create`.
pub(crate) static STREAMS: OwnedHandles = OwnedHandles {
    created_by: "kvikio_stream_create",
    destroy: destroy_stream,
    contexts: PerProcess::new(),
};
/// The events from `kvikio_event_create`.
pub(crate) static EVENTS: OwnedHandles = OwnedHandles {
    created_by: "kvikio_event_create",
    destroy: Event::destroy,
    contexts: PerProcess::new(),
};

impl OwnedHandles {
    /// Lists a handle, and returns it.
    ///
    /// # Safety
    /// `handle` has just been made in this context, and is of this list's kind.
    pub unsafe fn add(&self, context: CudaContext, handle: usize) -> usize {
        self.contexts.lock().insert(handle, context);
        handle
    }

    /// Destroys a listed handle, and refuses any other.
    pub fn free(&self, handle: usize) -> Result<()> {
        let context = self.contexts.get().and_then(|contexts| lock(contexts).remove(&handle));
        let context = context.ok_or_else(|| {
            Error::invalid(format!(
                "{handle:#x} is not from {}, or has been freed",
                self.created_by
            ))
        })?;
        // SAFETY: the promise made to `add`, and no other thread can find the handle now.
        context.clean_up(|entered| unsafe { (self.destroy)(entered, handle) })
    }
}
