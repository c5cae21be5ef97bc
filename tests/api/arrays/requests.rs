//! Requests on arrays with streams, other writers, failures, cancellation and forks.

use std::ptr::null;

use crate::support::cuda::{capture, replay};
use crate::support::*;

fn compressed(shape: &[u64], chunks: &[u64]) -> kvikio_array_spec {
    kvikio_array_spec {
        compression: KVIKIO_COMPRESSION_GZIP,
        level: 1,
        ..spec(KVIKIO_TYPE_UINT8, shape, chunks)
    }
}

#[test]
fn array_reads_and_writes_keep_their_order_on_a_stream_and_in_a_graph() {
    any_driver().run(|| {
        const SIZE: usize = 3 * MIB;
        let stream = prepared_stream();
        let checked = kvikio_array_spec {
            flags: KVIKIO_CREATE_CHECKSUM,
            ..compressed(&[SIZE as u64], &[500_000])
        };
        for (store, spec) in
            [(STORES[0], compressed(&[SIZE as u64], &[500_000])), (STORES[1], checked)]
        {
            let array = Array::create(store, "a", &spec).unwrap();
            let [source, target] = [(); 2].map(|()| Buffer::device(SIZE));
            let both = || {
                [(Write, source), (Read, target)].map(|(direction, buffer)| {
                    array.start(direction, buffer, null(), &on_stream(stream)).unwrap()
                })
            };
            let busy = cuda::keep_busy(stream);
            source.set_on(stream, 7);
            let futures = both();
            source.set_on(stream, 8);
            pause();
            assert!(futures[0].is_pending());
            drop(busy);
            cuda::synchronize(stream);
            assert_eq!(futures.map(|future| future.wait_for(0).unwrap()), [SIZE; 2]);
            assert_same(&target.bytes(), &vec![7; SIZE]);

            let (graph, futures) = capture(stream, both);
            for seed in 0..2 {
                source.fill(&random_bytes(SIZE, seed));
                replay(graph, stream, 2);
                assert_same(&target.bytes(), &random_bytes(SIZE, seed));
            }
            array.close().unwrap();
            replay(graph, stream, 1);
            fails(futures[1].wait(), INVALID, &["closed"]);
        }
    });
}

#[test]
fn writers_of_different_elements_of_one_chunk_lose_nothing() {
    no_driver().run(|| {
        let sharded =
            kvikio_array_spec { shard_shape: leak_slice(&[60]), ..compressed(&[60], &[20]) };
        let write = |array: Array, writer: u8| {
            for at in (writer..60).step_by(4) {
                array
                    .write(Buffer::with_bytes(Memory::Pageable, &[at]), &block(&[at.into()], &[1]))
                    .unwrap();
            }
        };
        for (store, name, spec, has_ranks) in [
            (STORES[0], "plain", compressed(&[60], &[60]), true),
            (STORES[0], "sharded", sharded, true),
            (STORES[1], "chunked", compressed(&[60], &[60]), false),
            (STORES[1], "contiguous", spec(KVIKIO_TYPE_UINT8, &[60], &[]), true),
        ] {
            let array = Array::create(store, name, &spec).unwrap();
            std::thread::scope(|scope| {
                for writer in 0..4 {
                    let rank = move || in_forked_child(|| write(array, writer));
                    scope.spawn(move || {
                        if has_ranks && writer > 1 { rank() } else { write(array, writer) }
                    });
                }
            });
            assert_eq!(array.contents().unwrap(), Vec::from_iter(0..60), "{name}");
        }
    });
}

#[test]
fn a_reader_sees_each_zarr_chunk_old_or_new() {
    no_driver().with("KVIKIO_TASK_SIZE", "64KiB").run(|| {
        let array = Array::create("a", "", &spec(KVIKIO_TYPE_UINT8, &[MIB as u64], &[])).unwrap();
        let writer = std::thread::spawn(move || {
            (0..60).for_each(|value| {
                array
                    .write(Buffer::with_bytes(Memory::Pageable, &vec![value; MIB]), null())
                    .unwrap()
            })
        });
        let buffer = Buffer::pageable(MIB);
        while !writer.is_finished() {
            array.read(buffer, null()).unwrap();
            let bytes = buffer.bytes();
            assert!(bytes == vec![bytes[0]; MIB]);
        }
        writer.join().unwrap();
    });
}

#[test]
fn a_failed_write_leaves_the_old_chunks_and_is_reported_once() {
    double().run(|| {
        let old = random_bytes(MIB, 1);
        let new = Buffer::with_bytes(Memory::Device, &random_bytes(MIB, 2));
        let array =
            Array::with_bytes("a", "", &spec(KVIKIO_TYPE_UINT8, &[MIB as u64], &[100_000]), &old);
        for (call, code, status) in [
            ("pwrite", libc::ENOSPC, KVIKIO_ERROR_NO_SPACE),
            ("rename", libc::EIO, KVIKIO_ERROR_IO),
            ("cuStreamSynchronize", fault::ILLEGAL_ADDRESS, KVIKIO_ERROR_CUDA),
        ] {
            fault::always(call, code);
            fails(array.write(new, null()), status, &["write of \"a\"", "chunk c/"]);
            array.start(Write, new, null(), null()).unwrap().free();
            fault::clear(call);
            fails(array.sync(), status, &["sync"]);
            assert_same(&array.contents().unwrap(), &old);
            assert_eq!(std::fs::read_dir("a/c").unwrap().count(), 11);
        }
        array.sync().unwrap();
        fault::always("pread", libc::EIO);
        fails(array.read(new, null()), KVIKIO_ERROR_IO, &["chunk c/"]);
        fault::clear("pread");
        fault::always("open", libc::EACCES);
        fails(array.contents(), KVIKIO_ERROR_PERMISSION, &["chunk c/"]);
        array.start(Write, new, null(), null()).unwrap().detach();
        fails(array.close(), KVIKIO_ERROR_PERMISSION, &["close"]);
    });
}

