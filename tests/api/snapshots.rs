//! Writes that copy their memory first, and syncs and publishes that have a future.

use std::ptr::null;

use crate::support::cuda::{capture, keep_busy, replay, synchronize};
use crate::support::full_gpu::GpuFiller;
use crate::support::*;

fn counter(name: &str) -> usize {
    DEFAULT_CONTEXT.counter(&format!("snapshot.{name}"))
}

fn snapshot(file: File, from: Buffer, offset: usize) -> Future {
    file.start(Write, from, offset, &as_snapshot(None)).unwrap()
}

/// Starts each kind of write for the same 3 MiB, and returns the futures and a check of what they store.
fn write_in_every_way(
    from: Buffer,
    options: &kvikio_io_options,
) -> (Vec<Future>, impl Fn(&[u8]) + use<>) {
    let halves =
        |target| [(target, from.part(MIB, 2 * MIB), 0), (target, from.part(0, MIB), 2 * MIB)];
    let paths = [("paths", from.part(MIB, 2 * MIB), 0), ("paths", from.part(0, MIB), 2 * MIB)];
    let zstd = kvikio_array_spec {
        compression: KVIKIO_COMPRESSION_ZSTD,
        ..spec(KVIKIO_TYPE_UINT8, &[3072, 1024], &[500, 300])
    };
    let array =
        Array::create("a.zarr", "", &kvikio_array_spec { flags: KVIKIO_CREATE_REPLACE, ..zstd })
            .unwrap();
    let last_row = from.part(3 * MIB - KIB, 1000);
    let futures = [
        open("single", "w").start(Write, from, 5, options),
        open("strided", "w").strided(Write, last_row, 0, &[(3072, -1024, 1000)], options),
        batch_with(Write, &halves(open("batch", "w")), options),
        path_batch_with("w", &paths, null(), options),
        array.start(Write, from, null(), options),
    ];
    let check = move |bytes: &[u8]| {
        assert_file("single", &[&[0; 5], bytes].concat());
        assert_file(
            "strided",
            &Vec::from_iter(bytes.rchunks(KIB).map(|row| &row[..1000])).concat(),
        );
        assert_file("batch", &[&bytes[MIB..], &bytes[..MIB]].concat());
        assert_file("paths", &[&bytes[MIB..], &bytes[..MIB]].concat());
        assert_same(&array.contents().unwrap(), bytes);
    };
    (futures.map(Result::unwrap).into(), check)
}

#[test]
fn any_write_frees_any_memory_while_the_disk_stalls() {
    for device_budget in ["0", "64M"] {
        any_driver().with("KVIKIO_SNAPSHOT_DEVICE_BUDGET", device_budget).run(|| {
            let stream = prepared_stream();
            for (seed, memory) in Memory::ALL.into_iter().enumerate() {
                for stream in [None, Some(stream)] {
                    let bytes = random_bytes(3 * MIB, seed as u64);
                    let from = Buffer::with_bytes(memory, &bytes);
                    // The array's metadata is written first.
                    let disk = fault::hold("pwrite", 1);
                    let (futures, check) = write_in_every_way(from, &as_snapshot(stream));
                    stream.into_iter().for_each(synchronize);
                    from.fill(&[0; 3 * MIB]);
                    assert!(futures.iter().all(|it| it.is_pending()), "{memory:?}");
                    drop(disk);
                    futures.iter().for_each(|it| assert!(it.finish().unwrap() >= 3_072_000));
                    check(&bytes);
                }
            }
            assert_eq!(counter("host.copies") + counter("device.copies"), 50);
            assert_eq!(counter("device.copies") >= 20, device_budget != "0");
        });
    }
}

