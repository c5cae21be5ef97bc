//! Compiling CUDA C++ with NVRTC.

use std::ffi::{CStr, c_char};

use super::boundary::{self, list};
use super::context::{kvikio_context, or_default};
use super::extensible;
use super::module::kvikio_module;
use super::status::kvikio_status;
use crate::compiler::CompileRequest;
use crate::compute::Module;
use crate::cuda::nvrtc::{Architecture, Installation, MemoryHeader};
use crate::error::Result;

/// Neither read from the kernel cache nor add to it.
pub const KVIKIO_COMPILE_NO_CACHE: u64 = 0x1000000;

/// A header in memory. It takes precedence over any file of the same name.
#[repr(C)]
pub struct kvikio_compile_header {
    /// The name, as the #include spells it.
    pub name: *const c_char,
    /// The header's contents.
    pub text: *const c_char,
}

/// Options for one compile. Each list may have up to 65536 entries.
#[repr(C)]
pub struct kvikio_compile_options {
    /// Set this to sizeof(kvikio_compile_options).
    pub struct_size: usize,
    /// KVIKIO_COMPILE_ flags.
    pub flags: u64,
    /// The context whose settings and counters are used.
    pub context: *mut kvikio_context,
    /// The architecture to compile for, such as "sm_90" for a cubin, or "compute_80" for PTX. The
    /// default is the current device's.
    pub architecture: *const c_char,
    /// The source's name in messages; "kernel.cu" by default. No such file is read, but
    /// #include "..." looks in its folder.
    pub file_name: *const c_char,
    /// NVRTC's arguments, one in each text, such as "-DN=4", "-Iinclude" or "--use_fast_math".
    pub arguments: *const *const c_char,
    /// The number of arguments.
    pub argument_count: usize,
    /// The C++ names of the kernels and variables that will be looked up, such as "scale<float>" or
    /// "&space::total". Templates among them are instantiated.
    pub instances: *const *const c_char,
    /// The number of instances.
    pub instance_count: usize,
    /// Headers in memory.
    pub headers: *const kvikio_compile_header,
    /// The number of headers.
    pub header_count: usize,
}

extensible::sizes!(kvikio_compile_options: 88);
const _: () = assert!(size_of::<kvikio_compile_header>() == 16);

/// Parses an architecture. NULL or empty text gives `None`, for the current device's.
pub(super) unsafe fn architecture_of(text: *const c_char) -> Result<Option<Architecture>> {
    boundary::optional_text(text, "architecture")?.map(Architecture::parse).transpose()
}

unsafe fn compile(source: &CStr, options: kvikio_compile_options) -> Result<kvikio_module> {
    boundary::check_flags(options.flags, KVIKIO_COMPILE_NO_CACHE, "KVIKIO_COMPILE_")?;
    let text = |pointer: &*const c_char, name: &str| boundary::c_text(*pointer, name);
    let header = |header: &kvikio_compile_header, entry: &str| {
        let name = text(&header.name, &format!("{entry}.name"))?;
        Ok(MemoryHeader { name, text: text(&header.text, &format!("{entry}.text"))? })
    };
    let file_name = text(&options.file_name, "file_name").ok().filter(|name| !name.is_empty());
    let named = architecture_of(options.architecture)?;
    let request = CompileRequest {
        source,
        file_name: file_name.unwrap_or(c"kernel.cu"),
        architecture: named.map_or_else(Architecture::of_current_device, Ok)?,
        allows_ptx_fallback: named.is_none(),
        arguments: &list((options.arguments, options.argument_count), "arguments", text)?,
        instances: &list((options.instances, options.instance_count), "instances", text)?,
        headers: &list((options.headers, options.header_count), "headers", header)?,
        may_cache: options.flags & KVIKIO_COMPILE_NO_CACHE == 0,
    };
    Module::compile(&request, &or_default(options.context)?.scope()).map(kvikio_module)
}

/// Gets the version of the NVRTC that the context compiles with, as 1000 * major + 10 * minor. If
/// NVRTC is not found, fails with KVIKIO_ERROR_UNAVAILABLE and the reason.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_nvrtc_version(
    context: *const kvikio_context,
    out: *mut i32,
) -> kvikio_status {
    boundary::produce(out, || {
        Installation::find(or_default(context)?.settings().nvrtc_library)?.version()
    })
}

/// Compiles CUDA C++ into a module with NVRTC, or takes the code from the kernel cache. If the
/// options name an architecture, no GPU is needed.
///
/// If the source has errors, the status is KVIKIO_ERROR_COMPILE, and kvikio_last_error() ends with
/// the compiler's whole log. The module keeps no pointer to the source or the options.
///
/// Errors: COMPILE, CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_module_compile(
    source: *const c_char,
    options: *const kvikio_compile_options,
    out: *mut *mut kvikio_module,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        compile(boundary::c_text(source, "source")?, extensible::read(options)?)
    })
}
