"""Some leaves' chunks by a device, within the memory that it has asked for."""

from collections.abc import Sequence
from functools import cached_property, partial
from math import ceil

import numpy as np

from gpusort.devices import Device
from gpusort.devices.pages.base import DEVICE_CODECS
from gpusort.devices.pages.codecs import PAGE_COPIES_ON_HOST, Means
from gpusort.devices.pages.encoding import CHUNK_BYTES
from gpusort.devices.pages.leaves import LeafLanes, LeafType
from gpusort.formats.base import Job
from gpusort.formats.parquet.chunks import Chunk, ResultLeaf
from gpusort.formats.parquet.framing import ChunkMaker
from gpusort.limits import LEAST_HOST_BYTES
from gpusort.memory.store import Store
from gpusort.parallel import spans

_CODEC_COPIES = 2.5  # of a batch, for the codec's scratch memory and its results
_PAGE_COPIES = 1.5  # for the plain pages. Their hash tables are gone before the codec starts.
_SPARE_BYTES = 2**20  # for the codec and the tables, however small the batch is
_MOST_SCRATCH = 0.35  # of a device's memory for tasks, that the codec may take whatever the batch
_PAGES_IN_A_WAVE = 2**10  # that keep all of a GPU busy
_HOST_PAGE_BYTES = 2**20  # the host's codecs have a fixed cost for each page


class DeviceEncoder:
    """Any thread may use it."""

    def __init__(self, leaves: Sequence[ResultLeaf], types: Sequence[LeafType], job: Job) -> None:
        self._maker = ChunkMaker(leaves, types, partial(_check_page, job.store))
        self._job, self._table_bytes = job, CHUNK_BYTES * len(leaves)
        self._codecs = {leaf.layout.codec for leaf in leaves} - {"none"}

    def device_bytes(self, size: int) -> int:
        """Beside lanes of this size."""
        fixed = (self._scratch_bytes or 0) + _SPARE_BYTES + self._table_bytes
        return ceil((_PAGE_COPIES + _CODEC_COPIES) * size) + fixed

    def encode(
        self,
        device: Device,
        lanes: Sequence[LeafLanes],
        cuts: Sequence[int],
        size: int,
        threads: int,
    ) -> list[Chunk]:
        """Row group by row group. Those of a few rows would have tables that are larger than they
        are, so only so many share a launch."""
        pages, size, tuning = device.pages, size + _SPARE_BYTES, self._job.group.tuning
        assert pages is not None
        page_bytes, largest_page = tuning.page_bytes, tuning.largest_compressed_page
        if self._scratch_bytes is None:
            page_bytes, largest_page = _HOST_PAGE_BYTES, 0
        room = ceil(_CODEC_COPIES * size) + (self._scratch_bytes or 0)
        means = Means(room, self._job.store.host.for_tasks // 2, threads, largest_page)
        made = []
        for groups in spans(len(cuts) - 1, max(1, size // self._table_bytes)):
            own_cuts = np.array(cuts[groups.start : groups.stop + 1])
            made += self._maker.make(pages, lanes, own_cuts, page_bytes, means)
        return made

    @cached_property
    def _scratch_bytes(self) -> int | None:
        """What the codecs need on a device beside their share of each batch: over a gigabyte, for
        zstd. None if the host must compress instead. Known once the job's memory is shared out."""
        if not self._codecs.issubset(DEVICE_CODECS):
            return None
        device = self._job.group.devices[0]
        wave = np.full(_PAGES_IN_A_WAVE, self._job.group.tuning.page_bytes)
        assert device.pages is not None
        with device.working(None):
            needs = [device.pages.compression_room(codec, wave) for codec in self._codecs]
        fixed = max(0, max(needs, default=0) - int(_CODEC_COPIES * wave.sum()))
        return fixed if fixed <= _MOST_SCRATCH * self._job.store.pools[device].for_tasks else None


def _check_page(store: Store, size: int) -> None:
    """A long row makes a large page, which the host compresses."""
    if PAGE_COPIES_ON_HOST * size > max(store.host.limit, LEAST_HOST_BYTES):
        raise store.refusal("A row", PAGE_COPIES_ON_HOST * size)
