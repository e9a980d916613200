"""A first look at text files, a stretch at a time, by all cores at once.

Whether a line end ends a record depends on all that came before it. So each thread finds what its
stretch would make of any state. Mostly the counts of a few bytes and the stretch's tail tell that,
and a device can count.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from typing import NamedTuple

from gpusort.formats.base import Job
from gpusort.formats.text.files import TextFile
from gpusort.formats.text.spans import Span
from gpusort.formats.text.uploads import ByteCounts, Uploads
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


def next_break(dialect: Dialect, file: TextFile, position: int) -> int:
    """The first place after this one at which a scan may begin, or else the file's end."""
    size = WINDOW_BYTES
    while position < file.stop:
        if found := dialect.next_break(file.read(position, position + size).tobytes()):
            return position + found
        position, size = position + size, min(2 * size, source.LINE_END_BYTES)
    return file.stop


class Scanner:
    def __init__(
        self, dialect: Dialect, job: Job, uploads: Uploads, block_bytes: int, safe_bytes: int
    ) -> None:
        """A block of `safe_bytes` fits in memory even if all its bytes are marks."""
        self.dialect, self.job, self.block_bytes = dialect, job, block_bytes
        self.end_mark = ord(",") if isinstance(dialect, JsonArray) else dialect.newline
        self._uploads, self._safe_bytes, self._suspects = uploads, safe_bytes, dialect.suspects
        self._marks = bytes({dialect.newline, self.end_mark, *dialect.marks})
        self._wanted = bytes({*self._marks, *self._suspects})

    def scan(
        self, files: Sequence[TextFile], advance: Callable[[str, float], None]
    ) -> list[Stretch]:
        """Up to the first that cannot be read, if there is one."""
        store, stretches = self.job.store, list[Stretch]()
        spans = (
            span
            for file in files
            for span in self._cut(Span(file, file.start, file.stop), self.block_bytes)
        )
        with closing(self._uploads.counted(spans, self._wanted)) as counted:
            results = within(store.host.for_tasks, self._tasks(counted), store.host_threads)
            for stretch in chain.from_iterable(results):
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

    def _cut(self, whole: Span, size: int) -> Iterator[Span]:
        file, start, end = whole
        is_first = start == file.start and not file.bytes_before
        aims = range(start + (min(size, _FIRST_BLOCK_BYTES) if is_first else size), end, size)

        def break_after(aim: int) -> int:
            """A long line may already have led past it."""
            return start if aim <= start else next_break(self.dialect, file, aim - 1)

        tasks = (Task(0, partial(break_after, aim)) for aim in aims)
        for stop in chain(within(0, tasks, min(len(aims), file.source.reads_at_once) or 1), [end]):
            if start < (stop := min(stop, end)):
                yield Span(file, start, stop)
                start = stop

    def _tasks(
        self, counted: Iterable[tuple[Span, ByteCounts | None]]
    ) -> Iterator[Task[list[Stretch]]]:
        """What the counts tell is judged at once, since threads would only wait for the GIL. Those
        stretches just keep their place in the order, a block's worth at a time. Only a tail that
        lies in S3 is worth a thread."""
        judged, size = list[Stretch](), 0
        for span, found in counted:
            stretch = self._by_counts(span, found) if found and span.file.source.is_local else None
            is_judged = stretch is not None and not self._is_dense(stretch)
            if judged and (not is_judged or size >= self.block_bytes):
                yield Task(0, judged.copy)
                judged, size = [], 0
            if stretch is not None and is_judged:
                judged.append(stretch)
                size += span.size
            else:
                yield Task(_USUAL_SCAN_COST * span.size, partial(self._scan_or_divide, span, found))
        yield Task(0, judged.copy)

    def _scan_or_divide(self, span: Span, found: ByteCounts | None) -> list[Stretch]:
        """Few, large stretches are quicker, so only one that turns out dense is cut up."""
        with self.job.timeline.span("read"):
            whole = (found and self._by_counts(span, found)) or self._scan(span, found)
            if not self._is_dense(whole):
                return [whole]
            return [self._scan(part, None) for part in self._cut(span, self._safe_bytes)]

    def _is_dense(self, stretch: Stretch) -> bool:
        if stretch.counts is None or self.block_bytes <= self._safe_bytes:
            return False
        size = stretch.stop - stretch.start
        return stretch.counts.marks + size // _BYTES_LIKE_A_MARK > self._safe_bytes

    def _scan(self, span: Span, found: ByteCounts | None) -> Stretch:
        if not self.fits(span.size, 0):
            return Stretch(*span, None)
        dialect, data = self.dialect, span.file.read(span.start, span.stop)
        found = found or count_bytes(data, self._wanted)
        if stretch := self._by_counts(span, found):
            return stretch
        counts = self._with_other_ends(self._counts(found), data)
        if not self.fits(span.size, counts.marks):
            return Stretch(*span, counts)
        step, clues = dialect.scan(data), dialect.find_clues(data)
        needs_host = counts.other_ends > 0 or dialect.needs_host(data)
        return Stretch(*span, counts, step, clues, needs_host)

    def _by_counts(self, span: Span, found: ByteCounts) -> Stretch | None:
        """None if the host must look at all its bytes."""
        (file, start, stop), counts = span, self._counts(found)
        if not self.fits(span.size, counts.marks):
            return Stretch(*span, counts if self.fits(span.size, 0) else None)
        if any(found[byte] for byte in self._suspects):
            return None
        if stop == file.stop:  # nothing depends on the state at a file's end
            return Stretch(*span, counts, lambda state: state)
        step = self.dialect.scan_tail(file.read(max(start, stop - TAIL_BYTES), stop), found)
        return step and Stretch(*span, counts, step)

    def _counts(self, found: ByteCounts) -> Counts:
        marks = sum(found[mark] for mark in self._marks)
        return Counts(found[self.dialect.newline], marks, found[self.end_mark])

    def _with_other_ends(self, counts: Counts, data: Array) -> Counts:
        others = self.dialect.count_other_ends(data)
        return counts.plus(Counts(marks=others, other_ends=others))
