"""The settings, each named as its environment variable is, in lower case and without KVIKIO_."""

import ctypes as c
import datetime
import enum
import os
from typing import Any

from kvikio import raw
from kvikio._library import c_text
from kvikio._settings import ConfigContextManager
from kvikio.errors import (
    InvalidArgumentError,
    NegativeSettingError,
    SettingTypeError,
    check,
    produce,
)


class CompatMode(enum.IntEnum):
    """Whether device memory avoids cuFile. AUTO uses cuFile only where there is GDS."""

    OFF = 0
    ON = 1
    AUTO = 2


class RemoteIOBackend(enum.IntEnum):
    """KvikIO's values for the setting `remote_io_backend`."""

    EASY_THREADPOOL = 0
    MULTI_POLL = 1


class RemoteReactorDispatch(enum.IntEnum):
    """KvikIO's values for the setting `remote_io_reactor_dispatch`."""

    PER_CHUNK = 0
    PER_PREAD = 1


_CHOICES: dict[str, type[enum.IntEnum]] = {
    "compat_mode": CompatMode,
    "remote_io_backend": RemoteIOBackend,
    "remote_io_reactor_dispatch": RemoteReactorDispatch,
}


def _variable(name: str) -> bytes:
    return c_text("NTHREADS" if name == "thread_pool_nthreads" else name.upper())


def get(config_name: str) -> Any:
    """Returns a setting as a number, bool, enum, list or text. Raises KeyError if unknown."""
    buffer = c.create_string_buffer(4097)
    status = raw.kvikio_context_get_text(None, _variable(config_name), buffer, len(buffer), None)
    if status != raw.KVIKIO_OK and config_name.upper().encode() in raw.kvikio_last_error():
        raise KeyError(config_name)
    check(status)
    text = os.fsdecode(buffer.value)
    if config_name in _CHOICES:
        return _CHOICES[config_name][text]
    if config_name == "http_status_codes":
        return [int(code) for code in text.split(",") if code != "NONE"]
    if config_name in ("log_level", "gpu_decode") or config_name.endswith(
        ("_library", "_dir", "_file", "_username")
    ):
        return text
    return (
        text == "ON"
        if text in ("ON", "OFF")
        else produce(c.c_uint64, raw.kvikio_context_get_number, None, _variable(config_name))
    )


def _put(name: str, value: Any) -> None:
    if name in _CHOICES and not isinstance(value, str):
        value = _CHOICES[name](value).name
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    is_list = isinstance(value, list | tuple)
    text = (",".join(map(str, value)) or "NONE") if is_list else str(value)
    try:
        check(raw.kvikio_context_set_text(None, _variable(name), c_text(text)))
    except InvalidArgumentError as error:
        # These are the types that KvikIO raises.
        is_of_numbers = is_list and all(isinstance(item, int) for item in value)
        if isinstance(value, int) and value < 0:
            error.__class__ = NegativeSettingError
        elif name == "http_status_codes" and not (is_of_numbers or isinstance(value, str)):
            error.__class__ = SettingTypeError
        raise


def set(*config: Any) -> ConfigContextManager:
    """Changes settings, given as a name and a value or as a dict.

    In a `with` statement, the change lasts only for the block.
    """
    return ConfigContextManager(config, get, _put)


def is_compat_mode_preferred() -> bool:
    """Returns whether device memory goes through bounce buffers, and not through cuFile."""
    mode = get("compat_mode")
    return bool(
        mode == CompatMode.ON
        or (mode == CompatMode.AUTO and raw.kvikio_cufile_check_gds() != raw.KVIKIO_OK)
    )


def counter(name: str) -> int:
    """Returns one of the library's counters, such as "read.bounce.bytes"."""
    return int(produce(c.c_uint64, raw.kvikio_context_get_counter, None, c_text(name)))
