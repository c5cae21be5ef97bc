"""`write VERSION` stores small arrays in the current folder with that release, and `check VERSION` reads them whole."""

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

# Since 1.1: each series' `keep_last`, the arrays that have grown, and the files that have one array and no attributes.
SERIES = {"output.zarr": None, "state.zarr": 2, "output.nc": None}
GROWN = ["grown.zarr", "grown.h5", "grown.nc"]
FLAT = {"flat.npy": "", "flat.safetensors": "u"}
# The attributes that the format's own rules have shaped since 1.1.
STORED_AS = {("run.zarr", "g/blosc"): {"_FillValue": [9, 0]}, ("run.nc", "u"): {"list": 1}}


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
    if version == "1.0.0":
        return
    for path, keep_last in SERIES.items():
        for time in range(5):
            add_step(path, keep_last, time)
    for path in GROWN:
        with kvikio.create_array(
            path, "u", shape=(0, 7), dtype="f4", chunks=(2, 4), compression="gzip"
        ) as array:
            for row in contents("f4"):
                array.append(row[None])
    for path, name in FLAT.items():
        with kvikio.create_array(path, name, shape=SHAPE, dtype="f4") as array:
            array[...] = contents("f4")


def add_step(path, keep_last, time):
    with kvikio.open_series(path, keep_last=keep_last) as series:
        series.add_field("u", SHAPE, "f8")
        series.put("u", contents("f8") + time)
        series.end_step(time)


def check_series(path, keep_last):
    """A restart adds a step to those that the release has stored."""
    add_step(path, keep_last, 5)
    times = list(range(6))[-(keep_last or 6) :]
    with kvikio.open_series(path, "r") as series:
        series.add_field("u", SHAPE, "f8")
        assert [series.time(step) for step in range(len(series))] == times, path
        for step, time in enumerate(times):
            found = series.get("u", np.empty(SHAPE), step)
            np.testing.assert_array_equal(found, contents("f8") + time, path)


def check(version):
    expected = {key: contents(spec["dtype"]) for key, spec in ARRAYS.items()}
    expected["all.h5", "all"] = np.concatenate(
        [contents("i8"), contents("i8")[-1:], contents("i8")]
    )
    for (path, name), numbers in expected.items():
        with kvikio.open_array(path, name) as array:
            np.testing.assert_array_equal(array[...], numbers, f"{path} {name}", strict=True)
            assert (array.fill_value, array.dimension_names) == (3, ("y", "x")), (path, name)
            attrs = COMMON["attrs"] | (
                {} if version == "1.0.0" else STORED_AS.get((path, name), {})
            )
            assert array.attrs.items() >= attrs.items(), (path, name)
    for path in ("run.zarr", "run.h5"):
        assert kvikio.open_group(path).groups == ("g",)
    if version == "1.0.0":
        return
    for path, keep_last in SERIES.items():
        check_series(path, keep_last)
    for path, name in (dict.fromkeys(GROWN, "u") | FLAT).items():
        with kvikio.open_array(path, name) as array:
            np.testing.assert_array_equal(array[...], contents("f4"), path, strict=True)


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](*sys.argv[2:])
