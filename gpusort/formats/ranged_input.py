"""An input that is no file of this host, such as an object in S3. It is read where it lies."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpusort.formats.input import Input
from gpusort.keys import Array

if TYPE_CHECKING:
    import pyarrow as pa

_READS_AT_ONCE = 16  # small ones, each of which waits for a round trip


@dataclass(frozen=True, kw_only=True, eq=False)
class RangedInput(Input):
    length: int
    fetch: Callable[[int, Array], None]  # fills an array with the bytes from a position on

    @classmethod
    def of_parts(cls, source: Input, parts: Sequence[range | bytes]) -> Self:
        """Some stretches of the source, and other bytes, end to end."""

        def fetch(position: int, chunk: Array) -> None:
            for part in parts:
                own = part[position : position + chunk.size]
                if isinstance(own, range):
                    source.read_into(own.start, chunk[: len(own)])
                else:
                    chunk[: len(own)] = np.frombuffer(own, np.uint8)
                position, chunk = max(0, position - len(part)), chunk[len(own) :]

        return cls(
            source.path,
            source.name,
            constants=source.constants,
            table_schema=source.table_schema,
            length=sum(map(len, parts)),
            fetch=fetch,
        )

    @property
    def size(self) -> int:
        return self.length

    @property
    def is_local(self) -> bool:
        return False

    @property
    def reads_at_once(self) -> int:
        return _READS_AT_ONCE

    def descriptor(self) -> int:
        raise NotImplementedError  # only a file that `is_local` has one

    @contextmanager
    def kept_open(self) -> Iterator[Self]:
        yield self

    def arrow_file(self, buffer_bytes: int = 0) -> "pa.NativeFile":
        import pyarrow as pa

        raw = _File(self)
        return pa.PythonFile(io.BufferedReader(raw, buffer_bytes) if buffer_bytes else raw, "r")

    def read_into(self, position: int, chunk: Array) -> None:
        if chunk.size:
            self.fetch(position, chunk.view(np.uint8))

    def holding(self, start: int, stop: int) -> Self:
        """The same input, of which these bytes are fetched now, and stay in memory."""
        self.read_into(start, held := np.empty(stop - start, np.uint8))

        def fetch(position: int, chunk: Array) -> None:
            if start <= position <= stop - chunk.size:
                chunk[:] = held[position - start :][: chunk.size]
            else:
                self.fetch(position, chunk)

        return replace(self, fetch=fetch)


class _File(io.RawIOBase):
    def __init__(self, source: Input) -> None:
        self._source, self._position = source, 0

    def readinto(self, buffer: Any, /) -> int:
        chunk = np.frombuffer(buffer, np.uint8)[: max(0, self._source.size - self._position)]
        self._source.read_into(self._position, chunk)
        self._position += chunk.size
        return chunk.size

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._source.size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
