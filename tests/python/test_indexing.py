"""Any key selects what it does in NumPy, alone or among many, in any layout and any memory."""

import pathlib

import h5py
import netCDF4
import numpy as np
import pytest
import zarr
from support import OnDevice, any_key, web_server

import kvikio

SHAPE = (6, 9, 7)


def any_numpy_key(random, shape):
    """Returns a key of integers, slices, arrays, masks, None and an ellipsis. It may be invalid."""
    common = random.integers(0 if random.random() < 0.05 else 1, 5, random.integers(1, 4))
    key, at = [], 0
    while at < len(shape) and random.random() < 0.93:
        kind, length = random.integers(12), shape[at]
        if kind < 3:
            key.append(any_key(random, [length])[0])
        elif kind < 8:
            own = np.where(random.random(len(common)) < 0.55, common, 1)[
                random.integers(len(common)) :
            ]
            indices = random.integers(-length, length, own)
            even = np.arange(indices.size).reshape(own) % length
            key.append(
                [indices, indices.tolist(), even, np.broadcast_to(even, common)][random.integers(4)]
            )
        elif kind == 8:
            key.append(random.random(shape[at : at + random.integers(1, 3)]) < 0.4)
            at += key[-1].ndim - 1
        elif kind == 9 and not any(index is ... for index in key):
            key.append(...)
            at = len(shape) - random.integers(len(shape) - at + 1) - 1
        else:
            key.append([None, None, True, np.False_][random.integers(4)])
            continue
        at += 1
    return tuple(key)


def valid_keys(random, model, count):
    keys = []
    while len(keys) < count:
        try:
            model[key := any_numpy_key(random, model.shape)]
            keys.append(key)
        except IndexError:
            pass
    return keys


def stored_as(layout, model):
    """Stores the model with another library, and returns the arguments that open it."""
    if layout.startswith("zarr"):
        options = {
            "zarr": {},
            "zarr plain": {"compressors": None},
            "zarr shards": {"shards": (4, 8, 6)},
            "zarr plain shards": {"shards": (4, 8, 6), "compressors": None},
            "zarr 2": {"zarr_format": 2, "order": "F"},
        }[layout]
        zarr.create_array(
            "a.zarr", shape=model.shape, dtype=model.dtype, chunks=(2, 4, 3), **options
        )[1:] = model[1:]
        model[0] = 0
        return "a.zarr", ""
    if layout == "npy":
        np.save("a.npy", np.asfortranarray(model))
        return "a.npy", ""
    with h5py.File("a.h5", "w") as file:
        if layout == "virtual":
            whole = h5py.VirtualLayout(model.shape, model.dtype)
            for name, part in {"low": np.s_[:, :4], "high": np.s_[:, 4:]}.items():
                whole[part] = h5py.VirtualSource(
                    file.create_dataset(name, data=model[part], compression=1)
                )
            file.create_virtual_dataset("a", whole)
        else:
            options = {
                "hdf5": {},
                "hdf5 chunks": {"chunks": (2, 4, 3)},
                "hdf5 gzip": {"chunks": (4, 4, 4), "compression": 1},
                "hdf5 big-endian": {"dtype": ">i4"},
            }[layout]
            file.create_dataset("a", data=model, **options)
    return "a.h5", "a"


WRITABLE = [
    "zarr",
    "zarr plain",
    "zarr shards",
    "zarr plain shards",
    "zarr 2",
    "npy",
    "hdf5",
    "hdf5 chunks",
    "hdf5 gzip",
    "hdf5 big-endian",
]


@pytest.fixture
def model():
    return np.arange(np.prod(SHAPE), dtype="i4").reshape(SHAPE)


