"""A first look at text files, a stretch at a time, by all cores at once.

Whether a line end ends a record depends on all that came before it. So each thread finds what its
stretch would make of any state. Mostly the counts of a few bytes and the stretch's tail tell that,
and a device can count.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from gpusort.formats.base import Job
from gpusort.formats.text.files import TextFile
from gpusort.keys import Array
from gpusort.parallel import Task, within
from gpusort.text import source
from gpusort.text.dialect import TAIL_BYTES, Dialect, Step
from gpusort.text.json import JsonArray
from gpusort.text.search import count_bytes

WINDOW_BYTES = 2**12

# The memory that the host's parsers take: for each byte, and for each mark besides.
_FOR_BYTE, _FOR_MARK = 5, 110
_BYTES_LIKE_A_MARK = 16  # so many other bytes take no more memory than one mark, at any step
_USUAL_SCAN_COST = 8  # for each byte, and more only where quotes are dense
_FIRST_BLOCK_BYTES = 2**16  # in which the host looks for the names of JSON's members
_LEAST_UPLOAD_BYTES = 2**20  # the host counts fewer sooner than it could send them


class Counts(NamedTuple):
    lines: int = 0
    marks: int = 0  # with the line ends
    ends: int = 0  # the bytes that usually end a record
    other_ends: int = 0

    def plus(self, other: "Counts", sign: int = 1) -> "Counts":
        return Counts(*(own + sign * more for own, more in zip(self, other, strict=True)))


class Stretch(NamedTuple):
    """From one break to the next."""

    file: TextFile
    start: int
    stop: int
    counts: Counts | None  # None if it is too long or too dense to be read
    step: Step | None = None
    clues: int = 0
    needs_host: bool = False


def parsing_bytes(size: int, marks: int) -> int:
    return _FOR_BYTE * size + _FOR_MARK * marks


class Scanner:
    def __init__(self, dialect: Dialect, job: Job, block_bytes: int, safe_bytes: int) -> None:
        """A block of `safe_bytes` fits in memory even if all its bytes are marks."""
        self.dialect, self.job, self.block_bytes = dialect, job, block_bytes
        self.end_mark = ord(",") if isinstance(dialect, JsonArray) else dialect.newline
        self._safe_bytes, self._suspects = safe_bytes, dialect.suspects
        self._marks = bytes({dialect.newline, self.end_mark, *dialect.marks})
        self._most_upload_bytes = job.store.least_capacity // job.store.host_threads
        self._was_plain = True  # the latest stretch, by which the next is judged

    def scan(
        self, files: Sequence[TextFile], advance: Callable[[str, float], None]
    ) -> list[Stretch]:
        """Up to the first that cannot be read, if there is one."""
        store, stretches = self.job.store, list[Stretch]()
        tasks = (
            Task(
                _USUAL_SCAN_COST * (stop - start), partial(self._scan_or_divide, file, start, stop)
            )
            for file in files
            for start, stop in self._spans(file, file.start, file.stop, self.block_bytes)
        )
        for stretch in chain.from_iterable(within(store.host.for_tasks, tasks, store.host_threads)):
            stretches.append(stretch)
            if stretch.step is None:
                break
            advance("read", stretch.stop - stretch.start)
        return stretches

    def count(self, data: Array) -> Counts:
        return self._with_other_ends(self._counts(count_bytes(data, self._marks)), data)

    def is_too_long(self, size: int) -> bool:
        """Whether it must hold a record of more than the most that any limit allows."""
        return size > source.MAX_RECORD_BYTES + 2 * self.block_bytes + WINDOW_BYTES

    def fits(self, size: int, marks: int) -> bool:
        is_affordable = parsing_bytes(size, marks) <= self.job.store.host.limit
        return is_affordable and not self.is_too_long(size)

    def _spans(self, file: TextFile, start: int, end: int, size: int) -> Iterator[tuple[int, int]]:
        while start < end:
            own_size = min(size, _FIRST_BLOCK_BYTES) if start == file.start else size
            stop = min(end, self._next_break(file, start + own_size - 1))
            yield start, stop
            start = stop

    def _next_break(self, file: TextFile, position: int) -> int:
        size = WINDOW_BYTES
        while position < file.stop:
            if found := self.dialect.next_break(file.read(position, position + size).tobytes()):
                return position + found
            position, size = position + size, min(2 * size, source.LINE_END_BYTES)
        return file.stop

    def _scan_or_divide(self, file: TextFile, start: int, stop: int) -> list[Stretch]:
        """Few, large stretches are quicker, so only one that turns out dense is cut up."""
        with self.job.timeline.span("read"):
            whole = self._scan(file, start, stop)
            if whole.counts is None or self.block_bytes <= self._safe_bytes:
                return [whole]
            if whole.counts.marks + (stop - start) // _BYTES_LIKE_A_MARK <= self._safe_bytes:
                return [whole]
            parts = self._spans(file, start, stop, self._safe_bytes)
            return [self._scan(file, *part) for part in parts]

    def _scan(self, file: TextFile, start: int, stop: int) -> Stretch:
        size, dialect, wanted = stop - start, self.dialect, self._marks + self._suspects
        if not self.fits(size, 0):
            return Stretch(file, start, stop, None)
        if self._was_plain and _LEAST_UPLOAD_BYTES <= size <= self._most_upload_bytes:
            data, found = None, self._count_on_device(file, start, stop, wanted)
            tail = file.read(stop - TAIL_BYTES, stop)
        else:
            data = file.read(start, stop)
            found, tail = count_bytes(data, wanted), data[-TAIL_BYTES:]
        counts = self._counts(found)
        if not self.fits(size, counts.marks):
            return Stretch(file, start, stop, counts)

        is_suspect = any(found[byte] for byte in self._suspects)
        step = None if is_suspect else dialect.scan_tail(tail, found)
        self._was_plain = step is not None
        if step is not None:
            return Stretch(file, start, stop, counts, step)

        if data is None:
            data = file.read(start, stop)
        counts = self._with_other_ends(counts, data)
        if not self.fits(size, counts.marks):
            return Stretch(file, start, stop, counts)
        step, clues = dialect.scan(data), dialect.find_clues(data)
        needs_host = counts.other_ends > 0 or dialect.needs_host(data)
        return Stretch(file, start, stop, counts, step, clues, needs_host)

    def _count_on_device(
        self, file: TextFile, start: int, stop: int, wanted: bytes
    ) -> dict[int, int]:
        def read(position: int, chunk: Array) -> None:
            file.source.read_into(start + position, chunk)

        return self.job.group.devices[0].text.count_bytes(stop - start, read, wanted)

    def _counts(self, found: dict[int, int]) -> Counts:
        marks = sum(found[mark] for mark in self._marks)
        return Counts(found[self.dialect.newline], marks, found[self.end_mark])

    def _with_other_ends(self, counts: Counts, data: Array) -> Counts:
        others = self.dialect.count_other_ends(data)
        return counts.plus(Counts(marks=others, other_ends=others))
