"""numcodecs and hdf5plugin judge each codec: this library reads what they write, and the reverse."""

import lzma
import pathlib
import subprocess
import sys
import warnings

import h5py
import hdf5plugin
import numcodecs
import numpy as np
import pytest
import zarr
from support import OnDevice

import kvikio
from kvikio.errors import KvikioError

# Importing netCDF4 offers h5py plugins that are built for another libhdf5.
hdf5plugin.register(force=True)

SHAPE, CHUNKS = (70, 53), (64, 41)
RAW_DELTA = [{"id": lzma.FILTER_DELTA, "dist": 4}, {"id": lzma.FILTER_LZMA2, "preset": 1}]
RAW_LZMA1 = [{"id": lzma.FILTER_LZMA1, "lc": 2, "lp": 1, "dict_size": 1 << 16}]

COMPRESSORS = [
    ("lz4", {"acceleration": 3}),
    ("bz2", {"level": 2}),
    ("lzma", {"preset": 1}),
    ("lzma", {"format": lzma.FORMAT_ALONE, "preset": 0}),
    ("lzma", {"preset": 0, "check": lzma.CHECK_SHA256}),
    ("lzma", {"format": lzma.FORMAT_RAW, "filters": RAW_DELTA}),
    ("lzma", {"format": lzma.FORMAT_RAW, "filters": RAW_LZMA1}),
    ("fletcher32", {}),
    ("adler32", {}),
    ("adler32", {"location": "end"}),
    ("crc32", {}),
    ("crc32", {"location": "end"}),
    ("crc32c", {"location": "start"}),
]
FILTERS = [
    ("i4", "delta", {"dtype": "<i4"}),
    ("u1", "delta", {"dtype": "|u1"}),
    ("i8", "delta", {"dtype": "<i8", "astype": "<i2"}),
    ("f4", "delta", {"dtype": "<f4"}),
    ("f8", "delta", {"dtype": "<f8", "astype": "<f4"}),
    ("f4", "delta", {"dtype": "<f4", "astype": "<f8"}),
    ("f8", "fixedscaleoffset", {"offset": 0.3, "scale": 7.1, "dtype": "<f8", "astype": "<i2"}),
    ("f4", "fixedscaleoffset", {"offset": -1, "scale": 100, "dtype": "<f4", "astype": "<u2"}),
    ("f4", "fixedscaleoffset", {"offset": 0.1, "scale": 3.3, "dtype": "<f4", "astype": "<f4"}),
    ("i4", "fixedscaleoffset", {"offset": -5, "scale": 1, "dtype": "<i4", "astype": "|u1"}),
    ("f2", "bitround", {"keepbits": 4}),
    ("f4", "bitround", {"keepbits": 7}),
    ("f4", "bitround", {"keepbits": 23}),
    ("f8", "bitround", {"keepbits": 0}),
    ("f4", "quantize", {"digits": 2, "dtype": "<f4"}),
    ("f8", "quantize", {"digits": -1, "dtype": "<f8"}),
    ("f8", "astype", {"encode_dtype": "<f4", "decode_dtype": "<f8"}),
    ("i8", "astype", {"encode_dtype": "<i2", "decode_dtype": "<i8"}),
    ("?", "packbits", {}),
]
HDF5_FILTERS = {
    "zstd": hdf5plugin.Zstd(clevel=5),
    "bzip2": hdf5plugin.BZip2(blocksize=2),
    "lz4": hdf5plugin.LZ4(),
    "lz4 in blocks": hdf5plugin.LZ4(nbytes=100),
    **{
        f"blosc {name}": hdf5plugin.Blosc(cname=name, shuffle=index % 3)
        for index, name in enumerate(["blosclz", "lz4", "lz4hc", "zlib", "zstd"])
    },
    **{
        f"bitshuffle {name} {count}": hdf5plugin.Bitshuffle(nelems=count, cname=name)
        for name in ["none", "lz4", "zstd"]
        for count in [0, 8, 200]
    },
}


@pytest.fixture(autouse=True)
def without_plugins_or_warnings(monkeypatch):
    monkeypatch.setenv("HDF5_PLUGIN_PATH", "absent")
    warnings.simplefilter("ignore")


def numbers(dtype, seed=0):
    """Returns numbers from 0 to 200, in runs that compress and runs that do not."""
    values = np.random.default_rng(seed).uniform(0, 200, SHAPE)
    values[::3] = values[::3, :1]
    return values > 100 if dtype == "?" else values.astype(dtype)


def create(path, version, dtype, filters=(), compressors=(), **options):
    def codec(name, settings):
        if version == 2:
            return numcodecs.get_codec({"id": name, **settings})
        return {"name": f"numcodecs.{name}", "configuration": settings}

    return zarr.create_array(
        path,
        shape=SHAPE,
        chunks=options.pop("chunks", CHUNKS),
        dtype=dtype,
        zarr_format=version,
        filters=[codec(*it) for it in filters],
        compressors=[codec(*it) for it in compressors] or None,
        **options,
    )


