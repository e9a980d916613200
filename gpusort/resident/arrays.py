"""Sums, selections and gathers on one GPU. Any thread may call these, with the device active."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpusort.devices import Buffer
from gpusort.devices.cuda.context import CudaContext, struct
from gpusort.devices.cuda.programs import ARRAYS, Program
from gpusort.keys import Array, DType

INDEX, BYTE = np.dtype(np.int64), np.dtype(np.uint8)

_SCAN_STRETCH, _WARP = 2048, 32  # as in scan.cuh
_VECTOR_BYTES = 16


def gpu_of(buffer: Buffer) -> CudaContext:
    assert isinstance(buffer.owner, CudaContext)
    return buffer.owner


def described(gpu: CudaContext, *fields: Buffer | int | None) -> Array:
    """A kernel's struct, with buffers as pointers."""
    return struct(*(field if isinstance(field, int) else gpu.address(field) for field in fields))


def allocate_bytes(gpu: CudaContext, size: int) -> Buffer:
    """With room after them, so that kernels may read and write whole vectors."""
    return gpu.allocate(size + _VECTOR_BYTES, BYTE).part(0, size)


def sent(gpu: CudaContext, array: Array) -> Buffer:
    """A copy, made by the calling thread."""
    buffer = gpu.allocate(array.size, array.dtype)
    gpu.send(array, buffer)
    return buffer


def received(buffer: Buffer) -> Array:
    """Arrow's allocator reuses its pages, where NumPy's would fault new ones in for each batch."""
    array = np.frombuffer(pa.allocate_buffer(buffer.nbytes), buffer.dtype)
    gpu_of(buffer).receive(buffer, array)
    return array


def item(buffer: Buffer, index: int) -> int:
    return int(received(buffer.part(index, index + 1))[0])


def items(buffer: Buffer, indices: Sequence[int] | Array) -> Array:
    return received(take(buffer, sent(gpu_of(buffer), np.asarray(indices, INDEX))))


def sequence(gpu: CudaContext, size: int, first: int = 0, step: int = 1) -> Buffer:
    values = gpu.allocate(size, INDEX)
    gpu.spread(ARRAYS, "sequence", size, values, size, first, step)
    return values


def joined(gpu: CudaContext, parts: Sequence[Buffer], dtype: DType) -> Buffer:
    if len(parts) == 1:
        return parts[0]
    whole, start = gpu.allocate(sum(part.size for part in parts), dtype), 0
    for part in parts:
        gpu.fetch(part, whole.part(start, start + part.size))
        start += part.size
    return whole


def scan(values: Buffer, program: Program = ARRAYS, kernel: str = "add_up") -> None:
    """Replace each value by all those before it, combined: by default their sum."""
    gpu, stretches, carries = gpu_of(values), -(-values.size // _SCAN_STRETCH), None
    if stretches > 1:
        carries = gpu.allocate(stretches, INDEX)
        gpu.spread(program, kernel, stretches * _WARP, values, values.size, carries, 0)
        scan(carries, program, kernel)
    gpu.spread(program, kernel, stretches * _WARP, values, values.size, carries, 1)
    gpu.ledger.moved(3 * values.nbytes)


def new_counts(gpu: CudaContext, size: int) -> Buffer:
    """With one place more, for their total."""
    return gpu.allocate(size + 1, INDEX)


def add_up(counts: Buffer) -> int:
    """Turn counts into offsets, and return the last."""
    scan(counts)
    return item(counts, counts.size - 1)


def ones_in(counts: Buffer) -> Buffer:
    """The places of the ones among zeros, which are spoilt."""
    gpu, size = gpu_of(counts), counts.size - 1
    places = gpu.allocate(add_up(counts), INDEX)
    gpu.spread(ARRAYS, "list_ones", size, counts, size, places)
    gpu.ledger.moved(counts.nbytes + places.nbytes)
    return places


def subtract(stops: Buffer, starts: Buffer | None, less: int = 0) -> Buffer:
    """As counts, so with one place more."""
    gpu = gpu_of(stops)
    lengths = new_counts(gpu, stops.size)
    gpu.spread(ARRAYS, "subtract", stops.size, stops, starts, stops.size, less, lengths)
    return lengths


def overwrite(values: Buffer, value: int, *, where: Buffer | None) -> None:
    if where:
        gpu_of(values).spread(ARRAYS, "overwrite", values.size, values, values.size, value, where)


def take(values: Buffer, rows: Buffer) -> Buffer:
    gpu, width = gpu_of(values), values.dtype.itemsize
    unit, taken = math.gcd(width, 8), gpu.allocate(rows.size, values.dtype)
    units = width // unit
    gpu.spread(ARRAYS, "take", rows.size * units, values, unit, units, rows, rows.size, taken)
    return taken


class Spans(NamedTuple):
    """A run of `data`'s bytes for each row."""

    data: Buffer
    starts: Buffer
    lengths: Buffer

    @classmethod
    def between(cls, data: Buffer, borders: Buffer) -> "Spans":
        size = borders.size - 1
        starts = borders.part(0, size)
        return cls(data, starts, subtract(borders.part(1, size + 1), starts).part(0, size))

    @property
    def size(self) -> int:
        return self.starts.size

    @property
    def described(self) -> Array:
        return described(gpu_of(self.data), *self, self.size)

    def part(self, start: int, stop: int) -> "Spans":
        return Spans(self.data, self.starts.part(start, stop), self.lengths.part(start, stop))

    def take(self, rows: Buffer) -> "Spans":
        return Spans(self.data, take(self.starts, rows), take(self.lengths, rows))

    def shortened(self, less: int) -> "Spans":
        return self._replace(lengths=subtract(self.lengths, None, less).part(0, self.size))


class Packing:
    """Spans laid end to end, with `between` them."""

    def __init__(self, spans: Spans, between: bytes = b"") -> None:
        self._gpu, self._spans = gpu_of(spans.data), spans
        self._between = sent(self._gpu, np.frombuffer(between, np.uint8))
        self.offsets = subtract(spans.lengths, None, -len(between))
        self.size = max(0, add_up(self.offsets) - len(between))

    def bytes(self, start: int, stop: int) -> Buffer:
        gpu, spans, between, size = self._gpu, self._spans, self._between, stop - start
        packed = allocate_bytes(gpu, size)
        own = described(gpu, *spans[:2], self.offsets, spans.size, between, between.size)
        gpu.spread(ARRAYS, "pack", -(-size // _VECTOR_BYTES), own, start, size, packed)
        return packed
