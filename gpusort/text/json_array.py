"""Where the elements of one JSON array lie."""

import re
from typing import NamedTuple

import numpy as np

from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.text import json_scan, source
from gpusort.text.source import CR, LF, Text

_NOT_SPACE = re.compile(rb"[^ \t\r\n]")


class Elements(NamedTuple):
    opening: int  # the bracket before the first
    ends: Array  # the comma or the bracket after each

    def as_lines(self, text: Text) -> Array:
        """A copy of the bytes after `opening`, with one element on each line."""
        if not self.ends.size:
            return np.array([LF], np.uint8)
        borders = np.append(self.opening, self.ends)
        if (sizes := np.diff(borders)).max() > source.MAX_RECORD_BYTES:
            raise text.too_long(after_spaces(text.data, borders[sizes.argmax()] + 1, self.ends[-1]))
        data = text.data[self.opening + 1 : self.ends[-1] + 1].copy()
        data[data == LF] = CR  # a space outside a string, and as invalid within one
        data[self.ends - self.opening - 1] = LF
        return data


def find_elements(text: Text) -> Elements:
    size = text.data.size
    opening = after_spaces(text.data, 0, size)
    if text.data[opening] != ord("["):
        raise _not_one_array(text, opening)
    places, steps = find_marks(text.data, False)
    depths = np.cumsum(steps)
    closing = size - 1 if depths.all() else int(places[np.argmax(depths == 0)])
    commas = places[(depths == 1) & (steps == 0) & (places < closing)]
    is_empty = after_spaces(text.data, opening + 1, closing) == closing
    elements = Elements(opening, commas if is_empty else np.append(commas, closing))
    is_closed = text.data[closing] == ord("]")
    rest = after_spaces(text.data, closing + 1, size) if is_closed else closing
    if rest < size:
        # A missing quote or bracket shows only here, but lies within an element.
        json_scan.tokenise(elements.as_lines(text), lambda at: text.place(opening + 1 + at))
        raise _not_one_array(text, rest)
    return elements


def find_marks(data: Array, is_quoted: bool) -> tuple[Array, Array]:
    """The brackets and commas outside strings, and how each changes the depth."""
    kinds = json_scan.kinds_outside_strings(data, json_scan.string_quotes(data), is_quoted)
    is_mark = (json_scan.DEPTH_STEPS[kinds] != 0) | (kinds == json_scan.COMMA)
    return np.flatnonzero(is_mark), json_scan.DEPTH_STEPS[kinds[is_mark]]


def depth_changes(data: Array) -> tuple[bool, tuple[int, int]]:
    """Whether its quotes are odd, and how it changes the depth from outside and inside a string."""
    quotes, folded = json_scan.string_quotes(data), data | 32  # square brackets become braces
    changes = np.zeros(2, np.int64)
    for bracket, step in (("{", 1), ("}", -1)):
        quotes_before = quotes.searchsorted(np.flatnonzero(folded == ord(bracket)))
        changes += step * np.bincount(quotes_before % 2, minlength=2)
    return quotes.size % 2 == 1, (int(changes[0]), int(changes[1]))


def after_spaces(data: Array, start: int, stop: int) -> int:
    found = _NOT_SPACE.search(data.data, start, stop)
    return found.start() if found else stop


def _not_one_array(text: Text, position: int) -> InputError:
    return InputError(
        f"{text.place(position)}: invalid JSON, or not one array from the first byte to the last. "
        "Check that the file is whole or, if it holds one value on each line, use format=jsonl."
    )
