"""`xarray.open_dataset(store, engine="kvikio")`.

xarray's own Zarr backend reads the metadata, so both engines agree on it. The elements come from
this library, which also unpacks them where they are going.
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
from kvikio._lazy import DeviceVariable, Stored, Uploaded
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
    """Of a path, a URL, or a local store of zarr-python's."""
    path = store if isinstance(store, str | os.PathLike) else getattr(store, "root", None)
    if path is None:
        raise TypeError(
            f"the engine kvikio takes a path, a URL or a LocalStore, and not a {type(store).__name__}"
        )
    return os.path.expanduser(os.fspath(path).removeprefix("file://"))


class _Source(xarray.backends.AbstractDataStore):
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
                # zarr-python reads text and odder JSON, and reports what it cannot read.
                continue
            if (array.shape, array.dtype.name) != (variable.shape, variable.dtype.name):
                raise ValueError(
                    f"the consolidated metadata of {name} is out of date: pass consolidated=False"
                )
            variable.data = indexing.LazilyIndexedArray(Stored(array, array.dtype))
        return variables

    def close(self) -> None:
        self.metadata.close()


def _placed(decoded: xarray.Variable, array: Array | None, gpu: bool) -> xarray.Variable:
    """A data variable that has the same values, from the library alone if it can decode them."""
    if decoded.dtype.kind not in "biufc":
        return decoded
    unpack = not _PACKING.isdisjoint(decoded.encoding)
    data: Any
    if array is not None and _is_plain(decoded, array, unpack):
        data = Stored(array, decoded.dtype.newbyteorder("="), unpack=unpack, gpu=gpu)
    elif gpu:
        data = Uploaded(decoded)
    else:
        return decoded
    kind = DeviceVariable if gpu else xarray.Variable
    return kind(decoded.dims, indexing.LazilyIndexedArray(data), decoded.attrs, decoded.encoding)


def _has_same_mask(array: Array, theirs: Any) -> bool:
    ours = array.fill_value if array.format == "zarr2" else array.attrs.get("_FillValue")
    if ours is None or theirs is None:
        return theirs is None and "_FillValue" not in array.attrs
    with contextlib.suppress(TypeError):
        return bool(np.array_equal(ours, theirs, equal_nan=True))
    return False


def _is_plain(decoded: xarray.Variable, array: Array, unpack: bool) -> bool:
    if not unpack:
        return bool(decoded.dtype.name == array.dtype.name)
    # The library takes these from the array's own metadata, and has limits.
    has_other_mask = array.format == "zarr2" and (
        "_FillValue" in array.attrs or "_ARRAY_DIMENSIONS" not in array.attrs
    )
    is_rare = (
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
        and not is_rare
    )


class KvikioBackendEntrypoint(BackendEntrypoint):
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
        """Data variables are CuPy arrays if `gpu`, whose default is whether CuPy and a GPU are there."""
        path, gpu = _path_of(filename_or_obj), _has_gpu() if gpu is None else gpu
        metadata = ZarrStore.open_group(
            path,
            mode="r",
            group=group,
            consolidated=consolidated,
            zarr_format=zarr_format,
            storage_options=storage_options,
        )
        # Those are fsspec's, and may name another server than the library would ask.
        source = _Source(metadata, None if storage_options else path, group or "")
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
            name: _placed(dataset.variables[name], source.arrays.get(name), gpu)
            for name in dataset.data_vars
        }
        result = xarray.Dataset(placed, dataset.coords, dataset.attrs)
        result.encoding = dataset.encoding
        result.set_close(source.close)
        return result
