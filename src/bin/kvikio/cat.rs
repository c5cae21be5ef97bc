//! `kvikio cat`: reads the next block while the last one is written out.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use crossbeam_channel::Sender;
use kvikio::internal::{
    Array, ArrayItem, ArrayRequest, Description, Direction, Error, File, FileOptions, Kind, Node,
    Piece, Result, Selection, as_url, unravel,
};

use crate::select::{Select, Span};

const BLOCK: u64 = 16 << 20;
/// The most bytes in a block of an array. A block grows towards this to hold a whole layer of
/// chunks, which would otherwise be decoded more than once.
const MAX_BLOCK: u64 = 256 << 20;

/// Writes out the blocks that `read` sends from another thread. A send fails once the output has.
fn print(read: impl FnOnce(Sender<Vec<u8>>) -> Result<()> + Send) -> Result<()> {
    let (filled, blocks) = crossbeam_channel::bounded(0);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| read(filled));
        let mut stdout = io::stdout().lock();
        (blocks.into_iter().try_for_each(|block| stdout.write_all(&block)))
            .and_then(|()| stdout.flush())
            .map_err(|error| Error::from(error).during("write to standard output"))?;
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Prints a file. A folder, or a URL that is no file, is tried as a Zarr array.
pub fn path(path: &Path, offset: Option<u64>, size: Option<u64>) -> Result<()> {
    let error = match File::open(path, "r", &FileOptions::default()) {
        Ok(opened) => return file(&opened, offset.unwrap_or(0), size),
        Err(error) => error,
    };
    let may_be_array = offset.or(size).is_none()
        && (path.is_dir() || (as_url(path).is_some() && error.kind != Kind::Io));
    match may_be_array.then(|| Node::open(path, "", "r", &FileOptions::default())) {
        None => Err(error),
        Some(Err(other))
            if other.kind == Kind::NotFound || other.kind == error.kind && !path.is_dir() =>
        {
            Err(error)
        }
        Some(_) => array(path, "", &Select::ALL, false),
    }
}

fn file(file: &File, offset: u64, size: Option<u64>) -> Result<()> {
    print(|filled| {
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
    })
}

/// Returns how many selected indices a block has in each dimension. Each block is contiguous in the
/// output.
fn block_shape(array: &Description, spans: &[Span]) -> Vec<u64> {
    let (mut shape, mut bytes) = (vec![1; spans.len()], array.element.size() as u64);
    for ((size, span), chunk) in shape.iter_mut().zip(spans).zip(&array.chunk_shape).rev() {
        let layer = chunk.div_ceil(span.step.unsigned_abs());
        let wanted = (4 * BLOCK / bytes).max(1).next_multiple_of(layer);
        *size = span.count.min(wanted).min(MAX_BLOCK / bytes).max(1);
        if *size < span.count {
            break;
        }
        bytes *= *size;
    }
    shape
}

/// Prints the selected elements of an array, in C order.
pub fn array(path: &Path, name: &str, select: &Select, is_sparse: bool) -> Result<()> {
    let options = FileOptions { is_sparse, ..FileOptions::default() };
    let array = Arc::new(Array::open(path, name, "r", &options)?);
    let spans = select.spans(&array.description().shape)?;
    let shape = block_shape(&array.description(), &spans);
    let step: Vec<_> = spans.iter().map(|span| span.step).collect();
    let blocks: Vec<_> =
        spans.iter().zip(&shape).map(|(span, &size)| span.count.div_ceil(size)).collect();
    print(|filled| {
        for number in 0..blocks.iter().product() {
            let part = |((at, size), span): ((u64, &u64), &Span)| {
                let start = span.start.wrapping_add_signed((at * size) as i64 * span.step);
                (start, (span.count - at * size).min(*size))
            };
            let (start, count): (Vec<_>, Vec<_>) =
                unravel(number, &blocks).into_iter().zip(&shape).zip(&spans).map(part).unzip();
            let size = count.iter().product::<u64>() as usize * array.description().element.size();
            let (start, count, step) = (Some(&*start), Some(&*count), Some(&*step));
            let selection = Selection { start, count, step, ..Selection::default() };
            let mut block = vec![0_u8; size];
            let buffer = Piece { offset: 0, address: block.as_mut_ptr() as usize, size };
            let items = &[ArrayItem { array: array.clone(), buffer, selection }];
            // SAFETY: the buffer is `block`, which nothing else uses until the call returns.
            unsafe { ArrayRequest { direction: Direction::Read, items }.run() }?;
            if filled.send(block).is_err() {
                break;
            }
        }
        Ok(())
    })
}
