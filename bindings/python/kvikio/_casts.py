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


def cast(values: Any, dtype: np.dtype[Any]) -> Any:
    """Returns the values as a NumPy or CuPy array of `dtype`.

    Raises ValueError if a number does not fit in that type.
    """
    if not hasattr(values, "__dlpack__"):
        given, values = values, np.asarray(values, dtype if dtype.names else None)
        # A list of large and small integers turns into floats, which would lose digits.
        if (
            dtype.kind in "iu"
            and dtype.itemsize == 8
            and values.dtype.kind == "f"
            and isinstance(given, list | tuple)
        ):
            exact = np.asarray(given, object)
            if all(isinstance(it, int) for it in exact.flat):
                return exact.astype(dtype)
    with np.errstate(all="ignore"):
        result = values.astype(dtype, copy=False)
    if (
        dtype.kind in "SU"
        and values.dtype.kind in "SU"
        and (result.astype(values.dtype) != values).any()
    ):
        raise ValueError(f"a string of the values does not fit in {dtype}")
    if (
        np.can_cast(values.dtype, dtype)
        or values.dtype.kind in "OSUMm"
        or dtype.kind in "bOSUMm"
        or dtype.type is np.void
    ):
        return result
    fits = _fits(values, result)
    if not fits.all():
        place = tuple(map(int, np.unravel_index(int(fits.argmin()), values.shape)))
        raise ValueError(f"element {place} of the values, {values[place]}, does not fit in {dtype}")
    return result
