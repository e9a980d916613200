"""The first few keys of an array, and the first row of each key."""

from functools import partial

import numpy as np
import pytest
from sorting import DTYPES, SHAPES, random_bits, stable_order

from gpusort import VerificationError, words
from gpusort.devices import WordRun


def pick_on(group, array, *, descending=False, indices=False, unique=False, limit=None):
    new_sink = partial(words.ArraySink, dtype=np.dtype(np.int64) if indices else array.dtype)
    source, request = words.HostSource.of(array), words.Request(descending, indices)
    return words.pick(group, source, new_sink, request, unique=unique, limit=limit).array


def check_picks(group, array, descending, *, unique=False, limit=None):
    order = stable_order(array, descending)
    if unique:
        left, right = array[order[:-1]], array[order[1:]]
        repeats = (left == right) | ((left != left) & (right != right))
        order = order[np.concatenate([[True], ~repeats])]
    options = {"descending": descending, "unique": unique, "limit": limit}
    assert np.array_equal(pick_on(group, array, indices=True, **options), order[:limit])
    assert pick_on(group, array, **options).tobytes() == array[order[:limit]].tobytes()


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(trio, dtype, descending):
    array = np.tile(random_bits(dtype, 5_001), 2).astype(dtype)
    check_picks(trio, array, descending, limit=37)
    check_picks(trio, array, descending, unique=True)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_distribution(trio, shape):
    array = SHAPES[shape](np.random.default_rng(2), 30_011)
    for descending, limit in ((False, 1), (True, 300), (False, array.size)):
        check_picks(trio, array, descending, limit=limit)
        check_picks(trio, array, descending, unique=True, limit=limit)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(
    "array",
    [
        np.array([np.nan, np.inf, 0.0, -np.nan, -0.0, -np.inf, 5e-324]),
        np.array(["NaT", 2**63 - 1, -(2**63) + 1, "NaT", 0], "m8[s]"),
        np.array([2**63 - 1, -(2**63), 0]),
        np.array([7], "u1"),
    ],
)
def test_the_ends_of_each_range(trio, array, descending):
    check_picks(trio, array, descending, limit=array.size)
    check_picks(trio, array, descending, unique=True)


def test_a_sample_that_misses_all_small_keys(trio):
    array = np.arange(40_000)
    array[::20] += 10**6  # the step of the sample
    check_picks(trio, array, False, limit=100)


def losing_a_row(words, rows):
    return np.delete(words, 0), np.delete(rows, 0)


def repeating_a_row(words, rows):
    return np.insert(words, 0, words[0]), np.insert(rows, 0, rows[0])


def taking_a_later_row_of_the_key(words, rows):
    rows[0] += 1
    return words, rows


def making_up_a_row(words, rows):
    rows[0] = 2**31
    return words, rows


@pytest.mark.parametrize(
    "damage", [losing_a_row, repeating_a_row, taking_a_later_row_of_the_key, making_up_a_row]
)
@pytest.mark.parametrize(("step", "unique"), [("until", False), ("distinct", True)])
def test_wrong_picks_fail(trio, monkeypatch, step, unique, damage):
    device = trio.devices[0]
    honest = getattr(device.picks, step)

    def dishonest(*arguments):
        return WordRun(*map(device.from_host, damage(*map(device.to_host, honest(*arguments)))))

    monkeypatch.setattr(device.picks, step, dishonest)
    with pytest.raises(VerificationError):
        pick_on(trio, np.arange(9_000) // 2, unique=unique, limit=10)
