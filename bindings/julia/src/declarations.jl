# The whole C API, which kvikio.h documents. Generated from it by `make bindings`.
# SPDX-License-Identifier: Apache-2.0

const KVIKIO_RS_VERSION = "1.1.0"
const KVIKIO_RS_VERSION_MAJOR = Int32(1)
const KVIKIO_RS_VERSION_MINOR = Int32(1)
const KVIKIO_RS_VERSION_PATCH = Int32(0)
const KVIKIO_RS_VERSION_NUMBER = Int32(1001000)
const KVIKIO_SOURCE_NONE = Int32(0)
const KVIKIO_SOURCE_ERRNO = Int32(1)
const KVIKIO_SOURCE_CUDA = Int32(2)
const KVIKIO_SOURCE_CUFILE = Int32(3)
const KVIKIO_SOURCE_NVRTC = Int32(4)
const KVIKIO_SOURCE_HTTP = Int32(5)
const KVIKIO_OK = Int32(0)
const KVIKIO_NOT_READY = Int32(1)
const KVIKIO_ERROR_INVALID_ARGUMENT = Int32(2)
const KVIKIO_ERROR_NOT_FOUND = Int32(3)
const KVIKIO_ERROR_PERMISSION = Int32(4)
const KVIKIO_ERROR_EXISTS = Int32(5)
const KVIKIO_ERROR_NO_SPACE = Int32(6)
const KVIKIO_ERROR_IO = Int32(7)
const KVIKIO_ERROR_OUT_OF_MEMORY = Int32(8)
const KVIKIO_ERROR_CUDA = Int32(9)
const KVIKIO_ERROR_CUFILE = Int32(10)
const KVIKIO_ERROR_UNAVAILABLE = Int32(11)
const KVIKIO_ERROR_CANCELLED = Int32(12)
const KVIKIO_ERROR_INTERNAL = Int32(13)
const KVIKIO_ERROR_COMPILE = Int32(14)
const KVIKIO_ERROR_CALLBACK = Int32(15)
const KVIKIO_ERROR_DAMAGED = Int32(16)
const KVIKIO_COMPAT_OFF = Int32(1)
const KVIKIO_COMPAT_ON = Int32(2)
const KVIKIO_COMPAT_AUTO = Int32(3)
const KVIKIO_OPEN_NO_TRUNCATE = UInt64(1)
const KVIKIO_OPEN_ATOMIC = UInt64(2)
const KVIKIO_OPEN_SPARSE = UInt64(4)
const KVIKIO_ROUTE_BOUNCE = Int32(1)
const KVIKIO_ROUTE_CUFILE = Int32(2)
const KVIKIO_ENDPOINT_LOCAL = UInt32(1)
const KVIKIO_ENDPOINT_HTTP = UInt32(2)
const KVIKIO_ENDPOINT_S3 = UInt32(4)
const KVIKIO_ENDPOINT_S3_PUBLIC = UInt32(8)
const KVIKIO_ENDPOINT_S3_PRESIGNED = UInt32(16)
const KVIKIO_ENDPOINT_WEBHDFS = UInt32(32)
const KVIKIO_ENDPOINT_GCS = UInt32(64)
const KVIKIO_ENDPOINT_AZURE = UInt32(128)
const KVIKIO_IO_UNORDERED = UInt64(65536)
const KVIKIO_IO_ON_STREAM = UInt64(131072)
const KVIKIO_IO_SNAPSHOT = UInt64(262144)
const KVIKIO_MAX_STRIDED_RANK = Csize_t(8)
const KVIKIO_MAX_BATCH_ITEMS = Csize_t(33554432)
const KVIKIO_FOREVER = Int64(-1)
const KVIKIO_TYPE_BOOL = Int32(1)
const KVIKIO_TYPE_INT8 = Int32(2)
const KVIKIO_TYPE_INT16 = Int32(3)
const KVIKIO_TYPE_INT32 = Int32(4)
const KVIKIO_TYPE_INT64 = Int32(5)
const KVIKIO_TYPE_UINT8 = Int32(6)
const KVIKIO_TYPE_UINT16 = Int32(7)
const KVIKIO_TYPE_UINT32 = Int32(8)
const KVIKIO_TYPE_UINT64 = Int32(9)
const KVIKIO_TYPE_FLOAT16 = Int32(10)
const KVIKIO_TYPE_BFLOAT16 = Int32(11)
const KVIKIO_TYPE_FLOAT32 = Int32(12)
const KVIKIO_TYPE_FLOAT64 = Int32(13)
const KVIKIO_TYPE_COMPLEX64 = Int32(14)
const KVIKIO_TYPE_COMPLEX128 = Int32(15)
const KVIKIO_TYPE_FLOAT8_E4M3FN = Int32(16)
const KVIKIO_TYPE_FLOAT8_E4M3FNUZ = Int32(17)
const KVIKIO_TYPE_FLOAT8_E5M2 = Int32(18)
const KVIKIO_TYPE_FLOAT8_E5M2FNUZ = Int32(19)
const KVIKIO_TYPE_FLOAT8_E8M0FNU = Int32(20)
const KVIKIO_TYPE_FLOAT8_E4M3 = Int32(21)
const KVIKIO_TYPE_FLOAT8_E3M4 = Int32(22)
const KVIKIO_TYPE_FLOAT8_E4M3B11FNUZ = Int32(23)
const KVIKIO_TYPE_OPAQUE = Int32(64)
const KVIKIO_MAX_ARRAY_RANK = Csize_t(32)
const KVIKIO_FORMAT_ZARR = Int32(1)
const KVIKIO_FORMAT_ZARR_V2 = Int32(2)
const KVIKIO_FORMAT_HDF5 = Int32(3)
const KVIKIO_FORMAT_NETCDF4 = Int32(4)
const KVIKIO_FORMAT_NETCDF_CLASSIC = Int32(5)
const KVIKIO_FORMAT_NPY = Int32(6)
const KVIKIO_FORMAT_SAFETENSORS = Int32(7)
const KVIKIO_ARRAY_IMMUTABLE = UInt64(1)
const KVIKIO_SELECT_UNPACK = UInt64(256)
const KVIKIO_SELECT_KEEP_BYTE_ORDER = UInt64(512)
const KVIKIO_SELECT_SATURATE = UInt64(1024)
const KVIKIO_SELECT_POINTS = UInt64(2048)
const KVIKIO_CREATE_REPLACE = UInt64(4096)
const KVIKIO_CREATE_SHUFFLE = UInt64(8192)
const KVIKIO_CREATE_CHECKSUM = UInt64(16384)
const KVIKIO_COMPRESSION_GZIP = Int32(1)
const KVIKIO_COMPRESSION_ZSTD = Int32(2)
const KVIKIO_COMPRESSION_BLOSC = Int32(3)
const KVIKIO_MEMBER_ARRAY = Int32(1)
const KVIKIO_MEMBER_GROUP = Int32(2)
const KVIKIO_DEVICE_CURRENT = Int32(-1)
const KVIKIO_MEMORY_PAGEABLE = Int32(1)
const KVIKIO_MEMORY_PINNED = Int32(2)
const KVIKIO_MEMORY_DEVICE = Int32(3)
const KVIKIO_MEMORY_MANAGED = Int32(4)
const KVIKIO_MEMORY_ON_STREAM = UInt64(131072)
const KVIKIO_STREAM_NON_BLOCKING = UInt64(1048576)
const KVIKIO_EVENT_NO_TIMING = UInt64(2097152)
const KVIKIO_EVENT_BLOCKING_SYNC = UInt64(4194304)
const KVIKIO_ARGUMENT_VALUE = Int32(101)
const KVIKIO_ARGUMENT_ARRAY = Int32(102)
const KVIKIO_COMPILE_NO_CACHE = UInt64(16777216)
const KVIKIO_FUNCTION_MAX_THREADS_PER_BLOCK = Int32(0)
const KVIKIO_FUNCTION_SHARED_BYTES = Int32(1)
const KVIKIO_FUNCTION_CONSTANT_BYTES = Int32(2)
const KVIKIO_FUNCTION_LOCAL_BYTES = Int32(3)
const KVIKIO_FUNCTION_REGISTERS = Int32(4)
const KVIKIO_FUNCTION_PTX_VERSION = Int32(5)
const KVIKIO_FUNCTION_BINARY_VERSION = Int32(6)
const KVIKIO_MAP_POPULATE = UInt64(33554432)
const KVIKIO_MAP_REGISTER = UInt64(67108864)
const KVIKIO_DROP_SYNC_FIRST = UInt64(1)
const KVIKIO_DROP_INODES = UInt64(2)
const KVIKIO_REPORT_JSON = UInt64(1)
const KVIKIO_REPORT_ALL_ROWS = UInt64(2)
const KVIKIO_REPORT_REMOTE_ONLY = UInt64(4)
const KVIKIO_BACKEND_POSIX = Int32(0)
const KVIKIO_BACKEND_CUFILE = Int32(1)
const KVIKIO_BACKEND_MMAP = Int32(2)
const KVIKIO_BACKEND_HTTP = Int32(3)
const KVIKIO_BACKEND_WEBHDFS = Int32(4)

