import importlib

import numpy as np
import pytest
import zarr

import kvikio
import kvikio.numpy
from kvikio.zarr import GDSStore

pytestmark = pytest.mark.gpu
LENGTH = 1 << 22


@pytest.fixture
def cupy():
    return importlib.import_module("cupy")


@pytest.fixture
def torch():
    return importlib.import_module("torch")


def test_kvikios_quickstart(cupy):
    a, b, c = cupy.arange(100), cupy.empty(100, int), cupy.empty(100, int)
    with kvikio.CuFile("a", "w") as file:
        file.write(a)
    with kvikio.CuFile("a", "r") as file:
        file.read(b)
        futures = file.pread(c[:50]), file.pread(c[50:], file_offset=c[:50].nbytes)
        assert [future.get() for future in futures] == [400, 400]
    assert all(a == b) and all(a == c)
    assert all(np.fromfile("a", dtype=int, like=kvikio.numpy.LikeWrapper(cupy.empty(()))) == a)
    kvikio.numpy.tofile(a.reshape(10, 10).T, "b")
    np.testing.assert_array_equal(np.fromfile("b", int), a.get().reshape(10, 10).T.ravel())


def test_cupys_current_stream_orders_both_directions(cupy):
    source = 'extern "C" __global__ void dawdle() { for (long long start = clock64(); clock64() - start < 200000000;) {} }'
    dawdle = cupy.RawKernel(source, "dawdle")
    with cupy.cuda.Stream(non_blocking=True), kvikio.CuFile("a", "w+") as file:
        values, loaded = cupy.zeros(LENGTH), cupy.zeros(LENGTH)
        for expected in (1, 2):
            dawdle((1,), (1,), ())
            values += 1
            futures = file.pwrite(values), file.pread(loaded)
            assert float(loaded.sum()) == expected * LENGTH
            assert all(future.get() for future in futures)


def test_pytorchs_current_stream_is_waited_for(torch):
    with torch.cuda.stream(torch.cuda.Stream()), kvikio.CuFile("a", "w+") as file:
        values = torch.zeros(LENGTH, dtype=torch.bfloat16, device="cuda")
        for expected in (1, 2):
            torch.cuda._sleep(200_000_000)
            values += 1
            file.write(values)
            for loaded in (torch.empty_like(values), torch.empty(LENGTH, dtype=torch.bfloat16)):
                file.read(loaded)
                assert bool((loaded == expected).all())


def test_arrays_reach_both_libraries_converted_and_strided(cupy, torch):
    numbers = np.arange(60_000, dtype="i4").reshape(200, 300)
    for path in ("a.zarr", "a.h5"):
        array = kvikio.create_array(
            path, "a", shape=numbers.shape, dtype="i4", chunks=(64, 64), attrs={"scale_factor": 0.5}
        )
        array[...] = cupy.asarray(numbers, "i8")
        np.testing.assert_array_equal(
            array.read(np.s_[::-3, 5:], unpack=True, gpu=True).get(), numbers[::-3, 5:] / 2
        )
        tensor = array.read(out=torch.empty((300, 200), dtype=torch.bfloat16, device="cuda").T)
        assert torch.equal(tensor.cpu(), torch.from_numpy(numbers).bfloat16())


def test_zarr_python_reads_through_the_store_into_device_memory(cupy):
    with zarr.config.enable_gpu():
        array = zarr.create_array(
            GDSStore("a"), shape=(100, 1000), chunks=(10, 1000), dtype="f4", compressors=None
        )
        array[...] = values = cupy.arange(100_000, dtype="f4").reshape(100, 1000)
        assert isinstance(array[5:], cupy.ndarray) and bool((array[5:] == values[5:]).all())


def test_a_named_stream_is_ordered_after_the_producer_of_a_tensor(torch):
    named = torch.cuda.Stream()
    with torch.cuda.stream(torch.cuda.Stream()), kvikio.CuFile("a", "w+") as file:
        values = torch.zeros(LENGTH, dtype=torch.int32, device="cuda")
        for expected in (1, 2):
            torch.cuda._sleep(200_000_000)
            values += 1
            file.pwrite_strided(values, stream=named).get()
            assert (np.fromfile("a", "i4") == expected).all()


def test_a_tensor_is_exported_while_its_own_gpu_is_the_current_one(torch, monkeypatch):
    last, entered = torch.cuda.device_count() - 1, []
    values = torch.arange(9, device=f"cuda:{last}")
    enter = torch.cuda.device.__enter__
    monkeypatch.setattr(
        torch.cuda.device, "__enter__", lambda it: (entered.append(it.idx), enter(it))
    )
    with kvikio.CuFile("a", "w") as file:
        file.write(values)
    assert last in entered and np.fromfile("a", int).tolist() == list(range(9))


def test_a_cast_that_does_not_fit_is_found_on_the_gpu(cupy):
    numbers = np.ones((300, 4000), "f4")
    numbers[217, 3001] = np.nan
    array = kvikio.create_array("a.zarr", shape=numbers.shape, dtype="f4", chunks=(64, 1000))
    array[...] = numbers
    pytest.raises(ValueError, array.read, dtype="i2", gpu=True).match(r"element \(217, 3001\)")
    assert int(array.read(dtype="i2", saturate=True, gpu=True).sum()) == numbers.size - 1
    pytest.raises(ValueError, array.__setitem__, 0, cupy.full(4000, 1e300))


@pytest.mark.parametrize("device_budget", [0, 1 << 28])
def test_snapshots_follow_the_kernels_of_the_current_stream(cupy, torch, device_budget):
    array = kvikio.create_array("a.zarr", shape=(0, LENGTH), dtype="f4")
    with (
        kvikio.defaults.set("snapshot_device_budget", device_budget),
        cupy.cuda.Stream(non_blocking=True),
        kvikio.open_series("out") as series,
    ):
        values, tensor = cupy.zeros(LENGTH, "f4"), torch.zeros(5, 3, device="cuda")
        series.add_field("u", (2048, 2046), "f4", halo=(0, 1))
        series.add_field("v", (3, 5), "f4")
        for time in range(6):
            (array.append if time % 3 else array.pappend)(values)
            series.put("u", values.reshape(2048, 2048))
            series.put("v", tensor.T)
            series.end_step(time)
            values += 1
            tensor += 1
        assert series.get("u", values.reshape(2048, 2048), 2)[7, :2].tolist() == [6, 2]
    array.close()
    for stored in (zarr.open_array(path)[...] for path in ("a.zarr", "out/u", "out/v")):
        assert (stored.T == np.arange(6)).all()
