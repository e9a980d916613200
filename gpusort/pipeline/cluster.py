"""`cluster` is a sort by each row's place on a Hilbert curve through the ranks of some columns.

Ranks come from a sample of the rows, so that neither skew nor the values' spelling bends the curve.
The sample depends only on the number of rows, so the order is the same on any devices.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import BYTE
from gpusort.devices import Buffer, Device
from gpusort.figures.progress import Meter
from gpusort.formats.base import EachShare, Job, Reader, Share
from gpusort.keys import Array
from gpusort.memory.tiers import joined_on
from gpusort.parallel import spans
from gpusort.pipeline.derived import WORD, DerivedKey, scrambled
from gpusort.pipeline.sorting import order_of

_RANK_BITS = 12  # two such columns tell 16 million cells apart, and a result has far fewer groups
_SAMPLE_ROWS = 2**_RANK_BITS
_SAMPLE_SHARE = 16  # one part in so many of any memory may hold the sample
_RANKING_BYTES = 64  # for each row that is being ranked
_LEAST_AT_ONCE, _MOST_AT_ONCE = 2**10, 2**23  # rows that are ranked together


class _Axis(NamedTuple):
    """One column's sample."""

    values: Batch[Array]  # in order
    coordinates: Array  # of a row, by how many of the values do not come after it


class ClusterKey(DerivedKey):
    def __init__(self, job: Job, reader: Reader) -> None:
        super().__init__(job, reader)
        leading = len(job.spec.group_keys)
        self._keys = range(leading, len(job.spec.named_keys))
        self._bits = min(_RANK_BITS, 64 // len(self._keys))
        self._axes: list[_Axis] = []

    def prepare(self, each_share: EachShare, meter: Meter) -> bool:
        store, total = self._job.store, self._reader.rows
        draw = partial(self._draw, _sample_rows(total), meter.counter(total))
        pieces, size, devices = list[Batch[Array]](), 0, []
        for device, drawn in each_share(draw):
            devices.append(device)
            pieces += drawn
            self._check_size(size := size + sum(piece.nbytes for piece in drawn))
        if pieces:
            with devices[0].working(None):
                sample = joined_on(pieces, devices[0])
            self._axes = [
                self._axis(sample.only_keys([key]), devices[0]) for key in range(len(self._keys))
            ]
        store.tidy()
        return True

    def _draw(
        self, rows: Array, advance: Callable[[str, float], None], share: Share
    ) -> tuple[Device, list[Batch[Array]]]:
        device, drawn = share.device, []
        for batch in self._reader.key_batches(share):
            first = self._first_row(batch, device)
            own = rows[rows.searchsorted(first) : rows.searchsorted(first + batch.rows)] - first
            if own.size:
                with device.working("parse"):
                    taken = device.rows.take(batch.only_keys(self._keys), device.from_host(own))
                    drawn.append(device.rows.download(taken))
                self._check_size(sum(piece.nbytes for piece in drawn))
            advance("read", batch.rows)
            del batch
        return device, drawn

    def _check_size(self, size: int) -> None:
        store = self._job.store
        if _SAMPLE_SHARE * size > max(store.least_capacity, _SAMPLE_SHARE * 2**20):
            raise store.refusal("The sample of the columns in cluster", _SAMPLE_SHARE * size)

    def _axis(self, sample: Batch[Buffer], device: Device) -> _Axis:
        """Equal values share the middle of their ranks, so that a frequent one is not cut."""
        order = order_of(device, sample, "encode")
        with device.working("encode"):
            in_order = device.rows.take(sample, order)
            starts = device.to_host(device.rows.firsts(in_order))
            values = device.rows.download(in_order)
        counts = np.diff(starts, append=sample.rows)
        middles = np.repeat(2 * starts + counts, counts) * 2**self._bits // (2 * sample.rows)
        return _Axis(values, np.append(0, middles).astype(np.uint16))

    def _words(self, batch: Batch[Buffer], share: Share) -> Buffer:
        device, keys = share.device, batch.only_keys(self._keys)
        room = min(share.allowance.host_bytes, share.allowance.batch_weight // 4)
        at_once = min(max(_LEAST_AT_ONCE, room // _RANKING_BYTES), _MOST_AT_ONCE)
        pieces = []
        with device.working("encode"):
            for span in spans(batch.rows, at_once):
                rows = device.rows.slice(keys, span.start, span.stop)
                points = [
                    _coordinates(axis, rows.only_keys([key]), device)
                    for key, axis in enumerate(self._axes)
                ]
                places = device.rows.hilbert_places(points, self._bits)
                pieces.append(Batch(rows.rows, [Lane(places.viewed_as(BYTE), WORD.itemsize)]))
            (joined,) = device.rows.join(pieces).lanes
        assert joined is not None
        return joined.data


def _sample_rows(total: int) -> Array:
    """One from each of some equal stretches of the input. Even steps could meet a period in it."""
    count = min(total, _SAMPLE_ROWS)
    borders = np.arange(count + 1) * total // max(1, count)
    offsets = scrambled(np.arange(count)) % np.diff(borders).astype(WORD)
    rows: Array = borders[:-1] + offsets.astype(np.int64)
    return rows


def _coordinates(axis: _Axis, rows: Batch[Buffer], device: Device) -> Buffer:
    """The device sorts the rows together with the sample, which ranks keys of any type."""
    together = device.rows.join([device.rows.upload(axis.values), rows])
    return device.rows.label_by_rank(order_of(device, together, "encode"), axis.coordinates)
