//! One run of the compiler: its inputs and its outputs.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;

use cudarc::nvrtc::sys::nvrtcProgram;

use super::Architecture;
use super::table::Nvrtc;
use crate::dylib::output;
use crate::error::{Cause, Error, Result};

/// A header that is given as text, and not as a file.
#[derive(Clone, Copy)]
pub struct MemoryHeader<'a> {
    pub name: &'a CStr,
    pub text: &'a CStr,
}

/// Everything that NVRTC is given for one compile.
pub struct Program<'a> {
    pub source: &'a CStr,
    pub file_name: &'a CStr,
    pub headers: &'a [MemoryHeader<'a>],
    /// Expressions such as `scale<float>`, whose symbols are wanted.
    pub instances: &'a [&'a CStr],
    pub architecture: Architecture,
    pub arguments: Vec<CString>,
}

/// Everything that NVRTC returns from one compile.
pub struct CompiledCode {
    /// A cubin or PTX, and then a NUL.
    pub image: Vec<u8>,
    pub log: CString,
    /// The mangled name of each of the program's instances.
    pub symbols: Vec<CString>,
}

impl Program<'_> {
    /// Runs NVRTC. The error of a failed compile ends with the log.
    pub(super) fn compile(&self, nvrtc: &Nvrtc) -> Result<CompiledCode> {
        self.architecture.check_supported(nvrtc)?;
        let handle = ProgramHandle::create(nvrtc, self)?;
        let target = CString::new(format!("--gpu-architecture={}", self.architecture));
        let target = target.expect("an architecture has no NUL");
        // Without these, NVRTC would change the process's stack limit, and would start CUDA.
        let own = [
            Some(c"--modify-stack-limit=false"),
            (nvrtc.version()? >= (12, 9)).then_some(c"--no-cache"),
        ];
        let given = self.arguments.iter().map(CString::as_c_str);
        let arguments = pointers(own.into_iter().flatten().chain([target.as_c_str()]).chain(given));
        // SAFETY: the texts outlive the handle, which owns each symbol until it is copied.
        unsafe {
            for instance in self.instances {
                nvrtc.nvrtcAddNameExpression(handle.raw, instance.as_ptr())?;
            }
            let outcome =
                nvrtc.nvrtcCompileProgram(handle.raw, arguments.len() as c_int, arguments.as_ptr());
            let log = handle.log();
            if let Err(error) = outcome {
                let log = log.unwrap_or_default().to_string_lossy().into_owned();
                let lacks_header = log.contains("open source file");
                let cause = if lacks_header { Cause::MissingHeader } else { Cause::Other };
                return Err(error.with_log(&log).with_cause(cause));
            }
            let symbol_of = |instance: &&CStr| {
                let ask = |out| nvrtc.nvrtcGetLoweredName(handle.raw, instance.as_ptr(), out);
                output(ptr::null(), ask).map(|symbol| CStr::from_ptr(symbol).to_owned())
            };
            let symbols = self.instances.iter().map(symbol_of).collect::<Result<_>>()?;
            Ok(CompiledCode {
                image: handle.image(self.architecture.is_virtual)?,
                log: log?,
                symbols,
            })
        }
    }
}

fn pointers<'a>(texts: impl Iterator<Item = &'a CStr>) -> Vec<*const c_char> {
    texts.map(CStr::as_ptr).collect()
}

struct ProgramHandle<'a> {
    nvrtc: &'a Nvrtc,
    raw: nvrtcProgram,
}

type Getter<T> = unsafe fn(&Nvrtc, nvrtcProgram, *mut T) -> Result<()>;

impl<'a> ProgramHandle<'a> {
    fn create(nvrtc: &'a Nvrtc, program: &Program) -> Result<Self> {
        let texts = pointers(program.headers.iter().map(|header| header.text));
        let names = pointers(program.headers.iter().map(|header| header.name));
        let (source, file_name) = (program.source.as_ptr(), program.file_name.as_ptr());
        let count = texts.len() as c_int;
        // SAFETY: both arrays have `count` C strings.
        let raw = output(ptr::null_mut(), |out| unsafe {
            nvrtc.nvrtcCreateProgram(out, source, file_name, count, texts.as_ptr(), names.as_ptr())
        })?;
        Ok(Self { nvrtc, raw })
    }

    fn log(&self) -> Result<CString> {
        // SAFETY: the first function gives the size that the second writes.
        let log = unsafe { self.fetch(Nvrtc::nvrtcGetProgramLogSize, Nvrtc::nvrtcGetProgramLog) }?;
        Ok(CStr::from_bytes_until_nul(&log).unwrap_or_default().to_owned())
    }

    fn image(&self, is_ptx: bool) -> Result<Vec<u8>> {
        // SAFETY: in each pair, the first function gives the size that the second writes.
        let mut image = unsafe {
            match is_ptx {
                true => self.fetch(Nvrtc::nvrtcGetPTXSize, Nvrtc::nvrtcGetPTX)?,
                false => self.fetch(Nvrtc::nvrtcGetCUBINSize, Nvrtc::nvrtcGetCUBIN)?,
            }
        };
        if image.len() <= 1 {
            return Err(Error::invalid("with these arguments NVRTC makes neither a cubin nor PTX"));
        }
        image.extend((!is_ptx).then_some(0));
        Ok(image)
    }

    /// Asks for an output's size, and then for the output.
    ///
    /// # Safety
    /// `get` writes as many bytes as `size_of` announces.
    unsafe fn fetch(&self, size_of: Getter<usize>, get: Getter<c_char>) -> Result<Vec<u8>> {
        // SAFETY: the caller's promise.
        unsafe {
            let mut bytes = vec![0_u8; output(0, |out| size_of(self.nvrtc, self.raw, out))?];
            if !bytes.is_empty() {
                get(self.nvrtc, self.raw, bytes.as_mut_ptr().cast())?;
            }
            Ok(bytes)
        }
    }
}

impl Drop for ProgramHandle<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        let _ = unsafe { self.nvrtc.nvrtcDestroyProgram(&mut self.raw) };
    }
}
