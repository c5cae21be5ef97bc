"""`xarray.open_dataset(store, engine="kvikio")`.

xarray's own Zarr backend reads the metadata, so both engines agree on it. The elements come from
this library, which also unpacks them in their destination's memory.
"""

import contextlib
import ctypes as c
import importlib.util
import os
from typing import Any

import numpy as np
import xarray
from xarray.backends import BackendEntrypoint, StoreBackendEntrypoint, ZarrStore
from xarray.core import indexing

from kvikio import raw
from kvikio._lazy import DeviceVariable, LazyStoredArray, LazyUploadedArray
from kvikio.array import Array, open_array
from kvikio.errors import DamagedError, UnavailableError

_PACKING = {"scale_factor", "add_offset", "_FillValue", "missing_value"}


def _has_gpu() -> bool:
    count = c.c_int32()
    return bool(
        importlib.util.find_spec("cupy")
        and raw.kvikio_device_count(count) == raw.KVIKIO_OK
        and count.value
    )


def _path_of(store: Any) -> str:
    """Returns the path or URL of a store, which may also be zarr-python's LocalStore."""
    path = store if isinstance(store, str | os.PathLike) else getattr(store, "root", None)
    if path is None:
        raise TypeError(
            f"the engine kvikio takes a path, a URL or a LocalStore, and not a {type(store).__name__}"
        )
    return os.path.expanduser(os.fspath(path).removeprefix("file://"))


class _ZarrGroupStore(xarray.backends.AbstractDataStore):
    """A Zarr group whose arrays are read by this library, where it supports them."""

    def __init__(self, metadata: Any, path: str | None, group: str) -> None:
        self.metadata, self.path, self.group = metadata, path, group
        self.arrays: dict[Any, Array] = {}

    def get_attrs(self) -> Any:
        return self.metadata.get_attrs()

    def get_encoding(self) -> Any:
        return self.metadata.get_encoding()

    def get_variables(self) -> dict[str, xarray.Variable]:
        variables = dict(self.metadata.get_variables())
        if self.path is None:
            return variables
        for name, variable in variables.items():
            try:
                array = self.arrays[name] = open_array(self.path, f"{self.group}/{name}")
            except (UnavailableError, DamagedError, FileNotFoundError):
                # zarr-python takes over: it reads text and unusual JSON, and reports the rest.
                continue
            if (array.shape, array.dtype.name) != (variable.shape, variable.dtype.name):
                raise ValueError(
                    f"the consolidated metadata of {name} is out of date: pass consolidated=False"
                )
            variable.data = indexing.LazilyIndexedArray(LazyStoredArray(array, array.dtype))
        return variables

    def close(self) -> None:
        self.metadata.close()


def _with_lazy_data(decoded: xarray.Variable, array: Array | None, gpu: bool) -> xarray.Variable:
    """Returns the variable with lazy data in the chosen memory.

    The library reads and decodes the values if it can, and otherwise xarray does.
    """
    if decoded.dtype.kind not in "biufc":
        return decoded
    unpack = not _PACKING.isdisjoint(decoded.encoding)
    data: Any
    if array is not None and _library_can_decode(decoded, array, unpack):
        data = LazyStoredArray(array, decoded.dtype.newbyteorder("="), unpack=unpack, gpu=gpu)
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
    is_unsupported = (
        has_other_mask
        or "_Unsigned" in array.attrs
        or not isinstance(array.attrs.get("missing_value", 0), int | float)
    )
    is_current = all(
        array.attrs.get(name) == decoded.encoding.get(name)
        for name in ("scale_factor", "add_offset", "missing_value")
    ) and _has_same_mask(array, decoded.encoding.get("_FillValue"))
    return (
        decoded.dtype.kind == "f"
        and decoded.dtype.itemsize >= 4
        and array.dtype.itemsize < 8 + (array.dtype.kind == "f")
        and is_current
        and not is_unsupported
    )


class KvikioBackendEntrypoint(BackendEntrypoint):
    """The xarray engine named "kvikio"."""

    description = "Open Zarr stores straight into GPU or host memory"

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        mask_and_scale: Any = True,
        decode_times: Any = True,
        concat_characters: Any = True,
        decode_coords: Any = True,
        drop_variables: Any = None,
        use_cftime: Any = None,
        decode_timedelta: Any = None,
        group: str | None = None,
        consolidated: bool | None = None,
        zarr_format: int | None = None,
        storage_options: Any = None,
        gpu: bool | None = None,
    ) -> xarray.Dataset:
        """Opens a Zarr store lazily.

        Data variables are CuPy arrays if `gpu` is true. The default is true where there are CuPy
        and a GPU.
        """
        path, gpu = _path_of(filename_or_obj), _has_gpu() if gpu is None else gpu
        metadata = ZarrStore.open_group(
            path,
            mode="r",
            group=group,
            consolidated=consolidated,
            zarr_format=zarr_format,
            storage_options=storage_options,
        )
        # Storage options are for fsspec, and may name a server that the library would not ask.
        source = _ZarrGroupStore(metadata, None if storage_options else path, group or "")
        dataset = StoreBackendEntrypoint().open_dataset(
            source,
            mask_and_scale=mask_and_scale,
            decode_times=decode_times,
            concat_characters=concat_characters,
            decode_coords=decode_coords,
            drop_variables=drop_variables,
            use_cftime=use_cftime,
            decode_timedelta=decode_timedelta,
        )
        placed = {
            name: _with_lazy_data(dataset.variables[name], source.arrays.get(name), gpu)
            for name in dataset.data_vars
        }
        result = xarray.Dataset(placed, dataset.coords, dataset.attrs)
        result.encoding = dataset.encoding
        result.set_close(source.close)
        return result
