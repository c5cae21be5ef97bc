//! Launches of the copy kernels, which are cancelled if the GPU does not start them in time.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::gate::{Gate, Ticket};
use crate::cuda::{EnteredContext, Stream};
use crate::error::Result;
use crate::process::PerProcess;
use crate::sync::spin_for;

/// Cancelled launches that have yet to end, by context id.
static STALLED: PerProcess<Mutex<HashMap<u64, Vec<GatedLaunches>>>> = PerProcess::new();

/// On a saturated link, a kernel waits for the library's earlier ones. That must not count as a busy GPU.
static LAST_END: PerProcess<Mutex<Option<Instant>>> = PerProcess::new();

/// The signs of other work that some kernels have met.
#[derive(Clone, Copy)]
pub(crate) struct Contention {
    /// How long the wait for their start went on while no other of the library's kernels ended.
    pub delay: Duration,
    /// Whether they have shared multiprocessors with many other threads.
    pub is_crowded: bool,
}

/// Streams and a gate for some numbered launches, which must end with [`Self::wait`].
pub(crate) struct GatedLaunches {
    /// The launches take these in turn.
    streams: Vec<Stream>,
    gate: Gate,
    count: usize,
}

impl GatedLaunches {
    /// Returns None if the GPU has not got to earlier kernels that were cancelled, or a stream or a gate is lacking.
    pub fn new(entered: &EnteredContext, count: usize, streams: usize) -> Option<Self> {
        if let Some(stalled) = STALLED.lock().get_mut(&entered.context_id()) {
            stalled.retain(|it| it.streams.iter().any(|it| matches!(it.is_idle(), Ok(false))));
            stalled.is_empty().then_some(())?;
        }
        let streams = (0..streams).map(|_| Stream::take_idle(entered)).collect::<Option<_>>()?;
        let gate = Gate::take(entered).ok()?;
        gate.open();
        Some(Self { streams, gate, count })
    }

    /// Calls `launch` with the stream and the ticket for one of the kernels, which may be launched once.
    pub(super) fn launch(
        &self,
        index: usize,
        launch: impl FnOnce(&Stream, Ticket) -> Result<()>,
    ) -> Result<()> {
        self.gate.launch(index, |ticket| launch(&self.streams[index % self.streams.len()], ticket))
    }

    /// Waits for the kernels. If they have not all started within `patience`, this cancels them, and returns None.
    pub fn wait(self, patience: impl FnOnce() -> Duration) -> Result<Option<Contention>> {
        let start = Instant::now();
        let held_up = || LAST_END.lock().map_or(start, |end| end.max(start)).elapsed();
        let started = || self.gate.have_started(self.count).then(held_up);
        let delay = started().or_else(|| spin_for(patience(), started));
        if delay.is_none() {
            self.gate.cancel(&self.streams);
            STALLED.lock().entry(self.streams[0].context_id).or_default().push(self);
            return Ok(None);
        }
        let ended = self.streams.iter().map(Stream::synchronize).reduce(Result::and);
        *LAST_END.lock() = Some(Instant::now());
        let is_crowded = self.gate.was_crowded();
        ended.transpose().map(|_| delay.map(|delay| Contention { delay, is_crowded }))
    }
}
