"""A job's text files as plain UTF-8 that can be read anywhere."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from gpusort import formats
from gpusort.formats.base import Job
from gpusort.formats.compression import Blocks
from gpusort.formats.input import Input
from gpusort.formats.unpacking import LEAST_PARALLEL_BYTES, Conversion, unpack, unpacked_if_small
from gpusort.keys import Array
from gpusort.memory.spill import SpillFile
from gpusort.parallel import Task, within
from gpusort.spec import SortSpec
from gpusort.text import source
from gpusort.text.encoding import as_utf8, exact_codec

_MOST_HELD = 2**26  # of a small compressed file, which waits unpacked for its turn
_TOP_BLOCKS = 4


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


class _Opened(NamedTuple):
    source: Input
    compression: str | None
    head: bytes  # unpacked
    last_byte: bytes  # as it is stored
    blocks: list[bytes] | None = None  # all of them, unpacked


def end_to_end(files: Iterable[TextFile]) -> list[TextFile]:
    placed, size = [], 0
    for file in files:
        placed.append(file._replace(bytes_before=size))
        size += file.size
    return placed


def as_plain_files(
    inputs: Sequence[Input], job: Job, *, only_tops: bool = False
) -> Iterator[tuple[TextFile, bytes]]:
    """Each with some of its first bytes. What is compressed or in another encoding is unpacked
    once, all into one file. With `only_tops`, that may break off after some megabytes."""
    encoding = job.spec.encoding
    unpacked: SpillFile | None = None
    for file, compression, head, last_byte, held in _opened(inputs, job):
        formats.check_is_text(head, file.name)
        codec = exact_codec(encoding, head, file.name)
        if not (compression or codec):
            yield TextFile(file, 0, file.size, None, last_byte), head
            continue
        convert: Conversion = iter
        if codec and encoding:
            convert = partial(as_utf8, codec=codec, encoding=encoding, name=file.name)
        unpacked = unpacked or job.store.unpack([])
        start = unpacked.size
        if held is not None:
            job.store.unpack(convert(held), unpacked)
        elif only_tops:
            blocks = convert(Blocks(file, compression, source.LINE_END_BYTES))
            job.store.unpack(islice(blocks, _TOP_BLOCKS), unpacked)
        else:
            unpack(file, compression, job, unpacked, convert)
        plain = Input(unpacked.path, file.name)
        head, last_byte = _ends_of(plain, start, unpacked.size)
        yield TextFile(plain, start, unpacked.size, codec, last_byte), head


def needs_unpacking(file: Input, spec: SortSpec) -> bool:
    return bool(spec.encoding or formats.compression_of(spec, formats.read_head(file), file.name))


def _opened(inputs: Sequence[Input], job: Job) -> Iterator[_Opened]:
    """Many small compressed files are unpacked side by side, ahead of their turn."""
    room, threads = job.store.host.for_tasks, min(job.store.host_threads, len(inputs))
    most_held = min(_MOST_HELD, room // (2 * threads))

    def look(file: Input) -> _Opened:
        head, last_byte = _ends_of(file, 0, file.size)
        compression = formats.compression_of(job.spec, head[: formats.HEAD_BYTES], file.name)
        if compression:
            head = next(iter(Blocks(file, compression, source.HEAD_BYTES)), b"")
        return _Opened(file, compression, head, last_byte)

    def with_blocks(own: _Opened) -> _Opened:
        assert own.compression is not None
        return own._replace(blocks=unpacked_if_small(own.source, own.compression, most_held))

    def is_small_and_packed(own: _Opened) -> bool:
        return bool(own.compression) and own.source.size < min(LEAST_PARALLEL_BYTES, most_held)

    looks = (Task(0, partial(look, file)) for file in inputs)
    opened = within(0, looks, min(len(inputs), inputs[0].reads_at_once))
    for are_small, group in groupby(opened, is_small_and_packed):
        if are_small and threads > 1:
            tasks = (Task(most_held, partial(with_blocks, own)) for own in group)
            yield from within(room // 2, tasks, threads)
        else:
            yield from group


def _ends_of(file: Input, start: int, stop: int) -> tuple[bytes, bytes]:
    """The first bytes and the last one, at the cost of opening the file once."""
    with file.kept_open() as own:
        head = own.read(start, min(start + source.HEAD_BYTES, stop))
        return head, own.read(stop - 1, stop) if head else b""
