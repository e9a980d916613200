"""Sort one's own files, which need no --allow-path."""

import importlib
import os
from collections.abc import Sequence

from gpusort.devices import DeviceGroup
from gpusort.limits import Limits
from gpusort.memory.heap import choose_arrow_allocator
from gpusort.pipeline.places import sort_places
from gpusort.report import FileReport, Progress
from gpusort.spec import SortSpec
from gpusort.storage.destinations import Destination
from gpusort.storage.place import Place
from gpusort.storage.sources import Source, files_at

_LOADED_LATE = (
    "devices.cpu.rows",
    "devices.cpu.text",
    "formats.arrow_files",
    "formats.arrow_portions",
    "formats.convert.writers",
    "formats.parquet.paged_reader",
    "formats.parquet.reader",
    "pipeline.rows",
)


def sort_files(
    sources: Sequence[str | os.PathLike[str]],
    destination: str | os.PathLike[str],
    spec: SortSpec,
    group: DeviceGroup,
    *,
    progress: Progress | None = None,
    names: Sequence[str] | None = None,
) -> FileReport:
    """Sort the concatenation of `sources`, which messages call by their `names`."""
    files, target = ends_of(sources, destination, spec, names)
    return sort_places(files, target, spec, group, progress=progress)


def ends_of(
    sources: Sequence[str | os.PathLike[str]],
    destination: str | os.PathLike[str],
    spec: SortSpec,
    names: Sequence[str] | None = None,
) -> tuple[list[Source], Destination]:
    named = zip(sources, names or [os.fspath(own) for own in sources], strict=True)
    files = [file for given, name in named for file in files_at(Place.of(given), name)]
    return files, Destination.own(destination, spec, files)


def load_readers(limits: Limits) -> None:
    """Now, so that no job pays for them, in time or against its memory limit."""
    choose_arrow_allocator(limits)
    for module in _LOADED_LATE:
        importlib.import_module(f"gpusort.{module}")
