"""The files that a source stands for, each in the version that it has when the job begins."""

import errno
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from gpusort.errors import InputError
from gpusort.formats import format_of
from gpusort.formats.input import Constant, FileVersion, Input, SourceChangedError
from gpusort.formats.output import blaming
from gpusort.parallel import Task, spans, within
from gpusort.spec import FormatName, SortSpec
from gpusort.storage import s3
from gpusort.storage.disk import pin, pin_without_links
from gpusort.storage.place import Entry, Place
from gpusort.storage.tables import table_kind

if TYPE_CHECKING:
    import pyarrow as pa

PART_NAME = re.compile(r"part-\d{5}\.\w+(\.gz|\.zst)?")
UNFINISHED = "_UNFINISHED"  # lies in a folder of parts until all of them do

_HEAD_BYTES = 2**20  # of a packed file, enough to unpack its first bytes
_CHUNKS_AT_ONCE = 8

# Takes a file's place and name, and gives where it leads, or raises if that is not allowed.
Confine: TypeAlias = Callable[[Place, str], Place]


class Source(NamedTuple):
    place: Place
    name: str  # for messages, and to tell the format
    size: int
    version: FileVersion | None = None  # of a local file that others may write
    etag: str | None = None  # of an S3 object
    folder: Place | None = None  # the resolved folder, if the user named that and not this file
    parts: tuple["Source", ...] = ()  # if it lies in S3 as these objects, one after another
    constants: tuple[Constant, ...] = ()
    table_schema: "pa.Schema | None" = None  # of the lake table that it is a file of

    def local_input(self) -> Input:
        return self.input_at(self.place.path)

    def input_at(self, path: Path) -> Input:
        """The path is the file's own, or that of an S3 object's copy."""
        return Input(
            path, self.name, self.version, constants=self.constants, table_schema=self.table_schema
        )

    def format(self, spec: SortSpec) -> FormatName:
        if self.place.is_local:
            return format_of(spec, self.local_input())
        with tempfile.NamedTemporaryFile(buffering=0) as head:
            head.write(self.read(0, min(self.size, _HEAD_BYTES)))
            return format_of(spec, Input(Path(head.name), self.name))

    def read(self, start: int, stop: int) -> bytes:
        if start >= stop:
            return b""
        if self.place.is_local:
            with self.local_input().open() as file:
                return os.pread(file.fileno(), stop - start, start)
        pieces, offset = [], 0
        for part in self.parts or (self,):
            if start < offset + part.size and offset < stop:
                pieces.append(
                    part._read_object(max(start - offset, 0), min(stop - offset, part.size))
                )
            offset += part.size
        return b"".join(pieces)

    def _read_object(self, start: int, stop: int) -> bytes:
        try:
            return s3.read(self.place.url, start, stop, self.etag)
        except s3.ConflictError:
            raise SourceChangedError.of(self.name, "replaced") from None
        except FileNotFoundError:
            raise SourceChangedError.of(self.name, "removed") from None


def files_at(place: Place, name: str, confine: Confine | None = None) -> list[Source]:
    """The file itself, or a folder's own files in name order. With `confine`, the place must have
    come from it, and no link that has changed since then is followed."""
    entry = place.entry()
    if entry is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
    if entry.kind != "directory":
        return [_source(entry, name, confine)]

    folder = place if confine else place.resolved()
    entries = folder.entries()
    if any(own.place.name == UNFINISHED for own in entries):
        raise InputError(
            f"{name!r} holds {UNFINISHED}, so the sort that writes it has not ended. "
            "Wait for that, or run it again."
        )
    if kind := table_kind(folder, entries):
        raise InputError(
            f"{name!r} belongs to a table in the {kind} format, whose files also hold rows that "
            "were deleted or replaced. Export its current rows to Parquet, and sort those."
        )
    files = [
        _source(own, f"{name.rstrip('/')}/{own.place.name}", confine)._replace(folder=folder)
        for own in entries
        if own.kind == "file" and is_data(own.place.name)
    ]
    if not files:
        raise InputError(
            f"The folder {name!r} has no files to sort; its subfolders, and names that begin with "
            ". or _, are left out. Name the files, or the folder that holds them."
        )
    # Another sort may have replaced the parts between the listing and the first file's version.
    if (
        (parts := _part_names(entries))
        and folder.is_local
        and parts != _part_names(folder.entries())
    ):
        raise SourceChangedError.of(name, "replaced")
    return files


def is_data(name: str) -> bool:
    """Of a file in a folder, by the rule of Arrow's and Spark's datasets."""
    return not name.startswith((".", "_"))


@contextmanager
def unchanged(sources: Sequence[Source]) -> Iterator[None]:
    """Fail the block if a local file has changed by its end. That also explains any error in it,
    which would call the file damaged. Each read of an S3 object checks for itself."""
    inputs = [source.local_input() for source in sources if source.place.is_local]
    try:
        yield
    except Exception:
        for file in inputs:
            file.check_unchanged()
        raise
    for file in inputs:
        file.check_unchanged()


def download(
    sources: Sequence[Source], folder: Path, tick: Callable[[], None]
) -> dict[Source, Input]:
    """Copies of S3 objects. `tick` is called as the bytes move, and stops them by raising."""
    copies = {own: own.input_at(folder / f"input-{index}") for index, own in enumerate(sources)}

    def copy_chunk(source: Source, span: slice) -> None:
        tick()
        with copies[source].path.open("r+b") as file:
            file.seek(span.start)
            file.write(source.read(span.start, span.stop))

    for copy in copies.values():
        copy.path.touch()
    tasks = (
        Task(1, partial(copy_chunk, source, span))
        for source in copies
        for span in spans(source.size, s3.CHUNK_BYTES)
    )
    list(within(_CHUNKS_AT_ONCE, tasks, _CHUNKS_AT_ONCE))
    return copies


def _part_names(entries: Sequence[Entry]) -> list[str]:
    names = (own.place.name for own in entries)
    return [name for name in names if name == UNFINISHED or PART_NAME.fullmatch(name)]


def _source(entry: Entry, name: str, confine: Confine | None) -> Source:
    place = confine(entry.place, name) if confine else entry.place
    if not place.is_local:
        return Source(place, name, entry.size, etag=entry.etag)
    with blaming(place.path), (pin_without_links if confine else pin)(place.path) as path:
        if not path.is_file():  # a pipe would pass for an empty file
            raise InputError(f"{name!r} is not a regular file. Save the data to one first.")
        with path.open("rb", buffering=0) as file:
            version = FileVersion.of(os.fstat(file.fileno()))
    return Source(place, name, version.size, version)
