"""A file for pyarrow's writers that hands their bytes on."""

import io
from collections.abc import Callable
from typing import Any


class Sink(io.RawIOBase):
    """Passes on what a writer writes, without copying its buffers."""

    def __init__(self, append: Callable[[Any], object]) -> None:
        self._append = append

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._append(data)
        return memoryview(data).nbytes
