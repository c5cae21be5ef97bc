"""Many selections beside tensorstore, xarray and h5py. Usage: selections.py FOLDER [stations] [rows] [crops]"""

import os
import sys
import tempfile
import warnings
from functools import partial
from typing import Any

import h5py
import numpy as np
import xarray
import zarr
from timing import compare

import kvikio


def stations() -> None:
    """Two years of a daily field, with a year in each chunk."""
    random = np.random.default_rng(0)
    field = xarray.Dataset({"u": (("t", "y", "x"), random.standard_normal((730, 64, 64), "f4"))})
    field.to_zarr("stations.zarr", encoding={"u": {"chunks": (365, 64, 64)}})
    points = {axis: xarray.DataArray(random.choice(64, 40), dims="station") for axis in "yx"}

    def load(**options: Any) -> Any:
        # Each run opens the store, and so starts with no chunk cached.
        with xarray.open_dataset("stations.zarr", **options) as dataset:
            return dataset.u.isel(points).load()

    ours, theirs = partial(load, engine="kvikio", gpu=False), partial(load, engine="zarr")
    xarray.testing.assert_identical(ours(), theirs())
    compare("40 stations through xarray", 'engine="zarr"', 1, 15, ours, theirs)


def rows() -> None:
    values = (280 + np.random.default_rng(0).standard_normal((4096, 2048), "f4")).round(2)

    def ours() -> Any:
        with kvikio.open_array("rows.h5", "a") as array:
            return [array[row] for row in range(len(values))]

    def theirs() -> Any:
        with h5py.File("rows.h5") as file:
            dataset = file["a"]
            return [dataset[row] for row in range(len(values))]

    for chunks in ((64, 2048), (256, 256)):
        for compression in ("gzip", None):
            with h5py.File("rows.h5", "w") as file:
                file.create_dataset("a", data=values, chunks=chunks, compression=compression)
            np.testing.assert_array_equal(ours(), values)
            row = f"4,096 rows from {compression or 'uncompressed'} chunks of {chunks}"
            compare(row, "h5py", 1, 5, ours, theirs)


def crops() -> None:
    import cupy
    import tensorstore

    z, y, x = (axis.astype("f4") for axis in cupy.ogrid[:1024, :1024, :1024])
    wave = cupy.sin(x / 37 + z / 11) * cupy.cos(y / 53 - z / 17) + cupy.sin((x + y) / 211)
    light = 100 + 400 * cupy.maximum(wave, 0) ** 2
    noise = cupy.random.default_rng(0).standard_normal(light.shape, "f4")
    image = (light + cupy.sqrt(light) * noise).astype("u2").get()
    random = np.random.default_rng(0)
    on_device, on_host = cupy.zeros((256, 64, 64, 64), "u2"), np.zeros((256, 64, 64, 64), "u2")

    def new_keys() -> list[tuple[slice, ...]]:
        return [
            tuple(slice(at, at + 64) for at in corner)
            for corner in random.integers(961, size=(256, 3)).tolist()
        ]

    def theirs(store: Any, keys: list[tuple[slice, ...]]) -> list[Any]:
        with tensorstore.Batch() as batch:
            reads = [store[key].read(batch=batch) for key in keys]
        return [read.result() for read in reads]

    for chunk in (64, 128):
        zarr.create_array("image.zarr", data=image, chunks=(chunk,) * 3, overwrite=True)
        spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": "image.zarr"}}
        array, store, keys = (
            kvikio.open_array("image.zarr"),
            tensorstore.open(spec).result(),
            new_keys(),
        )
        np.testing.assert_array_equal(array.read_many(keys, on_device).get(), theirs(store, keys))
        for where, out, goal in (("device", on_device, 1.5), ("host", on_host, 0)):
            compare(
                f"256 crops of 64^3 from zstd chunks of {chunk}^3, to the {where}",
                "tensorstore's batch",
                goal,
                9,
                partial(lambda array, out: array.read_many(new_keys(), out), array, out),
                partial(lambda store: theirs(store, new_keys()), store),
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory(dir=os.path.abspath(sys.argv[1])) as folder:
        os.chdir(folder)
        parts = {"stations": stations, "rows": rows, "crops": crops}
        for part in sys.argv[2:] or parts:
            parts[part]()
