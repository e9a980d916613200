"""Which writer makes a job's result of a reader's rows."""

from typing import Any

import pyarrow as pa

from gpusort.formats.arrow_writer import ArrowWriter
from gpusort.formats.base import Job, Reader, Writer
from gpusort.formats.convert import csv_top, records
from gpusort.formats.convert.as_text import json_name, json_objects
from gpusort.formats.convert.csv_source import CsvSource
from gpusort.formats.convert.json_source import JsonSource
from gpusort.formats.convert.paged_writer import PagedTextWriter, can_be_paged
from gpusort.formats.convert.parquet_writer import NewParquetWriter
from gpusort.formats.convert.source import Source
from gpusort.formats.convert.table_source import TableSource
from gpusort.formats.convert.text_source import TextSource
from gpusort.formats.convert.text_writers import RecordWriter, ReframingWriter, ended
from gpusort.formats.result_names import names_a_stream
from gpusort.formats.table import TableReader
from gpusort.formats.text.reader import TextReader
from gpusort.spec import FormatName
from gpusort.text.csv import Csv
from gpusort.text.csv_syntax import TAB
from gpusort.text.dialect import Frame
from gpusort.text.json import JsonArray


def writer_for(reader: Reader, input_format: FormatName, job: Job) -> Writer:
    """The reader's own, wherever that will do. Finding a text's types takes a pass over it."""
    wanted = job.spec.output_format
    if isinstance(reader, TableReader) and wanted and wanted != input_format:
        return _converting(TableSource(reader, job), wanted)
    if not isinstance(reader, TextReader) or not (wanted or job.spec.columns):
        return reader.writer
    if isinstance(reader.dialect, Csv):
        return _for_csv(reader, reader.dialect, input_format, job)
    return _for_json(reader, job)


def _for_csv(reader: TextReader, csv: Csv, input_format: FormatName, job: Job) -> Writer:
    wanted = job.spec.output_format
    # Whoever asks for csv does not mean tabs, whatever the input was called.
    is_as_named = (csv.syntax.delimiter == TAB) == (input_format == "tsv") or len(csv.names) < 2
    if wanted is None or (wanted == input_format and is_as_named):
        if not job.spec.columns:
            return reader.writer
        return _with_fewer_columns(CsvSource(reader, csv, job, input_format), reader)
    csv_top.check_only_header(csv, wanted)
    source = CsvSource(reader, csv, job, wanted)
    if wanted not in records.DELIMITERS:
        source.find_types()
    return _converting(source, wanted)


def _for_json(reader: TextReader, job: Job) -> Writer:
    own: FormatName = "json" if isinstance(reader.dialect, JsonArray) else "jsonl"
    wanted = job.spec.output_format or own
    if wanted in records.JSON_FRAMES and not job.spec.columns:
        return (
            reader.writer if wanted == own else ReframingWriter(reader.dialect.frame, wanted, job)
        )
    source = JsonSource(reader, job, wanted)
    if wanted == own:
        return _with_fewer_columns(source, reader)
    if wanted in records.JSON_FRAMES:
        frame = records.JSON_FRAMES[wanted]
        return RecordWriter(source, lambda piece: ended(source.bare_records(piece), wanted), frame)
    return _converting(source, wanted)


def _with_fewer_columns(source: TextSource, reader: TextReader) -> Writer:
    if not source.names:  # the input is empty
        return reader.writer
    return RecordWriter(source, source.own_records, source.own_frame(), codec=reader.codec)


def _converting(source: Source[Any], result_format: FormatName) -> Writer:
    if result_format in records.DELIMITERS:
        return _delimited(source, result_format)
    source.check_names(result_format)
    if result_format in records.JSON_FRAMES:
        return _json(source, result_format)
    if result_format == "arrow":
        spec = source.job.spec
        return ArrowWriter(source, is_file=spec.in_parts or not names_a_stream(spec.destination))
    if isinstance(source, TextSource) and can_be_paged(source):
        return PagedTextWriter(source)
    return NewParquetWriter(source)


def _delimited(source: Source[Any], result_format: FormatName) -> Writer:
    def rows(piece: Any) -> pa.Array:
        written = source.by_column(
            lambda cells: records.written_cells(cells, result_format), source.cells(piece)
        )
        return records.delimited(written, result_format)

    top = records.header(source.written_names(), result_format, source.file_name)
    return RecordWriter(source, rows, Frame(top))


def _json(source: Source[Any], result_format: FormatName) -> Writer:
    def objects(piece: Any) -> pa.Array:
        members = source.json_texts(piece)
        return json_objects(
            source.names, members, len(members[0]), records.JSON_ENDS[result_format]
        )

    names_bytes = sum(len(json_name(name)) for name in source.names)
    return RecordWriter(source, objects, records.JSON_FRAMES[result_format], row_extra=names_bytes)
