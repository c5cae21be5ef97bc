//! libcufile's functions, and what their codes mean.

use std::ffi::{c_int, c_uint, c_void};

use cudarc::cufile::sys::{
    CUfileBatchHandle_t, CUfileDescr_t, CUfileDrvProps_t, CUfileHandle_t, CUfileOpError,
};
use cudarc::driver::sys::CUstream;
use once_cell::race::OnceBox;

use crate::dylib::{Library, function_table};
use crate::error::{Error, Kind, Native, Result};

/// `CUfileError_t`, in plain integers.
#[repr(C)]
pub(crate) struct Status {
    code: c_int,
    cuda_code: c_int,
}

/// `CUfileIOParams_t`.
#[repr(C)]
pub(crate) struct BatchRequest {
    pub mode: c_uint,
    pub base: usize,
    pub file_offset: u64,
    pub buffer_offset: usize,
    pub size: usize,
    pub file: CUfileHandle_t,
    pub operation: c_uint,
    pub cookie: usize,
}

/// `CUfileIOEvents_t`, in plain integers.
#[derive(Clone, Default)]
#[repr(C)]
pub(crate) struct BatchEvent {
    pub cookie: usize,
    pub status: c_uint,
    pub count: isize,
}

function_table! {
    Functions returning Status {
        cuFileGetVersion(version: *mut c_int);
        cuFileDriverOpen();
        cuFileDriverGetProperties(properties: *mut CUfileDrvProps_t);
        cuFileDriverSetPollMode(poll: bool, threshold_kib: usize);
        cuFileDriverSetMaxDirectIOSize(kib: usize);
        cuFileDriverSetMaxCacheSize(kib: usize);
        cuFileDriverSetMaxPinnedMemSize(kib: usize);
        cuFileGetParameterSizeT(parameter: c_int, value: *mut usize);
        cuFileGetParameterBool(parameter: c_int, value: *mut bool);
        cuFileSetParameterSizeT(parameter: c_int, value: usize);
        cuFileSetParameterBool(parameter: c_int, value: bool);
        cuFileHandleRegister(handle: *mut CUfileHandle_t, description: *mut CUfileDescr_t);
        cuFileBufRegister(base: *const c_void, size: usize, flags: c_int);
        cuFileBufDeregister(base: *const c_void);
        cuFileBatchIOSetUp(batch: *mut CUfileBatchHandle_t, capacity: c_uint);
        cuFileBatchIOSubmit(batch: CUfileBatchHandle_t, count: c_uint, requests: *mut BatchRequest,
                            flags: c_uint);
        cuFileBatchIOGetStatus(batch: CUfileBatchHandle_t, fewest: c_uint, count: *mut c_uint,
                               events: *mut BatchEvent, timeout: *mut libc::timespec);
        cuFileBatchIOCancel(batch: CUfileBatchHandle_t);
        cuFileReadAsync(file: CUfileHandle_t, base: usize, size: *mut usize, file_offset: *mut u64,
                        buffer_offset: *mut usize, result: *mut isize, stream: CUstream);
        cuFileWriteAsync(file: CUfileHandle_t, base: usize, size: *mut usize, file_offset: *mut u64,
                         buffer_offset: *mut usize, result: *mut isize, stream: CUstream);
    }
}

/// `cuFileRead` or `cuFileWrite`. Takes the handle, the buffer's base, the size, the file offset
/// and the offset in the buffer.
pub(crate) type TransferFunction =
    unsafe extern "C" fn(CUfileHandle_t, *mut c_void, usize, i64, i64) -> isize;

/// The loaded libcufile. The functions that return no [`Status`] have fields of their own.
pub(crate) struct CuFile {
    pub functions: Functions,
    pub read: TransferFunction,
    pub write: TransferFunction,
    pub deregister_handle: unsafe extern "C" fn(CUfileHandle_t),
    pub destroy_batch: Option<unsafe extern "C" fn(CUfileBatchHandle_t)>,
}

