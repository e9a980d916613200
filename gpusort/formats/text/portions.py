"""A portion of a shared job's text. A plain file is cut between two records. One that must be
unpacked belongs to the portion in which it begins.

Only the bytes before a place can tell for sure whether a record ends there, so a cut is a guess
from those near it. The tasks on both sides make the same guess. If it is wrong, the earlier one's
text ends within a quote or a bracket, which no parser takes, and the job goes to one worker.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusort.formats.base import Job
from gpusort.formats.input import Input
from gpusort.formats.portion import Coverage, NotShareableError
from gpusort.formats.ranged_input import RangedInput
from gpusort.formats.text.files import TextFile, as_plain_files, needs_unpacking
from gpusort.formats.text.stretches import next_break
from gpusort.formats.text.tops import Tops
from gpusort.spec import FormatName
from gpusort.text.dialect import Dialect, State
from gpusort.text.json import JsonArray
from gpusort.text.json_array import find_marks

_TOP_BYTES = 2**18
_WINDOW_BYTES = 2**20
_CLOSING_QUOTE = re.compile(rb'[^\s,:\[{\\"]"')  # in JSON, since no string can begin after that


class TextPortion(NamedTuple):
    dialect: Dialect
    whole_files: list[TextFile]  # in which it lies
    files: list[TextFile]  # each like a file of its own
    codec: str | None  # of the first input
    coverage: Coverage


def open_portion(format_name: FormatName, inputs: Sequence[Input], job: Job) -> TextPortion:
    assert job.portion is not None
    only_tops = as_plain_files(inputs, job, only_tops=True)
    tops = Tops(format_name, only_tops, job, is_only_input=len(inputs) == 1)
    dialect, codec, sizes = tops.dialect, tops.first_bodies[0].codec, [own.size for own in inputs]
    if job.portion.is_top:
        files = [
            _between(dialect, own, own.start, _border(dialect, own, own.start + _TOP_BYTES))
            for own in tops.first_bodies
        ]
        return TextPortion(dialect, files, files, codec, Coverage(0, sum(sizes)))

    shares = {
        number: share
        for number, share in job.portion.within(sizes).items()
        if share.start == 0 or not needs_unpacking(inputs[number], job.spec)
    }
    whole_files, files, covered = [], [], 0
    opened = as_plain_files([inputs[number] for number in shares], job) if shares else ()
    for (number, share), (file, head) in zip(shares.items(), opened, strict=True):
        whole_files.append(body := tops.body(number, file, head))
        if len(share) == sizes[number] or body.source is not inputs[number]:
            files.append(body)
            covered += sizes[number]
            continue
        start, stop = (_border(dialect, body, aim) for aim in (share.start, share.stop))
        if start > stop:
            raise _no_border()
        if start < stop:
            files.append(_between(dialect, _held(body, start, stop, job), start, stop))
        # What lies round a file's records counts to the portion that has its first byte.
        covered += stop - start + (sizes[number] - body.size if share.start == 0 else 0)
    return TextPortion(dialect, whole_files, files, codec, Coverage(covered, sum(sizes)))


def _held(file: TextFile, start: int, stop: int, job: Job) -> TextFile:
    """Text is read more than once, so what lies in S3 stays in memory if there is room."""
    if not (isinstance(file.source, RangedInput) and job.store.hold_input(stop - start)):
        return file
    with job.timeline.span("fetch", stop - start):
        return file._replace(source=file.source.holding(start, stop))


def _between(dialect: Dialect, file: TextFile, start: int, stop: int) -> TextFile:
    if (start, stop) == (file.start, file.stop):
        return file
    if not isinstance(dialect, JsonArray):
        last_byte = file.last_byte if stop == file.stop else file.line_end[-1:]
        return file._replace(start=start, stop=stop, last_byte=last_byte)
    parts: list[range | bytes] = [range(start, stop)]
    if stop < file.stop:  # a bracket takes the comma's place
        parts = [range(start, stop - 1), b"]"]
    array = RangedInput.of_parts(file.source, [b"[", *parts] if start > file.start else parts)
    return file._replace(source=array, start=0, stop=array.size)


def _border(dialect: Dialect, file: TextFile, aim: int) -> int:
    """Where a record seems to begin, soon after this place; or else the file's end."""
    if not file.start < aim < file.stop:
        return min(max(aim, file.start), file.stop)
    if isinstance(dialect, JsonArray):
        found = _after_outermost_comma(file, aim)
    else:
        aim = next_break(dialect, file, aim - 1)
        found = aim if aim == file.stop else _after_open_record(dialect, file, aim)
    if found is None and aim + _WINDOW_BYTES < file.stop:
        raise _no_border()
    return found or file.stop


def _after_open_record(dialect: Dialect, file: TextFile, position: int) -> int | None:
    """A quoted cell is taken to be shorter than the window. Mostly its quotes leave no doubt."""
    start = file.start
    if position - _WINDOW_BYTES > start:
        start = next_break(dialect, file, position - _WINDOW_BYTES)
    state = dialect.scan(file.read(start, position))(State()) if start < position else State()
    if dialect.is_between_records(state):
        return position
    ends = dialect.record_ends(file.read(position, position + _WINDOW_BYTES), state)
    return position + int(ends[0]) if ends.size else None


def _after_outermost_comma(file: TextFile, position: int) -> int | None:
    """One with another on each side, so that a stray comma is still seen as one."""
    data = file.read(position, position + _WINDOW_BYTES)
    closing = _CLOSING_QUOTE.search(data.tobytes())
    outside = closing.end() if closing else 0
    places, steps = find_marks(data[outside:], False)
    commas, depths = places[steps == 0], np.cumsum(steps)[steps == 0]
    outermost = commas[depths == depths.min()] if commas.size else commas
    return position + outside + int(outermost[1]) + 1 if outermost.size > 2 else None


def _no_border() -> NotShareableError:
    return NotShareableError("its records are too long to tell where one ends, far from the top")
