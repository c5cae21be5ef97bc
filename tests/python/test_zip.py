"""Zarr in a zip file, as zarr-python and zip tools write it."""

import pathlib
import shutil
import zipfile

import numpy as np
import pytest
import zarr
from support import assert_reads_as, web_server

import kvikio
from kvikio.errors import DamagedError, KvikioError, UnavailableError

pytestmark = pytest.mark.filterwarnings("ignore:Duplicate name")
EXPECTED = np.arange(600, dtype="i4").reshape(20, 30)
LAYOUTS = {
    "chunks": {"chunks": (7, 8)},
    "inner/plain": {"chunks": (7, 8), "compressors": None},
    "inner/shards": {"chunks": (5, 5), "shards": (10, 15)},
}


def fill(store):
    group = zarr.create_group(store, attributes={"title": "zipped"})
    for name, options in LAYOUTS.items():
        array = group.create_array(name, shape=EXPECTED.shape, dtype="i4", **options)
        array[...] = 1
        array[...] = EXPECTED


@pytest.fixture(params=["stored", "deflated", "folder"])
def archive(request):
    if request.param == "folder":
        fill("data.zarr")
        pathlib.Path("__MACOSX").mkdir()
        shutil.make_archive("a", "zip", ".", "data.zarr")
        with zipfile.ZipFile("a.zip", "a") as file:
            file.writestr("__MACOSX/._data.zarr", b"")
    else:
        method = zipfile.ZIP_DEFLATED if request.param == "deflated" else zipfile.ZIP_STORED
        with zarr.storage.ZipStore("a.zip", mode="w", compression=method) as store:
            fill(store)
    return pathlib.Path("a.zip")


def test_it_is_read_locally_and_remotely(archive):
    random = np.random.default_rng(0)
    shutil.copy(archive, "download")
    with web_server() as (url, _):
        for path in (archive, f"{url}/a.zip", f"{url}/download"):
            group = kvikio.open_group(path)
            assert (group.arrays, group.groups, group.attrs) == (
                ("chunks",),
                ("inner",),
                {"title": "zipped"},
            )
            assert_reads_as(group["inner"]["shards"], EXPECTED, random)
            for name in LAYOUTS:
                np.testing.assert_array_equal(kvikio.open_array(path, name)[...], EXPECTED)
    pytest.raises(FileNotFoundError, kvikio.open_array, archive, "absent")
    pytest.raises(UnavailableError, kvikio.open_array, archive, "chunks", "r+").match(
        "only be read"
    )


def test_an_array_may_be_the_root_and_have_large_chunks():
    expected = np.arange(400_000)
    with zarr.storage.ZipStore("a.zip", mode="w") as store:
        zarr.create_array(
            store, shape=(600_000,), dtype="i8", chunks=(200_000,), compressors=None, zarr_format=2
        )[:400_000] = expected
    array = kvikio.open_array("a.zip")
    assert array[199_999:400_002:100_001].tolist() == [199_999, 300_000, 0]
    with zipfile.ZipFile("a.zip", "a") as file:
        file.writestr("2", bytes(8) * 200_000)
    pytest.raises(OSError, array.read).match("changed since")


def test_damage_gives_an_error_and_never_other_numbers():
    with zarr.storage.ZipStore("a.zip", mode="w", compression=zipfile.ZIP_DEFLATED) as store:
        zarr.create_array(store, data=EXPECTED + 1, chunks=(10, 30), compressors=None)
    path, random, failures = pathlib.Path("a.zip"), np.random.default_rng(0), 0
    sound = path.read_bytes()
    # No reader can tell a chunk with another name from one that was never written.
    names = [sound.rindex(b"c/%d/0" % chunk) + at for chunk in range(2) for at in range(5)]
    for at in random.choice(np.setdiff1d(range(len(sound)), names), 500):
        byte = random.choice([0, 0x7F, 0xFF, random.integers(256)])
        path.write_bytes(sound[:at] + bytes([byte]) + sound[at + 1 :])
        try:
            np.testing.assert_array_equal(kvikio.open_array(path)[...], EXPECTED + 1)
        except KvikioError as error:
            assert "a bug in kvikio" not in str(error)
            failures += 1
    assert failures > 200
    path.write_bytes(sound[:-30])
    pytest.raises(DamagedError, kvikio.open_array, path).match("truncated")


def test_another_zip_file_or_method_is_named():
    np.savez("a.npz", a=EXPECTED)
    pytest.raises(UnavailableError, kvikio.open_array, "a.npz", "a").match("no Zarr store")
    with zarr.storage.ZipStore("a.zip", mode="w", compression=zipfile.ZIP_LZMA) as store:
        zarr.create_array(store, data=EXPECTED)
    pytest.raises(UnavailableError, kvikio.open_array, "a.zip").match("(?i)zip method .*lzma")
