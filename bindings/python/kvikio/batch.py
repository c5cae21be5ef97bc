"""Batches, which move many ranges of files in one request."""

import contextlib
import ctypes as c
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from kvikio import raw
from kvikio._buffers import range_of, view_of
from kvikio._files import File, is_local
from kvikio._futures import IOFuture, check_full_count, io_options
from kvikio._library import PathLike, c_list, c_text, unsigned
from kvikio._requests import Handle
from kvikio.errors import produce

# An item is an open file or a path, a contiguous buffer, and an offset in the file.
Item = tuple[File | PathLike, Any, int]


class BatchFuture(IOFuture):
    """The future of a batch.

    `get` returns the sum of the items' bytes, or raises the failure of the first failed item.
    """

    def __init__(
        self,
        start: Callable[[Any], int],
        buffers: object,
        handles: Sequence[Handle],
        sizes: list[int],
    ) -> None:
        self._sizes = sizes
        super().__init__(start, buffers, handles, sum(sizes))

    def item(self, index: int) -> int:
        """Waits for the batch, and returns one item's bytes or raises its failure."""
        index = range(len(self._sizes))[index]
        self._request.wait()
        return check_full_count(
            produce(c.c_size_t, raw.kvikio_future_item, self._request.pointer, index),
            self._sizes[index],
        )


def _start(is_read: bool, items: Iterable[Item], mode: str, flags: int, stream: Any) -> BatchFuture:
    items = list(items)
    views = [view_of(buffer, is_destination=is_read, stream=stream) for _, buffer, _ in items]
    places = [
        (*range_of(view, None), unsigned(item[2], "offset"))
        for view, item in zip(views, items, strict=True)
    ]
    files = {file: file._handle for file, _, _ in items if isinstance(file, File)}
    options = io_options(views, stream)
    with contextlib.ExitStack() as stack:
        pointers: dict[Any, int] = {
            file: stack.enter_context(handle.borrowed()) for file, handle in files.items()
        }
        if files and not all(isinstance(file, File) for file, _, _ in items):
            raise TypeError("a batch names either open files or paths")
        sources = [
            pointers[file] if isinstance(file, File) else c_text(file) for file, _, _ in items
        ]
        ranges = c_list(
            raw.kvikio_range if files else raw.kvikio_path_range,
            [(source, *place) for source, place in zip(sources, places, strict=True)],
        )
        open_arguments: list[Any]
        if files:
            call, open_arguments = raw.kvikio_read_batch if is_read else raw.kvikio_write_batch, []
        elif is_read:
            call, open_arguments = raw.kvikio_read_path_batch, [None]
        else:
            call, open_arguments = (
                raw.kvikio_write_path_batch,
                [c_text(mode), raw.kvikio_file_options(flags=flags)],
            )
        sizes = [size for _, size, _ in places]
        return BatchFuture(
            lambda out: call(ranges, len(items), *open_arguments, options, out),
            views,
            list(files.values()),
            sizes,
        )


def read_batch(items: Iterable[Item], *, stream: Any = None) -> BatchFuture:
    """Starts filling the buffer of each `(file, buffer, offset)`.

    The files must be all open files or all paths.
    """
    return _start(True, items, "r", 0, stream)


def write_batch(
    items: Iterable[Item], *, flags: str | None = None, atomic: bool = False, stream: Any = None
) -> BatchFuture:
    """Starts writing the buffer of each `(file, buffer, offset)`.

    A file named by its path is created if it is missing, and keeps the bytes that are not written.
    `flags` is a mode as for fopen, so "w" empties the file first. `atomic` replaces the file in one
    step. A remote object is always replaced.
    """
    items, bits = list(items), raw.KVIKIO_OPEN_ATOMIC * atomic
    paths = {file for file, _, _ in items if not isinstance(file, File)}
    if flags is None and not atomic and any(is_local(path) for path in paths):
        bits = raw.KVIKIO_OPEN_NO_TRUNCATE
    return _start(False, items, flags or "w", bits, stream)
