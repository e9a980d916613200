"""Arrow's reader of CSV is far quicker than ours, but has other rules for irregular text. So it
gets only what both read alike."""

import codecs
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gpusort.keys import Array
from gpusort.text.csv_syntax import QUOTE, Quoting, Syntax
from gpusort.text.search import holds
from gpusort.text.source import CR, LF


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
    return whole_columns(table)


def whole_columns(table: pa.Table) -> list[pa.Array]:
    return [own.chunk(0) if own.num_chunks == 1 else own.combine_chunks() for own in table.columns]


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
