"""Records on a GPU, and the file that they make in another order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpusort.by import find_columns
from gpusort.devices import Buffer
from gpusort.devices.cuda.context import CudaContext
from gpusort.formats.dataset import Input, Order, Piece
from gpusort.formats.layout import Concatenation, Layout
from gpusort.formats.output import Transfer
from gpusort.formats.rows import FixedRows, check_whole_records, no_header
from gpusort.formats.text.records import Frame
from gpusort.keys.fields import Key
from gpusort.parallel import spans
from gpusort.resident import arrays
from gpusort.resident.arrays import BYTE, Packing, Spans
from gpusort.resident.fields import string_fields, uploaded_key
from gpusort.resident.ties import ResidentOrder
from gpusort.spec import SortSpec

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
    keys: Sequence[Key]
    header: Callable[[int], bytes]

    @classmethod
    def of(cls, gpu: CudaContext, rows: FixedRows) -> "ResidentRows":
        block = gpu.from_host(rows.block.ravel()).viewed_as(np.dtype(f"V{rows.block.shape[1]}"))
        return cls(block, [uploaded_key(gpu, key) for key in rows.keys], rows.header)

    @property
    def rows(self) -> int:
        return self.block.size

    def pieces(self, order: Order) -> Iterator[Piece]:
        assert isinstance(order, ResidentOrder)
        yield self.header(order.size), 0
        for span in spans(order.size, max(1, TRANSFER_BYTES // self.block.dtype.itemsize)):
            taken = arrays.take(self.block, order.rows.part(span.start, span.stop))
            yield _transfer(taken.viewed_as(BYTE)), taken.size


def read_records(gpu: CudaContext, inputs: Sequence[Input], spec: SortSpec) -> ResidentRows:
    """Straight from the files to the GPU. The keys must not collate."""
    size, offset, key_size = spec.record_layout
    layouts = [Layout(*source, BYTE, (source.path.stat().st_size,)) for source in inputs]
    for source, layout in zip(inputs, layouts, strict=True):
        check_whole_records(source, layout.rows, size)
    files = Concatenation(layouts)
    data, rows = gpu.upload(files.rows, BYTE, files.read), files.rows // size
    starts, lengths = (arrays.sequence(gpu, rows, *own) for own in ((offset, size), (key_size, 0)))
    keys = [
        Key("0", "bytes", string_fields(key, Spans(data, starts, lengths)))
        for _, key in find_columns(spec.by, ["0"], spec.descending, inputs[0].name)
    ]
    return ResidentRows(data.viewed_as(np.dtype(f"V{size}")), keys, no_header)


def _transfer(data: Buffer) -> Transfer:
    return Transfer(data.size, partial(data.owner.download, data))
