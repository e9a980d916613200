"""Reading the runs that other tasks have made.

A merge takes a little of every run at a time, which S3 could not serve. So a task's pieces of them
are fetched in large requests, ahead of the merge, into its own memory or spill folder.
"""

import threading
from bisect import bisect_right
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from operator import attrgetter

import numpy as np

from gpusort.batches.lane import BYTE, offsets_of
from gpusort.formats.base import Job
from gpusort.formats.input import Input
from gpusort.keys import Array
from gpusort.memory.spill import Extent, SpillFile, ensure_disk
from gpusort.parallel import in_parallel
from gpusort.pipeline.run import Run
from gpusort.sharing import index_tables
from gpusort.sharing.folder import SharedFolder
from gpusort.sharing.run_places import KeyLayout, RunPlace
from gpusort.words.plan import equal_shares

_LEAST_REQUEST, _LARGEST_REQUEST = 2**20, 2**22
_REQUESTS_FOR_ARRAY = 8  # so that the merge can begin long before the last
_MOST_THREADS = 8
_MEMORY_SHARE = 16  # one part in so many may hold what is on its way
_GAP_BYTES = 2**16  # between two samples, that are read rather than skipped


@dataclass(eq=False)
class _Request:
    source: Input
    start: int
    stop: int
    copy: SpillFile
    place: int  # in the copy
    is_done: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)

    def finish(self) -> None:
        """Whoever needs it first makes it. If that fails, so does the next."""
        with self.lock:
            if not self.is_done:
                self.source.read_into(self.start, data := np.empty(self.stop - self.start, BYTE))
                self.copy.write(self.place, data)
                self.is_done = True


class SharedFile:
    """One task's runs. Any thread may read them."""

    def __init__(self, source: Input) -> None:
        self.source = source
        self.requests: list[_Request] = []  # in order; they hold all that will be read

    def read_into(self, position: int, array: Array) -> None:
        if not self.requests:
            self.source.read_into(position, array)
            return
        rest = array.view(BYTE).data
        while rest:
            own = self.requests[bisect_right(self.requests, position, key=attrgetter("start")) - 1]
            assert own.start <= position < own.stop
            own.finish()
            size = min(len(rest), own.stop - position)
            own.copy.read_into(own.place + position - own.start, rest[:size])
            position, rest = position + size, rest[size:]

    def read_stretches(self, positions: Array, sizes: Array) -> Array:
        """They rise. Near ones share a request."""
        stops, offsets = positions + sizes, offsets_of(sizes)
        is_far = positions[1:] > stops[:-1] + _GAP_BYTES
        is_far |= np.diff(positions // _LARGEST_REQUEST) > 0
        joined = np.empty(offsets[-1], BYTE)

        def read(near: tuple[int, int]) -> None:
            first, stop = near
            start = int(positions[first])
            self.read_into(start, data := np.empty(stops[first:stop].max() - start, BYTE))
            for own in range(first, stop):
                stretch = data[positions[own] - start : stops[own] - start]
                joined[offsets[own] : offsets[own + 1]] = stretch

        groups = list(pairwise([0, *(np.flatnonzero(is_far) + 1).tolist(), positions.size]))
        in_parallel(read, groups, self.source.reads_at_once)
        return joined


class SharedRuns:
    def __init__(self, folder: SharedFolder, places: Sequence[RunPlace], layout: KeyLayout) -> None:
        self._folder, self._places, self._layout = folder, places, layout
        self._files = {
            own.file: SharedFile(folder.as_input(own.file, own.file_size)) for own in places
        }

    def with_coarse_indexes(self) -> list[Run]:
        def open_run(place: RunPlace) -> Run:
            stored = place.stored_in(file := self._files[place.file], self._layout)
            dtype = index_tables.entry_type(stored.batch, place.sample_widths, is_coarse=True)
            count = index_tables.coarse_entries(place.blocks, place.coarse_step).size
            file.read_into(place.coarse_position, table := np.empty(count, dtype))
            return Run(stored, index_tables.as_index(table, stored.batch), None)

        return in_parallel(open_run, self._places, self._folder.requests_at_once)

    def with_blocks(self, blocks: Array) -> list[Run]:
        """For each run there is its first block and the one after the last. Runs of which that
        leaves nothing are left out."""

        def open_run(own: tuple[RunPlace, int, int]) -> Run:
            place, first, stop = own
            stored = place.stored_in(file := self._files[place.file], self._layout)
            dtype = index_tables.entry_type(stored.batch, place.sample_widths)
            table = np.empty(stop + 1 - first, dtype)
            file.read_into(place.index_position + first * dtype.itemsize, table)
            return Run(stored, index_tables.as_index(table, stored.batch), None)

        pairs = zip(self._places, blocks.tolist(), strict=True)
        wanted = [(place, first, stop) for place, (first, stop) in pairs if first < stop]
        return in_parallel(open_run, wanted, self._folder.requests_at_once)

    def fetch_ahead(self, runs: Sequence[Run], job: Job) -> None:
        """Their blocks, if they lie in S3, until the job's store is closed."""
        if self._folder.place.is_local:
            return
        store, spill_dir = job.store, job.group.limits.spill_dir
        pieces = [run.piece(0, run.index.borders.size - 1) for run in runs]
        size = sum(piece.nbytes for piece in pieces)
        threads = max(1, min(_MOST_THREADS, store.host.limit // (_MEMORY_SHARE * _LARGEST_REQUEST)))
        store.hold_input(threads * _LARGEST_REQUEST)
        if not (is_in_memory := store.hold_input(size)):
            ensure_disk(spill_dir, size, "A task's share of the runs")
        copy = SpillFile(spill_dir, in_memory=is_in_memory)
        store.callback(copy.close)

        by_progress: list[tuple[float, _Request]] = []
        for extent in (own for piece in pieces for own in piece.arrays):
            assert isinstance(extent.file, SharedFile)
            for start, stop in pairwise(request_borders(extent)):
                request = _Request(extent.file.source, start, stop, copy, copy.size)
                copy.size += stop - start
                extent.file.requests.append(request)
                by_progress.append(((start - extent.position) / extent.nbytes, request))
        for file in self._files.values():
            file.requests.sort(key=attrgetter("start"))
        pool = ThreadPoolExecutor(threads, "fetch")
        store.callback(pool.shutdown, cancel_futures=True)
        for _, request in sorted(by_progress, key=lambda own: own[0]):
            pool.submit(request.finish)


def request_borders(extent: Extent) -> list[int]:
    if not extent.nbytes:
        return []
    count = min(_REQUESTS_FOR_ARRAY, extent.nbytes // _LEAST_REQUEST)
    count = max(count, -(-extent.nbytes // _LARGEST_REQUEST))
    return [extent.position + own for own in equal_shares(extent.nbytes, count)]
