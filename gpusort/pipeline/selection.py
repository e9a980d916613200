"""The rows of each partition that `unique` and `limit` keep."""

from typing import NamedTuple

import numpy as np

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device
from gpusort.pipeline.groups import first_of_groups, group_borders
from gpusort.pipeline.merge import Merged
from gpusort.pipeline.relay import Relay
from gpusort.pipeline.sorting import distinct
from gpusort.spec import SortSpec


class Selected(NamedTuple):
    """The rows from `start` to `stop` belong to the result. A row before them is in the same
    group as the result's row before them."""

    batch: Batch[Buffer]
    start: int
    stop: int
    eligible_rows: int  # that it would keep without a `limit` on the whole result


class Selection:
    """Partitions come on many threads. Each must know what those before it have kept."""

    def __init__(self, spec: SortSpec, rows_before: int) -> None:
        """So many rows of the result come before the first partition."""
        self._spec = spec
        self._rows_before, self._rows_in_group = Relay(rows_before), Relay()

    def select(self, merged: Merged) -> Selected:
        spec, device, batch, start = self._spec, merged.device, merged.batch, merged.repeated
        eligible = batch.rows - start
        if spec.unique:
            batch = distinct(device, batch, merged.audit, "merge")
            eligible = merged.audit.distinct - start
        if spec.group_limit is not None:
            batch = self._within_groups(merged.number, device, batch, start, spec.group_limit)
            eligible = batch.rows - start
        kept = batch.rows - start
        if spec.total_limit is not None:
            before = self._rows_before.pass_on(merged.number, lambda before: before + kept)
            kept = max(0, min(kept, spec.total_limit - before))
        return Selected(batch, start, start + kept, eligible)

    def give_up(self, number: int) -> None:
        self._rows_before.give_up(number)
        self._rows_in_group.give_up(number)

    def _within_groups(
        self, number: int, device: Device, batch: Batch[Buffer], repeated: int, limit: int
    ) -> Batch[Buffer]:
        """The first group goes on from the partition before, whose `repeated` row stays."""
        borders = group_borders(device, batch, len(self._spec.group_keys), "merge")
        sizes = np.diff(borders)
        sizes[0] -= repeated
        last = int(sizes[-1])
        before = self._rows_in_group.pass_on(
            number, lambda before: last if sizes.size > 1 else before + last
        )
        counts = np.minimum(sizes, min(limit, batch.rows))
        counts[0] = repeated + max(0, min(int(sizes[0]), limit - before))
        return first_of_groups(device, batch, borders, counts, "merge")
