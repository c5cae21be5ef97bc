use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use super::boundary::{self, guard};
use super::context::{kvikio_context, or_default};
use super::status::kvikio_status;
use crate::compiler::{self, Compiled, Recipe};
use crate::cuda::nvrtc::{Architecture, Header, Installation};
use crate::error::{Error, Result};

/// Compiled GPU code.
pub struct kvikio_module(Compiled);

/// Neither look in the kernel cache nor add to it.
pub const KVIKIO_COMPILE_NO_CACHE: u64 = 0x1000000;

/// A header that is not in a file. It is found before any file of that name.
#[repr(C)]
pub struct kvikio_header {
    /// As the #include spells it.
    pub name: *const c_char,
    /// Its contents.
    pub text: *const c_char,
}

/// Options for one compile. Each list may have up to 65536 entries.
#[repr(C)]
pub struct kvikio_compile_options {
    /// sizeof(kvikio_compile_options).
    pub struct_size: usize,
    /// KVIKIO_COMPILE_ flags.
    pub flags: u64,
    /// The context whose settings and counters are used.
    pub context: *mut kvikio_context,
    /// Such as "sm_90" for a cubin, or "compute_80" for PTX. It is required.
    pub architecture: *const c_char,
    /// The source's name in messages; "kernel.cu" by default. No such file is read, but
    /// #include "..." looks in its folder.
    pub file_name: *const c_char,
    /// NVRTC's arguments, one in each text, such as "-DN=4", "-Iinclude" or "--use_fast_math".
    pub arguments: *const *const c_char,
    /// The number of arguments.
    pub argument_count: usize,
    /// The C++ names of kernels and variables that are wanted, such as "scale<float>" or
    /// "&space::total". Templates among them are instantiated.
    pub instances: *const *const c_char,
    /// The number of instances.
    pub instance_count: usize,
    /// Headers in memory.
    pub headers: *const kvikio_header,
    /// The number of headers.
    pub header_count: usize,
}

const _: () =
    assert!(size_of::<kvikio_compile_options>() == 88 && size_of::<kvikio_header>() == 16);

/// Converts each entry of one of the options' lists; `convert` also gets the entry's name.
unsafe fn list<T, U>(
    (pointer, count): (*const T, usize),
    name: &str,
    convert: impl Fn(&T, &str) -> Result<U>,
) -> Result<Vec<U>> {
    if count > Recipe::LONGEST_LIST {
        let most = Recipe::LONGEST_LIST;
        return Err(Error::invalid(format!("`{name}` has {count} entries, and may have {most}")));
    }
    let entries = unsafe { boundary::array(pointer, count, name) }?.iter().enumerate();
    entries.map(|(index, entry)| convert(entry, &format!("{name}[{index}]"))).collect()
}

unsafe fn compile(source: &CStr, options: kvikio_compile_options) -> Result<Compiled> {
    boundary::check_flags(options.flags, KVIKIO_COMPILE_NO_CACHE)?;
    let text = |pointer: &*const c_char, name: &str| unsafe { boundary::c_text(*pointer, name) };
    let header = |header: &kvikio_header, entry: &str| {
        let name = text(&header.name, &format!("{entry}.name"))?;
        Ok(Header { name, text: text(&header.text, &format!("{entry}.text"))? })
    };
    let file_name = text(&options.file_name, "file_name").ok().filter(|name| !name.is_empty());
    unsafe {
        let recipe = Recipe {
            source,
            file_name: file_name.unwrap_or(c"kernel.cu"),
            architecture: Architecture::parse(boundary::text(
                options.architecture,
                "architecture",
            )?)?,
            arguments: &list((options.arguments, options.argument_count), "arguments", text)?,
            instances: &list((options.instances, options.instance_count), "instances", text)?,
            headers: &list((options.headers, options.header_count), "headers", header)?,
            may_cache: options.flags & KVIKIO_COMPILE_NO_CACHE == 0,
        };
        let context = or_default(options.context)?;
        compiler::compile(&recipe, &context.settings(), context.stats())
    }
}

/// Gets the version of the NVRTC that the context compiles with, as 1000 * major + 10 * minor.
/// Where there is none, fails with KVIKIO_ERROR_UNAVAILABLE and the reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_nvrtc_version(
    context: *const kvikio_context,
    out: *mut i32,
) -> kvikio_status {
    unsafe {
        boundary::produce(out, 0, || {
            Installation::find(or_default(context)?.settings().nvrtc_library)?.version()
        })
    }
}

/// Compiles CUDA C++ with NVRTC, or takes the result from the kernel cache. This needs no GPU.
///
/// If the source has errors, the status is KVIKIO_ERROR_COMPILE, and kvikio_last_error() ends with
/// the compiler's whole log. The module keeps no pointer to the source or the options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_module_compile(
    source: *const c_char,
    options: *const kvikio_compile_options,
    out: *mut *mut kvikio_module,
) -> kvikio_status {
    unsafe {
        boundary::produce_handle(out, || {
            compile(boundary::c_text(source, "source")?, boundary::options(options)?)
                .map(kvikio_module)
        })
    }
}

/// Gets the module's cubin or PTX, which lasts as long as the module. `size`, unless NULL, gets its
/// size. A NUL follows it, so that PTX is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_module_image(
    module: *const kvikio_module,
    out: *mut *const c_void,
    size: *mut usize,
) -> kvikio_status {
    unsafe {
        boundary::store(size, 0);
        boundary::produce(out, ptr::null(), || {
            let image = boundary::required(module, "module")?.0.image();
            boundary::store(size, image.len());
            Ok(image.as_ptr().cast())
        })
    }
}

/// Gets the compiler's warnings, or empty text. The text lasts as long as the module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_module_log(
    module: *const kvikio_module,
    out: *mut *const c_char,
) -> kvikio_status {
    unsafe {
        boundary::produce(out, ptr::null(), || {
            Ok(boundary::required(module, "module")?.0.log().as_ptr())
        })
    }
}

/// Gets the mangled name that one of the compile options' `instances` has in the image. The text
/// lasts as long as the module. Any other name fails with KVIKIO_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_module_symbol(
    module: *const kvikio_module,
    instance: *const c_char,
    out: *mut *const c_char,
) -> kvikio_status {
    unsafe {
        boundary::produce(out, ptr::null(), || {
            let module = boundary::required(module, "module")?;
            module.0.symbol(boundary::c_text(instance, "instance")?).map(CStr::as_ptr)
        })
    }
}

/// Frees the module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_module_free(module: *mut kvikio_module) {
    guard(|| {
        drop(unsafe { boundary::consume_handle(module) });
        Ok(())
    });
}
