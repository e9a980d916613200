"""The cells of long rows beyond the last column. No key holds them, but `unique` must see them."""

import hashlib

import numpy as np

from gpusort.keys import Array
from gpusort.text.csv_scan import Scan
from gpusort.text.csv_syntax import QUOTE, Syntax

DIGEST_BYTES = 16


def may_have_surplus(lines: Array, syntax: Syntax, width: int) -> bool:
    """For whole lines, which may begin within a quoted cell."""
    marks = syntax.without_escapes(lines)
    line_ends = np.flatnonzero(marks == syntax.newline)
    quotes_before = np.flatnonzero(marks == QUOTE).searchsorted(line_ends)
    may_span_lines = (quotes_before % 2).any()
    return bool(may_span_lines or (Scan(lines, syntax).widths > width).any())


def surplus_digests(scan: Scan, width: int) -> Array | None:
    """For each row, or None if no row has a surplus. It is all zeros where a row has none."""
    long_rows = np.flatnonzero(scan.widths > width)
    if not long_rows.size:
        return None
    digests = np.zeros((scan.widths.size, DIGEST_BYTES), np.uint8)
    for row in long_rows.tolist():
        if surplus := scan.line_from(row, width).rstrip(bytes([scan.syntax.delimiter])):
            digest = hashlib.blake2b(surplus, digest_size=DIGEST_BYTES).digest()
            digests[row] = np.frombuffer(digest, np.uint8)
    return digests
