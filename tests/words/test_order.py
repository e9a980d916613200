"""The order is NumPy's stable one, bit for bit, on any devices."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from sorting import DTYPES, SHAPES, check, random_bits, sort_on, stable_order

from gpusort import words
from gpusort.keys import codec
from gpusort.words.full_range import uses_full_range


def test_the_oracle_keeps_ties_and_puts_nan_last():
    array = np.array([np.nan, 2, -0.0, 2, 0.0, -np.nan, 5])
    assert stable_order(array).tolist() == [2, 4, 1, 3, 6, 0, 5]
    assert stable_order(array, descending=True).tolist() == [6, 1, 3, 2, 4, 0, 5]


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(arrays.arrays(st.sampled_from(DTYPES), st.integers(0, 60)), st.booleans())
def test_any_small_array(group, array, descending):
    check(group, array, descending)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_random_bits_of_every_dtype(trio, dtype, descending):
    check(trio, random_bits(dtype, 40_001), descending)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_extremes_of_every_dtype(trio, dtype):
    dtype = np.dtype(dtype)
    sign = 1 << (8 * dtype.itemsize - 1)
    edges = [0, 1] if dtype.kind == "b" else [0, 1, sign - 1, sign, sign + 1, 2 * sign - 1]
    array = np.array(edges * 3, f"{dtype.str[0]}u{dtype.itemsize}").view(dtype)
    for descending in (False, True):
        check(trio, array, descending)
        for edge in range(len(edges)):
            check(trio, array[edge :: len(edges)], descending)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_data(group, shape):
    array = SHAPES[shape](np.random.default_rng(1), 100_003)
    check(group, array, descending=len(group.devices) == 2)


def test_spellings_that_differ_only_across_devices(trio):
    array = np.array([-0.0, 1, 0.0, 1, np.nan, -np.nan])
    assert sort_on(trio, array).tobytes() == array[[0, 2, 1, 3, 4, 5]].tobytes()


@pytest.mark.parametrize("dtype", ["u1", "i4", "f8"])
def test_row_numbers_of_64_bits(trio, monkeypatch, dtype):
    monkeypatch.setattr(codec, "row_dtype", lambda rows: np.dtype(np.uint64))
    monkeypatch.setattr(codec.Codec, "with_rows_in_words", lambda own, rows: own)
    check(trio, random_bits(dtype, 50_000))


@pytest.mark.parametrize("key_bits", [17, 48, 49])
def test_rows_that_just_fit_in_the_words_or_do_not(trio, key_bits):
    check(trio, random_bits("u8", 2**16) >> 64 - key_bits, descending=True)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i4", "u8", "i8", ">u8"])
def test_keys_that_use_the_full_range(trio, dtype, descending):
    array = random_bits(dtype, 50_000)
    assert uses_full_range(trio, words.HostSource.of(array), words.Request())
    check(trio, array, descending)


@pytest.mark.parametrize(("place", "is_seen"), [(0, True), (5_000, False)])
def test_one_wide_key_within_the_glance_or_beyond(trio, place, is_seen):
    array = random_bits("u8", 50_000) >> 40
    array[place] = 2**64 - 1
    assert uses_full_range(trio, words.HostSource.of(array), words.Request()) == is_seen
    check(trio, array)
