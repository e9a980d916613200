"""A Parquet table, and the file of its rows in another order."""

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
from gpusort.formats.parquet.pages import EncodingColumn, leaf_of, write_chunk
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
    def __init__(self, inputs: Sequence[Input], spec: SortSpec, new_column: NewColumn) -> None:
        files = [ParquetInput(source) for source in inputs]
        schema = common_schema(inputs, [file.schema for file in files])
        coded = sorted(set.intersection(*(file.few_valued_columns() for file in files)))
        super().__init__(inputs[0].name, schema, spec)
        parts = [part for file in files for part in file.parts(coded)]
        self.load(parts, files[0].schema_with(coded), new_column)

        self._options = options_like(files[0].metadata)
        self._first_leaves = list(accumulate(map(count_leaves, schema.types), initial=0))
        sorting = list(self._sorting_columns()) or None
        # A file of no rows has all that the footer says about the columns.
        nothing = pa.Table.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)
        self._model = StockFile(nothing, sorting_columns=sorting, **self._options)
        stored, empty = (
            pq.read_metadata(pa.BufferReader(self._model.data)).schema,
            self._model.chunks(),
        )
        self._leaves = [
            leaf_of(
                kind,
                stored.column(first),
                empty[first].metadata,
                tries_dictionary=stored.column(first).path
                in self._options.get("use_dictionary", ()),
            )
            for kind, first in zip(schema.types, self._first_leaves, strict=False)
        ]

    def pieces(self, order: Order) -> Iterator[Piece]:
        sorting = {field: own for field, own in self._model.group.items() if field == GROUP_SORTING}
        groups, position = [], len(_MAGIC)
        yield _MAGIC, 0
        for chunks, rows in self.in_batches(order, partial(self._chunks, order)):
            groups.append(thrift.struct(row_group(chunks, rows, position) | sorting))
            position += sum(chunk.pages.size for chunk in chunks)
            yield from ((chunk.pages, 0) for chunk in chunks)
            yield b"", rows
        own = {FILE_ROWS: thrift.i64(order.size), FILE_GROUPS: thrift.list_of(groups)}
        footer = thrift.encode(self._model.footer | own)
        yield footer + len(footer).to_bytes(4, "little") + _MAGIC, 0

    def _chunks(self, order: Order, span: slice) -> list[Chunk]:
        made: dict[int, list[Chunk]] = {}
        for index, (column, leaf) in enumerate(zip(self.columns, self._leaves, strict=True)):
            if (
                leaf
                and isinstance(column, EncodingColumn)
                and (values := column.encode(order, span, leaf))
            ):
                made[index] = [write_chunk(leaf, values, span.stop - span.start)]
        if others := [index for index in range(len(self.columns)) if index not in made]:
            # The batch's wider types make the same pages.
            batch = pa.Table.from_batches([self.batch(order, span, others)])
            stock = iter(StockFile(batch, store_schema=False, **self._options).chunks())
            for index in others:
                made[index] = list(islice(stock, count_leaves(self.schema[index].type)))
        return [chunk for index in sorted(made) for chunk in made[index]]

    def _sorting_columns(self) -> Iterator[pq.SortingColumn]:
        """The leading keys whose order is Parquet's own."""
        for index, key in self.sort_keys:
            is_time = pa.types.is_timestamp(self.schema[index].type)
            is_int96 = is_time and self._options["use_deprecated_int96_timestamps"]
            if key.collates or is_int96 or index in self.keys_with_nan:
                return
            yield pq.SortingColumn(self._first_leaves[index], key.descending, key.nulls_first)
