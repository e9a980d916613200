"""Scratch space on disk. Its files have no names, so they go with the process, however it ends."""

import errno
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from gpusort.errors import CapacityError
from gpusort.keys import Array, DType
from gpusort.limits import readable
from gpusort.parallel import spans

_COPIED_AT_ONCE = 2**20
_STRIPE_BYTES = 2**21


class SpillFile:
    """Many threads may read and write it at once."""

    def __init__(self, folder: Path | None, *, in_memory: bool = False) -> None:
        """One that begins in memory gets to the folder by `move_to_disk`."""
        self._folder, self.is_in_memory = folder or Path(tempfile.gettempdir()), in_memory
        self._descriptor = os.memfd_create("gpusort") if in_memory else self._new_descriptor()
        self._lock, self.size = threading.Lock(), 0

    @property
    def path(self) -> Path:
        return Path(f"/proc/self/fd/{self._descriptor}")

    def append(self, data: Any) -> None:
        with self._lock:
            position, self.size = self.size, self.size + memoryview(data).nbytes
        self.write(position, data)

    def write(self, position: int, data: Any) -> None:
        rest = np.frombuffer(data, np.uint8)
        try:
            while rest.size:
                written = os.pwrite(self._descriptor, rest.data, position)
                rest, position = rest[written:], position + written
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise CapacityError(
                f"The spill folder {str(self._folder)!r} is full after {readable(position)}. "
                "Free some space, spill to a larger disk, or raise the memory limit."
            ) from None

    def read_into(self, position: int, data: memoryview) -> None:
        while data and (size := os.preadv(self._descriptor, [data], position)):
            position, data = position + size, data[size:]

    def truncate(self, size: int) -> None:
        os.ftruncate(self._descriptor, size)
        self.size = size

    def move_to_disk(self) -> None:
        """Its path stays the same."""
        with os.fdopen(os.dup(self._descriptor), "rb") as old:
            new = self._new_descriptor()
            os.dup2(new, self._descriptor, inheritable=False)
            os.close(new)
            for span in spans(self.size, _COPIED_AT_ONCE):
                self.write(span.start, os.pread(old.fileno(), _COPIED_AT_ONCE, span.start))
        self.is_in_memory = False

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _new_descriptor(self) -> int:
        with tempfile.TemporaryFile(dir=self._folder, buffering=0) as file:
            return os.dup(file.fileno())


class RunFile:
    """Room for the arrays of runs. Writes to one file take turns in the kernel, so it is striped
    over several, each with holes where the others have its bytes."""

    def __init__(self, folder: Path | None, stripes: int) -> None:
        self._files = [SpillFile(folder) for _ in range(stripes)]
        self._lock, self.size = threading.Lock(), 0

    def allot(self, size: int, dtype: DType) -> "Extent":
        """Room at the end for so many elements."""
        with self._lock:
            extent = Extent(self, self.size, dtype, size)
            self.size += extent.nbytes
        return extent

    def write(self, extent: "Extent", start: int, chunk: Array) -> None:
        """From this element of one of its extents on."""
        position = extent.position_of(start)
        for file, place, data in self._stripes(position, chunk.view(np.uint8).data):
            file.write(place, data)

    def read_into(self, position: int, array: Array) -> None:
        for file, start, data in self._stripes(position, array.view(np.uint8).data):
            file.read_into(start, data)

    def read_stretches(self, positions: Array, sizes: Array) -> Array:
        """End to end. There can be millions of short ones, which NumPy would be slow to cut."""
        joined = np.empty(int(sizes.sum()), np.uint8)
        rest = joined.data
        for position, size in zip(positions.tolist(), sizes.tolist(), strict=True):
            for file, start, data in self._stripes(position, rest[:size]):
                file.read_into(start, data)
            rest = rest[size:]
        return joined

    def close(self) -> None:
        for file in self._files:
            file.close()

    def _stripes(
        self, position: int, data: memoryview
    ) -> Iterator[tuple[SpillFile, int, memoryview]]:
        while data:
            number, skipped = divmod(position, _STRIPE_BYTES)
            size = _STRIPE_BYTES - skipped
            yield self._files[number % len(self._files)], position, data[:size]
            position, data = position + size, data[size:]


class ExtentFile(Protocol):
    def read_into(self, position: int, array: Array) -> None: ...

    def read_stretches(self, positions: Array, sizes: Array) -> Array: ...


@dataclass(frozen=True, slots=True)
class Extent:
    """An array that lies in a file of runs."""

    file: ExtentFile
    position: int
    dtype: DType
    size: int

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __getitem__(self, span: slice) -> "Extent":
        start, stop, _ = span.indices(self.size)
        return Extent(self.file, self.position_of(start), self.dtype, stop - start)

    def read(self, start: int, chunk: Array) -> None:
        self.file.read_into(self.position_of(start), chunk)

    def bytes_between(self, starts: Array, stops: Array) -> Array:
        """Some short stretches of an extent of bytes, end to end."""
        return self.file.read_stretches(self.position + starts, stops - starts)

    def position_of(self, index: int) -> int:
        return self.position + index * self.dtype.itemsize


def ensure_disk(folder: Path | None, size: int, what: str = "Data beyond the memory limit") -> None:
    folder = folder or Path(tempfile.gettempdir())
    if size > (free := shutil.disk_usage(folder).free):
        raise CapacityError(
            f"{what} needs at least {readable(size)} in the spill folder {str(folder)!r}, which "
            f"has {readable(free)} free. Free some space, or spill to a larger disk."
        )
