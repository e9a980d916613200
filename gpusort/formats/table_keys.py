"""The keys of a Parquet or Arrow table: whole columns, or fields within their structs."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Batch
from gpusort.batches.children import storage_type
from gpusort.batches.dictionary import Dictionary
from gpusort.batches.keys import column_key, is_plain, number_key
from gpusort.batches.sizes import lane_bytes
from gpusort.by import SortKey
from gpusort.errors import InputError
from gpusort.formats import pandas_metadata
from gpusort.keys import Array
from gpusort.keys.collation import collating_cost
from gpusort.keys.columns import null_mask, to_numpy
from gpusort.spec import SortSpec
from gpusort.text.strings import read_strings

_NUMBER_BYTES = 9  # of a rank or a length, with its null flag


class TableKey:
    """Any thread may use it."""

    def __init__(self, key: SortKey, column: int, path: tuple[int, ...], kind: pa.DataType) -> None:
        """The `path` has a field's position in each of the structs below the column."""
        self.key, self.column, self.path, self.kind = key, column, path, kind
        stored = storage_type(kind)
        is_ordered = pa.types.is_dictionary(stored) and stored.ordered
        self.declared: Dictionary | None = None  # whose order is the key's
        if is_ordered and not (key.collates or key.text_type):
            self.declared = Dictionary(stored.value_type)

    @property
    def is_plain(self) -> bool:
        """Whether it sorts by its column's own lanes, and needs none of its own."""
        return not self.path and is_plain(self.kind, self.key)

    @property
    def is_by_value(self) -> bool:
        """Whether its order is the usual one of a whole column's values."""
        return not (self.path or self.key.collates or self.declared)

    def values(self, column: pa.Array) -> pa.Array:
        """A field of a null struct is null."""
        for position in self.path:
            column = pc.struct_field(getattr(column, "storage", column), [position])
        return column

    def to_lanes(self, column: pa.Array) -> Batch[Array]:
        values = self.values(column)
        if self.declared is None:
            return column_key(values, self.key, read_strings)
        coded = getattr(values, "storage", values)
        ranks = self._ranks(self.declared, coded.dictionary).take(coded.indices)
        return number_key(to_numpy(ranks.fill_null(0)), null_mask(ranks), self.key)

    def size_of(self, column: pa.Array) -> tuple[int, int]:
        """Its bytes in lanes of its own, and what the host needs to make them."""
        values = self.values(column)
        is_list = bool(values.type.num_fields) and not pa.types.is_run_end_encoded(values.type)
        if self.declared or is_list:
            size = _NUMBER_BYTES * len(values)
        else:
            size = lane_bytes(values, decoded=True)
        return size, size * (2 + collating_cost(self.key))

    def _ranks(self, declared: Dictionary, values: pa.Array) -> pa.Array:
        """Ranks compare across batches only if each dictionary begins like the longest."""
        codes = declared.codes_of(values, 0)
        if not declared.has_one_order:
            raise InputError(
                f"The column {self.key.column!r} is an ordered dictionary, but its parts declare "
                f"different orders. Give them all the same categories, or sort it by value with "
                f"{self.key.column}:text."
            )
        return pa.array(codes, pa.int32(), mask=null_mask(values))


def find_table_keys(schema: pa.Schema, spec: SortSpec, file: str) -> list[TableKey]:
    columns = [(field.name, (index,), field.type) for index, field in enumerate(schema)]
    members = list(_members(columns))
    found = spec.find_keys(schema.names, file, [name for name, _, _ in members])
    keys, places = [], [*columns, *members]
    for number, (index, key) in enumerate(found):
        _, (column, *path), kind = places[index]
        if number >= len(spec.named_keys) and pandas_metadata.is_marked(schema[column]):
            continue  # rows that differ only in their labels are alike
        keys.append(TableKey(key, column, tuple(path), kind))
    return keys


_Place = tuple[str, tuple[int, ...], pa.DataType]  # a dotted name, its positions, and its type


def _members(parents: Iterable[_Place]) -> Iterator[_Place]:
    for name, positions, kind in parents:
        if pa.types.is_struct(struct := storage_type(kind)):
            own = [(f"{name}.{f.name}", (*positions, i), f.type) for i, f in enumerate(struct)]
            yield from own
            yield from _members(own)
