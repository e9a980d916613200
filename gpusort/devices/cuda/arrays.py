"""Sums, selections and gathers of flat arrays on one GPU."""

import math
from typing import NamedTuple

import numpy as np

from gpusort.batches.lane import BYTE, INDEX, Lane
from gpusort.devices.buffers import Buffer
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.launching import struct
from gpusort.devices.cuda.programs import ARRAYS, LANES, Program

_SCAN_STRETCH, _WARP = 2048, 32  # as in scan.cuh
_GATHER_BYTES = 8 * 16  # that a thread of lanes.cu makes


def gpu_of(buffer: Buffer) -> CudaContext:
    assert isinstance(buffer.owner, CudaContext)
    return buffer.owner


def described(gpu: CudaContext, *fields: Buffer | int | None) -> bytes:
    """A kernel's struct, with buffers as pointers."""
    return struct(*(field if isinstance(field, int) else gpu.address(field) for field in fields))


def item(buffer: Buffer, index: int) -> int:
    return int(buffer.owner.to_host(buffer[index : index + 1])[0])


def sequence(gpu: CudaContext, size: int, first: int, step: int) -> Buffer:
    values = gpu.allocate(size, INDEX)
    gpu.spread(ARRAYS, "sequence", size, values, size, first, step)
    return values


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


def take(values: Buffer, width: int, rows: Buffer) -> Buffer:
    """These rows, of `width` bytes each."""
    gpu, unit = gpu_of(values), math.gcd(width, 8)
    taken, units = gpu.allocate(rows.size * width, BYTE), width // unit
    gpu.spread(ARRAYS, "take", rows.size * units, values, unit, units, rows, rows.size, taken)
    return taken.viewed_as(values.dtype)


def gather(
    data: Buffer | None, starts: Buffer, offsets: Buffer, size: int, between: bytes = b""
) -> Buffer:
    """The spans that begin at `starts`, each at its offset, and with `between` at its end.

    Without `data`, the starts are addresses.
    """
    gpu = gpu_of(offsets)
    filler = gpu.post(np.frombuffer(between, BYTE)) if between else None
    spans = described(gpu, data, starts, offsets, offsets.size - 1, filler, len(between))
    gathered = gpu.allocate(size, BYTE)
    gpu.spread(LANES, "gather_spans", -(-size // _GATHER_BYTES), spans, size, gathered)
    return gathered


class Spans(NamedTuple):
    """A stretch of `data` for each row, in any order and with any gaps."""

    data: Buffer
    starts: Buffer
    lengths: Buffer

    @classmethod
    def between(cls, data: Buffer, borders: Buffer, less: int = 0) -> "Spans":
        """Each is `less` bytes shorter than the way to the next border."""
        return cls(data, borders[:-1], subtract(borders[1:], borders[:-1], less)[:-1])

    @property
    def size(self) -> int:
        return self.starts.size

    @property
    def described(self) -> bytes:
        return described(gpu_of(self.data), *self, self.size)

    def take(self, rows: Buffer) -> "Spans":
        return Spans(self.data, *(take(own, INDEX.itemsize, rows) for own in self[1:]))

    def as_lane(self, between: bytes = b"") -> Lane[Buffer]:
        offsets = subtract(self.lengths, None, -len(between))
        return Lane(gather(self.data, self.starts, offsets, add_up(offsets), between), 0, offsets)