impl CuFile {
    /// Returns the library, and loads it on first use. Does not open the driver.
    pub fn loaded() -> Result<&'static Self> {
        static LIBRARY: OnceBox<Result<CuFile>> = OnceBox::new();
        crate::dylib::load_once(&LIBRARY, Self::load).map_err(std::borrow::Cow::into_owned)
    }

    fn load() -> Result<Self> {
        let library = Library::open(c"libcufile.so.0").map_err(|error| {
            error.during("cuFile is missing").with_remedy("put its folder on LD_LIBRARY_PATH")
        })?;
        let missing = || Functions::missing("its basic functions");
        // SAFETY: the types follow cufile.h.
        unsafe {
            let deregister_handle = library.function("cuFileHandleDeregister\0");
            Ok(Self {
                functions: Functions::bind(&library),
                read: library.function("cuFileRead\0").ok_or_else(missing)?,
                write: library.function("cuFileWrite\0").ok_or_else(missing)?,
                deregister_handle: deregister_handle.ok_or_else(missing)?,
                destroy_batch: library.function("cuFileBatchIODestroy\0"),
            })
        }
    }
}

impl Functions {
    /// Returns whether libcufile has the parameter API of 1.14 and later.
    pub fn has_parameters(&self) -> bool {
        self.cuFileSetParameterSizeT.is_some()
    }

    /// Returns whether libcufile has the stream calls.
    pub fn has_streams(&self) -> bool {
        self.cuFileReadAsync.is_some()
    }

    fn check(&self, function: &str, status: Status) -> Result<()> {
        match status.code {
            0 => Ok(()),
            code if code == CUfileOpError::CU_FILE_CUDA_DRIVER_ERROR as c_int => {
                Err(error(function, code).with_remedy(format!("CUDA error {}", status.cuda_code)))
            }
            code => Err(error(function, code)),
        }
    }

    fn missing(function: &str) -> Error {
        Error::unavailable(format!("libcufile lacks {function}")).with_remedy("install a newer one")
    }
}

/// Returns the error for a `CUfileOpError` code, with the code's meaning.
pub(crate) fn error(function: &str, code: c_int) -> Error {
    use CUfileOpError::*;
    const MEANINGS: &[(CUfileOpError, &str)] = &[
        (
            CU_FILE_DRIVER_NOT_INITIALIZED,
            "nvidia-fs is not loaded, and cufile.json allows no fallback",
        ),
        (CU_FILE_DRIVER_INVALID_PROPS, "a driver property is invalid"),
        (CU_FILE_DRIVER_UNSUPPORTED_LIMIT, "a driver property is out of range"),
        (CU_FILE_DRIVER_VERSION_MISMATCH, "libcufile and nvidia-fs do not match"),
        (CU_FILE_PLATFORM_NOT_SUPPORTED, "this platform has no GDS"),
        (CU_FILE_IO_NOT_SUPPORTED, "this file system has no GDS"),
        (CU_FILE_DEVICE_NOT_SUPPORTED, "this GPU has no GDS"),
        (CU_FILE_CUDA_DRIVER_ERROR, "a CUDA call failed"),
        (CU_FILE_CUDA_POINTER_INVALID, "the device pointer is invalid"),
        (CU_FILE_CUDA_MEMORY_TYPE_INVALID, "this kind of memory is not supported"),
        (CU_FILE_CUDA_POINTER_RANGE_ERROR, "the range leaves its allocation"),
        (CU_FILE_INVALID_MAPPING_SIZE, "the limit on pinned device memory is reached"),
        (CU_FILE_INVALID_MAPPING_RANGE, "the range leaves its registered buffer"),
        (CU_FILE_INVALID_FILE_TYPE, "this kind of file is not supported"),
        (CU_FILE_INVALID_FILE_OPEN_FLAG, "the file's open flags are not supported"),
        (CU_FILE_DIO_NOT_SET, "the file system refuses direct I/O"),
        (CU_FILE_INVALID_VALUE, "an argument is invalid"),
        (CU_FILE_MEMORY_ALREADY_REGISTERED, "the buffer is registered already"),
        (CU_FILE_MEMORY_NOT_REGISTERED, "the buffer is not registered"),
        (CU_FILE_PERMISSION_DENIED, "access to the driver or the file is denied"),
        (CU_FILE_DRIVER_ALREADY_OPEN, "the driver is open already"),
        (CU_FILE_HANDLE_NOT_REGISTERED, "the file is refused, as when udev does not know its disk"),
        (CU_FILE_IO_DISABLED, "cufile.json turns GDS off for this file"),
    ];
    let known = MEANINGS.iter().find(|(known, _)| *known as c_int == code);
    let meaning = known.map_or("cufile.log may say why", |(_, meaning)| meaning);
    Error::new(Kind::CuFile, format!("{function} failed with code {code}: {meaning}"))
        .with_native(Native::CuFile(code))
}
