"""A Parquet file like the input, from row groups that are encoded apart."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.batches import Batch, Lane
from gpusort.batches.columns import CodedColumn
from gpusort.batches.lane import ragged_lane
from gpusort.batches.pruning import pruned
from gpusort.devices import Buffer, Device
from gpusort.devices.pages import SCRATCH_BYTES, Leaf, LeafLanes
from gpusort.formats import table
from gpusort.formats.base import Writer
from gpusort.formats.output import Output
from gpusort.formats.parquet import thrift
from gpusort.formats.parquet.chunks import Chunk, row_group
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.leaves import count_leaves
from gpusort.formats.parquet.pages import leaf_of, write_chunk
from gpusort.formats.parquet.stock import (
    FILE_GROUPS,
    FILE_ROWS,
    GROUP_SORTING,
    StockFile,
    options_like,
)
from gpusort.formats.table import Table
from gpusort.keys.columns import string_parts
from gpusort.parallel import in_parallel

_MAGIC = b"PAR1"
_LONG_VALUE = 2**20


class ParquetWriter(Writer):
    host_copies = table.HOST_COPIES

    def __init__(self, files: Sequence[ParquetInput], own: Table) -> None:
        self._table, self._schema = own, own.schema
        self.group_rows, self.group_bytes = table.GROUP_ROWS, table.GROUP_BYTES
        self._options = options_like(
            next((file for file in files if file.metadata.num_rows), files[0]).metadata
        )
        self._first_leaves = list(accumulate(map(count_leaves, self._schema.types), initial=0))
        self._leaves = dict(self._flat_leaves())
        self._dictionaries: dict[tuple[Device, int], Lane[Buffer] | None] = {}
        self.device_row_bytes = SCRATCH_BYTES * len(self._leaves)

    def encode(self, batch: Batch[Buffer], device: Device, threads: int) -> list[Chunk]:
        """The device encodes the flat columns if it can, and pyarrow the others."""
        chunks = self._by_device(batch, device, threads)
        others = [index for index in range(len(self._schema)) if index not in chunks]

        def by_pyarrow(indices: Sequence[int]) -> None:
            made = iter(self._by_pyarrow(pruned(self._table.download(batch, device, indices))))
            for index in indices:
                chunks[index] = list(islice(made, count_leaves(self._schema[index].type)))

        in_parallel(by_pyarrow, [others[i::threads] for i in range(min(threads, len(others)))])
        return [chunk for index in sorted(chunks) for chunk in chunks[index]]

    def size_of(self, encoded: list[Chunk]) -> int:
        described = len(thrift.encode(row_group(encoded, 1, 0)))
        return described + sum(len(data) for chunk in encoded for data in chunk.pages)

    def write(self, output: Output, encoded: Iterable[tuple[list[Chunk], int]]) -> None:
        placed, total = [], 0
        output.append(_MAGIC)
        model = None
        for chunks, rows in encoded:
            model = model or self._model(self._table.result_schema())  # only now is all read
            sorting = {field: own for field, own in model.group.items() if field == GROUP_SORTING}
            placed.append(thrift.frozen(row_group(chunks, rows, output.size) | sorting))
            for data in (data for chunk in chunks for data in chunk.pages):
                output.append(data)
            total += rows
            del chunks, data  # before the next are made
        own = {FILE_ROWS: thrift.i64(total), FILE_GROUPS: thrift.list_of(placed)}
        model = model or self._model(self._table.result_schema())
        footer = thrift.encode(model.footer | own)
        output.append(footer + len(footer).to_bytes(4, "little") + _MAGIC)

    def _by_device(
        self, batch: Batch[Buffer], device: Device, threads: int
    ) -> dict[int, list[Chunk]]:
        if not self._leaves:
            return {}
        with device.working("format"):
            lanes = [self._leaf_lanes(batch, device, index) for index in self._leaves]
            encoded = device.rows.encode_pages(lanes, batch.rows)
        if encoded is None:
            return {}
        values = dict(zip(self._leaves, encoded, strict=True))
        chunks = in_parallel(
            lambda index: [write_chunk(*self._leaves[index], values[index], batch.rows)],
            list(values),
            threads,
        )
        return dict(zip(values, chunks, strict=True))

    def _leaf_lanes(self, batch: Batch[Buffer], device: Device, index: int) -> LeafLanes:
        (leaf, _), column = self._leaves[index], self._table.columns[index]
        nulls, values = batch.lanes[self._table.lane_spans[index]]
        assert values is not None
        flags = None if nulls is None else nulls.data
        if not isinstance(column, CodedColumn):
            return LeafLanes(leaf, flags, values)
        if (device, index) not in self._dictionaries:  # strings that came as codes, for speed
            strings = column.dictionary.values.cast(pa.large_binary())
            lanes = [ragged_lane(*string_parts(strings))]
            (self._dictionaries[device, index],) = device.rows.upload(
                Batch(len(strings), lanes)
            ).lanes
        dictionary = self._dictionaries[device, index]
        assert dictionary is not None
        return LeafLanes(leaf, flags, dictionary, values.data)

    def _by_pyarrow(self, rows: pa.RecordBatch) -> list[Chunk]:
        options = self._options
        if len(rows) == 1 and rows.nbytes > _LONG_VALUE:
            # A dictionary and statistics would each copy it twice, and neither would be of use.
            names = [
                own for i, own in enumerate(rows.schema.names) if rows[i].nbytes <= _LONG_VALUE
            ]
            options = options | {"use_dictionary": False, "write_statistics": names}
        return StockFile(pa.Table.from_batches([rows]), store_schema=False, **options).chunks()

    def _model(self, schema: pa.Schema) -> StockFile:
        """A file of no rows has all that the footer says about the columns."""
        columns = [pa.nulls(0, kind) for kind in schema.types]
        sorting = list(self._sorting_columns()) or None
        nothing = pa.Table.from_arrays(columns, schema=schema)
        return StockFile(nothing, sorting_columns=sorting, **self._options)

    def _flat_leaves(self) -> Iterator[tuple[int, tuple[Leaf, thrift.Struct]]]:
        """The columns that can be encoded without pyarrow, with their empty chunks' metadata."""
        model, coded = self._model(self._schema), set(self._options.get("use_dictionary", ()))
        stored, empty = pq.read_metadata(pa.BufferReader(model.data)), model.chunks()
        for index, kind in enumerate(self._schema.types):
            own, chunk = stored.schema.column(first := self._first_leaves[index]), empty[first]
            if leaf := leaf_of(kind, own, tries_dictionary=own.path in coded):
                yield index, (leaf, chunk.metadata)

    def _sorting_columns(self) -> Iterator[pq.SortingColumn]:
        """The leading keys whose order is Parquet's own."""
        for own in self._table.keys:
            index, key = own.column, own.key
            is_time = pa.types.is_timestamp(self._schema[index].type)
            is_int96 = is_time and self._options["use_deprecated_int96_timestamps"]
            if not own.is_by_value or is_int96 or index in self._table.keys_with_nan:
                return
            yield pq.SortingColumn(self._first_leaves[index], key.descending, key.nulls_first)
