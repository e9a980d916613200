"""What Parquet and Arrow files share: their rows pass through Arrow to and from lanes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Batch, Lane
from gpusort.batches.children import storage_type
from gpusort.batches.columns import Level, column_of
from gpusort.batches.keys import is_encoded, plain_fields
from gpusort.batches.sizes import lane_bytes
from gpusort.devices import Buffer, Device
from gpusort.formats.base import ID_BYTES, Job, Reader, Share
from gpusort.formats.shared_dictionaries import digest_of, fill_dictionaries, note_dictionaries
from gpusort.formats.table_errors import joining
from gpusort.formats.table_keys import TableKey, find_table_keys
from gpusort.keys import Array
from gpusort.keys.fields import Field
from gpusort.report import KeyInfo

GROUP_ROWS = 2**20  # in a row group or a record batch of the result
GROUP_BYTES = 2**27
HOST_COPIES = 3  # that a thread may hold of what it decodes or encodes


class Paged(Protocol):
    """Columns that a device decodes. Their lanes come first, and are None until it has."""

    columns: list[int]
    lane_count: int

    def fields(self, key: TableKey) -> list[Field]: ...


class Table:
    """How a table's columns lie in lanes, and which are its keys."""

    def __init__(
        self, name: str, schema: pa.Schema, stored: pa.Schema, job: Job, paged: Paged | None = None
    ) -> None:
        """The `stored` types hold the schema's values, maybe as dictionaries."""
        self.name, self.schema, self.stored = name, schema, stored
        self.keys = find_table_keys(stored, job.spec, name)
        kinds, self._paged_fields, self._paged_lanes = stored.types, {}, 0
        if paged:
            for number in paged.columns:
                kinds[number] = pa.null()
            self._paged_fields = {
                own: paged.fields(own) for own in self.keys if own.column in paged.columns
            }
            self._paged_lanes = paged.lane_count
        self.columns = list(map(column_of, kinds))
        self._copied_keys = [
            own for own in self.keys if not (own.is_plain or own in self._paged_fields)
        ]
        self.copies = 1 + bool(self._copied_keys)  # of the values, in lanes
        self.keys_with_nan: set[int] = set()
        self.dictionaries = [own for column in self.columns for own in column.dictionaries]
        self.dictionaries += [key.declared for key in self.keys if key.declared]
        if job.portion:
            self.keys_with_nan.update(*job.portion.of_all("keys with NaN", list[int]))
            fill_dictionaries(self.dictionaries, job.portion)
        self._has_payload = job.spec.output == "sorted"
        self.lane_spans, start = [], self._paged_lanes  # the lanes of each column
        nothing = [pa.nulls(0, kind) for kind in stored.types]
        for column, empty in zip(self.columns, nothing, strict=True):
            count = len(list(column.to_lanes(empty, Level(0))))
            self.lane_spans.append(slice(start, start + count))
            start += count
        # So that a key that cannot be one is refused at once, and in a table of no rows too.
        self.to_batch(pa.record_batch(nothing, schema=stored), 0)

    def to_batch(self, rows: pa.RecordBatch, first_row: int) -> Batch[Array]:
        arrays, lanes = rows.columns, list[Lane[Array] | None]([None] * self._paged_lanes)
        for field, column, array in zip(self.schema, self.columns, arrays, strict=True):
            with joining(field):
                lanes += column.to_lanes(array, Level(first_row))
        batch = Batch(len(rows), lanes)
        for own in self.keys:
            array = arrays[own.column]
            if own in self._paged_fields:
                batch = batch.with_fields(self._paged_fields[own])
                continue
            if not own.is_plain:
                with joining(self.schema[own.column]):
                    batch = batch.with_key(own.to_lanes(array))
                continue
            if pa.types.is_floating(own.kind) and pc.any(pc.is_nan(array)).as_py():
                self.keys_with_nan.add(own.column)
            first_lane = self.lane_spans[own.column].start
            batch = batch.with_fields(plain_fields(own.kind, own.key, first_lane))
        return batch if self._has_payload else batch.without_payload()

    def size_of(self, rows: pa.RecordBatch) -> tuple[int, int]:
        """Their bytes in lanes, and what the host needs to convert them."""
        arrays = rows.columns
        size = sum(map(lane_bytes, arrays)) + ID_BYTES * len(rows)
        host_bytes = 2 * size
        for own in self._copied_keys:
            key_bytes, key_host_bytes = own.size_of(arrays[own.column])
            size, host_bytes = size + key_bytes, host_bytes + key_host_bytes
        return size, host_bytes

    def result_schema(self) -> pa.Schema:
        """Once all is read, since the inputs' dictionaries together may need wider indices."""
        fields = [
            field.with_type(column.final_kind) if field.type == column.kind else field
            for field, column in zip(self.schema, self.columns, strict=True)
        ]
        return pa.schema(fields, self.schema.metadata)

    def download(
        self, batch: Batch[Buffer], device: Device, indices: Sequence[int]
    ) -> pa.RecordBatch:
        """Some columns of a batch, in their stored types."""
        wanted = [lane for index in indices for lane in batch.lanes[self.lane_spans[index]]]
        with device.working("format"):
            lanes = iter(device.rows.download(Batch(batch.rows, wanted)).lanes)
        arrays = [self.columns[index].from_lanes(batch.rows, lanes, False) for index in indices]
        fields = [self.stored[index].with_type(self.columns[index].final_kind) for index in indices]
        return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields, self.stored.metadata))


