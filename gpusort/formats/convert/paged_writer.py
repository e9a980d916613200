"""A Parquet file of a text's flat columns, whose pages the devices encode."""

from collections.abc import Sequence
from itertools import islice
from math import ceil

import pyarrow as pa

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device
from gpusort.devices.pages.base import DEVICE_CODECS
from gpusort.devices.pages.leaves import LeafLanes
from gpusort.formats.convert.parquet_writer import NewParquetWriter
from gpusort.formats.convert.text_source import TextSource
from gpusort.formats.parquet.chunks import Chunk
from gpusort.formats.parquet.device_encoder import DeviceEncoder
from gpusort.formats.parquet.paged import PagedColumns


def can_be_paged(source: TextSource) -> bool:
    """The flat types that text can have are stored as Arrow holds them."""
    job, kinds = source.job, source.schema().types
    is_flat = bool(kinds) and not any(map(pa.types.is_nested, kinds))
    return is_flat and bool(job.group.devices[0].pages) and job.spec.compression in DEVICE_CODECS


class PagedTextWriter(NewParquetWriter):
    def __init__(self, source: TextSource) -> None:
        super().__init__(source)
        paged = PagedColumns(source.schema(), dict(enumerate(self._encoder.leaves)))
        self._text, self._on_device = source, DeviceEncoder(paged.leaves, paged.types, source.job)
        self.bundle_bytes = source.job.group.tuning.encoded_bytes

    def device_bytes(self, size: int) -> int:
        """Reading the columns takes less than encoding them, and comes first."""
        columns_size = ceil(size * self._text.growth(as_text=False))
        return 2 * columns_size + self._on_device.device_bytes(columns_size)

    def encode(self, batch: Batch[Buffer], device: Device, threads: int) -> list[Chunk]:
        return self.encode_between(batch, [0, batch.rows], device, threads)[0]

    def encode_between(
        self, batch: Batch[Buffer], cuts: Sequence[int], device: Device, threads: int
    ) -> list[list[Chunk]]:
        with device.working("format"):
            rows = device.rows.slice(batch, cuts[0], cuts[-1])
        columns = self._text.lanes(rows, device, threads)
        # A flat column's null flags are its levels.
        leaves = list(map(LeafLanes, columns.lanes[0::2], columns.lanes[1::2]))
        own_cuts = [cut - cuts[0] for cut in cuts]
        made = iter(self._on_device.encode(device, leaves, own_cuts, columns.nbytes, threads))
        return [list(islice(made, len(leaves))) for _ in cuts[1:]]
