//! When the system or the driver misbehaves: the right bytes, or a clear error.

use crate::support::*;
use crate::transfers::check_random_transfers;

#[test]
fn interrupted_and_short_calls_are_repeated() {
    for code in [libc::EINTR, fault::SHORT] {
        any_driver().run(|| {
            fault::every("pread", 2, code);
            fault::every("pwrite", 2, code);
            for (direct, memory) in
                ["off", "on"].into_iter().flat_map(|d| Memory::HOST_AND_DEVICE.map(|m| (d, m)))
            {
                DEFAULT_CONTEXT.set("AUTO_DIRECT_IO_READ", direct).unwrap();
                DEFAULT_CONTEXT.set("AUTO_DIRECT_IO_READ_OVERREAD", direct).unwrap();
                check_random_transfers(memory, 1, 40, |_| {});
            }
        });
    }
    no_driver().run(|| {
        ["open", "fsync", "fallocate"].iter().for_each(|call| fault::every(call, 2, libc::EINTR));
        let file = open("data", "w");
        checked(unsafe { kvikio_file_preallocate(file.0, 9) }).unwrap();
        file.sync().unwrap();
        assert_file("data", &[0; 9]);
    });
}

#[test]
fn a_full_disk_stops_a_write_and_the_count_is_the_bytes_stored() {
    any_driver().run(|| {
        let (bytes, free_space) = (random_bytes(16 * MIB, 1), 5 * MIB + 64 * KIB);
        fault::fill_disk_at(free_space);
        for memory in Memory::HOST_AND_DEVICE {
            let file = open("data", "w");
            let outcome = file.write(Buffer::with_bytes(memory, &bytes), 0);
            let failure =
                fails(outcome, KVIKIO_ERROR_NO_SPACE, &["write", "offset 0", "data", "No space"]);
            let actual = (failure.done, failure.native);
            assert_eq!(actual, (free_space, (KVIKIO_SOURCE_ERRNO, libc::ENOSPC)));
            file.close().unwrap();
            assert_file("data", &bytes[..free_space]);
        }
        assert_eq!(DEFAULT_CONTEXT.counter("write.failures"), 2);
    });
}

#[test]
fn a_write_failure_is_reported_by_the_first_wait_sync_or_close() {
    no_driver().run(|| {
        let buffer = Buffer::pageable(MIB);
        let fail_a_write = || {
            let file = open("/dev/full", "w");
            (file, file.pwrite(buffer, 0))
        };
        for abandon in [Future::detach, Future::free] {
            let (file, future) = fail_a_write();
            abandon(future);
            fails(file.close(), KVIKIO_ERROR_NO_SPACE, &["close", "write", "/dev/full"]);
        }
        let (file, future) = fail_a_write();
        fails(future.finish(), KVIKIO_ERROR_NO_SPACE, &["/dev/full"]);
        file.close().unwrap();

        let (file, future) = fail_a_write();
        fails(file.sync(), KVIKIO_ERROR_NO_SPACE, &["sync", "write"]);
        file.close().unwrap();
        fails(future.finish(), KVIKIO_ERROR_NO_SPACE, &["/dev/full"]);
    });
}

#[test]
fn a_failed_sync_is_reported() {
    no_driver().run(|| {
        fault::always("fsync", libc::EIO);
        fails(open("data", "w").sync(), KVIKIO_ERROR_IO, &["sync", "data"]);
    });
}

