"""NumPy's rules of indexing, as a selection of the C API."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


class Selected(NamedTuple):
    """What a key selects. Each list has an entry for each of the stored array's dimensions."""

    shape: tuple[int, ...]
    starts: list[int]
    counts: list[int]
    steps: list[int]
    # The axes of the result along which the dimension's index changes. Only a list has several.
    axes: list[tuple[int, ...]]
    # The lists of indices, by dimension.
    lists: dict[int, Indices]
    # Whether those lists advance together.
    are_points: bool

    def memory_strides(self, strides: Sequence[int]) -> list[int] | None:
        """Returns each dimension's stride in a buffer, or None if a list's are not even."""
        for axes in self.axes if self.lists else ():
            for outer, inner in itertools.pairwise(axes):
                if strides[outer] != strides[inner] * self.shape[inner]:
                    return None
        return [strides[axes[-1]] if axes else 0 for axes in self.axes]


def _out_of_bounds(index: int, dimension: int, length: int) -> IndexError:
    return IndexError(f"index {index} is out of bounds for axis {dimension} with size {length}")


def _normal(index: Any) -> Any:
    """Returns an integer, or an array of integers or booleans, on the host."""
    if hasattr(index, "__torch_function__"):
        index = index.cpu().numpy()
    elif hasattr(index, "__cuda_array_interface__"):
        index = index.get()
    if not isinstance(index, bool | np.bool_ | np.ndarray) and hasattr(index, "__index__"):
        return operator.index(index)
    array = np.asarray(index)
    if array.size == 0 and not isinstance(index, np.ndarray):
        return array.astype(np.int64)
    if array.dtype.kind not in "biu":
        raise IndexError(
            "only integers, slices, ..., None and arrays of integers or booleans can select"
        )
    return int(array) if array.ndim == 0 and array.dtype.kind != "b" else array


def _dimensions_in(index: Any) -> int:
    if isinstance(index, np.ndarray) and index.dtype.kind == "b":
        return index.ndim
    return int(index is not None and index is not ...)


def select(key: Any, shape: tuple[int, ...]) -> Selected:
    """Applies a key to an array of this shape. Raises IndexError where NumPy would."""
    given = [
        index if type(index) in (int, slice) or index is None or index is ... else _normal(index)
        for index in (key if isinstance(key, tuple) else (key,))
    ]
    rank = len(shape)
    spare = rank - sum(1 if type(it) in (int, slice) else _dimensions_in(it) for it in given)
    if spare < 0:
        raise IndexError(f"{rank - spare} indices are too many for {rank} dimensions")
    starts, counts, steps = [0] * rank, [1] * rank, [1] * rank
    axes: list[tuple[int, ...]] = [()] * rank
    lengths: list[int] = []
    # The arrays by dimension, and the shapes that broadcast. A single boolean has no dimension.
    arrays: dict[int, Any] = {}
    shapes: list[tuple[int, ...]] = []
    # For each integer or array: its place in the key, and how many axes of the result precede it.
    places: list[tuple[int, int]] = []
    at, has_ellipsis = 0, False
    for place, index in enumerate(given):
        if type(index) is int:
            if not -shape[at] <= index < shape[at]:
                raise _out_of_bounds(index, at, shape[at])
            starts[at] = index % shape[at]
            places.append((place, len(lengths)))
            at += 1
        elif type(index) is slice:
            span = range(shape[at])[index]
            count = len(span)
            if count:
                starts[at], steps[at] = span.start, span.step if count > 1 else 1
            counts[at], axes[at] = count, (len(lengths),)
            lengths.append(count)
            at += 1
        elif index is None:
            lengths.append(1)
        elif index is ...:
            if has_ellipsis:
                raise IndexError("an index can only have a single ellipsis ('...')")
            has_ellipsis = True
            for whole in range(at, at + spare):
                counts[whole], axes[whole] = shape[whole], (len(lengths),)
                lengths.append(shape[whole])
            at += spare
        else:
            places.append((place, len(lengths)))
            found = _arrays_in(index, shape[at:])
            arrays.update(enumerate(found, at))
            shapes.append(found[0].shape if found else (int(index),))
            at += len(found)
    for whole in range(at, rank):
        counts[whole], axes[whole] = shape[whole], (len(lengths),)
        lengths.append(shape[whole])
    selected = Selected(tuple(lengths), starts, counts, steps, axes, {}, False)
    if not shapes:
        return selected
    # The arrays' axes take their place if they are neighbours in the key, and otherwise come first.
    are_neighbours = places[-1][0] - places[0][0] == len(places) - 1
    return _with_arrays(selected, shape, arrays, shapes, places[0][1] if are_neighbours else 0)


