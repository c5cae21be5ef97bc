"""Reads the file of read.f90 in Python and in C by turns. Usage: read.py LIBRARY_OF_IN_C"""

import ctypes as c
import importlib.util
import statistics
import sys
import time
from collections.abc import Callable

import kvikio

# This binds to the wheel's library, which is loaded already and has the same SONAME.
read_in_c = c.CDLL(sys.argv[1]).read_in_c
read_in_c.restype, read_in_c.argtypes = c.c_size_t, (c.c_void_p, c.c_void_p, c.c_size_t)

library = importlib.import_module("cupy" if importlib.util.find_spec("cupy") else "numpy")
array = library.zeros(1 << 27, "i8")
address = array.ctypes.data if library.__name__ == "numpy" else array.data.ptr


def rate(read: Callable[[], int]) -> float:
    array[-1] = 0
    start = time.perf_counter()
    done = read()
    seconds = time.perf_counter() - start
    assert (done, int(array[-1])) == (array.nbytes, 1 << 14)
    return done / seconds / 1e9


with kvikio.CuFile("bindings.bin") as file:
    reads = (
        lambda: read_in_c(file._handle.pointer, address, array.nbytes),
        lambda: file.read(array),
    )
    in_c, in_python = map(
        statistics.median, zip(*([rate(read) for read in reads] for _ in range(31)), strict=True)
    )
print(
    f"Python, {library.__name__}: {in_python:.1f} GB/s, C {in_c:.1f} GB/s, ratio {in_python / in_c:.3f}"
)
