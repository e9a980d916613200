from contextlib import ExitStack
from functools import cache

import pytest

from gpusort.devices import open_devices

ON_GPU = [pytest.param(own, marks=pytest.mark.gpu) for own in ("cuda:0", "cuda:0/3", "cuda:0/8")]


@pytest.fixture(scope="session")
def opened():
    with ExitStack() as stack:
        yield cache(lambda devices: stack.enter_context(open_devices(devices)))


@pytest.fixture(params=["cpu:1", "cpu:3", "cpu:8", *ON_GPU])
def group(request, opened):
    return opened(request.param)


@pytest.fixture(params=["cpu:1", ON_GPU[0]])
def lone(request, opened):
    return opened(request.param)
