"""Text inputs in memory, end to end, and where a byte of them came from."""

import codecs
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpusort.errors import InputError
from gpusort.formats import dataset
from gpusort.formats.dataset import Input, joined, read_bytes
from gpusort.formats.text.encoding import as_utf8, exact_codec
from gpusort.keys import Array
from gpusort.parallel import spans

LF, CR = b"\n\r"
MAX_RECORD_BYTES = 2**28

HEAD_BYTES = 2**16
LINE_END_BYTES = 2**20  # at the top of a file, which tell how its lines end


class Content(NamedTuple):
    name: str
    data: Array  # as UTF-8 if it has a codec, and with two bytes to spare, for a line end
    codec: str | None

    @classmethod
    def of(cls, name: str, chunks: Iterable[bytes], codec: str | None) -> "Content":
        return cls(name, np.frombuffer(bytearray().join([*chunks, bytes(2)]), np.uint8), codec)

    @classmethod
    def read(cls, source: Input, encoding: str | None) -> "Content":
        data = read_bytes(source, spare=2)
        codec = exact_codec(encoding, data[:-2][:HEAD_BYTES].tobytes(), source.name)
        if not (codec and encoding):
            return cls(source.name, data, None)
        utf8 = as_utf8([data[:-2].tobytes()], codec, encoding, source.name)
        return cls.of(source.name, utf8, codec)


class File(NamedTuple):
    name: str
    start: int
    stop: int
    added: int  # the bytes of a last line end that the input did not have
    line_end: bytes
    first_line: int = 1


class Text:
    """The inputs' bytes, as UTF-8 if they had an `encoding`. Every line has its end."""

    def __init__(self, contents: Sequence[Content], *, allows_bare_cr: bool = False) -> None:
        self.codec = contents[0].codec  # in which the result is written
        line_ends = [_line_end(own.data[:-2], allows_bare_cr) for own in contents]
        usual_end = next(filter(None, line_ends), b"\n")
        self.newline = usual_end[-1]
        self.files: list[File] = []
        parts, position = [], 0
        for (name, data, _), own_end in zip(contents, line_ends, strict=True):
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
            self.files.append(File(name, position + mark, position + size, added, line_end))
            parts.append(data[:size])
            position += size
        self.data = joined(parts)

    def place(self, position: int) -> str:
        """For a message: the file and the line of a byte."""
        file = next(file for file in self.files if position < file.stop)
        before = self.data[file.start : position]
        lines = sum(np.count_nonzero(before[span] == self.newline) for span in spans(before.size))
        return f"{file.name!r}, line {file.first_line + lines}"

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
        for batch in self.batches(file, file.start) if count else ():
            ends = np.flatnonzero(self.data[batch] == self.newline)[:count]
            position, count = batch.start + int(ends[-1]) + 1, count - ends.size
            if not count:
                break
        return position

    def batches(self, file: File, start: int) -> list[slice]:
        """The rest of a file, in whole lines."""
        batches = []
        while start < file.stop:
            stop = self.after_line(min(start + dataset.PIECE_BYTES, file.stop) - 1, file)
            batches.append(slice(start, stop))
            start = stop
        return batches

    def body_batches(self, bodies: Sequence[int]) -> list[slice]:
        """The batches of all files, given where each one's records begin."""
        files = zip(self.files, bodies, strict=True)
        return [batch for file, body in files for batch in self.batches(file, body)]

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

    def __init__(self, data: bytes, file: File, first_line: int) -> None:
        added = b"" if data.endswith(file.line_end[-1:]) else file.line_end
        self.data, self.newline = np.frombuffer(data + added, np.uint8), file.line_end[-1]
        self.files = [File(file.name, 0, self.data.size, len(added), file.line_end, first_line)]


def _line_end(data: Array, allows_bare_cr: bool) -> bytes | None:
    head = data[:LINE_END_BYTES].tobytes()
    line, newline, _ = head.partition(b"\n")
    # Where lines end in CR, a cell may still hold a few LF.
    is_mostly_cr = head.count(b"\r") - head.count(b"\r\n") > head.count(b"\n")
    if allows_bare_cr and is_mostly_cr and b"\r" in (line.rstrip(b"\r") if newline else line):
        return b"\r"
    return (b"\r\n" if line.endswith(b"\r") else b"\n") if newline else None
