"""A job, from its sources to its destination. What lies in S3 passes through the spill folder."""

from collections.abc import Sequence
from functools import partial

from gpusort.devices import DeviceGroup
from gpusort.errors import OptionError
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats.result_names import settle_result
from gpusort.memory.heap import choose_arrow_allocator
from gpusort.pipeline.fetching import as_inputs
from gpusort.pipeline.inputs import Sorted, sort_inputs
from gpusort.report import FileReport, Progress
from gpusort.spec import TEXT_FORMATS, SortSpec
from gpusort.storage.destinations import Destination
from gpusort.storage.drafts import open_draft
from gpusort.storage.drafts.base import Claim
from gpusort.storage.sources import Source, count_skipped, local_inputs, unchanged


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
    spill_dir = group.limits.spill_dir
    destination.check_apart(sources)
    if spec.output == "check" and destination.replaced(sources):
        raise OptionError("The verdict of output=check would replace its source. Name another.")
    with unchanged(local_inputs(sources[:1])):
        format_name = sources[0].format(spec)
    if format_name in TEXT_FORMATS:
        _check_folders_are_kept(destination, sources, spec)
    spec, form = settle_result(spec, format_name, sources[0].name, destination.name)
    new_draft = partial(open_draft, destination, form, sources, spill_dir, draft_owner)

    with new_draft() as draft:
        with as_inputs(sources, spill_dir, timeline, meter) as inputs:
            done = sort_inputs(format_name, inputs, draft, new_draft, spec, group, timeline, meter)
        if claim or not destination.place.is_local:
            meter.report("store", 1)
        if destination.place.is_local:
            with timeline.span("write"):
                draft.publish(claim)
        else:
            with timeline.span("store", done.result_bytes):
                draft.publish(claim, partial(meter.report, "store", 1))
    return done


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
