//! The blocks that serve one stream-ordered request, for as long as they hold its stream.

use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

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
    load: Mutex<Load>,
}

/// How many blocks were busy at some moments.
#[derive(Default)]
struct Load {
    since: Option<Instant>,
    samples: usize,
    busy: usize,
}

impl Default for KernelBlocks {
    fn default() -> Self {
        Self {
            mailboxes: Mutex::new(Some(Vec::new())),
            failure: OnceLock::new(),
            load: Mutex::default(),
        }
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

    /// Each block costs the application's kernels about 3%, and one is enough for most disks. A block cannot come
    /// back, so they go one by one, and only while the others would be idle half of the time.
    fn shrink(&self) {
        const PERIOD: Duration = Duration::from_millis(4);
        const MIN_SAMPLES: usize = 12;
        let (mut load, mut mailboxes) = (lock(&self.load), lock(&self.mailboxes));
        let Some(mailboxes) = mailboxes.as_mut().filter(|all| all.len() > 1) else { return };
        load.samples += 1;
        load.busy += mailboxes.iter().filter(|mailbox| mailbox.backlog() > 0).count();
        if load.since.get_or_insert_with(Instant::now).elapsed() >= PERIOD
            && load.samples >= MIN_SAMPLES
        {
            let Load { samples, busy, .. } = std::mem::take(&mut *load);
            let idle = mailboxes.iter().rposition(|mailbox| mailbox.backlog() == 0);
            if let Some(index) = idle.filter(|_| 2 * busy < (mailboxes.len() - 1) * samples) {
                mailboxes.remove(index).release();
            }
        }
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
