//! The cache between processes. A forked child starts with nothing in memory, as a new rank would.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use super::*;

/// Compiles in another process, and checks where the code has come from.
fn compile_in_child(number: usize, expected_counts: [usize; 3]) {
    in_forked_child(|| {
        assert_eq!((Source::numbered(number).value(), compile_counts()), (number, expected_counts));
    });
}

const COMPILED: [usize; 3] = [1, 0, 0];
const FROM_DISK: [usize; 3] = [0, 0, 1];

fn set_age(path: &std::path::Path, hours: u64) {
    let then = SystemTime::now() - Duration::from_secs(3600 * hours);
    fs::File::open(path).unwrap().set_modified(then).unwrap();
}

#[test]
fn another_process_gets_the_same_module_without_loading_nvrtc() {
    with_nvrtc(13).run(|| {
        let text = "template <class T> __global__ void idle() { int spare; }";
        let source =
            Source { architecture: "sm_90", instances: vec!["idle<int>"], ..Source::new(text) };
        in_forked_child(|| drop(source.compile().unwrap()));
        let loaded: Compiled = source.compile().unwrap();
        assert_eq!(source.compile().unwrap(), loaded);
        assert!(compile_counts() == [0, 1, 1] && !is_loaded("libnvrtc"));
        assert_mentions(&loaded.log, &["spare"]);
        assert_eq!(source.uncached().compile().unwrap(), loaded);
        assert_eq!(compile_counts(), [1, 1, 1]);
    });
}

#[test]
fn the_default_folder_is_private_and_under_the_users_cache() {
    for (variable, folder) in
        [("HOME", ".cache/kvikio/kernels"), ("XDG_CACHE_HOME", "kvikio/kernels")]
    {
        let machine = with_nvrtc(13).with("KVIKIO_KERNEL_CACHE_DIR", "").with("XDG_CACHE_HOME", "");
        let here = machine.path("");
        machine.with(variable, &here).run(|| {
            compile_in_child(1, COMPILED);
            assert_eq!(files_in(folder).len(), 1);
            assert_eq!(fs::metadata(folder).unwrap().permissions().mode() & 0o777, 0o700);
        });
    }
}

#[test]
fn a_damaged_entry_is_replaced() {
    with_nvrtc(13).run(|| {
        compile_in_child(2, COMPILED);
        let others = files_in("cache").remove(0);
        compile_in_child(1, COMPILED);
        let path = files_in("cache").into_iter().find(|path| *path != others).unwrap();
        let whole = fs::read(&path).unwrap();
        let mut damaged = vec![vec![], vec![0; whole.len()], [&whole[..], b"x"].concat()];
        damaged.extend([31, 33, whole.len() - 1].map(|size| whole[..size].to_vec()));
        damaged.push(fs::read(others).unwrap());
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..5 {
            damaged.push(whole.clone());
            damaged.last_mut().unwrap()[random.usize(..whole.len())] ^= 1 << random.u8(..8);
        }
        for bytes in damaged {
            fs::write(&path, bytes).unwrap();
            compile_in_child(1, COMPILED);
            compile_in_child(1, FROM_DISK);
        }
        fs::remove_file(&path).unwrap();
        assert_eq!(unsafe { libc::mkfifo(c_string(path.to_str().unwrap()).as_ptr(), 0o600) }, 0);
        compile_in_child(1, COMPILED);
        compile_in_child(1, FROM_DISK);
    });
}

#[test]
fn a_folder_that_cannot_be_used_costs_only_a_warning() {
    let machine = with_nvrtc(13).with_file("cache", "mine").with("KVIKIO_LOG_LEVEL", "warn");
    let body = || {
        assert_eq!([1, 1].map(|number| Source::numbered(number).value()), [1, 1]);
        assert_eq!(compile_counts(), [1, 1, 0]);
        assert_file("cache", b"mine");
    };
    machine.run_then(body, |_, log| assert_mentions(log, &["WARN", "kernel cache in", "/cache"]));
}

