"""Opening a store or a file with xarray's own reader of its format, which gives the metadata."""

import importlib
import importlib.util
import io
import os
import pathlib
import posixpath
import zipfile
from collections.abc import Iterator
from typing import Any

from xarray import backends

from kvikio.cufile import CuFile
from kvikio.errors import KvikioError
from kvikio.group import open_group
from kvikio.remote_file import RemoteFile

_ZARR_FILES = {"zarr.json", ".zgroup", ".zarray"}
# The attribute that marks the arrays of a series.
SERIES_GENERATION = "kvikio_series_generation"


class _RemoteReader(io.RawIOBase):
    """A remote file for readers that take a Python file, with this library's credentials."""

    def __init__(self, url: str) -> None:
        self._url, self._file, self._position = url, RemoteFile.open(url), 0
        self._size = self._file.nbytes()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = max(min(memoryview(buffer).nbytes, self._size - self._position), 0)
        self._position += self._file.read(buffer, size, self._position) if size else 0
        return size


class _BufferedRemote(io.BufferedReader):
    """Fetches blocks of a remote file, and can be pickled, as dask needs."""

    def __init__(self, url: str) -> None:
        super().__init__(_RemoteReader(url), 256 << 10)
        self._url = url

    def __reduce_ex__(self, _: Any) -> Any:
        return _BufferedRemote, (self._url,)


def _first_bytes(path: str) -> bytes:
    """Returns a file's first bytes, or none for what may be a Zarr folder."""
    is_url = "://" in path
    if path.rstrip("/").endswith(".zarr") if is_url else not os.path.isfile(path):
        return b""
    start = bytearray(8)
    try:
        with CuFile(path) as file:
            file.read(start)
    except KvikioError:
        if not is_url or path.partition("?")[0].endswith((".nc", ".nc4", ".h5", ".zip")):
            raise
        return b""
    # A web server may answer for a folder with a page.
    return b"" if is_url and not start.startswith((b"\x89HDF", b"CDF", b"PK")) else bytes(start)


def _zip_store(path: str) -> Any:
    storage = importlib.import_module("zarr.storage")
    store = storage.ZipStore(path, mode="r")
    if "://" in path:
        store.path = _BufferedRemote(path)
    store._sync_open()
    with zipfile.ZipFile(store.path) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist()} - {"__MACOSX"}
    # As in the library, a store may be the only folder in its zip file.
    return store if tops & _ZARR_FILES or len(tops) != 1 else storage.StorePath(store, tops.pop())


def _netcdf_store(path: str, is_classic: bool, group: str, options: dict[str, Any]) -> Any:
    is_url, wants_h5netcdf = "://" in path, "phony_dims" in options
    if not is_url and not wants_h5netcdf and importlib.util.find_spec("netCDF4"):
        return backends.NetCDF4DataStore.open(path, group=group or None, **options)  # type: ignore[no-untyped-call]
    reader = "scipy" if is_classic else "h5netcdf"
    if not importlib.util.find_spec(reader):
        readers = reader if is_url or wants_h5netcdf else f"netCDF4 or {reader}"
        raise ImportError(
            f"xarray reads this file's metadata with {readers}, which is not installed"
        )
    source: Any = _BufferedRemote(path) if is_url else path
    if not is_classic:
        return backends.H5NetCDFStore.open(
            source, group=group or None, **{"phony_dims": "access"} | options
        )
    if group:
        raise ValueError("a NetCDF classic file has no groups")
    return backends.ScipyDataStore(source, **options)


def _netcdf_stores(
    path: str, is_classic: bool, group: str, is_recursive: bool, options: dict[str, Any]
) -> Iterator[tuple[str, Any]]:
    store = _netcdf_store(path, is_classic, group, options)
    yield group, store
    for name in list(store.ds.groups) if is_recursive and not is_classic else ():
        yield from _netcdf_stores(path, is_classic, posixpath.join(group, name), True, options)


def _is_series(path: str) -> bool:
    """Returns whether a local folder is a series, whose arrays agree only in its consolidated copy."""
    root = pathlib.Path(path, "zarr.json")
    return os.path.isfile(root) and SERIES_GENERATION.encode() in root.read_bytes()


def metadata_stores(
    path: str, group: str, is_recursive: bool, options: dict[str, Any]
) -> Iterator[tuple[str, Any]]:
    """Yields the name and xarray's store of a group, and with `is_recursive` of all below it.

    `options` are for xarray's reader of the format.
    """
    start = b"" if options.get("storage_options") else _first_bytes(path)
    if start and not start.startswith(b"PK"):
        if not start.startswith((b"\x89HDF", b"CDF")):
            # This names the cause for any file that has no groups, or no known format.
            listed = open_group(path)
            if listed.arrays and listed._open_array(listed.arrays[0]).format == "safetensors":
                raise ValueError("xarray needs dimensions, and safetensors has none")
        yield from _netcdf_stores(path, start.startswith(b"CDF"), group, is_recursive, options)
        return
    store = _zip_store(path) if start else path
    if not start and "://" in path and not options.get("storage_options"):
        store = importlib.import_module("kvikio._remote_store").RemoteStore(path)
    options = {"consolidated": True} | options if _is_series(path) else options
    if not is_recursive:
        yield group, backends.ZarrStore.open_group(store, group=group or None, **options)
        return
    for name, opened in backends.ZarrStore.open_store(store, group=f"/{group}", **options).items():
        yield name.strip("/"), opened
