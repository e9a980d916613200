"""What all columns on a GPU share: their nulls, and the way back to Arrow."""

import threading
from abc import ABC, abstractmethod
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpusort.by import SortKey
from gpusort.devices import Buffer
from gpusort.devices.cuda.context import CudaContext
from gpusort.formats.dataset import Order
from gpusort.keys.columns import column_fields, null_mask
from gpusort.keys.fields import Field
from gpusort.resident import arrays
from gpusort.resident.arrays import BYTE
from gpusort.resident.fields import uploaded_fields
from gpusort.resident.ties import ResidentOrder


class Kind(IntEnum):
    """How values compare, as in parquet.cu."""

    BYTES, UNSIGNED, SIGNED, FLOAT = range(4)


class Stored(NamedTuple):
    """A column's values, which are `data`'s items or else lie between `offsets`."""

    kind: Kind
    data: Buffer
    offsets: Buffer | None = None
    codes: Buffer | None = None  # each row's value, if it has none of its own


class ResidentColumn(ABC):
    def __init__(self, gpu: CudaContext, kind: pa.DataType, rows: int) -> None:
        self._gpu, self._kind, self._rows = gpu, kind, rows
        self.nulls: Buffer | None = None  # a byte for each row, once there is one
        self._lock = threading.Lock()

    def put(self, first_row: int, chunk: pa.Array) -> None:
        with self._gpu.active():
            self._put_values(first_row, chunk)
            if (nulls := null_mask(getattr(chunk, "indices", chunk))) is not None:
                with self._lock:
                    if self.nulls is None:
                        self.nulls = self._gpu.allocate(self._rows, BYTE)
                        self._gpu.clear(self.nulls)
                self._gpu.send(nulls, self.nulls.part(first_row, first_row + len(chunk)))

    def seal(self) -> None:
        with self._gpu.active():
            self._join_chunks()

    def fields(self, key: SortKey) -> list[Field]:
        if not key.collates:
            return self._fields(key)
        whole = self._take(arrays.sequence(self._gpu, self._rows))
        return uploaded_fields(self._gpu, column_fields(whole, key))

    def take(self, order: Order, span: slice) -> pa.Array:
        assert isinstance(order, ResidentOrder)
        with self._gpu.active():
            return self._take(order.rows.part(span.start, span.stop))

    @property
    @abstractmethod
    def stored(self) -> Stored: ...

    def _take(self, rows: Buffer) -> pa.Array:
        return self._take_values(rows, self.nulls and arrays.take(self.nulls, rows))

    @abstractmethod
    def _put_values(self, first_row: int, chunk: pa.Array) -> None: ...

    @abstractmethod
    def _join_chunks(self) -> None: ...

    @abstractmethod
    def _fields(self, key: SortKey) -> list[Field]: ...

    @abstractmethod
    def _take_values(self, rows: Buffer, nulls: Buffer | None) -> pa.Array: ...


def received_array(kind: pa.DataType, size: int, nulls: Buffer | None, *own: Buffer) -> pa.Array:
    buffers = [pa.py_buffer(arrays.received(buffer).view(np.uint8)) for buffer in own]
    validity = nulls and pa.py_buffer(np.packbits(arrays.received(nulls) == 0, bitorder="little"))
    return pa.Array.from_buffers(kind, size, [validity, *buffers])
