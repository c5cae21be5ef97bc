"""Lazy arrays for xarray, which read a selection into host or device memory on demand."""

import importlib
from typing import Any

import numpy as np
import xarray
from xarray.backends import BackendArray
from xarray.core import indexing

from kvikio.array import Array, open_array


def _numpy_key(key: indexing.ExplicitIndexer, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """Returns the key for which NumPy's rules select what xarray's do for `key`."""
    arrays = [index for index in key.tuple if isinstance(index, np.ndarray)]
    if not arrays:
        return key.tuple
    # In xarray, each slice has an axis of its own, as each array has in an outer key.
    is_outer = isinstance(key, indexing.OuterIndexer)
    own_kinds = slice | np.ndarray if is_outer else slice
    after = sum(isinstance(index, own_kinds) for index in key.tuple)
    own_axes, converted = after, []
    for index, length in zip(key.tuple, shape, strict=True):
        if isinstance(index, own_kinds):
            after -= 1
            indices = np.arange(*index.indices(length)) if isinstance(index, slice) else index
            index = np.reshape(indices, (-1,) + (1,) * after)
        elif isinstance(index, np.ndarray):
            index = index.reshape(index.shape + (1,) * own_axes)
        converted.append(index)
    return tuple(converted)


class Reopening:
    """An array that is opened again when it is used after `close`, as xarray's own files are."""

    def __init__(self, array: Array) -> None:
        self._array: Array | None = array
        self._arguments, self._type = array._open_arguments, (array.shape, array.dtype)

    def get(self) -> Array:
        if (array := self._array) is None:
            array = open_array(*self._arguments)
            if (array.shape, array.dtype) != self._type:
                raise OSError(
                    f"{self._arguments[1]} in {self._arguments[0]} has changed since it was opened"
                )
            self._array = array
        return array

    def close(self) -> None:
        """Closes the array, which frees an HDF5 file's lock, once no read uses it."""
        self._array = None


class LazyStoredArray(BackendArray):
    """A lazy array that this library reads and decodes, into NumPy or with `gpu` into CuPy."""

    def __init__(
        self, array: Reopening, dtype: Any, *, unpack: bool = False, gpu: bool = False
    ) -> None:
        self.stored, self.shape, self.dtype = array, array.get().shape, np.dtype(dtype)
        self.unpack, self.gpu = unpack, gpu

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return self.stored.get().read(
            _numpy_key(key, self.shape), dtype=self.dtype, unpack=self.unpack, gpu=self.gpu
        )


class LazyUploadedArray(BackendArray):
    """A lazy array that xarray decodes on the host, and that CuPy then copies to the device."""

    def __init__(self, variable: xarray.Variable) -> None:
        self.variable, self.shape, self.dtype = variable, variable.shape, variable.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: tuple[Any, ...]) -> Any:
        return importlib.import_module("cupy").asarray(self.variable[key].values)


class _DaskSource:
    """Wraps a lazy variable as the array from which dask takes its chunks."""

    def __init__(self, variable: xarray.Variable) -> None:
        self.variable, self.shape, self.dtype, self.ndim = (
            variable,
            variable.shape,
            variable.dtype,
            variable.ndim,
        )

    def __getitem__(self, key: Any) -> Any:
        return self.variable[key].data


class DeviceVariable(xarray.Variable):
    """A variable whose dask chunks are declared as CuPy arrays.

    xarray would tell dask that any lazy array gives NumPy chunks.
    """

    __slots__ = ()

    def chunk(self, *arguments: Any, **options: Any) -> Any:
        chunked = super().chunk(*arguments, **options)
        if not isinstance(self._data, indexing.ExplicitlyIndexed) or not hasattr(
            chunked.data, "dask"
        ):
            return chunked
        meta = importlib.import_module("cupy").empty((0,) * self.ndim, self.dtype)
        source, name = (
            _DaskSource(xarray.Variable(self.dims, self._data)),
            f"{chunked.data.name}-cupy",
        )
        data = importlib.import_module("dask.array").from_array(
            source, chunked.chunks, name=name, asarray=False, fancy=False, meta=meta
        )
        return chunked.copy(deep=False, data=data)
