//! Requests on a stream that need no kernel: device memory that goes in steps, or host memory.

use crate::support::cuda::{keep_busy, new_stream, synchronize};
use crate::support::full_gpu::GpuFiller;
use crate::support::*;

/// Its rings have two slots of 128 KiB.
fn with_small_rings(machine: Machine) -> Machine {
    machine.with("KVIKIO_PINNED_BUDGET", "1M")
}

/// Does what another process might. The library's own call would wait for the file's requests.
fn shorten(path: &str, size: u64) {
    std::fs::File::options().write(true).open(path).unwrap().set_len(size).unwrap();
}

#[test]
fn any_range_gives_exactly_the_right_bytes_in_both_directions() {
    for (budget, direct) in [("64K", "off"), ("1M", "on"), ("128M", "on")] {
        let machine = any_driver().with("KVIKIO_PINNED_BUDGET", budget);
        machine.with("KVIKIO_AUTO_DIRECT_IO_READ", direct).run(|| {
            let (stream, mut random) = (prepared_stream(), fastrand::Rng::with_seed(1));
            let (mut in_file, mut in_memory) =
                (random_file("data", 3 * MIB), random_bytes(3 * MIB, 2));
            let (file, buffer) =
                (open("data", "r+"), Buffer::with_bytes(Memory::Device, &in_memory));
            for _ in 0..40 {
                let bits = random.u32(0..22);
                let size = random.usize(1..=1 << bits);
                let [offset, start] = [(); 2].map(|()| random.usize(..=3 * MIB - size));
                let (stored, held) =
                    (&mut in_file[offset..][..size], &mut in_memory[start..][..size]);
                let direction = if random.bool() { Read } else { Write };
                if direction == Read {
                    held.copy_from_slice(stored)
                } else {
                    stored.copy_from_slice(held)
                }
                file.start(direction, buffer.part(start, size), offset, &on_stream(stream))
                    .unwrap()
                    .detach();
            }
            synchronize(stream);
            assert_same(&buffer.bytes(), &in_memory);
            assert_eq!(file.close(), Ok(()));
            assert_file("data", &in_file);
        });
    }
}

#[test]
fn the_first_requests_need_no_kernel_and_do_not_wait_for_one() {
    any_driver().run(|| {
        let (bytes, buffer, pinned) = (
            random_file("data", 5 * MIB),
            Buffer::device(5 * MIB),
            Buffer::new(Memory::Pinned, 5 * MIB),
        );
        let stream = new_stream(false);
        GpuFiller::new().during(|| {
            let futures = [
                open("data", "r").start(Read, buffer, 0, &on_stream(stream)),
                open("copy", "w").start(Write, buffer, 0, &on_stream(stream)),
                path_batch_with("r", &[("copy", pinned, 0)], std::ptr::null(), &on_stream(stream)),
            ];
            synchronize(stream);
            assert_eq!(futures.map(|it| it.unwrap().wait_for(0).unwrap()), [5 * MIB; 3]);
        });
        assert_same(&pinned.bytes(), &bytes);
    });
}

#[test]
fn a_read_that_stops_leaves_the_rest_of_its_buffer_as_it_was() {
    with_small_rings(any_driver()).run(|| {
        let (stream, old) = (prepared_stream(), random_bytes(2 * MIB, 2));
        for stop in ["cancel", "truncate", "fail"] {
            let (bytes, buffer) =
                (random_file("data", 2 * MIB), Buffer::with_bytes(Memory::Device, &old));
            let (file, busy) = (open("data", "r+"), keep_busy(stream));
            let read = file.start(Read, buffer, 0, &on_stream(stream)).unwrap();
            match stop {
                "cancel" => read.cancel(),
                "truncate" => shorten("data", 300_001),
                _ => fault::once("pread", 5, libc::EIO),
            }
            pause();
            // Its copies are still to come.
            assert!(read.is_pending());
            drop(busy);
            synchronize(stream);
            let done = match stop {
                "cancel" => fails(read.finish(), KVIKIO_ERROR_CANCELLED, &[]).done,
                "truncate" => read.finish().inspect(|&done| assert_eq!(done, 300_001)).unwrap(),
                _ => fails(read.finish(), KVIKIO_ERROR_IO, &["Input/output error"]).done,
            };
            assert!(done < MIB + 512 * KIB);
            let mut found = buffer.bytes();
            // Other threads may have read on before a failure.
            for at in (done..done + 256 * KIB).filter(|_| stop == "fail") {
                found[at] = if found[at] == bytes[at] { old[at] } else { found[at] };
            }
            assert_same(&found, &[&bytes[..done], &old[done..]].concat());
        }
    });
}

