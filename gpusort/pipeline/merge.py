"""The second half of the pipeline: each device merges its partitions, and verifies them."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device
from gpusort.devices.rows import OrderAudit
from gpusort.formats.base import Job
from gpusort.keys.fingerprint import MODULUS
from gpusort.memory.store import Need
from gpusort.memory.tiers import to_device
from gpusort.parallel import Task, within
from gpusort.pipeline.budget import PartitionBudget
from gpusort.pipeline.plan import Plan
from gpusort.pipeline.run import Run
from gpusort.pipeline.sorting import check_order, sorted_rows
from gpusort.pipeline.split import Partition, Place, Split
from gpusort.words.verify import failure

T = TypeVar("T")

_MOST_OPEN = 0.25  # of a partition's memory, for the open blocks at each of its ends


class Merged(NamedTuple):
    """A partition's rows, which are known to be in order."""

    number: int
    device: Device
    batch: Batch[Buffer]
    repeated: int  # 1 if its first row is the last of the partition before, and else 0
    audit: OrderAudit
    fingerprint: int  # of the rows that are its own


class Stretch(NamedTuple):
    """The rows of a shared job that one task merges, by their ranks among the runs that it has."""

    ranks: range
    lead_in: range  # just before those; `per` must count them, but another task has them
    rows_before: int  # in the whole job, before its `ranks`


class Proof(NamedTuple):
    """Of consecutive rows that are in order."""

    fingerprint: int
    hash_before: int | None  # of the row before them, to which the first has been compared
    last_hash: int | None

    def followed_by(self, later: "Proof") -> "Proof":
        if later.hash_before != self.last_hash:
            raise failure("its partitions do not meet")
        fingerprint = (self.fingerprint + later.fingerprint) % MODULUS
        return Proof(fingerprint, self.hash_before, later.last_hash)

    def check_is_of(self, fingerprints: Iterable[int]) -> None:
        """That they are the rows of these runs, each once and whole."""
        if self.hash_before is not None or self.fingerprint != sum(fingerprints) % MODULUS:
            raise failure("its rows are not those of the input")


class _Outcome(NamedTuple, Generic[T]):
    result: T
    proof: Proof


class Merge:
    proof: Proof  # once all its results are taken

    def __init__(
        self,
        job: Job,
        plan: Plan,
        budget: PartitionBudget,
        runs: Sequence[Run],
        stretch: Stretch | None = None,
    ) -> None:
        self._job, self._plan, self._budget = job, plan, budget
        self._fingerprints = [run.fingerprint for run in runs if run.fingerprint is not None]
        self._has_all_rows = stretch is None and len(self._fingerprints) == len(runs)
        with plan.devices[0].working("split" if len(runs) > 1 else "runs"):
            self._split = split = Split(runs, job.store.host.for_tasks // 8)
            ranks, lead_in, _ = stretch or Stretch(range(split.rows), range(0), 0)
            leading = split.borders(budget, lead_in)
            self._borders = leading + split.borders(budget, ranks)
        self.rows, self.partitions = len(lead_in) + len(ranks), len(self._borders)
        self.leading_partitions = len(leading)

    def results(
        self, use: Callable[[Merged], T], threads: int, give_up: Callable[[int], None]
    ) -> Generator[T, None, None]:
        """What `use` makes of each partition, in order. Only once they have all been taken is it
        known that they hold the runs' rows, each once and whole. `give_up` is called as soon as
        one fails or is canceled, since `use` may be waiting for it."""
        tasks, threads = self._tasks(use, give_up), min(threads, self.partitions)
        with closing(within(self._job.store, tasks, threads)) as outcomes:
            try:
                for number in range(self.partitions):
                    result, proof = next(outcomes)
                    is_first = number <= self.leading_partitions
                    self.proof = proof if is_first else self.proof.followed_by(proof)
                    yield result
                    del result
                next(outcomes, None)  # which gives back the last one's memory
            finally:
                give_up(-1)
        if self._has_all_rows:
            self.proof.check_is_of(self._fingerprints)

    def tasks_at_once(self) -> int:
        """That the memory has room for, by the first partition."""
        fullness = self._budget.fullness(*self._split.load(*self._borders[0]))
        return max(1, min(self.partitions, int(self._plan.tasks_at_once / max(fullness, 1e-9))))

    def _tasks(
        self, use: Callable[[Merged], T], give_up: Callable[[int], None]
    ) -> Iterator[Task[_Outcome[T]]]:
        def merge(number: int, device: Device, partition: Partition) -> _Outcome[T]:
            try:
                return self._merge(number, device, partition, use)
            except BaseException:
                give_up(number)
                raise

        for number, borders in enumerate(self._borders):
            device = self._plan.devices[number % len(self._plan.devices)]
            need = Need(device, *self._budget.needs(*self._split.load(*borders)))
            yield Task(need, partial(merge, number, device, self._split.partition(*borders)))

    def _merge(
        self, number: int, device: Device, partition: Partition, use: Callable[[Merged], T]
    ) -> _Outcome[T]:
        batch, repeated = self._in_order(device, partition), int(partition.first is not None)
        audit = check_order(device, batch)
        with device.working("verify"):
            total, first, last = device.rows.fingerprint(batch)
        own = (total - first * repeated) % MODULUS
        result = use(Merged(number, device, batch, repeated, audit, own))
        return _Outcome(result, Proof(own, first if repeated else None, last))

    def _in_order(self, device: Device, partition: Partition) -> Batch[Buffer]:
        run, first_block, _ = partition.blocks[0]
        if run.order is not None:
            skipped = int(run.index.borders[first_block])
            start = skipped + partition.first.row if partition.first else 0
            with device.working("runs"):
                return device.rows.take(
                    run.stored.batch, run.order[start : skipped + partition.last.row + 1]
                )
        pieces = [(run.stored.device, run.piece(*blocks)) for run, *blocks in partition.blocks]
        batch = to_device(pieces, device, self._job.timeline)

        def rank(place: Place) -> int:
            if place.is_in_order or len(pieces) == 1:
                return place.row
            with device.working("split"):
                return device.rows.count_up_to(batch, place.row) - 1

        start, stop = rank(partition.first) if partition.first else 0, rank(partition.last) + 1
        if not 0 <= start < stop <= batch.rows:
            raise failure("a run is out of order")
        if len(pieces) > 1:
            return sorted_rows(device, batch, "merge", start, stop)
        with device.working("merge"):
            return device.rows.slice(batch, start, stop)


def merge_groups(chains: Sequence[list[Run]], budget: PartitionBudget) -> list[list[list[Run]]]:
    """Neighbours that can be merged at once. Up to about ten times the memory, that is all of them.

    A chain's runs follow each other in the order, so it has only one open block at a time.
    """
    groups: list[list[list[Run]]] = [[]]
    room = _MOST_OPEN
    for chain in chains:
        heaviest = max(_heaviest_open_block(run, budget) for run in chain)
        if heaviest > room and len(groups[-1]) > 1:
            groups.append([])
            room = _MOST_OPEN
        groups[-1].append(chain)
        room -= heaviest
    return groups


def _heaviest_open_block(run: Run, budget: PartitionBudget) -> float:
    rows, sizes = np.diff(run.index.borders), np.diff(run.index.sizes)
    if not (can_be_open := rows > 1).any():
        return 0
    size = int(sizes[can_be_open].max())
    return budget.fullness(int(rows.max()), size, size)
