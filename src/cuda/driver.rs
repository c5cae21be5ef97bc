//! The CUDA driver's functions.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fmt::Display;

use cudarc::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUDA_MEMCPY3D, CUcontext, CUdevice, CUdeviceptr, CUevent, CUfunction,
    CUgraph, CUgraphExec, CUgraphNode, CUmemAccessDesc, CUmemPool_attribute, CUmemPoolProps,
    CUmemoryPool, CUmodule, CUpointer_attribute, CUresult, CUstream, CUuserObject,
};
use once_cell::race::OnceBox;

use crate::dylib::{Library, function_table, output};
use crate::error::{Error, Kind, Native, Result};

type StreamCallback = unsafe extern "C" fn(CUstream, c_int, *mut c_void);
type UserFunction = unsafe extern "C" fn(*mut c_void);

/// `CUmemcpyAttributes` in plain integers, because cudarc's enums lack the zero that means no hint.
#[repr(C)]
pub(crate) struct CopyAttributes {
    pub source_access_order: c_uint,
    pub location_hints: [c_int; 4],
    pub flags: c_uint,
}

/// A `CUstreamBatchMemOpParams` that writes or waits for a word of 32 bits, without the unions.
#[derive(Default)]
#[repr(C)]
pub(crate) struct WordOperation {
    pub operation: c_uint,
    pub address: usize,
    pub value: u32,
    /// Zeros: the usual barrier before a write, and a wait until the word is at least the value.
    pub rest: [u32; 7],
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
        cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: CUdevice);
        cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: CUdevice);
        cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
        cuCtxGetCurrent(context: *mut CUcontext);
        cuCtxSetCurrent(context: CUcontext);
        cuCtxSynchronize();
        cuCtxRecordEvent(context: CUcontext, event: CUevent);
        cuCtxGetDevice(device: *mut CUdevice);
        cuCtxGetId(context: CUcontext, id: *mut u64);
        cuCtxPushCurrent_v2(context: CUcontext);
        cuCtxPopCurrent_v2(context: *mut CUcontext);
        cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);
        cuPointerGetAttributes(count: c_uint, names: *const CUpointer_attribute,
                               values: *mut *mut c_void, pointer: CUdeviceptr);
        cuMemAlloc_v2(pointer: *mut CUdeviceptr, size: usize);
        cuMemAllocManaged(pointer: *mut CUdeviceptr, size: usize, flags: c_uint);
        cuMemHostAlloc(pointer: *mut CUdeviceptr, size: usize, flags: c_uint);
        cuMemAllocAsync(pointer: *mut CUdeviceptr, size: usize, stream: CUstream);
        cuMemAllocFromPoolAsync(pointer: *mut CUdeviceptr, size: usize, pool: CUmemoryPool,
                                stream: CUstream);
        cuMemFree_v2(pointer: CUdeviceptr);
        cuMemFreeHost(pointer: CUdeviceptr);
        cuMemFreeAsync(pointer: CUdeviceptr, stream: CUstream);
        cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
        cuMemPoolCreate(pool: *mut CUmemoryPool, properties: *const CUmemPoolProps);
        cuMemPoolDestroy(pool: CUmemoryPool);
        cuMemPoolSetAccess(pool: CUmemoryPool, access: *const CUmemAccessDesc, count: usize);
        cuMemPoolGetAttribute(pool: CUmemoryPool, name: CUmemPool_attribute, value: *mut u64);
        cuMemPoolSetAttribute(pool: CUmemoryPool, name: CUmemPool_attribute, value: *const u64);
        cuMemPoolTrimTo(pool: CUmemoryPool, keep: usize);
        cuMemHostRegister_v2(pointer: *mut c_void, size: usize, flags: c_uint);
        cuMemHostGetDevicePointer_v2(mapped: *mut CUdeviceptr, pointer: *mut c_void, flags: c_uint);
        cuMemHostUnregister(pointer: *mut c_void);
        cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, size: usize, stream: CUstream);
        cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, size: usize, stream: CUstream);
        cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, size: usize, stream: CUstream);
        cuMemcpy3DAsync_v2(copy: *const CUDA_MEMCPY3D, stream: CUstream);
        cuMemcpyBatchAsync(to: *const usize, from: *const usize, sizes: *const usize, count: usize,
                           attributes: *const CopyAttributes, first_uses: *const usize,
                           attribute_count: usize, failed: *mut usize, stream: CUstream);
        cuMemsetD8Async(to: CUdeviceptr, value: u8, count: usize, stream: CUstream);
        cuMemsetD16Async(to: CUdeviceptr, value: u16, count: usize, stream: CUstream);
        cuMemsetD32Async(to: CUdeviceptr, value: u32, count: usize, stream: CUstream);
        cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
        cuModuleLoadDataEx(module: *mut CUmodule, image: *const c_void, option_count: c_uint,
                           options: *const c_uint, values: *mut usize);
        cuModuleUnload(module: CUmodule);
        cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
        cuModuleGetGlobal_v2(address: *mut CUdeviceptr, size: *mut usize, module: CUmodule,
                             name: *const c_char);
        cuFuncGetAttribute(value: *mut c_int, attribute: c_int, function: CUfunction);
        cuFuncSetAttribute(function: CUfunction, attribute: c_int, value: c_int);
        cuFuncGetParamInfo(function: CUfunction, index: usize, offset: *mut usize, size: *mut usize);
        cuLaunchKernel(function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
                       block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
                       stream: CUstream, arguments: *mut *mut c_void, extra: *mut *mut c_void);
        cuStreamCreateWithPriority(stream: *mut CUstream, flags: c_uint, priority: c_int);
        cuStreamDestroy_v2(stream: CUstream);
        cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
        cuStreamBatchMemOp_v2(stream: CUstream, count: c_uint, operations: *const WordOperation,
                              flags: c_uint);
        cuStreamBeginCapture_v2(stream: CUstream, mode: c_uint);
        cuStreamEndCapture(stream: CUstream, graph: *mut CUgraph);
        cuStreamGetId(stream: CUstream, id: *mut u64);
        cuStreamQuery(stream: CUstream);
        cuStreamSynchronize(stream: CUstream);
        cuStreamIsCapturing(stream: CUstream, status: *mut c_uint);
        cuStreamGetCtx(stream: CUstream, context: *mut CUcontext);
        cuStreamGetCaptureInfo_v2(stream: CUstream, status: *mut c_uint, id: *mut u64,
                                  graph: *mut CUgraph, nodes: *mut c_void, count: *mut c_void);
        cuEventCreate(event: *mut CUevent, flags: c_uint);
        cuEventDestroy_v2(event: CUevent);
        cuEventRecord(event: CUevent, stream: CUstream);
        cuEventQuery(event: CUevent);
        cuEventSynchronize(event: CUevent);
        cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);
        cuGraphCreate(graph: *mut CUgraph, flags: c_uint);
        cuGraphAddKernelNode_v2(node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode,
                                after_count: usize, launch: *const CUDA_KERNEL_NODE_PARAMS);
        cuGraphExecKernelNodeSetParams_v2(executable: CUgraphExec, node: CUgraphNode,
                                          launch: *const CUDA_KERNEL_NODE_PARAMS);
        cuGraphInstantiateWithFlags(executable: *mut CUgraphExec, graph: CUgraph, flags: u64);
        cuGraphExecUpdate_v2(executable: CUgraphExec, graph: CUgraph, outcome: *mut [usize; 3]);
        cuGraphDebugDotPrint(graph: CUgraph, path: *const c_char, flags: c_uint);
        cuGraphLaunch(executable: CUgraphExec, stream: CUstream);
        cuGraphExecDestroy(executable: CUgraphExec);
        cuGraphDestroy(graph: CUgraph);
        cuUserObjectCreate(object: *mut CUuserObject, user: *mut c_void, free: UserFunction,
                           references: c_uint, flags: c_uint);
        cuUserObjectRelease(object: CUuserObject, references: c_uint);
        cuGraphRetainUserObject(graph: CUgraph, object: CUuserObject, references: c_uint,
                                flags: c_uint);
        cuLaunchHostFunc(stream: CUstream, function: UserFunction, user: *mut c_void);
        cuStreamAddCallback(stream: CUstream, callback: StreamCallback, user: *mut c_void,
                            flags: c_uint);
    }
}

