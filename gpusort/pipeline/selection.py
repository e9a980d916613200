"""From partitions to the writer: `unique`, `limit`, and the ends of parts and row groups."""

import sys
import threading
from concurrent.futures import CancelledError
from itertools import pairwise
from typing import Any, NamedTuple

from gpusort.devices import Device
from gpusort.formats.base import Job, Writer
from gpusort.pipeline.merge import Merged
from gpusort.pipeline.sorting import distinct


class Encoded(NamedTuple):
    device: Device
    merged_rows: int
    eligible_rows: int  # that it would keep without a `limit`, by the audit
    batches: list[tuple[Any, int]]  # as the writer has encoded them, and their rows


class Selection:
    """Partitions come on many threads. Each must know how many rows those before it have kept."""

    def __init__(self, job: Job, writer: Writer, threads: int) -> None:
        self._job, self._writer, self._threads = job, writer, threads
        self._counted = threading.Condition()
        self._partitions = self._rows = 0  # that have been counted
        self._failed = sys.maxsize  # the first partition that has failed

    def encode(self, merged: Merged) -> Encoded:
        spec, device, batch = self._job.spec, merged.device, merged.batch
        if spec.unique:
            batch = distinct(device, batch, merged.audit, "merge")
        first, kept = merged.repeated, batch.rows - merged.repeated
        before = self._count(merged.number, kept)
        if spec.limit is not None:
            kept = max(0, min(kept, spec.limit - before))
        encoded = []
        for start, stop in pairwise(self._cuts(before, kept)):
            with device.working("format"):
                rows = device.rows.slice(batch, first + start, first + stop)
            with self._job.timeline.span("write"):
                encoded.append((self._writer.encode(rows, device, self._threads), rows.rows))
        eligible = merged.audit.distinct if spec.unique else merged.batch.rows
        return Encoded(device, merged.batch.rows - first, eligible - first, encoded)

    def give_up(self, number: int) -> None:
        """A partition has failed, so those after it must not wait for its count."""
        with self._counted:
            self._failed = min(self._failed, number)
            self._counted.notify_all()

    def _count(self, number: int, rows: int) -> int:
        """Returns the rows before this partition, once all of them are known."""
        with self._counted:
            self._counted.wait_for(lambda: self._partitions == number or self._failed < number)
            if self._failed < number:
                raise CancelledError  # it is never seen, since the earlier failure comes first
            before = self._rows
            self._partitions, self._rows = self._partitions + 1, before + rows
            self._counted.notify_all()
        return before

    def _cuts(self, before: int, rows: int) -> list[int]:
        part_rows, group_rows = self._job.spec.part_rows, self._writer.group_rows
        parts = sorted(
            {0, rows, *(range(-before % part_rows, rows, part_rows) if part_rows else ())}
        )
        groups = (range(start, stop, group_rows or rows) for start, stop in pairwise(parts))
        return [*(start for own in groups for start in own), rows]