#[test]
fn a_request_can_be_cancelled() {
    any_driver().run(|| {
        for store in STORES {
            let array = Array::with_bytes(
                store,
                "a",
                &compressed(&[32 * MIB as u64], &[MIB as u64]),
                &vec![1; 32 * MIB],
            );
            array.close().unwrap();
            let array = Array::open(store, "a", "r").unwrap();
            let hold = fault::hold("pread", 0);
            let future = array.start(Read, Buffer::device(32 * MIB), null(), null()).unwrap();
            hold.until_stalled(1);
            future.cancel();
            drop(hold);
            fails(future.finish(), KVIKIO_ERROR_CANCELLED, &["cancelled"]);
        }
    });
}

fn peak_memory() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status
        .split("VmHWM:")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<usize>()
        .unwrap()
        * KIB
}

#[test]
fn memory_and_descriptors_stay_bounded_however_large_the_array() {
    no_driver().with("KVIKIO_NTHREADS", "16").with("KVIKIO_CHUNK_BUDGET", "32MiB").run(|| {
        unsafe {
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: 160, rlim_max: 160 })
        };
        let one = Buffer::with_bytes(Memory::Pageable, &[5]);
        let everywhere =
            kvikio_selection { rank: 2, memory_stride: leak_slice(&[0, 0]), ..sized() };
        for store in STORES {
            let huge = Array::create(
                store,
                "huge",
                &spec(KVIKIO_TYPE_UINT8, &[1 << 30, 1 << 30], &[64, 1]),
            )
            .unwrap();
            huge.write(
                one,
                &kvikio_selection {
                    memory_stride: leak_slice(&[0, 0]),
                    ..block(&[1 << 29, 7], &[1, 1000])
                },
            )
            .unwrap();
            let row = Buffer::pageable(1001);
            huge.read(row, &block(&[1 << 29, 6], &[1, 1001])).unwrap();
            assert_eq!(row.bytes(), [vec![0], vec![5; 1000]].concat());
            let endless = huge.start(Write, one, &everywhere, null()).unwrap();
            endless.cancel();
            fails(endless.finish(), KVIKIO_ERROR_CANCELLED, &[]);
        }
        let array = Array::create(
            "wide",
            "",
            &kvikio_array_spec {
                compression: KVIKIO_COMPRESSION_ZSTD,
                level: 1,
                ..spec(KVIKIO_TYPE_UINT8, &[32, 8 << 20], &[1, 8 << 20])
            },
        )
        .unwrap();
        let chunk = Buffer::with_bytes(Memory::Pageable, &vec![5; 8 * MIB]);
        let before = peak_memory();
        array
            .write(chunk, &kvikio_selection { memory_stride: leak_slice(&[0, 1]), ..everywhere })
            .unwrap();
        let column = Buffer::pageable(32);
        array.read(column, &block(&[0, 9], &[32, 1])).unwrap();
        assert_eq!(column.bytes(), [5; 32]);
        assert!(peak_memory() < before + 64 * MIB, "{} MiB more", (peak_memory() - before) / MIB);
    });
}

#[test]
fn a_forked_child_can_use_its_parents_arrays() {
    no_driver().run(|| {
        let bytes = random_bytes(MIB, 3);
        for store in STORES {
            store_array(store, "a", &compressed(&[MIB as u64], &[100_000]), &bytes);
            let array = Array::open(store, "a", "r").unwrap();
            in_forked_child(|| {
                assert_same(&array.contents().unwrap(), &bytes);
                array.close().unwrap();
            });
            assert_same(&array.contents().unwrap(), &bytes);
        }
    });
}

#[test]
fn an_hdf5_file_that_is_being_read_keeps_writers_out() {
    no_driver().run(|| {
        let spec = compressed(&[4], &[2]);
        let writer = Array::with_bytes("a.h5", "a", &spec, &[1; 4]);
        let buffer = Buffer::with_bytes(Memory::Pageable, &[2; 4]);
        let reader = Array::open("a.h5", "a", "r").unwrap();
        fails(writer.write(buffer, null()), KVIKIO_ERROR_IO, &["close the arrays"]);
        in_forked_child(|| {
            drop(fails(Array::create("a.h5", "b", &spec), KVIKIO_ERROR_IO, &["is locked"]))
        });
        reader.close().unwrap();
        assert_eq!(descriptors_of("a.h5"), 0);
        writer.write(buffer, null()).unwrap();
        Array::create(
            "a.h5",
            "a",
            &kvikio_array_spec { flags: KVIKIO_CREATE_REPLACE, ..compressed(&[3], &[2]) },
        )
        .unwrap();
        fails(writer.write(buffer, null()), KVIKIO_ERROR_IO, &["has changed"]);
    });
}

#[test]
fn uncompressed_chunks_go_through_cufile_where_files_would() {
    double().with("KVIKIO_COMPAT_MODE", "OFF").run(|| {
        let (bytes, buffer) = (random_bytes(2 * MIB, 4), Buffer::device(2 * MIB));
        for (store, total) in STORES.into_iter().zip([2 * MIB, 4 * MIB]) {
            Array::with_bytes(
                store,
                "a",
                &spec(KVIKIO_TYPE_UINT8, &[2 * MIB as u64], &[300_000]),
                &bytes,
            )
            .read(buffer, null())
            .unwrap();
            assert_same(&buffer.bytes(), &bytes);
            assert_eq!(DEFAULT_CONTEXT.counter("read.cufile.bytes"), total);
        }
    });
}
