"""One JSON array, cut into short ones as it streams past."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpusort.formats.text import json_scan
from gpusort.formats.text.dialect import regrouped
from gpusort.formats.text.records import Frame

_SPACES = b" \t\r\n"


class ArrayCutter:
    """What is wrong with the file stays wrong in some short array, on the same line."""

    def __init__(self) -> None:
        self.frame, self.has_elements = Frame(b"", b","), False
        self._depth, self._is_inside, self._has_cut = 0, False, False

    def arrays(self, chunks: Iterable[bytes], most: int) -> Iterator[bytes]:
        is_cut = False
        for number, part in enumerate(regrouped(_whole_escapes(chunks), self._last_end, most)):
            is_cut = part.endswith(b",")
            yield self._as_array(part, number)
        if is_cut:
            yield b"["

    def _last_end(self, chunk: bytes) -> int:
        """After a comma between elements. The first cut is at the first, to learn its spacing."""
        data = np.frombuffer(chunk, np.uint8)
        quotes = json_scan.string_quotes(data)
        kinds = json_scan.kinds_outside_strings(data, quotes, self._is_inside)
        depths = np.cumsum(json_scan.DEPTH_STEPS[kinds], dtype=np.int32) + self._depth
        self._depth, self._is_inside = int(depths[-1]), self._is_inside ^ bool(quotes.size % 2)
        commas = np.flatnonzero((kinds == json_scan.COMMA) & (depths == 1))
        if not commas.size:
            return 0
        comma, self._has_cut = commas[-1 if self._has_cut else 0], True
        return int(comma) + 1

    def _as_array(self, part: bytes, number: int) -> bytes:
        is_cut = part.endswith(b",")
        opening = b"" if number else b"["
        first = len(part) - len(part.lstrip(_SPACES).removeprefix(opening).lstrip(_SPACES))
        closing = len(part) - 1 if is_cut else len(part.rstrip(_SPACES).removesuffix(b"]"))
        last = len(part[:closing].rstrip(_SPACES))
        if number == 0 and last <= first and not is_cut:
            self.frame = Frame(part, b",")
            return part
        top, between, bottom = self.frame
        if number == 0:
            top, between = part[:first], part[last:] if is_cut else b","
        elif number == 1:
            between += part[:first]
        self.frame, self.has_elements = Frame(top, between, bottom if is_cut else part[last:]), True
        stray_comma = b"," * (last <= first)  # which its neighbour's cut would hide
        rest = b"]" if is_cut else part[closing:]
        return b"".join([b"[" * bool(number), memoryview(part)[:closing], stray_comma, rest])


def _whole_escapes(chunks: Iterable[bytes]) -> Iterator[bytes]:
    opened = b""
    for given in chunks:
        chunk = opened + given
        opened = b"\\" * ((len(chunk) - len(chunk.rstrip(b"\\"))) % 2)
        if whole := chunk.removesuffix(opened):
            yield whole
    if opened:
        yield opened
