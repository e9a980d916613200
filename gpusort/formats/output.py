"""Output files, which many threads fill at once."""

import mmap
import os
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gpusort.keys import Array

_RESERVATION_BYTES = 32 * 2**20

# Saves an array at a position that is counted in its items. Many threads may call it at once.
Filler: TypeAlias = Callable[[int, Array], None]


class Output(ABC):
    size = 0

    def expect(self, size: int) -> None:  # noqa: B027 (only a disk gains from it)
        """A guess at the file's size."""

    @abstractmethod
    def append(self, data: Any) -> None:
        """Write any contiguous buffer."""

    @abstractmethod
    def replace_top(self, data: bytes) -> None:
        """Write over as many bytes at the top of the file."""

    @abstractmethod
    def append_later(self, size: int, *, maps: bool = True) -> Filler:
        """Pages that it `maps` count as resident memory, while each writer is at its chunk."""


class _FileOutput(Output):
    """Writes to one file take turns in the kernel, but faults on its mapped pages do not. Space is
    reserved ahead of the writers, which makes those faults cheap and a full disk an ordinary error.
    """

    def __init__(self, descriptor: int, path: Path, reserver: ThreadPoolExecutor) -> None:
        self._descriptor, self._path = descriptor, path
        self._reserver, self._reserved = reserver, 0
        self._reservations: list[tuple[range, Future[None]]] = []

    def expect(self, size: int) -> None:
        """The guess must not be what fills the disk."""
        disk = os.fstatvfs(self._descriptor)
        if 2 * size < disk.f_bavail * disk.f_frsize:
            self._reserve(size)

    def _reserve(self, size: int) -> None:
        """Begin to make room for a file of this size. What is not used is given back."""
        for start in range(max(self._reserved, self.size), size, _RESERVATION_BYTES):
            room = range(start, min(start + _RESERVATION_BYTES, size))
            made = self._reserver.submit(os.posix_fallocate, self._descriptor, start, len(room))
            self._reservations.append((room, made))
            self._reserved = room.stop

    def append(self, data: Any) -> None:
        self.size = self._write(self.size, data)

    def replace_top(self, data: bytes) -> None:
        self._write(0, data)

    def append_later(self, size: int, *, maps: bool = True) -> Filler:
        first = self.size
        self._reserve(first + size)
        self.size += size

        def fill(position: int, chunk: Array) -> None:
            begin = first + position * chunk.itemsize
            if not maps:
                self._write(begin, chunk)
                return
            lead = begin % mmap.ALLOCATIONGRANULARITY
            with blaming(self._path):
                self._await_room(begin, chunk.nbytes)
                pages = mmap.mmap(self._descriptor, lead + chunk.nbytes, offset=begin - lead)
            np.frombuffer(pages, np.uint8, offset=lead)[:] = chunk.view(np.uint8)
            pages.close()

        return fill

    def _write(self, position: int, data: Any) -> int:
        rest = np.frombuffer(data, np.uint8)
        with blaming(self._path):
            self._await_room(position, rest.size)
            while rest.size:
                written = os.pwrite(self._descriptor, rest.data, position)
                rest, position = rest[written:], position + written
        return position

    def _await_room(self, begin: int, size: int) -> None:
        first = bisect_right(self._reservations, begin, key=lambda each: each[0].stop)
        stop = bisect_left(self._reservations, begin + size, key=lambda each: each[0].start)
        failures = [made.exception() for _, made in self._reservations[first:stop]]
        if size and any(failures):  # it may have asked for more than is needed
            os.posix_fallocate(self._descriptor, begin, size)


# Gives the next file of a result, in this folder below it. That is "" without `partition_by`.
Results: TypeAlias = Callable[[str], AbstractContextManager[Output]]


@contextmanager
def new_file(path: Path, blamed: Path) -> Iterator[Output]:
    """Errors name `blamed`, since users do not know of a draft's path."""
    with blaming(blamed):
        file = path.open("x+b", buffering=0)
    with file:
        reserver = ThreadPoolExecutor(1, "reserve")
        try:
            yield (output := _FileOutput(file.fileno(), blamed, reserver))
        finally:
            reserver.shutdown(cancel_futures=True)
        with blaming(blamed):
            file.truncate(output.size)


@contextmanager
def discarding() -> Iterator[Output]:
    """An output that only counts the bytes that are appended."""
    path = Path(os.devnull)
    with path.open("wb", buffering=0) as file, ThreadPoolExecutor(1) as reserver:
        yield _FileOutput(file.fileno(), path, reserver)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Name this path in errors that would name no file, or one that users do not know."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