abstract type kvikio_array end
abstract type kvikio_context end
abstract type kvikio_file end
abstract type kvikio_function end
abstract type kvikio_future end
abstract type kvikio_graph end
abstract type kvikio_group end
abstract type kvikio_kernel end
abstract type kvikio_module end
abstract type kvikio_monitor end
abstract type kvikio_pool end
abstract type kvikio_series end

Base.@kwdef struct kvikio_credentials
    struct_size::Csize_t = sizeof(kvikio_credentials)
    key_id::Cstring = C_NULL
    secret::Cstring = C_NULL
    token::Cstring = C_NULL
    lifetime_seconds::UInt64 = 0
end

Base.@kwdef struct kvikio_remote_options
    struct_size::Csize_t = sizeof(kvikio_remote_options)
    endpoint::UInt32 = 0
    allowed_endpoints::UInt32 = 0
    size::UInt64 = 0
    region::Cstring = C_NULL
    server::Cstring = C_NULL
    user_name::Cstring = C_NULL
    credentials::Ptr{kvikio_credentials} = C_NULL
    refresh::Ptr{Cvoid} = C_NULL
    user::Ptr{Cvoid} = C_NULL
end

Base.@kwdef struct kvikio_file_options
    struct_size::Csize_t = sizeof(kvikio_file_options)
    flags::UInt64 = 0
    context::Ptr{kvikio_context} = C_NULL
    compat_mode::Int32 = 0
    permissions::UInt32 = 0
    remote::Ptr{kvikio_remote_options} = C_NULL
end

Base.@kwdef struct kvikio_io_options
    struct_size::Csize_t = sizeof(kvikio_io_options)
    flags::UInt64 = 0
    task_size::Csize_t = 0
    stream::Ptr{Cvoid} = C_NULL
    gds_threshold::Csize_t = 0
end

Base.@kwdef struct kvikio_dimension
    count::UInt64 = 0
    memory_stride::Int64 = 0
    file_stride::Int64 = 0
end

Base.@kwdef struct kvikio_range
    file::Ptr{kvikio_file} = C_NULL
    buffer::Ptr{Cvoid} = C_NULL
    size::UInt64 = 0
    offset::UInt64 = 0
end

Base.@kwdef struct kvikio_path_range
    path::Cstring = C_NULL
    buffer::Ptr{Cvoid} = C_NULL
    size::UInt64 = 0
    offset::UInt64 = 0
end