#[test]
fn a_copy_comes_between_the_earlier_and_the_later_work_of_its_stream() {
    for memory in [Memory::Device, Memory::Pinned] {
        any_driver().run(|| {
            let (stream, from) = (prepared_stream(), Buffer::with_bytes(memory, &[1; 3 * MIB]));
            let busy = keep_busy(stream);
            from.set_on(stream, 2);
            let (futures, check) = write_in_every_way(from, &as_snapshot(Some(stream)));
            from.set_on(stream, 3);
            pause();
            assert!(futures.iter().all(|it| it.is_pending()));
            drop(busy);
            futures.iter().for_each(|it| _ = it.finish().unwrap());
            check(&[2; 3 * MIB]);
        });
    }
}

#[test]
fn a_copy_off_a_stream_comes_after_the_default_stream() {
    any_driver().run(|| {
        let from = Buffer::with_bytes(Memory::Device, &[1; MIB]);
        let busy = keep_busy(cuda::DEFAULT_STREAM);
        from.set_on(cuda::DEFAULT_STREAM, 2);
        std::thread::spawn(move || {
            pause();
            drop(busy);
        });
        assert_eq!(snapshot(open("data", "w"), from, 0).finish(), Ok(MIB));
        assert_file("data", &[2; MIB]);
    });
}

#[test]
fn a_snapshot_to_pinned_memory_needs_no_multiprocessor() {
    any_driver().run(|| {
        let bytes = random_bytes(5 * MIB, 1);
        let (from, stream) = (Buffer::with_bytes(Memory::Device, &bytes), cuda::new_stream(false));
        GpuFiller::new().during(|| {
            let write = open("data", "w").start(Write, from, 0, &as_snapshot(Some(stream)));
            assert_eq!(write.unwrap().wait_passively(), Ok(5 * MIB));
        });
        assert_file("data", &bytes);
    });
}

#[test]
fn random_snapshots_writes_and_reads_act_in_the_order_of_their_calls() {
    for (budget, device_budget) in [("300K", "0"), ("4M", "200K"), ("0", "1M")] {
        let machine = any_driver().with("KVIKIO_SNAPSHOT_BUDGET", budget);
        machine.with("KVIKIO_SNAPSHOT_DEVICE_BUDGET", device_budget).run(|| {
            let (stream, mut random) = (prepared_stream(), fastrand::Rng::with_seed(1));
            let (mut model, buffers) =
                (random_file("data", MIB), Memory::ALL.map(|it| Buffer::new(it, MIB)));
            let file = open("data", "r+");
            for round in 0..300 {
                let bits = random.u32(0..20);
                let size = random.usize(1..=1 << bits);
                let (offset, start) = (random.usize(..=MIB - size), random.usize(..=MIB - size));
                let (buffer, stored) = (
                    random.choice(buffers).unwrap().part(start, size),
                    &mut model[offset..][..size],
                );
                if random.u8(..5) == 0 {
                    assert_eq!(file.read(buffer, offset), Ok(size));
                    assert_same(&buffer.bytes(), stored);
                    continue;
                }
                stored.copy_from_slice(&random_bytes(size, round));
                buffer.fill(stored);
                match random.u8(..5) {
                    0 => assert_eq!(file.write(buffer, offset), Ok(size)),
                    1 | 2 => snapshot(file, buffer, offset).detach(),
                    _ => file
                        .start(Write, buffer, offset, &as_snapshot(Some(stream)))
                        .unwrap()
                        .detach(),
                }
                synchronize(stream);
            }
            assert_eq!(file.close(), Ok(()));
            assert_file("data", &model);
        });
    }
}

#[test]
fn any_selection_of_an_array_is_copied_right() {
    for device_budget in ["0", "8M"] {
        any_driver().with("KVIKIO_SNAPSHOT_DEVICE_BUDGET", device_budget).run(|| {
            let (stream, mut random, shape) =
                (prepared_stream(), fastrand::Rng::with_seed(2), [9, 14, 11]);
            for store in STORES {
                let array = Array::create(store, "a", &spec(KVIKIO_TYPE_INT16, &shape, &[4, 5, 6]))
                    .unwrap();
                let mut model = vec![0; 9 * 14 * 11 * 2];
                for round in 0..60 {
                    let chosen = RandomSelection::random(&mut random, &shape, 2);
                    let mut bytes = random_bytes(chosen.buffer_length * 2, round);
                    let from = Buffer::with_bytes(random.choice(Memory::ALL).unwrap(), &bytes);
                    let options = as_snapshot(random.bool().then_some(stream));
                    array
                        .start(Write, chosen.at_origin(from, 2), &chosen.selection, &options)
                        .unwrap()
                        .detach();
                    synchronize(stream);
                    from.fill(&vec![0; bytes.len()]);
                    chosen.apply(Write, &mut model, &mut bytes, 2);
                }
                assert_same(&array.contents().unwrap(), &model);
                assert_eq!(array.close(), Ok(()));
            }
        });
    }
}

