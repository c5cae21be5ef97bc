"""`xarray.open_dataset(store, engine="kvikio")`.

xarray's own backend for the format reads the metadata, so both engines agree on it. The elements
come from this library, which also unpacks them in their destination's memory.
"""

import contextlib
import ctypes as c
import functools
import importlib.util
import os
import posixpath
import re
import urllib.parse
from typing import Any

import numpy as np
import xarray
from xarray.backends import BackendEntrypoint, StoreBackendEntrypoint
from xarray.core import indexing

from kvikio import raw
from kvikio._lazy import DeviceVariable, LazyStoredArray, LazyUploadedArray, Reopening
from kvikio._xarray_stores import SERIES_GENERATION, metadata_stores
from kvikio.array import Array, open_array
from kvikio.errors import DamagedError, UnavailableError
from kvikio.group import Group, open_group

_DECODERS = (
    "drop_variables",
    "mask_and_scale",
    "decode_times",
    "concat_characters",
    "decode_coords",
    "use_cftime",
    "decode_timedelta",
)
_PACKING = {"scale_factor", "add_offset", "_FillValue", "missing_value"}


def _has_gpu() -> bool:
    count = c.c_int32()
    return bool(
        importlib.util.find_spec("cupy")
        and raw.kvikio_device_count(count) == raw.KVIKIO_OK
        and count.value
    )


def _path_of(store: Any) -> str:
    """Returns the path or URL of a store, which may also be zarr-python's LocalStore or ZipStore."""
    attribute = "path" if type(store).__name__ == "ZipStore" else "root"
    path = store if isinstance(store, str | os.PathLike) else getattr(store, attribute, None)
    if path is None:
        raise TypeError(
            f"the engine kvikio takes a path, a URL, a LocalStore or a ZipStore, and not a {type(store).__name__}"
        )
    # The other engines, which read the metadata, would not decode a file URL.
    text = os.fspath(path)
    if found := re.fullmatch(r"file:(?://localhost(?=/)|//|(?=/))(.*)", text, re.IGNORECASE):
        text = urllib.parse.unquote(found[1])
    return text if "://" in text else os.path.abspath(os.path.expanduser(text))


class _GroupStore(xarray.backends.AbstractDataStore):
    """A group whose arrays of numbers are read by this library, where it supports them."""

    def __init__(self, metadata: Any, path: str | None, group: str, dropped: set[str]) -> None:
        self.metadata, self.path, self.group, self._dropped = metadata, path, group, dropped
        self.arrays: dict[Any, Reopening] = {}
        self._is_zarr = isinstance(metadata, xarray.backends.ZarrStore)

    def get_attrs(self) -> Any:
        return self.metadata.get_attrs()

    def get_encoding(self) -> Any:
        return self.metadata.get_encoding()

    @functools.cached_property
    def _listed(self) -> Group:
        return open_group(str(self.path), self.group)

    def _open(self, name: str) -> Array:
        # Listing a Zarr folder would read the metadata of every member once more.
        if self._is_zarr and not str(self.path).endswith(".zip"):
            return open_array(str(self.path), f"{self.group}/{name}")
        # In a file that the library shows as plain HDF5, the name itself may be a dimension's.
        hidden = f"_nc4_non_coord_{name}"
        return self._listed._open_array(hidden if hidden in self._listed else name)

    def get_variables(self) -> dict[str, xarray.Variable]:
        variables = dict(self.metadata.get_variables())
        for name, variable in variables.items() if self.path is not None else ():
            if variable.dtype.kind not in "biufc" or name in self._dropped:
                continue
            try:
                array = self._open(name)
            except (UnavailableError, DamagedError, FileNotFoundError):
                # The usual reader takes over: it reads what it can, and reports the rest.
                continue
            # A series changes its consolidated metadata first, and then each array's own.
            generation = variable.attrs.get(SERIES_GENERATION)
            if (
                generation is not None
                and self._is_zarr
                and (array.shape, array.attrs.get(SERIES_GENERATION))
                != (variable.shape, generation)
            ):
                array.close()
            elif (array.shape, array._number_name) == (variable.shape, variable.dtype.name):
                self.arrays[name] = Reopening(array)
                dtype = variable.dtype if variable.dtype.isnative else array.dtype
                # Assigning to `data` would load a variable that is already an index.
                lazy = indexing.LazilyIndexedArray(LazyStoredArray(self.arrays[name], dtype))
                variables[name] = xarray.Variable(
                    variable.dims, lazy, variable.attrs, variable.encoding
                )
            elif self._is_zarr:
                raise ValueError(
                    f"the consolidated metadata of {name} is out of date: pass consolidated=False"
                )
        return variables

    def close(self) -> None:
        for array in self.arrays.values():
            array.close()
        self.metadata.close()


def _with_lazy_data(
    decoded: xarray.Variable, array: Reopening | None, gpu: bool
) -> xarray.Variable:
    """Returns the variable with lazy data in the chosen memory.

    The library reads and decodes the values if it can, and otherwise xarray does.
    """
    if decoded.dtype.kind not in "biufc":
        return decoded
    unpack = not _PACKING.isdisjoint(decoded.encoding)
    data: Any
    if array is not None and _library_can_decode(decoded, array.get(), unpack):
        data = LazyStoredArray(
            array,
            decoded.dtype if decoded.dtype.isnative else decoded.dtype.newbyteorder(),
            unpack=unpack,
            gpu=gpu,
        )
    elif gpu:
        data = LazyUploadedArray(decoded)
    else:
        return decoded
    kind = DeviceVariable if gpu else xarray.Variable
    return kind(decoded.dims, indexing.LazilyIndexedArray(data), decoded.attrs, decoded.encoding)


