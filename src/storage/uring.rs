//! Many direct reads at once, through io_uring.
//!
//! Buffered reads do not use a ring: announcing them with `posix_fadvise` measures faster.

use std::io::ErrorKind;
use std::os::fd::RawFd;
use std::sync::Mutex;

use io_uring::{IoUring, opcode, types};

use super::Piece;
use crate::process::PerProcess;
use crate::sync::lock;

const DEPTH: usize = 128;

/// The rings that are not in use. A thread-local would take the dynamic loader's lock to register
/// its destructor, and the lock's holder may be waiting for the stream that this thread serves.
static IDLE_RINGS: PerProcess<Mutex<Vec<IoUring>>> = PerProcess::new();

/// Reads the pieces from `fd`, and returns each one's byte count, which is 0 after any failure.
///
/// # Safety
/// The pieces' memory is lent to this call.
pub(crate) unsafe fn read_all(fd: RawFd, pieces: &[Piece]) -> Vec<usize> {
    let mut counts = vec![0; pieces.len()];
    let idle = IDLE_RINGS.get_or_init(Mutex::default);
    let kept = lock(idle).pop();
    let refused = |error: &_| log::debug!("io_uring is not available: {error}");
    let mut ring = kept.or_else(|| IoUring::new(DEPTH as u32).inspect_err(refused).ok());
    for (pieces, counts) in pieces.chunks(DEPTH).zip(counts.chunks_mut(DEPTH)) {
        // SAFETY: the caller lends the pieces' memory to this call.
        ring.take_if(|ring| !unsafe { read_some(ring, fd, pieces, counts) });
    }
    lock(idle).extend(ring);
    counts
}

/// Reads up to `DEPTH` pieces, and returns false if the ring is broken. No read stays in flight.
unsafe fn read_some(ring: &mut IoUring, fd: RawFd, pieces: &[Piece], counts: &mut [usize]) -> bool {
    for (index, piece) in pieces.iter().enumerate() {
        let read = opcode::Read::new(types::Fd(fd), piece.address as _, piece.size as u32);
        let entry = read.offset(piece.offset).build().user_data(index as u64);
        // SAFETY: the memory is lent to the caller, and the read is waited for.
        unsafe { ring.submission().push(&entry) }.expect("the ring was empty");
    }
    let (mut missing, mut is_usable) = (pieces.len(), true);
    // Reads that a broken ring has not submitted never start, so they are not waited for.
    while missing > if is_usable { 0 } else { ring.submission().len() } {
        if is_usable {
            let failure = ring.submit_and_wait(missing).err();
            is_usable = failure.is_none_or(|error| error.kind() == ErrorKind::Interrupted);
        } else {
            std::thread::yield_now();
        }
        for event in ring.completion() {
            counts[event.user_data() as usize] = event.result().try_into().unwrap_or(0);
            missing -= 1;
        }
    }
    is_usable
}
