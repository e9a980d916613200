"""Rows that two stray quotes have fused, such as the inch marks of `1,"5 nail` and `2,6"`.

What lies between those reads as one cell of several lines. Real cells have several lines too, so a
file is refused only if none of its own looks like one: whatever wrote that would have escaped a
stray quote.
"""

import re
from collections.abc import Iterable
from itertools import islice

from gpusort.text.csv_syntax import Syntax

_RECORDS_JUDGED = 100
_LINES_BEYOND_CHANCE = 4  # so many lines of one cell do not all have a row's delimiters by chance
_INCHES = re.compile(rb'^[^"]*\d"$')


def first_fused(records: Iterable[tuple[str, bytes]], syntax: Syntax, width: int) -> str | None:
    """Takes the places and bytes of the records that have several lines. Returns the first one's
    place, if they all seem to be rows of this `width` that quotes have fused."""
    first = None
    for place, record in islice(records, _RECORDS_JUDGED):
        if not _is_fused(record.rstrip(b"\r\n"), syntax, width):
            return None
        first = first or place
    return first


def _is_fused(record: bytes, syntax: Syntax, width: int) -> bool:
    """Each of its lines must be a whole row. Prose with a comma in each line may pass for that, so
    it takes a further sign."""
    if record.count(syntax.delimiter) < (record.count(syntax.newline) + 1) * (width - 1):
        return False
    lines = [_cells(line.rstrip(b"\r"), syntax) for line in record.split(bytes([syntax.newline]))]
    if any(len(cells) != width for cells in lines):
        return False
    # A cell that ends with a line end is common, and a long row may have one as well as any.
    is_misshapen = len(_cells(record, syntax)) != width and lines[-1][0] != b'"'
    has_ditto_marks = b'"' in lines[0] and b'"' in lines[-1]
    if is_misshapen or has_ditto_marks or len(lines) >= _LINES_BEYOND_CHANCE:
        return True
    # Any writer makes 2,"x and 0,y" of a cell of two lines, so there only an inch mark counts.
    if len(lines) == 2 and not any(_INCHES.search(cell) for cell in lines[-1]):
        return False
    return any(map(_are_numbered_alike, zip(*lines, strict=True)))


def _cells(text: bytes, syntax: Syntax) -> list[bytes]:
    """As they are written. A quote that does not enclose a whole cell is just a character."""
    mark = rb"\x%02x" % syntax.delimiter
    cell = rb'( ?"(?:[^"]|"")*+"|[^%b]*+)%b' % (mark, mark)
    return re.findall(cell, text + bytes([syntax.delimiter]))


def _are_numbered_alike(cells: Iterable[bytes]) -> bool:
    """As numbers, dates and codes such as A-17 are."""
    shapes = {re.sub(rb"[A-Za-z]+", b"a", re.sub(rb"-?\d[\d.]*", b"0", own)) for own in cells}
    return len(shapes) == 1 and b"0" in shapes.pop()