Base.@kwdef struct kvikio_indirect_range
    size::Ptr{Csize_t} = C_NULL
    offset::Ptr{Int64} = C_NULL
    buffer_offset::Ptr{Int64} = C_NULL
    result::Ptr{Int64} = C_NULL
end

Base.@kwdef struct kvikio_array_info
    struct_size::Csize_t = sizeof(kvikio_array_info)
    format::Int32 = 0
    element_type::Int32 = 0
    element_size::Csize_t = 0
    rank::Csize_t = 0
    shape::NTuple{32,UInt64} = ntuple(_ -> 0, Val(32))
    chunk_shape::NTuple{32,UInt64} = ntuple(_ -> 0, Val(32))
    shard_shape::NTuple{32,UInt64} = ntuple(_ -> 0, Val(32))
    fill_value::NTuple{16,UInt8} = ntuple(_ -> 0, Val(16))
    is_big_endian::Int32 = 0
    reserved::Int32 = 0
    flags::UInt64 = 0
end

Base.@kwdef struct kvikio_selection
    struct_size::Csize_t = sizeof(kvikio_selection)
    flags::UInt64 = 0
    rank::Csize_t = 0
    start::Ptr{UInt64} = C_NULL
    count::Ptr{UInt64} = C_NULL
    step::Ptr{Int64} = C_NULL
    memory_stride::Ptr{Int64} = C_NULL
    element_type::Int32 = 0
    reserved::Int32 = 0
    indices::Ptr{Ptr{UInt64}} = C_NULL
end

Base.@kwdef struct kvikio_array_item
    array::Ptr{kvikio_array} = C_NULL
    buffer::Ptr{Cvoid} = C_NULL
    size::Csize_t = 0
    selection::Ptr{kvikio_selection} = C_NULL
end

Base.@kwdef struct kvikio_array_spec
    struct_size::Csize_t = sizeof(kvikio_array_spec)
    flags::UInt64 = 0
    format::Int32 = 0
    element_type::Int32 = 0
    rank::Csize_t = 0
    shape::Ptr{UInt64} = C_NULL
    chunk_shape::Ptr{UInt64} = C_NULL
    shard_shape::Ptr{UInt64} = C_NULL
    compression::Int32 = 0
    level::Int32 = 0
    fill_value::Ptr{Cvoid} = C_NULL
    dimension_names::Ptr{Cstring} = C_NULL
    attributes::Cstring = C_NULL
    type_description::Cstring = C_NULL
    unlimited_dimensions::UInt64 = 0
end

Base.@kwdef struct kvikio_tile
    path::Cstring = C_NULL
    name::Cstring = C_NULL
    start::Ptr{UInt64} = C_NULL
end

Base.@kwdef struct kvikio_tensor
    name::Cstring = C_NULL
    buffer::Ptr{Cvoid} = C_NULL
    rank::Csize_t = 0
    shape::Ptr{UInt64} = C_NULL
    element_type::Int32 = 0
    reserved::Int32 = 0
end

Base.@kwdef struct kvikio_series_options
    struct_size::Csize_t = sizeof(kvikio_series_options)
    context::Ptr{kvikio_context} = C_NULL
    process_rank::Int32 = 0
    process_count::Int32 = 0
    keep_last::UInt64 = 0
    timeout_ns::Int64 = 0
    attributes::Cstring = C_NULL
    time_attributes::Cstring = C_NULL
end

Base.@kwdef struct kvikio_field_spec
    struct_size::Csize_t = sizeof(kvikio_field_spec)
    element_type::Int32 = 0
    reserved::Int32 = 0
    rank::Csize_t = 0
    shape::Ptr{UInt64} = C_NULL
    start::Ptr{UInt64} = C_NULL
    count::Ptr{UInt64} = C_NULL
    halo::Ptr{UInt64} = C_NULL
    buffer_shape::Ptr{UInt64} = C_NULL
    dimension_names::Ptr{Cstring} = C_NULL
    attributes::Cstring = C_NULL
    chunk_shape::Ptr{UInt64} = C_NULL
    compression::Int32 = 0
    level::Int32 = 0
    flags::UInt64 = 0
end

Base.@kwdef struct kvikio_device_properties
    struct_size::Csize_t = sizeof(kvikio_device_properties)
    name::NTuple{256,UInt8} = ntuple(_ -> 0, Val(256))
    uuid::NTuple{16,UInt8} = ntuple(_ -> 0, Val(16))
    total_memory::Csize_t = 0
    capability::Int32 = 0
    multiprocessors::Int32 = 0
    warp_size::Int32 = 0
    max_threads_per_block::Int32 = 0
    max_threads_per_multiprocessor::Int32 = 0
    max_shared_bytes_per_block::Int32 = 0
end

Base.@kwdef struct kvikio_memory_info
    struct_size::Csize_t = sizeof(kvikio_memory_info)
    kind::Int32 = 0
    device::Int32 = 0
    cuda_context::Ptr{Cvoid} = C_NULL
    base::Ptr{Cvoid} = C_NULL
    size::Csize_t = 0
end

Base.@kwdef struct kvikio_memory_options
    struct_size::Csize_t = sizeof(kvikio_memory_options)
    flags::UInt64 = 0
    context::Ptr{kvikio_context} = C_NULL
    stream::Ptr{Cvoid} = C_NULL
    pool::Ptr{kvikio_pool} = C_NULL
end

Base.@kwdef struct kvikio_pool_options
    struct_size::Csize_t = sizeof(kvikio_pool_options)
    limit::Csize_t = 0
end

Base.@kwdef struct kvikio_pool_usage
    struct_size::Csize_t = sizeof(kvikio_pool_usage)
    used::Csize_t = 0
    total::Csize_t = 0
    limit::Csize_t = 0
end

