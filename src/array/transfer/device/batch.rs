//! The chunks that one set of kernels decodes.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Instant;

use super::choice::Kind;
use super::layout::{CHUNKS_AT, CONVERSION_AT, Contents, Layout, TABLES_AT};
use crate::array::buffers;
use crate::array::codec::DeviceStep;
use crate::cuda::decode::{Chunk, Lease, Piece, Placing, Report, Step};
use crate::cuda::{Conversion, KernelChain, Stream};
use crate::error::Result;
use crate::sync::lock;

/// Chunks whose stored bytes are in one workspace, or on their way. `T` says whose each chunk is.
pub(super) struct Batch<T> {
    pub id: u64,
    /// The task of its first chunk.
    pub first_task: u64,
    pub kind: usize,
    /// The chunks whose bytes have yet to arrive.
    pub arriving: usize,
    /// Whether the batch takes no more chunks.
    pub is_sealed: bool,
    /// When its kernels were queued.
    pub launched: Option<Instant>,
    pub workspace: Arc<Lease>,
    chunks: Vec<Chunk>,
    owners: Vec<T>,
    pieces: Vec<Piece>,
}

/// A chunk that the host must decode after all.
pub(crate) struct ReturnedChunk<T> {
    pub owner: T,
    chunk: Chunk,
    workspace: Arc<Lease>,
}

impl<T> ReturnedChunk<T> {
    /// Copies the stored bytes back, since the file may have changed or been closed.
    pub fn stored_bytes(&self) -> Result<Vec<u8>> {
        let (mut bytes, entered) =
            (buffers::take(self.chunk.size as usize)?, self.workspace.enter()?);
        let stream = Stream::for_copies(&entered)?;
        // SAFETY: both have the chunk's size, and last until the copy has ended.
        let queued = unsafe {
            stream.copy_from_device(bytes.as_mut_ptr() as usize, self.chunk.stored, bytes.len())
        };
        queued.and(stream.synchronize()).map(|()| bytes)
    }
}

impl<T> Batch<T> {
    /// Returns an empty batch.
    pub fn new(id: u64, first_task: u64, kind: usize, workspace: Arc<Lease>) -> Self {
        let (chunks, owners, pieces) = Default::default();
        Self {
            id,
            first_task,
            kind,
            arriving: 0,
            is_sealed: false,
            launched: None,
            workspace,
            chunks,
            owners,
            pieces,
        }
    }

    /// Returns how much the batch holds.
    pub fn contents(&self) -> Contents {
        let stored_bytes = self
            .chunks
            .last()
            .map_or(0, |last| last.stored + last.size as usize - self.workspace.address);
        Contents { chunks: self.chunks.len(), pieces: self.pieces.len(), stored_bytes }
    }

    /// Adds a chunk that fits, and returns the address for its stored bytes.
    pub fn add(&mut self, owner: T, size: usize, pieces: &[Piece]) -> usize {
        let stored = self.workspace.address + self.contents().stored_bytes;
        for piece in pieces {
            let (chunk, first_item) = (self.chunks.len() as u32, self.items());
            self.pieces.push(Piece { chunk, first_item, ..*piece });
        }
        self.chunks.push(Chunk { stored, size: size as u32, ..Chunk::default() });
        self.owners.push(owner);
        self.arriving += 1;
        stored
    }

    fn items(&self) -> u32 {
        self.pieces.last().map_or(0, |last| last.first_item + last.items())
    }

    fn report(&self) -> &Report {
        // SAFETY: `launch` has made a report there, which has only atomics.
        unsafe { &*(self.workspace.tables.on_host as *const Report) }
    }

