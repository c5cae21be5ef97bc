"""zarr-python writes what this library reads, and reads what it writes."""

import gzip
import json
import pathlib

import numcodecs
import numpy as np
import pytest
import zarr
from support import NUMBERS, any_shape, assert_reads_as, values, web_server, write_at_random
from zarr import codecs

import kvikio

BLOSC = [
    (name, shuffle) for name in ("blosclz", "lz4", "lz4hc", "zlib", "zstd") for shuffle in range(3)
]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def any_codecs(random, chunks, depth=0):
    """Returns a random codec chain: transposes, then bytes or a shard, then any others."""
    chain = []
    for _ in range(pick(random, [0, 0, 1, 2])):
        order = random.permutation(len(chunks)).tolist()
        chain.append(codecs.TransposeCodec(order=order))
        chunks = [chunks[axis] for axis in order]
    if depth < 2 and random.random() < 0.5 - 0.3 * depth:
        # zarr-python checks these against the shape before the transposes too.
        inner = [
            pick(random, [1, 2])
            if chain
            else pick(random, [size for size in range(1, length + 1) if length % size == 0])
            for length in chunks
        ]
        inner = [
            size if all(length % size == 0 for length in chunks) or not chain else 1
            for size in inner
        ]
        index = [codecs.BytesCodec(endian=pick(random, ["little", "big"])), codecs.Crc32cCodec()]
        chain.append(
            codecs.ShardingCodec(
                chunk_shape=inner,
                codecs=any_codecs(random, inner, depth + 1),
                index_codecs=index[: pick(random, [1, 2])],
                index_location=pick(random, ["start", "end"]),
            )
        )
        if random.random() < 0.8:
            return chain
    else:
        chain.append(codecs.BytesCodec(endian=pick(random, ["little", "big"])))
    name, shuffle = pick(random, BLOSC)
    blosc = codecs.BloscCodec(cname=name, shuffle=["noshuffle", "shuffle", "bitshuffle"][shuffle])
    others = [
        codecs.GzipCodec(),
        codecs.ZstdCodec(checksum=bool(shuffle)),
        blosc,
        codecs.Crc32cCodec(),
    ]
    return chain + [pick(random, others) for _ in range(pick(random, [0, 1, 1, 2]))]


def any_fill(random, dtype):
    special = {"f": [np.nan, -np.inf], "c": [complex(np.nan, 2)]}.get(np.dtype(dtype).kind, [0])
    return pick(random, [*special, values(random, (), dtype).item()])


