"""The top of a delimited file: its delimiter, and which row is its header."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusort.by import SortKey
from gpusort.spec import SortSpec
from gpusort.text import source
from gpusort.text.csv_scan import Scan
from gpusort.text.source import File, Text

DELIMITERS = "\t;,|"  # where two fit equally well, the earlier is less likely to be part of a cell

_HEADER_ROWS = 20
_SAMPLE_ROWS = 200
SAMPLE_BYTES = 2**18
_SCAN_BYTES = 64  # of memory, for each delimiter, line end and quote
_COMMA_NUMBER = re.compile(rb"\s*(-?[\d.]+(,\d+)*)?\s*")


class Top(NamedTuple):
    delimiter: int
    names: list[str]
    body: int  # where the records begin
    fit: tuple[float, ...]  # how well the delimiter suits the rows: greater is better


def read_top(text: Text, file: File, spec: SortSpec, delimiters: str) -> Top:
    start = text.after_lines(file, spec.skip_rows or 0)
    tops = [_read_with(text, file, start, spec, ord(delimiter)) for delimiter in delimiters]
    return max(tops, key=lambda top: top.fit)


def _read_with(text: Text, file: File, start: int, spec: SortSpec, delimiter: int) -> Top:
    scan = _sample(text, file, start, delimiter)
    widths = scan.widths[:_SAMPLE_ROWS].tolist()
    if not widths:
        return Top(delimiter, [], start, (-1,))
    named = [key for key in spec.by or () if key.position is None]
    if spec.header is False:
        header, names = None, list(map(str, range(max(widths))))
    else:
        header, names = _find_header(scan, named)
    first = 0 if header is None else header
    # Without a name to go by, the first row may be a title, and the usual width says more.
    width = widths[first] if named else Counter(widths).most_common(1)[0][0]
    agreement = widths[first:].count(width) / len(widths[first:])
    if delimiter == ord(",") and widths[first] == 1 and _is_one_column(text, start, scan, first):
        width, agreement = 1, 0
    known = sum(bool(key.matches(names)) for key in named)
    fit = known, width > 1, agreement, width > 1 and widths[first] == width
    if header is not None and not named:
        names += map(str, range(len(names), width))
    body = start if spec.header is False else start + int(scan.stops[first])
    return Top(delimiter, names, body, fit)


def _sample(text: Text, file: File, start: int, delimiter: int) -> Scan:
    """The top rows: at least one, if any ends within the limit."""
    size = SAMPLE_BYTES
    while True:
        stop = text.after_line(min(start + size, file.stop), file)
        data = text.data[start:stop]
        marks = sum(np.count_nonzero(data == mark) for mark in (delimiter, text.newline, ord('"')))
        text.check_room(_SCAN_BYTES * int(marks))
        scan = Scan(data, delimiter, text.newline)
        if scan.widths.size or stop == file.stop or size >= source.MAX_RECORD_BYTES:
            return scan
        size *= 4


def _find_header(scan: Scan, named: Sequence[SortKey]) -> tuple[int, list[str]]:
    """The first row that holds every name. Failing that, the likeliest, for the message."""
    rows = [
        [cell.decode(errors="replace") for cell in scan.row(index)]
        for index in range(min(_HEADER_ROWS, scan.widths.size) if named else 1)
    ]
    known = [sum(bool(key.matches(names)) for key in named) for names in rows]
    index = known.index(max(known))
    return index, rows[index]


def _is_one_column(text: Text, start: int, scan: Scan, header: int) -> bool:
    """Whether the commas below a lone name all lie within numbers."""
    rows = zip(scan.starts[header + 1 : _SAMPLE_ROWS], scan.stops[header + 1 :], strict=False)
    return all(_COMMA_NUMBER.fullmatch(text.data[start + a : start + b].tobytes()) for a, b in rows)
