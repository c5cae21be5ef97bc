import os
import pathlib
import pickle

import numpy as np
import pytest
from support import OnDevice

import kvikio


@pytest.fixture(params=["a.zarr", "a.h5"])
def array(request):
    with kvikio.create_array(
        request.param, "a", shape=(5, 7), dtype="i4", chunks=(2, 4), fill_value=-1
    ) as array:
        yield array


def test_assignment_casts_and_broadcasts_as_numpy_does(array):
    model = np.full((5, 7), -1, "i4")
    for key, values in [
        (0, 3),
        ((..., -1), [1, 2, 3, 4, 5]),
        (np.s_[:1:-2, 2:4], np.array([7.9, 8], ">f8")),
        ((np.int64(1), 1), True),
    ]:
        array[key] = model[key] = values
    np.testing.assert_array_equal(array, model, strict=True)
    assert array[1, 1] == 1 and isinstance(array[1, 1], np.int32)
    assert (len(array), array.nbytes, array.fill_value, array.shards) == (5, 140, -1, None)
    assert list(array.blocks((4, 7))) == [np.s_[0:4, 0:7], np.s_[4:5, 0:7]]


def test_what_cannot_select_or_be_filled_is_refused(array):
    for key in (5, (0, 0, 0), [0, 5], (..., ...), 1.0):
        pytest.raises(IndexError, array.__getitem__, key)
    pytest.raises(ValueError, array.read, out=np.zeros((7, 5), "i4"))
    pytest.raises(TypeError, array.read, out=np.zeros((5, 7), ">i4"))
    pytest.raises(ValueError, array.write, np.zeros((5, 7)))
    array.close()
    pytest.raises(ValueError, array.read)


def test_a_pickled_array_opens_again_from_any_folder(array):
    array[...] = 4
    pickled = pickle.dumps(array)
    os.chdir("..")
    assert pickle.loads(pickled)[4, 6] == 4


@pytest.mark.parametrize(
    "values", [[1, 2**31], np.array([1, np.nan]), np.array([1, 2**40]), [1, -1e10]]
)
def test_a_value_that_does_not_fit_is_not_stored(array, values):
    pytest.raises(ValueError, array.__setitem__, np.s_[0, :2], values).match(r"element \(1,\)")
    assert (array[...] == -1).all()


def test_a_read_that_does_not_fit_fails_unless_it_saturates(array):
    array[...] = 7
    array[3, 2] = 300
    for out in (np.zeros((5, 7), "u1"), OnDevice(np.zeros((5, 7), "u1"))):
        pytest.raises(ValueError, array.read, out=out).match(r"element \(3, 2\)")
    assert array.read(np.s_[3, 1:3], dtype="u1", saturate=True).tolist() == [7, 255]
    pytest.raises(ValueError, np.asarray, array, "u1").match("300")
    pytest.raises(ValueError, kvikio.create_array, "b.zarr", shape=(1,), dtype="u1", fill_value=-1)


@pytest.mark.parametrize("file, name", [("a b.zarr", ""), ("a b.h5", "x")])
def test_a_file_url_an_integer_shape_and_a_codec_in_capitals_are_understood(file, name):
    url = pathlib.Path(file).absolute().as_uri()
    options = {"shape": 5, "chunks": np.int64(2), "dtype": "u1", "compression": "GZip"}
    options["dimension_names"] = "lat"
    with kvikio.create_array(url, name, **options) as array:
        array[...] = 7
    array = pickle.loads(pickle.dumps(kvikio.open_array(url, name)))
    assert array.dimension_names == ("lat",)
    assert (array.chunks, array[...].tolist(), os.listdir()) == ((2,), [7] * 5, [file])
    with kvikio.open_series(url + ".series", "w") as series:
        series.add_field("u", 3, "f4", compression="ZSTD")
        series.put("u", np.ones(3, "f4"))
        series.end_step(0)
    assert kvikio.open_array(file + ".series", "u").shape == (1, 3)


def test_a_home_folder_is_understood(monkeypatch):
    monkeypatch.setenv("HOME", os.path.abspath("home"))
    os.mkdir("home")
    kvikio.create_array("~/x.zarr", shape=(1,), dtype="u1")
    assert (os.listdir(), os.listdir("home")) == (["home"], ["x.zarr"])
