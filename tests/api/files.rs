//! Opening, appending to, resizing, syncing and closing local files.

use std::fs;
use std::io::Seek;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use crate::support::*;

fn host(bytes: &[u8]) -> Buffer {
    Buffer::with_bytes(Memory::Pageable, bytes)
}

#[test]
fn modes_decide_access_creation_and_truncation() {
    no_driver().run(|| {
        for (mode, reads, after_write) in [
            ("r", true, "old text"),
            ("r+b", true, "NEW text"),
            ("w", false, "NEW"),
            ("w+", true, "NEW"),
            ("a", false, "old textNEW"),
            ("ab+", true, "old textNEW"),
        ] {
            fs::write("data", "old text").unwrap();
            let file = open("data", mode);
            assert_eq!(file.write(host(b"NEW"), 0).is_ok(), mode != "r", "{mode}");
            assert_eq!(file.read(host(b"?"), 0).is_ok(), reads, "{mode}");
            file.close().unwrap();
            assert_file("data", after_write.as_bytes());
            assert_eq!(File::open(mode, mode).is_ok(), !mode.starts_with('r'), "{mode}");
        }
    });
}

#[test]
fn a_refused_open_leaves_the_file_alone() {
    no_driver().run(|| {
        fs::write("data", "keep").unwrap();
        fails(File::open("data", "wx"), KVIKIO_ERROR_EXISTS, &["data"]);
        fails(File::open("data", "wq"), INVALID, &["data", "\"wq\"", "'q'"]);
        assert_file("data", b"keep");
        open("new", "wx").close().unwrap();
    });
}

#[test]
fn a_file_can_be_created_without_truncation_and_with_permissions() {
    no_driver().run(|| {
        let options = kvikio_file_options {
            flags: KVIKIO_OPEN_NO_TRUNCATE,
            permissions: 0o600,
            ..file_options()
        };
        File::open_with("data", "w", &options).unwrap().write(host(b"12345"), 0).unwrap();
        File::open_with("data", "w", &options).unwrap().write(host(b"ab"), 1).unwrap();
        assert_file("data", b"1ab45");
        assert_eq!(fs::metadata("data").unwrap().mode() & 0o777, 0o600);
    });
}

#[test]
fn a_path_that_is_not_a_file_fails_the_open_and_is_named() {
    no_driver().run(|| {
        let missing =
            fails(File::open("no/such é.bin", "r"), KVIKIO_ERROR_NOT_FOUND, &["no/such é.bin"]);
        assert_eq!(missing.native, (KVIKIO_SOURCE_ERRNO, libc::ENOENT));
        fs::create_dir("folder").unwrap();
        fails(File::open("folder", "r"), INVALID, &["folder", "directory"]);
        assert_eq!(unsafe { libc::mkfifo(c"fifo".as_ptr(), 0o600) }, 0);
        fails(File::open("fifo", "r"), INVALID, &["fifo", "pipe"]);
        fails(File::open("fifo", "w"), KVIKIO_ERROR_IO, &["fifo", "pipe"]);
        fails(File::open(&"é".repeat(9000), "r"), INVALID, &["open", "too long"]);
    });
}

#[test]
fn appends_land_whole_and_in_the_order_of_the_calls() {
    any_driver().run(|| {
        let mut expected = random_file("log", 11);
        let file = open("log", "a");
        let sizes = [5 * MIB + 1, 3, MIB, 0, 70 * KIB, 1];
        let parts: Vec<_> =
            (0..12).map(|seed| random_bytes(sizes[seed % 6] + 1, seed as u64)).collect();
        let buffers: Vec<_> = (parts.iter().enumerate())
            .map(|(index, bytes)| {
                Buffer::with_bytes(Memory::HOST_AND_DEVICE[index / 6], bytes)
                    .part(1, bytes.len() - 1)
            })
            .collect();
        buffers.iter().for_each(|&buffer| file.pwrite(buffer, 0).detach());
        file.write(host(b"end"), 0).unwrap();
        parts.iter().for_each(|bytes| expected.extend(&bytes[1..]));
        expected.extend(b"end");
        assert_file("log", &expected);
    });
}