#[test]
fn past_the_budget_a_snapshot_waits_for_room() {
    no_driver().with("KVIKIO_SNAPSHOT_BUDGET", "4M").run(|| {
        let (file, from) = (open("data", "w"), Buffer::with_bytes(Memory::Pageable, &[7; MIB]));
        let disk = fault::hold("pwrite", 0);
        let writer = std::thread::spawn(move || {
            (0..40).for_each(|at| snapshot(file, from, at * MIB).detach())
        });
        eventually(|| counter("waits") == 1);
        pause();
        assert_eq!((counter("host.copies"), writer.is_finished()), (4, false));
        drop(disk);
        writer.join().unwrap();
        assert_eq!((file.close(), counter("host.memory")), (Ok(()), 4 * MIB));
        assert_file("data", &vec![7; 40 * MIB]);
    });
}

#[test]
fn a_full_device_budget_leaves_the_rest_to_the_host() {
    any_driver().with("KVIKIO_SNAPSHOT_DEVICE_BUDGET", "2M").run(|| {
        let (file, from) = (open("data", "w"), Buffer::with_bytes(Memory::Device, &[7; MIB]));
        let disk = fault::hold("pwrite", 0);
        (0..5).for_each(|at| snapshot(file, from, at * MIB).detach());
        assert_eq!(["device.copies", "host.copies", "waits"].map(counter), [2, 3, 0]);
        drop(disk);
        assert_eq!(file.close(), Ok(()));
        assert_file("data", &vec![7; 5 * MIB]);
    });
}

#[test]
fn a_device_without_spare_memory_leaves_all_to_the_host() {
    double().with("KVIKIO_SNAPSHOT_DEVICE_BUDGET", "2M").run(|| {
        let from = Buffer::with_bytes(Memory::Device, &[7; MIB]);
        fault::always("cuMemAlloc_v2", fault::OUT_OF_MEMORY);
        assert_eq!(snapshot(open("data", "w"), from, 0).finish(), Ok(MIB));
        assert_eq!(["device.copies", "host.copies"].map(counter), [0, 1]);
        assert_file("data", &[7; MIB]);
    });
}

#[test]
fn a_write_that_is_larger_than_the_budgets_is_still_done_with_its_memory_in_time() {
    any_driver().with("KVIKIO_SNAPSHOT_BUDGET", "1M").run(|| {
        for stream in [None, Some(prepared_stream())] {
            let bytes = random_bytes(3 * MIB, 1);
            let from = Buffer::with_bytes(Memory::Device, &bytes);
            let (futures, check) = write_in_every_way(from, &as_snapshot(stream));
            stream.into_iter().for_each(synchronize);
            from.fill(&[0; 3 * MIB]);
            futures.iter().for_each(|it| _ = it.finish().unwrap());
            check(&bytes);
        }
        assert_eq!(counter("host.memory"), 0);
    });
}

#[test]
fn a_graph_replays_a_snapshot_as_a_write_on_its_stream() {
    any_driver().run(|| {
        let (stream, from, file) = (prepared_stream(), Buffer::device(MIB), open("data", "w"));
        let (graph, _) =
            capture(stream, || file.start(Write, from, 0, &as_snapshot(Some(stream))).unwrap());
        for value in [1, 2] {
            from.set_on(stream, value);
            replay(graph, stream, 1);
            assert_file("data", &[value; MIB]);
        }
    });
}

