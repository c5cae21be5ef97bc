//! Fills any kind of memory with a repeated pattern.

use crate::compute::stream::{StreamHandle, wait_for_default_streams};
use crate::cuda::{Location, UserStream};
use crate::error::{Error, Result};
use crate::process::is_readable;
use crate::profile;
use crate::stats::Stats;

/// The most bytes in a pattern.
pub(crate) const MAX_PATTERN_SIZE: usize = 32;

/// Writes `count` copies of `pattern`. Without a stream, follows the default streams, and waits.
///
/// # Safety
/// The range is valid until the fill is done.
pub(crate) unsafe fn fill(
    to: usize,
    pattern: &[u8],
    count: usize,
    stream: Option<StreamHandle>,
    stats: &Stats,
) -> Result<()> {
    let describe = || format!("fill {count} elements of {} bytes", pattern.len());
    let run = || {
        let fits = |&size: &usize| size <= isize::MAX as usize && to.checked_add(size).is_some();
        let size = count.checked_mul(pattern.len()).filter(fits);
        let size = size.ok_or_else(|| Error::invalid("no memory is that large"))?;
        let pattern = shortest_period(pattern);
        // SAFETY: the caller's promise.
        let queue = |stream: &UserStream| unsafe { on_stream(stream, to, pattern, size) };
        let context = Location::of(to, size)?.owner();
        if stream.is_none() {
            wait_for_default_streams([context])?;
        }
        match (context, stream) {
            (Some(context), None) => {
                StreamHandle::LEGACY.enter(context, |on| queue(on).and(on.synchronize()))
            }
            (Some(_), Some(stream)) => stream.enter(stream.context_for([to])?, queue),
            // The driver does not know a graph's own memory yet.
            (None, Some(stream)) if !is_readable(to) => {
                stream.enter(stream.context_for([])?, queue)
            }
            (None, _) => {
                stream.map_or(Ok(()), |on| on.wait("and a graph cannot fill pageable memory"))?;
                // SAFETY: the caller's promise, and this is host memory.
                unsafe { on_host(to, pattern, size) };
                Ok(())
            }
        }
    };
    profile::in_range(describe, run).map_err(|error| error.during(describe()))?;
    stats.memory.fills.add(1);
    Ok(())
}

fn shortest_period(pattern: &[u8]) -> &[u8] {
    let repeats = |&size: &usize| pattern.chunks(size).all(|part| *part == pattern[..size]);
    &pattern[..(1..pattern.len()).find(repeats).unwrap_or(pattern.len())]
}

/// Returns the offset and the size of each copy from the start. Each copy doubles the filled part.
fn doublings(seed: usize, size: usize) -> impl Iterator<Item = (usize, usize)> {
    let offsets = std::iter::successors(Some(seed), |&filled| filled.checked_mul(2));
    offsets.take_while(move |&at| at < size).map(move |at| (at, at.min(size - at)))
}

unsafe fn on_host(to: usize, pattern: &[u8], size: usize) {
    let to = to as *mut u8;
    // SAFETY: the caller's promise; each copy is from what has been filled to what has not.
    unsafe {
        if let [byte] = *pattern {
            return to.write_bytes(byte, size);
        }
        to.copy_from_nonoverlapping(pattern.as_ptr(), pattern.len());
        doublings(pattern.len(), size)
            .for_each(|(at, size)| to.add(at).copy_from_nonoverlapping(to, size));
    }
}

unsafe fn on_stream(stream: &UserStream, to: usize, pattern: &[u8], size: usize) -> Result<()> {
    let is_word = |size: usize| pattern.len().is_multiple_of(size) && to.is_multiple_of(size);
    let word = [4, 2].into_iter().find(|&size| is_word(size)).unwrap_or(1);
    // SAFETY: as for `on_host`.
    unsafe {
        if word == pattern.len() {
            return stream.memset(to, pattern, size / word);
        }
        let mut words = pattern.chunks(word).enumerate();
        words.try_for_each(|(index, bytes)| stream.memset(to + index * word, bytes, 1))?;
        doublings(pattern.len(), size).try_for_each(|(at, size)| stream.copy(to + at, to, size))
    }
}
