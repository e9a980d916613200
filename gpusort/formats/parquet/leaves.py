"""Parquet's leaf columns, and what their values take as Arrow arrays."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.batches.children import storage_type
from gpusort.keys.columns import BYTES_TYPES

OFFSET_BYTES = 8
_VIEW_BYTES = 16


class Leaf(NamedTuple):
    """As in Parquet, a null and an empty list count as values too."""

    column: int
    max_repetition: int
    max_definition: int
    value_bytes: float  # without the text of a string
    row_bytes: int  # for the offset of the outermost list
    least_values: int  # in a row, since a fixed-size list has its length even if it is null
    is_string: bool  # or binary
    is_dictionary: bool

    @property
    def varies(self) -> bool:
        """Whether rows differ in size."""
        return self.is_string or self.max_repetition > 0

    def as_strings(self) -> "Leaf":
        """pyarrow decodes only strings and binary values as dictionaries."""
        if not self.is_dictionary:
            return self
        return self._replace(is_string=True, value_bytes=self.value_bytes + OFFSET_BYTES)


def find_leaves(schema: pa.Schema, stored: pq.ParquetSchema) -> list[Leaf]:
    leaves = []
    types = (leaf for kind in schema.types for leaf in _leaf_types(kind))
    for index, (kind, least_values, offset) in enumerate(types):
        column = stored.column(index)
        repetition, definition = column.max_repetition_level, column.max_definition_level
        value_bytes = _width(kind) + offset * max(0, repetition - 1) + definition / 8
        kinds = kind in BYTES_TYPES, pa.types.is_dictionary(kind)
        leaves.append(
            Leaf(index, repetition, definition, value_bytes, offset, least_values, *kinds)
        )
    return leaves


def _leaf_types(
    kind: pa.DataType, least_values: int = 1, offset: int = 0
) -> Iterator[tuple[pa.DataType, int, int]]:
    """Each leaf's type, its least values in a row, and the widest offset of the lists above it."""
    kind = storage_type(kind)
    if not kind.num_fields:
        yield kind, least_values, offset
        return
    if pa.types.is_fixed_size_list(kind):
        least_values *= kind.list_size
    if pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        offset = _VIEW_BYTES
    elif not pa.types.is_struct(kind):
        offset = max(offset, OFFSET_BYTES)
    for index in range(kind.num_fields):
        yield from _leaf_types(kind.field(index).type, least_values, offset)


def _width(kind: pa.DataType) -> float:
    if kind in (pa.string_view(), pa.binary_view()):
        return _VIEW_BYTES
    if kind in BYTES_TYPES:
        return OFFSET_BYTES
    if pa.types.is_null(kind):
        return 0
    return float(kind.bit_width / 8)
