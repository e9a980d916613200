"""Columns whose values all have one width."""

import numpy as np
import pyarrow as pa

from gpusort.by import SortKey
from gpusort.devices import Buffer
from gpusort.devices.cuda.context import CudaContext
from gpusort.keys.columns import number_parts, value_bytes
from gpusort.keys.fields import Field
from gpusort.resident import arrays
from gpusort.resident.arrays import BYTE, Spans
from gpusort.resident.columns.base import Kind, ResidentColumn, Stored, received_array
from gpusort.resident.fields import Numbers, number_fields, string_fields


class FixedColumn(ResidentColumn):
    def __init__(self, gpu: CudaContext, kind: pa.DataType, rows: int) -> None:
        super().__init__(gpu, kind, rows)
        self._values = gpu.allocate(rows, np.dtype(f"V{kind.byte_width}"))

    def _put_values(self, first_row: int, chunk: pa.Array) -> None:
        self._gpu.send(value_bytes(chunk), self._values.part(first_row, first_row + len(chunk)))

    def _join_chunks(self) -> None:
        """Each went straight to its place."""

    @property
    def stored(self) -> Stored:
        if pa.types.is_fixed_size_binary(self._kind):
            return Stored(Kind.BYTES, self._values)
        (leading, _), *_ = number_parts(self._kind)
        kinds = {"u": Kind.UNSIGNED, "i": Kind.SIGNED, "f": Kind.FLOAT}
        return Stored(kinds[leading.kind], self._values)

    def _fields(self, key: SortKey) -> list[Field]:
        if pa.types.is_fixed_size_binary(self._kind):
            width = self._kind.byte_width
            starts = arrays.sequence(self._gpu, self._rows, 0, width)
            lengths = arrays.sequence(self._gpu, self._rows, width, 0)
            arrays.overwrite(lengths, 0, where=self.nulls)
            strings = Spans(self._values.viewed_as(BYTE), starts, lengths)
            return string_fields(key, strings, self.nulls)
        parts = [Numbers(self._values, *part, self.nulls) for part in number_parts(self._kind)]
        return number_fields(key, *parts)

    def _take_values(self, rows: Buffer, nulls: Buffer | None) -> pa.Array:
        return received_array(self._kind, rows.size, nulls, arrays.take(self._values, rows))


class BooleanColumn(FixedColumn):
    """With a byte for each of Arrow's bits."""

    def __init__(self, gpu: CudaContext, rows: int) -> None:
        super().__init__(gpu, pa.uint8(), rows)

    def _put_values(self, first_row: int, chunk: pa.Array) -> None:
        super()._put_values(first_row, chunk.cast(self._kind))

    def _take_values(self, rows: Buffer, nulls: Buffer | None) -> pa.Array:
        return super()._take_values(rows, nulls).cast(pa.bool_())
