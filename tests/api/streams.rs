//! Transfers that run in a CUDA stream's order.

use std::sync::mpsc;

use crate::support::cuda::{DEFAULT_STREAM, keep_busy, new_stream, synchronize};
use crate::support::*;

/// Starts a write to "data" as a batch of paths, which goes through the stream kernel and not in steps.
fn write_with_kernel(buffer: Buffer, stream: usize) -> Result<Future> {
    path_batch_with("r+", &[("data", buffer, 0)], std::ptr::null(), &on_stream(stream))
}

#[test]
fn a_transfer_follows_earlier_work_and_later_work_follows_it() {
    any_driver().with("KVIKIO_PINNED_BUDGET", "1M").run(|| {
        let bytes = random_file("data", 5 * MIB + 3);
        for stream in [prepared_stream(), new_stream(true), DEFAULT_STREAM, cuda::PER_THREAD_STREAM]
        {
            for memory in [Memory::Device, Memory::Pinned, Memory::Pool, Memory::Managed] {
                let buffer = Buffer::new(memory, bytes.len());
                let copy = Buffer::device(bytes.len());
                let (source, target) = (open("data", "r"), open("copy", "w"));
                synchronize(DEFAULT_STREAM);
                let (busy, calls) = (keep_busy(stream), fault::calls("pread"));
                buffer.set_on(stream, 1);
                let read = source.start(Read, buffer, 0, &on_stream(stream)).unwrap();
                copy.copy_on(stream, buffer);
                let write = target.start(Write, copy, 0, &on_stream(stream)).unwrap();
                copy.set_on(stream, 2);
                pause();
                assert!(read.is_pending() && fault::calls("pread") == calls);
                drop(busy);
                synchronize(stream);
                let actual = [read, write].map(|future| future.wait_for(0));
                assert_eq!(actual, [Ok(bytes.len()), Ok(bytes.len())]);
                assert_file("copy", &bytes);
            }
        }
        assert!(DEFAULT_CONTEXT.counter("pinned.peak") <= MIB);
    });
}

#[test]
fn pageable_memory_is_ordered_too_and_a_read_sees_an_earlier_write() {
    any_driver().run(|| {
        let (stream, bytes, file) =
            (prepared_stream(), random_bytes(3 * MIB, 1), open("data", "w+"));
        let from = Buffer::with_bytes(Memory::Pageable, &bytes);
        let into = Buffer::pageable(3 * MIB);
        let busy = keep_busy(stream);
        file.start(Write, from.part(1, 3 * MIB - 1), 0, &on_stream(stream)).unwrap().detach();
        file.start(Read, into, 0, &on_stream(stream)).unwrap().detach();
        drop(busy);
        synchronize(stream);
        assert_same(&into.bytes()[..3 * MIB - 1], &bytes[1..]);
    });
}

#[test]
fn a_running_transfer_needs_neither_the_driver_nor_a_worker() {
    double().with("KVIKIO_PINNED_BUDGET", "64K").with("KVIKIO_NTHREADS", "2").run(|| {
        let (stream, bytes) = (prepared_stream(), random_file("data", MIB));
        let [ordinary, buffer] = [(); 2].map(|()| Buffer::device(MIB));
        let (file, busy) = (open("data", "r"), keep_busy(stream));
        let read = file.start(Read, buffer, 0, &on_stream(stream)).unwrap();
        let write =
            path_batch_with("w", &[("copy", buffer, 0)], std::ptr::null(), &on_stream(stream))
                .unwrap();

        let waiting = fault::hold("pread", 0);
        let stuck = file.pread(ordinary, 0);
        waiting.until_stalled(1);
        let driver = fault::hold("driver", 0);
        drop((waiting, busy));
        assert_eq!((read.wait_passively(), write.wait_passively()), (Ok(MIB), Ok(MIB)));
        assert!(stuck.is_pending());
        drop(driver);
        assert_file("copy", &bytes);
        assert_eq!(stuck.finish(), Ok(MIB));
        assert!(DEFAULT_CONTEXT.counter("pinned.peak") <= 64 * KIB);
    });
}

