"""A random sample of a key's cells, which shows that a large column of words is text.

A device reads only plain numbers and dates, so it cannot tell the label SKU 9 from the amount
CHF 9. The sample never decides that a column is anything but text: where it leaves doubt, the
host reads every cell.
"""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Lane
from gpusort.batches.lane import offsets_of
from gpusort.devices import Buffer, Device
from gpusort.keys.columns import from_parts
from gpusort.text.cells import NULL, PLAIN_NULL, matching, trimmed
from gpusort.text.date_guesses import MONTH_DOT_YEAR
from gpusort.text.dates import may_be_dates
from gpusort.text.labels import may_be_numbers
from gpusort.text.number_patterns import MINUS

SAMPLE_ROWS = 2**12
_KEPT_BYTES = 128  # of each cell
_SUSPECT = rf".*(?:\d|inf|nan|{MINUS}).*|{NULL}"  # which every number, date and null matches
# By Hoeffding's inequality, a sample misleads with a chance below e^-60, or 1e-26.
_CERTAINTY = 60


class Sample:
    def __init__(self, most_rows: int) -> None:
        self._rate = min(1, SAMPLE_ROWS / max(1, most_rows))
        self._chunks: list[pa.Array] = []

    def draw(self, cells: Lane[Buffer], seed: int, device: Device) -> None:
        """From one batch, on any thread. Each of the column's rows is as likely to be drawn."""
        assert cells.offsets is not None
        random, count = np.random.default_rng(seed), cells.offsets.size - 1
        rows = random.choice(count, random.binomial(count, self._rate), replace=False)
        if not rows.size:
            return
        with device.working("parse"):
            borders = device.rows.values_at(cells.offsets, np.concatenate([rows, rows + 1]))
            starts, stops = np.split(borders - cells.base, 2)
            stops = np.minimum(stops, starts + _KEPT_BYTES)
            data = device.rows.bytes_between(cells.data, starts, stops)
        self._chunks.append(from_parts(offsets_of(stops - starts), data))

    def is_text(self) -> bool:
        """Whether it is certain that at most half of the column could be numbers or dates."""
        return self.most_typed() < 0.5

    def most_typed(self) -> float:
        """A share of the column that its numbers and dates are certain not to exceed. Below a half,
        it is not made any closer."""
        values = self._values()
        if not len(values):
            return 1
        margin = 0 if self._rate == 1 else math.sqrt(_CERTAINTY / (2 * len(values)))
        # Most words have no digit, which is far quicker to see than that they are no amounts.
        suspects = values.filter(matching(values, _SUSPECT))
        if (bound := len(suspects) / len(values) + margin) < 0.5:
            return bound
        typed = matching(suspects, NULL) | may_be_numbers(suspects)
        if not typed.all():
            typed |= may_be_dates(suspects)
        return min(1, int(typed.sum()) / len(values) + margin)

    def may_be_months(self) -> bool:
        """Whether a column of plain numbers could be all months, such as 03.2024."""
        return bool(matching(self._values(), MONTH_DOT_YEAR).all())

    def example(self) -> bytes | None:
        example: bytes | None = pc.max(self._values()).as_py()
        return example

    def _values(self) -> pa.Array:
        drawn = pa.chunked_array(self._chunks, pa.large_binary()).combine_chunks()
        return trimmed(drawn, PLAIN_NULL).drop_null()
