//! How the library finds and chooses its copy of NVRTC.

use std::ptr::null;

use super::*;

fn version() -> Result<i32> {
    out_value(0, |out| unsafe { kvikio_nvrtc_version(null(), out) })
}

/// Sets `CUDA_HOME` and `CUDA_PATH`, so that the search has only these and the system's own
/// folders.
fn with_search_paths(machine: Machine, home: &str, path: &str) -> Machine {
    machine.with("CUDA_HOME", home).with("CUDA_PATH", path).with("CONDA_PREFIX", "")
}

#[test]
fn the_setting_names_the_library_its_folder_or_its_toolkit() {
    let toolkit = nvrtc(12);
    for chosen in [format!("{toolkit}/lib/libnvrtc.so.12"), format!(" {toolkit}/lib/ "), toolkit] {
        let machine = with_search_paths(no_driver(), &nvrtc(13), "");
        machine.with("KVIKIO_NVRTC_LIBRARY", &chosen).run(|| assert_eq!(version(), Ok(12000)));
    }
}

#[test]
fn the_search_prefers_the_release_that_the_driver_can_run() {
    let both = |machine| with_search_paths(machine, &nvrtc(12), &nvrtc(13));
    both(no_driver()).run(|| assert_eq!(version(), Ok(13000)));
    both(double()).run(|| assert_eq!(version(), Ok(13000)));
    both(double()).with("DOUBLE_DRIVER_VERSION", "12080").run(|| assert_eq!(version(), Ok(12000)));
}

#[test]
fn the_search_prefers_the_copy_that_the_process_has_loaded() {
    let machine =
        with_search_paths(no_driver(), "other", "").with_file("other/lib/libnvrtc.so.13", "junk");
    let library = c_string(&format!("{}/lib/libnvrtc.so.13", nvrtc(13)));
    machine.run(|| {
        assert!(!unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY) }.is_null());
        assert_eq!(Source::numbered(7).value(), 7);
    });
}

#[test]
fn a_wrong_nvrtc_library_setting_is_named_and_can_be_corrected() {
    with_nvrtc(13).with_file("junk.so", "junk").run(|| {
        let libc = std::fs::read_to_string("/proc/self/maps").unwrap();
        let libc = libc.split_whitespace().find(|word| word.contains("/libc.so")).unwrap();
        for (chosen, cause) in [
            ("missing", "KVIKIO_NVRTC_LIBRARY"),
            (".", "neither libnvrtc.so.13 nor"),
            ("/dev/null", "not a file"),
            ("junk.so", "junk.so: file too short"),
            (libc, "not NVRTC"),
        ] {
            DEFAULT_CONTEXT.set("NVRTC_LIBRARY", chosen).unwrap();
            fails(version(), UNAVAILABLE, &[cause]);
            fails(Source::numbered(1).compile(), UNAVAILABLE, &[cause]);
        }
        DEFAULT_CONTEXT.set("NVRTC_LIBRARY", &nvrtc(13)).unwrap();
        assert_eq!(Source::numbered(1).value(), 1);
    });
}

#[test]
fn doctor_shows_the_compiler_and_fails_on_a_wrong_one() {
    let machine = with_nvrtc(13);
    let expected =
        ["13.0, from", "libnvrtc.so.13", "include/cccl", "cache (from KVIKIO_KERNEL_CACHE_DIR)"];
    assert_prints(machine.kvikio(&["doctor"]), 0, &expected);
    assert_prints(with_nvrtc(12).kvikio(&["doctor"]), 0, &["12.0, from", "none beside it"]);
    let blocked = with_nvrtc(13).with_file("cache", "");
    assert_prints(blocked.kvikio(&["doctor"]), 0, &["cache cannot be written"]);
    let alone = with_nvrtc(13).with("KVIKIO_NVRTC_LIBRARY", ".");
    std::fs::copy(format!("{}/lib/libnvrtc.so.13", nvrtc(13)), alone.path("libnvrtc.so.13"))
        .unwrap();
    assert_prints(alone.kvikio(&["doctor"]), 1, &["libnvrtc-builtins"]);
    let wrong = no_driver().with("KVIKIO_NVRTC_LIBRARY", "missing");
    assert_prints(wrong.kvikio(&["doctor"]), 1, &["missing", "No such file"]);
}
