"""Parts of a job's text files, and the text that some of them make together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusort.batches.lane import BYTE
from gpusort.devices.base import Reader, joined_reader, reader_of
from gpusort.formats.text.files import TextFile
from gpusort.keys import Array


class Span(NamedTuple):
    file: TextFile
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def in_whole_text(self) -> range:
        """Its place among the records of all files, end to end."""
        shift = self.file.bytes_before - self.file.start
        return range(self.start + shift, self.stop + shift)

    def read_into(self, position: int, chunk: Array) -> None:
        self.file.source.read_into(self.start + position, chunk)


def joined_parts(parts: Sequence[Span | bytes]) -> tuple[int, Reader]:
    """The size and the bytes of them all, end to end."""
    readers: list[tuple[int, Reader]] = [
        (own.size, own.read_into)
        if isinstance(own, Span)
        else (len(own), reader_of(np.frombuffer(own, BYTE)))
        for own in parts
    ]
    return sum(size for size, _ in readers), joined_reader(readers)
