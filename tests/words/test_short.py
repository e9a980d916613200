"""A short array is sorted before its survey is read. Only GPUs do so, but any device can."""

import numpy as np
import pytest
from sorting import DTYPES, SHAPES, check, random_bits, sort_on, stable_order

from gpusort import VerificationError, words
from gpusort.devices import WordRun
from gpusort.words import job
from gpusort.words.short import sort_short


@pytest.fixture(params=["cpu:1", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def one(request, opened, monkeypatch):
    monkeypatch.setattr(job, "is_short", lambda *_: True)
    return opened(request.param)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(one, dtype, descending):
    for size in (0, 1, 5_001):
        check(one, random_bits(dtype, size), descending)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_distribution(one, shape):
    check(one, SHAPES[shape](np.random.default_rng(3), 9_001))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8", "f8", "M8[s]"])
def test_the_longest_are_partitioned(opened, dtype):
    group, length = opened("cuda:0"), 10_000
    keys = random_bits(dtype, group.tuning.least_rows_to_narrow - 1)
    assert keys.size >= group.tuning.least_rows_to_partition
    check(group, keys, descending=True)
    matrix = keys[: keys.size // length * length].reshape(-1, length)
    order = sort_on(group, matrix.ravel(), indices=True, segment_rows=length)
    assert np.array_equal(order, np.concatenate([stable_order(row) for row in matrix]))


@pytest.mark.parametrize(
    ("keys", "is_sorted"),
    [
        ([2, 0.0, -np.inf, 0.0], True),
        ([2, -0.0, -np.nan, -0.0, -np.nan], True),
        ([2, 0.0, -0.0], False),
        ([np.nan, 2, -np.nan], False),
    ],
)
def test_it_gives_up_only_where_equal_keys_differ(one, keys, is_sorted):
    array = np.array(keys, "f4")
    sink = words.ArraySink(array.size, array.dtype)
    sink.array[:] = 7
    source, request = words.HostSource.of(array), words.Request()
    assert sort_short(one.devices[0], source, sink, request) == is_sorted
    expected = array[stable_order(array)] if is_sorted else np.full_like(array, 7)
    assert sink.array.tobytes() == expected.tobytes()


@pytest.mark.parametrize("last_key", [9, np.nan])
@pytest.mark.parametrize("places", [[1, 0, 2, 3], [0, 0, 2, 3]])
def test_a_wrong_result_fails(one, monkeypatch, places, last_key):
    device = one.devices[0]
    honest = device.sort

    def dishonest(*arguments):
        return WordRun(device.from_host(device.to_host(honest(*arguments).words)[places]))

    monkeypatch.setattr(device, "sort", dishonest)
    with pytest.raises(VerificationError):
        check(one, np.array([3, 1, 2, last_key], "f4"))
