"""Columns of text as the records of CSV, TSV and JSON. Records are a large_binary array."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gpusort.errors import InputError
from gpusort.formats.convert.as_text import bytes_of, joined
from gpusort.formats.convert.unfit import LEAVE_OUT, UnfitError, refuse_any
from gpusort.text.dialect import Frame
from gpusort.text.search import holds

DELIMITERS = {"csv": b",", "tsv": b"\t"}
JSON_FRAMES = {"jsonl": Frame(b""), "json": Frame(b"[\n", b",\n", b"\n]\n")}
JSON_ENDS = {"jsonl": b"\n", "json": JSON_FRAMES["json"].between}  # of each record


def written_cells(cells: pa.Array, result_format: str) -> pa.Array:
    """In quotes only where a reader needs them. A null is nothing, and the empty string is ""."""
    if result_format == "csv":
        needs_quotes = _holding(cells, ',"\r\n')
    else:
        if (is_unfit := _holding(cells, "\t\r\n")) is not None:
            complaint = f"holds a tab or a line end, which TSV cannot. Convert to csv, {LEAVE_OUT}"
            refuse_any(is_unfit, cells, complaint)
        has_quotes = holds(bytes_of(cells), b'"')
        needs_quotes = pc.match_substring_regex(cells, '^ ?"') if has_quotes else None
    is_empty = pc.equal(pc.binary_length(cells), 0)
    needs_quotes = is_empty if needs_quotes is None else pc.or_(needs_quotes, is_empty)
    if needs_quotes.true_count:
        quoted = joined(b'"', pc.replace_substring(cells, '"', '""'), b'"')
        cells = pc.if_else(needs_quotes, quoted, cells)
    return cells.fill_null(b"")


def delimited(written: Sequence[pa.Array], result_format: str) -> pa.Array:
    *others, last = written
    return joined(*others, joined(last, b"\n"), between=DELIMITERS[result_format])


def header(names: Sequence[bytes] | None, result_format: str, file_name: str) -> bytes:
    if not names:
        return b""
    # An unnamed column's cell is empty, as pandas writes it.
    cells = pa.array([name or None for name in names], pa.large_binary())
    try:
        written = written_cells(cells, result_format).to_pylist()
    except UnfitError as unfit:
        raise InputError(f"{file_name!r}: the name {unfit.what} {unfit.complaint}.") from None
    return DELIMITERS[result_format].join(written) + b"\n"


def _holding(cells: pa.Array, marks: str) -> pa.Array | None:
    """None if no cell has any of them, which is quick to see."""
    data = bytes_of(cells)
    if not any(holds(data, mark.encode()) for mark in marks):
        return None
    return pc.match_substring_regex(cells, f"[{marks}]")
