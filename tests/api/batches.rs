//! Batches on open files: results for each item, refusals, and shared system calls.

use std::ptr::{null, null_mut};

use crate::support::*;

/// Returns `count` items of `size` bytes, `pitch` apart in the file and reversed in `buffer`.
fn spaced(file: File, buffer: Buffer, count: usize, size: usize, pitch: usize) -> Vec<BatchItem> {
    (0..count).map(|i| (file, buffer.part((count - 1 - i) * size, size), i * pitch)).collect()
}

#[test]
fn nearby_items_share_a_system_call_and_small_items_share_a_copy() {
    any_driver().with("KVIKIO_NTHREADS", "1").run(|| {
        random_file("data", 4 * MIB);
        let file = open("data", "r+");
        for memory in Memory::HOST_AND_DEVICE {
            let buffer = Buffer::new(memory, MIB);
            let calls_for = |direction, name, pitch| {
                let items = spaced(file, buffer, 400, 100, pitch);
                fault::calls_during(name, || {
                    assert_eq!(batch(direction, &items).unwrap().finish(), Ok(40_000))
                })
            };
            assert!(calls_for(Read, "pread", 100) <= 3 && calls_for(Read, "pread", 300) <= 3);
            assert!(calls_for(Write, "pwrite", 100) <= 3);
            let actual = (calls_for(Read, "pread", 10_000), calls_for(Write, "pwrite", 101));
            assert_eq!(actual, (400, 400));
        }
        assert!(
            DEFAULT_CONTEXT.counter("to_device.copies") <= 9
                && DEFAULT_CONTEXT.counter("from_device.copies") <= 6
        );
        assert_eq!(DEFAULT_CONTEXT.counter("read.bounce.bytes"), 120_000);
        assert_eq!(DEFAULT_CONTEXT.counter("write.host.requests"), 2);
    });
}

#[test]
fn an_item_fails_alone_even_if_it_was_merged() {
    any_driver().run(|| {
        let bytes = random_file("data", 1000);
        let (file, good) = (open("data", "r+"), Buffer::device(1000));
        let unmapped = Buffer { address: 4096, size: 100, memory: Memory::Pageable };
        let mut items = spaced(file, good, 10, 100, 100);
        items[4].1 = unmapped;
        for direction in [Read, Write] {
            let future = batch(direction, &items).unwrap();
            let failure =
                fails(future.wait(), INVALID, &["item 4", "offset 400 of data", "Bad address"]);
            assert_eq!(failure.done, 900);
            assert_eq!(fails(future.item(4), INVALID, &["item 4"]).native.1, libc::EFAULT);
            for index in (0..10).filter(|&index| index != 4) {
                assert_eq!(future.item(index), Ok(100));
                assert_same(&items[index].1.bytes(), &bytes[100 * index..][..100]);
            }
        }
        assert_file("data", &bytes);
    });
}

#[test]
fn a_full_disk_fails_the_items_past_it_and_each_file_reports_its_own() {
    any_driver().run(|| {
        for memory in Memory::HOST_AND_DEVICE {
            let (small, large, buffer) =
                (open("small", "w"), open("large", "w"), Buffer::new(memory, MIB));
            fault::fill_disk_at(250);
            let items =
                [spaced(small, buffer, 2, 100, 100), spaced(large, buffer, 5, 100, 100)].concat();
            let future = batch(Write, &items).unwrap();
            assert_eq!(small.close(), Ok(()));
            let result = large.close();
            fails(result, KVIKIO_ERROR_NO_SPACE, &["item 4", "after 50 bytes", "3 items failed"]);
            let counts: Vec<_> =
                (0..7).map(|index| future.item(index).map_err(|failure| failure.done)).collect();
            assert_eq!(counts, [Ok(100), Ok(100), Ok(100), Ok(100), Err(50), Err(0), Err(0)]);
            assert_eq!(future.finish().unwrap_err().done, 450);
        }
    });
}

#[test]
fn finished_items_are_collected_before_the_rest_and_each_once() {
    any_driver().with("KVIKIO_NTHREADS", "1").run(|| {
        let bytes = random_file("data", 8 * MIB);
        for memory in Memory::HOST_AND_DEVICE {
            let items =
                spaced(open("data", "r"), Buffer::new(memory, 8 * MIB), 16, 300 * KIB, 400 * KIB);
            let stall = fault::hold("pread", 10);
            let future = batch(Read, &items).unwrap();
            let mut collected = future.collect(KVIKIO_FOREVER, 2).unwrap();
            assert_eq!(future.item(collected[0]), Ok(300 * KIB));
            assert_same(
                &items[collected[0]].1.bytes(),
                &bytes[items[collected[0]].2..][..300 * KIB],
            );
            stall.until_stalled(1);
            while let Ok(more) = future.collect(0, 3) {
                collected.extend(more);
            }
            fails(future.collect(1_000_000, 3), KVIKIO_NOT_READY, &[]);
            fails(future.item(15), KVIKIO_NOT_READY, &[]);
            assert!(future.is_pending() && future.progress() > 0);
            drop(stall);
            while let Some(more) =
                future.collect(KVIKIO_FOREVER, 5).ok().filter(|more| !more.is_empty())
            {
                collected.extend(more);
            }
            collected.sort();
            assert_eq!(collected, Vec::from_iter(0..16));
        }
    });
}

