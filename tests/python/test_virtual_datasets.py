"""Virtual datasets: libhdf5 says what their mappings mean, and a missing tile is never taken for data."""

import multiprocessing
import pathlib
import pickle

import h5py
import numpy as np
import pytest
from support import assert_reads_as, values, web_server

import kvikio

UNLIMITED = h5py.h5s.UNLIMITED
KINDS = [
    "stacked",
    "stepped",
    "interleaved",
    "blocks",
    "reshaped",
    "converted",
    "nested",
    "overlapping",
]


def write_virtual(kind, random, folder="."):
    layout = h5py.VirtualLayout((4, 6, 8), "f4")
    for number in range(3):
        with h5py.File(f"{folder}/{number}.h5", "w") as file:
            shape = {"stepped": (13, 8), "reshaped": (48,)}.get(kind, (6, 8))
            data = values(random, shape, ">f8" if kind == "converted" else "f4")
            file.create_dataset("tile", data=data, compression="gzip" if number else None)
            if kind == "nested":
                inner = h5py.VirtualLayout(shape, "f4")
                inner[...] = h5py.VirtualSource(".", "tile", shape)
                file.create_virtual_dataset("inner", inner)
        source = h5py.VirtualSource(f"{number}.h5", "inner" if kind == "nested" else "tile", shape)
        if kind == "interleaved":
            layout[0, number::3] = source[:2]
        elif kind == "blocks":
            layout[number, :, h5py.MultiBlockSlice(1, 4, 2, 3)] = source[:, 2:]
        elif kind == "overlapping":
            layout[1, number:, :: number + 1] = source[number:, :: number + 1]
        else:
            layout[number] = source[1::2] if kind == "stepped" else source
    with h5py.File(f"{folder}/all.h5", "w") as file:
        file.create_virtual_dataset("all", layout, fillvalue=-5)


def as_h5py_reads(path="all.h5"):
    with h5py.File(path) as file:
        return file["all"][...]


@pytest.mark.parametrize("kind", KINDS)
def test_a_virtual_dataset_is_read_as_libhdf5_reads_it(kind):
    random = np.random.default_rng(2)
    write_virtual(kind, random)
    expected = as_h5py_reads()
    assert len(np.unique(expected)) > 10
    # libhdf5 would give the fill value for a tile that is locked.
    if kind == "stacked":
        with h5py.File("2.h5", "r+"), kvikio.open_array("all.h5", "all") as ours:
            pytest.raises(OSError, ours.read).match("locked")
    assert_reads_as(kvikio.open_array("all.h5", "all"), expected, random)
    with web_server() as (url, _):
        assert_reads_as(kvikio.open_array(f"{url}/all.h5", "all"), expected, random)


@pytest.mark.parametrize("loss", ["file", "dataset"])
@pytest.mark.parametrize("kind", KINDS[:-1])
def test_a_missing_tile_is_an_error_unless_the_dataset_is_opened_as_sparse(kind, loss):
    random = np.random.default_rng(3)
    write_virtual(kind, random)
    h5py.File("1.h5", "w").close() if loss == "dataset" else pathlib.Path("1.h5").unlink()
    expected, ours = as_h5py_reads(), kvikio.open_array("all.h5", "all")
    pytest.raises(FileNotFoundError, ours.read).match(r"1\.h5.*SPARSE")
    np.testing.assert_array_equal(ours[::2, ::3], expected[::2, ::3])
    sparse = kvikio.open_array("all.h5", "all", sparse=True)
    assert_reads_as(pickle.loads(pickle.dumps(sparse)), expected, random)


def create_mapped(shape, mappings, largest=None):
    """Each mapping is a list of hyperslabs of the dataset, a file, a tile's shape, and hyperslabs of that."""

    def selected(shape, slabs, largest=None):
        space = h5py.h5s.create_simple(shape, largest)
        for number, slab in enumerate(slabs):
            space.select_hyperslab(*slab, op=h5py.h5s.SELECT_OR if number else h5py.h5s.SELECT_SET)
        return space

    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_fill_value(np.array(-5, "i4"))
    for target, file, tile_shape, source in mappings:
        creation.set_virtual(
            selected(shape, target, largest), file.encode(), b"tile", selected(tile_shape, source)
        )
    with h5py.File("all.h5", "w") as file:
        h5py.h5d.create(file.id, b"all", h5py.h5t.STD_I32LE, selected(shape, [], largest), creation)


def write_tile(path, data):
    with h5py.File(path, "w") as file:
        file["tile"] = data


@pytest.mark.parametrize("seed", range(40))
def test_any_mappings_are_read_as_libhdf5_reads_them(seed):
    random, mappings = np.random.default_rng(seed), []
    for number in range(3):
        block = random.integers(1, 3, 2) if seed % 2 else np.ones(2, int)
        count, stride = random.integers(1, 5, 2), block + random.integers(0, 3, 2)
        slabs = [tuple(map(tuple, (random.integers(0, 4, 2), count, stride, block)))]
        shape = tuple((count * block).tolist())
        if seed % 4 == 3:
            slabs, shape = [*slabs, ((20, 3), (1, 1), (1, 1), (2, 5))], (int(np.prod(shape)) + 10,)
        write_tile(f"{number}.h5", values(random, shape, "i4"))
        mappings.append((slabs, f"{number}.h5", shape, []))
    create_mapped((22, 20), mappings)
    assert_reads_as(kvikio.open_array("all.h5", "all"), as_h5py_reads(), random)


