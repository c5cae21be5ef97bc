//! Every kind of request on a file, with cancels, closes and forks.

use std::os::unix::fs::FileExt;

use fastrand::Rng;

use super::{THREADS, operations, seeded, shuffle_settings};
use crate::support::*;

const REGION_COUNT: usize = 3;
const REGION: usize = 600 * KIB + 1;

/// A part of the file that has at most one request in flight, with the bytes that it must hold.
struct Region {
    start: usize,
    model: Vec<u8>,
    buffers: [Buffer; 3],
    pending: Option<Pending>,
}

struct Pending {
    future: Future,
    direction: Direction,
    buffer: Buffer,
    before: Vec<u8>,
    /// Each run's offset in the buffer and in the region, and its size.
    runs: Vec<[usize; 3]>,
    was_cancelled: bool,
}

impl Region {
    fn in_file(&self, at: usize, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        let file = std::fs::File::open("data").unwrap();
        file.read_exact_at(&mut bytes, (self.start + at) as u64).unwrap();
        bytes
    }

    fn start(&mut self, random: &mut Rng, file: File, stream: usize, noise: &[u8]) {
        let longest = [64, 64, 5000, 5000, 5000, 40_000, 40_000, REGION / 2][random.usize(..8)];
        let longest = if random.u8(..50) == 0 { REGION } else { longest };
        let (rows, form) = (random.usize(1..=8), random.u8(..4));
        let rows = if form < 2 { 1 } else { rows };
        let pitch = random.usize(1..=longest / rows);
        let size = random.usize(pitch.div_ceil(2)..=pitch);
        let at = random.usize(..=REGION - rows * pitch);
        let runs: Vec<_> =
            (0..rows).map(|row| [row * pitch, at + (rows - 1 - row) * size, size]).collect();

        let buffer = self.buffers[random.usize(..3)]
            .part(random.usize(..=REGION - rows * pitch), rows * pitch);
        let before = noise[random.usize(..REGION)..][..buffer.size].to_vec();
        buffer.fill(&before);
        let direction = if random.bool() { Read } else { Write };
        let is_on_stream = buffer.memory != Memory::Pageable && random.u8(..5) == 0;
        let options = match direction == Write && random.u8(..4) == 0 {
            true => as_snapshot(is_on_stream.then_some(stream)),
            false if is_on_stream => on_stream(stream),
            false => io_options(),
        };
        let item = |&[in_buffer, at, size]: &[usize; 3]| {
            (file, buffer.part(in_buffer, size), self.start + at)
        };
        let (_, first, offset) = item(&runs[0]);
        let future = match form {
            0 if direction == Read => {
                assert_eq!(file.read(first, offset), Ok(size));
                return assert_same(&first.bytes(), &self.model[at..][..size]);
            }
            0 => {
                assert_eq!(file.write(first, offset), Ok(size));
                return self.model[at..][..size].copy_from_slice(&before[..size]);
            }
            1 => file.start(direction, first, offset, &options),
            2 => batch_with(direction, &Vec::from_iter(runs.iter().map(item)), &options),
            _ => file.strided(
                direction,
                first,
                offset,
                &[(rows, pitch as isize, -(size as isize))],
                &options,
            ),
        };
        let (future, was_cancelled) = (future.unwrap(), random.u8(..12) == 0);
        if was_cancelled {
            future.cancel();
        }
        self.pending = Some(Pending { future, direction, buffer, before, runs, was_cancelled });
    }

    fn finish_and_check(&mut self) {
        let Some(Pending { future, direction, buffer, before, runs, was_cancelled }) =
            self.pending.take()
        else {
            return;
        };
        let is_whole = match future.finish() {
            Err(failure) if was_cancelled && failure.status == KVIKIO_ERROR_CANCELLED => false,
            done => {
                done.map(|done| assert_eq!(done, runs.len() * runs[0][2])).map(|()| true).unwrap()
            }
        };
        let assert_outcome = |found: &[u8], old: &[u8], new: &[u8]| match is_whole {
            true => assert_same(found, new),
            false => assert!((0..found.len()).all(|at| [old[at], new[at]].contains(&found[at]))),
        };
        let mut expected = before.clone();
        for [in_buffer, at, size] in runs {
            if direction == Read {
                expected[in_buffer..][..size].copy_from_slice(&self.model[at..][..size]);
                continue;
            }
            let found = self.in_file(at, size);
            assert_outcome(&found, &self.model[at..][..size], &before[in_buffer..][..size]);
            self.model[at..][..size].copy_from_slice(&found);
        }
        assert_outcome(&buffer.bytes(), &before, &expected);
    }
}

/// Closes a file. Only a cancelled write that no wait has reported yet may fail the close.
fn close(file: File) {
    assert!(file.close().err().is_none_or(|failure| failure.status == KVIKIO_ERROR_CANCELLED));
}

fn soak(thread: usize, context: Context, shared: File, first_bytes: &[u8]) {
    cuda::use_device(0);
    let mut random = seeded(thread);
    let (stream, noise) = (cuda::new_stream(false), random_bytes(2 * REGION, random.u64(..)));
    let mut regions: [_; REGION_COUNT] = std::array::from_fn(|region| {
        let start = (region * THREADS + thread) * REGION;
        let buffers = [Memory::Pageable, Memory::Pinned, Memory::Device]
            .map(|memory| Buffer::new(memory, REGION));
        Region { start, model: first_bytes[start..][..REGION].to_vec(), buffers, pending: None }
    });
    let mut own = context.open("data", "r+");
    for _ in 0..operations(1) {
        let region = &mut regions[random.usize(..REGION_COUNT)];
        region.finish_and_check();
        match random.u16(..1000) {
            0..2 => in_forked_child(|| {
                let buffer = Buffer::pageable(REGION);
                assert_eq!(shared.read(buffer, region.start), Ok(REGION));
                assert_same(&buffer.bytes(), &region.model);
            }),
            2..6 => shuffle_settings(context, &mut random),
            6..8 => context.trim(),
            8..30 => close(std::mem::replace(&mut own, context.open("data", "r+"))),
            number => {
                region.start(&mut random, [own, shared][usize::from(number % 2)], stream, &noise)
            }
        }
    }
    close(own);
    for region in &mut regions {
        region.finish_and_check();
        assert_same(&region.in_file(0, REGION), &region.model);
    }
}

#[test]
fn every_byte_matches_the_model_under_mixed_load() {
    any_driver().run(|| {
        let bytes = random_file("data", THREADS * REGION_COUNT * REGION);
        let context = Context::create().unwrap();
        let (shared, bytes) = (context.open("data", "r+"), &bytes);
        std::thread::scope(|scope| {
            (0..THREADS)
                .for_each(|thread| drop(scope.spawn(move || soak(thread, context, shared, bytes))));
        });
        shared.close().unwrap();
        assert_eq!(context.counter("queue.depth"), 0);
        context.free();
        eventually(|| worker_threads().len() <= PERMANENT_THREADS && descriptors_of("data") == 0);
    });
}