#[test]
fn a_stalled_driver_does_not_keep_a_stopped_read_from_ending() {
    with_small_rings(double()).run(|| {
        let (stream, bytes) = (prepared_stream(), random_file("data", MIB));
        let (file, buffer) = (open("data", "r+"), Buffer::with_bytes(Memory::Device, &[7; MIB]));
        let busy = keep_busy(stream);
        let read = file.start(Read, buffer, 0, &on_stream(stream)).unwrap();
        shorten("data", 1000);
        let driver = fault::hold("driver", 0);
        drop(busy);
        assert_eq!(fails(read.wait_passively(), KVIKIO_ERROR_IO, &["shorter", "zeros"]).done, 1000);
        drop(driver);
        assert_same(&buffer.bytes(), &[&bytes[..1000], &[0; MIB - 1000]].concat());
    });
}

#[test]
fn a_cancelled_read_gets_the_files_bytes_if_the_driver_has_stalled() {
    with_small_rings(double()).run(|| {
        let (stream, bytes) = (prepared_stream(), random_file("data", MIB));
        let (buffer, busy) = (Buffer::with_bytes(Memory::Device, &[7; MIB]), keep_busy(stream));
        let read = open("data", "r").start(Read, buffer, 0, &on_stream(stream)).unwrap();
        read.cancel();
        let driver = fault::hold("driver", 0);
        drop(busy);
        assert_eq!(fails(read.wait_passively(), KVIKIO_ERROR_CANCELLED, &[]).done, 0);
        drop(driver);
        assert_same(&buffer.bytes(), &bytes);
    });
}

#[test]
fn a_cancelled_read_fails_only_the_writes_that_were_queued_before_that() {
    any_driver().run(|| {
        let (stream, _, buffer) =
            (prepared_stream(), random_file("data", MIB), Buffer::device(MIB));
        let start =
            |direction, file: File| file.start(direction, buffer, 0, &on_stream(stream)).unwrap();
        let busy = keep_busy(stream);
        let (read, before) = (start(Read, open("data", "r")), start(Write, open("before", "w")));
        read.cancel();
        let after = start(Write, open("after", "w"));
        drop(busy);
        fails(before.finish(), KVIKIO_ERROR_IO, &["an earlier read on its stream"]);
        assert_eq!(after.finish(), Ok(MIB));
    });
}

#[test]
fn a_cancelled_write_stores_nothing() {
    with_small_rings(any_driver()).run(|| {
        let (stream, bytes, buffer) =
            (prepared_stream(), random_file("data", MIB), Buffer::device(MIB));
        let busy = keep_busy(stream);
        let write = open("data", "r+").start(Write, buffer, 0, &on_stream(stream)).unwrap();
        write.cancel();
        drop(busy);
        assert_eq!(fails(write.finish(), KVIKIO_ERROR_CANCELLED, &[]).done, 0);
        assert_file("data", &bytes);
    });
}

#[test]
fn the_kernel_takes_what_would_fill_a_streams_queue_and_the_streams_that_get_no_ring() {
    with_small_rings(double()).run(|| {
        let (bytes, file) = (random_file("data", 30 * MIB), open("data", "r"));
        let streams = [(); 3].map(|()| prepared_stream());
        let busy = streams.map(keep_busy);
        let reads = [0, 0, 1, 2].map(|index| {
            let (buffer, before) = (Buffer::device(bytes.len()), fault::calls("cuLaunchKernel"));
            let future = file.start(Read, buffer, 0, &on_stream(streams[index])).unwrap();
            (buffer, future, fault::calls("cuLaunchKernel") - before)
        });
        assert_eq!(reads.each_ref().map(|read| read.2), [0, 1, 0, 1]);
        drop(busy);
        for (buffer, future, _) in reads {
            assert_eq!(future.wait(), Ok(bytes.len()));
            assert_same(&buffer.bytes(), &bytes);
        }
        // Futures that are kept do not keep a ring.
        let again = || {
            _ = file.start(Read, Buffer::device(MIB), 0, &on_stream(streams[2])).unwrap().finish()
        };
        assert_eq!(fault::calls_during("cuLaunchKernel", again), 0);
        assert!(DEFAULT_CONTEXT.counter("pinned.peak") <= MIB);
    });
}

