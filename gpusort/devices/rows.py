"""What a device can do with whole rows. The pipeline is written in these steps alone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import BYTE, INDEX
from gpusort.devices.base import Device
from gpusort.devices.buffers import Buffer
from gpusort.devices.ties import Ties
from gpusort.keys import Array
from gpusort.keys.fields import NumberField


class Fingerprint(NamedTuple):
    """Hashes of whole rows, which are alike only on devices of one kind."""

    total: int = 0  # their sum modulo 2^64, which ignores the rows' order
    first: int = 0
    last: int = 0


class OrderAudit(NamedTuple):
    """What a device saw as it compared each row with the one before."""

    faults: int  # rows that come too early by their keys or, where those tie, by their ids
    distinct: int  # rows that are the first with their key
    first_ids: int  # the sum of their ids, modulo 2^64


class RowPrimitives(ABC):
    """Call them while the device is `working`. `rows` are int64 positions in a batch."""

    def __init__(self, device: Device) -> None:
        self.device = device

    # Moving rows

    def upload(self, batch: Batch[Array]) -> Batch[Buffer]:
        return batch.moved(self._from_host)

    def download(self, batch: Batch[Buffer]) -> Batch[Array]:
        return batch.moved(self._to_host)

    def fetch(self, batch: Batch[Buffer]) -> Batch[Buffer]:
        """A copy of any device's batch, with or without peer access."""

        def copy(buffer: Buffer) -> Buffer:
            fetched = self.device.allocate(buffer.size, buffer.dtype)
            self.device.fetch(buffer, fetched)
            return fetched

        return batch.moved(lambda buffers: [copy(buffer) for buffer in buffers])

    def numbered(self, batch: Batch[Buffer], first_id: int) -> Batch[Buffer]:
        ids = self.sequence(batch.rows, first_id, 1)
        return batch.with_ids(Lane(ids.viewed_as(BYTE), INDEX.itemsize))

    def slice(self, batch: Batch[Buffer], start: int, stop: int) -> Batch[Buffer]:
        """Nothing is copied, so the whole batch stays in memory."""
        if (start, stop) == (0, batch.rows):
            return batch
        ends = np.array([start, stop])
        offsets = {lane: self.values_at(own, ends).tolist() for lane, own in batch.ragged.items()}
        return batch.slice(start, stop, offsets)

    def take(self, batch: Batch[Buffer], rows: Buffer) -> Batch[Buffer]:
        taken = batch.with_lanes(
            rows.size, [lane and self._take(lane, rows) for lane in batch.lanes]
        )
        self.device.ledger.moved(2 * taken.nbytes + rows.nbytes)
        return taken

    def join(self, batches: Sequence[Batch[Buffer]]) -> Batch[Buffer]:
        """One or more batches within reach, end to end. A lone one of this device is not copied."""
        first, sizes = batches[0], [batch.rows for batch in batches]
        if len(batches) == 1 and all(array.owner is self.device for array in first.arrays):
            return first
        columns = zip(*(batch.lanes for batch in batches), strict=True)
        joined = first.with_lanes(sum(sizes), [self._join(lanes, sizes) for lanes in columns])
        self.device.ledger.moved(2 * joined.nbytes)
        return joined

    def _join(self, lanes: Sequence[Lane[Buffer] | None], sizes: list[int]) -> Lane[Buffer] | None:
        stored = [lane for lane in lanes if lane is not None]
        if not stored:
            return None
        width = stored[0].width
        parts = [
            self._zeros(rows * width) if lane is None else lane.data
            for lane, rows in zip(lanes, sizes, strict=True)
        ]
        offsets = [lane.offsets for lane in stored if lane.offsets is not None]
        if not offsets:
            return Lane(self._concatenate(parts), width)
        starts = accumulate((part.size for part in parts), initial=0)
        shifts = [start - lane.base for start, lane in zip(starts, stored, strict=False)]
        return Lane(self._concatenate(parts), 0, self._join_offsets(offsets, shifts))

    @abstractmethod
    def sequence(self, size: int, first: int, step: int) -> Buffer: ...

    @abstractmethod
    def _from_host(self, arrays: list[Array]) -> list[Buffer]: ...

    @abstractmethod
    def _to_host(self, buffers: list[Buffer]) -> list[Array]: ...

    @abstractmethod
    def _zeros(self, size: int) -> Buffer: ...

    @abstractmethod
    def _take(self, lane: Lane[Buffer], rows: Buffer) -> Lane[Buffer]: ...

    @abstractmethod
    def _concatenate(self, parts: Sequence[Buffer]) -> Buffer: ...

    @abstractmethod
    def _join_offsets(self, offsets: Sequence[Buffer], shifts: Sequence[int]) -> Buffer:
        """Each part's last offset, once shifted, is the next one's first."""

    # Looking at rows

    def values_at(self, values: Buffer, positions: Array) -> Array:
        """Of int64 values that are not negative, such as offsets."""
        words = values.viewed_as(np.dtype(np.uint64))
        return self.device.words_at(words, positions).view(INDEX)

    def cut(
        self, batch: Batch[Buffer], rows: Buffer | None, block_bytes: int, extra: int = 0
    ) -> tuple[Array, Array]:
        """The borders of blocks of about this size, and the bytes before each border.

        `rows` are all of them in another order. Each counts as `extra` bytes more than it has.
        A row that is longer than a block is a block of its own, and so is the last.
        """
        size, ends = batch.rows, [0, max(0, batch.rows - 1), batch.rows]
        width = sum(lane.width for lane in batch.lanes if lane) + INDEX.itemsize * len(batch.ragged)
        if not batch.ragged:
            borders = np.union1d(np.arange(0, size, max(1, block_bytes // (width + extra))), ends)
            return borders, borders * width
        totals = self.running_sizes(batch, rows, width + extra)
        marks = np.arange(0, batch.nbytes + extra * size, block_bytes, dtype=np.uint64)
        _, after = self.device.rank(totals.viewed_as(marks.dtype), marks)
        starts = np.union1d(after - 1, ends)
        borders = np.union1d(starts, np.minimum(after, size))
        before = self.values_at(totals, borders)
        is_kept = np.isin(borders, starts) | (np.diff(before, prepend=0) > block_bytes)
        return borders[is_kept], (before - extra * borders)[is_kept]

    @abstractmethod
    def bytes_between(self, data: Buffer, starts: Array, stops: Array) -> Array:
        """These stretches, end to end, on the host."""

    @abstractmethod
    def running_sizes(self, batch: Batch[Buffer], rows: Buffer | None, extra: int) -> Buffer:
        """The ragged bytes before each row and after the last, with `extra` more for each row."""

    @abstractmethod
    def fingerprint(self, batch: Batch[Buffer], rows: Buffer | None = None) -> Fingerprint: ...

    # Comparing rows

    @abstractmethod
    def audit_order(self, batch: Batch[Buffer]) -> OrderAudit: ...

    @abstractmethod
    def firsts(self, batch: Batch[Buffer]) -> Buffer:
        """The rows whose keys differ from those of the row before."""

    @abstractmethod
    def rows_up_to(self, batch: Batch[Buffer], pivot: int) -> Buffer:
        """Those that a stable sort would not put after this one, in the batch's order."""

    @abstractmethod
    def count_up_to(self, batch: Batch[Buffer], pivot: int) -> int: ...

    @abstractmethod
    def bounds(self, batch: Batch[Buffer], fields: Sequence[NumberField]) -> list[tuple[int, int]]:
        """The least and the greatest ordinal of each field, in a batch that has rows."""

    @abstractmethod
    def all_tied(self, batch: Batch[Buffer]) -> Ties: ...

    # The key of `cluster`

    @abstractmethod
    def label_by_rank(self, order: Buffer, labels: Array) -> Buffer:
        """For the `order` of a sorted sample and then some rows. A row that has n of the sample
        before it gets labels[n]. They are uint16, and one more than the sample has rows."""

    @abstractmethod
    def hilbert_places(self, coordinates: Sequence[Buffer], bits: int) -> Buffer:
        """As in keys/hilbert.py, for up to eight axes."""
