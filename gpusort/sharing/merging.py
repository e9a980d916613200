"""The third stage: a task merges one stretch of the result into parts, which nobody sees yet."""

import numpy as np

from gpusort.formats.portion import NotShareableError, Portion
from gpusort.pipeline.driver import Sort
from gpusort.pipeline.plan import Plan
from gpusort.pipeline.rows import write_parts
from gpusort.sharing.cuts import BLOCK_NUMBER, narrowed, rows_in_each_part
from gpusort.sharing.reports import MergeReport, SplitReport, name_of
from gpusort.sharing.run_reader import SharedRuns
from gpusort.sharing.schedule import Task
from gpusort.sharing.shared_job import SharedJob, digest_of
from gpusort.storage.drafts import open_draft_in


def merge(shared: SharedJob, task: Task, split_serial: int) -> None:
    folder, split_name, timeline = shared.folder, name_of("split", split_serial), shared.timeline
    split = folder.load(split_name, SplitReport)
    merges = split.merges
    assert merges is not None
    cut, part_rows = merges.cuts[task.number], rows_in_each_part(shared.spec)
    size = 2 * len(merges.runs) * BLOCK_NUMBER.itemsize
    data = (folder.place / f"{split_name}.blocks").read(
        task.number * size, (task.number + 1) * size
    )
    blocks = np.frombuffer(data, BLOCK_NUMBER).reshape(-1, 2)

    top = Portion(0, shared.plan.portions, split.agreed, is_top=True)
    first_part = cut.start // part_rows if part_rows else None
    with (
        shared.opened(top) as (job, reader, writer),
        open_draft_in(shared.series, shared.target, first_part) as draft,
    ):
        with timeline.span("spill"):
            shared_runs = SharedRuns(folder, merges.runs, merges.layout)
            skipped, room = merges.skipped[task.number], job.store.host.capacity // 16
            runs, stretch = narrowed(shared_runs.with_blocks(blocks), cut, skipped, room)
            shared_runs.fetch_ahead(runs, job)
        reader.stand_for(
            sum(int(np.ptp(run.index.borders)) for run in runs),
            sum(int(np.ptp(run.index.sizes)) for run in runs),
        )
        plan = Plan(job, reader)
        reader.prepare(plan.each_share, job.meter)
        if digest_of(reader.form()) != merges.form:
            raise NotShareableError("its workers' devices differ too much in their free memory")
        sort = Sort(job, reader, writer, plan)
        timeline.begin_stage("write")
        pieces = sort.merge_runs(runs, shared.meter.part(0.05, 1), stretch)
        write_parts(pieces, job, writer, draft.next_file)
        with timeline.span("write" if shared.destination.place.is_local else "store"):
            parts = draft.hand_over()
        timeline.moved("write", draft.size)
        work = shared.work("merge", sort.costs(), job.store.spilled_bytes)
    folder.save(
        name_of("merge", task.serial), MergeReport(work=work, proof=sort.proof, parts=parts)
    )
