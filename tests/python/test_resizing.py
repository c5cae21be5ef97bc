"""Growing, shrinking and annotating arrays that other tools made, and that those then read."""

import h5netcdf
import h5py
import netCDF4
import numpy as np
import pytest
import xarray
import zarr
from support import OnDevice, values

import kvikio

FILL = 7


def change_at_random(path, name, model, read_back, axes=(0, 1)):
    random = np.random.default_rng(len(path))
    for _ in range(25):
        with kvikio.open_array(path, name, "r+") as array:
            for action in random.integers(0, 4, 2):
                axis, shape = int(random.choice(axes)), list(model.shape)
                shape[axis] = int(random.integers(0, 9 if action else 30))
                if action == 0:
                    array.resize(shape)
                    old, model = model, np.full(shape, FILL, model.dtype)
                    kept = tuple(map(slice, np.minimum(shape, old.shape)))
                    model[kept] = old[kept]
                else:
                    new = values(random, shape, array.dtype)
                    append = array.pappend if action == 1 else array.append
                    append(OnDevice(new) if action == 2 else np.asfortranarray(new), axis)
                    model = np.concatenate([model, new], axis)
                assert array.shape == model.shape
        np.testing.assert_array_equal(read_back(), model)


@pytest.mark.parametrize(
    "layout",
    [
        {"zarr_format": 2},
        {"zarr_format": 2, "order": "F", "chunk_key_encoding": {"name": "v2", "separator": "/"}},
        {},
        {"shards": (6, 8), "compressors": None},
    ],
)
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_zarr_with_consolidated_metadata(layout):
    model = np.arange(35, dtype="i2").reshape(5, 7)
    zarr.create_array("a.zarr", name="g/a", data=model, chunks=(3, 4), fill_value=FILL, **layout)
    zarr.consolidate_metadata("a.zarr")
    change_at_random("a.zarr", "g/a", model, lambda: zarr.open_consolidated("a.zarr")["g/a"][...])
    kvikio.open_array("a.zarr", "g/a", "r+").update_attributes({"a": np.int8(1), "b": "é"})
    kvikio.open_array("a.zarr", "g/a", "r+").update_attributes({"a": None})
    assert kvikio.open_group("a.zarr", "g").update_attributes({"c": [1]}).attrs == {"c": [1]}
    root = zarr.open_consolidated("a.zarr")
    assert (root["g/a"].attrs.asdict(), root["g"].attrs.asdict()) == ({"b": "é"}, {"c": [1]})


def test_what_zarr_python_cut_off_does_not_come_back():
    zarr.create_array("a.zarr", data=np.arange(10, 20), chunks=(4,), fill_value=FILL).resize((5,))
    with kvikio.open_array("a.zarr", mode="r+") as array:
        array.resize(10)
    assert zarr.open_array("a.zarr")[...].tolist() == [10, 11, 12, 13, 14] + [FILL] * 5


@pytest.mark.parametrize("libver", ["earliest", "v110"])
@pytest.mark.parametrize(
    ("maxshape", "axes"), [((None, None), (0, 1)), ((None, 7), (0,)), ((5, None), (1,))]
)
@pytest.mark.parametrize("layout", [{}, {"compression": "gzip", "shuffle": True, "dtype": ">i2"}])
def test_hdf5(libhdf5, libver, maxshape, axes, layout):
    model = np.arange(35, dtype="i2").reshape(5, 7)
    with h5py.File("a.h5", "w", libver=libver) as file:
        file.create_dataset(
            "a", data=model, chunks=(3, 4), maxshape=maxshape, fillvalue=FILL, **layout
        )

    def read_and_grow():
        with h5py.File("a.h5", "r+") as file:
            found, old = file["a"][...], file["a"].shape
            file["a"].resize(old[axes[0]] + 9, axes[0])
            assert (file["a"][...] == FILL).sum() == file["a"].size - (found != FILL).sum()
            file["a"].resize(old)
        return found

    change_at_random("a.h5", "a", model, read_and_grow, axes)


