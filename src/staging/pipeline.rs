//! One thread's pipeline, which packs segments into bounce buffers and overlaps copies with I/O.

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
    /// Each segment's memory is of the kind that it says, valid, and otherwise unused meanwhile.
    pub unsafe fn move_segments(
        &self,
        owner: &dyn SegmentOwner,
        tasks: impl Iterator<Item = impl Iterator<Item = Segment>>,
    ) {
        // SAFETY: the caller keeps the memory valid.
        unsafe {
            match &self.copy_path {
                CopyPath::Driver(pool) => Pipeline::run(self, owner, &DriverCopier(pool), tasks),
                CopyPath::StreamKernel(copier) | CopyPath::Steps(_, copier) => {
                    Pipeline::run(self, owner, copier, tasks)
                }
            }
        }
    }
}

/// A bounce buffer, and the pack that lies in it.
struct PackedBuffer<C: Copier> {
    buffer: C::Buffer,
    pack: Pack,
}

struct Pipeline<'a, C: Copier> {
    transfer: &'a Transfer,
    owner: &'a dyn SegmentOwner,
    copier: &'a C,
    filling: Option<PackedBuffer<C>>,
    /// A pack that is read, but whose copy waits until half of the next has pushed it out of this
    /// core's cache. The reason is in `fast/cache.rs`.
    held_back: Option<PackedBuffer<C>>,
    /// In the order of the segments, which appends rely on. A pack for the host has no copy.
    copying: VecDeque<(PackedBuffer<C>, Option<C::PendingCopy>)>,
}

impl<'a, C: Copier> Pipeline<'a, C> {
    /// Moves the tasks' segments, through cuFile or in packs.
    ///
    /// # Safety
    /// As for [`Transfer::move_segments`].
    unsafe fn run(
        transfer: &'a Transfer,
        owner: &'a dyn SegmentOwner,
        copier: &'a C,
        tasks: impl Iterator<Item = impl Iterator<Item = Segment>>,
    ) {
        let copying = VecDeque::new();
        let mut pipeline =
            Self { transfer, owner, copier, filling: None, held_back: None, copying };
        let mut cufile = CuFileQueue::new(transfer, owner);
        for task in tasks {
            for segment in task {
                let may_use_cufile =
                    C::CALLS_CUDA && segment.context.is_some() && pipeline.wants(&segment);
                match may_use_cufile.then(|| owner.cufile(&segment)).flatten() {
                    // SAFETY: the caller keeps the memory valid.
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
        segment.position < self.owner.limit(segment.item)
    }

    fn add(&mut self, mut segment: Segment) {
        while self.wants(&segment) {
            if self.filling.is_none() {
                match self.free_buffer() {
                    Ok(buffer) => {
                        let pack = Pack::new(self.copier.range(&buffer));
                        self.filling = Some(PackedBuffer { buffer, pack });
                    }
                    Err(error) => return self.owner.skip_segment(segment, Some(error)),
                }
            }
            let pack = &mut self.filling.as_mut().expect("there is one by now").pack;
            let Some(rest) = pack.add(self.transfer, segment, C::CALLS_CUDA) else { return };
            assert!(!pack.segments.is_empty(), "an empty pack takes something");
            segment = rest;
            self.dispatch();
        }
        self.owner.skip_segment(segment, None);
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

    /// Starts the pack that is being filled. A read does its I/O now, and a write after its copy.
    fn dispatch(&mut self) {
        let Some(mut packed) = self.filling.take() else { return };
        let (transfer, owner) = (self.transfer, self.owner);
        packed.pack.close(transfer);
        if transfer.direction == Direction::Read {
            let has_one_segment = packed.pack.has_one_segment && packed.pack.context.is_some();
            if !has_one_segment {
                self.release_held_back();
            }
            let splits = self.held_back.is_some();
            let mut release = || self.release_held_back();
            let halfway = splits.then_some(&mut release as &mut dyn FnMut());
            // SAFETY: the segments' memory is valid, and the buffer is ours.
            unsafe { PackIo { transfer, owner, pack: &mut packed.pack, halfway }.run() };
            self.release_held_back();
            if has_one_segment && transfer.is_long {
                return self.held_back = Some(packed);
            }
        }
        self.send(packed);
        // The buffer would otherwise lie idle for as long as the next request to a server takes.
        if transfer.retry.is_some() && transfer.direction == Direction::Read {
            self.drain();
        }
    }

    fn release_held_back(&mut self) {
        if let Some(packed) = self.held_back.take() {
            self.send(packed);
        }
    }

    fn send(&mut self, mut packed: PackedBuffer<C>) {
        let mut copy = None;
        if packed.pack.device_segments().next().is_some() {
            // SAFETY: the memory is valid, and the copy is waited for, at the latest by `drop`.
            let sent = unsafe { self.copier.send(self.transfer, &mut packed.buffer, &packed.pack) };
            copy =
                sent.inspect_err(|error| packed.pack.fail_device_segments(self.owner, error)).ok();
        }
        let has_nothing_to_wait_for = copy.is_none() && self.copying.is_empty();
        self.copying.push_back((packed, copy));
        if has_nothing_to_wait_for {
            self.finish_oldest();
        }
    }

    /// Waits for the oldest copy, does a write's I/O, settles the pack, and returns its buffer.
    /// After `None`, this thread holds no buffer.
    fn finish_oldest(&mut self) -> Option<C::Buffer> {
        if self.copying.is_empty() {
            self.release_held_back();
        }
        let (PackedBuffer { buffer, mut pack }, copy) = self.copying.pop_front()?;
        let (transfer, owner) = (self.transfer, self.owner);
        let wait_for = |pack: &mut Pack, copy: Option<C::PendingCopy>| {
            let Some(copy) = copy else { return };
            let ended = self
                .copier
                .wait(transfer, pack, copy)
                .and_then(|()| pack.check_conversion(transfer));
            ended.unwrap_or_else(|error| pack.fail_device_segments(owner, &error));
        };
        wait_for(&mut pack, copy);
        if transfer.direction == Direction::Write {
            let next = self.copying.front_mut();
            if let Some((next, copy)) = next.filter(|it| paired_write::is_pair(&pack, &it.0.pack)) {
                wait_for(&mut next.pack, copy.take());
                // SAFETY: both buffers are ours, and both copies have ended.
                unsafe { paired_write::write(transfer, owner, [&mut pack, &mut next.pack]) };
            }
            // SAFETY: the segments' memory is valid, the buffer is ours, and its copy has ended.
            unsafe { PackIo { transfer, owner, pack: &mut pack, halfway: None }.run() };
        }
        let moved = pack.valid.iter().sum::<usize>();
        let on_device =
            if transfer.copy_path.steps().is_some() { moved } else { pack.device_bytes() };
        transfer.direction_stats().bounce.bytes.add(on_device);
        transfer.direction_stats().host.bytes.add(moved - on_device);
        owner.finish_segments(&pack.segments, moved);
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
        for (packed, copy) in self.copying.drain(..) {
            let _ = copy.map(|copy| self.copier.wait(self.transfer, &packed.pack, copy));
        }
    }
}
