"""Selections and their buffers, as the structs of the C API."""

import ctypes as c
import sys
from collections.abc import Sequence
from typing import Any

from kvikio import raw
from kvikio._buffers import View
from kvikio._futures import IOFuture, io_options
from kvikio._keys import Selected
from kvikio._library import c_list
from kvikio._requests import Handle

_LISTS = (
    ("start", c.c_uint64),
    ("count", c.c_uint64),
    ("step", c.c_int64),
    ("memory_stride", c.c_int64),
)


class CSelection:
    """A `kvikio_selection` with room for its lists. Filling it again is far faster than making one."""

    def __init__(self, rank: int) -> None:
        self._numbers = (c.c_int64 * (4 * rank))()
        first = c.addressof(self._numbers)
        lists = {
            name: c.cast(first + 8 * rank * at, c.POINTER(kind))
            for at, (name, kind) in enumerate(_LISTS)
        }
        self.struct = raw.kvikio_selection(rank=rank, **lists)

    def fill(self, selected: Selected, strides: list[int]) -> None:
        """Sets the lists that every selection has. `strides` has an entry for each dimension."""
        self._numbers[:] = [*selected.starts, *selected.counts, *selected.steps, *strides]


class Items:
    """The selections of one request, with all that must live until the request ends."""

    def __init__(self) -> None:
        self._items: list[tuple[Handle, int, raw.kvikio_selection]] = []
        self._views: list[View] = []
        self._kept: list[object] = []

    def keep(self, view: View) -> None:
        """Orders the request after a buffer's stream, and keeps the buffer alive."""
        self._views.append(view)

    def add(
        self,
        array: Handle,
        selected: Selected,
        address: int,
        strides: Sequence[int],
        element_type: int,
        flags: int,
    ) -> None:
        """Adds a selection. `strides` has an entry for each axis of the result."""
        if 0 in selected.shape:
            return
        memory_strides = selected.memory_strides(strides)
        if memory_strides is None:
            raise ValueError("the buffer must be contiguous along the axes of the index arrays")
        rank = len(selected.starts)
        selection = CSelection(rank)
        selection.fill(selected, memory_strides)
        struct = selection.struct
        struct.element_type, struct.flags = (
            element_type,
            flags | raw.KVIKIO_SELECT_POINTS * selected.are_points,
        )
        if selected.lists:
            kind = c.POINTER(c.c_uint64)
            lists = (selected.lists.get(at) for at in range(rank))
            struct.indices = c_list(
                kind, [None if it is None else it.ctypes.data_as(kind) for it in lists]
            )
        self._items.append((array, address, struct))
        self._kept.append((selection, selected.lists))

    def start(self, is_read: bool, arrays: Sequence[Handle], stream: Any) -> IOFuture:
        """Starts the request. `arrays` has each array once."""
        call = raw.kvikio_array_pread_many if is_read else raw.kvikio_array_pwrite_many
        options, borrowed = io_options(self._views, stream), {}
        try:
            for array in arrays:
                borrowed[array] = array.borrow()
            # No size limit is needed, since the counts are the buffer's own shape.
            items = c_list(
                raw.kvikio_array_item,
                [
                    (borrowed[array], address, sys.maxsize, c.pointer(it))
                    for array, address, it in self._items
                ],
            )
            return IOFuture(
                lambda out: call(items, len(items), options, out), self._views, arrays, None
            )
        finally:
            for array in borrowed:
                array.give_back()
