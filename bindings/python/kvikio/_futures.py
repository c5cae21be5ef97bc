"""The future of a transfer, and the ordering of a transfer after its buffers' streams."""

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
    views: Sequence[View], stream: Any = None, task_size: int | None = None, snapshot: bool = False
) -> raw.kvikio_io_options:
    """Returns the options of a request, and orders it after the work on its buffers' streams.

    The request goes on `stream` if that is given, and otherwise on the buffers' own stream.
    """
    options = raw.kvikio_io_options()
    if task_size is not None:
        options.task_size = unsigned(task_size - 1, "task_size - 1") + 1
    by_stream = {view.stream: view for view in views}
    if stream is None and len(by_stream) == 1 and LEGACY_STREAM not in by_stream:
        stream = next(iter(by_stream))
    if stream is not None:
        options.flags, options.stream = raw.KVIKIO_IO_ON_STREAM, stream_handle(stream)
    options.flags |= raw.KVIKIO_IO_SNAPSHOT * snapshot
    consumer = options.stream or LEGACY_STREAM
    for other, view in by_stream.items():
        if other not in (None, consumer) and not (
            other == LEGACY_STREAM and _is_captured(consumer)
        ):
            _make_wait(consumer, view)
    return options


def kept_for(options: raw.kvikio_io_options, buffers: object) -> object:
    """Returns what a request must keep alive. Off a stream, a snapshot's call is done with it."""
    return None if options.flags == raw.KVIKIO_IO_SNAPSHOT else buffers


def start_on(handle: Handle, call: Callable[..., int]) -> "IOFuture":
    """Starts a sync or a publish, whose call takes a handle and the place for a future."""
    with handle.borrowed() as pointer:
        return IOFuture(lambda out: call(pointer, out), None, [handle], None)


def _is_captured(stream: int) -> bool:
    """Returns whether the stream is being captured, and so cannot wait for outside work."""
    status = c.c_int()
    c.CDLL("libcuda.so.1").cuStreamIsCapturing(c.c_void_p(stream), c.byref(status))
    return bool(status.value)


def _make_wait(stream: int, view: View) -> None:
    """Makes the stream wait for the work that the buffer's producer has queued so far."""
    device = produce(c.c_int32, raw.kvikio_stream_device, view.stream)
    event = produce(c.c_void_p, raw.kvikio_event_create, device, None)
    try:
        check(raw.kvikio_event_record(event, view.stream))
        check(raw.kvikio_stream_wait_event(stream, event))
    finally:
        raw.kvikio_event_free(event)


def check_full_count(done: int, size: int | None) -> int:
    """Returns `done`, or raises EndOfFileError if it is less than `size`."""
    if size is not None and done < size:
        raise EndOfFileError(f"the file ends after {done} of the {size} bytes that were to be read")
    return done


class IOFuture:
    """A transfer that has been started.

    Its buffers stay alive until it ends, even if the future is dropped.
    """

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
        """Waits, and returns the number of bytes or raises the failure. `await` does the same."""
        self._request.wait()
        return check_full_count(
            produce(c.c_size_t, raw.kvikio_future_wait, self._request.pointer), self._size
        )

    def check_bytes_done(self) -> int:
        """Does what `get` does. KvikIO uses this name for a transfer on a stream."""
        return self.get()

    def done(self) -> bool:
        """Returns whether the transfer has ended, without waiting."""
        return self._request.has_ended()

    def cancel(self) -> None:
        """Drops the work that has not started. Wait for the future before you use its buffers."""
        check(raw.kvikio_future_cancel(self._request.pointer))

    def _wait_or_cancel(self) -> int:
        """Waits on behalf of a blocking call.

        After an interrupt it cancels the transfer and waits up to a second, since the caller will
        take its buffer back.
        """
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
