"""Tokenising and checking lines of JSON, with no loop over their bytes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.keys.columns import stretches, to_numpy
from gpusort.text.search import escaped_places
from gpusort.text.source import CR, LF

MAX_DEPTH = 10_000

# What a byte begins. NAME and MEMBER_COMMA are told from STRING and COMMA by where they stand.
SPACE, OBJECT, ARRAY, OBJECT_END, ARRAY_END, COLON, COMMA, LINE_END, STRING, SCALAR = range(10)
_NAME, _MEMBER_COMMA = 10, 11

_KIND_OF_BYTE = np.full(256, SCALAR, np.uint8)
_KIND_OF_BYTE[list(b" \t\r{[}]:,\n")] = SPACE, SPACE, *range(STRING)
DEPTH_STEPS = np.array([0, 1, 1, -1, -1, *[0] * 7], np.int8)

_VALUE_STARTS = [OBJECT, ARRAY, STRING, SCALAR]
_MAY_FOLLOW = np.zeros((12, 12), bool)
for _before, _after in (
    ([LINE_END], [*_VALUE_STARTS, LINE_END]),
    ([ARRAY], [*_VALUE_STARTS, ARRAY_END]),
    ([COMMA, COLON], _VALUE_STARTS),
    ([OBJECT], [_NAME, OBJECT_END]),
    ([_MEMBER_COMMA], [_NAME]),
    ([_NAME], [COLON]),
    (
        [OBJECT_END, ARRAY_END, STRING, SCALAR],
        [COMMA, _MEMBER_COMMA, OBJECT_END, ARRAY_END, LINE_END],
    ),
):
    _MAY_FOLLOW[np.ix_(_before, _after)] = True

# Python writes NaN and Infinity, though JSON has neither.
_SCALAR = r"^(?:true|false|null|NaN|-?Infinity|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?)$"
_STRING = r'^"(?:[^\\\x00-\x1F]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"$'


class Tokens(NamedTuple):
    kinds: Array
    starts: Array
    stops: Array
    depths: Array  # after the token


def string_quotes(data: Array) -> Array:
    """The quotes that no backslash escapes. `data` must not begin within an escape."""
    quotes, escaped = np.flatnonzero(data == ord('"')), escaped_places(data)
    return quotes[~np.isin(quotes, escaped)] if escaped.size else quotes


def kinds_outside_strings(data: Array, quotes: Array, begins_inside: bool = False) -> Array:
    """Each byte's kind. A string shows as its opening quote, followed by spaces."""
    flips = np.zeros(data.size + 1, bool)
    flips[0], flips[quotes + 1] = not begins_inside, True
    kinds: Array = _KIND_OF_BYTE[data]
    kinds[quotes] = STRING
    kinds *= np.logical_xor.accumulate(flips, out=flips)[:-1]
    return kinds


def tokenise(data: Array, place: Callable[[int], str]) -> Tokens:
    """Whole lines, each of which must be blank or one valid value."""

    def check(positions: Array, faults: dict[str, Array]) -> None:
        """Complain of the earliest, since one fault brings on others."""
        firsts = [
            (int(mask.argmax()), complaint) for complaint, mask in faults.items() if mask.any()
        ]
        if firsts:
            index, complaint = min(firsts, key=lambda first: first[0])
            position = int(positions[index])
            found = data[position : position + 30].tobytes().splitlines()[0].strip()
            near = f"at {found.decode(errors='replace')!r}" if found else "at the line's end"
            raise InputError(
                f"{place(position)}: invalid JSON {near}: {complaint}. "
                "Correct it, and check that the file is whole."
            )

    quotes, breaks = string_quotes(data), np.flatnonzero((data == LF) | (data == CR))
    check(breaks, {"a string is not closed": quotes.searchsorted(breaks) % 2 == 1})
    kinds, starts, stops = _found(data, quotes)
    depths = np.cumsum(DEPTH_STEPS[kinds], dtype=np.int32)
    check(starts, {f"values nest more than {MAX_DEPTH:,} deep": depths > MAX_DEPTH})
    is_stray = (depths < 0) | ((kinds == COMMA) & (depths == 0))
    roles, is_mismatched = _roles(kinds, depths)
    is_misspelt = np.zeros(kinds.size, bool)
    for kind, pattern in ((SCALAR, _SCALAR), (STRING, _STRING)):
        own = kinds == kind
        fits = pc.match_substring_regex(stretches(data, starts[own], stops[own]), pattern)
        is_misspelt[own] = ~to_numpy(fits)
    faults = {
        "it is no string, number, true, false or null": is_misspelt,
        "the brackets do not balance": is_stray | ((kinds == LINE_END) & (depths > 0)),
        "this bracket closes the other kind": is_mismatched,
        "it cannot stand here": ~_MAY_FOLLOW[np.append(LINE_END, roles[:-1]), roles],
    }
    check(starts, faults)
    return Tokens(kinds, starts, stops, depths)


def find_tokens(data: Array) -> Tokens:
    """For text that is known to be valid, and ends in a line end."""
    kinds, starts, stops = _found(data, string_quotes(data))
    return Tokens(kinds, starts, stops, np.cumsum(DEPTH_STEPS[kinds], dtype=np.int32))


def _found(data: Array, quotes: Array) -> tuple[Array, Array, Array]:
    """Each token's kind, start and stop. Masks as long as the data are reused."""
    by_byte = kinds_outside_strings(data, quotes)
    mask = by_byte == SCALAR
    scalar_stops = np.flatnonzero(mask[:-1] > mask[1:]) + 1
    mask[1:] &= mask[:-1]  # within a scalar
    mask[0] = False
    starts = np.flatnonzero(np.less(mask, by_byte != SPACE, out=mask))
    kinds, stops = by_byte[starts], starts + 1
    stops[kinds == STRING], stops[kinds == SCALAR] = quotes[1::2] + 1, scalar_stops
    return kinds, starts, stops


def _roles(kinds: Array, depths: Array) -> tuple[Array, Array]:
    """Kinds with names and members' commas told apart, and the brackets that close wrongly."""
    is_end = (kinds == OBJECT_END) | (kinds == ARRAY_END)
    marks = np.flatnonzero((DEPTH_STEPS[kinds] != 0) | (kinds == COMMA))
    # Level by level, a bracket is followed by its own commas and its own end.
    marks = marks[(depths + is_end)[marks].astype(np.uint16).argsort(kind="stable")]
    latest = np.maximum.accumulate(
        np.where(DEPTH_STEPS[kinds[marks]] > 0, np.arange(marks.size), 0)
    )
    in_object = np.zeros(kinds.size, bool)
    in_object[marks] = kinds[marks[latest]] == OBJECT
    roles = np.where((kinds == COMMA) & in_object, _MEMBER_COMMA, kinds)
    roles[1:][(kinds[1:] == STRING) & np.isin(roles[:-1], (OBJECT, _MEMBER_COMMA))] = _NAME
    return roles, is_end & (in_object != (kinds == OBJECT_END))
