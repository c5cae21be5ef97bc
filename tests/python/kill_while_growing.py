"""Kills a writer before each change to the disk, as it adds steps to a series or resizes an array.

Other tools must then see the old state or the new, and the next writer must go on from there. It
runs with the double's library of faults preloaded.
"""

import contextlib
import ctypes as c
import functools
import itertools
import os
import shutil
import warnings

import h5py
import numpy as np
import xarray
import zarr

import kvikio

KILL, FILL = -2, 9
warnings.simplefilter("error", UserWarning)


def kills(prepare, job):
    """Yields after each killed run of the job, which starts from what `prepare` has made."""
    count = 0
    for function in (b"pwrite", b"fsync", b"rename"):
        for calls in itertools.count():
            shutil.rmtree("run", ignore_errors=True)
            os.mkdir("run")
            prepare()
            if (child := os.fork()) == 0:
                c.CDLL(None).fault_set(function, *map(c.c_long, (calls, 1, 1)), KILL)
                job()
                os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert status in (0, -9)
            if status == 0:
                break
            count += 1
            yield function, calls
    assert count > 3


def add_steps(path, keep_last, times, mode="a", rewound=None):
    with kvikio.open_series(path, mode, keep_last=keep_last) as series:
        for name in "uv":
            series.add_field(name, (3,), float)
        if rewound is not None:
            series.rewind(rewound)
        for time in times:
            for name in "uv":
                series.put(name, np.full(3, float(time)))
            series.end_step(time)
            series.sync()


def times_in(path, engine):
    with xarray.open_dataset(path, engine=engine) as found:
        assert all((field == found.time).all() for field in found.values())
        return found.time.values.tolist()


def sweep_series(path, keep_last, job, states):
    add = functools.partial(add_steps, path, keep_last)
    for where in kills(lambda: add([1, 2]), lambda: add(**job)):
        # Only this library knows HDF5's journal.
        if path.endswith(".nc"):
            add([])
        seen = [times_in(path, engine) for engine in (None, "kvikio")]
        assert seen[0] == seen[-1] and seen[0] in states, (path, job, where, seen)
        add([7])
        expected = [*seen[0], 7][-(keep_last or 9) :]
        assert times_in(path, None) == expected, (path, job, where)


def sweep_array(path):
    def prepare():
        options = {"chunks": (4,), "fill_value": FILL, "compression": "gzip"}
        with kvikio.create_array(path, "a", shape=(0,), dtype="i4", **options) as array:
            array.append([1] * 6)

    def change():
        with kvikio.open_array(path, "a", "r+") as array:
            array.append([2] * 7)
            array.resize(3)

    for where in kills(prepare, change):
        with kvikio.open_array(path, "a", "r+") as array:
            old = array[...].tolist()
            # HDF5 shrinks to whole chunks first.
            assert old in ([1] * 6, [1] * 6 + [2] * 7, [1] * 4, [1] * 3), (path, where, old)
            array.resize(20)
        with h5py.File(path) if path.endswith(".h5") else contextlib.nullcontext() as file:
            found = (file or zarr.open_group(path))["a"][...].tolist()
        assert found == old + [FILL] * (20 - len(old)), (path, where, found)


for path, keep_last in [("run/a.zarr", None), ("run/a.nc", None)]:
    sweep_series(path, keep_last, {"times": [3]}, [[1, 2], [1, 2, 3]])
    sweep_series(path, keep_last, {"times": [3], "rewound": 1}, [[1, 2], [1], [1, 3]])
sweep_series("run/a.zarr", None, {"times": [3], "mode": "w"}, [[1, 2], [], [3]])
sweep_series("run/a.zarr", 2, {"times": [3, 4]}, [[1, 2], [2, 3], [3, 4]])
for path in ("run/a.zarr", "run/a.h5"):
    sweep_array(path)
