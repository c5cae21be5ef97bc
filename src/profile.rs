//! NVTX ranges. Without a profiler, each costs one load.
//!
//! NVTX is a protocol and no library: the profiler names a library of its own in the environment,
//! which then fills a table of functions here. NVIDIA's crate for it would need libclang to build.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::mem::transmute_copy;
use std::ptr::{from_ref, null};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;

use crate::dylib::Library;
use crate::process::stay_loaded;

type Domain = usize;

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    category_colour_and_payload: [u32; 7],
    message_type: i32,
    message: *const c_char,
}

struct Profiler {
    domain: Domain,
    start: Option<unsafe extern "C" fn(Domain, &Attributes) -> u64>,
    end: Option<unsafe extern "C" fn(Domain, u64)>,
    push: Option<unsafe extern "C" fn(Domain, &Attributes) -> c_int>,
    pop: Option<unsafe extern "C" fn(Domain) -> c_int>,
}

static PROFILER: OnceBox<Profiler> = OnceBox::new();

const VERSION: u16 = 3;
/// For each of NVTX's modules, its number of functions.
const MODULE_SIZES: [usize; 7] = [0, 16, 9, 15, 7, 16, 7];
const MODULE_OF_DOMAINS: usize = 5;
static FUNCTIONS: [[AtomicUsize; 16]; 7] = [const { [const { AtomicUsize::new(0) }; 16] }; 7];

/// Looks for a profiler, once.
pub(crate) fn attach() {
    static TRIED: AtomicBool = AtomicBool::new(false);
    if !TRIED.swap(true, Relaxed)
        && let Some(profiler) = load()
    {
        let _ = PROFILER.set(Box::new(profiler));
    }
}

/// Returns whether [`attach`] has found a profiler.
pub fn is_attached() -> bool {
    PROFILER.get().is_some()
}

fn load() -> Option<Profiler> {
    type Initialise = unsafe extern "C" fn(extern "C" fn(u32) -> *const c_void) -> c_int;
    let path = std::env::var_os("NVTX_INJECTION64_PATH").filter(|path| !path.is_empty())?;
    let path = CString::new(path.into_encoded_bytes()).ok()?;
    stay_loaded();
    // SAFETY: the name and the places in the table fix each function's type.
    unsafe {
        let library = Library::open(&path).ok()?;
        if library.function::<Initialise>("InitializeInjectionNvtx2\0")?(export_table) == 0 {
            return None;
        }
        let at = |place: usize| FUNCTIONS[MODULE_OF_DOMAINS][place].load(Relaxed);
        let create: Option<unsafe extern "C" fn(*const c_char) -> Domain> = transmute_copy(&at(12));
        Some(Profiler {
            domain: create.map_or(0, |create| create(c"kvikio".as_ptr())),
            start: transmute_copy(&at(2)),
            end: transmute_copy(&at(3)),
            push: transmute_copy(&at(4)),
            pop: transmute_copy(&at(5)),
        })
    }
}

extern "C" fn export_table(id: u32) -> *const c_void {
    type GetTable = extern "C" fn(c_uint, Option<&mut usize>, Option<&mut c_uint>) -> c_int;
    #[repr(C)]
    struct Callbacks(usize, GetTable);
    #[repr(C)]
    struct Version(usize, u32, u32, extern "C" fn(u32));
    extern "C" fn ignore_its_version(_: u32) {}
    static CALLBACKS: Callbacks = Callbacks(size_of::<Callbacks>(), function_table);
    static VERSION_INFO: Version =
        Version(size_of::<Version>(), VERSION as u32, 0, ignore_its_version);
    match id {
        1 => from_ref(&CALLBACKS).cast(),
        3 => from_ref(&VERSION_INFO).cast(),
        _ => null(),
    }
}

/// Gives the profiler a module's table, which holds the address of each function's slot to fill.
extern "C" fn function_table(
    module: c_uint,
    table: Option<&mut usize>,
    size: Option<&mut c_uint>,
) -> c_int {
    let Some(&count @ 1..) = MODULE_SIZES.get(module as usize) else { return 0 };
    if let Some(table) = table {
        let places = FUNCTIONS[module as usize][..count].iter().map(Some).chain([None]);
        *table = places.collect::<Vec<_>>().leak().as_ptr() as usize;
    }
    if let Some(size) = size {
        *size = count as c_uint;
    }
    1
}

#[cold]
fn with_attributes<T>(name: String, call: impl FnOnce(&Attributes) -> T) -> T {
    const ASCII: i32 = 1;
    let name = CString::new(name).unwrap_or_default();
    call(&Attributes {
        version: VERSION,
        size: size_of::<Attributes>() as u16,
        category_colour_and_payload: [0; 7],
        message_type: ASCII,
        message: name.as_ptr(),
    })
}

/// Runs `body` inside a range of this thread.
#[inline(always)]
pub(crate) fn in_range<T>(name: impl FnOnce() -> String, body: impl FnOnce() -> T) -> T {
    let profiler = PROFILER.get().and_then(|p| Some((p.domain, p.push?, p.pop?)));
    if let Some((domain, push, _)) = profiler {
        // SAFETY: the profiler copies the name.
        with_attributes(name(), |attributes| unsafe { push(domain, attributes) });
    }
    let result = body();
    if let Some((domain, _, pop)) = profiler {
        // SAFETY: this ends the range above.
        unsafe { pop(domain) };
    }
    result
}

/// A range that any thread may end.
pub struct Span(u64);

impl Span {
    /// Starts a range, or returns None without a profiler.
    pub fn begin(name: impl FnOnce() -> String) -> Option<Self> {
        let &Profiler { domain, start, .. } = PROFILER.get()?;
        let start = start?;
        // SAFETY: the profiler copies the name.
        Some(Self(with_attributes(name(), |attributes| unsafe { start(domain, attributes) })))
    }

    /// Ends the range.
    pub fn end(self) {
        if let Some(&Profiler { domain, end: Some(end), .. }) = PROFILER.get() {
            // SAFETY: the profiler gave out the id.
            unsafe { end(domain, self.0) };
        }
    }
}
