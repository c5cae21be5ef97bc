"""Lazy arrays for xarray, which read a selection into host or device memory on demand."""

import importlib
import itertools
import math
from typing import Any

import numpy as np
import xarray
from xarray.backends import BackendArray
from xarray.core import indexing

from kvikio.array import Array

# Above this many requests, it is faster to read the gaps between the indices too.
_MAX_REQUESTS = 4096


def _runs_of(indices: Any) -> list[tuple[slice, slice]]:
    """Splits sorted indices into evenly spaced runs.

    Each run is a slice of the stored array and a slice of the result.
    """
    runs, first = [], 0
    while first < len(indices):
        end = min(first + 2, len(indices))
        step = max(int(indices[end - 1] - indices[first]), 1)
        end -= end - first == 2 and indices[first] == indices[first + 1]
        while end < len(indices) and indices[end] - indices[end - 1] == step:
            end += 1
        runs.append(
            (slice(int(indices[first]), int(indices[end - 1]) + 1, step), slice(first, end))
        )
        first = end
    return runs


class LazyStoredArray(BackendArray):
    """A lazy array that this library reads and decodes, into NumPy or with `gpu` into CuPy."""

    def __init__(
        self, array: Array, dtype: Any, *, unpack: bool = False, gpu: bool = False
    ) -> None:
        self.stored, self.shape, self.dtype = array, array.shape, np.dtype(dtype)
        self.unpack, self.gpu = unpack, gpu

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: tuple[Any, ...]) -> Any:
        library = importlib.import_module("cupy" if self.gpu else "numpy")
        runs = {
            axis: _runs_of(index) for axis, index in enumerate(key) if isinstance(index, np.ndarray)
        }
        if math.prod(map(len, runs.values())) > _MAX_REQUESTS:
            axis = max(runs, key=lambda axis: len(runs[axis]))
            indices, dropped = (
                key[axis],
                sum(isinstance(index, int | np.integer) for index in key[:axis]),
            )
            spanned = self._read(
                (*key[:axis], slice(indices[0], indices[-1] + 1), *key[axis + 1 :])
            )
            return spanned.take(library.asarray(indices - indices[0]), axis - dropped)

        kept = [axis for axis, index in enumerate(key) if not isinstance(index, int | np.integer)]
        shape = [
            len(key[axis] if axis in runs else range(self.shape[axis])[key[axis]]) for axis in kept
        ]
        out, futures = library.empty(shape, self.dtype), []
        for choice in itertools.product(
            *(runs.get(axis, [(index, slice(None))]) for axis, index in enumerate(key))
        ):
            part = out[(*(choice[axis][1] for axis in kept), ...)]
            futures.append(
                self.stored.pread(part, tuple(index for index, _ in choice), unpack=self.unpack)
            )
        for future in futures:
            future._wait_or_cancel()
        return out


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
