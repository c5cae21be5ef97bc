"""NetCDF-4, as its own library and xarray write it and judge it."""

import pathlib

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from support import OnDevice, air_temperature, assert_reads_as, values, write_at_random

import kvikio

PACKINGS = [
    {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -32768},
    {
        "dtype": "i2",
        "scale_factor": np.float32(0.01),
        "add_offset": np.float32(273.15),
        "_FillValue": -1,
        "zlib": True,
    },
    {
        "dtype": "i4",
        "scale_factor": 0.001,
        "add_offset": 250.5,
        "missing_value": 7,
        "contiguous": True,
    },
    {"dtype": "i1", "_Unsigned": "true", "add_offset": 100.0, "_FillValue": -1},
    {"dtype": "f4", "_FillValue": 1e20},
]


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_netcdf_variable_is_unpacked_as_xarray_does(packing):
    dataset = air_temperature(20)
    dataset.air.encoding = dict(packing)
    dataset.to_netcdf(
        "air.nc", engine="netcdf4", unlimited_dims=[] if "contiguous" in packing else ["time"]
    )
    expected = xarray.load_dataset("air.nc").air.values
    group = kvikio.open_group("air.nc")
    air = group["air"]
    assert (group.attrs["title"], air.dimension_names, air.attrs["units"]) == (
        "generated",
        ("time", "lat", "lon"),
        "degK",
    )
    assert np.isnan(expected[3, 4, 5])
    np.testing.assert_array_equal(air.read(dtype=expected.dtype, unpack=True), expected)
    np.testing.assert_array_equal(
        air.read(out=OnDevice(np.zeros_like(expected)), unpack=True).get(), expected
    )


@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
@pytest.mark.parametrize("seed", range(120))
def test_any_packing_is_undone_as_xarray_does(seed):
    random = np.random.default_rng(seed)
    dtype = np.dtype(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"][seed % 9])
    stored = random.integers(-128, 128, 300).astype(dtype)
    real = [np.float32, np.float64][random.integers(2)]
    attrs = {
        "scale_factor": real(0.013),
        "add_offset": real(-7.3),
        "missing_value": stored[1 : 2 + random.integers(3)],
        "_Unsigned": "true" if dtype.kind == "i" else "false",
    }
    attrs = {name: value for name, value in attrs.items() if random.random() < 0.5}
    # xarray compares large integers only after it has rounded them.
    if dtype == "i8":
        attrs.pop("_Unsigned", None)
    # xarray does not give a missing_value the sign of the elements, and netCDF4 does.
    if "_Unsigned" in attrs:
        attrs.pop("missing_value", None)
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("x", stored.size)
        variable = file.createVariable("v", dtype, "x", fill_value=stored[0] if seed % 2 else None)
        variable[:] = stored
        variable.setncatts(attrs)
    expected = xarray.load_dataset("a.nc").v.values
    expected = expected if expected.dtype.kind == "f" else expected.astype("f8")
    found = kvikio.open_array("a.nc", "v").read(dtype=expected.dtype, unpack=True)
    np.testing.assert_allclose(found, expected, rtol=0, atol=np.spacing(np.nanmax(abs(expected))))


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({"_Unsigned": "True"}, [255, 3]),
        ({"_Unsigned": "TRUE", "missing_value": np.int8(-1)}, [np.nan, 3]),
        ({"_Unsigned": "False"}, [-1, 3]),
        ({"missing_value": "-1.e+34f"}, [-1, 3]),
        ({"missing_value": "none"}, [-1, 3]),
        ({"missing_value": "3"}, None),
    ],
)
def test_attributes_are_understood_as_people_spell_them(attrs, expected):
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("x", 2)
        file.createVariable("v", "i1", "x")[:] = [-1, 3]
        file["v"].setncatts(attrs)
    ours = kvikio.open_array("a.nc", "v")
    if expected:
        np.testing.assert_array_equal(ours.read(unpack=True), expected)
    else:
        pytest.raises(kvikio.DamagedError, ours.read, unpack=True).match("missing_value")


def plain(attrs):
    return {name: np.asarray(value).tolist() for name, value in attrs.items()}


def assert_same_view(path, name=""):
    """Checks that this library and netCDF4 see the same in a group and below it."""
    random, ours = np.random.default_rng(0), kvikio.open_group(path, name)
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        theirs = file[name] if name else file
        assert (ours.arrays, ours.groups) == (
            tuple(sorted(theirs.variables)),
            tuple(sorted(theirs.groups)),
        )
        assert ours.attrs == plain(vars(theirs))
        for member, variable in theirs.variables.items():
            with ours[member] as array:
                assert (array.format, array.dimension_names) == ("netcdf4", variable.dimensions)
                np.testing.assert_equal(array.attrs, plain(vars(variable)))
                assert_reads_as(array, variable[...], random)
    for member in ours.groups:
        assert_same_view(path, f"{name}/{member}")