def _has_same_mask(array: Array, xarray_fill: Any) -> bool:
    stored_fill = array.fill_value if array.format == "zarr2" else array.attrs.get("_FillValue")
    if stored_fill is None or xarray_fill is None:
        return xarray_fill is None and "_FillValue" not in array.attrs
    with contextlib.suppress(TypeError):
        return bool(np.array_equal(stored_fill, xarray_fill, equal_nan=True))
    return False


def _library_can_decode(decoded: xarray.Variable, array: Array, unpack: bool) -> bool:
    """Returns whether the library would give the same values as xarray's own decoding."""
    if not unpack:
        return bool(decoded.dtype.name == array.dtype.name)
    # The library takes the packing from the array's own metadata, and supports only some kinds.
    has_other_mask = array.format == "zarr2" and (
        "_FillValue" in array.attrs or "_ARRAY_DIMENSIONS" not in array.attrs
    )
    numbers = [array.attrs.get(name, 0) for name in _PACKING]
    if (
        has_other_mask
        or "_Unsigned" in array.attrs
        or not all(isinstance(it, int | float) for it in numbers)
    ):
        return False
    # The library rounds a missing value to the stored type, and xarray may not.
    marks = np.array([array.attrs.get(name, 0) for name in ("_FillValue", "missing_value")], "f8")
    with np.errstate(all="ignore"):
        if array.dtype.kind == "f" and not np.array_equal(marks.astype(array.dtype), marks, True):
            return False
    is_current = all(
        np.array_equal(array.attrs.get(name, []), decoded.encoding.get(name, []))
        for name in ("scale_factor", "add_offset", "missing_value")
    ) and _has_same_mask(array, decoded.encoding.get("_FillValue"))
    return (
        decoded.dtype.kind == "f"
        and decoded.dtype.itemsize >= 4
        and array.dtype.itemsize < 8 + (array.dtype.kind == "f")
        # xarray rounds such numbers to single precision before it unpacks them.
        and (decoded.dtype.itemsize == 8 or array.dtype.itemsize <= 2 or array.dtype == "f4")
        and is_current
    )


def _decoded(source: _GroupStore, gpu: bool, decoders: dict[str, Any]) -> xarray.Dataset:
    dataset = StoreBackendEntrypoint().open_dataset(source, **decoders)
    placed = {
        name: _with_lazy_data(dataset.variables[name], source.arrays.get(name), gpu)
        for name in dataset.data_vars
    }
    dataset.update(placed)
    dataset.set_close(source.close)
    return dataset


def _open_groups(
    store: Any,
    is_recursive: bool,
    *,
    group: str | None = None,
    gpu: bool | None = None,
    mode: str = "r",
    **options: Any,
) -> dict[str, xarray.Dataset]:
    """Opens a group, and with `is_recursive` those below it. The keys are as xarray's engines give."""
    path, gpu, top = _path_of(store), _has_gpu() if gpu is None else gpu, (group or "").strip("/")
    if mode != "r":
        raise ValueError("the engine kvikio only reads")
    decoders = {name: options.pop(name) for name in _DECODERS if name in options}
    options = {name: value for name, value in options.items() if value is not None}
    dropped = decoders.get("drop_variables")
    dropped = {dropped} if isinstance(dropped, str) else set(() if dropped is None else dropped)
    decoders["drop_variables"] = dropped
    datasets = {}
    with contextlib.ExitStack() as on_failure:
        for name, metadata in metadata_stores(path, top, is_recursive, options):
            # Storage options are for fsspec, and may name a server that the library would not ask.
            source = _GroupStore(
                metadata, None if options.get("storage_options") else path, name, dropped
            )
            on_failure.callback(source.close)
            key = posixpath.relpath(f"/{name}", f"/{top}") if group else f"/{name}"
            datasets[key] = _decoded(source, gpu, decoders)
        on_failure.pop_all()
    return datasets


class KvikioBackendEntrypoint(BackendEntrypoint):
    """The xarray engine named "kvikio".

    Data variables are CuPy arrays if the option `gpu` is true. The default is true where there are
    CuPy and a GPU. The other options are those of xarray's own engine for the format.
    """

    description = "Open Zarr, NetCDF and HDF5 straight into GPU or host memory"
    supports_groups = True
    # xarray turns these off for `decode_cf=False`.
    open_dataset_parameters = ("filename_or_obj", *_DECODERS)

    def open_dataset(self, filename_or_obj: Any, **options: Any) -> xarray.Dataset:
        """Opens one group lazily."""
        return next(iter(_open_groups(filename_or_obj, False, **options).values()))

    def open_groups_as_dict(
        self, filename_or_obj: Any, **options: Any
    ) -> dict[str, xarray.Dataset]:
        """Opens a group and all below it lazily, each under its path."""
        return _open_groups(filename_or_obj, True, **options)

    def open_datatree(self, filename_or_obj: Any, **options: Any) -> xarray.DataTree:
        """Opens a group and all below it lazily, as a tree."""
        datasets = self.open_groups_as_dict(filename_or_obj, **options)
        with contextlib.ExitStack() as on_failure:
            for dataset in datasets.values():
                on_failure.callback(dataset.close)
            tree = xarray.DataTree.from_dict(datasets)
            on_failure.pop_all()
        for path, dataset in datasets.items():
            tree[path].set_close(dataset.close)
        return tree
