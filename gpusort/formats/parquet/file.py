"""A Parquet table, and the file of its rows in another order."""

import threading
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, islice

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.formats.columns import NewColumn
from gpusort.formats.dataset import Input, Order, Piece
from gpusort.formats.parquet import thrift
from gpusort.formats.parquet.chunks import Chunk, row_group
from gpusort.formats.parquet.input import ParquetInput, count_leaves
from gpusort.formats.parquet.pages import Encoder, Leaf, leaf_of, write_chunk
from gpusort.formats.parquet.stock import (
    FILE_GROUPS,
    FILE_ROWS,
    GROUP_SORTING,
    StockFile,
    options_like,
)
from gpusort.formats.table import Table, common_schema
from gpusort.spec import SortSpec

_MAGIC = b"PAR1"


class ParquetFile(Table):
    def __init__(
        self,
        inputs: Sequence[Input],
        spec: SortSpec,
        new_column: NewColumn,
        encode: Encoder | None = None,
    ) -> None:
        files = [ParquetInput(source) for source in inputs]
        schema = common_schema(inputs, [file.schema for file in files])
        coded = sorted(set.intersection(*(file.few_valued_columns() for file in files)))
        super().__init__(inputs[0].name, schema, spec)
        opened = threading.local()
        parts = [part for file in files for part in file.parts(coded, opened)]
        self.load(parts, files[0].schema_with(coded), new_column)

        self._options = options_like(
            next((file for file in files if file.metadata.num_rows), files[0]).metadata
        )
        self._first_leaves = list(accumulate(map(count_leaves, schema.types), initial=0))
        sorting = list(self._sorting_columns()) or None
        # A file of no rows has all that the footer says about the columns.
        nothing = pa.Table.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)
        self._model = StockFile(nothing, sorting_columns=sorting, **self._options)
        self._encode, self._leaves = encode, dict(self._encodable())

    def pieces(self, order: Order) -> Iterator[Piece]:
        sorting = {field: own for field, own in self._model.group.items() if field == GROUP_SORTING}
        groups, position = [], len(_MAGIC)
        yield _MAGIC, 0
        for chunks, rows in self.in_batches(order, partial(self._chunks, order)):
            groups.append(thrift.struct(row_group(chunks, rows, position) | sorting))
            position += sum(chunk.size for chunk in chunks)
            yield from ((data, 0) for chunk in chunks for data in chunk.pages)
            yield b"", rows
        own = {FILE_ROWS: thrift.i64(order.size), FILE_GROUPS: thrift.list_of(groups)}
        footer = thrift.encode(self._model.footer | own)
        yield footer + len(footer).to_bytes(4, "little") + _MAGIC, 0

    def _chunks(self, order: Order, span: slice) -> list[Chunk]:
        made: dict[int, list[Chunk]] = {}
        if self._encode and (leaves := self._leaves):
            encoded = self._encode([(self.columns[i], leaves[i]) for i in leaves], order, span)
            for index, values in zip(leaves, encoded or (), strict=False):
                made[index] = [write_chunk(leaves[index], values, span.stop - span.start)]
        if others := [index for index in range(len(self.columns)) if index not in made]:
            # The batch's wider types make the same pages.
            batch = pa.Table.from_batches([self.batch(order, span, others)])
            stock = iter(StockFile(batch, store_schema=False, **self._options).chunks())
            for index in others:
                made[index] = list(islice(stock, count_leaves(self.schema[index].type)))
        return [chunk for index in sorted(made) for chunk in made[index]]

    def _encodable(self) -> Iterator[tuple[int, Leaf]]:
        stored, empty = pq.read_metadata(pa.BufferReader(self._model.data)), self._model.chunks()
        coded = set(self._options.get("use_dictionary", ()))
        for index, kind in enumerate(self.schema.types):
            own, chunk = stored.schema.column(first := self._first_leaves[index]), empty[first]
            if leaf := leaf_of(kind, own, chunk.metadata, tries_dictionary=own.path in coded):
                yield index, leaf

    def _sorting_columns(self) -> Iterator[pq.SortingColumn]:
        """The leading keys whose order is Parquet's own."""
        for index, key in self.sort_keys:
            is_time = pa.types.is_timestamp(self.schema[index].type)
            is_int96 = is_time and self._options["use_deprecated_int96_timestamps"]
            if key.collates or is_int96 or index in self.keys_with_nan:
                return
            yield pq.SortingColumn(self._first_leaves[index], key.descending, key.nulls_first)