def _arrays_in(index: Any, lengths: tuple[int, ...]) -> tuple[Any, ...]:
    """Returns an array of integers for each dimension that an index takes."""
    if index.dtype.kind != "b":
        return (index,)
    if index.shape != lengths[: index.ndim] and index.size:
        raise IndexError(
            f"a boolean index has the shape {index.shape}, and its axes {lengths[: index.ndim]}"
        )
    return tuple(index.nonzero()) if index.ndim else ()


def _from_start(indices: Any, dimension: int, length: int) -> Indices:
    """Checks indices, and counts the negative ones from the start too."""
    least, largest = int(indices.min()), int(indices.max())
    if least < -length or largest >= length:
        raise _out_of_bounds(least if least < -length else largest, dimension, length)
    checked: Indices = indices.astype(np.int64, copy=False)
    return checked % length if least < 0 else checked


def _without_repeats(arrays: dict[int, Any], common: tuple[int, ...]) -> dict[int, Any]:
    """Undoes broadcasting that a caller such as xarray has done, which would make lists into points."""
    arrays = {
        at: it.reshape((1,) * (len(common) - it.ndim) + it.shape) for at, it in arrays.items()
    }
    for axis in range(len(common)) if len(arrays) > 1 else ():
        along = [at for at, indices in arrays.items() if indices.shape[axis] > 1]
        firsts = {at: arrays[at][(slice(None),) * axis + (slice(1),)] for at in along}
        constant = [
            at for at in along if arrays[at].strides[axis] == 0 or (arrays[at] == firsts[at]).all()
        ]
        # One array must keep the axis.
        arrays.update((at, firsts[at]) for at in constant[len(constant) == len(along) :])
    return arrays


def _with_arrays(
    plain: Selected,
    shape: tuple[int, ...],
    arrays: dict[int, Any],
    shapes: list[tuple[int, ...]],
    first_axis: int,
) -> Selected:
    """Adds the arrays of a key, whose axes in the result start at `first_axis`."""
    try:
        common = np.broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(f"index arrays of the shapes {shapes} cannot be broadcast") from None
    result = (*plain.shape[:first_axis], *common, *plain.shape[first_axis:])
    _, starts, counts, steps, _, lists, _ = plain
    axes = [tuple(axis + len(common) * (axis >= first_axis) for axis in it) for it in plain.axes]
    if 0 in common:
        return plain._replace(shape=result, axes=axes)

    # The axes of the broadcast along which each array changes.
    changing: dict[int, set[int]] = {}
    arrays = _without_repeats(arrays, common)
    for at, indices in arrays.items():
        lists[at] = _from_start(indices, at, shape[at])
        changing[at] = {axis for axis, length in enumerate(lists[at].shape) if length > 1}

    def has_gap(used: set[int]) -> bool:
        return any(common[axis] > 1 and axis not in used for axis in range(min(used), max(used)))

    def shares_axes(at: int) -> bool:
        return any(changing[at] & other for dimension, other in changing.items() if dimension != at)

    # An axis of the result between two of one list's would make that list's stride uneven.
    joined = set().union(
        *(used for at, used in changing.items() if len(used) > 1 or shares_axes(at))
    )
    is_tangled = bool(joined) and has_gap(joined)
    for at, used in changing.items():
        flat = lists[at].ravel()
        step = int(flat[1] - flat[0]) if len(used) == 1 else 1
        is_even = (
            len(used) == 1
            and step != 0
            and not used & joined
            and not is_tangled
            and bool((np.diff(flat) == step).all())
        )
        starts[at], counts[at], axes[at] = (
            int(flat[0]),
            flat.size,
            tuple(first_axis + axis for axis in sorted(used)),
        )
        if is_even or not used:
            steps[at] = step
            del lists[at]
    are_points = is_tangled or any(map(shares_axes, lists))
    if are_points:
        used = set().union(*(changing[at] for at in lists))
        if has_gap(used):
            used = set().union(*changing.values())
            lists.update(
                (at, _from_start(arrays[at], at, shape[at])) for at in arrays if changing[at]
            )
        points = tuple(length if axis in used else 1 for axis, length in enumerate(common))
        for at in lists:
            lists[at] = np.broadcast_to(lists[at], points)
            counts[at], axes[at] = (
                math.prod(points),
                tuple(first_axis + axis for axis in sorted(used)),
            )
    flat_lists = {at: np.ascontiguousarray(indices).ravel() for at, indices in lists.items()}
    return Selected(result, starts, counts, steps, axes, flat_lists, are_points)
