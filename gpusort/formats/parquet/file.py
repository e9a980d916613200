"""A Parquet table, and the file of its rows in another order."""

import threading
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from gpusort.formats.columns import NewColumn
from gpusort.formats.dataset import Input, Order, Piece
from gpusort.formats.parquet.chunks import Chunk
from gpusort.formats.parquet.input import count_leaves, open_inputs
from gpusort.formats.parquet.pages import Encoder, write_chunk
from gpusort.formats.parquet.writer import ParquetWriter
from gpusort.formats.table import Table
from gpusort.spec import SortSpec


class ParquetFile(Table):
    def __init__(
        self,
        inputs: Sequence[Input],
        spec: SortSpec,
        new_column: NewColumn,
        encode: Encoder | None = None,
        room: int | None = None,
    ) -> None:
        files, coded = open_inputs(inputs)
        super().__init__(inputs[0].name, files[0].schema, spec)
        opened = threading.local()
        parts = [part for file in files for part in file.parts(coded, opened)]
        self.load(parts, files[0].schema_with(coded), new_column)
        self._writer = ParquetWriter(files, self.sort_keys, self.keys_with_nan)
        self._encode, self._room, self._leaves = encode, room, dict(self._writer.leaves())

    def pieces(self, order: Order) -> Iterator[Piece]:
        chunks = self.in_batches(order, partial(self._chunks, order), self._room)
        return self._writer.pieces(chunks)

    def _chunks(self, order: Order, span: slice) -> list[Chunk]:
        made: dict[int, list[Chunk]] = {}
        if self._encode and (leaves := self._leaves):
            encoded = self._encode([(self.columns[i], leaves[i]) for i in leaves], order, span)
            for index, values in zip(leaves, encoded or (), strict=False):
                made[index] = [write_chunk(leaves[index], values, span.stop - span.start)]
        if others := [index for index in range(len(self.columns)) if index not in made]:
            stock = iter(self._writer.encode(self.batch(order, span, others)))
            for index in others:
                made[index] = list(islice(stock, count_leaves(self.schema[index].type)))
        return [chunk for index in sorted(made) for chunk in made[index]]
