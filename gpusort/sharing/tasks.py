"""Running one task, of any stage but the commit."""

from gpusort.errors import CapacityError, InputError, OptionError
from gpusort.formats.input import SourceChangedError
from gpusort.formats.portion import NotShareableError
from gpusort.sharing.making_runs import make_runs
from gpusort.sharing.merging import merge
from gpusort.sharing.reports import SplitReport, name_of
from gpusort.sharing.schedule import Next, Schedule, Task
from gpusort.sharing.shared_job import SharedJob
from gpusort.sharing.splitting import split
from gpusort.spec import TEXT_FORMATS


def run_task(shared: SharedJob, schedule: Schedule, task: Task) -> Next | None:
    """Returns what a split has decided. Raises NotShareableError if the job needs one worker."""
    splits = schedule.done["split"]
    if task.stage == "merge":
        merge(shared, task, splits[-1])
        return None
    agreed = (
        shared.folder.load(name_of("split", splits[-1]), SplitReport).agreed if splits else None
    )
    try:
        if task.stage == "split":
            return split(shared, task, schedule.done["runs"], agreed, len(splits))
        make_runs(shared, task, agreed)
    except (CapacityError, InputError, OptionError) as error:
        # The fault may be that of a cut. If it is not, only the whole text tells its line.
        if shared.plan.format in TEXT_FORMATS and not isinstance(error, SourceChangedError):
            raise NotShareableError("a portion of its text could not be read by itself") from error
        raise
    return None
