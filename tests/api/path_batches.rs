//! Batches that name their files by path, for the workers to open.

use std::ptr::null;

use crate::support::*;

/// Leaves the process `spare` more descriptors.
fn limit_descriptors(spare: u64) {
    let used = std::fs::read_dir("/proc/self/fd").unwrap().map(|fd| fd.unwrap().file_name());
    let highest: u64 = used.map(|fd| fd.to_str().unwrap().parse().unwrap()).max().unwrap();
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        limit.rlim_cur = highest + 1;
        assert_eq!(libc::setrlimit(libc::RLIMIT_NOFILE, &limit), 0);
        while libc::dup(2) >= 0 {}
        limit.rlim_cur += spare;
        assert_eq!(libc::setrlimit(libc::RLIMIT_NOFILE, &limit), 0);
    }
}

#[test]
fn thousands_of_files_go_through_a_few_descriptors() {
    for memory in Memory::HOST_AND_DEVICE {
        any_driver().with("KVIKIO_NTHREADS", "8").run(|| {
            let bytes = random_bytes(3000 * 300, 1);
            let from = Buffer::with_bytes(memory, &bytes);
            let into = Buffer::new(memory, bytes.len());
            let items = |buffer: Buffer| {
                Vec::from_iter((0..3000).map(|i| (format!("{i}"), buffer.part(i * 300, 300), 0)))
            };
            // The driver opens descriptors of its own at first.
            path_batch("w", &items(from)[..200]).unwrap().finish().unwrap();
            limit_descriptors(5);
            assert_eq!(path_batch("w", &items(from)).unwrap().finish(), Ok(bytes.len()));
            assert_eq!(path_batch("r", &items(into)).unwrap().finish(), Ok(bytes.len()));
            assert_same(&into.bytes(), &bytes);
            assert_file("2999", &bytes[2999 * 300..]);
        });
    }
}

#[test]
fn atomic_batches_at_once_share_the_descriptors() {
    no_driver().with("KVIKIO_NTHREADS", "16").run(|| {
        let buffer = Buffer::pageable(1);
        DEFAULT_CONTEXT.number("NTHREADS").unwrap();
        limit_descriptors(4);
        let futures = ["a", "b"].map(|batch| {
            let items = Vec::from_iter((0..100).map(|i| (format!("{batch}{i}"), buffer, 0)));
            path_batch_with("w", &items, &atomic_options(), null()).unwrap()
        });
        assert_eq!(futures.map(Future::finish), [Ok(100), Ok(100)]);
    });
}

#[test]
fn finished_files_may_be_removed_while_the_batch_goes_on() {
    no_driver().run(|| {
        let buffer = Buffer::pageable(1);
        let future =
            path_batch("w", &Vec::from_iter((0..1000).map(|i| (format!("{i}"), buffer, 0))))
                .unwrap();
        for _ in 0..1000 {
            std::fs::remove_file(future.collect(KVIKIO_FOREVER, 1).unwrap()[0].to_string())
                .unwrap();
        }
        assert_eq!(future.finish(), Ok(1000));
    });
}

#[test]
fn without_any_descriptor_the_items_fail_and_say_why() {
    no_driver().run(|| {
        let items = Vec::from_iter((0..50).map(|i| (format!("{i}"), Buffer::pageable(1), 0)));
        DEFAULT_CONTEXT.number("NTHREADS").unwrap();
        limit_descriptors(0);
        let result = path_batch("w", &items).unwrap().finish();
        fails(result, KVIKIO_ERROR_IO, &["ulimit -n", "50 items"]);
    });
}

#[test]
fn a_file_that_cannot_be_opened_fails_only_its_own_items() {
    any_driver().run(|| {
        let (bytes, buffer) = (random_file("data", 100), Buffer::device(400));
        let part = |index: usize, size| buffer.part(100 * index, size);
        let items = [
            ("missing", part(0, 50), 0),
            ("data", part(1, 100), 20),
            (".", part(2, 5), 0),
            ("absent", part(3, 0), 0),
            ("", part(3, 1), 0),
        ];
        let future = path_batch("r", &items).unwrap();
        assert_eq!(
            fails(future.wait(), KVIKIO_ERROR_NOT_FOUND, &["item 0", "missing", "4 items"]).done,
            80
        );
        assert_eq!(future.item(1), Ok(80));
        assert_same(&part(1, 80).bytes(), &bytes[20..]);
        fails(future.item(2), INVALID, &["directory"]);
        fails(future.item(3), KVIKIO_ERROR_NOT_FOUND, &["absent"]);
        fails(future.item(4), KVIKIO_ERROR_NOT_FOUND, &[]);
    });
}

