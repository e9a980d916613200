"""A sort from and to any place. What lies in S3 passes through the spill folder."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

from gpusort.devices import DeviceGroup
from gpusort.files import sort_files
from gpusort.parallel import Task, within
from gpusort.report import FileReport, Phase, Progress
from gpusort.spec import SortSpec
from gpusort.spill import ensure_disk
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
    began, spill_dir = time.perf_counter(), group.limits.spill_dir
    progress = progress or (lambda phase, fraction: None)
    with ExitStack() as cleanup:
        scratch = cache(lambda: cleanup.enter_context(scratch_folder(spill_dir)))
        remote = [source for source in sources if not source.place.is_local]
        if fetched_bytes := sum(source.size for source in remote):
            ensure_disk(spill_dir, fetched_bytes, "A copy of the sources in S3")
        copies = _fetched(remote, scratch(), partial(progress, "fetch", 0)) if remote else {}
        fetched = time.perf_counter()

        if not destination.is_local:
            draft = scratch() / "result"
        paths = [copies.get(place) or place.path for place, *_ in sources]
        names = [source.name for source in sources]
        report = sort_files(
            paths, draft or destination.path, spec, group, progress=progress, names=names
        )

        written = time.perf_counter()
        if draft:
            progress("store", 1)
            before_publishing()
            publish(draft, destination, partial(progress, "store", 1))
        metrics, ended = report["metrics"], time.perf_counter()
    if remote:
        metrics["phases"].insert(
            0, Phase(name="fetch", seconds=fetched - began, bytes=fetched_bytes)
        )
    if not destination.is_local:
        size = report["result_bytes"]
        metrics["phases"].append(Phase(name="store", seconds=ended - written, bytes=size))
    metrics["total_seconds"] += fetched - began + ended - written
    return report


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
