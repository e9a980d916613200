import numpy as np
import pytest

from gpusort.keys.hilbert import hilbert_index


@pytest.mark.parametrize(("axes", "bits"), [(2, 6), (3, 4), (4, 3), (5, 2), (8, 2)])
def test_the_curve_visits_each_cell_once_and_never_jumps(axes, bits):
    grid = np.indices([2**bits] * axes, np.uint16).reshape(axes, -1)
    index = hilbert_index(list(grid), bits)
    assert np.array_equal(np.sort(index), np.arange(index.size))
    steps = np.diff(grid[:, index.argsort()].astype(int))
    assert (np.abs(steps).sum(axis=0) == 1).all()


def test_all_64_bits_are_used():
    points = np.random.default_rng(0).integers(256, size=(8, 1_000), dtype=np.uint16)
    assert np.array_equal(hilbert_index(list(points), 8) >> 48, hilbert_index(list(points >> 6), 2))
