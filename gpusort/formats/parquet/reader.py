"""Parquet files as batches. The host's threads decode row groups, and each sends its own on."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from gpusort.batches import Batch
from gpusort.devices import Buffer
from gpusort.formats import table
from gpusort.formats.base import ID_BYTES, Allowance, Job, Range, Share
from gpusort.formats.conforming import conformed, conformed_pieces, conformed_size
from gpusort.formats.input import Input
from gpusort.formats.joining import joined_schema
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.writer import ParquetWriter
from gpusort.formats.table import HOST_COPIES, Table, TableReader
from gpusort.formats.table_errors import joining
from gpusort.formats.table_keys import find_table_keys
from gpusort.parallel import Task, in_parallel, spans, within

_JOINED_ROWS = 2**19  # small row groups are decoded together, since each upload has a fixed cost
_UNKNOWN_SIZE = 2**50  # a bound above this says only that the pages must be looked at
_USUAL_EXPANSION = 4  # of such pages, for the plan


class _Group(NamedTuple):
    file: ParquetInput
    number: int
    first_row: int
    rows: int
    size: int  # once it is decoded, at most


class ParquetReader(TableReader):
    def __init__(self, inputs: Sequence[Input], job: Job) -> None:
        files = [ParquetInput(source) for source in inputs]
        name, schema = inputs[0].name, joined_schema(inputs, [file.schema for file in files])
        # A key is compared by its values, so its codes would only be decoded again.
        keys = {schema[own.column].name for own in find_table_keys(schema, job.spec, name)}
        few_valued = set.intersection(*(file.few_valued_columns() for file in files))
        self._coded = sorted(few_valued.intersection(schema.names) - keys)
        stored, as_codes = schema, files[0].schema_with(self._coded)
        for column in self._coded:
            index = schema.get_field_index(column)
            stored = stored.set(index, schema[index].with_type(as_codes.field(column).type))
        super().__init__(Table(name, schema, stored, job), job)
        self.writer = ParquetWriter(files, self._table)

        places = [(file, i) for file in files for i, own in enumerate(file.groups) if own.num_rows]
        sizes = self._decoded_sizes(places)
        self._groups, self.rows = [], 0
        for (file, number), size in zip(places, sizes, strict=True):
            self._groups.append(_Group(file, number, self.rows, file.groups[number].num_rows, size))
            self.rows += self._groups[-1].rows
        self.size = sum(map(self._lane_size, self._groups))
        self.least_size = sum(file.groups[number].total_byte_size for file, number in places) // 2

    def ranges(self, allowance: Allowance, most_weight: int) -> Iterator[Range]:
        for group in self._groups:
            size, host_bytes = self._lane_size(group), HOST_COPIES * group.size
            fits_device = self.weight(group.rows, size) <= allowance.batch_weight
            if fits_device and host_bytes <= allowance.host_bytes:
                yield Range(group.rows, size, host_bytes, group)
                continue
            host_bytes = (
                group.file.least_room(group.number, self._coded) + allowance.host_bytes // 4
            )
            what = f"Row group {group.number} of {group.file.name!r} has a page or a row that"
            yield Range(group.rows, size, host_bytes, group, True, what)

    def batches(self, share: Share) -> Iterator[Batch[Buffer]]:
        host_bytes, threads, _ = share.allowance
        together = list(self._joined(share.ranges, host_bytes // (2 * threads)))
        costs = [host_bytes if own[0].is_divisible else _host_bytes(own) for own in together]
        # Where few row groups can be under way at once, the columns of each go side by side.
        by_column = threads > 2 * min(len(together), host_bytes // max(1, *costs))

        def read(ranges: list[Range]) -> Iterable[Batch[Buffer]]:
            if ranges[0].is_divisible:
                return self._page_by_page(ranges[0].source, share)
            first, last = ranges[0].source, ranges[-1].source
            with self._job.timeline.span("read"):
                numbers = range(first.number, last.number + 1)
                decoded = self._in_one_piece(
                    first.file.read(numbers, self._coded, threads=by_column)
                )
                decoded = [conformed(own, first.file.source, self._table.stored) for own in decoded]
            return self._uploaded(decoded, first.first_row, share, sum(own.size for own in ranges))

        tasks = (Task(cost, partial(read, own)) for cost, own in zip(costs, together, strict=True))
        for batches in within(host_bytes, tasks, min(threads, len(together))):
            yield from batches
            del batches

    def _decoded_sizes(self, places: Sequence[tuple[ParquetInput, int]]) -> list[int]:
        """Most come from the footer, so a task for each would cost more than its work."""

        def sizes(span: slice) -> list[int]:
            return [self._decoded_size(file, number) for file, number in places[span]]

        threads = self._job.store.host_threads
        found = in_parallel(sizes, spans(len(places), 1 + len(places) // threads), threads)
        return [size for own in found for size in own]

    def _decoded_size(self, file: ParquetInput, number: int) -> int:
        size, rows = file.decoded_bytes(number, self._coded), file.groups[number].num_rows
        return conformed_size(size, rows, file.schema, file.source, self._table.schema)

    def _page_by_page(self, group: _Group, share: Share) -> Iterator[Batch[Buffer]]:
        host_bytes, threads, batch_weight = share.allowance
        most_bytes, first_row = (
            min(table.GROUP_BYTES, host_bytes // 8, batch_weight),
            group.first_row,
        )
        decoder = group.file.batches(group.number, self._coded, most_bytes, threads=threads > 1)
        while True:
            with self._job.timeline.span("read"):
                if (rows := next(decoder, None)) is None:
                    return
            for piece in conformed_pieces(rows, group.file.source, self._table.stored, most_bytes):
                yield from self._uploaded([piece], first_row, share, 0)
                first_row += len(piece)
                del piece
            del rows

    def _joined(self, ranges: Sequence[Range], room: int) -> Iterator[list[Range]]:
        held: list[Range] = []
        rows, size, room = 0, 0, min(room, HOST_COPIES * table.GROUP_BYTES)
        for own in ranges:
            is_full = rows >= _JOINED_ROWS or size + own.host_bytes > room
            if held and (is_full or not _can_join(held[-1], own)):
                yield held
                held, rows, size = [], 0, 0
            held.append(own)
            rows, size = rows + own.rows, size + own.host_bytes
        yield held

    def _in_one_piece(self, decoded: pa.Table) -> list[pa.RecordBatch]:
        """Each row group has dictionaries of its own, and would else be a batch of its own."""
        for index, field in enumerate(decoded.schema):
            if field.name in self._coded:
                with joining(field):
                    decoded = decoded.set_column(index, field, decoded[index].combine_chunks())
        batches: list[pa.RecordBatch] = decoded.to_batches()
        return batches

    def _lane_size(self, group: _Group) -> int:
        size = group.size
        if size >= _UNKNOWN_SIZE:
            size = _USUAL_EXPANSION * group.file.groups[group.number].total_byte_size
        return self._table.copies * size + group.rows * (ID_BYTES + len(self._table.columns))


def _can_join(first: Range, second: Range) -> bool:
    return first.source.file is second.source.file and not (
        first.is_divisible or second.is_divisible
    )


def _host_bytes(ranges: Sequence[Range]) -> int:
    return sum(own.host_bytes for own in ranges)
