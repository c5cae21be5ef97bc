"""Loading and saving safetensors files, with PyTorch, CuPy or NumPy.

The modules `torch`, `cupy` and `numpy` in this package have the same two functions, each for its
own framework, as those of the package safetensors do.
"""

import ctypes as c
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from kvikio import raw
from kvikio._buffers import View, element_type_of, packed_strides
from kvikio._futures import IOFuture
from kvikio._keys import Selected, select
from kvikio._library import PathLike, c_list, c_text
from kvikio._requests import Handle
from kvikio._selections import Items
from kvikio.array import Array
from kvikio.errors import check
from kvikio.group import Group, open_group
from kvikio.safetensors._frameworks import Allocator, allocator_for, packed_view

Slices = Mapping[str, Any] | Callable[[str, tuple[int, ...]], Any]

# Opening and allocating a model's tensors takes a sixth as long as reading them. So the reads start
# once this much is ready. It is also how much memory is reserved at a time.
_GROUP_BYTES = 512 << 20

__all__ = ["load_file", "save_file"]


class _Reads:
    """The reads of a model's tensors. One request runs at a time, since several would take turns."""

    def __init__(self, allocator: Allocator) -> None:
        self._allocator, self._items = allocator, Items()
        self._arrays: list[Handle] = []
        self.running: IOFuture | None = None

    def add(self, array: Array, selected: Selected) -> Any:
        """Returns a new tensor, which the next request will fill."""
        tensor, address = self._allocator.empty(selected.shape, str(array._number_name))
        size = len(array._fill_bytes)
        strides = packed_strides(selected.shape, size)
        self._items.keep(View(address, selected.shape, strides, size, None, False, None, tensor))
        self._items.add(array._handle, selected, address, strides, 0, 0)
        self._arrays.append(array._handle)
        return tensor

    def advance(self) -> None:
        """Waits for the running request, and starts one for the tensors that were added since."""
        if self.running:
            self.running._wait_or_cancel()
        self.running = None
        if self._arrays:
            self._allocator.wait()
            self.running = self._items.start(True, self._arrays, None)
            self._items, self._arrays = Items(), []


def _in_groups(
    wanted: Iterator[tuple[str, Array, Any]],
) -> Iterator[tuple[list[tuple[str, Array, Selected]], int]]:
    """Yields the tensors in groups of about `_GROUP_BYTES`, each with its size."""
    group, size = [], 0
    for name, array, key in wanted:
        if array._number_name is None:
            raise TypeError(f"{name!r} has {array.dtype}, and a tensor has numbers")
        try:
            selected = select(key, array.shape)
        except IndexError as error:
            raise IndexError(f"the slice of {name!r}: {error}") from None
        group.append((name, array, selected))
        size += math.prod(selected.shape) * len(array._fill_bytes)
        if size >= _GROUP_BYTES:
            yield group, size
            group, size = [], 0
    if group:
        yield group, size


def _wanted(group: Group, slices: Slices | None) -> Iterator[tuple[str, Array, Any]]:
    """Yields the name of each tensor that is not left out, its array, and its key."""
    keys = {} if slices is None or callable(slices) else slices
    if unknown := [name for name in keys if name not in group]:
        raise KeyError(f"`slices` names {unknown[0]!r}, and there is no such tensor")
    for name in group.arrays:
        if (key := keys.get(name, ...)) is not None:
            array = group._open_array(name)
            if (key := slices(name, array.shape) if callable(slices) else key) is not None:
                yield name, array, key


def _model_in(path: PathLike) -> PathLike:
    """Returns the path, or for a folder that of its only index, or else of its only safetensors file."""
    if not os.path.isdir(path):
        return path
    folder = Path(os.fsdecode(path))
    found = [*folder.glob("*.safetensors.index.json")] or [*folder.glob("*.safetensors")]
    if len(found) != 1:
        raise ValueError(f"the folder {folder} has {len(found)} models: name a file or an index")
    return found[0]


def load_file(
    filename: PathLike,
    device: Any = None,
    *,
    framework: str | None = None,
    slices: Slices | None = None,
    backend: str | None = None,
) -> dict[str, Any]:
    """Loads the tensors of a file, or of a sharded model's `index.json`, all at once.

    `device` is as in PyTorch, such as "cuda:1"; the default is the CPU, except for CuPy.
    `framework` is "torch", "cupy" or "numpy". The default is PyTorch if it is installed, and
    otherwise the one that has the device.

    `slices` gives the key with which to index each tensor, or None to leave it out. It is a mapping
    from names, in which other tensors are whole, or a function of a name and a shape.
    `backend` chooses how the package safetensors reads, and has no effect here.
    """
    allocator = allocator_for(framework, device)
    reads, tensors = _Reads(allocator), {}
    try:
        for group, size in _in_groups(_wanted(open_group(_model_in(filename)), slices)):
            allocator.reserve(size)
            tensors.update({name: reads.add(array, selected) for name, array, selected in group})
            if reads.running is None or reads.running.done():
                reads.advance()
        # The last request has only been started.
        reads.advance()
        reads.advance()
    finally:
        if reads.running:
            reads.running.cancel()
    return tensors


def save_file(
    tensors: Mapping[str, Any], filename: PathLike, metadata: Mapping[str, str] | None = None
) -> None:
    """Saves tensors of any of the frameworks, from host or device memory, to a path or a URL.

    The file appears whole, in place of any old one.
    """
    views = {name: packed_view(tensor) for name, tensor in tensors.items()}
    described = [
        raw.kvikio_tensor(
            c_text(name),
            view.address,
            len(view.shape),
            c_list(c.c_uint64, view.shape),
            element_type_of(view.dtype),
        )
        for name, view in views.items()
    ]
    attributes = json.dumps(dict(metadata or {})).encode()
    check(
        raw.kvikio_group_save(
            c_text(filename), c_list(raw.kvikio_tensor, described), len(described), attributes, None
        )
    )
