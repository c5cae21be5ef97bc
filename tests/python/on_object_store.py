"""Processes share Zarr's chunks and consolidated metadata on MinIO, which is given as the one argument."""

import json
import multiprocessing
import os
import pathlib
import socket
import subprocess
import sys
import time
import urllib.request

import numpy as np
import pytest
import xarray

import kvikio

STORE = "s3://data/run.zarr"
RANKS, COLUMNS = 3, 12
LAYOUTS = {
    "chunks": {},
    "shards": {"chunks": (1, 4), "shards": (RANKS, COLUMNS), "compression": "zstd"},
}


def wait_for(url):
    for _ in range(600):
        try:
            return urllib.request.urlopen(url).close()
        except OSError:
            time.sleep(0.1)
    raise TimeoutError(url)


def put(key, value):
    with kvikio.CuFile(f"{STORE}/{key}", "w") as file:
        file.write(json.dumps(value).encode())


def get(key):
    with kvikio.CuFile(f"{STORE}/{key}") as file:
        text = bytearray(file.nbytes())
        file.read(text)
    return json.loads(text)


def work(rank):
    for name in LAYOUTS:
        with kvikio.open_array(STORE, name, "r+") as array:
            for column in range(COLUMNS):
                array[rank, column] = 1
    for number in range(4):
        kvikio.create_array(f"{STORE}/own{rank}{number}", shape=(1,), dtype="u1")


def check():
    put(
        "zarr.json",
        {
            "zarr_format": 3,
            "node_type": "group",
            "consolidated_metadata": {"kind": "inline", "metadata": {}},
        },
    )
    arrays = [
        kvikio.create_array(STORE, name, shape=(RANKS, COLUMNS), dtype="i4", **it)
        for name, it in LAYOUTS.items()
    ]
    with multiprocessing.get_context("spawn").Pool(RANKS) as ranks:
        ranks.map(work, range(RANKS), 1)
    assert all(array[...].all() for array in arrays)
    listed = get("zarr.json")["consolidated_metadata"]["metadata"]
    assert len(listed) == 2 + 4 * RANKS and all(
        get(f"{name}/zarr.json") == listed[name] for name in listed
    )

    put("chunks/zarr.json", {**listed["chunks"], "data_type": "float32"})
    for use in (arrays[0].read, lambda: arrays[0].__setitem__(..., 2)):
        pytest.raises(OSError, use).match("has changed")


def check_resizing():
    with kvikio.create_array(STORE, "grows", shape=(0, 2), dtype="i4", chunks=(2, 1)) as array:
        for rows in (3, 40):
            array.append(np.ones((rows, 2)))
            array.resize((1, 2))
            array.resize((50, 2))
            assert array[...].sum() == 2
            array.resize((0, 2))
        array.update_attributes({"units": "K"}).append([4, 5])
    listed = get("zarr.json")["consolidated_metadata"]["metadata"]["grows"]
    assert (listed["shape"], listed["attributes"]) == ([1, 2], {"units": "K"})


def check_xarray():
    names = {"dimension_names": "x", "shape": 4, "dtype": "i4"}
    kvikio.create_group("s3://data/listed.zarr")
    kvikio.create_array("s3://data/listed.zarr", "u", **names)[...] = 3
    found = xarray.open_dataset("s3://data/listed.zarr", engine="kvikio", consolidated=False)
    assert found.u.sum() == 12


def check_models():
    """The file is large enough to go in several parts."""
    tensors = {f"w{size}": np.arange(size, dtype="i4") for size in (3, 3_000_000, 70, 5_000_001)}
    kvikio.safetensors.save_file(tensors, f"{STORE}/model.safetensors")
    loaded = kvikio.safetensors.load_file(f"{STORE}/model.safetensors", framework="numpy")
    np.testing.assert_equal(loaded, tensors)


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://{address}",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_ACCESS_KEY_ID="tester",
        AWS_SECRET_ACCESS_KEY="a secret",
        no_proxy="127.0.0.1",
    )
    os.environ.update(MINIO_ROOT_USER="tester", MINIO_ROOT_PASSWORD="a secret", MINIO_CI_CD="on")
    os.environ.update(MINIO_UPDATE="off", MINIO_BROWSER="off", MINIO_CALLHOME_ENABLE="off")
    pathlib.Path("store/data").mkdir(parents=True)
    with subprocess.Popen(
        [sys.argv[1], "server", "--quiet", "--address", address, "store"]
    ) as server:
        try:
            wait_for(f"http://{address}/minio/health/cluster")
            check()
            check_resizing()
            check_xarray()
            check_models()
        finally:
            server.kill()
