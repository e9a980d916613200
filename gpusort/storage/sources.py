"""The files that a source stands for, each in the version that it has when the job begins."""

import errno
import os
import stat
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpusort import hive
from gpusort.errors import InputError
from gpusort.formats import format_of
from gpusort.formats.input import HEAD_BYTES, Constant, FileVersion, Input, SourceChangedError
from gpusort.parallel import Task, spans, within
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

_PACKED_HEAD_BYTES = 2**20  # of a packed file, enough to unpack its first bytes
_CHUNKS_AT_ONCE = 8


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

    def local_input(self) -> Input:
        return self.input_at(self.place.path)

    def input_at(self, path: Path) -> Input:
        """The path is the file's own, or that of an S3 object's copy."""
        return Input(
            path, self.name, self.version, None, self.constants, self.table_schema, self.head
        )

    def format(self, spec: SortSpec) -> FormatName:
        if self.place.is_local:
            return format_of(spec, self.local_input())
        with tempfile.NamedTemporaryFile(buffering=0) as head:
            head.write(self.read(0, min(self.size, _PACKED_HEAD_BYTES)))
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


def local_inputs(sources: Sequence[Source]) -> list[Input]:
    return [source.local_input() for source in sources if source.place.is_local]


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
