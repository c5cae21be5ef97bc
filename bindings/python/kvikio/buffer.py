"""Registering device memory with cuFile, reserving memory for snapshots, and freeing bounce buffers."""

from typing import Any

from kvikio import raw
from kvikio._buffers import view_of
from kvikio._library import unsigned
from kvikio.defaults import counter
from kvikio.errors import check, produce


def _allocation_of(buffer: Any) -> raw.kvikio_memory_info:
    info: raw.kvikio_memory_info = produce(
        raw.kvikio_memory_info,
        raw.kvikio_memory_get_info,
        view_of(buffer, is_destination=False).address,
    )
    if info.kind not in (raw.KVIKIO_MEMORY_DEVICE, raw.KVIKIO_MEMORY_MANAGED):
        raise ValueError("the buffer is not in device memory")
    return info


def memory_register(buf: Any) -> None:
    """Registers with cuFile the whole allocation that holds the buffer.

    Does nothing where cuFile is not used.
    """
    allocation = _allocation_of(buf)
    check(raw.kvikio_cufile_register_buffer(None, allocation.base, allocation.size, 0))


def memory_deregister(buf: Any) -> None:
    """Undoes `memory_register` for the allocation that holds the buffer."""
    check(raw.kvikio_cufile_deregister_buffer(_allocation_of(buf).base))


def reserve_snapshots(nbytes: int) -> None:
    """Allocates memory for snapshots ahead of time: so much on the host, and the device's budget."""
    check(raw.kvikio_context_reserve_snapshots(None, unsigned(nbytes, "nbytes")))


def bounce_buffer_free() -> int:
    """Frees the idle bounce buffers, and returns how many pinned bytes they held."""
    before = counter("pinned.bytes")
    check(raw.kvikio_context_trim(None))
    return max(before - counter("pinned.bytes"), 0)
