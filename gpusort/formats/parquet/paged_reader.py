"""Parquet files as batches, with their paged columns decoded by the devices.

The host only reads those chunks' bytes. Where a device finds anything unusual in a row group,
pyarrow reads it instead, and so either names the damage or rewrites its chunks plainly.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpusort.batches import Batch
from gpusort.devices import Buffer
from gpusort.devices.pages.base import UnusualPagesError
from gpusort.devices.pages.codecs import Means
from gpusort.devices.pages.decoding import PageDecoder, lane_sizes, locating_sizes
from gpusort.figures.progress import Meter
from gpusort.formats import table
from gpusort.formats.base import Allowance, EachShare, Job, Range, Share, Writer
from gpusort.formats.parquet.dataset import Dataset
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.paged import PagedColumns
from gpusort.formats.parquet.paged_writer import PagedWriter
from gpusort.formats.parquet.reader import Group, ParquetReader
from gpusort.formats.parquet.stored_chunks import StoredChunks, rewritten
from gpusort.formats.table import HOST_COPIES
from gpusort.keys import Array
from gpusort.parallel import Task, within

_USUAL_STRING_BYTES = 12  # behind a dictionary code, for the plan
_PIECES = 16  # that the host has decoded, in the weight of a batch
_WHOLE_ROOM = 2**20  # for the tasks that read ahead, each of which takes its share of two memories


class _Loaded(NamedTuple):
    """Some row groups, before their paged columns are decoded."""

    stored: Buffer
    chunks: Array
    others: Iterable[Batch[Buffer]]  # their other columns, with the ids


class PagedReader(ParquetReader):
    def __init__(self, dataset: Dataset, paged: PagedColumns, job: Job) -> None:
        self._paged = paged
        self._chunks = chunks = StoredChunks(paged, dataset.schema, dataset.files)
        keys = [own for own in dataset.keys if own.column in paged.leaves_of]
        self._key_columns = {paged.leaf_of(own): own.column for own in keys}
        self._decoder = PageDecoder(paged.types, paged.shared_levels, self._key_columns)

        types, entries = self._decoder.type_table[:, None], chunks.table["entries"]
        rows = np.array([rows for _, _, rows in dataset.groups])
        strings = np.maximum(chunks.unpacked_sizes, _USUAL_STRING_BYTES * entries)
        sizes = lane_sizes(types, entries, rows) + strings * (types["width"] == 0)
        needs = (
            sizes + locating_sizes(types, entries) + chunks.table["size"] + chunks.unpacked_sizes
        )
        self._paged_sizes, self._needs, self._stored_sizes = (
            np.maximum(own, 0).sum(axis=0).tolist() for own in (sizes, needs, chunks.table["size"])
        )
        super().__init__(dataset, job)

    def ranges(self, allowance: Allowance, most_weight: int) -> Iterator[Range]:
        for own in super().ranges(allowance, most_weight):
            number = own.source.position
            fits = self._needs[number] <= allowance.batch_weight // 4
            if own.is_divisible or not (fits and self._chunks.is_usual[number]):
                own = self._divisible(own.source, allowance)
            yield own

    def prepare(self, each_share: EachShare, meter: Meter) -> bool:
        """The devices decode too quickly for a reader of only the keys to pay."""
        return False

    def batches(self, share: Share) -> Iterator[Batch[Buffer]]:
        """While one batch is decoded, the next ones are read. A run's rows may fill half of the
        device's memory, a batch takes a quarter and those that are read ahead an eighth. A share
        that is one batch has nearly all of it."""
        host_bytes, threads, batch_weight = share.allowance

        def load(ranges: list[Range]) -> tuple[list[Range], _Loaded | None]:
            return ranges, None if ranges[0].is_divisible else self._load(ranges, share)

        def task(ranges: list[Range]) -> Task[tuple[list[Range], _Loaded | None]]:
            stored = sum(self._stored_sizes[own.source.position] for own in ranges)
            on_host = sum(own.host_bytes for own in ranges)
            part = max(8 * stored / batch_weight, 2 * on_host / host_bytes)
            return Task(int(_WHOLE_ROOM * part), partial(load, ranges))

        together = list(self._joined(share))
        at_once = min(threads, len(together), threads if self._has_host_columns else 2)
        for ranges, loaded in within(_WHOLE_ROOM, map(task, together), at_once):
            yield from self._decoded_batches(ranges, loaded, share)
            del loaded

    def form(self) -> list[object]:
        return [*super().form(), self._paged.columns]

    def _new_writer(self, files: Sequence[ParquetInput]) -> Writer:
        return PagedWriter(files, self.table, self._paged, self._job)

    def _joined(self, share: Share) -> Iterator[list[Range]]:
        """Into few batches, since each takes as long as its slowest page, however few it has."""
        host_bytes, threads, batch_weight = share.allowance
        whole_need = sum(self._needs[own.source.position] for own in share.ranges)
        room = whole_need if whole_need <= batch_weight * 3 // 4 else batch_weight // 4
        room = min(room, self._job.group.tuning.decoded_bytes)
        host_room = min(host_bytes // (2 * threads), HOST_COPIES * table.GROUP_BYTES)
        held: list[Range] = []
        need = on_host = 0
        for own in share.ranges:
            own_need = self._needs[own.source.position]
            is_full = need + own_need > room or on_host + own.host_bytes > host_room
            if held and (is_full or held[-1].is_divisible or own.is_divisible):
                yield held
                held, need, on_host = [], 0, 0
            held.append(own)
            need, on_host = need + own_need, on_host + own.host_bytes
        yield held

    def _load(self, ranges: Sequence[Range], share: Share) -> _Loaded:
        groups: list[Group] = [own.source for own in ranges]
        with self._job.timeline.span("read"):
            positions = slice(groups[0].position, groups[-1].position + 1)
            stored, chunks = self._chunks.upload(positions, share.device)
            if self._has_host_columns:
                decoded = self._decoded(groups, threads=share.allowance.threads > 1)
            else:
                nulls = pa.nulls(sum(group.rows for group in groups))
                decoded = [pa.record_batch([nulls] * len(self._on_host), schema=self._on_host)]
        size = sum(own.size for own in ranges)
        return _Loaded(stored, chunks, self._uploaded(decoded, groups[0].first_row, share, size))

    def _decoded_batches(
        self, ranges: Sequence[Range], loaded: _Loaded | None, share: Share
    ) -> Iterator[Batch[Buffer]]:
        """Row groups that a device cannot take are halved, until it is known which is unusual."""
        if loaded is None:
            yield from self._page_by_page(ranges[0].source, share)
            return
        rows, batch_weight = np.array([own.rows for own in ranges]), share.allowance.batch_weight
        room = batch_weight * (7 if len(ranges) == len(share.ranges) else 3) // 8
        payload = self._payload(loaded.stored, loaded.chunks, rows, share, room)
        if payload and self.weight(payload.rows, payload.nbytes) <= batch_weight:
            yield from self._completed(loaded.others, payload, share)
            return
        del loaded, payload
        if len(ranges) == 1:
            self._check_host_room(ranges[0].source, share)
            yield from self._page_by_page(ranges[0].source, share)
            return
        for half in (ranges[: len(ranges) // 2], ranges[len(ranges) // 2 :]):
            yield from self._decoded_batches(half, self._load(half, share), share)

    def _payload(
        self, stored: Buffer, chunks: Array, rows: Array, share: Share, room: int
    ) -> Batch[Buffer] | None:
        pages, (host_bytes, threads, _) = share.device.pages, share.allowance
        assert pages is not None
        means = Means(
            room, host_bytes // 2, threads, self._job.group.tuning.largest_decompressed_page
        )
        try:
            with self._job.timeline.span("read"):
                lanes, with_nan = self._decoder.decode(pages, stored, chunks, rows, means)
        except UnusualPagesError:
            return None
        self.table.keys_with_nan.update(
            self._key_columns[leaf] for leaf in with_nan if leaf in self._key_columns
        )
        return Batch(int(rows.sum()), [lane for own in lanes for lane in own])

    def _completed(
        self, others: Iterable[Batch[Buffer]], payload: Batch[Buffer], share: Share
    ) -> Iterator[Batch[Buffer]]:
        device, start = share.device, 0
        for batch in others:
            with device.working("parse"):
                own = device.rows.slice(payload, start, start := start + batch.rows)
            batch = replace(batch, lanes=[*own.lanes, *batch.lanes[len(own.lanes) :]])
            yield batch if self._job.spec.output == "sorted" else batch.without_payload()
            del batch, own

    def _check_host_room(self, group: Group, share: Share) -> None:
        """For one that was not planned to be read by the host."""
        store = self._job.store
        least = self._divisible(group, share.allowance._replace(host_bytes=0))
        if least.host_bytes > store.host.limit:
            raise store.refusal(least.what, least.host_bytes)

    def _page_by_page(self, group: Group, share: Share) -> Iterator[Batch[Buffer]]:
        """In pieces that leave the device room to decode them."""
        allowance = share.allowance._replace(batch_weight=share.allowance.batch_weight // _PIECES)
        return super()._page_by_page(group, share._replace(allowance=allowance))

    def _from_host(
        self, rows: pa.RecordBatch, first_row: int, share: Share
    ) -> Iterable[Batch[Buffer]]:
        pool = self._job.store.pools[share.device]
        with self._job.timeline.span("read"):
            stored, chunks = rewritten(self._paged, rows, share.device)
        payload = self._payload(stored, chunks, np.array([len(rows)]), share, pool.limit)
        if payload is None:  # pyarrow's own pages can only be too large
            raise self._job.store.refusal("A row", 3 * stored.nbytes, pool)
        return self._completed(self._uploaded([rows], first_row, share, 0), payload, share)

    def _lane_size(self, group: Group) -> int:
        size: int = self._paged_sizes[group.position]
        return size + super()._lane_size(group)
