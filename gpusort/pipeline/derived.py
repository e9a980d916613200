"""A key that the input lacks, and that the pipeline derives: that of `shuffle` or of `cluster`."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import BYTE, INDEX
from gpusort.devices import Buffer, Device
from gpusort.figures.progress import Meter
from gpusort.formats.base import EachShare, Job, Reader, Share
from gpusort.keys import Array
from gpusort.keys.fields import NumberField

WORD = np.dtype(np.uint64)


class DerivedKey(ABC):
    """A word for each row. It comes after the keys that group the rows, and before any others."""

    def __init__(self, job: Job, reader: Reader) -> None:
        self._job, self._reader = job, reader

    def prepare(self, each_share: EachShare, meter: Meter) -> bool:
        """After the reader's own passes. Returns whether it took one too."""
        return False

    def added_to(self, batch: Batch[Buffer], share: Share) -> Batch[Buffer]:
        words = self._words(batch, share).viewed_as(BYTE)
        key = Batch(batch.rows, [Lane(words, WORD.itemsize)], [NumberField(0, WORD)])
        *lanes, ids = batch.lanes
        assert ids is not None
        keyed = replace(batch, lanes=lanes, has_ids=False).with_key(key).with_ids(ids)
        leading, last = len(self._job.spec.group_keys), len(batch.key_ends)
        return keyed.by_keys([*range(leading), last, *range(leading, last)])

    @abstractmethod
    def _words(self, batch: Batch[Buffer], share: Share) -> Buffer: ...

    def _first_row(self, batch: Batch[Buffer], device: Device) -> int:
        """Its number in the whole input. The batch's other rows follow it without a gap."""
        with device.working("parse"):
            first_id = device.rows.values_at(batch.ids.viewed_as(INDEX), np.array([0]))
        return int(self._reader.row_numbers(first_id)[0])


def scrambled(numbers: Array) -> Array:
    """SplitMix64's output at these steps. Different numbers give different words."""
    words = (numbers.astype(WORD) + 1) * 0x9E3779B97F4A7C15
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> shift
        words *= multiplier
    words ^= words >> 31
    return words
