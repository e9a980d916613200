"""How large a partition may be, and what memory it needs on its way to the writer."""

from math import ceil

import numpy as np

from gpusort.formats.base import Job, Reader, Writer
from gpusort.pipeline import groups
from gpusort.pipeline.plan import Plan
from gpusort.words.plan import equal_shares

_LARGEST_PARTITION = 2**30  # Arrow's and Parquet's offsets have 31 bits
_LARGEST_BUNDLE = 2**32  # of row groups that never become Arrow arrays
_BUNDLED_ROWS = 2**20  # small row groups share a partition, since each has a fixed cost
_FILL = 0.6  # by the mean row, which leaves room for the open blocks, and for uneven rows
_FILL_OF_TWO = 0.45  # each; uneven ones still fit, one at a time


class PartitionBudget:
    def __init__(self, job: Job, reader: Reader, writer: Writer, plan: Plan) -> None:
        self._job, self._reader, self._writer, self._plan = job, reader, writer, plan

    def usual_size(self, rows: int, size: int) -> int:
        """Of a partition, if the job's rows have this size in all."""
        group, writer = self._job.group, self._writer
        tuning = group.tuning
        usual = tuning.cpu_partition_bytes if group.kind == "cpu" else tuning.gpu_partition_bytes
        usual = max(writer.group_bytes or usual, writer.bundle_bytes or 0)
        share = ceil(size / len(self._plan.devices))
        asked = ceil(size * (self._job.spec.row_group_rows or 0) / max(1, rows))
        return max(1, min(usual, share), asked)

    def needs(self, rows: int, size: int, written_size: int) -> tuple[int, int]:
        """On the device and on the host. The rows are sorted first, and encoded then."""
        sorting = self._reader.weight(rows, size)
        encoding = size + self._writer.device_bytes(size)
        host_bytes = self._writer.host_copies * written_size
        if self._job.spec.group_limit:
            host_bytes += groups.HOST_BYTES * rows
        if self._plan.shares_host:
            return max(sorting, size + host_bytes), 0
        return max(sorting, encoding), host_bytes

    def fullness(self, rows: int, size: int, written_size: int) -> float:
        """The share of one task's memory that they take."""
        device_bytes, host_bytes = self.needs(rows, size, written_size)
        plan, writer = self._plan, self._writer
        is_all_on_device = writer.bundle_bytes and not writer.host_copies
        return max(
            device_bytes / plan.device_grant,
            host_bytes / plan.host_grant,
            size / (_LARGEST_BUNDLE if is_all_on_device else _LARGEST_PARTITION),
        )

    def fits(self, rows: int, size: int, written_size: int) -> bool:
        return self.fullness(rows, size, written_size) <= 1

    def expected_size(self) -> int:
        """Before any row is read."""
        rows, size = self._reader.rows, self._reader.size
        return max(1, self._most_rows(rows, size) * size // max(1, rows))

    def even_ranks(self, rows: int, size: int) -> list[int]:
        """Where partitions end if the rows are alike: with the result's row groups and parts, if
        there are enough of those to keep all devices busy, and else in equal shares."""
        most, count = self._most_rows(rows, size), len(self._plan.devices)
        part_rows = self._job.spec.part_rows or rows
        group_rows = self._writer.group_rows or rows
        unit = min(part_rows, group_rows)
        are_too_few = unit >= rows or (count > 1 and rows < 2 * count * unit)
        if unit > most or (are_too_few and not self._job.spec.row_group_rows):
            rounds = ceil(rows / (most * count))  # in each, every device merges one partition
            return sorted(set(equal_shares(rows, count * rounds)) - {0})
        wanted = min(most, ceil(rows / (2 * count * unit)) * unit)
        if part_rows <= wanted:  # a partition is some whole parts
            step = wanted // part_rows * part_rows
            return [*range(step, rows, step), rows]
        # A partition is some row groups, and those begin anew in each part.
        step = wanted // group_rows * group_rows
        starts = np.arange(0, rows, part_rows)[:, None] + np.arange(0, min(part_rows, rows), step)
        return [*starts[(starts > 0) & (starts < rows)].tolist(), rows]

    def _most_rows(self, rows: int, size: int) -> int:
        if not size:
            return max(1, rows)
        fitting = _FILL / self.fullness(rows, size, size)
        group_rows, bundled_rows = self._writer.group_rows or rows, _BUNDLED_ROWS
        if bundle_bytes := self._writer.bundle_bytes:
            # One bundle is encoded while another is written, so a lone device must hold two.
            fill = _FILL_OF_TWO if len(self._plan.devices) == 1 else _FILL
            bundled_rows = ceil(rows * min(bundle_bytes / size, fitting * fill / _FILL))
        most = ceil(rows * min(fitting, self.usual_size(rows, size) / size))
        return max(1, min(most, max(group_rows, bundled_rows)))
