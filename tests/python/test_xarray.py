"""Each case runs with NumPy, and with CuPy where there is a GPU."""

import importlib
import os
import pathlib
import pickle
import shutil

import distributed
import h5py
import netCDF4
import numpy as np
import pytest
import xarray
import zarr
from support import air_temperature, web_server

import kvikio
from kvikio.zarr import GDSStore


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def library(request):
    return importlib.import_module(request.param)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("air") / "air.zarr"
    air_temperature().to_zarr(path)
    return path


@pytest.fixture(scope="module")
def expected(store):
    return xarray.load_dataset(store, engine="zarr")


def opened(store, library, **options):
    return xarray.open_dataset(store, engine="kvikio", gpu=library is not np, **options)


def assert_same(ours, theirs, library):
    assert isinstance(ours.data, library.ndarray) or ours.ndim == 0
    assert ours.dtype == theirs.dtype
    xarray.testing.assert_identical(ours.as_numpy(), theirs)


def test_it_opens_lazily_and_a_selection_is_one_request(store, expected, library):
    dataset = opened(store, library)
    with kvikio.SummaryMonitor() as monitor:
        assert "air" in repr(dataset) and isinstance(dataset.lat.data, np.ndarray)
        selected = dataset.air.sel(time=slice("2013-02", "2013-03"))[:, ::2]
        assert monitor.get().num_ops == 0
        selected.load()
        assert (monitor.get().num_ops, monitor.get().bytes_read) == (1, selected.nbytes)
    assert_same(selected, expected.air.sel(time=slice("2013-02", "2013-03"))[:, ::2], library)
    for name in ("air", "scalar"):
        assert_same(dataset.load()[name], expected[name], library)
    assert (dataset.attrs, dataset.air.encoding) == (expected.attrs, {**expected.air.encoding})


def test_any_way_to_index(store, expected, library):
    random, points = np.random.default_rng(0), xarray.DataArray([7, 2, 7], dims="point")
    for key in [
        {"time": 3, "lat": 4, "lon": 5},
        {"time": slice(None, None, -400), "lon": -1},
        {"time": [2919, 0, 0, 5, 6, 7, 9], "lat": [3, 1]},
        {"time": [], "lat": 0},
        {"time": points, "lon": points},
        {"lat": 2, "time": random.choice(2920, 1500), "lon": random.choice(53, 40)},
    ]:
        assert_same(opened(store, library).air.isel(key).load(), expected.air.isel(key), library)
    assert_same(opened(store, library).air[:9].T.load(), expected.air[:9].T, library)


def test_dask_gets_chunks_of_the_same_library(store, expected, library):
    dataset = opened(store, library)
    for air in (
        dataset.chunk(time=10).air,
        dataset.air.chunk(time=500),
        opened(store, library, chunks={"time": 730}).air,
    ):
        assert isinstance(air.data._meta, library.ndarray)
        assert_same(air.compute(), expected.air, library)
    mean = dataset.isel(time=slice(100)).chunk(time=10).air.mean("time").compute()
    assert isinstance(mean.data, library.ndarray)
    np.testing.assert_allclose(mean.as_numpy(), expected.air[:100].mean("time"))


def test_it_runs_on_a_cluster(store, expected, library):
    dataset = pickle.loads(pickle.dumps(opened(GDSStore(store), library)))
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster):
        assert_same(dataset.chunk(time=292).air.compute(), expected.air, library)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"mask_and_scale": False}, {"decode_cf": False}, {"drop_variables": "air"}]
)
def test_every_kind_of_variable_decodes_as_with_zarr(version, options, library):
    dataset = (
        air_temperature(6)
        .assign(
            when=lambda it: it.time + np.timedelta64(1, "h"),
            text=("time", list("abcdef")),
            flag=("time", [True, False] * 3),
            masked=("time", [1.5, np.nan] * 3, {}, {"dtype": "f4", "_FillValue": -9.5}),
            counts=("time", [1, np.nan] * 3, {}, {"dtype": "i8", "missing_value": -1}),
            unsigned=(
                "time",
                np.arange(250, 256, dtype="u1"),
                {},
                {"dtype": "i1", "_Unsigned": "true", "_FillValue": -1},
            ),
            offset=(
                "time",
                np.arange(6) / 7,
                {},
                {"dtype": "u2", "scale_factor": 1e-4, "add_offset": -0.3, "_FillValue": 0},
            ),
            waves=("time", np.arange(6) * 1j),
        )
        .assign_coords(height=("time", np.arange(6.0)))
    )
    dataset.to_zarr("a", group="run/1", zarr_format=version)
    ours, theirs = (
        opened("a", library, group="run/1", **options).load(),
        xarray.load_dataset("a", engine="zarr", group="run/1", **options),
    )
    assert {name: it.dtype for name, it in ours.variables.items()} == {
        name: it.dtype for name, it in theirs.variables.items()
    }
    assert isinstance(ours.counts.data, library.ndarray) and isinstance(
        ours.unsigned.data, library.ndarray
    )
    xarray.testing.assert_identical(ours.as_numpy(), theirs)


