"""A table's columns. With column mapping, its files and its log know each by a physical name."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import pyarrow as pa

from gpusort.batches.children import fields_of, type_with_fields
from gpusort.formats.column_mapping import COLUMN_ID, FIELD_ID, PHYSICAL_NAME, physical_name

_Change: TypeAlias = Callable[[pa.Field], pa.Field]

_INDEXED_COLUMNS = 32  # the default of the protocol


def logical_schema(declared: pa.Schema, settings: Mapping[str, str]) -> pa.Schema:
    """Its fields' metadata has only what a reader must go by to find them in a file."""
    kept = {"name": [PHYSICAL_NAME], "id": [PHYSICAL_NAME, COLUMN_ID]}.get(_mode(settings), [])

    def change(field: pa.Field) -> pa.Field:
        metadata = {key: own for key, own in (field.metadata or {}).items() if key in kept}
        return pa.field(field.name, field.type, field.nullable, metadata or None)

    return pa.schema(_changed(field, change) for field in declared)


def physical_schema(declared: pa.Schema, settings: Mapping[str, str]) -> pa.Schema:
    """The same columns as a file must have them."""
    mode = _mode(settings)
    if mode == "none":
        return logical_schema(declared, settings)

    def change(field: pa.Field) -> pa.Field:
        metadata = None
        if column_id := (field.metadata or {}).get(COLUMN_ID):  # a list's items have none
            metadata = {FIELD_ID: column_id} | ({COLUMN_ID: column_id} if mode == "id" else {})
        return pa.field(physical_name(field), field.type, field.nullable, metadata)

    return pa.schema(_changed(field, change) for field in declared)


def indexed_columns(names: list[str], settings: Mapping[str, str]) -> list[str]:
    """Those of the files' columns for which the table asks for statistics, or for some of their
    fields."""
    if listed := settings.get("delta.dataSkippingStatsColumns"):
        paths = [own.replace("`", "").strip().casefold() + "." for own in listed.split(",")]
        return [n for n in names if any(path.startswith(n.casefold() + ".") for path in paths)]
    count = settings.get("delta.dataSkippingNumIndexedCols", str(_INDEXED_COLUMNS))
    return names[: int(count)] if count.isdecimal() else names  # -1 stands for all


def _mode(settings: Mapping[str, str]) -> str:
    return settings.get("delta.columnMapping.mode", "none").lower()


def _changed(field: pa.Field, change: _Change) -> pa.Field:
    """With all the fields within it."""
    if field.type.num_fields:
        children = [_changed(child, change) for child in fields_of(field.type)]
        field = field.with_type(type_with_fields(field.type, children))
    return change(field)