def test_unlimited_mappings_are_as_long_as_their_tiles():
    random = np.random.default_rng(5)
    source = [((0, 0), (UNLIMITED, 1), (1, 1), (1, 3))]
    for number, rows in enumerate([4, 2]):
        write_tile(f"{number}.h5", values(random, (rows, 3), "i4"))
    targets = [[((number, 0), (UNLIMITED, 1), (2, 1), (1, 3))] for number in range(2)]
    create_mapped(
        (0, 3),
        [(targets[number], f"{number}.h5", (1, 3), source) for number in range(2)],
        (UNLIMITED, 3),
    )
    assert as_h5py_reads().shape == (7, 3)
    assert_reads_as(kvikio.open_array("all.h5", "all"), as_h5py_reads(), random)
    pathlib.Path("0.h5").unlink()
    pytest.raises(FileNotFoundError, kvikio.open_array, "all.h5", "all").match(r"0\.h5")
    assert_reads_as(kvikio.open_array("all.h5", "all", sparse=True), as_h5py_reads(), random)


def test_a_numbered_series_of_tiles_may_end_but_have_no_gap():
    random = np.random.default_rng(6)
    for number in range(4):
        write_tile(f"{number}%.h5", values(random, (2, 3), "i4"))
    create_mapped(
        (0, 3),
        [([((1, 0), (UNLIMITED, 1), (3, 1), (2, 3))], "%b%%.h5", (2, 3), [])],
        (UNLIMITED, 3),
    )
    assert as_h5py_reads().shape == (12, 3)
    assert_reads_as(kvikio.open_array("all.h5", "all"), as_h5py_reads(), random)
    pathlib.Path("2%.h5").unlink()
    pytest.raises(FileNotFoundError, kvikio.open_array, "all.h5", "all").match(r"2%\.h5")
    assert_reads_as(kvikio.open_array("all.h5", "all", sparse=True), as_h5py_reads(), random)


def test_a_tile_that_does_not_fit_is_refused():
    write_tile("0.h5", np.array([1, 2**40]))
    create_mapped((2,), [([], "0.h5", (2,), [])])
    with kvikio.open_array("all.h5", "all") as ours:
        pytest.raises(ValueError, ours.read).match(r"0\.h5.*does not fit")
    write_tile("0.h5", np.ones(1, "i4"))
    pytest.raises(kvikio.DamagedError, kvikio.open_array("all.h5", "all").read).match(
        r"0\.h5.*shape"
    )


@pytest.mark.parametrize("kind", ["stacked", "blocks"])
def test_tiles_and_links_are_found_beside_the_real_file_and_not_by_chance(kind, monkeypatch):
    for seed, folder in enumerate(["real", "other"]):
        pathlib.Path(folder).mkdir()
        write_virtual(kind, np.random.default_rng(seed), folder)
    with h5py.File("real/all.h5", "r+") as file:
        file["link"] = h5py.ExternalLink("1.h5", "tile")
    expected = as_h5py_reads("real/all.h5")
    monkeypatch.chdir("other")
    pathlib.Path("mine.h5").symlink_to("../real/all.h5")
    np.testing.assert_array_equal(kvikio.open_array("mine.h5", "all"), expected)
    np.testing.assert_array_equal(
        kvikio.open_array("mine.h5", "link"), kvikio.open_array("../real/1.h5", "tile")
    )
    pathlib.Path("../real/1.h5").unlink()
    pytest.raises(FileNotFoundError, kvikio.open_array("mine.h5", "all").read).match(r"real/1\.h5")
    pytest.raises(FileNotFoundError, kvikio.open_array, "../real/all.h5", "link").match(
        r"real/1\.h5"
    )
    monkeypatch.setenv("HDF5_VDS_PREFIX", "${ORIGIN}/../other")
    np.testing.assert_array_equal(kvikio.open_array("mine.h5", "all"), as_h5py_reads())


def test_tiles_are_found_in_a_store_that_keeps_each_file_under_its_hash():
    write_virtual("stacked", np.random.default_rng(0))
    expected = as_h5py_reads()
    pathlib.Path("blobs").mkdir()
    for number, path in enumerate(sorted(pathlib.Path().glob("*.h5"))):
        path.symlink_to(path.rename(f"blobs/{number:04}"))
    np.testing.assert_array_equal(kvikio.open_array("all.h5", "all"), expected)


def write_own_tile(rank):
    with kvikio.create_array(
        f"{rank}.h5", "tile", shape=(2, 5), dtype="i8", compression="gzip"
    ) as tile:
        tile[...] = np.arange(10).reshape(2, 5) + 10 * rank
    return f"{rank}.h5", "tile", (2 * rank, 0)


@pytest.mark.usefixtures("libhdf5")
def test_ranks_write_tiles_that_h5py_reads_as_one_dataset():
    with multiprocessing.get_context("fork").Pool(3) as ranks:
        kvikio.join_tiles(
            "all.h5", "all", ranks.map(write_own_tile, range(4)), shape=(8, 5), dtype="i8"
        )
    with h5py.File("all.h5") as file:
        assert file["all"].is_virtual
        np.testing.assert_array_equal(file["all"], np.arange(40).reshape(8, 5))


def test_tiles_that_lead_in_a_circle_are_refused():
    with h5py.File("a.h5", "w") as file:
        file["real"] = np.arange(4)
        for name, other in ("ab", "ba"):
            layout = h5py.VirtualLayout((4,), "i8")
            layout[:] = h5py.VirtualSource(".", other, shape=(4,))
            file.create_virtual_dataset(name, layout)
    pytest.raises(kvikio.DamagedError, kvikio.open_array("a.h5", "a").read).match("circle")
    with pytest.raises(ValueError, match="its own tile"):
        tiles = [("a.h5", "real", [0])]
        kvikio.join_tiles("a.h5", "real", tiles, shape=(4,), dtype="i8", replace=True)
