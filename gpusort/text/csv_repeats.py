"""The header where it comes again among the rows, as it does after `cat *.csv`."""

import codecs
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.keys import Array
from gpusort.keys.columns import stretches, to_numpy
from gpusort.text.csv_scan import Scan
from gpusort.text.csv_top import Top
from gpusort.text.search import holds
from gpusort.text.source import CR


class Repeats:
    """The header's comments and units come again with it, and so does a byte-order mark."""

    def __init__(self, top: Top) -> None:
        self._newline, lines = top.syntax.newline, set(top.repeatable)
        delimiter = chr(top.syntax.delimiter)
        if top.width < 2 or (top.header and not _could_be_no_row(top.header)):
            lines = set()
        elif top.header and not any(delimiter in name or '"' in name for name in top.header):
            lines.add(delimiter.join(top.header).encode())
            lines.add(delimiter.join(f'"{name}"' for name in top.header).encode())
        self._records = lines | {codecs.BOM_UTF8 + line for line in lines}
        self._first_lines = {
            own.split(bytes([self._newline]))[0].rstrip(b"\r") for own in self._records
        }
        self._words = {_telling_word(line, top.syntax.delimiter) for line in lines}
        # A text that lacks one byte of a word lacks the word, so a byte is chosen that rows lack.
        usual = Counter("".join(cell for row in top.rows for cell in row).encode(errors="replace"))
        self.suspects = bytes(
            min(word, key=usual.__getitem__, default=self._newline) for word in self._words
        )

    def drop_from(self, scan: Scan) -> None:
        scan.drop(_are_among(self._records, scan.data, scan.starts, scan.ends))

    def may_be_in(self, data: Array) -> bool:
        """For whole lines, even if they begin within a quoted cell."""
        if not any(holds(data, word) for word in self._words):
            return False
        ends = np.append(np.flatnonzero(data == self._newline), data.size)
        starts = np.append(0, ends[:-1] + 1)
        for _ in range(2):  # a line ends in CR LF, or even in CR CR LF
            ends = ends - ((ends > starts) & (data[ends - 1] == CR))
        return bool(_are_among(self._first_lines, data, starts, ends).any())


def _could_be_no_row(header: list[str]) -> bool:
    """pandas calls unnamed columns 0, 1 and so on, and a row may well have just those values."""
    return len(header) > 1 and any(letter.isalpha() for name in header for letter in name)


def _telling_word(line: bytes, delimiter: int) -> bytes:
    """One that the rows seldom hold, so that most text is passed over quickly."""
    if line.startswith(b"#"):
        return b"#"
    return max(re.split(rb'["\r\n\x%02x]' % delimiter, line), key=len)


def _are_among(lines: set[bytes], data: Array, starts: Array, ends: Array) -> Array:
    is_among: Array = np.isin(ends - starts, [len(line) for line in lines])
    if is_among.any():
        alike = stretches(data, starts[is_among], ends[is_among])
        is_among[is_among] = to_numpy(pc.is_in(alike, pa.array(list(lines), pa.large_binary())))
    return is_among
