//! Which threads do the work, and with how much pinned memory.

use std::sync::mpsc;

use crate::support::*;

#[test]
fn a_small_request_runs_on_the_calling_thread() {
    any_driver().run(|| {
        random_file("data", MIB);
        for memory in Memory::HOST_AND_DEVICE {
            let (file, buffer) = (open("data", "r"), Buffer::new(memory, 64 * KIB));
            assert!(!file.pread(buffer.part(0, 4 * KIB), 0).is_pending());
            assert_eq!(file.read(buffer, 0), Ok(64 * KIB));
        }
        assert!(worker_threads().is_empty());
    });
}

#[test]
fn a_middle_sized_request_is_spread_over_all_threads_and_no_more() {
    no_driver().with("KVIKIO_NTHREADS", "8").run(|| {
        random_file("data", 4 * MIB);
        let stall = fault::hold("pread", 0);
        let future = open("data", "r").pread(Buffer::pageable(4 * MIB), 0);
        stall.until_stalled(8);
        pause();
        assert_eq!((fault::calls("pread"), DEFAULT_CONTEXT.counter("workers")), (8, 8));
        drop(stall);
        assert_eq!(future.finish(), Ok(4 * MIB));
    });
}

#[test]
fn a_large_request_starves_small_ones_of_neither_workers_nor_bounce_buffers() {
    double().with("KVIKIO_NTHREADS", "2").with("KVIKIO_PINNED_BUDGET", "512K").run(|| {
        let (zeros, small) = (open("/dev/zero", "r"), Buffer::device(64 * KIB));
        let large = zeros.pread(Buffer::device(8 << 30), 0);
        eventually(|| large.progress() > 0);
        for _ in 0..5 {
            assert_eq!(zeros.pread(small, 0).wait_passively(), Ok(64 * KIB));
            assert_eq!(zeros.read(small, 0), Ok(64 * KIB));
        }
        large.cancel();
        fails(large.finish(), KVIKIO_ERROR_CANCELLED, &[]);
    });
}

#[test]
fn a_copy_overlaps_the_next_read() {
    double().with("KVIKIO_NTHREADS", "1").with("KVIKIO_TASK_SIZE", "4K").run(|| {
        random_file("data", MIB);
        let buffer = Buffer::device(MIB);
        let waits = fault::hold("cuStreamSynchronize", 0);
        let future = open("data", "r").pread(buffer, 0);
        waits.until_stalled(1);
        // Without overlap, the first wait would follow the first read.
        assert!(fault::calls("pread") > 1 && DEFAULT_CONTEXT.counter("to_device.copies") > 0);
        drop(waits);
        assert_eq!(future.finish(), Ok(MIB));
    });
}

#[test]
fn a_long_read_sends_its_copies_together_if_the_driver_can() {
    double().with("KVIKIO_NTHREADS", "13").with("KVIKIO_BOUNCE_BUFFER_SIZE", "16K").run(|| {
        let bytes = random_file("data", 4 * MIB);
        for is_supported in [true, false] {
            let buffer = Buffer::device(4 * MIB);
            let read = || assert_eq!(open("data", "r").read(buffer, 0), Ok(4 * MIB));
            assert_eq!(
                fault::calls_during("cuMemcpyAsync", read),
                if is_supported { 0 } else { 256 }
            );
            assert!(!is_supported || (64..256).contains(&fault::calls("cuMemcpyBatchAsync")));
            assert_same(&buffer.bytes(), &bytes);
            fault::always("cuMemcpyBatchAsync", fault::NOT_SUPPORTED);
        }
    });
}

#[test]
fn a_long_read_with_few_threads_sends_each_copy_by_itself() {
    double().with("KVIKIO_NTHREADS", "12").with("KVIKIO_BOUNCE_BUFFER_SIZE", "16K").run(|| {
        let (bytes, buffer) = (random_file("data", 4 * MIB), Buffer::device(4 * MIB));
        assert_eq!(open("data", "r").read(buffer, 0), Ok(4 * MIB));
        assert_eq!(fault::calls("cuMemcpyHtoDAsync_v2"), 256);
        assert_same(&buffer.bytes(), &bytes);
    });
}

