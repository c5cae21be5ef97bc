//! Copies between any two kinds of memory.

use crate::compute::stream::{StreamHandle, wait_for_default_streams};
use crate::cuda::{Location, MemoryKind, UserStream};
use crate::error::{Error, Result};
use crate::profile;
use crate::stats::Stats;

/// Copies `size` bytes. Without a stream, follows the default streams' earlier work, and waits.
///
/// # Safety
/// Both ranges are valid until the copy is done.
pub unsafe fn copy(
    to: usize,
    from: usize,
    size: usize,
    stream: Option<StreamHandle>,
    stats: &Stats,
) -> Result<()> {
    let describe = || format!("copy {size} bytes");
    let run = || {
        if size > isize::MAX as usize || to.max(from).checked_add(size).is_none() {
            return Err(Error::invalid("no memory is that large"));
        }
        let (target, source) = (Location::of(to, size)?, Location::of(from, size)?);
        if to.abs_diff(from) < size {
            return Err(Error::invalid("the two ranges overlap"));
        }
        let copy = MemoryCopy { to, from, size, target, source };
        // SAFETY: the caller's promise.
        unsafe { stream.map_or_else(|| copy.run_blocking(), |stream| copy.run_on(stream)) }?;
        match (source.kind.is_on_device(), target.kind.is_on_device()) {
            (false, true) => stats.memory.to_device.add(size),
            (true, false) => stats.memory.from_device.add(size),
            (true, true) => stats.memory.on_device.add(size),
            (false, false) => stats.memory.on_host.add(size),
        }
        Ok(())
    };
    profile::in_range(describe, run).map_err(|error| error.during(describe()))
}

struct MemoryCopy {
    to: usize,
    from: usize,
    size: usize,
    target: Location,
    source: Location,
}

impl MemoryCopy {
    unsafe fn run_blocking(&self) -> Result<()> {
        wait_for_default_streams([self.target.context, self.source.context])?;
        let Some(context) = self.target.owner().or(self.source.owner()) else {
            // SAFETY: the promise made to `copy`, and both are host memory.
            unsafe { self.copy_on_host() };
            return Ok(());
        };
        // SAFETY: the promise made to `copy`.
        StreamHandle::LEGACY.enter(context, |stream| unsafe { self.copy_and_wait(stream) })
    }

    unsafe fn run_on(&self, stream: StreamHandle) -> Result<()> {
        let is_pageable = [self.target, self.source].map(|end| end.kind == MemoryKind::Pageable);
        if is_pageable == [true; 2] && stream.context_in_use()?.is_none() {
            // SAFETY: the promise made to `copy`, and the stream can have no earlier work.
            unsafe { self.copy_on_host() };
            return Ok(());
        }
        // SAFETY: the promise made to `copy`.
        stream.enter(stream.context_for([self.to, self.from])?, |stream| unsafe {
            match is_pageable.contains(&true) && !stream.is_captured() {
                // The driver reads pageable memory in the call, so wait for earlier work first.
                true => stream.synchronize().and_then(|()| self.copy_and_wait(stream)),
                false => stream.copy(self.to, self.from, self.size),
            }
        })
    }

    unsafe fn copy_and_wait(&self, stream: &UserStream) -> Result<()> {
        // SAFETY: the promise made to `copy`.
        unsafe { stream.copy(self.to, self.from, self.size) }?;
        stream.synchronize()
    }

    unsafe fn copy_on_host(&self) {
        // SAFETY: the caller's promise, and `copy` has refused an overlap.
        unsafe {
            std::ptr::copy_nonoverlapping(self.from as *const u8, self.to as *mut u8, self.size)
        }
    }
}
