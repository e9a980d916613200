"""How a Delta table's files know its columns, which may have been renamed since they were written.

The fields of the table's schema say so in their metadata.
"""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from gpusort.batches.children import fields_of
from gpusort.errors import InputError
from gpusort.formats.input import Input

PHYSICAL_NAME = b"delta.columnMapping.physicalName"
COLUMN_ID = b"delta.columnMapping.id"  # only where the table asks its readers to go by ids
FIELD_ID = b"PARQUET:field_id"


def physical_name(field: pa.Field) -> str:
    return _noted(field, PHYSICAL_NAME).decode() or field.name


def check_names_agree(source: Input, own: pa.Schema) -> None:
    """We find a table's columns by their exact names, and take one that a file lacks for nulls.
    Other readers may go by ids, or by names in any case, and so find values in it."""
    if source.table_schema is None:
        return
    for name, fault in _disagreements(list(own), list(source.table_schema)):
        raise InputError(
            f"The column {name!r} of {source.name!r} does not match its Delta table's schema: "
            f"{fault}. Compact the table with the engine that wrote it, and sort it then."
        )


def _disagreements(
    own: Sequence[pa.Field], declared: Sequence[pa.Field]
) -> Iterator[tuple[str, str]]:
    by_name = {physical_name(field).lower(): field for field in declared}
    by_id = {column_id: field for field in declared if (column_id := _noted(field, COLUMN_ID))}
    for field in own:
        match = by_name.get(field.name.lower())
        if by_id and by_id.get(_noted(field, FIELD_ID)) is not match:
            yield field.name, "with column mapping by id, its id is not that of its name"
        elif match is not None and physical_name(match) != field.name:
            yield field.name, f"there it is called {physical_name(match)!r}"
        elif match is not None:
            yield from _disagreements_within(field.type, match.type)


def _disagreements_within(own: pa.DataType, declared: pa.DataType) -> Iterator[tuple[str, str]]:
    """A list's items, and a map's keys and values, are known by their place."""
    if pa.types.is_struct(own) and pa.types.is_struct(declared):
        yield from _disagreements(list(own), list(declared))
    elif pa.types.is_map(own) and pa.types.is_map(declared):
        yield from _disagreements_within(own.key_type, declared.key_type)
        yield from _disagreements_within(own.item_type, declared.item_type)
    else:
        for item, declared_item in zip(fields_of(own), fields_of(declared), strict=False):
            yield from _disagreements_within(item.type, declared_item.type)


def _noted(field: pa.Field, key: bytes) -> bytes:
    return bytes((field.metadata or {}).get(key, b""))
