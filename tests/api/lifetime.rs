//! Handles freed early, forks, and exits.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::support::*;

#[test]
fn a_write_in_flight_lands_in_its_own_file_whatever_is_freed_first() {
    any_driver().run(|| {
        let bytes = random_bytes(8 * MIB, 1);
        for memory in Memory::HOST_AND_DEVICE {
            let context = Context::create().unwrap();
            let buffer = Buffer::with_bytes(memory, &bytes);
            let file = context.open("first", "w");
            context.free();
            fault::hold("pwrite", 0).release_soon();
            let future = file.pwrite(buffer, 0);
            file.close().unwrap();
            open("second", "w");
            assert!(!future.is_pending());
            assert_eq!(future.finish(), Ok(8 * MIB));
            assert_file("first", &bytes);
            assert_file("second", b"");
        }
    });
}

#[test]
fn a_freed_context_leaves_no_thread_and_no_pinned_memory() {
    double().run(|| {
        let (context, buffer) = (Context::create().unwrap(), Buffer::device(8 * MIB));
        let file = context.open("data", "w");
        file.pwrite(buffer, 0).wait_passively().unwrap();
        assert!(!worker_threads().is_empty() && context.counter("pinned.bytes") > 0);
        file.close().unwrap();
        context.free();
        assert_eq!(fault::calls("cuMemHostUnregister"), fault::calls("cuMemHostRegister_v2"));
        eventually(|| worker_threads().is_empty());
    });
}

#[test]
fn a_forked_child_does_host_io_and_is_told_why_device_io_fails() {
    any_driver().run(|| {
        let bytes = random_file("data", 4 * MIB);
        let (file, device) = (open("data", "r+"), Buffer::device(4 * MIB));
        let finished = file.pread(device, 0);
        finished.wait().unwrap();
        in_forked_child(|| {
            assert_eq!(finished.finish(), Ok(4 * MIB));
            assert_eq!(DEFAULT_CONTEXT.counter("read.bounce.bytes"), 0);
            for file in [file, open("data", "r+")] {
                let host = Buffer::pageable(4 * MIB);
                assert_eq!(file.pread(host, 0).wait_passively(), Ok(4 * MIB));
                assert_same(&host.bytes(), &bytes);
                fails(file.read(device, 0), INVALID, &["forked child"]);
                fails(file.write(device.part(1, MIB), 0), INVALID, &["forked child"]);
                file.close().unwrap();
            }
        });
        assert_file("data", &bytes);
        assert_eq!(file.read(device.part(0, MIB), 1), Ok(MIB));
        assert_same(&device.part(0, MIB).bytes(), &bytes[1..=MIB]);
    });
}

#[test]
fn a_child_forked_after_host_io_can_still_use_cuda() {
    any_driver().run(|| {
        let bytes = random_file("data", MIB);
        let file = open("data", "r");
        file.read(Buffer::pageable(MIB), 0).unwrap();
        in_forked_child(|| {
            let device = Buffer::device(MIB);
            assert_eq!(file.read(device, 0), Ok(MIB));
            assert_same(&device.bytes(), &bytes);
        });
    });
}

#[test]
fn a_request_in_flight_at_a_fork_finishes_only_in_the_parent() {
    no_driver().run(|| {
        let (file, bytes) = (open("data", "w"), random_bytes(MIB, 1));
        let stall = fault::hold("pwrite", 0);
        let future = file.pwrite(Buffer::with_bytes(Memory::Pageable, &bytes), 0);
        stall.until_stalled(1);
        in_forked_child(|| {
            assert_eq!(wait_any(&[future], KVIKIO_FOREVER), Ok(0));
            fails(future.finish(), UNAVAILABLE, &["data", "forked"]);
            file.close().unwrap();
        });
        drop(stall);
        assert_eq!(future.finish(), Ok(MIB));
        assert_file("data", &bytes);
    });
}

#[test]
fn a_fork_at_any_moment_leaves_the_child_working() {
    no_driver().with("KVIKIO_LOG_LEVEL", "trace").with("KVIKIO_LOG_FILE", "log").run(|| {
        let bytes = random_file("data", MIB);
        let (file, stop) = (open("data", "r"), AtomicBool::new(false));
        DEFAULT_CONTEXT
            .set("TASK_SIZE", "300000")
            .and(DEFAULT_CONTEXT.set("NTHREADS", "1"))
            .unwrap();
        std::thread::scope(|scope| {
            let _stops = OnDrop(|| stop.store(true, SeqCst));
            scope.spawn(|| {
                let buffer = Buffer::pageable(MIB);
                for threads in ["1", "5"].iter().cycle().take_while(|_| !stop.load(SeqCst)) {
                    DEFAULT_CONTEXT.set("NTHREADS", threads).unwrap();
                    file.pread(buffer, 0).finish().unwrap();
                }
            });
            for _ in 0..100 {
                in_forked_child(|| {
                    let buffer = Buffer::pageable(MIB);
                    assert_eq!(DEFAULT_CONTEXT.number("TASK_SIZE"), Ok(300_000));
                    assert!(matches!(DEFAULT_CONTEXT.number("NTHREADS"), Ok(1 | 5)));
                    DEFAULT_CONTEXT.set("NTHREADS", "2").unwrap();
                    assert_eq!(file.read(buffer, 0), Ok(MIB));
                    assert_same(&buffer.bytes(), &bytes);
                });
            }
        });
    });
}

