"""KvikIO's helpers: a web server for tests, and decorators."""

from __future__ import annotations

import functools
import importlib
import os
import pathlib
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

if TYPE_CHECKING:
    from http.server import BaseHTTPRequestHandler

_P = ParamSpec("_P")
_T = TypeVar("_T")


class LocalHttpServer:
    """Serves a folder at `url`, on loopback, for a `with` block or at most `max_lifetime` seconds.

    Ranges need the package `rangehttpserver`. A `handler` gets `directory` and `handler_options`.
    """

    def __init__(
        self,
        root_path: str | os.PathLike[str],
        range_support: bool = True,
        max_lifetime: float = 120,
        handler: type[BaseHTTPRequestHandler] | None = None,
        handler_options: dict[str, Any] | None = None,
    ) -> None:
        self.root_path, self.range_support = root_path, range_support
        self.max_lifetime, self.handler = max_lifetime, handler
        self.handler_options = handler_options or {}

    def __enter__(self) -> Self:
        import http.server  # It would slow down every `import kvikio`.

        handler: Any = self.handler or (
            importlib.import_module("RangeHTTPServer").RangeRequestHandler
            if self.range_support
            else http.server.SimpleHTTPRequestHandler
        )
        folder = pathlib.Path(self.root_path).expanduser().resolve(strict=True)
        options = self.handler_options | {"directory": folder}
        self.ip = "127.0.0.1"
        self._server = http.server.ThreadingHTTPServer(
            (self.ip, 0), functools.partial(handler, **options)
        )
        self.port = self._server.server_port
        self.url = f"http://{self.ip}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        self._timer = threading.Timer(self.max_lifetime, self.__exit__)
        self._timer.daemon = True
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._server.shutdown()
        self._server.server_close()


def call_once(func: Callable[_P, _T]) -> Callable[_P, _T]:
    """Decorates a function so that later calls, with any arguments, give the first one's result."""
    results: list[_T] = []

    @functools.wraps(func)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        if not results:
            results.append(func(*args, **kwargs))
        return results[0]

    return call


def kvikio_deprecation_notice(
    msg: str = "This function is deprecated.", *, since: str
) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Returns a decorator that adds a FutureWarning to each call, and a note to the docstring."""

    def decorate(func: Callable[_P, _T]) -> Callable[_P, _T]:
        @functools.wraps(func)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
            warnings.warn(msg, FutureWarning, stacklevel=2)
            return func(*args, **kwargs)

        call.__doc__ = f".. deprecated:: {since} {msg}\n\n{func.__doc__ or ''}"
        return call

    return decorate


def kvikio_deprecate_module(msg: str = "", *, since: str) -> None:
    """Gives a FutureWarning for the module that calls this."""
    warnings.warn(f"This module is deprecated since {since}. {msg}", FutureWarning, stacklevel=2)