def assert_agrees_with_zarr(version, dtype, tolerance=0, **options):
    theirs = create("theirs", version, dtype, **options)
    theirs[...] = numbers(dtype)
    np.testing.assert_array_equal(kvikio.open_array("theirs")[...], theirs[...], strict=False)
    if version == 3:
        ours = create("ours", version, dtype, **options)
        kvikio.open_array("ours", mode="r+")[...] = numbers(dtype)
        np.testing.assert_allclose(ours[...], theirs[...], rtol=0, atol=tolerance)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("codec", COMPRESSORS, ids=str)
def test_a_compressor_or_checksum_agrees_with_numcodecs(version, codec):
    assert_agrees_with_zarr(version, "f4", compressors=[codec])


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("case", FILTERS, ids=str)
def test_a_filter_agrees_with_numcodecs(version, case):
    # The two pad edge chunks differently, which changes how sums of floats are rounded.
    tolerance = 0.01 if case[1] == "delta" else 0
    assert_agrees_with_zarr(
        version, case[0], tolerance, filters=[case[1:]], compressors=[("lz4", {})]
    )


PACKED_DELTAS = [
    ("fixedscaleoffset", {"offset": 0, "scale": 10, "dtype": "<f8", "astype": "<i4"}),
    ("delta", {"dtype": "<i4", "astype": "<i2"}),
]


def test_filters_follow_each_other_inside_shards():
    assert_agrees_with_zarr(3, "f8", filters=PACKED_DELTAS, chunks=(32, 41), shards=CHUNKS)


def test_filters_of_version_2_follow_the_arrays_byte_order_and_memory_order():
    filters = [
        ("astype", {"decode_dtype": ">f8", "encode_dtype": ">i4"}),
        ("delta", {"dtype": ">i4"}),
    ]
    assert_agrees_with_zarr(2, ">f8", filters=filters, order="F")


@pytest.mark.parametrize(
    ("dtype", "codec", "bad"),
    [
        ("f8", PACKED_DELTAS[0], 1e9),
        ("f8", PACKED_DELTAS[0], np.nan),
        ("i4", PACKED_DELTAS[1], 40_000),
        ("f4", ("delta", {"dtype": "<f4"}), np.nan),
        ("f4", ("delta", {"dtype": "<f4"}), 9.97e36),
        ("f8", ("delta", {"dtype": "<f8", "astype": "<i4"}), 7.9),
        ("i8", ("delta", {"dtype": "<i8", "astype": "<f4"}), 2**30 + 1),
        ("i8", ("astype", {"encode_dtype": "<i2", "decode_dtype": "<i8"}), 1 << 20),
    ],
)
def test_a_number_that_a_filter_would_garble_fails_the_write(dtype, codec, bad):
    theirs = create("a", 3, dtype, filters=[codec])
    theirs[...] = 7
    with pytest.raises(ValueError, match=f"{codec[0]}.* does not fit"):
        kvikio.open_array("a", mode="r+")[3, 3] = bad
    assert (theirs[...] == 7).all()


@pytest.mark.parametrize("shards", [None, (128, 82)])
def test_a_fill_value_that_does_not_fit_fails_only_a_write_that_would_store_it(shards):
    theirs = create("a", 3, "f8", filters=PACKED_DELTAS, fill_value=np.nan, shards=shards)
    ours = kvikio.open_array("a", mode="r+")
    pytest.raises(ValueError, ours.write, np.ones(3), np.s_[0, :3]).match("does not fit")
    ours[...] = numbers("f8").round()
    np.testing.assert_array_equal(theirs[...], numbers("f8").round())
    pytest.raises(ValueError, ours.write, np.full(3, np.nan), np.s_[0, :3]).match("does not fit")


@pytest.mark.parametrize("options", [{"dtype": "<f4"}, {"dtype": "<i4", "astype": "<u8"}])
def test_delta_with_types_that_zarr_python_cannot_read_back_is_refused(options):
    create("a", 3, "i4", filters=[("delta", options)])
    pytest.raises(KvikioError, kvikio.open_array, "a").match("delta is not supported")


def test_bitshuffle_is_skipped_where_an_earlier_filter_leaves_part_of_an_element():
    expected = np.arange(273, dtype="i4").reshape(13, 21)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset(
            "a", data=expected, chunks=(13, 21), scaleoffset=0, **hdf5plugin.Bitshuffle()
        )
    with kvikio.open_array("a.h5", "a", mode="r+") as array:
        array[0, 0] = expected[0, 0] = 1
    with h5py.File("a.h5") as file:
        np.testing.assert_array_equal(file["a"], expected)


