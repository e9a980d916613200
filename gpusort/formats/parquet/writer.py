"""A Parquet file like the input, from row groups that are encoded apart."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.by import SortKey
from gpusort.formats.dataset import Piece
from gpusort.formats.parquet import thrift
from gpusort.formats.parquet.chunks import Chunk, row_group
from gpusort.formats.parquet.input import ParquetInput, count_leaves
from gpusort.formats.parquet.pages import Leaf, leaf_of
from gpusort.formats.parquet.stock import (
    FILE_GROUPS,
    FILE_ROWS,
    GROUP_SORTING,
    StockFile,
    options_like,
)

_MAGIC = b"PAR1"
_LONG_VALUE = 2**20


class ParquetWriter:
    def __init__(
        self,
        files: Sequence[ParquetInput],
        sort_keys: Sequence[tuple[int, SortKey]],
        keys_with_nan: Collection[int],
    ) -> None:
        self._schema = schema = files[0].schema
        self._options = options_like(
            next((file for file in files if file.metadata.num_rows), files[0]).metadata
        )
        self._first_leaves = list(accumulate(map(count_leaves, schema.types), initial=0))
        sorting = list(self._sorting_columns(sort_keys, keys_with_nan)) or None
        # A file of no rows has all that the footer says about the columns.
        nothing = pa.Table.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)
        self._model = StockFile(nothing, sorting_columns=sorting, **self._options)

    def encode(self, wide: pa.RecordBatch) -> list[Chunk]:
        """Any of the columns. Their wider types make the same pages."""
        table, options = pa.Table.from_batches([wide]), self._options
        if len(wide) == 1 and wide.nbytes > _LONG_VALUE:
            # A dictionary and statistics would each copy it twice, and neither would be of use.
            names = [
                own for i, own in enumerate(wide.schema.names) if wide[i].nbytes <= _LONG_VALUE
            ]
            options = options | {"use_dictionary": False, "write_statistics": names}
        return StockFile(table, store_schema=False, **options).chunks()

    def pieces(self, encoded: Iterable[tuple[list[Chunk], int]]) -> Iterator[Piece]:
        sorting = {field: own for field, own in self._model.group.items() if field == GROUP_SORTING}
        groups, position, total = [], len(_MAGIC), 0
        yield _MAGIC, 0
        for chunks, rows in encoded:
            groups.append(thrift.frozen(row_group(chunks, rows, position) | sorting))
            position, total = position + sum(chunk.size for chunk in chunks), total + rows
            yield from ((data, 0) for chunk in chunks for data in chunk.pages)
            del chunks  # before the next are made
            yield b"", rows
        own = {FILE_ROWS: thrift.i64(total), FILE_GROUPS: thrift.list_of(groups)}
        footer = thrift.encode(self._model.footer | own)
        yield footer + len(footer).to_bytes(4, "little") + _MAGIC, 0

    def leaves(self) -> Iterator[tuple[int, Leaf]]:
        """The columns that can be encoded without pyarrow."""
        stored, empty = pq.read_metadata(pa.BufferReader(self._model.data)), self._model.chunks()
        coded = set(self._options.get("use_dictionary", ()))
        for index, kind in enumerate(self._schema.types):
            own, chunk = stored.schema.column(first := self._first_leaves[index]), empty[first]
            if leaf := leaf_of(kind, own, chunk.metadata, tries_dictionary=own.path in coded):
                yield index, leaf

    def _sorting_columns(
        self, sort_keys: Sequence[tuple[int, SortKey]], keys_with_nan: Collection[int]
    ) -> Iterator[pq.SortingColumn]:
        """The leading keys whose order is Parquet's own."""
        for index, key in sort_keys:
            is_time = pa.types.is_timestamp(self._schema[index].type)
            is_int96 = is_time and self._options["use_deprecated_int96_timestamps"]
            if key.collates or is_int96 or index in keys_with_nan:
                return
            yield pq.SortingColumn(self._first_leaves[index], key.descending, key.nulls_first)
