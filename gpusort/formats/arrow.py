"""Arrow's record batches, as batches on the devices."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from gpusort.batches import Batch
from gpusort.batches.children import storage_type
from gpusort.devices import Buffer
from gpusort.formats import pandas_metadata, table
from gpusort.formats.arrow_inputs import ArrowInput, TableInMemory
from gpusort.formats.arrow_writer import ArrowWriter
from gpusort.formats.base import ID_BYTES, Allowance, Job, Range, Share
from gpusort.formats.conforming import conformed, conformed_lane_bytes
from gpusort.formats.convert.table_source import TableSource
from gpusort.formats.joining import joined_schema
from gpusort.formats.table import Table, TableReader
from gpusort.formats.table_errors import reading
from gpusort.formats.table_result import needed_columns, needed_names, without_values
from gpusort.parallel import Task, within

_JOINED_BYTES = 2**24  # small slices are read together, since each upload has a fixed cost


class _Place(NamedTuple):
    """Where a range begins."""

    file: ArrowInput
    batch: pa.RecordBatch
    file_start: int  # the file's first row, in the whole input
    first_row: int  # of the record batch, likewise
    start: int  # in the record batch


class ArrowReader(TableReader):
    def __init__(self, files: Sequence[ArrowInput], job: Job) -> None:
        self._files, inputs = files, [file.source for file in files]
        name = inputs[0].name
        self._add_row_labels()
        schemas = [
            file.labels.added_to(file.schema) if file.labels else file.schema
            for file in self._files
        ]
        schema = joined_schema(inputs, schemas)
        needed = needed_columns(schema, job.spec, name)
        self._wanted = needed_names(schema, needed)
        super().__init__(Table(name, schema, without_values(schema, needed), job), job)
        self._measure()
        if job.spec.output == "sorted" and job.spec.output_format in (None, "arrow"):
            source = TableSource(self, job)
            self.writer = ArrowWriter(source, is_file=files[0].is_file, codec=files[0].codec)

    def ranges(self, allowance: Allowance, most_weight: int) -> Iterator[Range]:
        room = _room_for_range(allowance)

        def halved(place: _Place, rows: int) -> Iterator[Range]:
            size, host_bytes = self._size(place.file, place.batch.slice(place.start, rows))
            half = rows // 2
            if half and (host_bytes > room or self.weight(rows, size) > most_weight):
                yield from halved(place, half)
                yield from halved(place._replace(start=place.start + half), rows - half)
            elif rows:
                place.file.forget()
                yield Range(rows, size, host_bytes, place)

        done = self._job.portion.first_id if self._job.portion else 0
        for file in self._files:
            file_start = done
            for batch in self._batches_of(file):
                with reading(file.source, "an Arrow"):
                    yield from halved(_Place(file, batch, file_start, done, 0), len(batch))
                done += len(batch)

    def batches(self, share: Share) -> Iterator[Batch[Buffer]]:
        def read(ranges: list[Range]) -> Iterable[Batch[Buffer]]:
            file, _, file_start, first_row, start = ranges[0].source
            with self._job.timeline.span("read"), reading(file.source, "an Arrow"):
                # Joining checks the bounds. To validate the slice would read its children whole.
                copy = pa.concat_batches(_slices(ranges))
                copy.validate(full=True)
                file.forget()
                if file.labels:
                    in_file = first_row - file_start + start
                    labels = file.labels.of_rows(range(in_file, in_file + len(copy)))
                    copy = copy.append_column(file.labels.field, labels)
                copy = conformed(copy, file.source, self.table.stored)
            return self._uploaded([copy], first_row + start, share, sum(own.size for own in ranges))

        joined = _joined(share.ranges, _room_for_range(share.allowance))
        tasks = (Task(sum(own.host_bytes for own in some), partial(read, some)) for some in joined)
        for batches in within(share.allowance.host_bytes, tasks, share.allowance.threads):
            yield from batches
            del batches

    def _add_row_labels(self) -> None:
        files = self._files
        rows = [
            own.count_rows() if pandas_metadata.read(own.schema.metadata) else 0 for own in files
        ]
        found = pandas_metadata.row_labels([file.schema for file in files], rows)
        for file, labels in zip(files, found, strict=True):
            file.labels = labels

    def _measure(self) -> None:
        self.rows, self.size, self.first_groups = 0, 0, []
        for file in self._files:
            for batch in self._batches_of(file):
                with reading(file.source, "an Arrow"):
                    self.size += self._size(file, batch)[0]
                self.rows += len(batch)
                if file is self._files[0]:
                    self.first_groups.append(len(batch))
                file.forget()
        self.least_size = min(self.size, sum(own.size for own in self._files)) // 4

    def _batches_of(self, file: ArrowInput) -> Iterator[pa.RecordBatch]:
        """The columns that are neither keys nor written are never copied."""
        wanted = {index for index, name in enumerate(file.schema.names) if name in self._wanted}
        schema = without_values(file.schema, wanted)
        for batch in file.batches():
            if len(wanted) < len(schema):
                nothing = pa.nulls(len(batch))
                arrays = [own if i in wanted else nothing for i, own in enumerate(batch.columns)]
                yield pa.record_batch(arrays, schema=schema)
            else:
                yield batch

    def _size(self, file: ArrowInput, rows: pa.RecordBatch) -> tuple[int, int]:
        if file.source.table_schema is None and rows.schema.equals(self.table.stored):
            size, host_bytes = self.table.size_of(rows)
        else:
            # Only conformed rows can be measured, and `_uploaded` cuts them if they are too large.
            size = conformed_lane_bytes(rows, file.source, self.table.stored)
            size = self.table.copies * size + ID_BYTES * len(rows)
            host_bytes = table.HOST_COPIES * size
        return size, host_bytes + 2 * (size - ID_BYTES * len(rows))  # its pages, and their copy


def _room_for_range(allowance: Allowance) -> int:
    return min(table.GROUP_BYTES, allowance.host_bytes // (2 * allowance.threads))


def _joined(ranges: Sequence[Range], room: int) -> Iterator[list[Range]]:
    """Small neighbours are read together."""
    held: list[Range] = []
    size = host_bytes = 0
    joins_batches = _can_join_batches(ranges[0].source)
    for own in ranges:
        is_small = size + own.size <= _JOINED_BYTES and host_bytes + own.host_bytes <= room
        if held and not (is_small and (joins_batches or own.source.batch is held[0].source.batch)):
            yield held
            held, size, host_bytes = [], 0, 0
        held.append(own)
        size, host_bytes = size + own.size, host_bytes + own.host_bytes
    yield held


def _can_join_batches(place: _Place) -> bool:
    """Two record batches are joined only where that is sure to be safe. A file's pages must be
    given back after each, and dictionaries or run ends, at any depth, could outgrow their types."""
    if not isinstance(place.file, TableInMemory):
        return False
    kinds = map(storage_type, place.batch.schema.types)
    return not any(kind.num_fields or pa.types.is_dictionary(kind) for kind in kinds)


def _slices(ranges: Sequence[Range]) -> list[pa.RecordBatch]:
    """One for each record batch that these neighbours lie in."""
    slices = []
    for _, alike in groupby(ranges, lambda own: own.source.first_row):
        first, *others = alike
        rows = first.rows + sum(own.rows for own in others)
        slices.append(first.source.batch.slice(first.source.start, rows))
    return slices
