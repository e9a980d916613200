"""The first half of the pipeline: each device sorts its shares of the input into runs."""

from collections.abc import Callable, Iterator
from functools import partial
from math import ceil
from typing import TypeAlias

import numpy as np

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device
from gpusort.formats.base import Job, Reader, Share
from gpusort.keys import Array
from gpusort.keys.fields import NumberField
from gpusort.keys.fingerprint import MODULUS
from gpusort.pipeline import groups
from gpusort.pipeline.derived import DerivedKey
from gpusort.pipeline.folders import Folders
from gpusort.pipeline.plan import Plan
from gpusort.pipeline.run import SAMPLE_BYTES, Index, Run, make_index
from gpusort.pipeline.sorting import first_rows, order_of, sorted_rows
from gpusort.words.verify import failure

# A partition loads a block too many from each run at each end. It has so many times as many.
_BLOCKS_PER_PIECE = 32
_INDEX_SHARE = 8  # one part in so many of the host's memory is for all indexes together
_BLOCK_BYTES = 16  # in an index, beside the sample
_MOST_SHARED_INDEX_BYTES = 2**26  # of one task, since a later one reads several times as much

# Finds a sorted batch a place. It is given the batch's index and fingerprint too.
Keeper: TypeAlias = Callable[[Device, Batch[Buffer], Index, int], Run]


