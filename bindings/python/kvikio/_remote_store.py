"""A Zarr store that reads a URL through the library, and so with its servers and credentials."""

import asyncio
import urllib.parse
from collections.abc import AsyncIterator, Iterable
from typing import Any, NoReturn

from zarr.abc.store import ByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype

from kvikio.cufile import CuFile
from kvikio.group import open_group
from kvikio.zarr import _range_of


class RemoteStore(Store):
    """A read-only store, for the metadata and for the few variables that the library cannot read."""

    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, url: str) -> None:
        super().__init__(read_only=True)
        self._url = url

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemoteStore) and other._url == self._url

    def _read(self, key: str, byte_range: ByteRequest | None) -> bytes | None:
        folder, mark, query = self._url.partition("?")
        is_web = self._url.lower().startswith(("http", "webhdfs", "swebhdfs"))
        if is_web:
            url = f"{folder.rstrip('/')}/{urllib.parse.quote(key)}{mark}{query}"
        else:
            url = f"{self._url.rstrip('/')}/{key}"
        try:
            file = CuFile(url)
        except FileNotFoundError:
            return None
        with file:
            wanted = _range_of(byte_range, file.nbytes())
            found = bytearray(len(wanted))
            file.read(found, file_offset=wanted.start)
        return bytes(found)

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        found = await asyncio.to_thread(self._read, key, byte_range)
        return None if found is None else prototype.buffer.from_bytes(found)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def exists(self, key: str) -> bool:
        return await self.get(key, default_buffer_prototype(), RangeByteRequest(0, 0)) is not None

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        group = await asyncio.to_thread(open_group, self._url, prefix.strip("/"))
        for name in (*group.arrays, *group.groups):
            yield name

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("this store only reads keys, and lists a group's members")

    set = delete = list = list_prefix = _refuse
