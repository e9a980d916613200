"""A job's sources as files on this host. What lies in S3 is copied to the spill folder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats.input import Input
from gpusort.memory.spill import ensure_disk
from gpusort.storage.scratch import scratch_folder
from gpusort.storage.sources import Source, download, local_inputs, unchanged


@contextmanager
def as_inputs(
    sources: Sequence[Source], spill_dir: Path | None, timeline: Timeline, meter: Meter
) -> Iterator[list[Input]]:
    """The block fails if one of the sources changes meanwhile."""
    local = local_inputs(sources)
    with unchanged(local), ExitStack() as cleanup:
        copies = {}
        if remote := [source for source in sources if not source.place.is_local]:
            size = sum(source.size for source in remote)
            ensure_disk(spill_dir, size, "A copy of the sources in S3")
            folder = cleanup.enter_context(scratch_folder(spill_dir))
            with timeline.span("fetch", size):
                copies = download(remote, folder, partial(meter.report, "fetch", 0))
        in_place = iter(local)
        yield [next(in_place) if own.place.is_local else copies[own] for own in sources]
