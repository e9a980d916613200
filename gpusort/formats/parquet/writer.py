"""A Parquet file like the input, from row groups that are encoded apart."""

from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa

from gpusort.batches import Batch, Lane
from gpusort.batches.columns import CodedColumn
from gpusort.batches.lane import ragged_lane
from gpusort.batches.pruning import pruned
from gpusort.devices import Buffer, Device
from gpusort.devices.pages import SCRATCH_BYTES, Leaf, LeafLanes
from gpusort.formats import table
from gpusort.formats.base import Writer
from gpusort.formats.output import Output
from gpusort.formats.parquet import file_parts
from gpusort.formats.parquet.chunks import Chunk, ResultLeaf
from gpusort.formats.parquet.encoder import ParquetEncoder
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.key_values import key_values
from gpusort.formats.parquet.pages import leaf_of, write_chunk
from gpusort.formats.parquet.result_schema import describe
from gpusort.formats.row_groups import group_limits
from gpusort.formats.table import Table
from gpusort.formats.table_result import TableResult
from gpusort.keys.columns import string_parts
from gpusort.parallel import in_parallel
from gpusort.spec import SortSpec


class ParquetWriter(Writer):
    """Columns are counted as the result has them."""

    host_copies = table.HOST_COPIES

    def __init__(self, files: Sequence[ParquetInput], own: Table, spec: SortSpec) -> None:
        self._files, self._table = files, own
        self._result = TableResult(own, spec)
        first = next((file for file in files if file.rows), files[0])
        self.group_rows, self.group_bytes = group_limits(spec, (g.num_rows for g in first.groups))
        root, layouts = describe(own.schema, self._result.columns, files, spec.compression)
        self._encoder = ParquetEncoder(root, layouts)
        columns = self._result.columns
        leading = {key.column for key in own.keys[: max(1, len(spec.named_keys))]}
        keys = {column for column, in_table in enumerate(columns) if in_table in leading}
        kinds = [own.schema[in_table].type for in_table in columns]
        self._leaves = device_leaves(kinds, self._encoder.leaves, keys)
        self.device_row_bytes = SCRATCH_BYTES * len(self._leaves)
        self._dictionaries: dict[tuple[Device, int], Lane[Buffer] | None] = {}

    def encode(self, batch: Batch[Buffer], device: Device, threads: int) -> list[Chunk]:
        """The device encodes the flat columns if it can, and pyarrow the others."""

        def download(columns: list[int]) -> pa.Table:
            in_table = [self._result.columns[column] for column in columns]
            return pa.Table.from_batches([pruned(self._table.download(batch, device, in_table))])

        chunks = self._by_device(batch, device, threads)
        others = [column for column in range(len(self._result.columns)) if column not in chunks]
        chunks |= self._encoder.encode_some(others, download, threads)
        return [chunk for column in sorted(chunks) for chunk in chunks[column]]

    def size_of(self, encoded: list[Chunk]) -> int:
        return file_parts.file_bytes(encoded)

    def write(self, output: Output, encoded: Iterable[tuple[list[Chunk], int]]) -> None:
        groups, result = file_parts.write_groups(output, encoded), self._result
        metadata = key_values(result.schema, self._table.schema, result.columns, self._files)
        self._encoder.finish(output, groups, metadata, result.sorted_by())

    def _by_device(
        self, batch: Batch[Buffer], device: Device, threads: int
    ) -> dict[int, list[Chunk]]:
        if not self._leaves:
            return {}
        with device.working("format"):
            lanes = [self._leaf_lanes(batch, device, column) for column in self._leaves]
            encoded = device.rows.encode_pages(lanes, batch.rows)
        if encoded is None:
            return {}
        values = dict(zip(self._leaves, encoded, strict=True))

        def framed(column: int) -> list[Chunk]:
            (result,) = self._encoder.leaves[column]
            return [write_chunk(self._leaves[column], result, values[column], batch.rows)]

        return dict(zip(values, in_parallel(framed, list(values), threads), strict=True))

    def _leaf_lanes(self, batch: Batch[Buffer], device: Device, column: int) -> LeafLanes:
        leaf, index = self._leaves[column], self._result.columns[column]
        stored = self._table.columns[index]
        nulls, values = batch.lanes[self._table.lane_spans[index]]
        assert values is not None
        flags = None if nulls is None else nulls.data
        if not isinstance(stored, CodedColumn):
            return LeafLanes(leaf, flags, values)
        if (device, index) not in self._dictionaries:  # strings that came as codes, for speed
            strings = stored.dictionary.values.cast(pa.large_binary())
            lanes = [ragged_lane(*string_parts(strings))]
            (self._dictionaries[device, index],) = device.rows.upload(
                Batch(len(strings), lanes)
            ).lanes
        dictionary = self._dictionaries[device, index]
        assert dictionary is not None
        return LeafLanes(leaf, flags, dictionary, values.data)


def device_leaves(
    kinds: Sequence[pa.DataType], leaves: Sequence[Sequence[ResultLeaf]], keys: Collection[int]
) -> dict[int, Leaf]:
    """The columns that can be encoded without pyarrow."""
    found = {}
    for column, (kind, (first, *_)) in enumerate(zip(kinds, leaves, strict=True)):
        # A query by a key skips pages by their own bounds, which a GPU does not find.
        needs_page_bounds = first.layout.has_page_index and column in keys
        if not needs_page_bounds and (leaf := leaf_of(kind, first)):
            found[column] = leaf
    return found
