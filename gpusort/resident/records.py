"""Records on a GPU, and the file that they make in another order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gpusort.devices import Buffer
from gpusort.devices.cuda.context import CudaContext
from gpusort.formats.dataset import Order, Piece
from gpusort.formats.layout import Concatenation
from gpusort.formats.output import Transfer
from gpusort.formats.rows import FixedRows, PlainKey, RowFiles
from gpusort.formats.text.records import Frame
from gpusort.keys.fields import Field, Key
from gpusort.keys.key_type import is_sortable
from gpusort.parallel import spans
from gpusort.resident import arrays
from gpusort.resident.arrays import BYTE, Packing, Spans
from gpusort.resident.fields import Numbers, number_fields, string_fields, uploaded_key
from gpusort.resident.ties import ResidentOrder

TRANSFER_BYTES = 2**30  # gathered at once


@dataclass(frozen=True)
class ResidentRecords:
    records: Spans
    keys: Sequence[Key]
    frame: Frame

    @property
    def rows(self) -> int:
        return self.records.size

    def pieces(self, order: Order) -> Iterator[Piece]:
        assert isinstance(order, ResidentOrder)
        packing = Packing(self.records.take(order.rows), self.frame.between)
        yield self.frame.top, 0
        for span in spans(packing.size, TRANSFER_BYTES):
            first, last = (order.size * byte // packing.size for byte in (span.start, span.stop))
            yield _transfer(packing.bytes(span.start, span.stop)), last - first
        yield self.frame.bottom, 0


@dataclass(frozen=True)
class ResidentRows:
    block: Buffer  # an item for each row
    find_keys: Callable[[], Sequence[Key]]  # when first asked, so that it counts as sorting
    header: Callable[[int], bytes]

    @classmethod
    def read(cls, gpu: CudaContext, files: RowFiles) -> "ResidentRows":
        """Straight from files that have `plain_keys`."""
        data = Concatenation([layout.as_bytes() for layout in files.layouts])
        block = gpu.upload(data.rows, BYTE, data.read).viewed_as(np.dtype(f"V{files.row_bytes}"))
        return cls(block, partial(_keys_in, block, files.plain_keys), files.header)

    @classmethod
    def of(cls, gpu: CudaContext, rows: FixedRows) -> "ResidentRows":
        block = gpu.from_host(rows.block.ravel()).viewed_as(np.dtype(f"V{rows.block.shape[1]}"))
        keys = [uploaded_key(gpu, key) for key in rows.keys]
        return cls(block, lambda: keys, rows.header)

    @cached_property
    def keys(self) -> Sequence[Key]:
        return self.find_keys()

    @property
    def rows(self) -> int:
        return self.block.size

    def pieces(self, order: Order) -> Iterator[Piece]:
        assert isinstance(order, ResidentOrder)
        yield self.header(order.size), 0
        for span in spans(order.size, max(1, TRANSFER_BYTES // self.block.dtype.itemsize)):
            taken = arrays.take(self.block, order.rows.part(span.start, span.stop))
            yield _transfer(taken.viewed_as(BYTE)), taken.size


def _keys_in(block: Buffer, keys: Sequence[PlainKey]) -> list[Key]:
    return [
        Key(plain.key.column, plain.type_name, _fields(block, plain, is_alone=len(keys) == 1))
        for plain in keys
    ]


def _fields(block: Buffer, plain: PlainKey, *, is_alone: bool) -> list[Field]:
    key, _, dtype, offset = plain
    if is_alone and dtype.kind in "biu":  # it shares its word with nothing, so need not be narrow
        return [Numbers(block, dtype, offset).whole_digits(key.descending)]
    if is_sortable(dtype):
        return number_fields(key, Numbers(block, dtype, offset))
    gpu = arrays.gpu_of(block)
    starts = arrays.sequence(gpu, block.size, offset, block.dtype.itemsize)
    lengths = arrays.sequence(gpu, block.size, dtype.itemsize, 0)
    return string_fields(key, Spans(block.viewed_as(BYTE), starts, lengths))


def _transfer(data: Buffer) -> Transfer:
    return Transfer(data.size, partial(data.owner.download, data))
