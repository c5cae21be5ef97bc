"""File I/O to and from GPU and host memory, with the API of KvikIO 26.10."""

# SPDX-License-Identifier: Apache-2.0
from kvikio import (
    buffer,
    cufile,
    cufile_driver,
    defaults,
    mmap,
    raw,
    safetensors,
    statistics,
    stream,
    utils,
)
from kvikio._futures import IOFuture
from kvikio.array import Array, open_array, pread_many, pwrite_many
from kvikio.batch import BatchFuture, read_batch, write_batch
from kvikio.buffer import bounce_buffer_free, memory_deregister, memory_register, reserve_snapshots
from kvikio.cufile import (
    CuFile,
    clear_page_cache,
    drop_file_page_cache,
    drop_system_page_cache,
    get_page_cache_info,
)
from kvikio.defaults import CompatMode, RemoteIOBackend, RemoteReactorDispatch
from kvikio.errors import DamagedError, EndOfFileError, KvikioError
from kvikio.group import Group, create_array, create_group, join_tiles, open_group
from kvikio.mmap import Mmap
from kvikio.remote_file import (
    RemoteEndpointType,
    RemoteFile,
    infer_remote_endpoint_type,
    is_remote_file_available,
)
from kvikio.series import Series, open_series
from kvikio.statistics import Summary, SummaryMonitor
from kvikio.stream import stream_deregister, stream_register
from kvikio.utils import kvikio_deprecation_notice

# This is the release of KvikIO whose API the package has, since programs test for that version.
__version__ = "26.10.0"
__git_commit__ = ""
library_version: str = raw.kvikio_version().decode()

__all__ = [
    "Array",
    "BatchFuture",
    "CompatMode",
    "CuFile",
    "DamagedError",
    "EndOfFileError",
    "Group",
    "IOFuture",
    "KvikioError",
    "Mmap",
    "RemoteEndpointType",
    "RemoteFile",
    "RemoteIOBackend",
    "RemoteReactorDispatch",
    "Series",
    "Summary",
    "SummaryMonitor",
    "__git_commit__",
    "__version__",
    "bounce_buffer_free",
    "buffer",
    "clear_page_cache",
    "create_array",
    "create_group",
    "cufile",
    "cufile_driver",
    "defaults",
    "drop_file_page_cache",
    "drop_system_page_cache",
    "get_page_cache_info",
    "infer_remote_endpoint_type",
    "is_remote_file_available",
    "join_tiles",
    "kvikio_deprecation_notice",
    "library_version",
    "memory_deregister",
    "memory_register",
    "mmap",
    "open_array",
    "open_group",
    "open_series",
    "pread_many",
    "pwrite_many",
    "raw",
    "read_batch",
    "reserve_snapshots",
    "safetensors",
    "statistics",
    "stream",
    "stream_deregister",
    "stream_register",
    "utils",
    "write_batch",
]
