"""Arrays in Zarr, HDF5 and NetCDF-4."""

import ctypes as c
import importlib
import json
import math
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from kvikio import raw
from kvikio._buffers import ELEMENT_TYPES, element_type_of, view_of
from kvikio._casts import cast
from kvikio._futures import IOFuture, io_options
from kvikio._library import PathLike, c_list, c_text, unsigned
from kvikio._requests import Handle
from kvikio.errors import check, produce

FORMATS = {
    raw.KVIKIO_FORMAT_ZARR: "zarr",
    raw.KVIKIO_FORMAT_ZARR_V2: "zarr2",
    raw.KVIKIO_FORMAT_HDF5: "hdf5",
    raw.KVIKIO_FORMAT_NETCDF4: "netcdf4",
    raw.KVIKIO_FORMAT_NETCDF_CLASSIC: "netcdf3",
    raw.KVIKIO_FORMAT_NPY: "npy",
    raw.KVIKIO_FORMAT_SAFETENSORS: "safetensors",
}


def c_shape(shape: Sequence[int] | None, rank: int, name: str) -> Any:
    """Returns the shape as a C list, or None. Raises ValueError unless it has `rank` numbers."""
    if shape is not None and len(shape) != rank:
        raise ValueError(f"`{name}` needs {rank} numbers")
    return (
        None if shape is None else c_list(c.c_uint64, [unsigned(number, name) for number in shape])
    )


def _expand_home(path: str) -> str:
    """Expands a leading `~`, but not `~user`, as the library does."""
    return os.path.expanduser(path) if path.partition("/")[0] == "~" else path


def absolute_path(path: PathLike) -> str:
    """Returns a path or URL that still names the same file after a change of directory."""
    text = os.fsdecode(path)
    return text if "://" in text else os.path.join(os.getcwd(), _expand_home(text))


def _ranges_of(key: Any, shape: tuple[int, ...]) -> list[range | int]:
    """Turns a NumPy-style key into a range or an index for each dimension."""
    key = list(key) if isinstance(key, tuple) else [key]
    gap = next((axis for axis, index in enumerate(key) if index is ...), len(key))
    del key[gap : gap + 1]
    if len(key) > len(shape):
        raise IndexError(f"{len(key)} indices are too many for {len(shape)} dimensions")
    key[gap:gap] = [slice(None)] * (len(shape) - len(key))
    if not all(
        isinstance(index, slice | int | np.integer) and not isinstance(index, bool) for index in key
    ):
        raise IndexError("only integers, slices and one ... can select")
    return [range(length)[index] for index, length in zip(key, shape, strict=True)]


