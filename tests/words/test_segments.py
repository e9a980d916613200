"""Keys that are cut into segments, each of which is sorted on its own."""

import numpy as np
import pytest
from sorting import DTYPES, SHAPES, random_bits, sort_on, stable_order

from gpusort import VerificationError
from gpusort.devices import WordRun


def check_segments(group, matrix, descending=False):
    order = np.stack([stable_order(row, descending) for row in matrix])
    options = {"descending": descending, "segment_rows": matrix.shape[1]}
    result = sort_on(group, matrix.ravel(), **options)
    assert result.tobytes() == np.take_along_axis(matrix, order, 1).tobytes()
    assert np.array_equal(sort_on(group, matrix.ravel(), indices=True, **options), order.ravel())


@pytest.mark.parametrize("length", [1, 2, 7, 26, 255, 256, 3_584, 4_608, 4_609, 30_001])
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "u8"])
def test_segments_of_any_length(trio, dtype, length):
    count = min(200, 3 + 30_000 // length)
    check_segments(trio, random_bits(dtype, count * length, length).reshape(count, length))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_descending(trio, dtype):
    check_segments(trio, random_bits(dtype, 5 * 5_001).reshape(5, -1), descending=True)


@pytest.mark.parametrize("length", [20, 900, 18_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_distribution(trio, shape, length):
    keys = SHAPES[shape](np.random.default_rng(1), 54_000)
    check_segments(trio, keys.reshape(-1, length)[:60])


def last_of_two_segments_change_places(array):
    array[[99, 199]] = array[[199, 99]]


def neighbours_change_places(array):
    array[[150, 151]] = array[[151, 150]]


@pytest.mark.parametrize("indices", [False, True])
@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (last_of_two_segments_change_places, "not those of the input"),  # both stay in order
        (neighbours_change_places, "out of order"),
    ],
)
def test_a_key_in_the_wrong_place_fails(trio, monkeypatch, damage, fault, indices):
    device = trio.devices[1]
    honest = device.sort

    def damaged(buffer):
        damage(array := device.to_host(buffer))
        return device.from_host(array)

    monkeypatch.setattr(
        device, "sort", lambda *given: WordRun(*(own and damaged(own) for own in honest(*given)))
    )
    keys = np.arange(600, dtype="u2").reshape(100, 6).T.ravel() << 6
    with pytest.raises(VerificationError, match=fault):
        sort_on(trio, keys, indices=indices, segment_rows=100)


@pytest.mark.parametrize("indices", [False, True])
def test_a_key_that_gains_a_high_bit_and_goes_last_fails(trio, monkeypatch, indices):
    device, length = trio.devices[1], 10_000  # so long that the words hold the rows
    honest = device.sort

    def dishonest(*arguments):
        words = device.to_host(honest(*arguments).words)
        words[50] |= 1 << 8 * words.itemsize - 1
        words[:length].sort()
        return WordRun(device.from_host(words))

    monkeypatch.setattr(device, "sort", dishonest)
    with pytest.raises(VerificationError, match="out of order"):
        sort_on(trio, random_bits("u2", 6 * length) << 6, indices=indices, segment_rows=length)
