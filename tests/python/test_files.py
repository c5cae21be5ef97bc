import array
import ctypes
import errno
import mmap
import os
import pathlib
import pickle

import numpy as np
import pytest
from support import OnDevice, web_server

import kvikio
import kvikio.numpy

NUMBERS = np.arange(100_000)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnlyOldDLPack(OnlyDLPack):
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = (
            lambda: array.__dlpack__(),
            array.__dlpack_device__,
        )


@pytest.fixture
def file():
    NUMBERS.tofile("numbers")
    with kvikio.CuFile("numbers", "r+") as file:
        yield file


def test_the_quickstart_with_device_memory():
    source, target = OnDevice(NUMBERS), OnDevice(NUMBERS * 0)
    file = kvikio.cufile.CuFile(pathlib.Path("a"), "w")
    assert file.write(source) == NUMBERS.nbytes
    assert (
        os.path.samefile(f"/proc/self/fd/{file.fileno()}", "a"),
        file.open_flags() & os.O_ACCMODE,
    ) == (True, os.O_WRONLY)
    file.close()
    file.close()
    assert file.closed
    with kvikio.CuFile("a", "r") as file:
        assert file.raw_read(target, 80, file_offset=16, dev_offset=8) == 80
        assert target.get()[:12].tolist() == [0, *range(2, 12), 0]
        future = file.raw_read_async(target, 0)
        assert (future.check_bytes_done(), future.done()) == (NUMBERS.nbytes, True)
    np.testing.assert_array_equal(target.get(), NUMBERS)


def test_any_kind_of_buffer_is_filled_in_place(file):
    plain = [
        bytearray(16),
        array.array("q", [9, 9]),
        mmap.mmap(-1, 16),
        (ctypes.c_int64 * 2)(),
        np.zeros((2, 2), "i4", order="F"),
    ]
    for buffer in plain:
        assert file.read(buffer, file_offset=8) == 16
        assert memoryview(buffer).tobytes("A") == NUMBERS[1:3].tobytes()
    for wrapper in (OnlyDLPack, OnlyOldDLPack, lambda array: array.view("M8[ns]")):
        target = np.zeros(6, "i8")
        file.read(wrapper(target[2:]))
        file.read_strided(wrapper(target[1::-1]), 80)
        assert target.tolist() == [11, 10, 0, 1, 2, 3]
    assert file.write(b"") == file.read(np.zeros(0)) == 0


def test_a_wrong_buffer_or_number_is_refused(file):
    frozen = np.broadcast_to(np.zeros(4), 4)
    for buffer in (b"1234", frozen, memoryview(bytearray(4)).toreadonly(), OnlyDLPack(frozen)):
        with pytest.raises(ValueError, match="read-only"):
            file.read(buffer)
    for buffer in ([1, 2], "text", np.array([None])):
        with pytest.raises(TypeError):
            file.write(buffer)
    for arguments in [
        (np.zeros(4)[::2],),
        (bytearray(4), 5),
        (bytearray(4), -1),
        (bytearray(4), 4, -1),
        (bytearray(4), 4, 2**64),
        (bytearray(4), 4, 0, 0),
    ]:
        with pytest.raises(ValueError):
            file.read(*arguments)
    with pytest.raises(ValueError, match="null byte"):
        kvikio.CuFile("numbers\0more")
    np.testing.assert_array_equal(np.fromfile("numbers", int), NUMBERS)


def test_failures_are_the_fitting_exceptions(file):
    for arguments, kind in [
        (["absent"], FileNotFoundError),
        (["."], IsADirectoryError),
        (["numbers/a"], NotADirectoryError),
        (["numbers", "wx"], FileExistsError),
        (["numbers", "q"], ValueError),
    ]:
        with pytest.raises(kind, match=arguments[0]) as caught:
            kvikio.CuFile(*arguments)
        copy = pickle.loads(pickle.dumps(caught.value))
        assert isinstance(copy, RuntimeError) and (str(copy), copy.status) == (
            str(caught.value),
            caught.value.status,
        )
    with pytest.raises(EOFError, match="after 8 of the 16"):
        file.read(bytearray(16), file_offset=NUMBERS.nbytes - 8)
    full = kvikio.CuFile("/dev/full", "w")
    full.pwrite(NUMBERS)
    with pytest.raises(OSError) as caught:
        full.close()
    assert caught.value.errno == errno.ENOSPC
    with pytest.raises(ValueError, match="closed"):
        full.write(b"1")


def test_strided_arrays_and_batches(file):
    block = np.zeros((6, 4), int)
    assert file.read_strided(block[::-2].T, 8, (8000, 8)) == 96
    np.testing.assert_array_equal(block[::-2].T, NUMBERS.reshape(-1, 1000)[:4, 1:4])
    file.write_strided(block[1], file_strides=[16])
    parts = [np.zeros(2, int), OnDevice(np.zeros(2, int))]
    assert kvikio.read_batch([(file, parts[0], 0), (file, parts[1], 16)]).get() == 32
    assert [*parts[0], *parts[1].get()] == [3, 1, 1003, 3]

    assert (
        kvikio.write_batch([("a", b"one", 0), (pathlib.Path("b"), b"two", 1)], atomic=True).get()
        == 6
    )
    buffers = [bytearray(4) for _ in range(3)]
    future = kvikio.read_batch(zip(["b", "absent", "a"], buffers, [0] * 3, strict=True))
    assert (future.item(0), buffers[0]) == (4, b"\0two")
    pytest.raises(FileNotFoundError, future.item, 1)
    pytest.raises(EOFError, future.item, -1)
    pytest.raises(FileNotFoundError, future.get)
    pytest.raises(TypeError, kvikio.read_batch, [(file, parts[0], 0), ("a", buffers[0], 0)])
    assert kvikio.read_batch([]).get() == 0


