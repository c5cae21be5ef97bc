//! NVRTC's functions.

use std::ffi::{CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cudarc::nvrtc::sys::{nvrtcProgram, nvrtcResult};

use super::exit_handlers::open_nvrtc;
use crate::dylib::{Library, function_table, output};
use crate::error::{Error, Kind, Native, Result};
use crate::process::{LoadedLibrary, library_at, page_size};

type Texts = *const *const c_char;

function_table! {
    Nvrtc returning c_int {
        nvrtcVersion(major: *mut c_int, minor: *mut c_int);
        nvrtcGetNumSupportedArchs(count: *mut c_int);
        nvrtcGetSupportedArchs(numbers: *mut c_int);
        nvrtcCreateProgram(program: *mut nvrtcProgram, source: *const c_char, name: *const c_char,
                           header_count: c_int, header_texts: Texts, header_names: Texts);
        nvrtcDestroyProgram(program: *mut nvrtcProgram);
        nvrtcAddNameExpression(program: nvrtcProgram, expression: *const c_char);
        nvrtcCompileProgram(program: nvrtcProgram, count: c_int, arguments: Texts);
        nvrtcGetProgramLogSize(program: nvrtcProgram, size: *mut usize);
        nvrtcGetProgramLog(program: nvrtcProgram, log: *mut c_char);
        nvrtcGetPTXSize(program: nvrtcProgram, size: *mut usize);
        nvrtcGetPTX(program: nvrtcProgram, ptx: *mut c_char);
        nvrtcGetCUBINSize(program: nvrtcProgram, size: *mut usize);
        nvrtcGetCUBIN(program: nvrtcProgram, cubin: *mut c_char);
        nvrtcGetLoweredName(program: nvrtcProgram, expression: *const c_char,
                            symbol: *mut *const c_char);
    }
}

impl Nvrtc {
    /// Loads the NVRTC at `path`, and its builtins library. Refuses a version before 12.
    pub fn load(path: &Path) -> Result<Self> {
        let c_string = |path: &Path| CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
        let nvrtc = Self::bind(&open_nvrtc(&c_string(path))?);
        let (major, minor) = nvrtc.version()?;
        if major < 12 {
            return Err(Error::unavailable(format!("it is NVRTC {major}.{minor}, before 12")));
        }
        // NVRTC opens its builtins by name, and some releases do not look in their own folder.
        let is_alt =
            path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libnvrtc.alt."));
        let variant = if is_alt { ".alt" } else { "" };
        let builtins = format!("libnvrtc-builtins{variant}.so.{major}.{minor}");
        let _ = Library::open(&c_string(&path.with_file_name(builtins)));
        Ok(nvrtc)
    }

    /// Returns the major and the minor version.
    pub fn version(&self) -> Result<(i32, i32)> {
        let mut major = 0;
        // SAFETY: the call only writes its outputs.
        let minor = output(0, |minor| unsafe { self.nvrtcVersion(&mut major, minor) })?;
        Ok((major, minor))
    }

    /// Returns the compute capabilities that NVRTC compiles for, as 10 × major + minor.
    pub fn capabilities(&self) -> Result<Vec<i32>> {
        // SAFETY: the second call writes as many numbers as the first has announced.
        unsafe {
            let count = output(0, |out| self.nvrtcGetNumSupportedArchs(out))?;
            let mut numbers = vec![0; count as usize];
            self.nvrtcGetSupportedArchs(numbers.as_mut_ptr()).map(|()| numbers)
        }
    }

    /// Returns the path from which `library`, an NVRTC, was loaded.
    pub fn file_of(library: Library) -> Option<PathBuf> {
        Self::bind(&library).in_memory().map(|loaded| loaded.file)
    }

    /// Returns whether NVRTC was loaded from a file that starts with `head`, judging by one page.
    pub fn starts_with(&self, head: &[u8]) -> bool {
        let size = head.len().min(page_size());
        self.in_memory().is_some_and(|loaded| {
            // SAFETY: a library's first page is readable, and this one is never unloaded.
            head[..size] == *unsafe { std::slice::from_raw_parts(loaded.start as *const u8, size) }
        })
    }

    fn in_memory(&self) -> Option<LoadedLibrary> {
        library_at(self.nvrtcVersion? as usize)
    }

    fn check(&self, function: &str, code: c_int) -> Result<()> {
        let is = |known: nvrtcResult| code == known as c_int;
        let failed = |kind| Error::new(kind, format!("{function} failed with code {code}"));
        let error = match code {
            0 => return Ok(()),
            _ if is(nvrtcResult::NVRTC_ERROR_OUT_OF_MEMORY) => failed(Kind::OutOfMemory),
            _ if is(nvrtcResult::NVRTC_ERROR_INVALID_OPTION) => {
                Error::invalid("NVRTC refuses an argument")
            }
            _ if is(nvrtcResult::NVRTC_ERROR_BUILTIN_OPERATION_FAILURE) => {
                failed(Kind::Unavailable).with_remedy("keep libnvrtc-builtins beside libnvrtc")
            }
            _ if is(nvrtcResult::NVRTC_ERROR_COMPILATION) => {
                Error::new(Kind::Compile, "the source has errors")
            }
            _ => failed(Kind::Compile),
        };
        Err(error.with_native(Native::Nvrtc(code)))
    }

    fn missing(function: &str) -> Error {
        Error::unavailable(format!("it lacks {function}, and so is not NVRTC 12 or later"))
    }
}