#[test]
fn a_blocked_stream_holds_no_worker_or_buffer_that_other_streams_need() {
    double().with("KVIKIO_PINNED_BUDGET", "64K").with("KVIKIO_NTHREADS", "1").run(|| {
        let (blocked, bytes, file) =
            (prepared_stream(), random_file("data", MIB), open("data", "r"));
        let read_on = |stream| {
            let buffer = Buffer::device(200 * KIB);
            (buffer, file.start(Read, buffer, 0, &on_stream(stream)).unwrap())
        };
        let busy = keep_busy(blocked);
        let waiting = Vec::from_iter((0..10).map(|_| read_on(blocked)));
        let finish = |(buffer, future): (Buffer, Future)| {
            assert_eq!(future.wait_passively(), Ok(buffer.size));
            assert_same(&buffer.bytes(), &bytes[..buffer.size]);
        };
        Vec::from_iter((0..40).map(|_| read_on(new_stream(false)))).into_iter().for_each(finish);
        drop(busy);
        waiting.into_iter().for_each(finish);
    });
}

#[test]
fn a_failed_or_cancelled_transfer_releases_its_stream() {
    any_driver().run(|| {
        let (stream, bytes) = (prepared_stream(), random_file("data", 16 * MIB));
        let file = open("data", "r+");
        let buffer = Buffer::with_bytes(Memory::Device, &vec![0; 16 * MIB]);
        let start = |direction| file.start(direction, buffer, 0, &on_stream(stream)).unwrap();

        let busy = keep_busy(stream);
        let early = write_with_kernel(buffer, stream).unwrap();
        early.cancel();
        assert_eq!(fails(early.finish(), KVIKIO_ERROR_CANCELLED, &[]).done, 0);
        drop(busy);
        synchronize(stream);
        assert_file("data", &bytes);

        let stall = fault::hold("pread", 3);
        let late = start(Read);
        stall.until_stalled(1);
        late.cancel();
        drop(stall);
        synchronize(stream);
        let done = fails(late.wait_for(0), KVIKIO_ERROR_CANCELLED, &[]).done;
        assert_same(&buffer.part(0, done).bytes(), &bytes[..done]);

        fault::once("pwrite", 2, libc::EIO);
        start(Write).detach();
        synchronize(stream);
        fails(file.close(), KVIKIO_ERROR_IO, &["write", "Input/output error"]);
    });
}

#[test]
fn a_callback_may_wait_for_the_stream() {
    any_driver().with("KVIKIO_NTHREADS", "1").run(|| {
        let (stream, file) = (prepared_stream(), open("data", "w"));
        let (buffer, busy, (sender, receiver)) =
            (Buffer::device(MIB), keep_busy(stream), mpsc::channel());
        let [first, second] =
            [0, MIB].map(|offset| file.start(Write, buffer, offset, &on_stream(stream)).unwrap());
        first.notify(move || {
            synchronize(stream);
            sender.send(second.wait_for(0)).unwrap();
        });
        drop(busy);
        assert_eq!(receiver.recv(), Ok(Ok(MIB)));
    });
}

