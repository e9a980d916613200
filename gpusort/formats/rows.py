"""Rows of one size: NumPy arrays of any kind, and fixed records. A whole row is one lane."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpusort import devices
from gpusort.batches import Batch, Lane
from gpusort.batches.lane import BYTE
from gpusort.by import SortKey
from gpusort.devices import Buffer, Device
from gpusort.devices.base import joined_reader
from gpusort.errors import InputError
from gpusort.formats import npy, read_layouts
from gpusort.formats.base import ID_BYTES, Allowance, Job, Range, Reader, Share
from gpusort.formats.flat import FlatWriter
from gpusort.formats.input import Input
from gpusort.formats.portion import Coverage
from gpusort.formats.row_keys import columns_of, plain_fields, string_column
from gpusort.keys import Array, DType
from gpusort.keys.collation import collating_cost
from gpusort.keys.fields import Field, NumberField
from gpusort.parallel import Task, spans, within
from gpusort.report import KeyInfo
from gpusort.spec import FormatName

_HOST_PIECE_BYTES = 2**26
# For each key of a flat array, beside two copies of it, while it is sorted as a word.
_GPU_WORD_BYTES, _CPU_WORD_BYTES = 24, 48


class Rows(NamedTuple):
    """Rows that lie end to end, in files or in memory."""

    name: str
    size: int
    row_bytes: int
    columns: dict[str, tuple[DType, int]]  # each one's dtype, and its offset in a row
    read: devices.Reader  # of their bytes
    header: Callable[[int], bytes] = lambda rows: b""


class _Key(NamedTuple):
    key: SortKey
    dtype: DType
    offset: int
    fields: list[Field] | None  # None if the host must make a lane for it


def read_files(format_name: FormatName, inputs: Sequence[Input], job: Job) -> "RowReader":
    """Of the formats npy, raw and records."""
    if format_name != "records":
        layouts = read_layouts(inputs, job.spec)
        first, count = layouts[0], sum(layout.rows for layout in layouts)
        read = joined_reader([(own.rows * own.row_bytes, own.read_by_row) for own in layouts])
        rows = Rows(
            first.source.name,
            count,
            first.row_bytes,
            columns_of(first.dtype, first.shape[1:]),
            read,
        )
        if format_name == "npy":
            rows = rows._replace(header=partial(npy.header, first.dtype, row_shape=first.shape[1:]))
        return RowReader(rows, job)
    size, key_offset, key_size = job.spec.record_layout
    parts = [(records_bytes(source, size), source.read_into) for source in inputs]
    count, columns = (
        sum(own for own, _ in parts) // size,
        {"0": (np.dtype(f"V{key_size}"), key_offset)},
    )
    reader = RowReader(Rows(inputs[0].name, count, size, columns, joined_reader(parts)), job)
    reader.keys = [KeyInfo(column="0", type="bytes") for _ in reader.keys]
    return reader


class RowReader(Reader):
    def __init__(self, rows: Rows, job: Job) -> None:
        self._source, self._job, spec = rows, job, job.spec
        self._keys = []
        for _, key in spec.find_keys(list(rows.columns), rows.name):
            dtype, offset = rows.columns[key.column]
            self._keys.append(
                _Key(key, dtype, offset, plain_fields(dtype, offset, rows.row_bytes, key))
            )
        self._host_keys = [own for own in self._keys if own.fields is None]
        self.keys = [KeyInfo(column=own.key.column, type=own.dtype.name) for own in self._keys]
        self.writer = FlatWriter(job.group, rows.header)
        is_plain_sort = spec.keeps_all and spec.output == "sorted" and not spec.has_derived_key
        self.has_ids = not (is_plain_sort and self._is_own_key())
        self._row_size = rows.row_bytes + ID_BYTES * self.has_ids
        self._row_size += sum(own.dtype.itemsize + 9 for own in self._host_keys)
        own_rows = job.portion.of(rows.size) if job.portion else range(rows.size)
        self._first_row, self.rows = own_rows.start, len(own_rows)
        self.size, self.least_size = self.rows * self._row_size, self.rows * rows.row_bytes
        self.coverage = Coverage(self.rows, rows.size)

    def weight(self, rows: int, size: int) -> int:
        if self.has_ids:
            return super().weight(rows, size)
        return 2 * size + rows * (
            _CPU_WORD_BYTES if self._job.group.kind == "cpu" else _GPU_WORD_BYTES
        )

    def ranges(self, allowance: Allowance, most_weight: int) -> Iterator[Range]:
        step, host_bytes = most_weight // self.weight(1, self._row_size), 0
        if self._host_keys:
            costs = (own.dtype.itemsize * (4 + collating_cost(own.key)) for own in self._host_keys)
            host_bytes = self._source.row_bytes + sum(costs) + 64
            room = min(_HOST_PIECE_BYTES, allowance.host_bytes // (2 * allowance.threads))
            step = min(step, room // host_bytes)
        for span in spans(self.rows, max(1, step)):
            rows, start = span.stop - span.start, self._first_row + span.start
            yield Range(rows, rows * self._row_size, rows * host_bytes, slice(start, start + rows))

    def batches(self, share: Share) -> Iterator[Batch[Buffer]]:
        device, (host_bytes, threads, _) = share.device, share.allowance
        if not self._host_keys:
            whole = slice(share.ranges[0].source.start, share.ranges[-1].source.stop)
            yield self._straight_to(device, whole)
            return
        read = partial(self._through_host, device)
        tasks = (Task(own.host_bytes, partial(read, own.source)) for own in share.ranges)
        yield from within(host_bytes, tasks, threads)

    def _straight_to(self, device: Device, span: slice) -> Batch[Buffer]:
        rows, width = span.stop - span.start, self._source.row_bytes
        with self._job.timeline.span("read"), device.working("parse"):
            data = device.upload(rows * width, BYTE, partial(self._read_from, span.start))
            batch = Batch(rows, [Lane(data, width)])
            for own in self._keys:
                batch = batch.with_fields(own.fields or ())
            return device.rows.numbered(batch, span.start) if self.has_ids else batch

    def _through_host(self, device: Device, span: slice) -> Batch[Buffer]:
        rows, width = span.stop - span.start, self._source.row_bytes
        with self._job.timeline.span("read"):
            self._read_from(span.start, 0, data := np.empty(rows * width, BYTE))
            batch = Batch(rows, [Lane(data, width)])
            for key, dtype, offset, fields in self._keys:
                if fields is None:
                    batch = batch.with_key(
                        string_column(data.reshape(rows, width), dtype, offset, key)
                    )
                else:
                    batch = batch.with_fields(fields)
            with device.working("parse"):
                return device.rows.numbered(device.rows.upload(batch), span.start)

    def _read_from(self, row: int, start: int, chunk: Array) -> None:
        self._source.read(row * self._source.row_bytes + start, chunk)

    def _is_own_key(self) -> bool:
        """Whether the rows are bare keys that the sorter of words takes as they are."""
        if len(self._keys) != 1 or not (fields := self._keys[0].fields):
            return False
        (field,) = fields
        is_number = isinstance(field, NumberField) and not field.missing_first
        return is_number and self._keys[0].dtype.itemsize == self._source.row_bytes


def records_bytes(source: Input, record_size: int) -> int:
    size = source.size
    if size % record_size:
        raise InputError(
            f"{source.name!r} has {size:,} bytes, which is no multiple of the record "
            f"size, {record_size}. Check record_size, and that the file is whole."
        )
    return size
