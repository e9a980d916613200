"""The preview of text. The job's own reader takes the top of the file for the whole."""

import codecs
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from gpusort.by import SortKey
from gpusort.devices import open_devices
from gpusort.errors import InputError
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats.base import Job
from gpusort.formats.text.cutting import cut_texts
from gpusort.formats.text.files import TextFile
from gpusort.formats.text.stretches import Scanner
from gpusort.formats.text.tops import open_texts
from gpusort.formats.text.uploads import Uploads
from gpusort.keys import Array
from gpusort.limits import Limits
from gpusort.memory.store import Store
from gpusort.preview import ROWS, Preview, shown_cell
from gpusort.preview.peek import Head, Peek, in_memory
from gpusort.preview.text_types import NESTED, ColumnTypes
from gpusort.spec import FormatName, SortSpec
from gpusort.text.csv import Csv
from gpusort.text.dialect import Dialect, State
from gpusort.text.encoding import exact_codec
from gpusort.text.json import Json, JsonArray
from gpusort.text.json_strings import unquoted
from gpusort.text.source import Excerpt

_HEAD_SIZES = 1 << 20, 8 << 20  # the second is for a file whose first record is very long
_MEMORY_BYTES = 256 << 20
_JUDGED_ROWS = 1000  # from which the columns get their types


def preview_text(format_name: FormatName, file: Peek, spec: SortSpec) -> Preview:
    with open_devices("cpu:1") as group:
        group.limits = Limits(host=_MEMORY_BYTES)
        for size in _HEAD_SIZES:
            with Store(group, timeline := Timeline()) as store:
                job = Job(spec, group, store, timeline, Meter.of(None))
                if found := _read_top(format_name, file.head(size), file.name, job):
                    return _preview(format_name, *found, job)
    raise InputError(
        f"There is no preview of {file.name!r}: no row ends in its first {size >> 20} MiB. "
        "Check the format, the line ends and the quotes."
    )


def _read_top(
    format_name: FormatName, head: Head, name: str, job: Job
) -> tuple[Dialect, Excerpt | None] | None:
    """The dialect, and the whole records if the file has any. None if the head is too short."""
    with in_memory(_whole_characters(head, name, job.spec), name) as source:
        dialect, (body,) = open_texts(format_name, [source], job)
        if not head.is_whole:
            if not (ends := _record_ends(dialect, body)):
                return None
            stop = body.start + ends[-1]
            body = body._replace(stop=stop, last_byte=body.read(stop - 1, stop).tobytes())
        if isinstance(dialect, Csv):
            size = max(1, body.stop)
            scanner = partial(
                Scanner, job=job, uploads=Uploads(job, size), block_bytes=size, safe_bytes=size
            )
            dialect, _ = cut_texts(dialect, [body], job, scanner)
        ends, data = _record_ends(dialect, body), body.read(body.start, body.stop)
    if len(ends) > _JUDGED_ROWS or not head.is_whole:
        if not ends:
            return None
        data = data[: ends[:_JUDGED_ROWS][-1]]
        if isinstance(dialect, JsonArray):
            data[-1] = ord("]")  # in place of the comma
    is_empty = not (data.tobytes().strip() if isinstance(dialect, Json) else data.size)
    return dialect, None if is_empty else Excerpt(data, name, body.line_end, body.first_line)


def _whole_characters(head: Head, name: str, spec: SortSpec) -> bytes:
    if head.is_whole or spec.encoding is None:
        return head.data
    codec = exact_codec(spec.encoding, head.data, name)
    assert codec is not None
    decoder = codecs.getincrementaldecoder(codec)("replace")
    decoder.decode(head.data)
    unfinished, _ = decoder.getstate()
    return head.data[: len(head.data) - len(unfinished)]


def _record_ends(dialect: Dialect, body: TextFile) -> list[int]:
    data = body.read(body.start, body.stop)
    return dialect.record_ends(data, State()).tolist() if data.size else []


def _preview(format_name: FormatName, dialect: Dialect, text: Excerpt | None, job: Job) -> Preview:
    starts, named = _columns_of(dialect, text)

    def place(row: int) -> str:
        assert text is not None
        return text.place(starts[row])

    types = ColumnTypes(dialect, job, place)
    columns = [types.column(name, cells) for name, cells in named]
    shown = [_shown(dialect, cells[:ROWS]) for _, cells in named]
    rows = [list(row) for row in zip(*shown, strict=True)]
    return Preview(format=format_name, columns=columns, rows=rows)


def _columns_of(dialect: Dialect, text: Excerpt | None) -> tuple[Array, list[tuple[str, pa.Array]]]:
    """Where the records start, and every column's name and cells."""
    if isinstance(dialect, Csv):
        names, rows, starts = dialect.names, [], np.zeros(0, np.int64)
        if text is not None:
            dialect.columns = []  # so that it checks the quotes, but minds no short row
            starts = dialect.parse(text).starts
            rows = dialect.find_records(text.data).rows(starts.size)
        return starts, [(name, _cells_at(rows, index)) for index, name in enumerate(names)]
    if text is None:
        return np.zeros(0, np.int64), []
    parsed = dialect.parse(text)
    names = list(parsed.names) if isinstance(dialect, Json) else ["0"]
    dialect.keys = [SortKey(column=name) for name in names]
    return parsed.starts, [(name, parsed.cells(index)) for index, name in enumerate(names)]


def _cells_at(rows: Sequence[Sequence[bytes]], index: int) -> pa.Array:
    cells = [row[index] or None if index < len(row) else None for row in rows]
    return pa.array(cells, pa.large_binary())


def _shown(dialect: Dialect, cells: pa.Array) -> list[str | None]:
    tokens = values = cells.to_pylist()
    if isinstance(dialect, Json):
        pairs = zip(tokens, unquoted(cells).to_pylist(), strict=True)
        values = [NESTED.get(token, value) for token, value in pairs]
    elif not isinstance(dialect, Csv):
        values = [line.removesuffix(b"\r") for line in tokens]
    return list(map(shown_cell, values))
