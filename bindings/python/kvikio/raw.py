"""The whole C API, which kvikio.h documents. Generated from it by `make bindings`."""

# SPDX-License-Identifier: Apache-2.0
import ctypes as c

from kvikio._library import Sized, bind

KVIKIO_RS_VERSION = "1.1.0"
KVIKIO_RS_VERSION_MAJOR = 1
KVIKIO_RS_VERSION_MINOR = 1
KVIKIO_RS_VERSION_PATCH = 0
KVIKIO_RS_VERSION_NUMBER = 1001000
KVIKIO_SOURCE_NONE = 0
KVIKIO_SOURCE_ERRNO = 1
KVIKIO_SOURCE_CUDA = 2
KVIKIO_SOURCE_CUFILE = 3
KVIKIO_SOURCE_NVRTC = 4
KVIKIO_SOURCE_HTTP = 5
KVIKIO_OK = 0
KVIKIO_NOT_READY = 1
KVIKIO_ERROR_INVALID_ARGUMENT = 2
KVIKIO_ERROR_NOT_FOUND = 3
KVIKIO_ERROR_PERMISSION = 4
KVIKIO_ERROR_EXISTS = 5
KVIKIO_ERROR_NO_SPACE = 6
KVIKIO_ERROR_IO = 7
KVIKIO_ERROR_OUT_OF_MEMORY = 8
KVIKIO_ERROR_CUDA = 9
KVIKIO_ERROR_CUFILE = 10
KVIKIO_ERROR_UNAVAILABLE = 11
KVIKIO_ERROR_CANCELLED = 12
KVIKIO_ERROR_INTERNAL = 13
KVIKIO_ERROR_COMPILE = 14
KVIKIO_ERROR_CALLBACK = 15
KVIKIO_ERROR_DAMAGED = 16
KVIKIO_COMPAT_OFF = 1
KVIKIO_COMPAT_ON = 2
KVIKIO_COMPAT_AUTO = 3
KVIKIO_OPEN_NO_TRUNCATE = 1
KVIKIO_OPEN_ATOMIC = 2
KVIKIO_OPEN_SPARSE = 4
KVIKIO_ROUTE_BOUNCE = 1
KVIKIO_ROUTE_CUFILE = 2
KVIKIO_ENDPOINT_LOCAL = 1
KVIKIO_ENDPOINT_HTTP = 2
KVIKIO_ENDPOINT_S3 = 4
KVIKIO_ENDPOINT_S3_PUBLIC = 8
KVIKIO_ENDPOINT_S3_PRESIGNED = 16
KVIKIO_ENDPOINT_WEBHDFS = 32
KVIKIO_ENDPOINT_GCS = 64
KVIKIO_ENDPOINT_AZURE = 128
KVIKIO_IO_UNORDERED = 65536
KVIKIO_IO_ON_STREAM = 131072
KVIKIO_IO_SNAPSHOT = 262144
KVIKIO_MAX_STRIDED_RANK = 8
KVIKIO_MAX_BATCH_ITEMS = 33554432
KVIKIO_FOREVER = -1
KVIKIO_TYPE_BOOL = 1
KVIKIO_TYPE_INT8 = 2
KVIKIO_TYPE_INT16 = 3
KVIKIO_TYPE_INT32 = 4
KVIKIO_TYPE_INT64 = 5
KVIKIO_TYPE_UINT8 = 6
KVIKIO_TYPE_UINT16 = 7
KVIKIO_TYPE_UINT32 = 8
KVIKIO_TYPE_UINT64 = 9
KVIKIO_TYPE_FLOAT16 = 10
KVIKIO_TYPE_BFLOAT16 = 11
KVIKIO_TYPE_FLOAT32 = 12
KVIKIO_TYPE_FLOAT64 = 13
KVIKIO_TYPE_COMPLEX64 = 14
KVIKIO_TYPE_COMPLEX128 = 15
KVIKIO_TYPE_FLOAT8_E4M3FN = 16
KVIKIO_TYPE_FLOAT8_E4M3FNUZ = 17
KVIKIO_TYPE_FLOAT8_E5M2 = 18
KVIKIO_TYPE_FLOAT8_E5M2FNUZ = 19
KVIKIO_TYPE_FLOAT8_E8M0FNU = 20
KVIKIO_TYPE_FLOAT8_E4M3 = 21
KVIKIO_TYPE_FLOAT8_E3M4 = 22
KVIKIO_TYPE_FLOAT8_E4M3B11FNUZ = 23
KVIKIO_TYPE_OPAQUE = 64
KVIKIO_MAX_ARRAY_RANK = 32
KVIKIO_FORMAT_ZARR = 1
KVIKIO_FORMAT_ZARR_V2 = 2
KVIKIO_FORMAT_HDF5 = 3
KVIKIO_FORMAT_NETCDF4 = 4
KVIKIO_FORMAT_NETCDF_CLASSIC = 5
KVIKIO_FORMAT_NPY = 6
KVIKIO_FORMAT_SAFETENSORS = 7
KVIKIO_ARRAY_IMMUTABLE = 1
KVIKIO_SELECT_UNPACK = 256
KVIKIO_SELECT_KEEP_BYTE_ORDER = 512
KVIKIO_SELECT_SATURATE = 1024
KVIKIO_SELECT_POINTS = 2048
KVIKIO_CREATE_REPLACE = 4096
KVIKIO_CREATE_SHUFFLE = 8192
KVIKIO_CREATE_CHECKSUM = 16384
KVIKIO_COMPRESSION_GZIP = 1
KVIKIO_COMPRESSION_ZSTD = 2
KVIKIO_COMPRESSION_BLOSC = 3
KVIKIO_MEMBER_ARRAY = 1
KVIKIO_MEMBER_GROUP = 2
KVIKIO_DEVICE_CURRENT = -1
KVIKIO_MEMORY_PAGEABLE = 1
KVIKIO_MEMORY_PINNED = 2
KVIKIO_MEMORY_DEVICE = 3
KVIKIO_MEMORY_MANAGED = 4
KVIKIO_MEMORY_ON_STREAM = 131072
KVIKIO_STREAM_NON_BLOCKING = 1048576
KVIKIO_EVENT_NO_TIMING = 2097152
KVIKIO_EVENT_BLOCKING_SYNC = 4194304
KVIKIO_ARGUMENT_VALUE = 101
KVIKIO_ARGUMENT_ARRAY = 102
KVIKIO_COMPILE_NO_CACHE = 16777216
KVIKIO_FUNCTION_MAX_THREADS_PER_BLOCK = 0
KVIKIO_FUNCTION_SHARED_BYTES = 1
KVIKIO_FUNCTION_CONSTANT_BYTES = 2
KVIKIO_FUNCTION_LOCAL_BYTES = 3
KVIKIO_FUNCTION_REGISTERS = 4
KVIKIO_FUNCTION_PTX_VERSION = 5
KVIKIO_FUNCTION_BINARY_VERSION = 6
KVIKIO_MAP_POPULATE = 33554432
KVIKIO_MAP_REGISTER = 67108864
KVIKIO_DROP_SYNC_FIRST = 1
KVIKIO_DROP_INODES = 2
KVIKIO_REPORT_JSON = 1
KVIKIO_REPORT_ALL_ROWS = 2
KVIKIO_REPORT_REMOTE_ONLY = 4
KVIKIO_BACKEND_POSIX = 0
KVIKIO_BACKEND_CUFILE = 1
KVIKIO_BACKEND_MMAP = 2
KVIKIO_BACKEND_HTTP = 3
KVIKIO_BACKEND_WEBHDFS = 4