#[test]
fn a_cache_size_of_zero_or_the_no_cache_flag_writes_nothing_to_disk() {
    with_nvrtc(13).with("KVIKIO_KERNEL_CACHE_SIZE", "0").run(|| {
        assert_eq!([1, 1].map(|number| Source::numbered(number).value()), [1, 1]);
        DEFAULT_CONTEXT.set("KERNEL_CACHE_SIZE", "").unwrap();
        assert_eq!(Source::numbered(1).uncached().value(), 1);
        assert!(compile_counts() == [2, 1, 0] && !fs::exists("cache").unwrap());
        assert_eq!((Source::numbered(1).value(), files_in("cache").len()), (1, 1));
    });
}

#[test]
fn the_least_recently_used_entries_are_evicted_and_the_users_files_stay() {
    with_nvrtc(13).run(|| {
        for number in [1, 2, 3] {
            let before = files_in("cache");
            compile_in_child(number, COMPILED);
            let new = files_in("cache").into_iter().find(|path| !before.contains(path)).unwrap();
            set_age(&new, 10 - number as u64);
        }
        let size = fs::metadata(&files_in("cache")[0]).unwrap().len();
        let hash = "0".repeat(64);
        let left_by_a_killed_rank = format!("cache/{hash}.abcdef.kvikio-kernel-part");
        let mine = ["cache/notes.kernel".into(), format!("cache/{hash}.kernel")];
        for path in mine.iter().chain([&left_by_a_killed_rank]) {
            write(path, &"x".repeat(size as usize));
            set_age(path.as_ref(), 100);
        }
        set_variable("KVIKIO_KERNEL_CACHE_SIZE", &(3 * size).to_string());
        compile_in_child(1, FROM_DISK);
        compile_in_child(4, COMPILED);
        assert!(files_in("cache").len() == 5 && mine.iter().all(|path| fs::exists(path).unwrap()));
        [1, 3, 4].into_iter().for_each(|number| compile_in_child(number, FROM_DISK));
        compile_in_child(2, COMPILED);
    });
}

#[test]
fn entries_dated_in_the_future_are_evicted_and_a_tiny_size_deletes_nothing() {
    with_nvrtc(13).run(|| {
        [1, 2].into_iter().for_each(|number| compile_in_child(number, COMPILED));
        for path in files_in("cache") {
            let next_year = SystemTime::now() + Duration::from_secs(365 * 86400);
            fs::File::open(path).unwrap().set_modified(next_year).unwrap();
        }
        let size = fs::metadata(&files_in("cache")[0]).unwrap().len();
        set_variable("KVIKIO_KERNEL_CACHE_SIZE", "64");
        compile_in_child(3, COMPILED);
        assert_eq!(files_in("cache").len(), 2);
        set_variable("KVIKIO_KERNEL_CACHE_SIZE", &(2 * size).to_string());
        for origin in [COMPILED, FROM_DISK] {
            [3, 4].into_iter().for_each(|number| compile_in_child(number, origin));
        }
    });
}

#[test]
fn the_cache_keeps_at_most_4096_entries() {
    with_nvrtc(13).run(|| {
        (0..4100).for_each(|number| write(&format!("cache/{number:064}.kvikio-kernel"), ""));
        compile_in_child(1, COMPILED);
        assert_eq!(files_in("cache").len(), 4096);
        compile_in_child(1, FROM_DISK);
    });
}

#[test]
fn ranks_that_race_over_a_small_cache_all_get_their_code() {
    let machine =
        with_nvrtc(13).with("KVIKIO_KERNEL_CACHE_SIZE", "1K").with("KVIKIO_LOG_LEVEL", "warn");
    let body = || {
        std::thread::scope(|scope| {
            for rank in 0..12 {
                let compile_all = move || {
                    for number in (0..8).map(|turn| 1 + (turn + rank / 4) % 8) {
                        assert_eq!(Source::numbered(number).value(), number);
                    }
                };
                scope.spawn(move || in_forked_child(compile_all));
            }
        });
        let sizes = files_in("cache").into_iter().map(|path| fs::metadata(path).unwrap().len());
        assert!((1..=1024).contains(&sizes.sum::<u64>()));
        assert!(files_in("cache").iter().all(|path| path.extension().unwrap() == "kvikio-kernel"));
    };
    machine.run_then(body, |_, log| assert!(!log.contains("damaged"), "{log}"));
}