#[test]
fn two_appenders_and_a_cancelled_append_overwrite_nothing() {
    no_driver().run(|| {
        let (first, second) = (open("log", "a"), open("log", "a"));
        let stall = fault::hold("pwrite", 0);
        let futures = [b'a', b'b', b'c'].map(|letter| first.pwrite(host(&[letter; MIB]), 0));
        stall.until_stalled(1);
        futures[1].cancel();
        pause();
        assert_eq!(fault::calls("pwrite"), 1);
        drop(stall);
        first.close().unwrap();
        second.write(host(b"d"), usize::MAX).unwrap();
        assert_file("log", &[&[b'a'; MIB][..], &[b'c'; MIB], b"d"].concat());
    });
}

#[test]
fn opening_a_descriptor_leaves_its_owner_position_and_flags_unchanged() {
    no_driver().run(|| {
        for flags in [0, libc::O_DIRECT] {
            let bytes = random_file("data", MIB);
            let mut original =
                fs::File::options().read(true).custom_flags(flags).open("data").unwrap();
            let file = File::from_fd(original.as_raw_fd()).unwrap();
            let buffer = Buffer::pageable(MIB).part(1, 5000);
            assert_eq!(file.read(buffer, 3), Ok(5000));
            assert_same(&buffer.bytes(), &bytes[3..5003]);
            fails(file.write(buffer, 0), INVALID, &["data", "reading only"]);
            assert_eq!(original.stream_position().unwrap(), 0);
            assert_eq!(
                unsafe { libc::fcntl(original.as_raw_fd(), libc::F_GETFL) } & libc::O_DIRECT,
                flags
            );
            drop(original);
            assert_eq!(file.read(buffer, 0), Ok(5000));
            file.close().unwrap();
            assert_eq!(descriptors_of("data"), 0);
        }
        fails(File::from_fd(-1), INVALID, &["descriptor -1"]);
    });
}

#[test]
fn both_descriptors_refer_to_the_file_and_close_on_exec() {
    no_driver().run(|| {
        let file = open("data", "w");
        let buffered = out_value(0, |out| unsafe { kvikio_file_fd(file.0, out) }).unwrap();
        let direct = out_value(0, |out| unsafe { kvikio_file_direct_fd(file.0, out) }).unwrap();
        for (fd, flags) in [(buffered, 0), (direct, libc::O_DIRECT)] {
            assert!(fs::read_link(format!("/proc/self/fd/{fd}")).unwrap().ends_with("data"));
            assert_eq!(
                unsafe { libc::fcntl(fd, libc::F_GETFL) } & (libc::O_DIRECT | libc::O_NONBLOCK),
                flags
            );
            assert_eq!(unsafe { libc::fcntl(fd, libc::F_GETFD) }, libc::FD_CLOEXEC);
        }
    });
}

#[test]
fn truncate_and_preallocate_change_the_size_and_keep_the_data() {
    no_driver().run(|| {
        fs::write("data", "abcdef").unwrap();
        let file = open("data", "r+");
        let preallocate = |size| checked(unsafe { kvikio_file_preallocate(file.0, size) });
        file.truncate(3).unwrap();
        file.truncate(4).unwrap();
        preallocate(2).unwrap();
        assert_file("data", b"abc\0");
        preallocate(MIB as u64).unwrap();
        assert_eq!(file.size(), MIB);
        assert!(fs::metadata("data").unwrap().blocks() * 512 >= MIB as u64);
        assert!(fs::read("data").unwrap().starts_with(b"abc\0"));
        fault::always("fallocate", libc::EOPNOTSUPP);
        fails(preallocate(1), UNAVAILABLE, &["data", "cannot reserve"]);
        fails(open("data", "r").truncate(0), INVALID, &["reading only"]);
    });
}

