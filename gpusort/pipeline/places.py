"""A job, from its sources to its destination. What lies in S3 passes through the spill folder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from gpusort.devices import DeviceGroup
from gpusort.errors import OptionError
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats.input import Input
from gpusort.formats.result_names import settle_result
from gpusort.memory.heap import choose_arrow_allocator
from gpusort.memory.spill import ensure_disk
from gpusort.pipeline.inputs import sort_inputs
from gpusort.report import FileReport, Progress
from gpusort.spec import SortSpec
from gpusort.storage.destinations import Destination
from gpusort.storage.drafts import open_draft
from gpusort.storage.drafts.base import Claim
from gpusort.storage.scratch import scratch_folder
from gpusort.storage.sources import Source, count_skipped, download, unchanged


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
    timeline, meter, spill_dir = Timeline(), Meter.of(progress), group.limits.spill_dir
    with group.lock:
        choose_arrow_allocator(group.limits)
        destination.check_apart(sources)
        if spec.output == "check" and destination.replaced(sources):
            raise OptionError("The verdict of output=check would replace its source. Name another.")
        with unchanged(sources[:1]):
            format_name = sources[0].format(spec)
        spec, form = settle_result(spec, format_name, sources[0].name, destination.name)
        new_draft = partial(open_draft, destination, form, sources, spill_dir, draft_owner)

        with new_draft() as draft:
            with unchanged(sources), _as_inputs(sources, spill_dir, timeline, meter) as inputs:
                done = sort_inputs(
                    format_name, inputs, draft, new_draft, spec, group, timeline, meter
                )
            if claim or not destination.place.is_local:
                meter.report("store", 1)
            if destination.place.is_local:
                with timeline.span("write"):
                    draft.publish(claim)
            else:
                with timeline.span("store", done.result_bytes):
                    draft.publish(claim, partial(meter.report, "store", 1))
        report = done.report(group, timeline)
    report["input"]["skipped"] = count_skipped(sources)
    return report


@contextmanager
def _as_inputs(
    sources: Sequence[Source], spill_dir: Path | None, timeline: Timeline, meter: Meter
) -> Iterator[list[Input]]:
    """Local files as they are, and copies of those in S3."""
    with ExitStack() as cleanup:
        copies = {}
        if remote := [source for source in sources if not source.place.is_local]:
            size = sum(source.size for source in remote)
            ensure_disk(spill_dir, size, "A copy of the sources in S3")
            folder = cleanup.enter_context(scratch_folder(spill_dir))
            with timeline.span("fetch", size):
                copies = download(remote, folder, partial(meter.report, "fetch", 0))
        yield [copies.get(source) or source.local_input() for source in sources]
