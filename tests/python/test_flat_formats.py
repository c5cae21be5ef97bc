"""This library reads what NumPy, safetensors and NetCDF's library write, and survives damage to it."""

import json
import pathlib
import struct

import h5py
import netCDF4
import numpy as np
import pytest
import safetensors.numpy
import xarray
from support import NUMBERS, any_shape, assert_reads_as, values, web_server

import kvikio
from kvikio.errors import DamagedError, KvikioError, UnavailableError

CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


@pytest.mark.parametrize("seed", range(2 * len(NUMBERS)))
def test_npy_reads_as_in_numpy(seed):
    random = np.random.default_rng(seed)
    dtype = np.dtype(NUMBERS[seed // 2])
    expected = values(random, any_shape(random), dtype)
    stored = expected.astype(dtype.newbyteorder("<>"[seed % 2]), order="CF"[seed // 3 % 2])
    with open("data", "wb") as file:
        np.lib.format.write_array(file, stored, version=(1 + seed % 3, 0))
    array = kvikio.open_array("data")
    assert (array.format, array.dtype) == ("npy", dtype)
    assert_reads_as(array, expected, random)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (700, 900)])
def test_npy_may_be_a_scalar_empty_or_large(shape):
    expected = np.asarray(np.random.default_rng(0).random(shape), order="F")
    np.save("a.npy", expected)
    np.testing.assert_array_equal(kvikio.open_array("a.npy")[...], expected, strict=True)


def test_npy_from_other_writers_may_space_and_order_its_header_differently():
    header = b'{"shape" : ( 2L, 3L, ), "fortran_order":False,"descr":"<i2"}\n'
    start = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header
    pathlib.Path("a.npy").write_bytes(start + np.arange(6, dtype="<i2").tobytes())
    assert kvikio.open_array("a.npy")[...].tolist() == [[0, 1, 2], [3, 4, 5]]


def test_safetensors_is_a_group_of_its_tensors():
    random = np.random.default_rng(0)
    tensors = {f"layer/{it}.weight": values(random, any_shape(random), it) for it in NUMBERS[:-1]}
    small = {"scalar": np.array(2.5), "empty": np.zeros((0, 4), "f4")}
    safetensors.numpy.save_file(tensors | small, "a.safetensors", metadata={"format": "pt"})
    group = kvikio.open_group("a.safetensors")
    assert (list(group), group.attrs) == (sorted(tensors | small), {"format": "pt"})
    for name, expected in tensors.items():
        assert_reads_as(group[name], expected, random)
    for name, expected in small.items():
        np.testing.assert_array_equal(group[name][...], expected, strict=True)


def write_classic(path, version, record_types, records=5):
    """Writes a fixed variable of each type, and these record variables. Returns their values."""
    random, expected = np.random.default_rng(0), {}
    types = ["i1", "i2", "i4", "f4", "f8"] + ["u1", "u2", "u4", "i8", "u8"] * ("DATA" in version)
    with netCDF4.Dataset(path, "w", format=version) as file:
        file.setncatts({"title": "Zürich", "levels": np.array([1, 2], "i2"), "gain": 0.25})
        for name, length in {"time": None, "y": 3, "x": 7}.items():
            file.createDimension(name, length)
        for name in types + [f"record {it}" for it in record_types]:
            dimensions = ["time"] * name.startswith("record") + ["y", "x"]
            expected[name] = values(random, [records, 3, 7][-len(dimensions) :], name[-2:])
            file.createVariable(name, name[-2:], dimensions)[:] = expected[name]
    return expected


@pytest.mark.parametrize(
    "record_types", [[], ["i1"], ["i2", "f8", "i1"], ["f8", "i2"], ["f8", "i4"]]
)
@pytest.mark.parametrize("version", CLASSIC)
def test_netcdf_classic_reads_as_in_netcdf(version, record_types):
    random, written = np.random.default_rng(0), write_classic("a.nc", version, record_types)
    group = kvikio.open_group("a.nc")
    assert list(group) == sorted(written)
    assert group.attrs == {"title": "Zürich", "levels": [1, 2], "gain": 0.25}
    for name, expected in written.items():
        array = group[name]
        assert array.dimension_names == ("time", "y", "x")[-expected.ndim :]
        assert array.fill_value == array.dtype.type(netCDF4.default_fillvals[name[-2:]])
        assert_reads_as(array, expected, random)


def test_netcdf_classic_may_have_no_records_or_leave_their_number_open():
    write_classic("none.nc", CLASSIC[0], ["f4"], records=0)
    assert kvikio.open_array("none.nc", "record f4")[...].shape == (0, 3, 7)
    expected, path = write_classic("a.nc", CLASSIC[0], ["i2", "f8"]), pathlib.Path("a.nc")
    path.write_bytes(b"CDF\x01\xff\xff\xff\xff" + path.read_bytes()[8:])
    np.testing.assert_array_equal(kvikio.open_array(path, "record f8")[...], expected["record f8"])


def test_netcdf_classic_unpacks_as_in_xarray():
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -999}
    dataset = xarray.Dataset({"air": ("time", [270.5, np.nan, 301.25]), "height": 2.0})
    dataset.to_netcdf("a.nc", format=CLASSIC[0], encoding={"air": packing}, unlimited_dims=["time"])
    air = kvikio.open_array("a.nc", "air")
    assert (air.format, air.fill_value, kvikio.open_array("a.nc", "height")[...]) == (
        "netcdf3",
        -999,
        2,
    )
    np.testing.assert_array_equal(
        air.read(unpack=True, dtype="f8"), xarray.load_dataset("a.nc").air
    )


@pytest.fixture(params=["a.npy", "fields.npy", "a.safetensors", "a.nc", "cdf5.nc"])
def sample(request):
    """Returns a file of each format, the name of the array at its end, and that array's values."""
    path, expected = pathlib.Path(request.param), np.arange(42.0).reshape(6, 7)
    if path.suffix == ".nc":
        version = CLASSIC[0 if path.stem == "a" else 2]
        return path, "record f8", write_classic(path, version, ["i2", "f8"])["record f8"]
    if path.suffix == ".npy":
        expected = expected.astype([("a", "f8")]) if path.stem == "fields" else expected
        np.save(path, expected)
        return path, "", expected
    safetensors.numpy.save_file({"w": expected}, path)
    return path, "w", expected


def test_a_remote_file_is_recognised_whatever_its_name(sample):
    path, name, expected = sample
    pathlib.Path("download").write_bytes(path.read_bytes())
    with web_server() as (url, _):
        for file in [path.name, "download"]:
            np.testing.assert_array_equal(
                kvikio.open_array(f"{url}/{file}", name)[1::2, 3:], expected[1::2, 3:]
            )


def test_a_wrong_name_and_a_write_to_netcdf_are_refused_and_change_nothing(sample):
    path, name, _ = sample
    before = path.read_bytes()
    if path.suffix == ".nc":
        pytest.raises(UnavailableError, kvikio.open_array, path, name, "r+").match("only be read")
    pytest.raises(FileNotFoundError, kvikio.open_array, path, "absent").match("absent")
    pytest.raises(KvikioError, kvikio.create_array, path, "new", shape=(1,), dtype="f4")
    assert path.read_bytes() == before


def test_a_npy_file_is_replaced_only_on_request():
    np.save("a.npy", np.arange(3))
    pytest.raises(FileExistsError, kvikio.create_array, "a.npy", shape=(), dtype="f4")
    pytest.raises(
        ValueError, kvikio.create_array, "a.npy", shape=(), dtype="f4", attrs={"a": 1}, replace=True
    )
    assert list(np.load("a.npy")) == [0, 1, 2]
    kvikio.create_array("a.npy", shape=(), dtype="f4", replace=True)[()] = 5
    np.testing.assert_array_equal(np.load("a.npy"), np.array(5, "f4"), strict=True)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"", "empty"),
        (b"1,2\n" * 999, "unknown"),
        (b'{"a": 1}', "unknown"),
        (b"CDF is text", "unknown"),
        (b"GRIB" + bytes(99), "GRIB"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ],
)
def test_a_file_of_another_kind_is_not_called_damaged(contents, words):
    for name in ("a.h5", "a.safetensors", "a"):
        pathlib.Path(name).write_bytes(contents)
        pytest.raises(UnavailableError, kvikio.open_array, name).match(words)


