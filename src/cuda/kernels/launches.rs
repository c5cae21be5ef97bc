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

/// Streams and a gate for some numbered launches, which must end with [`Self::wait`].
pub(crate) struct GatedLaunches {
    /// The launches take these in turn.
    streams: Vec<Stream>,
    gate: Gate,
    count: usize,
}

impl GatedLaunches {
    /// Returns None if the GPU has not got to earlier kernels that were cancelled, or has no memory for a gate.
    pub fn new(entered: &EnteredContext, count: usize, streams: usize) -> Option<Self> {
        if let Some(stalled) = STALLED.lock().get_mut(&entered.context_id()) {
            stalled.retain(|it| it.streams.iter().any(|it| matches!(it.is_idle(), Ok(false))));
            stalled.is_empty().then_some(())?;
        }
        let streams = (0..streams).map(|_| Stream::borrow(entered).ok()).collect::<Option<_>>()?;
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

    /// Waits for the kernels, and returns how long it took until all had started. If that is over
    /// `patience`, this cancels them, and returns None.
    pub fn wait(self, patience: Duration) -> Result<Option<Duration>> {
        let start = Instant::now();
        let delay =
            spin_for(patience, || self.gate.have_started(self.count).then(|| start.elapsed()));
        if delay.is_none() {
            self.gate.cancel(&self.streams);
            STALLED.lock().entry(self.streams[0].context_id).or_default().push(self);
            return Ok(None);
        }
        self.streams.iter().map(Stream::synchronize).reduce(Result::and).transpose().map(|_| delay)
    }
}