#[test]
fn the_mode_applies_once_to_each_file() {
    no_driver().run(|| {
        let bytes = random_bytes(5 * MIB, 1);
        let buffer = Buffer::with_bytes(Memory::Pageable, &bytes);
        random_file("old", 6 * MIB);
        let items = [
            ("old", buffer.part(MIB, 4 * MIB), MIB),
            ("empty", buffer.part(0, 0), 0),
            ("old", buffer.part(0, MIB), 0),
        ];
        assert_eq!(path_batch("w", &items).unwrap().finish(), Ok(5 * MIB));
        assert_file("old", &bytes);
        assert_file("empty", b"");
        fails(path_batch("wx", &items).unwrap().finish(), KVIKIO_ERROR_EXISTS, &["3 items"]);
        fails(path_batch("a", &items), INVALID, &["cannot append"]);
        fails(path_batch("rb", &items), INVALID, &["\"rb\" is for reading only"]);
        fails(path_batch("w", &[items[0], items[0]]), INVALID, &["overlap"]);
        assert_file("old", &bytes);
    });
}

#[test]
fn a_second_path_to_a_written_file_joins_its_draft_or_else_fails() {
    no_driver().with("KVIKIO_NTHREADS", "1").run(|| {
        let buffer = Buffer::with_bytes(Memory::Pageable, b"first second");
        std::os::unix::fs::symlink("data", "link").unwrap();
        for other in ["./data", "link"] {
            let items = [("data", buffer.part(0, 5), 0), (other, buffer.part(5, 7), 5)];
            let actual = path_batch_with("w", &items, &atomic_options(), null()).unwrap().finish();
            assert_eq!(actual, Ok(12));
            assert_file("data", b"first second");
            fails(path_batch("w", &items).unwrap().finish(), INVALID, &["item 1", "another path"]);
            assert_file("data", b"first");
        }
        let misplaced = kvikio_io_options { flags: KVIKIO_OPEN_ATOMIC, ..io_options() };
        let result = path_batch_with("w", &[("data", buffer, 0)], null(), &misplaced);
        fails(result, INVALID, &["flag that this call takes"]);
    });
}

#[test]
fn an_atomic_file_is_published_only_if_all_its_items_were_written() {
    any_driver().run(|| {
        let old = random_file("spoiled", 10);
        let buffer = Buffer::with_bytes(Memory::Device, &[7; 100]);
        fault::fill_disk_at(150);
        let items = [("spoiled", buffer, 0), ("whole", buffer, 0), ("spoiled", buffer, 100)];
        let future = path_batch_with("w", &items, &atomic_options(), null()).unwrap();
        assert_eq!(future.wait().unwrap_err().done, 100);
        fails(future.item(0), KVIKIO_ERROR_NO_SPACE, &["not published"]);
        assert_file("spoiled", &old);
        assert_file("whole", &[7; 100]);
        assert_eq!(draft_files(), [""; 0]);
    });
}

#[test]
fn relative_paths_start_from_the_folder_of_the_call() {
    double().run(|| {
        let (bytes, buffer) = (random_file("data", 100), Buffer::device(100));
        let busy = cuda::keep_busy(cuda::DEFAULT_STREAM);
        let future = path_batch("r", &[("data", buffer, 0)]).unwrap();
        std::env::set_current_dir("/").unwrap();
        drop(busy);
        assert_eq!(future.finish(), Ok(100));
        assert_same(&buffer.bytes(), &bytes);
    });
}

#[test]
fn exit_finishes_the_writes_of_a_path_batch() {
    no_driver().run_then(
        || {
            let context = Context::create().unwrap();
            let open_options = kvikio_file_options { context: context.0, ..atomic_options() };
            let items = [("data", Buffer::with_bytes(Memory::Pageable, &[5; MIB]), 0)];
            fault::hold("pwrite", 0).release_soon();
            path_batch_with("w", &items, &open_options, null()).unwrap().detach();
            context.free();
        },
        |machine, _| assert_file(&machine.path("data"), &[5; MIB]),
    );
}