class TableReader(Reader):
    first_groups: list[int]  # the rows in each row group or record batch of the first input

    def __init__(self, table: Table, job: Job) -> None:
        self.table, self._job = table, job
        self.keys = [
            KeyInfo(column=own.key.column, type=str(own.kind))
            for own in find_table_keys(table.schema, job.spec, "")
        ]

    def key_type(self, number: int) -> pa.DataType:
        kind = storage_type(self.table.keys[number].kind)
        return kind.value_type if is_encoded(kind) else kind

    def note_findings(self) -> None:
        portion = self._job.portion
        assert portion is not None
        portion.note("keys with NaN", sorted(self.table.keys_with_nan), list[int])
        note_dictionaries(self.table.dictionaries, portion)

    def form(self) -> list[object]:
        table = self.table
        return [table.stored.types, table.lane_spans, *map(digest_of, table.dictionaries)]

    def _uploaded(
        self, decoded: Sequence[pa.RecordBatch], first_row: int, share: Share, expected_size: int
    ) -> Iterable[Batch[Buffer]]:
        """At once, on this thread, if they are as large as was planned. Keys in dictionaries can
        be far larger, and then they go up bit by bit, as the batches are taken."""
        pieces = [piece for rows in decoded for piece in self._pieces(rows, share)]

        def upload(first_row: int) -> Iterator[Batch[Buffer]]:
            for rows, _ in pieces:
                with self._job.timeline.span("read"):
                    on_host, device = self.table.to_batch(rows, first_row), share.device
                    with device.working("parse"):
                        batch = device.rows.numbered(device.rows.upload(on_host), first_row)
                first_row += len(rows)
                del on_host
                yield batch
                del batch

        is_as_planned = sum(size for _, size in pieces) <= 2 * expected_size
        return list(upload(first_row)) if is_as_planned else upload(first_row)

    def _pieces(self, rows: pa.RecordBatch, share: Share) -> Iterator[tuple[pa.RecordBatch, int]]:
        """Halved until the host can convert each, and the device can hold it."""
        allowance, half = share.allowance, len(rows) // 2
        size, host_bytes = self.table.size_of(rows)
        is_too_large = host_bytes > allowance.host_bytes
        if half and (is_too_large or self.weight(len(rows), size) > allowance.batch_weight):
            yield from self._pieces(rows[:half], share)
            yield from self._pieces(rows[half:], share)
        elif len(rows):
            yield rows, size
