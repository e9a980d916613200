"""How many devices a job gets, and which stretch of the input each sorts into a run."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import ceil
from typing import TypeVar

from gpusort.formats.base import Allowance, Job, Range, Reader, Share
from gpusort.limits import LEAST_HOST_BYTES
from gpusort.memory.pools import device_pool
from gpusort.memory.spill import ensure_disk
from gpusort.memory.store import Need
from gpusort.parallel import Task, within

T = TypeVar("T")

_RANGES_PER_SHARE = 16  # at least, so that shares are about equal
_FILL = 0.9  # of the largest run, which leaves room for ranges of uneven sizes
_HEAVIEST_RUN = 2**38  # its rows can be numbered in 32 bits


class Plan:
    """Making one shares out the store's memory."""

    def __init__(self, job: Job, reader: Reader, least_runs: int = 1) -> None:
        self._job, self._reader, store = job, reader, job.store
        self._weight = reader.weight(reader.rows, reader.size)
        self.fewest, count = self._device_counts()
        self.devices = job.group.devices[:count]
        pool = device_pool(job.group, count, store.host)
        # In the host's own memory, a quarter of a task's grant is for reading.
        room = store.host.capacity * 3 // 4 if pool is None else pool.capacity
        is_one_run = count == least_runs == 1 and self._weight <= min(room // 2, _HEAVIEST_RUN)
        store.share_out(count, reader.size, self._weight, is_one_run=is_one_run)
        if job.portion is None:  # a shared job's runs wait in the data dir
            self._check_disk()

        self.shares_host = pool is None
        affordable = max(1, store.host.for_tasks // LEAST_HOST_BYTES)
        if self.shares_host:
            self.tasks_at_once = min(count, affordable)
            self.host_grant = self.device_grant = store.host.for_tasks // self.tasks_at_once
            reading_bytes = self.host_grant // 4
            run_weight = self.host_grant - reading_bytes
        else:
            # Two tasks on a device would overlap, but halved runs make four times the pieces.
            self.tasks_at_once = count
            self.device_grant = store.pools[self.devices[0]].for_tasks
            self.host_grant = store.host.for_tasks // min(self.tasks_at_once, affordable)
            reading_bytes, run_weight = self.host_grant, self.device_grant
            if is_one_run:
                reading_bytes, run_weight = store.host.for_tasks, room // 2
        self.run_weight = max(1, min(run_weight, _HEAVIEST_RUN))
        runs_each = ceil(max(least_runs, self._weight / (_FILL * self.run_weight)) / count)
        self.runs = 1 if is_one_run else count * runs_each
        threads = ceil(store.host_threads / min(self.runs, self.tasks_at_once))
        self._allowance = Allowance(reading_bytes, threads, self.run_weight)

    def each_share(self, work: Callable[[Share], T]) -> Iterator[T]:
        """The results of a pass over the input, in order. Each share waits for its memory."""
        tasks = (Task(self._need(share), partial(work, share)) for share in self._shares())
        return within(self._job.store, tasks, min(self.runs, self.tasks_at_once))

    def heaviest_run(self, share: Share) -> int:
        """Where the host's memory is the device's too, a run gets what reading leaves."""
        if not self.shares_host:
            return self.run_weight
        spare = self._job.store.host.capacity - self._reading_bytes(share.ranges)
        return min(self.run_weight, max(spare, self.run_weight // 8))

    def _device_counts(self) -> tuple[int, int]:
        """The fewest devices that hold the rows, and how many the job gets."""
        group, wanted, size = self._job.group, self._job.spec.device_count, self._reader.size
        allowed = min(wanted or len(group.devices), len(group.devices))

        def holds(count: int) -> bool:
            pool = device_pool(group, count, self._job.store.host)
            return pool is None or size <= count * (pool.capacity // 2)

        fewest = next((count for count in range(1, allowed) if holds(count)), allowed)
        tuning = group.tuning
        by_kind = {"gpu": tuning.bytes_per_gpu, "slice": tuning.bytes_per_slice}
        paying = size // by_kind.get(group.kind, tuning.bytes_per_cpu)
        return fewest, allowed if wanted else min(allowed, max(fewest, paying))

    def _check_disk(self) -> None:
        spec, store, size = self._job.spec, self._job.store, self._reader.least_size
        in_memory = sum(pool.capacity for pool in {store.host, *store.pools.values()})
        if spec.keeps_all and spec.output == "sorted" and size > in_memory:
            ensure_disk(self._job.group.limits.spill_dir, size - in_memory // 2)

    def _shares(self) -> Iterator[Share]:
        """They end where equal parts of the input would, or sooner if a run is full."""
        held: list[Range] = []
        number = done = held_weight = 0
        even_weight = self._weight / self.runs
        for own in self._reader.ranges(self._allowance, ceil(even_weight / _RANGES_PER_SHARE)):
            weight = self._reader.weight(own.rows, own.size)
            # A range, like a share, counts to the equal part in which its middle lies.
            own_part = (done + weight / 2) // even_weight
            held_part = (done - held_weight / 2) // even_weight
            is_full = held_weight + weight > self.run_weight
            if held and self.runs > 1 and (own_part > held_part or is_full):
                yield self._share(number, held)
                number, held, held_weight = number + 1, [], 0
            held.append(own)
            done, held_weight = done + weight, held_weight + weight
        if held:
            yield self._share(number, held)

    def _share(self, number: int, ranges: Sequence[Range]) -> Share:
        return Share(number, self.devices[number % len(self.devices)], ranges, self._allowance)

    def _reading_bytes(self, ranges: Sequence[Range]) -> int:
        return max(self._allowance.host_bytes, *(own.host_bytes for own in ranges))

    def _need(self, share: Share) -> Need:
        ranges, largest = share.ranges, max(share.ranges, key=lambda own: own.host_bytes)
        weight = sum(self._reader.weight(own.rows, own.size) for own in ranges)
        host_bytes = self._reading_bytes(ranges)
        if any(own.is_divisible for own in ranges):
            weight = self.heaviest_run(share)
        if self.shares_host and (len(ranges) == 1 or weight + host_bytes > self.host_grant):
            # A long row is read first and sorted then, so the larger of the two would do.
            least = max(0, weight - host_bytes)
            weight = max(least, min(weight, self._job.store.host.capacity - host_bytes))
        return Need(share.device, weight, host_bytes, largest.what)
