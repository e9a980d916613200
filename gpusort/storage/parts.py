"""A result in parts: files that are numbered in order, in one folder or in name=value folders."""

import re
from collections.abc import Iterator

from gpusort.errors import OptionError
from gpusort.hive import is_partition
from gpusort.storage.place import Entry, Place

PART_NAME = re.compile(r"part-\d{5}\.\w+(\.gz|\.zst)?")
UNFINISHED = "_UNFINISHED"  # lies in a folder of parts until all of them do

MOST_PARTS = 100_000  # so that their names sort as their numbers do
MOST_FOLDERS = 10_000


def too_many_folders() -> OptionError:
    return OptionError(
        f"partition_by would make over {MOST_FOLDERS:,} folders. Name columns that have fewer "
        "values, such as a day in place of a time."
    )


def entries_below(folder: Place) -> Iterator[Entry]:
    """In name order, with those of each name=value folder in its place. No link is followed."""
    for entry in folder.entries():
        is_link = entry.place.is_local and entry.place.path.is_symlink()
        if entry.kind == "directory" and is_partition(entry.place.name) and not is_link:
            yield from entries_below(entry.place)
        else:
            yield entry


def unnumbered_part(token: str) -> str:
    """The name under which a part goes to S3 if the parts before it are not yet counted."""
    return f"{UNFINISHED}.{token}"


def is_unnumbered_part(entry: Entry) -> bool:
    return entry.kind == "file" and entry.place.name.startswith(unnumbered_part(""))


def is_part(entry: Entry) -> bool:
    return entry.kind == "file" and bool(PART_NAME.fullmatch(entry.place.name))
