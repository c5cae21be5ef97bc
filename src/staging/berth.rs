//! The blocks that serve one stream-ordered request, for as long as they hold its stream.

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::ports::{Port, Receipt};
use crate::cuda::Table;
use crate::error::{Error, Result};
use crate::sync::{lock, spin_for};

pub struct Berth {
    /// None once the stream is released.
    ports: Mutex<Option<Vec<Port>>>,
    /// Why the blocks will never answer again.
    lost: OnceLock<Error>,
}

impl Default for Berth {
    fn default() -> Self {
        Self { ports: Mutex::new(Some(Vec::new())), lost: OnceLock::new() }
    }
}

impl Berth {
    pub fn welcome(&self, port: Port) {
        match &mut *lock(&self.ports) {
            Some(ports) => ports.push(port),
            None => port.dismiss(),
        }
    }

    /// Lets the stream go on, now or when it gets here. No command may be unfinished.
    pub fn release(&self) {
        lock(&self.ports).take().into_iter().flatten().for_each(Port::dismiss);
    }

    pub fn lose(&self, cause: Error) {
        self.lost.get_or_init(|| cause);
    }

    /// Lets the stream go on while threads may still be using this.
    pub fn desert(&self, cause: Error) {
        self.lose(cause);
        for port in lock(&self.ports).take().into_iter().flatten() {
            spin_for(Duration::from_millis(100), || (port.backlog() == 0).then_some(()));
            port.dismiss();
        }
    }

    pub(super) fn post(&self, table: Table) -> Result<Receipt> {
        self.poll(|| {
            lock(&self.ports).iter_mut().flatten().min_by_key(|port| port.backlog())?.post(table)
        })
    }

    pub(super) fn wait(&self, receipt: &Receipt) -> Result<()> {
        self.poll(|| receipt.is_done().then_some(()))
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
