"""Batches, which move many ranges of files in one request."""

import contextlib
import ctypes as c
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kvikio import raw
from kvikio._buffers import View, range_of, view_of
from kvikio._extents import extents_of
from kvikio._files import File, is_local
from kvikio._futures import IOFuture, check_full_count, io_options, kept_for
from kvikio._library import PathLike, c_text, unsigned
from kvikio._requests import Handle
from kvikio.errors import produce

# An item is an open file or a path, a contiguous buffer, and an offset in the file.
Item = tuple[File | PathLike, Any, int]
Numbers = NDArray[np.uint64]


class BatchFuture(IOFuture):
    """The future of a batch.

    `get` returns the sum of the items' bytes, or raises the failure of the first failed item.
    """

    def __init__(
        self,
        start: Callable[[Any], int],
        buffers: object,
        handles: Sequence[Handle],
        sizes: Numbers,
    ) -> None:
        self._sizes = sizes
        super().__init__(start, buffers, handles, int(sizes.sum()))

    def item(self, index: int) -> int:
        """Waits for the batch, and returns one item's bytes or raises its failure."""
        index = range(len(self._sizes))[index]
        self._request.wait()
        return check_full_count(
            produce(c.c_size_t, raw.kvikio_future_item, self._request.pointer, index),
            int(self._sizes[index]),
        )


class _Batch(NamedTuple):
    """A batch's items, by column."""

    # One for each item, or one for all.
    files: Sequence[File | PathLike]
    addresses: Numbers
    sizes: Numbers
    offsets: Numbers
    views: list[View]
    owners: object


def _numbers(values: ArrayLike, name: str) -> Numbers:
    """Returns a copy of whole numbers, or raises where a cast would change one."""
    numbers = np.asarray(values)
    if numbers.ndim > 1:
        raise ValueError(f"`{name}` must have one dimension, and not {numbers.ndim}")
    if numbers.dtype.kind in "iu":
        for extreme in (numbers.min(initial=0), numbers.max(initial=0)):
            unsigned(int(extreme), name)
        return numbers.astype(np.uint64)
    # NumPy makes floats of a list that mixes signed and unsigned integers.
    each = np.asarray(values, object)
    return np.array([unsigned(it, name) for it in each.flat], np.uint64).reshape(each.shape)


def _of_items(is_read: bool, items: Iterable[Item], stream: Any) -> _Batch:
    items = list(items)
    buffers = (buffer for _, buffer, _ in items)
    addresses, sizes, views, owners = extents_of(buffers, is_destination=is_read, stream=stream)
    offsets = _numbers([item[2] for item in items], "offset")
    files = [item[0] for item in items]
    return _Batch(files, np.asarray(addresses), np.asarray(sizes), offsets, views, owners)


def _of_arrays(
    is_read: bool,
    file: File | PathLike,
    buffer: Any,
    columns: dict[str, ArrayLike | None],
    stream: Any,
) -> _Batch:
    view = view_of(buffer, is_destination=is_read, stream=stream)
    address, room = range_of(view, None)
    given = {name: _numbers(it, name) for name, it in columns.items() if it is not None}
    if "offsets" not in given or "sizes" not in given:
        raise TypeError("a batch with one buffer needs `offsets` and `sizes`")
    lengths = {name: len(it) for name, it in given.items() if it.ndim}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the arrays have different lengths: {lengths}")
    count = next(iter(lengths.values()), 1)
    offsets, sizes = (np.broadcast_to(given[name], count) for name in ("offsets", "sizes"))
    # A sum can only wrap around after an item that is refused below.
    starts = given["buffer_offsets"] if "buffer_offsets" in given else np.cumsum(sizes) - sizes
    starts = np.broadcast_to(starts, count)
    for index in np.flatnonzero((starts > room) | (starts + sizes > room))[:1]:
        raise ValueError(
            f"item {index}: {sizes[index]} bytes at offset {starts[index]} do not fit in a buffer"
            f" of {room} bytes"
        )
    return _Batch([file], starts + np.uint64(address), sizes, offsets, [view], view.owner)


