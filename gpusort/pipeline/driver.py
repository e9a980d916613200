"""The one driver, for every format and size:

    read -> batch -> sort -> run -> exact split -> merge -> verify -> select -> encode

Each step runs on the device that holds the rows. Size changes only where the runs wait.
"""

from collections import Counter
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device
from gpusort.figures.metrics import Costs
from gpusort.figures.progress import Meter
from gpusort.formats.base import Job, Reader, Writer
from gpusort.formats.guessing import GuessingReader
from gpusort.pipeline.budget import PartitionBudget
from gpusort.pipeline.cluster import ClusterKey
from gpusort.pipeline.derived import DerivedKey
from gpusort.pipeline.folders import Folders
from gpusort.pipeline.merge import Merge, Merged, Proof, Stretch, merge_groups
from gpusort.pipeline.pieces import Encoder, Piece
from gpusort.pipeline.plan import Plan
from gpusort.pipeline.run import Index, Run
from gpusort.pipeline.runs import Keeper, RunMaker
from gpusort.pipeline.selection import Selection
from gpusort.pipeline.shuffle import ShuffleKey
from gpusort.words.verify import failure


class _Finished(NamedTuple):
    """A partition."""

    device: Device
    merged_rows: int
    eligible_rows: int
    pieces: list[Piece]


class Sort:
    """The tasks of a job that workers share each take only some of its steps."""

    proof: Proof  # of the rows that it has merged

    def __init__(self, job: Job, reader: Reader, writer: Writer, plan: Plan | None = None) -> None:
        self._job, self._reader, self._writer = job, reader, writer
        self._plan = plan = plan or Plan(job, reader)
        self._budget = PartitionBudget(job, reader, writer, plan)
        self.folders, self._derived = Folders(job.spec, reader), _derived_key(job, reader)
        self.folders.check_columns()
        self._maker = RunMaker(
            job, reader, plan, self._budget.expected_size(), self._derived, self.folders
        )
        self._produced: Counter[Device] = Counter()
        job.group.reset_ledgers(len(plan.devices), is_open=True)

    @property
    def rows(self) -> int:
        """Of the input, once it is read."""
        return self._maker.rows

    def costs(self) -> Costs:
        devices = self._plan.devices
        return Costs(devices, [self._produced[device] for device in devices], self._plan.fewest)

    def result(self, meter: Meter) -> Generator[Piece, None, None]:
        """The result is verified only when this ends without an error."""
        runs = self.make_runs(meter.part(0, 0.5))
        self._job.timeline.begin_stage("write")
        if runs:
            yield from self.merge_runs(runs, meter.part(0.5, 1))

    def make_runs(self, meter: Meter, keep: Keeper | None = None) -> list[Run]:
        """They wait in the store, unless `keep` finds them another place."""
        reader, each_share = self._reader, self._plan.each_share
        self._maker.keep = keep or self._maker.keep
        if isinstance(reader, GuessingReader) and reader.guess_keys(each_share):
            runs = self._maker.make_all(meter.counter(reader.rows))
            if not reader.confirm_keys(each_share, meter):
                self._maker.discard(runs)
                runs = self._maker.make_all(meter.counter(reader.rows))
        else:
            meter = self._prepare(meter)
            runs = self._maker.make_all(meter.counter(reader.rows))
        if not reader.has_read_all(self.rows):
            raise failure("some rows of the input were not read")
        reader.check_whole_input()
        return runs

    def _prepare(self, meter: Meter) -> Meter:
        """Returns the part of the meter that these passes leave."""
        if self._reader.prepare(self._plan.each_share, meter.part(0, 0.7)):
            meter = meter.part(0.7, 1)
        if self._derived and self._derived.prepare(self._plan.each_share, meter.part(0, 0.4)):
            meter = meter.part(0.4, 1)
        return meter

    def merge_runs(
        self, runs: list[Run], meter: Meter, stretch: Stretch | None = None
    ) -> Generator[Piece, None, None]:
        """Into the result, or into a `stretch` of it."""
        meter.report("split", 0)
        job, rows_before = self._job, stretch.rows_before if stretch else 0
        merge = Merge(job, self._plan, self._budget, self._few_enough(runs, meter), stretch)
        advance = meter.counter(merge.rows)
        advance("merge", 0)
        threads = max(
            self._plan.tasks_at_once, job.store.host_threads if self._writer.host_copies else 2
        )
        at_once = min(threads, merge.tasks_at_once())
        selection = Selection(job.spec, rows_before)
        encoder = Encoder(job, self.folders, self._writer)

        def cores_for(number: int) -> int:
            """Partitions go in rounds. The last may have only a few, which share all the cores."""
            in_earlier_rounds = number - number % at_once
            in_round = min(at_once, merge.partitions - in_earlier_rounds)
            return max(1, job.store.host_threads // in_round)

        def finish(merged: Merged) -> _Finished:
            selected, cores = selection.select(merged), cores_for(merged.number)
            if merged.number < merge.leading_partitions:
                selected = selected._replace(stop=selected.start, eligible_rows=0)
            pieces = encoder.encode(merged.number, merged.device, selected, cores)
            rows = merged.batch.rows - merged.repeated
            return _Finished(merged.device, rows, selected.eligible_rows, pieces)

        def give_up(number: int) -> None:
            selection.give_up(number)
            encoder.give_up(number)

        due = 0
        with closing(merge.results(finish, threads, give_up)) as partitions:
            for device, rows, eligible_rows, pieces in partitions:
                due += eligible_rows
                while pieces:
                    self._produced[device] += pieces[0].rows
                    with job.timeline.span("write"):
                        yield pieces.pop(0)
                advance("write", rows)
        if job.spec.total_limit is not None:
            due = min(due, max(0, job.spec.total_limit - rows_before))
        if self._produced.total() != due:
            raise failure(f"it has {self._produced.total()} rows in place of {due}")
        self.proof = merge.proof

    def as_one_run(
        self, runs: list[Run], meter: Meter
    ) -> Generator[tuple[Device, Batch[Buffer], Index], None, None]:
        """The batches that their merge would be made of, in order."""

        def indexed(merged: Merged) -> tuple[Device, Batch[Buffer], Index]:
            batch = _own_rows(merged)
            advance("merge", batch.rows)
            return merged.device, batch, self._maker.index_of(merged.device, batch)

        merge = Merge(self._job, self._plan, self._budget, self._few_enough(runs, meter))
        advance = meter.counter(merge.rows)
        return merge.results(indexed, self._plan.tasks_at_once, lambda number: None)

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
            meter.report("merge", 0)
            return self._maker.store(merged.device, _own_rows(merged), merged.fingerprint)

        merge = Merge(self._job, self._plan, self._budget, runs)
        chain = list(merge.results(keep, self._plan.tasks_at_once, lambda number: None))
        for run in runs:
            self._job.store.release(run.stored)
        return chain


def _own_rows(merged: Merged) -> Batch[Buffer]:
    with merged.device.working("merge"):
        return merged.device.rows.slice(merged.batch, merged.repeated, merged.batch.rows)


def _derived_key(job: Job, reader: Reader) -> DerivedKey | None:
    if job.spec.cluster:
        return ClusterKey(job, reader)
    return None if job.spec.shuffle is None else ShuffleKey(job, reader)