def test_the_default_is_cupy_only_where_there_is_a_gpu(store, request):
    data = xarray.open_dataset(store, engine="kvikio").air[0].data
    assert type(data).__module__.split(".")[0] == (
        "cupy" if request.config.getoption("gpu") else "numpy"
    )


@pytest.mark.parametrize(
    "change",
    [{"missing_value": 2}, {"missing_value": "N/A"}, {"note": "caf\udce9"}, {"big": 10**400}],
)
@pytest.mark.parametrize("consolidated", [True, False])
def test_odd_or_changed_attributes_decode_as_with_zarr(change, consolidated):
    variable = ("x", np.array([1, 2, 3], "i2"), {"missing_value": 1, "scale_factor": 0.5})
    xarray.Dataset({"a": variable, "gone": variable}).to_zarr("a")
    zarr.open_array("a/a").attrs.update(change)
    shutil.rmtree("a/gone")
    options = {"consolidated": consolidated, "drop_variables": "gone"}
    xarray.testing.assert_identical(
        opened(pathlib.Path("a").resolve().as_uri(), np, **options).load(),
        xarray.load_dataset("a", engine="zarr", **options),
    )


def varied():
    """Returns a dataset with packed, masked, boolean and textual variables, and an unlimited time."""
    dataset = air_temperature(9)
    dataset.air.encoding.pop("chunks")
    dataset["single"] = dataset.air * 1
    dataset.single.encoding = {
        "dtype": "i2",
        "scale_factor": np.float32(0.01),
        "add_offset": np.float32(270),
        "_FillValue": -1,
    }
    dataset["wide"] = dataset.air[0] * 1e6
    dataset.wide.encoding = {"dtype": "i4", "scale_factor": np.float32(0.3), "_FillValue": -1}
    dataset["warm"], dataset["name"] = dataset.air > 270, ("lat", [f"row {it}" for it in range(25)])
    dataset["lag"] = ("time", np.arange(9).astype("m8[h]").astype("m8[ns]"))
    dataset.encoding["unlimited_dims"] = {"time"}
    return dataset


def on_host(dataset):
    return dataset.as_numpy().assign_attrs(dataset.attrs)


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC", "h5netcdf", "zip"])
@pytest.mark.filterwarnings("ignore")
def test_every_format_opens_as_with_its_own_engine(kind, library):
    if kind == "zip":
        varied().to_zarr("a.zarr")
        path, theirs = shutil.make_archive("a", "zip", ".", "a.zarr"), "a.zarr"
    else:
        path = theirs = "a.h5" if kind == "h5netcdf" else "a.nc"
        varied().to_netcdf(path, **{"engine" if kind == "h5netcdf" else "format": kind})
    for options in ({}, {"decode_cf": False}, {"drop_variables": "air", "mask_and_scale": False}):
        with (
            opened(path, library, **options) as ours,
            xarray.open_dataset(theirs, **options) as expected,
        ):
            with kvikio.SummaryMonitor() as monitor:
                assert_same(ours.single[2:].load(), expected.single[2:], library)
                assert monitor.get().num_ops == 1
            xarray.testing.assert_identical(on_host(ours), expected)
            assert list(ours.data_vars) == list(expected.data_vars) or kind == "zip"
            for name, variable in expected.variables.items():
                assert ours[name].dtype == variable.dtype
                np.testing.assert_equal(ours[name].encoding, variable.encoding)
    with web_server() as (url, _), opened(f"{url}/{pathlib.Path(path).name}", library) as remote:
        xarray.testing.assert_identical(
            on_host(pickle.loads(pickle.dumps(remote))), xarray.load_dataset(theirs)
        )


