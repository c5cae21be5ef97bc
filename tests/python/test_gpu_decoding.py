"""Chunks that the GPU decodes give what the host's decoders give. The double runs the kernels' source."""

import contextlib
import ctypes as c
import pathlib
import time

import h5py
import numcodecs
import numpy as np
import pytest
import zarr
from support import OnDevice, any_key, values, web_server
from zarr.codecs import BloscCodec, Crc32cCodec, GzipCodec, TransposeCodec, ZstdCodec

import kvikio
from kvikio import raw
from kvikio.errors import KvikioError, check

SHAPE, CHUNKS = (11, 40, 70), (4, 24, 50)
COUNTERS = ["device.chunks", "host.chunks", "declined.chunks", "late.chunks"]


def numcodec(name, **configuration):
    return {"name": f"numcodecs.{name}", "configuration": configuration}


ZARR = {
    "zstd": {"compressors": ZstdCodec()},
    "zstd with its checksum": {"compressors": ZstdCodec(level=19, checksum=True)},
    "gzip in shards": {"compressors": [GzipCodec(), Crc32cCodec()], "shards": (8, 48, 50)},
    "transposed": {"compressors": ZstdCodec(level=-3), "filters": TransposeCodec(order=(2, 0, 1))},
    "checksums everywhere": {
        "compressors": [
            numcodec("fletcher32"),
            numcodec("shuffle", elementsize=4),
            numcodec("crc32"),
            numcodec("lz4"),
            numcodec("adler32"),
            Crc32cCodec(),
        ]
    },
    "shuffle of odd size": {"compressors": [numcodec("shuffle", elementsize=3), numcodec("lz4")]},
    "shuffle inside a checksum": {
        "compressors": [numcodec("shuffle", elementsize=8), numcodec("crc32"), numcodec("zstd")]
    },
    "checksum first": {"compressors": [numcodec("adler32"), numcodec("zlib", level=9)]},
    **{
        f"blosc {name} {shuffle}": {
            "compressors": BloscCodec(cname=name, shuffle=shuffle, blocksize=4096)
        }
        for name, shuffle in [("lz4hc", "noshuffle"), ("zlib", "shuffle"), ("zstd", "bitshuffle")]
    },
    "version 2": {"zarr_format": 2, "compressors": numcodecs.Blosc()},
    "version 2, big-endian": {
        "zarr_format": 2,
        "dtype": ">f4",
        "order": "F",
        "filters": numcodecs.Shuffle(4),
        "compressors": numcodecs.Zlib(),
    },
}


@pytest.fixture(autouse=True)
def on_the_gpu():
    with kvikio.defaults.set("gpu_decode", "ON"):
        yield


@contextlib.contextmanager
def counting():
    """Yields a dict, which afterwards has the chunks decoded meanwhile, by where. It leaves out zeros."""
    now = lambda: np.array([kvikio.defaults.counter(f"decode.{it}") for it in COUNTERS])
    before, counts = now(), {}
    yield counts
    counts.update(
        {it.split(".")[0]: int(n) for it, n in zip(COUNTERS, now() - before, strict=True) if n}
    )


def create(path="a", shape=SHAPE, chunks=CHUNKS, dtype="f4", **options):
    expected = values(np.random.default_rng(0), shape, np.dtype(dtype).name)
    expected[::2] = expected[:1]
    zarr.create_array(path, shape=shape, chunks=chunks, dtype=dtype, **options)[...] = expected
    return expected


def to_device(array, key=..., dtype=None, **options):
    shape = np.broadcast_to(0, array.shape)[key].shape
    return array.read(key, out=OnDevice(np.ones(shape, dtype or array.dtype)), **options).get()


def assert_the_gpu_reads(array, expected):
    random = np.random.default_rng(1)
    with counting() as counts:
        for key in [
            ...,
            *(any_key(random, SHAPE) for _ in range(3)),
            np.s_[[9, 0, 3], 5:, [1, 60, 1]],
        ]:
            np.testing.assert_array_equal(to_device(array, key), expected[key], str(key))
    assert list(counts) == ["device"]


@pytest.mark.parametrize("name", ZARR)
def test_the_gpu_decodes_what_zarr_python_writes(name):
    expected = create(**ZARR[name])
    assert_the_gpu_reads(kvikio.open_array("a"), expected)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f8", "c16"])
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_the_gpu_decodes_what_h5py_writes(dtype, mode):
    expected = values(np.random.default_rng(0), SHAPE, dtype)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset(
            "a", data=expected, chunks=CHUNKS, compression="gzip", shuffle=True, fletcher32=True
        )
    with kvikio.open_array("a.h5", "a", mode) as array:
        assert_the_gpu_reads(array, expected)


