import os
import socket

import numpy as np
import pytest

import kvikio
from kvikio import utils


def test_a_small_server_with_a_short_accept_queue_serves_long_reads_and_many_short_ones():
    data = np.random.default_rng(1).integers(0, 255, 64 << 20, "u1")
    data.tofile("data")
    os.utime("data", (0, 0))
    back = np.zeros_like(data)
    with (
        utils.LocalHttpServer(os.getcwd()) as server,
        kvikio.defaults.set({"http_max_attempts": 1, "task_size": 1 << 20}),
        kvikio.RemoteFile.open_http(f"{server.url}/data") as file,
    ):
        assert file.read(back) == len(data) and (back == data).all()
        back[:] = 0
        reads = [file.pread(back[at : at + 99], 99, at) for at in range(0, 99 * 300, 99)]
        assert [read.get() for read in reads] == [99] * 300
        assert (back[: 99 * 300] == data[: 99 * 300]).all()
    pytest.raises(ConnectionRefusedError, socket.create_connection, (server.ip, server.port))


def test_the_decorators():
    once = utils.call_once(lambda number: number)
    assert (once(1), once(2)) == (1, 1)
    old = kvikio.kvikio_deprecation_notice("Use another.", since="1.1")(abs)
    with pytest.warns(FutureWarning, match="Use another"):
        assert old(-3) == 3
    assert old.__doc__.startswith(".. deprecated:: 1.1 Use another.")
    with pytest.warns(FutureWarning, match="since 1.1"):
        utils.kvikio_deprecate_module(since="1.1")


def test_a_closed_mapping_raises_what_kvikio_and_python_do():
    np.zeros(9).tofile("data")
    mapping = kvikio.Mmap("data")
    mapping.close()
    for kind in (RuntimeError, ValueError):
        pytest.raises(kind, mapping.read, np.zeros(9)).match("closed")
        pytest.raises(kind, mapping.pread, np.zeros(9), 8, 999).match("closed")
