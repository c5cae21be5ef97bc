//! The CUDA driver's functions.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use cudarc::driver::sys::{
    CUcontext, CUdevice, CUdeviceptr, CUfunction, CUgraph, CUmodule, CUpointer_attribute, CUresult,
    CUstream, CUuserObject,
};
use once_cell::race::OnceBox;

use super::loader::{Library, function_table};
use crate::error::{Error, Kind, Native, Result};

pub type StreamCallback = unsafe extern "C" fn(CUstream, c_int, *mut c_void);
pub type HostFunction = unsafe extern "C" fn(*mut c_void);

/// `CUmemcpyAttributes`, whose enums lack the zero that stands for no hint.
#[repr(C)]
pub struct CopyAttributes {
    pub source_access_order: c_uint,
    pub location_hints: [c_int; 4],
    pub flags: c_uint,
}

function_table! {
    Driver returning c_int {
        cuInit(flags: c_uint);
        cuDriverGetVersion(version: *mut c_int);
        cuGetErrorName(code: c_int, name: *mut *const c_char);
        cuDeviceGetCount(count: *mut c_int);
        cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
        cuDeviceGetName(name: *mut c_char, capacity: c_int, device: CUdevice);
        cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
        cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
        cuCtxGetCurrent(context: *mut CUcontext);
        cuCtxGetDevice(device: *mut CUdevice);
        cuCtxGetId(context: CUcontext, id: *mut u64);
        cuCtxPushCurrent_v2(context: CUcontext);
        cuCtxPopCurrent_v2(context: *mut CUcontext);
        cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);
        cuPointerGetAttributes(count: c_uint, names: *const CUpointer_attribute,
                               values: *mut *mut c_void, pointer: CUdeviceptr);
        cuMemAlloc_v2(pointer: *mut CUdeviceptr, size: usize);
        cuMemFree_v2(pointer: CUdeviceptr);
        cuMemHostRegister_v2(pointer: *mut c_void, size: usize, flags: c_uint);
        cuMemHostGetDevicePointer_v2(mapped: *mut CUdeviceptr, pointer: *mut c_void, flags: c_uint);
        cuMemHostUnregister(pointer: *mut c_void);
        cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, size: usize, stream: CUstream);
        cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, size: usize, stream: CUstream);
        cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, size: usize, stream: CUstream);
        cuMemcpyBatchAsync(to: *const usize, from: *const usize, sizes: *const usize, count: usize,
                           attributes: *const CopyAttributes, first_uses: *const usize,
                           attribute_count: usize, failed: *mut usize, stream: CUstream);
        cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
        cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
        cuLaunchKernel(function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
                       block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
                       stream: CUstream, arguments: *mut *mut c_void, extra: *mut *mut c_void);
        cuStreamCreateWithPriority(stream: *mut CUstream, flags: c_uint, priority: c_int);
        cuStreamQuery(stream: CUstream);
        cuStreamSynchronize(stream: CUstream);
        cuStreamIsCapturing(stream: CUstream, status: *mut c_uint);
        cuStreamGetCtx(stream: CUstream, context: *mut CUcontext);
        cuStreamGetCaptureInfo_v2(stream: CUstream, status: *mut c_uint, id: *mut u64,
                                  graph: *mut CUgraph, nodes: *mut c_void, count: *mut c_void);
        cuUserObjectCreate(object: *mut CUuserObject, user: *mut c_void, free: HostFunction,
                           references: c_uint, flags: c_uint);
        cuUserObjectRelease(object: CUuserObject, references: c_uint);
        cuGraphRetainUserObject(graph: CUgraph, object: CUuserObject, references: c_uint,
                                flags: c_uint);
        cuLaunchHostFunc(stream: CUstream, function: HostFunction, user: *mut c_void);
        cuStreamAddCallback(stream: CUstream, callback: StreamCallback, user: *mut c_void,
                            flags: c_uint);
    }
}

pub fn is_code(error: &Error, code: CUresult) -> bool {
    error.native == Native::Cuda(code as i32)
}

impl Driver {
    /// Loads the library without initialising it, so host I/O never costs a process its right to
    /// fork and use CUDA in the child.
    pub fn loaded() -> Result<&'static Self, &'static Error> {
        static DRIVER: OnceBox<Result<Driver>> = OnceBox::new();
        let load = || match Library::open(c"libcuda.so.1") {
            Ok(library) => Ok(Self::bind(&library)),
            Err(error) => Err(error
                .during("no NVIDIA driver")
                .with_remedy("host memory works without one; for device memory use a GPU node")),
        };
        DRIVER.get_or_init(|| Box::new(load())).as_ref()
    }

    pub fn initialised() -> Result<&'static Self> {
        let driver = Self::loaded().map_err(Error::clone)?;
        // SAFETY: cuInit has no preconditions.
        unsafe { driver.cuInit(0) }.map_err(|mut error| {
            error.kind = Kind::Unavailable;
            if is_code(&error, CUresult::CUDA_ERROR_NO_DEVICE) {
                error.with_remedy("check CUDA_VISIBLE_DEVICES, and that the job was given a GPU")
            } else if is_code(&error, CUresult::CUDA_ERROR_NOT_INITIALIZED) {
                error.with_remedy("CUDA cannot be used in a child forked after its parent used it")
            } else {
                error.with_remedy("check that nvidia-smi works")
            }
        })?;
        Ok(driver)
    }

    pub fn check(&self, function: &str, code: c_int) -> Result<()> {
        if code == CUresult::CUDA_SUCCESS as c_int {
            Ok(())
        } else {
            Err(self.error(function, code))
        }
    }

    #[cold]
    fn error(&self, function: &str, code: c_int) -> Error {
        let mut name = std::ptr::null();
        // SAFETY: the driver stores a static string, or nothing for a code that it does not know.
        let name = unsafe {
            self.cuGetErrorName.map(|get_name| get_name(code, &mut name));
            name.as_ref().map_or(c"an unknown error", |name| CStr::from_ptr(name))
        };
        let out_of_memory = code == CUresult::CUDA_ERROR_OUT_OF_MEMORY as c_int;
        let kind = if out_of_memory { Kind::OutOfMemory } else { Kind::Cuda };
        Error::new(kind, format!("{function} failed with {} ({code})", name.to_string_lossy()))
            .with_native(Native::Cuda(code))
    }

    fn missing(function: &str) -> Error {
        Error::unavailable(format!("the NVIDIA driver lacks {function}"))
            .with_remedy("device memory needs a driver for CUDA 12 or later")
    }

    /// As [`Self::cuPointerGetAttributes`], but builds no message: host I/O in a process that has
    /// not started CUDA fails here on every request.
    ///
    /// # Safety
    /// Each value points to the type that its attribute has.
    pub unsafe fn pointer_attributes<const N: usize>(
        &self,
        names: [CUpointer_attribute; N],
        mut values: [*mut c_void; N],
        pointer: CUdeviceptr,
    ) -> c_int {
        let Some(query) = self.cuPointerGetAttributes else {
            return CUresult::CUDA_ERROR_NOT_INITIALIZED as c_int;
        };
        // SAFETY: the caller's promise.
        unsafe { query(N as c_uint, names.as_ptr(), values.as_mut_ptr(), pointer) }
    }
}
