"""Small floats, times, text and compounds read as they do in NumPy, zarr-python and h5py."""

import json
import pathlib

import h5py
import ml_dtypes
import netCDF4
import numpy as np
import pytest
import zarr
from support import OnDevice

import kvikio
from kvikio.errors import UnavailableError

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")

FLOAT8 = [
    f"float8_{it}"
    for it in ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu", "e4m3", "e3m4", "e4m3b11fnuz"]
]
PACKED = [("id", "<i2"), ("where", [("x", "<f4"), ("y", "<f8")]), ("tag", "S3")]
FIXED = ["<M8[ns]", "<m8[10ms]", "<M8[D]", "S1", "S21", "<U5", "V7", PACKED]
UNUSUAL = [
    ">M8[s]",
    ">U2",
    "g",
    np.dtype([("é'\\", ">u2"), ("v", "<f8", (2, 3)), ("c", "?")], align=True),
]


def any_elements(dtype, shape=(5, 4)):
    random, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind in "SUf":
        return random.integers(10 ** min(dtype.itemsize // 4 + 1, 2), size=shape).astype(dtype)
    elements = np.zeros(shape, dtype)
    if dtype.names:
        for name in dtype.names:
            elements[name] = any_elements(dtype[name].base, shape + dtype[name].shape)
        return elements
    if dtype.kind == "V":
        return np.frombuffer(random.bytes(elements.nbytes), dtype).reshape(shape)
    return random.integers(99, size=shape).astype(dtype)


def assert_moves_as(array, expected):
    if not expected.dtype.names:
        expected = expected.astype(expected.dtype.newbyteorder("="))
    np.testing.assert_array_equal(array[...], expected, strict=True)
    key = np.s_[[3, 0], ::-2]
    np.testing.assert_array_equal(array[key], expected[key])
    on_device = OnDevice(np.zeros((2, 2, expected.itemsize), "u1"))
    if expected.dtype.kind in "mM":
        on_device = OnDevice(np.zeros((2, 2, 1), "i8")[..., 0])
    moved = array.read(key, out=on_device).get().view(expected.dtype).reshape(2, 2)
    np.testing.assert_array_equal(moved, expected[key])


@pytest.mark.parametrize("name", ["bfloat16", *FLOAT8])
def test_every_small_float_converts_as_in_ml_dtypes(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    every = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    array = kvikio.create_array(
        "a", shape=(every.size + 1,), dtype=dtype, fill_value=2, attrs={"scale_factor": 3}
    )
    array[:-1] = every
    assert array[...].dtype == dtype and array[:-1].tobytes() == every.tobytes()
    assert json.loads(pathlib.Path("a/zarr.json").read_text())["data_type"] == name
    with np.errstate(invalid="ignore"):
        expected = np.append(every.astype("f8"), 2)
    for wide in ("f4", "f8"):
        np.testing.assert_array_equal(array.read(dtype=wide), expected)
        np.testing.assert_array_equal(
            array.read(out=OnDevice(np.zeros(expected.size, wide))).get(), expected
        )
    np.testing.assert_array_equal(array.read(unpack=True), 3 * expected)
    pytest.raises(ValueError, array.read, dtype="i4").match("does not fit")


@pytest.mark.parametrize("dtype", FIXED + UNUSUAL, ids=str)
@pytest.mark.filterwarnings("ignore:Stored array in format")
def test_npy_has_any_type(dtype):
    expected = any_elements(dtype)
    np.save("theirs.npy", np.asfortranarray(expected))
    assert_moves_as(array := kvikio.open_array("theirs.npy"), expected)
    with kvikio.create_array(
        "ours.npy", shape=(6, 4), dtype=array.dtype, fill_value=expected[1, 1]
    ) as ours:
        ours[:5] = expected
    loaded = np.load("ours.npy")
    assert (
        loaded.dtype == array.dtype
        and (loaded[:5] == expected).all()
        and (loaded[5] == expected[1, 1]).all()
    )


@pytest.mark.parametrize("dtype", [*FIXED, ">M8[s]", ">U2"], ids=str)
@pytest.mark.parametrize("version", [2, 3])
def test_zarr_has_any_type(dtype, version):
    elements = any_elements(dtype)
    options = {"shards": (4, 4)} if version == 3 and elements.dtype.kind != "V" else {}
    theirs = zarr.create_array(
        "a",
        shape=(5, 4),
        chunks=(2, 2),
        dtype=elements.dtype,
        fill_value=elements[1, 1],
        zarr_format=version,
        **options,
    )
    theirs[:2] = elements[:2]
    assert_moves_as(array := kvikio.open_array("a", mode="r+"), theirs[...])
    assert array.fill_value == elements[1, 1]
    array[3:, 1] = elements[3:, 1]
    assert (theirs[3:, 1] == elements[3:, 1]).all() and theirs[4, 0] == elements[1, 1]


@pytest.mark.parametrize("dtype", FIXED[:-1], ids=str)
def test_a_new_zarr_array_of_times_or_text_opens_in_zarr_python(dtype):
    elements = any_elements(dtype)
    kvikio.create_array("a", shape=(6, 4), chunks=(5, 2), dtype=dtype, fill_value=elements[1, 1])[
        :5
    ] = elements
    expected = np.concatenate([elements, np.full((1, 4), elements[1, 1], dtype)])
    np.testing.assert_array_equal(zarr.open_array("a")[...], expected, strict=True)


def test_a_struct_has_the_byte_order_of_its_codec_and_a_fill_value_by_fields():
    zarr.create_array("a", shape=(2,), chunks=(1,), dtype="u1", compressors=None)
    fields = [{"name": "n", "data_type": "int16"}, {"name": "x", "data_type": "float32"}]
    change = {
        "data_type": {"name": "struct", "configuration": {"fields": fields}},
        "fill_value": {"n": 7, "x": 0.5},
        "codecs": [{"name": "bytes", "configuration": {"endian": "big"}}],
    }
    metadata = pathlib.Path("a/zarr.json")
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | change))
    pathlib.Path("a/c").mkdir()
    pathlib.Path("a/c/0").write_bytes(np.array((1, 2), ">i2,>f4").tobytes())
    assert kvikio.open_array("a")[...].tolist() == [(1, 2), (7, 0.5)]


@pytest.mark.parametrize("dtype", ["<M8[ns]", "S21", "V7", "g", "G", PACKED, UNUSUAL[-1]], ids=str)
@pytest.mark.parametrize(
    "options", [{}, {"chunks": (2, 3), "compression": 1, "shuffle": True}], ids=str
)
def test_hdf5_has_any_type(dtype, options):
    expected = any_elements(dtype)
    with h5py.File("a.h5", "w") as file:
        stored = h5py.opaque_dtype(expected.dtype) if expected.dtype.kind == "M" else expected.dtype
        file.create_dataset("a", data=expected.view(stored), **options)
    with kvikio.open_array("a.h5", "a", "r+") as array:
        assert_moves_as(array, expected)
        array[::2] = expected[0]
    assert (h5py.File("a.h5")["a"][4] == expected[0]).all()


def write_with_type(file, name, kind, data):
    space = h5py.h5s.create_simple((len(data) // kind.get_size(),))
    h5py.h5d.create(file.id, name.encode(), kind, space).write(
        space, space, np.frombuffer(data, f"V{kind.get_size()}"), kind
    )


def test_bitfields_arrays_and_padded_strings_read_as_in_h5py():
    def string(padding):
        kind = h5py.h5t.C_S1.copy()
        kind.set_size(4), kind.set_strpad(padding)
        return kind

    record = h5py.h5t.create(h5py.h5t.COMPOUND, 9)
    record.insert(b"n", 0, h5py.h5t.STD_B8LE)
    record.insert(b"s", 1, h5py.h5t.array_create(string(h5py.h5t.STR_SPACEPAD), (2,)))
    with h5py.File("a.h5", "w") as file:
        write_with_type(file, "bits", h5py.h5t.STD_B16BE, b"\x01\x02\x03\x04")
        write_with_type(file, "spaces", string(h5py.h5t.STR_SPACEPAD), b"a b     abcd")
        write_with_type(file, "garbage", string(h5py.h5t.STR_NULLTERM), b"a\0xyab\0z")
        write_with_type(file, "record", record, b"\x20a   b c ")
        file.create_dataset("arrays", (3,), ("<f4", (2, 2)))[...] = np.arange(12).reshape(3, 2, 2)
        expected = {name: dataset[...] for name, dataset in file.items()}
    for name, elements in expected.items():
        np.testing.assert_array_equal(kvikio.open_array("a.h5", name)[...], elements, name)
    kvikio.open_array("a.h5", "spaces", "r+")[1] = b"xy"
    kvikio.open_array("a.h5", "garbage", "r+")[1] = b"c"
    assert b"a\0xyc\0\0\0" in pathlib.Path("a.h5").read_bytes()
    kvikio.open_array("a.h5", "arrays", "r+")[[2, 0]] = [5, 6]
    assert b"a b xy  abcd" in pathlib.Path("a.h5").read_bytes()
    assert h5py.File("a.h5")["arrays"][2].tolist() == [[5, 6]] * 2


@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_netcdf_has_characters(version):
    expected = any_elements("S1")
    with netCDF4.Dataset("a.nc", "w", format=version) as file:
        file.createDimension("t"), file.createDimension("x", 4)
        file.createVariable("a", "S1", ["t", "x"])[:] = expected
    assert_moves_as(kvikio.open_array("a.nc", "a"), expected)


def test_elements_of_variable_length_are_refused_by_name():
    np.save("a.npy", np.array([None]))
    for version in (2, 3):
        zarr.create_array(f"v{version}", shape=(1,), dtype=str, zarr_format=version)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("text", (1,), [("n", "i4"), ("s", h5py.string_dtype())])
        file.create_dataset("lists", (1,), h5py.vlen_dtype("i4"))
    for where, name in [
        (["a.npy"], "O"),
        (["v2"], "O"),
        (["v3"], "string"),
        (["a.h5", "text"], "string"),
        (["a.h5", "lists"], "sequence"),
    ]:
        pytest.raises(UnavailableError, kvikio.open_array, *where).match(
            f"{name}.* variable length"
        )


def test_a_buffer_or_a_value_of_another_type_is_refused():
    times = kvikio.create_array("a.npy", shape=(2,), dtype="M8[s]")
    text = kvikio.create_array("b.npy", shape=(2,), dtype="S8")
    pytest.raises(TypeError, times.read, out=np.zeros(2, "M8[ms]"))
    pytest.raises(TypeError, text.read, dtype="i8")
    pytest.raises(ValueError, text.__setitem__, 0, b"more than eight").match("does not fit")
    for path, dtype in (("a.h5", "S8"), ("a.zarr", "i2,i2"), ("a.safetensors", "M8[s]")):
        pytest.raises(ValueError, kvikio.create_array, path, "a", shape=(1,), dtype=dtype)
    times[:] = ["1970-01-02", "NaT"]
    assert times.read(dtype="i8").tolist() == [86400, -(2**63)]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("U4", np.array(["abcdef"], object)),
        ("U4", ["abcdef"]),
        ("S2", [123]),
        ("i1,S2", np.array([(300, b"a")], "i4,S4")),
        ("i1,S2", [(1, b"abc")]),
        ("i1", np.array([300], "m8[s]")),
        ("M8[ns]", np.datetime64("3000-01-01")),
        ("u8", [2**64, 1.0]),
    ],
)
def test_a_value_of_any_kind_that_does_not_fit_is_refused(dtype, value):
    array = kvikio.create_array("a.npy", shape=(2,), dtype=dtype)
    pytest.raises(ValueError, array.__setitem__, ..., value).match("does not fit")


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("i8", [2**62 + 1, 1.0]),
        ("u8", [2**64 - 1, np.int64(1)]),
        ("U4", [2.5, True]),
        ("S4", ["ab", b"c"]),
        ("M8[D]", np.datetime64("2001-02-03T04")),
        (PACKED, (1, (2, 3), "abc")),
        (UNUSUAL[-1], [(1, 2, True), (3, [4, 5, 6], False)]),
        ("i2,f4", 7),
    ],
)
def test_a_value_of_any_kind_is_assigned_as_in_numpy(dtype, value):
    array, expected = kvikio.create_array("a.npy", shape=(2,), dtype=dtype), np.zeros(2, dtype)
    array[...] = expected[...] = value
    np.testing.assert_array_equal(array[...], expected, strict=True)
    for name in expected.dtype.names or ():
        np.testing.assert_array_equal(array[name], expected[name])