class kvikio_credentials(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("key_id", c.c_char_p),
        ("secret", c.c_char_p),
        ("token", c.c_char_p),
        ("lifetime_seconds", c.c_uint64),
    )


class kvikio_remote_options(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("endpoint", c.c_uint32),
        ("allowed_endpoints", c.c_uint32),
        ("size", c.c_uint64),
        ("region", c.c_char_p),
        ("server", c.c_char_p),
        ("user_name", c.c_char_p),
        ("credentials", c.POINTER(kvikio_credentials)),
        ("refresh", c.c_void_p),
        ("user", c.c_void_p),
    )


class kvikio_file_options(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("flags", c.c_uint64),
        ("context", c.c_void_p),
        ("compat_mode", c.c_int32),
        ("permissions", c.c_uint32),
        ("remote", c.POINTER(kvikio_remote_options)),
    )


class kvikio_io_options(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("flags", c.c_uint64),
        ("task_size", c.c_size_t),
        ("stream", c.c_void_p),
        ("gds_threshold", c.c_size_t),
    )


class kvikio_dimension(c.Structure):
    _fields_ = (
        ("count", c.c_uint64),
        ("memory_stride", c.c_int64),
        ("file_stride", c.c_int64),
    )


class kvikio_range(c.Structure):
    _fields_ = (
        ("file", c.c_void_p),
        ("buffer", c.c_void_p),
        ("size", c.c_uint64),
        ("offset", c.c_uint64),
    )


class kvikio_path_range(c.Structure):
    _fields_ = (
        ("path", c.c_char_p),
        ("buffer", c.c_void_p),
        ("size", c.c_uint64),
        ("offset", c.c_uint64),
    )


class kvikio_indirect_range(c.Structure):
    _fields_ = (
        ("size", c.POINTER(c.c_size_t)),
        ("offset", c.POINTER(c.c_int64)),
        ("buffer_offset", c.POINTER(c.c_int64)),
        ("result", c.POINTER(c.c_int64)),
    )


class kvikio_array_info(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("format", c.c_int32),
        ("element_type", c.c_int32),
        ("element_size", c.c_size_t),
        ("rank", c.c_size_t),
        ("shape", c.c_uint64 * 32),
        ("chunk_shape", c.c_uint64 * 32),
        ("shard_shape", c.c_uint64 * 32),
        ("fill_value", c.c_uint8 * 16),
        ("is_big_endian", c.c_int32),
        ("reserved", c.c_int32),
        ("flags", c.c_uint64),
    )


class kvikio_selection(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("flags", c.c_uint64),
        ("rank", c.c_size_t),
        ("start", c.POINTER(c.c_uint64)),
        ("count", c.POINTER(c.c_uint64)),
        ("step", c.POINTER(c.c_int64)),
        ("memory_stride", c.POINTER(c.c_int64)),
        ("element_type", c.c_int32),
        ("reserved", c.c_int32),
        ("indices", c.POINTER(c.POINTER(c.c_uint64))),
    )


class kvikio_array_item(c.Structure):
    _fields_ = (
        ("array", c.c_void_p),
        ("buffer", c.c_void_p),
        ("size", c.c_size_t),
        ("selection", c.POINTER(kvikio_selection)),
    )


class kvikio_array_spec(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("flags", c.c_uint64),
        ("format", c.c_int32),
        ("element_type", c.c_int32),
        ("rank", c.c_size_t),
        ("shape", c.POINTER(c.c_uint64)),
        ("chunk_shape", c.POINTER(c.c_uint64)),
        ("shard_shape", c.POINTER(c.c_uint64)),
        ("compression", c.c_int32),
        ("level", c.c_int32),
        ("fill_value", c.c_void_p),
        ("dimension_names", c.POINTER(c.c_char_p)),
        ("attributes", c.c_char_p),
        ("type_description", c.c_char_p),
        ("unlimited_dimensions", c.c_uint64),
    )


