//! Taking work back from a GPU that does not get to it. gate.cu has the protocol.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32};
use std::time::Duration;

use crate::cuda::{EnteredContext, Stream, allocation};
use crate::error::Result;
use crate::process::PerProcess;
use crate::sync::spin_for;

const WAITING: u8 = 0;
const RUNNING: u8 = 1;

/// The pinned memory that the host shares with one kernel. It starts as zeros.
#[repr(C)]
pub(crate) struct Gate {
    is_cancelled: AtomicU32,
    states: [AtomicU8; Self::MAX_BLOCKS],
}

impl Gate {
    /// The most blocks in the kernel's grid.
    pub const MAX_BLOCKS: usize = 1024;

    /// Keeps the blocks that have not started from doing anything, and waits for the others. The
    /// kernel is on `stream`, whose context is current.
    pub fn cancel(&self, stream: &Stream) {
        self.is_cancelled.store(1, SeqCst);
        let is_running = || self.states.iter().any(|state| state.load(SeqCst) == RUNNING);
        // A block that has faulted stays marked as running.
        while is_running() && matches!(stream.is_idle(), Ok(false)) {
            std::thread::yield_now();
        }
    }
}

/// A gate, and its address on the device.
type MappedGate = (&'static Gate, usize);

/// One context's gates. They are never freed, since that would wait for every running kernel.
#[derive(Default)]
struct Gates {
    idle: Vec<MappedGate>,
    /// Those of cancelled kernels that have yet to end.
    stalled: Vec<(Stream, MappedGate)>,
}

static GATES: PerProcess<Mutex<HashMap<u64, Gates>>> = PerProcess::new();

/// A stream and a gate for one launch, which must end with [`Self::wait`] or [`Self::cancel`].
pub(crate) struct GatedLaunch {
    pub stream: Stream,
    pub blocks: usize,
    gate: MappedGate,
}

impl GatedLaunch {
    /// Prepares a launch of up to so many blocks. Returns None while the GPU has not got to an
    /// earlier one that was cancelled.
    pub fn new(entered: &EnteredContext, blocks: usize) -> Result<Option<Self>> {
        const AT_ONCE: usize = 32;
        const PITCH: usize = size_of::<Gate>().next_multiple_of(128);
        let (stream, mut all) = (Stream::borrow(entered)?, GATES.lock());
        let Gates { idle, stalled } = all.entry(entered.context_id()).or_default();
        idle.extend(
            stalled
                .extract_if(.., |(it, _)| !matches!(it.is_idle(), Ok(false)))
                .map(|(_, gate)| gate),
        );
        if !stalled.is_empty() {
            return Ok(None);
        }
        if idle.is_empty() {
            let (on_host, on_device) = allocation::allocate_mapped(entered, AT_ONCE * PITCH)?;
            // SAFETY: the memory is never freed, and any bytes are a valid gate.
            let gate_at = |at| (unsafe { &*((on_host + at) as *const Gate) }, on_device + at);
            idle.extend((0..AT_ONCE).map(|index| gate_at(index * PITCH)));
        }
        let gate = idle.pop().expect("there is one by now");
        drop(all);
        gate.0.is_cancelled.store(0, Relaxed);
        gate.0.states.iter().for_each(|state| state.store(WAITING, Relaxed));
        Ok(Some(Self { stream, blocks: blocks.min(Gate::MAX_BLOCKS), gate }))
    }

    /// Returns the gate's address on the device.
    pub fn gate(&self) -> usize {
        self.gate.1
    }

    /// Waits for the kernel. Returns false if it was cancelled, since not all its blocks had started
    /// within `patience`. The context must be current.
    pub fn wait(self, patience: Duration) -> Result<bool> {
        let states = self.gate.0.states[..self.blocks].iter().rev();
        if spin_for(patience, || states.clone().all(|it| it.load(Relaxed) != WAITING).then_some(()))
            .is_none()
        {
            self.cancel();
            return Ok(false);
        }
        let ended = self.stream.synchronize();
        GATES.lock().entry(self.stream.context_id).or_default().idle.push(self.gate);
        ended.map(|()| true)
    }

    /// Does what [`Gate::cancel`] does.
    pub fn cancel(self) {
        self.gate.0.cancel(&self.stream);
        GATES
            .lock()
            .entry(self.stream.context_id)
            .or_default()
            .stalled
            .push((self.stream, self.gate));
    }
}
