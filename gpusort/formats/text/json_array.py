"""Where the elements of a file's one JSON array lie."""

import re
from typing import NamedTuple

import numpy as np

from gpusort.errors import InputError
from gpusort.formats import dataset
from gpusort.formats.text import json_scan, source
from gpusort.formats.text.records import concatenated
from gpusort.formats.text.source import CR, LF, File, Text
from gpusort.keys import Array
from gpusort.parallel import in_parallel

_NOT_SPACE = re.compile(rb"[^ \t\r\n]")


class Elements(NamedTuple):
    opening: int  # the bracket or the comma before the first
    ends: Array  # the comma or the bracket after each

    def batches(self) -> list["Elements"]:
        firsts = np.flatnonzero(np.diff(self.ends // dataset.PIECE_BYTES, prepend=-1))
        openings = np.append(self.opening, self.ends)[firsts]
        return list(map(Elements, openings.tolist(), np.split(self.ends, firsts[1:])))

    def as_lines(self, text: Text) -> Array:
        """A copy of the bytes after `opening`, with one element on each line."""
        borders = np.append(self.opening, self.ends)
        if (sizes := np.diff(borders)).max() > source.MAX_RECORD_BYTES:
            raise text.too_long(after_spaces(text, borders[sizes.argmax()] + 1, self.ends[-1]))
        data = text.data[self.opening + 1 : self.ends[-1] + 1].copy()
        data[data == LF] = CR  # a space outside a string, and as invalid within one
        data[self.ends - self.opening - 1] = LF
        return data


def find_elements(text: Text, file: File) -> Elements:
    """A blank file has none."""
    opening = after_spaces(text, file.start, file.stop)
    if opening == file.stop:
        return Elements(opening, concatenated([]))
    if text.data[opening] != ord("["):
        raise _not_one_array(text, opening)
    places, steps = _marks(text, opening, file.stop)
    depths = np.cumsum(steps)
    closing = file.stop - 1 if depths.all() else int(places[np.argmax(depths == 0)])
    commas = places[(depths == 1) & (steps == 0) & (places < closing)]
    is_empty = after_spaces(text, opening + 1, closing) == closing
    elements = Elements(opening, commas if is_empty else np.append(commas, closing))
    is_closed = text.data[closing] == ord("]")
    rest = after_spaces(text, closing + 1, file.stop) if is_closed else closing
    if rest < file.stop:
        # A missing quote or bracket shows only here, but lies within an element.
        in_parallel(lambda batch: _check(text, batch), elements.batches())
        raise _not_one_array(text, rest)
    return elements


def _check(text: Text, batch: Elements) -> None:
    json_scan.tokenise(batch.as_lines(text), lambda at: text.place(batch.opening + 1 + at))


def _marks(text: Text, start: int, end: int) -> tuple[Array, Array]:
    """The brackets and commas outside strings, and how each changes the depth."""
    batches = []
    while start < end:
        stop = min(start + dataset.PIECE_BYTES, end)
        if text.data[stop - 1] == ord("\\"):  # an escape stays whole; the file's last byte is none
            own = text.data[start:stop].tobytes()
            stop += (len(own) - len(own.rstrip(b"\\"))) % 2
        batches.append(slice(start, stop))
        start = stop
    # Whether a batch begins within a string depends on all before it.
    quotes = in_parallel(lambda batch: json_scan.string_quotes(text.data[batch]), batches)
    inside = np.cumsum([0, *(each.size for each in quotes)]) % 2

    def marks(index: int) -> tuple[Array, Array]:
        batch = batches[index]
        kinds = json_scan.kinds_outside_strings(text.data[batch], quotes[index], inside[index])
        is_mark = (json_scan.DEPTH_STEPS[kinds] != 0) | (kinds == json_scan.COMMA)
        return np.flatnonzero(is_mark) + batch.start, json_scan.DEPTH_STEPS[kinds[is_mark]]

    places, steps = zip(*in_parallel(marks, range(len(batches))), strict=True)
    return concatenated(places), concatenated(steps)


def after_spaces(text: Text, start: int, stop: int) -> int:
    found = _NOT_SPACE.search(text.data.data, start, stop)
    return found.start() if found else stop


def _not_one_array(text: Text, position: int) -> InputError:
    return InputError(
        f"{text.place(position)}: invalid JSON, or not one array from the first byte to the last. "
        "Check that the file is whole or, if it holds one value on each line, use format=jsonl."
    )
