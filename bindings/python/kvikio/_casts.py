"""Casting values before they are stored, without NumPy's silent wrap-around."""

from typing import Any

import numpy as np


def _fits(values: Any, result: Any) -> Any:
    """Returns, for each element, whether the cast only rounded it or cut off its fraction."""
    if result.dtype.kind not in "iu":
        return np.isfinite(result) | ~np.isfinite(values)
    limits = np.iinfo(result.dtype)
    if values.dtype.kind in "iu":
        source_limits = np.iinfo(values.dtype)
        return (values >= max(limits.min, source_limits.min)) & (
            values <= min(limits.max, source_limits.max)
        )
    truncated = np.trunc(values.real.astype(np.promote_types(values.real.dtype, "f8")))
    return (truncated >= float(limits.min)) & (truncated < float(limits.max + 1))


def _as_array(given: Any, dtype: np.dtype[Any]) -> Any:
    """Returns a NumPy array that has lost nothing of the given values."""
    if not isinstance(given, list | tuple):
        return np.asarray(given)
    if dtype.names:
        # NumPy takes a tuple for one element only if it is told the fields.
        return np.asarray(given, _with_objects(dtype))
    values = np.asarray(given, object if dtype.kind in "SU" else None)
    # A list of large and small integers turns into floats, which would lose digits.
    if (
        dtype.kind in "iu"
        and dtype.itemsize == 8
        and values.dtype.kind == "f"
        and np.isfinite(values).all()
    ):
        return np.frompyfunc(int, 1, 1)(np.asarray(given, object))
    return values


def _with_objects(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.names:
        return np.dtype(
            [(name, _with_objects(dtype[name].base), dtype[name].shape) for name in dtype.names]
        )
    return np.dtype(object)


def _fitting(values: Any, result: Any) -> Any:
    """Returns, for each element, whether the cast has kept it, or None if it keeps any."""
    source, target = values.dtype, result.dtype
    if target.kind in "SU":
        return (
            None
            if source == target
            else result == values.astype(target.kind if source.kind != "T" else object)
        )
    if target.kind in "Mm":
        if source.kind != target.kind or source == target:
            return None
        # A coarser unit only cuts off a fraction, and a finer one may overflow.
        return (
            np.isnat(values) | (result.astype(source) == values)
            if np.can_cast(source, target)
            else None
        )
    if source.kind in "Mm" and target.kind != "b":
        return _fits(values.astype("i8"), result)
    if (
        np.can_cast(source, target)
        or source.kind in "OSUT"
        or target.kind == "b"
        or target.type is np.void
    ):
        return None
    return _fits(values, result)


def cast(values: Any, dtype: np.dtype[Any]) -> Any:
    """Returns the values as a NumPy or CuPy array of `dtype`.

    Raises ValueError if a value does not fit in that type.
    """
    if not hasattr(values, "__dlpack__"):
        values = _as_array(values, dtype)
    if dtype.names and values.dtype != dtype:
        result = np.zeros(values.shape, dtype)
        # As in NumPy, fields go by position, and a plain value goes into each.
        for name, given in zip(
            dtype.names, values.dtype.names or [...] * len(dtype.names), strict=True
        ):
            field = cast(values[given], dtype[name].base)
            spare = (1,) * (result[name].ndim - field.ndim)
            result[name] = field.reshape(values.shape + spare + field.shape[values.ndim :])
        return result
    try:
        with np.errstate(all="ignore"):
            result = values.astype(dtype, copy=False)
    except OverflowError as error:
        raise ValueError(f"one of the values does not fit in {dtype}") from error
    fits = _fitting(values, result)
    if fits is not None and not fits.all():
        place = tuple(map(int, np.unravel_index(int(fits.argmin()), values.shape)))
        raise ValueError(f"element {place} of the values, {values[place]}, does not fit in {dtype}")
    return result