#[test]
fn cancelling_keeps_the_items_that_are_done() {
    no_driver().with("KVIKIO_NTHREADS", "1").run(|| {
        random_file("data", 8 * MIB);
        let items = spaced(open("data", "r"), Buffer::pageable(8 * MIB), 8, MIB, MIB);
        let stall = fault::hold("pread", 2);
        let future = batch(Read, &items).unwrap();
        stall.until_stalled(1);
        future.cancel();
        fails(future.item(7), KVIKIO_ERROR_CANCELLED, &["item 7"]);
        drop(stall);
        assert_eq!(fails(future.wait(), KVIKIO_ERROR_CANCELLED, &["item 3"]).done, 3 * MIB);
        assert_eq!(future.item(2), Ok(MIB));
    });
}

#[test]
fn items_that_would_overwrite_each_other_are_refused_before_any_io() {
    no_driver().run(|| {
        let (file, twin, other) = (open("data", "w+"), open("data", "r+"), open("other", "w"));
        let buffer = Buffer::pageable(MIB);
        let (ten, later) = (buffer.part(0, 10), buffer.part(100, 10));
        for second in [file, twin] {
            let items = [(second, ten, 59), (file, ten, 0), (other, ten, 55), (file, ten, 50)];
            fails(batch(Write, &items), INVALID, &["items 0 and 3 overlap in their file"]);
        }
        let items = [(file, later, 0), (file, ten, 0), (file, buffer.part(9, 5), 50)];
        fails(batch(Read, &items), INVALID, &["items 1 and 2 overlap in memory"]);
        // Another thread checks so many.
        let mut items = Vec::from_iter(
            (0..20_000).map(|at| (file, buffer.part(at * 7919 % 20_000 * 10, 10), at)),
        );
        items.push((file, buffer.part(79_199, 1), 0));
        fails(batch(Read, &items), INVALID, &["items 1 and 20000 overlap in memory"]);
        assert_eq!(fault::calls("pwrite") + fault::calls("pread"), 0);

        let touching = [(file, ten, 10), (twin, ten, 0), (file, buffer.part(0, 0), 5)];
        assert_eq!(batch(Write, &touching).unwrap().finish(), Ok(20));
    });
}

#[test]
fn an_invalid_item_fails_the_call_with_its_index() {
    any_driver().run(|| {
        let (file, buffer) = (open("data", "w"), Buffer::device(2 * MIB));
        let wrong = |item, words: &[&str]| {
            let result = batch(Write, &[(file, buffer, 0), item]);
            fails(result, INVALID, &[&["item 1"], words].concat());
        };
        wrong((File(null_mut()), buffer, 0), &["`file` is NULL"]);
        wrong((file, Buffer { address: 0, ..buffer }, 9 * MIB), &["buffer is NULL"]);
        wrong((file, Buffer { size: 1 << 40, ..buffer }, 9 * MIB), &["allocation ends"]);
        wrong((file, buffer, usize::MAX - MIB), &["largest file offset"]);
        wrong((open("data", "r"), buffer, 9 * MIB), &["reading only"]);
        wrong((open("log", "a"), buffer, 0), &["log", "cannot append"]);
        assert_eq!(file.size(), 0);

        let read = |ranges, count| {
            out_value(null_mut(), |out| unsafe { kvikio_read_batch(ranges, count, null(), out) })
        };
        fails(read(null(), 1), INVALID, &["`ranges` is NULL"]);
        let result = read(std::ptr::dangling(), KVIKIO_MAX_BATCH_ITEMS + 1);
        fails(result, INVALID, &["limit of 33554432"]);
        let empty = Future(read(null(), 0).unwrap());
        assert_eq!((empty.wait(), empty.collect(0, 1)), (Ok(0), Ok(vec![])));
        fails(empty.item(0), INVALID, &["no item 0"]);
        fails(empty.collect(0, 0), INVALID, &["capacity"]);
        fails(file.pwrite(buffer, 0).item(0), INVALID, &["not a batch"]);
    });
}