@pytest.mark.parametrize("path", ["a.nc", "a.zarr"])
@pytest.mark.filterwarnings("ignore")
def test_a_tree_opens_as_with_its_own_engine(path):
    tree = xarray.DataTree.from_dict(
        {"/": varied(), "/a/b": xarray.Dataset({"u": ("lat", np.arange(25.0))}), "/c": None}
    )
    (tree.to_netcdf if path == "a.nc" else tree.to_zarr)(path)
    engine = "netcdf4" if path == "a.nc" else "zarr"
    for group in (None, "a"):
        with (
            xarray.open_datatree(path, engine="kvikio", gpu=False, group=group) as ours,
            xarray.open_datatree(path, engine=engine, group=group) as theirs,
        ):
            xarray.testing.assert_identical(ours, theirs)
    assert opened(path, np, group="/a/b").u[3] == 3


def test_closing_a_dataset_frees_its_file_and_using_it_opens_that_again():
    xarray.Dataset({"u": ("x", [1.0, 2.0])}).to_netcdf("a.nc")
    with opened("a.nc", np) as dataset:
        pass
    xarray.Dataset({"v": ("x", [3.0, 4.0])}).to_netcdf("a.nc", mode="a")
    assert dataset.u.values.tolist() == [1, 2]


def test_stations_are_one_request(store, expected, library):
    random = np.random.default_rng(0)
    stations = {
        it: xarray.DataArray(random.integers(25, size=40), dims="station") for it in ("lat", "lon")
    }
    air = opened(store, library).air
    with kvikio.SummaryMonitor() as monitor:
        selected = air.isel(stations).load()
        assert (monitor.get().num_ops, monitor.get().bytes_read) == (1, selected.nbytes)
    assert_same(selected, expected.air.isel(stations), library)


def test_a_format_without_dimensions_is_named():
    kvikio.create_array("a.safetensors", "w", shape=(1,), dtype="f4")
    pathlib.Path("a.txt").write_text("neither of them")
    pytest.raises(ValueError, opened, "a.safetensors", np).match("needs dimensions")
    pytest.raises(kvikio.KvikioError, opened, "a.txt", np).match("format is unknown")


@pytest.mark.parametrize(
    ("dtype", "missing"), [("i2", [1, 2]), ("f4", 1e20), ("f4", np.float32(1e20))]
)
@pytest.mark.filterwarnings("ignore")
def test_unusual_missing_values_decode_as_in_xarray(dtype, missing, library):
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("x", 3), file.createDimension("t", 1)
        file.createVariable("x", "i2", ["t", "x"])[:] = 1
        file.createVariable("v", dtype, ["x"])[:] = [1, np.max(missing), 3]
        file["v"].setncatts({"missing_value": missing})
    ours, theirs = opened("a.nc", library), xarray.load_dataset("a.nc")
    assert_same(ours.v.load(), theirs.v, library)
    assert list(ours.variables) == list(theirs.variables)


@pytest.mark.filterwarnings("ignore")
def test_the_options_of_xarrays_engines_are_taken():
    with h5py.File("a.h5", "w") as file:
        file["v"] = [1, 2]
    for options in ({"phony_dims": "sort"}, {"lock": False, "mode": "r"}):
        assert opened("a.h5", np, **options).v.values.tolist() == [1, 2]
    xarray.Dataset({"u": ("x", [1]), "stale": ("y", [2])}).to_zarr("a.zarr")
    zarr.open_array("a.zarr/stale").resize((5,))
    assert list(
        opened("a.zarr", np, drop_variables="stale", use_zarr_fill_value_as_mask=False)
    ) == ["u"]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_remote_store_needs_no_other_client(zarr_format):
    wanted = xarray.Dataset({"a b": (("x",), np.arange(9.0)), "name": (("x",), list("abcdefghi"))})
    wanted.to_zarr("a.zarr", zarr_format=zarr_format, consolidated=True)
    for path in pathlib.Path("a.zarr").rglob("*"):
        os.utime(path, (0, 0))
    with kvikio.utils.LocalHttpServer(".") as server:
        found = xarray.open_dataset(f"{server.url}/a.zarr?key=1", engine="kvikio", gpu=False)
        xarray.testing.assert_equal(pickle.loads(pickle.dumps(found)).load(), wanted)


@pytest.mark.parametrize("start", ["file://", "file://{}/", "file:{}/", "file://localhost{}/"])
def test_a_file_url_may_be_absolute_or_relative(start):
    wanted = xarray.Dataset({"u": (("x",), np.arange(9.0))})
    wanted.to_zarr("a.zarr")
    url = start.format(os.getcwd()) + "a.zarr"
    xarray.testing.assert_equal(xarray.load_dataset(url, engine="kvikio", gpu=False), wanted)
