import gc
from contextlib import ExitStack
from functools import cache

import pytest
from processes import Processes, Stack
from simulated_gpu import open_simulated
from texts import Sorter

from gpusort import DeviceError
from gpusort.devices import open_devices
from gpusort.devices.cuda import count_gpus

ON_GPU = [pytest.param(own, marks=pytest.mark.gpu) for own in ("cuda:0", "cuda:0/3", "cuda:0/8")]


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="Fail any test that skips for want of a program."
    )


def pytest_collection_modifyitems(items):
    """Long tests that mostly wait come first, while other tests can keep the cores busy."""
    waiting = {"test_faults.py", "test_install.py", "test_shared_jobs.py"}
    items.sort(key=lambda item: item.path.name not in waiting)


def pytest_collection_finish():
    """Or every full collection of garbage would walk through all the tests that are to come."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            count_gpus()
        except DeviceError as reason:
            pytest.skip(str(reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if not any(item.get_closest_marker(name) for name in ("gpu", "huge", "mounts")):
        _refuse_skip(item.config, report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    _refuse_skip(collector.config, report)
    return report


def _refuse_skip(config, report):
    if report.skipped and config.getoption("--no-skips") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"--no-skips: {report.longrepr[2]}"


@pytest.fixture(scope="session")
def opened():
    """Devices by their name, which stay open for all tests. See simulated_gpu for one more kind."""
    with ExitStack() as stack:

        @cache
        def opened(devices, **options):
            kind, _, count = devices.partition(":")
            if kind == "simulated":
                return stack.enter_context(open_simulated(int(count), **options))
            return stack.enter_context(open_devices(devices, **options))

        yield opened


@pytest.fixture(params=["cpu:1", "cpu:3", "cpu:8", *ON_GPU])
def group(request, opened):
    return opened(request.param)


@pytest.fixture(params=["cpu:1", ON_GPU[0]])
def lone(request, opened):
    return opened(request.param)


@pytest.fixture(params=["cpu:1", "spilling", ON_GPU[0]])
def sort(request, opened, tmp_path):
    if request.param == "spilling":
        return Sorter(opened("cpu:2"), tmp_path, spills=True)
    return Sorter(opened(request.param), tmp_path)


@pytest.fixture
def sort_on_one(lone, tmp_path):
    return Sorter(lone, tmp_path)


@pytest.fixture
def sort_on_each(group, tmp_path):
    return Sorter(group, tmp_path)


@pytest.fixture
def processes(tmp_path):
    """Starts real services and workers for one test, and stops them after it."""
    with Processes(tmp_path) as processes:
        yield processes


@pytest.fixture
def stack(processes):
    return Stack(processes)


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """A service on three CPU devices, shared by the tests that leave it as it is."""
    with Processes(tmp_path_factory.mktemp("service")) as processes:
        yield processes.serve("--devices", "cpu:3")
