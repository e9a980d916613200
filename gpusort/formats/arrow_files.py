"""Arrow's IPC files and streams as inputs.

A record batch may be a whole file, so a large file is mapped, and copied from in slices. But a
mapped file that is truncated kills the process. So only files of our own are mapped: a large one
that others may write is copied first, as a compressed one is unpacked.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpusort.formats.arrow_inputs import ArrowInput
from gpusort.formats.arrow_messages import (
    codec_of,
    is_file,
    record_batches,
    schema_of,
    unpacked_sizes,
)
from gpusort.formats.base import Job
from gpusort.formats.compression import check_unpacked_size
from gpusort.formats.input import Input
from gpusort.formats.sink import Sink
from gpusort.formats.table_errors import reading
from gpusort.memory.heap import forget_pages
from gpusort.memory.spill import SpillFile, ensure_disk
from gpusort.parallel import in_parallel, spans

_READ_AT_ONCE, _COPIED_AT_ONCE = 2**24, 2**20
_ALIGNMENT = 64  # of Arrow's buffers


class _Bytes(NamedTuple):
    data: pa.Buffer
    mapping: pa.Buffer | None = None  # that they lie in


class ArrowFile(ArrowInput):
    def __init__(self, source: Input, stored: _Bytes) -> None:
        self.source, self._bytes = source, stored
        with reading(source, "an Arrow"):
            self.schema = schema_of(stored.data)
            self.is_file, self.codec = is_file(stored.data), codec_of(stored.data)

    @property
    def size(self) -> int:
        return int(self._bytes.data.size)

    def batches(self) -> Iterator[pa.RecordBatch]:
        with reading(self.source, "an Arrow"):
            for batch in record_batches(self._bytes.data):
                batch.validate()
                yield batch
                del batch

    def forget(self) -> None:
        """The mapped pages that were read count as resident memory until then."""
        if (mapping := self._bytes.mapping) is not None:
            forget_pages(mapping.address, mapping.size)

    def is_compressed(self, job: Job) -> bool:
        """Anywhere. Refuses a file whose batches or whose whole would unpack to too much."""
        total = dictionaries = 0
        with reading(self.source, "an Arrow"):
            for size, is_dictionary in unpacked_sizes(self._bytes.data):
                self.forget()
                total += size
                check_unpacked_size(self.source, total)
                if (held := dictionaries + size) > job.store.host.capacity // 2:
                    what = f"{self.source.name!r} has a compressed record batch that"
                    raise job.store.refusal(what, 2 * held)
                dictionaries += size if is_dictionary else 0
        self.forget()
        return total > 0 or self.codec is not None

    def unpack(self, job: Job, append: Callable[[Any], None]) -> None:
        with pa.ipc.new_stream(Sink(append), self.schema) as writer:
            for batch in self.batches():
                job.meter.report("read", 0)
                with reading(self.source, "an Arrow"):
                    batch.validate(full=True)
                writer.write_batch(batch)
                del batch
                self.forget()

    def move_to(self, unpacked: _Bytes) -> None:
        self._bytes = unpacked


class _Copies:
    """Many files in one of the job's own, which is mapped once they are all there."""

    def __init__(self, job: Job) -> None:
        self._store = job.store
        self._file: SpillFile | None = None

    def add(self, write: Callable[[Callable[[Any], None]], None]) -> slice:
        """`write` is given a function that appends some bytes."""
        file = self._file = self._file or self._store.unpack([])

        def append(data: Any) -> None:
            self._store.unpack([data], file)

        append(bytes(-file.size % _ALIGNMENT))
        start = file.size
        write(append)
        return slice(start, file.size)

    def at(self, span: slice) -> _Bytes:
        return _Bytes(self._mapping[span], self._mapping)

    @cached_property
    def _mapping(self) -> pa.Buffer:
        """From now on it alone keeps the file, whose room is free once no input lies in it."""
        assert self._file is not None
        mapping = _mapped(Input(self._file.path, ""))
        self._file.close()
        return mapping


def open_arrow_files(inputs: Sequence[Input], job: Job) -> list[ArrowFile]:
    """A compressed batch cannot be sliced, so such a file is unpacked once."""
    files = list(map(ArrowFile, inputs, _bytes_of(inputs, job)))
    unpacked, compressed = _Copies(job), [file for file in files if file.is_compressed(job)]
    places = [unpacked.add(partial(file.unpack, job)) for file in compressed]
    for file, place in zip(compressed, places, strict=True):
        file.move_to(unpacked.at(place))
    return files


def _bytes_of(inputs: Sequence[Input], job: Job) -> list[_Bytes]:
    copies, found = _Copies(job), list[_Bytes | slice]()
    for source in inputs:
        if job.store.hold_input(source.size):
            found.append(_Bytes(_read_whole(source)))
        elif source.is_local and source.version is None:
            found.append(_Bytes(mapping := _mapped(source), mapping))
        else:
            ensure_disk(job.group.limits.spill_dir, source.size, f"A copy of {source.name!r}")
            with job.timeline.span("read"):
                found.append(copies.add(partial(_copy, source, job)))
    return [copies.at(own) if isinstance(own, slice) else own for own in found]


def _copy(source: Input, job: Job, append: Callable[[Any], None]) -> None:
    size = _COPIED_AT_ONCE * min(source.reads_at_once, job.store.host_threads)
    block = np.empty(size, np.uint8)
    for span in spans(source.size, block.size):
        job.meter.report("read", 0)  # which is also how a job is stopped
        source.read_into(span.start, part := block[: span.stop - span.start])
        append(part)


def _mapped(source: Input) -> pa.Buffer:
    """The buffer keeps the mapping, and no descriptor stays open."""
    with source.pinned() as path, pa.memory_map(bytes(path)) as file:
        return file.read_buffer()


def _read_whole(source: Input) -> pa.Buffer:
    data = np.empty(source.size, np.uint8)
    in_parallel(
        lambda span: source.read_into(span.start, data[span]), spans(data.size, _READ_AT_ONCE)
    )
    return pa.py_buffer(data)