/// Returns whether the error came from the driver, with this code.
pub(crate) fn is_code(error: &Error, code: CUresult) -> bool {
    error.native == Native::Cuda(code as i32)
}

/// Turns an error with this code into an invalid argument, with a remedy. Others pass through.
pub(crate) fn as_invalid_argument(error: Error, code: CUresult, remedy: impl Display) -> Error {
    match is_code(&error, code) {
        true => error.with_kind(Kind::InvalidArgument).with_remedy(remedy),
        false => error,
    }
}

/// Converts the result of a query, which fails with `NOT_READY` while the work is running.
pub(crate) fn is_ready(outcome: Result<()>) -> Result<bool> {
    match outcome {
        Err(error) if is_code(&error, CUresult::CUDA_ERROR_NOT_READY) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

impl Driver {
    /// Returns the driver, loaded but not initialised, so that a process that does only host I/O
    /// can still fork and use CUDA in the child. The error is borrowed, since such a process may
    /// get it for each request.
    pub fn loaded() -> Result<&'static Self, Cow<'static, Error>> {
        static DRIVER: OnceBox<Result<Driver>> = OnceBox::new();
        let load = || match Library::open(c"libcuda.so.1") {
            Ok(library) => Ok(Self::bind(&library)),
            Err(error) => Err(error
                .during("no NVIDIA driver")
                .with_remedy("host memory works without one; for device memory use a GPU node")),
        };
        crate::dylib::load_once(&DRIVER, load)
    }

    /// As [`Self::loaded`], for a caller that reports the error.
    pub fn required() -> Result<&'static Self> {
        Self::loaded().map_err(Cow::into_owned)
    }

    /// Returns the driver, and starts CUDA if needed.
    pub fn initialised() -> Result<&'static Self> {
        let driver = Self::required()?;
        // A stub library has no version, and cuInit gives the better message for it.
        if let Ok(version @ 1..12000) = driver.version() {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            let cause = format!("the NVIDIA driver is too old: it is for CUDA {major}.{minor}");
            return Err(Error::unavailable(cause).with_remedy("install release 525 or later"));
        }
        // SAFETY: cuInit has no preconditions.
        unsafe { driver.cuInit(0) }.map_err(|error| {
            let error = error.with_kind(Kind::Unavailable);
            if is_code(&error, CUresult::CUDA_ERROR_NO_DEVICE) {
                (error.during("no GPU is visible"))
                    .with_remedy("check CUDA_VISIBLE_DEVICES, and that the job was given a GPU")
            } else if is_code(&error, CUresult::CUDA_ERROR_NOT_INITIALIZED) {
                error.with_remedy("CUDA cannot be used in a child forked after its parent used it")
            } else {
                error.with_remedy("check that nvidia-smi works")
            }
        })?;
        Ok(driver)
    }

    /// Returns the newest CUDA that the driver supports, as 1000 × major + 10 × minor.
    pub fn version(&self) -> Result<i32> {
        // SAFETY: the call only writes its output.
        output(0, |out| unsafe { self.cuDriverGetVersion(out) })
    }

    /// Returns whether the driver can tell a kernel's parameter sizes, as from CUDA 12.4.
    pub fn can_list_parameters(&self) -> bool {
        self.cuFuncGetParamInfo.is_some()
    }

    /// Returns whether the driver takes many copies in one call, as from CUDA 12.8.
    pub fn can_batch_copies(&self) -> bool {
        self.cuMemcpyBatchAsync.is_some()
    }

    /// Converts the code that `function` has returned.
    #[inline]
    pub fn check(&self, function: &str, code: c_int) -> Result<()> {
        const SUCCESS: c_int = CUresult::CUDA_SUCCESS as c_int;
        if code == SUCCESS { Ok(()) } else { Err(self.error(function, code)) }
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
        let error =
            Error::new(kind, format!("{function} failed with {} ({code})", name.to_string_lossy()))
                .with_native(Native::Cuda(code));
        match code {
            code if code == CUresult::CUDA_ERROR_DEINITIALIZED as c_int => {
                error.with_remedy("the process is exiting, and CUDA has shut down")
            }
            // The codes of a kernel's faults: an illegal address, a failed assertion, and so on.
            700 | 710 | 714..=719 => error.with_remedy(
                "a kernel has faulted, and KVIKIO_CUDA_DEBUG=1 reports that at its launch",
            ),
            _ => error,
        }
    }

    #[cold]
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

/// Returns whether the code means that CUDA is not running here, or does not know the pointer.
pub(super) fn means_no_cuda_memory(code: c_int) -> bool {
    use CUresult::*;
    [
        CUDA_ERROR_NOT_INITIALIZED,
        CUDA_ERROR_DEINITIALIZED,
        CUDA_ERROR_STUB_LIBRARY,
        CUDA_ERROR_NO_DEVICE,
        CUDA_ERROR_INVALID_VALUE,
        CUDA_ERROR_SYSTEM_NOT_READY,
        CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,
        CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE,
    ]
    .iter()
    .any(|&known| known as c_int == code)
}

/// As [`means_no_cuda_memory`], for an error.
pub(super) fn means_no_cuda(error: &Error) -> bool {
    matches!(error.native, Native::Cuda(code) if means_no_cuda_memory(code))
}
