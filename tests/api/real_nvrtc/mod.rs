//! Compiling, with NVRTC from PyPI. ctest runs these under the label `kernels`.

mod cache_key;
mod cache_on_disk;
mod compiling;
mod concurrency;
mod generated_kernels;
mod library_search;
mod source;

use std::process::Command;
use std::sync::Once;

use self::source::{Compiled, Source};
use crate::support::*;

const WHEELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/build/make/nvrtc/nvidia");

/// Returns the folder that holds `lib` for this major version of NVRTC, which is fetched on first
/// use.
fn nvrtc(major: u32) -> String {
    static FETCH: Once = Once::new();
    let folder = format!("{WHEELS}/{}", if major == 12 { "cuda_nvrtc" } else { "cu13" });
    FETCH.call_once(|| {
        if !std::fs::exists(&folder).unwrap() {
            let make =
                Command::new("make").args(["-sC", env!("CARGO_MANIFEST_DIR"), "nvrtc"]).status();
            assert!(make.unwrap().success());
        }
    });
    folder
}

/// Returns a machine with NVRTC and no driver, whose kernel cache is the folder `cache`.
fn with_nvrtc(major: u32) -> Machine {
    no_driver().with("KVIKIO_NVRTC_LIBRARY", &nvrtc(major)).with("KVIKIO_KERNEL_CACHE_DIR", "cache")
}

/// Returns the counts of compiler runs, of hits in memory, and of hits on disk.
fn compile_counts() -> [usize; 3] {
    ["compile.runs", "compile.memory_hits", "compile.disk_hits"]
        .map(|name| DEFAULT_CONTEXT.counter(name))
}

fn write(path: &str, text: &str) {
    std::fs::create_dir_all(std::path::Path::new(path).parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

fn files_in(folder: &str) -> Vec<std::path::PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}
