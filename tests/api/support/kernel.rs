//! Modules, functions and kernels, with `Result`s.

use std::ffi::{CString, c_char};
use std::ptr::{from_ref, null, null_mut};

use super::compute::{CURRENT, Stream};
use super::*;

/// A Rust type that kernels can take. `TYPE` is its `KVIKIO_TYPE_` constant.
pub trait Element: Copy {
    const TYPE: i32;
}

macro_rules! elements {
    ($($type:ty = $constant:ident),*) => { $(impl Element for $type { const TYPE: i32 = $constant; })* };
}
elements!(
    bool = KVIKIO_TYPE_BOOL,
    i8 = KVIKIO_TYPE_INT8,
    i16 = KVIKIO_TYPE_INT16,
    i32 = KVIKIO_TYPE_INT32,
    i64 = KVIKIO_TYPE_INT64,
    u8 = KVIKIO_TYPE_UINT8,
    u16 = KVIKIO_TYPE_UINT16,
    u32 = KVIKIO_TYPE_UINT32,
    u64 = KVIKIO_TYPE_UINT64,
    half::f16 = KVIKIO_TYPE_FLOAT16,
    half::bf16 = KVIKIO_TYPE_BFLOAT16,
    f32 = KVIKIO_TYPE_FLOAT32,
    f64 = KVIKIO_TYPE_FLOAT64,
    [f32; 2] = KVIKIO_TYPE_COMPLEX64,
    [f64; 2] = KVIKIO_TYPE_COMPLEX128
);

/// Returns an argument that passes a scalar. The argument points to `value`, which must outlive it.
pub fn value<T: Element>(value: &T) -> kvikio_argument {
    kvikio_argument {
        kind: KVIKIO_ARGUMENT_VALUE,
        element_type: T::TYPE,
        data: from_ref(value).cast(),
        count: 0,
    }
}

/// Returns an argument that passes the buffer as an array of `T`.
pub fn array<T: Element>(buffer: Buffer) -> kvikio_argument {
    let (data, count) = (buffer.address as _, buffer.size / size_of::<T>());
    kvikio_argument { kind: KVIKIO_ARGUMENT_ARRAY, element_type: T::TYPE, data, count }
}

/// Allocates a buffer, and copies `elements` into it. The slice may be empty.
pub fn buffer_of<T: Element>(memory: Memory, elements: &[T]) -> Buffer {
    let bytes = bytes_of(elements);
    let buffer = Buffer::new(memory, bytes.len().max(1)).part(0, bytes.len());
    buffer.fill(&bytes);
    buffer
}

/// Returns the buffer's contents as elements of type `T`.
pub fn elements_of<T: Element>(buffer: Buffer) -> Vec<T> {
    let bytes = buffer.bytes();
    bytes
        .chunks(size_of::<T>())
        .map(|one| unsafe { one.as_ptr().cast::<T>().read_unaligned() })
        .collect()
}

/// A handle of loaded or compiled device code.
#[derive(Clone, Copy, Debug)]
pub struct Module(pub *mut kvikio_module);

impl Module {
    /// Loads PTX, a cubin or a fatbin on the current device.
    pub fn load(image: &[u8]) -> Result<Self> {
        out_value(null_mut(), |out| unsafe {
            kvikio_module_load(image.as_ptr().cast(), image.len(), CURRENT, out)
        })
        .map(Self)
    }

    /// Compiles CUDA C++ for the current device, with the named template instances.
    pub fn compile(source: &str, instances: &[&str]) -> Self {
        let (source, instances) = (c_string(source), CStrings::new(instances));
        let options = kvikio_compile_options {
            instances: instances.pointers.as_ptr(),
            instance_count: instances.pointers.len(),
            ..sized()
        };
        Self(
            out_value(null_mut(), |out| unsafe {
                kvikio_module_compile(source.as_ptr(), &options, out)
            })
            .unwrap(),
        )
    }

    /// Returns the module's PTX, cubin or fatbin.
    pub fn image(self) -> Vec<u8> {
        let mut size = 0;
        let start = out_value(null(), |out| unsafe { kvikio_module_image(self.0, out, &mut size) });
        unsafe { std::slice::from_raw_parts(start.unwrap().cast(), size) }.to_vec()
    }

    /// Finds a kernel by name, on the current device.
    pub fn function(self, name: &str) -> Result<Function> {
        let name = c_string(name);
        out_value(null_mut(), |out| unsafe {
            kvikio_function_create(self.0, name.as_ptr(), CURRENT, out)
        })
        .map(|function| Function(function as usize))
    }