#[test]
fn an_item_far_longer_than_its_file_ends_with_the_file() {
    no_driver().run(|| {
        let (bytes, buffer) = (random_file("data", MIB + 1), Buffer::pageable(2 * MIB));
        let endless = Buffer { size: 1 << 60, ..buffer };
        assert_eq!(batch(Read, &[(open("data", "r"), endless, 0)]).unwrap().finish(), Ok(MIB + 1));
        assert_same(&buffer.part(0, MIB + 1).bytes(), &bytes);
    });
}

#[test]
fn a_batch_may_mix_devices_and_waits_for_the_default_stream_of_each() {
    double().run(|| {
        let (bytes, file) = (random_file("data", MIB), open("data", "r"));
        let buffers = [0, 1].map(|device| (cuda::use_device(device), Buffer::device(MIB)));
        // This loads the kernels, which a busy device would put off.
        assert_eq!(file.pread(buffers[1].1.part(0, 1), 0).finish(), Ok(1));
        let (busy, reads) = (cuda::keep_busy(cuda::DEFAULT_STREAM), fault::calls("pread"));
        let items: Vec<_> =
            (0..200).map(|i| (file, buffers[i % 2].1.part(i * 50, 50), i * 50)).collect();
        let future = batch(Read, &items).unwrap();
        pause();
        assert_eq!(fault::calls("pread"), reads);
        drop(busy);
        assert_eq!(future.finish(), Ok(10_000));
        assert!(DEFAULT_CONTEXT.counter("to_device.copies") < 10);
        assert_items_read(&items, &bytes);
    });
}

#[test]
fn only_uncached_items_are_prefetched_with_fadvise() {
    no_driver().run(|| {
        random_file("data", 16 * MIB);
        let (file, buffer) = (open("data", "r"), Buffer::pageable(MIB));
        let read = || batch(Read, &spaced(file, buffer, 16, 4 * KIB, MIB)).unwrap().finish();
        assert_eq!((read(), fault::calls("fadvise")), (Ok(64 * KIB), 0));
        fault::always("preadv2", libc::EAGAIN);
        assert_eq!((read(), fault::calls("fadvise")), (Ok(64 * KIB), 16));
    });
}

/// Makes `io_uring_setup` fail in this process, as container runtimes do.
fn forbid_io_uring() {
    let step = |code: u32, k: u32, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_io_uring_setup as u32, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
    }
}

#[test]
fn direct_reads_go_through_io_uring_where_that_is_allowed() {
    for is_forbidden in [false, true] {
        any_driver().with("KVIKIO_AUTO_DIRECT_IO_READ", "on").run(|| {
            if is_forbidden {
                forbid_io_uring();
            }
            let (bytes, file) = (random_file("data", 8 * MIB), open("data", "r"));
            for memory in Memory::HOST_AND_DEVICE {
                let items = spaced(file, Buffer::new(memory, MIB), 16, 8 * KIB, 32 * KIB);
                assert_eq!(batch(Read, &items).unwrap().finish(), Ok(128 * KIB));
                assert_items_read(&items, &bytes);
            }
            assert_eq!(DEFAULT_CONTEXT.counter("read.direct.bytes"), 256 * KIB);
            assert_eq!(
                fault::calls("pread"),
                if io_uring::IoUring::new(1).is_ok() { 0 } else { 32 }
            );
        });
    }
}

#[test]
fn direct_io_that_is_refused_in_mid_batch_loses_no_item() {
    no_driver().with("KVIKIO_AUTO_DIRECT_IO_READ", "on").run(|| {
        let (bytes, buffer) = (random_file("data", MIB), Buffer::pageable(MIB));
        let mut items = spaced(open("data", "r"), buffer.part(1, MIB - 1), 6, 8 * KIB, 32 * KIB);
        // Only this unaligned item is read outside io_uring, and so gets the injected refusal.
        items[0].2 = 1;
        fault::always("pread.direct", libc::EINVAL);
        assert_eq!(batch(Read, &items).unwrap().finish(), Ok(48 * KIB));
        assert_items_read(&items, &bytes);
    });
}

#[test]
fn a_long_batch_of_small_reads_gives_its_threads_descriptors_until_the_file_closes() {
    no_driver().with("KVIKIO_TASK_SIZE", "256K").run(|| {
        let (bytes, file) = (random_file("data", 16 * MIB), open("data", "r"));
        let items = spaced(file, Buffer::pageable(MIB), 4096, 100, 4 * KIB);
        batch(Read, &items[..200]).unwrap().finish().unwrap();
        assert_eq!(descriptors_of("data"), 1);
        batch(Read, &items).unwrap().finish().unwrap();
        assert_items_read(&items, &bytes);
        assert!((2..=6).contains(&descriptors_of("data")));
        file.close().unwrap();
        assert_eq!(descriptors_of("data"), 0);
    });
}
