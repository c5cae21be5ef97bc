//! Elementwise and reduction kernels.

use std::ffi::{CString, c_char, c_void};

use super::boundary::{self, guard, optional_text};
use super::compile::architecture_of;
use super::context::{kvikio_context, or_default};
use super::extensible;
use super::launch::{kvikio_argument, kvikio_launch_options, with_arguments, with_launch_options};
use super::status::kvikio_status;
use crate::compute::{
    Argument, HostFunction, Kernel, KernelBody, KernelDefinition, KernelOptions, Reduction,
};
use crate::error::{Error, Result};

/// An elementwise or a reduction kernel. The kernel is compiled at its first use on each device,
/// with each combination of types, and with each choice of values and arrays.
pub struct kvikio_kernel(Kernel);

/// The application's CPU version of a kernel, which runs on the launching thread. It gets one
/// argument for each parameter, with values converted to their declared types, and the number of
/// elements in `length`. Any result but 0 fails the launch with KVIKIO_ERROR_CALLBACK.
pub type kvikio_host_function = Option<
    unsafe extern "C" fn(
        user: *mut c_void,
        arguments: *const kvikio_argument,
        length: usize,
    ) -> i32,
>;

/// Options for a new kernel.
#[repr(C)]
pub struct kvikio_kernel_options {
    /// Set this to sizeof(kvikio_kernel_options).
    pub struct_size: usize,
    /// The kernel's name in messages and profilers, which must be a C identifier.
    pub name: *const c_char,
    /// CUDA C++ that comes before the expressions, such as __device__ functions.
    pub preamble: *const c_char,
    /// For a reduction: the C++ type of `a` and `b`, of up to 64 bytes. The default is the type of
    /// the first output.
    pub accumulator: *const c_char,
    /// NVRTC's arguments, as in kvikio_compile_options.
    pub compiler_arguments: *const *const c_char,
    /// The number of `compiler_arguments`.
    pub compiler_argument_count: usize,
    /// A function to run instead of the GPU code when every array is in pageable or pinned memory.
    pub host_function: kvikio_host_function,
    /// The first argument of `host_function`. It must stay valid until the kernel is freed.
    pub user: *mut c_void,
}

extensible::sizes!(kvikio_kernel_options: 64);

unsafe fn owned(text: *const c_char, name: &str) -> Result<Option<String>> {
    Ok(optional_text(text, name)?.map(String::from))
}

unsafe fn expression(text: *const c_char, name: &str) -> Result<String> {
    boundary::not_null(text, name)?;
    owned(text, name)?.ok_or_else(|| Error::invalid(format!("`{name}` is empty")))
}

/// Runs the body of an export that creates a kernel. `body` gets the options' accumulator.
unsafe fn create(
    (inputs, outputs): (*const c_char, *const c_char),
    options: *const kvikio_kernel_options,
    out: *mut *mut kvikio_kernel,
    body: impl FnOnce(Option<String>) -> Result<KernelBody>,
) -> kvikio_status {
    let make = || {
        let given = extensible::read(options)?;
        let user = given.user as usize;
        let on_host = given.host_function.map(|function| -> HostFunction {
            Box::new(move |arguments: &[Argument], length| {
                let arguments: Vec<_> = arguments.iter().map(kvikio_argument::of).collect();
                function(user as _, arguments.as_ptr(), length)
            })
        });
        let texts = (given.compiler_arguments, given.compiler_argument_count);
        let copy =
            |text: &*const c_char, name: &str| boundary::c_text(*text, name).map(CString::from);
        let options = KernelOptions {
            name: owned(given.name, "name")?,
            preamble: owned(given.preamble, "preamble")?.unwrap_or_default(),
            compiler_arguments: boundary::list(texts, "compiler_arguments", copy)?,
        };
        let inputs = optional_text(inputs, "inputs")?.unwrap_or_default();
        let body = body(owned(given.accumulator, "accumulator")?)?;
        let outputs = boundary::text(outputs, "outputs")?;
        let definition = KernelDefinition::new(inputs, outputs, body, options)?;
        Ok(kvikio_kernel(Kernel::new(definition, on_host)))
    };
    boundary::produce_handle(out, make)
}

