"""Keys that do not fit on the devices at once.

They are sorted in runs, which wait in the host's memory or on disk. The runs are cut into
partitions, and each of those passes through the devices again. Both are the engine's one sort.
On GPUs two such rounds are under way at a time, so that the transfers never pause.
"""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from gpusort.devices import DeviceGroup, Reader, Writer
from gpusort.engine.ends import ArraySink, HostSink, HostSource
from gpusort.engine.job import measured_sort, surveyed_sort
from gpusort.engine.metrics import Rounds
from gpusort.engine.plan import Request, equal_shares, fits_at_once, rows_at_once
from gpusort.engine.shelf import Cutter, Pieces, Shelf
from gpusort.engine.verify import failure
from gpusort.errors import CapacityError
from gpusort.heap import trim_heap
from gpusort.keys import Array, Survey, fingerprint, unsigned
from gpusort.keys.codec import row_dtype
from gpusort.keys.fingerprint import MODULUS
from gpusort.parallel import Task, in_parallel, spans, within
from gpusort.report import Metrics, Progress
from gpusort.spill import SpillFile, ensure_disk

T = TypeVar("T")

_ARGSORT_BYTES = 72  # on the host, for each row of a run: its key, its place, a fingerprint's work


def sort_within_limits(
    group: DeviceGroup,
    source: HostSource,
    sink: HostSink,
    request: Request,
    *,
    baseline: bool = False,
    progress: Progress | None = None,
) -> Metrics:
    """Like `measured_sort`, for any number of keys."""
    with group.lock:
        if fits_at_once(group, source, request):
            with suppress(CapacityError):  # something else may have taken the devices' memory
                return measured_sort(
                    group, source, sink, request, baseline=baseline, progress=progress
                )
        return SortInRuns(group, source, request, baseline, progress).run(sink.write)


