//! The blocks that serve one stream-ordered request, for as long as they hold its stream.

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::mailbox::{Mailbox, PostedCommand};
use crate::cuda::TileTable;
use crate::error::{Error, Result};
use crate::sync::{lock, spin_for};

pub struct KernelBlocks {
    /// None once the stream is released.
    mailboxes: Mutex<Option<Vec<Mailbox>>>,
    /// Why the blocks will never answer again.
    lost: OnceLock<Error>,
}

impl Default for KernelBlocks {
    fn default() -> Self {
        Self { mailboxes: Mutex::new(Some(Vec::new())), lost: OnceLock::new() }
    }
}

impl KernelBlocks {
    pub fn add_block(&self, mailbox: Mailbox) {
        match &mut *lock(&self.mailboxes) {
            Some(mailboxes) => mailboxes.push(mailbox),
            None => mailbox.release(),
        }
    }

    /// Lets the stream go on, now or when it gets here. No command may be unfinished.
    pub fn release(&self) {
        lock(&self.mailboxes).take().into_iter().flatten().for_each(Mailbox::release);
    }

    pub fn lose(&self, cause: Error) {
        self.lost.get_or_init(|| cause);
    }

    /// Lets the stream go on while threads may still be using this.
    pub fn abandon(&self, cause: Error) {
        self.lose(cause);
        for mailbox in lock(&self.mailboxes).take().into_iter().flatten() {
            spin_for(Duration::from_millis(100), || (mailbox.backlog() == 0).then_some(()));
            mailbox.release();
        }
    }

    pub fn post(&self, table: TileTable) -> Result<PostedCommand> {
        self.poll(|| {
            lock(&self.mailboxes)
                .iter_mut()
                .flatten()
                .min_by_key(|mailbox| mailbox.backlog())?
                .post(table)
        })
    }

    pub fn wait(&self, posted: &PostedCommand) -> Result<()> {
        self.poll(|| posted.is_done().then_some(()))
    }

    fn poll<T>(&self, mut ready: impl FnMut() -> Option<T>) -> Result<T> {
        // A command takes far less, unless another process has the GPU.
        let mut patience = Duration::from_millis(1);
        loop {
            if let Some(found) = spin_for(std::mem::take(&mut patience), &mut ready) {
                return Ok(found);
            }
            if let Some(cause) = self.lost.get() {
                return Err(cause.clone());
            }
            std::thread::sleep(Duration::from_micros(50));
        }
    }
}
