"""Loops over an array's rows, in which a call through ctypes would cost more than a row does."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from kvikio.errors import KvikioError

_MAX_BYTES = 4 << 20


class RowBuffer:
    """Serves `array[row]` and `array[row, ...]` for consecutive rows from fewer, larger reads.

    Each read is twice as long as the last, so a loop that stops has read at most twice its rows.
    The array's elements must not change.
    """

    def __init__(self) -> None:
        # The rest of the key; the first row that is kept, and those rows; and where the next read
        # would start, and its length. It is one tuple, so that threads can share it.
        self._last: tuple[tuple[Any, ...], int, Any, int, int] = ((), 0, (), 0, 0)

    def get(self, key: Any, read: Callable[[Any], Any]) -> Any:
        """Returns what `read(key)[()]` would."""
        row, rest = (key[0], key[1:]) if type(key) is tuple and key else (key, ())
        row = int(row) if isinstance(row, np.integer) else row
        if type(row) is not int or row < 0 or (rest and not all(map(_is_plain, rest))):
            return read(key)[()]
        last_rest, first, rows, next_row, next_count = self._last
        if rest == last_rest:
            if first <= row < first + len(rows):
                return rows[row - first].copy()
            if row == next_row and next_count > 1:
                # A failure may be a later row's, and so only the read below reports one.
                with contextlib.suppress(KvikioError):
                    if len(rows := read((slice(row, row + next_count), *rest))):
                        next_count = min(2 * next_count, _MAX_BYTES * len(rows) // rows.nbytes)
                        self._last = (rest, row, rows, row + len(rows), next_count)
                        return rows[0].copy()
        found = read(key)
        self._last = (rest, row, (), row + 1, 2 if 0 < 2 * found.nbytes <= _MAX_BYTES else 1)
        return found[()]


def _is_plain(index: Any) -> bool:
    if type(index) is slice:
        return all(type(it) is int or it is None for it in (index.start, index.stop, index.step))
    return type(index) is int or index is ...