class Array:
    """An open stored array, from `open_array` or `create_array`.

    Indexing it with integers and slices makes one request.
    """

    def __init__(
        self, pointer: int, path: PathLike, name: str, mode: str, sparse: bool = False
    ) -> None:
        self._handle = Handle(pointer, raw.kvikio_array_close, "array")
        self._open_arguments = (absolute_path(path), name, mode, sparse)
        info = produce(raw.kvikio_array_info, raw.kvikio_array_get_info, pointer)
        self.format = FORMATS[info.format]
        self.ndim: int = info.rank
        self.shape: tuple[int, ...] = tuple(info.shape[: info.rank])
        self.chunks: tuple[int, ...] = tuple(info.chunk_shape[: info.rank])
        shards = tuple(info.shard_shape[: info.rank])
        self.shards: tuple[int, ...] | None = None if shards == self.chunks else shards
        type_name = next(
            name for name, number in ELEMENT_TYPES.items() if number == info.element_type
        )
        if type_name == "bfloat16":
            importlib.import_module("ml_dtypes")
        self.dtype = np.dtype(type_name)
        self.fill_value = np.frombuffer(bytes(info.fill_value), self.dtype)[0]
        self.attrs: dict[str, Any] = json.loads(
            produce(c.c_char_p, raw.kvikio_array_attributes, pointer)
        )
        if self.attrs.get("_FillValue") in ("NaN", "Infinity", "-Infinity"):
            self.attrs["_FillValue"] = float(self.attrs["_FillValue"])
        names = (
            produce(c.c_char_p, raw.kvikio_array_dimension_name, pointer, axis)
            for axis in range(info.rank)
        )
        self.dimension_names: tuple[str | None, ...] = tuple(
            name.decode() or None for name in names
        )

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of all elements in bytes, before any compression."""
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<kvikio.Array {self.format} {self.dtype} {self.shape}>"

    def __reduce__(self) -> Any:
        return open_array, self._open_arguments

    def close(self) -> None:
        """Waits for the array's transfers, and closes it.

        Raises the failure of any write that nothing has waited for.
        """
        check(self._handle.close())

    def sync(self) -> None:
        """Waits for the writes so far, and makes them durable."""
        self._handle.wait_for_requests()
        with self._handle.borrowed() as array:
            check(raw.kvikio_array_sync(array))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        status = self._handle.close()
        if kind is None:
            check(status)

    def blocks(self, shape: Sequence[int] | None = None) -> Iterator[tuple[slice, ...]]:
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

    def _selected_shape(self, key: Any) -> tuple[int, ...]:
        return tuple(
            len(indices) for indices in _ranges_of(key, self.shape) if isinstance(indices, range)
        )

    def _start(self, is_read: bool, buffer: Any, key: Any, flags: int, stream: Any) -> IOFuture:
        view, shape = (
            view_of(buffer, is_destination=is_read, stream=stream),
            self._selected_shape(key),
        )
        if view.shape != shape:
            raise ValueError(f"the selection has the shape {shape}, and the buffer {view.shape}")
        strides = iter(view.strides)
        axes = [
            (index, 1, 1, 0)
            if isinstance(index, int)
            else (
                index.start if index else 0,
                len(index),
                index.step if len(index) > 1 else 1,
                next(strides),
            )
            for index in _ranges_of(key, self.shape)
        ]
        kinds = {
            "start": c.c_uint64,
            "count": c.c_uint64,
            "step": c.c_int64,
            "memory_stride": c.c_int64,
        }
        lists = {
            name: c_list(kind, [axis[at] for axis in axes])
            for at, (name, kind) in enumerate(kinds.items())
        }
        selection = raw.kvikio_selection(
            flags=flags, rank=self.ndim, element_type=element_type_of(view.dtype), **lists
        )
        call, options = (
            raw.kvikio_array_pread if is_read else raw.kvikio_array_pwrite,
            io_options([view], stream),
        )
        with self._handle.borrowed() as array:
            # No size limit is needed, since the counts are the buffer's own shape.
            return IOFuture(
                lambda out: call(array, view.address, sys.maxsize, selection, options, out),
                view,
                [self._handle],
                None,
            )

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
        flags = raw.KVIKIO_SELECT_UNPACK * unpack | raw.KVIKIO_SELECT_SATURATE * saturate
        return self._start(True, out, key, flags, stream)

    def pwrite(self, buf: Any, key: Any = ..., *, stream: Any = None) -> IOFuture:
        """Starts writing `buf`, which must have this array's type and the selection's shape."""
        return self._start(False, buf, key, 0, stream)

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
        if out is None:
            if dtype is None:
                dtype = np.float64 if unpack and self.dtype.kind != "f" else self.dtype
            out = importlib.import_module("cupy" if gpu else "numpy").empty(
                self._selected_shape(key), dtype
            )
        self.pread(out, key, unpack=unpack, saturate=saturate)._wait_or_cancel()
        return out

    def write(self, buf: Any, key: Any = ...) -> None:
        """Writes as `pwrite` does, and waits."""
        self.pwrite(buf, key)._wait_or_cancel()

    def __getitem__(self, key: Any) -> Any:
        return self.read(key)[()]

    def __setitem__(self, key: Any, values: Any) -> None:
        """Casts and broadcasts as NumPy does, but refuses a number that does not fit."""
        is_foreign = not isinstance(values, np.ndarray) and hasattr(values, "__dlpack__")
        if not is_foreign:
            values = np.broadcast_to(
                np.require(cast(values, self.dtype), None, "A"), self._selected_shape(key)
            )
        elif hasattr(values, "__array_function__"):
            values = np.broadcast_to(cast(values, self.dtype), self._selected_shape(key))
        self.write(values, key)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("reading it makes a copy")
        return cast(self.read(), np.dtype(self.dtype if dtype is None else dtype))


def open_array(path: PathLike, name: str = "", mode: str = "r", sparse: bool = False) -> Array:
    """Opens a Zarr array, or a dataset in an HDF5 or NetCDF-4 file, by path or URL. `mode` is r or r+.

    With `sparse`, a missing tile of a virtual dataset reads as the fill value, and is no error.
    """
    options = raw.kvikio_file_options(flags=raw.KVIKIO_OPEN_SPARSE * sparse)
    arguments = (c_text(path), c_text(name), c_text(mode), options)
    return Array(produce(c.c_void_p, raw.kvikio_array_open, *arguments), path, name, mode, sparse)
