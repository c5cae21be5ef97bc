"""cuFile's driver and its properties. Sizes are in KiB."""

import ctypes as c
from typing import Any

from kvikio import raw
from kvikio._library import unsigned
from kvikio._settings import ConfigContextManager
from kvikio.errors import check, produce

# Each property has the library's name for it, and its unit there. A unit of None marks a boolean.
_PROPERTIES = {
    "major_version": (b"nvfs_major_version", 1),
    "minor_version": (b"nvfs_minor_version", 1),
    "allow_compat_mode": (b"allow_compat_mode", None),
    "poll_mode": (b"poll_mode", None),
    "poll_thresh_size": (b"poll_threshold", 1024),
    "max_device_cache_size": (b"max_device_cache_size", 1024),
    "per_buffer_cache_size": (b"per_buffer_cache_size", 1024),
    "max_pinned_memory_size": (b"max_pinned_memory_size", 1024),
}


def get(config_name: str) -> Any:
    """Returns a property of the driver, such as "poll_mode". Raises KeyError if it is unknown."""
    if config_name == "is_gds_available":
        return raw.kvikio_cufile_check_gds() == raw.KVIKIO_OK
    name, unit = _PROPERTIES[config_name]
    value = produce(c.c_uint64, raw.kvikio_cufile_get_property, name)
    return value // unit if unit else bool(value)


def _put(config_name: str, value: Any) -> None:
    name, unit = _PROPERTIES[config_name]
    check(raw.kvikio_cufile_set_property(name, unsigned(value * (unit or 1), config_name)))


def set(*config: Any) -> ConfigContextManager:
    """Changes properties, with arguments as for `kvikio.defaults.set`.

    cuFile 1.14 and later refuse the change, since reading the old value opens the driver.
    """
    return ConfigContextManager(config, get, _put)


class DriverProperties:
    """Gets and sets the driver's properties as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in (*_PROPERTIES, "is_gds_available"):
            raise AttributeError(name)
        return get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        _put(name, value)


properties = DriverProperties()


def libcufile_version() -> tuple[int, int]:
    """Returns libcufile's major and minor version."""
    version = produce(c.c_int32, raw.kvikio_cufile_version)
    return version // 1000, version % 1000 // 10


def driver_open() -> None:
    """Opens cuFile's driver now, and not on first use. Raises if there is no cuFile."""
    check(raw.kvikio_cufile_open())


def driver_close() -> None:
    """Leaves the driver open, since files may be using it. Raises if there is no cuFile."""
    driver_open()


def initialize() -> None:
    """Does what `driver_open` does."""
    driver_open()
