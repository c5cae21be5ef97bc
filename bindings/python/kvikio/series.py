"""A simulation's output and checkpoints: steps of named fields, of which each rank has a block."""

import ctypes as c
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from kvikio import raw
from kvikio._buffers import element_type_of, view_of
from kvikio._casts import cast
from kvikio._creation import c_names, codec_fields, json_of, with_h5py_fallback
from kvikio._futures import IOFuture, io_options, kept_for
from kvikio._library import PathLike, c_text, unsigned
from kvikio._requests import Handle
from kvikio._selections import layout_of
from kvikio.array import ShapeLike, as_shape, c_shape
from kvikio.errors import check, produce


def _small(number: int, name: str) -> int:
    """Returns a number for a 32-bit field, which ctypes would cut without a word."""
    if unsigned(number, name) >> 31:
        raise ValueError(f"`{name}` is {number}")
    return number


class Series:
    """An open series, from `open_series`. Its length is its number of steps.

    After an exception, a `with` block aborts the series, which becomes an error on the other ranks.
    """

    def __init__(self, pointer: int) -> None:
        self._handle = Handle(pointer, raw.kvikio_series_close, "series")
        self._dtypes: dict[str, np.dtype[Any]] = {}

    def __reduce__(self) -> Any:
        raise TypeError("an open series cannot be pickled or copied")

    def add_field(
        self,
        name: str,
        shape: ShapeLike,
        dtype: DTypeLike,
        *,
        start: ShapeLike | None = None,
        count: ShapeLike | None = None,
        halo: Sequence[int] | int = 0,
        dimension_names: Sequence[str | None] | None = None,
        attrs: Mapping[str, Any] | None = None,
        chunks: ShapeLike | None = None,
        compression: str | None = None,
        level: int = 0,
        shuffle: bool = False,
        checksum: bool = False,
    ) -> None:
        """Declares a field by its shape at one step, and this rank's block of `count` at `start`."""
        rank = len(as_shape(shape))
        spec = raw.kvikio_field_spec(
            element_type=element_type_of(np.dtype(dtype)),
            rank=rank,
            shape=c_shape(shape, rank, "shape"),
            start=c_shape(start, rank, "start"),
            count=c_shape(count, rank, "count"),
            halo=c_shape(
                [halo] * rank if isinstance(halo, int | np.integer) else halo, rank, "halo"
            ),
            dimension_names=c_names(dimension_names, rank),
            attributes=json_of(attrs),
            chunk_shape=c_shape(chunks, rank, "chunks"),
            **codec_fields(compression, level, shuffle, checksum),
        )
        with self._handle.borrowed() as series:
            check(raw.kvikio_series_add_field(series, c_text(name), spec))
        self._dtypes[name] = np.dtype(dtype)

    def __len__(self) -> int:
        with self._handle.borrowed() as series:
            return int(produce(c.c_uint64, raw.kvikio_series_step_count, series))

    def time(self, step: int = -1) -> float:
        """Returns the time of a step. A negative step counts from the end."""
        step = range(len(self))[step]
        with self._handle.borrowed() as series:
            return float(produce(c.c_double, raw.kvikio_series_time, series, step))

    def get(self, name: str, out: Any, step: int = -1) -> Any:
        """Fills `out`, which is as for `put`, with this rank's block of a step, and returns it."""
        view, step = view_of(out, is_destination=True), range(len(self))[step]
        if io_options([view]).flags:
            check(raw.kvikio_stream_synchronize(view.stream))
        layout = layout_of(view, element_type_of(view.dtype))
        with self._handle.borrowed() as series:
            check(
                raw.kvikio_series_get(series, c_text(name), step, view.address, sys.maxsize, layout)
            )
        return out

    def rewind(self, time: float) -> None:
        """Drops the steps that are later than `time`, before the first put of a restart."""
        with self._handle.borrowed() as series:
            check(raw.kvikio_series_rewind(series, float(time)))

    def put(self, name: str, buf: Any, *, stream: Any = None) -> None:
        """Saves this rank's block of the current step, with or without its halo, in any layout.

        This is a snapshot, so `buf` is free on return, or for later work on its stream.
        """
        if type(buf) in (bool, int, float, complex):
            buf = cast(buf, self._dtypes.get(name, np.dtype(float)))
        view = view_of(buf, is_destination=False, stream=stream)
        options = io_options([view], stream, snapshot=True)
        layout = layout_of(view, element_type_of(view.dtype))
        arguments = (c_text(name), view.address, sys.maxsize, layout, options)
        with self._handle.borrowed() as series:
            IOFuture(
                lambda out: raw.kvikio_series_start_put(series, *arguments, out),
                kept_for(options, view),
                [self._handle],
                None,
            )

    def end_step(self, time: float) -> None:
        """Ends the current step without any wait. It appears once every rank's part is durable."""
        with self._handle.borrowed() as series:
            check(raw.kvikio_series_end_step(series, float(time)))

    def sync(self) -> None:
        """Waits until the steps that have been ended are durable on all ranks, and visible."""
        with self._handle.borrowed() as series:
            check(raw.kvikio_series_sync(series))

    def close(self) -> None:
        """Syncs the series, and closes it. All ranks make this call."""
        check(self._handle.close())

    def abort(self) -> None:
        """Closes the series without waiting for the other ranks to, and gives those an error."""
        self._handle.close(lambda series: raw.kvikio_series_abort(series) or raw.KVIKIO_OK)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()


def open_series(
    path: PathLike,
    mode: str = "a",
    *,
    rank: int = 0,
    ranks: int = 1,
    keep_last: int | None = None,
    timeout: float = 600,
    attrs: Mapping[str, Any] | None = None,
    time_attrs: Mapping[str, Any] | None = None,
) -> Series:
    """Opens a Zarr group, or a NetCDF-4 file, on each of the `ranks` that write it together.

    Mode "a" goes on after the last whole step, "w" starts anew, and "r" only reads. With `keep_last`,
    it is a checkpoint of so many steps. A wait of `timeout` seconds for another rank is an error.
    """
    if min(ranks, 1 if keep_last is None else keep_last, timeout) <= 0 or math.isnan(timeout):
        raise ValueError("`ranks`, `keep_last` and `timeout` must be more than 0")
    options = raw.kvikio_series_options(
        process_rank=_small(rank, "rank"),
        process_count=_small(ranks, "ranks"),
        keep_last=unsigned(keep_last or 0, "keep_last"),
        timeout_ns=math.ceil(timeout * 1e9) if timeout < 1e9 else raw.KVIKIO_FOREVER,
        attributes=json_of(attrs),
        time_attributes=json_of(time_attrs),
    )
    return Series(
        with_h5py_fallback(
            lambda: produce(c.c_void_p, raw.kvikio_series_open, c_text(path), c_text(mode), options)
        )
    )
