//! Small reads to a device that are queued together, and merged into shared copies.

use std::ptr::null;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::channel;

use crate::support::*;

const SIZE: usize = 20 * KIB;

/// Starts the reads while every worker is stalled, so that all but the first few are merged.
fn while_workers_stall(start: impl FnOnce() -> Vec<Future>) -> Vec<Future> {
    let _hold = fault::hold("pread", 0);
    start()
}

#[test]
fn merged_reads_each_get_their_own_bytes_count_and_failure() {
    any_driver().run(|| {
        let contents = [random_file("one", 3 * MIB), random_file("two", 3 * MIB + 1)];
        let files = ["one", "two"].map(|name| open(name, "r"));
        let device = Buffer::device(24 * MIB);
        let mut random = fastrand::Rng::with_seed(5);
        let mut expected = vec![0; device.size];
        device.fill(&expected);
        let plan = |index: usize| {
            (
                random.usize(..2),
                index * 40 * KIB + random.usize(..9),
                random.usize(16 * KIB..39 * KIB),
                random.usize(..3 * MIB + SIZE),
            )
        };
        let reads: Vec<_> = (0..600).map(plan).collect();
        let futures = while_workers_stall(|| {
            reads
                .iter()
                .map(|&(file, at, size, offset)| files[file].pread(device.part(at, size), offset))
                .collect()
        });
        for (future, &(file, at, size, offset)) in futures.iter().zip(&reads) {
            let bytes = contents[file].get(offset..).unwrap_or_default();
            let count = size.min(bytes.len());
            assert_eq!(future.wait_passively(), Ok(count));
            expected[at..][..count].copy_from_slice(&bytes[..count]);
        }
        assert_same(&device.bytes(), &expected);
        assert!(DEFAULT_CONTEXT.counter("to_device.copies") < 60);
        assert_eq!(
            ["read.bounce.requests", "queue.depth"].map(|name| DEFAULT_CONTEXT.counter(name)),
            [600, 0]
        );
    });
}

#[test]
fn a_failure_or_a_cancellation_affects_only_one_of_the_merged_reads() {
    any_driver().run(|| {
        let (bytes, file) = (random_file("data", 4 * MIB), open("data", "r"));
        let part = |index: usize| index * 3 * SIZE;
        let device = Buffer::device(4 * MIB);
        let futures = while_workers_stall(|| {
            let futures: Vec<_> = (0..60)
                .map(|index| file.pread(device.part(part(index), SIZE), part(index)))
                .collect();
            futures[30].cancel();
            fault::once("pread", 20, libc::EIO);
            futures
        });
        let (outcomes, arrived): (Vec<_>, _) =
            (futures.iter().map(|future| future.wait_passively()).collect(), device.bytes());
        let failures: Vec<_> =
            outcomes.iter().filter_map(|outcome| Some(outcome.as_ref().err()?.status)).collect();
        assert!(failures.len() == 2 && failures.contains(&KVIKIO_ERROR_IO), "{failures:?}");
        assert_eq!(outcomes[30].as_ref().unwrap_err().status, KVIKIO_ERROR_CANCELLED);
        for index in (0..60).filter(|&index| outcomes[index].is_ok()) {
            assert_same(&arrived[part(index)..][..SIZE], &bytes[part(index)..][..SIZE]);
        }
    });
}

#[test]
fn a_callback_may_wait_for_a_read_that_was_merged_with_its_own() {
    any_driver().with("KVIKIO_NTHREADS", "1").run(|| {
        random_file("data", MIB);
        let (file, device, (sender, receiver)) =
            (open("data", "r"), Buffer::device(MIB), channel());
        while_workers_stall(|| {
            let futures: Vec<_> = (0..5)
                .map(|index| file.pread_with(device.part(index * SIZE, SIZE), 0, null()).unwrap())
                .collect();
            let last = futures[4];
            last.notify(|| ());
            futures[2].notify(move || {
                let outcome = last.wait_passively();
                last.free();
                sender.send(outcome).unwrap();
            });
            futures
        });
        assert_eq!(receiver.recv().unwrap(), Ok(SIZE));
        file.close().unwrap();
    });
}

#[test]
fn a_request_can_have_its_own_gds_threshold() {
    no_driver().run(|| {
        random_file("data", MIB);
        let (file, buffer) = (open("data", "r"), Buffer::pageable(100 * KIB));
        let read = |buffer, gds_threshold| {
            file.pread_with(buffer, 0, &kvikio_io_options { gds_threshold, ..sized() }).unwrap()
        };
        assert!(!read(buffer, MIB).is_pending());
        let _hold = fault::hold("pread", 0);
        assert!(read(buffer.part(0, 1), 1).is_pending());
    });
}

