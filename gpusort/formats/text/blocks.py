"""Text files cut into blocks of whole records, by following their stretches' steps from the top."""

from collections.abc import Sequence
from typing import NamedTuple

from gpusort.formats.text.files import TextFile
from gpusort.formats.text.stretches import WINDOW_BYTES, Counts, Scanner, Stretch, parsing_bytes
from gpusort.text.dialect import State
from gpusort.text.json import JsonArray
from gpusort.text.json_array import after_spaces
from gpusort.text.source import Excerpt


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
        return parsing_bytes(self.size, self.marks)

    @property
    def what(self) -> str:
        return _what(self.file, self.first_line)


def _what(file: TextFile, line: int) -> str:
    return f"{file.source.name!r}, line {line}: a record"


class Cutter:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner, self._dialect = scanner, scanner.dialect
        self._is_array = isinstance(self._dialect, JsonArray)
        self._next_id = scanner.job.portion.first_id if scanner.job.portion else 0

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
                head = self._scanner.count(file.read(stretch.start, stop)) if end else Counts()
                counts = counts.plus(head)
                needs_host |= end > 0 and stretch.needs_host
                if start < stop:
                    blocks.append(self._block(file, start, stop, line, counts, needs_host))
                start, line = stop, line + counts.lines
                counts, needs_host = Counts().plus(head, -1), False
            if own is None or stretch.step is None:
                raise self._refusal(file, start, stretch.stop, line, own)
            state, counts = stretch.step(state), counts.plus(own)
            needs_host |= stretch.needs_host
            if stretch.stop == file.stop and (start < file.stop or self._is_array):
                last = counts._replace(
                    ends=counts.ends + int(self._is_array or file.lacks_last_end)
                )
                blocks.append(self._block(file, start, file.stop, line, last, needs_host))
        return blocks

    def _first_end(self, stretch: Stretch, state: State) -> int | None:
        """It mostly comes soon, so little of the stretch is read again."""
        if self._dialect.is_between_records(state):
            return 0
        size = WINDOW_BYTES
        while True:
            stop = min(stretch.start + size, stretch.stop)
            ends = self._dialect.record_ends(stretch.file.read(stretch.start, stop), state)
            if ends.size:
                return int(ends[0])
            if stop == stretch.stop or stretch.step is None:
                return None
            size *= 4

    def _block(
        self, file: TextFile, start: int, stop: int, line: int, counts: Counts, needs_host: bool
    ) -> Block:
        if not self._scanner.fits(stop - start, counts.marks):
            raise self._refusal(file, start, stop, line, counts)
        rows = counts.ends + counts.other_ends
        first_id, self._next_id = self._next_id, self._next_id + rows
        return Block(file, start, stop, line, first_id, rows, counts.marks, needs_host)

    def _refusal(
        self, file: TextFile, start: int, stop: int, line: int, counts: Counts | None
    ) -> Exception:
        """The long record is the one after the last that ends in the block's first stretch."""
        head = file.read(start, min(stop, start + self._scanner.block_bytes))
        state = State(depth=int(start > file.start))
        last_end = int(self._dialect.record_ends(head, state).max(initial=0))
        before = head[: after_spaces(head, last_end, head.size)]
        line += self._scanner.count(before).lines
        if self._scanner.is_too_long(stop - start):
            return Excerpt(head[:0], file.source.name, file.line_end, line).too_long(0)
        size = parsing_bytes(stop - start, counts.marks if counts else 0)
        return self._scanner.job.store.refusal(_what(file, line), size)
