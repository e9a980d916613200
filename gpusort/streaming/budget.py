"""How the memory limit is shared out."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from gpusort.heap import trim_heap
from gpusort.limits import LEAST_HOST_BYTES
from gpusort.parallel import usable_cores

_CODE_BYTES = 8 * 2**20  # the pages of Arrow's libraries that a first job touches
_ORDER_BYTES = 100  # for each row, while a round of the ranking sorts it


@dataclass(frozen=True)
class Budget:
    total: int
    spill_dir: Path | None

    @property
    def usable(self) -> int:
        return self.total - min(_CODE_BYTES, self.total // 4)

    @property
    def lanes(self) -> int:
        """The threads that read, or that gather and write."""
        return max(1, min(usable_cores(), self.total // (2 * LEAST_HOST_BYTES)))

    @property
    def under_way(self) -> int:
        """For what those threads hold, all together."""
        return self.usable // 4

    @property
    def task(self) -> int:
        """A few wait for each thread, so that none idles."""
        return max(1, min(2**28, self.under_way // (2 * self.lanes - 1)))

    @property
    def sorting(self) -> int:
        """The weight of a run, or of a partition."""
        return self.usable * 6 // 10

    @property
    def carried(self) -> int:
        """Of that, the weight of the rows that are loaded but belong to later partitions."""
        return self.usable // 4

    @property
    def idle(self) -> int:
        """What each thread's heap may keep of the memory that was freed."""
        return max(self.total, LEAST_HOST_BYTES) // (16 * self.lanes)

    @property
    def longest_record(self) -> int:
        return max(self.total, LEAST_HOST_BYTES) // 2


def own_bytes(batch: pa.RecordBatch) -> int:
    """Without dictionaries, since a batch of any size has all of them."""
    return int(batch.nbytes - batch[:0].nbytes)


def weight(batch: pa.RecordBatch) -> int:
    return weight_of(len(batch), own_bytes(batch))


def weight_of(rows: int, size: int) -> int:
    """The memory that rows take while they are joined with others and sorted."""
    return 2 * size + _ORDER_BYTES * rows


def give_back_memory() -> None:
    pa.default_memory_pool().release_unused()
    trim_heap()