def test_a_key_selects_or_is_refused_as_in_numpy(model):
    random, array, refused = (
        np.random.default_rng(0),
        kvikio.open_array(*stored_as("npy", model)),
        0,
    )
    for _ in range(3000):
        key = any_numpy_key(random, SHAPE)
        try:
            expected = model[key]
        except IndexError:
            pytest.raises(IndexError, array.__getitem__, key)
            refused += 1
        else:
            np.testing.assert_array_equal(array[key], expected, str(key), strict=True)
    assert 30 < refused < 1500
    for key in (
        [6],
        [-7],
        np.array([2**63], "u8"),
        [0.5],
        np.ones(5, bool),
        "a",
        ([0, 1], [0, 1, 2]),
    ):
        pytest.raises(IndexError, array.__getitem__, key)


@pytest.mark.parametrize("layout", [*WRITABLE, "virtual"])
def test_any_key_reads_any_layout(model, layout):
    random, array = np.random.default_rng(len(layout)), kvikio.open_array(*stored_as(layout, model))
    for key in valid_keys(random, model, 30):
        np.testing.assert_array_equal(array[key], model[key], str(key))
        on_device = OnDevice(np.ones(np.shape(model[key]), random.choice(["i4", "f8"])))
        np.testing.assert_array_equal(array.read(key, out=on_device).get(), model[key], str(key))


@pytest.mark.parametrize("layout", WRITABLE)
def test_any_key_is_assigned_to_as_in_numpy(model, layout):
    random, where = np.random.default_rng(len(layout)), stored_as(layout, model)
    with kvikio.open_array(*where, "r+") as array:
        for number, key in enumerate(valid_keys(random, model, 24)):
            shape = np.shape(model[key])
            if number % 2:
                model[key] = new = random.integers(99, size=shape, dtype="i4")
                array.write(OnDevice(new), key)
            else:
                broadcast = np.where(random.random(len(shape)) < 0.5, shape, 1)[
                    random.integers(len(shape) + 1) :
                ]
                array[key] = model[key] = random.integers(99, size=broadcast.astype(int))
            np.testing.assert_array_equal(array[...], model, str(key))
    theirs = {"z": zarr.open_array, "n": np.load, "h": lambda path: h5py.File(path)["a"]}[layout[0]]
    np.testing.assert_array_equal(theirs(where[0])[...], model)


def test_an_assignment_drops_leading_axes_and_leaves_other_chunks_unwritten():
    array = kvikio.create_array(
        "a", shape=(8, 8), dtype="i2", chunks=(2, 2), shards=(8, 8), fill_value=5
    )
    array[[0, 7], [7, 0]] = [[[1, 2]]]
    assert (array[0, 7], array[7, 0], array[...].sum()) == (1, 2, 62 * 5 + 3)
    assert pathlib.Path("a/c/0/0").stat().st_size == 2 * 8 + 16 * 16 + 4
    pytest.raises(ValueError, array.__setitem__, [0, 1], [1, 2, 3])


@pytest.mark.parametrize("layout", ["zarr", "zarr plain shards", "hdf5", "hdf5 gzip", "virtual"])
def test_many_selections_are_stacked(model, layout):
    random, array = np.random.default_rng(0), kvikio.open_array(*stored_as(layout, model))
    keys = [
        np.s_[z : z + 3, [y, 0], x + 2 :: -1][:2] + (slice(x, x + 3),)
        for z, y, x in random.integers(4, size=(20, 3))
    ]
    expected = np.stack([model[key] for key in keys])
    with kvikio.SummaryMonitor() as monitor:
        np.testing.assert_array_equal(array.read_many(keys), expected, strict=True)
        assert (monitor.get().num_ops, monitor.get().bytes_read) == (1, expected.nbytes)
    on_device = OnDevice(np.zeros(expected.shape, "f4"))
    np.testing.assert_array_equal(array.read_many(iter(keys), on_device).get(), expected)
    assert array.read_many([]).shape == (0,)
    pytest.raises(ValueError, array.read_many, [0, np.s_[:2]]).match("cannot be stacked")
    pytest.raises(ValueError, array.read_many, [0, 1], np.zeros((3, 9, 7)))


