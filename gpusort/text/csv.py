"""CSV and TSV."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import SortKey, find_columns, loosely
from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.spec import SortSpec
from gpusort.text.csv_scan import Quotes, Scan
from gpusort.text.csv_top import DELIMITERS, SAMPLE_BYTES, read_top
from gpusort.text.dialect import Dialect, Frame, Parsed, State
from gpusort.text.source import Excerpt, File, Text

_TAIL_BYTES = 2**12  # of a block, which mostly tell the state at its end


class Heading(NamedTuple):
    """What the tops of all inputs say."""

    delimiter: int
    columns: list[tuple[int, SortKey]]
    bodies: list[int]  # where each file's records begin
    frame: Frame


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
        self.delimiter, self.columns, self.bodies, self.frame = read_heading(text, spec, delimiters)
        self.trusts_point = self.delimiter == ord(",")  # then 1.234 is no thousand
        self.marks = bytes([self.delimiter, ord('"')])

    def parse(self, text: Excerpt) -> Parsed:
        scan = Scan(text.data, self.delimiter, self.newline)
        if scan.quotes.ends_inside(False):
            raise _unclosed(text, int(scan.quotes.places[-1]))
        if (quote := scan.quotes.runaway()) is not None:
            raise _unclosed(text, quote)
        for index, key in self.columns:
            if (is_short := scan.widths <= index).any():
                row = int(np.argmax(is_short))
                raise InputError(
                    f"{text.place(scan.starts[row])}: the row has {scan.widths[row]} cell(s) "
                    f"between {chr(self.delimiter)!r}, so it lacks the key column {key.column!r}. "
                    "Complete or remove the row, or set delimiter or skip_rows."
                )

        def cells(number: int) -> pa.Array:
            column = scan.column(self.columns[number][0])
            return pc.if_else(pc.equal(pc.binary_length(column), 0), None, column)

        return Parsed(scan.starts, scan.stops, cells)

    def find_keys(self, names: Iterator[Sequence[str]]) -> None:
        self.keys = [key for _, key in self.columns]

    def knows_the_top(self, text: Text) -> bool:
        file = text.files[-1]
        sampled = text.after_line(min(self.bodies[-1] + SAMPLE_BYTES, file.stop), file)
        if sampled == file.stop:
            return False
        top = read_top(text, file, self.spec, chr(self.delimiter))
        return bool(top.names)

    def scan(self, data: Array) -> Callable[[State], State]:
        # Most quotes that close a cell leave us outside whatever came before, so the tail tells.
        data = self._whole_lines(data)
        tail = data[-_TAIL_BYTES:]
        quotes = Quotes(tail[self.next_break(tail.tobytes()) :], self.delimiter, self.newline)
        if quotes.ends_inside(False) != quotes.ends_inside(True):
            quotes = Quotes(data, self.delimiter, self.newline)
        ends_inside = quotes.ends_inside(False), quotes.ends_inside(True)
        return lambda state: State(ends_inside[state.is_quoted])

    def record_ends(self, data: Array, state: State) -> Array:
        lead = np.array([ord('"'), self.newline] if state.is_quoted else [self.newline], np.uint8)
        quotes = Quotes(self._whole_lines(np.append(lead, data)), self.delimiter, self.newline)
        line_ends = np.flatnonzero(data == self.newline) + lead.size
        ends: Array = quotes.outside(line_ends) + 1 - lead.size
        return ends

    def _whole_lines(self, data: Array) -> Array:
        return data if data[-1] == self.newline else np.append(data, np.uint8(self.newline))


def _key_columns(names: list[str], spec: SortSpec, file: File) -> list[tuple[int, SortKey]]:
    try:
        return find_columns(spec.by, names, spec.descending, file.name)
    except InputError as error:
        raise InputError(
            f"{error} If the header is misread, set delimiter, skip_rows or encoding."
        ) from None


def _unclosed(text: Text, quote: int) -> InputError:
    return InputError(
        f"{text.place(quote)}: a quote opens a cell and is never closed. Close it, or write "
        'the cell in quotes with each of its own doubled, as in """a".'
    )
