"""A result is written as a draft, which is published in one step once it is whole."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from secrets import token_hex
from typing import NamedTuple

from gpusort.storage import s3
from gpusort.storage.destinations import Destination
from gpusort.storage.drafts import in_s3, on_disk
from gpusort.storage.drafts.base import Draft, Target
from gpusort.storage.parts import UNFINISHED, entries_below
from gpusort.storage.place import Place
from gpusort.storage.scratch import scratch_folder


class Series(NamedTuple):
    """Drafts on any hosts, of which the last takes over the others' parts."""

    owner: str
    stamp: str
    notes: Place  # a folder that all the hosts share, for the notes of their uploads


@contextmanager
def open_draft(
    target: Target, owner: str = "sort", series: Series | None = None
) -> Iterator[Draft]:
    """Nothing of it is left after the block, but what was published."""
    place = target.destination.place
    if place.is_local:
        with on_disk.draft_folder(place, owner) as (parent, folder):
            yield on_disk.LocalDraft(target, folder, parent)
        return
    with scratch_folder(target.limits.spill_dir) as folder:
        notes, stamp = (series.notes, series.stamp) if series else (Place.of(folder), token_hex(16))
        with closing(in_s3.S3Draft(target, folder, notes, stamp)) as draft:
            yield draft


@contextmanager
def open_draft_in(series: Series, target: Target, first_part: int | None) -> Iterator[Draft]:
    """For some of the parts. The number of the first may not be known yet."""
    place = target.destination.place
    if place.is_local:
        with on_disk.lasting_folder(place, series.owner) as (parent, folder):
            yield on_disk.LocalDraft(target, folder, parent)
        return
    with open_draft(target, series=series) as draft:
        assert isinstance(draft, in_s3.S3Draft)
        draft.first_part, draft.knows_numbers = first_part or 0, first_part is not None
        yield draft


def stamp_at(destination: Destination) -> str | None:
    """That of the draft which was published there. A folder's is that of its marker, if it
    has one, and else that of its first part."""
    place, entry = destination.place, destination.place.entry()
    if entry and entry.kind == "directory":
        entry = (place / UNFINISHED).entry() or next(entries_below(place), None)
    if entry is None:
        return None
    return on_disk.stamp_of(entry.place.path) if place.is_local else s3.stamp_of(entry.place.url)
