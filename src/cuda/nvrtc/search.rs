//! Finds NVRTC's file, and the CUDA headers beside it.
//!
//! The dynamic loader can find a library only by loading it. That takes as long as compiling a
//! small kernel, and a cache hit needs only the file, so the loader is asked last.

use std::env;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::exit_handlers::open_nvrtc;
use super::guard::guard_call;
use super::table::Nvrtc;
use crate::cuda::device;
use crate::dylib::Library;
use crate::error::{Error, Result};

const ROOT_VARIABLES: [&str; 3] = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"];
const DEFAULT_ROOT: &str = "/usr/local/cuda";

/// Returns the path of NVRTC. `chosen` is the library, its folder or its toolkit, or is empty.
pub(crate) fn library(chosen: &str) -> Result<PathBuf> {
    let names = names_to_prefer();
    if chosen.is_empty() {
        return names.into_iter().find_map(find_anywhere).ok_or_else(|| {
            Error::unavailable("NVRTC was not found, as libnvrtc.so.13 or libnvrtc.so.12")
                .with_remedy(
                    "set KVIKIO_NVRTC_LIBRARY to that of a CUDA toolkit, or of the PyPI package \
                     nvidia-cuda-nvrtc",
                )
        });
    }
    let chosen = Path::new(chosen);
    if !chosen.is_dir() {
        return Ok(chosen.to_owned());
    }
    let inside = |name| first_file(name, library_folders(chosen).chain([chosen.to_owned()]));
    names.into_iter().find_map(inside).ok_or_else(|| {
        Error::unavailable("this folder has neither libnvrtc.so.13 nor libnvrtc.so.12")
    })
}

/// Returns the library's names, best first. A driver for CUDA 12 cannot load what NVRTC 13 makes.
fn names_to_prefer() -> [&'static CStr; 2] {
    let (older, newer) = (c"libnvrtc.so.12", c"libnvrtc.so.13");
    match device::driver_version() {
        Ok(..13000) => [older, newer],
        _ => [newer, older],
    }
}

fn find_anywhere(name: &CStr) -> Option<PathBuf> {
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let roots = ROOT_VARIABLES.iter().filter_map(env::var_os).chain([DEFAULT_ROOT.into()]);
    let in_roots =
        roots.filter(|root| !root.is_empty()).flat_map(|root| library_folders(Path::new(&root)));
    let folders = env::split_paths(&search_path).filter(|folder| !folder.as_os_str().is_empty());
    (Library::already_loaded(name).and_then(Nvrtc::file_of))
        .or_else(|| first_file(name, folders.chain(in_roots)))
        .or_else(|| guard_call(|| open_nvrtc(name)).ok().and_then(Nvrtc::file_of))
}

fn library_folders(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    [root.join("lib64"), root.join("lib")].into_iter()
}

fn first_file(name: &CStr, folders: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
    let name = OsStr::from_bytes(name.to_bytes());
    folders.map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// Returns the real paths of the folders of CUDA headers that came with `library`.
pub(crate) fn header_folders(library: &Path) -> Vec<PathBuf> {
    // Each folder, with a file that it must hold. The first two are in a toolkit or the wheels for
    // CUDA 13, and the others in the wheels for CUDA 12.
    const FOLDERS_AND_MARKERS: [(&str, &str); 5] = [
        ("../include/cccl", "cuda/std"),
        ("../include", "cuda_fp16.h"),
        ("../../cuda_runtime/include", "cuda_fp16.h"),
        ("../../cuda_cccl/include", "cuda/std"),
        ("../../cuda_nvcc/include", "crt"),
    ];
    (FOLDERS_AND_MARKERS.iter())
        .filter_map(|(folder, marker)| {
            library.with_file_name(folder).canonicalize().ok().filter(|at| at.join(marker).exists())
        })
        // /usr/include also holds the host's headers, which NVRTC cannot compile.
        .filter(|folder| folder != Path::new("/usr/include"))
        .collect()
}
