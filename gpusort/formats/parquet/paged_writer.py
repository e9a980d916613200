"""A Parquet file like the input, whose paged columns the devices encode."""

from collections.abc import Sequence
from itertools import islice, pairwise

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device
from gpusort.formats.base import Job
from gpusort.formats.parquet.chunks import Chunk
from gpusort.formats.parquet.device_encoder import DeviceEncoder
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.paged import PagedColumns
from gpusort.formats.parquet.writer import ParquetWriter
from gpusort.formats.table import Table
from gpusort.parallel import in_parallel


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
        self._on_device = DeviceEncoder(leaves, [paged.types[own] for own in self._numbers], job)
        self.bundle_bytes = job.group.tuning.encoded_bytes
        if not self._others:
            self.host_copies = 0

    def device_bytes(self, size: int) -> int:
        return self._on_device.device_bytes(size)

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
        if not self._numbers:
            return []
        lanes = [self._paged.lanes_in(batch, number) for number in self._numbers]
        return self._on_device.encode(device, lanes, cuts, batch.nbytes, threads)
