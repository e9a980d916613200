from contextlib import ExitStack
from functools import cache

import pytest
from texts import Sorter

from gpusort import parallel
from gpusort.devices import open_devices
from gpusort.formats import dataset


def on_gpu(devices):
    return pytest.param(devices, marks=pytest.mark.gpu)


@pytest.fixture(scope="session")
def group_of():
    with ExitStack() as stack:
        yield cache(lambda devices: stack.enter_context(open_devices(devices)))


@pytest.fixture(params=["cpu:1", "streaming", on_gpu("cuda:0")])
def sort(request, group_of, tmp_path):
    if request.param == "streaming":
        request.getfixturevalue("streaming")
        return Sorter(group_of("cpu:1"), tmp_path)
    return Sorter(group_of(request.param), tmp_path)


@pytest.fixture(
    params=["cpu:1", "cpu:3", "cpu:8", *map(on_gpu, ["cuda:0", "cuda:0/3", "cuda:0/8"])]
)
def sort_on_each(request, group_of, tmp_path):
    return Sorter(group_of(request.param), tmp_path)


@pytest.fixture
def batches_of(monkeypatch):
    """Puts the borders between batches all over a small input."""

    def shrink(size, rows=7):
        monkeypatch.setattr(dataset, "PIECE_BYTES", size)
        monkeypatch.setattr(parallel, "BATCH_ROWS", rows)

    return shrink
