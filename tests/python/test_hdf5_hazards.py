"""What must not harm an HDF5 file: no room, other writers, and odd or damaged structures."""

import concurrent.futures
import contextlib
import errno
import multiprocessing
import pathlib
import resource
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest

import kvikio

pytestmark = pytest.mark.usefixtures("libhdf5")
NOISE = np.random.default_rng(0).random(400_000)


@contextlib.contextmanager
def room_for(size):
    old = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, old[1]))
    try:
        with pytest.raises(OSError) as failure:
            yield
        assert failure.value.errno == errno.EFBIG
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, old)


@pytest.mark.parametrize("room", [0, 5000, 1_500_000])
@pytest.mark.parametrize(
    "layout", [{}, {"chunks": (999,)}, {"compression": "gzip"}, {"fletcher32": True}]
)
def test_a_write_without_room_leaves_the_rest_of_the_file(layout, room):
    with h5py.File("a.h5", "w") as file:
        file["kept"] = np.arange(9)
        file.create_dataset("a", NOISE.shape, "f8", **layout)
    array = kvikio.open_array("a.h5", "a", "r+")
    # Loading libhdf5 takes room too.
    kvikio.create_group("other.h5")
    limit = pathlib.Path("a.h5").stat().st_size + room
    with room_for(limit):
        array.write(NOISE)
    for fill in (0, 1):
        with room_for(limit):
            kvikio.create_array(
                "a.h5", "kept", shape=NOISE.shape, dtype="f8", fill_value=fill, replace=True
            )
    with h5py.File("a.h5") as file:
        assert list(file["kept"]) == list(range(9))
        assert np.all((file["a"][:] == NOISE) | (file["a"][:] == 0))


def test_a_handle_does_not_write_where_its_dataset_was():
    array = kvikio.create_array("a.h5", "a", shape=(1000,), dtype="i8")
    with h5py.File("a.h5", "w") as file:
        file["other"] = np.arange(1000)
    pytest.raises(FileNotFoundError, array.write, np.full(1000, -1))
    np.testing.assert_array_equal(kvikio.open_array("a.h5", "other"), np.arange(1000))
    array = kvikio.open_array("a.h5", "other", "r+")
    kvikio.create_array("a.h5", "other", shape=(1000,), dtype="i8", replace=True)
    pytest.raises(OSError, array.write, np.full(1000, -1)).match("has changed")


def test_reads_and_writes_of_one_file_may_overlap():
    array = kvikio.create_array(
        "a.h5", "a", shape=(8, 4096), dtype="i4", chunks=(1, 4096), compression="gzip"
    )
    plain = kvikio.create_array("a.h5", "plain", shape=(300,), dtype="i8")
    array[...] = rows = np.arange(8, dtype="i4").repeat(4096).reshape(8, 4096)

    def write():
        random = np.random.default_rng(0)
        for _ in range(300):
            array[:, 4000:] = random.integers(1 << 30, size=(8, 96)) * random.integers(2)

    with concurrent.futures.ThreadPoolExecutor() as threads:
        writer = threads.submit(write)
        while not writer.done():
            np.testing.assert_array_equal(array[:, :4000], rows[:, :4000])
            plain[...] = np.arange(300)
        writer.result()
    np.testing.assert_array_equal(plain, np.arange(300))


def sum_often(array):
    return {int(array[...].sum()) for _ in range(100)}


def test_processes_read_at_once_through_handles_that_may_write():
    array = kvikio.create_array("a.h5", "a", shape=(100,), dtype="i8", chunks=(3,))
    array[...] = np.arange(100)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(sum_often, [array] * 2) == [{4950}] * 2


def test_writes_to_one_chunk_by_two_names_are_all_kept():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", (32, 2000), "i4", chunks=(32, 2000), compression="gzip")
        file["b"] = h5py.SoftLink("/a")
    arrays, ones = [kvikio.open_array("a.h5", name, "r+") for name in "ab"], np.ones(2000, "i4")
    for future in [arrays[row % 2].pwrite(ones, row) for row in range(32)]:
        future.get()
    assert arrays[0][...].all()


@pytest.mark.parametrize("key", [0, slice(None)])
def test_a_chunk_that_has_skipped_a_filter_is_rewritten(key):
    model = np.arange(8, dtype="i4")
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("a", (8,), "i4", chunks=(8,), maxshape=(None,), shuffle=True)
        dataset.id.write_direct_chunk((0,), model.tobytes(), filter_mask=1)
    model[key] += 9
    kvikio.open_array("a.h5", "a", "r+")[key] = model[key]
    with h5py.File("a.h5") as file:
        np.testing.assert_array_equal(file["a"], model)


