"""Words keep the keys' order, lose nothing, and are as narrow as the data allows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from sorting import DTYPES, stable_order

from gpusort.keys import Carry, Codec, KeyType, Survey
from gpusort.keys.codec import widest_codec


def fit(array, *, rows=None, descending=False, indices=False):
    key_type = KeyType(array.dtype)
    survey = Survey.of(key_type, array.view(key_type.bits), None)
    return Codec.fit(key_type, survey, rows or array.size, descending=descending, indices=indices)


@settings(max_examples=600, derandomize=True, deadline=None)
@given(arrays.arrays(st.sampled_from(DTYPES), st.integers(1, 8)), st.booleans())
def test_words_order_as_keys_do_and_decode_to_them(array, descending):
    codec = fit(array, descending=descending)
    native = codec.key_type.native(array.view(codec.key_type.bits))
    words = codec.encode(native)
    assert int(words.max()) < 2**codec.width
    assert np.array_equal(np.argsort(words, kind="stable"), stable_order(array, descending))
    if codec.carry is Carry.NOTHING:
        assert np.array_equal(codec.decode(words), native)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(arrays.arrays(st.sampled_from(DTYPES), st.integers(1, 8)), st.booleans())
def test_the_widest_codec_fits_any_keys(array, descending):
    codec = widest_codec(KeyType(array.dtype), array.size, descending=descending, indices=True)
    words = codec.encode(codec.key_type.native(array.view(codec.key_type.bits)))
    assert np.array_equal(np.argsort(words, kind="stable"), stable_order(array, descending))
    assert np.array_equal(codec.encode(codec.decode(words)), words)


@pytest.mark.parametrize(("rows", "carry"), [(2**32, Carry.ROW_IN_WORD), (2**32 + 1, Carry.ROW)])
def test_words_take_the_rows_only_where_they_have_room(rows, carry):
    codec = fit(np.array([-(2**31), 1, 2**31 - 1], "i4"), rows=rows, indices=True)
    assert codec.with_rows_in_words(rows).carry is carry


@pytest.mark.parametrize(
    ("array", "width", "word"),
    [
        (np.array([-100, 100, 1]), 8, "u1"),
        (np.array([2**40 - 1, 2**40]), 1, "u1"),
        (np.array(["2026-01-01T00:00:00.001", "2026-01-31", "NaT"], "M8[ms]"), 32, "u4"),
        (np.array([-3.0, 0.0, 1.0, 2.0]), 3, "u1"),
        (np.array([0, 2**64 - 1], "u8"), 64, "u8"),
    ],
)
def test_words_are_narrow(array, width, word):
    assert (fit(array).width, fit(array).word) == (width, np.dtype(word))


def test_keys_that_are_words_already_are_left_alone():
    assert fit(np.array([1, 2**62])).is_identity
    assert not fit(np.array([1, 2**62]), descending=True).is_identity
    assert not fit(np.array([-1, 2**62])).is_identity


@pytest.mark.parametrize(
    ("values", "carry"),
    [
        ([1.0, -0.0, -np.nan, -np.nan], Carry.NOTHING),
        ([0.0, -0.0], Carry.BITS),
        ([np.nan, -np.nan], Carry.BITS),
    ],
)
def test_bits_are_carried_only_where_equal_keys_differ(values, carry):
    assert fit(np.array(values)).carry is carry


@pytest.mark.parametrize(("rows", "value"), [(2**32, "u4"), (2**32 + 1, "u8")])
def test_row_numbers_widen_when_they_must(rows, value):
    assert fit(np.arange(3), rows=rows, indices=True).value == np.dtype(value)
