//! The cache in memory, which all contexts share.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use super::key::CacheKey;
use crate::cuda::nvrtc::CompiledCode;
use crate::process::PerProcess;
use crate::sync::{lock, sleep_until};

const MAX_BYTES: usize = 64 << 20;

/// A key with the folder of the disk cache, so that a context with another folder fills that too.
type EntryKey = (CacheKey, Option<&'static Path>);

#[derive(Default)]
struct Cache {
    entries: Mutex<Entries>,
    fetched: Condvar,
}

/// A missing entry that this thread must fetch. Other threads that want the same code wait for it.
pub(crate) struct PendingEntry(EntryKey);

fn cache() -> &'static Cache {
    static CACHE: PerProcess<Cache> = PerProcess::new();
    CACHE.get_or_init(Cache::default)
}

/// Returns the cached code, or else the entry for the caller to fill. Waits while another thread
/// fetches the same code.
pub(crate) fn find(
    key: CacheKey,
    folder: Option<&'static Path>,
) -> Result<Arc<CompiledCode>, PendingEntry> {
    // The other thread may be waiting for this one, if this one is inside dlopen.
    const TIMEOUT: Duration = Duration::from_secs(10);
    let (name, Cache { entries, fetched }) = ((key, folder), cache());
    let entries = sleep_until(fetched, lock(entries), Some(Instant::now() + TIMEOUT), |entries| {
        entries.codes.contains_key(&name) || entries.being_fetched.insert(name)
    });
    entries.codes.get(&name).cloned().ok_or_else(|| PendingEntry(name))
}

impl PendingEntry {
    /// Caches the code, wakes the waiting threads, and returns the code.
    pub fn fill(self, code: Arc<CompiledCode>) -> Arc<CompiledCode> {
        lock(&cache().entries).add(self.0, code.clone());
        code
    }
}

impl Drop for PendingEntry {
    fn drop(&mut self) {
        lock(&cache().entries).being_fetched.remove(&self.0);
        cache().fetched.notify_all();
    }
}

#[derive(Default)]
struct Entries {
    codes: HashMap<EntryKey, Arc<CompiledCode>>,
    oldest_first: VecDeque<EntryKey>,
    bytes: usize,
    being_fetched: HashSet<EntryKey>,
}

impl Entries {
    fn add(&mut self, name: EntryKey, code: Arc<CompiledCode>) {
        let size = |code: &CompiledCode| code.image.len() + code.log.count_bytes();
        if size(&code) > MAX_BYTES || self.codes.contains_key(&name) {
            return;
        }
        self.bytes += size(&code);
        self.codes.insert(name, code);
        self.oldest_first.push_back(name);
        while let Some(oldest) = self.oldest_first.front().filter(|_| self.bytes > MAX_BYTES) {
            self.bytes -= self.codes.remove(oldest).map_or(0, |code| size(&code));
            self.oldest_first.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_code_makes_room_and_oversized_code_is_not_kept() {
        let name = |number: u8| (blake3::hash(&[number]), None);
        let code = |size| {
            Arc::new(CompiledCode { image: vec![0; size], log: c"".into(), symbols: vec![] })
        };
        let mut entries = Entries::default();
        (0..5).for_each(|number| entries.add(name(number), code(MAX_BYTES / 3)));
        entries.add(name(5), code(MAX_BYTES + 1));
        let kept: Vec<_> =
            (0..6).filter(|&number| entries.codes.contains_key(&name(number))).collect();
        assert_eq!(kept, [2, 3, 4]);
    }
}
