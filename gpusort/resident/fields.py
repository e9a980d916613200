"""Fields whose values lie on a GPU. Numbers are turned into digits as they are read."""

from typing import NamedTuple

import numpy as np

from gpusort.by import SortKey
from gpusort.devices import Buffer
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.programs import RANKING
from gpusort.keys import Array, DType, KeyType
from gpusort.keys.fields import Digits, Field, Key, Strings
from gpusort.resident.arrays import BYTE, Spans, described, gpu_of

_ALL_ONES = 2**64 - 1


class Numbers(NamedTuple):
    """What fields.cuh reads: a `dtype` from `offset` bytes into each of the `values`."""

    values: Buffer
    dtype: DType
    offset: int = 0
    absent: Buffer | None = None
    flip: int = 0
    first: int = 0
    step: int = 1

    @property
    def described(self) -> Array:
        gpu, kind = gpu_of(self.values), KeyType(self.dtype)
        address, infinity = gpu.address(self.values), kind.infinity if kind.is_float else 0
        sizes = self.values.dtype.itemsize, self.dtype.itemsize
        coding = self.absent, self.flip, self.first, self.step
        return described(gpu, address + self.offset, *sizes, kind.sign, infinity, *coding)

    def bounds(self) -> tuple[int, int]:
        """The least and the greatest ordinal; zeros if no row is present."""
        gpu, size = gpu_of(self.values), self.values.size
        gpu.sweep(RANKING, "find_bounds", size, self.described, size, gpu.new_report())
        gpu.ledger.moved(size * self.dtype.itemsize)
        gpu.request_report()
        inverted_low, high = gpu.await_report(2)
        return min(inverted_low ^ _ALL_ONES, high), high

    def digits(self, descending: bool) -> Digits:
        """In as few bits as their range needs."""
        turned = self._replace(flip=_ALL_ONES * descending)
        low, high = turned.bounds()
        return Digits(turned._replace(first=low), ((high - low) // self.step).bit_length())

    def whole_digits(self, descending: bool) -> Digits:
        """In all the bits of their type, which takes no pass over them."""
        bits = 8 * self.dtype.itemsize
        flipped = self._replace(flip=_ALL_ONES >> 64 - bits if descending else 0)
        return Digits(flipped, bits)


def absences(key: SortKey, ranks: Buffer | None) -> list[Field]:
    return [] if ranks is None else [Numbers(ranks, BYTE).digits(key.nulls_first)]


def number_fields(key: SortKey, leading: Numbers, *others: Numbers) -> list[Field]:
    """For a value in one or several parts, whose absent rows are null."""
    if leading.dtype.kind in "fmM":
        gpu, size = gpu_of(leading.values), leading.values.size
        ranks = gpu.allocate(size, BYTE)
        gpu.spread(RANKING, "rank_absences", size, leading.described, size, ranks)
        gpu.ledger.moved(size * leading.dtype.itemsize + ranks.nbytes)
        leading = leading._replace(absent=ranks)
    parts = [part.digits(key.descending) for part in (leading, *others)]
    return [*absences(key, leading.absent), *parts]


def string_fields(key: SortKey, spans: Spans, nulls: Buffer | None = None) -> list[Field]:
    """Nulls must be empty."""
    return [*absences(key, nulls), Strings(*spans, key.descending)]


def described_strings(strings: Strings) -> Array:
    """What fields.cuh reads."""
    flips = strings.descending
    direction = (None, flips) if isinstance(flips, bool) else (flips, 0)
    return described(gpu_of(strings.data), *strings[:3], *direction)


def uploaded_key(gpu: CudaContext, key: Key) -> Key:
    return key._replace(fields=uploaded_fields(gpu, key.fields))


def uploaded_fields(gpu: CudaContext, fields: list[Field]) -> list[Field]:
    def upload(field: Field) -> Field:
        if isinstance(field, Digits):
            return Digits(Numbers(gpu.from_host(field.words), field.words.dtype), field.bits)
        data, starts, lengths, flips = field
        starts, lengths = (gpu.from_host(np.asarray(own, np.int64)) for own in (starts, lengths))
        flips = flips if isinstance(flips, bool) else gpu.from_host(flips)
        return Strings(gpu.from_host(data), starts, lengths, flips)

    return [upload(field) for field in fields if isinstance(field, Strings) or field.bits]