#[test]
fn after_any_failed_call_the_count_is_true_and_the_next_request_works() {
    const CALLS: [&str; 14] = [
        "pread",
        "pwrite",
        "cuPointerGetAttributes",
        "cuCtxGetId",
        "cuCtxPushCurrent_v2",
        "cuThreadExchangeStreamCaptureMode",
        "cuStreamIsCapturing",
        "cuStreamQuery",
        "cuStreamCreate",
        "cuStreamSynchronize",
        "cuMemHostRegister_v2",
        "cuMemcpyHtoDAsync_v2",
        "cuMemcpyDtoHAsync_v2",
        "fallocate",
    ];
    double().run(|| {
        let bytes = random_file("source", 3 * MIB);
        let mut failures = 0;
        cuda::use_device(0);
        for (call, after_calls) in
            CALLS.into_iter().flat_map(|call| [0, 1, 3, 8].map(|n| (call, n)))
        {
            let own_context = cuda::driver_output("cuCtxCreate_v2", &[0, 0]);
            let from = Buffer::with_bytes(Memory::Device, &bytes);
            let into = Buffer::device(3 * MIB);
            let context = Context::create().unwrap();
            let (source, target) = (context.open("source", "r"), context.open("target", "w"));
            let code = if call.starts_with("cu") { fault::ILLEGAL_ADDRESS } else { libc::EIO };

            fault::once(call, after_calls, code);
            let read = source.pread_with(into, 0, std::ptr::null()).and_then(Future::finish);
            let written = target.write(from, 0);
            fault::clear(call);
            for (outcome, actual) in
                [(read, into.bytes()), (written, std::fs::read("target").unwrap())]
            {
                let done = outcome.map_or_else(
                    |failure| {
                        assert_eq!(failure.native.1, code, "{failure:?}");
                        failures += 1;
                        if failure.done == usize::MAX { 0 } else { failure.done }
                    },
                    |_| bytes.len(),
                );
                assert!(actual[..done] == bytes[..done], "{call} after {after_calls}");
            }
            assert_eq!(source.read(into, 0), Ok(3 * MIB), "{call} after {after_calls}");
            assert_same(&into.bytes(), &bytes);
            assert_eq!(cuda::current_context(), own_context);
            source.close().and(target.close()).unwrap();
            context.free();
            cuda::driver_output("cuCtxPopCurrent_v2", &[]);
        }
        assert!(failures > 20, "only {failures} faults were met");
    });
}

#[test]
fn a_cuda_failure_is_named_even_if_its_code_is_unknown() {
    double().run(|| {
        random_file("data", 10);
        let (file, buffer) = (open("data", "r"), Buffer::device(10));
        for (code, name) in [(700, "CUDA_ERROR_ILLEGAL_ADDRESS"), (917, "unknown error (917)")] {
            fault::once("cuMemcpyHtoDAsync_v2", 0, code);
            let failure = fails(
                file.read(buffer, 0),
                KVIKIO_ERROR_CUDA,
                &["data", "cuMemcpyHtoDAsync", name],
            );
            assert_eq!((failure.done, failure.native), (0, (KVIKIO_SOURCE_CUDA, code)));
        }
    });
}

#[test]
fn transfers_go_on_unpinned_when_pinning_fails() {
    let body = || {
        fault::always("cuMemHostRegister_v2", fault::OUT_OF_MEMORY);
        check_random_transfers(Memory::Device, 1, 40, |_| {});
        assert!(DEFAULT_CONTEXT.counter("pinned.failures") > 0);
        assert_eq!(DEFAULT_CONTEXT.counter("pinned.peak"), 0);
    };
    double()
        .with("KVIKIO_LOG_LEVEL", "warn")
        .run_then(body, |_, log| assert_mentions(log, &["not pinned"]));
}

#[test]
fn without_threads_a_blocking_call_works_and_a_future_is_refused() {
    no_driver().run(|| {
        let bytes = random_file("data", 4 * MIB);
        let (file, buffer) = (open("data", "r"), Buffer::pageable(4 * MIB));
        fault::always("pthread_create", libc::EAGAIN);
        assert_eq!(file.read(buffer, 0), Ok(4 * MIB));
        assert_same(&buffer.bytes(), &bytes);
        fails(file.pread_with(buffer, 0, std::ptr::null()), KVIKIO_ERROR_IO, &["worker thread"]);
        fault::clear("pthread_create");
        assert_eq!(file.pread(buffer, 0).wait_passively(), Ok(4 * MIB));
    });
}

#[test]
fn on_nfs_a_file_that_others_may_write_is_not_written_in_whole_pages() {
    let waits_for_server = |mode: &str| {
        let file = File::open("a", mode).unwrap();
        let is_file = |fd: &i32| {
            std::fs::read_link(format!("/proc/self/fd/{fd}")).is_ok_and(|it| it.ends_with("a"))
        };
        let flags = unsafe { libc::fcntl((0..1024).find(is_file).unwrap(), libc::F_GETFL) };
        file.close().unwrap();
        flags & libc::O_DSYNC != 0
    };
    no_driver().run(|| {
        assert_eq!(["w", "r+"].map(waits_for_server), [false, false]);
        fault::always("statfs", libc::NFS_SUPER_MAGIC as i32);
        assert_eq!(["w", "r+", "a", "r"].map(waits_for_server), [false, true, false, false]);
    });
}
