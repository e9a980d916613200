"""A sort from and to any place. What lies in S3 passes through the spill folder."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

from gpusort.devices import DeviceGroup
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats.input import Input
from gpusort.memory.spill import ensure_disk
from gpusort.parallel import Task, within
from gpusort.pipeline.files import sort_inputs
from gpusort.report import FileReport, Progress
from gpusort.spec import SortSpec
from gpusort.storage.destinations import check_destination, publish
from gpusort.storage.place import Place
from gpusort.storage.scratch import scratch_folder
from gpusort.storage.sources import Source

_DOWNLOADS_AT_ONCE = 2


def sort_places(
    sources: Sequence[Source],
    destination: Place,
    spec: SortSpec,
    group: DeviceGroup,
    *,
    progress: Progress | None = None,
    draft: Path | None = None,
    before_publishing: Callable[[], None] = lambda: None,
) -> FileReport:
    """A local result is written in place, unless there is a `draft` for it to wait at."""
    timeline, meter, spill_dir = Timeline(), Meter.of(progress), group.limits.spill_dir
    with group.lock, ExitStack() as cleanup:
        scratch = cache(lambda: cleanup.enter_context(scratch_folder(spill_dir)))
        copies = {}
        if remote := [source for source in sources if not source.place.is_local]:
            size = sum(source.size for source in remote)
            ensure_disk(spill_dir, size, "A copy of the sources in S3")
            with timeline.span("fetch", size):
                copies = _fetched(remote, scratch(), partial(meter.report, "fetch", 0))

        if not destination.is_local:
            draft = scratch() / "result"
        inputs = [Input(copies.get(place) or place.path, name) for place, name, _ in sources]
        done = sort_inputs(inputs, draft or destination.path, spec, group, timeline, meter)

        if draft:
            meter.report("store", 1)
            before_publishing()
            phase, size = (
                ("write", 0) if destination.is_local else ("store", done.outcome.result_bytes)
            )
            with timeline.span(phase, size):
                publish(draft, destination, partial(meter.report, "store", 1))
        return done.report(group, timeline)


def checked_destination(given: str, spec: SortSpec) -> Place:
    """For one's own files, which are replaced, as by `sort -o`, unless `overwrite` says no."""
    place, overwrite = Place.of(given), spec.overwrite or "overwrite" not in spec.model_fields_set
    if not (place.is_local and overwrite):  # the writer of a local file checks the rest
        check_destination(place, in_parts=bool(spec.part_rows), overwrite=overwrite)
    return place


def _fetched(
    sources: Sequence[Source], folder: Path, tick: Callable[[], None]
) -> dict[Place, Path]:
    copies = {source.place: folder / f"input-{index}" for index, source in enumerate(sources)}
    downloads = (Task(1, partial(place.download, path, tick)) for place, path in copies.items())
    list(within(_DOWNLOADS_AT_ONCE, downloads, _DOWNLOADS_AT_ONCE))
    return copies