class kvikio_tile(c.Structure):
    _fields_ = (
        ("path", c.c_char_p),
        ("name", c.c_char_p),
        ("start", c.POINTER(c.c_uint64)),
    )


class kvikio_tensor(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("buffer", c.c_void_p),
        ("rank", c.c_size_t),
        ("shape", c.POINTER(c.c_uint64)),
        ("element_type", c.c_int32),
        ("reserved", c.c_int32),
    )


class kvikio_series_options(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("context", c.c_void_p),
        ("process_rank", c.c_int32),
        ("process_count", c.c_int32),
        ("keep_last", c.c_uint64),
        ("timeout_ns", c.c_int64),
        ("attributes", c.c_char_p),
        ("time_attributes", c.c_char_p),
    )


class kvikio_field_spec(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("element_type", c.c_int32),
        ("reserved", c.c_int32),
        ("rank", c.c_size_t),
        ("shape", c.POINTER(c.c_uint64)),
        ("start", c.POINTER(c.c_uint64)),
        ("count", c.POINTER(c.c_uint64)),
        ("halo", c.POINTER(c.c_uint64)),
        ("buffer_shape", c.POINTER(c.c_uint64)),
        ("dimension_names", c.POINTER(c.c_char_p)),
        ("attributes", c.c_char_p),
        ("chunk_shape", c.POINTER(c.c_uint64)),
        ("compression", c.c_int32),
        ("level", c.c_int32),
        ("flags", c.c_uint64),
    )


class kvikio_device_properties(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("name", c.c_char * 256),
        ("uuid", c.c_uint8 * 16),
        ("total_memory", c.c_size_t),
        ("capability", c.c_int32),
        ("multiprocessors", c.c_int32),
        ("warp_size", c.c_int32),
        ("max_threads_per_block", c.c_int32),
        ("max_threads_per_multiprocessor", c.c_int32),
        ("max_shared_bytes_per_block", c.c_int32),
    )


class kvikio_memory_info(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("kind", c.c_int32),
        ("device", c.c_int32),
        ("cuda_context", c.c_void_p),
        ("base", c.c_void_p),
        ("size", c.c_size_t),
    )


class kvikio_memory_options(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("flags", c.c_uint64),
        ("context", c.c_void_p),
        ("stream", c.c_void_p),
        ("pool", c.c_void_p),
    )


class kvikio_pool_options(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("limit", c.c_size_t),
    )


class kvikio_pool_usage(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("used", c.c_size_t),
        ("total", c.c_size_t),
        ("limit", c.c_size_t),
    )


class kvikio_allocator(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("user", c.c_void_p),
        ("alloc", c.c_void_p),
        ("release", c.c_void_p),
    )


class kvikio_stream_options(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("flags", c.c_uint64),
        ("priority", c.c_int64),
    )


class kvikio_event_options(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("flags", c.c_uint64),
    )


class kvikio_argument(c.Structure):
    _fields_ = (
        ("kind", c.c_int32),
        ("element_type", c.c_int32),
        ("data", c.c_void_p),
        ("count", c.c_size_t),
    )


class kvikio_launch_options(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("flags", c.c_uint64),
        ("context", c.c_void_p),
        ("stream", c.c_void_p),
    )


class kvikio_kernel_options(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("name", c.c_char_p),
        ("preamble", c.c_char_p),
        ("accumulator", c.c_char_p),
        ("compiler_arguments", c.POINTER(c.c_char_p)),
        ("compiler_argument_count", c.c_size_t),
        ("host_function", c.c_void_p),
        ("user", c.c_void_p),
    )


class kvikio_compile_header(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("text", c.c_char_p),
    )


class kvikio_compile_options(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("flags", c.c_uint64),
        ("context", c.c_void_p),
        ("architecture", c.c_char_p),
        ("file_name", c.c_char_p),
        ("arguments", c.POINTER(c.c_char_p)),
        ("argument_count", c.c_size_t),
        ("instances", c.POINTER(c.c_char_p)),
        ("instance_count", c.c_size_t),
        ("headers", c.POINTER(kvikio_compile_header)),
        ("header_count", c.c_size_t),
    )


class kvikio_geometry(c.Structure):
    _fields_ = (
        ("grid", c.c_uint32 * 3),
        ("block", c.c_uint32 * 3),
        ("shared_bytes", c.c_size_t),
    )


class kvikio_map_options(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("flags", c.c_uint64),
    )


class kvikio_block_device(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("name", c.c_char * 64),
        ("id", c.c_uint64),
        ("major_number", c.c_uint32),
        ("minor_number", c.c_uint32),
    )


class kvikio_totals(c.Structure):
    _fields_ = (
        ("requests", c.c_uint64),
        ("reads", c.c_uint64),
        ("writes", c.c_uint64),
        ("bytes_requested", c.c_uint64),
        ("bytes", c.c_uint64),
        ("bytes_read", c.c_uint64),
        ("bytes_written", c.c_uint64),
        ("failures", c.c_uint64),
        ("duration_ns", c.c_uint64),
        ("busy_ns", c.c_uint64),
    )


class kvikio_backend_totals(c.Structure):
    _fields_ = (
        ("requests", c.c_uint64),
        ("bytes", c.c_uint64),
        ("duration_ns", c.c_uint64),
        ("failures", c.c_uint64),
    )


class kvikio_remote_totals(c.Structure):
    _fields_ = (
        ("size_probes", c.c_uint64),
        ("size_probe_ns", c.c_uint64),
        ("connections", c.c_uint64),
        ("dns_ns", c.c_uint64),
        ("tcp_ns", c.c_uint64),
        ("tls_ns", c.c_uint64),
        ("retries", c.c_uint64),
        ("backoff_ns", c.c_uint64),
    )