#[test]
fn memory_is_reserved_kept_and_given_back() {
    let machine = any_driver().with("KVIKIO_SNAPSHOT_BUDGET", "64M");
    machine.with("KVIKIO_SNAPSHOT_DEVICE_BUDGET", "2M").run(|| {
        let (from, file) = (Buffer::device(8 * MIB), open("data", "w"));
        let reserve =
            |size| checked(unsafe { kvikio_context_reserve_snapshots(DEFAULT_CONTEXT.0, size) });
        let memory = || ["host.memory", "device.memory"].map(counter);
        fails(reserve(65 * MIB), INVALID, &["SNAPSHOT_BUDGET"]);
        assert_eq!((reserve(8 * MIB), memory()), (Ok(()), [8 * MIB, 2 * MIB]));
        (0..5).for_each(|_| assert_eq!(snapshot(file, from, 0).finish(), Ok(8 * MIB)));
        assert_eq!(memory(), [8 * MIB, 2 * MIB]);
        DEFAULT_CONTEXT.set("SNAPSHOT_DEVICE_BUDGET", "0").unwrap();
        assert_eq!(memory(), [8 * MIB, 0]);
        DEFAULT_CONTEXT.trim();
        assert_eq!(memory(), [0, 0]);
    });
}

#[test]
fn a_failure_is_reported_once_by_whatever_waits_first() {
    no_driver().run(|| {
        let (from, draft) =
            (Buffer::pageable(MIB), || File::open_with("data", "w", &atomic_options()).unwrap());
        fault::always("pwrite", libc::ENOSPC);
        let ends: [fn(File) -> Result<()>; 3] =
            [File::sync, |it| it.start_sync().finish().map(drop), File::close];
        for (at, end) in ends.into_iter().enumerate() {
            let file = open("plain", "w");
            snapshot(file, from, 0).detach();
            fails(end(file), KVIKIO_ERROR_NO_SPACE, &["plain"]);
            assert!(at == 2 || file.close().is_ok());
        }
        let publishes: [fn(File) -> Result<()>; 3] = [
            File::publish,
            |it| it.start_publish().finish().map(drop),
            |it| {
                it.start_publish().detach();
                it.close()
            },
        ];
        for publish in publishes {
            let file = draft();
            snapshot(file, from, 0).detach();
            fails(publish(file), KVIKIO_ERROR_NO_SPACE, &["the old file stays"]);
            assert!(!std::fs::exists("data").unwrap());
        }
    });
}

#[test]
fn sync_and_publish_return_at_once_and_come_after_the_snapshots() {
    no_driver().run(|| {
        let (old, new) = (random_file("data", 100), random_bytes(2 * MIB, 1));
        let from = Buffer::with_bytes(Memory::Pageable, &new);
        let file = File::open_with("data", "w", &atomic_options()).unwrap();
        let (disk, flush) = (fault::hold("pwrite", 0), fault::hold("fsync", 0));
        snapshot(file, from.part(0, MIB), 0).detach();
        file.pwrite(from.part(MIB, MIB), MIB).detach();
        let (synced, published) = (file.start_sync(), file.start_publish());
        fails(file.write(from, 0), INVALID, &["closed"]);
        pause();
        assert_eq!(fault::calls("fsync"), 0);
        drop(disk);
        flush.until_stalled(1);
        assert!(synced.is_pending() && published.is_pending());
        assert_file("data", &old);
        drop(flush);
        assert_eq!([synced.finish(), published.finish()], [Ok(0), Ok(0)]);
        assert_file("data", &new);
        assert_eq!((file.close(), descriptors_of("data")), (Ok(()), 0));
    });
}

