//! Futures: waiting, polling, cancelling and callbacks.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;

use crate::support::*;

const MILLISECOND: i64 = 1_000_000;

fn file_and_buffer(size: usize) -> (File, Buffer, Vec<u8>) {
    let bytes = random_file("data", size);
    (open("data", "r+"), Buffer::pageable(size), bytes)
}

#[test]
fn a_future_is_pending_until_its_bytes_are_there_and_then_keeps_its_result() {
    no_driver().run(|| {
        let (file, buffer, bytes) = file_and_buffer(4 * MIB);
        let stall = fault::hold("pread", 3);
        let future = file
            .pread_with(buffer, 0, &kvikio_io_options { task_size: 64 * KIB, ..io_options() })
            .unwrap();
        eventually(|| future.progress() == 3 * 64 * KIB);
        assert!(future.is_pending());
        assert_eq!(fails(future.wait_for(5 * MILLISECOND), KVIKIO_NOT_READY, &[]).done, 0);
        assert_eq!(DEFAULT_CONTEXT.counter("queue.depth"), 1);
        stall.release_soon();
        std::thread::scope(|scope| {
            for wait in
                [Future::wait, Future::wait_passively, |future: Future| future.wait_for(i64::MAX)]
            {
                scope.spawn(move || assert_eq!(wait(future), Ok(4 * MIB)));
            }
        });
        assert_same(&buffer.bytes(), &bytes);
        future.cancel();
        assert_eq!((future.wait_for(0), future.progress()), (Ok(4 * MIB), 4 * MIB));
    });
}

#[test]
fn wait_any_finds_the_one_that_completes() {
    no_driver().run(|| {
        let (file, buffer, _) = file_and_buffer(MIB);
        let (reads, writes) = (fault::hold("pread", 0), fault::hold("pwrite", 0));
        let none = Future(std::ptr::null_mut());
        let futures = [
            none,
            file.pread(buffer.part(0, 64 * KIB), 0),
            file.pwrite(buffer.part(MIB / 2, 64 * KIB), MIB),
        ];
        fails(wait_any(&futures, 5 * MILLISECOND), KVIKIO_NOT_READY, &[]);
        writes.release_soon();
        assert_eq!(wait_any(&futures, KVIKIO_FOREVER), Ok(2));
        drop(reads);
        assert_eq!(wait_any(&futures[..2], KVIKIO_FOREVER), Ok(1));
        assert_eq!(wait_any(&futures, 0), Ok(1));
        fails(wait_any(&[none], KVIKIO_FOREVER), INVALID, &["no future"]);
    });
}

#[test]
fn a_cancelled_request_waits_for_its_running_tasks_and_gives_a_true_count() {
    no_driver().run(|| {
        let (file, buffer, bytes) = file_and_buffer(80 * MIB);
        let stall = fault::hold("pread", 5);
        let future = file.pread(buffer, 0);
        stall.until_stalled(4);
        future.cancel();
        pause();
        assert!(future.is_pending());
        drop(stall);
        let done = fails(future.wait(), KVIKIO_ERROR_CANCELLED, &["data", "cancelled"]).done;
        assert!(done > 0 && done < 80 * MIB);
        assert_same(&buffer.bytes()[..done], &bytes[..done]);
        assert_eq!(fault::calls("pread"), 9);
    });
}

#[test]
fn a_queued_write_is_cancelled_at_once_and_the_close_succeeds() {
    no_driver().with("KVIKIO_NTHREADS", "1").run(|| {
        let (file, buffer, bytes) = file_and_buffer(MIB);
        let stall = fault::hold("pread", 0);
        file.pread(buffer, 0).detach();
        stall.until_stalled(1);
        let write = file.pwrite(Buffer::pageable(MIB), 0);
        write.cancel();
        assert_eq!(wait_any(&[write], 0), Ok(0));
        write.detach();
        drop(stall);
        file.close().unwrap();
        assert_file("data", &bytes);
    });
}

#[test]
fn each_callback_runs_once_after_the_bytes_are_there() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    no_driver().run(|| {
        let (file, buffer, bytes) = file_and_buffer(MIB);
        let stall = fault::hold("pread", 0);
        let future = file.pread(buffer, 0);
        let check = move || {
            pause();
            assert_same(&buffer.bytes(), &bytes);
            assert_eq!(future.wait(), Ok(MIB));
            CALLS.fetch_add(1, SeqCst);
        };
        future.notify(check.clone());
        future.notify(check.clone());
        drop(stall);
        future.wait_passively().unwrap();
        future.notify(check);
        future.free();
        assert_eq!(CALLS.load(SeqCst), 3);
    });
}

#[test]
fn a_detached_request_goes_on_and_still_calls_back() {
    no_driver().run(|| {
        let (file, buffer, bytes) = file_and_buffer(MIB);
        let (stall, (sender, receiver)) = (fault::hold("pread", 0), mpsc::channel());
        let future = file.pread(buffer, 0);
        future.notify(move || sender.send(()).unwrap());
        future.detach();
        drop(stall);
        receiver.recv().unwrap();
        assert_same(&buffer.bytes(), &bytes);
    });
}

#[test]
fn a_callback_on_the_only_worker_may_wait_free_and_close() {
    any_driver().with("KVIKIO_NTHREADS", "1").with("KVIKIO_PINNED_BUDGET", "256K").run(|| {
        let bytes = random_file("data", MIB);
        let buffer = Buffer::device(MIB);
        let (file, log) = (open("data", "r"), open("log", "a"));
        let (stall, (sender, receiver)) = (fault::hold("pread", 0), mpsc::channel());
        let first = file.pread(buffer, 0);
        first.notify(move || {
            assert_eq!(file.read(buffer, 0), Ok(MIB));
            assert_eq!(file.pread(buffer, 0).wait(), Ok(MIB));
            assert_eq!(file.pread(buffer, 0).wait_passively(), Ok(MIB));
            assert_eq!(wait_any(&[file.pread(buffer, 0)], KVIKIO_FOREVER), Ok(0));
            let polled = file.pread(buffer, 0);
            eventually(|| !polled.is_pending());
            log.pwrite(buffer, 0).detach();
            assert_eq!(log.write(buffer, 0), Ok(MIB));
            first.free();
            sender.send(file.close().and(log.close())).unwrap();
        });
        drop(stall);
        receiver.recv().unwrap().unwrap();
        assert_file("log", &bytes.repeat(2));
        eventually(|| DEFAULT_CONTEXT.counter("workers") == 1);
    });
}

#[test]
fn close_waits_for_a_long_chain_of_callbacks_that_use_the_file() {
    const LINKS: usize = 50_000;
    fn write_from(file: File, buffer: Buffer, offset: usize) {
        if offset < LINKS {
            let future = file.pwrite(buffer, offset);
            future.notify(move || write_from(file, buffer, offset + 1));
            future.detach();
        }
    }
    no_driver().run(|| {
        let file = open("data", "w");
        write_from(file, Buffer::with_bytes(Memory::Pageable, b"k"), 0);
        file.close().unwrap();
        assert_file("data", &[b'k'; LINKS]);
    });
}
