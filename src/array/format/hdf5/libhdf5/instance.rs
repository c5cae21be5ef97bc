//! Finding libhdf5, and loading a copy of it that nothing else in the process uses.
//!
//! Most builds are not thread-safe, and the application may be calling one at any time. A second
//! copy has its own state, so one lock of this library's makes it safe, on any thread.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::io::Write;
use std::ops::Deref;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::{Mutex, MutexGuard};

use elf::ElfBytes;
use elf::abi::{DT_SONAME, DT_SYMBOLIC, PT_DYNAMIC};
use elf::endian::NativeEndian;

use super::driver;
use super::library::{DEFAULT, Hdf5Lib};
use crate::dylib::Library;
use crate::error::{Error, Kind, Result};
use crate::process::{PerProcess, library_at, stay_loaded};

/// The suffixes of the releases 2.x, 1.14, 1.12 and 1.10.
const VERSIONS: [&str; 9] = [".320", ".310", ".300", ".200", ".103", ".102", ".101", ".100", ""];
/// Debian's builds for MPI are left out, since their MPI may not be the application's.
const BUILDS: [&str; 2] = ["", "_serial"];

fn open(path: &Path) -> Result<Library> {
    Library::open(&CString::new(path.as_os_str().as_bytes()).unwrap_or_default())
}

/// Loads the installed libhdf5. `chosen` is the library, its folder or its prefix, or is empty.
fn find(chosen: &str) -> Result<Library> {
    let of_build = |build| VERSIONS.map(|version| format!("libhdf5{build}.so{version}"));
    let names = BUILDS.map(of_build).concat();
    let inside = |root: PathBuf| {
        let folders = [root.join("lib"), root.join("lib64"), root];
        let mut files = folders.iter().flat_map(|it| names.iter().map(|name| it.join(name)));
        files.find(|file| file.is_file())
    };
    if Path::new(chosen).is_dir() {
        let missing = || Error::unavailable("that folder has no libhdf5.so");
        return open(&inside(chosen.into()).ok_or_else(missing)?);
    }
    if !chosen.is_empty() {
        return open(chosen.as_ref());
    }
    let roots = ["HDF5_ROOT", "HDF5_DIR", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os);
    let installed = roots.filter(|root| !root.is_empty()).filter_map(|root| inside(root.into()));
    let found = names.iter().map(PathBuf::from).chain(installed).find_map(|path| open(&path).ok());
    found.ok_or_else(|| Error::unavailable("it was not found"))
}

/// Replaces the SONAME with DT_SYMBOLIC, so that nothing else binds to the copy, and the copy
/// prefers its own symbols.
fn make_private(image: &mut [u8]) -> Option<()> {
    let segments = ElfBytes::<NativeEndian>::minimal_parse(image).ok()?.segments()?;
    let dynamic = segments.iter().find(|segment| segment.p_type == PT_DYNAMIC)?;
    let entries =
        image.get_mut(dynamic.p_offset as usize..)?.get_mut(..dynamic.p_filesz as usize)?;
    let mut tags = entries.as_chunks_mut().0.iter_mut().step_by(2);
    *tags.find(|tag| **tag == DT_SONAME.to_ne_bytes())? = DT_SYMBOLIC.to_ne_bytes();
    Some(())
}

fn load_from(mut file: std::fs::File, image: &[u8]) -> Result<Library> {
    file.write_all(image)?;
    // The path has the process's number: a debugger would take "self" for itself, and the loader
    // would take it for a parent's copy.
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
        // SAFETY: the new descriptor has no other owner.
        descriptor => Ok(unsafe { std::fs::File::from_raw_fd(descriptor as i32) }),
    }
}

/// Loads a private copy of libhdf5, and returns it with the path of the original.
fn load_copy(chosen: &str) -> Result<(Library, PathBuf)> {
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

/// Loads a private copy of libhdf5, checks its version, and registers the file driver.
fn initialize(chosen: &str) -> Result<Hdf5Lib> {
    let (library, file) = load_copy(chosen)?;
    stay_loaded();
    let mut hdf5 = Hdf5Lib::bind(library, file);
    let [mut major, mut minor, mut release] = [0; 3];
    // SAFETY: each output has its type.
    unsafe {
        // Requests may need libhdf5 until the very end of the process.
        let _ = hdf5.H5dont_atexit();
        hdf5.H5get_libversion(&mut major, &mut minor, &mut release)?;
        hdf5.version = [major, minor, release];
        if !([1, 10, 0]..[3, 0, 0]).contains(&hdf5.version) || hdf5.version[..2] == [1, 13] {
            let message = format!("the version {major}.{minor}.{release} is not supported");
            return Err(Error::unavailable(message));
        }
        hdf5.H5open()?;
        hdf5.access = driver::register(&hdf5)?;
    }
    log::info!("HDF5 {major}.{minor}.{release} is loaded from {}", hdf5.file.display());
    Ok(hdf5)
}

/// The lock that a caller of libhdf5 must hold. Its holder never calls CUDA.
pub(crate) struct Hdf5Guard {
    hdf5: &'static Hdf5Lib,
    _lock: MutexGuard<'static, HashMap<&'static str, &'static Hdf5Lib>>,
}

impl Deref for Hdf5Guard {
    type Target = Hdf5Lib;
    fn deref(&self) -> &Hdf5Lib {
        self.hdf5
    }
}

impl Hdf5Guard {
    /// Takes the lock, and loads the library that the setting `chosen` names, once in each process.
    pub fn lock(chosen: &'static str) -> Result<Self> {
        static LOADED: PerProcess<Mutex<HashMap<&str, &Hdf5Lib>>> = PerProcess::new();
        let mut loaded = LOADED.lock();
        if !loaded.contains_key(chosen) {
            let hdf5 = initialize(chosen).map_err(|error| {
                let remedy =
                    "install HDF5 1.10 or later, or set KVIKIO_HDF5_LIBRARY to its libhdf5.so";
                let error = error.with_kind(Kind::Unavailable);
                error.during(format!("load libhdf5 {chosen}").trim_end()).with_remedy(remedy)
            })?;
            loaded.insert(chosen, Box::leak(Box::new(hdf5)));
        }
        let hdf5 = loaded[chosen];
        // SAFETY: no handler is passed. A thread-safe build has this setting for each thread.
        unsafe { hdf5.H5Eset_auto2(DEFAULT, ptr::null(), ptr::null_mut()) }?;
        Ok(Self { hdf5, _lock: loaded })
    }
}
