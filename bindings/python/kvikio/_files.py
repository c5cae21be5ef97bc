"""The base class of local, mapped and remote files."""

import ctypes as c
from collections.abc import Callable, Sequence
from typing import Any, Self

from kvikio import raw
from kvikio._buffers import packed_strides, range_of, view_of
from kvikio._futures import IOFuture, io_options, kept_for
from kvikio._library import PathLike, c_list, c_text, unsigned
from kvikio._requests import Handle
from kvikio.errors import check, produce


def is_local(path: PathLike) -> bool:
    """Returns whether the path names a local file, and not a remote one."""
    endpoint = produce(c.c_uint32, raw.kvikio_path_endpoint, c_text(path), None)
    return bool(endpoint == raw.KVIKIO_ENDPOINT_LOCAL)


def open_file(path: PathLike, mode: str, options: raw.kvikio_file_options) -> Handle:
    """Opens a path or a URL through the C API, with a mode as for fopen."""
    pointer = produce(c.c_void_p, raw.kvikio_file_open, c_text(path), c_text(mode), options)
    return Handle(pointer, raw.kvikio_file_close, "file")


class File:
    """An open file, with the transfers that CuFile, Mmap and RemoteFile share."""

    _handle: Handle

    def close(self) -> None:
        """Waits for the file's transfers, and closes it.

        Raises the failure of any write that nothing has waited for.
        """
        check(self._handle.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            # The first failure is the one to report.
            self._handle.close()

    def __reduce__(self) -> Any:
        raise TypeError("an open file cannot be pickled or copied")

    def _get(self, kind: Any, call: Callable[..., int]) -> int:
        """Returns the number that a getter of the C API stores in an output of the type `kind`."""
        with self._handle.borrowed() as file:
            return int(produce(kind, call, file))

    def _start(
        self,
        is_read: bool,
        buffer: Any,
        size: int | None,
        offset: int,
        *,
        buffer_offset: int = 0,
        stream: Any = None,
        task_size: int | None = None,
        snapshot: bool = False,
    ) -> IOFuture:
        """Starts a transfer between the file at `offset` and a contiguous buffer."""
        view = view_of(buffer, is_destination=is_read, stream=stream)
        address, size = range_of(view, size, buffer_offset)
        call = raw.kvikio_file_pread if is_read else raw.kvikio_file_pwrite
        offset = unsigned(offset, "file_offset")
        options = io_options([view], stream, task_size, snapshot)
        with self._handle.borrowed() as file:
            return IOFuture(
                lambda out: call(file, address, size, offset, options, out),
                kept_for(options, view),
                [self._handle],
                size,
            )

    def _start_strided(
        self,
        is_read: bool,
        buffer: Any,
        offset: int,
        strides: Sequence[int] | None,
        stream: Any,
        snapshot: bool = False,
    ) -> IOFuture:
        view = view_of(buffer, is_destination=is_read, stream=stream)
        strides = packed_strides(view.shape, view.itemsize) if strides is None else strides
        if len(strides) != len(view.shape) or any(abs(stride) >> 63 for stride in strides):
            raise ValueError(
                f"`file_strides` needs a number of bytes for each of {len(view.shape)} dimensions"
            )
        dimensions = [
            axis for axis in zip(view.shape, view.strides, strides, strict=True) if axis[0] != 1
        ]
        call = raw.kvikio_file_pread_strided if is_read else raw.kvikio_file_pwrite_strided
        arguments = (
            view.address,
            view.itemsize,
            unsigned(offset, "file_offset"),
            c_list(raw.kvikio_dimension, dimensions),
            len(dimensions),
        )
        options = io_options([view], stream, snapshot=snapshot)
        with self._handle.borrowed() as file:
            return IOFuture(
                lambda out: call(file, *arguments, options, out),
                kept_for(options, view),
                [self._handle],
                view.nbytes,
            )

    def pread_strided(
        self,
        buf: Any,
        file_offset: int = 0,
        file_strides: Sequence[int] | None = None,
        stream: Any = None,
    ) -> IOFuture:
        """Starts filling an array of any layout.

        `file_strides` count bytes, and the default is C order without gaps.
        """
        return self._start_strided(True, buf, file_offset, file_strides, stream)

    def read_strided(
        self, buf: Any, file_offset: int = 0, file_strides: Sequence[int] | None = None
    ) -> int:
        """Reads as `pread_strided` does, waits, and returns the number of bytes."""
        return self.pread_strided(buf, file_offset, file_strides)._wait_or_cancel()
