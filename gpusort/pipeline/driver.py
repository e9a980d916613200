"""The one driver, for every format and size:

    read -> batch -> sort -> run -> exact split -> merge -> verify -> select -> encode

Each step runs on the device that holds the rows. Size changes only where the runs wait.
"""

from collections import Counter
from collections.abc import Generator
from contextlib import closing
from typing import Any

from gpusort.devices import Device
from gpusort.figures.metrics import Costs
from gpusort.figures.progress import Meter
from gpusort.formats.base import Job, Reader, Writer
from gpusort.pipeline.budget import PartitionBudget
from gpusort.pipeline.merge import Merge, Merged, merge_groups
from gpusort.pipeline.plan import Plan
from gpusort.pipeline.run import Run
from gpusort.pipeline.runs import RunMaker
from gpusort.pipeline.selection import Selection
from gpusort.words.verify import failure


class Sort:
    def __init__(self, job: Job, reader: Reader, writer: Writer) -> None:
        self._job, self._reader, self._writer = job, reader, writer
        self._plan = plan = Plan(job, reader)
        self._budget = PartitionBudget(job, reader, writer, plan)
        self._maker = RunMaker(job, reader, plan, self._budget.expected_size())
        self._produced: Counter[Device] = Counter()
        job.group.reset_ledgers(len(plan.devices), is_open=True)

    @property
    def rows(self) -> int:
        """Of the input, once it is read."""
        return self._maker.rows

    def costs(self) -> Costs:
        devices = self._plan.devices
        return Costs(devices, [self._produced[device] for device in devices], self._plan.fewest)

    def result(self, meter: Meter) -> Generator[tuple[Any, int], None, None]:
        """What the writer makes of each batch of the result, and its rows. None spans two parts.

        The result is verified only when this ends without an error.
        """
        job, reader = self._job, self._reader
        reading = meter.part(0, 0.5)
        if reader.prepare(self._plan.each_share, reading.part(0, 0.7)):
            reading = reading.part(0.7, 1)
        runs = self._maker.make_all(reading.counter(reader.rows))
        if not reader.has_read_all(self.rows):
            raise failure("some rows of the input were not read")
        job.timeline.begin_stage("write")
        if not runs:
            return
        meter.report("split", 0.5)
        merge = Merge(job, self._plan, self._budget, self._few_enough(runs, meter))
        advance = meter.part(0.5, 1).counter(merge.rows)
        advance("merge", 0)
        threads = max(
            self._plan.tasks_at_once, job.store.host_threads if self._writer.host_copies else 2
        )
        cores = job.store.host_threads // min(threads, merge.tasks_at_once())
        selection = Selection(job, self._writer, max(1, cores))
        due = 0
        with closing(merge.results(selection.encode, threads, selection.give_up)) as partitions:
            for device, rows, eligible_rows, encoded in partitions:
                due += eligible_rows
                while encoded:
                    self._produced[device] += encoded[0][1]
                    with job.timeline.span("write"):
                        yield encoded.pop(0)
                advance("write", rows)
        if job.spec.limit is not None:
            due = min(due, job.spec.limit)
        if self._produced.total() != due:
            raise failure(f"it has {self._produced.total()} rows in place of {due}")

    def _few_enough(self, runs: list[Run], meter: Meter) -> list[Run]:
        """Far beyond the memory, there are too many runs for one merge, and it takes passes."""
        chains = [[run] for run in runs]
        while len(groups := merge_groups(chains, self._budget)) > 1:
            self._job.store.start_new_file()
            chains = [
                self._merged([run for chain in own for run in chain], meter) for own in groups
            ]
        return [run for chain in chains for run in chain]

    def _merged(self, runs: list[Run], meter: Meter) -> list[Run]:
        def keep(merged: Merged) -> Run:
            meter.report("merge", 0.5)
            device, batch = merged.device, merged.batch
            with device.working("merge"):
                batch = device.rows.slice(batch, merged.repeated, batch.rows)
            return self._maker.store(device, batch, merged.fingerprint)

        merge = Merge(self._job, self._plan, self._budget, runs)
        chain = list(merge.results(keep, self._plan.tasks_at_once, lambda number: None))
        for run in runs:
            self._job.store.release(run.stored)
        return chain