def test_a_new_dataset_shows_nothing_of_a_removed_one():
    with h5py.File("a.h5", "w", fs_strategy="fsm", fs_persist=True) as file:
        file["old"], file["last"] = np.full(10_000, 7), np.ones(5000)
    with h5py.File("a.h5", "a") as file:
        del file["old"]
    assert not kvikio.create_array("a.h5", "new", shape=(10_000,), dtype="i8")[...].any()


@pytest.mark.parametrize(("offset", "byte"), [(24, 0), (26, 16), (9, 255)])
def test_a_damaged_heap_is_reported(offset, byte):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", data=np.arange(4)).attrs["units"] = "m"
    data = bytearray(pathlib.Path("a.h5").read_bytes())
    data[data.index(b"GCOL") + offset] = byte
    pathlib.Path("a.h5").write_bytes(data)
    pytest.raises(kvikio.DamagedError, kvikio.open_array, "a.h5", "a").match("heap")


def test_the_mask_of_netcdf_gets_its_datasets_type():
    kvikio.create_array("a.h5", "a", shape=(1,), dtype="f4", attrs={"_FillValue": -9})
    with h5py.File("a.h5") as file:
        assert repr(file["a"].attrs["_FillValue"]) == repr(np.float32(-9))
    with pytest.raises(ValueError, match="-9 does not fit uint8"):
        kvikio.create_array("a.h5", "b", shape=(1,), dtype="u1", attrs={"_FillValue": -9})


def test_a_heap_with_narrow_sizes_is_read():
    creation = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation.set_sizes(8, 4)
    with h5py.File(h5py.h5f.create(b"a.h5", fcpl=creation)) as file:
        attrs = file.create_dataset("a", data=np.arange(4)).attrs
        attrs["note"] = "a" * 3000
        attrs.modify("note", "c" * 2000)
    assert kvikio.open_array("a.h5", "a").attrs == {"note": "c" * 2000}


@pytest.mark.parametrize("chunks", [(60, 16, 16), (60, 32, 32), (10, 32, 32)])
def test_steps_that_are_written_into_compressed_chunks_leave_little_dead_space(chunks):
    steps = np.random.default_rng(0).integers(0, 1 << 30, (60, 32, 32), dtype="i4")
    with kvikio.create_array(
        "a.h5", "u", shape=steps.shape, dtype="i4", chunks=chunks, compression="gzip"
    ) as array:
        for number, step in enumerate(steps):
            array[number] = step
    with h5py.File("a.h5") as file:
        np.testing.assert_array_equal(file["u"], steps)
    assert pathlib.Path("a.h5").stat().st_size < 1.3 * steps.nbytes


