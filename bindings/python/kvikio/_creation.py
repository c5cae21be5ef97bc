"""What the calls that create or change arrays, groups and series have in common."""

import ctypes as c
import importlib.util
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from kvikio import defaults, raw
from kvikio._library import c_list, optional_text
from kvikio.errors import UnavailableError

T = TypeVar("T")
_COMPRESSIONS = {
    None: 0,
    "gzip": raw.KVIKIO_COMPRESSION_GZIP,
    "zstd": raw.KVIKIO_COMPRESSION_ZSTD,
    "blosc": raw.KVIKIO_COMPRESSION_BLOSC,
}


def with_h5py_fallback(change: Callable[[], T]) -> T:
    """Calls `change`, and retries with h5py's libhdf5 if the system's is missing or too old."""
    try:
        return change()
    except UnavailableError:
        h5py = importlib.util.find_spec("h5py")
        found = h5py and h5py.origin and [*Path(h5py.origin).parents[1].glob("h5py.libs/libhdf5-*")]
        if not found or defaults.get("hdf5_library"):
            raise
    with defaults.set("hdf5_library", found[0]):
        return change()


def choice(table: Mapping[str | None, int], key: str | None) -> int:
    """Returns the value for a name in any case."""
    folded = key.strip().lower() if isinstance(key, str) else key
    if folded not in table:
        raise ValueError(f"{key!r} is none of {list(table)}")
    return table[folded]


def json_of(attrs: Mapping[str, Any] | None) -> bytes:
    def plain(value: Any) -> Any:
        if not isinstance(value, np.ndarray | np.generic):
            raise TypeError(f"an attribute cannot be a {type(value).__name__}")
        return value.tolist()

    return json.dumps(dict(attrs or {}), default=plain).encode()


def c_names(names: Sequence[str | None] | None, rank: int) -> Any:
    """Returns the names of dimensions as a C list, or None. A string is one name."""
    names = [names] if isinstance(names, str) else names
    if names is not None and len(names) != rank:
        raise ValueError(f"`dimension_names` needs {rank} names")
    return None if names is None else c_list(c.c_char_p, [optional_text(name) for name in names])


def codec_fields(
    compression: str | None, level: int, shuffle: bool, checksum: bool, flags: int = 0
) -> dict[str, int]:
    """Returns the members that `kvikio_array_spec` and `kvikio_field_spec` have for codecs."""
    return {
        "compression": choice(_COMPRESSIONS, compression),
        "level": max(min(level, 999), -999),
        "flags": flags
        | raw.KVIKIO_CREATE_SHUFFLE * shuffle
        | raw.KVIKIO_CREATE_CHECKSUM * checksum,
    }
