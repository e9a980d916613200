"""The preview of Parquet and Arrow files."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.batches.keys import column_key
from gpusort.by import SortKey
from gpusort.errors import InputError
from gpusort.formats.arrow_messages import is_file
from gpusort.formats.input import Input
from gpusort.formats.parquet import errors, int96
from gpusort.formats.parquet.file_schema import FileSchema, open_reader
from gpusort.formats.parquet.footer import FooterReader
from gpusort.formats.parquet.nesting import leaf_arrays
from gpusort.formats.table_errors import reading
from gpusort.formats.table_keys import find_table_keys
from gpusort.preview import ROWS, Preview, PreviewColumn, shown_bytes, shown_cell
from gpusort.preview.peek import MOST_READ_BYTES, OutOfReachError, Peek
from gpusort.spec import FormatName, SortSpec
from gpusort.text.strings import read_strings

_BUFFER_BYTES = 1 << 14  # with a buffer, pyarrow reads a page at a time and not a whole chunk

Cells = Sequence[str | None]


def preview_parquet(file: Peek, spec: SortSpec) -> Preview:
    source = Input(Path(), file.name)
    with _opened(file, "a Parquet") as data:
        footer = FooterReader().read(file.read_at, file.size, source)
        schema, metadata = footer.schema(), footer.metadata
        reader = open_reader(pa.PythonFile(data, "r"), metadata, (), _BUFFER_BYTES)
        tops = []
        for name, leaves in zip(schema.arrow.names, schema.leaves_of, strict=True):
            with errors.decoding(source, name, metadata.created_by):
                tops.append(_top_of_column(reader, leaves))
        schema.settle_types(_int96_misfits(schema, tops))
        columns = [
            None if top is None else _cells(schema.converted(column, own[0]) for own in top)
            for column, top in enumerate(tops)
        ]
    return _preview("parquet", file, spec, schema.arrow, columns, min(ROWS, metadata.num_rows))


def preview_arrow(file: Peek, spec: SortSpec) -> Preview:
    with _opened(file, "an Arrow") as data:
        is_a_file = is_file(pa.py_buffer(data.read(8)))
        data.seek(0)
        reader = batches = pa.ipc.open_file(data) if is_a_file else pa.ipc.open_stream(data)
        if is_a_file:
            batches = map(reader.get_batch, range(reader.num_record_batches))
        top = _first_rows(batches)
    if top is None:
        return _preview("arrow", file, spec, reader.schema, [None] * len(reader.schema), 0)
    columns = [_cells(own[index] for own in top) for index in range(len(reader.schema))]
    return _preview("arrow", file, spec, reader.schema, columns, sum(map(len, top)))


@contextmanager
def _opened(file: Peek, kind: str) -> Iterator[Peek | io.BytesIO]:
    """A table's footer comes last, so a packed one is of use only as a whole."""
    try:
        head = file.head(MOST_READ_BYTES) if file.compression else None
        if head and not head.is_whole:
            raise InputError(
                f"There is no preview of {file.name!r}, which would have to be unpacked whole. "
                "A job may still sort it."
            )
        with reading(Input(Path(), file.name), kind):
            yield io.BytesIO(head.data) if head else file
    except OutOfReachError:
        raise InputError(
            f"There is no preview of {file.name!r}, whose footer is very large. "
            "Ask again once all its parts have arrived."
        ) from None


def _top_of_column(reader: pq.ParquetReader, leaves: range) -> list[pa.RecordBatch] | None:
    """Each column by itself, since only some may lie in the parts that have arrived."""
    batches = chain.from_iterable(
        reader.iter_batches(ROWS, [group], list(leaves), use_threads=False)
        for group in range(reader.num_row_groups)
    )
    return _first_rows(batches)


def _int96_misfits(
    schema: FileSchema, tops: Sequence[list[pa.RecordBatch] | None]
) -> dict[str, int96.Misfits]:
    """By the top rows of each column, where a job goes by all."""
    misfits: dict[str, int96.Misfits] = defaultdict(lambda: int96.Misfits.NONE)
    for leaves, top in zip(schema.leaves_of, tops, strict=True):
        for batch in top or ():
            for leaf, values in zip(leaves, leaf_arrays(batch[0]), strict=True):
                if leaf in schema.int96_paths:
                    misfits[schema.int96_paths[leaf]] |= int96.survey(values)
    return misfits


def _first_rows(batches: Iterator[pa.RecordBatch]) -> list[pa.RecordBatch] | None:
    """None if they are out of reach."""
    top, left = [], ROWS
    try:
        for batch in batches:
            batch.validate(full=True)
            top.append(batch[:left])
            if (left := left - len(batch)) <= 0:
                break
    except (OutOfReachError, MemoryError):
        return top or None
    return top


def _cells(pieces: Iterable[pa.Array]) -> Cells:
    return [_shown(value) for piece in pieces for value in piece]


def _shown(value: pa.Scalar) -> str | None:
    if not value.is_valid:
        return None
    if pa.types.is_dictionary(value.type):
        return _shown(value.value)
    try:
        # Arrow's own text keeps nanoseconds, years past 9999 and a float32's few digits.
        is_span = pa.types.is_duration(value.type) or pa.types.is_interval(value.type)
        is_plain = pa.types.is_primitive(value.type) and not is_span
        plain = (value.cast(pa.string()) if is_plain else value).as_py()
    except (pa.ArrowException, ValueError, OverflowError):
        plain = f"({value.type})"  # Python has no type that holds it
    return shown_cell(shown_bytes(plain) if isinstance(plain, bytes) else plain)


def _preview(
    format_name: FormatName,
    file: Peek,
    spec: SortSpec,
    schema: pa.Schema,
    columns: Sequence[Cells | None],
    count: int,
) -> Preview:
    find_table_keys(schema, spec, file.name)  # for its refusal of an unknown name
    count = min([count, *(len(cells) for cells in columns if cells is not None)])
    return Preview(
        format=format_name,
        columns=list(map(_column, schema)),
        rows=[[cells[row] if cells else None for cells in columns] for row in range(count)],
        is_partial=None in columns,
    )


def _column(field: pa.Field) -> PreviewColumn:
    try:
        column_key(pa.nulls(0, field.type), SortKey(column=field.name), read_strings)
    except InputError as error:
        return PreviewColumn(
            name=field.name, type=str(field.type), sortable=False, problem=str(error)
        )
    return PreviewColumn(name=field.name, type=str(field.type))
