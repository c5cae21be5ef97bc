"""A large Blosc chunk is decoded block by block: by several threads, and only where it is needed."""

import pathlib
import zipfile

import h5py
import numcodecs
import numpy as np
import pytest
import zarr
from support import assert_reads_as, web_server

import kvikio
from kvikio.errors import KvikioError

SHAPE, BLOCK = (5, 701, 601), 1 << 18
EXPECTED = np.random.default_rng(0).integers(0, 50, SHAPE, "i4")


def create(**options):
    codec = numcodecs.Blosc(**{"blocksize": BLOCK // 4, **options})
    zarr.create_array("a", data=EXPECTED, chunks=SHAPE, zarr_format=2, compressors=codec)
    return pathlib.Path("a/0.0.0")


def decoded_by(read):
    names = ["decode.host.chunks", "decode.host.bytes"]
    before = np.array([*map(kvikio.defaults.counter, names)])
    read()
    return tuple([*map(kvikio.defaults.counter, names)] - before)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"clevel": 0},
        {"cname": "zstd", "clevel": 1, "shuffle": 2},
        {"cname": "blosclz", "blocksize": 0},
    ],
    ids=str,
)
def test_any_selection_of_a_large_chunk_is_right(options):
    create(**options)
    array = kvikio.open_array("a")
    assert_reads_as(array, EXPECTED, np.random.default_rng(1))
    points = np.s_[[4, 0, 2], [700, 0, 9], [600, 0, 9]]
    np.testing.assert_array_equal(array[points], EXPECTED[points])


def test_blocks_may_be_stored_in_any_order():
    stored = (path := create()).read_bytes()
    count = -(-EXPECTED.nbytes // BLOCK)
    starts = np.frombuffer(stored, "<u4", count, 16)
    ends = dict(zip(sorted(starts), [*sorted(starts)[1:], len(stored)], strict=True))
    moved, body = np.zeros(count, "<u4"), b""
    for index in np.random.default_rng(2).permutation(count):
        moved[index] = 16 + 4 * count + len(body)
        body += stored[starts[index] : ends[starts[index]]]
    path.write_bytes(stored[:16] + moved.tobytes() + body)
    assert_reads_as(kvikio.open_array("a"), zarr.open_array("a")[...], np.random.default_rng(1))


def test_threads_share_the_chunk_and_a_selection_decodes_only_its_blocks():
    create()
    array = kvikio.open_array("a")
    assert decoded_by(lambda: array[2, 300, 300]) == (1, BLOCK)
    assert decoded_by(lambda: array[:, 5, 5])[1] < 2 * BLOCK + 4 * SHAPE[1] * SHAPE[2] * 4
    with kvikio.defaults.set("num_threads", 2):
        parts, size = decoded_by(lambda: array[...])
    assert parts > 1 and size < EXPECTED.nbytes + parts * BLOCK


def test_one_element_of_a_remote_chunk_fetches_one_block():
    create()
    with web_server() as (url, _):
        array, before = kvikio.open_array(f"{url}/a"), kvikio.defaults.counter("remote.bytes")
        assert array[2, 300, 300] == EXPECTED[2, 300, 300]
        assert kvikio.defaults.counter("remote.bytes") - before < BLOCK
        np.testing.assert_array_equal(array[...], EXPECTED)


@pytest.fixture
def without_plugins():
    """Importing netCDF4 shows h5py a Blosc plugin that is for another copy of libhdf5, and fails."""
    folders = [h5py.h5pl.get(index) for index in range(h5py.h5pl.size())]
    for _ in folders:
        h5py.h5pl.remove(0)
    yield
    for folder in folders:
        h5py.h5pl.append(folder)


@pytest.mark.usefixtures("without_plugins")
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_large_chunk_of_hdf5_is_decoded_in_blocks_until_the_cache_takes_it(mode):
    with h5py.File("a.h5", "w") as file:
        options = {
            "compression": 32001,
            "compression_opts": (2, 2, 4, 0, 5, 1, 1),
            "allow_unknown_filter": True,
        }
        dataset = file.create_dataset("a", SHAPE, "i4", chunks=SHAPE, **options)
        dataset.id.write_direct_chunk((0, 0, 0), create().read_bytes())
    with kvikio.open_array("a.h5", "a", mode) as array:
        sizes = [decoded_by(lambda: array[2, 300])[1] for _ in range(3)]
        assert sizes == ([BLOCK, EXPECTED.nbytes, 0] if mode == "r" else [BLOCK] * 3)
        assert_reads_as(array, EXPECTED, np.random.default_rng(1))


@pytest.mark.parametrize("at", [0, 5, 11, 13, 19, None])
@pytest.mark.parametrize("key", [..., (0, 0, 0)])
def test_damage_in_the_header_or_the_offsets_is_named(at, key):
    stored = bytearray((path := create()).read_bytes())
    if at is None:
        del stored[-100:]
    else:
        stored[at] ^= 0x40
    path.write_bytes(stored)
    with pytest.raises(KvikioError, match=r"chunk 0\.0\.0: blosc.*(damaged|truncated|inflates)"):
        kvikio.open_array("a")[key]


@pytest.mark.parametrize("block", [EXPECTED.nbytes, 128])
def test_a_chunk_with_huge_or_tiny_blocks_is_decoded_once(block):
    create(cname="zstd", clevel=1, blocksize=block)
    array = kvikio.open_array("a")
    assert decoded_by(lambda: array[...]) == (1, EXPECTED.nbytes)
    assert_reads_as(array, EXPECTED, np.random.default_rng(1))


@pytest.mark.usefixtures("without_plugins")
def test_a_chunk_of_hdf5_that_skipped_blosc_is_read_once():
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset(
            "a", SHAPE, "i4", chunks=SHAPE, compression=32001, allow_unknown_filter=True
        )
        dataset.id.write_direct_chunk((0, 0, 0), EXPECTED.tobytes(), filter_mask=1)
    array = kvikio.open_array("a.h5", "a")
    assert decoded_by(lambda: np.testing.assert_array_equal(array[...], EXPECTED)) == (
        1,
        EXPECTED.nbytes,
    )


@pytest.mark.parametrize("key", [..., (4, 700, 600)])
def test_a_zip_files_checksum_still_covers_a_large_chunk(key):
    stored = create(clevel=0).read_bytes()
    with zipfile.ZipFile("a.zip", "w") as archive:
        for path in pathlib.Path("a").iterdir():
            archive.write(path, path.name)
    np.testing.assert_array_equal(kvikio.open_array("a.zip")[key], EXPECTED[key])
    damaged = bytearray(pathlib.Path("a.zip").read_bytes())
    damaged[damaged.index(stored[:64]) + len(stored) - 4] ^= 1
    pathlib.Path("b.zip").write_bytes(damaged)
    with pytest.raises(KvikioError, match="checksum"):
        kvikio.open_array("b.zip")[key]
