//! Finding libhdf5, and loading a copy of it that nothing else in the process uses.
//!
//! Most builds are not thread-safe, and the application may be calling one at any time. A second
//! copy has its own state, so one lock of this library's makes it safe, on any thread.

use std::ffi::{CString, c_void};
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use elf::abi::{DT_SONAME, DT_SYMBOLIC, PT_DYNAMIC};
use elf::{ElfBytes, endian::NativeEndian};

use crate::dylib::Library;
use crate::error::{Error, Result};
use crate::process::library_at;

/// Of the releases 2.x, 1.14, 1.12 and 1.10.
const VERSIONS: [&str; 9] = [".320", ".310", ".300", ".200", ".103", ".102", ".101", ".100", ""];
/// Not Debian's builds for MPI, which may be another one than the application's.
const BUILDS: [&str; 2] = ["", "_serial"];

fn open(path: &Path) -> Result<Library> {
    Library::open(&CString::new(path.as_os_str().as_bytes()).unwrap_or_default())
}

/// `chosen` is the library, its folder or its prefix; or is empty.
fn find(chosen: &str) -> Result<Library> {
    let names = || {
        BUILDS
            .iter()
            .flat_map(|build| VERSIONS.map(|version| format!("libhdf5{build}.so{version}")))
    };
    let below = |root: PathBuf| [root.join("lib"), root.join("lib64"), root];
    let inside = |root| {
        below(root)
            .into_iter()
            .flat_map(|folder| names().map(move |name| folder.join(name)))
            .find(|file| file.is_file())
    };
    if Path::new(chosen).is_dir() {
        return open(
            &inside(chosen.into())
                .ok_or_else(|| Error::unavailable("that folder has no libhdf5.so"))?,
        );
    }
    if !chosen.is_empty() {
        return open(chosen.as_ref());
    }
    let roots = ["HDF5_ROOT", "HDF5_DIR", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(std::env::var_os)
        .filter(|root| !root.is_empty());
    let mut candidates =
        names().map(PathBuf::from).chain(roots.filter_map(|root| inside(root.into())));
    candidates
        .find_map(|path| open(&path).ok())
        .ok_or_else(|| Error::unavailable("it was not found"))
}

/// Without its name, nothing else binds to it. And it prefers its own symbols to another copy's.
fn make_private(image: &mut [u8]) -> Option<()> {
    let segments = ElfBytes::<NativeEndian>::minimal_parse(image).ok()?.segments()?;
    let dynamic = segments.iter().find(|segment| segment.p_type == PT_DYNAMIC)?;
    let entries =
        image.get_mut(dynamic.p_offset as usize..)?.get_mut(..dynamic.p_filesz as usize)?;
    let tag = entries
        .as_chunks_mut()
        .0
        .iter_mut()
        .step_by(2)
        .find(|tag| **tag == DT_SONAME.to_ne_bytes())?;
    *tag = DT_SYMBOLIC.to_ne_bytes();
    Some(())
}

fn load_from(mut file: std::fs::File, image: &[u8]) -> Result<Library> {
    file.write_all(image)?;
    // Not "self", which a debugger would take for itself, and the loader for a parent's copy.
    let library =
        open(&Path::new("/proc/self").canonicalize()?.join(format!("fd/{}", file.as_raw_fd())))?;
    // The loader goes by the path, which must not come to mean another file.
    let _ = file.into_raw_fd();
    Ok(library)
}

fn in_memory() -> Result<std::fs::File> {
    // SAFETY: the name is a C string, and the new descriptor has no other owner.
    match unsafe { libc::syscall(libc::SYS_memfd_create, c"libhdf5".as_ptr(), libc::MFD_CLOEXEC) } {
        ..0 => Err(std::io::Error::last_os_error().into()),
        // SAFETY: as above.
        descriptor => Ok(unsafe { std::fs::File::from_raw_fd(descriptor as i32) }),
    }
}

/// With the file that it is a copy of.
pub fn load(chosen: &str) -> Result<(Library, PathBuf)> {
    // The copy cannot find the libraries that it needs by itself, so the original brings them in.
    let original = find(chosen)?;
    let copy = || {
        // SAFETY: only the address is used.
        let function = unsafe { original.function::<std::ptr::NonNull<c_void>>("H5open\0") };
        let file = function.and_then(|function| library_at(function.as_ptr() as usize));
        let file = file.ok_or_else(|| Error::unavailable("it is not libhdf5"))?.file;
        let mut image = std::fs::read(&file)?;
        make_private(&mut image).ok_or_else(|| Error::unavailable("it has no SONAME"))?;
        let copy = in_memory().and_then(|memory| load_from(memory, &image));
        Ok((copy.or_else(|_| load_from(tempfile::tempfile()?, &image))?, file))
    };
    let copy = copy();
    original.close();
    copy
}
