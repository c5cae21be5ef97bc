"""Arrays beside zarr-python, h5py and xarray. Usage: arrays.py FOLDER [host] [device]"""

import contextlib
import os
import shutil
import sys
import tempfile
import time
from functools import partial
from typing import Any

import h5py
import numpy as np
import xarray
import zarr
from timing import compare

import kvikio

GIB = 1 << 30


def small_chunks(name: str, compression: str | None, goal: float) -> None:
    random = np.random.default_rng(0)
    air = (27000 + 500 * random.standard_normal((2920, 25, 53))).astype("i2")
    kvikio.create_array(
        name,
        "air",
        shape=air.shape,
        dtype=air.dtype,
        chunks=(1, 25, 53),
        compression=compression,
        dimension_names=["time", "lat", "lon"],
        attrs={"scale_factor": 0.01},
    )[...] = air
    zarr.consolidate_metadata(name)
    np.testing.assert_array_equal(
        kvikio.open_array(name, "air"), zarr.open_array(f"{name}/air")[...]
    )
    compare(
        f"2,920 {name} chunks",
        "zarr-python",
        goal,
        3,
        lambda: kvikio.open_array(name, "air")[...],
        lambda: zarr.open_array(f"{name}/air")[...],
    )
    compare(
        "The same as a dataset",
        'engine="zarr"',
        10,
        3,
        lambda: xarray.load_dataset(name, engine="kvikio"),
        lambda: xarray.load_dataset(name, engine="zarr"),
    )


def hdf5_writes(
    row: str, values: Any, chunks: tuple[int, ...], is_stepwise: bool, **filters: Any
) -> None:
    """Each side makes a new file, and h5py flushes each step, as this library does."""
    keys: Any = range(len(values)) if is_stepwise else [...]

    def ours() -> None:
        with contextlib.suppress(FileNotFoundError):
            os.remove("ours.h5")
        with kvikio.create_array(
            "ours.h5", "a", shape=values.shape, dtype=values.dtype, chunks=chunks, **filters
        ) as array:
            for key in keys:
                array[key] = values[key]

    def theirs() -> None:
        with h5py.File("theirs.h5", "w") as file:
            options = {
                "compression": filters.get("compression"),
                "fletcher32": filters.get("checksum"),
            }
            dataset = file.create_dataset("a", values.shape, values.dtype, chunks=chunks, **options)
            for key in keys:
                dataset[key] = values[key]
                file.flush()

    compare(row, "h5py", 1, 3, ours, theirs)
    np.testing.assert_array_equal(kvikio.open_array("ours.h5", "a"), values)
    sizes = [os.path.getsize(name) / values.nbytes for name in ("ours.h5", "theirs.h5")]
    print(f"Its file has {sizes[0]:.2f} times the data, and h5py's {sizes[1]:.2f}")


def host() -> None:
    steps = np.random.default_rng(0).integers(0, 1 << 30, (100, 64, 64), dtype="i4")
    hdf5_writes(
        "100 steps into gzip chunks that span them", steps, (100, 16, 16), True, compression="gzip"
    )
    hdf5_writes("100 steps into a gzip chunk each", steps, (1, 64, 64), True, compression="gzip")
    for count in (2560, 25600):
        rows = steps.reshape(-1, 16)[:count]
        hdf5_writes(f"{count} chunks with checksums", rows, (1, 16), False, checksum=True)
    small_chunks("uncompressed", None, 15)
    small_chunks("zstd", "zstd", 5)


def device() -> None:
    import cupy

    source = cupy.arange(GIB, dtype="i4").reshape(32768, 32768)
    target, pinned = cupy.zeros_like(source), cupy.cuda.alloc_pinned_memory(GIB)

    def link() -> None:
        for part in range(4):
            (target.data + part * GIB).copy_from_host_async(pinned.ptr, GIB)
        cupy.cuda.Device().synchronize()

    def load(path: str, into: Any = target) -> Any:
        with kvikio.open_array(path, "a") as array:
            return array.read(out=into)

    for path in ("a.zarr", "a.h5"):
        for chunks in ((32, 32768), (1024, 1024)):
            kvikio.create_array(path, "a", shape=source.shape, dtype="i4", chunks=chunks).write(
                source
            )
            target.fill(0)
            assert bool((load(path) == source).all())
            compare(
                f"4 GiB of {path} in chunks of {chunks}",
                "the link",
                0.7,
                5,
                partial(load, path),
                link,
            )
            if chunks[0] == 32:
                compare(
                    "The same, cast to float32",
                    "the link",
                    0,
                    3,
                    partial(load, path, target.view("f4")),
                    link,
                )
            shutil.rmtree(path) if os.path.isdir(path) else os.remove(path)

    field = (280 + cupy.random.default_rng(0).standard_normal((256, 1024, 1024), "f4")).round(2)
    kvikio.create_array(
        "gzip.h5",
        "a",
        shape=field.shape,
        dtype="f4",
        chunks=(1, 1024, 1024),
        compression="gzip",
        shuffle=True,
    ).write(field)
    loaded = cupy.zeros_like(field)

    def with_h5py() -> None:
        with h5py.File("gzip.h5") as file:
            loaded.set(file["a"][...])

    assert bool((load("gzip.h5", loaded) == field).all())
    compare(
        "1 GiB of gzip HDF5", "h5py and a copy", 5, 1, lambda: load("gzip.h5", loaded), with_h5py
    )

    with kvikio.create_array("large.h5", "a", shape=(4, *source.shape), dtype="i4") as array:
        for part in range(4):
            array.write(source + part, part)
    large, start = cupy.zeros((4, *source.shape), "i4"), time.perf_counter()
    load("large.h5", large)
    taken = time.perf_counter() - start
    assert all(bool((large[part] == source + part).all()) for part in range(4))
    peak, budget = kvikio.defaults.counter("pinned.peak"), kvikio.defaults.get("pinned_budget")
    print(
        f"16 GiB of HDF5: {taken:.2f} s, with at most {peak >> 20} MiB pinned (budget {budget >> 20})"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=os.path.abspath(sys.argv[1])) as folder:
        os.chdir(folder)
        # What is written then stays in the page cache.
        kvikio.defaults.set("auto_direct_io_write", False)
        for part in sys.argv[2:] or ["host", "device"]:
            {"host": host, "device": device}[part]()
