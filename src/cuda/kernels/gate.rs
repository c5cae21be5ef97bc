//! Taking work back from a GPU that does not get to it. gate.cu has the protocol.

use std::collections::HashMap;
use std::mem::offset_of;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::cuda::{CudaContext, EnteredContext, MemoryKind, Stream, allocation};
use crate::error::Result;
use crate::process::PerProcess;

/// What a kernel is told of its gate.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Ticket {
    gate: usize,
    number: u64,
    has_started: usize,
    is_crowded: usize,
}

/// The pinned memory that goes with a gate.
#[repr(C)]
struct Shared {
    has_started: [AtomicBool; Gate::MAX_LAUNCHES],
    is_crowded: AtomicBool,
    /// What is copied to or from the gate.
    word: AtomicU64,
    last_ticket: AtomicU64,
}

#[derive(Clone, Copy)]
struct Addresses {
    gate: usize,
    shared: &'static Shared,
    shared_on_device: usize,
}

/// The gates that nobody has, by context id. They are never freed, since that would wait for every kernel.
static IDLE_GATES: PerProcess<Mutex<HashMap<u64, Vec<Addresses>>>> = PerProcess::new();

/// The means to cancel some kernels. Dropping it returns it to the idle gates.
pub(crate) struct Gate {
    context: CudaContext,
    at: Addresses,
}

impl Gate {
    /// The most kernels that can each report their start.
    pub const MAX_LAUNCHES: usize = 111;

    /// Takes an idle gate, or allocates some.
    pub fn take(entered: &EnteredContext) -> Result<Self> {
        let (context, mut all) = (entered.context(), IDLE_GATES.lock());
        let idle = all.entry(context.id()).or_default();
        if idle.is_empty() {
            idle.extend(Self::allocate(entered)?);
        }
        Ok(Self { context, at: idle.pop().expect("there is one by now") })
    }

    fn allocate(entered: &EnteredContext) -> Result<impl Iterator<Item = Addresses>> {
        const PITCH: usize = size_of::<Shared>();
        const SIZE: usize = 128 * PITCH;
        let gates = allocation::allocate(entered, MemoryKind::Device, SIZE)?;
        let ((on_host, on_device), stream) =
            (allocation::allocate_mapped(entered, SIZE)?, Stream::for_copies(entered)?);
        // SAFETY: both allocations are new. A fill would need a multiprocessor.
        unsafe {
            (on_host as *mut u8).write_bytes(0, SIZE);
            stream.copy(gates, on_host, SIZE).and(stream.synchronize())?;
        }
        Ok((0..SIZE).step_by(PITCH).map(move |at| Addresses {
            gate: gates + at,
            // SAFETY: the memory is never freed, and zeros are valid.
            shared: unsafe { &*((on_host + at) as *const Shared) },
            shared_on_device: on_device + at,
        }))
    }

    /// Lets later kernels run, whatever was cancelled before. None of them counts as launched yet.
    pub fn open(&self) {
        self.at.shared.last_ticket.fetch_add(1, Relaxed);
        self.at.shared.is_crowded.store(false, Relaxed);
        self.at.shared.has_started.iter().for_each(|it| it.store(true, Relaxed));
    }

    /// Returns the ticket for a kernel that does not report its start.
    pub fn ticket(&self) -> Ticket {
        Ticket {
            gate: self.at.gate,
            number: self.at.shared.last_ticket.load(Relaxed),
            has_started: 0,
            is_crowded: 0,
        }
    }

    /// Calls `launch` with the ticket for the kernel of this number, which reports its start.
    pub fn launch(&self, index: usize, launch: impl FnOnce(Ticket) -> Result<()>) -> Result<()> {
        let has_started = &self.at.shared.has_started[index];
        has_started.store(false, Relaxed);
        let [started_at, is_crowded] =
            [index, offset_of!(Shared, is_crowded)].map(|at| self.at.shared_on_device + at);
        launch(Ticket { has_started: started_at, is_crowded, ..self.ticket() })
            .inspect_err(|_| has_started.store(true, Relaxed))
    }

    /// Returns whether those of the first `count` kernels that were launched have all started.
    pub fn have_started(&self, count: usize) -> bool {
        self.at.shared.has_started[..count].iter().rev().all(|it| it.load(Relaxed))
    }

    /// Returns whether those kernels have met another that fills much of the GPU.
    pub fn was_crowded(&self) -> bool {
        self.at.shared.is_crowded.load(Relaxed)
    }

    /// Keeps the blocks that have not started from doing anything, and waits for the others. The kernels are
    /// on `streams`.
    pub fn cancel(&self, streams: &[Stream]) {
        let (word, entered) = (&self.at.shared.word, self.context.enter());
        let cancel = || -> Result<()> {
            let stream = Stream::for_copies(entered.as_ref().map_err(Clone::clone)?)?;
            // SAFETY: both words are never freed, and only this gate's owner uses them.
            let copy = |to, from| unsafe { stream.copy(to, from, 8) }.and(stream.synchronize());
            word.store(self.ticket().number, Relaxed);
            copy(self.at.gate + 8, word.as_ptr() as usize)?;
            while word.load(Relaxed) != 0 {
                copy(word.as_ptr() as usize, self.at.gate)?;
            }
            Ok(())
        };
        if cancel().is_err() {
            streams.iter().for_each(|stream| drop(stream.synchronize()));
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        IDLE_GATES.lock().entry(self.context.id()).or_default().push(self.at);
    }
}
