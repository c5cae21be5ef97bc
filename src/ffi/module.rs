//! Modules of GPU code.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use super::boundary;
use super::device::{context_of, explicit_device};
use super::status::kvikio_status;
use crate::compute::Module;
use crate::cuda::image;

/// A unit of GPU code. A module is loaded on each device when it is first needed there, and each
/// device has its own copy of the module's variables. Loading waits for the kernels that are
/// running on that device.
pub struct kvikio_module(pub(super) Arc<Module>);

/// Creates a module from PTX, a cubin or a fatbin of up to 2 GiB, and loads it on the device. The
/// image is copied.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_module_load(
    image: *const c_void,
    size: usize,
    device: i32,
    out: *mut *mut kvikio_module,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        image::check_size(size as u64)?;
        Module::load(boundary::array(image.cast(), size, "image")?, explicit_device(device))
            .map(kvikio_module)
    })
}

/// Creates and loads a module like kvikio_module_load, from a file.
///
/// Errors: storage errors, CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_module_load_file(
    path: *const c_char,
    device: i32,
    out: *mut *mut kvikio_module,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        Module::load_file(boundary::path(path, "path")?, explicit_device(device)).map(kvikio_module)
    })
}

/// Gets the module's cubin, PTX or fatbin, which lasts as long as the module. `size`, unless NULL,
/// gets the image's size. A NUL follows the image, so PTX is a C string.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_module_image(
    module: *const kvikio_module,
    out: *mut *const c_void,
    size: *mut usize,
) -> kvikio_status {
    boundary::store(size, 0);
    boundary::produce(out, || {
        let image = boundary::required(module, "module")?.0.image();
        boundary::store(size, image.len());
        Ok(image.as_ptr().cast())
    })
}

/// Gets the compiler's warnings, or empty text. The text lasts as long as the module.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_module_log(
    module: *const kvikio_module,
    out: *mut *const c_char,
) -> kvikio_status {
    boundary::produce(out, || Ok(boundary::required(module, "module")?.0.log().as_ptr()))
}

/// Gets the mangled name that one of the compile options' `instances` has in the image. The text
/// lasts as long as the module. Any other name fails with KVIKIO_ERROR_NOT_FOUND.
///
/// Errors: NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_module_symbol(
    module: *const kvikio_module,
    instance: *const c_char,
    out: *mut *const c_char,
) -> kvikio_status {
    boundary::produce(out, || {
        let module = boundary::required(module, "module")?;
        module.0.symbol(boundary::c_text(instance, "instance")?).map(CStr::as_ptr)
    })
}

/// Gets the address that a __device__, __constant__ or __managed__ variable has on a device. The
/// address can be used in kvikio_memory_copy or a file transfer, and lasts as long as the module or
/// any of its functions. `name` is as for kvikio_function_create. `size`, unless NULL, gets the
/// variable's size.
///
/// Errors: NOT_FOUND, CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_module_global(
    module: *const kvikio_module,
    name: *const c_char,
    device: i32,
    out: *mut *mut c_void,
    size: *mut usize,
) -> kvikio_status {
    boundary::store(size, 0);
    boundary::produce(out, || {
        let module = &boundary::required(module, "module")?.0;
        let symbol = module.resolve(boundary::c_text(name, "name")?);
        let (address, bytes) = module.loaded_in(context_of(device)?)?.global(symbol)?;
        boundary::store(size, bytes);
        Ok(address as _)
    })
}

/// Gets the module's CUmodule on a device, which lasts as long as the module or any of its
/// functions.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_module_handle(
    module: *const kvikio_module,
    device: i32,
    out: *mut *mut c_void,
) -> kvikio_status {
    boundary::produce(out, || {
        Ok(boundary::required(module, "module")?.0.loaded_in(context_of(device)?)?.handle() as _)
    })
}

/// Frees the module's handle. Once the module's functions are freed too, the code is unloaded,
/// which waits for the running kernels. Code that has been captured into a graph stays loaded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_module_free(module: *mut kvikio_module) {
    boundary::free_handle(module)
}
