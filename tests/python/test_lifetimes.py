"""Waiting, interrupts, dropped futures, forks and exits. A server that keeps silent holds requests up."""

import asyncio
import ctypes as c
import gc
import multiprocessing
import os
import pathlib
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from support import OnDevice

import kvikio
from kvikio import raw
from kvikio.errors import check, produce


@pytest.fixture
def slow():
    """Yields a remote file of 4 bytes, and a function that answers one request for them."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer():
            with server.accept()[0] as connection:
                connection.recv(4096)
                connection.sendall(
                    b"HTTP/1.1 206 \r\nContent-Range: bytes 0-3/4\r\nContent-Length: 4\r\n\r\ndata"
                )

        yield (
            kvikio.RemoteFile.open_http(f"http://127.0.0.1:{server.getsockname()[1]}/a", 4),
            answer,
        )


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_a_dropped_future_keeps_its_buffer_until_it_ends(slow):
    buffer = np.zeros(4, "u1")
    watch = weakref.ref(buffer)
    slow[0].pread(buffer)
    del buffer
    gc.collect()
    assert watch() is not None
    slow[1]()
    eventually(lambda: watch() is None)


def test_a_buffer_cannot_be_resized_under_a_request_and_other_threads_run_meanwhile(slow):
    buffer = bytearray(4)
    future = slow[0].pread(buffer)
    pytest.raises(BufferError, buffer.clear)
    threading.Timer(0.1, slow[1]).start()
    assert (future.get(), buffer) == (4, b"data")
    buffer.clear()


def test_ctrl_c_ends_each_kind_of_wait(slow):
    future = slow[0].pread(bytearray(4))
    for wait in (future.get, slow[0].close, lambda: slow[0].read(bytearray(4))):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        pytest.raises(KeyboardInterrupt, wait)
    assert not future.done()
    future.cancel()
    pytest.raises(kvikio.errors.CancelledError, future.get)


async def test_a_future_can_be_awaited_while_other_tasks_run(slow):
    buffer = bytearray(4)
    future = slow[0].pread(buffer)
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(future, 0.05)
    asyncio.get_running_loop().call_later(0.05, slow[1])
    assert await asyncio.gather(future, asyncio.sleep(0, "other")) == [4, "other"]
    assert buffer == b"data"


def test_a_buffers_own_stream_is_waited_for():
    streams = [
        produce(
            c.c_void_p,
            raw.kvikio_stream_create,
            -1,
            raw.kvikio_stream_options(flags=raw.KVIKIO_STREAM_NON_BLOCKING),
        )
        for _ in range(2)
    ]
    kvikio.stream_register(streams[0], 0)
    for given in (None, streams[1]):
        buffer, gate = OnDevice(np.zeros(4, "u1"), streams[0]), threading.Event()
        hold = c.CFUNCTYPE(None, c.c_void_p)(lambda _, gate=gate: gate.wait(30) and None)
        check(raw.kvikio_stream_notify(streams[0], hold, None))
        options = raw.kvikio_memory_options(flags=raw.KVIKIO_MEMORY_ON_STREAM, stream=streams[0])
        check(raw.kvikio_memory_fill(buffer.address, b"k", 1, 4, options))
        with kvikio.CuFile("a", "w") as file:
            future = file.raw_write_async(buffer, given)
            time.sleep(0.05)
            assert not future.done()
            gate.set()
        assert pathlib.Path("a").read_bytes() == b"kkkk"


inherited = None


def read_in_a_child(offset):
    async def read():
        buffer = bytearray(1 << 20)
        await inherited.pread(buffer, file_offset=offset << 20)
        return buffer[-1]

    return asyncio.run(read())


def test_a_forked_child_uses_its_parents_files():
    global inherited
    np.repeat(np.arange(8, dtype="u1"), 1 << 20).tofile("a")
    with kvikio.CuFile("a") as inherited:
        assert read_in_a_child(1) == 1
        with multiprocessing.get_context("fork").Pool(3) as pool:
            assert pool.map(read_in_a_child, range(8)) == list(range(8))


def test_any_thread_may_close_a_file_that_others_use():
    pathlib.Path("a").write_bytes(bytes(100))
    file, failures = kvikio.CuFile("a"), []

    def read():
        try:
            while file.read(bytearray(100)):
                pass
        except ValueError as error:
            failures.append(str(error))

    threads = [threading.Thread(target=read) for _ in range(4)]
    for thread in threads:
        thread.start()
    time.sleep(0.05)
    file.close()
    for thread in threads:
        thread.join()
    assert failures == ["the file is closed"] * 4


def test_writes_in_flight_at_exit_are_finished_without_a_gpu_or_cupy():
    program = """if True:
        import sys, numpy, kvikio
        file = kvikio.CuFile("a", "w")
        kept = [file.pwrite(numpy.full(8 << 20, part, "u1"), file_offset=part << 23) for part in range(8)][::2]
        assert not {"cupy", "zarr", "xarray"} & set(sys.modules)
    """
    ended = subprocess.run(
        [sys.executable, "-c", program],
        env={"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        check=False,
    )
    assert (ended.returncode, ended.stderr) == (0, b"")
    np.testing.assert_array_equal(
        np.fromfile("a", "u1"), np.repeat(np.arange(8, dtype="u1"), 8 << 20)
    )
