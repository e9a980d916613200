"""The files that a source stands for."""

import errno
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from gpusort.errors import InputError
from gpusort.formats import format_of
from gpusort.formats.input import Input
from gpusort.spec import FormatName, SortSpec
from gpusort.storage.place import Place

UNFINISHED = "_UNFINISHED"  # lies among the parts in S3 until all of them do

_HEAD_BYTES = 2**20  # of a packed file, enough to unpack its first bytes


class Source(NamedTuple):
    place: Place
    name: str  # for messages, and to tell the format
    size: int

    def format(self, spec: SortSpec) -> FormatName:
        if self.place.is_local:
            return format_of(spec, Input(self.place.path, self.name))
        with tempfile.NamedTemporaryFile(buffering=0) as head:
            head.write(self.place.read(0, min(self.size, _HEAD_BYTES)))
            return format_of(spec, Input(Path(head.name), self.name))


def files_at(place: Place, name: str) -> list[Source]:
    """The file itself, or a folder's own files in name order. As in Arrow's and Spark's datasets,
    names that begin with . or _ are not data."""
    entry = place.entry()
    if entry is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
    if entry.kind == "file":
        return [Source(place, name, entry.size)]
    if entry.kind != "directory":  # a pipe would pass for an empty file
        raise InputError(f"{name!r} is not a regular file. Save the data to one first.")
    entries = place.entries()
    if any(own.place.name == UNFINISHED for own in entries):
        raise InputError(
            f"{name!r} holds {UNFINISHED}, so the sort that writes it has not ended. "
            "Wait for that, or run it again."
        )
    files = [
        Source(own.place, f"{name.rstrip('/')}/{own.place.name}", own.size)
        for own in entries
        if own.kind == "file" and not own.place.name.startswith((".", "_"))
    ]
    if not files:
        raise InputError(
            f"The folder {name!r} has no files to sort; its subfolders, and names that begin with "
            ". or _, are left out. Name the files, or the folder that holds them."
        )
    return files