def partly_written(theirs, random):
    key = tuple(slice(length // 3, None) for length in theirs.shape)
    theirs[key] = values(random, theirs[key].shape, theirs.dtype)
    return theirs[...]


@pytest.mark.parametrize("seed", range(80))
def test_any_v3_array_goes_both_ways(seed):
    random, dtype = np.random.default_rng(seed), NUMBERS[seed % len(NUMBERS)]
    shape = any_shape(random, 11)
    chunks = [pick(random, [2, 4, 6, 12]) for _ in shape]
    theirs = zarr.create(
        shape,
        store="a",
        dtype=dtype,
        chunk_shape=tuple(chunks),
        fill_value=any_fill(random, dtype),
        codecs=any_codecs(random, chunks),
        chunk_key_encoding=(pick(random, ["default", "v2"]), pick(random, "./")),
        zarr_format=3,
    )
    model = partly_written(theirs, random)
    with kvikio.open_array("a", mode="r+") as ours:
        assert_reads_as(ours, model, random)
        write_at_random(ours, model, random)
    np.testing.assert_array_equal(theirs[...], model)


@pytest.mark.parametrize("seed", range(45))
def test_any_v2_array_is_read_and_written(seed):
    random, (name, shuffle) = np.random.default_rng(seed), BLOSC[seed // 3]
    shape, dtype = any_shape(random), pick(random, "<>") + NUMBERS[seed % len(NUMBERS)]
    others = [None, numcodecs.Zlib(), numcodecs.GZip(), numcodecs.Zstd()]
    theirs = zarr.create_array(
        "a",
        shape=shape,
        dtype=dtype,
        chunks=tuple(pick(random, [3, 5, 20]) for _ in shape),
        zarr_format=2,
        fill_value=pick(random, [None, any_fill(random, dtype)]),
        order=pick(random, "CF"),
        compressors=pick(random, others) if seed % 3 else numcodecs.Blosc(name, shuffle=shuffle),
        filters=pick(random, [None, None, [numcodecs.Shuffle(np.dtype(dtype).itemsize)]]),
        chunk_key_encoding={"name": "v2", "separator": pick(random, "./")},
    )
    model = partly_written(theirs, random)
    assert_reads_as(kvikio.open_array("a"), model, random)
    write_at_random(kvikio.open_array("a", mode="r+"), model, random)
    np.testing.assert_array_equal(theirs[...], model)


@pytest.mark.parametrize("seed", range(28))
def test_what_is_made_here_is_read_there(seed):
    random, dtype = np.random.default_rng(seed), NUMBERS[seed % len(NUMBERS)]
    shape, compression, fill = (
        any_shape(random),
        [None, "gzip", "zstd", "blosc"][seed % 4],
        any_fill(random, dtype),
    )
    chunks, names = tuple(pick(random, [3, 5]) for _ in shape), ("λ", None, "x")[: len(shape)]
    shards, attrs = (
        pick(random, [None, tuple(2 * size for size in chunks)]),
        {"a": [1, {"b": None}], "c": 0.1},
    )
    with kvikio.create_array(
        "g",
        "run/a",
        shape=shape,
        dtype=dtype,
        chunks=chunks,
        shards=shards,
        compression=compression,
        fill_value=fill,
        shuffle=compression == "blosc",
        checksum=seed % 3 == 0,
        dimension_names=names,
        attrs=attrs,
    ) as ours:
        model = np.full(shape, fill, dtype)
        write_at_random(ours, model, random)
    theirs = zarr.open_group("g", mode="r")["run"]["a"]
    assert (theirs.chunks, theirs.shards, theirs.metadata.dimension_names, dict(theirs.attrs)) == (
        chunks,
        shards,
        names,
        attrs,
    )
    np.testing.assert_array_equal(theirs[...], model, strict=True)


@pytest.mark.parametrize("version", [2, 3])
def test_scalars_empty_arrays_and_groups(version):
    root = zarr.open_group("g", zarr_format=version, attributes={"missing": float("nan")})
    root.create_array("scalar", shape=(), dtype="f4")[...] = 2.5
    root.create_array("inner/empty", shape=(0, 3), dtype="i2")
    root.create_array("text", shape=(2,), dtype=str)
    zarr.consolidate_metadata("g")
    with web_server() as (url, _):
        for path in ("g", f"{url}/g"):
            group = kvikio.open_group(path)
            assert (group.arrays, group.groups, group.attrs) == (
                ("scalar", "text"),
                ("inner",),
                {"missing": "NaN"},
            )
            assert group["scalar"][()] == 2.5
            assert group["inner"]["empty"][...].shape == (0, 3)
            with pytest.raises(kvikio.errors.UnavailableError, match=r'data type "(string|\|O)"'):
                group["text"]


def test_each_cast_is_numpys_where_the_number_fits():
    random = np.random.default_rng(0)
    for source in NUMBERS[:-2]:
        numbers = np.abs(values(random, 500, source))
        ours = kvikio.create_array(source, shape=[500], dtype=source)
        ours[:] = numbers
        for target in NUMBERS[:-2]:
            np.testing.assert_array_equal(
                ours.read(dtype=target), numbers.astype(target), strict=True
            )


def test_an_array_of_version_2_is_not_replaced():
    zarr.open_group("a", mode="w", zarr_format=2).create_array("x", data=np.arange(5))
    with pytest.raises(kvikio.errors.UnavailableError, match="replaced in Zarr v2"):
        kvikio.create_array("a", "x", shape=(5,), dtype="i8", replace=True)
    assert list(zarr.open_group("a")["x"][:]) == list(range(5))


@pytest.mark.parametrize("fill", [1e-50, -1e39])
def test_what_the_specification_allows_and_zarr_python_does_not_write(fill):
    zarr.create_array(
        "a", name=".b", shape=(4,), chunks=(2,), dtype="f4", compressors=codecs.GzipCodec()
    )[:2] = 1
    members = [gzip.compress(np.float32(number).tobytes()) for number in (5, 6)]
    pathlib.Path("a/.b/c/0").write_bytes(b"".join(members))
    metadata = pathlib.Path("a/.b/zarr.json")
    metadata.write_text(json.dumps({**json.loads(metadata.read_text()), "fill_value": fill}))
    np.testing.assert_array_equal(kvikio.open_group("a")[".b"], zarr.open_array("a/.b")[:])
    for name in ("__b", "c/.../d"):
        pytest.raises(ValueError, kvikio.create_group, "a", name).match("no name may")


@pytest.mark.parametrize(
    ("version", "dtype", "change"),
    [
        *((2, "u2", {"fill_value": it}) for it in ("0", "7", 7.0, True)),
        *(
            (version, "f4", {"fill_value": it})
            for version in (2, 3)
            for it in ("1.5", "nan", "-inf")
        ),
        (3, "i8", {"fill_value": "-9007199254740993"}),
        (3, "f8", {"fill_value": "0x3fc00000"}),
        (3, "?", {"fill_value": 2}),
        (2, "?", {"fill_value": 1}),
        (3, "?", {"fill_value": "true", "attributes": {"file": "\udc80 \\ud800 😀"}}),
        (2, "M8[s]", {"fill_value": None}),
        (2, "i2", {"filters": [], "extra": 1, "shape": 4, "chunks": 2}),
        (3, "i2", {"attributes": None, "dimension_names": None}),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Found an empty list")
def test_metadata_that_zarr_python_accepts_is_accepted(version, dtype, change):
    zarr.create_array(
        "a", shape=(4,), chunks=(2,), dtype=dtype, zarr_format=version, compressors=None
    )[:2] = np.ones(2, "i8").astype(dtype)
    metadata = pathlib.Path("a/zarr.json" if version == 3 else "a/.zarray")
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | change))
    np.testing.assert_array_equal(
        kvikio.open_array("a")[...], zarr.open_array("a")[...], strict=True
    )


def test_bytes_without_an_order_are_little_endian_as_in_zarr_python_3_1():
    zarr.create_array("a", data=np.array([1, 2], "<i2"), compressors=None)
    metadata = pathlib.Path("a/zarr.json")
    metadata.write_text(
        json.dumps(json.loads(metadata.read_text()) | {"codecs": [{"name": "bytes"}]})
    )
    assert list(kvikio.open_array("a")[...]) == [1, 2]


def test_a_newer_version_is_called_that():
    pathlib.Path("zarr.json").write_text('{"zarr_format": 4}')
    pytest.raises(kvikio.errors.UnavailableError, kvikio.open_array, ".").match("version 4.* newer")
