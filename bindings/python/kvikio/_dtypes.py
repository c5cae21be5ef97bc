"""NumPy's dtypes, and the library's descriptions of types."""

import importlib
import json
from typing import Any

import numpy as np

from kvikio import raw
from kvikio._buffers import ELEMENT_TYPES, View, element_type_of, packed_strides

TYPE_NAMES = {number: name for name, number in ELEMENT_TYPES.items()}


def dtype_of(description: Any) -> np.dtype[Any]:
    """Returns the dtype for a description, as `kvikio_array_type_description` gives it."""
    if isinstance(description, dict):
        fields: Any = {**description, "formats": [dtype_of(it) for it in description["formats"]]}
        dtype: np.dtype[Any] = np.dtype(fields)
        return dtype
    if isinstance(description, list):
        return np.dtype((dtype_of(description[0]), tuple(description[1])))
    if description.startswith(("bfloat", "float8")):
        try:
            importlib.import_module("ml_dtypes")
        except ImportError as error:
            raise ImportError(f"NumPy has {description} only with the package ml_dtypes") from error
    return np.dtype(str(description))


def _description_of(dtype: np.dtype[Any]) -> Any:
    if dtype.subdtype:
        return [_description_of(dtype.base), dtype.shape]
    if not dtype.fields:
        return dtype.name if dtype.name.startswith(("bfloat", "float8")) else dtype.str
    formats, offsets = zip(*(dtype.fields[name][:2] for name in dtype.names or ()), strict=True)
    return {
        "names": dtype.names,
        "formats": [_description_of(it) for it in formats],
        "offsets": offsets,
        "itemsize": dtype.itemsize,
    }


def type_fields(dtype: np.dtype[Any]) -> dict[str, Any]:
    """Returns the fields of a `kvikio_array_spec` that give this type."""
    if dtype.name in ELEMENT_TYPES or dtype.hasobject:
        return {"element_type": element_type_of(dtype)}
    return {"type_description": json.dumps(_description_of(dtype)).encode()}


def as_elements(view: View, dtype: np.dtype[Any]) -> tuple[View, int]:
    """Checks a buffer for an array of times or opaque elements, which have this dtype.

    Returns the buffer with an index for each element, and its KVIKIO_TYPE_ constant or 0.
    """
    inner: tuple[int, ...]
    if isinstance(view.dtype, np.dtype) and view.dtype == dtype.base:
        inner = dtype.shape
    elif dtype.kind in "mM" and getattr(view.dtype, "name", view.dtype) in ELEMENT_TYPES:
        return view, element_type_of(view.dtype)
    elif ELEMENT_TYPES.get(getattr(view.dtype, "name", view.dtype)) == raw.KVIKIO_TYPE_UINT8:
        inner = (dtype.itemsize,)
    else:
        raise TypeError(f"the array has {dtype}, and the buffer {view.dtype}")
    outer = len(view.shape) - len(inner)
    strides = zip(inner, view.strides[outer:], packed_strides(inner, view.itemsize), strict=False)
    if view.shape[outer:] != inner or (
        view.nbytes and any(count > 1 and one != other for count, one, other in strides)
    ):
        raise ValueError(f"the buffer's last axes must be contiguous, and of the shape {inner}")
    return view._replace(shape=view.shape[:outer], strides=view.strides[:outer]), 0
