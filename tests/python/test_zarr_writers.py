"""Zarr beside other writers: xarray's copy of the metadata, shared chunks, and arrays that are replaced."""

import json
import math
import multiprocessing
import pathlib
import shutil
import subprocess
import sys

import netCDF4
import numpy as np
import pytest
import xarray
import zarr

import kvikio

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata is currently")


def add(name, path="s.zarr", value=1.5, **options):
    with kvikio.create_array(
        path, name, shape=(3,), dtype="f4", dimension_names=["x"], **options
    ) as array:
        array[...] = value


def assert_consolidated_is_true(path="s.zarr"):
    def nodes(use_consolidated):
        root = zarr.open_group(path, mode="r", use_consolidated=use_consolidated)
        members = root.members(max_depth=None, use_consolidated_for_children=use_consolidated)
        return {
            name: repr((dict(node.attrs), node.metadata if isinstance(node, zarr.Array) else None))
            for name, node in members
        }

    assert nodes(True) == nodes(False)


def test_consolidated_metadata_follows_each_change():
    xarray.Dataset(
        {"t": ("x", np.zeros(3, "i4"), {"scale_factor": 2})}, attrs={"bare": math.nan}
    ).to_zarr("s.zarr")
    add("t", replace=True, compression="zstd")
    add("", "s.zarr/direct")
    for name in ["a/b/deep", "a-b/c", "a/other", "a/b/second"]:
        add(name)
    zarr.consolidate_metadata("s.zarr", "a")
    add("b/third", "s.zarr/a")
    kvikio.create_group("s.zarr", "a/empty", attrs={"k": 1})
    assert_consolidated_is_true()
    assert_consolidated_is_true("s.zarr/a")
    found = xarray.open_zarr("s.zarr", consolidated=True)
    assert {name: variable.values[0] for name, variable in found.items()} == {
        "t": 1.5,
        "direct": 1.5,
    }
    assert math.isnan(found.bare)


def add_several(rank):
    for number in range(10):
        add(f"g{number % 2}/r{rank}n{number}")


def test_processes_add_arrays_at_once():
    xarray.Dataset().to_zarr("s.zarr")
    with multiprocessing.get_context("fork").Pool(4) as ranks:
        ranks.map(add_several, range(4), 1)
    assert len(zarr.open_consolidated("s.zarr").members(max_depth=None)) == 42
    assert_consolidated_is_true()
    assert not list(pathlib.Path().rglob(".*"))


@pytest.mark.parametrize(
    ("dtype", "fill"), [("f4", -9999.0), ("f8", math.nan), ("i2", -1), ("c8", [1, 2])]
)
def test_the_fill_attribute_is_stored_for_xarray_and_shown_as_a_number(dtype, fill):
    stored = complex(*fill) if dtype == "c8" else fill
    with kvikio.create_array(
        "a.zarr", "u", shape=(2,), dtype=dtype, dimension_names=["x"], attrs={"_FillValue": fill}
    ) as ours:
        ours[...] = [1, stored]
    found = xarray.load_dataset("a.zarr", engine="zarr", consolidated=False)
    np.testing.assert_array_equal(found.u, [1, np.nan])
    found.to_zarr("b.zarr")
    for path in ("a.zarr", "b.zarr"):
        np.testing.assert_equal(kvikio.open_array(path, "u").attrs, {"_FillValue": fill})


@pytest.mark.parametrize(("dtype", "fill"), [("i2", math.nan), ("f4", "none"), ("f4", [1, 2])])
def test_a_fill_attribute_that_xarray_would_refuse_is_not_stored(dtype, fill):
    with pytest.raises(ValueError, match="_FillValue"):
        kvikio.create_array("a.zarr", shape=(2,), dtype=dtype, attrs={"_FillValue": fill})


def change_metadata(file, change):
    metadata = json.loads(pathlib.Path(file).read_text())
    change(metadata)
    pathlib.Path(file).write_text(json.dumps(metadata))


@pytest.mark.parametrize("size", [None, 0, "0", "2", 2])
def test_the_shuffle_of_netcdf_is_undone(size):
    with netCDF4.Dataset(
        f"{pathlib.Path('n.zarr').absolute().as_uri()}#mode=nczarr,file", "w"
    ) as file:
        file.createDimension("x", 8)
        file.createVariable("v", "i2", "x", zlib=True)[:] = range(1, 9)
    if size is not None:
        change_metadata(
            "n.zarr/v/.zarray", lambda array: array["filters"][0].update(elementsize=size)
        )
    assert kvikio.open_array("n.zarr", "v")[...].tolist() == list(range(1, 9))


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("numcodecs.shuffle", {"elementsize": -4}),
        ("numcodecs.shuffle", {"elementsize": "four"}),
        ("crc32c", {"seed": 1}),
    ],
)
def test_an_option_that_decoding_needs_is_never_guessed(codec, options):
    add("")
    change_metadata(
        "s.zarr/zarr.json",
        lambda array: array["codecs"].append({"name": codec, "configuration": options}),
    )
    pytest.raises(kvikio.errors.UnavailableError, kvikio.open_array, "s.zarr").match(
        next(iter(options))
    )