class RunMaker:
    def __init__(
        self,
        job: Job,
        reader: Reader,
        plan: Plan,
        partition_size: int,
        derived: DerivedKey | None,
        folders: Folders,
    ) -> None:
        self._job, self._reader, self._plan = job, reader, plan
        self._derived, self._folders = derived, folders
        self._partition_size, self._made = partition_size, 0
        self.rows = 0  # that were read
        self.keep: Keeper = self._keep_in_store

    def make_all(self, advance: Callable[[str, float], None]) -> list[Run]:
        runs = []
        for made, rows in self._plan.each_share(partial(self._sort_share, advance)):
            runs += made
            self.rows += rows
        return runs

    def discard(self, runs: list[Run]) -> None:
        """All that were made, so that they can be made anew."""
        for run in runs:
            self._job.store.release(run.stored)
        runs.clear()
        self._job.store.start_new_file()
        self._job.store.tidy()
        self.rows = self._made = 0

    def store(self, device: Device, batch: Batch[Buffer], fingerprint: int) -> Run:
        """Any sorted batch becomes a run."""
        return self.keep(device, batch, self.index_of(device, batch), fingerprint)

    def index_of(self, device: Device, batch: Batch[Buffer]) -> Index:
        if self._job.spec.total_limit is None:  # or the result may need only some of its folders
            self._folders.check_count(device, batch)
        with device.working("split"):
            index = make_index(device, batch, *self._cut(device, batch, None))
            device.synchronize()  # other devices will read it
        return index

    def _keep_in_store(
        self, device: Device, batch: Batch[Buffer], index: Index, fingerprint: int
    ) -> Run:
        return Run(self._job.store.keep(batch, device), index, fingerprint)

    def _sort_share(
        self, advance: Callable[[str, float], None], share: Share
    ) -> tuple[list[Run], int]:
        """A share is one run, unless its rows turn out larger than was planned."""
        runs, rows, is_only = [], 0, self._plan.runs == 1 and not self._job.portion
        for batches, is_last in self._fill_runs(share, advance):
            rows += sum(batch.rows for batch in batches)
            advance("runs", 0)
            run = self._sort(share.device, batches, is_only=is_only and is_last)
            runs += [run] if run else []
            is_only = False
            self._job.store.tidy()
        return runs, rows

    def _fill_runs(
        self, share: Share, advance: Callable[[str, float], None]
    ) -> Iterator[tuple[list[Batch[Buffer]], bool]]:
        """The batches of each run, and whether it is the share's last."""
        held: list[Batch[Buffer]] = []
        held_weight, heaviest = 0, self._plan.heaviest_run(share)
        for batch in self._reader.batches(share):
            if self._job.spec.output == "indices":
                batch = batch.without_payload()
            if self._derived:
                batch = self._derived.added_to(batch, share)
            advance("read", batch.rows)
            held.append(batch)
            held_weight += self._weight(batch)
            del batch
            while held_weight > heaviest:
                count = self._next_run_length(held, heaviest)
                run, held = held[:count], held[count:]
                held_weight = sum(map(self._weight, held))
                yield run, False
        if held:
            yield held, True

    def _next_run_length(self, held: list[Batch[Buffer]], heaviest: int) -> int:
        """How many of the first batches can be sorted while the others stay in memory. A long row
        goes by itself, and before the next is read."""
        if self._plan.shares_host:  # the last batch waits in the memory that is for reading
            return max(1, len(held) - 1)
        need = sum(batch.nbytes for batch in held)
        for count, batch in enumerate(held):
            need += self._weight(batch) - batch.nbytes
            if need > heaviest:
                return max(1, count)
        return len(held)

    def _weight(self, batch: Batch[Buffer]) -> int:
        return self._reader.weight(batch.rows, batch.nbytes)

    def _sort(self, device: Device, batches: list[Batch[Buffer]], *, is_only: bool) -> Run | None:
        """Empties `batches`, to free their memory."""
        spec, is_joined = self._job.spec, len(batches) > 1
        with device.working("verify"):
            expected = 0
            if spec.keeps_all or is_joined:
                expected = sum(device.rows.fingerprint(own).total for own in batches) % MODULUS
        with device.working("parse"):
            batch = device.rows.join(batches)
        batches.clear()
        self._job.store.tidy()  # or their pages would stay beside the sorted copy
        if not spec.keeps_all:
            with device.working("verify"):
                if is_joined and device.rows.fingerprint(batch).total != expected:
                    raise failure("its rows are not those of the input")
            batch = first_rows(device, batch, spec.total_limit, unique=spec.unique)
            if spec.group_limit is not None:
                batch = self._thinned(device, batch, spec.group_limit)
            with device.working("verify"):
                expected = device.rows.fingerprint(batch).total
            return self.store(device, batch, expected) if batch.rows else None
        # The only run's rows are gathered once, on their way to the writer.
        if (
            is_only
            and batch.has_ids
            and (stored := self._job.store.pin(batch, device, 8 * batch.rows))
        ):
            order = order_of(device, batch, "runs")
            with device.working("runs"):
                return Run(stored, Index(*self._cut(device, batch, order)), expected, order)
        batch = sorted_rows(device, batch, "runs")
        return self.store(device, batch, expected)

    def _thinned(self, device: Device, batch: Batch[Buffer], limit: int) -> Batch[Buffer]:
        """The first rows of each group, if the host has room to choose them. The merge does the
        rest in any case."""
        keys = len(self._job.spec.group_keys)
        most_kept = min(batch.rows, limit * groups.count_groups(device, batch, keys))
        if groups.HOST_BYTES * most_kept > self._plan.host_grant // 2:
            return batch
        borders = groups.group_borders(device, batch, keys, "runs")
        counts = np.minimum(np.diff(borders), min(limit, batch.rows))
        return groups.first_of_groups(device, batch, borders, counts, "runs")

    def _cut(
        self, device: Device, batch: Batch[Buffer], order: Buffer | None
    ) -> tuple[Array, Array]:
        """Into blocks that are small beside a partition, if the host has room for so many."""
        self._made += 1
        runs = max(self._plan.runs, self._made)
        wanted = _BLOCKS_PER_PIECE * runs * ceil(batch.nbytes / self._partition_size)
        sample_bytes = _BLOCK_BYTES + 8 * len(batch.ragged)
        for field in batch.fields:
            sample_bytes += (
                field.dtype.itemsize if isinstance(field, NumberField) else 24 + SAMPLE_BYTES
            )
        room = self._job.store.host.capacity // _INDEX_SHARE
        if portion := self._job.portion:
            wanted, room = wanted * portion.count, min(room, _MOST_SHARED_INDEX_BYTES)
        blocks = max(_BLOCKS_PER_PIECE, min(wanted, room // (runs * sample_bytes)))
        # Rows are cut by their weight, so that a block of short ones has not too many.
        extra = self._reader.weight(1, 0) // 2
        return device.rows.cut(
            batch, order, ceil((batch.nbytes + extra * batch.rows) / blocks), extra
        )