/// Creates a kernel that runs the statements in `operation` for each element. The statements see
/// the element's index as `i`, and the number of elements as `n`. This call needs no GPU, and
/// copies all texts.
///
/// `inputs` and `outputs` list up to 128 parameters, as in "float32 x, T y, raw int32 table". A
/// capital letter stands for a type that the arguments choose. A raw parameter is a pointer.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_kernel_create_elementwise(
    inputs: *const c_char,
    outputs: *const c_char,
    operation: *const c_char,
    options: *const kvikio_kernel_options,
    out: *mut *mut kvikio_kernel,
) -> kvikio_status {
    create((inputs, outputs), options, out, |accumulator| match accumulator {
        Some(_) => Err(Error::invalid("only a reduction has an `accumulator`")),
        None => expression(operation, "operation").map(KernelBody::Elementwise),
    })
}

/// Creates a kernel that reduces arrays to outputs of one element each. The parameters are as for
/// kvikio_kernel_create_elementwise.
///
/// `map` is an expression for one element's term; NULL means the first input. `reduce` combines two
/// terms `a` and `b`, in any order, and `identity` is the neutral term. The statements in `post`
/// set the outputs from the result `a`; NULL assigns `a` to the first output.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_kernel_create_reduction(
    inputs: *const c_char,
    outputs: *const c_char,
    map: *const c_char,
    reduce: *const c_char,
    post: *const c_char,
    identity: *const c_char,
    options: *const kvikio_kernel_options,
    out: *mut *mut kvikio_kernel,
) -> kvikio_status {
    create((inputs, outputs), options, out, |accumulator| {
        Ok(KernelBody::Reduction(Reduction {
            map: owned(map, "map")?,
            reduce: expression(reduce, "reduce")?,
            post: owned(post, "post")?,
            identity: expression(identity, "identity")?,
            accumulator,
        }))
    })
}

/// Compiles the kernel into the context's cache, for arguments of these kinds and types. The
/// arguments' `data` is not used. `architecture` is as in kvikio_compile_options. This call is
/// optional, since a launch compiles if needed.
///
/// Errors: COMPILE, CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_kernel_compile(
    kernel: *const kvikio_kernel,
    context: *const kvikio_context,
    architecture: *const c_char,
    arguments: *const kvikio_argument,
    count: usize,
) -> kvikio_status {
    guard(|| {
        let (kernel, named) =
            (&boundary::required(kernel, "kernel")?.0, architecture_of(architecture)?);
        let scope = or_default(context)?.scope();
        with_arguments(arguments, count, |arguments| {
            kernel.compile(arguments, named, &scope).map(drop)
        })
    })
}

/// Queues the kernel on the options' stream. The arguments are the inputs, then the outputs. An
/// input that is not raw may be a value, which is converted to its declared type, and refused if it
/// does not fit. Arrays must have their declared types, and are checked as by
/// kvikio_function_launch.
///
/// A host function runs during this call, after a wait for the stream.
///
/// Errors: COMPILE, CUDA, CALLBACK.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_kernel_launch(
    kernel: *const kvikio_kernel,
    arguments: *const kvikio_argument,
    count: usize,
    options: *const kvikio_launch_options,
) -> kvikio_status {
    with_launch_options(options, |stream, scope| {
        let kernel = &boundary::required(kernel, "kernel")?.0;
        with_arguments(arguments, count, |arguments| kernel.launch(arguments, stream, scope))
    })
}

/// Frees the kernel. Its code is unloaded as by kvikio_module_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_kernel_free(kernel: *mut kvikio_kernel) {
    boundary::free_handle(kernel)
}
