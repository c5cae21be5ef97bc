"""Runs this library's kernels and CuPy's in turn, on the same arrays and stream.

docs/performance.md gives the method.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import cupy

Work = Callable[[], object]

GIB = 1 << 30
ADD = """extern "C" __global__ void add(const float* x, const float* y, float* z, int n) {
    if (blockIdx.x == 0) z[threadIdx.x] += x[threadIdx.x] * n + y[threadIdx.x];
}"""

ours = ctypes.CDLL(str(Path(__file__).with_name("libkernel_work.so")))
ours.load.restype = ours.counter.restype = ctypes.c_size_t


def c_arguments(*values: Any) -> list[ctypes.c_size_t]:
    """Turns integers and CuPy arrays into pointer-sized arguments for ctypes."""
    return [ctypes.c_size_t(v if isinstance(v, int) else v.data.ptr) for v in values]


def require(holds: object, problem: str) -> None:
    if not holds:
        sys.exit(f"error: {problem}")


def median_times(works: Sequence[Work], stream: Any, rounds: int, waits: bool) -> list[float]:
    """Runs the works in turn, and returns each one's median time. The first round only compiles."""
    samples: list[list[float]] = [[] for _ in works]
    for number in range(rounds + 1):
        for turn in range(len(works)):
            side = (number + turn) % len(works)
            stream.synchronize()
            start = time.perf_counter()
            works[side]()
            if waits:
                stream.synchronize()
            samples[side].append(time.perf_counter() - start)
    return [median(times[1:]) for times in samples]


def rate_row(work: str, moved: int, our_call: Work, their_call: Work, stream: Any) -> None:
    calls = 20
    works = [lambda c=call: [c() for _ in range(calls)] for call in (our_call, their_call)]
    rates = [calls * moved / seconds / 1e9 for seconds in median_times(works, stream, 15, True)]
    print(f"| {work} | {rates[0]:.0f} GB/s | {rates[1]:.0f} GB/s | {rates[0] / rates[1]:.2f} |")


def rate_rows(name: str, stream: Any) -> None:
    size = cupy.dtype(name).itemsize
    x, y = (cupy.random.random(GIB // size, dtype=name) for _ in range(2))
    our_z, their_z, total = cupy.empty_like(x), cupy.empty_like(x), cupy.empty(1, name)

    kernel = cupy.ElementwiseKernel("T x, T y", "T z", "z = 2 * x + y")
    three, two = (
        c_arguments(x, y, our_z, x.size, size, stream.ptr),
        c_arguments(x, total, x.size, size, stream.ptr),
    )
    rate_row(
        f"`z = 2 * x + y`, 1 GiB of {name} each",
        3 * GIB,
        lambda: ours.elementwise(*three),
        lambda: kernel(x, y, their_z),
        stream,
    )
    require((our_z == their_z).all(), "the elementwise results differ")
    rate_row(f"Sum of 1 GiB of {name}", GIB, lambda: ours.sum(*two), x.sum, stream)
    require(cupy.allclose(total, x.sum(dtype="float64"), rtol=1e-6), "the sums differ")


def launch_row(label: str, stream: Any, most_blocks: int = 1) -> None:
    launches, rounds = 200, 151
    x, y, z = cupy.ones(32, "f"), cupy.zeros(32, "f"), cupy.zeros(32, "f")
    arguments = c_arguments(
        ours.load(ADD.encode(), b"add"), x, y, z, launches, most_blocks, stream.ptr
    )
    kernel = cupy.RawKernel(ADD, "add")
    prepared = [((1 + n % most_blocks,), (x, y, z, cupy.int32(n))) for n in range(launches)]

    def their_loop() -> None:
        for grid, theirs in prepared:
            kernel(grid, (32,), theirs)

    def plain_loop() -> None:
        ours.launch_as_graphs(0)
        ours.launch(*arguments)
        ours.launch_as_graphs(1)

    works: list[Work] = [
        lambda: ours.launch(*arguments),
        their_loop,
        plain_loop,
        lambda: ours.launch_bare(*arguments),
    ]
    mine, cupys, plain, bare = (
        t / launches * 1e6 for t in median_times(works, stream, rounds, False)
    )
    print(
        f"| {label} | {mine:.2f} us | {cupys:.2f} us | {cupys / mine:.2f} | {plain:.2f} us | {bare:.2f} us |"
    )
    for loop in works:
        z.fill(0)
        loop()
        require((z == sum(range(launches))).all(), "a launch was lost, or had another's scalar")


def time_loads(origin: str) -> None:
    """The body of a fresh process: prints the median time from a source to a function."""
    cupy.cuda.Device().synchronize()
    times = []
    for number in range(21):
        start = time.perf_counter()
        ours.load(f"{ADD} // {number}".encode(), b"add")
        times.append(time.perf_counter() - start)
    require(ours.counter(origin.encode()) == len(times), f"not all loads were {origin}")
    print(median(times))


def cache_row() -> None:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        variables = {**os.environ, "KVIKIO_KERNEL_CACHE_DIR": folder}
        compiled, cached = (
            float(subprocess.check_output([sys.executable, __file__, origin], env=variables)) * 1e3
            for origin in ("compile.runs", "compile.disk_hits")
        )
    print(
        f"\nFrom a source to a function: {compiled:.1f} ms compiling, {cached:.2f} ms from the "
        f"cache on disk, which is {compiled / cached:.0f} times faster."
    )


def main() -> None:
    device = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{device}, CuPy {cupy.__version__}\n")
    print("| Work | This library | CuPy | Times CuPy |\n|---|---|---|---|")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        rate_rows("float32", stream)
        rate_rows("float64", stream)
        print("\n| One launch | This library | CuPy | Times CuPy | GRAPH_LAUNCH off | Driver |")
        print("|---|---|---|---|---|---|")
        launch_row("On a stream", stream)
        launch_row("With another grid each time", stream, most_blocks=200)
    launch_row("On the default stream", cupy.cuda.Stream.null)
    cache_row()


if __name__ == "__main__":
    time_loads(sys.argv[1]) if len(sys.argv) > 1 else main()
