//! One thread's way from segments to finished packs: copies run during its I/O calls.

use std::collections::VecDeque;

use super::copy::Copier;
use super::copy::cufile::CuFileQueue;
use super::copy::driver::DriverCopier;
use super::copy::path::CopyPath;
use super::pack::Pack;
use super::pack_io::PackIo;
use super::paired_write;
use super::segment::{Segment, SegmentOwner};
use super::transfer::Transfer;
use crate::error::Result;
use crate::storage::Direction;

impl Transfer {
    /// Does one thread's share of the tasks, each of which is a run of segments.
    ///
    /// # Safety
    /// The segments' memory is as they say, and is lent to this call.
    pub unsafe fn move_segments(
        &self,
        items: &dyn SegmentOwner,
        tasks: impl Iterator<Item = impl Iterator<Item = Segment>>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.copy_path {
                CopyPath::Driver(pool) => Pipeline::run(self, items, &DriverCopier(pool), tasks),
                CopyPath::StreamKernel(copier) => Pipeline::run(self, items, copier, tasks),
            }
        }
    }
}

struct Load<C: Copier> {
    buffer: C::Buffer,
    pack: Pack,
}

struct Pipeline<'a, C: Copier> {
    transfer: &'a Transfer,
    items: &'a dyn SegmentOwner,
    copier: &'a C,
    filling: Option<Load<C>>,
    /// A pack that is read, but whose copy waits until half of the next has pushed it out of this
    /// core's cache. See [`super::cache`].
    held_back: Option<Load<C>>,
    /// In the order of the segments, which appends rely on. One without device_segments has no copy.
    copying: VecDeque<(Load<C>, Option<C::PendingCopy>)>,
}

impl<'a, C: Copier> Pipeline<'a, C> {
    /// # Safety
    /// The segments' memory is as they say, and is lent to this call.
    unsafe fn run(
        transfer: &'a Transfer,
        items: &'a dyn SegmentOwner,
        copier: &'a C,
        tasks: impl Iterator<Item = impl Iterator<Item = Segment>>,
    ) {
        let copying = VecDeque::new();
        let mut pipeline =
            Self { transfer, items, copier, filling: None, held_back: None, copying };
        let mut cufile = CuFileQueue::new(transfer, items);
        for task in tasks {
            for segment in task {
                let may_use_cufile =
                    C::CALLS_CUDA && segment.context.is_some() && pipeline.wants(&segment);
                match may_use_cufile.then(|| items.cufile(&segment)).flatten() {
                    // SAFETY: the caller's promise.
                    Some(handle) => unsafe { cufile.add(handle, segment) },
                    None => pipeline.add(segment),
                }
            }
            pipeline.dispatch();
            cufile.flush();
        }
        pipeline.drain();
    }

    fn wants(&self, segment: &Segment) -> bool {
        segment.position < self.items.limit(segment.item)
    }

    fn add(&mut self, mut segment: Segment) {
        while self.wants(&segment) {
            if self.filling.is_none() {
                match self.free_buffer() {
                    Ok(buffer) => {
                        let pack = Pack::new(self.copier.range(&buffer));
                        self.filling = Some(Load { buffer, pack });
                    }
                    Err(error) => return self.items.give_up(segment, Some(error)),
                }
            }
            let pack = &mut self.filling.as_mut().expect("there is one by now").pack;
            let Some(rest) = pack.add(self.transfer, segment, C::CALLS_CUDA) else { return };
            assert!(!pack.segments.is_empty(), "an empty pack takes something");
            segment = rest;
            self.dispatch();
        }
        self.items.give_up(segment, None);
    }

    fn free_buffer(&mut self) -> Result<C::Buffer> {
        if self.copier.is_contended() {
            self.drain();
        }
        // Two are enough for a copy to overlap an I/O call. More would crowd the shared cache.
        let may_grow = self.copying.len() + usize::from(self.held_back.is_some()) < 2;
        match may_grow.then(|| self.copier.try_take()).flatten() {
            Some(buffer) => Ok(buffer),
            None => self.finish_oldest().map_or_else(|| self.copier.take(), Ok),
        }
    }

