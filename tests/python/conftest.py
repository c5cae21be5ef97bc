"""These tests run against the installed wheel, with a real driver or the double."""

import os

import pytest

import kvikio


def pytest_addoption(parser):
    parser.addoption("--hdf5", action="append", help="a libhdf5 to test with; may be repeated")
    parser.addoption(
        "--mutations", type=int, default=240, help="how many damaged HDF5 files to try"
    )
    parser.addoption("--gpu", action="store_true", help="also run what needs a GPU")


def pytest_generate_tests(metafunc):
    if "libhdf5" in metafunc.fixturenames:
        metafunc.parametrize("libhdf5", metafunc.config.getoption("hdf5") or [""], indirect=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not item.config.getoption("gpu"):
        pytest.skip("needs a GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not report.longrepr[2].endswith("needs a GPU"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def libhdf5(request):
    with kvikio.defaults.set("hdf5_library", request.param):
        yield