    /// Queues the kernels.
    ///
    /// # Safety
    /// All stored bytes have arrived. The pieces' memory is lent until the batch is dropped.
    pub unsafe fn launch(&mut self, kind: &Kind) -> Result<()> {
        let (layout, workspace) =
            (Layout::new(&kind.recipe, self.contents(), 0.0), &*self.workspace);
        let pieces_at = CHUNKS_AT + size_of_val(&self.chunks[..]);
        // SAFETY: the contents fit in the pinned tables, which no kernel is using.
        unsafe {
            let (report, tables) = (workspace.tables.on_host, workspace.tables.on_host + TABLES_AT);
            (report as *mut u8).write_bytes(0, TABLES_AT + CHUNKS_AT);
            kind.conversion.inspect(|&it| ((tables + CONVERSION_AT) as *mut Conversion).write(it));
            ((tables + CHUNKS_AT) as *mut Chunk).copy_from(self.chunks.as_ptr(), self.chunks.len());
            ((tables + pieces_at) as *mut Piece).copy_from(self.pieces.as_ptr(), self.pieces.len());
        }
        let [tables, streams, zstd_blocks, decoded, rest] =
            [layout.tables, layout.streams, layout.zstd_blocks, layout.decoded, layout.rest]
                .map(|at| workspace.address + at);
        let mut step = Step {
            chunks: tables + CHUNKS_AT,
            counters: tables,
            streams,
            zstd_blocks,
            scratch: rest,
            scratch_size: workspace.size - layout.rest,
            to: decoded,
            count: self.chunks.len() as u32,
            max_streams: layout.max_streams as u32,
            max_zstd_blocks: layout.max_zstd_blocks as u32,
            pitch: layout.pitch as u32,
            size: kind.recipe.size,
            ..Step::default()
        };
        workspace.gate.open();
        let placing = Placing {
            pieces: tables + pieces_at,
            conversion: kind.conversion.map_or(0, |_| tables + CONVERSION_AT),
            report: workspace.tables.on_device,
            piece_count: self.pieces.len() as u32,
            item_count: self.items(),
            ticket: workspace.gate.ticket(),
        };

        let (entered, kernels) = (self.workspace.enter()?, &self.workspace.kernels);
        let mut chain = KernelChain::new(&entered)?;
        // SAFETY: the layout lies in the workspace, which is not reused while its stream has work.
        // Dropping the batch keeps the last kernel away from the pieces' memory.
        unsafe {
            kernels.load_tables(
                &mut chain,
                tables,
                workspace.tables.on_device + TABLES_AT,
                layout.tables_size,
            )?;
            for &next in &kind.recipe.steps {
                match next {
                    DeviceStep::Nothing => continue,
                    DeviceStep::Check { checksum, is_first } => {
                        kernels.check_sums(
                            &mut chain,
                            Step { checksum, checksum_is_first: is_first.into(), ..step },
                        )?;
                        *(if is_first { &mut step.before } else { &mut step.after }) += 4;
                        continue;
                    }
                    DeviceStep::Decompress(it) => {
                        let (container, format, shuffle) = (it.container, it.format, it.shuffle);
                        kernels
                            .decompress(&mut chain, Step { container, format, shuffle, ..step })?;
                    }
                    DeviceStep::Unshuffle(shuffle) => {
                        kernels.unshuffle(&mut chain, Step { shuffle, ..step })?;
                        step.size -= step.before + step.after;
                    }
                }
                let spare = if step.to == decoded { rest } else { decoded };
                step = Step { from: step.to, to: spare, before: 0, after: 0, ..step };
            }
            kernels.place(
                &mut chain,
                Step { shuffle: kind.recipe.last_shuffle, ..step },
                placing,
            )?;
        }
        self.launched = Some(Instant::now());
        self.workspace.is_in_use.store(true, Relaxed);
        chain.launch(&workspace.stream, &mut lock(&workspace.graph))
    }

    /// Returns whether the kernels have ended.
    pub fn has_ended(&self) -> Result<bool> {
        let _entered = self.workspace.enter()?;
        let has_ended = self.workspace.stream.is_idle()?;
        self.workspace.is_in_use.store(!has_ended, Relaxed);
        Ok(has_ended)
    }

    /// For a batch that has ended, returns the scratch memory that it asked for, and whether it had that.
    pub fn scratch_wanted(&self, kind: &Kind) -> (usize, bool) {
        let wanted = self.report().scratch_wanted.load(SeqCst) as usize;
        (
            wanted,
            Layout::new(&kind.recipe, self.contents(), 0.0).rest + wanted <= self.workspace.size,
        )
    }

    /// Splits the chunks into the owners of those that are placed, and those that the host must decode.
    /// Unless the kernels `have_ended`, that is all of them.
    pub fn finish(mut self, have_ended: bool) -> (Vec<T>, Vec<ReturnedChunk<T>>) {
        let (mut placed, mut returned) = (Vec::new(), Vec::new());
        for (index, owner) in std::mem::take(&mut self.owners).into_iter().enumerate() {
            if have_ended && !self.report().is_declined[index].load(SeqCst) {
                placed.push(owner);
            } else {
                let (chunk, workspace) = (self.chunks[index], self.workspace.clone());
                returned.push(ReturnedChunk { owner, chunk, workspace });
            }
        }
        (placed, returned)
    }
}

impl<T> Drop for Batch<T> {
    /// Cancels kernels that have not ended, and waits for the blocks that are already placing.
    fn drop(&mut self) {
        if self.workspace.is_in_use.load(Relaxed) {
            self.workspace.gate.cancel(std::slice::from_ref(&self.workspace.stream));
        }
    }
}
