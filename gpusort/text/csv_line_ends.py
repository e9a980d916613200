"""Rows that end otherwise than their file's do, after edits on two systems.

Among lines that end in CR, an LF outside quotes ends a row too. Among those that end in LF, a bare
CR may as well be part of a cell, so it ends a row only in a line that has the cells of two rows.
"""

import numpy as np

from gpusort.keys import Array
from gpusort.text.csv_scan import Scan
from gpusort.text.csv_syntax import Syntax
from gpusort.text.source import CR, LF


def scan_mixed_lines(
    data: Array, syntax: Syntax, width: int | None = None, *, keeps_blank_lines: bool = False
) -> Scan:
    """Rows have `width` cells: by default, as many as most of these lines."""
    scan = Scan(data, syntax, keeps_blank_lines=keeps_blank_lines)
    if not (ends := scan.other_line_ends()).size:
        return scan
    if syntax.newline == LF:
        lines = scan.stops.searchsorted(ends, "right")
        is_in_record = ends >= np.append(scan.starts, scan.size)[lines]  # and in no blank line
        lines, ends = lines[is_in_record], ends[is_in_record]
        width = width or _usual_width(scan, lines, ends)
        ends = ends[scan.widths[lines] >= 2 * width - 1]
    scan = Scan(data, syntax, more_line_ends=ends, keeps_blank_lines=keeps_blank_lines)
    if syntax.newline == CR:  # CR LF is one line end, with no blank line between the two
        scan.drop((data[scan.starts] == LF) & (data[scan.starts - 1] == CR))
    return scan


def first_torn_row(scan: Scan, width: int) -> int | None:
    """The start of one that borders on a line end of the other kind, and is no whole row."""
    data, uneven = scan.data, scan.widths != width
    starts, stops = scan.starts[uneven], scan.stops[uneven]
    other = LF if scan.syntax.newline == CR else CR
    is_torn = (data[stops - 1] == other) | ((data[starts - 1] == other) & (data[starts - 2] != CR))
    return int(starts[is_torn.argmax()]) if is_torn.any() else None


def _usual_width(scan: Scan, mixed_lines: Array, ends: Array) -> int:
    if np.unique(mixed_lines).size < scan.widths.size:
        widths = np.delete(scan.widths, mixed_lines)
    elif (scan.data[ends + 1] == scan.syntax.delimiter).all():
        widths = scan.widths  # a column was added to every line of a Windows file, after its CR
    else:
        widths = Scan(scan.data, scan.syntax, more_line_ends=ends).widths
    return int(np.bincount(widths, minlength=1).argmax())
