"""Models load and save as they do with the package safetensors."""

import importlib
import json
import os
import pathlib
import resource

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from support import NUMBERS, OnDevice, any_shape, values, web_server

import kvikio
import kvikio.safetensors.numpy
from kvikio.errors import DamagedError, KvikioError, UnavailableError
from kvikio.safetensors.numpy import load_file, save_file


@pytest.fixture
def tensors():
    random = np.random.default_rng(0)
    found = {f"layer/{it}.weight": values(random, any_shape(random), it) for it in NUMBERS[:-1]}
    return found | {
        "scalar": np.array(2.5),
        "empty": np.zeros((0, 4), "f4"),
        'é"': np.ones(3, "i1"),
    }


def assert_same(ours, theirs):
    assert sorted(ours) == sorted(theirs)
    for name, expected in theirs.items():
        np.testing.assert_array_equal(ours[name], expected, strict=True)


def save_sharded(tensors, shards=3):
    files = {name: f"model-{at % shards}.safetensors" for at, name in enumerate(tensors)}
    for file in set(files.values()):
        safetensors.numpy.save_file(
            {name: tensors[name] for name in files if files[name] == file}, file
        )
    index = pathlib.Path("model.safetensors.index.json")
    index.write_text(json.dumps({"metadata": {"total_size": 1}, "weight_map": files}, indent=2))
    return index


def test_each_library_loads_what_the_other_saves(tensors):
    safetensors.numpy.save_file(tensors, "theirs.safetensors")
    assert_same(load_file("theirs.safetensors"), tensors)
    odd = {"transposed": np.arange(6).reshape(2, 3).T, "swapped": np.arange(3, dtype=">i2")}
    save_file(tensors | odd, "ours.safetensors", metadata={"format": "np"})
    assert_same(
        safetensors.numpy.load_file("ours.safetensors"),
        tensors | odd | {"swapped": np.arange(3, dtype="i2")},
    )
    assert safetensors.safe_open("ours.safetensors", "np").metadata() == {"format": "np"}


def test_small_floats_have_the_names_of_the_format():
    names = {
        "BF16": "bfloat16",
        "F8_E4M3": "float8_e4m3fn",
        "F8_E5M2": "float8_e5m2",
        "F8_E8M0": "float8_e8m0fnu",
    }
    tensors = {code: np.array([1, 4], getattr(ml_dtypes, name)) for code, name in names.items()}
    save_file(tensors, "a.safetensors")
    for name, stored in safetensors.deserialize(pathlib.Path("a.safetensors").read_bytes()):
        assert (stored["dtype"], stored["data"]) == (name, tensors[name].tobytes())
    assert_same(load_file("a.safetensors"), tensors)


def test_a_sharded_model_is_one_request_and_a_rank_loads_its_slices(tensors):
    index = save_sharded(tensors)
    with kvikio.SummaryMonitor() as monitor:
        assert_same(load_file(index), tensors)
        assert monitor.get().num_ops == 1
    assert kvikio.open_group(index).attrs == {"total_size": 1}
    assert kvikio.open_array(index, "scalar")[()] == 2.5

    def half(name, shape):
        return np.s_[..., shape[-1] // 2 :] if shape else None

    with web_server() as (url, _):
        halves = load_file(f"{url}/{index}", slices=half)
    assert_same(
        halves, {name: it[half(name, it.shape)] for name, it in tensors.items() if it.shape}
    )
    some = load_file(index, slices={"scalar": None, 'é"': slice(1)})
    assert len(some) == len(tensors) - 1 and some['é"'].shape == (1,)
    pytest.raises(KeyError, load_file, index, slices={"absent": 0})


def test_a_large_model_starts_in_groups(tensors, monkeypatch):
    monkeypatch.setattr(kvikio.safetensors, "_GROUP_BYTES", 500)
    with kvikio.SummaryMonitor() as monitor:
        assert_same(load_file(save_sharded(tensors)), tensors)
        assert monitor.get().num_ops > 1


@pytest.mark.parametrize("file", ["../a.safetensors", "/tmp/a.safetensors", "", 7])
def test_an_index_leads_only_within_its_folder(file):
    pathlib.Path("index.json").write_text(json.dumps({"weight_map": {"w": file}}))
    pytest.raises(DamagedError, load_file, "index.json").match("no file within its folder")


def test_a_changed_index_or_a_missing_shard_is_an_error(tensors):
    index, random, failures = save_sharded(tensors), np.random.default_rng(0), 0
    sound = index.read_bytes()
    for at in random.integers(len(sound), size=150):
        index.write_bytes(
            sound[:at] + bytes([random.choice([*b'"{}:,0a', 0, 255])]) + sound[at + 1 :]
        )
        try:
            assert all(np.array_equal(it, tensors[name]) for name, it in load_file(index).items())
        except KvikioError as error:
            assert "a bug in kvikio" not in str(error)
            failures += 1
    assert failures > 100
    index.write_bytes(sound)
    os.remove("model-1.safetensors")
    pytest.raises(FileNotFoundError, load_file, index).match("model-1.safetensors")


def test_thousands_of_tensors_share_one_descriptor():
    save_file({f"w{at}": np.array([at]) for at in range(3000)}, "a.safetensors")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 200, limits[1]))
    try:
        assert all(it == int(name[1:]) for name, it in load_file("a.safetensors").items())
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_folder_of_links_loads_and_a_save_leaves_their_targets_alone(tensors):
    save_file(tensors, "blob")
    os.mkdir("model"), os.symlink("../blob", "model/a.safetensors")
    assert_same(load_file("model"), tensors)
    save_file({"new": np.ones(1)}, "model/a.safetensors")
    assert list(load_file("model")) == ["new"] and os.listdir("model") == ["a.safetensors"]
    assert_same(load_file("blob"), tensors)


