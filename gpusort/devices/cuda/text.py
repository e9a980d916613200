"""Finding records and cells, and reading plain ones, on a GPU."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import BYTE, INDEX
from gpusort.devices.buffers import Buffer
from gpusort.devices.cuda import arrays, templates
from gpusort.devices.cuda.arrays import Spans
from gpusort.devices.cuda.automaton import find_borders, step_table
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.launching import Argument, struct
from gpusort.devices.cuda.programs import CELLS, CSV, JSON, Program
from gpusort.devices.cuda.structs import lane_struct
from gpusort.devices.text import TextPrimitives
from gpusort.keys import Array
from gpusort.text.csv import Csv
from gpusort.text.csv_syntax import Quoting, Syntax
from gpusort.text.dialect import Dialect
from gpusort.text.json import Json, JsonArray, JsonLines
from gpusort.text.plain import Evidence
from gpusort.text.plain_dates import DateRules
from gpusort.text.templates import Template

_COUNTED_TILE = 2**18  # as in cells.cu
_IRREGULAR, _ESCAPED = 1, 2  # findings of csv.cu and json.cu
_QUOTE, _SPACE, _BACKSLASH = b'" \\'
_RECORD_START, _CELL_START, _SPACED, _BARE, _QUOTED, _AFTER_QUOTE = range(6)  # as in csv.cu
_QUOTED_ESCAPE, _BARE_ESCAPE, _CSV_STATE_COUNT = range(6, 9)
_AFTER_MARK, _OUTSIDE, _IN_STRING, _IN_ESCAPE = _JSON_STATES = range(4)

Lanes = list[Lane[Buffer] | None]


class _IrregularError(Exception):
    """The host's parser must look at this text: it is unusual, or faulty."""


