"""Kills a writer of HDF5 before each of its writes in turn. What was synced must be there afterwards.

It runs with the double's library of faults preloaded.
"""

import ctypes as c
import itertools
import os
import shutil

import h5py
import numpy as np

import kvikio

KILL = -2
# Every second step exists already, so new chunks go both between others and behind them.
SYNCED = np.s_[::2]
STEPS = np.random.default_rng(0).integers(1, 1 << 20, (4, 9, 8), dtype="i4")


def write_steps():
    with kvikio.open_array("run.h5", "u", "r+") as array:
        for step in (1, 3):
            array[step] = STEPS[step]


def add_datasets():
    kvikio.create_array("run.h5", "g/new", shape=(5,), dtype="i4", fill_value=1)
    kvikio.create_array("run.h5", "other", shape=(5,), dtype="i4", fill_value=1, replace=True)


def is_killed(job, writes):
    if (child := os.fork()) == 0:
        c.CDLL(None).fault_set(b"pwrite", c.c_long(writes), c.c_long(1), c.c_long(1), KILL)
        job()
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -9)
    return status != 0


def check(read, where):
    steps = read("u")
    assert (steps[SYNCED] == STEPS[SYNCED]).all() and ((steps == STEPS) | (steps == 0)).all(), where
    assert read("other").tolist() in ([7], [1] * 5), where


def with_kvikio(name):
    with kvikio.open_array("run.h5", name) as array:
        return array[...]


def with_h5py(name):
    with h5py.File("run.h5") as file:
        return file[name][...]


def sweep(job, libver, **layout):
    with h5py.File("base.h5", "w", libver=libver) as file:
        file.create_dataset("u", STEPS.shape, "i4", **layout)[SYNCED] = STEPS[SYNCED]
        file["other"] = [7]
    for writes in itertools.count():
        where = (job.__name__, libver, layout, writes)
        shutil.copy("base.h5", "run.h5")
        was_killed = is_killed(job, writes)
        check(with_kvikio, where)
        # libhdf5 knows no journal, and drops it when it opens the file for writing.
        if job is write_steps:
            check(with_h5py, where)
            if writes % 2:
                h5py.File("run.h5", "r+").close()
        write_steps()
        check(with_h5py, where)
        assert (with_h5py("u") == STEPS).all() and (with_kvikio("u") == STEPS).all(), where
        with h5py.File("run.h5") as file:
            assert file["u"].id.get_num_chunks() == len(list(file["u"].iter_chunks())), where
        if not was_killed:
            assert writes > 3, where
            return


for libver, maxshape in [
    ("earliest", None),
    ("v110", None),
    ("v110", (None, 9, 8)),
    ("v110", (None, None, 8)),
]:
    # Chunks that are replaced, and so many new ones that nodes of the index split.
    sweep(write_steps, libver, chunks=(4, 5, 4), maxshape=maxshape, compression="gzip")
    sweep(write_steps, libver, chunks=(1, 1, 2), maxshape=maxshape, compression="gzip")
for libver in ("earliest", "v110"):
    sweep(add_datasets, libver, chunks=(4, 5, 4))
