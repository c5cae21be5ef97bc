"""`write VERSION` stores small arrays in the current folder with that release, and `check` reads them whole."""

import sys

import numpy as np

import kvikio

SHAPE = (5, 7)
COMMON = {
    "fill_value": 3,
    "dimension_names": ["y", "x"],
    "attrs": {"units": "é", "list": [1], "_FillValue": 9},
}
ARRAYS = {
    ("run.zarr", "plain"): {"dtype": "f8"},
    ("run.zarr", "g/gzip"): {
        "dtype": "i2",
        "chunks": (2, 4),
        "compression": "gzip",
        "checksum": True,
    },
    ("run.zarr", "g/blosc"): {
        "dtype": "c8",
        "chunks": (2, 4),
        "compression": "blosc",
        "shuffle": True,
    },
    ("run.zarr", "shards"): {
        "dtype": "f2",
        "chunks": (1, 4),
        "shards": (4, 8),
        "compression": "zstd",
    },
    ("run.h5", "plain"): {"dtype": "f2"},
    ("run.h5", "chunks"): {"dtype": "c16", "chunks": (2, 4)},
    ("run.h5", "g/gzip"): {
        "dtype": "u4",
        "chunks": (2, 4),
        "compression": "gzip",
        "shuffle": True,
        "checksum": True,
    },
    ("run.nc", "u"): {"dtype": "f4", "chunks": (2, 4), "compression": "gzip"},
    ("0.h5", "tile"): {"dtype": "i8"},
    ("1%.h5", "tile"): {"dtype": "i8", "compression": "gzip"},
}


def contents(dtype):
    """The last row is never written."""
    numbers = np.arange(35).reshape(SHAPE).astype(dtype)
    numbers[-1] = COMMON["fill_value"]
    return numbers


def write(version):
    assert kvikio.library_version == version
    for (path, name), spec in ARRAYS.items():
        with kvikio.create_array(path, name, shape=SHAPE, **spec, **COMMON) as array:
            array[:-1] = contents(spec["dtype"])[:-1]
    tiles = [("0.h5", "tile", (0, 0)), ("1%.h5", "tile", (6, 0))]
    kvikio.join_tiles("all.h5", "all", tiles, shape=(11, 7), dtype="i8", **COMMON)


def check():
    expected = {key: contents(spec["dtype"]) for key, spec in ARRAYS.items()}
    expected["all.h5", "all"] = np.concatenate(
        [contents("i8"), contents("i8")[-1:], contents("i8")]
    )
    for (path, name), numbers in expected.items():
        with kvikio.open_array(path, name) as array:
            np.testing.assert_array_equal(array[...], numbers, f"{path} {name}", strict=True)
            assert (array.fill_value, array.dimension_names) == (3, ("y", "x")), (path, name)
            assert array.attrs.items() >= COMMON["attrs"].items(), (path, name)
    for path in ("run.zarr", "run.h5"):
        assert kvikio.open_group(path).groups == ("g",)


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](*sys.argv[2:])
