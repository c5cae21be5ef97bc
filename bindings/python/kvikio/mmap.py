"""Reading from a memory-mapped file."""

import ctypes as c
import mmap
from typing import Any

from kvikio import raw
from kvikio._files import File, open_file
from kvikio._futures import IOFuture
from kvikio._library import PathLike, unsigned
from kvikio.errors import check


class Mmap(File):
    """A read-only mapping of a part of a file. Of `map_flags`, only MAP_POPULATE has an effect."""

    def __init__(
        self,
        file_path: PathLike,
        flags: str = "r",
        initial_map_size: int | None = None,
        initial_map_offset: int = 0,
        mode: int = 0o644,
        map_flags: int | None = None,
    ) -> None:
        if not flags.startswith("r"):
            raise ValueError("a mapped file can only be read")
        self._handle = open_file(
            file_path, flags, raw.kvikio_file_options(compat_mode=raw.KVIKIO_COMPAT_ON)
        )
        self._length, start = self.file_size(), unsigned(initial_map_offset, "initial_map_offset")
        self._range = range(0)
        if self._length == 0:
            return
        if initial_map_size == 0:
            raise ValueError("`initial_map_size` is 0")
        self._range = range(
            start, self._length if initial_map_size is None else start + initial_map_size
        )
        if not self._range or self._range.stop > self._length:
            raise IndexError(f"the range to map is not within the file's {self._length} bytes")
        options = raw.kvikio_map_options(
            flags=raw.KVIKIO_MAP_POPULATE * bool((map_flags or 0) & mmap.MAP_POPULATE)
        )
        check(raw.kvikio_file_map(self._handle.pointer, start, len(self._range), options, None))

    def initial_map_size(self) -> int:
        """Returns the mapped range's size in bytes, or 0 once closed."""
        return 0 if self.closed() else len(self._range)

    def initial_map_offset(self) -> int:
        """Returns the mapped range's offset in the file, or 0 once closed."""
        return 0 if self.closed() else self._range.start

    def file_size(self) -> int:
        """Returns the whole file's current size, or 0 once closed."""
        return 0 if self.closed() else self._get(c.c_uint64, raw.kvikio_file_size)

    def closed(self) -> bool:
        """Returns whether `close` has been called."""
        return self._handle.pointer is None

    def pread(
        self, buf: Any, size: int | None = None, offset: int = 0, task_size: int | None = None
    ) -> IOFuture:
        """Starts reading at `offset` in the file.

        Without a size, it reads to the file's end. Raises IndexError if the range is not all
        mapped.
        """
        size = self._length - offset if size is None else size
        if not (self.closed() or self._range.start <= offset <= offset + size <= self._range.stop):
            raise IndexError("the range is not within the mapped one")
        return self._start(True, buf, size, offset, task_size=task_size)

    def read(self, buf: Any, size: int | None = None, offset: int = 0) -> int:
        """Reads as `pread` does, waits, and returns the number of bytes."""
        return self.pread(buf, size, offset)._wait_or_cancel()