    /// Returns the memory of one of the module's variables on a device.
    pub fn global(self, name: &str, device: i32) -> Result<Buffer> {
        let (name, mut size) = (c_string(name), 0);
        let find =
            |out| unsafe { kvikio_module_global(self.0, name.as_ptr(), device, out, &mut size) };
        let address = out_value(null_mut(), find)? as usize;
        Ok(Buffer { address, size, memory: Memory::Device })
    }

    /// Calls `kvikio_module_free`.
    pub fn free(self) {
        unsafe { kvikio_module_free(self.0) }
    }
}

/// Returns a one-dimensional launch geometry with no dynamic shared memory.
pub fn geometry(blocks: u32, threads: u32) -> kvikio_geometry {
    kvikio_geometry { grid: [blocks, 0, 0], block: [threads, 0, 0], shared_bytes: 0 }
}

/// A handle of one kernel in a [`Module`].
#[derive(Clone, Copy, Debug)]
pub struct Function(pub usize);

impl Function {
    /// Queues the function on a stream.
    pub fn launch(
        self,
        geometry: kvikio_geometry,
        arguments: &[kvikio_argument],
        stream: Stream,
    ) -> Result<()> {
        let (start, count) = (arguments.as_ptr(), arguments.len());
        checked(unsafe {
            kvikio_function_launch(self.0 as _, &geometry, start, count, &stream.launch_options())
        })
    }

    /// Returns a `KVIKIO_FUNCTION_` attribute on the current device.
    pub fn attribute(self, attribute: i32) -> Result<i32> {
        out_value(0, |out| unsafe {
            kvikio_function_get_attribute(self.0 as _, CURRENT, attribute, out)
        })
    }

    /// Calls `kvikio_function_free`.
    pub fn free(self) {
        unsafe { kvikio_function_free(self.0 as _) }
    }
}

/// An array of C strings.
struct CStrings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl CStrings {
    fn new(texts: &[&str]) -> Self {
        let owned: Vec<_> = texts.iter().map(|text| c_string(text)).collect();
        Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned }
    }
}

/// A handle of an elementwise or reduction kernel, which the library generates from expressions.
#[derive(Clone, Copy, Debug)]
pub struct Kernel(pub usize);

impl Kernel {
    /// Creates a kernel. `texts` are the inputs, the outputs, and then either an elementwise
    /// operation or a reduction's map, reduce, post and identity.
    pub fn with(texts: &[&str], options: &kvikio_kernel_options) -> Result<Self> {
        let texts = CStrings::new(texts);
        let create = |out| unsafe {
            match texts.pointers[..] {
                [inputs, outputs, operation] => {
                    kvikio_kernel_create_elementwise(inputs, outputs, operation, options, out)
                }
                [inputs, outputs, map, reduce, post, identity] => kvikio_kernel_create_reduction(
                    inputs, outputs, map, reduce, post, identity, options, out,
                ),
                _ => unreachable!(),
            }
        };
        out_value(null_mut(), create).map(|kernel| Self(kernel as usize))
    }

    /// Creates a kernel as [`Self::with`] does, with the default options, and panics on failure.
    #[track_caller]
    pub fn new(texts: &[&str]) -> Self {
        Self::with(texts, &sized()).unwrap()
    }

    /// Compiles the kernel for the types of `arguments`, without launching it.
    pub fn compile(self, architecture: &str, arguments: &[kvikio_argument]) -> Result<()> {
        let (architecture, start) = (c_string(architecture), arguments.as_ptr());
        checked(unsafe {
            kvikio_kernel_compile(
                self.0 as _,
                null_mut(),
                architecture.as_ptr(),
                start,
                arguments.len(),
            )
        })
    }

    /// Queues the kernel on a stream.
    pub fn launch(self, arguments: &[kvikio_argument], stream: Stream) -> Result<()> {
        checked(unsafe {
            kvikio_kernel_launch(
                self.0 as _,
                arguments.as_ptr(),
                arguments.len(),
                &stream.launch_options(),
            )
        })
    }

    /// Queues the kernel on the default stream.
    pub fn run(self, arguments: &[kvikio_argument]) -> Result<()> {
        self.launch(arguments, Stream::DEFAULT)
    }

    /// Calls `kvikio_kernel_free`.
    pub fn free(self) {
        unsafe { kvikio_kernel_free(self.0 as _) }
    }
}
