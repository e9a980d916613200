"""Scratch space on disk. Its files have no names, so they go with the process, however it ends."""

import errno
import os
import shutil
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, Self

import numpy as np

from gpusort.errors import CapacityError
from gpusort.keys import Array
from gpusort.limits import readable

_MOST_AT_ONCE = 2**30  # Linux reads just under 2 GiB in a call


class SpillFile:
    """Many threads may read and write it at once."""

    def __init__(self, folder: Path | None, least_bytes: int = 0) -> None:
        self._folder = folder or Path(tempfile.gettempdir())
        ensure_disk(self._folder, least_bytes)
        self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        self.size, self.seconds = 0, 0.0

    @property
    def path(self) -> Path:
        return Path(f"/proc/self/fd/{self._file.fileno()}")

    def append(self, *parts: Any) -> None:
        began = time.perf_counter()
        for data in parts:
            self.write(self.size, data)
        self.seconds += time.perf_counter() - began

    def write(self, position: int, data: Any) -> None:
        rest = np.frombuffer(data, np.uint8)
        try:
            while rest.size:
                written = os.pwrite(self._file.fileno(), rest.data, position)
                rest, position = rest[written:], position + written
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise CapacityError(
                f"The spill folder {str(self._folder)!r} is full after {readable(self.size)}. "
                "Free some space, spill to a larger disk, or raise the memory limit."
            ) from None
        with self._lock:
            self.size = max(self.size, position)

    def read_into(self, position: int, array: Array) -> None:
        data = array.view(np.uint8)
        for start in range(0, data.size, _MOST_AT_ONCE):
            part = data[start : start + _MOST_AT_ONCE]
            os.preadv(self._file.fileno(), [part.data], position + start)

    def read(self, position: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, position)

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def ensure_disk(folder: Path | None, size: int, what: str = "Data beyond the memory limit") -> None:
    folder = folder or Path(tempfile.gettempdir())
    if size > (free := shutil.disk_usage(folder).free):
        raise CapacityError(
            f"{what} needs at least {readable(size)} in the spill folder {str(folder)!r}, which "
            f"has {readable(free)} free. Free some space, or spill to a larger disk."
        )
