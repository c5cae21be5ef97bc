//! Finding and launching a module's kernels.

use std::ffi::{c_char, c_void};

use super::boundary;
use super::device::context_of;
use super::launch::{kvikio_argument, kvikio_launch_options, with_arguments, with_launch_options};
use super::module::kvikio_module;
use super::status::kvikio_status;
use crate::compute::Function;
use crate::cuda::Geometry;

/// A __global__ function of a module. It can be launched on any device that the module's code suits.
pub struct kvikio_function(Function);

/// The most threads that a block of the function can have.
pub const KVIKIO_FUNCTION_MAX_THREADS_PER_BLOCK: i32 = 0;
/// The bytes of shared memory that the function declares.
pub const KVIKIO_FUNCTION_SHARED_BYTES: i32 = 1;
/// The bytes of constant memory that the function uses.
pub const KVIKIO_FUNCTION_CONSTANT_BYTES: i32 = 2;
/// The bytes of local memory for each thread.
pub const KVIKIO_FUNCTION_LOCAL_BYTES: i32 = 3;
/// The registers for each thread.
pub const KVIKIO_FUNCTION_REGISTERS: i32 = 4;
/// The virtual architecture that the function was compiled for, as 10 * major + minor.
pub const KVIKIO_FUNCTION_PTX_VERSION: i32 = 5;
/// The architecture of the function's machine code, as 10 * major + minor.
pub const KVIKIO_FUNCTION_BINARY_VERSION: i32 = 6;

/// A launch's grid, block and shared memory, as between <<< and >>> in CUDA C++. In `grid` and
/// `block`, 0 means 1 for y and z.
#[repr(C)]
pub struct kvikio_geometry {
    /// The number of blocks along x, y and z.
    pub grid: [u32; 3],
    /// The number of threads in a block along x, y and z.
    pub block: [u32; 3],
    /// The bytes of dynamic shared memory for each block, up to all that the device has.
    pub shared_bytes: usize,
}

const _: () = assert!(size_of::<kvikio_geometry>() == 32);

/// Finds a function in a module, and loads the module on the device. `name` is one of the compile
/// options' `instances`, the name of an extern "C" function, or a mangled name. Any other name
/// fails with KVIKIO_ERROR_NOT_FOUND.
///
/// Errors: NOT_FOUND, CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_function_create(
    module: *const kvikio_module,
    name: *const c_char,
    device: i32,
    out: *mut *mut kvikio_function,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        let (module, name) =
            (boundary::required(module, "module")?, boundary::c_text(name, "name")?);
        Function::find(&module.0, name, context_of(device)?).map(kvikio_function)
    })
}

/// Gets an attribute that the function has on a device: a KVIKIO_FUNCTION_ constant, or the number
/// of any other CUfunction_attribute.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_function_get_attribute(
    function: *const kvikio_function,
    device: i32,
    attribute: i32,
    out: *mut i32,
) -> kvikio_status {
    boundary::produce(out, || {
        let function = &boundary::required(function, "function")?.0;
        function.in_context(context_of(device)?, |loaded| loaded.get_by_number(attribute))
    })
}

/// Gets the function's CUfunction on a device. The handle lasts as long as the function.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_function_handle(
    function: *const kvikio_function,
    device: i32,
    out: *mut *mut c_void,
) -> kvikio_status {
    boundary::produce(out, || {
        let function = &boundary::required(function, "function")?.0;
        function.in_context(context_of(device)?, |loaded| Ok(loaded.handle() as _))
    })
}

/// Queues the function on the options' stream. Values are read during the call.
///
/// The call refuses an array that is pageable, misaligned, longer than its allocation, or out of
/// the device's reach. With a driver for CUDA 12.4 or later, it also refuses a wrong number or size
/// of arguments. The message gives the argument's position. An empty array may be NULL. To pass a
/// pointer without any check, describe it as a value of KVIKIO_TYPE_UINT64.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_function_launch(
    function: *const kvikio_function,
    geometry: *const kvikio_geometry,
    arguments: *const kvikio_argument,
    count: usize,
    options: *const kvikio_launch_options,
) -> kvikio_status {
    with_launch_options(options, |stream, scope| {
        let function = &boundary::required(function, "function")?.0;
        let &kvikio_geometry { grid, block, shared_bytes } =
            boundary::required(geometry, "geometry")?;
        let [grid, block] = [grid, block].map(|[x, y, z]| [x, y.max(1), z.max(1)]);
        let geometry = Geometry { grid, block, shared_bytes };
        with_arguments(arguments, count, |arguments| {
            function.launch(geometry, arguments, stream, scope)
        })
    })
}

/// Frees the function. See kvikio_module_free for when its code is unloaded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_function_free(function: *mut kvikio_function) {
    boundary::free_handle(function)
}
