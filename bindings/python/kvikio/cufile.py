"""The file class, and functions that inspect and empty the page cache."""

import contextlib
import ctypes as c
import fcntl
import io
import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from kvikio import raw
from kvikio._files import File, is_local, open_file
from kvikio._futures import IOFuture, start_on
from kvikio._library import PathLike, unsigned
from kvikio.errors import KvikioError, check

__all__ = [
    "CuFile",
    "IOFuture",
    "IOFutureStream",
    "clear_page_cache",
    "drop_file_page_cache",
    "drop_system_page_cache",
    "get_page_cache_info",
]

IOFutureStream = IOFuture


class CuFile(File):
    """A file or a URL, with a mode as for C's fopen. Buffers are in host or device memory.

    With `atomic`, and for an upload, the new file appears at `close`, and not after an exception in
    a `with` block. Without `truncate`, mode "w" keeps what the file holds.
    """

    _publishes = False

    def __init__(
        self, file: PathLike, flags: str = "r", *, atomic: bool = False, truncate: bool = True
    ) -> None:
        self._publishes = atomic or (not is_local(file) and flags.startswith("w"))
        bits = raw.KVIKIO_OPEN_ATOMIC * self._publishes | raw.KVIKIO_OPEN_NO_TRUNCATE * (
            not truncate
        )
        self._handle = open_file(
            file, flags, raw.kvikio_file_options(flags=bits, permissions=0o644)
        )

    def close(self) -> None:
        """Waits for the transfers, publishes an atomic file or an upload, and closes the file.

        Raises the failure of any write that nothing has waited for.
        """
        self._handle.wait_for_requests()
        try:
            if self._publishes and not self.closed:
                with self._handle.borrowed() as file:
                    check(raw.kvikio_file_publish(file))
        finally:
            status = self._handle.close()
        check(status)

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._handle.pointer is None

    def fileno(self) -> int:
        """Returns the file descriptor, which this object still owns."""
        return self._get(c.c_int32, raw.kvikio_file_fd)

    def open_flags(self) -> int:
        """Returns the descriptor's status flags, such as os.O_RDWR."""
        return fcntl.fcntl(self.fileno(), fcntl.F_GETFL)

    def is_direct_io_supported(self) -> bool:
        """Returns whether the file can be opened with O_DIRECT."""
        try:
            return self._get(c.c_int32, raw.kvikio_file_direct_fd) >= 0
        except KvikioError:
            return False

    def nbytes(self) -> int:
        """Returns the file's current size."""
        return self._get(c.c_uint64, raw.kvikio_file_size)

    def sync(self) -> None:
        """Waits for the writes so far, and makes them durable."""
        self._handle.wait_for_requests()
        with self._handle.borrowed() as file:
            check(raw.kvikio_file_sync(file))

    def start_sync(self) -> IOFuture:
        """Starts what `sync` does."""
        return start_on(self._handle, raw.kvikio_file_start_sync)

    def start_publish(self) -> IOFuture:
        """Starts publishing an atomic file or an upload, which then takes no more transfers."""
        future = start_on(self._handle, raw.kvikio_file_start_publish)
        self._publishes = False
        return future

    def pread(
        self, buf: Any, size: int | None = None, file_offset: int = 0, task_size: int | None = None
    ) -> IOFuture:
        """Starts reading `size` bytes, or the whole buffer.

        The future raises EndOfFileError if the file ends first.
        """
        return self._start(True, buf, size, file_offset, task_size=task_size)

    def pwrite(
        self,
        buf: Any,
        size: int | None = None,
        file_offset: int = 0,
        task_size: int | None = None,
        *,
        stream: Any = None,
        snapshot: bool = False,
    ) -> IOFuture:
        """Starts writing `size` bytes, or the whole buffer.

        A `snapshot` copies the buffer first, which is then free on return, or for later work on its
        stream.
        """
        return self._start(
            False, buf, size, file_offset, task_size=task_size, stream=stream, snapshot=snapshot
        )

    def read(
        self, buf: Any, size: int | None = None, file_offset: int = 0, task_size: int | None = None
    ) -> int:
        """Reads as `pread` does, waits, and returns the number of bytes."""
        return self.pread(buf, size, file_offset, task_size)._wait_or_cancel()

    def write(
        self, buf: Any, size: int | None = None, file_offset: int = 0, task_size: int | None = None
    ) -> int:
        """Writes as `pwrite` does, waits, and returns the number of bytes."""
        return self.pwrite(buf, size, file_offset, task_size)._wait_or_cancel()

    def raw_read(
        self, buf: Any, size: int | None = None, file_offset: int = 0, dev_offset: int = 0
    ) -> int:
        """Reads as `read` does, starting `dev_offset` bytes into the buffer."""
        return self._start(True, buf, size, file_offset, buffer_offset=dev_offset)._wait_or_cancel()

    def raw_write(
        self, buf: Any, size: int | None = None, file_offset: int = 0, dev_offset: int = 0
    ) -> int:
        """Writes as `write` does, starting `dev_offset` bytes into the buffer."""
        return self._start(
            False, buf, size, file_offset, buffer_offset=dev_offset
        )._wait_or_cancel()

    def raw_read_async(
        self,
        buf: Any,
        raw_stream: Any,
        size: int | None = None,
        file_offset: int = 0,
        dev_offset: int = 0,
    ) -> IOFuture:
        """Queues a `raw_read` on a stream, after its earlier work and before its later work."""
        return self._start(
            True, buf, size, file_offset, buffer_offset=dev_offset, stream=raw_stream
        )

    def raw_write_async(
        self,
        buf: Any,
        raw_stream: Any,
        size: int | None = None,
        file_offset: int = 0,
        dev_offset: int = 0,
    ) -> IOFuture:
        """Queues a `raw_write` on a stream, after its earlier work and before its later work."""
        return self._start(
            False, buf, size, file_offset, buffer_offset=dev_offset, stream=raw_stream
        )

    def pwrite_strided(
        self,
        buf: Any,
        file_offset: int = 0,
        file_strides: Sequence[int] | None = None,
        stream: Any = None,
        *,
        snapshot: bool = False,
    ) -> IOFuture:
        """Starts writing an array of any layout, with arguments as for `pread_strided`.

        The file's bytes between the elements are left alone. `snapshot` is as for `pwrite`.
        """
        return self._start_strided(False, buf, file_offset, file_strides, stream, snapshot)

    def write_strided(
        self, buf: Any, file_offset: int = 0, file_strides: Sequence[int] | None = None
    ) -> int:
        """Writes as `pwrite_strided` does, waits, and returns the number of bytes."""
        return self.pwrite_strided(buf, file_offset, file_strides)._wait_or_cancel()


