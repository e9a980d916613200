"""An input file, of which a job reads one version.

A job may have more files than it can keep open, so a read may open its file again. It then checks
that the name still leads to the version that the job began with.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from gpusort.errors import InputError
from gpusort.keys import Array

if TYPE_CHECKING:
    import pyarrow as pa

HEAD_BYTES = 8  # which tell a format
_MOST_KEPT_OPEN = 64


class SourceChangedError(InputError):
    @classmethod
    def of(cls, name: str, how: str) -> Self:
        return cls(
            f"{name!r} was {how} while it was being read. "
            "Sort it again once nothing else writes to it."
        )


class FileVersion(NamedTuple):
    device: int
    inode: int
    size: int
    modified: int
    changed: int  # which no program can set back, as `cp -p` does with `modified`

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(
            status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        )


class Constant(NamedTuple):
    """A column that a file does not store, and that has one value in all its rows."""

    name: str
    value: Any  # the text of a `name=value` folder, or None; in a lake table, also an Arrow scalar
    only_if_varied: bool = False  # it is no column if all inputs have the same value


@dataclass(frozen=True)
class Input:
    """Any thread may call any method."""

    path: Path
    name: str  # what messages call the file
    version: FileVersion | None = None  # None for a file of ours, which nothing else writes
    kept: FileIO | None = None  # if it stays open between reads
    constants: tuple[Constant, ...] = ()
    table_schema: "pa.Schema | None" = None  # of the lake table that it is a file of
    head: bytes | None = None  # the first HEAD_BYTES of its version, if they are known

    @property
    def size(self) -> int:
        return self.version.size if self.version else self.path.stat().st_size

    @property
    def is_local(self) -> bool:
        return True

    @property
    def reads_at_once(self) -> int:
        """The threads that pay for small reads. More would only fight for the GIL."""
        return 1

    def open(self) -> FileIO:
        return FileIO(self.descriptor())

    def descriptor(self) -> int:
        """Open for reading. The caller closes it."""
        # O_PATH only finds the file, so a pipe or a device in its place is never opened.
        found = os.open(self.path, os.O_PATH)
        try:
            self._check(os.fstat(found))
            return os.open(f"/proc/self/fd/{found}", os.O_RDONLY)
        finally:
            os.close(found)

    @contextmanager
    def pinned(self) -> Iterator[Path]:
        """A path to the checked file, for a library that opens files itself."""
        with self.open() as file:
            yield Path(f"/proc/self/fd/{file.fileno()}")

    @contextmanager
    def kept_open(self) -> Iterator[Self]:
        """The same input, for many reads."""
        with self.open() as file:
            yield replace(self, kept=file)

    def arrow_file(self, buffer_bytes: int = 0) -> "pa.NativeFile":
        """Where reads are costly, small ones are served from a buffer of this size."""
        import pyarrow as pa  # not before it is needed: it would double the API's memory

        return pa.OSFile(self.descriptor())

    def read(self, start: int, stop: int) -> bytes:
        """Or up to its end."""
        self.read_into(start, data := np.empty(max(0, min(stop, self.size) - start), np.uint8))
        return data.tobytes()

    def read_into(self, position: int, chunk: Array) -> None:
        rest = chunk.view("u1").data
        descriptor = self.kept.fileno() if self.kept else self.descriptor()
        try:
            while rest:
                if not (size := os.preadv(descriptor, [rest], position)):
                    raise SourceChangedError.of(self.name, "truncated")
                position, rest = position + size, rest[size:]
        finally:
            if not self.kept:
                os.close(descriptor)

    def check_unchanged(self) -> None:
        if self.version is None:
            return
        try:
            descriptor = self.descriptor()  # NFS looks for other hosts' changes only at an open
        except (FileNotFoundError, NotADirectoryError):
            raise SourceChangedError.of(self.name, "removed") from None
        try:
            self._check(os.fstat(descriptor))
        finally:
            os.close(descriptor)

    def _check(self, status: os.stat_result) -> None:
        found = FileVersion.of(status)
        if self.version is None or found == self.version:
            return
        if (found.device, found.inode) != (self.version.device, self.version.inode):
            raise SourceChangedError.of(self.name, "replaced")
        if found.size < self.version.size:
            raise SourceChangedError.of(self.name, "truncated")
        raise SourceChangedError.of(self.name, "changed")


@contextmanager
def kept_open(inputs: Sequence[Input]) -> Iterator[list[Input]]:
    """The same inputs. The first few stay open, since each system call is a wait for the GIL."""
    first, rest = inputs[:_MOST_KEPT_OPEN], inputs[_MOST_KEPT_OPEN:]
    with ExitStack() as stack:
        yield [*(stack.enter_context(own.kept_open()) for own in first), *rest]
