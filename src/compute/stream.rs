//! Finds the context of a stream that the application names, and runs calls on that stream.

use crate::cuda::event::Event;
use crate::cuda::{CudaContext, Graph, Location, StreamOwner, UserStream, current};
use crate::error::{Error, Result};
use crate::process::stay_loaded;

/// A raw CUstream from the application, whose context is not known yet.
#[derive(Clone, Copy)]
pub struct StreamHandle(usize);

impl StreamHandle {
    /// The legacy default stream.
    pub const LEGACY: Self = Self(0);

    /// Wraps a raw handle.
    ///
    /// # Safety
    /// `raw` is a stream for as long as the result is used, or stands for a default stream.
    pub unsafe fn new(raw: usize) -> Self {
        Self(raw)
    }

    /// Returns the stream's context. Returns `None` for a default stream if no device is in use, in
    /// which case the stream has no work.
    #[inline]
    pub fn context_in_use(self) -> Result<Option<CudaContext>> {
        // SAFETY: the promise made to `new`.
        match unsafe { StreamOwner::of(self.0) }? {
            StreamOwner::Context(context) => Ok(Some(context)),
            StreamOwner::NoContext => current::of_process(),
            StreamOwner::NoCuda => Ok(None),
        }
    }

    /// Returns the stream's context. If no device is in use yet, a default stream belongs to
    /// `device`, or else to device 0.
    #[inline]
    pub fn context(self, device: impl FnOnce() -> Result<Option<i32>>) -> Result<CudaContext> {
        self.context_in_use()?.map_or_else(|| current::context(device()?), current::note_use)
    }

    /// As [`Self::context`], with the device of the first of these addresses that has one.
    #[inline]
    pub fn context_for(self, addresses: impl IntoIterator<Item = usize>) -> Result<CudaContext> {
        self.context(|| {
            let context = addresses.into_iter().find_map(|at| Location::of(at, 0).ok()?.owner());
            context.map(CudaContext::device).transpose()
        })
    }

    /// Runs `body` in `context`, which must be the stream's own. Any suits a default stream.
    #[inline]
    pub fn enter<T>(
        self,
        context: CudaContext,
        body: impl FnOnce(&UserStream) -> Result<T>,
    ) -> Result<T> {
        let entered = context.enter()?;
        // SAFETY: the promise made to `new`, and this is the stream's context.
        body(&unsafe { UserStream::named(&entered, self.0) }?)
    }

    fn on_any_device<T>(self, body: impl FnOnce(&UserStream) -> Result<T>) -> Result<T> {
        self.enter(self.context(|| Ok(None))?, body)
    }

    /// Waits for the work on the stream. Fails during a capture.
    pub fn synchronize(self) -> Result<()> {
        self.wait("so it cannot be waited for").map_err(|error| error.during("wait for a stream"))
    }

    /// As [`Self::synchronize`]. `reason` completes "the stream is being captured, ...".
    pub(super) fn wait(self, reason: &str) -> Result<()> {
        let Some(context) = self.context_in_use()? else { return Ok(()) };
        self.enter(context, |stream| {
            stream.refuse_capture(reason).and_then(|()| stream.synchronize())
        })
    }

    /// Returns whether all work on the stream has ended. Fails during a capture.
    pub fn is_idle(self) -> Result<bool> {
        let Some(context) = self.context_in_use()? else { return Ok(true) };
        self.enter(context, |stream| {
            stream.refuse_capture("so it cannot be queried").and_then(|()| stream.is_idle())
        })
    }

    /// Returns the number of the stream's device, and starts no context.
    pub fn device(self) -> Result<i32> {
        self.context_in_use()?
            .map_or_else(|| Ok(current::device(None)?.ordinal), CudaContext::device)
    }

    /// Queues `callback` on the stream, or calls it at once if no device is in use.
    pub fn add_callback(self, callback: impl Fn() + Send + Sync + 'static) -> Result<()> {
        let Some(context) = self.context_in_use()? else {
            callback();
            return Ok(());
        };
        stay_loaded();
        self.enter(context, |stream| match stream.is_captured() {
            true => stream.at_each_replay(callback),
            false => stream.then(move |_| callback()),
        })
    }

    /// Records the event on the stream.
    pub fn record(self, event: Event) -> Result<()> {
        self.on_any_device(|stream| event.record(stream))
    }

    /// Makes later work on the stream wait for the event.
    pub fn wait_for(self, event: Event) -> Result<()> {
        self.on_any_device(|stream| event.wait_on(stream))
    }

    /// Starts capturing the stream. Refuses the legacy default stream.
    pub fn begin_capture(self) -> Result<()> {
        self.on_any_device(|stream| match stream.is_legacy() {
            true => Err(Error::invalid("the legacy default stream cannot be captured")
                .with_remedy("make a stream with kvikio_stream_create")),
            false => Graph::begin_capture(stream),
        })
    }

    /// Ends the capture, even an invalidated one, and returns the graph.
    pub fn end_capture(self) -> Result<Graph> {
        // SAFETY: the promise made to `new`.
        let abandon = |cause| unsafe { Graph::abandon_capture(self.0, cause) };
        self.enter(self.context(|| Ok(None)).map_err(abandon)?, Graph::end_capture)
    }
}

/// Waits for the work that a call without a stream must follow: that on the default stream of the
/// current device, if one is in use, and on those of the memory's contexts.
pub(super) fn wait_for_default_streams<const N: usize>(
    of_memory: [Option<CudaContext>; N],
) -> Result<()> {
    let current = StreamHandle::LEGACY.context_in_use()?;
    let others = of_memory.into_iter().filter(|&context| context != current);
    others
        .chain([current])
        .flatten()
        .try_for_each(|context| StreamHandle::LEGACY.enter(context, |on| on.synchronize()))
}
