"""The ties of a ranking, and the order that they end in, on a CPU device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpusort.batches import Batch, Lane
from gpusort.devices.buffers import Buffer, WordRun
from gpusort.devices.cpu.compare import field_spans
from gpusort.devices.cpu.device import CpuDevice
from gpusort.devices.ties import LENGTH_BITS, Digits
from gpusort.keys import Array
from gpusort.keys.fields import BytesField, Field
from gpusort.parallel import spans

_WORD_BYTES = 8
_SKIP_WORDS = 2**24  # compared in one round, over all rows, in search of shared prefixes
_WORDS_AT_ONCE = 2**15


@dataclass(frozen=True)
class CpuTies:
    device: CpuDevice
    batch: Batch[Array]
    all_rows: Array  # the order so far
    differs: Array  # whether each of its rows differs from the one before
    places: slice | Array  # at first, all of them
    rows: slice | Array  # at each of those places
    group_numbers: Array
    depths: Array  # the bytes of the current string that the group shares

    @classmethod
    def of(cls, device: CpuDevice, batch: Batch[Array]) -> Self:
        size, everything = batch.rows, slice(0, batch.rows)
        groups, depths = (np.broadcast_to(zero, size) for zero in (np.uint64(0), np.int64(0)))
        order = np.empty(size, np.int64), np.empty(size, bool)
        return cls(device, batch, *order, everything, everything, groups, depths)

    @property
    def size(self) -> int:
        return self.depths.size

    @property
    def groups(self) -> int:
        return int(self.group_numbers[-1]) + 1 if self.size else 1

    @property
    def order(self) -> Buffer:
        return self.device.adopt(self.all_rows)

    def words_of_digits(self, taken: Sequence[Digits]) -> WordRun:
        words = self.group_numbers
        for field, low, bits, shift in taken:
            lane = self._lane(field)
            numbers = (field.ordinals_in(lane.data, lane.width, self.rows) - low).astype(np.uint64)
            if field.step > 1:
                numbers //= field.step
            numbers >>= shift
            numbers &= 2**bits - 1
            numbers |= words << bits
            words = numbers
        return self._with_positions(words)

    def words_of_bytes(self, field: BytesField, count: int) -> WordRun:
        lane, bits = self._lane(field), 8 * count + LENGTH_BITS
        starts, stops = field_spans(lane, field, self.rows)
        starts += self.depths
        left = np.minimum(stops - starts, count + 1).view(np.uint64)
        del stops
        words = _words_at(lane.data, starts)
        words &= ~(np.uint64(2**64 - 1) >> 8 * left)
        words >>= 64 - 8 * count
        words <<= LENGTH_BITS
        words |= left
        if field.descending:
            words ^= 2**bits - 1
        words |= self.group_numbers << bits
        return self._with_positions(words)

    def rearrange(self, run: WordRun, *, finds_ties: bool) -> None:
        assert run.values is not None
        words, positions = self.device.view(run.words), self.device.view(run.values)
        moved = positions if isinstance(self.rows, slice) else self.rows[positions]
        self.all_rows[self.places] = moved
        if finds_ties:
            self.differs[self.places] = np.append(True, words[1:] != words[:-1])

    def still_tied(self, field: BytesField | None = None, passed: int = 0) -> Self:
        is_first = np.append(self.differs[self.places], True)
        kept = np.flatnonzero(~(is_first[:-1] & is_first[1:]))
        if field is not None:
            starts, stops = field_spans(self._lane(field), field, self.all_rows[self._at(kept)])
            kept = kept[stops - starts > self.depths[kept] + passed]
            del starts, stops
        places = self._at(kept)
        return replace(
            self,
            places=places,
            rows=self.all_rows[places],
            group_numbers=np.cumsum(is_first[kept], dtype=np.uint64) - np.uint64(1),
            depths=self.depths[kept] + passed,
        )

    def skip_shared_bytes(self, field: BytesField) -> None:
        size, depths, lane = self.size, self.depths, self._lane(field)
        if not 0 < size <= _SKIP_WORDS // 2:
            return
        starts, stops = field_spans(lane, field, self.rows)
        starts += depths
        left = stops - starts
        window = min(int(min(depths.max(), left.mean())) // _WORD_BYTES, _SKIP_WORDS // size)
        if (window := min(window, _WORDS_AT_ONCE)) < 2:
            return
        steps, shared = np.arange(window) * _WORD_BYTES, np.empty(size, np.int64)
        for span in spans(size, _WORDS_AT_ONCE // window):
            before = np.maximum(np.arange(span.start, span.stop) - 1, 0)
            own, other = (_words_at(lane.data, starts[at, None] + steps) for at in (span, before))
            alike = own == other
            words = np.where(alike.all(axis=1), window, alike.argmin(axis=1))
            shared[span] = np.minimum(words * _WORD_BYTES, np.minimum(left[span], left[before]))
        firsts = np.flatnonzero(self.differs[self.places])
        shared[firsts] = window * _WORD_BYTES
        depths += np.minimum.reduceat(shared, firsts)[self.group_numbers]

    def _at(self, positions: Array) -> Array:
        return positions if isinstance(self.places, slice) else self.places[positions]

    def _lane(self, field: Field) -> Lane[Array]:
        lane = self.batch.lanes[field.lane]
        assert lane is not None
        return lane

    def _with_positions(self, words: Array) -> WordRun:
        run = WordRun(*map(self.device.adopt, (words, np.arange(self.size, dtype=np.uint32))))
        self.device.ledger.moved(2 * run.nbytes)
        return run


def _words_at(data: Array, places: Array) -> Array:
    """The big-endian word that begins at each of these bytes, with zeros past the end."""
    if data.size < _WORD_BYTES:
        data = np.pad(data, (0, _WORD_BYTES))
    all_words: Array = np.ndarray(data.size - _WORD_BYTES + 1, ">u8", data, strides=(1,))
    within = np.minimum(places, all_words.size - 1)
    words: Array = all_words[within].astype(np.uint64)
    words <<= (8 * (places - within)).view(np.uint64)
    return words