#[test]
fn other_transfers_pass_one_whose_stream_is_blocked() {
    any_driver().with("KVIKIO_NTHREADS", "16").run(|| {
        let ([blocked, other], bytes) =
            ([(); 2].map(|()| prepared_stream()), random_file("data", 70 * MIB));
        let (file, [late, buffer]) =
            (open("data", "r"), [(); 2].map(|()| Buffer::device(70 * MIB)));
        let busy = keep_busy(blocked);
        let waiting = [(Read, file), (Write, open("late", "w"))]
            .map(|(direction, file)| file.start(direction, late, 0, &on_stream(blocked)).unwrap());
        for size in [70 * MIB, 4 * MIB, 100 * KIB, 70 * MIB] {
            let (part, copy) = (buffer.part(0, size), open("copy", "w"));
            assert_eq!(file.pread(part, 0).finish(), Ok(size));
            assert_eq!(copy.write(part, 0), Ok(size));
            assert_eq!(file.start(Read, part, 0, &on_stream(other)).unwrap().finish(), Ok(size));
            assert_eq!(file.read(part, 0), Ok(size));
        }
        drop(busy);
        assert_eq!(waiting.map(|it| it.finish().unwrap()), [70 * MIB; 2]);
        assert_file("late", &bytes);
    });
}

#[test]
fn a_request_whose_copies_are_held_up_does_not_keep_the_only_worker() {
    with_small_rings(double()).with("KVIKIO_NTHREADS", "1").run(|| {
        let (streams, bytes) = ([(); 2].map(|()| prepared_stream()), random_file("data", MIB));
        let (file, buffer, host) = (open("data", "r"), Buffer::device(MIB), Buffer::pageable(MIB));
        // The stream stops after its first copy, and the other has passed its only signal by then.
        let stall = fault::hold("pread", 0);
        let stuck = file.start(Read, buffer, 0, &on_stream(streams[0])).unwrap();
        stall.until_stalled(1);
        let other = file.start(Read, host, 0, &on_stream(streams[1])).unwrap();
        eventually(|| fault::calls("stream signal") == 2);
        let signals = fault::hold("stream signal", 0);
        drop(stall);
        assert_eq!(other.wait_passively(), Ok(MIB));
        signals.until_stalled(1);
        assert!(stuck.is_pending());
        drop(signals);
        assert_eq!(stuck.finish(), Ok(MIB));
        assert_same(&buffer.bytes(), &bytes);
    });
}

#[test]
fn a_context_that_fails_before_or_between_the_steps_fails_the_request() {
    for (direction, signals) in [(Read, 0), (Read, 3), (Write, 0), (Write, 3)] {
        with_small_rings(double()).run(|| {
            let (stream, buffer, _) =
                (prepared_stream(), Buffer::device(MIB), random_file("data", MIB));
            let stall = fault::hold("stream signal", signals);
            let future =
                open("data", "r+").start(direction, buffer, 0, &on_stream(stream)).unwrap();
            stall.until_stalled(1);
            fault::always("cuStreamQuery", fault::ILLEGAL_ADDRESS);
            fails(future.finish(), KVIKIO_ERROR_CUDA, &["context has failed", "ILLEGAL_ADDRESS"]);
            std::mem::forget(stall);
        });
    }
}

#[test]
fn batches_and_strides_need_no_kernel_and_move_exactly_their_bytes() {
    for (budget, direct) in [("1M", "off"), ("1M", "on"), ("128M", "on")] {
        let machine = any_driver().with("KVIKIO_PINNED_BUDGET", budget);
        machine.with("KVIKIO_AUTO_DIRECT_IO_READ", direct).run(|| {
            let (stream, mut random) = (prepared_stream(), fastrand::Rng::with_seed(2));
            let (mut in_file, mut in_memory) =
                (random_file("data", 6 * MIB), random_bytes(6 * MIB, 2));
            let (file, buffer) =
                (open("data", "r+"), Buffer::with_bytes(Memory::Device, &in_memory));
            // A request that needed a kernel would never end.
            GpuFiller::new().during(|| {
                for round in 0..40 {
                    let direction = if random.bool() { Read } else { Write };
                    // Each run is a start in memory, an offset and a size.
                    let mut runs = Vec::new();
                    let started = if round % 2 == 0 {
                        let mut places = Vec::from_iter(0..12);
                        random.shuffle(&mut places);
                        for (block, place) in places.into_iter().enumerate() {
                            let size =
                                *random.choice(&[1, 5000, 100 * KIB + 1, 512 * KIB]).unwrap();
                            let [start, offset] = [place, block]
                                .map(|it| it * 512 * KIB + random.usize(..=512 * KIB - size));
                            runs.push((start, offset, size));
                        }
                        random.shuffle(&mut runs);
                        let items = runs
                            .iter()
                            .map(|&(start, offset, size)| (file, buffer.part(start, size), offset));
                        batch_with(direction, &Vec::from_iter(items), &on_stream(stream))
                    } else {
                        let (width, rows, planes) =
                            (random.usize(128..5000), random.usize(1..90), random.usize(1..9));
                        let [(start, pitch, plane), (offset, file_pitch, file_plane)] = [(); 2]
                            .map(|()| {
                                let pitch = width + random.usize(..2) * random.usize(..999);
                                (random.usize(..9999), pitch, pitch * (rows + random.usize(..2)))
                            });
                        for (y, z) in (0..rows * planes).map(|it| (it % rows, it / rows)) {
                            runs.push((
                                start + y * pitch + z * plane,
                                offset + y * file_pitch + z * file_plane,
                                width,
                            ));
                        }
                        let shape = [
                            (planes, plane as _, file_plane as _),
                            (rows, pitch as _, file_pitch as _),
                        ];
                        file.strided(
                            direction,
                            buffer.part(start, width),
                            offset,
                            &shape,
                            &on_stream(stream),
                        )
                    };
                    for &(start, offset, size) in &runs {
                        let (stored, held) =
                            (&mut in_file[offset..][..size], &mut in_memory[start..][..size]);
                        if direction == Read {
                            held.copy_from_slice(stored)
                        } else {
                            stored.copy_from_slice(held)
                        }
                    }
                    assert_eq!(started.unwrap().finish(), Ok(runs.iter().map(|it| it.2).sum()));
                }
            });
            assert_same(&buffer.bytes(), &in_memory);
            assert_file("data", &in_file);
            assert_eq!(DEFAULT_CONTEXT.counter("read.host.bytes"), 0);
        });
    }
}