Base.@kwdef struct kvikio_allocator
    struct_size::Csize_t = sizeof(kvikio_allocator)
    user::Ptr{Cvoid} = C_NULL
    alloc::Ptr{Cvoid} = C_NULL
    release::Ptr{Cvoid} = C_NULL
end

Base.@kwdef struct kvikio_stream_options
    struct_size::Csize_t = sizeof(kvikio_stream_options)
    flags::UInt64 = 0
    priority::Int64 = 0
end

Base.@kwdef struct kvikio_event_options
    struct_size::Csize_t = sizeof(kvikio_event_options)
    flags::UInt64 = 0
end

Base.@kwdef struct kvikio_argument
    kind::Int32 = 0
    element_type::Int32 = 0
    data::Ptr{Cvoid} = C_NULL
    count::Csize_t = 0
end

Base.@kwdef struct kvikio_launch_options
    struct_size::Csize_t = sizeof(kvikio_launch_options)
    flags::UInt64 = 0
    context::Ptr{kvikio_context} = C_NULL
    stream::Ptr{Cvoid} = C_NULL
end

Base.@kwdef struct kvikio_kernel_options
    struct_size::Csize_t = sizeof(kvikio_kernel_options)
    name::Cstring = C_NULL
    preamble::Cstring = C_NULL
    accumulator::Cstring = C_NULL
    compiler_arguments::Ptr{Cstring} = C_NULL
    compiler_argument_count::Csize_t = 0
    host_function::Ptr{Cvoid} = C_NULL
    user::Ptr{Cvoid} = C_NULL
end

Base.@kwdef struct kvikio_compile_header
    name::Cstring = C_NULL
    text::Cstring = C_NULL
end

Base.@kwdef struct kvikio_compile_options
    struct_size::Csize_t = sizeof(kvikio_compile_options)
    flags::UInt64 = 0
    context::Ptr{kvikio_context} = C_NULL
    architecture::Cstring = C_NULL
    file_name::Cstring = C_NULL
    arguments::Ptr{Cstring} = C_NULL
    argument_count::Csize_t = 0
    instances::Ptr{Cstring} = C_NULL
    instance_count::Csize_t = 0
    headers::Ptr{kvikio_compile_header} = C_NULL
    header_count::Csize_t = 0
end

Base.@kwdef struct kvikio_geometry
    grid::NTuple{3,UInt32} = ntuple(_ -> 0, Val(3))
    block::NTuple{3,UInt32} = ntuple(_ -> 0, Val(3))
    shared_bytes::Csize_t = 0
end

Base.@kwdef struct kvikio_map_options
    struct_size::Csize_t = sizeof(kvikio_map_options)
    flags::UInt64 = 0
end

Base.@kwdef struct kvikio_block_device
    struct_size::Csize_t = sizeof(kvikio_block_device)
    name::NTuple{64,UInt8} = ntuple(_ -> 0, Val(64))
    id::UInt64 = 0
    major_number::UInt32 = 0
    minor_number::UInt32 = 0
end

Base.@kwdef struct kvikio_totals
    requests::UInt64 = 0
    reads::UInt64 = 0
    writes::UInt64 = 0
    bytes_requested::UInt64 = 0
    bytes::UInt64 = 0
    bytes_read::UInt64 = 0
    bytes_written::UInt64 = 0
    failures::UInt64 = 0
    duration_ns::UInt64 = 0
    busy_ns::UInt64 = 0
end

Base.@kwdef struct kvikio_backend_totals
    requests::UInt64 = 0
    bytes::UInt64 = 0
    duration_ns::UInt64 = 0
    failures::UInt64 = 0
end

Base.@kwdef struct kvikio_remote_totals
    size_probes::UInt64 = 0
    size_probe_ns::UInt64 = 0
    connections::UInt64 = 0
    dns_ns::UInt64 = 0
    tcp_ns::UInt64 = 0
    tls_ns::UInt64 = 0
    retries::UInt64 = 0
    backoff_ns::UInt64 = 0
end

Base.@kwdef struct kvikio_summary
    struct_size::Csize_t = sizeof(kvikio_summary)
    start_ns::Int64 = 0
    end_ns::Int64 = 0
    anchor_ns::Int64 = 0
    anchor_unix_ns::Int64 = 0
    all::kvikio_totals = kvikio_totals()
    backends::NTuple{8,kvikio_backend_totals} = ntuple(_ -> kvikio_backend_totals(), Val(8))
    remote::kvikio_remote_totals = kvikio_remote_totals()
end

Base.@kwdef struct kvikio_observation
    struct_size::Csize_t = sizeof(kvikio_observation)
    id::UInt64 = 0
    path::Cstring = C_NULL
    offset::UInt64 = 0
    size::Csize_t = 0
    done::Csize_t = 0
    start_ns::Int64 = 0
    end_ns::Int64 = 0
    status::Int32 = 0
    backend::Int32 = 0
    is_write::Int32 = 0
    is_on_device::Int32 = 0
end

Base.@kwdef struct kvikio_monitor_options
    struct_size::Csize_t = sizeof(kvikio_monitor_options)
    on_start::Ptr{Cvoid} = C_NULL
    on_finish::Ptr{Cvoid} = C_NULL
    user::Ptr{Cvoid} = C_NULL
end

