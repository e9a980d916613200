"""The files that a source stands for, each in the version that it has when the job begins."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpusort import hive
from gpusort.errors import InputError
from gpusort.formats import format_of
from gpusort.formats.input import HEAD_BYTES, Constant, FileVersion, Input, SourceChangedError
from gpusort.formats.ranged_input import RangedInput
from gpusort.keys import Array
from gpusort.parallel import in_parallel, spans
from gpusort.spec import FormatName, SortSpec
from gpusort.storage import s3
from gpusort.storage.disk import find, find_without_links
from gpusort.storage.globs import Glob, split_glob
from gpusort.storage.place import Entry, Place
from gpusort.storage.search import Confine, Search
from gpusort.storage.tables import is_delta_table

if TYPE_CHECKING:
    import pyarrow as pa

    from gpusort.storage.delta.snapshot import Snapshot

_REQUEST_BYTES, _REQUESTS_AT_ONCE = 2**22, 8


class Source(NamedTuple):
    place: Place
    name: str  # for messages, and to tell the format
    size: int
    version: FileVersion | None = None  # of a local file that others may write
    etag: str | None = None  # of an S3 object
    search: Search | None = None  # that found it, if the user named a folder or a glob
    parts: tuple["Source", ...] = ()  # if it lies in S3 as these objects, one after another
    constants: tuple[Constant, ...] = ()
    table_schema: "pa.Schema | None" = None  # of the lake table that it is a file of
    table: "Snapshot | None" = None  # that table's version
    head: bytes | None = None  # of that `version`, which spares opening the file to tell its format

    def as_input(self) -> Input:
        described = self.name, self.version, None, self.constants, self.table_schema, self.head
        if self.place.is_local:
            return Input(self.place.path, *described)
        return RangedInput(Path(), *described, length=self.size, fetch=self._fetch)

    def format(self, spec: SortSpec) -> FormatName:
        return format_of(spec, self.as_input())

    def read(self, start: int, stop: int) -> bytes:
        return self.as_input().read(start, stop)

    def _fetch(self, position: int, chunk: Array) -> None:
        """By several requests at once, since one connection to S3 is slow."""
        requests, offset = [], 0
        for part in self.parts or (self,):
            start = max(position, offset)
            own = chunk[start - position : max(0, offset + part.size - position)]
            for span in spans(own.size, _REQUEST_BYTES):
                requests.append((part, start - offset + span.start, own[span]))
            offset += part.size
        in_parallel(lambda own: own[0]._read_object(*own[1:]), requests, _REQUESTS_AT_ONCE)

    def _read_object(self, start: int, into: Array) -> None:
        try:
            s3.read_into(self.place.url, start, into.data, self.etag)
        except s3.ConflictError:
            raise SourceChangedError.of(self.name, "replaced") from None
        except FileNotFoundError:
            raise SourceChangedError.of(self.name, "removed") from None


def files_at(place: Place, name: str, confine: Confine | None = None) -> list[Source]:
    """The file itself, or in name order those of a folder or a glob, or those of a Delta table.
    With `confine`, the place must be what it gave for this name, and no link that has changed since
    then is followed."""
    entry, as_named = place.entry(), Place.of(name) if confine else place
    if entry is None:
        # A name may be only a label, as an upload's is, and must then lead nowhere.
        if "*" not in name or Place.of(name) != as_named:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
        return _matches(name, confine)
    if entry.kind != "directory":
        constants = _constants(as_named.parent, ())
        return [source_of(entry, name, confine)._replace(constants=constants)]

    folder = place if confine else place.resolved()
    if is_delta_table(folder):
        from gpusort.storage.delta.sources import table_files  # it loads Arrow

        return table_files(folder, name, confine)
    search = Search(name, folder, f"{name.rstrip('/')}/", Glob(), confine)
    if files := _found_by(search, as_named, confine):
        return files
    raise InputError(
        f"The folder {name!r} has no files to sort; subfolders other than name=value, and names "
        "that begin with . or _, are left out. Name the files, or give a glob such as "
        f"{search.name_of(['**', '*.parquet'])!r}."
    )


def count_skipped(sources: Sequence[Source]) -> int:
    """The subfolders that their folders and globs left out."""
    return sum(search.skipped for search in {source.search for source in sources} if search)


def _matches(pattern: str, confine: Confine | None) -> list[Source]:
    fixed, glob = split_glob(pattern)
    as_named = Place.of(fixed)
    root = confine(as_named, pattern) if confine else as_named.resolved()
    entry, search = root.entry(), Search(pattern, root, fixed, glob, confine)
    if entry and entry.kind == "directory" and (files := _found_by(search, as_named, confine)):
        return files
    raise InputError(
        f"No file matches {pattern!r}. Check it: * stands for any part of one name, unless that "
        "begins with . or _, and ** for any number of folders."
    )


def _found_by(search: Search, root_as_named: Place, confine: Confine | None) -> list[Source]:
    constants_in = cache(partial(_constants, root_as_named))
    files = [
        source_of(entry, search.name_of(steps), confine)._replace(
            search=search, constants=constants_in(steps[:-1])
        )
        for steps, entry in search.run()
    ]
    search.check_parts_unchanged()
    return files


def _constants(named: Place, folders_below: Sequence[str]) -> tuple[Constant, ...]:
    """From the `name=value` folders of a file's path. Of two with one name, the deeper counts."""
    constants = {}
    for folders, is_named in (
        (os.path.normpath(named.url).split("/"), True),
        (folders_below, False),
    ):
        for column, value in map(hive.column_and_value, filter(hive.is_partition, folders)):
            constants[column] = Constant(column, value, only_if_varied=is_named)
    return tuple(constants.values())


@contextmanager
def unchanged(inputs: Sequence[Input]) -> Iterator[None]:
    """Fail the block if a local file has changed by its end. That also explains any error in it,
    which would call the file damaged. Each read of an S3 object checks for itself."""
    try:
        yield
    except Exception:
        for file in inputs:
            file.check_unchanged()
        raise
    for file in inputs:
        file.check_unchanged()


def source_of(entry: Entry, name: str, confine: Confine | None) -> Source:
    place = confine(entry.place, name) if confine else entry.place
    if not place.is_local:
        return Source(place, name, entry.size, etag=entry.etag)
    try:
        found = (find_without_links if confine else find)(place.url)
        try:
            return _opened(found, place, name)
        finally:
            os.close(found)
    except OSError as error:
        raise OSError(error.errno, error.strerror, place.url) from None


def _opened(found: int, place: Place, name: str) -> Source:
    """There may be thousands, for which plain system calls are several times quicker than paths."""
    if not stat.S_ISREG(os.fstat(found).st_mode):  # a pipe would pass for an empty file
        raise InputError(f"{name!r} is not a regular file. Save the data to one first.")
    file = os.open(f"/proc/self/fd/{found}", os.O_RDONLY)
    try:
        version = FileVersion.of(os.fstat(file))
        return Source(place, name, version.size, version, head=os.read(file, HEAD_BYTES))
    finally:
        os.close(file)
