//! Taking work back from a GPU that does not get to it. gate.cu has the protocol.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use crate::cuda::{EnteredContext, Stream, allocation};
use crate::error::Result;
use crate::process::PerProcess;
use crate::sync::spin_for;

const WAITING: u32 = 0;
const RUNNING: u32 = 1;
const DONE: u32 = 2;

/// The pinned memory that the host shares with one kernel. It starts as zeros.
#[repr(C)]
pub(crate) struct Gate {
    is_cancelled: AtomicU32,
    state: AtomicU32,
}

impl Gate {
    /// Keeps the kernel from doing anything, or else waits for it. It is on `stream`, whose context is
    /// current.
    pub fn cancel(&self, stream: &Stream) {
        self.is_cancelled.store(1, SeqCst);
        // A kernel that has faulted stays marked as running.
        while self.state.load(SeqCst) == RUNNING && matches!(stream.is_idle(), Ok(false)) {
            std::thread::yield_now();
        }
    }
}

/// One of a context's gates, with what its kernel must be told.
struct NumberedGate {
    gate: &'static Gate,
    on_device: usize,
    number: usize,
    ticket: usize,
}

/// One context's gates. They are never freed, since that would wait for every running kernel.
struct Gates {
    idle: Vec<NumberedGate>,
    /// Cancelled kernels that have yet to end.
    stalled: Vec<GatedLaunches>,
}

static GATES: PerProcess<Mutex<HashMap<u64, Gates>>> = PerProcess::new();

impl Gates {
    fn new(entered: &EnteredContext) -> Result<Self> {
        /// As many as copy.cu has words for.
        const COUNT: usize = 1024;
        const CACHE_LINE: usize = 64;
        let (on_host, on_device) = allocation::allocate_mapped(entered, COUNT * CACHE_LINE)?;
        let gate = |number| NumberedGate {
            // SAFETY: the memory is never freed, and any bytes are a valid gate.
            gate: unsafe { &*((on_host + number * CACHE_LINE) as *const Gate) },
            on_device: on_device + number * CACHE_LINE,
            number,
            ticket: 0,
        };
        Ok(Self { idle: (0..COUNT).map(gate).collect(), stalled: Vec::new() })
    }
}

/// Streams and gates for some numbered launches, which must end with [`Self::wait`].
pub(crate) struct GatedLaunches {
    /// The launches take these in turn.
    streams: Vec<Stream>,
    gates: Vec<NumberedGate>,
}

impl GatedLaunches {
    /// Returns None if gates are scarce, or the GPU has not got to earlier kernels that were cancelled.
    pub fn new(entered: &EnteredContext, launches: usize, streams: usize) -> Result<Option<Self>> {
        let (mut all, id) = (GATES.lock(), entered.context_id());
        let gates = all.remove(&id).map_or_else(|| Gates::new(entered), Ok)?;
        let Gates { idle, stalled } = all.entry(id).or_insert(gates);
        let has_ended =
            |it: &mut Self| !it.streams.iter().any(|it| matches!(it.is_idle(), Ok(false)));
        idle.extend(stalled.extract_if(.., has_ended).flat_map(|it| it.gates));
        let Some(first) = idle.len().checked_sub(launches).filter(|_| stalled.is_empty()) else {
            return Ok(None);
        };
        let streams = (0..streams).map(|_| Stream::borrow(entered)).collect::<Result<_>>()?;
        let mut gates = idle.split_off(first);
        for NumberedGate { gate, ticket, .. } in &mut gates {
            *ticket += 1;
            gate.is_cancelled.store(0, Relaxed);
            gate.state.store(DONE, Relaxed);
        }
        Ok(Some(Self { streams, gates }))
    }

    fn stream(&self, index: usize) -> &Stream {
        &self.streams[index % self.streams.len()]
    }

    /// Calls `launch` with the stream and the last arguments for one of the kernels, which may be
    /// launched once.
    pub(super) fn launch(
        &self,
        index: usize,
        launch: impl FnOnce(&Stream, [usize; 3]) -> Result<()>,
    ) -> Result<()> {
        let NumberedGate { gate, on_device, number, ticket } = self.gates[index];
        gate.state.store(WAITING, SeqCst);
        launch(self.stream(index), [on_device, number, ticket])
            .inspect_err(|_| gate.state.store(DONE, Relaxed))
    }

    /// Waits for the kernels, and returns how long it took until all had started. If that is over
    /// `patience`, this cancels those that are left, and returns None. The context must be current.
    pub fn wait(self, patience: Duration) -> Result<Option<Duration>> {
        let (start, id) = (Instant::now(), self.streams[0].context_id);
        let have_started =
            || self.gates.iter().rev().all(|it| it.gate.state.load(Relaxed) != WAITING);
        let delay = spin_for(patience, || have_started().then(|| start.elapsed()));
        if delay.is_none() {
            self.gates.iter().for_each(|it| it.gate.is_cancelled.store(1, SeqCst));
            self.gates
                .iter()
                .enumerate()
                .for_each(|(index, it)| it.gate.cancel(self.stream(index)));
            GATES.lock().get_mut(&id).expect("`new` has made them").stalled.push(self);
            return Ok(None);
        }
        let ended = self.streams.iter().map(Stream::synchronize).reduce(Result::and);
        GATES.lock().get_mut(&id).expect("`new` has made them").idle.extend(self.gates);
        ended.transpose().map(|_| delay)
    }
}
