"""Parquet files as batches. The host's threads decode row groups, and each sends its own on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from gpusort.batches import Batch
from gpusort.devices import Buffer
from gpusort.figures.progress import Meter
from gpusort.formats import table
from gpusort.formats.base import ID_BYTES, Allowance, EachShare, Job, Range, Share, Writer
from gpusort.formats.conforming import conformed, conformed_pieces, conformed_size
from gpusort.formats.parquet import nesting
from gpusort.formats.parquet.dataset import Dataset, in_batches
from gpusort.formats.parquet.decoder import Decoder
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.writer import ParquetWriter
from gpusort.formats.portion import Coverage
from gpusort.formats.table import HOST_COPIES, Table, TableReader
from gpusort.parallel import Task, within

_JOINED_ROWS = 2**19  # small row groups are decoded together, since each upload has a fixed cost
_UNKNOWN_SIZE = 2**50  # a bound above this says only that the pages must be looked at
_USUAL_EXPANSION = 4  # of such pages, for the plan


class Group(NamedTuple):
    decoder: Decoder
    file: int
    number: int  # in its file
    position: int  # among the job's
    first_row: int
    rows: int
    size: int  # of what the decoder makes of it, at most


class ParquetReader(TableReader):
    def __init__(self, dataset: Dataset, job: Job) -> None:
        files, spec = dataset.files, job.spec
        self._inputs = [file.source for file in files]
        self._whole_decoders = dataset.decoders  # also of the paged columns
        self._of_keys: ParquetReader | None = None
        super().__init__(
            Table(files[0].name, dataset.schema, dataset.stored, job, dataset.paged), job
        )
        self.first_groups = files[0].group_rows
        if spec.output == "sorted" and spec.output_format in (None, "parquet"):
            self.writer = self._new_writer(files)
        self._on_host, self._has_host_columns = dataset.on_host, bool(dataset.host_columns)
        self._with_dictionaries = {
            field.name
            for field in dataset.schema
            if any(map(pa.types.is_dictionary, nesting.leaf_types(field.type)))
        }

        positions = dataset.own_positions
        groups = dataset.groups[positions.start : positions.stop]
        places = [(dataset.host_decoders[file], own, rows) for file, own, rows in groups]
        sizes = [0] * len(places)
        if self._has_host_columns:
            sizes = in_batches(lambda own: self._decoded_size(*own), places, job.store.host_threads)
        self._groups, self.rows = list[Group](), 0
        rows_before = sum(rows for _, _, rows in dataset.groups[: positions.start])
        for position, (file, number, rows), size in zip(positions, groups, sizes, strict=True):
            place = file, number, position, rows_before + self.rows
            self._groups.append(Group(dataset.host_decoders[file], *place, rows, size))
            self.rows += rows
        self.size = sum(map(self._lane_size, self._groups))
        stored = (dataset.decoders[file].stored_bytes(number) for file, number, _ in groups)
        self.least_size = sum(stored) // 2
        self.coverage = Coverage(self.rows, sum(file.rows for file in files))

    def ranges(self, allowance: Allowance, most_weight: int) -> Iterator[Range]:
        for group in self._groups:
            size, host_bytes = self._lane_size(group), HOST_COPIES * group.size
            fits_device = self.weight(group.rows, size) <= allowance.batch_weight
            if fits_device and host_bytes <= allowance.host_bytes:
                yield Range(group.rows, size, host_bytes, group)
            else:
                yield self._divisible(group, allowance)

    def prepare(self, each_share: EachShare, meter: Meter) -> bool:
        if self._job.spec.cluster and self._job.spec.output == "sorted":
            spec = self._job.spec.model_copy(update={"output": "indices"})
            dataset = Dataset(self._inputs, spec, self._job.store.host_threads)
            self._of_keys = ParquetReader(dataset, replace(self._job, spec=spec))
        return False

    def key_batches(self, share: Share) -> Iterator[Batch[Buffer]]:
        """The same row groups, of which only the keys' columns are decoded."""
        if self._of_keys is None:
            return self.batches(share)
        groups = self._of_keys._groups
        ranges = [own._replace(source=groups[own.source.position]) for own in share.ranges]
        return self._of_keys.batches(share._replace(ranges=ranges))

    def batches(self, share: Share) -> Iterator[Batch[Buffer]]:
        host_bytes, threads, _ = share.allowance
        together = list(_joined(share.ranges, host_bytes // (2 * threads)))
        costs = [host_bytes if own[0].is_divisible else _host_bytes(own) for own in together]
        # Where few row groups can be under way at once, the columns of each go side by side.
        by_column = threads > 2 * min(len(together), host_bytes // max(1, *costs))

        def read(ranges: list[Range]) -> Iterable[Batch[Buffer]]:
            groups = [own.source for own in ranges]
            if ranges[0].is_divisible:
                return self._page_by_page(groups[0], share)
            with self._job.timeline.span("read"):
                decoded = self._decoded(groups, threads=by_column)
            size = sum(own.size for own in ranges)
            return self._uploaded(decoded, groups[0].first_row, share, size)

        tasks = (Task(cost, partial(read, own)) for cost, own in zip(costs, together, strict=True))
        for batches in within(host_bytes, tasks, min(threads, len(together))):
            yield from batches
            del batches

    def _new_writer(self, files: Sequence[ParquetInput]) -> Writer:
        return ParquetWriter(files, self.table, self._job)

    def _decoded(self, groups: Sequence[Group], *, threads: bool) -> list[pa.RecordBatch]:
        """Neighbouring row groups, of any files, in few batches."""
        pieces, stored = [], self._on_host
        for decoder, of_file in groupby(groups, lambda group: group.decoder):
            numbers = [group.number for group in of_file]
            rows = decoder.read(range(numbers[0], numbers[-1] + 1), threads=threads)
            batches = self._in_one_piece(rows) if len(numbers) > 1 else rows.to_batches()
            pieces += [conformed(own, decoder.file.source, stored) for own in batches]
            del rows, batches
        if groups[0].decoder is groups[-1].decoder:
            return pieces
        return self._in_one_piece(pa.Table.from_batches(pieces))

    def _in_one_piece(self, rows: pa.Table) -> list[pa.RecordBatch]:
        """Except for the schema's own dictionaries. To merge those might overflow their indices,
        and would hide whether they declare one order."""
        columns = [
            own.combine_chunks()
            if own.num_chunks > 1 and name not in self._with_dictionaries
            else own
            for name, own in zip(rows.schema.names, rows.columns, strict=True)
        ]
        batches: list[pa.RecordBatch] = pa.table(columns, schema=rows.schema).to_batches()
        return batches

    def _decoded_size(self, decoder: Decoder, number: int, rows: int) -> int:
        size = decoder.decoded_bytes(number)
        return conformed_size(size, rows, decoder.schema, decoder.file.source, self._on_host)

    def _divisible(self, group: Group, allowance: Allowance) -> Range:
        decoder = self._whole_decoders[group.file]
        host_bytes = decoder.least_room(group.number) + allowance.host_bytes // 4
        what = f"Row group {group.number} of {decoder.file.name!r} has a page or a row that"
        return Range(group.rows, self._lane_size(group), host_bytes, group, True, what)

    def _page_by_page(self, group: Group, share: Share) -> Iterator[Batch[Buffer]]:
        host_bytes, threads, batch_weight = share.allowance
        most_bytes = min(table.GROUP_BYTES, host_bytes // 8, batch_weight)
        decoder = self._whole_decoders[group.file]
        first_row, source = group.first_row, decoder.file.source
        decoded = decoder.batches(group.number, most_bytes, threads=threads > 1)
        while True:
            with self._job.timeline.span("read"):
                if (rows := next(decoded, None)) is None:
                    return
            for piece in conformed_pieces(rows, source, self.table.stored, most_bytes):
                yield from self._from_host(piece, first_row, share)
                first_row += len(piece)
                del piece
            del rows

    def _from_host(
        self, rows: pa.RecordBatch, first_row: int, share: Share
    ) -> Iterable[Batch[Buffer]]:
        """For rows with all their columns."""
        return self._uploaded([rows], first_row, share, 0)

    def _lane_size(self, group: Group) -> int:
        size = group.size
        if size >= _UNKNOWN_SIZE:
            size = _USUAL_EXPANSION * group.decoder.stored_bytes(group.number)
        return self.table.copies * size + group.rows * (ID_BYTES + len(self.table.columns))


def _joined(ranges: Sequence[Range], room: int) -> Iterator[list[Range]]:
    held: list[Range] = []
    rows, size, room = 0, 0, min(room, HOST_COPIES * table.GROUP_BYTES)
    for own in ranges:
        is_full = rows >= _JOINED_ROWS or size + own.host_bytes > room
        if held and (is_full or held[-1].is_divisible or own.is_divisible):
            yield held
            held, rows, size = [], 0, 0
        held.append(own)
        rows, size = rows + own.rows, size + own.host_bytes
    yield held


def _host_bytes(ranges: Sequence[Range]) -> int:
    return sum(own.host_bytes for own in ranges)
