"""Columns of strings or binary values."""

import numpy as np
import pyarrow as pa

from gpusort.by import SortKey
from gpusort.devices import Buffer
from gpusort.devices.cuda.context import CudaContext
from gpusort.keys.columns import string_parts
from gpusort.keys.fields import Field
from gpusort.resident import arrays
from gpusort.resident.arrays import BYTE, Packing, Spans
from gpusort.resident.columns.base import Kind, ResidentColumn, Stored, received_array
from gpusort.resident.fields import string_fields


class StringColumn(ResidentColumn):
    def __init__(self, gpu: CudaContext, kind: pa.DataType, rows: int) -> None:
        super().__init__(gpu, kind, rows)
        self._offsets = arrays.new_counts(gpu, rows)  # lengths, until the chunks are joined
        self._chunks: dict[int, Buffer] = {}

    def _put_values(self, first_row: int, chunk: pa.Array) -> None:
        offsets, data = string_parts(chunk.fill_null("") if chunk.null_count else chunk)
        self._gpu.send(np.diff(offsets), self._offsets.part(first_row, first_row + len(chunk)))
        self._chunks[first_row] = arrays.sent(self._gpu, data[offsets[0] : offsets[-1]])

    def _join_chunks(self) -> None:
        chunks = [self._chunks.pop(row) for row in sorted(self._chunks)]
        arrays.add_up(self._offsets)
        self._strings = Spans.between(arrays.joined(self._gpu, chunks, BYTE), self._offsets)

    @property
    def stored(self) -> Stored:
        return Stored(Kind.BYTES, self._strings.data, self._offsets)

    def _fields(self, key: SortKey) -> list[Field]:
        return string_fields(key, self._strings, self.nulls)

    def _take_values(self, rows: Buffer, nulls: Buffer | None) -> pa.Array:
        return received_strings(self._kind, self._strings.take(rows), nulls)


def received_strings(kind: pa.DataType, strings: Spans, nulls: Buffer | None) -> pa.Array:
    packing = Packing(strings)
    data = packing.bytes(0, packing.size)
    return received_array(kind, strings.size, nulls, packing.offsets, data)
