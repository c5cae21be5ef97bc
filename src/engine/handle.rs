//! What an open file and an open array have in common: tracking requests, syncing and closing.

use std::sync::Arc;

use arc_swap::ArcSwapOption;

use super::context::Context;
use super::future::Future;
use super::job::start_job;
use super::request::RequestTracker;
use crate::error::{Error, Result};
use crate::process::PerProcess;

/// An open file or array, which any thread may use or close at any time, and its requests.
pub(crate) struct OpenHandle<T> {
    name: String,
    /// Empty once closed. Each request has its own reference.
    open: ArcSwapOption<T>,
    closed_message: &'static str,
    tracker: PerProcess<Arc<RequestTracker>>,
}

impl<T> OpenHandle<T> {
    /// Wraps `open`. After the close, calls fail with `closed_message`.
    pub fn new(name: String, open: T, closed_message: &'static str) -> Self {
        let open = ArcSwapOption::from_pointee(open);
        Self { name, open, closed_message, tracker: PerProcess::new() }
    }

    /// Returns the name that messages use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns a reference to what is open, or fails if the handle is closed.
    pub fn get(&self) -> Result<Arc<T>> {
        self.open.load_full().ok_or_else(|| self.closed_error())
    }

    /// Returns the error of a call on a closed handle.
    pub fn closed_error(&self) -> Error {
        Error::invalid(self.closed_message)
    }

    /// Returns the tracker of the requests that this process has made on the handle.
    pub fn tracker(&self) -> &Arc<RequestTracker> {
        self.tracker.get_or_init(|| RequestTracker::new(&self.name))
    }

    /// Waits for the requests so far, and calls `sync`. Also fails for an unreported write failure.
    pub fn sync(&self, sync: impl FnOnce(&T) -> Result<()>) -> Result<()> {
        let synced = self.get().and_then(|open| {
            self.tracker().drain();
            Self::sync_now(self.tracker(), || sync(&open))
        });
        synced.map_err(|error| error.during(format!("sync {}", self.name)))
    }

    fn sync_now(tracker: &RequestTracker, sync: impl FnOnce() -> Result<()>) -> Result<()> {
        // The system reports a failed writeback only once.
        let synced = sync().inspect_err(|error| tracker.note_loss(error));
        tracker.take_failures().and(synced)
    }

    /// Starts what [`Self::sync`] does.
    pub fn start_sync(
        &self,
        context: &Context,
        sync: impl FnOnce(&T) -> Result<()> + Send + 'static,
    ) -> Result<Future>
    where
        T: Send + Sync + 'static,
    {
        let (open, tracker) = (
            self.get().map_err(|it| it.during(format!("sync {}", self.name)))?,
            self.tracker().clone(),
        );
        start_job(context, self.tracker(), "sync", move || Self::sync_now(&tracker, || sync(&open)))
    }

    /// Puts a newer view in the place of what is open, unless the handle is closed.
    pub fn replace(&self, open: T) {
        let open = Arc::new(open);
        self.open.rcu(|old| old.as_ref().map(|_| open.clone()));
    }

    /// Closes the handle to new requests without a wait, and returns what was open.
    pub fn take_at_once(&self) -> Option<Arc<T>> {
        self.tracker().set_awaits_close(false);
        self.open.swap(None)
    }

    /// Waits for the requests so far and their callbacks, closes the handle to new ones, and
    /// returns what was open. Returns None if the handle was closed already.
    pub fn take(&self) -> Option<Arc<T>> {
        self.tracker.get().inspect(|tracker| tracker.drain_with_callbacks());
        let open = self.open.swap(None);
        if let Some(tracker) = self.tracker.get() {
            tracker.set_awaits_close(false);
            // A graph's replay may have begun one more request meanwhile.
            tracker.drain();
        }
        open
    }

    /// Fails with the earliest write failure that no wait has reported, and forgets them all.
    pub fn take_failures(&self) -> Result<()> {
        self.tracker.get().map_or(Ok(()), |tracker| tracker.take_failures())
    }
}
