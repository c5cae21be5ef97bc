//! One thread's way from strips to finished packs: copies run during its I/O calls.

use std::collections::VecDeque;

use super::carrier::Carrier;
use super::cufile::CuFileQueue;
use super::exchange::Exchange;
use super::pack::Pack;
use super::{Items, Strip, Transfer, pair};
use crate::error::Result;
use crate::storage::Direction;

struct Load<C: Carrier> {
    buffer: C::Buffer,
    pack: Pack,
}

pub struct Pipeline<'a, C: Carrier> {
    transfer: &'a Transfer,
    items: &'a dyn Items,
    carrier: &'a C,
    filling: Option<Load<C>>,
    /// A pack that is read, but whose copy waits until half of the next has pushed it out of this
    /// core's cache. See [`super::cache`].
    held_back: Option<Load<C>>,
    /// In the order of the strips, which appends rely on. One without cargo has no trip.
    travelling: VecDeque<(Load<C>, Option<C::Trip>)>,
}

impl<'a, C: Carrier> Pipeline<'a, C> {
    /// # Safety
    /// The strips' memory is as they say, and is lent to this call.
    pub unsafe fn run(
        transfer: &'a Transfer,
        items: &'a dyn Items,
        carrier: &'a C,
        tasks: impl Iterator<Item = impl Iterator<Item = Strip>>,
    ) {
        let travelling = VecDeque::new();
        let mut pipeline =
            Self { transfer, items, carrier, filling: None, held_back: None, travelling };
        let mut cufile = CuFileQueue::new(transfer, items);
        for task in tasks {
            for strip in task {
                let may_use_cufile =
                    C::CALLS_CUDA && strip.context.is_some() && pipeline.wants(&strip);
                match may_use_cufile.then(|| items.cufile(&strip)).flatten() {
                    // SAFETY: the caller's promise.
                    Some(handle) => unsafe { cufile.add(handle, strip) },
                    None => pipeline.add(strip),
                }
            }
            pipeline.dispatch();
            cufile.flush();
        }
        pipeline.drain();
    }

    fn wants(&self, strip: &Strip) -> bool {
        strip.position < self.items.limit(strip.item)
    }

    fn add(&mut self, mut strip: Strip) {
        while self.wants(&strip) {
            if self.filling.is_none() {
                match self.free_buffer() {
                    Ok(buffer) => {
                        let pack = Pack::new(self.carrier.range(&buffer));
                        self.filling = Some(Load { buffer, pack });
                    }
                    Err(error) => return self.items.give_up(strip, Some(error)),
                }
            }
            let pack = &mut self.filling.as_mut().expect("there is one by now").pack;
            let Some(rest) = pack.add(self.transfer, strip, C::CALLS_CUDA) else { return };
            assert!(!pack.strips.is_empty(), "an empty pack takes something");
            strip = rest;
            self.dispatch();
        }
        self.items.give_up(strip, None);
    }

    fn free_buffer(&mut self) -> Result<C::Buffer> {
        if self.carrier.is_contended() {
            self.drain();
        }
        // Two are enough for a copy to overlap an I/O call. More would crowd the shared cache.
        let may_grow = self.travelling.len() + usize::from(self.held_back.is_some()) < 2;
        match may_grow.then(|| self.carrier.try_take()).flatten() {
            Some(buffer) => Ok(buffer),
            None => self.finish_oldest().map_or_else(|| self.carrier.take(), Ok),
        }
    }

    /// Starts the pack that is being filled.
    fn dispatch(&mut self) {
        let Some(mut load) = self.filling.take() else { return };
        let (transfer, items) = (self.transfer, self.items);
        load.pack.close(transfer);
        if transfer.direction == Direction::Read {
            let is_bare = load.pack.is_bare && load.pack.context.is_some();
            if !is_bare {
                self.release_held_back();
            }
            let splits = self.held_back.is_some();
            let mut release = || self.release_held_back();
            let halfway = splits.then_some(&mut release as &mut dyn FnMut());
            // SAFETY: the promise made to `run`, and the buffer is ours.
            unsafe { Exchange { transfer, items, pack: &mut load.pack, halfway }.run() };
            self.release_held_back();
            if is_bare && transfer.is_long {
                return self.held_back = Some(load);
            }
        }
        self.send(load);
        // The buffer would otherwise lie idle for as long as the next request to a server takes.
        if transfer.terms.is_some() && transfer.direction == Direction::Read {
            self.drain();
        }
    }

    fn release_held_back(&mut self) {
        if let Some(load) = self.held_back.take() {
            self.send(load);
        }
    }

    fn send(&mut self, mut load: Load<C>) {
        let mut trip = None;
        if load.pack.cargo().next().is_some() {
            // SAFETY: the promise made to `run`. The trip is waited for, at the latest by `drop`.
            let sent = unsafe { self.carrier.send(self.transfer, &mut load.buffer, &load.pack) };
            trip = sent.inspect_err(|error| load.pack.fail_cargo(self.items, error)).ok();
        }
        let has_nothing_to_wait_for = trip.is_none() && self.travelling.is_empty();
        self.travelling.push_back((load, trip));
        if has_nothing_to_wait_for {
            self.finish_oldest();
        }
    }

    /// Waits for the oldest trip, does what comes after it, and returns its buffer. After `None`,
    /// this thread holds no buffer.
    fn finish_oldest(&mut self) -> Option<C::Buffer> {
        if self.travelling.is_empty() {
            self.release_held_back();
        }
        let (Load { buffer, mut pack }, trip) = self.travelling.pop_front()?;
        let (transfer, items) = (self.transfer, self.items);
        let arrive = |buffer: &C::Buffer, pack: &mut Pack, trip: Option<C::Trip>| {
            if let Some(Err(error)) = trip.map(|trip| {
                self.carrier.wait(buffer, trip).and_then(|()| pack.check_conversion(transfer))
            }) {
                pack.fail_cargo(items, &error);
            }
        };
        arrive(&buffer, &mut pack, trip);
        if transfer.direction == Direction::Write {
            if let Some((next, trip)) =
                self.travelling.front_mut().filter(|(next, _)| pair::is_pair(&pack, &next.pack))
            {
                arrive(&next.buffer, &mut next.pack, trip.take());
                // SAFETY: both buffers are ours, and both trips have ended.
                unsafe { pair::write(transfer, items, [&mut pack, &mut next.pack]) };
            }
            // SAFETY: the promise made to `run`. The buffer is ours, and its trip has ended.
            unsafe { Exchange { transfer, items, pack: &mut pack, halfway: None }.run() };
        }
        let (moved, on_device) = (pack.good.iter().sum::<usize>(), pack.cargo_bytes());
        transfer.flow().bounce.bytes.add(on_device);
        transfer.flow().host.bytes.add(moved - on_device);
        items.settle(&pack.strips, moved);
        Some(buffer)
    }

    fn drain(&mut self) {
        self.release_held_back();
        while self.finish_oldest().is_some() {}
    }
}

impl<C: Carrier> Drop for Pipeline<'_, C> {
    /// Even a panic must not leave a copy running.
    fn drop(&mut self) {
        for (load, trip) in self.travelling.drain(..) {
            let _ = trip.map(|trip| self.carrier.wait(&load.buffer, trip));
        }
    }
}
