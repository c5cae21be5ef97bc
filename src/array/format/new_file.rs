//! A new local file that is written once from start to end, and is durable when that returns.

use super::path::{StorePath, unless_absent};
use crate::array::buffers;
use crate::error::Result;
use crate::process::page_size;
use crate::storage::{Direction, OpenMode, Piece, Store};

/// Enough for a disk to reach its rate with a few such writes in flight.
const WRITE_SIZE: usize = 4 << 20;

/// A file that is being written. Direct I/O keeps the disk busy meanwhile, and the page cache free.
pub(crate) struct NewFile {
    store: Store,
    is_direct: bool,
    /// Has the bytes that are not written yet, from its first page boundary on.
    buffer: Vec<u8>,
    pending: usize,
    written: u64,
}

impl NewFile {
    /// Creates the file, and any missing folders. `size` is about what it will have.
    pub fn create(path: &StorePath, size: u64, may_go_direct: bool) -> Result<Self> {
        let open = || path.open(OpenMode::REPLACE);
        let with_folder = || {
            path.folder()
                .local()
                .map_or(Ok(()), std::fs::create_dir_all)
                .map_err(Into::into)
                .and_then(|()| open())
        };
        let store = unless_absent(open())?.map_or_else(with_folder, Ok)?;
        let room = (size.min(WRITE_SIZE as u64) as usize + 1)
            .next_multiple_of(page_size())
            .min(WRITE_SIZE);
        let is_direct = may_go_direct && size >= 256 << 10;
        Ok(Self {
            store,
            is_direct,
            buffer: buffers::take(room + page_size())?,
            pending: 0,
            written: 0,
        })
    }

    fn aligned(&mut self) -> &mut [u8] {
        let (start, room) =
            (self.buffer.as_ptr().align_offset(page_size()), self.buffer.len() - page_size());
        &mut self.buffer[start..][..room]
    }

    /// Adds bytes at the end.
    pub fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let pending = self.pending;
            let free = &mut self.aligned()[pending..];
            let now;
            (now, bytes) = bytes.split_at(free.len().min(bytes.len()));
            free[..now.len()].copy_from_slice(now);
            self.pending += now.len();
            if !bytes.is_empty() {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let (offset, size) = (self.written, std::mem::take(&mut self.pending));
        let pages = Piece {
            offset,
            address: self.aligned().as_ptr() as usize,
            size: size - size % page_size(),
        };
        let goes_direct = self.is_direct && pages.size > 0 && self.store.may_go_direct();
        // SAFETY: the pages lie in the buffer.
        let direct =
            goes_direct.then(|| unsafe { self.store.transfer_direct(Direction::Write, pages) });
        let done = direct.transpose()?.flatten().unwrap_or(0);
        let start = self.buffer.as_ptr().align_offset(page_size());
        self.written += size as u64;
        self.store.write_all(offset + done as u64, &self.buffer[start..][done..size])
    }

    /// Writes the rest, and waits for the disk. The file's folder is not synced.
    pub fn finish(mut self) -> Result<()> {
        self.flush().and_then(|()| self.store.sync())?;
        buffers::give_back(self.buffer);
        if let Store::Local(file) = self.store { file.close() } else { Ok(()) }
    }
}