@pytest.mark.parametrize(
    ("number", "options"),
    [(32004, (5000,)), (32015, (3,)), (32008, (0, 4, 4, 0, 2)), (32008, (0, 4, 4, 512, 3, 1))],
)
def test_the_gpu_decodes_the_filters_of_hdf5s_plugins(number, options):
    expected = values(np.random.default_rng(0), SHAPE, "i4")
    # A name that no plugin has taken keeps the options as they are given.
    h5py.h5z.filter_avail(number) and h5py.h5z.unregister_filter(number)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset(
            "a",
            SHAPE,
            "i4",
            chunks=(3, 25, 47),
            compression=number,
            compression_opts=options,
            allow_unknown_filter=True,
        )
    with kvikio.open_array("a.h5", "a", "r+") as array:
        array[...] = expected
    assert_the_gpu_reads(kvikio.open_array("a.h5", "a"), expected)


@pytest.mark.parametrize("name", ["zstd", "gzip in shards"])
def test_the_gpu_decodes_remote_chunks(name):
    expected = create(**ZARR[name])
    with web_server() as (url, _):
        assert_the_gpu_reads(kvikio.open_array(f"{url}/a"), expected)


def test_one_request_mixes_codecs_conversions_and_kinds_of_memory():
    expected = create("zstd", **ZARR["zstd"])
    create("blosc", **ZARR["version 2"])
    create("bz2", compressors=numcodec("bz2"))
    create("plain", compressors=None)
    pathlib.Path("zstd/c/0/0/0").unlink()
    arrays = {name: kvikio.open_array(name) for name in ["zstd", "blosc", "bz2", "plain"]}
    jobs = [
        (name, key, dtype)
        for name in arrays
        for key in [np.s_[3:], np.s_[::-2, 7]]
        for dtype in ["f4", "f8"]
    ]
    outs = [OnDevice(np.ones(expected[key].shape, dtype)) for _, key, dtype in jobs]
    on_host = np.ones((2, 3), "f4")
    items = [(arrays[name], out, key) for (name, key, _), out in zip(jobs, outs, strict=True)]
    with counting() as counts:
        kvikio.pread_many([*items, (arrays["blosc"], on_host, np.s_[0, :2, :3])]).get()
    for (name, key, _), out in zip(jobs, outs, strict=True):
        np.testing.assert_array_equal(out.get(), arrays[name][key], name)
    np.testing.assert_array_equal(on_host, expected[0, :2, :3])
    assert list(counts) == ["device", "host"]


def test_a_selection_of_many_dimensions_is_placed():
    expected = create(shape=(4,) * 6, chunks=(4,) * 6, dtype="i2")
    key = (
        slice(None, None, -3),
        slice(0, 3, 2),
        *[slice(1, None, 2)] * 2,
        slice(0, 4, 3),
        slice(1, 4),
    )
    with counting() as counts:
        np.testing.assert_array_equal(to_device(kvikio.open_array("a"), key), expected[key])
    assert counts == {"device": 1}


def outcome(mode, **options):
    with kvikio.defaults.set("gpu_decode", mode):
        try:
            return to_device(kvikio.open_array("a"), **options).tobytes()
        except (KvikioError, OSError, ValueError) as error:
            return type(error), str(error)


def test_a_number_that_does_not_fit_gives_the_hosts_error():
    expected = create(dtype="i4")
    zarr.open_array("a")[5, 30, 60] = expected[5, 30, 60] = 1000
    assert outcome("ON", dtype="i1") == outcome("OFF", dtype="i1")
    assert "(5, 30, 60)" in outcome("ON", dtype="i1")[1].replace("[", "(").replace("]", ")")
    assert outcome("ON", dtype="i1", saturate=True) == expected.clip(max=127).astype("i1").tobytes()


@pytest.mark.parametrize("name", ["zstd", "checksums everywhere", "checksum first", "version 2"])
def test_a_damaged_chunk_gives_what_it_gives_on_the_host(name):
    create(shape=(2, 600), chunks=(1, 600), **ZARR[name])
    path = pathlib.Path("a/1.0" if name == "version 2" else "a/c/1/0")
    whole, random, errors = path.read_bytes(), np.random.default_rng(2), 0
    for turn in range(40):
        damaged = bytearray(whole[: random.integers(len(whole))] if turn % 8 == 0 else whole)
        if turn % 8:
            damaged[random.integers(24 if turn % 2 else len(whole))] ^= 1 << random.integers(8)
        path.write_bytes(damaged)
        found = outcome("ON")
        assert found == outcome("OFF"), turn
        if isinstance(found, tuple):
            assert f"chunk {path.relative_to('a')}" in found[1]
            errors += 1
    assert errors >= 10


def test_the_host_decodes_a_valid_chunk_that_the_kernels_decline():
    expected = create(shape=(2, 600), chunks=(1, 600))
    frames = [numcodecs.Zstd().encode(half) for half in np.split(expected[1], 2)]
    pathlib.Path("a/c/1/0").write_bytes(b"".join(frames))
    with counting() as counts:
        np.testing.assert_array_equal(to_device(kvikio.open_array("a")), expected)
    assert counts == {"device": 1, "host": 1, "declined": 1}