@pytest.mark.parametrize("options", [{"level": "high"}, {"window": 30}])
def test_an_option_that_only_encoding_needs_stops_only_writes(options):
    add("", compression="zstd")
    change_metadata(
        "s.zarr/zarr.json", lambda array: array["codecs"][1]["configuration"].update(options)
    )
    ours = kvikio.open_array("s.zarr", mode="r+")
    pytest.raises(kvikio.errors.UnavailableError, ours.write, np.zeros(3, "f4")).match(
        next(iter(options))
    )
    assert ours[...].tolist() == [1.5] * 3


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize("by", ["kvikio", "zarr"])
def test_a_handle_that_outlives_its_array_fails_and_harms_nothing(by, compression):
    old = kvikio.create_array("s.zarr", "t", shape=(3,), dtype="i4", compression=compression)
    if by == "kvikio":
        add("t", replace=True)
    else:
        zarr.create_array("s.zarr", name="t", data=np.full(3, 1.5, "f4"), overwrite=True)
    for use in (old.read, lambda: old.__setitem__(..., 7), lambda: old.__setitem__(0, 7)):
        pytest.raises(OSError, use).match("has changed")
    new = kvikio.open_array("s.zarr", "t", "r+")
    assert new[...].tolist() == [1.5] * 3
    shutil.move("s.zarr", "moved.zarr")
    for use in (new.read, lambda: new.__setitem__(..., 7)):
        pytest.raises(FileNotFoundError, use).match("is gone")
    assert not pathlib.Path("s.zarr").exists()


def test_a_handle_goes_on_after_new_attributes_and_reads_after_growth():
    ours = kvikio.create_array("s.zarr", shape=(3,), dtype="u1", chunks=(2,), compression="zstd")
    theirs = zarr.open_array("s.zarr")
    theirs.attrs["step"] = 1
    ours[...] = 5
    assert ours.read(unpack=True).tolist() == [5] * 3
    theirs.attrs["scale_factor"] = 2
    pytest.raises(OSError, ours.read, unpack=True).match("unpacking have changed")
    theirs.append([6])
    assert ours[...].tolist() == [5] * 3
    pytest.raises(OSError, ours.__setitem__, 2, 7).match("has changed")


def write_own_row(rank):
    with kvikio.open_array("s.zarr", mode="r+") as array:
        for column in range(array.shape[1]):
            array[rank, column] = 1


@pytest.mark.parametrize(
    "layout", [{}, {"chunks": (1, 50), "shards": (4, 150), "compression": "zstd"}]
)
def test_processes_that_share_a_chunk_lose_nothing(layout):
    array = kvikio.create_array("s.zarr", shape=(4, 150), dtype="i4", **layout)
    with multiprocessing.get_context("fork").Pool(4) as ranks:
        ranks.map(write_own_row, range(4), 1)
    assert array[...].all()
    assert not list(pathlib.Path().rglob(".*"))


def test_a_write_of_a_whole_chunk_is_not_undone_by_one_of_a_part():
    array = kvikio.create_array("s.zarr", shape=(1, 4000), dtype="i4")
    other = multiprocessing.get_context("fork").Process(
        target=lambda: [array.__setitem__((0, 0), 1) for _ in range(700)]
    )
    other.start()
    for turn in range(2, 1 << 30):
        array[...] = turn
        assert array[0, 1] == turn
        if not other.is_alive():
            break
    assert other.exitcode == 0


@pytest.mark.parametrize(
    ("names", "shape", "chunks"),
    [
        (["time", "y", "x"], (400, 64, 64), (1, 64, 64)),
        (["valid_time", "station"], (400, 100), (6, 100)),
        (["Step", "z", "y", "x"], (9, 4, 512, 512), (1, 2, 512, 512)),
        (["time"], (400,), (400,)),
        (["latitude", "y", "x"], (400, 64, 64), (100, 64, 64)),
    ],
)
def test_default_chunks_suit_steps_where_the_first_dimension_is_time(names, shape, chunks):
    for path, options in [("a.zarr", {}), ("a.h5", {"compression": "gzip"})]:
        assert (
            kvikio.create_array(
                path, "u", shape=shape, dtype="f8", dimension_names=names, **options
            ).chunks
            == chunks
        )


def test_large_attributes_take_little_more_memory_than_their_text():
    add("", attrs={"points": "X"})
    file = pathlib.Path("s.zarr/zarr.json")
    file.write_text("\ufeff" + file.read_text().replace('"X"', "[" + "[1,2]," * 500_000 + "[1,2]]"))
    program = """if True:
        import ctypes, resource
        from kvikio import raw
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        assert raw.kvikio_array_open(b"s.zarr", None, b"r", None, ctypes.c_void_p()) == 0
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)"""
    assert (
        int(subprocess.check_output([sys.executable, "-c", program])) * 1024
        < 8 * file.stat().st_size
    )