def test_a_file_that_is_cut_short_anywhere_is_called_damaged(sample):
    path, name, _ = sample
    sound = path.read_bytes()
    for length in range(len(sound) - 1, 9, -7):
        path.write_bytes(sound[:length])
        pytest.raises(DamagedError, kvikio.open_array, path, name).match("truncated|past the end")


def test_a_changed_header_gives_an_error_or_stays_inside_the_file(sample):
    path, name, _ = sample
    sound, random, failures = path.read_bytes(), np.random.default_rng(0), 0
    for at in random.integers(min(len(sound) - 300, 900), size=400):
        byte = random.choice([0, 0x7F, 0xFF, ord("9"), random.integers(256)])
        path.write_bytes(sound[:at] + bytes([byte]) + sound[at + 1 :])
        try:
            assert kvikio.open_array(path, name)[...].nbytes <= len(sound)
        except KvikioError as error:
            assert "a bug in kvikio" not in str(error)
            failures += 1
    assert failures > 40


def test_a_type_or_a_version_that_is_not_supported_is_named():
    pathlib.Path("new.npy").write_bytes(b"\x93NUMPY\x04\x00" + bytes(100))
    tensors = {"w": {"dtype": "F4", "shape": [2], "data_offsets": [0, 1]}}
    header = json.dumps(tensors).encode()
    pathlib.Path("a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + b"\0")
    for where, words in [
        (["new.npy"], "version 4"),
        (["a.safetensors", "w"], '"F4"'),
    ]:
        pytest.raises(UnavailableError, kvikio.open_array, *where).match(words)


def test_tensors_whose_names_differ_only_in_slashes_are_never_confused():
    safetensors.numpy.save_file(
        {it: np.array([len(it)]) for it in ["w", "/w", "/v", "//v", ""]}, "a.safetensors"
    )
    group = kvikio.open_group("a.safetensors")
    assert [group[name][0] for name in group] == [len(name) for name in group]
    for name in ("v", "/w"):
        pytest.raises(ValueError, kvikio.open_array, "a.safetensors", name).match("several arrays")


def test_an_hdf5_file_may_start_like_another_format():
    with h5py.File("a.h5", "w", userblock_size=512) as file:
        file["a"] = [1, 2]
    with open("a.h5", "r+b") as file:
        file.write(b"CDF file, converted")
    assert list(kvikio.open_array("a.h5", "a")[...]) == [1, 2]


@pytest.mark.parametrize(("path", "name"), [("a.npy", ""), ("a.safetensors", "w")])
def test_a_write_to_a_replaced_file_fails(path, name):
    old = kvikio.create_array(path, name, shape=(3,), dtype="i8")
    kvikio.create_array(path, name, shape=(3,), dtype="i8", replace=True)
    pytest.raises(OSError, old.__setitem__, 0, 7).match("has changed")


def test_an_array_that_numpy_has_saved_over_is_neither_read_nor_written():
    np.save("a.npy", np.arange(3))
    array = kvikio.open_array("a.npy", mode="r+")
    np.save("a.npy", np.arange(3) + 1)
    assert array[0] == 1
    np.save("a.npy", np.ones(4))
    pytest.raises(OSError, array.read).match("has changed")
    pytest.raises(OSError, array.__setitem__, 0, 7).match("has changed")
    assert list(np.load("a.npy")) == [1] * 4


def test_netcdf_classic_stays_readable_while_it_gains_records():
    expected = write_classic("a.nc", CLASSIC[0], ["f4"])["record f4"]
    array = kvikio.open_array("a.nc", "record f4")
    with netCDF4.Dataset("a.nc", "a") as file:
        file["record f4"][5] = 1
    np.testing.assert_array_equal(array[...], expected)
