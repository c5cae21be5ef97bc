"""The context manager behind `defaults.set` and `cufile_driver.set`."""

from collections.abc import Callable
from typing import Any


class ConfigContextManager:
    """Changes settings as soon as it is made, and restores them at the end of a `with` block."""

    def __init__(
        self, config: tuple[Any, ...], get: Callable[[str], Any], put: Callable[[str, Any], None]
    ) -> None:
        match config:
            case (dict(changes),):
                pass
            case (str(name), value):
                changes = {name: value}
            case _:
                raise ValueError("`set` takes a name and a value, or a dict of those")
        self._put = put
        self._old: dict[str, Any] = {}
        try:
            for name, value in changes.items():
                old = get(name)
                put(name, value)
                self._old[name] = old
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        for name, value in reversed(self._old.items()):
            self._put(name, value)
