"""What the tops of a job's text files say: their dialect, and where their records begin."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from gpusort.formats.base import Job
from gpusort.formats.input import Input
from gpusort.formats.text.files import TextFile, as_plain_files
from gpusort.limits import LEAST_HOST_BYTES
from gpusort.spec import FormatName, SortSpec
from gpusort.text import source
from gpusort.text.csv import Csv
from gpusort.text.dialect import Dialect
from gpusort.text.json import JsonArray
from gpusort.text.json_choice import lines_or_array
from gpusort.text.lines import Lines
from gpusort.text.source import CR, Content, ShortTopError, Text

_TOP_COPIES = 6  # of a file's top, while it is parsed
_PEEKED_BYTES = 8  # of a file's first record


def open_texts(
    format_name: FormatName, inputs: Sequence[Input], job: Job
) -> tuple[Dialect, list[TextFile]]:
    files = as_plain_files(inputs, job)
    tops = Tops(format_name, files, job, is_only_input=len(inputs) == 1)
    later = [tops.body(number, *own) for number, own in enumerate(files, len(tops.first_bodies))]
    return tops.dialect, tops.first_bodies + later


class Tops:
    """The first files, up to one that has records, set the dialect. Each later one is read after
    those, as it would be in the whole text."""

    def __init__(
        self,
        format_name: FormatName,
        files: Iterator[tuple[TextFile, bytes]],
        job: Job,
        *,
        is_only_input: bool,
    ) -> None:
        """It takes only the first of the `files`."""
        self._format_name, self._job = format_name, job
        self._leading, first_files = list[Content](), list[TextFile]()
        for file, _ in files:
            job.meter.report("read", 0)
            top, text, dialect = _read_top(
                format_name, self._leading, file, job, is_only_input=is_only_input
            )
            self._leading.append(top)
            first_files.append(file)
            last = text.files[-1]
            records = text.data[dialect.bodies[-1] : last.stop - last.added].tobytes()
            is_ended = text.newline in records or isinstance(dialect, JsonArray)
            if is_ended and records.strip():
                break
        self._text, self.dialect = text, dialect
        self.first_bodies = [_body(own, text, dialect, n) for n, own in enumerate(first_files)]
        self._usual_top = file.read(file.start, self.first_bodies[-1].start).tobytes()

    def body(self, number: int, file: TextFile, head: bytes) -> TextFile:
        """The records of the input of this number, which begins with the `head`."""
        self._job.meter.report("read", 0)
        if number < len(self._leading):
            return _body(file, self._text, self.dialect, number)
        # Judging a top takes milliseconds, and thousands of files mostly have the same.
        size, model = len(self._usual_top), self.first_bodies[-1]
        if len(head) < size + _PEEKED_BYTES:
            head = file.read(file.start, file.start + size + _PEEKED_BYTES).tobytes()
        peeked = head[size : size + _PEEKED_BYTES]
        if head.startswith(self._usual_top) and self.dialect.follows_same_top(peeked):
            start = file.start + size
            return file._replace(start=start, line_end=model.line_end, first_line=model.first_line)
        _, text, own = _read_top(
            self._format_name, self._leading, file, self._job, is_only_input=False
        )
        return _body(file, text, own, len(self._leading))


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
