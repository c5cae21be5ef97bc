//! Atomic files, which are written as drafts and then published under their path.

use std::fs;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::ptr::{null, null_mut};
use std::time::Duration;

use crate::support::*;

fn draft(path: &str, mode: &str, bytes: &[u8]) -> File {
    let file = File::open_with(path, mode, &atomic_options()).unwrap();
    file.pwrite(Buffer::with_bytes(Memory::Pageable, bytes), 0).detach();
    file
}

/// Runs `body` with `O_TMPFILE`, and again without it, as on network file systems.
fn on_both_kinds_of_file_system(body: fn()) {
    no_driver().run(body);
    no_driver().run(|| {
        fault::always("open.nameless", libc::EOPNOTSUPP);
        body();
    });
}

#[test]
fn a_draft_has_no_name_where_the_file_system_allows_that() {
    no_driver().run(|| {
        let has_nameless_files =
            fs::File::options().write(true).custom_flags(libc::O_TMPFILE).open(".").is_ok();
        draft("data", "w", b"new");
        assert_eq!(draft_files().len(), usize::from(!has_nameless_files));
    });
}

#[test]
fn the_path_changes_between_the_sync_of_the_file_and_that_of_its_folder() {
    on_both_kinds_of_file_system(|| {
        let (old, new) = (random_file("data", 100), random_bytes(4 * MIB, 1));
        let file = draft("data", "w", &new);
        let (first, second) = (fault::hold("rename", 0), fault::hold("fsync", 1));
        let publisher = std::thread::spawn(move || file.publish());
        first.until_stalled(1);
        assert_eq!(fault::calls("fsync"), 1);
        assert_file("data", &old);
        drop(first);
        second.until_stalled(1);
        assert_file("data", &new);
        drop(second);
        assert_eq!(publisher.join().unwrap(), Ok(()));
        fails(file.write(Buffer::pageable(1), 0), INVALID, &["closed"]);
        fails(file.publish(), INVALID, &["tried before"]);
        assert_eq!((file.close(), draft_files().len(), descriptors_of("data")), (Ok(()), 0, 0));
    });
}

#[test]
fn a_process_killed_at_any_moment_leaves_one_whole_version() {
    on_both_kinds_of_file_system(|| {
        let mut random = fastrand::Rng::with_seed(1);
        let version = |number: u8| vec![number; MIB + usize::from(number)];
        fs::write("data", version(0)).unwrap();
        let mut latest = 0;
        for round in 1.. {
            let child = unsafe { libc::fork() };
            if child == 0 {
                for number in (1..=u8::MAX).cycle() {
                    let file = draft("data", "w", &version(number));
                    file.publish().and(file.close()).unwrap();
                }
            }
            std::thread::sleep(Duration::from_micros(random.u64(..1000 * round)));
            unsafe {
                assert!(libc::kill(child, libc::SIGKILL) == 0 && libc::wait(&mut 0) == child)
            };
            let found = fs::read("data").unwrap();
            assert_same(&found, &version(found[0]));
            latest = latest.max(found[0]);
            if round >= 30 && latest > 1 {
                break;
            }
        }
    });
}

#[test]
fn after_any_failure_the_old_file_stays_and_the_draft_is_removed() {
    on_both_kinds_of_file_system(|| {
        let (old, buffer) = (random_file("data", 100), Buffer::pageable(8 * MIB));
        let attempts: [(&dyn Fn(File), &str); 11] = [
            (
                &|file| {
                    drop(checked(unsafe {
                        kvikio_file_pwrite(file.0, buffer.address as _, 1, 0, null(), null_mut())
                    }))
                },
                "`out`",
            ),
            (&|file| drop(file.write(Buffer { address: 0, ..buffer }, 0)), "NULL"),
            (
                &|file| drop(file.start(Write, buffer, usize::MAX, &io_options())),
                "largest file offset",
            ),
            (&|file| drop(batch(Write, &[(file, buffer, 0); 2])), "overlap"),
            (&|file| drop(file.truncate(u64::MAX)), "truncate"),
            (
                &|file| {
                    drop((fault::once("pwrite", 0, libc::EIO), file.write(buffer.part(0, 1), 0)))
                },
                "not whole",
            ),
            (
                &|file| {
                    drop((fault::once("pwrite", 2, libc::EIO), file.pwrite(buffer, 0).finish()))
                },
                "not whole",
            ),
            (&|file| drop((fault::once("fsync", 0, libc::EIO), file.sync())), "not whole"),
            (
                &|file| {
                    let _stall = fault::hold("pwrite", 0);
                    file.pwrite(buffer, 0).cancel();
                },
                "cancelled",
            ),
            (&|_| fault::once("fsync", 0, libc::EIO), "Input/output"),
            (&|_| fault::once("rename", 0, libc::EIO), "Input/output"),
        ];
        for (spoil, words) in attempts {
            let file = File::open_with("data", "w", &atomic_options()).unwrap();
            spoil(file);
            assert_mentions(&file.publish().unwrap_err().message, &["publish data", words]);
            assert_eq!((file.close(), draft_files().len()), (Ok(()), 0));
            assert_file("data", &old);
        }
        fails(draft("data", "w", b"new").close(), KVIKIO_ERROR_CANCELLED, &["kvikio_file_publish"]);
        assert_eq!(draft_files().len(), 0);
        assert_file("data", &old);

        fault::once("fsync", 1, libc::EIO);
        fails(draft("data", "w", b"new").publish(), KVIKIO_ERROR_IO, &["is in place"]);
        assert_file("data", b"new");
    });
}

