"""A Parquet file like the input, whose paged columns the devices encode."""

from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device
from gpusort.devices.pages.base import DEVICE_CODECS
from gpusort.devices.pages.codecs import Means
from gpusort.devices.pages.encoding import CHUNK_BYTES
from gpusort.formats.base import Job
from gpusort.formats.parquet.chunks import Chunk
from gpusort.formats.parquet.framing import ChunkMaker
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.paged import PagedColumns
from gpusort.formats.parquet.writer import ParquetWriter
from gpusort.formats.table import Table
from gpusort.parallel import in_parallel, spans

_CODEC_COPIES = 3  # of a batch, for the codec's scratch memory and its results
_PAGE_COPIES = 3  # for the hash tables, the plain pages, and the chunks that are made of them
_CODEC_BYTES = 2**20  # that it may take however small the batch is


class PagedWriter(ParquetWriter):
    def __init__(
        self, files: Sequence[ParquetInput], own: Table, paged: PagedColumns, job: Job
    ) -> None:
        super().__init__(files, own, job)
        self._paged, tuning, columns = paged, job.group.tuning, self._result.columns
        self._others = [n for n, column in enumerate(columns) if column not in paged.leaves_of]
        self._numbers = [leaf for column in columns for leaf in paged.leaves_of.get(column, ())]
        leaves = [
            leaf
            for column, of_column in zip(columns, self._encoder.leaves, strict=True)
            if column in paged.leaves_of
            for leaf in of_column
        ]
        types = [paged.types[number] for number in self._numbers]
        self._maker = ChunkMaker(leaves, types, tuning.page_bytes)
        self.bundle_bytes = tuning.encoded_bytes
        if not self._others and all(leaf.layout.codec in DEVICE_CODECS for leaf in leaves):
            self.host_copies = 0

    def device_bytes(self, size: int) -> int:
        return (
            (_PAGE_COPIES + _CODEC_COPIES) * size + _CODEC_BYTES + CHUNK_BYTES * len(self._numbers)
        )

    def encode(self, batch: Batch[Buffer], device: Device, threads: int) -> list[Chunk]:
        return self.encode_between(batch, [0, batch.rows], device, threads)[0]

    def encode_between(
        self, batch: Batch[Buffer], cuts: Sequence[int], device: Device, threads: int
    ) -> list[list[Chunk]]:
        made, groups = iter(self._by_device(batch, cuts, device, threads)), list(pairwise(cuts))
        if not self._others:
            return [list(islice(made, len(self._numbers))) for _ in groups]

        def by_pyarrow(group: tuple[int, int]) -> dict[int, list[Chunk]]:
            with device.working("format"):
                rows = device.rows.slice(others, *group)
            return self._by_pyarrow(rows, device, self._others, max(1, threads // len(groups)))

        count = self._paged.lane_count
        others = Batch(batch.rows, [*[None] * count, *batch.lanes[count:]])
        return [
            [
                chunk
                for column, leaves in enumerate(self._encoder.leaves)
                for chunk in of_host.get(column) or islice(made, len(leaves))
            ]
            for of_host in in_parallel(by_pyarrow, groups, threads)
        ]

    def _by_device(
        self, batch: Batch[Buffer], cuts: Sequence[int], device: Device, threads: int
    ) -> list[Chunk]:
        """Row groups of a few rows would have tables that are larger than they are, so only so
        many share a launch."""
        if not self._numbers:
            return []
        pages, store, size = device.pages, self._job.store, batch.nbytes
        assert pages is not None
        lanes = [self._paged.lanes_in(batch, number) for number in self._numbers]
        room, largest_page = (
            _CODEC_COPIES * size + _CODEC_BYTES,
            self._job.group.tuning.largest_device_page,
        )
        means = Means(room, store.host.for_tasks // 2, threads, largest_page)
        at_once = max(1, (size + _CODEC_BYTES) // (CHUNK_BYTES * len(lanes)))
        return [
            chunk
            for own in spans(len(cuts) - 1, at_once)
            for chunk in self._maker.make(
                pages, lanes, np.array(cuts[own.start : own.stop + 1]), means
            )
        ]
