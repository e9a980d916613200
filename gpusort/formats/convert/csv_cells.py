"""The columns of CSV records. Arrow's reader is far quicker than ours, but has other rules for
irregular text, so it gets only what both read alike."""

import codecs
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpusort.formats.convert.unfit import UnfitError
from gpusort.keys import Array
from gpusort.text.csv_scan import Scan
from gpusort.text.csv_syntax import QUOTE, Quoting, Syntax
from gpusort.text.search import holds
from gpusort.text.source import CR, LF

# Such as "Weird Al" Yankovic, whose quotes are part of its value. A key lacks the first of them.
_GOES_ON_AFTER_QUOTES = r'(?s)^ ?"(?:"")*[^"].*"[^"\r][^"]*$'


def cells_by_arrow(
    data: Array, syntax: Syntax, width: int, columns: Mapping[int, pa.DataType]
) -> list[pa.Array] | None:
    """For whole, regular lines, if they all have this width. Empty cells are null."""
    if data[:3].tobytes() == codecs.BOM_UTF8:  # which Arrow would skip
        return None
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=data.size + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=chr(syntax.delimiter),
                quote_char=syntax.quoting != Quoting.NONE and '"',
                newlines_in_values=True,
                ignore_empty_lines=width > 1,
            ),
            pyarrow.csv.ConvertOptions(
                column_types={names[column]: kind for column, kind in columns.items()},
                include_columns=[names[column] for column in columns],
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return [own.chunk(0) if own.num_chunks == 1 else own.combine_chunks() for own in table.columns]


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


def is_regular(data: Array, syntax: Syntax) -> bool:
    """Whether Arrow reads these whole lines as we do. Then it does so in any order of the rows."""
    if not data.size or syntax.newline != LF or syntax.is_aligned:
        return False
    if holds(data, b"\0") or _has_bare_cr(data):  # Arrow's search for delimiters may end at a NUL
        return False
    if syntax.quoting == Quoting.BACKSLASH and holds(data, b"\\"):
        return False
    if syntax.quoting == Quoting.NONE or not holds(data, b'"'):
        return True
    return syntax.quotes_span and _quotes_only_enclose(data, syntax.delimiter)


def _has_bare_cr(data: Array) -> bool:
    return holds(data, b"\r") and bool((data[np.flatnonzero(data[:-1] == CR) + 1] != LF).any())


def _quotes_only_enclose(data: Array, delimiter: int) -> bool:
    """Two quotes within a cell count as its end, and the beginning of the rest."""
    quotes = np.flatnonzero(data == QUOTE)
    may_adjoin = np.zeros(256, bool)
    may_adjoin[[delimiter, QUOTE, CR, LF]] = True
    # Before the first byte comes the last, which is a line end.
    before, after = data[quotes[0::2] - 1], data[quotes[1::2] + 1]
    return quotes.size % 2 == 0 and bool(may_adjoin[before].all() and may_adjoin[after].all())
