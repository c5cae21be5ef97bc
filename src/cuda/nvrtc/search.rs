//! Where NVRTC is. Loading it takes as long as compiling a small kernel, so that is the last resort.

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
const USUAL_ROOT: &str = "/usr/local/cuda";

/// `chosen` is the library, its folder or its toolkit; or is empty.
pub fn library(chosen: &str) -> Result<PathBuf> {
    let names = names_to_prefer();
    if chosen.is_empty() {
        return names.into_iter().find_map(anywhere).ok_or_else(|| {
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

/// A driver for CUDA 12 cannot load what NVRTC 13 makes.
fn names_to_prefer() -> [&'static CStr; 2] {
    let (older, newer) = (c"libnvrtc.so.12", c"libnvrtc.so.13");
    match device::driver_version() {
        Ok(..13000) => [older, newer],
        _ => [newer, older],
    }
}

fn anywhere(name: &CStr) -> Option<PathBuf> {
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let roots = ROOT_VARIABLES.iter().filter_map(env::var_os).chain([USUAL_ROOT.into()]);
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

/// The folders of the CUDA headers that came with `library`, by their real paths.
pub fn header_folders(library: &Path) -> Vec<PathBuf> {
    // In a toolkit or the wheels for CUDA 13, and then in the wheels for CUDA 12.
    const FOLDERS_AND_SIGNS: [(&str, &str); 5] = [
        ("../include/cccl", "cuda/std"),
        ("../include", "cuda_fp16.h"),
        ("../../cuda_runtime/include", "cuda_fp16.h"),
        ("../../cuda_cccl/include", "cuda/std"),
        ("../../cuda_nvcc/include", "crt"),
    ];
    (FOLDERS_AND_SIGNS.iter())
        .filter_map(|(folder, sign)| {
            library.with_file_name(folder).canonicalize().ok().filter(|at| at.join(sign).exists())
        })
        // It also holds the host's headers, which NVRTC cannot compile.
        .filter(|folder| folder != Path::new("/usr/include"))
        .collect()
}
