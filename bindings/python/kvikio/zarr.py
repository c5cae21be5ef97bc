"""A store for zarr-python that reads into, and writes from, its host or device buffers."""

import asyncio
import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype
from zarr.storage import LocalStore

from kvikio._futures import IOFuture
from kvikio.cufile import CuFile


def _range_of(request: ByteRequest | None, size: int) -> range:
    match request:
        case None:
            return range(size)
        case RangeByteRequest(start, end):
            return range(size)[start:end]
        case OffsetByteRequest(offset):
            return range(size)[offset:]
        case SuffixByteRequest(suffix):
            return range(max(size - suffix, 0), size)
    raise TypeError(f"Unexpected byte_range, got {request}")


def _put(path: Path, value: Buffer, exclusive: bool) -> None:
    """Makes the file appear in one step. Like zarr-python, it does not wait for the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with CuFile(draft, "wx") as file:
            file.write_strided(value.as_array_like())
        (os.link if exclusive else os.replace)(draft, path)
    finally:
        draft.unlink(missing_ok=True)


class GDSStore(LocalStore):
    """A LocalStore whose reads and writes go through this library.

    zarr-python asks a store for one chunk at a time, so `kvikio.open_array` is many times faster.
    """

    def __repr__(self) -> str:
        return f"{type(self).__name__}('{self}')"

    def _start_get(
        self, key: str, prototype: BufferPrototype | None, request: ByteRequest | None
    ) -> tuple[IOFuture, Buffer] | None:
        try:
            file = CuFile(self.root / key)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return None
        prototype, wanted = (
            prototype or default_buffer_prototype(),
            _range_of(request, file.nbytes()),
        )
        array = prototype.nd_buffer.empty(shape=(len(wanted),), dtype="B").as_ndarray_like()
        # The request keeps the file open until it ends.
        return file.pread(array, file_offset=wanted.start), prototype.buffer.from_array_like(array)

    async def get(
        self,
        key: str,
        prototype: BufferPrototype | None = None,
        byte_range: ByteRequest | None = None,
    ) -> Buffer | None:
        """Returns a key's bytes in a buffer of the prototype's kind, or None if it is missing."""
        await self._ensure_open()
        if (started := self._start_get(key, prototype, byte_range)) is None:
            return None
        await started[0]
        return started[1]

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        """Reads many keys or ranges concurrently, each as `get` does."""
        # Each read holds a file open, so their number is limited.
        open_files = asyncio.Semaphore(64)

        async def get(key: str, request: ByteRequest | None) -> Buffer | None:
            async with open_files:
                return await self.get(key, prototype, request)

        return await asyncio.gather(*(get(*wanted) for wanted in key_ranges))

    async def _set(self, key: str, value: Buffer, exclusive: bool = False) -> None:
        await self._ensure_open()
        self._check_writable()
        if not isinstance(value, Buffer):
            raise TypeError(f"a store takes a Buffer, and not a {type(value).__name__}")
        await asyncio.to_thread(_put, self.root / key, value, exclusive)
