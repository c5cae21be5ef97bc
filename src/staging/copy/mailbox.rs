//! The pinned memory through which the host talks to the blocks of serve.cu.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::cuda::{CudaContext, EnteredContext, TileTable};
use crate::error::Result;
use crate::process::page_size;
use crate::staging::buffers::bounce::BounceBuffer;

const MAILBOXES: usize = 128;
const QUEUE_LENGTH: usize = 16;

/// As in serve.cu. Whoever reads a word sets it back to 0.
#[repr(C)]
struct Words {
    arrivals: [AtomicU64; MAILBOXES],
    commands: [[AtomicU64; QUEUE_LENGTH]; MAILBOXES],
}

const LEAVE: u64 = 2;
const COUNT_SHIFT: u32 = 50;

/// Those of one CUDA context. They are never freed, so a block may dock however late.
pub struct Mailboxes {
    context: CudaContext,
    buffer: BounceBuffer,
    mapped: usize,
}

impl Mailboxes {
    pub fn new(entered: &EnteredContext) -> Result<&'static Self> {
        let mut buffer = BounceBuffer::map(
            size_of::<Words>().next_multiple_of(page_size()),
            Default::default(),
        )?;
        let mapped = buffer.attach_for_kernels(entered)?;
        Ok(Box::leak(Box::new(Self { context: entered.context(), buffer, mapped })))
    }

    pub fn device_address(&self) -> usize {
        self.mapped
    }

    /// The blocks that have docked since the last call, with their queued. For one thread only.
    pub fn arrivals(&'static self) -> impl Iterator<Item = (u64, Mailbox)> {
        // SAFETY: the buffer is large enough, began as zeros, and lives for good.
        let words = unsafe { &*(self.buffer.address() as *const Words) };
        words.arrivals.iter().zip(&words.commands).filter_map(|(arrival, commands)| {
            let ticket = Some(arrival.load(Acquire)).filter(|&ticket| ticket != 0)?;
            arrival.store(0, Relaxed);
            Some((ticket, Mailbox { commands, turn: 0 }))
        })
    }

    /// Fails if the context can run no more work. This may stall in the driver.
    pub fn check_context(&self) -> Result<()> {
        self.context.check_exists()?;
        let _entered = self.context.enter()?;
        self.buffer.stream().is_idle().map(drop)
    }
}

/// A mailbox at which a block is waiting for commands.
pub struct Mailbox {
    commands: &'static [AtomicU64; QUEUE_LENGTH],
    turn: usize,
}

/// A command that a block has been given.
pub struct PostedCommand {
    word: &'static AtomicU64,
    command: u64,
}

impl Mailbox {
    /// How many commands it has yet to finish.
    pub fn backlog(&self) -> usize {
        let earlier =
            (1..=QUEUE_LENGTH).map(|back| (self.turn + QUEUE_LENGTH - back) % QUEUE_LENGTH);
        earlier.take_while(|&turn| self.commands[turn].load(Acquire) != 0).count()
    }

    /// None if its queue is full.
    pub fn post(&mut self, table: TileTable) -> Option<PostedCommand> {
        assert!(table.address >> COUNT_SHIFT == 0 && table.count <= TileTable::MOST_TILES);
        let command = (table.count << COUNT_SHIFT | table.address | table.mode()) as u64;
        let word = Some(&self.commands[self.turn]).filter(|word| word.load(Acquire) == 0)?;
        word.store(command, Release);
        self.turn = (self.turn + 1) % QUEUE_LENGTH;
        Some(PostedCommand { word, command })
    }

    /// Lets the block end. It has finished its commands, or never will.
    pub fn release(self) {
        self.commands[self.turn].store(LEAVE, Release);
    }
}

impl PostedCommand {
    /// A later command in the same word differs, since it names another buffer's table.
    pub fn is_done(&self) -> bool {
        self.word.load(Acquire) != self.command
    }
}
