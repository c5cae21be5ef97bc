"""One wrong byte in an HDF5 file gives numbers or an error, and never a crash or a hang."""

import collections
import contextlib
import os
import pathlib
import resource
import signal

import h5py
import netCDF4
import numpy as np

import kvikio


def write_hdf5(path, libver):
    numbers = np.arange(60, dtype="i2").reshape(6, 10)
    with h5py.File(path, "w", libver=libver) as file:
        file["plain"], file["g/x"], file["link"] = numbers, np.arange(10.0), h5py.SoftLink("/g/x")
        file["g/x"].make_scale()
        file["plain"].dims[1].attach_scale(file["g/x"])
        file["plain"].attrs.update(units="m", names=["a", "b"], range=[1.5, 2], flag=True)
        for name, options in {
            "gzip": {"compression": "gzip", "shuffle": True, "maxshape": (None, 10)},
            "checked": {"fletcher32": True, "maxshape": (None, None), "fillvalue": 3},
            "scaled": {"scaleoffset": 0},
        }.items():
            file.create_dataset(name, data=numbers, chunks=(4, 4), **options)
        layout = h5py.VirtualLayout((12, 10), "i2")
        for number, name in enumerate(["plain", "gzip"]):
            layout[number::2] = h5py.VirtualSource(".", name, (6, 10))
        file.create_virtual_dataset("virtual", layout)


def write_netcdf(path):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("time", None)
        file.createDimension("x", 4)
        for number in range(9):
            file.createVariable(f"v{number}", "f4", ("time", "x"), zlib=number % 2)[
                : number + 1
            ] = 1
        file["v0"].setncatts({f"a{number}": "text" for number in range(12)})


def read_all(path, name="", depth=0):
    group = kvikio.open_group(path, name)
    for member in group.arrays:
        with contextlib.suppress(kvikio.KvikioError), group[member] as array:
            array.read(tuple(slice(50) for _ in array.shape[:3]) + (slice(1),) * (array.ndim - 3))
    for member in group.groups if depth < 3 else ():
        read_all(path, f"{name}/{member}", depth + 1)


def outcome_of(path):
    if (child := os.fork()) == 0:
        used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (8 << 30),) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        status = 2
        try:
            read_all(path)
            status = 0
        except kvikio.KvikioError:
            status = 1
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return {0: "read", 1: "refused"}.get(status, f"status {status}")


def test_one_wrong_byte_never_crashes(request, capfd):
    write_hdf5("old.h5", "earliest")
    write_hdf5("new.h5", "v110")
    write_netcdf("a.nc")
    # Only the older structures have no checksums, so they get half of the changes.
    files = [pathlib.Path(name).read_bytes() for name in ["old.h5", "new.h5", "old.h5", "a.nc"]]
    random, outcomes = np.random.default_rng(0), collections.defaultdict(list)
    for number in range(request.config.getoption("mutations")):
        data = bytearray(files[number % 4])
        # Most of a small file is unused zeros, so this takes a byte near one that is not.
        at = min(int(random.choice(np.flatnonzero(data)) + random.integers(4)), len(data) - 1)
        data[at] ^= int(random.choice([1, 2, 0x80, 0xFF, random.integers(1, 256)]))
        pathlib.Path("changed").write_bytes(data)
        outcomes[outcome_of("changed")].append((number, at))
    counts = {outcome: len(cases) for outcome, cases in outcomes.items()}
    assert counts.keys() == {"read", "refused"}, (
        counts,
        {key: cases[:5] for key, cases in outcomes.items()},
    )
    assert "panicked" not in capfd.readouterr().err
