//! Loads NVRTC so that its exit handlers, which destroy its state, first wait for running compiles.
//!
//! NVRTC registers them while it loads and during its first compiles, so no handler of ours can stay
//! ahead of them. Instead, its import of `__cxa_atexit` is pointed at a function that wraps each one.

use std::cell::Cell;
use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use elf::abi;

use super::guard::before_nvrtc_shuts_down;
use crate::dylib::Library;
use crate::error::Result;
use crate::process::page_size;

thread_local!(static LOADING: Cell<*const CStr> = const { Cell::new(c"") });

/// Opens the NVRTC at this path, or of this name. The caller is inside `guard_call`.
pub(crate) fn open_nvrtc(name: &CStr) -> Result<Library> {
    // If the application has loaded NVRTC already, this handler runs before NVRTC's own.
    // SAFETY: the handler stays loaded.
    unsafe { libc::atexit(before_nvrtc_shuts_down) };
    let outer = LOADING.replace(name);
    let parent = open_parent(name);
    let library = Library::open(name);
    LOADING.set(outer);
    if let Some((parent, _file)) = parent {
        parent.close();
    }
    library
}

/// Loads NVRTC as the dependency of a library whose constructor, [`redirect_import`], runs before
/// NVRTC's own. The file must stay open while that library is loaded, or another could take its name.
fn open_parent(name: &CStr) -> Option<(Library, File)> {
    // SAFETY: the name is a C string, and the new descriptor has no other owner.
    let mut file = unsafe {
        let descriptor = libc::memfd_create(c"kvikio".as_ptr(), libc::MFD_CLOEXEC);
        (descriptor >= 0).then(|| File::from_raw_fd(descriptor))?
    };
    file.write_all(&parent_image(name)).ok()?;
    // A debugger would take "self" for its own process.
    let path = fs::canonicalize("/proc/self/fd").ok()?.join(file.as_raw_fd().to_string());
    Some((Library::open(&CString::new(path.into_os_string().into_vec()).ok()?).ok()?, file))
}

/// Builds an ELF library with no code: a header, three segments, a dynamic section, and its data.
fn parent_image(needed: &CStr) -> Vec<u8> {
    const DYNAMIC: u64 = 64 + 3 * 56;
    const CONSTRUCTORS: u64 = DYNAMIC + 7 * 16;
    const STRINGS: u64 = CONSTRUCTORS + 8;
    let machine = if cfg!(target_arch = "aarch64") { abi::EM_AARCH64 } else { abi::EM_X86_64 };
    let segment = |kind: u32, start: u64, size: u64| {
        let read_write = u64::from(abi::PF_R | abi::PF_W) << 32;
        [u64::from(kind) | read_write, start, start, start, size, size, page_size() as u64]
    };
    let identity = u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0");
    let kind = u64::from(abi::ET_DYN) | u64::from(machine) << 16 | 1 << 32;
    let words = [
        &[identity, 0, kind, 0, 64, 0, 64 << 32 | 56 << 48, 3][..],
        &segment(abi::PT_LOAD, 0, STRINGS + needed.count_bytes() as u64 + 1),
        &segment(abi::PT_DYNAMIC, DYNAMIC, CONSTRUCTORS - DYNAMIC),
        &segment(abi::PT_GNU_STACK, 0, 0),
        &[abi::DT_NEEDED as u64, 0],
        &[abi::DT_STRTAB as u64, STRINGS],
        &[abi::DT_SYMTAB as u64, STRINGS],
        &[abi::DT_FLAGS_1 as u64, abi::DF_1_INITFIRST as u64],
        &[abi::DT_INIT_ARRAY as u64, CONSTRUCTORS],
        &[abi::DT_INIT_ARRAYSZ as u64, 8],
        &[abi::DT_NULL as u64, 0],
        &[redirect_import as *const () as u64],
    ];
    let bytes = words.concat().into_iter().flat_map(u64::to_le_bytes);
    bytes.chain(needed.to_bytes_with_nul().iter().copied()).collect()
}

/// Points NVRTC's import of `__cxa_atexit` at [`register_wrapped`]. Runs inside `dlopen`, so no
/// library can be unloaded meanwhile.
extern "C" fn redirect_import() {
    // SAFETY: `open_nvrtc` is further up this thread's stack, and borrows the name.
    let name = Path::new(OsStr::from_bytes(unsafe { &*LOADING.get() }.to_bytes()));
    let nvrtc = plt_rs::collect_modules().into_iter().find(|library| {
        let file = Path::new(library.name());
        file.ends_with(name) || file.canonicalize().is_ok_and(|real| real == name)
    });
    let Some(Ok(nvrtc)) = nvrtc.map(plt_rs::DynamicLibrary::initialize) else { return };
    let Some(import) = nvrtc.try_find_function("__cxa_atexit") else { return };
    let slot = nvrtc.base_addr() + import.r_offset as usize;
    let page = (slot - slot % page_size()) as *mut c_void;
    // SAFETY: the slot is an aligned function pointer, and the new function has the old one's signature.
    unsafe {
        if libc::mprotect(page, page_size(), libc::PROT_READ | libc::PROT_WRITE) == 0 {
            AtomicUsize::from_ptr(slot as _).store(register_wrapped as *const () as usize, SeqCst);
        }
    }
}

type Handler = unsafe extern "C" fn(*mut c_void);

/// Registers an exit handler for NVRTC, wrapped so that it first waits for running compiles.
extern "C" fn register_wrapped(
    handler: Handler,
    argument: *mut c_void,
    owner: *mut c_void,
) -> c_int {
    unsafe extern "C" {
        fn __cxa_atexit(handler: Handler, argument: *mut c_void, owner: *mut c_void) -> c_int;
    }
    unsafe extern "C" fn run(call: *mut c_void) {
        before_nvrtc_shuts_down();
        // SAFETY: `call` is the box below, and the C library runs each handler once.
        unsafe {
            let (handler, argument) = *Box::<(Handler, *mut c_void)>::from_raw(call.cast());
            handler(argument);
        }
    }
    // SAFETY: `run` stays loaded.
    unsafe { __cxa_atexit(run, Box::into_raw(Box::new((handler, argument))).cast(), owner) }
}
