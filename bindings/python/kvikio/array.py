"""Stored arrays, in any of the formats."""

import contextlib
import ctypes as c
import functools
import importlib
import importlib.util
import json
import math
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from kvikio import defaults, raw
from kvikio._buffers import View, element_type_of, view_of
from kvikio._casts import cast
from kvikio._creation import json_of, with_h5py_fallback
from kvikio._dtypes import TYPE_NAMES, as_elements, dtype_of
from kvikio._futures import IOFuture, io_options, kept_for, start_on
from kvikio._keys import Selected, select
from kvikio._library import PathLike, c_list, c_text, unsigned
from kvikio._requests import Handle
from kvikio._rows import RowBuffer
from kvikio._selections import Items, layout_of, packed_selection
from kvikio.errors import check, produce

# A local read up to these sizes ends so soon that Ctrl-C need not interrupt it.
_QUICK_BYTES, _QUICK_CHUNKS = 1 << 20, 1024

FORMATS = {
    raw.KVIKIO_FORMAT_ZARR: "zarr",
    raw.KVIKIO_FORMAT_ZARR_V2: "zarr2",
    raw.KVIKIO_FORMAT_HDF5: "hdf5",
    raw.KVIKIO_FORMAT_NETCDF4: "netcdf4",
    raw.KVIKIO_FORMAT_NETCDF_CLASSIC: "netcdf3",
    raw.KVIKIO_FORMAT_NPY: "npy",
    raw.KVIKIO_FORMAT_SAFETENSORS: "safetensors",
}


# As in NumPy, an integer is a shape of one dimension.
ShapeLike = Sequence[int] | int


def as_shape(shape: ShapeLike) -> Sequence[int]:
    """Returns the shape as a sequence."""
    return (shape,) if isinstance(shape, int | np.integer) else shape


def c_shape(shape: ShapeLike | None, rank: int, name: str) -> Any:
    """Returns the shape as a C list, or None. Raises ValueError unless it has `rank` numbers."""
    if shape is None:
        return None
    if len(as_shape(shape)) != rank:
        raise ValueError(f"`{name}` needs {rank} numbers")
    return c_list(c.c_uint64, [unsigned(number, name) for number in as_shape(shape)])


def _expand_home(path: str) -> str:
    """Expands a leading `~`, but not `~user`, as the library does."""
    return os.path.expanduser(path) if path.partition("/")[0] == "~" else path


def absolute_path(path: PathLike) -> str:
    """Returns a path or URL that still names the same file after a change of directory."""
    text = os.fsdecode(path)
    return text if "://" in text else os.path.join(os.getcwd(), _expand_home(text))


@functools.cache
def _hdf5plugin_folder() -> Path | None:
    found = importlib.util.find_spec("hdf5plugin")
    return Path(found.origin).with_name("plugins") if found and found.origin else None


def find_hdf5_plugins() -> None:
    """Lets the library use the filters in the package hdf5plugin, unless it has another folder."""
    if (folder := _hdf5plugin_folder()) and not defaults.get("hdf5_plugin_dir"):
        defaults.set("hdf5_plugin_dir", folder)


def _read_flags(unpack: bool, saturate: bool) -> int:
    return raw.KVIKIO_SELECT_UNPACK * unpack | raw.KVIKIO_SELECT_SATURATE * saturate


def _is_castable(values: Any) -> bool:
    return hasattr(values, "__array_function__") or not hasattr(values, "__dlpack__")


def _broadcast(values: Any, shape: tuple[int, ...], library: Any) -> Any:
    """Broadcasts as an assignment does, which also drops leading axes of length 1."""
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values[0, ...]
    return library.broadcast_to(values, shape)


