"""Some text in memory, and the file and line that each of its bytes came from."""

import codecs
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.parallel import spans

LF, CR = b"\n\r"
MAX_RECORD_BYTES = 2**28

HEAD_BYTES = 2**16
LINE_END_BYTES = 2**20  # at the top of a file, which tell how its lines end


class ShortTopError(Exception):
    """More of a file must be read to tell where its records begin."""


class Content(NamedTuple):
    name: str
    data: Array  # with two bytes to spare, for a line end
    is_whole: bool

    @classmethod
    def of(cls, name: str, data: Array, *, is_whole: bool = True) -> "Content":
        return cls(name, np.pad(data, (0, 2)), is_whole)


class File(NamedTuple):
    name: str
    start: int
    stop: int
    added: int  # the bytes of a last line end that the input did not have
    line_end: bytes
    first_line: int = 1
    is_whole: bool = True

    def check_reaches(self, position: int) -> None:
        """That the top which was read goes on beyond this place, unless the file ends there."""
        if not self.is_whole and position >= self.stop - self.added:
            raise ShortTopError


class Text:
    """The tops of some inputs, as UTF-8 if they had an `encoding`. Every line has its end."""

    def __init__(
        self,
        contents: Sequence[Content],
        *,
        allows_bare_cr: bool = False,
        check_room: Callable[[int], None] = lambda size: None,
    ) -> None:
        """`check_room` is told the memory that a scan will take, and raises if that is too much."""
        self.check_room = check_room
        line_ends = [_line_end(own.data[:-2], allows_bare_cr) for own in contents]
        usual_end = next(filter(None, line_ends), b"\n")
        self.newline = usual_end[-1]
        self.files: list[File] = []
        parts, position = [], 0
        for (name, data, is_whole), own_end in zip(contents, line_ends, strict=True):
            size, line_end = data.size - 2, own_end or usual_end
            if line_end[-1] != self.newline:
                raise InputError(
                    f"{name!r} ends its lines with {line_end.decode()!r}, but an earlier "
                    f"input with {usual_end.decode()!r}. Give all inputs the same line ends."
                )
            mark = len(codecs.BOM_UTF8) * (data[: min(3, size)].tobytes() == codecs.BOM_UTF8)
            added = len(line_end) if size > mark and data[size - 1] != self.newline else 0
            data[size : size + added] = list(line_end[:added])
            size += added
            start, stop = position + mark, position + size
            self.files.append(File(name, start, stop, added, line_end, is_whole=is_whole))
            parts.append(data[:size])
            position += size
        self.data = np.concatenate(parts)

    def place(self, position: int) -> str:
        """For a message: the file and the line of a byte."""
        return f"{self._file_at(position).name!r}, line {self.line_number(position)}"

    def line_number(self, position: int) -> int:
        file = self._file_at(position)
        before = self.data[file.start : position]
        lines = sum(np.count_nonzero(before[span] == self.newline) for span in spans(before.size))
        return file.first_line + int(lines)

    def _file_at(self, position: int) -> File:
        return next(file for file in self.files if position < file.stop)

    def after_line(self, position: int, file: File) -> int:
        """Where the line ends that holds this byte."""
        for span in spans(min(file.stop - position, MAX_RECORD_BYTES), HEAD_BYTES):
            ends = self.data[position + span.start : position + span.stop] == self.newline
            if ends.any():
                return int(position + span.start + ends.argmax() + 1)
        if position < file.stop:
            raise self.too_long(position)
        return file.stop

    def after_lines(self, file: File, count: int) -> int:
        position = file.start
        for start in range(file.start, file.stop, HEAD_BYTES):
            if not count:
                break
            part = self.data[start : min(start + HEAD_BYTES, file.stop)]
            if (ends := np.flatnonzero(part == self.newline)[:count]).size:
                position, count = start + int(ends[-1]) + 1, count - ends.size
        file.check_reaches(position)
        return position

    def top(self, bodies: Sequence[int]) -> bytes:
        """What stays above the records, given where each file's begin: the first top there is."""
        tops = (self.data[file.start : body] for file, body in zip(self.files, bodies, strict=True))
        mark = self.data[: self.files[0].start]
        return mark.tobytes() + next((top.tobytes() for top in tops if top.size), b"")

    def too_long(self, position: int) -> InputError:
        return InputError(
            f"{self.place(position)}: a record is longer than {MAX_RECORD_BYTES >> 20} MiB. "
            "Check the format, the line ends and the quotes."
        )


class Excerpt(Text):
    """Some whole records of one file."""

    def __init__(self, data: Array, name: str, line_end: bytes, first_line: int) -> None:
        self.data, self.newline, added = data, line_end[-1], 0
        if not data.size or data[-1] != self.newline:
            self.data, added = np.append(data, np.frombuffer(line_end, np.uint8)), len(line_end)
        self.files = [File(name, 0, self.data.size, added, line_end, first_line)]


def _line_end(data: Array, allows_bare_cr: bool) -> bytes | None:
    head = data[:LINE_END_BYTES].tobytes()
    line, newline, _ = head.partition(b"\n")
    # Where lines end in CR, a cell may still hold a few LF.
    is_mostly_cr = head.count(b"\r") - head.count(b"\r\n") > head.count(b"\n")
    # `paste` leaves a CR before the delimiter, wherever it joins the lines of Windows files.
    has_row_end = re.search(rb"\r[^\r\t,;|]", line) if newline else b"\r" in line
    if allows_bare_cr and is_mostly_cr and has_row_end:
        return b"\r"
    return (b"\r\n" if line.endswith(b"\r") else b"\n") if newline else None
