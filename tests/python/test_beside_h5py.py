"""h5py writes what this library reads, and reads what it writes."""

import concurrent.futures
import pathlib
import subprocess

import h5py
import numpy as np
import pytest
from support import NUMBERS, any_shape, assert_reads_as, values, write_at_random

import kvikio

VERSIONS = ["earliest", "v108", "v110", "latest"]
LAYOUTS = [
    {},
    {"chunks": True},
    {"chunks": True, "compression": "gzip"},
    {"chunks": True, "compression": "gzip", "shuffle": True},
    {"chunks": True, "shuffle": True, "fletcher32": True},
]


@pytest.mark.parametrize("seed", range(140))
def test_any_dataset_goes_both_ways(seed):
    random = np.random.default_rng(seed)
    shape, dtype, layout = (
        any_shape(random),
        random.choice(["<", ">"]) + NUMBERS[seed % len(NUMBERS)],
        dict(LAYOUTS[seed % 5]),
    )
    if layout:
        layout["chunks"] = tuple(int(random.integers(1, length + 1)) for length in shape)
        # The choice of unlimited dimensions decides the kind of chunk index.
        layout["maxshape"] = tuple(random.choice([None, length, length + 9]) for length in shape)
    with h5py.File(
        "a.h5",
        "w",
        libver=str(random.choice(VERSIONS)),
        userblock_size=int(random.choice([0, 512, 4096])),
    ) as file:
        theirs = file.create_dataset(
            "g/a", shape, dtype, fillvalue=values(random, (), dtype), **layout
        )
        if random.random() < 0.85:
            key = tuple(slice(length // 3, None) for length in shape)
            theirs[key] = values(random, theirs[key].shape, dtype)
        model = theirs[...]
    with kvikio.open_array("a.h5", "g/a") as ours:
        assert_reads_as(ours, model, random)
    with kvikio.open_array("a.h5", "g/a", "r+") as ours:
        write_at_random(ours, model, random)
        with h5py.File("a.h5") as file:
            np.testing.assert_array_equal(file["g/a"], model)
        assert_reads_as(ours, model, random)


@pytest.mark.usefixtures("libhdf5")
@pytest.mark.parametrize("seed", range(28))
def test_what_is_made_here_is_read_there_as_soon_as_it_is_written(seed):
    random, dtype = np.random.default_rng(seed), NUMBERS[seed % len(NUMBERS)]
    shape, fill = any_shape(random), values(random, (), dtype)
    layout = [
        {},
        {"chunks": [4] * len(shape)},
        {"compression": "gzip", "shuffle": True},
        {"checksum": True},
    ][seed % 4]
    attrs, names = (
        {"text": "é", "grid": [[1, 2], [3, 4]], "real": 0.1, "flag": True},
        ["z", "y", "x"][: len(shape)],
    )
    ours = kvikio.create_array(
        "a.h5",
        "g/é",
        shape=shape,
        dtype=dtype,
        fill_value=fill,
        attrs=attrs,
        dimension_names=names,
        **layout,
    )
    model = np.full(shape, fill, dtype)
    write_at_random(ours, model, random)
    with h5py.File("a.h5") as file:
        theirs = file["g/é"]
        np.testing.assert_array_equal(theirs[...], model, strict=True)
        assert {name: np.asarray(theirs.attrs[name]).tolist() for name in attrs} == attrs
        assert ([axis.label for axis in theirs.dims], theirs.compression) == (
            names,
            layout.get("compression"),
        )


def test_each_layout_and_filter_of_h5py_goes_both_ways():
    random = np.random.default_rng(1)
    numbers = values(random, (300, 40), "i4")
    pathlib.Path("outside.bin").write_bytes(numbers.tobytes())
    with h5py.File("linked.h5", "w") as file:
        file["a"] = numbers
    with h5py.File("a.h5", "w") as file:
        file["link"] = h5py.ExternalLink("linked.h5", "a")
        file.create_dataset("chunked", data=numbers, chunks=(50, 40))
        file.create_dataset("scaled", data=numbers, scaleoffset=0)
        file.create_dataset("lzf", data=numbers, chunks=(7, 9), compression="lzf")
        file.create_dataset("szip", data=numbers, compression="szip")
        file.create_dataset("external", numbers.shape, "i4", external="outside.bin")
        compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        compact.set_layout(h5py.h5d.COMPACT)
        file.create_dataset("compact", data=numbers, dcpl=compact)
        narrow = h5py.h5t.STD_I32BE.copy()
        narrow.set_precision(20)
        h5py.Dataset(
            h5py.h5d.create(file.id, b"narrow", narrow, h5py.h5s.create_simple(numbers.shape))
        )[...] = numbers
        skipping = file.create_dataset(
            "skipping", numbers.shape, "i4", chunks=(150, 40), compression="gzip"
        )
        skipping[:150] = numbers[:150]
        skipping.id.write_direct_chunk((150, 0), numbers[150:].tobytes(), filter_mask=1)
    for name in kvikio.open_group("a.h5").arrays:
        model = numbers.copy()
        with kvikio.open_array("a.h5", name, "r+") as ours:
            assert_reads_as(ours, model, random)
            write_at_random(ours, model, random)
        with h5py.File("a.h5") as file:
            np.testing.assert_array_equal(file[name], model, name)
    # Only what goes through the engine can bypass the page cache.
    for name, is_direct in [("link", True), ("chunked", True), ("scaled", False)]:
        with kvikio.defaults.set("auto_direct_io_read", True):
            before = kvikio.defaults.counter("read.direct.bytes")
            kvikio.open_array("a.h5", name).read()
            assert (kvikio.defaults.counter("read.direct.bytes") > before) == is_direct, name


def test_what_is_not_supported_is_named():
    with h5py.File("a.h5", "w") as file:
        file["text"] = ["a", "b"]
        file.create_dataset("records", (2,), h5py.ref_dtype)
        file["nothing"] = h5py.Empty("f4")
        file["dangling"] = h5py.SoftLink("/absent")
        file.create_dataset("odd", (9,), "i1", compression=40_001, allow_unknown_filter=True)
    assert kvikio.open_group("a.h5").arrays == ("nothing", "odd", "records", "text")
    for name, words in [
        ("text", "string"),
        ("records", "reference"),
        ("nothing", "null dataspace"),
        ("odd", "filter 40001 .* HDF5_PLUGIN_PATH"),
    ]:
        with pytest.raises(kvikio.errors.UnavailableError, match=words):
            kvikio.open_array("a.h5", name)


def test_attributes_and_dimension_scales():
    with h5py.File("a.h5", "w") as file:
        file["x"], file["a"] = np.arange(3), np.zeros((2, 3))
        file["x"].make_scale()
        file["a"].dims[1].attach_scale(file["x"])
        file["a"].attrs.update(
            fixed=np.bytes_("ab"),
            texts=["é", ""],
            big=np.array([[1, -2]], ">i2"),
            single=np.float32(0.1),
            nan=np.nan,
            wave=1 - 2j,
            nothing=h5py.Empty("i4"),
            none=np.zeros(0),
            reference=file["x"].ref,
            largest=np.uint64(2**64 - 1),
        )
    ours = kvikio.open_array("a.h5", "a")
    assert (ours.dimension_names, kvikio.open_array("a.h5", "x").dimension_names) == (
        (None, "x"),
        ("x",),
    )
    assert ours.attrs == {
        "fixed": "ab",
        "texts": ["é", ""],
        "big": [[1, -2]],
        "single": float(np.float32(0.1)),
        "nan": "NaN",
        "wave": [1, -2],
        "nothing": None,
        "none": [],
        "largest": 2**64 - 1,
    }


def test_h5py_can_use_the_very_same_library_meanwhile():
    numbers = np.arange(40_000).reshape(200, 200)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", data=numbers, chunks=(10, 10), fletcher32=True)

    def with_h5py():
        for _ in range(20):
            with h5py.File("a.h5") as file:
                np.testing.assert_array_equal(file["a"], numbers)

    (theirs,) = pathlib.Path(h5py.__file__).parents[1].glob("h5py.libs/libhdf5-*")
    with (
        kvikio.defaults.set("hdf5_library", theirs),
        concurrent.futures.ThreadPoolExecutor() as threads,
    ):
        other = threads.submit(with_h5py)
        while not other.done():
            kvikio.create_array("b.h5", "a", shape=(9,), dtype="i4", fill_value=7, replace=True)
            assert kvikio.open_array("b.h5", "a")[8] == 7
        other.result()


# Each case is a shape, a largest shape and a version. The shapes have enough chunks for paged
# indexes, and for trees of three levels.
INDEXES = {
    "old tree": ((90, 100), (90, 100), "earliest"),
    "fixed array": ((90, 100), (95, 110), "latest"),
    "extensible array": ((3, 50_000), (3, None), "v110"),
    "new tree": ((90, 100), (None, None), "latest"),
}


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("index", INDEXES)
def test_each_kind_of_index_is_built_as_libhdf5_can_go_on_with_it(index, compression):
    (shape, maxshape, libver), random = INDEXES[index], np.random.default_rng(3)
    with h5py.File("a.h5", "w", libver=libver) as file:
        file.create_dataset(
            "a", shape, "i4", chunks=(1, 1), maxshape=maxshape, compression=compression
        )
    model, steps = np.zeros(shape, "i4"), (1, 1 + shape[1] // 1000)
    for turn, first in enumerate(random.permutation(6).tolist(), 1):
        key = np.s_[first % 2 :: 2, first // 2 :: 3 * steps[1]]
        model[key] = values(random, model[key].shape, "i4")
        if turn % 3 == 2:
            with h5py.File("a.h5", "r+") as file:
                file["a"][key] = model[key]
        else:
            with kvikio.open_array("a.h5", "a", "r+") as ours:
                ours[key] = model[key]
    with h5py.File("a.h5") as file:
        for row in range(shape[0]):
            np.testing.assert_array_equal(
                file["a"][row, :: 1 + shape[1] // 20_000], model[row, :: 1 + shape[1] // 20_000]
            )
        assert file["a"].id.get_num_chunks() == sum(
            model[first % 2 :: 2, first // 2 :: 3 * steps[1]].size for first in range(6)
        )
    np.testing.assert_array_equal(kvikio.open_array("a.h5", "a"), model)


@pytest.mark.usefixtures("libhdf5")
@pytest.mark.parametrize(
    "strategy", [{"fs_strategy": "page", "fs_page_size": 4096}, {"fs_strategy": "fsm"}]
)
def test_a_file_that_manages_its_free_space_stays_sound(strategy):
    random, models = np.random.default_rng(4), {}
    h5py.File("a.h5", "w", fs_persist=True, **strategy).close()
    for name in "abcdef":
        with h5py.File("a.h5", "r+") as file:
            file["scratch"] = np.ones(3000)
            file.create_dataset(name, (40, 50), "i8", chunks=(9, 20), compression="gzip")
            del file["scratch"]
        kvikio.create_array("a.h5", f"own/{name}", shape=(900,), dtype="i8", fill_value=1)
        models[name] = np.zeros((40, 50), "i8")
        for known, model in models.items():
            write_at_random(kvikio.open_array("a.h5", known, "r+"), model, random)
        kvikio.create_group("a.h5", f"after/{name}")
    with h5py.File("a.h5") as file:
        for name, model in models.items():
            np.testing.assert_array_equal(file[name], model)


def test_a_group_with_many_members_and_large_attributes_is_read_in_each_version():
    for libver in VERSIONS:
        with h5py.File("a.h5", "w", libver=libver) as file:
            for number in range(400):
                file[f"g/é{number}"] = number
                file["g"].attrs[f"n{number}"] = number
        group = kvikio.open_group("a.h5", "g")
        assert group.attrs == {f"n{number}": number for number in range(400)}
        assert [group[f"é{number}"][...] for number in range(400)] == list(range(400))


PLUGIN = """
#include <stddef.h>
static size_t flip(unsigned flags, size_t count, unsigned const* options, size_t size, size_t* room, void** bytes) {
  for (size_t at = 0; at < size; ++at) ((unsigned char*)*bytes)[at] += flags & 0x100 ? -options[0] : options[0];
  return count == 1 && *room >= size ? size : 0;
}
static struct { int version, id; unsigned can[2]; char const* name; void* unused[2]; void* filter; } const plugin = {
    1, 40002, {1, 1}, "add", {0}, flip};
int H5PLget_plugin_type(void) { return 0; }
void const* H5PLget_plugin_info(void) { return &plugin; }
"""


def test_a_filter_comes_from_its_plugin(monkeypatch):
    pathlib.Path("plugins").mkdir()
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "plugins/libadd.so"],
        input=PLUGIN.encode(),
        check=True,
    )
    with h5py.File("a.h5", "w") as file:
        options = {"compression": 40_002, "compression_opts": (5,), "allow_unknown_filter": True}
        file.create_dataset("a", (3,), "u1", chunks=(3,), **options).id.write_direct_chunk(
            (0,), bytes([6, 7, 8])
        )
    monkeypatch.setenv("HDF5_PLUGIN_PATH", "absent:plugins")
    with kvikio.open_array("a.h5", "a", "r+") as ours:
        assert ours[...].tolist() == [1, 2, 3]
        ours[1] = 9
    with h5py.File("a.h5") as file:
        assert file["a"].id.read_direct_chunk((0,)) == (0, bytes([6, 14, 8]))


def test_h5py_can_rewrite_a_chunk_that_lzf_has_hardly_changed():
    random = np.random.default_rng(0)
    nearly, noise = random.integers(0, 256, (2, 150, 64), "u1")
    nearly[:, 30:36] = nearly[:, 10:16]
    nearly[::2, 36] = nearly[::2, 16]
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", nearly.shape, "u1", chunks=(1, 64), compression="lzf")
    kvikio.open_array("a.h5", "a", "r+")[...] = nearly
    with h5py.File("a.h5", "r+") as file:
        stored = [file["a"].id.get_chunk_info(number) for number in range(150)]
        assert all((it.size < 64) == (it.filter_mask == 0) for it in stored)
        np.testing.assert_array_equal(file["a"], nearly)
        file["a"][...] = noise
    np.testing.assert_array_equal(kvikio.open_array("a.h5", "a"), noise)
