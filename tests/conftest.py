import pytest
from processes import Processes, Stack

from gpusort import DeviceError, row_files
from gpusort.devices.cuda import count_gpus
from gpusort.streaming.budget import Budget


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="Fail any test that skips for want of a program."
    )


def pytest_collection_modifyitems(items):
    """The faults mostly wait, so they come first, while other tests can keep the cores busy."""
    items.sort(key=lambda item: item.path.name != "test_faults.py")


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


@pytest.fixture
def streaming(monkeypatch):
    """Rows never fit in memory, and pass through it in a few dozen pieces, however few they are."""
    sort_stream = row_files.sort_stream

    def in_pieces(job, inputs, results):
        size = sum(source.path.stat().st_size for source in inputs)
        monkeypatch.setattr(row_files, "Budget", lambda _, folder: Budget(16 * size + 999, folder))
        return sort_stream(job, inputs, results)

    monkeypatch.setattr(row_files, "sort_rows", in_pieces)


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