    /// Starts the pack that is being filled.
    fn dispatch(&mut self) {
        let Some(mut load) = self.filling.take() else { return };
        let (transfer, items) = (self.transfer, self.items);
        load.pack.close(transfer);
        if transfer.direction == Direction::Read {
            let is_single = load.pack.is_single && load.pack.context.is_some();
            if !is_single {
                self.release_held_back();
            }
            let splits = self.held_back.is_some();
            let mut release = || self.release_held_back();
            let halfway = splits.then_some(&mut release as &mut dyn FnMut());
            // SAFETY: the promise made to `run`, and the buffer is ours.
            unsafe { PackIo { transfer, items, pack: &mut load.pack, halfway }.run() };
            self.release_held_back();
            if is_single && transfer.is_long {
                return self.held_back = Some(load);
            }
        }
        self.send(load);
        // The buffer would otherwise lie idle for as long as the next request to a server takes.
        if transfer.retry.is_some() && transfer.direction == Direction::Read {
            self.drain();
        }
    }

    fn release_held_back(&mut self) {
        if let Some(load) = self.held_back.take() {
            self.send(load);
        }
    }

    fn send(&mut self, mut load: Load<C>) {
        let mut copy = None;
        if load.pack.device_segments().next().is_some() {
            // SAFETY: the promise made to `run`. The copy is waited for, at the latest by `drop`.
            let sent = unsafe { self.copier.send(self.transfer, &mut load.buffer, &load.pack) };
            copy = sent.inspect_err(|error| load.pack.fail_device_segments(self.items, error)).ok();
        }
        let has_nothing_to_wait_for = copy.is_none() && self.copying.is_empty();
        self.copying.push_back((load, copy));
        if has_nothing_to_wait_for {
            self.finish_oldest();
        }
    }

    /// Waits for the oldest copy, does what comes after it, and returns its buffer. After `None`,
    /// this thread holds no buffer.
    fn finish_oldest(&mut self) -> Option<C::Buffer> {
        if self.copying.is_empty() {
            self.release_held_back();
        }
        let (Load { buffer, mut pack }, copy) = self.copying.pop_front()?;
        let (transfer, items) = (self.transfer, self.items);
        let arrive = |buffer: &C::Buffer, pack: &mut Pack, copy: Option<C::PendingCopy>| {
            if let Some(Err(error)) = copy.map(|copy| {
                self.copier.wait(buffer, copy).and_then(|()| pack.check_conversion(transfer))
            }) {
                pack.fail_device_segments(items, &error);
            }
        };
        arrive(&buffer, &mut pack, copy);
        if transfer.direction == Direction::Write {
            if let Some((next, copy)) = self
                .copying
                .front_mut()
                .filter(|(next, _)| paired_write::is_pair(&pack, &next.pack))
            {
                arrive(&next.buffer, &mut next.pack, copy.take());
                // SAFETY: both buffers are ours, and both copies have ended.
                unsafe { paired_write::write(transfer, items, [&mut pack, &mut next.pack]) };
            }
            // SAFETY: the promise made to `run`. The buffer is ours, and its copy has ended.
            unsafe { PackIo { transfer, items, pack: &mut pack, halfway: None }.run() };
        }
        let (moved, on_device) = (pack.good.iter().sum::<usize>(), pack.device_bytes());
        transfer.flow().bounce.bytes.add(on_device);
        transfer.flow().host.bytes.add(moved - on_device);
        items.settle(&pack.segments, moved);
        Some(buffer)
    }

    fn drain(&mut self) {
        self.release_held_back();
        while self.finish_oldest().is_some() {}
    }
}

impl<C: Copier> Drop for Pipeline<'_, C> {
    /// Even a panic must not leave a copy running.
    fn drop(&mut self) {
        for (load, copy) in self.copying.drain(..) {
            let _ = copy.map(|copy| self.copier.wait(&load.buffer, copy));
        }
    }
}
