//! Changing several places in a file so that a kill at any moment leaves all of them old, or all new.
//!
//! Changes wait in memory. A commit writes the changes that lie in new space, puts a journal of the
//! others behind the file's end, applies them in place, and cuts the journal off. Whoever finds a
//! journal finishes its work.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::array::ranges::BlockCache;
use crate::error::{Error, Result};
use crate::storage::Store;

/// A journal ends with its entries' size, the start of their BLAKE3 hash, and this.
const MARK: &[u8; 8] = b"kvikioJ1";
const TRAILER: usize = 8 + 16 + MARK.len();

/// The rank of a change in place: a commit writes the lowest first. Other programs know nothing of
/// the journal, so the order keeps the file valid for them too, wherever the format allows.
pub(crate) type WriteOrder = u16;

/// A file, as it will be once the changes so far are committed.
pub(crate) struct Transaction {
    pub store: Arc<Store>,
    blocks: BlockCache,
    /// The file's size at the last commit.
    size: u64,
    /// The uncommitted changes, by offset. No two overlap.
    changes: BTreeMap<u64, (Vec<u8>, WriteOrder)>,
    changed_bytes: usize,
}

impl Transaction {
    /// Starts a transaction without changes.
    pub fn new(store: Arc<Store>) -> Result<Self> {
        let (size, blocks) = (store.size()?, BlockCache::default());
        Ok(Self { store, blocks, size, changes: BTreeMap::new(), changed_bytes: 0 })
    }

    /// Returns the file's size at the last commit.
    pub fn committed_size(&self) -> u64 {
        self.size
    }

    /// Returns the size of the uncommitted changes.
    pub fn changed_bytes(&self) -> usize {
        self.changed_bytes
    }

    /// Returns whether an uncommitted change starts at `offset`.
    pub fn has_change_at(&self, offset: u64) -> bool {
        self.changes.contains_key(&offset)
    }

    /// The offsets of the changes that overlap a range.
    fn changes_in(&self, offset: u64, size: usize) -> Vec<u64> {
        let before_end = self.changes.range(..offset + size as u64).rev();
        let overlapping = before_end.take_while(|(at, (it, _))| **at + it.len() as u64 > offset);
        overlapping.map(|(at, _)| *at).collect()
    }

    /// Reads the file with the uncommitted changes. Space that has not been written reads as zeros.
    pub fn read(&mut self, offset: u64, into: &mut [u8]) -> Result<()> {
        let count = self.blocks.read_into(&self.store, offset, into)?;
        if count < into.len() && offset + (count as u64) < self.size {
            return Err(Error::damaged("the file has been truncated since it was opened"));
        }
        into[count..].fill(0);
        for at in self.changes_in(offset, into.len()) {
            let (bytes, start) = (&self.changes[&at].0, at.max(offset));
            let (from, to) =
                (&bytes[(start - at) as usize..], &mut into[(start - offset) as usize..]);
            let size = from.len().min(to.len());
            to[..size].copy_from_slice(&from[..size]);
        }
        Ok(())
    }

    /// Notes a change for the next commit.
    pub fn write(&mut self, offset: u64, bytes: &[u8], order: WriteOrder) {
        let (mut start, mut merged) = (offset, bytes.to_vec());
        for at in self.changes_in(offset, bytes.len()) {
            let (old, _) = self.changes.remove(&at).expect("it has just been found");
            self.changed_bytes -= old.len();
            merged.extend(old.iter().skip((start + merged.len() as u64 - at) as usize));
            merged.splice(..0, old[..start.saturating_sub(at) as usize].iter().copied());
            start = start.min(at);
        }
        self.changed_bytes += merged.len();
        self.changes.insert(start, (merged, order));
    }

    /// Applies the changes, and gives the file the size `end`. After a failure, the transaction
    /// must be dropped, and the file is unchanged or has a journal.
    pub fn commit(&mut self, end: u64) -> Result<()> {
        let (store, mut in_place) = (&*self.store, Vec::new());
        self.changed_bytes = 0;
        for (offset, (bytes, order)) in std::mem::take(&mut self.changes) {
            match offset < self.size {
                true => in_place.push((order, offset, bytes)),
                false => store.write_all(offset, &bytes)?,
            }
        }
        if !in_place.is_empty() {
            in_place.sort_by_key(|&(order, ..)| order);
            let mut journal = Vec::new();
            for (_, offset, new) in &in_place {
                let mut old = vec![0; new.len()];
                store.read_into(*offset, &mut old, None)?;
                let size = (new.len() as u64).to_le_bytes();
                journal.extend([&offset.to_le_bytes()[..], &size, &old, new].concat());
            }
            let (size, hash) = ((journal.len() as u64).to_le_bytes(), blake3::hash(&journal));
            journal.extend([&size[..], &hash.as_bytes()[..16], MARK].concat());
            store.write_all(store.size()?.max(end), &journal)?;
            in_place.iter().try_for_each(|(_, offset, bytes)| store.write_all(*offset, bytes))?;
        }
        self.cut_to(end)
    }

    /// Drops what lies past `end`, such as the leftovers of a writer that has failed.
    pub fn cut_to(&mut self, end: u64) -> Result<()> {
        if self.store.size()? != end {
            self.store.require_local()?.truncate(end)?;
        }
        self.size = end;
        Ok(())
    }

    /// Replays a journal past `end` that an interrupted commit has left, and returns whether it
    /// did. With `repairs` the changes are written, and otherwise only this transaction's reads see
    /// them.
    pub fn recover(&mut self, end: u64, repairs: bool) -> Result<bool> {
        let Some(journal) = self.read_journal(end)? else { return Ok(false) };
        let (mut rest, mut entries) = (&journal[..], Vec::new());
        while let Some((offset, old, new)) = next_entry(&mut rest) {
            let mut found = vec![0; new.len()];
            self.read(offset, &mut found)?;
            // Another program has changed the file since, and its state is the one that counts.
            if (0..found.len()).any(|at| found[at] != old[at] && found[at] != new[at]) {
                return Ok(false);
            }
            entries.push((offset, new));
        }
        for (offset, bytes) in entries {
            match repairs {
                true => self.store.write_all(offset, bytes)?,
                false => self.write(offset, bytes, 0),
            }
        }
        Ok(true)
    }

    fn read_journal(&mut self, end: u64) -> Result<Option<Vec<u8>>> {
        let Some(room) = self.size.saturating_sub(end).checked_sub(TRAILER as u64) else {
            return Ok(None);
        };
        let mut trailer = [0; TRAILER];
        self.read(end + room, &mut trailer)?;
        let size = u64::from_le_bytes(*trailer.first_chunk().expect("it starts with the size"));
        if !trailer.ends_with(MARK) || size > room {
            return Ok(None);
        }
        let mut journal = vec![0; size as usize];
        self.read(end + room - size, &mut journal)?;
        Ok((blake3::hash(&journal).as_bytes()[..16] == trailer[8..24]).then_some(journal))
    }
}

/// Parses one entry of a journal: an offset, a size, the old bytes and the new ones.
fn next_entry<'a>(journal: &mut &'a [u8]) -> Option<(u64, &'a [u8], &'a [u8])> {
    let mut number = || Some(u64::from_le_bytes(journal.split_off(..8)?.try_into().ok()?));
    let (offset, size) =
        (number().filter(|&offset| offset <= i64::MAX as u64)?, number()? as usize);
    Some((offset, journal.split_off(..size)?, journal.split_off(..size)?))
}