#[test]
fn publishing_replaces_the_file_that_an_ordinary_write_would_have_changed() {
    on_both_kinds_of_file_system(|| {
        let long = "é".repeat(127);
        fs::create_dir("folder").unwrap();
        fs::write("folder/real", "old").unwrap();
        fs::set_permissions("folder/real", fs::Permissions::from_mode(0o646)).unwrap();
        symlink("folder/real", "link").and(symlink("new", "folder/dangling")).unwrap();
        let files = ["link", "folder/dangling", &long].map(|path| draft(path, "w", b"new"));
        std::env::set_current_dir("folder").unwrap();
        files.into_iter().for_each(|file| file.publish().unwrap());
        ["real", "new", &format!("../{long}")]
            .into_iter()
            .for_each(|path| assert_file(path, b"new"));
        assert!(fs::read_link("../link").is_ok());
        assert_eq!(fs::metadata("real").unwrap().permissions().mode() & 0o777, 0o646);
    });
}

#[test]
fn with_mode_x_the_first_to_publish_wins() {
    on_both_kinds_of_file_system(|| {
        let (first, second) = (draft("data", "wx", b"first"), draft("data", "wx", b"second"));
        first.publish().unwrap();
        fails(second.publish(), KVIKIO_ERROR_EXISTS, &["data"]);
        fails(File::open_with("data", "wx", &atomic_options()), KVIKIO_ERROR_EXISTS, &["data"]);
        assert_file("data", b"first");
        assert_eq!(draft_files().len(), 0);
    });
}

#[test]
fn a_mode_or_path_that_cannot_be_atomic_is_refused() {
    on_both_kinds_of_file_system(|| {
        let try_open = |path, mode| File::open_with(path, mode, &atomic_options());
        fs::create_dir("folder").unwrap();
        assert_eq!(unsafe { libc::mkfifo(c"pipe".as_ptr(), 0o600) }, 0);
        ["r", "r+", "a"]
            .into_iter()
            .for_each(|mode| drop(fails(try_open("data", mode), INVALID, &["mode w"])));
        ["folder", "pipe"]
            .into_iter()
            .for_each(|path| drop(fails(try_open(path, "w"), INVALID, &["regular file"])));
        ["", "new/", ".."]
            .into_iter()
            .for_each(|path| drop(fails(try_open(path, "w"), INVALID, &["file's name"])));
        fails(try_open("missing/data", "w"), KVIKIO_ERROR_NOT_FOUND, &["missing/data"]);
        fails(open("plain", "w").publish(), INVALID, &["KVIKIO_OPEN_ATOMIC"]);
    });
}

#[test]
fn a_forked_child_leaves_the_draft_to_its_parent() {
    on_both_kinds_of_file_system(|| {
        let file = draft("data", "w", b"new");
        in_forked_child(|| {
            fails(file.publish(), INVALID, &["this process"]);
            file.close().unwrap();
        });
        file.publish().unwrap();
        assert_file("data", b"new");
    });
}

