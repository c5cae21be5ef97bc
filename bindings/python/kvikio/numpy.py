"""NumPy's `fromfile` and `tofile`, for host and device arrays."""

import contextlib
import ctypes as c
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kvikio import raw
from kvikio._buffers import packed_strides, view_of
from kvikio._requests import Handle
from kvikio.cufile import CuFile
from kvikio.errors import produce


@contextlib.contextmanager
def _opened(file: Any, mode: str) -> Iterator[tuple[CuFile, list[int]]]:
    """Yields a CuFile for a path or a Python file, and a list that holds the position.

    A Python file is afterwards moved to the position that the caller has left in the list.
    """
    if isinstance(file, str | bytes | os.PathLike):
        with CuFile(file, mode) as opened:
            yield opened, [0]
        return
    file.flush()
    position, opened = [file.tell()], CuFile.__new__(CuFile)
    opened._handle = Handle(
        produce(c.c_void_p, raw.kvikio_file_open_fd, file.fileno(), None),
        raw.kvikio_file_close,
        "file",
    )
    with opened:
        yield opened, position
    # The first seek drops what the Python file has buffered.
    file.seek(0, os.SEEK_END)
    file.seek(position[0])


def fromfile(
    file: Any,
    dtype: DTypeLike = float,
    count: int = -1,
    sep: str = "",
    offset: int = 0,
    *,
    like: Any = None,
) -> Any:
    """Reads up to `count` elements, into an array of the same library as `like`."""
    if sep:
        raise NotImplementedError("only binary files can be read")
    if offset < 0:
        raise ValueError("`offset` is negative")
    dtype = np.dtype(dtype)
    with _opened(file, "r") as (opened, position):
        start = position[0] + offset
        available = max(opened.nbytes() - start, 0) // dtype.itemsize
        count = available if count < 0 else min(count, available)
        array = (
            np.empty(count, dtype)
            if like is None
            else np.empty_like(like, shape=(count,), dtype=dtype)
        )
        position[0] = start + opened.read(array, file_offset=start)
    return array


def tofile(ary: Any, file: Any) -> None:
    """Writes a host or device array's elements in C order, to a path or an open file."""
    # The array is checked before the open, so that a wrong argument does not empty the file.
    view = view_of(ary, is_destination=False)
    is_plain = view.strides == packed_strides(view.shape, view.itemsize)
    with _opened(file, "w") as (opened, position):
        position[0] += (
            opened.write(ary, file_offset=position[0])
            if is_plain
            else opened.write_strided(ary, position[0])
        )


class LikeWrapper:
    """An argument for `numpy.fromfile(like=...)` that makes NumPy call this module's `fromfile`.

    The result is an array of the same library as the wrapped one.
    """

    def __init__(self, like: Any) -> None:
        self._like = like

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if func is not np.fromfile:
            return NotImplemented
        return fromfile(*args, like=self._like, **kwargs)
