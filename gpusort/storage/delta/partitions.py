"""A table's files by partition, with the values that the log must have for each."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import NamedTuple
from urllib.parse import quote, unquote

import pyarrow as pa

from gpusort.errors import InputError
from gpusort.storage.delta.columns import physical_schema
from gpusort.storage.delta.snapshot import DataFile, Snapshot
from gpusort.storage.place import Place
from gpusort.storage.sources import Source

_UNESCAPED = "/!$&'()+,:;=@"  # in a path that deltalake writes, beside letters, digits and -._~
_SPECIAL_FLOATS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


class Partition(NamedTuple):
    values: dict[str, str | None]  # by the columns' physical names
    files: list[DataFile]
    sources: list[Source]  # of those files, read as the new ones must be written


def file_schema(table: Snapshot) -> pa.Schema:
    """A data file has the physical names, and lacks the partition columns."""
    physical = physical_schema(table.schema, table.settings)
    return pa.schema(physical[table.schema.get_field_index(own)] for own in table.data_columns)


def find_partitions(table: Snapshot, sources: Sequence[Source]) -> list[Partition]:
    """The `sources` are those of the table. An empty one has one partition, without files."""
    schema, physical = file_schema(table), physical_schema(table.schema, table.settings)
    columns = [physical.names[table.schema.get_field_index(own)] for own in table.partition_columns]
    sources = [source._replace(table_schema=schema, constants=()) for source in sources]
    if not table.files:
        return [Partition({}, [], sources)]
    timestamps = cache(lambda column: _timestamp_spellings(table, column))
    null = cache(lambda column: _null_spelling(table, column))

    def text(column: str, scalar: pa.Scalar) -> str | None:
        if not scalar.is_valid:
            return null(column)
        if pa.types.is_timestamp(scalar.type):
            return timestamps(column)[_instant(scalar.as_py())]
        return _text_of(scalar)

    numbers = defaultdict(list)
    for number, file in enumerate(table.files):
        numbers[tuple(text(own.name, own.value) for own in file.partition)].append(number)
    return [
        Partition(
            dict(zip(columns, values, strict=True)),
            [table.files[number] for number in own],
            [sources[number] for number in own],
        )
        for values, own in numbers.items()
    ]


def folder_of(partition: Partition, table: Snapshot) -> Place:
    """For its new files. Readers go by the log, so any folder of the table would do."""
    folder = partition.sources[0].place.parent.resolved()
    return folder if table.root.holds(folder) else table.root


def check_removable(table: Snapshot) -> None:
    """Readers match a removal with its file by the path's very spelling, and deltalake spells the
    path anew. If the two differed, the table would have the file's rows twice."""
    for file in table.files:
        if quote(unquote(file.path), _UNESCAPED) != file.path:
            raise InputError(
                f"The log of the Delta table {table.name!r} spells the path {file.path!r} in a way "
                "that the deltalake package cannot remove. Write the table over with that "
                "package, or sort to another destination."
            )


def _text_of(scalar: pa.Scalar) -> str:
    if pa.types.is_decimal(scalar.type):
        return format(Decimal(scalar.as_py()), "f")
    text: str = scalar.cast(pa.string()).as_py()
    return _SPECIAL_FLOATS.get(text, text) if pa.types.is_floating(scalar.type) else text


def _null_spelling(table: Snapshot, column: str) -> str | None:
    """By the protocol an empty value is null, but deltalake's queries give it back as it is."""
    texts = _spellings(table, column)
    if {"", None} <= texts:
        raise InputError(
            f"The partition column {column!r} of the Delta table {table.name!r} has both nulls and "
            "empty strings, which a rewrite cannot keep apart. Update one to another value, or "
            "sort to another destination."
        )
    return "" if "" in texts else None


def _timestamp_spellings(table: Snapshot, column: str) -> dict[datetime, str]:
    """Spark reads a time without a zone as local, so each keeps the spelling that the log has."""
    texts = sorted(filter(None, _spellings(table, column)))
    return {_instant(datetime.fromisoformat(text)): text for text in texts}


def _spellings(table: Snapshot, column: str) -> set[str | None]:
    return {partition[column] for partition in table.log.partitions()}


def _instant(time: datetime) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=UTC)
