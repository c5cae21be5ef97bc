//! `kvikio cat`: reads the next block while the last one is written out.

use std::io::{self, Write};
use std::path::Path;

use kvikio::engine::{File, FileOptions};
use kvikio::error::{Error, Result};
use kvikio::storage::{Direction, Piece};

const BLOCK: u64 = 16 << 20;

pub fn run(path: &Path, offset: u64, size: Option<u64>) -> Result<()> {
    let file = File::open(path, "r", &FileOptions::default())?;
    let (filled, blocks) = crossbeam_channel::bounded(0);
    std::thread::scope(|scope| {
        let reader = scope.spawn(move || {
            let (mut start, mut left) = (offset, size.unwrap_or(u64::MAX));
            while left > 0 {
                let size = BLOCK.min(left) as usize;
                let mut block = vec![0_u8; size];
                let piece = Piece { offset: start, address: block.as_mut_ptr() as usize, size };
                // SAFETY: the piece is `block`, which nothing else uses until the call returns.
                let done = unsafe { file.transfer(Direction::Read, piece) }.into_result()?;
                block.truncate(done);
                if filled.send(block).is_err() || done < size {
                    break;
                }
                (start, left) = (start + done as u64, left - done as u64);
            }
            Ok(())
        });
        let mut stdout = io::stdout().lock();
        (blocks.into_iter().try_for_each(|block| stdout.write_all(&block)))
            .and_then(|()| stdout.flush())
            .map_err(|error| Error::from(error).during("write to standard output"))?;
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
