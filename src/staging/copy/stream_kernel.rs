//! Copies packs with the kernel that holds the application's stream, and without any driver call.

use std::ops::Range;

use super::Copier;
use super::mailbox::PostedCommand;
use super::path::StreamCopier;
use crate::error::Result;
use crate::staging::buffers::ring::RingCell;
use crate::staging::pack::Pack;
use crate::staging::transfer::Transfer;

impl Copier for StreamCopier {
    type Buffer = RingCell;
    type PendingCopy = PostedCommand;

    const CALLS_CUDA: bool = false;

    fn is_contended(&self) -> bool {
        self.ring.is_contended()
    }

    fn try_take(&self) -> Option<RingCell> {
        self.ring.try_take()
    }

    fn take(&self) -> Result<RingCell> {
        Ok(self.ring.take())
    }

    fn range(&self, cell: &RingCell) -> Range<usize> {
        self.ring.range(cell)
    }

    unsafe fn send(
        &self,
        transfer: &Transfer,
        cell: &mut RingCell,
        pack: &Pack,
    ) -> Result<PostedCommand> {
        self.kernel_blocks.post(pack.write_table(transfer, self.mapped + cell.start))
    }

    fn wait(&self, _: &Transfer, _: &Pack, posted: PostedCommand) -> Result<()> {
        self.kernel_blocks.wait(&posted)
    }
}
