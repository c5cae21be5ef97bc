"""Batches from arrays of ranges, and from long lists of buffers."""

import importlib
import pathlib
import tracemalloc

import numpy as np
import pytest
from support import OnDevice

import kvikio
from kvikio.errors import EndOfFileError

DATA = np.random.default_rng(0).integers(0, 256, 1 << 16, "u1")


@pytest.fixture
def file():
    DATA.tofile("data")
    with kvikio.CuFile("data", "r+") as opened:
        yield opened


@pytest.mark.parametrize("seed", range(8))
def test_arrays_of_ranges_go_to_their_places(file, seed):
    random = np.random.default_rng(seed)
    sizes, offsets = random.integers(0, 100, 300, "u1"), random.integers(0, 60_000, 300, "i4")
    places = random.permutation(300) * 100 if seed % 2 else None
    expected = np.zeros(30_000, "u1")
    starts = np.cumsum(sizes, dtype=int) - sizes if places is None else places
    for start, offset, size in zip(starts.tolist(), offsets.tolist(), sizes.tolist(), strict=True):
        expected[start : start + size] = DATA[offset : offset + size]
    buffer = OnDevice(np.zeros(30_000, "u1")) if seed & 2 else np.zeros(7500, "f4")
    future = kvikio.read_batch("data" if seed & 4 else file, buffer, offsets, sizes, places)
    assert (future.get(), future.item(-1)) == (sizes.sum(dtype=int), sizes[-1])
    np.testing.assert_array_equal(buffer.get() if seed & 2 else buffer.view("u1"), expected)


def test_arrays_of_ranges_are_written_and_one_number_counts_for_all():
    pathlib.Path("a").write_bytes(b"........")
    assert kvikio.write_batch("a", b"abcd", offsets=range(5, 0, -4), sizes=2).get() == 4
    assert kvikio.write_batch("a", b"xy", [np.uint64(0), 8], 1, buffer_offsets=1).get() == 2
    assert pathlib.Path("a").read_bytes() == b"ycd..ab.y"
    assert kvikio.read_batch("a", bytearray(), [], []).get() == 0


def test_the_arrays_may_change_once_the_batch_has_started(file):
    offsets, sizes, buffer = np.array([0, len(DATA) - 2], "u8"), np.full(2, 4, "u8"), bytearray(8)
    future = kvikio.read_batch(file, buffer, offsets, sizes)
    offsets[:] = sizes[:] = 0
    assert future.item(0) == 4 and buffer[:4] == DATA[:4].tobytes()
    pytest.raises(EndOfFileError, future.item, 1).match("after 2 of the 4")


@pytest.mark.parametrize(
    ("arrays", "error", "words"),
    [
        (([0, 0], [4, 5]), ValueError, "item 1: 5 bytes at offset 4 do not fit in a buffer of 8"),
        (([0], [1], [8]), ValueError, "item 0: 1 bytes at offset 8"),
        (([0] * 3, [2**63 - 1, 2**63 - 1, 2]), ValueError, "item 0"),
        (([0], [2], [-1]), ValueError, "`buffer_offsets` must be from 0"),
        ((np.array([2**63], "u8"), 1), ValueError, "`offsets` must be from 0"),
        (([2**64], 1), ValueError, "`offsets` must be from 0"),
        (([0.5], 1), TypeError, "integer"),
        (([0, 1], [1, 1, 1]), ValueError, "different lengths"),
        (([[0]], 1), ValueError, "one dimension"),
        (([0],), TypeError, "needs `offsets` and `sizes`"),
    ],
)
def test_ranges_that_make_no_sense_are_refused_before_any_is_read(file, arrays, error, words):
    buffer = bytearray(8)
    pytest.raises(error, kvikio.read_batch, file, buffer, *arrays).match(words)
    assert buffer == bytes(8)


def test_every_buffer_of_a_list_is_checked_and_not_only_the_first(file):
    read_only = np.zeros(8, "u1")
    read_only.flags.writeable = False
    for bad, words in [
        (read_only, "read-only"),
        (np.zeros(8)[::2], "contiguous"),
        (np.zeros(2, object), "objects"),
    ]:
        items = [(file, np.zeros(8, "u1"), 0), (file, bad, 0)]
        pytest.raises((TypeError, ValueError), kvikio.read_batch, items).match(words)

    buffers = [
        np.zeros(2),
        np.zeros((2, 3), "u2", "F"),
        np.zeros(2, "M8[s]"),
        np.zeros(0),
        np.zeros((), "u4"),
        bytearray(3),
    ]
    kvikio.read_batch((file, buffer, 5) for buffer in buffers).get()
    for buffer in map(np.asarray, buffers):
        assert buffer.tobytes("A") == DATA[5 : 5 + buffer.nbytes].tobytes()


def test_a_long_list_takes_little_memory_for_each_item(file):
    rows = np.zeros((len(DATA) // 8, 8), "u1")
    items = [(file, row, 8 * index) for index, row in enumerate(rows)]
    tracemalloc.start()
    kvikio.read_batch(items).get()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250 * len(items) and (rows.ravel() == DATA).all()


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_a_list_of_device_arrays_is_filled_after_their_kernels(file, name):
    library = importlib.import_module(name)
    options = {"device": "cuda"} if name == "torch" else {}
    rows = library.ones((256, 256), dtype=library.uint8, **options)
    kvikio.read_batch((file, row, 256 * index) for index, row in enumerate(rows)).get()
    assert rows.ravel().tolist() == DATA.tolist()
    items = [(file, rows[0], 0), (file, rows[:, 0], 0)]
    pytest.raises(ValueError, kvikio.read_batch, items).match("contiguous")
