import gc
import pathlib
import weakref

import numpy as np
import pytest
from support import OnDevice

import kvikio


def copies():
    return kvikio.defaults.counter("snapshot.host.copies")


@pytest.mark.parametrize("place", [np.array, OnDevice])
def test_each_kind_of_write_takes_a_copy_and_lets_go_of_its_buffer(place):
    numbers, before = np.arange(1 << 16), copies()
    array = kvikio.create_array("a.zarr", shape=(2, numbers.size), dtype=int, compression="zstd")
    buffer = place(numbers)
    kept, size = weakref.ref(buffer), numbers.nbytes
    kvikio.reserve_snapshots(1 << 20)
    with kvikio.CuFile("a", "w") as file:
        futures = [
            file.pwrite(buffer, snapshot=True),
            file.pwrite_strided(buffer, size, snapshot=True),
            kvikio.write_batch([(file, buffer, 2 * size)], snapshot=True),
            kvikio.write_batch([("b", buffer, 0)], snapshot=True),
            array.pwrite(buffer, 0, snapshot=True),
            kvikio.pwrite_many([(array, buffer, 1)], snapshot=True),
        ]
        del buffer
        gc.collect()
        assert kept() is None and copies() == before + 6
        assert [file.start_sync().get(), array.start_sync().get()] == [0, 0]
    assert [future.get() for future in futures] == [size] * 6
    stored = [*np.fromfile("a", int).reshape(3, -1), np.fromfile("b", int), *array[...]]
    assert (stored == numbers).all()


def test_a_dropped_future_leaves_its_failure_to_the_close():
    with pytest.raises(OSError, match="No space"), kvikio.CuFile("/dev/full", "r+") as file:
        file.pwrite(b"abc", snapshot=True)


def test_a_publish_has_a_future():
    with kvikio.CuFile("a", "w", atomic=True) as file:
        file.pwrite(b"abc", snapshot=True)
        assert file.start_publish().get() == 0 and pathlib.Path("a").read_bytes() == b"abc"
