"""Whether a job can be shared, and in how many tasks."""

from collections.abc import Sequence
from math import ceil
from secrets import token_hex

from gpusort import formats
from gpusort.formats.input import Input
from gpusort.formats.portion import NotShareableError
from gpusort.parallel import in_parallel
from gpusort.pipeline.attempt import check_alike
from gpusort.pipeline.places import settle_job
from gpusort.sharing.reports import PLAN, SharedPlan
from gpusort.sharing.shared_job import SharedJob, digests_of
from gpusort.spec import TEXT_FORMATS, SortSpec
from gpusort.storage.sources import Source, count_skipped, unchanged
from gpusort.tuning import Tuning

# Every merge reads from every portion's runs, so more would make the requests too small.
MOST_TASKS = 1024  # in a stage
_TASKS_PER_WORKER = 2  # at least, so that a quick worker can do more than a slow one


def count_tasks(size: int, workers: int, tuning: Tuning) -> int:
    """In each of the two large stages. They fill whole rounds of the workers."""
    rounds = max(_TASKS_PER_WORKER, ceil(size / (workers * tuning.task_bytes)))
    return workers * min(rounds, MOST_TASKS // workers)


def plan_sharing(job: SharedJob, sources: Sequence[Source], workers: int) -> int:
    """Returns the number of portions. Raises NotShareableError, and then has written nothing."""
    format_name, spec, _ = settle_job(sources, job.destination, job.spec)
    _check_options(spec)
    with unchanged(inputs := [source.as_input() for source in sources]):
        check_alike(format_name, spec, inputs[1:])
        if format_name not in TEXT_FORMATS and _any_is_compressed(inputs, spec):
            raise NotShareableError(f"its {format_name} input is compressed as a whole")
    size = sum(source.size for source in sources)
    job.folder.create()
    plan = SharedPlan(
        work=job.work("read"),
        format=format_name,
        sources=list(map(digests_of, sources)),
        input_bytes=size,
        skipped_folders=count_skipped(sources),
        portions=count_tasks(size, workers, job.group.tuning),
        stamp=token_hex(16),
    )
    job.folder.save(PLAN, plan)
    return plan.portions


def _check_options(spec: SortSpec) -> None:
    if spec.output != "sorted":
        raise NotShareableError(f"it has output={spec.output}")
    for option in ("cluster", "baseline"):
        if getattr(spec, option):
            raise NotShareableError(f"it has the option {option}")
    if spec.unique and spec.limit is not None:  # no index tells how many rows are distinct
        raise NotShareableError("it has both unique and limit")


def _any_is_compressed(inputs: Sequence[Input], spec: SortSpec) -> bool:
    def is_compressed(source: Input) -> bool:
        return bool(formats.compression_of(spec, formats.read_head(source), source.name))

    return any(in_parallel(is_compressed, inputs, inputs[0].reads_at_once))
