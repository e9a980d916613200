"""The store grants memory before a task uses it, and finds each batch that must wait a place."""

import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device, DeviceGroup
from gpusort.errors import CapacityError
from gpusort.figures.timeline import Timeline
from gpusort.keys import Array
from gpusort.limits import LEAST_HOST_BYTES, readable
from gpusort.memory.heap import discard, give_back_memory, keep_freed_memory, keeping_at_most
from gpusort.memory.pools import ENOUGH_FOR_TASKS, Pool, device_pool, host_pool
from gpusort.memory.spill import Extent, RunFile, SpillFile
from gpusort.memory.tiers import Stored
from gpusort.parallel import in_parallel, usable_cores

_INPUT_SHARE = 6  # one part in so many of the host's memory may hold inputs that were unpacked
_DISCARDED_BYTES = 2**26  # a smaller array's pages are quick to free


class Need(NamedTuple):
    """The cost of a task. On a CPU device the two are one memory, and are added up."""

    device: Device
    device_bytes: int
    host_bytes: int
    what: str = "A row"  # begins the message of a refusal


class Store(ExitStack):
    """It is the room of the pipeline's tasks. Any thread may store and release batches."""

    def __init__(self, group: DeviceGroup, timeline: Timeline) -> None:
        super().__init__()
        self._group, self._timeline = group, timeline
        self.host = host_pool(group)
        self.pools: dict[Device, Pool] = {}
        # Then memory that was freed must go back to the system at once. A job is tight until
        # `share_out` knows better, so one that fails before that also gives its memory back.
        self.is_tight = True
        self._input_room = self.host.capacity // _INPUT_SHARE
        self._lock = threading.Lock()
        self._movable: dict[Stored, None] = {}
        self._cached: set[Stored] = set()
        self._unpacked: list[SpillFile] = []
        self._files: list[RunFile] = []
        self._file: RunFile | None = None  # for the next batch that goes to disk
        self._users: Counter[RunFile] = Counter()
        self.callback(self._empty)
        # The inputs are opened before `share_out`, and under the same limit.
        idle_bytes = max(self.host.limit, LEAST_HOST_BYTES) // (16 * self.host_threads)
        self.enter_context(keeping_at_most(idle_bytes))

    @property
    def spilled_bytes(self) -> int:
        unpacked = sum(file.size for file in self._unpacked if not file.is_in_memory)
        return unpacked + sum(file.size for file in self._files)

    @property
    def host_threads(self) -> int:
        """How many are worth their memory."""
        return max(1, min(usable_cores(), self.host.limit // (2 * LEAST_HOST_BYTES)))

    # Inputs, before the pipeline starts

    def hold_input(self, size: int) -> bool:
        """Whether so many more bytes may stay in the host's memory for the whole job."""
        if size > self._input_room:
            return False
        self._input_room -= size
        self.host.capacity -= size
        return True

    def unpack(self, blocks: Iterable[Any], file: SpillFile | None = None) -> SpillFile:
        """Append to a file that lies in memory while that is little, and then on disk."""
        if file is None:
            file = SpillFile(self._group.limits.spill_dir, in_memory=True)
            self._unpacked.append(file)
            self.callback(file.close)
        for block in blocks:
            size = memoryview(block).nbytes
            if file.is_in_memory and not self.hold_input(size):
                file.move_to_disk()
                self._input_room += file.size
                self.host.capacity += file.size
            file.append(block)
        return file

    @property
    def least_capacity(self) -> int:
        """Of any memory that a task may need, however many devices the job gets."""
        count = len(self._group.devices)
        if (pool := device_pool(self._group, count, self.host)) is None:
            return self.host.capacity // min(count, self.host_threads)
        return min(pool.capacity, self.host.capacity)

    def share_out(self, count: int, size: int, peak: int, *, is_one_run: bool) -> None:
        """Among `count` devices, for rows of this `size` that take `peak` bytes to sort at once."""
        devices, pool = self._group.devices[:count], device_pool(self._group, count, self.host)
        if pool is None:
            self.pools = dict.fromkeys(devices, self.host)
        else:
            pool.divide(size // count, is_one_run=is_one_run)
            self.pools = {device: replace(pool) for device in devices}
            if self._group.kind == "cpu":
                self.host.capacity -= count * pool.capacity
            for device in devices if 2 * peak > count * pool.capacity else ():
                self.enter_context(device.claiming(pool.capacity))
        self.host.divide(size, is_one_run=is_one_run)
        host_peak = peak
        if pool is not None and self._group.kind != "cpu":  # rows only pass through, or wait here
            waiting = size if size > count * pool.room_to_wait else 0
            host_peak = min(peak, ENOUGH_FOR_TASKS + waiting)
        self.is_tight = host_peak > self.host.capacity // 2
        if self.is_tight:
            self.tidy()
        else:
            keep_freed_memory()

    def tidy(self) -> None:
        if self.is_tight:
            give_back_memory()

    # Grants

    def fits(self, need: Need) -> bool:
        return all(
            pool.granted + size <= pool.for_tasks for pool, size in self._sizes(need).items()
        )

    def take(self, need: Need) -> None:
        """A task too large for the tasks' share runs alone, and waiting batches make way."""
        for pool, size in self._sizes(need).items():
            if size > pool.for_tasks:
                self._make_room(pool, size)
                if pool.waiting + size > pool.limit:
                    raise self.refusal(need.what, pool.waiting + size, pool)
            pool.granted += size

    def give_back(self, need: Need) -> None:
        for pool, size in self._sizes(need).items():
            pool.granted -= size
        self.tidy()

    def refusal(self, what: str, size: int, pool: Pool | None = None) -> CapacityError:
        pool = pool or self.host
        return CapacityError(
            f"{what} needs {readable(size)} of memory at once, but the {pool.option} leaves "
            f"{readable(pool.limit)}. Raise that limit or, if no row should be so long, check the "
            "format, the line ends and the quotes."
        )

    def _make_room(self, pool: Pool, size: int) -> None:
        for waiting, make_way in ((self._cached, self.release), (self._movable, self._move_down)):
            for stored in list(waiting):
                if stored.pool is pool and pool.waiting + size > pool.capacity:
                    make_way(stored)
        self.tidy()

    def _sizes(self, need: Need) -> dict[Pool, int]:
        pool = self.pools[need.device]
        if pool is self.host:
            return {pool: need.device_bytes + need.host_bytes}
        return {pool: need.device_bytes, self.host: need.host_bytes}

    # Batches that wait

    def keep(self, batch: Batch[Any], device: Device | None) -> Stored:
        """Where it lies, on this device or on the host, or else in the first tier that has room."""
        stored = Stored(batch, device, None, batch.nbytes)
        if not self._book(stored, self.pools[device] if device else self.host):
            self._move_down(stored)
        self._movable[stored] = None
        return stored

    def pin(self, batch: Batch[Buffer], device: Device, beside: int = 0) -> Stored | None:
        """Like `keep`, but it never leaves its device. None if that has no room."""
        stored = Stored(batch, device, None, batch.nbytes + beside)
        return stored if self._book(stored, self.pools[device]) else None

    def cache(self, batch: Batch[Buffer], device: Device) -> Stored | None:
        """Like `pin`, for a batch that can be read again: it goes if a task needs its room."""
        if stored := self.pin(batch, device):
            self._cached.add(stored)
        return stored

    def release(self, stored: Stored) -> None:
        with self._lock:
            self._movable.pop(stored, None)
            self._cached.discard(stored)
            if stored.pool is not None:
                stored.pool.waiting -= stored.nbytes
            elif stored.batch.arrays and (file := stored.batch.arrays[0].file) in self._users:
                self._users[file] -= 1
                if not self._users[file] and file is not self._file:
                    file.close()
        stored.batch, stored.pool = Batch(0, []), None

    def start_new_file(self) -> None:
        """The disk gets the old one's space back once all its batches are released."""
        old, self._file = self._file, None
        if old is not None and not self._users[old]:
            old.close()

    def _book(self, stored: Stored, pool: Pool) -> bool:
        with self._lock:
            if stored.nbytes > pool.room_to_wait:
                return False
            pool.waiting += stored.nbytes
            stored.pool = pool
            return True

    def _move_down(self, stored: Stored) -> None:
        device, pool = stored.device, stored.pool
        with self._timeline.span("spill", stored.nbytes):
            if device and self.pools[device] is not self.host and self._book(stored, self.host):
                with device.working(None):
                    stored.batch = stored.batch.moved(lambda own: list(map(device.to_host, own)))
            else:
                stored.batch = stored.batch.moved(lambda own: self._to_disk(own, device))
                stored.pool = None
        stored.device = None
        if pool is not None:
            pool.waiting -= stored.nbytes

    def _to_disk(self, arrays: list[Any], device: Device | None) -> list[Extent]:
        with self._lock:
            file = self._file = self._file or self._new_file()
            self._users[file] += 1
        extents = [file.allot(array.size, array.dtype) for array in arrays]
        for array, extent in zip(arrays, extents, strict=True):
            if device is None:
                file.write(extent, 0, array)
            else:
                with device.working(None):
                    device.download(array, partial(file.write, extent))
        return extents

    def _new_file(self) -> RunFile:
        stripes = 1 if self._group.kind == "cpu" else self._group.tuning.staging_lanes
        self._files.append(file := RunFile(self._group.limits.spill_dir, stripes))
        self.callback(file.close)
        return file

    def _empty(self) -> None:
        """One thread alone would take long over the pages of many gigabytes."""
        in_memory = [own for own in self._movable if own.pool is self.host and not own.device]
        arrays: list[Array] = [array for own in in_memory for array in own.batch.arrays]
        in_parallel(discard, [array for array in arrays if array.nbytes >= _DISCARDED_BYTES])
        for stored in self._movable:
            stored.batch = Batch(0, [])
        self.tidy()