class SortInRuns:
    def __init__(
        self,
        group: DeviceGroup,
        source: HostSource,
        request: Request,
        baseline: bool = False,
        progress: Progress | None = None,
    ) -> None:
        self._group, self._source, self._request = group, source, request
        self._baseline, self._progress = baseline, progress or (lambda phase, fraction: None)
        self._key_type, self._rounds = source.key_type, Rounds()
        self._idle: list[DeviceGroup] = []
        self._booking = threading.Lock()

    def run(self, write: Writer) -> Metrics:
        began, rows, limits = time.perf_counter(), self._source.rows, self._group.limits
        dtypes = [self._key_type.bits, *[row_dtype(rows)] * self._request.indices]
        size, room = rows * sum(dtype.itemsize for dtype in dtypes), limits.host_bytes()
        spills = size > room // 2
        if spills:
            ensure_disk(limits.spill_dir, size)
        room, beside = room - size * (not spills), _ARGSORT_BYTES * self._request.indices
        with ExitStack() as cleanup:
            self._idle = groups = list(cleanup.enter_context(self._group.divided()))
            room //= len(groups)
            fitting = rows_at_once(groups[0], self._source, self._request, room, beside)
            most_rows = max(1, min(fitting, (rows + 1) // 2))
            files = [
                cleanup.enter_context(SpillFile(limits.spill_dir)) if spills else None
                for _ in dtypes
            ]
            shelves = [Shelf(rows, dtype, file) for dtype, file in zip(dtypes, files, strict=True)]
            borders = equal_shares(rows, -(-rows // most_rows))
            expected = sum(self._overlapped(self._runs(borders, shelves)))
            if (expected - self._merge(borders, most_rows, shelves, write)) % MODULUS:
                raise failure("the runs changed while they waited")
            for shelf in shelves:
                shelf.empty()
        metrics = self._rounds.combined(rows, {}, time.perf_counter() - began)
        metrics["spilled_bytes"] = size * spills
        return metrics

    def _overlapped(self, rounds: Iterable[Callable[[], T]]) -> Generator[T, None, None]:
        """Their results in order. Once this is closed, none is under way."""
        if (threads := len(self._idle)) == 1:
            return (work() for work in rounds)
        return within(2 * threads, (Task(1, work) for work in rounds), threads)

    def _runs(self, borders: list[int], shelves: list[Shelf]) -> Iterator[Callable[[], int]]:
        for start, stop in pairwise(borders):
            self._progress("runs", start / self._source.rows / 2)
            yield partial(self._make_run, start, stop, *shelves)

    def _make_run(self, start: int, stop: int, keys: Shelf, numbers: Shelf | None = None) -> int:
        """Returns its fingerprint."""
        read = _from(start, self._source.read)
        if numbers is None:
            return self._sort(stop - start, read, HostSink(_from(start, keys.write))).fingerprint
        bits, order, _ = self._argsort(stop - start, read)

        def shelve(span: slice) -> int:
            own, rows = bits[order[span]], order[span] + start
            keys.write(start + span.start, own)
            numbers.write(start + span.start, rows.astype(numbers.dtype))
            return fingerprint(self._key_type, self._key_type.native(own), rows)

        return sum(in_parallel(shelve, spans(order.size)))

    def _merge(
        self, borders: list[int], most_rows: int, shelves: list[Shelf], write: Writer
    ) -> int:
        """Returns the fingerprint of the result."""
        checksum, before = 0, Survey()
        partitions = self._partitions(borders, most_rows, shelves, write)
        with closing(self._overlapped(partitions)) as merged:
            for survey, own in merged:
                if not _follows(survey, before, descending=self._request.descending):
                    raise failure("its partitions are out of order")
                checksum, before = checksum + own, before + survey
        return checksum

    def _partitions(
        self, borders: list[int], most_rows: int, shelves: list[Shelf], write: Writer
    ) -> Iterator[Callable[[], tuple[Survey, int]]]:
        cutter, done = Cutter(shelves[0], self._key_type, descending=self._request.descending), 0
        for starts, stops in cutter.partitions(borders, most_rows):
            self._progress("merge", 0.5 + 0.49 * done / self._source.rows)
            pieces = [Pieces(shelf, starts, stops) for shelf in shelves]
            yield partial(self._merge_partition, _from(done, write), *pieces)
            done += pieces[0].rows

    def _merge_partition(
        self, write: Writer, keys: Pieces, shelved: Pieces | None = None
    ) -> tuple[Survey, int]:
        """Returns the survey of its keys, and its fingerprint."""
        if shelved is None:
            survey = self._sort(keys.rows, keys.read, HostSink(write), produces=True)
            return survey, survey.fingerprint
        bits, order, survey = self._argsort(keys.rows, keys.read, produces=True)
        numbers = np.empty(order.size, row_dtype(self._source.rows))
        shelved.read(0, numbers)

        def deliver(span: slice) -> int:
            own, rows = bits[order[span]], numbers[order[span]].astype(unsigned(8))
            write(span.start, rows)
            return fingerprint(self._key_type, self._key_type.native(own), rows)

        return survey, sum(in_parallel(deliver, spans(order.size)))

    def _argsort(
        self, rows: int, read: Reader, *, produces: bool = False
    ) -> tuple[Array, Array, Survey]:
        bits, sink = np.empty(rows, self._key_type.bits), ArraySink(rows, np.dtype(np.int64))
        in_parallel(lambda span: read(span.start, bits[span]), spans(rows))
        source = HostSource.of(bits)
        return bits, sink.array, self._sort(rows, source.read, sink, produces=produces)

    def _sort(self, rows: int, read: Reader, sink: HostSink, *, produces: bool = False) -> Survey:
        source, group = HostSource(self._key_type, rows, read), self._idle.pop()
        try:
            metrics, survey = surveyed_sort(
                group, source, sink, self._request, baseline=self._baseline
            )
        finally:
            self._idle.append(group)
        with self._booking:
            self._rounds.add(metrics, produces=produces)
        trim_heap()
        return survey


def _from(first: int, move: Reader | Writer) -> Reader:
    return lambda start, chunk: move(first + start, chunk)


def _follows(later: Survey, earlier: Survey, *, descending: bool) -> bool:
    if later.low > later.high:  # it has only NaN or NaT
        return True
    if earlier.missing.seen:
        return False
    return later.high <= earlier.low if descending else later.low >= earlier.high
