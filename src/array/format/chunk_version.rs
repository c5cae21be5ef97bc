//! Keeping two writes to different elements of one chunk from undoing each other.
//!
//! Each write builds its chunk without a lock, since it may wait for a device meanwhile, and starts
//! again if another has stored the chunk since.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::process::PerProcess;
use crate::sync::lock;

/// For each chunk that this process is writing, how often it has been stored.
static VERSIONS: PerProcess<Mutex<HashMap<String, Arc<Mutex<u64>>>>> = PerProcess::new();

/// The version of a chunk that one write builds on.
pub(crate) struct ChunkVersion {
    key: String,
    version: Option<Arc<Mutex<u64>>>,
    /// None if the new chunk keeps nothing of the old one.
    seen: Option<u64>,
}

impl ChunkVersion {
    /// Notes the version of the chunk named `key`. Call it before reading the old chunk.
    pub fn observe(key: String, keeps_old: bool) -> Self {
        let version = VERSIONS.lock().entry(key.clone()).or_default().clone();
        let seen = keeps_old.then(|| *lock(&version));
        Self { key, version: Some(version), seen }
    }

    /// Runs `store` under the chunk's lock, unless the chunk has changed. Returns false, as `store`
    /// also may, if the write must start again.
    pub fn commit(self, store: impl FnOnce() -> Result<bool>) -> Result<bool> {
        let mut version = lock(self.version.as_ref().expect("held until dropped"));
        if self.seen.is_some_and(|seen| seen != *version) {
            return Ok(false);
        }
        let stored = store();
        *version += u64::from(stored != Ok(false));
        stored
    }
}

impl Drop for ChunkVersion {
    fn drop(&mut self) {
        let mut versions = VERSIONS.lock();
        // The other reference is the table's.
        if self.version.take().is_some_and(|version| Arc::strong_count(&version) == 2) {
            versions.remove(&self.key);
        }
    }
}