@contextlib.contextmanager
def _descriptor_of(file: PathLike | int | io.IOBase) -> Iterator[int]:
    if isinstance(file, str | bytes | os.PathLike):
        with CuFile(file) as opened:
            yield opened.fileno()
    elif isinstance(file, int) or hasattr(file, "fileno"):
        yield file if isinstance(file, int) else file.fileno()
    else:
        raise ValueError("`file` must be a path, a descriptor or an open file")


def get_page_cache_info(
    file: PathLike | int | io.IOBase, offset: int = 0, length: int = 0
) -> tuple[int, int]:
    """Returns how many pages of a range are in the page cache, and how many it has in all.

    A length of 0 means the rest of the file.
    """
    cached, total = c.c_uint64(), c.c_uint64()
    with _descriptor_of(file) as descriptor:
        check(
            raw.kvikio_page_cache_query(
                descriptor, unsigned(offset, "offset"), unsigned(length, "length"), cached, total
            )
        )
    return cached.value, total.value


def drop_file_page_cache(
    file: PathLike | int | io.IOBase, offset: int = 0, length: int = 0, sync_first: bool = True
) -> None:
    """Evicts a range of a file from the page cache.

    A length of 0 means the rest of the file. Dirty pages can be evicted only with `sync_first`.
    """
    flags = raw.KVIKIO_DROP_SYNC_FIRST * sync_first
    with _descriptor_of(file) as descriptor:
        check(
            raw.kvikio_page_cache_drop(
                descriptor, unsigned(offset, "offset"), unsigned(length, "length"), flags
            )
        )


def drop_system_page_cache(
    reclaim_dentries_and_inodes: bool = True, sync_first: bool = True
) -> bool:
    """Empties the machine's page cache. Returns False if it cannot, as for any user but root."""
    flags = (
        raw.KVIKIO_DROP_INODES * reclaim_dentries_and_inodes
        | raw.KVIKIO_DROP_SYNC_FIRST * sync_first
    )
    return bool(raw.kvikio_page_cache_drop_all(flags) == raw.KVIKIO_OK)


def clear_page_cache(
    reclaim_dentries_and_inodes: bool = True, clear_dirty_pages: bool = True
) -> bool:
    """A deprecated name for `drop_system_page_cache`."""
    warnings.warn("call drop_system_page_cache instead", FutureWarning, stacklevel=2)
    return drop_system_page_cache(reclaim_dentries_and_inodes, clear_dirty_pages)
