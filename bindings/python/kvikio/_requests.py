"""Keeping handles and buffers alive for as long as the library uses them."""

import _thread
import contextlib
import ctypes as c
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kvikio import raw
from kvikio.errors import InvalidArgumentError, check

# A wait returns to Python this often, so that Python can handle signals.
_SIGNAL_CHECK_NS = 50_000_000

# This set is never freed, so that the interpreter's exit frees no buffer that a request is using.
_in_flight: set["Request"] = set()
c.pythonapi.Py_IncRef(c.py_object(_in_flight))


class Handle:
    """The C handle of a file, an array or a series, which any thread may close while others use it."""

    def __init__(self, pointer: int, closer: Callable[[int], int], what: str) -> None:
        self.pointer: int | None = pointer
        self.requests: set[Request] = set()
        self._closer, self._what = closer, what
        # The process id of each call that is using the pointer, so a forked child can skip them.
        self._borrower_pids: list[int] = []
        # A pop from a list is atomic, so only one thread gets the pointer to close.
        self._unclosed_pointer = [pointer]

    def borrow(self) -> int:
        """Returns the pointer, and holds off `close` until `give_back`. Raises ValueError if closed."""
        self._borrower_pids.append(os.getpid())
        if (pointer := self.pointer) is None:
            self.give_back()
            raise InvalidArgumentError(f"the {self._what} is closed")
        return pointer

    def give_back(self) -> None:
        """Ends one `borrow`."""
        self._borrower_pids.remove(os.getpid())

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[int]:
        """Yields the pointer, and holds off `close` meanwhile. Raises ValueError if closed."""
        pointer = self.borrow()
        try:
            yield pointer
        finally:
            self.give_back()

    def wait_for_requests(self) -> None:
        """Waits for the requests in flight.

        The library would wait for them too, but Ctrl-C could not interrupt that wait.
        """
        for request in list(self.requests):
            request.wait()

    def close(self, closer: Callable[[int], int] | None = None) -> int:
        """Waits for requests and calls, closes the handle once, and returns the C status."""
        self.wait_for_requests()
        self.pointer = None
        while os.getpid() in self._borrower_pids:
            time.sleep(0.001)
        try:
            pointer = self._unclosed_pointer.pop()
        except IndexError:
            return raw.KVIKIO_OK
        return (closer or self._closer)(pointer)

    def __del__(self) -> None:
        if not sys.is_finalizing():
            check(self.close())


class Request:
    """A C future, which keeps its buffers and handles alive until it is seen to have ended.

    `start` makes the C call, and gets the place where that call stores the future.
    """

    def __init__(
        self, start: Callable[[Any], int], buffers: object, handles: Sequence[Handle]
    ) -> None:
        self.pointer = c.c_void_p()
        self._buffers, self._handles = buffers, handles
        # The request is registered before it starts, since an interrupt may come just after.
        _in_flight.add(self)
        try:
            for handle in handles:
                handle.requests.add(self)
            check(start(self.pointer))
        finally:
            if not self.pointer:
                self._release()

    def _release(self) -> None:
        _in_flight.discard(self)
        for handle in self._handles:
            handle.requests.discard(self)
        self._buffers, self._handles = None, ()

    def has_ended(self, timeout_ns: int = 0) -> bool:
        """Returns whether the request ends within the timeout, and if so releases its buffers.

        A failed write does not count as reported by this call.
        """
        if not self.pointer:
            return True
        if (
            raw.kvikio_future_wait_any(self.pointer, 1, timeout_ns, c.c_size_t())
            == raw.KVIKIO_NOT_READY
        ):
            return False
        self._release()
        return True

    def wait(self) -> None:
        """Waits for the end of the request, in steps that let Ctrl-C through."""
        while not self.has_ended(_SIGNAL_CHECK_NS):
            pass

    def __del__(self, detach: Callable[..., Any] = raw.kvikio_future_detach) -> None:
        detach(self.pointer)


class _Watcher:
    """A thread that runs callbacks for ended requests.

    No Python may run on the library's own threads, so those only post a semaphore.
    """

    def __init__(self) -> None:
        self._libc = c.CDLL(None)
        self._semaphore = (c.c_uint64 * 8)()
        self._libc.sem_init(self._semaphore, 0, 0)
        c.pythonapi.Py_IncRef(c.py_object(self))
        self._watched: dict[object, tuple[Request, Callable[[], object]]] = {}
        self._unstarted = [self._run]

    def watch(self, request: Request, callback: Callable[[], object]) -> None:
        self._watched[object()] = (request, callback)
        check(raw.kvikio_future_notify(request.pointer, self._libc.sem_post, self._semaphore))
        # This starts the thread once, without a lock, since a finalizer may be the caller. A thread
        # cannot start once exit has begun.
        with contextlib.suppress(IndexError, RuntimeError):
            _thread.start_new_thread(self._unstarted.pop(), ())

    def _run(self) -> None:
        while True:
            self._libc.sem_wait(self._semaphore)
            while self._libc.sem_trywait(self._semaphore) == 0:
                pass
            self._run_due_callbacks()

    def _run_due_callbacks(self) -> None:
        for key, (request, callback) in self._watched.copy().items():
            if request.has_ended():
                del self._watched[key]
                # An event loop may have been closed since.
                with contextlib.suppress(RuntimeError):
                    callback()


def _new_watcher() -> None:
    global _watcher
    _watcher = _Watcher()


_watcher = _Watcher()
os.register_at_fork(after_in_child=_new_watcher)


def when_ended(request: Request, callback: Callable[[], object]) -> None:
    """Calls `callback` on the watcher's thread once the request has ended."""
    _watcher.watch(request, callback)