def write_model_output(path):
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts({"title": "é", "empty": "", "one": np.int16(1), "two": [1.5, 2]})
        for name, length in {"time": None, "station": 2, "depth": 3, "bare": 4}.items():
            file.createDimension(name, length)
        file.createVariable("time", "f8", "time")[:5] = range(5)
        file.createVariable("depth", "f4", ("station", "depth"))[:] = [[1, 2, 3], [4, 5, 6]]
        file.createVariable("station", "i4", ("station", "bare"))[:] = np.arange(8).reshape(2, 4)
        file.createVariable(
            "rain", "f4", ("time", "depth"), fill_value=-1, chunksizes=(3, 2), zlib=True
        )[:2] = 8
        file.createVariable("unfilled", "i2", "time", fill_value=False, chunksizes=(4,))[:1] = 7
        file.createVariable("untouched", "u1", ("time", "station"))
        file.createGroup("inner").createVariable("wind", "i8", "time")[:7] = 9


@pytest.mark.parametrize("name", ["a.nc", "a.h5", "output"])
def test_variables_dimensions_and_attributes_are_those_of_netcdf(name):
    write_model_output(name)
    assert_same_view(name)
    assert kvikio.open_array(name, "rain").shape == (7, 3)
    pytest.raises(FileNotFoundError, kvikio.open_array, name, "bare")


def test_a_file_from_before_the_mark_is_known_by_its_dimensions():
    write_model_output("a.nc")
    with h5py.File("a.nc", "r+") as file:
        del file.attrs["_NCProperties"]
    assert_same_view("a.nc")


@pytest.mark.parametrize("name", ["depth", "station", "rain", "untouched", "time"])
def test_writes_reach_the_variable_also_past_its_last_record(name):
    write_model_output("a.nc")
    random = np.random.default_rng(1)
    with kvikio.open_array("a.nc", name, "r+") as ours:
        model = ours[...]
        ours[-1] = model[-1] = 3
        write_at_random(ours, model, random)
        np.testing.assert_array_equal(ours, model)
    np.testing.assert_array_equal(xarray.load_dataset("a.nc", decode_cf=False)[name], model)
    assert_same_view("a.nc")


def add(name, dimensions, shape, path="a.nc", **options):
    data = values(np.random.default_rng(len(name)), shape, "f4")
    with kvikio.create_array(
        path, name, shape=shape, dtype="f4", dimension_names=dimensions, **options
    ) as array:
        array[...] = data
    return data


@pytest.mark.usefixtures("libhdf5")
def test_a_new_file_has_real_dimensions_whatever_the_order_of_its_variables():
    attrs = {"units": "é", "none": "", "one": 1.5, "names": ["a", "b"], "long": list(range(20_000))}
    kvikio.create_group("a.nc", attrs={"title": "run"})
    square = add("u", ["lon", "lat"], (3, 3), attrs=attrs)
    lat, _ = add("lat", ["lat"], (3,)), add("level", ["lat"], (3,))
    add("v", ["level", "lat", "lat"], (2, 3, 3), compression="gzip")
    add("depth", ["lon", "depth"], (3, 5))
    add("deep/er/w", ["lat", "lon"], (3, 4))
    add("nameless", None, (3, 3))
    add("scalar", [], ())
    assert_same_view("a.nc")
    with netCDF4.Dataset("a.nc", "a") as file:
        assert list(file.dimensions) == [
            "lon",
            "lat",
            "level",
            "depth",
            "phony_dim_0",
            "phony_dim_1",
        ]
        assert (plain(vars(file["u"])), file["u"].dimensions) == (attrs, ("lon", "lat"))
        assert [axis.group().path for axis in file["deep/er/w"].get_dims()] == ["/", "/deep/er"]
        np.testing.assert_array_equal(file["u"][:], square)
        file.createVariable("lon", "i4", "lon")[:] = [7, 8, 9]
    assert_same_view("a.nc")
    found = xarray.load_dataset("a.nc", drop_variables="v").u
    assert (found.lat.values.tolist(), found.lon.values.tolist()) == (lat.tolist(), [7, 8, 9])


