"""What the formats of text differ in. A text is read whole, or in excerpts that fit in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from gpusort.by import SortKey, TextType
from gpusort.formats.text import source
from gpusort.formats.text.cells import Cells
from gpusort.formats.text.keys import Reading, choose_reading, wanted_type
from gpusort.formats.text.records import Frame, Records
from gpusort.formats.text.source import Text
from gpusort.keys import Array
from gpusort.keys.fields import Key
from gpusort.spec import SortSpec


class Parsed(NamedTuple):
    text: Text
    starts: Array
    stops: Array
    chunks: Callable[[int, SortKey], list[pa.Array]]  # of a key, by its number
    names: Sequence[str] = ()  # of the columns, where only the records tell

    def cells(self, number: int, key: SortKey) -> Cells:
        chunks = self.chunks(number, key) or [pa.nulls(0, pa.large_binary())]
        return Cells(key.column, chunks, lambda row: self.text.place(self.starts[row]))

    def checked(self) -> "Parsed":
        # The parsers give up early only on a record that outgrows its batch by the limit.
        if (is_too_long := self.stops - self.starts > source.MAX_RECORD_BYTES).any():
            raise self.text.too_long(self.starts[is_too_long.argmax()])
        return self


class OverlongError(Exception):
    """No record has ended within as many bytes as may be held. It follows so many blank lines."""


class Dialect(ABC):
    """Made from a text that has at least the top of each file."""

    bodies: list[int]  # where each file's records begin
    frame: Frame
    trusts_point = True

    def __init__(self, text: Text, spec: SortSpec) -> None:
        self.spec, self.name, self.newline = spec, text.files[0].name, text.newline

    @abstractmethod
    def parse(self, text: Text, bodies: Sequence[int]) -> Parsed: ...

    @abstractmethod
    def sort_keys(self, names: Iterator[Sequence[str]]) -> list[SortKey]:
        """It may ask for the `names` of each excerpt that has records."""

    def knows_the_top(self, text: Text) -> bool:
        """Whether more of the last file could tell nothing else about it."""
        return self.bodies[-1] < text.files[-1].stop - text.files[-1].added

    def excerpts(self, chunks: Iterable[bytes], most: int) -> Iterator[bytes]:
        """A file's body, cut between records. Each part can be parsed as a text of its own."""
        return regrouped(chunks, lambda chunk: chunk.rfind(self.newline) + 1, most)

    def key_type(self, key: SortKey) -> TextType | None:
        return wanted_type(key)

    def needs_whole_column(self, key: SortKey) -> bool:
        return self.key_type(key) != "text"

    def reading(self, cells: Cells, key: SortKey) -> Reading:
        kind = self.key_type(key)
        return choose_reading(cells, key, kind, self.spec, trusts_point=self.trusts_point)

    def key(self, parsed: Parsed, number: int, key: SortKey, reading: Reading | None) -> Key:
        """Without a `reading`, the column is whole, or that does not matter."""
        cells = parsed.cells(number, key)
        return (reading or self.reading(cells, key)).key(cells)

    def read(self, text: Text) -> Records:
        parsed = self.parse(text, self.bodies).checked()
        sort_keys = self.sort_keys(iter([parsed.names] if parsed.starts.size else []))
        keys = [self.key(parsed, number, key, None) for number, key in enumerate(sort_keys)]
        return Records(text, parsed.starts, parsed.stops, keys, self.frame)


def regrouped(
    chunks: Iterable[bytes], last_end: Callable[[bytes], int], most: int
) -> Iterator[bytes]:
    """The same bytes, cut at each chunk's `last_end` where that is not 0."""
    held = bytearray()

    def taken() -> bytes:
        whole = bytes(held)
        held.clear()
        return whole

    for chunk in chunks:
        if end := last_end(chunk):
            held += memoryview(chunk)[:end]
            chunk = chunk[end:]
            yield taken()
        held += chunk
        if len(held) > most:
            raise OverlongError(held[: len(held) - len(held.lstrip())].count(b"\n"))
    if held:
        yield taken()
