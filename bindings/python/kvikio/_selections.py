"""Selections and their buffers, as the structs of the C API."""

import ctypes as c
import sys
from array import array as Words
from collections.abc import Sequence
from typing import Any

from kvikio import raw
from kvikio._buffers import View
from kvikio._futures import IOFuture, io_options, kept_for
from kvikio._keys import Selected
from kvikio._library import c_list
from kvikio._requests import Handle

# The words of a `kvikio_selection`, up to `indices`.
_FIELDS = 9


def packed_selection(
    selected: Selected, strides: Sequence[int], element_type: int = 0, flags: int = 0
) -> "Words[int]":
    """Returns a `kvikio_selection` with its lists behind it. `strides` is for each axis of the result.

    The ABI fixes the struct's layout, and ctypes would take far longer to fill it.
    """
    memory_strides = selected.memory_strides(strides)
    if memory_strides is None:
        raise ValueError("the buffer must be contiguous along the axes of the index arrays")
    rank, lists = len(memory_strides), selected.lists
    flags |= raw.KVIKIO_SELECT_POINTS * selected.are_points
    fields = [8 * _FIELDS, flags, rank, 0, 0, 0, 0, element_type, 0]
    words = Words("q", fields + selected.starts + selected.counts + selected.steps + memory_strides)
    if lists:
        words.extend(lists[at].ctypes.data if at in lists else 0 for at in range(rank))
    start, size = words.buffer_info()[0] + 8 * _FIELDS, 8 * rank
    words[3], words[4], words[5], words[6] = start, start + size, start + 2 * size, start + 3 * size
    words[8] = start + 4 * size if lists else 0
    return words


def layout_of(view: View, element_type: int) -> raw.kvikio_selection:
    """Returns a buffer's shape, strides and type, for the library to check."""
    return raw.kvikio_selection(
        rank=len(view.shape),
        count=c_list(c.c_uint64, view.shape),
        memory_stride=c_list(c.c_int64, view.strides),
        element_type=element_type,
    )


class Items:
    """The selections of one request, with all that must live until the request ends."""

    def __init__(self) -> None:
        self._items: list[tuple[Handle, int, Words[int]]] = []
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
        if 0 not in selected.shape:
            self._items.append(
                (array, address, packed_selection(selected, strides, element_type, flags))
            )
            self._kept.append(selected.lists)

    def start(
        self, is_read: bool, arrays: Sequence[Handle], stream: Any, snapshot: bool = False
    ) -> IOFuture:
        """Starts the request. `arrays` has each array once."""
        call = raw.kvikio_array_pread_many if is_read else raw.kvikio_array_pwrite_many
        options, borrowed = io_options(self._views, stream, snapshot=snapshot), {}
        try:
            for array in arrays:
                borrowed[array] = array.borrow()
            # No size limit is needed, since the counts are the buffer's own shape.
            words = Words("q")
            for array, address, selection in self._items:
                words.extend((borrowed[array], address, sys.maxsize, selection.buffer_info()[0]))
            items = c.cast(words.buffer_info()[0], c.POINTER(raw.kvikio_array_item))
            return IOFuture(
                lambda out: call(items, len(self._items), options, out),
                kept_for(options, self._views),
                arrays,
                None,
            )
        finally:
            for array in borrowed:
                array.give_back()
