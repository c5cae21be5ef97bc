"""Reads scattered ranges from Python, and as a C caller does. Usage: batch.py FOLDER"""

import ctypes as c
import importlib.util
import statistics
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np

import kvikio
from kvikio import raw
from kvikio.errors import produce

COUNT, SIZE = 16384, 64 << 10

library = importlib.import_module("cupy" if importlib.util.find_spec("cupy") else "numpy")
rows = library.zeros((COUNT, SIZE // 8), "i8")
address = rows.ctypes.data if library.__name__ == "numpy" else rows.data.ptr
offsets = np.random.default_rng(0).permutation(COUNT) * SIZE


def rate(read: Callable[[], int]) -> float:
    rows[-1] = -1
    start = time.perf_counter()
    done = read()
    seconds = time.perf_counter() - start
    assert (done, int(rows[-1, 0])) == (rows.nbytes, offsets[-1] // 8)
    return done / seconds / 1e9


with tempfile.NamedTemporaryFile(dir=sys.argv[1]) as scratch:
    np.arange(rows.size).tofile(scratch.name)
    file = kvikio.CuFile(scratch.name)
    items = [(file, row, offset) for row, offset in zip(rows, offsets.tolist(), strict=True)]
    table = (raw.kvikio_range * COUNT)()
    for at, offset in enumerate(offsets.tolist()):
        table[at] = raw.kvikio_range(file._handle.pointer, address + at * SIZE, SIZE, offset)

    def from_table() -> int:
        future = produce(c.c_void_p, raw.kvikio_read_batch, table, COUNT, None)
        done: int = produce(c.c_size_t, raw.kvikio_future_wait, future)
        raw.kvikio_future_free(future)
        return done

    reads = (
        from_table,
        lambda: kvikio.read_batch(file, rows, offsets, SIZE).get(),
        lambda: kvikio.read_batch(items).get(),
    )
    in_c, from_arrays, from_list = map(
        statistics.median, zip(*([rate(read) for read in reads] for _ in range(15)), strict=True)
    )
print(
    f"A batch to {library.__name__}: the C call {in_c:.1f} GB/s; from arrays {from_arrays / in_c:.2f} of"
    f" that, and from a list {from_list / in_c:.2f}"
)
