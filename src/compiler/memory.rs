//! The cache in memory, which all contexts share.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use super::key::Key;
use crate::cuda::nvrtc::Code;
use crate::process::PerProcess;
use crate::sync::{lock, sleep_until};

const MOST_BYTES: usize = 64 << 20;

/// With the folder on disk, so that a context with another folder gets to fill that.
type Name = (Key, Option<&'static Path>);

#[derive(Default)]
struct Cache {
    shelf: Mutex<Shelf>,
    fetched: Condvar,
}

/// The duty to fetch some code. Other threads that want the same wait for it.
pub struct Place(Name);

fn cache() -> &'static Cache {
    static CACHE: PerProcess<Cache> = PerProcess::new();
    CACHE.get_or_init(Cache::default)
}

pub fn find(key: Key, folder: Option<&'static Path>) -> Result<Arc<Code>, Place> {
    // The other thread may be waiting for this one, if this one is inside dlopen.
    const PATIENCE: Duration = Duration::from_secs(10);
    let (name, Cache { shelf, fetched }) = ((key, folder), cache());
    let shelf = sleep_until(fetched, lock(shelf), Some(Instant::now() + PATIENCE), |shelf| {
        shelf.codes.contains_key(&name) || shelf.being_fetched.insert(name)
    });
    shelf.codes.get(&name).cloned().ok_or_else(|| Place(name))
}

impl Place {
    pub fn keep(self, code: Arc<Code>) -> Arc<Code> {
        lock(&cache().shelf).add(self.0, code.clone());
        code
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&cache().shelf).being_fetched.remove(&self.0);
        cache().fetched.notify_all();
    }
}

#[derive(Default)]
struct Shelf {
    codes: HashMap<Name, Arc<Code>>,
    oldest_first: VecDeque<Name>,
    bytes: usize,
    being_fetched: HashSet<Name>,
}

impl Shelf {
    fn add(&mut self, name: Name, code: Arc<Code>) {
        let size = |code: &Code| code.image.len() + code.log.count_bytes();
        if size(&code) > MOST_BYTES || self.codes.contains_key(&name) {
            return;
        }
        self.bytes += size(&code);
        self.codes.insert(name, code);
        self.oldest_first.push_back(name);
        while let Some(oldest) = self.oldest_first.front().filter(|_| self.bytes > MOST_BYTES) {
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
        let code = |size| Arc::new(Code { image: vec![0; size], log: c"".into(), symbols: vec![] });
        let mut shelf = Shelf::default();
        (0..5).for_each(|number| shelf.add(name(number), code(MOST_BYTES / 3)));
        shelf.add(name(5), code(MOST_BYTES + 1));
        let kept: Vec<_> =
            (0..6).filter(|&number| shelf.codes.contains_key(&name(number))).collect();
        assert_eq!(kept, [2, 3, 4]);
    }
}
