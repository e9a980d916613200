"""What the tops of all of a job's delimited files say."""

from itertools import compress, pairwise
from typing import NamedTuple

import pyarrow as pa

from gpusort.by import SortKey
from gpusort.errors import InputError
from gpusort.spec import SortSpec
from gpusort.text.cells import Cells, Column, matching, trimmed
from gpusort.text.csv_header import same_names
from gpusort.text.csv_top import DELIMITERS, Top, read_top
from gpusort.text.date_patterns import pattern_of
from gpusort.text.dates import may_be_dates
from gpusort.text.keys import choose_reading
from gpusort.text.labels import may_be_numbers
from gpusort.text.source import File, Text

_CELLS_COMPARED = 5


class TopLines(NamedTuple):
    """All that stays above the rows, as it is written."""

    unread: bytes  # a byte-order mark, the lines of `skip_rows`, and Excel's sep=
    notes: bytes = b""  # comments and titles
    header: bytes = b""
    units: bytes = b""


class Heading(NamedTuple):
    top: Top  # of the first file that has rows
    name: str  # of that file
    bodies: list[int]  # where each file's records begin
    lines: TopLines


def read_heading(text: Text, spec: SortSpec, *, is_tsv: bool) -> Heading:
    """The first file that is not empty sets the delimiter, and gives the result its top."""
    tops: list[tuple[File, Top]] = []
    bodies, delimiters = [], DELIMITERS
    for file in text.files:
        top = read_top(text, file, spec, delimiters, is_tsv=is_tsv)
        if top.rival and spec.header is None and spec.skip_rows is None:
            raise InputError(
                f"{text.place(top.rival)} holds the keys' names, as a row above it does. If it is "
                f"the header, set skip_rows={text.line_number(top.rival) - 1}. If it is an "
                "ordinary row, set header=true."
            )
        bodies.append(top.body)
        if not top.is_empty:
            tops.append((file, top))
            delimiters = chr(tops[0][1].syntax.delimiter)
    if not tops:
        return Heading(top, file.name, bodies, TopLines(text.top(bodies)))
    lead, first = tops[0]
    for file, top in tops[1:]:
        if not same_names(top.names, first.names):
            raise InputError(
                f"The inputs' columns differ: {file.name!r} has {top.names[:30]}, but "
                f"{lead.name!r} has {first.names[:30]}. Give all inputs the same columns."
            )
    mark, borders = text.data[: text.files[0].start], (lead.start, *first.borders, first.body)
    unread, *lines = (text.data[start:stop].tobytes() for start, stop in pairwise(borders))
    file, top = next(((file, top) for file, top in tops if top.rows), tops[0])
    return Heading(top, file.name, bodies, TopLines(mark.tobytes() + unread, *lines))


def column_names(top: Top, *, has_labels: bool) -> list[str]:
    """Rows that have labels have one more cell, before the named ones."""
    return ["", *top.names] if has_labels else top.names


def key_columns(
    top: Top, spec: SortSpec, file_name: str, *, has_labels: bool
) -> list[tuple[int, SortKey]]:
    """Each key's position."""
    if top.is_empty:
        return []
    names = column_names(top, has_labels=has_labels)
    if all(key.position is not None for key in spec.named_keys):
        names = [*names, *map(str, range(len(names), top.width))]
    try:
        return spec.find_keys(names, file_name)
    except InputError as error:
        raise InputError(
            f"{error} If the header is misread, set delimiter, skip_rows or encoding."
        ) from None


def check_header_is_no_row(
    top: Top, columns: list[tuple[int, SortKey]], spec: SortSpec, file_name: str
) -> None:
    """Names such as 2024 are common, and so are files without a header. Only the user knows."""
    header = top.header
    if not header or spec.header or top.lacks_one_name:
        return
    if any(key.matches(header) for key in spec.named_keys):
        return
    named = [column for column, _ in columns if column < len(header)]
    if spec.shuffle is not None:  # it needs no key, so any cell may tell
        named = list(range(len(header)))
    suspects = [column for column in named if any(map(str.isdigit, header[column]))]
    for column in compress(suspects, _may_have_types([header[own] for own in suspects], spec)):
        cell = header[column]
        below = [row[column] for row in top.rows if column < len(row)]
        below = [own for own in below if any(map(str.isdigit, own))]
        if kind := _shared_type(cell, below, spec):
            raise InputError(
                f"{file_name!r} may have no header: {cell[:60]!r} in its first row is a {kind}, "
                "like the cells below it. Set header=false to sort that row too, or header=true "
                "to keep it on top."
            )


def _may_have_types(cells: list[str], spec: SortSpec) -> list[bool]:
    """All at once, since `_type_of` would take minutes over thousands of names such as c17."""
    if not cells:
        return []
    values = trimmed(pa.array([cell.encode() for cell in cells], pa.large_binary()))
    may_have = may_be_numbers(values) | may_be_dates(values)
    if spec.date_format:
        may_have |= matching(values, pattern_of(spec.date_format))
    return list(may_have)


def _shared_type(cell: str, below: list[str], spec: SortSpec) -> str | None:
    """The type that the cell has in common with most of those below it, unless that is text."""
    # Some dates, such as 1.3.24, are known only in the company of others.
    if below and _type_of([cell, *below], spec) == "date":
        return "date"
    if (kind := _type_of([cell], spec)) == "text":
        return None
    compared = below[:_CELLS_COMPARED]
    alike = sum(_type_of([own], spec) == kind for own in compared)
    return kind if 2 * alike > len(compared) else None


def _type_of(values: list[str], spec: SortSpec) -> str:
    """As a key of just these cells would be read, but a size is a number too."""
    chunk = pa.array([value.encode() for value in values], pa.large_binary())
    cells = Cells(Column("", str, str), [chunk])
    try:
        kind = choose_reading(cells, SortKey(column=""), None, spec, trusts_point=True).type
    except InputError:  # it is plainly no word, though it takes an option to read it
        return "number or date"
    return "number" if kind == "size" else kind
