"""CSV and TSV."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import SortKey, find_columns, loosely
from gpusort.errors import InputError
from gpusort.formats.text import source
from gpusort.formats.text.csv_scan import Quotes, Scan
from gpusort.formats.text.csv_top import DELIMITERS, SAMPLE_BYTES, read_top
from gpusort.formats.text.dialect import Dialect, Parsed, regrouped
from gpusort.formats.text.records import Frame, concatenated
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


class Csv(Dialect):
    def __init__(self, text: Text, spec: SortSpec, delimiters: str = DELIMITERS) -> None:
        super().__init__(text, spec)
        heading = read_heading(text, spec, delimiters)
        self._delimiter, self._columns, self.bodies, self.frame = heading
        self.trusts_point = heading.trusts_point

    def parse(self, text: Text, bodies: Sequence[int]) -> Parsed:
        delimiter, columns = self._delimiter, self._columns
        batches = [
            batch
            for file, body in zip(text.files, bodies, strict=True)
            for batch in _record_batches(text, file, body, delimiter)
        ]
        read = in_parallel(lambda batch: _read_batch(text, batch, delimiter, columns), batches)
        starts = concatenated([batch.starts for batch in read])
        stops = concatenated([batch.stops for batch in read])
        cells = [batch.cells for batch in read]
        return Parsed(text, starts, stops, lambda number, _: [own[number] for own in cells])

    def sort_keys(self, names: Iterator[Sequence[str]]) -> list[SortKey]:
        return [key for _, key in self._columns]

    def knows_the_top(self, text: Text) -> bool:
        file = text.files[-1]
        sampled = text.after_line(min(self.bodies[-1] + SAMPLE_BYTES, file.stop), file)
        if sampled == file.stop:
            return False
        top = read_top(text, file, self.spec, chr(self._delimiter))
        return bool(top.names)

    def excerpts(self, chunks: Iterable[bytes], most: int) -> Iterator[bytes]:
        opening, is_inside = bytes([ord('"'), self.newline]), False

        def last_end(lines: bytes) -> int:
            nonlocal is_inside
            if lines[-1] != self.newline:
                return 0
            if not is_inside and b'"' not in lines:
                return len(lines)
            lead = opening * is_inside
            data = np.frombuffer(lead + lines, np.uint8)
            quotes = Quotes(data, self._delimiter, self.newline)
            ends, is_inside = (
                quotes.outside(np.flatnonzero(data == self.newline)),
                quotes.ends_inside(False),
            )
            return int(ends[-1]) + 1 - len(lead) if ends.size else 0

        return regrouped(super().excerpts(chunks, most), last_end, most)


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