def test_a_refused_save_leaves_the_old_file(tensors):
    save_file(tensors, "a.safetensors")
    for new, metadata, words in [
        ({"w": np.zeros(1, "c16")}, None, "complex128"),
        ({"__metadata__": np.zeros(1)}, None, "taken"),
        ({}, {"step": 1}, "no string"),
    ]:
        pytest.raises(KvikioError, save_file, new, "a.safetensors", metadata).match(words)
    assert_same(load_file("a.safetensors"), tensors)
    assert os.listdir() == ["a.safetensors"]


def test_tensors_are_created_one_by_one_and_changed_in_place():
    kvikio.create_group("a.safetensors", attrs={"format": "np"})
    first = kvikio.create_array("a.safetensors", "a", shape=(2, 3), dtype="f4")
    second = kvikio.create_array("a.safetensors", "b", shape=(3,), dtype="i2", fill_value=7)
    first.write(OnDevice(np.ones(3, "f4")), 1)
    second[0] = 1
    expected = {"a": np.array([[0] * 3, [1] * 3], "f4"), "b": np.array([1, 7, 7], "i2")}
    pytest.raises(FileExistsError, kvikio.create_array, "a.safetensors", "a", shape=(), dtype="f4")
    pytest.raises(
        ValueError,
        kvikio.create_array,
        "a.safetensors",
        "c",
        shape=(1,),
        dtype="f4",
        compression="zstd",
    )
    assert_same(safetensors.numpy.load_file("a.safetensors"), expected)

    safetensors.numpy.save_file(expected, "theirs.safetensors")
    pytest.raises(
        UnavailableError, kvikio.create_array, "theirs.safetensors", "c", shape=(), dtype="f4"
    ).match("no room")
    kvikio.open_array("theirs.safetensors", "b", "r+")[1:] = expected["b"][1:] = 9
    assert_same(safetensors.numpy.load_file("theirs.safetensors"), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cpu", "cuda", 0])
def test_pytorch(device):
    torch, theirs = (importlib.import_module(it) for it in ("torch", "safetensors.torch"))
    kinds = [
        torch.bfloat16,
        torch.float8_e4m3fn,
        torch.float8_e5m2,
        torch.float32,
        torch.int64,
        torch.bool,
    ]
    tensors = {str(kind): (9 * torch.rand(33, 65, device=device)).to(kind) for kind in kinds}
    kvikio.safetensors.save_file(tensors | {"view": tensors["torch.int64"].T}, "a.safetensors")
    expected = theirs.load_file("a.safetensors", device)
    assert torch.equal(expected["view"], tensors["torch.int64"].T)
    for name, loaded in kvikio.safetensors.load_file("a.safetensors", device).items():
        assert (loaded.dtype, loaded.device) == (expected[name].dtype, expected[name].device)
        assert torch.equal(loaded.float(), tensors.get(name, expected[name]).float())
        out = torch.zeros_like(loaded[:2])
        kvikio.open_array("a.safetensors", name).read_many([1, 0], out)
        assert torch.equal(out.float(), loaded.float()[[1, 0]])


@pytest.mark.gpu
def test_cupy(tensors):
    cupy, ours = (importlib.import_module(it) for it in ("cupy", "kvikio.safetensors.cupy"))
    ours.save_file({name: cupy.asarray(it) for name, it in tensors.items()}, "a.safetensors")
    assert_same(safetensors.numpy.load_file("a.safetensors"), tensors)
    assert_same({name: it.get() for name, it in ours.load_file("a.safetensors").items()}, tensors)
