"""CSV and TSV."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import SortKey, find_columns, loosely
from gpusort.errors import InputError
from gpusort.formats.text import source
from gpusort.formats.text.cells import Cells
from gpusort.formats.text.csv_scan import Quotes, Scan
from gpusort.formats.text.csv_top import DELIMITERS, read_top
from gpusort.formats.text.keys import read_key, wanted_type
from gpusort.formats.text.records import Frame, Records, concatenated
from gpusort.formats.text.source import File, Text
from gpusort.keys import Array
from gpusort.parallel import in_parallel
from gpusort.spec import SortSpec


class _Batch(NamedTuple):
    starts: Array
    stops: Array
    cells: list[pa.Array]  # of each key


class Heading(NamedTuple):
    """What the tops of all inputs say."""

    delimiter: int
    columns: list[tuple[int, SortKey]]
    bodies: list[int]  # where each file's records begin
    frame: Frame

    @property
    def trusts_point(self) -> bool:
        """Where commas part the cells, 1.234 is no thousand."""
        return self.delimiter == ord(",")


def read_heading(text: Text, spec: SortSpec, delimiters: str) -> Heading:
    tops = [read_top(text, file, spec, spec.delimiter or delimiters) for file in text.files]
    lead, top = next(
        ((file, top) for file, top in zip(text.files, tops, strict=True) if top.names),
        (text.files[0], tops[0]),
    )
    bodies = []
    for file in text.files:
        own = top if file is lead else read_top(text, file, spec, chr(top.delimiter))
        if own.names and list(map(loosely, own.names)) != list(map(loosely, top.names)):
            raise InputError(
                f"The inputs' columns differ: {file.name!r} has {own.names[:30]}, but "
                f"{lead.name!r} has {top.names[:30]}. Give all inputs the same columns."
            )
        bodies.append(own.body)
    columns = _key_columns(top.names, spec, lead) if top.names else []
    mark, above = text.data[: text.files[0].start], text.data[lead.start : top.body]
    return Heading(top.delimiter, columns, bodies, Frame(mark.tobytes() + above.tobytes()))


def read_csv(text: Text, spec: SortSpec, delimiters: str = DELIMITERS) -> Records:
    delimiter, columns, bodies, frame = heading = read_heading(text, spec, delimiters)
    batches = [
        batch
        for file, body in zip(text.files, bodies, strict=True)
        for batch in _record_batches(text, file, body, delimiter)
    ]
    read = in_parallel(lambda batch: _read_batch(text, batch, delimiter, columns), batches)
    starts = concatenated([batch.starts for batch in read])

    keys = []
    for number, (_, key) in enumerate(columns):
        chunks = [batch.cells[number] for batch in read] or [pa.nulls(0, pa.large_binary())]
        cells = Cells(key.column, chunks, lambda row: text.place(starts[row]))
        keys.append(read_key(cells, key, wanted_type(key), spec, trusts_point=heading.trusts_point))
    return Records(text, starts, concatenated([batch.stops for batch in read]), keys, frame)


def _key_columns(names: list[str], spec: SortSpec, file: File) -> list[tuple[int, SortKey]]:
    try:
        return find_columns(spec.by, names, spec.descending, file.name)
    except InputError as error:
        raise InputError(
            f"{error} If the header is misread, set delimiter, skip_rows or encoding."
        ) from None


def _record_batches(text: Text, file: File, start: int, delimiter: int) -> list[slice]:
    """Batches of lines, joined wherever a border falls within a quoted cell."""

    def outcomes(batch: slice) -> tuple[bool, bool, int]:
        quotes = Quotes(text.data[batch], delimiter, text.newline)
        last = batch.start + int(quotes.places[-1]) if quotes.places.size else 0
        return quotes.ends_inside(False), quotes.ends_inside(True), last

    batches, is_inside, opened = [], False, 0
    lines = text.batches(file, start)
    for batch, (*ends_inside, last_quote) in zip(lines, in_parallel(outcomes, lines), strict=True):
        is_inside, opened = bool(ends_inside[is_inside]), max(opened, last_quote)
        if not is_inside:
            batches.append(slice(start, batch.stop))
            start = batch.stop
        elif batch.stop - opened > source.MAX_RECORD_BYTES:
            raise text.too_long(opened)
    if is_inside:
        raise _unclosed(text, opened)
    return batches


def _unclosed(text: Text, quote: int) -> InputError:
    return InputError(
        f"{text.place(quote)}: a quote opens a cell and is never closed. Close it, or write "
        'the cell in quotes with each of its own doubled, as in """a".'
    )


def _read_batch(
    text: Text, batch: slice, delimiter: int, columns: Sequence[tuple[int, SortKey]]
) -> _Batch:
    scan, cells = Scan(text.data[batch], delimiter, text.newline), []
    if (quote := scan.quotes.runaway()) is not None:
        raise _unclosed(text, batch.start + quote)
    for index, key in columns:
        if (is_short := scan.widths <= index).any():
            row = int(np.argmax(is_short))
            raise InputError(
                f"{text.place(batch.start + scan.starts[row])}: the row has {scan.widths[row]} "
                f"cell(s) between {chr(delimiter)!r}, so it lacks the key column {key.column!r}. "
                "Complete or remove the row, or set delimiter or skip_rows."
            )
        column = scan.column(index)
        cells.append(pc.if_else(pc.equal(pc.binary_length(column), 0), None, column))
    return _Batch(scan.starts + batch.start, scan.stops + batch.start, cells)
