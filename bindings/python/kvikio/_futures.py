"""Futures: waited for, polled or awaited."""

import asyncio
import ctypes as c
import sys
from collections.abc import Callable, Generator, Sequence
from typing import Any

from kvikio import raw
from kvikio._buffers import LEGACY_STREAM, View, stream_handle
from kvikio._library import unsigned
from kvikio._requests import Handle, Request, when_ended
from kvikio.errors import EndOfFileError, check, produce


def io_options(
    views: Sequence[View], stream: Any = None, task_size: int | None = None
) -> raw.kvikio_io_options:
    """The request goes on the given stream, or else on its buffers' own."""
    options = raw.kvikio_io_options()
    if task_size is not None:
        options.task_size = unsigned(task_size - 1, "task_size - 1") + 1
    theirs = {view.stream: view for view in views}
    if stream is None and len(theirs) == 1 and LEGACY_STREAM not in theirs:
        stream = next(iter(theirs))
    if stream is not None:
        options.flags, options.stream = raw.KVIKIO_IO_ON_STREAM, stream_handle(stream)
    waiting = options.stream or LEGACY_STREAM
    for other, view in theirs.items():
        if other not in (None, waiting) and not (other == LEGACY_STREAM and _is_captured(waiting)):
            _make_wait(waiting, view)
    return options


def _is_captured(stream: int) -> bool:
    """A captured stream cannot wait for work outside its graph."""
    status = c.c_int()
    c.CDLL("libcuda.so.1").cuStreamIsCapturing(c.c_void_p(stream), c.byref(status))
    return bool(status.value)


def _make_wait(stream: int, view: View) -> None:
    """For the work that the buffer's producer has queued so far."""
    device = produce(c.c_int32, raw.kvikio_stream_device, view.stream)
    event = produce(c.c_void_p, raw.kvikio_event_create, device, None)
    try:
        check(raw.kvikio_event_record(event, view.stream))
        check(raw.kvikio_stream_wait_event(stream, event))
    finally:
        raw.kvikio_event_free(event)


def whole(done: int, size: int | None) -> int:
    if size is not None and done < size:
        raise EndOfFileError(f"the file ends after {done} of the {size} bytes that were to be read")
    return done


class IOFuture:
    """A transfer that has been started. Its buffers live until it ends, even if this is dropped."""

    def __init__(
        self,
        start: Callable[[Any], int],
        buffers: object,
        handles: Sequence[Handle],
        size: int | None,
    ) -> None:
        self._size = size
        self._request = Request(start, buffers, handles)

    def get(self) -> int:
        """Waits, and gives the number of bytes or raises the failure. So does `await`."""
        self._request.wait()
        return whole(produce(c.c_size_t, raw.kvikio_future_wait, self._request.pointer), self._size)

    def check_bytes_done(self) -> int:
        """KvikIO's name for `get`, where the transfer is on a stream."""
        return self.get()

    def done(self) -> bool:
        return self._request.has_ended()

    def cancel(self) -> None:
        """Drops the work that has not started. Wait for the future before you use its buffers."""
        check(raw.kvikio_future_cancel(self._request.pointer))

    def _finish(self) -> int:
        """For a blocking call, whose caller takes its buffer back after an interrupt too."""
        try:
            self._request.wait()
        except BaseException:
            self.cancel()
            self._request.has_ended(1_000_000_000)
            raise
        return self.get()

    def __await__(self) -> Generator[Any, None, int]:
        if not self.done():
            loop, ended = asyncio.get_running_loop(), asyncio.Event()
            when_ended(self._request, lambda: loop.call_soon_threadsafe(ended.set))
            yield from ended.wait().__await__()
        return self.get()

    def __del__(self) -> None:
        if hasattr(self, "_request") and not sys.is_finalizing() and not self.done():
            when_ended(self._request, lambda: None)
