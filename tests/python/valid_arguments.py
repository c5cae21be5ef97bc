"""Arguments with which each export succeeds, found by the names of its parameters."""

import ctypes as c
import os
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from kvikio import raw

SOURCE = b"""__device__ int total;
template <int> __global__ void instance() {}
extern "C" __global__ void add(int step) { total += step; }"""
SIZE = 64
IGNORE = c.CFUNCTYPE(None)(lambda: None)


def call(name, *arguments):
    assert getattr(raw, f"kvikio_{name}")(*arguments) == 0, raw.kvikio_last_error()


def create(name, *arguments):
    """Calls an export that makes a handle, and returns the handle."""
    out = c.c_void_p()
    call(name, *arguments, out)
    return out


def one(value, kind=c.c_uint64):
    return (kind * 1)(value)


class ValidArguments:
    """Makes valid arguments for one export, with the files and handles that they need."""

    DATA = bytes(range(SIZE))
    PLAIN: ClassVar = {
        "architecture": b"sm_80",
        "attribute": 1,
        "attributes": b"{}",
        "capacity": 4096,
        "element_size": 1,
        "flags": 0,
        "format": raw.KVIKIO_FORMAT_ZARR,
        "identity": b"0",
        "inputs": b"int32 x",
        "instance": b"instance<1>",
        "kind": raw.KVIKIO_MEMORY_DEVICE,
        "map": b"x",
        "mode": b"r+",
        "operation": b"y = x",
        "outputs": b"int32 y",
        "path": b"data",
        "path_or_url": b"data",
        "pattern_size": 1,
        "post": b"y = a",
        "rank": 1,
        "reduce": b"a + b",
        "size": SIZE,
        "source": SOURCE,
        "temporary": b"draft",
        "count": 1,
        "limit": 1 << 30,
        "time": 5.0,
        "step": 0,
        "value": 4,
        **dict.fromkeys(
            ["device", "dimension", "index", "keep", "offset", "status", "timeout_ns"], 0
        ),
    }

    def __init__(self, function):
        self.function_name = function
        Path("data").write_bytes(self.DATA)
        Path("draft").write_bytes(self.DATA)
        self.host = c.create_string_buffer(4096)
        self.named = self.PLAIN | self.special()

    def get(self, parameter, kind):
        if parameter in self.named and not self.is_output(parameter, kind):
            return self.named[parameter]
        if hasattr(ValidArguments, parameter) and not self.is_output(parameter, kind):
            return getattr(self, parameter)
        # The rest are outputs or options. An output starts non-null, so that a failure must clear
        # it.
        return {c.c_void_p: lambda: c.c_void_p(1)}.get(kind._type_, kind._type_)()

    @staticmethod
    def is_output(parameter, kind):
        outputs = ("count", "device", "kind", "name", "size", "start")
        return parameter in outputs and issubclass(kind, c._Pointer)

    def special(self):
        """Returns the arguments in which this export differs from the others."""
        function = self.function_name
        if function in ("context_get_text", "summary_format"):
            return {"name": b"NTHREADS", "buffer": self.host}
        if function in ("array_open", "group_list"):
            call("array_close", self.array)
            return {"path_or_url": b"store", "name": b"a" if "array" in function else b""}
        if function in ("array_create", "group_create"):
            return {"path_or_url": b"new", "name": b"a"}
        if function.startswith("series_"):
            name = b"v" if function == "series_add_field" else b"u"
            return {"path": b"series", "mode": b"a", "name": name, "spec": self.field}
        if function.endswith("_indirect"):
            return {"options": raw.kvikio_io_options(flags=raw.KVIKIO_IO_ON_STREAM)}
        match function:
            case "array_join":
                call("array_close", create("array_create", b"tile.h5", b"a", self.spec, None))
                self.spec.chunk_shape = None
                tile = raw.kvikio_tile(b"tile.h5", b"a", one(0))
                return {"path": b"all.h5", "name": b"a", "tiles": tile}
            case "array_pread_many" | "array_pwrite_many":
                return {"items": raw.kvikio_array_item(self.array, self.buffer, SIZE, None)}
            case "array_append" | "array_pappend":
                return {"count": SIZE}
            case "array_resize":
                return {"shape": one(3)}
            case "group_update_attributes":
                call("array_close", self.array)
                return {"path_or_url": b"store", "name": b""}
            case "group_open_array":
                return {"name": b"a"}
            case "group_save":
                tensor = raw.kvikio_tensor(b"a", self.buffer, 1, one(SIZE), raw.KVIKIO_TYPE_UINT8)
                return {"path_or_url": b"new", "tensors": tensor}
            case "context_get_counter":
                return {"name": b"pinned.peak"}
            case "context_set_text":
                return {"name": b"NTHREADS", "value": b"4"}
            case "cufile_get_property" | "cufile_set_property":
                return {"name": b"max_pinned_memory_size", "value": 1 << 20}
            case "cufile_deregister_buffer":
                call("cufile_register_buffer", None, self.buffer, SIZE, 0)
            case "file_cufile_handle" | "file_publish" | "file_start_publish":
                atomic = raw.KVIKIO_OPEN_ATOMIC * ("publish" in function)
                options = raw.kvikio_file_options(flags=atomic, compat_mode=raw.KVIKIO_COMPAT_OFF)
                return {"file": create("file_open", b"draft", b"w", options)}
            case "file_map":
                return {"file": create("file_open", b"data", b"r", None)}
            case "kernel_compile" | "kernel_launch":
                array = (raw.KVIKIO_ARGUMENT_ARRAY, raw.KVIKIO_TYPE_INT32, self.buffer, 4)
                self.both = (raw.kvikio_argument * 2)(array, array)
                return {"arguments": self.both[0], "count": 2}
            case "function_create":
                return {"name": b"add"}
            case "module_global":
                return {"name": b"total"}
            case "module_load" | "module_load_file":
                image, size = c.c_void_p(), c.c_size_t()
                call("module_image", self.module, image, size)
                Path("image").write_bytes(c.string_at(image, size.value))
                return {"image": image, "size": size.value, "path": b"image"}
            case "stream_end_capture":
                call("stream_begin_capture", self.stream)
        return {"name": b"NTHREADS"}

    def device_memory(self):
        return create("memory_alloc", raw.KVIKIO_MEMORY_DEVICE, 0, 4096, None)

    buffer = cached_property(device_memory)
    to = pointer = property(device_memory)
    pattern = user = property(lambda self: self.host)
    callback = IGNORE
    block_shape = one(8)
    context = property(lambda _: create("context_create"))
    fd = property(lambda _: os.open("data", os.O_RDWR))
    file = property(lambda _: create("file_open", b"data", b"r+", None))
    stream = cached_property(lambda _: create("stream_create", 0, None))
    pool = property(lambda _: create("pool_create", raw.KVIKIO_MEMORY_DEVICE, 0, None))
    monitor = property(lambda _: create("monitor_create", None))
    function = property(lambda self: create("function_create", self.module, b"add", 0))
    futures = property(lambda self: one(self.future.value, c.c_void_p))
    dimensions = property(lambda _: raw.kvikio_dimension(4, 2, 2))
    geometry = property(lambda _: raw.kvikio_geometry((1, 1, 1), (1, 1, 1), 0))
    summary = earlier = property(lambda _: raw.kvikio_summary())

    @cached_property
    def spec(self):
        return raw.kvikio_array_spec(
            element_type=raw.KVIKIO_TYPE_UINT8, rank=1, shape=one(SIZE), chunk_shape=one(8)
        )

    @cached_property
    def array(self):
        return create("array_create", b"store", b"a", self.spec, None)

    @cached_property
    def field(self):
        return raw.kvikio_field_spec(element_type=raw.KVIKIO_TYPE_UINT8, rank=1, shape=one(SIZE))

    @property
    def series(self):
        """A series that has a step, and whose handle has put nothing unless it must end one."""
        for is_first in (True, False):
            series = create("series_open", b"series", b"a", None)
            call("series_add_field", series, b"u", self.field)
            if is_first or self.function_name == "series_end_step":
                call("series_put", series, b"u", self.host, SIZE, None)
            if is_first:
                call("series_end_step", series, 0.0)
                call("series_close", series)
        return series

    @property
    def layout(self):
        return raw.kvikio_selection(rank=1, count=one(SIZE))

    @property
    def group(self):
        call("array_close", self.array)
        return create("group_list", b"store", b"", None)

    @property
    def selection(self):
        return raw.kvikio_selection(rank=1, start=one(0), count=one(8))

    @property
    def ranges(self):
        if "path" in self.function_name:
            return raw.kvikio_path_range(b"data", self.buffer, SIZE, 0)
        return raw.kvikio_range(self.file, self.buffer, SIZE, 0)

    @property
    def range(self):
        size, numbers = one(SIZE), [one(0, c.c_int64) for _ in range(3)]
        return raw.kvikio_indirect_range(size, *numbers)

    @property
    def future(self):
        future = create("read_batch", self.ranges, 1, None)
        call("future_wait", future, None)
        return future

    @property
    def event(self):
        event = create("event_create", 0, None)
        call("event_record", event, self.stream)
        call("event_synchronize", event)
        return event

    start = end = event

    @property
    def graph(self):
        call("stream_begin_capture", self.stream)
        return create("stream_end_capture", self.stream)

    @property
    def module(self):
        options = raw.kvikio_compile_options(
            instances=one(b"instance<1>", c.c_char_p), instance_count=1
        )
        return create("module_compile", SOURCE, options)

    @property
    def kernel(self):
        return create("kernel_create_elementwise", b"int32 x", b"int32 y", b"y = x", None)

    @property
    def arguments(self):
        return raw.kvikio_argument(
            raw.KVIKIO_ARGUMENT_VALUE, raw.KVIKIO_TYPE_INT32, c.addressof(self.host), 1
        )

    @property
    def allocator(self):
        address = c.cast(IGNORE, c.c_void_p)
        return raw.kvikio_allocator(alloc=address, release=address)


setattr(ValidArguments, "from", ValidArguments.pattern)
