//! The pinned memory through which the host talks to the blocks of serve.cu.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::cuda::{CudaContext, EnteredContext, Stream, TileTable};
use crate::error::Result;
use crate::staging::buffers::bounce::BounceBuffer;

const MAILBOXES: usize = 128;
const QUEUE_LENGTH: usize = 16;

/// The layout that serve.cu has too. Whoever reads a word sets it back to 0.
#[repr(C)]
struct MailboxMemory {
    started_blocks: [AtomicU64; MAILBOXES],
    commands: [[AtomicU64; QUEUE_LENGTH]; MAILBOXES],
}

const EXIT: u64 = 2;
const COUNT_SHIFT: u32 = 50;

/// One CUDA context's mailboxes. They are never freed, so a block may start however late.
pub(crate) struct Mailboxes {
    context: CudaContext,
    address: usize,
    mapped: usize,
}

impl Mailboxes {
    /// Allocates and pins the mailboxes for the entered context.
    pub fn new(entered: &EnteredContext) -> Result<&'static Self> {
        let (address, mapped) = BounceBuffer::pin_for_good(size_of::<MailboxMemory>(), entered)?;
        // `check_context` must not fail for the lack of a stream.
        Stream::for_copies(entered)?;
        Ok(Box::leak(Box::new(Self { context: entered.context(), address, mapped })))
    }

    /// Returns the address at which kernels see the mailboxes.
    pub fn device_address(&self) -> usize {
        self.mapped
    }

    /// Returns the blocks that have started since the last call, by launch id. For one thread only.
    pub fn started_blocks(&'static self) -> impl Iterator<Item = (u64, Mailbox)> {
        // SAFETY: the buffer is large enough, began as zeros, and is never freed.
        let memory = unsafe { &*(self.address as *const MailboxMemory) };
        memory.started_blocks.iter().zip(&memory.commands).filter_map(|(arrival, commands)| {
            let launch_id = Some(arrival.load(Acquire)).filter(|&launch_id| launch_id != 0)?;
            arrival.store(0, Relaxed);
            Some((launch_id, Mailbox { commands, turn: 0 }))
        })
    }

    /// Fails if the context can run no more work. This may stall in the driver.
    pub fn check_context(&self) -> Result<()> {
        self.context.check_exists()?;
        let entered = self.context.enter()?;
        Stream::for_copies(&entered)?.is_idle().map(drop)
    }
}

/// A mailbox at which a block is waiting for commands.
pub(crate) struct Mailbox {
    commands: &'static [AtomicU64; QUEUE_LENGTH],
    turn: usize,
}

/// A command that a block has been given.
pub(crate) struct PostedCommand {
    word: &'static AtomicU64,
    command: u64,
}

impl Mailbox {
    /// Returns how many commands the block has yet to finish.
    pub fn backlog(&self) -> usize {
        let earlier =
            (1..=QUEUE_LENGTH).map(|back| (self.turn + QUEUE_LENGTH - back) % QUEUE_LENGTH);
        earlier.take_while(|&turn| self.commands[turn].load(Acquire) != 0).count()
    }

    /// Tells the block to copy a table of tiles. Returns None if the block's queue is full.
    pub fn post(&mut self, table: TileTable) -> Option<PostedCommand> {
        assert!(table.address >> COUNT_SHIFT == 0 && table.count <= TileTable::MAX_TILES);
        let command = (table.count << COUNT_SHIFT | table.address | table.mode()) as u64;
        let word = Some(&self.commands[self.turn]).filter(|word| word.load(Acquire) == 0)?;
        word.store(command, Release);
        self.turn = (self.turn + 1) % QUEUE_LENGTH;
        Some(PostedCommand { word, command })
    }

    /// Lets the block exit. The block has finished its commands, or never will.
    pub fn release(self) {
        self.commands[self.turn].store(EXIT, Release);
    }
}

impl PostedCommand {
    /// Returns whether the command is finished. A later command in the same word has another
    /// table's address, so it never compares equal.
    pub fn is_done(&self) -> bool {
        self.word.load(Acquire) != self.command
    }
}
