//! Any other HDF5 filter, from a plugin for libhdf5 (`H5PLextern.h`). libhdf5 itself is not used.

use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::chain::{Codec, copy_output};
use super::options::FilterOptions;
use crate::dylib::Library;
use crate::engine::Context;
use crate::error::{Error, Result};
use crate::process::PerProcess;

/// `H5Z_func_t`. The arguments are flags, options, and a buffer from malloc with its used and its
/// whole size. The filter may replace the buffer, and returns the new used size, or 0 on failure.
type Function = unsafe extern "C" fn(
    c_uint,
    usize,
    *const c_uint,
    usize,
    *mut usize,
    *mut *mut c_void,
) -> usize;

/// H5Z_class2_t.
#[repr(C)]
struct Class {
    version: c_int,
    id: c_int,
    abilities: [c_uint; 2],
    name: *const c_char,
    for_new_datasets: [*const c_void; 2],
    function: Option<Function>,
}

/// One dataset's use of a plugin.
struct Plugin {
    name: String,
    flags: c_uint,
    values: Vec<c_uint>,
    function: Function,
}

/// The plugins that have been found. libhdf5 calls plugins on one thread at a time, so each
/// call here holds this lock.
static LOADED: PerProcess<Mutex<HashMap<u16, Function>>> = PerProcess::new();

/// Returns the folders in `HDF5_PLUGIN_PATH`, or else those of The HDF Group, Debian and conda.
fn folders() -> Vec<PathBuf> {
    if let Some(named) = std::env::var_os("HDF5_PLUGIN_PATH") {
        return std::env::split_paths(&named).filter(|it| it != Path::new("")).collect();
    }
    let debian = format!("/usr/lib/{}-linux-gnu/hdf5/serial/plugins", std::env::consts::ARCH);
    let conda =
        std::env::var_os("CONDA_PREFIX").map(|prefix| Path::new(&prefix).join("lib/hdf5/plugin"));
    let system = ["/usr/local/hdf5/lib/plugin".into(), debian.into()];
    system.into_iter().chain(conda.filter(|it| it.is_absolute())).collect()
}

fn load(file: &Path, id: u16) -> Option<Function> {
    const FILTER: c_int = 0;
    let name = file.file_name()?.to_str()?;
    (name.starts_with("lib") && name.contains(".so")).then_some(())?;
    let library = Library::open(&CString::new(file.as_os_str().as_bytes()).ok()?).ok()?;
    // SAFETY: every plugin has these two functions, and a filter's second one returns a class.
    let class = unsafe {
        let kind = library.function::<unsafe extern "C" fn() -> c_int>("H5PLget_plugin_type\0");
        let info =
            library.function::<unsafe extern "C" fn() -> *const Class>("H5PLget_plugin_info\0");
        kind.zip(info).filter(|(kind, _)| kind() == FILTER).and_then(|(_, info)| info().as_ref())
    };
    let function =
        class.filter(|it| (it.version, it.id) == (1, id.into())).and_then(|it| it.function);
    if function.is_none() {
        library.close();
    }
    function
}

/// Makes the codec for a filter from its plugin. Fails if no plugin has the filter's number.
pub(crate) fn from_hdf5(
    &FilterOptions { id, flags, name, values }: &FilterOptions,
) -> Result<Arc<dyn Codec>> {
    let known = LOADED.lock().get(&id).copied();
    let extra = Some(Context::global()?.settings().hdf5_plugin_dir).filter(|it| !it.is_empty());
    let mut files = folders()
        .into_iter()
        .chain(extra.map(PathBuf::from))
        .flat_map(|folder| folder.read_dir())
        .flatten()
        .flatten();
    let Some(function) = known.or_else(|| files.find_map(|file| load(&file.path(), id))) else {
        let name = name.as_deref().unwrap_or("without a name");
        let missing = Error::unavailable(format!("the filter {id} ({name}) is not supported"));
        return Err(missing.with_remedy("put its plugin on HDF5_PLUGIN_PATH"));
    };
    LOADED.lock().insert(id, function);
    let name = name.clone().unwrap_or_else(|| format!("filter {id}"));
    Ok(Arc::new(Plugin { name, flags: flags.into(), values: values.into(), function }))
}

impl Plugin {
    /// Calls the plugin on a copy of `from`. Returns None if the plugin reports a failure.
    fn run(&self, direction: c_uint, from: &[u8], into: &mut [u8]) -> Option<Result<usize>> {
        let Self { flags, values, function, .. } = self;
        let (flags, mut size) = (flags | direction, from.len().max(1));
        // SAFETY: the buffer is from malloc and has `size` bytes, as has any replacement of it.
        unsafe {
            let mut buffer = libc::malloc(size);
            if buffer.is_null() {
                return Some(Err(Error::from_errno(libc::ENOMEM)));
            }
            buffer.cast::<u8>().copy_from_nonoverlapping(from.as_ptr(), from.len());
            let one_at_a_time = LOADED.lock();
            let made =
                function(flags, values.len(), values.as_ptr(), from.len(), &mut size, &mut buffer);
            drop(one_at_a_time);
            let result = (made > 0)
                .then(|| copy_output(std::slice::from_raw_parts(buffer.cast(), made), into));
            libc::free(buffer);
            result
        }
    }
}

impl Codec for Plugin {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        const REVERSE: c_uint = 0x100;
        self.run(REVERSE, from, into)
            .unwrap_or_else(|| Err(Error::damaged("its plugin cannot decode it")))
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        self.run(0, from, into)
            .unwrap_or_else(|| Err(Error::invalid("its plugin cannot encode it")))
    }
}
