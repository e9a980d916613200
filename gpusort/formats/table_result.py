"""Which of a Parquet or Arrow table's columns a job needs, and what its result says of them."""

from collections.abc import Collection, Iterator
from functools import cached_property

import pyarrow as pa

from gpusort.by import SortKey
from gpusort.formats import pandas_metadata
from gpusort.formats.column_mapping import physical_name
from gpusort.formats.table import Table
from gpusort.formats.table_keys import find_table_keys
from gpusort.formats.table_metadata import result_metadata
from gpusort.spec import SortSpec


class TableResult:
    def __init__(self, table: Table, spec: SortSpec) -> None:
        self._table, self._spec = table, spec
        self.columns = written_columns(table.schema, spec, table.name)  # positions in the table

    @cached_property
    def schema(self) -> pa.Schema:
        """Once all is read. Its metadata is true of each file of the result."""
        whole = self._table.result_schema()
        fields = [pandas_metadata.unmarked(whole[column]) for column in self.columns]
        return pa.schema(fields, result_metadata(whole, self.columns, self._spec) or None)

    def sorted_by(self) -> Iterator[tuple[int, SortKey]]:
        """Once all is read: the leading keys that are whole columns of the result, in the order of
        their values, each with its position there."""
        for own in self._table.keys[self._spec.ordering_keys]:
            has_nan = own.column in self._table.keys_with_nan
            if has_nan or not own.is_by_value or own.column not in self.columns:
                return
            yield self.columns.index(own.column), own.key


def written_columns(schema: pa.Schema, spec: SortSpec, file: str) -> list[int]:
    if spec.output != "sorted":
        return []
    # Without an `output_format` it is Parquet or Arrow, and those leave out the same.
    return spec.written_columns(schema.names, file, spec.output_format or "parquet")


def needed_columns(schema: pa.Schema, spec: SortSpec, file: str) -> set[int]:
    keys = find_table_keys(schema, spec, file)
    return {*(key.column for key in keys), *written_columns(schema, spec, file)}


def needed_names(schema: pa.Schema, needed: Collection[int]) -> set[str]:
    """What the inputs' files may call these columns."""
    return {
        name for column in needed for name in (schema[column].name, physical_name(schema[column]))
    }


def without_values(schema: pa.Schema, needed: Collection[int]) -> pa.Schema:
    """The other columns keep their positions, as nulls, which take no memory and no lanes."""
    fields = [
        field if index in needed else field.with_nullable(True).with_type(pa.null())
        for index, field in enumerate(schema)
    ]
    return pa.schema(fields, schema.metadata)
