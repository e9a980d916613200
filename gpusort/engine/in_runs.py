"""Keys that do not fit on the devices at once.

They are sorted in runs, which wait in the host's memory or on disk. The runs are cut into
partitions, and each of those passes through the devices again. Both are the engine's one sort.
"""

import time
from contextlib import ExitStack, suppress
from itertools import pairwise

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
from gpusort.parallel import in_parallel, spans
from gpusort.report import Metrics, Progress
from gpusort.spill import SpillFile, ensure_disk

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

    def run(self, write: Writer) -> Metrics:
        began, rows, limits = time.perf_counter(), self._source.rows, self._group.limits
        dtypes = [self._key_type.bits, *[row_dtype(rows)] * self._request.indices]
        size, room = rows * sum(dtype.itemsize for dtype in dtypes), limits.host_bytes()
        spills = size > room // 2
        if spills:
            ensure_disk(limits.spill_dir, size)
        room, beside = room - size * (not spills), _ARGSORT_BYTES * self._request.indices
        fitting = rows_at_once(self._group, self._source, self._request, room, beside)
        most_rows = max(1, min(fitting, (rows + 1) // 2))
        with ExitStack() as cleanup:
            files = [
                cleanup.enter_context(SpillFile(limits.spill_dir)) if spills else None
                for _ in dtypes
            ]
            shelves = [Shelf(rows, dtype, file) for dtype, file in zip(dtypes, files, strict=True)]
            borders = equal_shares(rows, -(-rows // most_rows))
            expected = sum(self._make_run(*ends, *shelves) for ends in pairwise(borders))
            if (expected - self._merge(borders, most_rows, shelves, write)) % MODULUS:
                raise failure("the runs changed while they waited")
        metrics = self._rounds.combined(rows, {}, time.perf_counter() - began)
        metrics["spilled_bytes"] = size * spills
        return metrics

    def _make_run(self, start: int, stop: int, keys: Shelf, numbers: Shelf | None = None) -> int:
        """Returns its fingerprint."""
        self._progress("runs", start / self._source.rows / 2)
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
        cutter = Cutter(shelves[0], self._key_type, descending=self._request.descending)
        done, checksum, before = 0, 0, Survey()
        for starts, stops in cutter.partitions(borders, most_rows):
            self._progress("merge", 0.5 + 0.49 * done / self._source.rows)
            pieces = [Pieces(shelf, starts, stops) for shelf in shelves]
            if self._request.indices:
                survey, own = self._merge_numbers(pieces, shelves[1], _from(done, write))
            else:
                sink = HostSink(_from(done, write))
                survey = self._sort(pieces[0].rows, pieces[0].read, sink, produces=True)
                own = survey.fingerprint
            if not _follows(survey, before, descending=self._request.descending):
                raise failure("its partitions are out of order")
            done, checksum, before = done + pieces[0].rows, checksum + own, before + survey
        return checksum

    def _merge_numbers(
        self, pieces: list[Pieces], shelf: Shelf, write: Writer
    ) -> tuple[Survey, int]:
        bits, order, survey = self._argsort(pieces[0].rows, pieces[0].read, produces=True)
        numbers = np.empty(order.size, shelf.dtype)
        pieces[1].read(0, numbers)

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
        source = HostSource(self._key_type, rows, read)
        metrics, survey = surveyed_sort(
            self._group, source, sink, self._request, baseline=self._baseline
        )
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
