"""The second stage: one task settles what the portions have found, and cuts their runs."""

from collections.abc import Sequence

from gpusort.formats.portion import Findings, NotShareableError, Portion
from gpusort.keys.fingerprint import MODULUS
from gpusort.pipeline.plan import Plan
from gpusort.report import KeyInfo
from gpusort.sharing.cuts import find_blocks, find_cuts
from gpusort.sharing.reports import Merges, RunsReport, SortedPortion, SplitReport, name_of
from gpusort.sharing.run_places import joined_layout
from gpusort.sharing.run_reader import SharedRuns
from gpusort.sharing.schedule import Next, Task
from gpusort.sharing.shared_job import SharedJob, digest_of
from gpusort.words.verify import failure

# A portion that could not be read without the first findings may add some of its own.
_MOST_SPLITS = 3


def split(
    shared: SharedJob, task: Task, serials: Sequence[int], earlier: Findings | None, splits: int
) -> Next:
    """The `serials` are those of the portions' runs. There have been so many `splits` before."""
    name = name_of("split", task.serial)
    reports = shared.folder.load_all([name_of("runs", own) for own in serials], RunsReport)
    agreed = _pooled(earlier or {}, reports)
    with shared.opened(Portion(0, len(reports), agreed, is_top=True)) as (job, reader, _):
        reader.prepare(Plan(job, reader).each_share, job.meter)
        form, room = digest_of(reader.form()), job.store.host.capacity // 16
    portions = [report.portion for report in reports]
    again = [n for n, own in enumerate(portions) if own is None or (own.rows and own.form != form)]
    merges = None
    if not again:
        merges = _merges(shared, name, list(filter(None, portions)), form, reader.keys, room)
    elif splits + 1 == _MOST_SPLITS:
        raise _unlike_portions()
    shared.folder.save(name, SplitReport(work=shared.work("split"), agreed=agreed, merges=merges))
    return Next("merge", list(range(len(merges.cuts)))) if merges else Next("runs", again)


def _pooled(earlier: Findings, reports: Sequence[RunsReport]) -> Findings:
    pooled = {topic: dict.fromkeys(findings) for topic, findings in earlier.items()}
    for report in reports:
        for topic, finding in report.findings.items():
            pooled.setdefault(topic, {})[finding] = None
    return {topic: list(findings) for topic, findings in pooled.items()}


def _merges(
    shared: SharedJob,
    name: str,
    portions: Sequence[SortedPortion],
    form: str,
    keys: list[KeyInfo],
    room: int,
) -> Merges:
    """It also writes the file of each merge's blocks."""
    if {own.coverage.whole for own in portions} != {sum(own.coverage.own for own in portions)}:
        raise failure("some rows of the input were not read")
    if not (places := [place for own in portions for place in own.runs]):
        raise NotShareableError("its result has no rows")
    layout = joined_layout([own.layout for own in portions if own.layout])
    if layout is None or len({len(place.lanes) for place in places}) > 1:
        raise _unlike_portions()
    shared.meter.report("split", 0.2)
    coarse_runs = SharedRuns(shared.folder, places, layout).with_coarse_indexes()
    cuts = find_cuts(sum(place.rows for place in places), len(portions), shared.spec)
    blocks, skipped = find_blocks(coarse_runs, places, cuts, room)
    shared.folder.write(f"{name}.blocks", blocks.tobytes())
    return Merges(
        form=form,
        layout=layout,
        runs=places,
        cuts=cuts,
        skipped=skipped,
        fingerprint=sum(own.fingerprint for own in portions) % MODULUS,
        rows=sum(own.rows for own in portions),
        keys=keys,
    )


def _unlike_portions() -> NotShareableError:
    return NotShareableError("the portions of its input differ in their keys or their columns")
