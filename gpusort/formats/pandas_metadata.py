"""pandas' description of a table. A range index is only noted there, and labels rows by position.

After a sort such labels would stand beside the wrong rows, so they are made a column first.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpusort.formats.json_metadata import JsonObject, put_object, read_object

KEY = b"pandas"

# In the metadata of a column of labels that we have added. It is no key unless it is named.
_MARK = b"gpusort.row_labels"


class RowLabels(NamedTuple):
    """An input's range index, as a column."""

    column: str
    index_name: object
    values: range

    @property
    def field(self) -> pa.Field:
        return pa.field(self.column, pa.int64(), metadata={_MARK: b""})

    def added_to(self, schema: pa.Schema) -> pa.Schema:
        metadata = dict(schema.metadata)
        frame = read_object(metadata, KEY)
        entry = {"name": self.index_name, "field_name": self.column, "metadata": None}
        entry |= {"pandas_type": "int64", "numpy_type": "int64"}
        changed = {"index_columns": [self.column], "columns": [*frame["columns"], entry]}
        put_object(metadata, KEY, frame | changed)
        return schema.append(self.field).with_metadata(metadata)

    def of_rows(self, rows: range) -> pa.Array:
        """They count from the start of the input's own file."""
        numbers = np.arange(rows.start, rows.stop, dtype=np.int64)
        return pa.array(self.values.start + self.values.step * numbers)


def read(metadata: Mapping[bytes, bytes] | None) -> JsonObject | None:
    frame = read_object(metadata, KEY)
    columns, indexes = frame.get("columns"), frame.get("index_columns")
    if not (isinstance(columns, list) and isinstance(indexes, list)):
        return None
    return frame if all(isinstance(entry, dict) for entry in columns) else None


def row_labels(schemas: Sequence[pa.Schema], rows: Sequence[int | None]) -> list[RowLabels | None]:
    """For each input, whose rows may not be counted. The unnamed 0…n is no more than the rows'
    numbers, and needs no column, unless other inputs have true labels."""
    distinct = {id(schema): schema for schema in schemas}  # thousands of files share a few
    by_id = {key: read(schema.metadata) for key, schema in distinct.items()}
    frames = [by_id[id(schema)] for schema in schemas]
    ranges = [_range_index(frame or {}, own) for frame, own in zip(frames, rows, strict=True)]
    indexes = [name for frame in frames if frame for name in _index_columns(frame)]
    has_labels = any(own and (own[0] is not None or own[1] != range(len(own[1]))) for own in ranges)
    if not (has_labels or indexes):
        return [None] * len(schemas)
    # A column that is data in any input must not get the labels of another.
    taken = {name for schema in schemas for name in schema.names}.difference(indexes)
    labels: list[RowLabels | None] = []
    for own, schema in zip(ranges, schemas, strict=True):
        if not own:
            labels.append(None)
            continue
        name, values = own
        unnamed = (f"__index_level_{number}__" for number in count())
        wanted = chain([] if name is None else [str(name)], unnamed)
        column = next(free for free in wanted if free not in taken and free not in schema.names)
        labels.append(RowLabels(column, name, values))
    return labels


def is_marked(field: pa.Field) -> bool:
    return _MARK in (field.metadata or ())


def unmarked(field: pa.Field) -> pa.Field:
    return field.remove_metadata() if is_marked(field) else field


def joined(frames: Sequence[tuple[pa.Schema, JsonObject]], schema: pa.Schema) -> JsonObject:
    """From the inputs' schemas and descriptions, for their joined `schema`."""
    first = frames[0][1]
    indexes = next((names for _, frame in frames if (names := _index_columns(frame))), [])
    types = dict(zip(schema.names, schema.types, strict=True))
    entries: dict[str, JsonObject] = {}
    for own, frame in frames:
        # pandas converts a column to its noted dtype, which a wider type may no longer fit.
        fitting = {field.name for field in own if field.type == types.get(field.name)}
        for entry in frame["columns"]:
            if (name := _field_name(entry)) in fitting:
                entries.setdefault(name, entry)
    for _, frame in frames:  # an index needs an entry in any case, for its name
        for entry in frame["columns"]:
            if (name := _field_name(entry)) in indexes:
                entries.setdefault(name, entry | {"pandas_type": "object", "numpy_type": "object"})
    return first | {"index_columns": indexes, "columns": list(entries.values())}


def of_result(frame: JsonObject, left_out: Collection[str], *, has_all_rows: bool) -> JsonObject:
    """A range that remains is only true of as many rows as it counts."""
    indexes = [
        own
        for own in frame["index_columns"]
        if (own not in left_out if isinstance(own, str) else has_all_rows)
    ]
    columns = [entry for entry in frame["columns"] if _field_name(entry) not in left_out]
    return frame | {"index_columns": indexes, "columns": columns}


def _range_index(frame: JsonObject, rows: int | None) -> tuple[object, range] | None:
    """Its name and values. Readers ignore one that does not count the file's rows."""
    match frame.get("index_columns"):
        case [{"kind": "range", "start": int(start), "stop": int(stop), "step": int(step)} as own]:
            if step and max(map(abs, (start, stop, step, stop - start))) < 2**63:
                values = range(start, stop, step)
                return (own.get("name"), values) if rows in (None, len(values)) else None
    return None


def _index_columns(frame: JsonObject) -> list[str]:
    return [own for own in frame["index_columns"] if isinstance(own, str)]


def _field_name(entry: JsonObject) -> str:
    return str(entry.get("field_name", entry.get("name")))
