"""Compressed arrays on their way to the GPU, as a share of the link.

Usage: compressed.py FOLDER [rates] [short] [memory] [large]
"""

import concurrent.futures
import os
import shutil
import sys
import tempfile
import time
import zlib
from functools import cache, partial
from itertools import product
from typing import Any

import h5py
import numcodecs
import numpy as np
import zarr
from timing import compare, seconds

import kvikio

GIB = 1 << 30
# The shares of the link that each codec should reach, on 16 cores and on 4.
GOALS = {"blosc": (1.2, 0.6), "zstd": (0.6, 0.3), "gzip": (0.4, 0.2)}


def wave(xp: Any, shape: tuple[int, int, int]) -> Any:
    z, y, x = (axis.astype("f4") for axis in xp.ogrid[: shape[0], : shape[1], : shape[2]])
    return xp.sin(x / 37 + z / 11) * xp.cos(y / 53 - z / 17) + xp.sin((x + y) / 211)


def field(xp: Any, shape: tuple[int, int, int] = (512, 1024, 1024)) -> Any:
    values = (
        280 + 15 * wave(xp, shape) + 0.1 * xp.random.default_rng(0).standard_normal(shape, "f4")
    )
    return (values.view("u4") >> 11 << 11).view("f4")


def image(xp: Any) -> Any:
    light = 100 + 400 * xp.maximum(wave(xp, (512, 1024, 1024)), 0) ** 2
    half = (
        light + xp.sqrt(light) * xp.random.default_rng(0).standard_normal(light.shape, "f4")
    ).astype("u2")
    return xp.concatenate([half, half[::-1, ::-1, ::-1]])


def write_hdf5(path: str, values: Any, chunks: tuple[int, ...]) -> None:
    """Stores the bytes that libhdf5's filters would, but makes them on all cores."""

    def encode(start: tuple[int, ...]) -> bytes:
        chunk = values[tuple(slice(at, at + size) for at, size in zip(start, chunks, strict=True))]
        return zlib.compress(
            numcodecs.Shuffle(values.itemsize).encode(np.ascontiguousarray(chunk)), 4
        )

    starts = list(
        product(*(range(0, end, size) for end, size in zip(values.shape, chunks, strict=True)))
    )
    with h5py.File(path, "w") as file, concurrent.futures.ThreadPoolExecutor() as pool:
        dataset = file.create_dataset(
            "a", values.shape, values.dtype, chunks=chunks, compression="gzip", shuffle=True
        )
        for start, stored in zip(starts, pool.map(encode, starts), strict=True):
            dataset.id.write_direct_chunk(start, stored)


