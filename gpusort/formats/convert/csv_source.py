"""The columns of CSV and TSV."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from gpusort.errors import InputError
from gpusort.formats.base import Job
from gpusort.formats.convert import csv_top
from gpusort.formats.convert.as_text import joined, json_strings, json_text
from gpusort.formats.convert.column_types import ColumnFinding, ColumnSurvey, ColumnType
from gpusort.formats.convert.csv_cells import cells_of_scan, check_widths
from gpusort.formats.convert.text_source import Records, TextSource
from gpusort.formats.convert.unfit import NOT_UTF8, UnfitError, as_strings
from gpusort.formats.portion import pooled
from gpusort.formats.text.blocks import Block
from gpusort.formats.text.parser import excerpt_of
from gpusort.formats.text.reader import TextReader
from gpusort.keys.columns import stretches
from gpusort.spec import FormatName
from gpusort.text.cells import as_text, trimmed
from gpusort.text.csv import Csv
from gpusort.text.csv_by_arrow import cells_by_arrow, is_regular
from gpusort.text.csv_scan import Scan
from gpusort.text.csv_syntax import Quoting
from gpusort.text.dialect import Frame
from gpusort.text.keys import wanted_type
from gpusort.text.source import LF, Excerpt
from gpusort.text.templates import DELIMITERS, MOST_COLUMNS, Kind, Template

_TEXT = ColumnType(
    pa.string(), lambda cells: as_strings(cells, NOT_UTF8).cast(pa.string()), is_plain=True
)


class CsvSource(TextSource):
    def __init__(self, reader: TextReader, csv: Csv, job: Job, result_format: FormatName) -> None:
        super().__init__(reader, job)
        self._csv, self._columns = csv, self._written(csv.names, result_format)
        self.names = [csv.names[column] for column in self._columns]
        self._types = [_TEXT] * len(self._columns)
        self._is_all_regular = False  # as far as is known
        self._has_stray_quotes = False  # among the rows that were converted so far

    def check_names(self, result_format: str) -> None:
        if illegible := [name for name in self.names if "\ufffd" in name]:
            raise InputError(
                f"{self.file_name!r}: the name {illegible[0]!r} is not UTF-8. {NOT_UTF8}."
            )
        super().check_names(result_format)

    def find_types(self) -> None:
        """It takes a pass over the input. Until then, all columns are text."""
        spec, csv = self.job.spec, self._csv
        own_keys = csv.columns[len(spec.partition_by or ()) :]
        texts = {column for column, key in own_keys if wanted_type(key) == "text"}
        surveys = {
            column: ColumnSurvey(spec, trusts_point=csv.trusts_point)
            for column in self._columns
            if column not in texts
        }

        def examine(block: Block) -> bool:
            """Whether the block is regular."""
            open_ones = [column for column, own in surveys.items() if not own.is_text]
            if block is not self._reader.blocks[0] and (template := self._template(surveys)):
                wanted = [own for own in open_ones if template.kinds[own] == Kind.TEXT]
                if (found := self._plain.read_block(block, template, wanted)) is not None:
                    for column, cells in zip(wanted, found, strict=True):
                        surveys[column].examine(cells)
                    return True
            text = excerpt_of(block, csv)
            regular = not block.needs_host and is_regular(text.data, csv.syntax)
            if open_ones:
                found = self._block_cells(text, open_ones, regular=regular)
                for column, cells in zip(open_ones, found, strict=True):
                    surveys[column].examine(cells)
            return regular

        are_regular, portion = list(self._survey(examine)), self.job.portion
        self._is_all_regular = all(pooled(portion, "is regular", all(are_regular), bool))
        for column, survey in surveys.items():
            for found in pooled(portion, f"column {column}", survey.finding(), ColumnFinding):
                survey.add(found)
        self._plain.settle(self._template(surveys))
        chosen = {column: survey.choose() for column, survey in surveys.items()}
        self._types = [chosen.get(column) or _TEXT for column in self._columns]
        self._reader.options_in_use.update(*(own.options for own in self._types))

    def written_names(self) -> list[bytes] | None:
        return csv_top.header_names(self._csv, self._columns)

    def schema(self) -> pa.Schema:
        return pa.schema(zip(self.names, (own.type for own in self._types), strict=True))

    def values(self, piece: Records) -> list[pa.Array]:
        kinds = [own.type if own.is_plain else pa.large_binary() for own in self._types]
        return self.by_column(
            lambda own, read: read if read.type == own.type else own.read(read),
            self._types,
            self._read(piece, kinds),
        )

    def cells(self, piece: Records) -> list[pa.Array]:
        return self._read(piece, [pa.large_binary()] * len(self._columns))

    def json_texts(self, piece: Records) -> list[pa.Array]:
        return self.by_column(_as_json, self._types, self.cells(piece))

    def own_frame(self) -> Frame:
        return Frame(csv_top.with_only(self._csv, self._columns))

    def own_records(self, piece: Records) -> pa.Array:
        scan = self._scan(piece)
        cells = joined(
            *map(scan.written_column, self._columns), between=bytes([scan.syntax.delimiter])
        )
        return joined(cells, stretches(piece.data, scan.ends, scan.stops))

    def _template(self, surveys: Mapping[int, ColumnSurvey]) -> Template | None:
        """For what is known so far. In a table of one column, a blank line would fit."""
        syntax, width = self._csv.syntax, len(self._csv.names)
        is_usual = syntax.newline == LF and syntax.quoting == Quoting.DOUBLE
        if not is_usual or syntax.delimiter not in DELIMITERS or not 1 < width <= MOST_COLUMNS:
            return None
        kinds = (surveys[own].kind if own in surveys else Kind.TEXT for own in range(width))
        return Template(tuple(kinds), syntax.delimiter)

    def _from_cells(self, place: int, cells: pa.Array) -> pa.Array:
        own = self._types[place]
        return as_text(cells).cast(own.type) if own.is_plain else own.read(cells)

    def _width(self) -> int:
        return len(self._columns)

    def _column_of_key(self, number: int) -> int | None:
        if self._has_stray_quotes or (column := self._csv.columns[number][0]) not in self._columns:
            return None
        own = self._types[place := self._columns.index(column)]
        return place if self._is_read_like_key(number, own.type) and not own.has_nan else None

    def _read(self, piece: Records, kinds: Sequence[pa.DataType]) -> list[pa.Array]:
        """In these types if Arrow can read them, and else as cells."""
        csv, columns = self._csv, dict(zip(self._columns, kinds, strict=True))
        if self._is_all_regular or is_regular(piece.data, csv.syntax):
            found = cells_by_arrow(piece.data, csv.syntax, len(csv.names), columns)
            if found and len(found[0]) == piece.offsets.size - 1:
                return found
        scan = self._scan(piece)
        if scan.quotes.closed_early().size:
            self._has_stray_quotes = True
        return cells_of_scan(scan, self._columns)

    def _scan(self, piece: Records) -> Scan:
        """Where the records end is known, so line ends of another kind need no judging."""
        data, syntax, lasts = piece.data, self._csv.syntax, piece.offsets[1:] - 1
        other_ends = lasts[data[lasts] != syntax.newline]
        more = other_ends if other_ends.size else None
        scan = Scan(data, syntax, more_line_ends=more, keeps_blank_lines=True)
        assert np.array_equal(scan.stops, piece.offsets[1:])
        self._check_widths(scan)
        return scan

    def _block_cells(
        self, text: Excerpt, columns: Sequence[int], *, regular: bool
    ) -> list[pa.Array]:
        csv, kinds = self._csv, dict.fromkeys(columns, pa.large_binary())
        if regular and (found := cells_by_arrow(text.data, csv.syntax, len(csv.names), kinds)):
            return found
        scan = csv.checked_records(text)
        try:
            self._check_widths(scan)
        except UnfitError as unfit:
            raise unfit.refusal(text.place(scan.starts[unfit.row])) from None
        return cells_of_scan(scan, columns)

    def _check_widths(self, scan: Scan) -> None:
        check_widths(scan, self._csv.names, self._columns, keeps_all=not self.job.spec.columns)


def _as_json(own: ColumnType, cells: pa.Array) -> pa.Array:
    """JSON has no dates, so those keep their spelling."""
    if pa.types.is_temporal(own.type):
        return json_strings(as_strings(trimmed(cells), NOT_UTF8).view(cells.type))
    return json_text(own.read(cells))
