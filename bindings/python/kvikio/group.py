"""Listing groups, and making groups and arrays."""

import ctypes as c
import dataclasses
import functools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from kvikio import raw
from kvikio._casts import cast
from kvikio._creation import c_names, choice, codec_fields, json_of, with_h5py_fallback
from kvikio._dtypes import type_fields
from kvikio._library import PathLike, c_list, c_text
from kvikio.array import Array, ShapeLike, absolute_path, as_shape, c_shape, find_hdf5_plugins
from kvikio.errors import check, produce

_FORMATS = {
    None: 0,
    "zarr": raw.KVIKIO_FORMAT_ZARR,
    "hdf5": raw.KVIKIO_FORMAT_HDF5,
    "netcdf4": raw.KVIKIO_FORMAT_NETCDF4,
    "npy": raw.KVIKIO_FORMAT_NPY,
    "safetensors": raw.KVIKIO_FORMAT_SAFETENSORS,
}


class _Listing:
    """A `kvikio_group`. A copy lists the group again when it is first used."""

    def __init__(self, path: str, name: str) -> None:
        self._arguments = (path, name)

    def __reduce__(self) -> Any:
        return _Listing, self._arguments

    def __del__(self, free: Callable[..., Any] = raw.kvikio_group_free) -> None:
        free(self.__dict__.get("pointer"))

    def load(self, path: PathLike, name: str) -> int:
        pointer: int = produce(c.c_void_p, raw.kvikio_group_list, c_text(path), c_text(name), None)
        self.pointer = pointer
        return pointer

    @functools.cached_property
    def pointer(self) -> int:
        return self.load(*self._arguments)


@dataclasses.dataclass(frozen=True)
class Group:
    """The members and attributes that a group had when it was opened.

    Indexing it with a member's name opens that member for reading. Iterating gives the names.
    """

    path: str = dataclasses.field(repr=False)
    name: str
    arrays: tuple[str, ...]
    groups: tuple[str, ...]
    attrs: dict[str, Any]
    _listing: _Listing = dataclasses.field(repr=False, compare=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays + self.groups)

    @functools.cached_property
    def _is_group(self) -> dict[str, bool]:
        return dict.fromkeys(self.arrays, False) | dict.fromkeys(self.groups, True)

    def __contains__(self, member: str) -> bool:
        return member in self._is_group

    def __getitem__(self, member: str) -> "Array | Group":
        if self._is_group[member]:
            return open_group(self.path, f"{self.name}/{member}")
        return self._open_array(member)

    def update_attributes(self, changes: Mapping[str, Any]) -> Self:
        """Sets some attributes, removes those that are None, and returns the group."""
        arguments = (c_text(self.path), c_text(self.name), json_of(changes), None)
        with_h5py_fallback(lambda: check(raw.kvikio_group_update_attributes(*arguments)))
        self.attrs.clear()
        self.attrs.update(open_group(self.path, self.name).attrs)
        return self

    def _open_array(self, member: str) -> Array:
        find_hdf5_plugins()
        pointer = produce(
            c.c_void_p, raw.kvikio_group_open_array, self._listing.pointer, c_text(member)
        )
        return Array(pointer, self.path, f"{self.name}/{member}", "r")


def open_group(path: PathLike, name: str = "") -> Group:
    """Lists a group of a store or a file, or the tensors of a model. The default is the root."""
    listing = _Listing(absolute_path(path), name)
    group = listing.load(path, name)
    arrays: list[str] = []
    groups: list[str] = []
    for index in range(produce(c.c_size_t, raw.kvikio_group_member_count, group)):
        member = c.c_char_p()
        kind = produce(c.c_int32, raw.kvikio_group_member, group, index, member)
        (groups if kind == raw.KVIKIO_MEMBER_GROUP else arrays).append(
            (member.value or b"").decode()
        )
    attrs = json.loads(produce(c.c_char_p, raw.kvikio_group_attributes, group))
    return Group(absolute_path(path), name, tuple(arrays), tuple(groups), attrs, listing)