class Array:
    """An open stored array, from `open_array` or `create_array`.

    Indexing follows NumPy's rules, and makes one request.
    """

    def __init__(
        self, pointer: int, path: PathLike, name: str, mode: str, sparse: bool = False
    ) -> None:
        self._handle = Handle(pointer, raw.kvikio_array_close, "array")
        self._open_arguments = (absolute_path(path), name, mode, sparse)
        info = produce(raw.kvikio_array_info, raw.kvikio_array_get_info, pointer)
        self.format = FORMATS[info.format]
        self.ndim: int = info.rank
        self.chunks: tuple[int, ...] = tuple(info.chunk_shape[: info.rank])
        shards = tuple(info.shard_shape[: info.rank])
        self.shards: tuple[int, ...] | None = None if shards == self.chunks else shards
        self._description = json.loads(
            produce(c.c_char_p, raw.kvikio_array_type_description, pointer)
        )
        is_time = str(self._description).startswith(("<M8", "<m8"))
        # None for times and opaque elements.
        self._number_name = None if is_time else TYPE_NAMES.get(info.element_type)
        self._fill_bytes = c.string_at(
            produce(c.c_void_p, raw.kvikio_array_fill_value, pointer), info.element_size
        )
        self._may_block = mode == "r" and "://" not in self._open_arguments[0]
        self._changing = threading.Lock()
        self._describe(pointer)
        names = (
            produce(c.c_char_p, raw.kvikio_array_dimension_name, pointer, axis)
            for axis in range(info.rank)
        )
        self.dimension_names: tuple[str | None, ...] = tuple(
            name.decode() or None for name in names
        )

    def _describe(self, array: int) -> None:
        """Takes over what can change from the library."""
        info = produce(raw.kvikio_array_info, raw.kvikio_array_get_info, array)
        self.shape: tuple[int, ...] = tuple(info.shape[: info.rank])
        self._rows = RowBuffer() if info.flags & raw.KVIKIO_ARRAY_IMMUTABLE else None
        self.attrs: dict[str, Any] = json.loads(
            produce(c.c_char_p, raw.kvikio_array_attributes, array)
        )
        if self.attrs.get("_FillValue") in ("NaN", "Infinity", "-Infinity"):
            self.attrs["_FillValue"] = float(self.attrs["_FillValue"])

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements. bfloat16 and the 8-bit floats need the package ml_dtypes."""
        return dtype_of(self._description)

    @property
    def fill_value(self) -> Any:
        """The value of elements that were never written."""
        return np.frombuffer(self._fill_bytes, self.dtype)[0]

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of all elements in bytes, before any compression."""
        return self.size * len(self._fill_bytes)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<kvikio.Array {self.format} {self._number_name or self.dtype} {self.shape}>"

    def __reduce__(self) -> Any:
        return open_array, self._open_arguments

    def close(self) -> None:
        """Waits for the array's transfers, and closes it.

        Raises the failure of any write that nothing has waited for.
        """
        self._rows = None
        check(self._handle.close())

    def sync(self) -> None:
        """Waits for the writes so far, and makes them durable."""
        self._handle.wait_for_requests()
        with self._handle.borrowed() as array:
            check(raw.kvikio_array_sync(array))

    def start_sync(self) -> IOFuture:
        """Starts what `sync` does."""
        return start_on(self._handle, raw.kvikio_array_start_sync)

    @contextlib.contextmanager
    def _change(self) -> Iterator[int]:
        # A change on another thread would free the text of the attributes.
        with self._changing, self._handle.borrowed() as array:
            yield array
            self._describe(array)

    def refresh(self) -> Self:
        """Picks up the shape and the attributes that are stored now, and returns the array."""
        with self._change() as array:
            check(raw.kvikio_array_refresh(array))
        return self

    def update_attributes(self, changes: Mapping[str, Any]) -> Self:
        """Sets some attributes, removes those that are None, and returns the array."""
        with self._change() as array:
            with_h5py_fallback(
                lambda: check(raw.kvikio_array_update_attributes(array, json_of(changes)))
            )
        return self

    def resize(self, shape: ShapeLike) -> None:
        """Changes the shape. New elements have the fill value, also where others were cut off."""
        listed = c_shape(shape, self.ndim, "shape")
        self._handle.wait_for_requests()
        with self._change() as array:
            with_h5py_fallback(lambda: check(raw.kvikio_array_resize(array, listed, self.ndim)))

    def _appendage(self, buf: Any, axis: int, stream: Any) -> tuple[View, tuple[Any, ...]]:
        """Returns a buffer, and the arguments that `kvikio_array_append` takes for it."""
        (view, element_type), axis = self._elements_of(buf, False, stream), range(self.ndim)[axis]
        if len(view.shape) == self.ndim - 1:
            shape, strides = (
                (*it[:axis], new, *it[axis:]) for it, new in [(view.shape, 1), (view.strides, 0)]
            )
            view = view._replace(shape=shape, strides=strides)
        if len(view.shape) != self.ndim:
            raise ValueError(f"the array has the shape {self.shape}, and the buffer {view.shape}")
        return view, (
            axis,
            view.shape[axis],
            view.address,
            sys.maxsize,
            layout_of(view, element_type),
        )

    def append(self, data: Any, axis: int = 0) -> tuple[int, ...]:
        """Lengthens an axis by `data`, which may lack that axis, and returns the new shape.

        It casts as an assignment does. Readers see the new length once all of `data` is stored.
        """
        if hasattr(data, "__array_function__") or not hasattr(data, "__cuda_array_interface__"):
            data = self._as_own_type(data)
        view, arguments = self._appendage(data, axis, None)
        if io_options([view]).flags:
            check(raw.kvikio_stream_synchronize(view.stream))
        with self._change() as array:
            check(raw.kvikio_array_append(array, *arguments))
        return self.shape

    def pappend(self, buf: Any, axis: int = 0, *, stream: Any = None) -> IOFuture:
        """Starts an append of this array's type, as a snapshot. `shape` is the new one at once."""
        view, arguments = self._appendage(buf, axis, stream)
        options = io_options([view], stream, snapshot=True)
        with self._change() as array:
            return IOFuture(
                lambda out: raw.kvikio_array_pappend(array, *arguments, options, out),
                kept_for(options, view),
                [self._handle],
                None,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._rows = None
        status = self._handle.close()
        if kind is None:
            check(status)

    def blocks(self, shape: ShapeLike | None = None) -> Iterator[tuple[slice, ...]]:
        """Yields the keys of blocks that together cover the array.

        The default block shape is that of the array's shards, or else of its chunks.
        """
        block, (start, count) = (
            c_shape(shape, self.ndim, "shape"),
            [(c.c_uint64 * self.ndim)() for _ in range(2)],
        )
        with self._handle.borrowed() as array:
            total = produce(c.c_uint64, raw.kvikio_array_block_count, array, block)
        for index in range(total):
            with self._handle.borrowed() as array:
                check(raw.kvikio_array_block(array, block, index, start, count))
            yield tuple(
                slice(first, first + length) for first, length in zip(start, count, strict=True)
            )

    def _elements_of(self, buffer: Any, is_read: bool, stream: Any) -> tuple[View, int]:
        """Describes a buffer, and returns it with its KVIKIO_TYPE_ constant or 0."""
        view = view_of(buffer, is_destination=is_read, stream=stream)
        if self._number_name:
            return view, element_type_of(view.dtype)
        return as_elements(view, self.dtype)

    def _add(
        self, items: Items, is_read: bool, buffer: Any, selected: Selected, flags: int, stream: Any
    ) -> None:
        view, element_type = self._elements_of(buffer, is_read, stream)
        if view.shape != selected.shape:
            raise ValueError(
                f"the selection has the shape {selected.shape}, and the buffer {view.shape}"
            )
        items.keep(view)
        items.add(self._handle, selected, view.address, view.strides, element_type, flags)

    def _start(
        self,
        is_read: bool,
        buffer: Any,
        selected: Selected,
        flags: int = 0,
        stream: Any = None,
        snapshot: bool = False,
    ) -> IOFuture:
        items = Items()
        self._add(items, is_read, buffer, selected, flags, stream)
        return items.start(is_read, [self._handle], stream, snapshot)

    def _empty(
        self, shape: tuple[int, ...], dtype: DTypeLike | None, unpack: bool, gpu: bool
    ) -> Any:
        if dtype is None:
            is_float = self.dtype.kind == "f" and self.dtype.itemsize > 1
            dtype = np.float64 if unpack and not is_float else self.dtype
            # CuPy has only numbers.
            if gpu and not self._number_name and not unpack:
                is_time = self.dtype.kind in "mM"
                shape, dtype = (
                    (shape, np.int64) if is_time else ((*shape, self.dtype.itemsize), np.uint8)
                )
        return importlib.import_module("cupy" if gpu else "numpy").empty(shape, dtype)

    def _is_quick(self, selected: Selected) -> bool:
        if selected.lists or not self._may_block or not self._number_name:
            return False
        chunks = 1
        for count, step, chunk in zip(selected.counts, selected.steps, self.chunks, strict=True):
            chunks *= min(count, count * abs(step) // chunk + 1)
        return (
            chunks <= _QUICK_CHUNKS
            and 0 < math.prod(selected.shape) * len(self._fill_bytes) <= _QUICK_BYTES
        )

    def _read_quickly(self, selected: Selected) -> Any:
        """Reads into a new NumPy array with one blocking call, which needs no future."""
        out = np.empty(selected.shape, self.dtype)
        selection = raw.kvikio_selection.from_buffer(packed_selection(selected, out.strides))
        array = self._handle.borrow()
        try:
            check(raw.kvikio_array_read(array, out.ctypes.data, sys.maxsize, selection))
        finally:
            self._handle.give_back()
        return out

    def pread(
        self,
        out: Any,
        key: Any = ...,
        *,
        unpack: bool = False,
        saturate: bool = False,
        stream: Any = None,
    ) -> IOFuture:
        """Starts filling a host or device array of any layout, converting to its type.

        `unpack` applies `scale_factor` and `add_offset`, and gives NaN for `_FillValue`. A number
        that does not fit in the type of `out` is an error, or with `saturate` becomes the nearest
        number that fits.
        """
        return self._start(
            True, out, select(key, self.shape), _read_flags(unpack, saturate), stream
        )

    def pwrite(
        self, buf: Any, key: Any = ..., *, stream: Any = None, snapshot: bool = False
    ) -> IOFuture:
        """Starts writing `buf`, which must have this array's type and the selection's shape.

        `snapshot` is as for `CuFile.pwrite`.
        """
        return self._start(False, buf, select(key, self.shape), 0, stream, snapshot)

    def read(
        self,
        key: Any = ...,
        *,
        out: Any = None,
        dtype: DTypeLike | None = None,
        unpack: bool = False,
        saturate: bool = False,
        gpu: bool = False,
    ) -> Any:
        """Reads as `pread` does, waits, and returns the filled array.

        Without `out`, it makes a NumPy array, or with `gpu` a CuPy array.
        """
        selected = select(key, self.shape)
        if out is None:
            if dtype is None and not (unpack or gpu) and self._is_quick(selected):
                return self._read_quickly(selected)
            out = self._empty(selected.shape, dtype, unpack, gpu)
        self._start(True, out, selected, _read_flags(unpack, saturate))._wait_or_cancel()
        return out

    def read_many(
        self,
        keys: Iterable[Any],
        out: Any = None,
        *,
        dtype: DTypeLike | None = None,
        unpack: bool = False,
        saturate: bool = False,
        gpu: bool = False,
    ) -> Any:
        """Reads selections of one shape in one request, and stacks them along a new first axis.

        Each chunk is read and decoded once. The other arguments are as for `read`.
        """
        selections = [select(key, self.shape) for key in keys]
        shapes = list(dict.fromkeys(selected.shape for selected in selections))
        if len(shapes) > 1:
            raise ValueError(
                f"selections of the shapes {shapes[0]} and {shapes[1]} cannot be stacked"
            )
        shape = (len(selections), *(shapes[0] if shapes else ()))
        out = self._empty(shape, dtype, unpack, gpu) if out is None else out
        (view, element_type), items = self._elements_of(out, True, None), Items()
        if (view.shape if shapes else view.shape[:1]) != shape:
            raise ValueError(f"the selections have the shape {shape}, and the buffer {view.shape}")
        items.keep(view)
        for number, selected in enumerate(selections):
            address = view.address + number * view.strides[0]
            items.add(
                self._handle,
                selected,
                address,
                view.strides[1:],
                element_type,
                _read_flags(unpack, saturate),
            )
        items.start(True, [self._handle], None)._wait_or_cancel()
        return out

    def write(self, buf: Any, key: Any = ...) -> None:
        """Writes as `pwrite` does, and waits."""
        self.pwrite(buf, key)._wait_or_cancel()

    def __getitem__(self, key: Any) -> Any:
        if type(key) is str and self.dtype.names:
            return self.read()[key]
        rows = self._rows
        return rows.get(key, self.read) if rows else self.read(key)[()]

    def _as_own_type(self, values: Any) -> Any:
        """Casts the values, unless they are a tensor that NumPy's functions cannot take."""
        if not _is_castable(values):
            return values
        values = cast(values, self.dtype.base)
        return (
            np.require(values, None, "A") if isinstance(values, np.ndarray | np.generic) else values
        )

    def __setitem__(self, key: Any, values: Any) -> None:
        """Casts and broadcasts as NumPy does, but refuses a number that does not fit."""
        if isinstance(key, str):
            raise IndexError("an assignment takes whole elements, and not one field")
        selected = select(key, self.shape)
        if hasattr(values, "__torch_function__"):
            values = _broadcast(values, selected.shape, sys.modules["torch"])
            values = values.contiguous() if selected.lists else values
        elif _is_castable(values):
            values = _broadcast(self._as_own_type(values), selected.shape + self.dtype.shape, np)
            if self.dtype.shape or selected.memory_strides(values.strides) is None:
                values = values.copy()
        self._start(False, values, selected)._wait_or_cancel()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("reading it makes a copy")
        return cast(self.read(), np.dtype(self.dtype.base if dtype is None else dtype))


def open_array(path: PathLike, name: str = "", mode: str = "r", sparse: bool = False) -> Array:
    """Opens an array in any of the formats, by path or URL. `mode` is r or r+.

    With `sparse`, a missing tile of a virtual dataset reads as the fill value, and is no error.
    """
    find_hdf5_plugins()
    options = raw.kvikio_file_options(flags=raw.KVIKIO_OPEN_SPARSE * sparse)
    arguments = (c_text(path), c_text(name), c_text(mode), options)
    return Array(produce(c.c_void_p, raw.kvikio_array_open, *arguments), path, name, mode, sparse)


def _start_many(
    is_read: bool,
    given: Iterable[tuple[Array, Any, Any]],
    flags: int,
    stream: Any,
    snapshot: bool = False,
) -> IOFuture:
    items = Items()
    arrays: dict[Handle, None] = {}
    for array, buffer, key in given:
        array._add(items, is_read, buffer, select(key, array.shape), flags, stream)
        arrays[array._handle] = None
    return items.start(is_read, list(arrays), stream, snapshot)


def pread_many(
    items: Iterable[tuple[Array, Any, Any]],
    *,
    unpack: bool = False,
    saturate: bool = False,
    stream: Any = None,
) -> IOFuture:
    """Starts `array.pread(out, key)` for each `(array, out, key)`, all as one request."""
    return _start_many(True, items, _read_flags(unpack, saturate), stream)


def pwrite_many(
    items: Iterable[tuple[Array, Any, Any]], *, stream: Any = None, snapshot: bool = False
) -> IOFuture:
    """Starts `array.pwrite(buf, key)` for each `(array, buf, key)`, all as one request."""
    return _start_many(False, items, 0, stream, snapshot)
