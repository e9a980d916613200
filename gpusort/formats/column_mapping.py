"""How a Delta table's files know its columns, which may have been renamed since they were written.

The fields of the table's schema say so in their metadata.
"""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from gpusort.batches.children import fields_of
from gpusort.errors import InputError
from gpusort.formats.input import Input

PHYSICAL_NAME = b"delta.columnMapping.physicalName"
COLUMN_ID = b"delta.columnMapping.id"  # only where the table asks its readers to go by ids
FIELD_ID = b"PARQUET:field_id"


def physical_name(field: pa.Field) -> str:
    name: bytes = (field.metadata or {}).get(PHYSICAL_NAME, b"")
    return name.decode() or field.name


def check_ids_agree(source: Input, own: pa.Schema) -> None:
    """Columns are found by name, which would misread a file whose `own` ids say otherwise."""
    declared = _names_by_id(source.table_schema or (), COLUMN_ID)
    if not declared:
        return
    names = set(declared.values())
    for column_id, name in _names_by_id(own, FIELD_ID).items():
        # A column that the table has dropped has neither a known id nor a known name.
        if declared.get(column_id) != name and (column_id in declared or name in names):
            raise InputError(
                f"{source.name!r} belongs to a Delta table with column mapping by id, but the id "
                f"of its column {name!r} is not the one that the table has for that name. Compact "
                "the table with the engine that wrote it, and sort it then."
            )


def _names_by_id(fields: Iterable[pa.Field], key: bytes) -> dict[bytes, str]:
    return {
        field.metadata[key]: physical_name(field)
        for field in _at_any_depth(fields)
        if key in (field.metadata or {})
    }


def _at_any_depth(fields: Iterable[pa.Field]) -> Iterator[pa.Field]:
    for field in fields:
        yield field
        yield from _at_any_depth(fields_of(field.type))