#[test]
fn an_arrays_sync_has_a_future_too() {
    no_driver().run(|| {
        for store in STORES {
            let array = Array::create(store, "a", &spec(KVIKIO_TYPE_UINT8, &[100], &[10])).unwrap();
            array.start(Write, Buffer::pageable(100), null(), &as_snapshot(None)).unwrap().detach();
            assert_eq!(array.start_sync().finish(), Ok(0));
            fault::always("pwrite", libc::EIO);
            let from = Buffer::with_bytes(Memory::Pageable, &[7; 100]);
            array.start(Write, from, null(), &as_snapshot(None)).unwrap().detach();
            fails(array.start_sync().finish(), KVIKIO_ERROR_IO, &[store]);
            fault::clear("pwrite");
            assert_eq!(array.close(), Ok(()));
        }
    });
}

#[test]
fn a_cancelled_snapshot_keeps_its_room_until_its_copy_has_run() {
    any_driver().with("KVIKIO_SNAPSHOT_BUDGET", "2M").run(|| {
        let (stream, from) = (prepared_stream(), Buffer::with_bytes(Memory::Device, &[1; MIB]));
        let (busy, file) = (keep_busy(stream), open("data", "w"));
        let cancelled = file.start(Write, from, 0, &as_snapshot(Some(stream))).unwrap();
        cancelled.cancel();
        let disk = fault::hold("pwrite", 0);
        let other =
            snapshot(open("other", "w"), Buffer::with_bytes(Memory::Pageable, &[2; MIB]), 0);
        assert!(cancelled.is_pending());
        drop(busy);
        synchronize(stream);
        drop(disk);
        fails(cancelled.finish(), KVIKIO_ERROR_CANCELLED, &[]);
        assert_eq!(other.finish(), Ok(MIB));
        assert_file("other", &[2; MIB]);
    });
}

#[test]
fn exit_finishes_the_snapshots_and_prints_a_failure() {
    let bytes = random_bytes(8 * MIB, 1);
    for memory in Memory::HOST_AND_DEVICE {
        let body = || {
            let (stream, from) = (prepared_stream(), Buffer::with_bytes(memory, &bytes));
            fault::hold("pwrite", 0).release_soon();
            let file = File::open_with("data", "w", &atomic_options()).unwrap();
            file.start(Write, from, 0, &as_snapshot(Some(stream))).unwrap().detach();
            file.start_publish().detach();
            snapshot(open("/dev/full", "w"), from, 7).detach();
        };
        any_driver().run_then(body, |machine, stderr| {
            assert_file(&machine.path("data"), &bytes);
            assert_mentions(stderr, &["offset 7 of /dev/full"]);
            assert_eq!(stderr.lines().count(), 1, "{stderr}");
        });
    }
}

#[test]
fn appends_and_uploads_keep_their_order() {
    any_driver().run(|| {
        let (store, bytes) = (FakeStore::new(), random_bytes(3 * MIB, 1));
        let server = Server::start(|request| store.answer(request));
        let remote = kvikio_remote_options {
            endpoint: KVIKIO_ENDPOINT_S3,
            ..with_credentials("id", "secret", "")
        };
        let upload = open_remote(&server.url("/bucket/key"), "w", &remote).unwrap();
        for file in [open("data", "a"), upload] {
            let from = Buffer::device(64 * KIB);
            for (at, part) in bytes.chunks(64 * KIB).enumerate() {
                from.fill(part);
                snapshot(file, from, at * 64 * KIB).detach();
            }
            assert_eq!(file.close(), Ok(()));
        }
        assert_file("data", &bytes);
        assert_same(&store.get("/bucket/key").unwrap(), &bytes);
    });
}

#[test]
fn a_read_and_unmapped_memory_are_refused() {
    no_driver().run(|| {
        let (file, buffer) = (open("data", "w+"), Buffer::pageable(MIB));
        fails(file.start(Read, buffer, 0, &as_snapshot(None)), INVALID, &["for writes"]);
        unsafe { libc::munmap(buffer.address as _, MIB) };
        let refused = file.start(Write, Buffer { address: 4096, ..buffer }, 0, &as_snapshot(None));
        assert_mentions(&refused.and_then(Future::finish).unwrap_err().message, &["Bad address"]);
    });
}