#[test]
fn an_item_that_stops_keeps_the_rest_of_its_buffer_and_the_others_go_on() {
    with_small_rings(any_driver()).run(|| {
        const SIZE: usize = 300 * KIB;
        let (stream, old) = (prepared_stream(), random_bytes(3 * SIZE, 2));
        for cancels in [false, true] {
            let buffer = Buffer::with_bytes(Memory::Device, &old);
            let bytes = ["a", "b", "c"].map(|name| random_file(name, SIZE));
            let item = |(index, name)| (open(name, "r"), buffer.part(index * SIZE, SIZE), 0);
            let items = Vec::from_iter(["a", "b", "c"].into_iter().enumerate().map(item));
            let busy = keep_busy(stream);
            let read = batch_with(Read, &items, &on_stream(stream)).unwrap();
            if cancels {
                read.cancel()
            } else {
                shorten("b", 1000)
            }
            // The copies of its items are still to come.
            fails(read.item(0), KVIKIO_NOT_READY, &[]);
            drop(busy);
            if cancels {
                fails(read.finish(), KVIKIO_ERROR_CANCELLED, &[]);
                assert_same(&buffer.bytes(), &old);
            } else {
                assert_eq!((read.wait(), read.item(1)), (Ok(2 * SIZE + 1000), Ok(1000)));
                let parts =
                    [&bytes[0][..], &bytes[1][..1000], &old[SIZE + 1000..2 * SIZE], &bytes[2]];
                assert_same(&buffer.bytes(), &parts.concat());
            }
        }
    });
}

#[test]
fn the_stream_kernel_gives_up_its_blocks_while_storage_stalls() {
    double().run(|| {
        let (stream, bytes, buffer) =
            (prepared_stream(), random_file("data", 4 * MIB), Buffer::device(4 * MIB));
        let stall = fault::hold("pread", 0);
        fault::always("blocks start together", 1);
        let read =
            path_batch_with("r", &[("data", buffer, 0)], std::ptr::null(), &on_stream(stream));
        // Of the 12 blocks, all but one get the command to exit.
        eventually(|| fault::calls("kernel command") == 11);
        pause();
        assert_eq!(fault::calls("kernel command"), 11);
        drop(stall);
        assert_eq!(read.unwrap().finish(), Ok(4 * MIB));
        assert_same(&buffer.bytes(), &bytes);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_write_that_stalls_at_exit_and_then_goes_on_stores_no_wrong_bytes() {
    static STALLED: std::sync::Mutex<Option<(fault::Hold, Future, usize)>> =
        std::sync::Mutex::new(None);
    extern "C" fn resume() {
        let (stall, write, stream) = STALLED.lock().unwrap().take().unwrap();
        synchronize(stream);
        drop(stall);
        assert!(write.wait_passively().is_err());
    }
    let bytes = random_bytes(2 * MIB, 1);
    let body = || {
        let buffer = Buffer::with_bytes(Memory::Device, &bytes);
        unsafe { libc::atexit(resume) };
        let (stream, stall) = (prepared_stream(), fault::hold("pwrite", 0));
        let write = open("data", "w").start(Write, buffer, 0, &on_stream(stream)).unwrap();
        stall.until_stalled(2);
        *STALLED.lock().unwrap() = Some((stall, write, stream));
    };
    with_small_rings(any_driver()).run_then(body, |machine, log| {
        assert_mentions(log, &["stalled write"]);
        assert_same(
            &std::fs::read(machine.path("data")).unwrap()[..256 * KIB],
            &bytes[..256 * KIB],
        );
    });
}
