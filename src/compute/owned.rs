//! The streams and events that this library has made. Their handles are raw, so only a list can
//! keep one from being destroyed twice, after its context, or when it is another library's.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::cuda::event::Event;
use crate::cuda::{CudaContext, EnteredContext, destroy_stream};
use crate::error::{Error, Result};
use crate::process::PerProcess;
use crate::sync::lock;

pub struct Owned {
    maker: &'static str,
    destroy: unsafe fn(&EnteredContext, usize) -> Result<()>,
    contexts: PerProcess<Mutex<HashMap<usize, CudaContext>>>,
}

pub static STREAMS: Owned =
    Owned { maker: "kvikio_stream_create", destroy: destroy_stream, contexts: PerProcess::new() };
pub static EVENTS: Owned =
    Owned { maker: "kvikio_event_create", destroy: Event::destroy, contexts: PerProcess::new() };

impl Owned {
    /// # Safety
    /// `handle` has just been made in this context, and is of this list's kind.
    pub unsafe fn add(&self, context: CudaContext, handle: usize) -> usize {
        lock(self.contexts.get_or_init(Mutex::default)).insert(handle, context);
        handle
    }

    pub fn free(&self, handle: usize) -> Result<()> {
        let context = self.contexts.get().and_then(|contexts| lock(contexts).remove(&handle));
        let context = context.ok_or_else(|| {
            Error::invalid(format!("{handle:#x} is not from {}, or has been freed", self.maker))
        })?;
        // SAFETY: the promise made to `add`, and it has left the list.
        context.clean_up(|entered| unsafe { (self.destroy)(entered, handle) })
    }
}
