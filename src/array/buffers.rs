//! Memory for chunks and codecs, which a thread reuses while it works on one request.

use std::alloc::{Layout, alloc_zeroed};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ptr;

use crate::error::{Error, Kind, Result};
use crate::staging::HUGE_PAGE;

/// The size limit of a chunk that has to be whole in memory.
pub(crate) const MAX_CHUNK_BYTES: u64 = 2 << 30;

/// Smaller buffers are left to malloc's own cache. Larger ones would get fresh pages, which is
/// slow.
const MIN_KEPT_BYTES: usize = 64 << 10;
const MAX_KEPT: usize = 2;

/// What one thread keeps for reuse.
#[derive(Default)]
struct Spares {
    buffers: Vec<Vec<u8>>,
    codec_states: Vec<Box<dyn Any>>,
}

// A pointer, since the first use of a thread-local that has a destructor takes the loader's lock.
thread_local!(static SPARES: Cell<*const RefCell<Spares>> = const { Cell::new(ptr::null()) });

/// Runs `work`, and lets this thread reuse buffers and codec states until it returns.
pub(crate) fn with_reuse<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(*const RefCell<Spares>);
    impl Drop for Restore {
        fn drop(&mut self) {
            SPARES.set(self.0);
        }
    }
    let spares = RefCell::default();
    let _restore = Restore(SPARES.replace(&spares));
    work()
}

/// Runs `action` on this thread's spares. Returns None outside [`with_reuse`].
fn with_spares<T>(action: impl FnOnce(&mut Spares) -> T) -> Option<T> {
    // SAFETY: `with_reuse` resets the pointer before its target is dropped.
    Some(action(&mut unsafe { SPARES.get().as_ref() }?.borrow_mut()))
}

/// Returns a buffer of `size` bytes. A reused buffer still has its old contents.
pub(crate) fn take(size: usize) -> Result<Vec<u8>> {
    let spare = |Spares { buffers, .. }: &mut Spares| {
        let fitting = buffers.iter().enumerate().filter(|(_, spare)| spare.capacity() >= size);
        // A buffer that grows must be zeroed, so each keeps its role.
        match fitting.min_by_key(|(_, spare)| spare.len().abs_diff(size)).map(|(index, _)| index) {
            Some(index) => Some(buffers.swap_remove(index)),
            // Free a spare that is too small, so that the new buffer can be kept in its place.
            None => buffers.pop().and(None),
        }
    };
    if let Some(Some(mut buffer)) = (size >= MIN_KEPT_BYTES).then(|| with_spares(spare)).flatten() {
        buffer.resize(size, 0);
        return Ok(buffer);
    }
    let lack =
        || Error::new(Kind::OutOfMemory, format!("there is no memory for a chunk of {size} bytes"));
    let layout = Layout::array::<u8>(size.max(1)).map_err(|_| lack())?;
    // SAFETY: the layout is not empty, and is that of a `Vec<u8>` of this capacity.
    let buffer = unsafe {
        let bytes = alloc_zeroed(layout);
        (!bytes.is_null()).then(|| Vec::from_raw_parts(bytes, size, layout.size())).ok_or_else(lack)
    };
    buffer.inspect(|buffer| prefer_huge_pages(buffer))
}

/// Asks for huge pages, since the faults of fresh small ones cost about as much as decoding does.
fn prefer_huge_pages(buffer: &[u8]) {
    let (start, end) = (buffer.as_ptr() as usize, buffer.as_ptr_range().end as usize);
    let (start, end) = (start.next_multiple_of(HUGE_PAGE), end - end % HUGE_PAGE);
    if start < end {
        // SAFETY: the range lies in the buffer, and the advice changes no byte.
        unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_HUGEPAGE) };
    }
}

/// Offers a buffer for a later [`take`].
pub(crate) fn give_back(buffer: Vec<u8>) {
    with_spares(|Spares { buffers, .. }| {
        let is_wanted = buffer.capacity() >= MIN_KEPT_BYTES && buffers.len() < MAX_KEPT;
        buffers.extend(is_wanted.then_some(buffer));
    });
}

/// Runs `work` with a codec's state, which takes longer to make than a small chunk takes to decode.
pub(crate) fn with_state<S: Any, T>(
    make: impl FnOnce() -> Result<S>,
    work: impl FnOnce(&mut S) -> Result<T>,
) -> Result<T> {
    let kept = with_spares(|Spares { codec_states, .. }| {
        let index = codec_states.iter().position(|state| state.is::<S>())?;
        codec_states.swap_remove(index).downcast().ok()
    });
    let mut state = kept.flatten().map_or_else(|| make().map(Box::new), Ok)?;
    let result = work(&mut state);
    with_spares(|spares| spares.codec_states.push(state));
    result
}