@pytest.mark.parametrize("libver", ["earliest", "v110"])
def test_hdf5_with_a_largest_shape(libhdf5, libver):
    with h5py.File("a.h5", "w", libver=libver) as file:
        file.create_dataset("a", data=[[1, 2]], chunks=(1, 1), maxshape=(3, 4))
        file["a"].attrs.update({"kept": np.float32(1.5), "gone": 1, "changed": 1})
    with kvikio.open_array("a.h5", "a", "r+") as array:
        assert array.append([3, 4]) == (2, 2) and array.append([5, 6], axis=-1) == (2, 3)
        pytest.raises(ValueError, array.resize, (4, 3)).match("limits")
        array.update_attributes({"gone": None, "changed": "text"})
        assert array.attrs == {"kept": 1.5, "changed": "text"}
    with h5py.File("a.h5") as file:
        assert file["a"][...].tolist() == [[1, 2, 5], [3, 4, 6]]
        assert dict(file["a"].attrs) == {"kept": 1.5, "changed": "text"}


@pytest.mark.parametrize("maker", ["netcdf4", "h5netcdf", "kvikio"])
def test_netcdf_records(libhdf5, maker):
    model = np.arange(10, 24, dtype="i2").reshape(2, 7)
    if maker == "kvikio":
        arguments = {"dimension_names": ("time", "x"), "fill_value": FILL, "unlimited": [0]}
        with kvikio.create_array("a.nc", "a", shape=(2, 7), dtype="i2", **arguments) as array:
            array[...] = model
    else:
        dataset = xarray.Dataset({"a": (("time", "x"), model)})
        encoding = {"a": {"_FillValue": FILL, "zlib": True, "chunksizes": (2, 4)}}
        dataset.to_netcdf("a.nc", engine=maker, unlimited_dims=["time"], encoding=encoding)

    def read_back():
        with netCDF4.Dataset("a.nc") as file, h5netcdf.File("a.nc") as other:
            file.set_auto_mask(False)
            assert file.dimensions["time"].isunlimited()
            np.testing.assert_array_equal(other["a"][...], file["a"][...])
            return file["a"][...]

    change_at_random("a.nc", "a", model, read_back, axes=(0,))
    with kvikio.open_array("a.nc", "a", "r+") as array:
        array.update_attributes({"units": "K", "valid_max": 90})
    kvikio.open_group("a.nc").update_attributes({"title": "x"})
    with netCDF4.Dataset("a.nc") as file:
        assert (file["a"].units, file["a"].valid_max, file.title) == ("K", 90, "x")


def test_each_netcdf_variable_goes_on_after_its_own_records(libhdf5):
    xarray.Dataset({"a": ("time", [1.5])}, {"time": [10]}).to_netcdf(
        "a.nc", unlimited_dims=["time"]
    )
    for name, new in [("time", [20, 30]), ("a", [2.5]), ("a", 3.5)]:
        with kvikio.open_array("a.nc", name, "r+") as array:
            array.append(new)
    with xarray.open_dataset("a.nc") as found:
        assert found.a.to_series().to_dict() == {10: 1.5, 20: 2.5, 30: 3.5}


def test_an_append_checks_its_shape_and_its_numbers():
    array = kvikio.create_array("a.zarr", shape=(0, 2), dtype="u1")
    pytest.raises(ValueError, array.append, [1, 2, 3]).match(r"\(1, 2\), and the buffer \(1, 3\)")
    pytest.raises(ValueError, array.append, np.ones((1, 1, 2))).match("the buffer")
    pytest.raises((ValueError, OverflowError), array.append, [1, 256])
    pytest.raises(IndexError, array.append, [1, 2], axis=2)
    assert array.refresh().shape == (0, 2)


def test_a_reader_picks_up_the_rows_of_a_swmr_writer(libhdf5):
    with h5py.File("a.h5", "w", libver="v110") as file:
        rows = file.create_dataset("a", data=[1], maxshape=(None,), chunks=(4,))
        file.swmr_mode = True
        with kvikio.open_array("a.h5", "a") as reader:
            rows.resize((6,))
            rows[1:] = 2
            rows.flush()
            assert reader.shape == (1,) and reader.refresh()[...].tolist() == [1, 2, 2, 2, 2, 2]