def _gather(
    is_read: bool, first: Any, buffer: Any, stream: Any, **columns: ArrayLike | None
) -> _Batch:
    if buffer is not None:
        return _of_arrays(is_read, first, buffer, columns, stream)
    if any(column is not None for column in columns.values()):
        raise TypeError("a batch with `offsets` or `sizes` needs a file and a buffer")
    return _of_items(is_read, first, stream)


def _start(
    is_read: bool, batch: _Batch, mode: str, flags: int, stream: Any, snapshot: bool = False
) -> BatchFuture:
    distinct = dict.fromkeys(batch.files)
    handles = {file: file._handle for file in distinct if isinstance(file, File)}
    if handles and len(handles) < len(distinct):
        raise TypeError("a batch names either open files or paths")
    paths = {it: c.c_char_p(c_text(it)) for it in distinct if not isinstance(it, File)}
    options = io_options(batch.views, stream, snapshot=snapshot)
    with contextlib.ExitStack() as stack:
        pointers: dict[Any, int] = {
            **{path: c.cast(text, c.c_void_p).value or 0 for path, text in paths.items()},
            **{file: stack.enter_context(handle.borrowed()) for file, handle in handles.items()},
        }
        # Each row is a kvikio_range, or a kvikio_path_range.
        table = np.empty((len(batch.sizes), 4), np.uint64)
        table[:, 0] = [pointers[file] for file in (distinct if len(distinct) == 1 else batch.files)]
        table[:, 1], table[:, 2], table[:, 3] = batch.addresses, batch.sizes, batch.offsets
        row = raw.kvikio_range if handles else raw.kvikio_path_range
        ranges = c.cast(table.ctypes.data, c.POINTER(row))
        open_arguments: list[Any]
        if handles:
            call, open_arguments = raw.kvikio_read_batch if is_read else raw.kvikio_write_batch, []
        elif is_read:
            call, open_arguments = raw.kvikio_read_path_batch, [None]
        else:
            call = raw.kvikio_write_path_batch
            open_arguments = [c_text(mode), raw.kvikio_file_options(flags=flags)]
        return BatchFuture(
            lambda out: call(ranges, len(table), *open_arguments, options, out),
            kept_for(options, batch.owners),
            list(handles.values()),
            batch.sizes,
        )


def read_batch(
    items: Iterable[Item] | File | PathLike,
    buffer: Any = None,
    offsets: ArrayLike | None = None,
    sizes: ArrayLike | None = None,
    buffer_offsets: ArrayLike | None = None,
    *,
    stream: Any = None,
) -> BatchFuture:
    """Starts filling the buffer of each `(file, buffer, offset)`.

    The files must be all open files or all paths.

    For many ranges of one file, give that file in place of the items, with one `buffer` and arrays
    of the ranges' `offsets` and `sizes`, in bytes. A single number counts for all ranges. They
    follow each other in the buffer, unless `buffer_offsets` says where each goes.
    """
    batch = _gather(
        True, items, buffer, stream, offsets=offsets, sizes=sizes, buffer_offsets=buffer_offsets
    )
    return _start(True, batch, "r", 0, stream)


def write_batch(
    items: Iterable[Item] | File | PathLike,
    buffer: Any = None,
    offsets: ArrayLike | None = None,
    sizes: ArrayLike | None = None,
    buffer_offsets: ArrayLike | None = None,
    *,
    flags: str | None = None,
    atomic: bool = False,
    stream: Any = None,
    snapshot: bool = False,
) -> BatchFuture:
    """Starts writing the buffer of each `(file, buffer, offset)`, or ranges as for `read_batch`.

    A file named by its path is created if it is missing, and keeps the bytes that are not written.
    `flags` is a mode as for fopen, so "w" empties the file first. `atomic` replaces the file in one
    step. A remote object is always replaced. `snapshot` is as for `CuFile.pwrite`.
    """
    batch = _gather(
        False, items, buffer, stream, offsets=offsets, sizes=sizes, buffer_offsets=buffer_offsets
    )
    bits = raw.KVIKIO_OPEN_ATOMIC * atomic
    paths = {file for file in batch.files if not isinstance(file, File)}
    if flags is None and not atomic and any(is_local(path) for path in paths):
        bits = raw.KVIKIO_OPEN_NO_TRUNCATE
    return _start(False, batch, flags or "w", bits, stream, snapshot)
