"""A Parquet file like the input, whose paged columns the devices encode."""

from collections.abc import Sequence
from functools import cached_property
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
_SPARE_BYTES = 2**20  # for the codec and the tables, however small the batch is
_MOST_SCRATCH = 0.35  # of a device's memory for tasks, that the codec may take whatever the batch
_PAGES_IN_A_WAVE = 2**10  # that keep all of a GPU busy
_HOST_PAGE_BYTES = 2**20  # the host's codecs have a fixed cost for each page


class PagedWriter(ParquetWriter):
    def __init__(
        self, files: Sequence[ParquetInput], own: Table, paged: PagedColumns, job: Job
    ) -> None:
        super().__init__(files, own, job)
        self._paged, columns = paged, self._result.columns
        self._others = [n for n, column in enumerate(columns) if column not in paged.leaves_of]
        self._numbers = [leaf for column in columns for leaf in paged.leaves_of.get(column, ())]
        leaves = [
            leaf
            for column, of_column in zip(columns, self._encoder.leaves, strict=True)
            if column in paged.leaves_of
            for leaf in of_column
        ]
        self._maker = ChunkMaker(leaves, [paged.types[number] for number in self._numbers])
        self._codecs = {leaf.layout.codec for leaf in leaves} - {"none"}
        self.bundle_bytes = job.group.tuning.encoded_bytes
        if not self._others:
            self.host_copies = 0

    def device_bytes(self, size: int) -> int:
        fixed = (self._scratch_bytes or 0) + _SPARE_BYTES + CHUNK_BYTES * len(self._numbers)
        return (_PAGE_COPIES + _CODEC_COPIES) * size + fixed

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
        pages, size, tuning = device.pages, batch.nbytes + _SPARE_BYTES, self._job.group.tuning
        assert pages is not None
        page_bytes, largest_page = tuning.page_bytes, tuning.largest_compressed_page
        if self._scratch_bytes is None:
            page_bytes, largest_page = _HOST_PAGE_BYTES, 0
        room = _CODEC_COPIES * size + (self._scratch_bytes or 0)
        means = Means(room, self._job.store.host.for_tasks // 2, threads, largest_page)
        lanes, made = [self._paged.lanes_in(batch, number) for number in self._numbers], []
        for groups in spans(len(cuts) - 1, max(1, size // (CHUNK_BYTES * len(lanes)))):
            own_cuts = np.array(cuts[groups.start : groups.stop + 1])
            made += self._maker.make(pages, lanes, own_cuts, page_bytes, means)
        return made

    @cached_property
    def _scratch_bytes(self) -> int | None:
        """What the codecs need on a device beside their share of each batch: over a gigabyte, for
        zstd. None if the host must compress instead. Known once the job's memory is shared out."""
        if not self._codecs.issubset(DEVICE_CODECS):
            return None
        device, wave = (
            self._job.group.devices[0],
            np.full(_PAGES_IN_A_WAVE, self._job.group.tuning.page_bytes),
        )
        assert device.pages is not None
        with device.working(None):
            needs = [device.pages.compression_room(codec, wave) for codec in self._codecs]
        fixed = max(0, max(needs, default=0) - _CODEC_COPIES * int(wave.sum()))
        return fixed if fixed <= _MOST_SCRATCH * self._job.store.pools[device].for_tasks else None
