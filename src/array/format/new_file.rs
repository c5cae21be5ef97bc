//! A new local file that is written once from start to end, and is durable when that returns.

use std::ops::Range;

use super::path::{StorePath, unless_absent};
use crate::array::buffers;
use crate::error::Result;
use crate::process::page_size;
use crate::staging::HUGE_PAGE;
use crate::storage::{Direction, OpenMode, Piece, Store, create_folders};

/// Enough for a disk to reach its rate with a few such writes in flight.
const WRITE_SIZE: usize = 4 << 20;

/// Space is allocated this far ahead, so that files that grow side by side do not end up in small extents.
const ALLOCATION_SIZE: u64 = 64 << 20;

/// A file that is being written. Direct I/O keeps the disk busy meanwhile, and the page cache free.
pub(crate) struct NewFile {
    store: Store,
    is_direct: bool,
    /// Has the bytes that are not written yet, in the range `room`.
    buffer: Vec<u8>,
    room: Range<usize>,
    pending: usize,
    written: u64,
    /// The size that the file is expected to have at most, and how much of that is allocated.
    expected: u64,
    allocated: u64,
}

impl NewFile {
    /// Creates the file, and any missing folders. `size` is about what it will have.
    pub fn create(path: &StorePath, size: u64, may_go_direct: bool) -> Result<Self> {
        let open = || path.open(OpenMode::REPLACE);
        let with_folder = || {
            path.folder()
                .local()
                .map_or(Ok(()), create_folders)
                .map_err(Into::into)
                .and_then(|()| open())
        };
        let store = unless_absent(open())?.map_or_else(with_folder, Ok)?;
        let room = (size.min(WRITE_SIZE as u64) as usize + 1)
            .next_multiple_of(page_size())
            .min(WRITE_SIZE);
        let is_direct = may_go_direct && size >= 256 << 10;
        let alignment = if room >= HUGE_PAGE { HUGE_PAGE } else { page_size() };
        let buffer = buffers::take(room + alignment)?;
        let start = buffer.as_ptr().align_offset(alignment);
        Ok(Self {
            store,
            is_direct,
            buffer,
            room: start..start + room,
            pending: 0,
            written: 0,
            expected: size,
            allocated: 0,
        })
    }

    /// Adds bytes at the end.
    pub fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let free = &mut self.buffer[self.room.clone()][self.pending..];
            let now;
            (now, bytes) = bytes.split_at(free.len().min(bytes.len()));
            free[..now.len()].copy_from_slice(now);
            self.pending += now.len();
            if !bytes.is_empty() {
                self.flush(self.pending)?;
            }
        }
        Ok(())
    }

    /// Adds so many bytes at the end for the caller to fill, which saves a copy. Returns None if that is too many.
    pub fn space(&mut self, size: usize) -> Result<Option<&mut [u8]>> {
        if self.pending % page_size() + size > self.room.len() {
            return Ok(None);
        } else if self.pending + size > self.room.len() {
            self.flush(self.pending - self.pending % page_size())?;
        }
        self.pending += size;
        Ok(Some(&mut self.buffer[self.room.start..][self.pending - size..self.pending]))
    }

    /// Writes the first `size` of the pending bytes.
    fn flush(&mut self, size: usize) -> Result<()> {
        let offset = self.written;
        let bytes = &self.buffer[self.room.start..][..size];
        let pages =
            Piece { offset, address: bytes.as_ptr() as usize, size: size - size % page_size() };
        let goes_direct = self.is_direct && pages.size > 0 && self.store.may_go_direct();
        if goes_direct && (self.allocated..self.expected).contains(&offset) {
            self.allocated = self.expected.min(offset + ALLOCATION_SIZE);
            self.store.prepare_direct_write(offset, self.allocated - offset);
        }
        // SAFETY: the pages lie in the buffer.
        let direct =
            goes_direct.then(|| unsafe { self.store.transfer_direct(Direction::Write, pages) });
        let done = direct.transpose()?.flatten().unwrap_or(0);
        self.written += size as u64;
        self.store.write_all(offset + done as u64, &bytes[done..])?;
        self.buffer[self.room.clone()].copy_within(size..self.pending, 0);
        self.pending -= size;
        Ok(())
    }

    /// Writes the rest, and waits for the disk. The file's folder is not synced.
    pub fn finish(mut self) -> Result<()> {
        self.flush(self.pending)?;
        if self.allocated > self.written {
            self.store.require_local()?.truncate(self.written)?;
        }
        self.store.sync()?;
        buffers::give_back(self.buffer);
        if let Store::Local(file) = self.store { file.close() } else { Ok(()) }
    }
}
