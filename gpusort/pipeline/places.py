"""A job, from its sources to its destination."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from gpusort.devices import DeviceGroup
from gpusort.errors import InputError, OptionError
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats.result_names import ResultForm, settle_result
from gpusort.memory.heap import choose_arrow_allocator
from gpusort.pipeline.attempt import Outcome, sort_once
from gpusort.pipeline.inputs import Sorted, clustering_measure, sort_with_baseline
from gpusort.report import FileReport, Progress
from gpusort.spec import TEXT_FORMATS, FormatName, SortSpec
from gpusort.storage.destinations import Destination
from gpusort.storage.drafts import open_draft
from gpusort.storage.drafts.base import Claim, Draft, Target
from gpusort.storage.sources import Source, count_skipped, unchanged


def sort_places(
    sources: Sequence[Source],
    destination: Destination,
    spec: SortSpec,
    group: DeviceGroup,
    *,
    progress: Progress | None = None,
    draft_owner: str = "sort",
    claim: Claim | None = None,
) -> FileReport:
    """A service finds drafts by their owner, and ties publishing to its record by the `claim`."""
    if not sources:
        raise OptionError("There is no input. Name at least one file.")
    timeline, meter = Timeline(), Meter.of(progress)
    with group.lock:
        choose_arrow_allocator(group.limits)
        if destination.is_table_of(sources):
            from gpusort.pipeline.rewrite import rewrite_table  # it needs the extra delta

            done = rewrite_table(
                sources, destination, spec, group, timeline, meter, draft_owner, claim
            )
        else:
            done = _sort_and_publish(
                sources, destination, spec, group, timeline, meter, draft_owner, claim
            )
        report = done.report(group, timeline)
    report["input"]["skipped"] = count_skipped(sources)
    return report


def _sort_and_publish(
    sources: Sequence[Source],
    destination: Destination,
    spec: SortSpec,
    group: DeviceGroup,
    timeline: Timeline,
    meter: Meter,
    draft_owner: str,
    claim: Claim | None,
) -> Sorted:
    format_name, spec, form = settle_job(sources, destination, spec)
    inputs, is_local = [source.as_input() for source in sources], destination.place.is_local
    tick = partial(meter.report, "write" if is_local else "store", 0)
    target = Target(destination, form, sources, group.limits, tick)
    new_draft = partial(open_draft, target, draft_owner)

    def sort(spec: SortSpec, draft: Draft, timeline: Timeline, meter: Meter) -> Outcome:
        return sort_once(format_name, inputs, group, spec, draft.next_file, timeline, meter)

    with new_draft() as draft:
        with unchanged(inputs):
            outcome, baseline = sort_with_baseline(sort, spec, draft, new_draft, timeline, meter)
            measure = clustering_measure(spec, outcome, inputs, group)
            clustering = measure(draft.as_inputs()) if is_local else []
        if claim or not is_local:
            meter.report("store", 1)
        with timeline.span("write") if is_local else timeline.span("store", draft.size):
            draft.publish(claim)
        if not is_local:
            with suppress(OSError, InputError):  # another sort may have replaced it already
                clustering = measure(draft.as_inputs())
    size = sum(source.size for source in sources)
    return Sorted(format_name, size, draft.size, outcome, baseline, clustering)


def settle_job(
    sources: Sequence[Source], destination: Destination, spec: SortSpec
) -> tuple[FormatName, SortSpec, ResultForm]:
    """The input's format; the options, with their defaults; and what the result will be."""
    destination.check_apart(sources)
    if spec.output == "check" and destination.replaced(sources):
        raise OptionError("The verdict of output=check would replace its source. Name another.")
    with unchanged([sources[0].as_input()]):
        format_name = sources[0].format(spec)
    if format_name in TEXT_FORMATS:
        _check_folders_are_kept(destination, sources, spec)
    return format_name, *settle_result(spec, format_name, sources[0].name, destination.name)


def _check_folders_are_kept(
    destination: Destination, sources: Sequence[Source], spec: SortSpec
) -> None:
    """A name=value folder is no column of text, so replacing it could lose its value for good."""
    kept = {key.column for key in spec.partition_by or ()}
    for source in destination.replaced(sources) if destination.in_parts else ():
        if lost := [own.name for own in source.constants if own.name not in kept]:
            raise OptionError(
                f"Sorting {destination.given!r} in place would remove its folders {lost[0]}=..., "
                "whose values its files may lack. Name another destination."
            )