class kvikio_summary(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("start_ns", c.c_int64),
        ("end_ns", c.c_int64),
        ("anchor_ns", c.c_int64),
        ("anchor_unix_ns", c.c_int64),
        ("all", kvikio_totals),
        ("backends", kvikio_backend_totals * 8),
        ("remote", kvikio_remote_totals),
    )


class kvikio_observation(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("id", c.c_uint64),
        ("path", c.c_char_p),
        ("offset", c.c_uint64),
        ("size", c.c_size_t),
        ("done", c.c_size_t),
        ("start_ns", c.c_int64),
        ("end_ns", c.c_int64),
        ("status", c.c_int32),
        ("backend", c.c_int32),
        ("is_write", c.c_int32),
        ("is_on_device", c.c_int32),
    )


class kvikio_monitor_options(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("on_start", c.c_void_p),
        ("on_finish", c.c_void_p),
        ("user", c.c_void_p),
    )


kvikio_last_error = bind("kvikio_last_error", c.c_char_p)
kvikio_last_error_code = bind("kvikio_last_error_code", c.c_int32)
kvikio_last_error_source = bind("kvikio_last_error_source", c.c_int32)
kvikio_status_name = bind("kvikio_status_name", c.c_char_p, c.c_int32)
kvikio_version = bind("kvikio_version", c.c_char_p)
kvikio_version_number = bind("kvikio_version_number", c.c_uint32)
kvikio_file_open = bind("kvikio_file_open", c.c_int32, c.c_char_p, c.c_char_p, c.POINTER(kvikio_file_options), c.POINTER(c.c_void_p))
kvikio_file_open_fd = bind("kvikio_file_open_fd", c.c_int32, c.c_int32, c.POINTER(kvikio_file_options), c.POINTER(c.c_void_p))
kvikio_file_close = bind("kvikio_file_close", c.c_int32, c.c_void_p)
kvikio_file_size = bind("kvikio_file_size", c.c_int32, c.c_void_p, c.POINTER(c.c_uint64))
kvikio_file_fd = bind("kvikio_file_fd", c.c_int32, c.c_void_p, c.POINTER(c.c_int32))
kvikio_file_direct_fd = bind("kvikio_file_direct_fd", c.c_int32, c.c_void_p, c.POINTER(c.c_int32))
kvikio_file_route = bind("kvikio_file_route", c.c_int32, c.c_void_p, c.POINTER(c.c_int32), c.POINTER(c.c_char_p))
kvikio_file_truncate = bind("kvikio_file_truncate", c.c_int32, c.c_void_p, c.c_uint64)
kvikio_file_preallocate = bind("kvikio_file_preallocate", c.c_int32, c.c_void_p, c.c_uint64)
kvikio_file_sync = bind("kvikio_file_sync", c.c_int32, c.c_void_p)
kvikio_file_start_sync = bind("kvikio_file_start_sync", c.c_int32, c.c_void_p, c.POINTER(c.c_void_p))
kvikio_file_publish = bind("kvikio_file_publish", c.c_int32, c.c_void_p)
kvikio_file_start_publish = bind("kvikio_file_start_publish", c.c_int32, c.c_void_p, c.POINTER(c.c_void_p))
kvikio_path_publish = bind("kvikio_path_publish", c.c_int32, c.c_char_p, c.c_char_p)
kvikio_path_endpoint = bind("kvikio_path_endpoint", c.c_int32, c.c_char_p, c.POINTER(kvikio_remote_options), c.POINTER(c.c_uint32))
kvikio_file_endpoint = bind("kvikio_file_endpoint", c.c_int32, c.c_void_p, c.POINTER(c.c_uint32))
kvikio_file_read = bind("kvikio_file_read", c.c_int32, c.c_void_p, c.c_void_p, c.c_size_t, c.c_uint64, c.POINTER(c.c_size_t))
kvikio_file_write = bind("kvikio_file_write", c.c_int32, c.c_void_p, c.c_void_p, c.c_size_t, c.c_uint64, c.POINTER(c.c_size_t))
kvikio_file_pread = bind("kvikio_file_pread", c.c_int32, c.c_void_p, c.c_void_p, c.c_size_t, c.c_uint64, c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_file_pwrite = bind("kvikio_file_pwrite", c.c_int32, c.c_void_p, c.c_void_p, c.c_size_t, c.c_uint64, c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_file_pread_strided = bind("kvikio_file_pread_strided", c.c_int32, c.c_void_p, c.c_void_p, c.c_size_t, c.c_uint64, c.POINTER(kvikio_dimension), c.c_size_t, c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_file_pwrite_strided = bind("kvikio_file_pwrite_strided", c.c_int32, c.c_void_p, c.c_void_p, c.c_size_t, c.c_uint64, c.POINTER(kvikio_dimension), c.c_size_t, c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_read_batch = bind("kvikio_read_batch", c.c_int32, c.POINTER(kvikio_range), c.c_size_t, c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_write_batch = bind("kvikio_write_batch", c.c_int32, c.POINTER(kvikio_range), c.c_size_t, c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_read_path_batch = bind("kvikio_read_path_batch", c.c_int32, c.POINTER(kvikio_path_range), c.c_size_t, c.POINTER(kvikio_file_options), c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_write_path_batch = bind("kvikio_write_path_batch", c.c_int32, c.POINTER(kvikio_path_range), c.c_size_t, c.c_char_p, c.POINTER(kvikio_file_options), c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_future_item = bind("kvikio_future_item", c.c_int32, c.c_void_p, c.c_size_t, c.POINTER(c.c_size_t))
kvikio_future_collect_items = bind("kvikio_future_collect_items", c.c_int32, c.c_void_p, c.c_int64, c.POINTER(c.c_size_t), c.c_size_t, c.POINTER(c.c_size_t))
kvikio_file_pread_indirect = bind("kvikio_file_pread_indirect", c.c_int32, c.c_void_p, c.c_void_p, c.POINTER(kvikio_indirect_range), c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_file_pwrite_indirect = bind("kvikio_file_pwrite_indirect", c.c_int32, c.c_void_p, c.c_void_p, c.POINTER(kvikio_indirect_range), c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_future_wait = bind("kvikio_future_wait", c.c_int32, c.c_void_p, c.POINTER(c.c_size_t))
kvikio_future_wait_for = bind("kvikio_future_wait_for", c.c_int32, c.c_void_p, c.c_int64, c.POINTER(c.c_size_t))
kvikio_future_poll = bind("kvikio_future_poll", c.c_int32, c.c_void_p, c.POINTER(c.c_size_t))
kvikio_future_wait_any = bind("kvikio_future_wait_any", c.c_int32, c.POINTER(c.c_void_p), c.c_size_t, c.c_int64, c.POINTER(c.c_size_t))
kvikio_future_progress = bind("kvikio_future_progress", c.c_int32, c.c_void_p, c.POINTER(c.c_size_t))
kvikio_future_cancel = bind("kvikio_future_cancel", c.c_int32, c.c_void_p)
kvikio_future_notify = bind("kvikio_future_notify", c.c_int32, c.c_void_p, c.c_void_p, c.c_void_p)
kvikio_future_free = bind("kvikio_future_free", None, c.c_void_p)
kvikio_future_detach = bind("kvikio_future_detach", None, c.c_void_p)
kvikio_array_open = bind("kvikio_array_open", c.c_int32, c.c_char_p, c.c_char_p, c.c_char_p, c.POINTER(kvikio_file_options), c.POINTER(c.c_void_p))
kvikio_array_close = bind("kvikio_array_close", c.c_int32, c.c_void_p)
kvikio_array_sync = bind("kvikio_array_sync", c.c_int32, c.c_void_p)
kvikio_array_start_sync = bind("kvikio_array_start_sync", c.c_int32, c.c_void_p, c.POINTER(c.c_void_p))
kvikio_array_get_info = bind("kvikio_array_get_info", c.c_int32, c.c_void_p, c.POINTER(kvikio_array_info))
kvikio_array_dimension_name = bind("kvikio_array_dimension_name", c.c_int32, c.c_void_p, c.c_size_t, c.POINTER(c.c_char_p))
kvikio_array_attributes = bind("kvikio_array_attributes", c.c_int32, c.c_void_p, c.POINTER(c.c_char_p))
kvikio_array_type_description = bind("kvikio_array_type_description", c.c_int32, c.c_void_p, c.POINTER(c.c_char_p))
kvikio_array_fill_value = bind("kvikio_array_fill_value", c.c_int32, c.c_void_p, c.POINTER(c.c_void_p))
kvikio_array_block_count = bind("kvikio_array_block_count", c.c_int32, c.c_void_p, c.POINTER(c.c_uint64), c.POINTER(c.c_uint64))
kvikio_array_block = bind("kvikio_array_block", c.c_int32, c.c_void_p, c.POINTER(c.c_uint64), c.c_uint64, c.POINTER(c.c_uint64), c.POINTER(c.c_uint64))
kvikio_array_read = bind("kvikio_array_read", c.c_int32, c.c_void_p, c.c_void_p, c.c_size_t, c.POINTER(kvikio_selection))
kvikio_array_write = bind("kvikio_array_write", c.c_int32, c.c_void_p, c.c_void_p, c.c_size_t, c.POINTER(kvikio_selection))
kvikio_array_pread = bind("kvikio_array_pread", c.c_int32, c.c_void_p, c.c_void_p, c.c_size_t, c.POINTER(kvikio_selection), c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_array_pwrite = bind("kvikio_array_pwrite", c.c_int32, c.c_void_p, c.c_void_p, c.c_size_t, c.POINTER(kvikio_selection), c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_array_pread_many = bind("kvikio_array_pread_many", c.c_int32, c.POINTER(kvikio_array_item), c.c_size_t, c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_array_pwrite_many = bind("kvikio_array_pwrite_many", c.c_int32, c.POINTER(kvikio_array_item), c.c_size_t, c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_array_create = bind("kvikio_array_create", c.c_int32, c.c_char_p, c.c_char_p, c.POINTER(kvikio_array_spec), c.POINTER(kvikio_file_options), c.POINTER(c.c_void_p))
kvikio_array_join = bind("kvikio_array_join", c.c_int32, c.c_char_p, c.c_char_p, c.POINTER(kvikio_array_spec), c.POINTER(kvikio_tile), c.c_size_t, c.POINTER(kvikio_file_options))
kvikio_array_resize = bind("kvikio_array_resize", c.c_int32, c.c_void_p, c.POINTER(c.c_uint64), c.c_size_t)
kvikio_array_append = bind("kvikio_array_append", c.c_int32, c.c_void_p, c.c_size_t, c.c_uint64, c.c_void_p, c.c_size_t, c.POINTER(kvikio_selection))
kvikio_array_pappend = bind("kvikio_array_pappend", c.c_int32, c.c_void_p, c.c_size_t, c.c_uint64, c.c_void_p, c.c_size_t, c.POINTER(kvikio_selection), c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_array_refresh = bind("kvikio_array_refresh", c.c_int32, c.c_void_p)
kvikio_array_update_attributes = bind("kvikio_array_update_attributes", c.c_int32, c.c_void_p, c.c_char_p)
kvikio_group_update_attributes = bind("kvikio_group_update_attributes", c.c_int32, c.c_char_p, c.c_char_p, c.c_char_p, c.POINTER(kvikio_file_options))
kvikio_group_list = bind("kvikio_group_list", c.c_int32, c.c_char_p, c.c_char_p, c.POINTER(kvikio_file_options), c.POINTER(c.c_void_p))
kvikio_group_open_array = bind("kvikio_group_open_array", c.c_int32, c.c_void_p, c.c_char_p, c.POINTER(c.c_void_p))
kvikio_group_free = bind("kvikio_group_free", None, c.c_void_p)
kvikio_group_member_count = bind("kvikio_group_member_count", c.c_int32, c.c_void_p, c.POINTER(c.c_size_t))
kvikio_group_member = bind("kvikio_group_member", c.c_int32, c.c_void_p, c.c_size_t, c.POINTER(c.c_char_p), c.POINTER(c.c_int32))
kvikio_group_attributes = bind("kvikio_group_attributes", c.c_int32, c.c_void_p, c.POINTER(c.c_char_p))
kvikio_group_create = bind("kvikio_group_create", c.c_int32, c.c_char_p, c.c_char_p, c.c_int32, c.c_char_p, c.POINTER(kvikio_file_options))
kvikio_group_save = bind("kvikio_group_save", c.c_int32, c.c_char_p, c.POINTER(kvikio_tensor), c.c_size_t, c.c_char_p, c.POINTER(kvikio_file_options))
kvikio_series_open = bind("kvikio_series_open", c.c_int32, c.c_char_p, c.c_char_p, c.POINTER(kvikio_series_options), c.POINTER(c.c_void_p))
kvikio_series_add_field = bind("kvikio_series_add_field", c.c_int32, c.c_void_p, c.c_char_p, c.POINTER(kvikio_field_spec))
kvikio_series_step_count = bind("kvikio_series_step_count", c.c_int32, c.c_void_p, c.POINTER(c.c_uint64))
kvikio_series_time = bind("kvikio_series_time", c.c_int32, c.c_void_p, c.c_int64, c.POINTER(c.c_double))
kvikio_series_get = bind("kvikio_series_get", c.c_int32, c.c_void_p, c.c_char_p, c.c_int64, c.c_void_p, c.c_size_t, c.POINTER(kvikio_selection))
kvikio_series_rewind = bind("kvikio_series_rewind", c.c_int32, c.c_void_p, c.c_double)
kvikio_series_put = bind("kvikio_series_put", c.c_int32, c.c_void_p, c.c_char_p, c.c_void_p, c.c_size_t, c.POINTER(kvikio_io_options))
kvikio_series_start_put = bind("kvikio_series_start_put", c.c_int32, c.c_void_p, c.c_char_p, c.c_void_p, c.c_size_t, c.POINTER(kvikio_selection), c.POINTER(kvikio_io_options), c.POINTER(c.c_void_p))
kvikio_series_end_step = bind("kvikio_series_end_step", c.c_int32, c.c_void_p, c.c_double)
kvikio_series_sync = bind("kvikio_series_sync", c.c_int32, c.c_void_p)
kvikio_series_close = bind("kvikio_series_close", c.c_int32, c.c_void_p)
kvikio_series_abort = bind("kvikio_series_abort", None, c.c_void_p)
kvikio_context_create = bind("kvikio_context_create", c.c_int32, c.POINTER(c.c_void_p))
kvikio_context_free = bind("kvikio_context_free", None, c.c_void_p)
kvikio_setting_name = bind("kvikio_setting_name", c.c_char_p, c.c_size_t)
kvikio_context_set_text = bind("kvikio_context_set_text", c.c_int32, c.c_void_p, c.c_char_p, c.c_char_p)
kvikio_context_set_number = bind("kvikio_context_set_number", c.c_int32, c.c_void_p, c.c_char_p, c.c_uint64)
kvikio_context_get_text = bind("kvikio_context_get_text", c.c_int32, c.c_void_p, c.c_char_p, c.POINTER(c.c_char), c.c_size_t, c.POINTER(c.c_size_t))
kvikio_context_get_number = bind("kvikio_context_get_number", c.c_int32, c.c_void_p, c.c_char_p, c.POINTER(c.c_uint64))
kvikio_counter_name = bind("kvikio_counter_name", c.c_char_p, c.c_size_t)
kvikio_context_get_counter = bind("kvikio_context_get_counter", c.c_int32, c.c_void_p, c.c_char_p, c.POINTER(c.c_uint64))
kvikio_context_trim = bind("kvikio_context_trim", c.c_int32, c.c_void_p)
kvikio_context_reserve_snapshots = bind("kvikio_context_reserve_snapshots", c.c_int32, c.c_void_p, c.c_size_t)
kvikio_context_prepare_stream = bind("kvikio_context_prepare_stream", c.c_int32, c.c_void_p, c.c_void_p)
kvikio_driver_version = bind("kvikio_driver_version", c.c_int32, c.POINTER(c.c_int32))
kvikio_device_count = bind("kvikio_device_count", c.c_int32, c.POINTER(c.c_int32))
kvikio_current_device = bind("kvikio_current_device", c.c_int32, c.POINTER(c.c_int32))
kvikio_device_select = bind("kvikio_device_select", c.c_int32, c.c_int32)
kvikio_local_rank = bind("kvikio_local_rank", c.c_int32, c.POINTER(c.c_int32))
kvikio_device_select_by_rank = bind("kvikio_device_select_by_rank", c.c_int32, c.POINTER(c.c_int32))
kvikio_device_get_properties = bind("kvikio_device_get_properties", c.c_int32, c.c_int32, c.POINTER(kvikio_device_properties))
kvikio_device_get_attribute = bind("kvikio_device_get_attribute", c.c_int32, c.c_int32, c.c_int32, c.POINTER(c.c_int32))
kvikio_device_available_bytes = bind("kvikio_device_available_bytes", c.c_int32, c.c_int32, c.POINTER(c.c_size_t))
kvikio_device_synchronize = bind("kvikio_device_synchronize", c.c_int32, c.c_int32)
kvikio_device_handle = bind("kvikio_device_handle", c.c_int32, c.c_int32, c.POINTER(c.c_void_p))
kvikio_memory_kind = bind("kvikio_memory_kind", c.c_int32, c.c_void_p, c.POINTER(c.c_int32))
kvikio_memory_get_info = bind("kvikio_memory_get_info", c.c_int32, c.c_void_p, c.POINTER(kvikio_memory_info))
kvikio_memory_alloc = bind("kvikio_memory_alloc", c.c_int32, c.c_int32, c.c_int32, c.c_size_t, c.POINTER(kvikio_memory_options), c.POINTER(c.c_void_p))
kvikio_memory_free = bind("kvikio_memory_free", c.c_int32, c.c_void_p, c.POINTER(kvikio_memory_options))
kvikio_memory_copy = bind("kvikio_memory_copy", c.c_int32, c.c_void_p, c.c_void_p, c.c_size_t, c.POINTER(kvikio_memory_options))
kvikio_memory_fill = bind("kvikio_memory_fill", c.c_int32, c.c_void_p, c.c_void_p, c.c_size_t, c.c_size_t, c.POINTER(kvikio_memory_options))
kvikio_pool_create = bind("kvikio_pool_create", c.c_int32, c.c_int32, c.c_int32, c.POINTER(kvikio_pool_options), c.POINTER(c.c_void_p))
kvikio_pool_get_usage = bind("kvikio_pool_get_usage", c.c_int32, c.c_void_p, c.POINTER(kvikio_pool_usage))
kvikio_pool_set_limit = bind("kvikio_pool_set_limit", c.c_int32, c.c_void_p, c.c_size_t)
kvikio_pool_trim = bind("kvikio_pool_trim", c.c_int32, c.c_void_p, c.c_size_t)
kvikio_pool_handle = bind("kvikio_pool_handle", c.c_int32, c.c_void_p, c.POINTER(c.c_void_p))
kvikio_pool_free = bind("kvikio_pool_free", None, c.c_void_p)
kvikio_context_set_allocator = bind("kvikio_context_set_allocator", c.c_int32, c.c_void_p, c.c_int32, c.POINTER(kvikio_allocator))
kvikio_stream_create = bind("kvikio_stream_create", c.c_int32, c.c_int32, c.POINTER(kvikio_stream_options), c.POINTER(c.c_void_p))
kvikio_stream_device = bind("kvikio_stream_device", c.c_int32, c.c_void_p, c.POINTER(c.c_int32))
kvikio_stream_query = bind("kvikio_stream_query", c.c_int32, c.c_void_p)
kvikio_stream_synchronize = bind("kvikio_stream_synchronize", c.c_int32, c.c_void_p)
kvikio_stream_notify = bind("kvikio_stream_notify", c.c_int32, c.c_void_p, c.c_void_p, c.c_void_p)
kvikio_stream_free = bind("kvikio_stream_free", c.c_int32, c.c_void_p)
kvikio_event_create = bind("kvikio_event_create", c.c_int32, c.c_int32, c.POINTER(kvikio_event_options), c.POINTER(c.c_void_p))
kvikio_event_record = bind("kvikio_event_record", c.c_int32, c.c_void_p, c.c_void_p)
kvikio_stream_wait_event = bind("kvikio_stream_wait_event", c.c_int32, c.c_void_p, c.c_void_p)
kvikio_event_query = bind("kvikio_event_query", c.c_int32, c.c_void_p)
kvikio_event_synchronize = bind("kvikio_event_synchronize", c.c_int32, c.c_void_p)
kvikio_event_elapsed_seconds = bind("kvikio_event_elapsed_seconds", c.c_int32, c.c_void_p, c.c_void_p, c.POINTER(c.c_double))
kvikio_event_free = bind("kvikio_event_free", c.c_int32, c.c_void_p)
kvikio_kernel_create_elementwise = bind("kvikio_kernel_create_elementwise", c.c_int32, c.c_char_p, c.c_char_p, c.c_char_p, c.POINTER(kvikio_kernel_options), c.POINTER(c.c_void_p))
kvikio_kernel_create_reduction = bind("kvikio_kernel_create_reduction", c.c_int32, c.c_char_p, c.c_char_p, c.c_char_p, c.c_char_p, c.c_char_p, c.c_char_p, c.POINTER(kvikio_kernel_options), c.POINTER(c.c_void_p))
kvikio_kernel_compile = bind("kvikio_kernel_compile", c.c_int32, c.c_void_p, c.c_void_p, c.c_char_p, c.POINTER(kvikio_argument), c.c_size_t)
kvikio_kernel_launch = bind("kvikio_kernel_launch", c.c_int32, c.c_void_p, c.POINTER(kvikio_argument), c.c_size_t, c.POINTER(kvikio_launch_options))
kvikio_kernel_free = bind("kvikio_kernel_free", None, c.c_void_p)
kvikio_nvrtc_version = bind("kvikio_nvrtc_version", c.c_int32, c.c_void_p, c.POINTER(c.c_int32))
kvikio_module_compile = bind("kvikio_module_compile", c.c_int32, c.c_char_p, c.POINTER(kvikio_compile_options), c.POINTER(c.c_void_p))
kvikio_module_load = bind("kvikio_module_load", c.c_int32, c.c_void_p, c.c_size_t, c.c_int32, c.POINTER(c.c_void_p))
kvikio_module_load_file = bind("kvikio_module_load_file", c.c_int32, c.c_char_p, c.c_int32, c.POINTER(c.c_void_p))
kvikio_module_image = bind("kvikio_module_image", c.c_int32, c.c_void_p, c.POINTER(c.c_void_p), c.POINTER(c.c_size_t))
kvikio_module_log = bind("kvikio_module_log", c.c_int32, c.c_void_p, c.POINTER(c.c_char_p))
kvikio_module_symbol = bind("kvikio_module_symbol", c.c_int32, c.c_void_p, c.c_char_p, c.POINTER(c.c_char_p))
kvikio_module_global = bind("kvikio_module_global", c.c_int32, c.c_void_p, c.c_char_p, c.c_int32, c.POINTER(c.c_void_p), c.POINTER(c.c_size_t))
kvikio_module_handle = bind("kvikio_module_handle", c.c_int32, c.c_void_p, c.c_int32, c.POINTER(c.c_void_p))
kvikio_module_free = bind("kvikio_module_free", None, c.c_void_p)
kvikio_function_create = bind("kvikio_function_create", c.c_int32, c.c_void_p, c.c_char_p, c.c_int32, c.POINTER(c.c_void_p))
kvikio_function_get_attribute = bind("kvikio_function_get_attribute", c.c_int32, c.c_void_p, c.c_int32, c.c_int32, c.POINTER(c.c_int32))
kvikio_function_handle = bind("kvikio_function_handle", c.c_int32, c.c_void_p, c.c_int32, c.POINTER(c.c_void_p))
kvikio_function_launch = bind("kvikio_function_launch", c.c_int32, c.c_void_p, c.POINTER(kvikio_geometry), c.POINTER(kvikio_argument), c.c_size_t, c.POINTER(kvikio_launch_options))
kvikio_function_free = bind("kvikio_function_free", None, c.c_void_p)
kvikio_stream_begin_capture = bind("kvikio_stream_begin_capture", c.c_int32, c.c_void_p)
kvikio_stream_end_capture = bind("kvikio_stream_end_capture", c.c_int32, c.c_void_p, c.POINTER(c.c_void_p))
kvikio_graph_handle = bind("kvikio_graph_handle", c.c_int32, c.c_void_p, c.POINTER(c.c_void_p))
kvikio_graph_instantiate = bind("kvikio_graph_instantiate", c.c_int32, c.c_void_p, c.POINTER(c.c_void_p))
kvikio_graph_launch = bind("kvikio_graph_launch", c.c_int32, c.c_void_p, c.POINTER(kvikio_launch_options))
kvikio_graph_free = bind("kvikio_graph_free", None, c.c_void_p)
kvikio_file_map = bind("kvikio_file_map", c.c_int32, c.c_void_p, c.c_uint64, c.c_size_t, c.POINTER(kvikio_map_options), c.POINTER(c.c_void_p))
kvikio_page_cache_query = bind("kvikio_page_cache_query", c.c_int32, c.c_int32, c.c_uint64, c.c_uint64, c.POINTER(c.c_uint64), c.POINTER(c.c_uint64))
kvikio_page_cache_drop = bind("kvikio_page_cache_drop", c.c_int32, c.c_int32, c.c_uint64, c.c_uint64, c.c_uint64)
kvikio_page_cache_drop_all = bind("kvikio_page_cache_drop_all", c.c_int32, c.c_uint64)
kvikio_path_get_block_device = bind("kvikio_path_get_block_device", c.c_int32, c.c_char_p, c.POINTER(kvikio_block_device))
kvikio_process_get_summary = bind("kvikio_process_get_summary", c.c_int32, c.POINTER(kvikio_summary))
kvikio_summary_since = bind("kvikio_summary_since", c.c_int32, c.POINTER(kvikio_summary), c.POINTER(kvikio_summary), c.POINTER(kvikio_summary))
kvikio_summary_format = bind("kvikio_summary_format", c.c_int32, c.POINTER(kvikio_summary), c.c_uint64, c.POINTER(c.c_char), c.c_size_t, c.POINTER(c.c_size_t))
kvikio_monitor_create = bind("kvikio_monitor_create", c.c_int32, c.POINTER(kvikio_monitor_options), c.POINTER(c.c_void_p))
kvikio_monitor_get_summary = bind("kvikio_monitor_get_summary", c.c_int32, c.c_void_p, c.POINTER(kvikio_summary))
kvikio_monitor_reset = bind("kvikio_monitor_reset", c.c_int32, c.c_void_p)
kvikio_monitor_stop = bind("kvikio_monitor_stop", c.c_int32, c.c_void_p)
kvikio_monitor_free = bind("kvikio_monitor_free", None, c.c_void_p)
kvikio_cufile_version = bind("kvikio_cufile_version", c.c_int32, c.POINTER(c.c_int32))
kvikio_cufile_open = bind("kvikio_cufile_open", c.c_int32)
kvikio_cufile_check_gds = bind("kvikio_cufile_check_gds", c.c_int32)
kvikio_file_cufile_handle = bind("kvikio_file_cufile_handle", c.c_int32, c.c_void_p, c.POINTER(c.c_void_p))
kvikio_cufile_property_name = bind("kvikio_cufile_property_name", c.c_char_p, c.c_size_t)
kvikio_cufile_get_property = bind("kvikio_cufile_get_property", c.c_int32, c.c_char_p, c.POINTER(c.c_uint64))
kvikio_cufile_set_property = bind("kvikio_cufile_set_property", c.c_int32, c.c_char_p, c.c_uint64)
kvikio_cufile_register_buffer = bind("kvikio_cufile_register_buffer", c.c_int32, c.c_void_p, c.c_void_p, c.c_size_t, c.c_int32)
kvikio_cufile_deregister_buffer = bind("kvikio_cufile_deregister_buffer", c.c_int32, c.c_void_p)