@bind kvikio_last_error()::Cstring
@bind kvikio_last_error_code()::Int32
@bind kvikio_last_error_source()::Int32
@bind kvikio_status_name(status::Int32)::Cstring
@bind kvikio_version()::Cstring
@bind kvikio_version_number()::UInt32
@bind kvikio_file_open(path_or_url::Cstring, mode::Cstring, options::Ptr{kvikio_file_options}, out::Ptr{Ptr{kvikio_file}})::Int32
@bind kvikio_file_open_fd(fd::Int32, options::Ptr{kvikio_file_options}, out::Ptr{Ptr{kvikio_file}})::Int32
@bind kvikio_file_close(file::Ptr{kvikio_file})::Int32
@bind kvikio_file_size(file::Ptr{kvikio_file}, out::Ptr{UInt64})::Int32
@bind kvikio_file_fd(file::Ptr{kvikio_file}, out::Ptr{Int32})::Int32
@bind kvikio_file_direct_fd(file::Ptr{kvikio_file}, out::Ptr{Int32})::Int32
@bind kvikio_file_route(file::Ptr{kvikio_file}, out::Ptr{Int32}, reason::Ptr{Cstring})::Int32
@bind kvikio_file_truncate(file::Ptr{kvikio_file}, size::UInt64)::Int32
@bind kvikio_file_preallocate(file::Ptr{kvikio_file}, size::UInt64)::Int32
@bind kvikio_file_sync(file::Ptr{kvikio_file})::Int32
@bind kvikio_file_start_sync(file::Ptr{kvikio_file}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_file_publish(file::Ptr{kvikio_file})::Int32
@bind kvikio_file_start_publish(file::Ptr{kvikio_file}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_path_publish(temporary::Cstring, path::Cstring)::Int32
@bind kvikio_path_endpoint(path_or_url::Cstring, options::Ptr{kvikio_remote_options}, out::Ptr{UInt32})::Int32
@bind kvikio_file_endpoint(file::Ptr{kvikio_file}, out::Ptr{UInt32})::Int32
@bind kvikio_file_read(file::Ptr{kvikio_file}, buffer::Ptr{Cvoid}, size::Csize_t, offset::UInt64, done::Ptr{Csize_t})::Int32
@bind kvikio_file_write(file::Ptr{kvikio_file}, buffer::Ptr{Cvoid}, size::Csize_t, offset::UInt64, done::Ptr{Csize_t})::Int32
@bind kvikio_file_pread(file::Ptr{kvikio_file}, buffer::Ptr{Cvoid}, size::Csize_t, offset::UInt64, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_file_pwrite(file::Ptr{kvikio_file}, buffer::Ptr{Cvoid}, size::Csize_t, offset::UInt64, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_file_pread_strided(file::Ptr{kvikio_file}, buffer::Ptr{Cvoid}, element_size::Csize_t, offset::UInt64, dimensions::Ptr{kvikio_dimension}, rank::Csize_t, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_file_pwrite_strided(file::Ptr{kvikio_file}, buffer::Ptr{Cvoid}, element_size::Csize_t, offset::UInt64, dimensions::Ptr{kvikio_dimension}, rank::Csize_t, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_read_batch(ranges::Ptr{kvikio_range}, count::Csize_t, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_write_batch(ranges::Ptr{kvikio_range}, count::Csize_t, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_read_path_batch(ranges::Ptr{kvikio_path_range}, count::Csize_t, file_options::Ptr{kvikio_file_options}, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_write_path_batch(ranges::Ptr{kvikio_path_range}, count::Csize_t, mode::Cstring, file_options::Ptr{kvikio_file_options}, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_future_item(future::Ptr{kvikio_future}, index::Csize_t, done::Ptr{Csize_t})::Int32
@bind kvikio_future_collect_items(future::Ptr{kvikio_future}, timeout_ns::Int64, indices::Ptr{Csize_t}, capacity::Csize_t, out::Ptr{Csize_t})::Int32
@bind kvikio_file_pread_indirect(file::Ptr{kvikio_file}, buffer::Ptr{Cvoid}, range::Ptr{kvikio_indirect_range}, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_file_pwrite_indirect(file::Ptr{kvikio_file}, buffer::Ptr{Cvoid}, range::Ptr{kvikio_indirect_range}, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_future_wait(future::Ptr{kvikio_future}, done::Ptr{Csize_t})::Int32
@bind kvikio_future_wait_for(future::Ptr{kvikio_future}, timeout_ns::Int64, done::Ptr{Csize_t})::Int32
@bind kvikio_future_poll(future::Ptr{kvikio_future}, done::Ptr{Csize_t})::Int32
@bind kvikio_future_wait_any(futures::Ptr{Ptr{kvikio_future}}, count::Csize_t, timeout_ns::Int64, out::Ptr{Csize_t})::Int32
@bind kvikio_future_progress(future::Ptr{kvikio_future}, out::Ptr{Csize_t})::Int32
@bind kvikio_future_cancel(future::Ptr{kvikio_future})::Int32
@bind kvikio_future_notify(future::Ptr{kvikio_future}, callback::Ptr{Cvoid}, user::Ptr{Cvoid})::Int32
@bind kvikio_future_free(future::Ptr{kvikio_future})::Cvoid
@bind kvikio_future_detach(future::Ptr{kvikio_future})::Cvoid
@bind kvikio_array_open(path_or_url::Cstring, name::Cstring, mode::Cstring, options::Ptr{kvikio_file_options}, out::Ptr{Ptr{kvikio_array}})::Int32
@bind kvikio_array_close(array::Ptr{kvikio_array})::Int32
@bind kvikio_array_sync(array::Ptr{kvikio_array})::Int32
@bind kvikio_array_start_sync(array::Ptr{kvikio_array}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_array_get_info(array::Ptr{kvikio_array}, out::Ptr{kvikio_array_info})::Int32
@bind kvikio_array_dimension_name(array::Ptr{kvikio_array}, dimension::Csize_t, out::Ptr{Cstring})::Int32
@bind kvikio_array_attributes(array::Ptr{kvikio_array}, out::Ptr{Cstring})::Int32
@bind kvikio_array_type_description(array::Ptr{kvikio_array}, out::Ptr{Cstring})::Int32
@bind kvikio_array_fill_value(array::Ptr{kvikio_array}, out::Ptr{Ptr{Cvoid}})::Int32
@bind kvikio_array_block_count(array::Ptr{kvikio_array}, block_shape::Ptr{UInt64}, out::Ptr{UInt64})::Int32
@bind kvikio_array_block(array::Ptr{kvikio_array}, block_shape::Ptr{UInt64}, index::UInt64, start::Ptr{UInt64}, count::Ptr{UInt64})::Int32
@bind kvikio_array_read(array::Ptr{kvikio_array}, buffer::Ptr{Cvoid}, size::Csize_t, selection::Ptr{kvikio_selection})::Int32
@bind kvikio_array_write(array::Ptr{kvikio_array}, buffer::Ptr{Cvoid}, size::Csize_t, selection::Ptr{kvikio_selection})::Int32
@bind kvikio_array_pread(array::Ptr{kvikio_array}, buffer::Ptr{Cvoid}, size::Csize_t, selection::Ptr{kvikio_selection}, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_array_pwrite(array::Ptr{kvikio_array}, buffer::Ptr{Cvoid}, size::Csize_t, selection::Ptr{kvikio_selection}, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_array_pread_many(items::Ptr{kvikio_array_item}, count::Csize_t, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_array_pwrite_many(items::Ptr{kvikio_array_item}, count::Csize_t, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_array_create(path_or_url::Cstring, name::Cstring, spec::Ptr{kvikio_array_spec}, options::Ptr{kvikio_file_options}, out::Ptr{Ptr{kvikio_array}})::Int32
@bind kvikio_array_join(path::Cstring, name::Cstring, spec::Ptr{kvikio_array_spec}, tiles::Ptr{kvikio_tile}, count::Csize_t, options::Ptr{kvikio_file_options})::Int32
@bind kvikio_array_resize(array::Ptr{kvikio_array}, shape::Ptr{UInt64}, rank::Csize_t)::Int32
@bind kvikio_array_append(array::Ptr{kvikio_array}, dimension::Csize_t, count::UInt64, buffer::Ptr{Cvoid}, size::Csize_t, layout::Ptr{kvikio_selection})::Int32
@bind kvikio_array_pappend(array::Ptr{kvikio_array}, dimension::Csize_t, count::UInt64, buffer::Ptr{Cvoid}, size::Csize_t, layout::Ptr{kvikio_selection}, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_array_refresh(array::Ptr{kvikio_array})::Int32
@bind kvikio_array_update_attributes(array::Ptr{kvikio_array}, attributes::Cstring)::Int32
@bind kvikio_group_update_attributes(path_or_url::Cstring, name::Cstring, attributes::Cstring, options::Ptr{kvikio_file_options})::Int32
@bind kvikio_group_list(path_or_url::Cstring, name::Cstring, options::Ptr{kvikio_file_options}, out::Ptr{Ptr{kvikio_group}})::Int32
@bind kvikio_group_open_array(group::Ptr{kvikio_group}, name::Cstring, out::Ptr{Ptr{kvikio_array}})::Int32
@bind kvikio_group_free(group::Ptr{kvikio_group})::Cvoid
@bind kvikio_group_member_count(group::Ptr{kvikio_group}, out::Ptr{Csize_t})::Int32
@bind kvikio_group_member(group::Ptr{kvikio_group}, index::Csize_t, name::Ptr{Cstring}, kind::Ptr{Int32})::Int32
@bind kvikio_group_attributes(group::Ptr{kvikio_group}, out::Ptr{Cstring})::Int32
@bind kvikio_group_create(path_or_url::Cstring, name::Cstring, format::Int32, attributes::Cstring, options::Ptr{kvikio_file_options})::Int32
@bind kvikio_group_save(path_or_url::Cstring, tensors::Ptr{kvikio_tensor}, count::Csize_t, attributes::Cstring, options::Ptr{kvikio_file_options})::Int32
@bind kvikio_series_open(path::Cstring, mode::Cstring, options::Ptr{kvikio_series_options}, out::Ptr{Ptr{kvikio_series}})::Int32
@bind kvikio_series_add_field(series::Ptr{kvikio_series}, name::Cstring, spec::Ptr{kvikio_field_spec})::Int32
@bind kvikio_series_step_count(series::Ptr{kvikio_series}, out::Ptr{UInt64})::Int32
@bind kvikio_series_time(series::Ptr{kvikio_series}, step::Int64, out::Ptr{Float64})::Int32
@bind kvikio_series_get(series::Ptr{kvikio_series}, name::Cstring, step::Int64, buffer::Ptr{Cvoid}, size::Csize_t, layout::Ptr{kvikio_selection})::Int32
@bind kvikio_series_rewind(series::Ptr{kvikio_series}, time::Float64)::Int32
@bind kvikio_series_put(series::Ptr{kvikio_series}, name::Cstring, buffer::Ptr{Cvoid}, size::Csize_t, options::Ptr{kvikio_io_options})::Int32
@bind kvikio_series_start_put(series::Ptr{kvikio_series}, name::Cstring, buffer::Ptr{Cvoid}, size::Csize_t, layout::Ptr{kvikio_selection}, options::Ptr{kvikio_io_options}, out::Ptr{Ptr{kvikio_future}})::Int32
@bind kvikio_series_end_step(series::Ptr{kvikio_series}, time::Float64)::Int32
@bind kvikio_series_sync(series::Ptr{kvikio_series})::Int32
@bind kvikio_series_close(series::Ptr{kvikio_series})::Int32
@bind kvikio_series_abort(series::Ptr{kvikio_series})::Cvoid
@bind kvikio_context_create(out::Ptr{Ptr{kvikio_context}})::Int32
@bind kvikio_context_free(context::Ptr{kvikio_context})::Cvoid
@bind kvikio_setting_name(index::Csize_t)::Cstring
@bind kvikio_context_set_text(context::Ptr{kvikio_context}, name::Cstring, value::Cstring)::Int32
@bind kvikio_context_set_number(context::Ptr{kvikio_context}, name::Cstring, value::UInt64)::Int32
@bind kvikio_context_get_text(context::Ptr{kvikio_context}, name::Cstring, buffer::Ptr{UInt8}, capacity::Csize_t, length::Ptr{Csize_t})::Int32
@bind kvikio_context_get_number(context::Ptr{kvikio_context}, name::Cstring, out::Ptr{UInt64})::Int32
@bind kvikio_counter_name(index::Csize_t)::Cstring
@bind kvikio_context_get_counter(context::Ptr{kvikio_context}, name::Cstring, out::Ptr{UInt64})::Int32
@bind kvikio_context_trim(context::Ptr{kvikio_context})::Int32
@bind kvikio_context_reserve_snapshots(context::Ptr{kvikio_context}, size::Csize_t)::Int32
@bind kvikio_context_prepare_stream(context::Ptr{kvikio_context}, stream::Ptr{Cvoid})::Int32
@bind kvikio_driver_version(out::Ptr{Int32})::Int32
@bind kvikio_device_count(out::Ptr{Int32})::Int32
@bind kvikio_current_device(out::Ptr{Int32})::Int32
@bind kvikio_device_select(device::Int32)::Int32
@bind kvikio_local_rank(out::Ptr{Int32})::Int32
@bind kvikio_device_select_by_rank(device::Ptr{Int32})::Int32
@bind kvikio_device_get_properties(device::Int32, out::Ptr{kvikio_device_properties})::Int32
@bind kvikio_device_get_attribute(device::Int32, attribute::Int32, out::Ptr{Int32})::Int32
@bind kvikio_device_available_bytes(device::Int32, out::Ptr{Csize_t})::Int32
@bind kvikio_device_synchronize(device::Int32)::Int32
@bind kvikio_device_handle(device::Int32, out::Ptr{Ptr{Cvoid}})::Int32
@bind kvikio_memory_kind(pointer::Ptr{Cvoid}, out::Ptr{Int32})::Int32
@bind kvikio_memory_get_info(pointer::Ptr{Cvoid}, out::Ptr{kvikio_memory_info})::Int32
@bind kvikio_memory_alloc(kind::Int32, device::Int32, size::Csize_t, options::Ptr{kvikio_memory_options}, out::Ptr{Ptr{Cvoid}})::Int32
@bind kvikio_memory_free(pointer::Ptr{Cvoid}, options::Ptr{kvikio_memory_options})::Int32
@bind kvikio_memory_copy(to::Ptr{Cvoid}, from::Ptr{Cvoid}, size::Csize_t, options::Ptr{kvikio_memory_options})::Int32
@bind kvikio_memory_fill(to::Ptr{Cvoid}, pattern::Ptr{Cvoid}, pattern_size::Csize_t, count::Csize_t, options::Ptr{kvikio_memory_options})::Int32
@bind kvikio_pool_create(kind::Int32, device::Int32, options::Ptr{kvikio_pool_options}, out::Ptr{Ptr{kvikio_pool}})::Int32
@bind kvikio_pool_get_usage(pool::Ptr{kvikio_pool}, out::Ptr{kvikio_pool_usage})::Int32
@bind kvikio_pool_set_limit(pool::Ptr{kvikio_pool}, limit::Csize_t)::Int32
@bind kvikio_pool_trim(pool::Ptr{kvikio_pool}, keep::Csize_t)::Int32
@bind kvikio_pool_handle(pool::Ptr{kvikio_pool}, out::Ptr{Ptr{Cvoid}})::Int32
@bind kvikio_pool_free(pool::Ptr{kvikio_pool})::Cvoid
@bind kvikio_context_set_allocator(context::Ptr{kvikio_context}, kind::Int32, allocator::Ptr{kvikio_allocator})::Int32
@bind kvikio_stream_create(device::Int32, options::Ptr{kvikio_stream_options}, out::Ptr{Ptr{Cvoid}})::Int32
@bind kvikio_stream_device(stream::Ptr{Cvoid}, out::Ptr{Int32})::Int32
@bind kvikio_stream_query(stream::Ptr{Cvoid})::Int32
@bind kvikio_stream_synchronize(stream::Ptr{Cvoid})::Int32
@bind kvikio_stream_notify(stream::Ptr{Cvoid}, callback::Ptr{Cvoid}, user::Ptr{Cvoid})::Int32
@bind kvikio_stream_free(stream::Ptr{Cvoid})::Int32
@bind kvikio_event_create(device::Int32, options::Ptr{kvikio_event_options}, out::Ptr{Ptr{Cvoid}})::Int32
@bind kvikio_event_record(event::Ptr{Cvoid}, stream::Ptr{Cvoid})::Int32
@bind kvikio_stream_wait_event(stream::Ptr{Cvoid}, event::Ptr{Cvoid})::Int32
@bind kvikio_event_query(event::Ptr{Cvoid})::Int32
@bind kvikio_event_synchronize(event::Ptr{Cvoid})::Int32
@bind kvikio_event_elapsed_seconds(start::Ptr{Cvoid}, end_::Ptr{Cvoid}, out::Ptr{Float64})::Int32
@bind kvikio_event_free(event::Ptr{Cvoid})::Int32
@bind kvikio_kernel_create_elementwise(inputs::Cstring, outputs::Cstring, operation::Cstring, options::Ptr{kvikio_kernel_options}, out::Ptr{Ptr{kvikio_kernel}})::Int32
@bind kvikio_kernel_create_reduction(inputs::Cstring, outputs::Cstring, map::Cstring, reduce::Cstring, post::Cstring, identity::Cstring, options::Ptr{kvikio_kernel_options}, out::Ptr{Ptr{kvikio_kernel}})::Int32
@bind kvikio_kernel_compile(kernel::Ptr{kvikio_kernel}, context::Ptr{kvikio_context}, architecture::Cstring, arguments::Ptr{kvikio_argument}, count::Csize_t)::Int32
@bind kvikio_kernel_launch(kernel::Ptr{kvikio_kernel}, arguments::Ptr{kvikio_argument}, count::Csize_t, options::Ptr{kvikio_launch_options})::Int32
@bind kvikio_kernel_free(kernel::Ptr{kvikio_kernel})::Cvoid
@bind kvikio_nvrtc_version(context::Ptr{kvikio_context}, out::Ptr{Int32})::Int32
@bind kvikio_module_compile(source::Cstring, options::Ptr{kvikio_compile_options}, out::Ptr{Ptr{kvikio_module}})::Int32
@bind kvikio_module_load(image::Ptr{Cvoid}, size::Csize_t, device::Int32, out::Ptr{Ptr{kvikio_module}})::Int32
@bind kvikio_module_load_file(path::Cstring, device::Int32, out::Ptr{Ptr{kvikio_module}})::Int32
@bind kvikio_module_image(module_::Ptr{kvikio_module}, out::Ptr{Ptr{Cvoid}}, size::Ptr{Csize_t})::Int32
@bind kvikio_module_log(module_::Ptr{kvikio_module}, out::Ptr{Cstring})::Int32
@bind kvikio_module_symbol(module_::Ptr{kvikio_module}, instance::Cstring, out::Ptr{Cstring})::Int32
@bind kvikio_module_global(module_::Ptr{kvikio_module}, name::Cstring, device::Int32, out::Ptr{Ptr{Cvoid}}, size::Ptr{Csize_t})::Int32
@bind kvikio_module_handle(module_::Ptr{kvikio_module}, device::Int32, out::Ptr{Ptr{Cvoid}})::Int32
@bind kvikio_module_free(module_::Ptr{kvikio_module})::Cvoid
@bind kvikio_function_create(module_::Ptr{kvikio_module}, name::Cstring, device::Int32, out::Ptr{Ptr{kvikio_function}})::Int32
@bind kvikio_function_get_attribute(function_::Ptr{kvikio_function}, device::Int32, attribute::Int32, out::Ptr{Int32})::Int32
@bind kvikio_function_handle(function_::Ptr{kvikio_function}, device::Int32, out::Ptr{Ptr{Cvoid}})::Int32
@bind kvikio_function_launch(function_::Ptr{kvikio_function}, geometry::Ptr{kvikio_geometry}, arguments::Ptr{kvikio_argument}, count::Csize_t, options::Ptr{kvikio_launch_options})::Int32
@bind kvikio_function_free(function_::Ptr{kvikio_function})::Cvoid
@bind kvikio_stream_begin_capture(stream::Ptr{Cvoid})::Int32
@bind kvikio_stream_end_capture(stream::Ptr{Cvoid}, out::Ptr{Ptr{kvikio_graph}})::Int32
@bind kvikio_graph_handle(graph::Ptr{kvikio_graph}, out::Ptr{Ptr{Cvoid}})::Int32
@bind kvikio_graph_instantiate(graph::Ptr{kvikio_graph}, executable::Ptr{Ptr{Cvoid}})::Int32
@bind kvikio_graph_launch(graph::Ptr{kvikio_graph}, options::Ptr{kvikio_launch_options})::Int32
@bind kvikio_graph_free(graph::Ptr{kvikio_graph})::Cvoid
@bind kvikio_file_map(file::Ptr{kvikio_file}, offset::UInt64, size::Csize_t, options::Ptr{kvikio_map_options}, address::Ptr{Ptr{Cvoid}})::Int32
@bind kvikio_page_cache_query(fd::Int32, offset::UInt64, size::UInt64, cached::Ptr{UInt64}, total::Ptr{UInt64})::Int32
@bind kvikio_page_cache_drop(fd::Int32, offset::UInt64, size::UInt64, flags::UInt64)::Int32
@bind kvikio_page_cache_drop_all(flags::UInt64)::Int32
@bind kvikio_path_get_block_device(path::Cstring, out::Ptr{kvikio_block_device})::Int32
@bind kvikio_process_get_summary(out::Ptr{kvikio_summary})::Int32
@bind kvikio_summary_since(summary::Ptr{kvikio_summary}, earlier::Ptr{kvikio_summary}, out::Ptr{kvikio_summary})::Int32
@bind kvikio_summary_format(summary::Ptr{kvikio_summary}, flags::UInt64, buffer::Ptr{UInt8}, capacity::Csize_t, length::Ptr{Csize_t})::Int32
@bind kvikio_monitor_create(options::Ptr{kvikio_monitor_options}, out::Ptr{Ptr{kvikio_monitor}})::Int32
@bind kvikio_monitor_get_summary(monitor::Ptr{kvikio_monitor}, out::Ptr{kvikio_summary})::Int32
@bind kvikio_monitor_reset(monitor::Ptr{kvikio_monitor})::Int32
@bind kvikio_monitor_stop(monitor::Ptr{kvikio_monitor})::Int32
@bind kvikio_monitor_free(monitor::Ptr{kvikio_monitor})::Cvoid
@bind kvikio_cufile_version(out::Ptr{Int32})::Int32
@bind kvikio_cufile_open()::Int32
@bind kvikio_cufile_check_gds()::Int32
@bind kvikio_file_cufile_handle(file::Ptr{kvikio_file}, out::Ptr{Ptr{Cvoid}})::Int32
@bind kvikio_cufile_property_name(index::Csize_t)::Cstring
@bind kvikio_cufile_get_property(name::Cstring, out::Ptr{UInt64})::Int32
@bind kvikio_cufile_set_property(name::Cstring, value::UInt64)::Int32
@bind kvikio_cufile_register_buffer(context::Ptr{kvikio_context}, buffer::Ptr{Cvoid}, size::Csize_t, flags::Int32)::Int32
@bind kvikio_cufile_deregister_buffer(buffer::Ptr{Cvoid})::Int32