def test_a_write_waits_for_a_reader_in_another_process():
    array = kvikio.create_array("a.h5", "a", shape=(2, 4), dtype="i4", chunks=(1, 4))
    look = (
        "import h5py; file = h5py.File('a.h5'); print(flush=True); input(); print(file['a'][1, 0])"
    )
    with subprocess.Popen(
        [sys.executable, "-c", look], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as reader:
        reader.stdout.readline()
        write = array.pwrite(np.ones(4, "i4"), 1)
        time.sleep(0.1)
        # The workers that wait leave room for another file's request.
        others = [array.pwrite(np.ones((2, 4), "i4")) for _ in range(20)]
        unrelated = kvikio.create_array(
            "b.h5", "a", shape=(64, 4), dtype="i4", chunks=(1, 4)
        ).pwrite(np.ones((64, 4), "i4"))
        while not unrelated.done():
            time.sleep(0.01)
        assert not write.done()
        assert reader.communicate(b"\n")[0] == b"0\n"
    assert all(future.get() for future in [write, *others])
    assert array[1].tolist() == [1] * 4


def test_opening_on_one_thread_fails_no_write_on_another():
    array = kvikio.create_array("a.h5", "a", shape=(100, 4), dtype="i4", chunks=(1, 4))
    kvikio.create_array("a.h5", "b", shape=(4,), dtype="i4", fill_value=3)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        writer = threads.submit(lambda: [array.__setitem__(row, row) for row in range(100)])
        while not writer.done():
            for mode in ("r", "r+"):
                with kvikio.open_array("a.h5", "b", mode) as other:
                    assert other[0] == 3
        writer.result()
    assert array[:, 0].tolist() == list(range(100))


def write_own_rows(rank):
    with contextlib.suppress(FileExistsError):
        kvikio.create_array(
            "a.h5", "all", shape=(3, 40), dtype="i4", chunks=(3, 8), compression="gzip"
        )
    kvikio.create_array("a.h5", f"own/{rank}", shape=(2,), dtype="i4")[...] = rank
    with kvikio.open_array("a.h5", "all", "r+") as array:
        for column in range(40):
            array[rank, column] = rank + 1
            assert (array[rank, : column + 1] == rank + 1).all()


@pytest.mark.parametrize("locking", ["TRUE", "FALSE"])
def test_processes_make_one_file_and_share_its_chunks(locking, monkeypatch):
    monkeypatch.setenv("HDF5_USE_FILE_LOCKING", locking)
    with multiprocessing.get_context("fork").Pool(3) as ranks:
        ranks.map(write_own_rows, range(3), 1)
    with h5py.File("a.h5") as file:
        assert file["all"][...].tolist() == [[rank + 1] * 40 for rank in range(3)]
        assert [file[f"own/{rank}"][1] for rank in range(3)] == [0, 1, 2]
    assert [path.name for path in pathlib.Path().iterdir()] == ["a.h5"]


def test_a_file_of_the_newest_hdf5_is_read_and_written_without_any_libhdf5():
    with h5py.File("a.h5", "w", libver="latest") as file:
        file.create_dataset("a", data=np.arange(4), compression="gzip")
        file["waves"] = np.array([1 - 2j])
    with kvikio.defaults.set("hdf5_library", "/absent/libhdf5.so"):
        kvikio.open_array("a.h5", "a", "r+")[0] = 9
        assert kvikio.open_array("a.h5", "a")[...].tolist() == [9, 1, 2, 3]
        with pytest.raises(kvikio.errors.UnavailableError, match="libhdf5"):
            kvikio.create_group("a.h5", "g")


def test_without_locks_a_reader_follows_chunks_that_have_moved(monkeypatch):
    monkeypatch.setenv("HDF5_USE_FILE_LOCKING", "FALSE")
    rows = np.arange(8, dtype="i4").repeat(512).reshape(8, 512)
    kvikio.create_array("a.h5", "a", shape=rows.shape, dtype="i4", chunks=(1, 512), shuffle=True)[
        ...
    ] = rows
    reader = kvikio.open_array("a.h5", "a")
    np.testing.assert_array_equal(reader, rows)
    rewrite = "import kvikio; a = kvikio.open_array('a.h5', 'a', 'r+'); a[:, 0] = -1"
    subprocess.run([sys.executable, "-c", rewrite], check=True)
    rows[:, 0] = -1
    np.testing.assert_array_equal(reader, rows)


SWMR_WRITER = """
import sys, h5py
with h5py.File("a.h5", "w", libver="latest") as file:
    rows = file.create_dataset("a", (0, 50), "i4", maxshape=(None, 50), chunks=(3, 7), compression=eval(sys.argv[1]))
    file.swmr_mode = True
    for row in range(400):
        rows.resize(row + 1, 0)
        rows[row] = row + 1
        rows.flush()
        if row in (0, 1, 399):
            print(flush=True), input()
"""


@pytest.mark.parametrize("compression", [None, 1])
def test_a_file_is_read_while_a_swmr_writer_extends_it(compression):
    command = [sys.executable, "-c", SWMR_WRITER, str(compression)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as writer:
        writer.stdout.readline()
        first = kvikio.open_array("a.h5", "a")
        assert first[:, 0].tolist() == [1]
        writer.stdin.write(b"\n"), writer.stdout.readline()
        assert kvikio.open_array("a.h5", "a")[:, 0].tolist() == [1, 2]
        writer.stdin.write(b"\n")
        length = 0
        while length < 400:
            # The last row may exist before it is written.
            rows = kvikio.open_array("a.h5", "a")[...]
            length = len(rows)
            assert (rows[:-1].T == np.arange(1, length)).all()
            assert first[...].tolist() == [[1] * 50]
        writer.stdin.write(b"\n")
    assert writer.returncode == 0 and first[0, 49] == 1


def write_to_both(paths):
    arrays = [kvikio.open_array(path, "a", "r+") for path in paths]
    for step in range(20):
        kvikio.pwrite_many((array, np.full(2000, step), ...) for array in arrays).get()


def test_requests_that_write_to_two_files_do_not_wait_for_each_other():
    for path in ("a.h5", "b.h5"):
        kvikio.create_array(path, "a", shape=(2000,), dtype="i8", chunks=(100,)).close()
    with multiprocessing.get_context("spawn").Pool(2) as ranks:
        ranks.map_async(write_to_both, [["a.h5", "b.h5"], ["b.h5", "a.h5"]], 1).get(60)
    assert kvikio.open_array("b.h5", "a")[-1] == 19