def create_group(
    path: PathLike,
    name: str = "",
    *,
    attrs: Mapping[str, Any] | None = None,
    format: str | None = None,
) -> None:
    """Creates a group with these attributes. `format` is as for `create_array`."""
    arguments = (c_text(path), c_text(name), choice(_FORMATS, format), json_of(attrs), None)
    with_h5py_fallback(lambda: check(raw.kvikio_group_create(*arguments)))


def _spec_of(
    shape: Sequence[int],
    dtype: DTypeLike,
    fill_value: Any,
    dimension_names: Sequence[str | None] | None,
    attrs: Mapping[str, Any] | None,
    **fields: Any,
) -> raw.kvikio_array_spec:
    dtype = np.dtype(dtype)
    fields |= type_fields(dtype)
    # 0 stands for zero bytes in any type, such as for the empty string.
    is_zero = isinstance(fill_value, int) and fill_value == 0
    fill = bytes(dtype.itemsize) if is_zero else cast(fill_value, dtype).reshape(()).tobytes()
    # ctypes keeps what a field points to, also through a cast.
    return raw.kvikio_array_spec(
        rank=len(shape),
        shape=c_shape(shape, len(shape), "shape"),
        fill_value=c.cast(c.create_string_buffer(fill), c.c_void_p),
        dimension_names=c_names(dimension_names, len(shape)),
        attributes=json_of(attrs),
        **fields,
    )


def create_array(
    path: PathLike,
    name: str = "",
    *,
    shape: ShapeLike,
    dtype: DTypeLike,
    chunks: ShapeLike | None = None,
    shards: ShapeLike | None = None,
    compression: str | None = None,
    level: int = 0,
    shuffle: bool = False,
    checksum: bool = False,
    fill_value: Any = 0,
    dimension_names: Sequence[str | None] | None = None,
    attrs: Mapping[str, Any] | None = None,
    format: str | None = None,
    replace: bool = False,
    unlimited: Sequence[int] = (),
) -> Array:
    """Creates an array, and opens it with mode r+. The arguments follow C's `kvikio_array_spec`.

    `format` is "zarr", "hdf5", "netcdf4", "npy" or "safetensors". By default the path decides.
    `unlimited` lists the axes that can grow in HDF5 and NetCDF-4, as those of length 0 always can.
    """
    shape = as_shape(shape)
    spec = _spec_of(
        shape,
        dtype,
        fill_value,
        dimension_names,
        attrs,
        chunk_shape=c_shape(chunks, len(shape), "chunks"),
        shard_shape=c_shape(shards, len(shape), "shards"),
        format=choice(_FORMATS, format),
        unlimited_dimensions=sum({1 << range(len(shape))[axis] for axis in unlimited}),
        **codec_fields(compression, level, shuffle, checksum, raw.KVIKIO_CREATE_REPLACE * replace),
    )
    return Array(
        with_h5py_fallback(
            lambda: produce(
                c.c_void_p, raw.kvikio_array_create, c_text(path), c_text(name), spec, None
            )
        ),
        path,
        name,
        "r+",
    )


def join_tiles(
    path: PathLike,
    name: str,
    tiles: Iterable[tuple[PathLike, str, ShapeLike]],
    *,
    shape: ShapeLike,
    dtype: DTypeLike,
    fill_value: Any = 0,
    dimension_names: Sequence[str | None] | None = None,
    attrs: Mapping[str, Any] | None = None,
    replace: bool = False,
) -> None:
    """Creates a virtual HDF5 dataset from tiles.

    Each tile is a file, the name of a dataset in it, and the index of its first element in the
    whole.
    """
    shape = as_shape(shape)
    spec = _spec_of(
        shape, dtype, fill_value, dimension_names, attrs, flags=raw.KVIKIO_CREATE_REPLACE * replace
    )
    kept = [
        raw.kvikio_tile(c_text(file), c_text(dataset), c_shape(start, len(shape), "start"))
        for file, dataset, start in tiles
    ]
    listed = c_list(raw.kvikio_tile, kept)
    with_h5py_fallback(
        lambda: check(
            raw.kvikio_array_join(c_text(path), c_text(name), spec, listed, len(kept), None)
        )
    )
