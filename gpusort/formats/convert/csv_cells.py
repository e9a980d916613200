"""The columns of any CSV records, by our own parser."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gpusort.formats.convert.unfit import UnfitError
from gpusort.text.csv_scan import Scan

# Such as "Weird Al" Yankovic, whose quotes are part of its value. A key lacks the first of them.
_GOES_ON_AFTER_QUOTES = r'(?s)^ ?"(?:"")*[^"].*"[^"\r][^"]*$'


def cells_of_scan(scan: Scan, columns: Sequence[int]) -> list[pa.Array]:
    """Empty cells are null."""
    found = [scan.column(column) for column in columns]
    if scan.quotes.closed_early().size:
        for place, written in enumerate(map(scan.written_column, columns)):
            goes_on = pc.match_substring_regex(written, _GOES_ON_AFTER_QUOTES)
            found[place] = pc.if_else(goes_on, written, found[place])
    return [pc.if_else(pc.equal(pc.binary_length(own), 0), None, own) for own in found]


def check_widths(
    scan: Scan, names: Sequence[str], columns: Sequence[int], *, keeps_all: bool
) -> None:
    """That each row has these columns and, if the result `keeps_all`, only empty cells beyond."""
    last = max(columns, default=0)
    is_unfit = scan.widths <= last
    if keeps_all:
        is_unfit |= scan.is_filled_from(len(names))
    if not is_unfit.any():
        return
    row = int(is_unfit.argmax())
    complaint = f"but the table has {len(names)} columns. Correct it"
    if scan.widths[row] <= last:
        complaint = f"so it lacks the column {names[last]!r}. Complete it"
    raise UnfitError(
        row,
        f"the row has {scan.widths[row]} cell(s) between {chr(scan.syntax.delimiter)!r},",
        f"{complaint}, or list in columns those that are to be kept",
    )