#[test]
fn a_file_that_others_wrote_is_published_by_its_path() {
    on_both_kinds_of_file_system(|| {
        let (old, new) = (random_file("data", 10), random_file("next", 20));
        fs::set_permissions("data", fs::Permissions::from_mode(0o600))
            .and(symlink("data", "link"))
            .unwrap();
        fails(publish_path("link", "data"), INVALID, &["not a regular file"]);
        fault::once("fsync", 0, libc::EIO);
        fails(publish_path("next", "data"), KVIKIO_ERROR_IO, &["\"next\" as \"data\""]);
        assert_file("data", &old);
        assert_eq!((publish_path("next", "data"), fault::calls("fsync")), (Ok(()), 3));
        assert_file("data", &new);
        assert_eq!(fs::metadata("data").unwrap().permissions().mode() & 0o777, 0o600);
        fails(publish_path("next", "data"), KVIKIO_ERROR_NOT_FOUND, &["next"]);
    });
}

#[test]
fn a_replacement_gives_nobody_access_that_the_old_file_did_not() {
    use std::os::unix::fs::{MetadataExt, chown};
    let access =
        |path: &str| fs::metadata(path).map(|it| (it.uid(), it.gid(), it.mode() & 0o777)).unwrap();
    let replace =
        |path: &str| File::open_with(path, "w", &atomic_options()).unwrap().publish().unwrap();
    no_driver().run(|| {
        // Only root can give a file away, or become someone else. Others use a group of their own.
        let (user, is_root) = unsafe { (libc::getuid(), libc::getuid() == 0) };
        let mut groups = [unsafe { libc::getgid() }; 99];
        let count = unsafe { libc::getgroups(99, groups.as_mut_ptr()) };
        let (user, group) =
            if is_root { (1234, 4321) } else { (user, groups[count.max(1) as usize - 1]) };
        let stored = kvikio_array_spec {
            flags: KVIKIO_CREATE_REPLACE,
            ..spec(KVIKIO_TYPE_UINT8, &[1], &[])
        };
        let array = Array::with_bytes("a.zarr", "", &stored, b"a");
        ["atomic", "by-path", "new"].into_iter().for_each(|name| drop(random_file(name, 1)));
        let paths =
            [("atomic", 0o640), ("by-path", 0o640), ("a.zarr/c/0", 0o640), ("a.zarr", 0o750)];
        for (path, mode) in paths {
            chown(path, Some(user), Some(group)).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        }
        replace("atomic");
        publish_path("new", "by-path").unwrap();
        array.write(Buffer::with_bytes(Memory::Pageable, b"b"), null()).unwrap();
        assert_eq!(access("a.zarr/c/0"), (user, group, 0o640));
        Array::create("a.zarr", "", &stored).unwrap();
        [paths[0], paths[1], paths[3]]
            .into_iter()
            .for_each(|(path, mode)| assert_eq!(access(path), (user, group, mode), "{path}"));
        if is_root {
            let shared = tempfile::tempdir().unwrap();
            let path = format!("{}/foreign", shared.path().display());
            random_file(&path, 1);
            chown(&shared, Some(user), None).and(chown(&path, Some(user), Some(group))).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o664)).unwrap();
            in_forked_child(|| {
                assert_eq!(
                    unsafe { libc::setgroups(0, null()) | libc::setgid(99) | libc::setuid(user) },
                    0
                );
                replace(&path);
                assert_eq!(access(&path), (user, 99, 0o644));
            });
        }
    });
}

#[test]
fn a_replacement_keeps_the_access_control_list() {
    no_driver().run(|| {
        // The owner may read and write, the user 1234 may read, and the group may do nothing.
        let entries: [(u16, u16, i32); 5] =
            [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (0x10, 4, -1), (0x20, 0, -1)];
        let entry = |(tag, bits, id): (u16, u16, i32)| {
            [&tag.to_le_bytes()[..], &bits.to_le_bytes(), &id.to_le_bytes()].concat()
        };
        let list = [vec![2, 0, 0, 0], entries.map(entry).concat()].concat();
        let mut kept = [0_u8; 44];
        let (path, name) = (leak_str("data"), leak_str("system.posix_acl_access"));
        random_file("data", 1);
        let is_supported = unsafe { libc::setxattr(path, name, list.as_ptr().cast(), 44, 0) } == 0;
        File::open_with("data", "w", &atomic_options()).unwrap().publish().unwrap();
        let size = unsafe { libc::getxattr(path, name, kept.as_mut_ptr().cast(), 44) };
        assert_eq!((size == 44, kept[..] == list), (is_supported, is_supported));
    });
}