def test_scratch_memory_grows_for_chunks_of_many_short_matches():
    random = np.random.default_rng(0)
    expected = random.integers(0, 1 << 31, 256, "i4")[random.integers(0, 256, (256, 4096))]
    zarr.create_array("a", data=expected, chunks=(1, 4096), compressors=ZstdCodec(level=19))
    check(raw.kvikio_context_trim(None))
    with kvikio.defaults.set("gpu_decode_budget", 4 << 20), counting() as counts:
        np.testing.assert_array_equal(to_device(kvikio.open_array("a")), expected)
    assert counts["device"] > 200 and counts["declined"] > 0


def held():
    return kvikio.defaults.counter("decode.memory.bytes")


def test_device_memory_stays_within_its_budget_and_is_freed_when_idle():
    expected = create(shape=(64, 4096), chunks=(1, 4096), compressors=numcodec("lz4"))
    check(raw.kvikio_context_trim(None))
    assert held() == 0
    with kvikio.defaults.set("gpu_decode_budget", 400_000), counting() as counts:
        np.testing.assert_array_equal(to_device(kvikio.open_array("a")), expected)
        assert 0 < held() <= 400_000
    assert counts == {"device": 64}
    while held():
        time.sleep(0.05)
    with kvikio.defaults.set("gpu_decode_budget", 40_000), counting() as counts:
        np.testing.assert_array_equal(to_device(kvikio.open_array("a")), expected)
    assert (counts, held()) == ({"host": 64}, 0)


def test_by_default_the_host_decodes_a_small_request():
    expected = create()
    for mode in ["AUTO", "OFF"]:
        with kvikio.defaults.set("gpu_decode", mode), counting() as counts:
            assert kvikio.defaults.get("gpu_decode") == mode
            np.testing.assert_array_equal(to_device(kvikio.open_array("a")), expected)
        assert counts == {"host": 12}


def test_a_request_on_a_stream_is_decoded_on_the_host():
    expected, stream = create(), c.c_void_p()
    check(raw.kvikio_stream_create(-1, None, c.byref(stream)))
    out = OnDevice(np.ones_like(expected))
    with counting() as counts:
        kvikio.open_array("a").pread(out=out, stream=stream.value).get()
    np.testing.assert_array_equal(out.get(), expected)
    assert counts == {"host": 12}


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["zstd", "gzip in shards", "version 2"])
def test_by_default_the_gpu_takes_part_in_a_large_request(name):
    options = {**ZARR[name], "shards": (64, 256, 256)} if "shards" in name else ZARR[name]
    expected = create(shape=(128, 768, 1024), chunks=(32, 128, 128), **options)
    to_device(array := kvikio.open_array("a"))
    with kvikio.defaults.set("gpu_decode", "AUTO"), counting() as counts:
        assert np.array_equal(to_device(array), expected)
    assert counts["device"] > 0 and "declined" not in counts
    assert counts["device"] + counts.get("host", 0) == 192


FILL_THE_GPU = r"""
// One thread passes the host's flag on to the others, whose loads would otherwise clog the link.
__device__ int volatile is_over;
extern "C" __global__ void wait_for(int volatile* flags) {
  long long const start = clock64();
  while (!is_over && clock64() - start < 8000000000) {
    if (blockIdx.x + threadIdx.x == 0 && flags[0]) is_over = 1;
    __nanosleep(100000);
  }
  if (!is_over) flags[1] = 1;
}"""


@pytest.mark.gpu
@pytest.mark.parametrize("chunks", [(2, 512, 512), (32, 128, 128)])
def test_a_gpu_that_is_full_until_the_read_ends_does_not_stop_it(chunks):
    import cupy
    import cupyx

    expected = create(shape=(128, 512, 512), chunks=chunks)
    array, out, flags = (
        kvikio.open_array("a"),
        OnDevice(np.ones_like(expected)),
        cupyx.zeros_pinned(2, "i4"),
    )
    limits, stream = cupy.cuda.Device().attributes, cupy.cuda.Stream(non_blocking=True)
    blocks = limits["MultiProcessorCount"] * limits["MaxThreadsPerMultiProcessor"] // 512
    kernel = cupy.RawKernel(f"// A module of its own for {chunks}\n{FILL_THE_GPU}", "wait_for")
    kernel.compile()
    # These load the library's kernels.
    for mode in ["OFF", "ON"]:
        with kvikio.defaults.set("gpu_decode", mode):
            to_device(array)
    # After late kernels, as in the test before, the host decodes for several seconds.
    counts = {}
    while "device" not in counts:
        with kvikio.defaults.set("gpu_decode", "AUTO"), counting() as counts:
            to_device(array)
    with stream:
        kernel((blocks,), (512,), (flags.ctypes.data,))
    try:
        with kvikio.defaults.set("gpu_decode", "AUTO"), counting() as counts:
            array.read(out=out)
        found = out.get().copy()
        out.host[...] = 7
        check(raw.kvikio_memory_copy(out.address, out.host.ctypes.data, out.host.nbytes, None))
    finally:
        flags[0] = 1
        cupy.cuda.Device().synchronize()
    assert flags[1] == 0 and np.array_equal(found, expected)
    assert "late" in counts, counts
    # The cancelled kernels have run by now.
    assert (out.get() == 7).all()