#[test]
fn a_loop_of_reads_seldom_queries_the_default_stream_and_still_waits_for_it() {
    any_driver().run(|| {
        let (bytes, file, device) =
            (random_file("data", SIZE), open("data", "r"), Buffer::device(400 * SIZE));
        let read = |index| file.pread(device.part(index * SIZE, SIZE), 0);
        let hold = fault::hold("pread", 0);
        let mut futures: Vec<_> = (0..300).map(read).collect();
        assert!(fault::calls("cuStreamQuery") < 40);
        let busy = cuda::keep_busy(cuda::DEFAULT_STREAM);
        device.part(300 * SIZE, 100 * SIZE).set_on(cuda::DEFAULT_STREAM, 1);
        futures.extend((300..400).map(read));
        drop(hold);
        pause();
        assert!(futures[300..].iter().all(|future| future.is_pending()));
        drop(busy);
        futures.into_iter().for_each(|future| assert_eq!(future.finish(), Ok(SIZE)));
        assert_same(&device.bytes(), &bytes.repeat(400));
        assert!(
            fault::calls("cuStreamAddCallback") < 50
                && DEFAULT_CONTEXT.counter("to_device.copies") < 80
        );
    });
}

#[test]
fn an_ordered_read_in_a_loop_holds_up_none_of_the_unordered_ones() {
    any_driver().run(|| {
        random_file("data", SIZE);
        let (file, device) = (open("data", "r"), Buffer::device(100 * SIZE));
        let read = |index| {
            let flags = if index == 60 { 0 } else { KVIKIO_IO_UNORDERED };
            let options = kvikio_io_options { flags, ..sized() };
            file.pread_with(device.part(index * SIZE, SIZE), 0, &options).unwrap()
        };
        // The first merged reads load a kernel, which would wait for the busy stream.
        let warming_up = while_workers_stall(|| (0..100).map(read).collect());
        warming_up.into_iter().for_each(|future| assert_eq!(future.finish(), Ok(SIZE)));
        let busy = cuda::keep_busy(cuda::DEFAULT_STREAM);
        let mut futures = while_workers_stall(|| (0..100).map(read).collect());
        let ordered = futures.remove(60);
        futures.into_iter().for_each(|future| assert_eq!(future.finish(), Ok(SIZE)));
        assert!(ordered.is_pending());
        drop(busy);
        assert_eq!(ordered.finish(), Ok(SIZE));
    });
}

/// Stalls the only worker in a first read, and queues reads for the rest of `device` behind it.
fn queue_behind_stalled_read(file: File, device: Buffer) -> (fault::Hold, Vec<Future>) {
    let read = |index| file.pread(device.part(index * SIZE, SIZE), index * SIZE);
    let (stall, mut futures) = (fault::hold("pread", 0), vec![read(0)]);
    stall.until_stalled(1);
    futures.extend((1..device.size / SIZE).map(read));
    (stall, futures)
}

#[test]
fn closing_waits_for_a_loops_reads_and_each_of_their_callbacks() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    any_driver().with("KVIKIO_NTHREADS", "1").run(|| {
        let (bytes, file) = (random_file("data", 200 * SIZE), open("data", "r"));
        let device = Buffer::device(bytes.len());
        let (stall, futures) = queue_behind_stalled_read(file, device);
        for future in futures.iter().chain(&futures[100..]) {
            future.notify(|| _ = CALLS.fetch_add(1, SeqCst));
        }
        stall.release_soon();
        file.close().unwrap();
        assert_eq!(CALLS.load(SeqCst), 300);
        assert_same(&device.bytes(), &bytes);
        assert_eq!(descriptors_of("data"), 0);
        futures.into_iter().for_each(|future| assert_eq!(future.finish(), Ok(SIZE)));
    });
}

#[test]
fn queued_reads_of_a_loop_finish_only_in_the_parent_after_a_fork() {
    any_driver().with("KVIKIO_NTHREADS", "1").run(|| {
        let (bytes, file) = (random_file("data", 50 * SIZE), open("data", "r"));
        let device = Buffer::device(bytes.len());
        let (stall, futures) = queue_behind_stalled_read(file, device);
        in_forked_child(|| {
            fails(futures[49].finish(), UNAVAILABLE, &["data", "forked"]);
            file.close().unwrap();
        });
        drop(stall);
        futures.into_iter().for_each(|future| assert_eq!(future.finish(), Ok(SIZE)));
        assert_same(&device.bytes(), &bytes);
    });
}

#[test]
fn loops_on_many_threads_keep_their_files_buffers_and_settings_apart() {
    any_driver().run(|| {
        let contents = ["0", "1", "2"].map(|name| random_file(name, 2 * MIB));
        let files = ["0", "1", "2"].map(|name| open(name, "r"));
        let work = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let device = Buffer::device(500 * SIZE);
            let (mut expected, mut futures, mut file) = (Vec::new(), Vec::<Future>::new(), 0);
            for index in 0..500 {
                match random.u8(..60) {
                    0 => file = random.usize(..3),
                    1 => DEFAULT_CONTEXT
                        .set("TASK_SIZE", &random.usize(SIZE..MIB).to_string())
                        .unwrap(),
                    2 => _ = futures.last().map(|future| future.is_pending()),
                    _ => {}
                }
                let offset = random.usize(..MIB);
                expected.extend_from_slice(&contents[file][offset..][..SIZE]);
                futures.push(files[file].pread(device.part(index * SIZE, SIZE), offset));
            }
            futures.into_iter().for_each(|future| assert_eq!(future.finish(), Ok(SIZE)));
            assert_same(&device.bytes(), &expected);
        };
        std::thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || work(seed))));
        assert_eq!(DEFAULT_CONTEXT.counter("read.bounce.requests"), 2000);
    });
}
