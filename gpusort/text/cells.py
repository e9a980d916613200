"""A column of text, and the tools that its readers share."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.keys.columns import to_numpy
from gpusort.parallel import in_parallel

T = TypeVar("T")

_NULL = r"(?i)^(?:|na|n/a|null)$"
_SHOWN_BYTES = 60


class Tally(NamedTuple):
    rows: int
    first: int  # of them, if there are any


class Cells:
    """A whole column, in memory."""

    most_held = 2**62  # of the values that a reader may gather from all chunks

    def __init__(self, column: str, chunks: Sequence[Any], place: Callable[[int], str]) -> None:
        """There is at least one chunk, of large_binary. `place` gives a row's file and line."""
        self.column, self.chunks, self.place = column, chunks, place
        self._changes: dict[Hashable, Cells] = {}

    def each(self, read: Callable[[Any], T]) -> Iterable[T]:
        return in_parallel(read, self.chunks)

    def changed(self, change: Callable[..., Any], *arguments: Hashable) -> "Cells":
        """Kept, since several questions about a key's type ask for the same."""
        if (change, arguments) not in self._changes:
            chunks = list(self.each(lambda chunk: change(chunk, *arguments)))
            self._changes[change, arguments] = Cells(self.column, chunks, self.place)
        return self._changes[change, arguments]

    def count_present(self) -> int:
        return sum(self.each(lambda chunk: len(chunk) - chunk.null_count))

    def tally(self, mark: Callable[[Any], Array]) -> Tally:
        def count(chunk: Any) -> tuple[int, Tally]:
            marks = mark(chunk)
            return marks.size, Tally(int(marks.sum()), int(marks.argmax()) if marks.size else 0)

        total, passed = Tally(0, 0), 0
        for size, own in self.each(count):
            total = Tally(total.rows + own.rows, total.first if total.rows else passed + own.first)
            passed += size
        return total

    def misfits(self, pattern: str) -> Tally:
        return self.tally(partial(misfitting, pattern=pattern))

    def fault(self, row: int, complaint: str) -> InputError:
        rest = row
        for chunk in self.each(lambda chunk: chunk):
            if rest < len(chunk):
                break
            rest -= len(chunk)
        cell = chunk[rest].as_py()
        shown = cell[:_SHOWN_BYTES].decode(errors="replace") + "..." * (len(cell) > _SHOWN_BYTES)
        return InputError(f"{self.place(row)}: {shown!r} in column {self.column!r} {complaint}")


def misfitting(chunk: pa.Array, pattern: str) -> Array:
    """Which cells are not null, and do not match as a whole."""
    return ~to_numpy(pc.match_substring_regex(chunk, f"(?i)^(?:{pattern})$").fill_null(True))


def trimmed(chunk: pa.Array) -> pa.Array:
    """Without outer spaces, and null where a cell stands for no value."""
    bare = pc.ascii_trim_whitespace(as_text(chunk)).view(chunk.type)
    return pc.if_else(pc.match_substring_regex(bare, _NULL), None, bare)


def as_text(chunk: pa.Array) -> pa.Array:
    """For Arrow's ASCII functions, which take only strings but do not mind other bytes."""
    return chunk.view(pa.large_string())


def groups_of(chunk: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Each named group as a string, which is empty where it or the whole does not match."""
    found = pc.extract_regex(chunk, f"(?i)^(?:{pattern})$")
    parts = zip(found.type, found.flatten(), strict=True)
    return {field.name: as_text(part).fill_null("") for field, part in parts}


def integers(digits: pa.Array) -> Array:
    """The empty string is 0."""
    return to_numpy(pc.ascii_lpad(digits, 1, "0").cast(pa.int64()))


def lengths(strings: pa.Array) -> Array:
    return to_numpy(pc.binary_length(strings).fill_null(0))
