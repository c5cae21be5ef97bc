import dataclasses
import json
import pickle

import numpy as np
import pytest
from support import OnDevice

import kvikio
from kvikio import defaults

CHANGES = {
    "compat_mode": kvikio.CompatMode.OFF,
    "num_threads": 3,
    "task_size": 4096,
    "gds_threshold": 0,
    "bounce_buffer_size": 1 << 20,
    "http_max_attempts": 7,
    "http_status_codes": [429, 503],
    "http_timeout": 5,
    "auto_direct_io_read": True,
    "auto_direct_io_write": False,
    "remote_io_backend": kvikio.RemoteIOBackend.MULTI_POLL,
    "remote_io_num_reactors": 2,
    "remote_io_reactor_dispatch": kvikio.RemoteReactorDispatch.PER_PREAD,
    "remote_io_max_concurrent_requests": 9,
    "hdf5_library": "/a b/libhdf5.so",
    "log_level": "ERROR",
}


def test_each_setting_changes_for_a_block():
    before = {name: defaults.get(name) for name in CHANGES}
    with defaults.set(CHANGES):
        assert {name: repr(defaults.get(name)) for name in CHANGES} == {
            name: repr(value) for name, value in CHANGES.items()
        }
        assert not defaults.is_compat_mode_preferred()
    pytest.raises(ValueError, defaults.set, {"num_threads": 2, "task_size": -1})
    pytest.raises(KeyError, defaults.set, "no_such_thing", 1)
    pytest.raises(ValueError, defaults.set, "num_threads")
    assert {name: defaults.get(name) for name in CHANGES} == before
    with defaults.set({"compat_mode": True, "task_size": "2 MiB"}):
        assert (defaults.get("compat_mode"), defaults.get("task_size")) == (
            kvikio.CompatMode.ON,
            2 << 20,
        )


def test_a_monitor_counts_transfers():
    with kvikio.SummaryMonitor() as monitor, kvikio.CuFile("a", "w+") as file:
        file.write(bytes(100))
        earlier = monitor.get()
        file.read(bytearray(60))
        assert (monitor.since(earlier).bytes_read, monitor.since(earlier).bytes_written) == (60, 0)
    summary = monitor.get()
    assert (summary.num_ops, summary.by_backend["POSIX"]["bytes_transferred"]) == (2, 160)
    assert dataclasses.asdict(summary) == json.loads(summary.to_json())
    assert pickle.loads(pickle.dumps(summary)).report() == str(summary)
    assert kvikio.Summary.deserialize(summary.serialize()) == summary


def test_the_page_cache_calls():
    with open("a", "wb+") as file:
        file.write(bytes(1 << 20))
        file.flush()
        cached, total = kvikio.get_page_cache_info("a")
        assert cached == total > 0
        kvikio.drop_file_page_cache(file)
        assert kvikio.get_page_cache_info(file.fileno()) == (0, total)


def test_cufile_and_bounce_buffers():
    buffer = OnDevice(np.zeros(1 << 20))
    with kvikio.CuFile("a", "w") as file:
        file.write(buffer)
    assert kvikio.bounce_buffer_free() > 0
    assert kvikio.bounce_buffer_free() == 0
    kvikio.memory_register(buffer)
    kvikio.memory_deregister(buffer)
    pytest.raises(ValueError, kvikio.memory_register, bytearray(4))
    driver = kvikio.cufile_driver
    assert driver.libcufile_version() >= (1, 8)
    assert driver.properties.poll_thresh_size == driver.get("poll_thresh_size") > 0
    assert isinstance(driver.get("is_gds_available"), bool)
    pytest.raises(KeyError, driver.get, "nothing")


def test_a_wrong_value_raises_the_type_that_kvikio_does():
    for kind in (OverflowError, ValueError):
        pytest.raises(kind, defaults.set, "gds_threshold", -1).match("GDS_THRESHOLD")
    for value in (0, ["a"]):
        pytest.raises(TypeError, defaults.set, "http_status_codes", value)
    assert not isinstance(pytest.raises(ValueError, defaults.set, "task_size", 0).value, TypeError)


def test_an_empty_list_of_statuses_retries_none():
    with defaults.set("http_status_codes", []):
        assert defaults.get("http_status_codes") == []