#[test]
fn pinned_memory_grows_on_demand_within_the_budget() {
    any_driver().with("KVIKIO_NTHREADS", "12").with("KVIKIO_PINNED_BUDGET", "1M").run(|| {
        let bytes = random_file("data", 16 * MIB);
        let (file, buffer) = (open("data", "r"), Buffer::device(16 * MIB));
        file.read(Buffer::pageable(MIB), 0).unwrap();
        assert_eq!(DEFAULT_CONTEXT.counter("pinned.bytes"), 0);
        file.read(buffer.part(0, 1), 0).unwrap();
        assert!((1..MIB).contains(&DEFAULT_CONTEXT.counter("pinned.bytes")));
        file.read(buffer, 0).unwrap();
        assert_same(&buffer.bytes(), &bytes);
        assert!(DEFAULT_CONTEXT.counter("pinned.peak") <= MIB);
        DEFAULT_CONTEXT.set("PINNED_BUDGET", "64K").unwrap();
        assert!(DEFAULT_CONTEXT.counter("pinned.bytes") <= 64 * KIB);
    });
}

#[test]
fn idle_workers_are_never_scheduled_and_take_no_signals() {
    no_driver().run(|| {
        open("/dev/zero", "r").pread(Buffer::pageable(16 * MIB), 0).wait_passively().unwrap();
        let statuses = || -> Vec<String> {
            let is_relevant = |line: &&str| {
                ["State", "SigBlk", "ctxt_switches"].iter().any(|key| line.contains(key))
            };
            let status =
                |task: std::path::PathBuf| std::fs::read_to_string(task.join("status")).unwrap();
            worker_threads()
                .into_iter()
                .map(|task| status(task).lines().filter(is_relevant).collect())
                .collect()
        };
        let mut asleep = statuses();
        eventually(|| {
            let before = statuses();
            (0..4).for_each(|_| pause());
            asleep = statuses();
            before == asleep && asleep.iter().all(|status| status.contains("sleeping"))
        });
        let mask =
            u64::from_str_radix(&asleep[0].split("SigBlk:\t").nth(1).unwrap()[..16], 16).unwrap();
        assert!(mask >> (libc::SIGINT - 1) & 1 == 1 && mask >> (libc::SIGSEGV - 1) & 1 == 0);
    });
}

#[test]
fn with_a_pool_per_block_device_a_stalled_disk_holds_up_no_other() {
    no_driver()
        .with("KVIKIO_NTHREADS", "1")
        .with("KVIKIO_THREAD_POOL_PER_BLOCK_DEVICE", "yes")
        .run(|| {
            let buffer = Buffer::pageable(2 * MIB);
            let stall = fault::hold("pwrite", 0);
            let writes =
                ["first", "second"].map(|path| open(path, "w").pwrite(buffer.part(0, MIB), 0));
            stall.until_stalled(1);
            let actual = open("/dev/zero", "r").pread(buffer.part(MIB, MIB), 0).wait_passively();
            assert_eq!(actual, Ok(MIB));
            assert_eq!((fault::calls("pwrite"), DEFAULT_CONTEXT.counter("workers")), (1, 2));
            drop(stall);
            writes.into_iter().for_each(|write| assert_eq!(write.finish(), Ok(MIB)));
        });
}

#[test]
fn many_threads_share_a_file_while_others_resize_the_pools() {
    const REGION: usize = MIB + 1001;
    any_driver().run(|| {
        let (file, (running, all_done)) = (open("data", "w+"), mpsc::channel::<()>());
        std::thread::scope(|scope| {
            for index in 0..6 {
                let running = running.clone();
                scope.spawn(move || {
                    let [from, into] =
                        [(); 2].map(|()| Buffer::new(Memory::HOST_AND_DEVICE[index % 2], REGION));
                    for round in 0..25 {
                        let bytes = random_bytes(REGION, (index * 100 + round) as u64);
                        from.fill(&bytes);
                        assert_eq!(file.pwrite(from, index * REGION).wait_passively(), Ok(REGION));
                        let cancelled = file.pread(into, index * REGION);
                        cancelled.cancel();
                        cancelled.free();
                        assert_eq!(file.read(into, index * REGION), Ok(REGION));
                        assert_same(&into.bytes(), &bytes);
                    }
                    drop(running);
                });
            }
            drop(running);
            while all_done.recv_timeout(std::time::Duration::from_millis(2))
                != Err(mpsc::RecvTimeoutError::Disconnected)
            {
                let resize = |threads, budget| {
                    DEFAULT_CONTEXT
                        .set("NTHREADS", threads)
                        .and(DEFAULT_CONTEXT.set("PINNED_BUDGET", budget))
                };
                let other = scope.spawn(move || resize("1", "64K"));
                resize("9", "8M").and(other.join().unwrap()).unwrap();
            }
        });
        DEFAULT_CONTEXT.set("NTHREADS", "2").unwrap();
        eventually(|| worker_threads().len() <= 2);
    });
}