def test_each_chunk_is_fetched_once_for_all_selections(model):
    where = stored_as("zarr", model)
    with web_server() as (url, requests), kvikio.defaults.set("chunk_cache", 0):
        array = kvikio.open_array(f"{url}/{where[0]}")
        for read in (
            lambda: array.read_many([np.s_[2:4, y, :3] for y in range(8)] * 5),
            lambda: array[[2, 3, 2], [0, 7, 3], 1],
        ):
            requests.clear()
            read()
            # The two chunks, and the check of the metadata.
            assert len(requests) == 3


@pytest.mark.parametrize("stream", [None, 1])
def test_one_request_has_any_arrays_types_and_memory(model, stream):
    wheres = [stored_as(layout, model) for layout in ("zarr shards", "npy", "hdf5 gzip")]
    with web_server() as (url, _):
        arrays = [kvikio.open_array(*where) for where in [*wheres, (f"{url}/a.zarr",)]]
        random = np.random.default_rng(0)
        keys = valid_keys(random, model, 60)
        outs = [np.zeros(np.shape(model[key]), random.choice(["i4", "i8", "f4"])) for key in keys]
        outs = [OnDevice(out) if random.random() < 0.5 else out for out in outs]
        items = [
            (arrays[random.integers(4)], out, key) for out, key in zip(outs, keys, strict=True)
        ]
        kvikio.pread_many(items, stream=stream).get()
    for out, key in zip(outs, keys, strict=True):
        np.testing.assert_array_equal(out.get() if isinstance(out, OnDevice) else out, model[key])
    assert kvikio.pread_many([]).get() == 0


@pytest.mark.parametrize("stream", [None, 1])
def test_one_request_writes_to_several_arrays(model, stream):
    arrays = [
        kvikio.open_array(*stored_as(it, model), "r+") for it in ("zarr shards", "npy", "hdf5 gzip")
    ]
    rows = [(array, -model[:, y], np.s_[:, y]) for y in range(0, 9, 2) for array in arrays]
    items = [
        (array, OnDevice(new) if at % 2 else new, key) for at, (array, new, key) in enumerate(rows)
    ]
    assert kvikio.pwrite_many(items, stream=stream).get() == 15 * 42 * 4
    model[:, ::2] *= -1
    for array in arrays:
        np.testing.assert_array_equal(array[...], model)


def test_a_failure_among_many_names_its_array_and_its_element(model):
    good, bad = (kvikio.open_array(*stored_as(it, model)) for it in ("npy", "zarr"))
    for out in (np.zeros(3, "i1"), OnDevice(np.zeros(3, "i1"))):
        items = [(good, np.zeros(7, "i1"), (1, 0)), (bad, out, ([1, 5, 1], [0, 8, 2], 3))]
        pytest.raises(ValueError, kvikio.pread_many(items).get).match(
            r'a.zarr": element \(5, 8, 3\)'
        )
    pathlib.Path("a.zarr/c/1/0/0").write_bytes(b"damage")
    pytest.raises(kvikio.DamagedError, bad.read_many, [1, 2]).match("chunk c/1/0/0")