def test_an_atomic_file_appears_only_after_a_block_that_ends_well():
    with kvikio.CuFile("a", "w", atomic=True) as file:
        file.write(b"old")
        assert not os.path.exists("a")
    with pytest.raises(KeyError), kvikio.CuFile("a", "w", atomic=True) as file:
        file.write(b"new")
        raise KeyError
    assert (os.listdir(), pathlib.Path("a").read_bytes()) == (["a"], b"old")


def test_fromfile_and_tofile_act_as_numpys():
    grid = NUMBERS[:12].reshape(3, 4)
    with open("a", "wb") as file:
        file.write(b"12345678")
        kvikio.numpy.tofile(grid.T, file)
        kvikio.numpy.tofile(OnDevice(grid), file)
        file.write(b"end")
    assert (
        pathlib.Path("a").read_bytes() == b"12345678" + grid.T.tobytes() + grid.tobytes() + b"end"
    )
    with open("a", "rb") as file:
        file.read(8)
        assert kvikio.numpy.fromfile(file, int, 2, offset=8).tolist() == [4, 8]
        assert file.tell() == 32
    like = kvikio.numpy.LikeWrapper(np.empty(()))
    np.testing.assert_array_equal(
        np.fromfile("a", dtype=int, count=99, offset=8, like=like), np.fromfile("a", int, offset=8)
    )


def test_a_mapped_file(file):
    mapped, buffer = kvikio.Mmap("numbers", initial_map_offset=80), np.zeros(2, int)
    assert (mapped.initial_map_size(), mapped.initial_map_offset(), mapped.file_size()) == (
        NUMBERS.nbytes - 80,
        80,
        NUMBERS.nbytes,
    )
    assert (mapped.read(buffer, 16, 88), buffer.tolist()) == (16, [11, 12])
    assert (mapped.pread(buffer, offset=NUMBERS.nbytes - 8).get(), buffer[0]) == (8, NUMBERS[-1])
    pytest.raises(IndexError, mapped.read, buffer, 16, 0)
    pytest.raises(IndexError, kvikio.Mmap, "numbers", "r", NUMBERS.nbytes + 1)
    mapped.close()
    assert mapped.closed()


def test_remote_files(file):
    kinds, buffer = kvikio.RemoteEndpointType, OnDevice(np.zeros(2, int))
    os.makedirs("bucket")
    os.link("numbers", "bucket/key")
    with web_server() as (url, requests):
        with kvikio.RemoteFile.open(f"{url}/numbers?token=secret") as remote:
            assert (remote.nbytes(), remote.remote_endpoint_type()) == (NUMBERS.nbytes, kinds.HTTP)
            assert (remote.read(buffer, file_offset=8), buffer.get().tolist()) == (16, [1, 2])
            assert "numbers" in str(remote) and "secret" not in str(remote)
            pytest.raises(ValueError, remote.read, buffer, file_offset=NUMBERS.nbytes - 8)
        signed = kvikio.RemoteFile.open_s3(
            "bucket", "key", NUMBERS.nbytes, "eu-west-1", "id", "secret", url, "token"
        )
        assert (signed.pread(buffer).get(), buffer.get().tolist()) == (16, [0, 1])
        assert (
            "Credential=id/" in requests[-1]["Authorization"]
            and requests[-1]["X-Amz-Security-Token"] == "token"
        )
        pytest.raises(FileNotFoundError, kvikio.RemoteFile.open_http, f"{url}/absent")
        pytest.raises(ValueError, kvikio.RemoteFile.open, f"{url}/numbers", allow_list=[kinds.S3])
        pytest.raises(ValueError, kvikio.RemoteFile.open, "numbers")
        assert (
            kvikio.is_remote_file_available()
            and kvikio.infer_remote_endpoint_type(f"{url}/webhdfs/v1/a") == kinds.WEBHDFS
        )


def test_a_batch_to_paths_keeps_what_it_does_not_write():
    pathlib.Path("a").write_bytes(b"0123456789")
    kvikio.write_batch([("a", b"xy", 2), ("new", b"z", 1)]).get()
    assert [pathlib.Path(name).read_bytes() for name in ("a", "new")] == [b"01xy456789", b"\0z"]


def test_a_read_only_buffer_of_the_older_interface_is_not_filled(file):
    buffer = OnDevice(np.zeros(2, int))
    buffer.__cuda_array_interface__.update(version=2, data=(buffer.address, True))
    pytest.raises(ValueError, file.read, buffer).match("read-only")
    assert not buffer.get().any()
