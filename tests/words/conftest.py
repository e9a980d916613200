import functools

import pytest

from gpusort.devices import open_devices
from gpusort.tuning import Tuning

# Small inputs take the paths of large ones: stripes, tiles and many chunks.
EAGER = Tuning(
    least_rows_to_narrow=0,
    least_rows_to_glance=45_000,
    least_segment_rows_in_words=10_000,
    least_rows_to_partition=0,
    least_stripe_rows=9_000,
    staging_bytes=2**18,
    cpu_chunk_rows=2**13,
)


def choices(*counts, kinds=("cpu:", "cuda:0/")):
    return [
        pytest.param(
            (f"{kind}{count}", peers),
            id=f"{kind}{count}{'' if peers else '-copying'}",
            marks=[pytest.mark.gpu] if "cuda" in kind else [],
        )
        for kind in kinds
        for count in counts
        for peers in ([True, False] if count > 1 else [True])
    ]


@functools.cache
def _opened(devices, peer_access):
    return open_devices(devices, peer_access=peer_access, tuning=EAGER)


@pytest.fixture(params=choices(1, 2, 3, 8, 16))
def group(request):
    """Every kind and count of devices, with and without peer access."""
    return _opened(*request.param)


@pytest.fixture(params=choices(3))
def trio(request):
    return _opened(*request.param)


@pytest.fixture(params=choices(1, 3, kinds=["cuda:0/"]))
def slices(request):
    return _opened(*request.param)


@pytest.fixture(params=[choice for choice in choices(1, 3, 16) if "copying" not in choice.id])
def peers(request):
    """Devices that all reach each other."""
    return _opened(*request.param)


@pytest.fixture
def lone():
    return _opened("cuda:0", True)