class CudaText(TextPrimitives):
    joins_blocks = True

    def __init__(self, gpu: CudaContext) -> None:
        self._gpu = gpu

    def count_bytes(self, text: Buffer, borders: Array, wanted: bytes) -> Array:
        gpu, spans = self._gpu, borders.size - 1
        counts, tiles = gpu.allocate(spans * len(wanted), INDEX), -(-text.size // _COUNTED_TILE)
        gpu.clear(counts)
        tables = gpu.post(borders), spans, gpu.post(np.frombuffer(wanted, BYTE)), len(wanted)
        gpu.launch(CELLS, "count_bytes", tiles, text, *tables, counts)
        return gpu.to_host(counts).reshape(spans, len(wanted))

    def parse(self, text: Buffer, dialect: Dialect) -> Batch[Buffer] | None:
        try:
            if isinstance(dialect, Csv):
                records, *cells = self._csv(text, dialect)
            elif isinstance(dialect, JsonArray):
                records, *cells = self._json_array(text, dialect)
            elif isinstance(dialect, JsonLines):
                records, *cells = self._json_lines(text, dialect)
            else:
                records, *cells = self._lines(text, dialect)
        except _IrregularError:
            return None
        assert records is not None
        assert records.offsets is not None
        return Batch(records.offsets.size - 1, [records, *cells])

    def unquote(self, tokens: Lane[Buffer], rows: int) -> tuple[Lane[Buffer], int]:
        assert tokens.offsets is not None
        assert not tokens.base
        spans, spelt = Spans.between(tokens.data, tokens.offsets), self._new_like(tokens.data)
        kinds = self._check(JSON, "unquote", rows, spans.described, spelt)
        return spans._replace(data=spelt).as_lane(), kinds

    def read_plain(
        self, cells: Lane[Buffer], rows: int, rules: DateRules
    ) -> tuple[Batch[Buffer], Evidence]:
        gpu, source = self._gpu, struct(*lane_struct(self._gpu, cells))
        lanes = [Lane(gpu.allocate(rows * width, BYTE), width) for width in (1, 8, 8)]
        targets = [lane.data for lane in lanes]
        gpu.sweep(
            CELLS, "read_cells", rows, source, rows, struct(*rules), *targets, gpu.reports.new()
        )
        *fields, early_years, late_years = gpu.reports.read(9)
        return Batch(rows, lanes), Evidence(*fields)._replace(
            short_years=late_years << 64 | early_years
        )

    def read_lines(
        self,
        lines: Lane[Buffer],
        template: Template,
        wanted: Sequence[int],
        *,
        have_fitted: bool = False,
    ) -> Batch[Buffer] | None:
        with self._gpu.working("format"):
            if lines.offsets is None:
                borders = find_borders(lines.data, self._gpu.post(_line_steps(ord("\n"))))
                lines = Lane(lines.data, 0, borders)
            return templates.read_columns(self._gpu, lines, template, wanted)

    def _lines(self, text: Buffer, dialect: Dialect) -> Lanes:
        borders = find_borders(text, self._gpu.post(_line_steps(dialect.newline)))
        lanes: Lanes = [Lane(text, 0, borders)]
        if dialect.has_cells:
            lanes += [None, Spans.between(text, borders, 1).as_lane()] * len(dialect.keys)
        return lanes

    def _csv(self, text: Buffer, dialect: Csv) -> Lanes:
        gpu, marks = self._gpu, (dialect.syntax.delimiter, dialect.newline)
        steps = gpu.post(_csv_steps(dialect.syntax))
        borders, syntax = find_borders(text, steps), arrays.described(gpu, steps, *marks)
        if arrays.item(borders, borders.size - 1) != text.size:
            raise _IrregularError
        lines, is_record = Spans.between(text, borders), arrays.new_counts(gpu, borders.size - 1)
        self._check(CSV, "check_records", lines.size, lines.described, syntax, is_record)
        records, lane = lines, Lane(text, 0, borders)
        if not dialect.keeps_blank_lines:
            records, lane = self._records(lines, borders, is_record)
        lanes: Lanes = [lane]
        for column, _ in dialect.columns:
            cells, nulls = self._new_cells(records)
            search = records.size, records.described, syntax, column, cells.described, nulls.data
            if self._check(CSV, "find_cells", *search, None) & _ESCAPED:
                cells = cells._replace(data=self._new_like(text))
                self._check(CSV, "find_cells", *search, cells.data)
            values = cells.as_lane()
            has_escapes = dialect.syntax.quoting == Quoting.BACKSLASH
            if has_escapes and self._holds_backslash(values.data):
                raise _IrregularError  # csv.cu undoes only doubled quotes
            lanes += nulls, values
        gpu.ledger.moved((1 + len(dialect.columns)) * text.size)
        return lanes

    def _json_lines(self, text: Buffer, dialect: JsonLines) -> Lanes:
        borders = find_borders(text, self._gpu.post(_line_steps(dialect.newline)))
        lines = Spans.between(text, borders)
        records, lane = self._records(lines, borders, self._are_filled(lines, trims=False))
        return [lane, *self._members(records, dialect)]

    def _json_array(self, text: Buffer, dialect: JsonArray) -> Lanes:
        """Whether the elements' own brackets match is seen with their members."""
        gpu, borders = self._gpu, find_borders(text, self._gpu.post(_json_steps()))
        marks, size = borders[1:], borders.size - 1
        brackets = bytes([arrays.item(text, 0), arrays.item(text, text.size - 1)])
        if brackets != b"[]" or arrays.item(borders, size) != text.size:
            raise _IrregularError
        depths, is_border = arrays.new_counts(gpu, size), arrays.new_counts(gpu, size)
        gpu.spread(JSON, "step_depths", size, text, marks, size, depths)
        arrays.scan(depths)
        self._check(JSON, "mark_borders", size, depths, size, is_border)
        commas = arrays.take(marks, INDEX.itemsize, arrays.ones_in(is_border))
        elements = Spans.between(text, commas, 1)
        if arrays.add_up(self._are_filled(elements, trims=True)) < elements.size:
            raise _IrregularError
        return [elements.as_lane(dialect.frame.between), *self._members(elements, dialect)]

    def _members(self, records: Spans, dialect: Json) -> Lanes:
        """Finding a member also checks the whole record."""
        if not dialect.keys:
            self._check(JSON, "check_records", records.size, records.described)
            self._gpu.ledger.moved(records.data.size)
        lanes: Lanes = []
        for key in dialect.keys:
            if "\ufffd" in key.column:  # it stands for bytes that are not UTF-8
                raise _IrregularError
            name = self._gpu.post(np.frombuffer(key.column.encode(), BYTE))
            cells, nulls = self._new_cells(records)
            search = records.described, name, name.size, cells.described, nulls.data
            self._check(JSON, "find_cells", records.size, *search)
            lanes += nulls, cells.as_lane()
            self._gpu.ledger.moved(records.data.size)
        return lanes

    def _records(
        self, lines: Spans, borders: Buffer, is_record: Buffer
    ) -> tuple[Spans, Lane[Buffer]]:
        """Without blank lines, the text is the lane as it lies."""
        chosen = arrays.ones_in(is_record)
        if chosen.size == lines.size:
            return lines, Lane(lines.data, 0, borders)
        records = lines.take(chosen)
        return records, records.as_lane()

    def _holds_backslash(self, text: Buffer) -> bool:
        return bool(self.count_bytes(text, np.array([0, text.size]), bytes([_BACKSLASH])).any())

    def _are_filled(self, spans: Spans, *, trims: bool) -> Buffer:
        is_filled = arrays.new_counts(self._gpu, spans.size)
        self._gpu.spread(JSON, "check_filled", spans.size, spans.described, int(trims), is_filled)
        return is_filled

    def _new_cells(self, records: Spans) -> tuple[Spans, Lane[Buffer]]:
        cells = Spans(records.data, *(self._new_like(records.starts) for _ in range(2)))
        return cells, Lane(self._gpu.allocate(records.size, BYTE), 1)

    def _new_like(self, buffer: Buffer) -> Buffer:
        return self._gpu.allocate(buffer.size, buffer.dtype)

    def _check(self, program: Program, kernel: str, size: int, *arguments: Argument) -> int:
        """Run a kernel whose last argument is its report, and return its findings."""
        self._gpu.spread(program, kernel, size, *arguments, self._gpu.reports.new())
        if (findings := self._gpu.reports.read(1)[0]) & _IRREGULAR:
            raise _IrregularError
        return findings


@lru_cache
def _line_steps(newline: int) -> Array:
    return step_table(2, lambda _, byte: byte != newline)


@lru_cache
def _csv_steps(syntax: Syntax) -> Array:
    """A quote opens a cell only as its first byte or after one space, and two stand for one."""

    def step(state: int, byte: int) -> int:
        if state in (_QUOTED_ESCAPE, _BARE_ESCAPE):
            return _QUOTED if state == _QUOTED_ESCAPE else _BARE
        if byte == _BACKSLASH and syntax.quoting == Quoting.BACKSLASH:
            return _QUOTED_ESCAPE if state == _QUOTED else _BARE_ESCAPE
        if state == _QUOTED:
            return _AFTER_QUOTE if byte == _QUOTE else _QUOTED
        if byte in (syntax.newline, syntax.delimiter):
            return _RECORD_START if byte == syntax.newline else _CELL_START
        if byte == _QUOTE and state != _BARE and syntax.quotes_span:
            return _QUOTED
        return _SPACED if byte == _SPACE and state <= _CELL_START else _BARE

    return step_table(_CSV_STATE_COUNT, step)


@lru_cache
def _json_steps() -> Array:
    """A border lies after each bracket and comma that is outside a string."""

    def step(state: int, byte: int) -> int:
        if state == _IN_ESCAPE:
            return _IN_STRING
        if state == _IN_STRING:
            return {_QUOTE: _OUTSIDE, _BACKSLASH: _IN_ESCAPE}.get(byte, _IN_STRING)
        if byte == _QUOTE:
            return _IN_STRING
        return _AFTER_MARK if byte in b"[]{}," else _OUTSIDE

    return step_table(len(_JSON_STATES), step)