@pytest.mark.usefixtures("libhdf5")
def test_new_variables_share_the_dimensions_of_a_file():
    write_model_output("a.nc")
    add("snow", ["time", "bare"], (7, 4))
    add("bare", ["bare"], (4,))
    add("time", ["time"], (9,), replace=True)
    add("rain", ["bare", "depth"], (4, 3), replace=True)
    add("alone", ["own"], (2,))
    add("alone", ["own"], (6,), replace=True)
    assert_same_view("a.nc")
    with netCDF4.Dataset("a.nc", "a") as file:
        assert {name: len(axis) for name, axis in file.dimensions.items()} == {
            "time": 9,
            "station": 2,
            "depth": 3,
            "bare": 4,
            "own": 6,
        }
        assert (file["snow"].shape, file["inner/wind"].dimensions) == ((9, 4), ("time",))
        file["snow"][9] = 1
    with h5py.File("a.nc") as file:
        users = {file[user].name for user, _ in file["bare"].attrs["REFERENCE_LIST"]}
        assert {"/snow", "/rain"} <= users
        assert "/rain" not in {file[user].name for user, _ in file["time"].attrs["REFERENCE_LIST"]}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"dimension_names": ["depth"]}, '"depth" has the length 3, and not 2'),
        ({"dimension_names": ["time"]}, '"time" has the length 7, and not 2'),
        ({"dimension_names": ["inner"]}, "name of a group"),
        ({"dimension_names": ["x" * 300]}, "at most 255"),
        ({"dtype": "f2"}, "no float16"),
        ({"attrs": {"grid": [[1]]}}, "NetCDF has no form"),
        ({"attrs": {"CLASS": "first"}}, "keeps that name"),
    ],
)
def test_what_would_spoil_the_file_for_netcdf_is_refused(spec, words):
    write_model_output("a.nc")
    before = pathlib.Path("a.nc").read_bytes()
    with pytest.raises(ValueError, match=words):
        kvikio.create_array("a.nc", "new", **{"shape": (2,), "dtype": "f4", **spec})
    assert pathlib.Path("a.nc").read_bytes() == before


def test_joined_tiles_are_a_variable():
    parts = [add("tile", ["y", "x"], (2, 3), f"{rank}.nc") for rank in range(2)]
    tiles = [(f"{rank}.nc", "tile", (2 * rank, 0)) for rank in range(2)]
    kvikio.join_tiles("a.nc", "u", tiles, shape=(4, 3), dtype="f4", dimension_names=["y", "x"])
    found = xarray.load_dataset("a.nc").u
    assert (found.dims, found.values.tolist()) == (("y", "x"), np.concatenate(parts).tolist())


def test_no_dimension_changes_under_the_variables_that_have_it():
    write_model_output("a.nc")
    add("only_other", ["bare"], (4,))
    with pytest.raises(ValueError, match='"bare" has the length 4'):
        add("only_other", ["bare"], (5,), replace=True)
    with pytest.raises(ValueError, match='"time" has the length 7'):
        add("inner/short", ["time"], (2,))
    add("inner/time", ["time"], (7,))
    with netCDF4.Dataset("a.nc", "a") as file:
        file["inner/wind"][7] = 1
        assert (file["inner/wind"].shape, file["inner/time"].shape) == ((8,), (8,))
    assert_same_view("a.nc")


def test_what_is_not_written_is_missing_for_netcdf():
    write_model_output("a.nc")
    spec = {"shape": (7,), "dtype": "f4", "dimension_names": ["time"]}
    marks = {"_FillValue": -999, "missing_value": -888.8}
    kvikio.create_array("a.nc", "marked", attrs=marks, **spec)[:2] = [5, -888.8]
    kvikio.create_array("a.nc", "plain", **spec)[...] = 5
    with netCDF4.Dataset("a.nc", "a") as file:
        file["time"][7] = 7
        assert (file["marked"][:].tolist(), file["plain"][:].tolist()) == (
            [5] + [None] * 7,
            [5] * 7 + [None],
        )


def test_a_file_of_the_classic_model_stays_one():
    netCDF4.Dataset("a.nc", "w", format="NETCDF4_CLASSIC").close()
    add("u", ["x"], (2,), attrs={"count": 3})
    pytest.raises(ValueError, add, "g/u", ["x"], (2,)).match("no groups")
    pytest.raises(ValueError, kvikio.create_group, "a.nc", "g").match("no groups")
    with netCDF4.Dataset("a.nc") as file:
        assert repr(file["u"].count) == repr(np.int32(3))


def test_a_handle_does_not_unpack_a_file_that_was_written_anew_with_its_old_scale():
    def write(scale):
        encoding = {"u": {"dtype": "i2", "scale_factor": scale, "_FillValue": -1}}
        xarray.Dataset({"u": ("x", [10.0, 20])}).to_netcdf("a.nc", encoding=encoding)

    write(0.5)
    ours = kvikio.open_array("a.nc", "u", "r+")
    assert ours.read(unpack=True).tolist() == [10, 20]
    write(0.25)
    pytest.raises(OSError, ours.read, unpack=True).match("changed")
