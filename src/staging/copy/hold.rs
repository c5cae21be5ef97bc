//! What holds an application's stream while a request runs.

use crate::error::Error;

/// A kernel or a wait on the stream, which the host ends. No method makes a driver call.
pub(crate) trait StreamHold: Send + Sync {
    /// Lets the stream go on, now or when it gets here. No thread uses the hold any more.
    fn release(&self);

    /// Gives the GPU back what the request does not need. The watcher calls this at least every millisecond.
    fn shrink(&self) {}

    /// Makes every wait for the GPU fail with `cause`.
    fn mark_failed(&self, cause: Error);

    /// Lets the stream go on while threads may still be using the hold.
    fn abandon(&self, cause: Error);
}
