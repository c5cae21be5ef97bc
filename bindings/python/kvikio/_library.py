"""Loading libkvikio, and passing values to it. ctypes releases the GIL during each call."""

import ctypes
import operator
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

PathLike = str | bytes | os.PathLike[str] | os.PathLike[bytes]

# A wheel has its own library. The conda package uses that of its environment.
_own = Path(__file__).with_name("libkvikio.so")
_library = ctypes.CDLL(str(_own if _own.exists() else Path(sys.base_prefix, "lib/libkvikio.so.1")))


def bind(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    """Returns the library's function of this name, with its ctypes signature set."""
    function = _library[name]
    function.restype, function.argtypes = result, parameters
    return function


class Sized(ctypes.Structure):
    """A struct of the C API whose first field, `struct_size`, is filled in automatically."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(ctypes.sizeof(self), **fields)


def c_text(text: PathLike) -> bytes:
    """Encodes text or a path for C. Raises ValueError if it holds a NUL byte."""
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError("embedded null byte")
    return encoded


def optional_text(text: str | None) -> bytes | None:
    """Encodes text as `c_text` does, and passes None on as NULL."""
    return None if text is None else c_text(text)


def unsigned(number: int, name: str) -> int:
    """Returns the number, or raises ValueError where ctypes would silently wrap it around."""
    number = operator.index(number)
    if not 0 <= number < 1 << 63:
        raise ValueError(f"`{name}` must be from 0 to 2**63 - 1, and not {number}")
    return number


def c_list(kind: Any, values: Sequence[Any]) -> Any:
    """Returns the values as a ctypes array of `kind`."""
    return (kind * len(values))(*values)