#[test]
fn sync_and_truncate_come_after_the_writes_in_flight() {
    no_driver().run(|| {
        let (file, bytes) = (open("data", "w"), random_bytes(MIB, 1));
        let start_slow_write = || {
            fault::hold("pwrite", 0).release_soon();
            file.pwrite(host(&bytes), 0)
        };
        let write = start_slow_write();
        file.sync().unwrap();
        assert!(!write.is_pending());
        assert_eq!(fault::calls("fsync"), 1);
        start_slow_write();
        file.truncate(5).unwrap();
        file.close().unwrap();
        assert_file("data", &bytes[..5]);
    });
}

#[test]
fn truncate_comes_after_another_threads_blocking_write() {
    no_driver().run(|| {
        let (file, stall) = (open("data", "w"), fault::hold("pwrite", 0));
        let writer = std::thread::spawn(move || file.write(host(b"12345"), 0));
        stall.until_stalled(1);
        stall.release_soon();
        file.truncate(2).unwrap();
        assert_eq!(writer.join().unwrap(), Ok(5));
        assert_file("data", b"12");
    });
}

#[test]
fn files_without_a_size_can_be_read_and_written() {
    no_driver().run(|| {
        let buffer = host(&[1; MIB]);
        assert_eq!(open("/dev/zero", "r").read(buffer, 0), Ok(MIB));
        assert_same(&buffer.bytes(), &[0; MIB]);
        assert_eq!(open("/dev/null", "w").write(buffer, 0), Ok(MIB));
        let version = fs::read("/proc/version").unwrap();
        assert_eq!(open("/proc/version", "r").read(buffer, 0), Ok(version.len()));
    });
}

#[test]
fn an_append_is_one_system_call_so_no_other_process_can_tear_it() {
    any_driver().run(|| {
        let (file, mut expected) = (open("log", "a"), Vec::new());
        for (memory, size) in
            Memory::ALL.into_iter().flat_map(|it| [(it, 300 * KIB), (it, 21 * MIB + 1)])
        {
            let record = random_bytes(size, expected.len() as u64);
            let before = fault::calls("pwrite");
            assert_eq!(file.write(Buffer::with_bytes(memory, &record), 0), Ok(size));
            assert_eq!(fault::calls("pwrite") - before, 1, "{size} bytes of {memory:?}");
            expected.extend(record);
        }
        assert_file("log", &expected);
    });
}

#[test]
fn a_tilde_stands_for_the_home_folder_in_every_path() {
    no_driver().run(|| {
        fs::create_dir("elsewhere").and_then(|()| std::env::set_current_dir("elsewhere")).unwrap();
        open("~/plain", "w").write(host(b"a"), 0).unwrap();
        path_batch_with("w", &[("~/batch", host(b"b"), 0)], &atomic_options(), std::ptr::null())
            .unwrap()
            .finish()
            .unwrap();
        publish_path("~/plain", "~/published").unwrap();
        for store in ["~/a.zarr", "~/a.h5"] {
            store_array(store, "tile", &spec(KVIKIO_TYPE_UINT8, &[1], &[]), b"c");
        }
        join_tiles("~/all.h5", "v", &spec(KVIKIO_TYPE_UINT8, &[1], &[]), &[("~/a.h5", &[0])])
            .unwrap();
        assert_eq!(Array::open("../all.h5", "v", "r").unwrap().contents().unwrap(), b"c");
        [("../published", b"a"), ("../batch", b"b"), ("../a.zarr/tile/c/0", b"c")]
            .into_iter()
            .for_each(|(path, byte)| assert_file(path, byte));
        for unexpanded in ["~someone/a.zarr", "$SCRATCH/a.zarr", "${SCRATCH}/a.zarr"] {
            let result = Array::create(unexpanded, "", &spec(KVIKIO_TYPE_UINT8, &[1], &[]));
            fails(result, INVALID, &["no shell"]);
        }
        assert_eq!(fs::read_dir(".").unwrap().count(), 0);
    });
}
