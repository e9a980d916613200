"""Whether the rows fit in memory, by a generous estimate, and their stream if they do not."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpusort.formats import dataset, table
from gpusort.formats.arrow_messages import open_reader
from gpusort.formats.dataset import Input
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.rows import RowFiles
from gpusort.keys import Array
from gpusort.parallel import usable_cores
from gpusort.spec import TEXT_FORMATS, FormatName, SortSpec
from gpusort.streaming.budget import Budget, own_bytes
from gpusort.streaming.rows import RowStream
from gpusort.streaming.stream import Stream
from gpusort.streaming.tables import ArrowStream, MappedFile, ParquetStream
from gpusort.streaming.text import TextStream

_ROW_BYTES = 130  # its place, and the work of a round of the ranking
_KEY_BYTES = 40  # for each row and key
_CELL_BYTES = 120  # the same in text, where each is read in several ways
_TRANSFER_BYTES = 2**29  # pinned buffers, and the pages of the result that are mapped meanwhile
_SAMPLES, _SAMPLE_BYTES, _SAMPLE_ROWS = 16, 2**14, 64


class Needs(NamedTuple):
    whole: float  # the bytes of memory in which the rows are sorted
    beside_gpu: float  # the host's, while a GPU holds them


def open_stream(
    format_name: FormatName, inputs: Sequence[Input], spec: SortSpec, budget: Budget
) -> Stream:
    if format_name in TEXT_FORMATS:
        return TextStream(format_name, inputs, spec, budget)
    if format_name == "parquet":
        return ParquetStream(inputs, spec, budget)
    if format_name == "arrow":
        return ArrowStream(inputs, spec, budget)
    return RowStream(RowFiles(format_name, inputs, spec), budget)


def memory_needs(format_name: FormatName, inputs: Sequence[Input], spec: SortSpec) -> Needs:
    if format_name == "parquet":
        return _parquet_needs(inputs, spec)
    if format_name in TEXT_FORMATS:
        whole = _text_needs(format_name, inputs, spec)
    elif format_name == "arrow":
        whole = sum(_arrow_needs(MappedFile(source), spec) for source in inputs)
    else:
        files = RowFiles(format_name, inputs, spec)
        has_strings = files.layouts[0].dtype.kind in "SUV" or any(
            key.collates for key in files.sort_keys
        )
        row = (8 if has_strings else 3) * files.row_bytes + _KEY_BYTES * len(files.sort_keys)
        whole = files.rows * (row + _ROW_BYTES)
        if files.plain_keys:
            return Needs(whole, min(whole, _TRANSFER_BYTES))
    return Needs(whole, whole)


def _table_needs(rows: int, size: float, columns: int, spec: SortSpec) -> float:
    """Its chunks, their join, and the batches that are being written."""
    keys = len(spec.by) if spec.by else columns
    copies = 2 + 6 * any(key.collates for key in spec.by or ())
    writing = table.BATCH_COPIES * min(size, 1.5 * usable_cores() * table.BATCH_BYTES)
    return copies * size + writing + rows * (_ROW_BYTES + _KEY_BYTES * keys)


def _arrow_needs(file: MappedFile, spec: SortSpec) -> float:
    rows, size = np.reshape(file.sizes(), (-1, 2)).sum(axis=0).tolist()
    with table.reading(file.source, "an Arrow"):
        columns = len(open_reader(file.data).schema)
    return float(size + _table_needs(rows, size + 4 * rows * columns, columns, spec))


def _parquet_needs(inputs: Sequence[Input], spec: SortSpec) -> Needs:
    rows, size, row_bytes, widest, chunk = 0, 0.0, 0.0, 0.0, 0.0
    for file in map(ParquetInput, inputs):
        for index, group in enumerate(file.groups):
            if not (own_rows := group.num_rows):
                continue
            if not row_bytes:
                sample = _sample_rows(file, index)
                columns = (sample.select([column]) for column in range(sample.num_columns))
                widths = [own_bytes(column) / len(sample) + 4 for column in columns]
                row_bytes, widest = sum(widths), max(widths, default=0)
            own = max(group.total_byte_size, own_rows * row_bytes)
            rows, size = rows + own_rows, size + own
            # One column may have all that the sample missed, and small groups are read together.
            width = widest + own / own_rows - row_bytes
            chunk = max(chunk, width * (own_rows + table.BATCH_ROWS // 2))
    whole = _table_needs(rows, size, len(file.schema), spec)
    if any(pa.types.is_nested(getattr(own, "storage_type", own)) for own in file.schema.types):
        return Needs(whole, whole)  # such columns stay on the host
    under_way = table.BATCH_COPIES * max(usable_cores() * chunk, table.BATCH_BYTES)
    return Needs(whole, min(whole, under_way + _TRANSFER_BYTES))


def _sample_rows(file: ParquetInput, index: int) -> pa.RecordBatch:
    """Fewer of long rows. The footer counts a repeated value once, so one row is read first."""
    group, rows = file.groups[index], 1
    batches = file.batches(index, (), lambda: rows)
    first = next(batches)
    row_bytes = max(1, own_bytes(first), group.total_byte_size // group.num_rows)
    rows = max(1, min(_SAMPLE_ROWS, _SAMPLES * _SAMPLE_BYTES // row_bytes))
    return next(batches, first)


def _text_needs(format_name: FormatName, inputs: Sequence[Input], spec: SortSpec) -> float:
    size, counts = 0, np.zeros(256)
    for source in inputs:
        size += (own := source.path.stat().st_size)
        sample = _sample(source, own)
        counts += np.bincount(sample, minlength=256) * (own / max(1, sample.size))
    lines = max(counts[list(b"\r\n")])
    marks = lines + counts[list(f',;|\t:"{spec.delimiter or ""}'.encode())].sum()
    if format_name == "lines":
        marks = lines
    rows = lines if format_name != "json" else counts[ord("{")] or marks
    cells = rows * len(spec.by) if spec.by else marks
    copies = 4 + 4 * (format_name != "lines" or bool(spec.by)) + 6 * bool(spec.encoding)
    parsed_at_once = min(1, usable_cores() * dataset.PIECE_BYTES / max(1, size))
    tokens = 24 * marks * format_name.startswith("json")
    parsing = parsed_at_once * (8 * size + 200 * marks)
    return float(copies * size + rows * _ROW_BYTES + cells * _CELL_BYTES + tokens + parsing)


def _sample(source: Input, size: int) -> Array:
    with source.path.open("rb", buffering=0) as file:
        starts = range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES))
        parts = [os.pread(file.fileno(), _SAMPLE_BYTES, start) for start in starts]
    return np.frombuffer(b"".join(parts), np.uint8)
