"""A result is written as a draft, which is published in one step once it is whole."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gpusort.formats.result_names import ResultForm
from gpusort.storage import s3
from gpusort.storage.destinations import Destination
from gpusort.storage.drafts import in_s3, on_disk
from gpusort.storage.drafts.base import Draft
from gpusort.storage.parts import UNFINISHED, entries_below
from gpusort.storage.scratch import scratch_folder
from gpusort.storage.sources import Source


@contextmanager
def open_draft(
    destination: Destination,
    form: ResultForm,
    sources: Sequence[Source] = (),
    spill_dir: Path | None = None,
    owner: str = "sort",
) -> Iterator[Draft]:
    """Nothing of it is left after the block, but what was published."""
    if destination.place.is_local:
        with on_disk.draft_folder(destination.place, owner) as (parent, folder):
            yield on_disk.LocalDraft(destination, form, sources, folder, parent)
    else:
        with scratch_folder(spill_dir) as folder:
            yield in_s3.S3Draft(destination, form, sources, folder)


def stamp_at(destination: Destination) -> str | None:
    """That of the draft which was published there. A folder's is that of its marker, if it
    has one, and else that of its first part."""
    place, entry = destination.place, destination.place.entry()
    if entry and entry.kind == "directory":
        entry = (place / UNFINISHED).entry() or next(entries_below(place), None)
    if entry is None:
        return None
    return on_disk.stamp_of(entry.place.path) if place.is_local else s3.stamp_of(entry.place.url)
