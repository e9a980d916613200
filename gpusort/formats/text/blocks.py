"""Text files cut into blocks of whole records, by all cores at once.

Whether a line end ends a record depends on all that came before it. So each thread finds what its
stretch would make of any state, and those steps are then followed from the top of the file.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from gpusort.formats.base import Job
from gpusort.formats.text.files import TextFile
from gpusort.keys import Array
from gpusort.parallel import Task, spans, within
from gpusort.text import source
from gpusort.text.dialect import Dialect, State
from gpusort.text.json import JsonArray
from gpusort.text.json_array import after_spaces
from gpusort.text.source import Excerpt

# The memory that the host's parsers take: for each byte, and for each mark besides.
_FOR_BYTE, _FOR_MARK = 5, 110
_BYTES_LIKE_A_MARK = 16  # so many other bytes take no more memory than one mark, at any step
_USUAL_SCAN_COST = 8  # for each byte, and more only where quotes are dense
_FIRST_BLOCK_BYTES = 2**16  # in which the host looks for the names of JSON's members
_WINDOW_BYTES = 2**12
_COUNTED_AT_ONCE = 2**22


class Counts(NamedTuple):
    lines: int = 0
    marks: int = 0  # with the line ends
    ends: int = 0  # the bytes that usually end a record
    other_ends: int = 0

    def plus(self, other: "Counts", sign: int = 1) -> "Counts":
        return Counts(*(own + sign * more for own, more in zip(self, other, strict=True)))


class Block(NamedTuple):
    file: TextFile
    start: int
    stop: int
    first_line: int
    first_id: int  # of its rows, which have one after another
    most_rows: int
    marks: int
    needs_host: bool  # to parse it

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def parsing_bytes(self) -> int:
        return _parsing_bytes(self.size, self.marks)

    @property
    def what(self) -> str:
        return _what(self.file, self.first_line)


def _parsing_bytes(size: int, marks: int) -> int:
    return _FOR_BYTE * size + _FOR_MARK * marks


def _what(file: TextFile, line: int) -> str:
    return f"{file.source.name!r}, line {line}: a record"


class Stretch(NamedTuple):
    """From one break to the next."""

    file: TextFile
    start: int
    stop: int
    counts: Counts | None  # None if it is too long or too dense to be read
    step: Callable[[State], State] | None = None
    clues: int = 0
    needs_host: bool = False


class Cutter:
    def __init__(self, dialect: Dialect, job: Job, block_bytes: int, safe_bytes: int) -> None:
        """A block of `safe_bytes` fits in memory even if all its bytes are marks."""
        self._dialect, self._job = dialect, job
        self._block_bytes, self._safe_bytes = block_bytes, safe_bytes
        self._is_array = isinstance(dialect, JsonArray)
        self._end_mark = ord(",") if self._is_array else dialect.newline
        self._next_id = 0

    def scan(
        self, files: Sequence[TextFile], advance: Callable[[str, float], None]
    ) -> list[Stretch]:
        """Up to the first that cannot be read, if there is one."""
        store, stretches = self._job.store, list[Stretch]()
        tasks = (
            Task(
                _USUAL_SCAN_COST * (stop - start), partial(self._scan_or_divide, file, start, stop)
            )
            for file in files
            for start, stop in self._stretches(file, file.start, file.stop, self._block_bytes)
        )
        for stretch in chain.from_iterable(within(store.host.for_tasks, tasks, store.host_threads)):
            stretches.append(stretch)
            if stretch.step is None:
                break
            advance("read", stretch.stop - stretch.start)
        return stretches

    def blocks(self, stretches: Sequence[Stretch]) -> list[Block]:
        blocks, start, line = list[Block](), 0, 0
        state, counts, needs_host = State(), Counts(), False
        for stretch in stretches:
            file, own = stretch.file, stretch.counts
            if stretch.start == file.start:
                start, line = file.start, file.first_line
                state, counts, needs_host = State(), Counts(), False
            elif (end := self._first_end(stretch, state)) is not None:
                stop = stretch.start + end
                head = self._count(file.read(stretch.start, stop)) if end else Counts()
                counts, needs_host = (
                    counts.plus(head),
                    needs_host or (end > 0 and stretch.needs_host),
                )
                if start < stop:
                    blocks.append(self._block(file, start, stop, line, counts, needs_host))
                start, line = stop, line + counts.lines
                counts, needs_host = Counts().plus(head, -1), False
            if own is None or stretch.step is None:
                raise self._refusal(file, start, stretch.stop, line, own)
            state, counts = stretch.step(state), counts.plus(own)
            needs_host |= stretch.needs_host
            if stretch.stop == file.stop and (start < file.stop or self._is_array):
                last = counts._replace(ends=counts.ends + int(self._lacks_last_end(file)))
                blocks.append(self._block(file, start, file.stop, line, last, needs_host))
        return blocks

    def _stretches(
        self, file: TextFile, start: int, end: int, size: int
    ) -> Iterator[tuple[int, int]]:
        while start < end:
            own_size = min(size, _FIRST_BLOCK_BYTES) if start == file.start else size
            stop = min(end, self._next_break(file, start + own_size - 1))
            yield start, stop
            start = stop

    def _next_break(self, file: TextFile, position: int) -> int:
        size = _WINDOW_BYTES
        while position < file.stop:
            if found := self._dialect.next_break(file.read(position, position + size).tobytes()):
                return position + found
            position, size = position + size, min(2 * size, source.LINE_END_BYTES)
        return file.stop

    def _scan_or_divide(self, file: TextFile, start: int, stop: int) -> list[Stretch]:
        """Few, large stretches are quicker, so only one that turns out dense is cut up."""
        whole = self._scan(file, start, stop)
        if whole.counts is None or self._block_bytes <= self._safe_bytes:
            return [whole]
        if whole.counts.marks + (stop - start) // _BYTES_LIKE_A_MARK <= self._safe_bytes:
            return [whole]
        parts = self._stretches(file, start, stop, self._safe_bytes)
        return [self._scan(file, *part) for part in parts]

    def _scan(self, file: TextFile, start: int, stop: int) -> Stretch:
        if self._is_too_long(stop - start) or not self._fits(stop - start, 0):
            return Stretch(file, start, stop, None)
        with self._job.timeline.span("read"):
            data = file.read(start, stop)
            counts = self._count(data)
            if not self._fits(data.size, counts.marks):
                return Stretch(file, start, stop, counts)
            dialect = self._dialect
            step, clues = dialect.scan(data), dialect.find_clues(data)
            needs_host = counts.other_ends > 0 or dialect.needs_host(data)
        return Stretch(file, start, stop, counts, step, clues, needs_host)

    def _first_end(self, stretch: Stretch, state: State) -> int | None:
        """It mostly comes soon, so little of the stretch is read again."""
        if self._dialect.is_between_records(state):
            return 0
        size = _WINDOW_BYTES
        while True:
            stop = min(stretch.start + size, stretch.stop)
            if (
                ends := self._dialect.record_ends(stretch.file.read(stretch.start, stop), state)
            ).size:
                return int(ends[0])
            if stop == stretch.stop or stretch.step is None:
                return None
            size *= 4

    def _count(self, data: Array) -> Counts:
        """All marks are compared in one call, since each call is a wait for the GIL."""
        marks = list(dict.fromkeys([self._dialect.newline, self._end_mark, *self._dialect.marks]))
        column, others = np.array(marks, np.uint8)[:, None], self._dialect.count_other_ends(data)
        total = Counts(marks=others, other_ends=others)
        step = max(_WINDOW_BYTES, min(self._block_bytes, _COUNTED_AT_ONCE))
        # The flags are reused, since new pages are slow.
        flags = np.empty((len(marks), min(step, data.size)), bool)
        for span in spans(data.size, step):
            found = np.equal(data[span], column, out=flags[:, : span.stop - span.start])
            lines = int(np.count_nonzero(found[0]))
            ends = int(np.count_nonzero(found[1])) if self._is_array else lines
            total = total.plus(Counts(lines, lines + int(np.count_nonzero(found[1:])), ends))
        return total

    def _lacks_last_end(self, file: TextFile) -> bool:
        return self._is_array or file.read(file.stop - 1, file.stop)[0] != self._end_mark

    def _block(
        self, file: TextFile, start: int, stop: int, line: int, counts: Counts, needs_host: bool
    ) -> Block:
        if self._is_too_long(stop - start) or not self._fits(stop - start, counts.marks):
            raise self._refusal(file, start, stop, line, counts)
        rows = counts.ends + counts.other_ends
        first_id, self._next_id = self._next_id, self._next_id + rows
        return Block(file, start, stop, line, first_id, rows, counts.marks, needs_host)

    def _is_too_long(self, size: int) -> bool:
        """Whether it must hold a record of more than the most that any limit allows."""
        return size > source.MAX_RECORD_BYTES + 2 * self._block_bytes + _WINDOW_BYTES

    def _fits(self, size: int, marks: int) -> bool:
        return _parsing_bytes(size, marks) <= self._job.store.host.limit

    def _refusal(
        self, file: TextFile, start: int, stop: int, line: int, counts: Counts | None
    ) -> Exception:
        """The long record is the one after the last that ends in the block's first stretch."""
        head = file.read(start, min(stop, start + self._block_bytes))
        state = State(depth=int(start > file.start))
        last_end = int(self._dialect.record_ends(head, state).max(initial=0))
        before = head[: after_spaces(head, last_end, head.size)]
        line += self._count(before).lines
        if self._is_too_long(stop - start):
            return Excerpt(head[:0], file.source.name, file.line_end, line).too_long(0)
        size = _parsing_bytes(stop - start, counts.marks if counts else 0)
        return self._job.store.refusal(_what(file, line), size)