@pytest.mark.parametrize("name", ["large.npy", "records.nc"])
def test_lists_reach_into_an_array_of_many_slabs(name):
    random, model = np.random.default_rng(0), np.arange(700 * 1500, dtype="f4").reshape(700, 1500)
    np.save("large.npy", model)
    with netCDF4.Dataset("records.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("t"), file.createDimension("x", 1500)
        file.createVariable("t", "i2", ["t"])
        file.createVariable("a", "f4", ["t", "x"])[:] = model
    array = kvikio.open_array(name, "a" * name.endswith("nc"))
    rows, columns = random.integers(700, size=300), random.integers(1500, size=300)
    for key in (
        rows[:5],
        np.s_[:, columns],
        (rows, columns),
        np.ix_(rows[:40], columns[:40]),
        model % 997 < 3,
    ):
        np.testing.assert_array_equal(array[key], model[key])
        np.testing.assert_array_equal(
            array.read(key, out=OnDevice(np.zeros_like(model[key]))).get(), model[key]
        )


@pytest.mark.parametrize("layout", ["zarr", "zarr shards", "hdf5 gzip"])
def test_a_cached_chunk_is_never_stale(model, layout):
    where = stored_as(layout, model)
    reader, writer = (kvikio.open_array(*where, "r+") for _ in range(2))
    for value in range(4):
        writer[2, 1] = value
        assert reader[2, 1, 1] == reader[2, 1, 2] == value
    reader.close(), writer.close()
    for value in range(4):
        kvikio.open_array(*where, "r+")[2, 1] = value
        with kvikio.open_array(*where) as reader:
            assert reader[2, 1, 1] == reader[2, 1, 2] == value


def test_rows_of_a_cached_chunk_need_no_more_requests():
    rows = np.random.default_rng(0).integers(1 << 30, size=(50, 4000))
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", data=rows, chunks=(25, 4000), compression=1)
    for budget, expected in ((1 << 20, 1), (0, 49)):
        with web_server() as (url, requests), kvikio.defaults.set("chunk_cache", budget):
            array = kvikio.open_array(f"{url}/a.h5", "a")
            array.read(0), requests.clear()
            np.testing.assert_array_equal([array.read(row) for row in range(1, 50)], rows[1:])
            assert len(requests) == expected


def test_a_loop_over_rows_needs_few_requests_and_fails_only_at_a_damaged_row():
    rows = np.arange(300 * 8).reshape(300, 8)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", data=rows, chunks=(1, 8), fletcher32=True)
        file.create_dataset("bad", data=rows, chunks=(1, 8), fletcher32=True).id.write_direct_chunk(
            (200, 0), bytes(range(68))
        )
    array, bad = (kvikio.open_array("a.h5", name) for name in ("a", "bad"))
    for rest in ((), np.s_[2::3,], (5,), (...,)):
        with kvikio.SummaryMonitor() as monitor:
            np.testing.assert_array_equal(
                [array[row, *rest] for row in np.arange(300)], rows[:, *rest]
            )
            assert monitor.get().num_ops < 12
    array[299, ...][:] = 0
    np.testing.assert_array_equal(list(array), rows)
    np.testing.assert_array_equal([bad[row] for row in range(200)], rows[:200])
    pytest.raises(kvikio.DamagedError, bad.__getitem__, 200)
    array.close()
    pytest.raises(ValueError, array.__getitem__, 299).match("closed")


def test_crops_of_large_zstd_chunks_are_right_where_only_their_starts_are_decoded():
    random = np.random.default_rng(0)
    model = random.poisson(200, (128, 70, 64)).astype("u2")
    zarr.create_array("a", data=model, chunks=(64, 64, 64))
    with kvikio.defaults.set("chunk_cache", 0):
        array = kvikio.open_array("a")
        for z in (0, 8, 9, 25, 60, 75):
            keys = [np.s_[z : z + 8, 60:68], np.s_[z // 2 : z // 2 + 8, :8]]
            np.testing.assert_array_equal(array.read_many(keys), [model[key] for key in keys])
            np.testing.assert_array_equal(array[z + 7, 63], model[z + 7, 63])


def test_rows_of_a_contiguous_dataset_show_another_arrays_write():
    with h5py.File("a.h5", "w") as file:
        file["a"] = np.zeros((16, 2))
    reader = kvikio.open_array("a.h5", "a")
    assert reader[0, 0] == reader[1, 0] == 0
    kvikio.open_array("a.h5", "a", "r+")[...] = 7
    assert reader[2, 0] == 7


def test_a_cached_chunk_does_not_stand_for_the_records_that_a_variable_lacks():
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("t")
        file.createVariable("long", "i4", ["t"])[:6] = 1
        file.createVariable("u", "i4", ["t"], zlib=True, chunksizes=(8,), fill_value=False)[:3] = 3
    array = kvikio.open_array("a.nc", "u")
    assert list(array[:2]) == [3, 3] and list(array[2:4]) == [3, netCDF4.default_fillvals["i4"]]