#[test]
fn exit_finishes_the_writes_in_flight_and_drops_the_reads() {
    let bytes = random_bytes(32 * MIB, 1);
    for memory in Memory::HOST_AND_DEVICE {
        let body = || {
            let (from, into) = (Buffer::with_bytes(memory, &bytes), Buffer::new(memory, 256 * MIB));
            let zeros = open("/dev/zero", "r");
            // These reads would run past the test's time limit, unless the exit drops them.
            (0..30_000).for_each(|_| zeros.pread(into, 0).detach());
            fault::hold("pwrite", 0).release_soon();
            open("data", "w").pwrite(from, 0).detach();
        };
        any_driver().run_then(body, |machine, _| assert_file(&machine.path("data"), &bytes));
    }
}

#[test]
fn exit_finishes_a_write_that_a_callback_starts() {
    let bytes = random_bytes(32 * MIB, 1);
    let body = || {
        let (file, buffer) = (open("data", "w"), Buffer::with_bytes(Memory::Pageable, &bytes));
        fault::hold("pwrite", 0).release_soon();
        file.pwrite(buffer.part(0, MIB), 0).notify(move || {
            pause();
            open("second", "w").pwrite(buffer, 0).detach();
        });
    };
    no_driver().run_then(body, |machine, _| assert_file(&machine.path("second"), &bytes));
}

#[test]
fn exit_does_not_hang_on_a_write_that_never_ends() {
    let body = || {
        std::mem::forget(fault::hold("pwrite", 0));
        open("data", "w").pwrite(Buffer::pageable(MIB), 0).detach();
    };
    no_driver()
        .with("KVIKIO_LOG_LEVEL", "error")
        .run_then(body, |_, log| assert_mentions(log, &["stalled", "data"]));
}

#[test]
fn the_applications_exit_handlers_can_still_do_io() {
    static FILE: OnceLock<File> = OnceLock::new();
    extern "C" fn exit_handler() {
        let file = *FILE.get().unwrap();
        assert_eq!(
            file.pwrite(Buffer::with_bytes(Memory::Pageable, &[7; MIB]), 0).wait_passively(),
            Ok(MIB)
        );
        file.close().unwrap();
        fails(File::open("missing", "r"), KVIKIO_ERROR_NOT_FOUND, &["missing"]);
    }
    let body = || {
        unsafe { libc::atexit(exit_handler) };
        FILE.get_or_init(|| open("data", "w")).write(Buffer::pageable(MIB), 0).unwrap();
    };
    no_driver().run_then(body, |machine, _| assert_file(&machine.path("data"), &[7; MIB]));
}

#[test]
fn exit_prints_each_lost_write_that_no_call_has_reported() {
    extern "C" fn close_late() {
        LATE.get().unwrap().publish().unwrap();
    }
    static LATE: OnceLock<File> = OnceLock::new();
    let body = || {
        unsafe { libc::atexit(close_late) };
        let bytes = Buffer::pageable(MIB);
        let draft = |name| File::open_with(name, "w", &atomic_options()).unwrap();
        LATE.get_or_init(|| draft("fine-late"));
        draft("fine-published").publish().unwrap();
        draft("forgotten").write(bytes, 0).unwrap();
        open("/dev/full", "w").pwrite(bytes, 7).detach();
        open("/dev/full", "w").pwrite(bytes, 8).finish().unwrap_err();
        path_batch("w", &[("absent/batch", bytes, 0)]).unwrap().detach();
    };
    no_driver().run_then(body, |_, stderr| {
        assert_mentions(
            stderr,
            &["forgotten was never published", "offset 7 of /dev/full", "absent/batch"],
        );
        assert_eq!(stderr.lines().count(), 3, "{stderr}");
    });
}

#[test]
fn a_driver_load_that_ran_out_of_descriptors_is_retried_later() {
    double().run(|| {
        let limit = libc::rlimit { rlim_cur: 64, rlim_max: 64 };
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
        let count = || out_value(0, |out| unsafe { kvikio_device_count(out) });
        let all_descriptors: Vec<_> =
            std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
        assert!(!count().is_ok_and(|count| count > 0));
        drop(all_descriptors);
        assert!(count().unwrap() > 0);
    });
}