#[test]
fn a_context_that_fails_before_or_during_a_transfer_fails_it() {
    for (moment, after_calls) in [("running kernel", 0), ("kernel command", 2)] {
        double().run(|| {
            let (stream, buffer) = (prepared_stream(), Buffer::device(8 * MIB));
            fault::once(moment, after_calls, fault::ILLEGAL_ADDRESS);
            random_file("data", 1);
            let future = write_with_kernel(buffer, stream).unwrap();
            eventually(|| fault::calls(moment) > after_calls);
            fault::always("cuStreamQuery", fault::ILLEGAL_ADDRESS);
            fails(future.finish(), KVIKIO_ERROR_CUDA, &["context has failed", "ILLEGAL_ADDRESS"]);
        });
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_that_faults_fails_the_transfer_behind_it() {
    any_driver().run(|| {
        let (stream, buffer, kernel) =
            (prepared_stream(), Buffer::device(MIB), cuda::XorKernel::load());
        let busy = keep_busy(stream);
        kernel.launch(stream, Buffer { address: 64, ..buffer }, buffer, 0);
        let future = open("data", "w").start(Write, buffer, 0, &on_stream(stream)).unwrap();
        drop(busy);
        fails(future.finish(), KVIKIO_ERROR_CUDA, &["context has failed"]);
    });
}

#[test]
fn a_start_that_fails_leaves_nothing_behind() {
    double().run(|| {
        cuda::use_device(0);
        let (stream, file, buffer) = (new_stream(false), open("data", "w"), Buffer::device(MIB));
        let start = || write_with_kernel(buffer, stream);
        for (call, after_calls) in [
            ("cuMemHostRegister_v2", 0),
            ("cuMemHostRegister_v2", 1),
            ("cuMemHostRegister_v2", 2),
            ("cuLaunchKernel", 0),
            ("cuStreamGetCtx", 0),
        ] {
            fault::once(call, after_calls, fault::OUT_OF_MEMORY);
            assert_eq!(start().unwrap_err().status, KVIKIO_ERROR_OUT_OF_MEMORY, "{call}");
        }
        assert_eq!((file.size(), DEFAULT_CONTEXT.counter("queue.depth")), (0, 0));
        assert_eq!((start().unwrap().finish(), file.close()), (Ok(MIB), Ok(())));
    });
}

#[test]
fn a_request_that_cannot_run_on_its_stream_is_refused() {
    double().run(|| {
        let (stream, file, buffer) = (prepared_stream(), open("data", "w"), Buffer::device(MIB));
        let write = move |file: File, buffer, options| file.start(Write, buffer, 0, &options);
        let result = write(file, buffer, kvikio_io_options { flags: 0, ..on_stream(stream) });
        fails(result, INVALID, &["KVIKIO_IO_ON_STREAM"]);
        let result = write(
            file,
            buffer,
            kvikio_io_options {
                flags: KVIKIO_IO_ON_STREAM | KVIKIO_IO_UNORDERED,
                ..on_stream(stream)
            },
        );
        fails(result, INVALID, &["unordered"]);
        fails(write(open("log", "a"), buffer, on_stream(stream)), INVALID, &["cannot append"]);
        cuda::use_device(1);
        fails(write(file, Buffer::device(1), on_stream(stream)), INVALID, &["different devices"]);
        assert_eq!(write(file, buffer, on_stream(stream)).unwrap().finish(), Ok(MIB));

        let without_context = std::thread::spawn(move || {
            let host = Buffer::pageable(1);
            assert_eq!(write(file, buffer, on_stream(DEFAULT_STREAM)).unwrap().finish(), Ok(MIB));
            assert_eq!(write(file, host, on_stream(DEFAULT_STREAM)).unwrap().finish(), Ok(1));
        });
        without_context.join().unwrap();
    });
}

#[test]
fn without_cuda_a_transfer_on_the_default_stream_is_done_when_the_call_returns() {
    for machine in [no_driver(), any_driver()] {
        machine.run(|| {
            let (bytes, buffer) = (random_file("data", 4 * MIB), Buffer::pageable(4 * MIB));
            DEFAULT_CONTEXT.prepare_stream(DEFAULT_STREAM).unwrap();
            let future =
                open("data", "r").start(Read, buffer, 0, &on_stream(DEFAULT_STREAM)).unwrap();
            assert_eq!(future.wait_for(0), Ok(4 * MIB));
            assert_same(&buffer.bytes(), &bytes);
        });
    }
}

#[test]
fn a_freed_context_gives_back_its_stream_workers_and_pinned_memory() {
    double().run(|| {
        let (stream, context) = (prepared_stream(), Context::create().unwrap());
        let file = context.open("data", "w");
        let busy = keep_busy(stream);
        let future = file.start(Write, Buffer::device(4 * MIB), 0, &on_stream(stream)).unwrap();
        context.free();
        drop(busy);
        file.close().unwrap();
        eventually(|| {
            fault::calls("cuMemHostUnregister") == 1 && worker_threads().len() <= PERMANENT_THREADS
        });
        assert_eq!(future.finish(), Ok(4 * MIB));
        DEFAULT_CONTEXT.trim();
        assert_eq!(DEFAULT_CONTEXT.counter("pinned.bytes"), 0);
    });
}

#[test]
fn an_exit_finishes_the_writes_on_a_stream_and_the_reads_that_feed_them() {
    any_driver().run_then(
        || {
            std::fs::write("data", [9; MIB]).unwrap();
            let stream = prepared_stream();
            let buffer = Buffer::with_bytes(Memory::Device, &[0; 4 * MIB]);
            fault::hold("pwrite", 0).release_soon();
            for (direction, name, mode) in
                [(Write, "other", "w"), (Read, "data", "r"), (Write, "copy", "w")]
            {
                open(name, mode)
                    .start(direction, buffer.part(0, MIB), 0, &on_stream(stream))
                    .unwrap()
                    .detach();
            }
        },
        |machine, _| assert_file(&machine.path("copy"), &[9; MIB]),
    );
}

#[test]
fn an_exit_releases_a_stream_whose_transfer_has_stalled() {
    extern "C" fn wait_for_the_device() {
        synchronize(DEFAULT_STREAM);
    }
    double().run(|| {
        let buffer = Buffer::device(MIB);
        unsafe { libc::atexit(wait_for_the_device) };
        let stall = fault::hold("pwrite", 0);
        let future = open("data", "w").start(Write, buffer, 0, &on_stream(DEFAULT_STREAM));
        stall.until_stalled(1);
        assert!(future.unwrap().is_pending());
        std::mem::forget(stall);
    });
}

#[test]
fn a_temporary_driver_failure_is_not_treated_as_permanent() {
    double().run(|| {
        cuda::use_device(0);
        let (stream, buffer) = (new_stream(false), Buffer::device(MIB));
        fault::once("cuModuleLoadData", 0, fault::OUT_OF_MEMORY);
        fails(DEFAULT_CONTEXT.prepare_stream(stream), KVIKIO_ERROR_OUT_OF_MEMORY, &["kernels"]);
        DEFAULT_CONTEXT.prepare_stream(stream).unwrap();
        let busy = keep_busy(stream);
        fault::once("cuStreamQuery", 0, fault::OUT_OF_MEMORY);
        let future = open("data", "w").start(Write, buffer, 0, &on_stream(stream)).unwrap();
        eventually(|| fault::calls("cuStreamQuery") > 0);
        drop(busy);
        assert_eq!(future.finish(), Ok(MIB));
    });
}

#[test]
#[ignore = "needs a GPU"]
fn blocking_launches_do_not_hang() {
    any_driver().with("CUDA_LAUNCH_BLOCKING", "1").run(|| {
        let (stream, bytes, buffer) =
            (prepared_stream(), random_file("data", 8 * MIB), Buffer::device(8 * MIB));
        let actual = open("data", "r").start(Read, buffer, 0, &on_stream(stream)).unwrap().finish();
        assert_eq!(actual, Ok(8 * MIB));
        assert_same(&buffer.bytes(), &bytes);
    });
}

#[test]
fn a_running_transfer_of_an_array_does_not_need_the_driver() {
    double().with("KVIKIO_NTHREADS", "1").run(|| {
        let (stream, bytes) = (prepared_stream(), random_bytes(MIB, 1));
        let codecs =
            [0, KVIKIO_COMPRESSION_GZIP, KVIKIO_COMPRESSION_ZSTD, KVIKIO_COMPRESSION_BLOSC];
        let stores = codecs.map(|codec| ("a.zarr", codec)).into_iter().chain([("a.h5", codecs[1])]);
        let arrays = Vec::from_iter(stores.map(|(path, compression)| {
            let stored = kvikio_array_spec {
                compression,
                ..spec(KVIKIO_TYPE_UINT8, &[MIB as u64], &[300_000])
            };
            Array::with_bytes(path, &compression.to_string(), &stored, &bytes)
        }));
        let buffer = Buffer::device(MIB);
        let busy = keep_busy(stream);
        let start = |array: &Array, direction| {
            array.start(direction, buffer, std::ptr::null(), &on_stream(stream)).unwrap()
        };
        let futures =
            Vec::from_iter(arrays.iter().flat_map(|it| [start(it, Read), start(it, Write)]));
        let driver = fault::hold("driver", 0);
        drop(busy);
        futures.iter().for_each(|future| assert_eq!(future.wait_passively(), Ok(MIB)));
        drop(driver);
        assert_same(&buffer.bytes(), &bytes);
    });
}
