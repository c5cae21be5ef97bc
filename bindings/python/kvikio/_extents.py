"""Finds the memory of many contiguous buffers, without a full view of each."""

import ctypes as c
from array import array
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from kvikio._buffers import View, range_of, view_of

# A buffer's address and size, what keeps its memory alive, and a key that it shares with the
# buffers whose stream it has. None means that the buffer needs a view.
Found = tuple[int, int, object, Hashable] | None
Shortcut = Callable[[Any], Found]


class Extents(NamedTuple):
    """The addresses and sizes of some buffers."""

    addresses: "array[int]"
    sizes: "array[int]"
    # One view for each stream that any of the buffers has.
    views: list[View]
    # The objects that keep the memory alive.
    owners: list[object]


def _of_numpy(buffer: Any) -> Found:
    try:
        # This is the quickest way to the address. It refuses gaps, and memory that is read-only.
        address = c.addressof(c.c_char.from_buffer(buffer))
    except (BufferError, TypeError, ValueError):
        return None
    return None if buffer.dtype.hasobject else (address, buffer.nbytes, buffer, None)


def _of_cupy(buffer: Any) -> Found:
    memory = buffer.data
    return (
        (memory.ptr, buffer.nbytes, buffer, memory.device_id) if buffer.flags.c_contiguous else None
    )


def _of_torch(buffer: Any) -> Found:
    try:
        if (
            buffer.requires_grad
            or buffer.is_conj()
            or buffer.is_neg()
            or not buffer.is_contiguous()
        ):
            return None
        # The tensor may be given other memory meanwhile.
        return buffer.data_ptr(), buffer.nbytes, buffer.untyped_storage(), buffer.device
    except RuntimeError:
        return None


def _shortcut_for(kind: type) -> Shortcut:
    """A subclass has none, since it may export other memory than its attributes show."""
    if kind is np.ndarray:
        return _of_numpy
    known = {("cupy", "ndarray"): _of_cupy, ("torch", "Tensor"): _of_torch}
    return known.get((kind.__module__, kind.__name__), lambda _: None)


def extents_of(buffers: Iterable[Any], *, is_destination: bool, stream: Any) -> Extents:
    """Describes buffers for a request that will go on `stream`. Raises as `view_of` does."""
    addresses, sizes = array("Q"), array("Q")
    views: dict[int | None, View] = {}
    owners: list[object] = []
    kinds: dict[type, tuple[Shortcut, set[Hashable]]] = {}
    for buffer in buffers:
        kind = type(buffer)
        shortcut, viewed = kinds.get(kind) or kinds.setdefault(kind, (_shortcut_for(kind), set()))
        found = shortcut(buffer)
        if found and found[3] in viewed:
            address, size, owner, _ = found
        else:
            view = view_of(buffer, is_destination=is_destination, stream=stream)
            address, size = range_of(view, None)
            views[view.stream], owner = view, view.owner
            if found:
                viewed.add(found[3])
        addresses.append(address)
        sizes.append(size)
        owners.append(owner)
    return Extents(addresses, sizes, list(views.values()), owners)
