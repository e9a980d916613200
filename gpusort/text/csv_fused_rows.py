"""Rows that two stray quotes have fused, such as the inch marks of `1,"5 nail,a` and `2,b,6"`.

What lies between those reads as one cell of several lines. A real cell may hold any lines at all,
so a well-formed record of the table's width is never a sign: any writer of CSV makes those.
"""

import re
from collections.abc import Iterable
from itertools import islice

from gpusort.text.csv_syntax import Syntax

_RECORDS_JUDGED = 100


def first_fused(records: Iterable[tuple[str, bytes]], syntax: Syntax, width: int) -> str | None:
    """Takes the places and bytes of the records that have several lines. If each of those lines
    could be a row of this `width`, returns the place of the first record that is none."""
    first = None
    for place, with_end in islice(records, _RECORDS_JUDGED):
        record = with_end.rstrip(b"\r\n")
        if not _are_lines_like_rows(record, syntax, width):
            return None
        if first is None and len(_cells(record, syntax)) != width:
            first = place
    return first


def _are_lines_like_rows(record: bytes, syntax: Syntax, width: int) -> bool:
    if record.count(syntax.delimiter) < (record.count(syntax.newline) + 1) * (width - 1):
        return False
    lines = [_cells(line.rstrip(b"\r"), syntax) for line in record.split(bytes([syntax.newline]))]
    # A cell that ends with a line end is common, and a long row may have one as well as any.
    return all(len(cells) == width for cells in lines) and lines[-1][0] != b'"'


def _cells(text: bytes, syntax: Syntax) -> list[bytes]:
    """As they are written. A quote that does not enclose a whole cell is just a character."""
    mark = rb"\x%02x" % syntax.delimiter
    cell = rb'( ?"(?:[^"]|"")*+"|[^%b]*+)%b' % (mark, mark)
    return re.findall(cell, text + bytes([syntax.delimiter]))
