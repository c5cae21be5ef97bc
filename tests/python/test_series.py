"""Series as xarray, zarr-python and NetCDF's library see them."""

import concurrent.futures
import os
import subprocess
import sys

import netCDF4
import numpy as np
import pytest
import xarray
import zarr
from support import OnDevice

import kvikio

FIELD = np.arange(30.0).reshape(5, 6)


def write(path, times, **options):
    options |= {"attrs": {"title": "run"}, "time_attrs": {"units": "hours since 2000-01-01"}}
    with kvikio.open_series(path, **options) as series:
        series.add_field("u", FIELD.shape, "f8", halo=1, compression="gzip", attrs={"units": "K"})
        series.add_field("edge", (7,), "i4", dimension_names=["face"])
        series.add_field("energy", (), "f4")
        for time in times:
            series.put("u", [np.pad(FIELD + time, 1), OnDevice(FIELD + time)][time % 2])
            series.put("edge", np.arange(14, dtype="i4")[::-2])
            series.put("energy", time)
            series.end_step(time)


@pytest.mark.parametrize(
    ("path", "engine", "keep_last"),
    [
        ("out.zarr", "zarr", None),
        ("out.zarr", "zarr", 2),
        ("out.zarr", "zarr", 3),
        ("out.zarr", "kvikio", 3),
        ("out.nc", "netcdf4", None),
        ("out.nc", "h5netcdf", None),
    ],
)
def test_xarray_opens_a_series_with_its_defaults(path, engine, keep_last):
    for end in range(2, 7):
        write(path, range(end - 1 if end > 2 else 0, end), keep_last=keep_last)
        times = np.arange(end)[-(keep_last or end) :]
        with xarray.open_dataset(path, engine=engine) as opened:
            found = opened.as_numpy()
            assert (found.u.dims, found.edge.dims) == (("time", "y", "x"), ("time", "face"))
            assert (found.title, found.u.units) == ("run", "K")
            assert (found.time.dt.hour == times).all() and (found.energy == times).all()
            assert (found.u == FIELD + times[:, None, None]).all()
            assert found.edge.dtype == "i4" and (found.edge == np.arange(13, 0, -2)).all()


def test_ranks_with_uneven_blocks_and_a_gap():
    def run(rank):
        rows = [slice(0, 1), slice(1, 4), slice(4, 4)][rank]
        with kvikio.open_series("out", rank=rank, ranks=3) as series:
            series.add_field(
                "u", FIELD.shape, float, start=(rows.start, 0), count=FIELD[rows].shape
            )
            series.put("u", FIELD[rows])
            series.end_step(0.5)
            assert (series.get("u", np.empty_like(FIELD[rows], order="F")) == FIELD[rows]).all()
            return len(series), series.time()

    with concurrent.futures.ThreadPoolExecutor(3) as ranks:
        assert list(ranks.map(run, range(3))) == [(1, 0.5)] * 3
    np.testing.assert_array_equal(zarr.open_group("out")["u"][0], [*FIELD[:4], [np.nan] * 6])


