"""A column of text, and the tools that its readers share."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import TextType
from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.keys.columns import to_numpy
from gpusort.parallel import in_parallel

T = TypeVar("T")

PLAIN_NULL = "|na|n/a|null"
# Spreadsheets write their errors in many languages: #N/A, #NV, #DIV/0!, #NAME?, #WERT!, Err:502.
_ERROR = r"#N/?[ABDV]|#N/A N/A|#GETTING_DATA|#[A-Z\x80-\xFF][A-Z0-9/_.\x80-\xFF]+[!?]|Err:5\d\d"
NULL = rf"{PLAIN_NULL}|#n/a|(?-i:\\N|{_ERROR})"
# Files without an `encoding` are compared as their bytes, which are mostly in one of these.
_ENCODINGS = ("utf-8", "cp1252", "cp1250", "cp1251")
_SHOWN_BYTES = 60


class Tally(NamedTuple):
    rows: int
    first: int  # of them, if there are any


class Column(NamedTuple):
    """What messages say of a column, and what is at stake in it."""

    name: str
    place: Callable[[int], str]  # a row's file and line
    advised_by: Callable[[TextType], str]  # the option that gives the column this type
    drops_ties: bool = False  # rows may be dropped because their cells in it tie


class Cells:
    """A whole column, in memory."""

    most_held = 2**62  # of the values that a reader may gather from all chunks

    def __init__(self, column: Column, chunks: Sequence[Any]) -> None:
        """There is at least one chunk, of large_binary."""
        self.column, self.chunks = column, chunks
        self._changes: dict[Hashable, Cells] = {}

    def each(self, read: Callable[[Any], T]) -> Iterable[T]:
        return in_parallel(read, self.chunks)

    def changed(self, change: Callable[..., Any], *arguments: Hashable) -> "Cells":
        """Kept, since several questions about a key's type ask for the same."""
        if (change, arguments) not in self._changes:
            chunks = list(self.each(lambda chunk: change(chunk, *arguments)))
            self._changes[change, arguments] = Cells(self.column, chunks)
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

    def matches(self, pattern: str) -> Tally:
        return self.tally(partial(matching, pattern=pattern))

    def at(self, row: int) -> bytes:
        rest = row
        for chunk in self.each(lambda chunk: chunk):
            if rest < len(chunk):
                break
            rest -= len(chunk)
        cell: bytes = chunk[rest].as_py()
        return cell

    def fault(self, row: int, complaint: str) -> InputError:
        name, place = self.column.name, self.column.place(row)
        return InputError(f"{place}: {shown(self.at(row))} in column {name!r} {complaint}")


def shown(cell: bytes) -> str:
    start = cell[:_SHOWN_BYTES].decode(errors="replace")
    return repr(f"{start}..." if len(cell) > _SHOWN_BYTES else start)


@lru_cache(maxsize=2**12)  # the names of months, zones and currencies are asked for again and again
def encoded(word: str) -> list[bytes]:
    """In each of the usual encodings that has its letters."""
    spellings = {word.encode(encoding, "replace") for encoding in _ENCODINGS}
    return sorted(own for own in spellings if b"?" not in own)


def any_of(words: Iterable[str]) -> str:
    """A pattern for these very words, in any usual encoding. The longest that fits is taken."""
    spellings = {own for word in words for own in encoded(word)}
    # So a word comes before its prefixes, and the regex engine sees which words begin alike.
    ordered = sorted(spellings, reverse=True)
    return "(?:" + "|".join("".join(rf"\x{byte:02X}" for byte in own) for own in ordered) + ")"


def matching(chunk: pa.Array, pattern: str) -> Array:
    """Which cells match as a whole, in any letter case. Patterns see bytes, not characters."""
    if chunk.null_count == len(chunk):  # a long pattern takes milliseconds to compile
        return np.zeros(len(chunk), bool)
    return to_numpy(pc.match_substring_regex(chunk, _whole_cell(pattern)).fill_null(False))


def matching_any(chunk: pa.Array, patterns: Iterable[str]) -> Array:
    """No more patterns are tried once all cells have one."""
    is_matched = np.zeros(len(chunk), bool)
    for pattern in patterns:
        if is_matched.all():
            break
        is_matched |= matching(chunk, pattern)
    return is_matched


def misfitting(chunk: pa.Array, pattern: str) -> Array:
    """Which cells are not null, and do not match as a whole."""
    return ~(matching(chunk, pattern) | to_numpy(chunk.is_null()))


def _whole_cell(pattern: str) -> str:
    return f"(?i)^(?:{pattern})$"


def trimmed(chunk: pa.Array, null: str = NULL) -> pa.Array:
    """Without outer spaces, and null where a cell stands for no value."""
    bare = pc.ascii_trim_whitespace(as_text(chunk)).view(chunk.type)
    return pc.if_else(matching(bare, null), None, bare)


def as_text(chunk: pa.Array) -> pa.Array:
    """For Arrow's ASCII functions, which take only strings but do not mind other bytes."""
    return chunk.view(pa.large_string())


def groups_of(chunk: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Each named group as a string, which is empty where it or the whole does not match."""
    found = pc.extract_regex(chunk, _whole_cell(pattern))
    parts = zip(found.type, found.flatten(), strict=True)
    return {field.name: as_text(part).fill_null("") for field, part in parts}


def look_up(words: pa.Array, table: Mapping[str, object], kind: pa.DataType) -> pa.Array:
    """What the table has for each word, in any usual encoding, or else null."""
    entries = {own: value for word, value in table.items() for own in encoded(word)}
    places = pc.index_in(words.view(pa.large_binary()), pa.array([*entries], pa.large_binary()))
    return pa.array([*entries.values()], kind).take(places)


def integers(digits: pa.Array) -> Array:
    """The empty string is 0."""
    return to_numpy(pc.ascii_lpad(digits, 1, "0").cast(pa.int64()))


def lengths(strings: pa.Array) -> Array:
    return to_numpy(pc.binary_length(strings).fill_null(0))
