! The whole C API, which kvikio.h documents. Generated from it by `make bindings`.
! SPDX-License-Identifier: Apache-2.0
module kvikio_raw
  use, intrinsic :: iso_c_binding
  implicit none
  private

  character(len=*), parameter, public :: KVIKIO_RS_VERSION = "1.1.0"
  integer(c_int32_t), parameter, public :: KVIKIO_RS_VERSION_MAJOR = 1
  integer(c_int32_t), parameter, public :: KVIKIO_RS_VERSION_MINOR = 1
  integer(c_int32_t), parameter, public :: KVIKIO_RS_VERSION_PATCH = 0
  integer(c_int32_t), parameter, public :: KVIKIO_RS_VERSION_NUMBER = 1001000
  integer(c_int32_t), parameter, public :: KVIKIO_SOURCE_NONE = 0
  integer(c_int32_t), parameter, public :: KVIKIO_SOURCE_ERRNO = 1
  integer(c_int32_t), parameter, public :: KVIKIO_SOURCE_CUDA = 2
  integer(c_int32_t), parameter, public :: KVIKIO_SOURCE_CUFILE = 3
  integer(c_int32_t), parameter, public :: KVIKIO_SOURCE_NVRTC = 4
  integer(c_int32_t), parameter, public :: KVIKIO_SOURCE_HTTP = 5
  integer(c_int32_t), parameter, public :: KVIKIO_OK = 0
  integer(c_int32_t), parameter, public :: KVIKIO_NOT_READY = 1
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_INVALID_ARGUMENT = 2
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_NOT_FOUND = 3
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_PERMISSION = 4
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_EXISTS = 5
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_NO_SPACE = 6
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_IO = 7
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_OUT_OF_MEMORY = 8
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_CUDA = 9
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_CUFILE = 10
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_UNAVAILABLE = 11
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_CANCELLED = 12
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_INTERNAL = 13
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_COMPILE = 14
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_CALLBACK = 15
  integer(c_int32_t), parameter, public :: KVIKIO_ERROR_DAMAGED = 16
  integer(c_int32_t), parameter, public :: KVIKIO_COMPAT_OFF = 1
  integer(c_int32_t), parameter, public :: KVIKIO_COMPAT_ON = 2
  integer(c_int32_t), parameter, public :: KVIKIO_COMPAT_AUTO = 3
  integer(c_int64_t), parameter, public :: KVIKIO_OPEN_NO_TRUNCATE = 1
  integer(c_int64_t), parameter, public :: KVIKIO_OPEN_ATOMIC = 2
  integer(c_int64_t), parameter, public :: KVIKIO_OPEN_SPARSE = 4
  integer(c_int32_t), parameter, public :: KVIKIO_ROUTE_BOUNCE = 1
  integer(c_int32_t), parameter, public :: KVIKIO_ROUTE_CUFILE = 2
  integer(c_int32_t), parameter, public :: KVIKIO_ENDPOINT_LOCAL = 1
  integer(c_int32_t), parameter, public :: KVIKIO_ENDPOINT_HTTP = 2
  integer(c_int32_t), parameter, public :: KVIKIO_ENDPOINT_S3 = 4
  integer(c_int32_t), parameter, public :: KVIKIO_ENDPOINT_S3_PUBLIC = 8
  integer(c_int32_t), parameter, public :: KVIKIO_ENDPOINT_S3_PRESIGNED = 16
  integer(c_int32_t), parameter, public :: KVIKIO_ENDPOINT_WEBHDFS = 32
  integer(c_int32_t), parameter, public :: KVIKIO_ENDPOINT_GCS = 64
  integer(c_int32_t), parameter, public :: KVIKIO_ENDPOINT_AZURE = 128
  integer(c_int64_t), parameter, public :: KVIKIO_IO_UNORDERED = 65536
  integer(c_int64_t), parameter, public :: KVIKIO_IO_ON_STREAM = 131072
  integer(c_int64_t), parameter, public :: KVIKIO_IO_SNAPSHOT = 262144
  integer(c_size_t), parameter, public :: KVIKIO_MAX_STRIDED_RANK = 8
  integer(c_size_t), parameter, public :: KVIKIO_MAX_BATCH_ITEMS = 33554432
  integer(c_int64_t), parameter, public :: KVIKIO_FOREVER = -1
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_BOOL = 1
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_INT8 = 2
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_INT16 = 3
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_INT32 = 4
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_INT64 = 5
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_UINT8 = 6
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_UINT16 = 7
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_UINT32 = 8
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_UINT64 = 9
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_FLOAT16 = 10
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_BFLOAT16 = 11
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_FLOAT32 = 12
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_FLOAT64 = 13
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_COMPLEX64 = 14
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_COMPLEX128 = 15
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_FLOAT8_E4M3FN = 16
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_FLOAT8_E4M3FNUZ = 17
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_FLOAT8_E5M2 = 18
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_FLOAT8_E5M2FNUZ = 19
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_FLOAT8_E8M0FNU = 20
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_FLOAT8_E4M3 = 21
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_FLOAT8_E3M4 = 22
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_FLOAT8_E4M3B11FNUZ = 23
  integer(c_int32_t), parameter, public :: KVIKIO_TYPE_OPAQUE = 64
  integer(c_size_t), parameter, public :: KVIKIO_MAX_ARRAY_RANK = 32
  integer(c_int32_t), parameter, public :: KVIKIO_FORMAT_ZARR = 1
  integer(c_int32_t), parameter, public :: KVIKIO_FORMAT_ZARR_V2 = 2
  integer(c_int32_t), parameter, public :: KVIKIO_FORMAT_HDF5 = 3
  integer(c_int32_t), parameter, public :: KVIKIO_FORMAT_NETCDF4 = 4
  integer(c_int32_t), parameter, public :: KVIKIO_FORMAT_NETCDF_CLASSIC = 5
  integer(c_int32_t), parameter, public :: KVIKIO_FORMAT_NPY = 6
  integer(c_int32_t), parameter, public :: KVIKIO_FORMAT_SAFETENSORS = 7
  integer(c_int64_t), parameter, public :: KVIKIO_ARRAY_IMMUTABLE = 1
  integer(c_int64_t), parameter, public :: KVIKIO_SELECT_UNPACK = 256
  integer(c_int64_t), parameter, public :: KVIKIO_SELECT_KEEP_BYTE_ORDER = 512
  integer(c_int64_t), parameter, public :: KVIKIO_SELECT_SATURATE = 1024
  integer(c_int64_t), parameter, public :: KVIKIO_SELECT_POINTS = 2048
  integer(c_int64_t), parameter, public :: KVIKIO_CREATE_REPLACE = 4096
  integer(c_int64_t), parameter, public :: KVIKIO_CREATE_SHUFFLE = 8192
  integer(c_int64_t), parameter, public :: KVIKIO_CREATE_CHECKSUM = 16384
  integer(c_int32_t), parameter, public :: KVIKIO_COMPRESSION_GZIP = 1
  integer(c_int32_t), parameter, public :: KVIKIO_COMPRESSION_ZSTD = 2
  integer(c_int32_t), parameter, public :: KVIKIO_COMPRESSION_BLOSC = 3
  integer(c_int32_t), parameter, public :: KVIKIO_MEMBER_ARRAY = 1
  integer(c_int32_t), parameter, public :: KVIKIO_MEMBER_GROUP = 2
  integer(c_int32_t), parameter, public :: KVIKIO_DEVICE_CURRENT = -1
  integer(c_int32_t), parameter, public :: KVIKIO_MEMORY_PAGEABLE = 1
  integer(c_int32_t), parameter, public :: KVIKIO_MEMORY_PINNED = 2
  integer(c_int32_t), parameter, public :: KVIKIO_MEMORY_DEVICE = 3
  integer(c_int32_t), parameter, public :: KVIKIO_MEMORY_MANAGED = 4
  integer(c_int64_t), parameter, public :: KVIKIO_MEMORY_ON_STREAM = 131072
  integer(c_int64_t), parameter, public :: KVIKIO_STREAM_NON_BLOCKING = 1048576
  integer(c_int64_t), parameter, public :: KVIKIO_EVENT_NO_TIMING = 2097152
  integer(c_int64_t), parameter, public :: KVIKIO_EVENT_BLOCKING_SYNC = 4194304
  integer(c_int32_t), parameter, public :: KVIKIO_ARGUMENT_VALUE = 101
  integer(c_int32_t), parameter, public :: KVIKIO_ARGUMENT_ARRAY = 102
  integer(c_int64_t), parameter, public :: KVIKIO_COMPILE_NO_CACHE = 16777216
  integer(c_int32_t), parameter, public :: KVIKIO_FUNCTION_MAX_THREADS_PER_BLOCK = 0
  integer(c_int32_t), parameter, public :: KVIKIO_FUNCTION_SHARED_BYTES = 1
  integer(c_int32_t), parameter, public :: KVIKIO_FUNCTION_CONSTANT_BYTES = 2
  integer(c_int32_t), parameter, public :: KVIKIO_FUNCTION_LOCAL_BYTES = 3
  integer(c_int32_t), parameter, public :: KVIKIO_FUNCTION_REGISTERS = 4
  integer(c_int32_t), parameter, public :: KVIKIO_FUNCTION_PTX_VERSION = 5
  integer(c_int32_t), parameter, public :: KVIKIO_FUNCTION_BINARY_VERSION = 6
  integer(c_int64_t), parameter, public :: KVIKIO_MAP_POPULATE = 33554432
  integer(c_int64_t), parameter, public :: KVIKIO_MAP_REGISTER = 67108864
  integer(c_int64_t), parameter, public :: KVIKIO_DROP_SYNC_FIRST = 1
  integer(c_int64_t), parameter, public :: KVIKIO_DROP_INODES = 2
  integer(c_int64_t), parameter, public :: KVIKIO_REPORT_JSON = 1
  integer(c_int64_t), parameter, public :: KVIKIO_REPORT_ALL_ROWS = 2
  integer(c_int64_t), parameter, public :: KVIKIO_REPORT_REMOTE_ONLY = 4
  integer(c_int32_t), parameter, public :: KVIKIO_BACKEND_POSIX = 0
  integer(c_int32_t), parameter, public :: KVIKIO_BACKEND_CUFILE = 1
  integer(c_int32_t), parameter, public :: KVIKIO_BACKEND_MMAP = 2
  integer(c_int32_t), parameter, public :: KVIKIO_BACKEND_HTTP = 3
  integer(c_int32_t), parameter, public :: KVIKIO_BACKEND_WEBHDFS = 4

  type, bind(c), public :: kvikio_credentials
    integer(c_size_t) :: struct_size = 40
    type(c_ptr) :: key_id = c_null_ptr
    type(c_ptr) :: secret = c_null_ptr
    type(c_ptr) :: token = c_null_ptr
    integer(c_int64_t) :: lifetime_seconds = 0
  end type

  type, bind(c), public :: kvikio_remote_options
    integer(c_size_t) :: struct_size = 72
    integer(c_int32_t) :: endpoint = 0
    integer(c_int32_t) :: allowed_endpoints = 0
    integer(c_int64_t) :: size = 0
    type(c_ptr) :: region = c_null_ptr
    type(c_ptr) :: server = c_null_ptr
    type(c_ptr) :: user_name = c_null_ptr
    type(c_ptr) :: credentials = c_null_ptr
    type(c_funptr) :: refresh = c_null_funptr
    type(c_ptr) :: user = c_null_ptr
  end type

  type, bind(c), public :: kvikio_file_options
    integer(c_size_t) :: struct_size = 40
    integer(c_int64_t) :: flags = 0
    type(c_ptr) :: context = c_null_ptr
    integer(c_int32_t) :: compat_mode = 0
    integer(c_int32_t) :: permissions = 0
    type(c_ptr) :: remote = c_null_ptr
  end type

  type, bind(c), public :: kvikio_io_options
    integer(c_size_t) :: struct_size = 40
    integer(c_int64_t) :: flags = 0
    integer(c_size_t) :: task_size = 0
    type(c_ptr) :: stream = c_null_ptr
    integer(c_size_t) :: gds_threshold = 0
  end type

  type, bind(c), public :: kvikio_dimension
    integer(c_int64_t) :: count = 0
    integer(c_int64_t) :: memory_stride = 0
    integer(c_int64_t) :: file_stride = 0
  end type

  type, bind(c), public :: kvikio_range
    type(c_ptr) :: file = c_null_ptr
    type(c_ptr) :: buffer = c_null_ptr
    integer(c_int64_t) :: size = 0
    integer(c_int64_t) :: offset = 0
  end type

  type, bind(c), public :: kvikio_path_range
    type(c_ptr) :: path = c_null_ptr
    type(c_ptr) :: buffer = c_null_ptr
    integer(c_int64_t) :: size = 0
    integer(c_int64_t) :: offset = 0
  end type

  type, bind(c), public :: kvikio_indirect_range
    type(c_ptr) :: size = c_null_ptr
    type(c_ptr) :: offset = c_null_ptr
    type(c_ptr) :: buffer_offset = c_null_ptr
    type(c_ptr) :: result = c_null_ptr
  end type

  type, bind(c), public :: kvikio_array_info
    integer(c_size_t) :: struct_size = 832
    integer(c_int32_t) :: format = 0
    integer(c_int32_t) :: element_type = 0
    integer(c_size_t) :: element_size = 0
    integer(c_size_t) :: rank = 0
    integer(c_int64_t) :: shape(32) = 0
    integer(c_int64_t) :: chunk_shape(32) = 0
    integer(c_int64_t) :: shard_shape(32) = 0
    integer(c_int8_t) :: fill_value(16) = 0
    integer(c_int32_t) :: is_big_endian = 0
    integer(c_int32_t) :: reserved = 0
    integer(c_int64_t) :: flags = 0
  end type

  type, bind(c), public :: kvikio_selection
    integer(c_size_t) :: struct_size = 72
    integer(c_int64_t) :: flags = 0
    integer(c_size_t) :: rank = 0
    type(c_ptr) :: start = c_null_ptr
    type(c_ptr) :: count = c_null_ptr
    type(c_ptr) :: step = c_null_ptr
    type(c_ptr) :: memory_stride = c_null_ptr
    integer(c_int32_t) :: element_type = 0
    integer(c_int32_t) :: reserved = 0
    type(c_ptr) :: indices = c_null_ptr
  end type

  type, bind(c), public :: kvikio_array_item
    type(c_ptr) :: array = c_null_ptr
    type(c_ptr) :: buffer = c_null_ptr
    integer(c_size_t) :: size = 0
    type(c_ptr) :: selection = c_null_ptr
  end type

  type, bind(c), public :: kvikio_array_spec
    integer(c_size_t) :: struct_size = 104
    integer(c_int64_t) :: flags = 0
    integer(c_int32_t) :: format = 0
    integer(c_int32_t) :: element_type = 0
    integer(c_size_t) :: rank = 0
    type(c_ptr) :: shape = c_null_ptr
    type(c_ptr) :: chunk_shape = c_null_ptr
    type(c_ptr) :: shard_shape = c_null_ptr
    integer(c_int32_t) :: compression = 0
    integer(c_int32_t) :: level = 0
    type(c_ptr) :: fill_value = c_null_ptr
    type(c_ptr) :: dimension_names = c_null_ptr
    type(c_ptr) :: attributes = c_null_ptr
    type(c_ptr) :: type_description = c_null_ptr
    integer(c_int64_t) :: unlimited_dimensions = 0
  end type

  type, bind(c), public :: kvikio_tile
    type(c_ptr) :: path = c_null_ptr
    type(c_ptr) :: name = c_null_ptr
    type(c_ptr) :: start = c_null_ptr
  end type

  type, bind(c), public :: kvikio_tensor
    type(c_ptr) :: name = c_null_ptr
    type(c_ptr) :: buffer = c_null_ptr
    integer(c_size_t) :: rank = 0
    type(c_ptr) :: shape = c_null_ptr
    integer(c_int32_t) :: element_type = 0
    integer(c_int32_t) :: reserved = 0
  end type

  type, bind(c), public :: kvikio_series_options
    integer(c_size_t) :: struct_size = 56
    type(c_ptr) :: context = c_null_ptr
    integer(c_int32_t) :: process_rank = 0
    integer(c_int32_t) :: process_count = 0
    integer(c_int64_t) :: keep_last = 0
    integer(c_int64_t) :: timeout_ns = 0
    type(c_ptr) :: attributes = c_null_ptr
    type(c_ptr) :: time_attributes = c_null_ptr
  end type

  type, bind(c), public :: kvikio_field_spec
    integer(c_size_t) :: struct_size = 104
    integer(c_int32_t) :: element_type = 0
    integer(c_int32_t) :: reserved = 0
    integer(c_size_t) :: rank = 0
    type(c_ptr) :: shape = c_null_ptr
    type(c_ptr) :: start = c_null_ptr
    type(c_ptr) :: count = c_null_ptr
    type(c_ptr) :: halo = c_null_ptr
    type(c_ptr) :: buffer_shape = c_null_ptr
    type(c_ptr) :: dimension_names = c_null_ptr
    type(c_ptr) :: attributes = c_null_ptr
    type(c_ptr) :: chunk_shape = c_null_ptr
    integer(c_int32_t) :: compression = 0
    integer(c_int32_t) :: level = 0
    integer(c_int64_t) :: flags = 0
  end type

  type, bind(c), public :: kvikio_device_properties
    integer(c_size_t) :: struct_size = 312
    character(kind=c_char) :: name(256) = c_null_char
    integer(c_int8_t) :: uuid(16) = 0
    integer(c_size_t) :: total_memory = 0
    integer(c_int32_t) :: capability = 0
    integer(c_int32_t) :: multiprocessors = 0
    integer(c_int32_t) :: warp_size = 0
    integer(c_int32_t) :: max_threads_per_block = 0
    integer(c_int32_t) :: max_threads_per_multiprocessor = 0
    integer(c_int32_t) :: max_shared_bytes_per_block = 0
  end type

  type, bind(c), public :: kvikio_memory_info
    integer(c_size_t) :: struct_size = 40
    integer(c_int32_t) :: kind = 0
    integer(c_int32_t) :: device = 0
    type(c_ptr) :: cuda_context = c_null_ptr
    type(c_ptr) :: base = c_null_ptr
    integer(c_size_t) :: size = 0
  end type

  type, bind(c), public :: kvikio_memory_options
    integer(c_size_t) :: struct_size = 40
    integer(c_int64_t) :: flags = 0
    type(c_ptr) :: context = c_null_ptr
    type(c_ptr) :: stream = c_null_ptr
    type(c_ptr) :: pool = c_null_ptr
  end type

  type, bind(c), public :: kvikio_pool_options
    integer(c_size_t) :: struct_size = 16
    integer(c_size_t) :: limit = 0
  end type

  type, bind(c), public :: kvikio_pool_usage
    integer(c_size_t) :: struct_size = 32
    integer(c_size_t) :: used = 0
    integer(c_size_t) :: total = 0
    integer(c_size_t) :: limit = 0
  end type

  type, bind(c), public :: kvikio_allocator
    integer(c_size_t) :: struct_size = 32
    type(c_ptr) :: user = c_null_ptr
    type(c_funptr) :: alloc = c_null_funptr
    type(c_funptr) :: release = c_null_funptr
  end type

  type, bind(c), public :: kvikio_stream_options
    integer(c_size_t) :: struct_size = 24
    integer(c_int64_t) :: flags = 0
    integer(c_int64_t) :: priority = 0
  end type

  type, bind(c), public :: kvikio_event_options
    integer(c_size_t) :: struct_size = 16
    integer(c_int64_t) :: flags = 0
  end type

  type, bind(c), public :: kvikio_argument
    integer(c_int32_t) :: kind = 0
    integer(c_int32_t) :: element_type = 0
    type(c_ptr) :: data = c_null_ptr
    integer(c_size_t) :: count = 0
  end type

  type, bind(c), public :: kvikio_launch_options
    integer(c_size_t) :: struct_size = 32
    integer(c_int64_t) :: flags = 0
    type(c_ptr) :: context = c_null_ptr
    type(c_ptr) :: stream = c_null_ptr
  end type

  type, bind(c), public :: kvikio_kernel_options
    integer(c_size_t) :: struct_size = 64
    type(c_ptr) :: name = c_null_ptr
    type(c_ptr) :: preamble = c_null_ptr
    type(c_ptr) :: accumulator = c_null_ptr
    type(c_ptr) :: compiler_arguments = c_null_ptr
    integer(c_size_t) :: compiler_argument_count = 0
    type(c_funptr) :: host_function = c_null_funptr
    type(c_ptr) :: user = c_null_ptr
  end type

  type, bind(c), public :: kvikio_compile_header
    type(c_ptr) :: name = c_null_ptr
    type(c_ptr) :: text = c_null_ptr
  end type

  type, bind(c), public :: kvikio_compile_options
    integer(c_size_t) :: struct_size = 88
    integer(c_int64_t) :: flags = 0
    type(c_ptr) :: context = c_null_ptr
    type(c_ptr) :: architecture = c_null_ptr
    type(c_ptr) :: file_name = c_null_ptr
    type(c_ptr) :: arguments = c_null_ptr
    integer(c_size_t) :: argument_count = 0
    type(c_ptr) :: instances = c_null_ptr
    integer(c_size_t) :: instance_count = 0
    type(c_ptr) :: headers = c_null_ptr
    integer(c_size_t) :: header_count = 0
  end type

  type, bind(c), public :: kvikio_geometry
    integer(c_int32_t) :: grid(3) = 0
    integer(c_int32_t) :: block(3) = 0
    integer(c_size_t) :: shared_bytes = 0
  end type

  type, bind(c), public :: kvikio_map_options
    integer(c_size_t) :: struct_size = 16
    integer(c_int64_t) :: flags = 0
  end type

  type, bind(c), public :: kvikio_block_device
    integer(c_size_t) :: struct_size = 88
    character(kind=c_char) :: name(64) = c_null_char
    integer(c_int64_t) :: id = 0
    integer(c_int32_t) :: major_number = 0
    integer(c_int32_t) :: minor_number = 0
  end type

  type, bind(c), public :: kvikio_totals
    integer(c_int64_t) :: requests = 0
    integer(c_int64_t) :: reads = 0
    integer(c_int64_t) :: writes = 0
    integer(c_int64_t) :: bytes_requested = 0
    integer(c_int64_t) :: bytes = 0
    integer(c_int64_t) :: bytes_read = 0
    integer(c_int64_t) :: bytes_written = 0
    integer(c_int64_t) :: failures = 0
    integer(c_int64_t) :: duration_ns = 0
    integer(c_int64_t) :: busy_ns = 0
  end type

  type, bind(c), public :: kvikio_backend_totals
    integer(c_int64_t) :: requests = 0
    integer(c_int64_t) :: bytes = 0
    integer(c_int64_t) :: duration_ns = 0
    integer(c_int64_t) :: failures = 0
  end type

  type, bind(c), public :: kvikio_remote_totals
    integer(c_int64_t) :: size_probes = 0
    integer(c_int64_t) :: size_probe_ns = 0
    integer(c_int64_t) :: connections = 0
    integer(c_int64_t) :: dns_ns = 0
    integer(c_int64_t) :: tcp_ns = 0
    integer(c_int64_t) :: tls_ns = 0
    integer(c_int64_t) :: retries = 0
    integer(c_int64_t) :: backoff_ns = 0
  end type

  type, bind(c), public :: kvikio_summary
    integer(c_size_t) :: struct_size = 440
    integer(c_int64_t) :: start_ns = 0
    integer(c_int64_t) :: end_ns = 0
    integer(c_int64_t) :: anchor_ns = 0
    integer(c_int64_t) :: anchor_unix_ns = 0
    type(kvikio_totals) :: all = kvikio_totals()
    type(kvikio_backend_totals) :: backends(8) = kvikio_backend_totals()
    type(kvikio_remote_totals) :: remote = kvikio_remote_totals()
  end type

  type, bind(c), public :: kvikio_observation
    integer(c_size_t) :: struct_size = 80
    integer(c_int64_t) :: id = 0
    type(c_ptr) :: path = c_null_ptr
    integer(c_int64_t) :: offset = 0
    integer(c_size_t) :: size = 0
    integer(c_size_t) :: done = 0
    integer(c_int64_t) :: start_ns = 0
    integer(c_int64_t) :: end_ns = 0
    integer(c_int32_t) :: status = 0
    integer(c_int32_t) :: backend = 0
    integer(c_int32_t) :: is_write = 0
    integer(c_int32_t) :: is_on_device = 0
  end type

  type, bind(c), public :: kvikio_monitor_options
    integer(c_size_t) :: struct_size = 32
    type(c_funptr) :: on_start = c_null_funptr
    type(c_funptr) :: on_finish = c_null_funptr
    type(c_ptr) :: user = c_null_ptr
  end type

  public :: kvikio_refresher
  public :: kvikio_callback
  public :: kvikio_host_function
  public :: kvikio_observer

  abstract interface
    function kvikio_refresher(user, out) bind(c)
      import
      type(c_ptr), value :: user
      type(kvikio_credentials), intent(inout) :: out
      integer(c_int32_t) :: kvikio_refresher
    end function
    subroutine kvikio_callback(user) bind(c)
      import
      type(c_ptr), value :: user
    end subroutine
    function kvikio_host_function(user, arguments, length) bind(c)
      import
      type(c_ptr), value :: user
      type(kvikio_argument), intent(in) :: arguments(*)
      integer(c_size_t), value :: length
      integer(c_int32_t) :: kvikio_host_function
    end function
    subroutine kvikio_observer(user, observation) bind(c)
      import
      type(c_ptr), value :: user
      type(kvikio_observation), intent(in) :: observation
    end subroutine
  end interface

  public :: kvikio_last_error
  public :: kvikio_last_error_code
  public :: kvikio_last_error_source
  public :: kvikio_status_name
  public :: kvikio_version
  public :: kvikio_version_number
  public :: kvikio_file_open
  public :: kvikio_file_open_fd
  public :: kvikio_file_close
  public :: kvikio_file_size
  public :: kvikio_file_fd
  public :: kvikio_file_direct_fd
  public :: kvikio_file_route
  public :: kvikio_file_truncate
  public :: kvikio_file_preallocate
  public :: kvikio_file_sync
  public :: kvikio_file_start_sync
  public :: kvikio_file_publish
  public :: kvikio_file_start_publish
  public :: kvikio_path_publish
  public :: kvikio_path_endpoint
  public :: kvikio_file_endpoint
  public :: kvikio_file_read
  public :: kvikio_file_write
  public :: kvikio_file_pread
  public :: kvikio_file_pwrite
  public :: kvikio_file_pread_strided
  public :: kvikio_file_pwrite_strided
  public :: kvikio_read_batch
  public :: kvikio_write_batch
  public :: kvikio_read_path_batch
  public :: kvikio_write_path_batch
  public :: kvikio_future_item
  public :: kvikio_future_collect_items
  public :: kvikio_file_pread_indirect
  public :: kvikio_file_pwrite_indirect
  public :: kvikio_future_wait
  public :: kvikio_future_wait_for
  public :: kvikio_future_poll
  public :: kvikio_future_wait_any
  public :: kvikio_future_progress
  public :: kvikio_future_cancel
  public :: kvikio_future_notify
  public :: kvikio_future_free
  public :: kvikio_future_detach
  public :: kvikio_array_open
  public :: kvikio_array_close
  public :: kvikio_array_sync
  public :: kvikio_array_start_sync
  public :: kvikio_array_get_info
  public :: kvikio_array_dimension_name
  public :: kvikio_array_attributes
  public :: kvikio_array_type_description
  public :: kvikio_array_fill_value
  public :: kvikio_array_block_count
  public :: kvikio_array_block
  public :: kvikio_array_read
  public :: kvikio_array_write
  public :: kvikio_array_pread
  public :: kvikio_array_pwrite
  public :: kvikio_array_pread_many
  public :: kvikio_array_pwrite_many
  public :: kvikio_array_create
  public :: kvikio_array_join
  public :: kvikio_array_resize
  public :: kvikio_array_append
  public :: kvikio_array_pappend
  public :: kvikio_array_refresh
  public :: kvikio_array_update_attributes
  public :: kvikio_group_update_attributes
  public :: kvikio_group_list
  public :: kvikio_group_open_array
  public :: kvikio_group_free
  public :: kvikio_group_member_count
  public :: kvikio_group_member
  public :: kvikio_group_attributes
  public :: kvikio_group_create
  public :: kvikio_group_save
  public :: kvikio_series_open
  public :: kvikio_series_add_field
  public :: kvikio_series_step_count
  public :: kvikio_series_time
  public :: kvikio_series_get
  public :: kvikio_series_rewind
  public :: kvikio_series_put
  public :: kvikio_series_start_put
  public :: kvikio_series_end_step
  public :: kvikio_series_sync
  public :: kvikio_series_close
  public :: kvikio_series_abort
  public :: kvikio_context_create
  public :: kvikio_context_free
  public :: kvikio_setting_name
  public :: kvikio_context_set_text
  public :: kvikio_context_set_number
  public :: kvikio_context_get_text
  public :: kvikio_context_get_number
  public :: kvikio_counter_name
  public :: kvikio_context_get_counter
  public :: kvikio_context_trim
  public :: kvikio_context_reserve_snapshots
  public :: kvikio_context_prepare_stream
  public :: kvikio_driver_version
  public :: kvikio_device_count
  public :: kvikio_current_device
  public :: kvikio_device_select
  public :: kvikio_local_rank
  public :: kvikio_device_select_by_rank
  public :: kvikio_device_get_properties
  public :: kvikio_device_get_attribute
  public :: kvikio_device_available_bytes
  public :: kvikio_device_synchronize
  public :: kvikio_device_handle
  public :: kvikio_memory_kind
  public :: kvikio_memory_get_info
  public :: kvikio_memory_alloc
  public :: kvikio_memory_free
  public :: kvikio_memory_copy
  public :: kvikio_memory_fill
  public :: kvikio_pool_create
  public :: kvikio_pool_get_usage
  public :: kvikio_pool_set_limit
  public :: kvikio_pool_trim
  public :: kvikio_pool_handle
  public :: kvikio_pool_free
  public :: kvikio_context_set_allocator
  public :: kvikio_stream_create
  public :: kvikio_stream_device
  public :: kvikio_stream_query
  public :: kvikio_stream_synchronize
  public :: kvikio_stream_notify
  public :: kvikio_stream_free
  public :: kvikio_event_create
  public :: kvikio_event_record
  public :: kvikio_stream_wait_event
  public :: kvikio_event_query
  public :: kvikio_event_synchronize
  public :: kvikio_event_elapsed_seconds
  public :: kvikio_event_free
  public :: kvikio_kernel_create_elementwise
  public :: kvikio_kernel_create_reduction
  public :: kvikio_kernel_compile
  public :: kvikio_kernel_launch
  public :: kvikio_kernel_free
  public :: kvikio_nvrtc_version
  public :: kvikio_module_compile
  public :: kvikio_module_load
  public :: kvikio_module_load_file
  public :: kvikio_module_image
  public :: kvikio_module_log
  public :: kvikio_module_symbol
  public :: kvikio_module_global
  public :: kvikio_module_handle
  public :: kvikio_module_free
  public :: kvikio_function_create
  public :: kvikio_function_get_attribute
  public :: kvikio_function_handle
  public :: kvikio_function_launch
  public :: kvikio_function_free
  public :: kvikio_stream_begin_capture
  public :: kvikio_stream_end_capture
  public :: kvikio_graph_handle
  public :: kvikio_graph_instantiate
  public :: kvikio_graph_launch
  public :: kvikio_graph_free
  public :: kvikio_file_map
  public :: kvikio_page_cache_query
  public :: kvikio_page_cache_drop
  public :: kvikio_page_cache_drop_all
  public :: kvikio_path_get_block_device
  public :: kvikio_process_get_summary
  public :: kvikio_summary_since
  public :: kvikio_summary_format
  public :: kvikio_monitor_create
  public :: kvikio_monitor_get_summary
  public :: kvikio_monitor_reset
  public :: kvikio_monitor_stop
  public :: kvikio_monitor_free
  public :: kvikio_cufile_version
  public :: kvikio_cufile_open
  public :: kvikio_cufile_check_gds
  public :: kvikio_file_cufile_handle
  public :: kvikio_cufile_property_name
  public :: kvikio_cufile_get_property
  public :: kvikio_cufile_set_property
  public :: kvikio_cufile_register_buffer
  public :: kvikio_cufile_deregister_buffer

  interface
    function kvikio_last_error() bind(c)
      import
      type(c_ptr) :: kvikio_last_error
    end function
    function kvikio_last_error_code() bind(c)
      import
      integer(c_int32_t) :: kvikio_last_error_code
    end function
    function kvikio_last_error_source() bind(c)
      import
      integer(c_int32_t) :: kvikio_last_error_source
    end function
    function kvikio_status_name(status) bind(c)
      import
      integer(c_int32_t), value :: status
      type(c_ptr) :: kvikio_status_name
    end function
    function kvikio_version() bind(c)
      import
      type(c_ptr) :: kvikio_version
    end function
    function kvikio_version_number() bind(c)
      import
      integer(c_int32_t) :: kvikio_version_number
    end function
    function kvikio_file_open(path_or_url, mode, options, out) bind(c)
      import
      character(kind=c_char), intent(in), optional :: path_or_url(*)
      character(kind=c_char), intent(in), optional :: mode(*)
      type(kvikio_file_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_open
    end function
    function kvikio_file_open_fd(fd, options, out) bind(c)
      import
      integer(c_int32_t), value :: fd
      type(kvikio_file_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_open_fd
    end function
    function kvikio_file_close(file) bind(c)
      import
      type(c_ptr), value :: file
      integer(c_int32_t) :: kvikio_file_close
    end function
    function kvikio_file_size(file, out) bind(c)
      import
      type(c_ptr), value :: file
      integer(c_int64_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_size
    end function
    function kvikio_file_fd(file, out) bind(c)
      import
      type(c_ptr), value :: file
      integer(c_int32_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_fd
    end function
    function kvikio_file_direct_fd(file, out) bind(c)
      import
      type(c_ptr), value :: file
      integer(c_int32_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_direct_fd
    end function
    function kvikio_file_route(file, out, reason) bind(c)
      import
      type(c_ptr), value :: file
      integer(c_int32_t), intent(inout), optional :: out
      type(c_ptr), intent(inout), optional :: reason
      integer(c_int32_t) :: kvikio_file_route
    end function
    function kvikio_file_truncate(file, size) bind(c)
      import
      type(c_ptr), value :: file
      integer(c_int64_t), value :: size
      integer(c_int32_t) :: kvikio_file_truncate
    end function
    function kvikio_file_preallocate(file, size) bind(c)
      import
      type(c_ptr), value :: file
      integer(c_int64_t), value :: size
      integer(c_int32_t) :: kvikio_file_preallocate
    end function
    function kvikio_file_sync(file) bind(c)
      import
      type(c_ptr), value :: file
      integer(c_int32_t) :: kvikio_file_sync
    end function
    function kvikio_file_start_sync(file, out) bind(c)
      import
      type(c_ptr), value :: file
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_start_sync
    end function
    function kvikio_file_publish(file) bind(c)
      import
      type(c_ptr), value :: file
      integer(c_int32_t) :: kvikio_file_publish
    end function
    function kvikio_file_start_publish(file, out) bind(c)
      import
      type(c_ptr), value :: file
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_start_publish
    end function
    function kvikio_path_publish(temporary, path) bind(c)
      import
      character(kind=c_char), intent(in), optional :: temporary(*)
      character(kind=c_char), intent(in), optional :: path(*)
      integer(c_int32_t) :: kvikio_path_publish
    end function
    function kvikio_path_endpoint(path_or_url, options, out) bind(c)
      import
      character(kind=c_char), intent(in), optional :: path_or_url(*)
      type(kvikio_remote_options), intent(in), optional :: options
      integer(c_int32_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_path_endpoint
    end function
    function kvikio_file_endpoint(file, out) bind(c)
      import
      type(c_ptr), value :: file
      integer(c_int32_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_endpoint
    end function
    function kvikio_file_read(file, buffer, size, offset, done) bind(c)
      import
      type(c_ptr), value :: file
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: size
      integer(c_int64_t), value :: offset
      integer(c_size_t), intent(inout), optional :: done
      integer(c_int32_t) :: kvikio_file_read
    end function
    function kvikio_file_write(file, buffer, size, offset, done) bind(c)
      import
      type(c_ptr), value :: file
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: size
      integer(c_int64_t), value :: offset
      integer(c_size_t), intent(inout), optional :: done
      integer(c_int32_t) :: kvikio_file_write
    end function
    function kvikio_file_pread(file, buffer, size, offset, options, out) bind(c)
      import
      type(c_ptr), value :: file
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: size
      integer(c_int64_t), value :: offset
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_pread
    end function
    function kvikio_file_pwrite(file, buffer, size, offset, options, out) bind(c)
      import
      type(c_ptr), value :: file
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: size
      integer(c_int64_t), value :: offset
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_pwrite
    end function
    function kvikio_file_pread_strided(file, buffer, element_size, offset, dimensions, rank, &
        options, out) bind(c)
      import
      type(c_ptr), value :: file
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: element_size
      integer(c_int64_t), value :: offset
      type(kvikio_dimension), intent(in), optional :: dimensions(*)
      integer(c_size_t), value :: rank
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_pread_strided
    end function
    function kvikio_file_pwrite_strided(file, buffer, element_size, offset, dimensions, rank, &
        options, out) bind(c)
      import
      type(c_ptr), value :: file
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: element_size
      integer(c_int64_t), value :: offset
      type(kvikio_dimension), intent(in), optional :: dimensions(*)
      integer(c_size_t), value :: rank
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_pwrite_strided
    end function
    function kvikio_read_batch(ranges, count, options, out) bind(c)
      import
      type(kvikio_range), intent(in), optional :: ranges(*)
      integer(c_size_t), value :: count
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_read_batch
    end function
    function kvikio_write_batch(ranges, count, options, out) bind(c)
      import
      type(kvikio_range), intent(in), optional :: ranges(*)
      integer(c_size_t), value :: count
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_write_batch
    end function
    function kvikio_read_path_batch(ranges, count, file_options, options, out) bind(c)
      import
      type(kvikio_path_range), intent(in), optional :: ranges(*)
      integer(c_size_t), value :: count
      type(kvikio_file_options), intent(in), optional :: file_options
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_read_path_batch
    end function
    function kvikio_write_path_batch(ranges, count, mode, file_options, options, out) bind(c)
      import
      type(kvikio_path_range), intent(in), optional :: ranges(*)
      integer(c_size_t), value :: count
      character(kind=c_char), intent(in), optional :: mode(*)
      type(kvikio_file_options), intent(in), optional :: file_options
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_write_path_batch
    end function
    function kvikio_future_item(future, index, done) bind(c)
      import
      type(c_ptr), value :: future
      integer(c_size_t), value :: index
      integer(c_size_t), intent(inout), optional :: done
      integer(c_int32_t) :: kvikio_future_item
    end function
    function kvikio_future_collect_items(future, timeout_ns, indices, capacity, out) bind(c)
      import
      type(c_ptr), value :: future
      integer(c_int64_t), value :: timeout_ns
      integer(c_size_t), intent(inout), optional :: indices(*)
      integer(c_size_t), value :: capacity
      integer(c_size_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_future_collect_items
    end function
    function kvikio_file_pread_indirect(file, buffer, range, options, out) bind(c)
      import
      type(c_ptr), value :: file
      type(c_ptr), value :: buffer
      type(kvikio_indirect_range), intent(in), optional :: range
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_pread_indirect
    end function
    function kvikio_file_pwrite_indirect(file, buffer, range, options, out) bind(c)
      import
      type(c_ptr), value :: file
      type(c_ptr), value :: buffer
      type(kvikio_indirect_range), intent(in), optional :: range
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_pwrite_indirect
    end function
    function kvikio_future_wait(future, done) bind(c)
      import
      type(c_ptr), value :: future
      integer(c_size_t), intent(inout), optional :: done
      integer(c_int32_t) :: kvikio_future_wait
    end function
    function kvikio_future_wait_for(future, timeout_ns, done) bind(c)
      import
      type(c_ptr), value :: future
      integer(c_int64_t), value :: timeout_ns
      integer(c_size_t), intent(inout), optional :: done
      integer(c_int32_t) :: kvikio_future_wait_for
    end function
    function kvikio_future_poll(future, done) bind(c)
      import
      type(c_ptr), value :: future
      integer(c_size_t), intent(inout), optional :: done
      integer(c_int32_t) :: kvikio_future_poll
    end function
    function kvikio_future_wait_any(futures, count, timeout_ns, out) bind(c)
      import
      type(c_ptr), intent(in), optional :: futures(*)
      integer(c_size_t), value :: count
      integer(c_int64_t), value :: timeout_ns
      integer(c_size_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_future_wait_any
    end function
    function kvikio_future_progress(future, out) bind(c)
      import
      type(c_ptr), value :: future
      integer(c_size_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_future_progress
    end function
    function kvikio_future_cancel(future) bind(c)
      import
      type(c_ptr), value :: future
      integer(c_int32_t) :: kvikio_future_cancel
    end function
    function kvikio_future_notify(future, callback, user) bind(c)
      import
      type(c_ptr), value :: future
      type(c_funptr), value :: callback
      type(c_ptr), value :: user
      integer(c_int32_t) :: kvikio_future_notify
    end function
    subroutine kvikio_future_free(future) bind(c)
      import
      type(c_ptr), value :: future
    end subroutine
    subroutine kvikio_future_detach(future) bind(c)
      import
      type(c_ptr), value :: future
    end subroutine
    function kvikio_array_open(path_or_url, name, mode, options, out) bind(c)
      import
      character(kind=c_char), intent(in), optional :: path_or_url(*)
      character(kind=c_char), intent(in), optional :: name(*)
      character(kind=c_char), intent(in), optional :: mode(*)
      type(kvikio_file_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_array_open
    end function
    function kvikio_array_close(array) bind(c)
      import
      type(c_ptr), value :: array
      integer(c_int32_t) :: kvikio_array_close
    end function
    function kvikio_array_sync(array) bind(c)
      import
      type(c_ptr), value :: array
      integer(c_int32_t) :: kvikio_array_sync
    end function
    function kvikio_array_start_sync(array, out) bind(c)
      import
      type(c_ptr), value :: array
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_array_start_sync
    end function
    function kvikio_array_get_info(array, out) bind(c)
      import
      type(c_ptr), value :: array
      type(kvikio_array_info), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_array_get_info
    end function
    function kvikio_array_dimension_name(array, dimension, out) bind(c)
      import
      type(c_ptr), value :: array
      integer(c_size_t), value :: dimension
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_array_dimension_name
    end function
    function kvikio_array_attributes(array, out) bind(c)
      import
      type(c_ptr), value :: array
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_array_attributes
    end function
    function kvikio_array_type_description(array, out) bind(c)
      import
      type(c_ptr), value :: array
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_array_type_description
    end function
    function kvikio_array_fill_value(array, out) bind(c)
      import
      type(c_ptr), value :: array
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_array_fill_value
    end function
    function kvikio_array_block_count(array, block_shape, out) bind(c)
      import
      type(c_ptr), value :: array
      integer(c_int64_t), intent(in), optional :: block_shape(*)
      integer(c_int64_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_array_block_count
    end function
    function kvikio_array_block(array, block_shape, index, start, count) bind(c)
      import
      type(c_ptr), value :: array
      integer(c_int64_t), intent(in), optional :: block_shape(*)
      integer(c_int64_t), value :: index
      integer(c_int64_t), intent(inout), optional :: start(*)
      integer(c_int64_t), intent(inout), optional :: count(*)
      integer(c_int32_t) :: kvikio_array_block
    end function
    function kvikio_array_read(array, buffer, size, selection) bind(c)
      import
      type(c_ptr), value :: array
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: size
      type(kvikio_selection), intent(in), optional :: selection
      integer(c_int32_t) :: kvikio_array_read
    end function
    function kvikio_array_write(array, buffer, size, selection) bind(c)
      import
      type(c_ptr), value :: array
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: size
      type(kvikio_selection), intent(in), optional :: selection
      integer(c_int32_t) :: kvikio_array_write
    end function
    function kvikio_array_pread(array, buffer, size, selection, options, out) bind(c)
      import
      type(c_ptr), value :: array
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: size
      type(kvikio_selection), intent(in), optional :: selection
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_array_pread
    end function
    function kvikio_array_pwrite(array, buffer, size, selection, options, out) bind(c)
      import
      type(c_ptr), value :: array
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: size
      type(kvikio_selection), intent(in), optional :: selection
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_array_pwrite
    end function
    function kvikio_array_pread_many(items, count, options, out) bind(c)
      import
      type(kvikio_array_item), intent(in), optional :: items(*)
      integer(c_size_t), value :: count
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_array_pread_many
    end function
    function kvikio_array_pwrite_many(items, count, options, out) bind(c)
      import
      type(kvikio_array_item), intent(in), optional :: items(*)
      integer(c_size_t), value :: count
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_array_pwrite_many
    end function
    function kvikio_array_create(path_or_url, name, spec, options, out) bind(c)
      import
      character(kind=c_char), intent(in), optional :: path_or_url(*)
      character(kind=c_char), intent(in), optional :: name(*)
      type(kvikio_array_spec), intent(in), optional :: spec
      type(kvikio_file_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_array_create
    end function
    function kvikio_array_join(path, name, spec, tiles, count, options) bind(c)
      import
      character(kind=c_char), intent(in), optional :: path(*)
      character(kind=c_char), intent(in), optional :: name(*)
      type(kvikio_array_spec), intent(in), optional :: spec
      type(kvikio_tile), intent(in), optional :: tiles(*)
      integer(c_size_t), value :: count
      type(kvikio_file_options), intent(in), optional :: options
      integer(c_int32_t) :: kvikio_array_join
    end function
    function kvikio_array_resize(array, shape, rank) bind(c)
      import
      type(c_ptr), value :: array
      integer(c_int64_t), intent(in), optional :: shape(*)
      integer(c_size_t), value :: rank
      integer(c_int32_t) :: kvikio_array_resize
    end function
    function kvikio_array_append(array, dimension, count, buffer, size, layout) bind(c)
      import
      type(c_ptr), value :: array
      integer(c_size_t), value :: dimension
      integer(c_int64_t), value :: count
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: size
      type(kvikio_selection), intent(in), optional :: layout
      integer(c_int32_t) :: kvikio_array_append
    end function
    function kvikio_array_pappend(array, dimension, count, buffer, size, layout, options, out) &
        bind(c)
      import
      type(c_ptr), value :: array
      integer(c_size_t), value :: dimension
      integer(c_int64_t), value :: count
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: size
      type(kvikio_selection), intent(in), optional :: layout
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_array_pappend
    end function
    function kvikio_array_refresh(array) bind(c)
      import
      type(c_ptr), value :: array
      integer(c_int32_t) :: kvikio_array_refresh
    end function
    function kvikio_array_update_attributes(array, attributes) bind(c)
      import
      type(c_ptr), value :: array
      character(kind=c_char), intent(in), optional :: attributes(*)
      integer(c_int32_t) :: kvikio_array_update_attributes
    end function
    function kvikio_group_update_attributes(path_or_url, name, attributes, options) bind(c)
      import
      character(kind=c_char), intent(in), optional :: path_or_url(*)
      character(kind=c_char), intent(in), optional :: name(*)
      character(kind=c_char), intent(in), optional :: attributes(*)
      type(kvikio_file_options), intent(in), optional :: options
      integer(c_int32_t) :: kvikio_group_update_attributes
    end function
    function kvikio_group_list(path_or_url, name, options, out) bind(c)
      import
      character(kind=c_char), intent(in), optional :: path_or_url(*)
      character(kind=c_char), intent(in), optional :: name(*)
      type(kvikio_file_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_group_list
    end function
    function kvikio_group_open_array(group, name, out) bind(c)
      import
      type(c_ptr), value :: group
      character(kind=c_char), intent(in), optional :: name(*)
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_group_open_array
    end function
    subroutine kvikio_group_free(group) bind(c)
      import
      type(c_ptr), value :: group
    end subroutine
    function kvikio_group_member_count(group, out) bind(c)
      import
      type(c_ptr), value :: group
      integer(c_size_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_group_member_count
    end function
    function kvikio_group_member(group, index, name, kind) bind(c)
      import
      type(c_ptr), value :: group
      integer(c_size_t), value :: index
      type(c_ptr), intent(inout), optional :: name
      integer(c_int32_t), intent(inout), optional :: kind
      integer(c_int32_t) :: kvikio_group_member
    end function
    function kvikio_group_attributes(group, out) bind(c)
      import
      type(c_ptr), value :: group
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_group_attributes
    end function
    function kvikio_group_create(path_or_url, name, format, attributes, options) bind(c)
      import
      character(kind=c_char), intent(in), optional :: path_or_url(*)
      character(kind=c_char), intent(in), optional :: name(*)
      integer(c_int32_t), value :: format
      character(kind=c_char), intent(in), optional :: attributes(*)
      type(kvikio_file_options), intent(in), optional :: options
      integer(c_int32_t) :: kvikio_group_create
    end function
    function kvikio_group_save(path_or_url, tensors, count, attributes, options) bind(c)
      import
      character(kind=c_char), intent(in), optional :: path_or_url(*)
      type(kvikio_tensor), intent(in), optional :: tensors(*)
      integer(c_size_t), value :: count
      character(kind=c_char), intent(in), optional :: attributes(*)
      type(kvikio_file_options), intent(in), optional :: options
      integer(c_int32_t) :: kvikio_group_save
    end function
    function kvikio_series_open(path, mode, options, out) bind(c)
      import
      character(kind=c_char), intent(in), optional :: path(*)
      character(kind=c_char), intent(in), optional :: mode(*)
      type(kvikio_series_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_series_open
    end function
    function kvikio_series_add_field(series, name, spec) bind(c)
      import
      type(c_ptr), value :: series
      character(kind=c_char), intent(in), optional :: name(*)
      type(kvikio_field_spec), intent(in), optional :: spec
      integer(c_int32_t) :: kvikio_series_add_field
    end function
    function kvikio_series_step_count(series, out) bind(c)
      import
      type(c_ptr), value :: series
      integer(c_int64_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_series_step_count
    end function
    function kvikio_series_time(series, step, out) bind(c)
      import
      type(c_ptr), value :: series
      integer(c_int64_t), value :: step
      real(c_double), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_series_time
    end function
    function kvikio_series_get(series, name, step, buffer, size, layout) bind(c)
      import
      type(c_ptr), value :: series
      character(kind=c_char), intent(in), optional :: name(*)
      integer(c_int64_t), value :: step
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: size
      type(kvikio_selection), intent(in), optional :: layout
      integer(c_int32_t) :: kvikio_series_get
    end function
    function kvikio_series_rewind(series, time) bind(c)
      import
      type(c_ptr), value :: series
      real(c_double), value :: time
      integer(c_int32_t) :: kvikio_series_rewind
    end function
    function kvikio_series_put(series, name, buffer, size, options) bind(c)
      import
      type(c_ptr), value :: series
      character(kind=c_char), intent(in), optional :: name(*)
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: size
      type(kvikio_io_options), intent(in), optional :: options
      integer(c_int32_t) :: kvikio_series_put
    end function
    function kvikio_series_start_put(series, name, buffer, size, layout, options, out) bind(c)
      import
      type(c_ptr), value :: series
      character(kind=c_char), intent(in), optional :: name(*)
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: size
      type(kvikio_selection), intent(in), optional :: layout
      type(kvikio_io_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_series_start_put
    end function
    function kvikio_series_end_step(series, time) bind(c)
      import
      type(c_ptr), value :: series
      real(c_double), value :: time
      integer(c_int32_t) :: kvikio_series_end_step
    end function
    function kvikio_series_sync(series) bind(c)
      import
      type(c_ptr), value :: series
      integer(c_int32_t) :: kvikio_series_sync
    end function
    function kvikio_series_close(series) bind(c)
      import
      type(c_ptr), value :: series
      integer(c_int32_t) :: kvikio_series_close
    end function
    subroutine kvikio_series_abort(series) bind(c)
      import
      type(c_ptr), value :: series
    end subroutine
    function kvikio_context_create(out) bind(c)
      import
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_context_create
    end function
    subroutine kvikio_context_free(context) bind(c)
      import
      type(c_ptr), value :: context
    end subroutine
    function kvikio_setting_name(index) bind(c)
      import
      integer(c_size_t), value :: index
      type(c_ptr) :: kvikio_setting_name
    end function
    function kvikio_context_set_text(context, name, value) bind(c)
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in), optional :: name(*)
      character(kind=c_char), intent(in), optional :: value(*)
      integer(c_int32_t) :: kvikio_context_set_text
    end function
    function kvikio_context_set_number(context, name, value) bind(c)
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in), optional :: name(*)
      integer(c_int64_t), value :: value
      integer(c_int32_t) :: kvikio_context_set_number
    end function
    function kvikio_context_get_text(context, name, buffer, capacity, length) bind(c)
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in), optional :: name(*)
      character(kind=c_char), intent(inout), optional :: buffer(*)
      integer(c_size_t), value :: capacity
      integer(c_size_t), intent(inout), optional :: length
      integer(c_int32_t) :: kvikio_context_get_text
    end function
    function kvikio_context_get_number(context, name, out) bind(c)
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in), optional :: name(*)
      integer(c_int64_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_context_get_number
    end function
    function kvikio_counter_name(index) bind(c)
      import
      integer(c_size_t), value :: index
      type(c_ptr) :: kvikio_counter_name
    end function
    function kvikio_context_get_counter(context, name, out) bind(c)
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in), optional :: name(*)
      integer(c_int64_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_context_get_counter
    end function
    function kvikio_context_trim(context) bind(c)
      import
      type(c_ptr), value :: context
      integer(c_int32_t) :: kvikio_context_trim
    end function
    function kvikio_context_reserve_snapshots(context, size) bind(c)
      import
      type(c_ptr), value :: context
      integer(c_size_t), value :: size
      integer(c_int32_t) :: kvikio_context_reserve_snapshots
    end function
    function kvikio_context_prepare_stream(context, stream) bind(c)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: stream
      integer(c_int32_t) :: kvikio_context_prepare_stream
    end function
    function kvikio_driver_version(out) bind(c)
      import
      integer(c_int32_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_driver_version
    end function
    function kvikio_device_count(out) bind(c)
      import
      integer(c_int32_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_device_count
    end function
    function kvikio_current_device(out) bind(c)
      import
      integer(c_int32_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_current_device
    end function
    function kvikio_device_select(device) bind(c)
      import
      integer(c_int32_t), value :: device
      integer(c_int32_t) :: kvikio_device_select
    end function
    function kvikio_local_rank(out) bind(c)
      import
      integer(c_int32_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_local_rank
    end function
    function kvikio_device_select_by_rank(device) bind(c)
      import
      integer(c_int32_t), intent(inout), optional :: device
      integer(c_int32_t) :: kvikio_device_select_by_rank
    end function
    function kvikio_device_get_properties(device, out) bind(c)
      import
      integer(c_int32_t), value :: device
      type(kvikio_device_properties), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_device_get_properties
    end function
    function kvikio_device_get_attribute(device, attribute, out) bind(c)
      import
      integer(c_int32_t), value :: device
      integer(c_int32_t), value :: attribute
      integer(c_int32_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_device_get_attribute
    end function
    function kvikio_device_available_bytes(device, out) bind(c)
      import
      integer(c_int32_t), value :: device
      integer(c_size_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_device_available_bytes
    end function
    function kvikio_device_synchronize(device) bind(c)
      import
      integer(c_int32_t), value :: device
      integer(c_int32_t) :: kvikio_device_synchronize
    end function
    function kvikio_device_handle(device, out) bind(c)
      import
      integer(c_int32_t), value :: device
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_device_handle
    end function
    function kvikio_memory_kind(pointer, out) bind(c)
      import
      type(c_ptr), value :: pointer
      integer(c_int32_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_memory_kind
    end function
    function kvikio_memory_get_info(pointer, out) bind(c)
      import
      type(c_ptr), value :: pointer
      type(kvikio_memory_info), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_memory_get_info
    end function
    function kvikio_memory_alloc(kind, device, size, options, out) bind(c)
      import
      integer(c_int32_t), value :: kind
      integer(c_int32_t), value :: device
      integer(c_size_t), value :: size
      type(kvikio_memory_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_memory_alloc
    end function
    function kvikio_memory_free(pointer, options) bind(c)
      import
      type(c_ptr), value :: pointer
      type(kvikio_memory_options), intent(in), optional :: options
      integer(c_int32_t) :: kvikio_memory_free
    end function
    function kvikio_memory_copy(to, from, size, options) bind(c)
      import
      type(c_ptr), value :: to
      type(c_ptr), value :: from
      integer(c_size_t), value :: size
      type(kvikio_memory_options), intent(in), optional :: options
      integer(c_int32_t) :: kvikio_memory_copy
    end function
    function kvikio_memory_fill(to, pattern, pattern_size, count, options) bind(c)
      import
      type(c_ptr), value :: to
      type(c_ptr), value :: pattern
      integer(c_size_t), value :: pattern_size
      integer(c_size_t), value :: count
      type(kvikio_memory_options), intent(in), optional :: options
      integer(c_int32_t) :: kvikio_memory_fill
    end function
    function kvikio_pool_create(kind, device, options, out) bind(c)
      import
      integer(c_int32_t), value :: kind
      integer(c_int32_t), value :: device
      type(kvikio_pool_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_pool_create
    end function
    function kvikio_pool_get_usage(pool, out) bind(c)
      import
      type(c_ptr), value :: pool
      type(kvikio_pool_usage), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_pool_get_usage
    end function
    function kvikio_pool_set_limit(pool, limit) bind(c)
      import
      type(c_ptr), value :: pool
      integer(c_size_t), value :: limit
      integer(c_int32_t) :: kvikio_pool_set_limit
    end function
    function kvikio_pool_trim(pool, keep) bind(c)
      import
      type(c_ptr), value :: pool
      integer(c_size_t), value :: keep
      integer(c_int32_t) :: kvikio_pool_trim
    end function
    function kvikio_pool_handle(pool, out) bind(c)
      import
      type(c_ptr), value :: pool
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_pool_handle
    end function
    subroutine kvikio_pool_free(pool) bind(c)
      import
      type(c_ptr), value :: pool
    end subroutine
    function kvikio_context_set_allocator(context, kind, allocator) bind(c)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), value :: kind
      type(kvikio_allocator), intent(in), optional :: allocator
      integer(c_int32_t) :: kvikio_context_set_allocator
    end function
    function kvikio_stream_create(device, options, out) bind(c)
      import
      integer(c_int32_t), value :: device
      type(kvikio_stream_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_stream_create
    end function
    function kvikio_stream_device(stream, out) bind(c)
      import
      type(c_ptr), value :: stream
      integer(c_int32_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_stream_device
    end function
    function kvikio_stream_query(stream) bind(c)
      import
      type(c_ptr), value :: stream
      integer(c_int32_t) :: kvikio_stream_query
    end function
    function kvikio_stream_synchronize(stream) bind(c)
      import
      type(c_ptr), value :: stream
      integer(c_int32_t) :: kvikio_stream_synchronize
    end function
    function kvikio_stream_notify(stream, callback, user) bind(c)
      import
      type(c_ptr), value :: stream
      type(c_funptr), value :: callback
      type(c_ptr), value :: user
      integer(c_int32_t) :: kvikio_stream_notify
    end function
    function kvikio_stream_free(stream) bind(c)
      import
      type(c_ptr), value :: stream
      integer(c_int32_t) :: kvikio_stream_free
    end function
    function kvikio_event_create(device, options, out) bind(c)
      import
      integer(c_int32_t), value :: device
      type(kvikio_event_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_event_create
    end function
    function kvikio_event_record(event, stream) bind(c)
      import
      type(c_ptr), value :: event
      type(c_ptr), value :: stream
      integer(c_int32_t) :: kvikio_event_record
    end function
    function kvikio_stream_wait_event(stream, event) bind(c)
      import
      type(c_ptr), value :: stream
      type(c_ptr), value :: event
      integer(c_int32_t) :: kvikio_stream_wait_event
    end function
    function kvikio_event_query(event) bind(c)
      import
      type(c_ptr), value :: event
      integer(c_int32_t) :: kvikio_event_query
    end function
    function kvikio_event_synchronize(event) bind(c)
      import
      type(c_ptr), value :: event
      integer(c_int32_t) :: kvikio_event_synchronize
    end function
    function kvikio_event_elapsed_seconds(start, end, out) bind(c)
      import
      type(c_ptr), value :: start
      type(c_ptr), value :: end
      real(c_double), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_event_elapsed_seconds
    end function
    function kvikio_event_free(event) bind(c)
      import
      type(c_ptr), value :: event
      integer(c_int32_t) :: kvikio_event_free
    end function
    function kvikio_kernel_create_elementwise(inputs, outputs, operation, options, out) bind(c)
      import
      character(kind=c_char), intent(in), optional :: inputs(*)
      character(kind=c_char), intent(in), optional :: outputs(*)
      character(kind=c_char), intent(in), optional :: operation(*)
      type(kvikio_kernel_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_kernel_create_elementwise
    end function
    function kvikio_kernel_create_reduction(inputs, outputs, map, reduce, post, identity, options, &
        out) bind(c)
      import
      character(kind=c_char), intent(in), optional :: inputs(*)
      character(kind=c_char), intent(in), optional :: outputs(*)
      character(kind=c_char), intent(in), optional :: map(*)
      character(kind=c_char), intent(in), optional :: reduce(*)
      character(kind=c_char), intent(in), optional :: post(*)
      character(kind=c_char), intent(in), optional :: identity(*)
      type(kvikio_kernel_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_kernel_create_reduction
    end function
    function kvikio_kernel_compile(kernel, context, architecture, arguments, count) bind(c)
      import
      type(c_ptr), value :: kernel
      type(c_ptr), value :: context
      character(kind=c_char), intent(in), optional :: architecture(*)
      type(kvikio_argument), intent(in), optional :: arguments(*)
      integer(c_size_t), value :: count
      integer(c_int32_t) :: kvikio_kernel_compile
    end function
    function kvikio_kernel_launch(kernel, arguments, count, options) bind(c)
      import
      type(c_ptr), value :: kernel
      type(kvikio_argument), intent(in), optional :: arguments(*)
      integer(c_size_t), value :: count
      type(kvikio_launch_options), intent(in), optional :: options
      integer(c_int32_t) :: kvikio_kernel_launch
    end function
    subroutine kvikio_kernel_free(kernel) bind(c)
      import
      type(c_ptr), value :: kernel
    end subroutine
    function kvikio_nvrtc_version(context, out) bind(c)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_nvrtc_version
    end function
    function kvikio_module_compile(source, options, out) bind(c)
      import
      character(kind=c_char), intent(in), optional :: source(*)
      type(kvikio_compile_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_module_compile
    end function
    function kvikio_module_load(image, size, device, out) bind(c)
      import
      type(c_ptr), value :: image
      integer(c_size_t), value :: size
      integer(c_int32_t), value :: device
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_module_load
    end function
    function kvikio_module_load_file(path, device, out) bind(c)
      import
      character(kind=c_char), intent(in), optional :: path(*)
      integer(c_int32_t), value :: device
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_module_load_file
    end function
    function kvikio_module_image(module, out, size) bind(c)
      import
      type(c_ptr), value :: module
      type(c_ptr), intent(inout), optional :: out
      integer(c_size_t), intent(inout), optional :: size
      integer(c_int32_t) :: kvikio_module_image
    end function
    function kvikio_module_log(module, out) bind(c)
      import
      type(c_ptr), value :: module
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_module_log
    end function
    function kvikio_module_symbol(module, instance, out) bind(c)
      import
      type(c_ptr), value :: module
      character(kind=c_char), intent(in), optional :: instance(*)
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_module_symbol
    end function
    function kvikio_module_global(module, name, device, out, size) bind(c)
      import
      type(c_ptr), value :: module
      character(kind=c_char), intent(in), optional :: name(*)
      integer(c_int32_t), value :: device
      type(c_ptr), intent(inout), optional :: out
      integer(c_size_t), intent(inout), optional :: size
      integer(c_int32_t) :: kvikio_module_global
    end function
    function kvikio_module_handle(module, device, out) bind(c)
      import
      type(c_ptr), value :: module
      integer(c_int32_t), value :: device
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_module_handle
    end function
    subroutine kvikio_module_free(module) bind(c)
      import
      type(c_ptr), value :: module
    end subroutine
    function kvikio_function_create(module, name, device, out) bind(c)
      import
      type(c_ptr), value :: module
      character(kind=c_char), intent(in), optional :: name(*)
      integer(c_int32_t), value :: device
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_function_create
    end function
    function kvikio_function_get_attribute(function, device, attribute, out) bind(c)
      import
      type(c_ptr), value :: function
      integer(c_int32_t), value :: device
      integer(c_int32_t), value :: attribute
      integer(c_int32_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_function_get_attribute
    end function
    function kvikio_function_handle(function, device, out) bind(c)
      import
      type(c_ptr), value :: function
      integer(c_int32_t), value :: device
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_function_handle
    end function
    function kvikio_function_launch(function, geometry, arguments, count, options) bind(c)
      import
      type(c_ptr), value :: function
      type(kvikio_geometry), intent(in), optional :: geometry
      type(kvikio_argument), intent(in), optional :: arguments(*)
      integer(c_size_t), value :: count
      type(kvikio_launch_options), intent(in), optional :: options
      integer(c_int32_t) :: kvikio_function_launch
    end function
    subroutine kvikio_function_free(function) bind(c)
      import
      type(c_ptr), value :: function
    end subroutine
    function kvikio_stream_begin_capture(stream) bind(c)
      import
      type(c_ptr), value :: stream
      integer(c_int32_t) :: kvikio_stream_begin_capture
    end function
    function kvikio_stream_end_capture(stream, out) bind(c)
      import
      type(c_ptr), value :: stream
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_stream_end_capture
    end function
    function kvikio_graph_handle(graph, out) bind(c)
      import
      type(c_ptr), value :: graph
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_graph_handle
    end function
    function kvikio_graph_instantiate(graph, executable) bind(c)
      import
      type(c_ptr), value :: graph
      type(c_ptr), intent(inout), optional :: executable
      integer(c_int32_t) :: kvikio_graph_instantiate
    end function
    function kvikio_graph_launch(graph, options) bind(c)
      import
      type(c_ptr), value :: graph
      type(kvikio_launch_options), intent(in), optional :: options
      integer(c_int32_t) :: kvikio_graph_launch
    end function
    subroutine kvikio_graph_free(graph) bind(c)
      import
      type(c_ptr), value :: graph
    end subroutine
    function kvikio_file_map(file, offset, size, options, address) bind(c)
      import
      type(c_ptr), value :: file
      integer(c_int64_t), value :: offset
      integer(c_size_t), value :: size
      type(kvikio_map_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: address
      integer(c_int32_t) :: kvikio_file_map
    end function
    function kvikio_page_cache_query(fd, offset, size, cached, total) bind(c)
      import
      integer(c_int32_t), value :: fd
      integer(c_int64_t), value :: offset
      integer(c_int64_t), value :: size
      integer(c_int64_t), intent(inout), optional :: cached
      integer(c_int64_t), intent(inout), optional :: total
      integer(c_int32_t) :: kvikio_page_cache_query
    end function
    function kvikio_page_cache_drop(fd, offset, size, flags) bind(c)
      import
      integer(c_int32_t), value :: fd
      integer(c_int64_t), value :: offset
      integer(c_int64_t), value :: size
      integer(c_int64_t), value :: flags
      integer(c_int32_t) :: kvikio_page_cache_drop
    end function
    function kvikio_page_cache_drop_all(flags) bind(c)
      import
      integer(c_int64_t), value :: flags
      integer(c_int32_t) :: kvikio_page_cache_drop_all
    end function
    function kvikio_path_get_block_device(path, out) bind(c)
      import
      character(kind=c_char), intent(in), optional :: path(*)
      type(kvikio_block_device), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_path_get_block_device
    end function
    function kvikio_process_get_summary(out) bind(c)
      import
      type(kvikio_summary), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_process_get_summary
    end function
    function kvikio_summary_since(summary, earlier, out) bind(c)
      import
      type(kvikio_summary), intent(in), optional :: summary
      type(kvikio_summary), intent(in), optional :: earlier
      type(kvikio_summary), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_summary_since
    end function
    function kvikio_summary_format(summary, flags, buffer, capacity, length) bind(c)
      import
      type(kvikio_summary), intent(in), optional :: summary
      integer(c_int64_t), value :: flags
      character(kind=c_char), intent(inout), optional :: buffer(*)
      integer(c_size_t), value :: capacity
      integer(c_size_t), intent(inout), optional :: length
      integer(c_int32_t) :: kvikio_summary_format
    end function
    function kvikio_monitor_create(options, out) bind(c)
      import
      type(kvikio_monitor_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_monitor_create
    end function
    function kvikio_monitor_get_summary(monitor, out) bind(c)
      import
      type(c_ptr), value :: monitor
      type(kvikio_summary), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_monitor_get_summary
    end function
    function kvikio_monitor_reset(monitor) bind(c)
      import
      type(c_ptr), value :: monitor
      integer(c_int32_t) :: kvikio_monitor_reset
    end function
    function kvikio_monitor_stop(monitor) bind(c)
      import
      type(c_ptr), value :: monitor
      integer(c_int32_t) :: kvikio_monitor_stop
    end function
    subroutine kvikio_monitor_free(monitor) bind(c)
      import
      type(c_ptr), value :: monitor
    end subroutine
    function kvikio_cufile_version(out) bind(c)
      import
      integer(c_int32_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_cufile_version
    end function
    function kvikio_cufile_open() bind(c)
      import
      integer(c_int32_t) :: kvikio_cufile_open
    end function
    function kvikio_cufile_check_gds() bind(c)
      import
      integer(c_int32_t) :: kvikio_cufile_check_gds
    end function
    function kvikio_file_cufile_handle(file, out) bind(c)
      import
      type(c_ptr), value :: file
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_file_cufile_handle
    end function
    function kvikio_cufile_property_name(index) bind(c)
      import
      integer(c_size_t), value :: index
      type(c_ptr) :: kvikio_cufile_property_name
    end function
    function kvikio_cufile_get_property(name, out) bind(c)
      import
      character(kind=c_char), intent(in), optional :: name(*)
      integer(c_int64_t), intent(inout), optional :: out
      integer(c_int32_t) :: kvikio_cufile_get_property
    end function
    function kvikio_cufile_set_property(name, value) bind(c)
      import
      character(kind=c_char), intent(in), optional :: name(*)
      integer(c_int64_t), value :: value
      integer(c_int32_t) :: kvikio_cufile_set_property
    end function
    function kvikio_cufile_register_buffer(context, buffer, size, flags) bind(c)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: size
      integer(c_int32_t), value :: flags
      integer(c_int32_t) :: kvikio_cufile_register_buffer
    end function
    function kvikio_cufile_deregister_buffer(buffer) bind(c)
      import
      type(c_ptr), value :: buffer
      integer(c_int32_t) :: kvikio_cufile_deregister_buffer
    end function
  end interface

end module