def test_an_exception_on_one_rank_is_an_error_on_the_other():
    def run(rank):
        with kvikio.open_series("out", rank=rank, ranks=2) as series:
            series.add_field("u", (), int)
            for time in range(2):
                series.put("u", np.array(10 // (rank + 1 - time)))
                series.end_step(time)

    with concurrent.futures.ThreadPoolExecutor(2) as ranks:
        first, second = (ranks.submit(run, rank) for rank in range(2))
    assert isinstance(first.exception(), ZeroDivisionError)
    assert "rank 0 has failed" in str(second.exception())
    assert zarr.open_group("out")["u"][...].tolist() == [10]


@pytest.mark.parametrize("engine", ["zarr", "kvikio"])
def test_xarray_sees_only_whole_steps_of_a_running_job(engine):
    job = """if True:
        import itertools, numpy, kvikio
        series = kvikio.open_series("out")
        for name in "uv":
            series.add_field(name, (64, 64), "f8", chunks=(16, 16))
        for time in itertools.count(1):
            for name in "uv":
                series.put(name, numpy.full((64, 64), float(time)))
            series.end_step(time)
            series.sync()
            if time == 1:
                print(flush=True)
    """
    with subprocess.Popen([sys.executable, "-c", job], stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            lengths = set()
            while len(lengths) < 30:
                last = xarray.open_dataset("out", engine=engine).isel(time=-1).as_numpy()
                assert (last.u == last.time).all() and (last.v == last.time).all()
                lengths.add(float(last.time))
        finally:
            writer.kill()
    with kvikio.open_series("out") as series:
        assert series.time() == len(series) >= max(lengths)


def test_wrong_buffers_and_options_are_refused():
    for wrong in [{"keep_last": 0}, {"ranks": 0}, {"rank": 1 << 32}, {"timeout": float("nan")}]:
        pytest.raises(ValueError, kvikio.open_series, "out", **wrong)
    with kvikio.open_series("out") as series:
        series.add_field("u", FIELD.shape, float)
        for wrong in (FIELD.T, FIELD.ravel(), FIELD.astype(int), np.float64(1)):
            pytest.raises(ValueError, series.put, "u", wrong).match("and the buffer")
        pytest.raises(IndexError, series.time)
    pytest.raises(ValueError, len, series).match("closed")


def save(path, steps):
    """Each step is a time, and a number for each field by its name."""
    with kvikio.open_series(path) as series:
        for name in steps[0][1]:
            series.add_field(name, (), float)
        for time, fields in steps:
            for name, number in fields.items():
                series.put(name, number)
            series.end_step(time)


@pytest.mark.parametrize("path", ["out.zarr", "out.nc"])
def test_a_step_that_was_never_ended_does_not_show_in_a_later_gap(path):
    save(path, [(0, {"u": 1, "v": 1})])
    with kvikio.open_series(path) as series:
        series.add_field("u", (), float)
        with kvikio.defaults.set("snapshot_budget", 0):
            series.put("u", 666)
        series.abort()
    save(path, [(1, {"v": 2})])
    save(path, [(2, {"u": 3})])
    found = xarray.load_dataset(path)
    np.testing.assert_array_equal([found.u, found.v], [[1, np.nan, 3], [1, 2, np.nan]])


def test_a_netcdf_variable_from_another_tool_may_have_many_steps_in_a_chunk():
    save("out.nc", [(0, {"u": 0})])
    with netCDF4.Dataset("out.nc", "a") as file:
        file.createVariable("v", float, ["time"], chunksizes=[8])[0] = 0
    with kvikio.defaults.set("num_threads", 8):
        save("out.nc", [(time, {"v": time}) for time in range(1, 400)])
    assert (xarray.load_dataset("out.nc").v == np.arange(400)).all()


def test_another_tools_netcdf_file_is_read_and_left_as_it_is():
    xarray.Dataset({"u": ("time", [5.0])}, {"time": [2.0]}).to_netcdf(
        "a.nc", unlimited_dims=["time"]
    )
    for mode in "aw":
        pytest.raises(FileExistsError, kvikio.open_series, "a.nc", mode).match("no series")
    with kvikio.open_series("a.nc", "r") as series:
        series.add_field("u", (), float)
        assert (series.time(), series.get("u", np.empty(()))) == (2, 5)
    assert os.listdir() == ["a.nc"]


def test_an_array_that_cannot_take_steps_stops_only_a_writer():
    save("out.zarr", [(time, {"u": time}) for time in range(3)])
    xarray.Dataset({"mean": ("time", np.ones(3))}).to_zarr("out.zarr", mode="a")
    pytest.raises(ValueError, kvikio.open_series, "out.zarr").match('"mean".*move')
    with kvikio.open_series("out.zarr", "r") as series:
        assert len(series) == 3
