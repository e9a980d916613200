"""A job's text files as plain UTF-8 that can be read anywhere, and what their tops say."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import starmap
from typing import NamedTuple

import numpy as np

from gpusort import formats
from gpusort.formats.base import Job, decompressed
from gpusort.formats.compression import Blocks
from gpusort.formats.input import Input
from gpusort.keys import Array
from gpusort.limits import LEAST_HOST_BYTES
from gpusort.memory.spill import SpillFile
from gpusort.spec import FormatName, SortSpec
from gpusort.text import source
from gpusort.text.csv import Csv
from gpusort.text.dialect import Dialect
from gpusort.text.encoding import as_utf8, exact_codec
from gpusort.text.json import JsonArray
from gpusort.text.json_choice import lines_or_array
from gpusort.text.lines import Lines
from gpusort.text.source import CR, Content, ShortTopError, Text

_TOP_COPIES = 6  # of a file's top, while it is parsed
_PEEKED_BYTES = 8  # of a file's first record


class TextFile(NamedTuple):
    """A stretch of an input, or of the job's file of what it has unpacked."""

    source: Input
    start: int  # of its first byte or, once its top is read, of its records
    stop: int
    codec: str | None
    last_byte: bytes
    line_end: bytes = b"\n"
    first_line: int = 1
    bytes_before: int = 0  # of the records of the job's earlier files

    @property
    def size(self) -> int:
        return max(0, self.stop - self.start)

    @property
    def lacks_last_end(self) -> bool:
        return not self.line_end.endswith(self.last_byte)

    def read(self, start: int, stop: int) -> Array:
        data = np.empty(max(0, min(stop, self.stop) - start), np.uint8)
        self.source.read_into(start, data)
        return data


def open_texts(
    format_name: FormatName, inputs: Sequence[Input], job: Job
) -> tuple[Dialect, list[TextFile]]:
    """The first files, up to one that has records, set the dialect. Each later one is read after
    those, as it would be in the whole text."""
    files, leading, first_files = _as_plain_files(inputs, job), list[Content](), list[TextFile]()
    for file, _ in files:
        job.meter.report("read", 0)
        top, text, dialect = _read_top(
            format_name, leading, file, job, is_only_input=len(inputs) == 1
        )
        leading.append(top)
        first_files.append(file)
        last = text.files[-1]
        records = text.data[dialect.bodies[-1] : last.stop - last.added].tobytes()
        if text.newline in records and not records.isspace():
            break
    bodies = [_body(own, text, dialect, index) for index, own in enumerate(first_files)]
    model, models_top = bodies[-1], file.read(file.start, bodies[-1].start).tobytes()

    def later_body(file: TextFile, head: bytes) -> TextFile:
        """Judging a top takes milliseconds, and thousands of files mostly have the same."""
        job.meter.report("read", 0)
        size = len(models_top)
        if len(head) < size + _PEEKED_BYTES:
            head = file.read(file.start, file.start + size + _PEEKED_BYTES).tobytes()
        if head.startswith(models_top) and dialect.follows_same_top(head[size:][:_PEEKED_BYTES]):
            start = file.start + size
            return file._replace(start=start, line_end=model.line_end, first_line=model.first_line)
        _, text, own = _read_top(format_name, leading, file, job, is_only_input=False)
        return _body(file, text, own, len(leading))

    return dialect, bodies + list(starmap(later_body, files))


def end_to_end(files: Iterable[TextFile]) -> list[TextFile]:
    placed, size = [], 0
    for file in files:
        placed.append(file._replace(bytes_before=size))
        size += file.size
    return placed


def _as_plain_files(inputs: Sequence[Input], job: Job) -> Iterator[tuple[TextFile, bytes]]:
    """Each with some of its first bytes. What is compressed or in another encoding is unpacked
    once, all into one file."""
    encoding = job.spec.encoding
    unpacked: SpillFile | None = None
    for file in inputs:
        name, (head, last_byte) = file.name, _ends_of(file, 0, file.size)
        if compression := formats.compression_of(job.spec, head[: formats.HEAD_BYTES], name):
            head = next(iter(Blocks(file, compression, source.HEAD_BYTES)), b"")
        formats.check_is_text(head, name)
        codec = exact_codec(encoding, head, name)
        if not (compression or codec):
            yield TextFile(file, 0, file.size, None, last_byte), head
            continue
        blocks = decompressed(file, compression, job)
        if codec and encoding:
            blocks = as_utf8(blocks, codec, encoding, name)
        start = 0 if unpacked is None else unpacked.size
        unpacked = job.store.unpack(blocks, unpacked)
        plain = Input(unpacked.path, name)
        head, last_byte = _ends_of(plain, start, unpacked.size)
        yield TextFile(plain, start, unpacked.size, codec, last_byte), head


def _ends_of(file: Input, start: int, stop: int) -> tuple[bytes, bytes]:
    """The first bytes and the last one, at the cost of opening the file once."""
    with file.open() as own:
        head = os.pread(own.fileno(), min(source.HEAD_BYTES, stop - start), start)
        return head, os.pread(own.fileno(), 1, stop - 1) if head else b""


def _read_top(
    format_name: FormatName,
    leading: Sequence[Content],
    file: TextFile,
    job: Job,
    *,
    is_only_input: bool,
) -> tuple[Content, Text, Dialect]:
    size, allows_bare_cr = source.LINE_END_BYTES, format_name in ("csv", "tsv")

    def check_room(scan_bytes: int) -> None:
        needed = _TOP_COPIES * size + scan_bytes
        if needed > max(job.store.host.limit, LEAST_HOST_BYTES):
            raise job.store.refusal(f"The top of {file.source.name!r}", needed)

    while True:
        stop = file.start + size
        top = Content.of(file.source.name, file.read(file.start, stop), is_whole=stop >= file.stop)
        text = Text([*leading, top], allows_bare_cr=allows_bare_cr, check_room=check_room)
        with suppress(ShortTopError):
            return top, text, _dialect(format_name, text, job.spec, is_only_input=is_only_input)
        size += size // 2
        check_room(0)


def _dialect(
    format_name: FormatName, text: Text, spec: SortSpec, *, is_only_input: bool
) -> Dialect:
    if format_name in ("csv", "tsv"):
        return Csv(text, spec, is_tsv=format_name == "tsv")
    if format_name == "jsonl":
        return lines_or_array(text, spec, is_only_input=is_only_input)
    return JsonArray(text, spec) if format_name == "json" else Lines(text, spec)


def _body(file: TextFile, text: Text, dialect: Dialect, index: int) -> TextFile:
    own, body = text.files[index], dialect.bodies[index]
    begins = text.files[index - 1].stop if index else 0
    lines = int(np.count_nonzero(text.data[own.start : body] == text.newline))
    if text.newline == CR and file.last_byte == b"\n":
        stop = file.stop - 1  # an editor has added it, and the last row gets a CR instead
        last_byte = file.read(max(file.start, stop - 1), stop).tobytes()
        file = file._replace(stop=stop, last_byte=last_byte)
    start = min(file.stop, file.start + body - begins)
    return file._replace(start=start, line_end=own.line_end, first_line=1 + lines)