@cache
def stored(name: str, codec: str) -> str:
    """Writes one of the two arrays with a format's usual codec, and returns its path."""
    path, values = f"{name}.{codec}", on_host(name)
    chunks = (128 // values.itemsize, 128, 128)
    if codec == "gzip":
        write_hdf5(path, values, chunks)
    else:
        options: Any = (
            {"zarr_format": 2, "compressors": numcodecs.Blosc()} if codec == "blosc" else {}
        )
        zarr.create_array(path, name="a", data=values, chunks=chunks, **options)
    return path


@cache
def on_device(name: str) -> Any:
    import cupy

    return image(cupy) if name == "image" else field(cupy)


@cache
def on_host(name: str) -> Any:
    return on_device(name).get()


def load(path: str, out: Any, mode: str = "AUTO") -> None:
    with kvikio.defaults.set("gpu_decode", mode), kvikio.open_array(path, "a") as array:
        array.read(out=out)


def use_cores(cores: list[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)
    kvikio.defaults.set("num_threads", len(cores))


def rates() -> None:
    import cupy

    cores, pinned = sorted(os.sched_getaffinity(0)), cupy.cuda.alloc_pinned_memory(GIB)

    def link(out: Any) -> None:
        for part in range(2):
            (out.data + part * GIB).copy_from_host_async(pinned.ptr, GIB)
        cupy.cuda.Device().synchronize()

    def decoded() -> Any:
        return np.array(
            [kvikio.defaults.counter(f"decode.{it}.chunks") for it in ("device", "host")]
        )

    for codec, name in product(GOALS, ("image", "field")):
        path, out = stored(name, codec), cupy.zeros_like(on_device(name))
        for count, goal in zip((16, 4), GOALS[codec], strict=True):
            use_cores(cores[:count])
            before = decoded()
            linked, taken = seconds(5, partial(link, out), partial(load, path, out))
            on_gpu, on_cores = decoded() - before
            assert bool((out == on_device(name)).all())
            (alone,) = seconds(1, partial(load, path, out, "OFF"))
            print(
                f"{codec} {name}, {count} cores: {out.nbytes / taken / 1e9:.1f} GB/s, {linked / taken:.2f} of the link"
                f" (goal {goal}); the host alone {linked / alone:.2f}; {on_gpu / (on_gpu + on_cores):.0%} on the GPU",
                flush=True,
            )
        use_cores(cores[:16])
    print(f"The link: {2 * GIB / linked / 1e9:.1f} GB/s")


def short() -> None:
    """Reads of a few chunks. After a trim, an untimed read pins the bounce buffers again."""
    import cupy

    def taken(array: Any, out: Any, mode: str, trims: bool) -> float:
        if trims:
            kvikio.raw.kvikio_context_trim(None)
            with kvikio.defaults.set("gpu_decode", "OFF"):
                array.read(tuple(map(slice, out.shape)), out=out)
        with kvikio.defaults.set("gpu_decode", mode):
            start = time.perf_counter()
            array.read(tuple(map(slice, out.shape)), out=out)
            return time.perf_counter() - start

    shapes = [(64, 128, 128), (64, 256, 256), (64, 512, 512), (64, 1024, 1024), (256, 1024, 1024)]
    for codec, trims in product(GOALS, (False, True)):
        array, ratios = kvikio.open_array(stored("image", codec), "a"), []
        for out in (cupy.empty(shape, "u2") for shape in shapes):
            samples = [[taken(array, out, it, trims) for it in ("OFF", "AUTO")] for _ in range(5)]
            ratios.append(f"{np.divide(*np.median(samples, axis=0)):.2f}")
        print(
            f"{codec}, {'after a trim' if trims else 'in a series'}, 1 to 256 chunks, over the host alone:",
            *ratios,
        )


def memory() -> None:
    """The larger array's chunks are links to the smaller one's."""
    import cupy

    path, expected = stored("field", "zstd"), on_device("field")
    layers = len(os.listdir(f"{path}/a/c"))
    zarr.create_array(
        "large", name="a", shape=(5120, 1024, 1024), chunks=(32, 128, 128), dtype="f4"
    )
    for layer in range(10 * layers):
        shutil.copytree(f"{path}/a/c/{layer % layers}", f"large/a/c/{layer}", copy_function=os.link)
    for name, copies in ((path, 1), ("large", 10)):
        out = cupy.zeros((copies * 512, 1024, 1024), "f4")
        cupy.cuda.Device().synchronize()
        kvikio.raw.kvikio_context_trim(None)
        least = free = cupy.cuda.Device().mem_info[0]
        future = kvikio.open_array(name, "a").pread(out=out)
        while not future.done():
            least = min(least, cupy.cuda.Device().mem_info[0])
        future.get()
        assert all(bool((part == expected).all()) for part in cupy.split(out, copies))
        print(f"Device memory while {2 * copies} GiB are read: at most {(free - least) >> 20} MiB")


def large() -> None:
    values = field(np, (37, 721, 1440))
    zarr.create_array(
        "one", data=values, chunks=values.shape, zarr_format=2, compressors=numcodecs.Blosc()
    )
    ours, theirs = kvikio.open_array("one"), zarr.open_array("one")
    np.testing.assert_array_equal(ours[...], values)
    for row, key in (("A Blosc chunk of 154 MB", ...), ("One element of it", (20, 300, 700))):
        compare(
            row,
            "zarr-python",
            1,
            5,
            partial(ours.__getitem__, key),
            partial(theirs.__getitem__, key),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=os.path.abspath(sys.argv[1])) as folder:
        os.chdir(folder)
        zarr.config.set({"async.concurrency": 32})
        for part in sys.argv[2:] or ["rates", "short", "memory", "large"]:
            {"rates": rates, "short": short, "memory": memory, "large": large}[part]()
