//! The blocks that serve one stream-ordered request, for as long as they hold its stream.

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::hold::StreamHold;
use super::mailbox::{Mailbox, PostedCommand};
use crate::cuda::TileTable;
use crate::error::{Error, Result};
use crate::sync::{lock, spin_for};

/// A request's running kernel blocks, which hold its stream and do its copies.
pub(crate) struct KernelBlocks {
    /// None once the stream is released.
    mailboxes: Mutex<Option<Vec<Mailbox>>>,
    /// Why the blocks will never answer again.
    failure: OnceLock<Error>,
}

impl Default for KernelBlocks {
    fn default() -> Self {
        Self { mailboxes: Mutex::new(Some(Vec::new())), failure: OnceLock::new() }
    }
}

impl KernelBlocks {
    /// Adds a block that has started, or lets it exit at once if the stream is released.
    pub fn add_block(&self, mailbox: Mailbox) {
        match &mut *lock(&self.mailboxes) {
            Some(mailboxes) => mailboxes.push(mailbox),
            None => mailbox.release(),
        }
    }

    /// Gives the least busy block a table of tiles to copy. Waits until a block has room.
    pub fn post(&self, table: TileTable) -> Result<PostedCommand> {
        self.poll(|| {
            let mut mailboxes = lock(&self.mailboxes);
            mailboxes.iter_mut().flatten().min_by_key(|mailbox| mailbox.backlog())?.post(table)
        })
    }

    /// Waits until a block has finished the command.
    pub fn wait(&self, posted: &PostedCommand) -> Result<()> {
        self.poll(|| posted.is_done().then_some(()))
    }

    fn poll<T>(&self, mut ready: impl FnMut() -> Option<T>) -> Result<T> {
        // A command takes far less, unless another process has the GPU.
        let mut spin_time = Duration::from_millis(1);
        loop {
            if let Some(found) = spin_for(std::mem::take(&mut spin_time), &mut ready) {
                return Ok(found);
            }
            if let Some(cause) = self.failure.get() {
                return Err(cause.clone());
            }
            std::thread::sleep(Duration::from_micros(50));
        }
    }
}

impl StreamHold for KernelBlocks {
    fn release(&self) {
        lock(&self.mailboxes).take().into_iter().flatten().for_each(Mailbox::release);
    }

    fn mark_failed(&self, cause: Error) {
        self.failure.get_or_init(|| cause);
    }

    fn abandon(&self, cause: Error) {
        self.mark_failed(cause);
        for mailbox in lock(&self.mailboxes).take().into_iter().flatten() {
            spin_for(Duration::from_millis(100), || (mailbox.backlog() == 0).then_some(()));
            mailbox.release();
        }
    }
}
