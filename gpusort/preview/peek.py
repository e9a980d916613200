"""A file of which only so much may be read, and of which some parts may be missing."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gpusort import formats
from gpusort.errors import InputError
from gpusort.formats.compression import Blocks
from gpusort.formats.input import Input
from gpusort.preview import PreviewRequest

MOST_READ_BYTES = 64 << 20

_MOST_READING_SECONDS = 10  # for a wide table in S3, whose columns each take some requests
_MOST_PACKED_BYTES = 8 << 20  # which any first part has
_UNPACKED_AT_ONCE = 1 << 16


class OutOfReachError(Exception):
    """Those bytes have not arrived, or the preview has read enough."""


class Head(NamedTuple):
    data: bytes  # unpacked
    is_whole: bool


class Peek(io.RawIOBase):
    """It reads the file as it is stored."""

    def __init__(self, request: PreviewRequest) -> None:
        self._source, self._gaps = request.source, request.gaps
        self.name, self.size = request.source.name, request.source.size
        self._position, self._allowance = 0, MOST_READ_BYTES
        self._give_up = time.monotonic() + _MOST_READING_SECONDS
        magic = self._read(0, formats.HEAD_BYTES)
        self.compression = formats.compression_of(request.spec, magic, self.name)

    def head(self, size: int) -> Head:
        """The first so many bytes, or as many of them as have arrived."""
        if self.compression is None:
            data = self._read(0, self._reach(0, size))
            return Head(data, len(data) == self.size)
        packed, unpacked = self._read(0, self._reach(0, _MOST_PACKED_BYTES)), bytearray()
        with in_memory(packed, self.name) as file:
            try:
                for block in Blocks(file, self.compression, _UNPACKED_AT_ONCE):
                    unpacked += block
                    if len(unpacked) > size:
                        return Head(bytes(unpacked[:size]), False)
            except InputError:
                if len(packed) == self.size or not unpacked:  # or else it is we who cut it short
                    raise
        return Head(bytes(unpacked), len(packed) == self.size)

    def read_at(self, start: int, stop: int) -> bytes:
        stop = min(stop, self.size)
        if self._reach(start, stop) < stop or time.monotonic() > self._give_up:
            raise OutOfReachError
        return self._read(start, stop)

    def read(self, size: int = -1, /) -> bytes:
        data = self.read_at(self._position, self.size if size < 0 else self._position + size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def _reach(self, start: int, stop: int) -> int:
        """How far the file is there, from `start` on."""
        return min([stop, self.size, *(gap.start for gap in self._gaps if gap.stop > start)])

    def _read(self, start: int, stop: int) -> bytes:
        if stop - start > self._allowance:
            raise OutOfReachError
        self._allowance -= max(0, stop - start)
        return self._source.read(start, min(stop, self.size))


@contextmanager
def in_memory(data: bytes, name: str, size: int | None = None) -> Iterator[Input]:
    """For the readers, which open files. Up to its `size`, the rest is a hole."""
    with os.fdopen(os.memfd_create("preview"), "wb") as file:
        file.write(data)
        file.truncate(size)
        yield Input(Path(f"/proc/self/fd/{file.fileno()}"), name)
