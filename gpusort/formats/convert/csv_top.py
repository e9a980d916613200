"""What becomes of the lines above a table's rows."""

from collections.abc import Sequence

import numpy as np

from gpusort.errors import InputError
from gpusort.text.csv import Csv
from gpusort.text.csv_scan import Scan


def check_only_header(csv: Csv, result_format: str) -> None:
    """Another format has no place for the others, and only skip_rows may drop them."""
    unread, notes, header, units = csv.top_lines
    newline, nothing = bytes([csv.newline]), b" \r\n" + bytes([csv.syntax.delimiter])
    if filled := notes.lstrip(nothing):
        above = (unread + notes).count(newline)
        raise InputError(
            f"{csv.name!r}, line {1 + above - filled.count(newline)}: a comment or a title above "
            f"the table has no place in {result_format}. Leave it out with skip_rows={above}."
        )
    if units:
        line = (unread + notes + header + units).count(newline)
        raise InputError(
            f"{csv.name!r}, line {line}: a row of units has no place in {result_format}. Remove "
            f"it, or leave out the header too, with skip_rows={line} and header=false."
        )


def header_names(csv: Csv, columns: Sequence[int]) -> list[bytes] | None:
    """In the file's own bytes, which need not be UTF-8."""
    if not csv.top_lines.header:
        return None
    (cells,) = _scan(csv.top_lines.header, csv).rows(1)
    return _chosen(cells, columns, len(cells) - len(csv.names))


def with_only(csv: Csv, columns: Sequence[int]) -> bytes:
    """The top of a table that has only these columns."""
    unread, notes, header, units = csv.top_lines
    top = unread + notes
    for line in filter(None, (header, units)):
        scan = _scan(line, csv)
        cells = [scan.written_column(own)[0].as_py() for own in range(scan.widths[0])]
        kept = _chosen(cells, columns, len(cells) - len(csv.names) if line is header else 0)
        top += bytes([csv.syntax.delimiter]).join(kept) + line[scan.ends[0] :]
    return top


def _scan(line: bytes, csv: Csv) -> Scan:
    data = np.frombuffer(line, np.uint8)
    return Scan(data, csv.syntax, more_line_ends=np.array([data.size - 1]))


def _chosen(cells: Sequence[bytes], columns: Sequence[int], shift: int) -> list[bytes]:
    """A header's cells are shifted where R gives its row labels no name, or NumPy adds a #."""
    return [cells[own + shift] if 0 <= own + shift < len(cells) else b"" for own in columns]