def test_a_filter_that_depends_on_order_is_refused_with_a_transpose():
    filters = [
        {"name": "numcodecs.delta", "configuration": {"dtype": "<i4"}},
        zarr.codecs.TransposeCodec(order=[1, 0]),
    ]
    zarr.create_array("a", shape=SHAPE, dtype="i4", filters=filters)
    with pytest.raises(KvikioError, match="delta is not supported with a transpose"):
        kvikio.open_array("a")


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c16"])
@pytest.mark.parametrize("name", HDF5_FILTERS)
def test_an_hdf5_filter_agrees_with_its_plugin(name, dtype):
    with h5py.File("a.h5", "w") as file:
        stored = file.create_dataset(
            "a", data=numbers(dtype), chunks=(63, 41), **HDF5_FILTERS[name]
        )
        assert stored.id.get_create_plist().get_nfilters() == 1
    with kvikio.open_array("a.h5", "a", mode="r+") as array:
        np.testing.assert_array_equal(array[...], numbers(dtype))
        array[5:] = numbers(dtype, seed=1)[5:]
    with h5py.File("a.h5") as file:
        np.testing.assert_array_equal(file["a"][:5], numbers(dtype)[:5])
        np.testing.assert_array_equal(file["a"][5:], numbers(dtype, seed=1)[5:])


@pytest.mark.parametrize("name", [it for it in HDF5_FILTERS if it.split()[0] != "bzip2"])
def test_the_gpu_decodes_what_a_plugin_writes(name):
    # Without a compressor of its own, bitshuffle can precede gzip.
    with h5py.File("a.h5", "w") as file:
        layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        options = dict(HDF5_FILTERS[name])
        if "none" in name:
            layout.set_filter(options["compression"], 0, options["compression_opts"])
            options = {"compression": "gzip", "dcpl": layout}
        file.create_dataset("a", data=numbers("f4").round(), chunks=(63, 41), **options)
    before, out = kvikio.defaults.counter("decode.device.chunks"), OnDevice(np.ones(SHAPE, "f4"))
    with kvikio.defaults.set("gpu_decode", "ON"):
        kvikio.open_array("a.h5", "a").read(out=out)
    np.testing.assert_array_equal(out.get(), numbers("f4").round())
    # BloscLZ has no kernel, and very small blocks overflow the list of streams.
    small = [f"bitshuffle {it} {count}" for it in ("lz4", "zstd") for count in (8, 200)]
    is_for_host = name in ["blosc blosclz", "lz4 in blocks", *small]
    assert (kvikio.defaults.counter("decode.device.chunks") - before == 4) != is_for_host


def mutations(chunk, count=40):
    """Yields the chunk cut short, and with a byte changed: first in its header, then anywhere."""
    yield from (chunk[:length] for length in (1, 5, 13, len(chunk) // 2))
    random = np.random.default_rng(len(chunk))
    for at in [*range(16), *random.integers(len(chunk), size=count)]:
        yield chunk[:at] + bytes([chunk[at] ^ int(random.integers(1, 256))]) + chunk[at + 1 :]


def failure_of(*where):
    """Reads an array, and returns the message of its failure, which must not be that of a bug."""
    try:
        with kvikio.open_array(*where) as array:
            array[...]
    except KvikioError as error:
        assert "a bug in kvikio" not in str(error)
        return str(error)


@pytest.mark.parametrize("case", [("f4", *it) for it in COMPRESSORS] + FILTERS, ids=str)
def test_a_damaged_zarr_chunk_is_named_and_never_crashes(case):
    create("a", 2, case[0], filters=[case[1:]])[...] = numbers(case[0])
    file = pathlib.Path("a/0.0")
    for index, chunk in enumerate(mutations(file.read_bytes())):
        file.write_bytes(chunk)
        failure = failure_of("a")
        assert "0.0" in failure if failure else index >= 4 and "32" not in case[1]


@pytest.mark.parametrize("name", HDF5_FILTERS)
def test_a_damaged_hdf5_chunk_is_named_and_never_crashes(name):
    with h5py.File("a.h5", "w") as file:
        stored = file.create_dataset("a", data=numbers("i4"), chunks=SHAPE, **HDF5_FILTERS[name])
        mask, sound = stored.id.read_direct_chunk((0, 0))
    assert mask == 0
    for index, chunk in enumerate(mutations(sound)):
        with h5py.File("a.h5", "r+") as file:
            file["a"].id.write_direct_chunk((0, 0), chunk)
        failure = failure_of("a.h5", "a")
        assert "chunk" in failure if failure else index >= 4


@pytest.mark.parametrize("name", ["Zfp", "Blosc2", "SZ3"])
def test_the_plugins_of_hdf5plugin_are_found(name):
    options = {"Zfp": {"reversible": True}, "SZ3": {"absolute": 0.1}}.get(name, {})
    with h5py.File("a.h5", "w") as file:
        file.create_dataset(
            "a",
            data=np.arange(4000.0).reshape(40, 100),
            chunks=(20, 100),
            **getattr(hdf5plugin, name)(**options),
        )
    np.save("expected.npy", h5py.File("a.h5")["a"][...])
    # In a new process, nothing else has loaded the plugins.
    check = "import kvikio, numpy; assert (kvikio.open_array('a.h5', 'a')[...] == numpy.load('expected.npy')).all()"
    subprocess.run([sys.executable, "-c", check], check=True)
