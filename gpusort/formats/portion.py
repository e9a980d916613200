"""The portion of a shared job's input that one task reads, and what the tasks tell each other.

Some facts hold of the whole input, such as the type of a text's key. A task that reads its portion
for the first time goes by what it finds there, and notes that as a *finding*. Later tasks are given
the findings of all portions, and go by those.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from gpusort.keys import Array

T = TypeVar("T")

Findings: TypeAlias = dict[str, list[str]]  # as JSON, by their topic, in the order of the input

_ID_BITS = 40  # for the rows of one portion


class NotShareableError(Exception):
    """The job must run on one worker. The message says why."""


class UnsettledError(Exception):
    """A portion cannot be sorted before the findings of the others are known."""


class Coverage(NamedTuple):
    """How much of the input a reader has taken on, in any measure. Those of all portions add up."""

    own: int
    whole: int


@dataclass(frozen=True)
class Portion:
    """One of so many equal stretches of the input."""

    number: int
    count: int
    agreed: Findings | None = None  # of all portions, once each has been read
    is_top: bool = False  # then it has only what a reader needs to open the input
    noted: dict[str, str] = field(default_factory=dict)

    def of(self, whole: int) -> range:
        """Its share of so many rows or bytes."""
        if self.is_top:
            return range(0)
        return range(whole * self.number // self.count, whole * (self.number + 1) // self.count)

    def among(self, sizes: Sequence[int]) -> range:
        """Of things that cannot be divided, those that begin in its share. None has the size 0."""
        *starts, whole = accumulate(sizes, initial=0)
        own = self.of(whole)
        return range(bisect_left(starts, own.start), bisect_left(starts, own.stop))

    def within(self, sizes: Sequence[int]) -> dict[int, range]:
        """Of files of these sizes, by their numbers, the bytes that lie in its share."""
        own, found, start = self.of(sum(sizes)), {}, 0
        for number, size in enumerate(sizes):
            if overlap := range(max(own.start - start, 0), min(own.stop - start, size)):
                found[number] = overlap
            start += size
        return found

    def note(self, topic: str, finding: T, kind: Any) -> None:
        """`kind` is its type, by which it becomes JSON."""
        self.noted[topic] = _adapter(kind).dump_json((finding,)).decode()

    def of_all(self, topic: str, kind: Any) -> list[Any]:
        """The agreed findings, if there are any yet. Those that are alike come only once."""
        return [_adapter(kind).validate_json(own)[0] for own in (self.agreed or {}).get(topic, ())]

    # Where only reading tells how many rows a portion has, their ids leave gaps.

    @property
    def first_id(self) -> int:
        return self.number << _ID_BITS

    def note_rows(self, rows: int) -> None:
        self.note("rows", (self.number, rows), tuple[int, int])

    @property
    def knows_row_numbers(self) -> bool:
        return self.number == 0 or self.agreed is not None

    def row_numbers(self, ids: Array) -> Array:
        """In the whole input, for ids that count each portion's rows from its `first_id`."""
        rows = np.zeros(self.count + 1, np.int64)
        for number, own in self.of_all("rows", tuple[int, int]):
            rows[number + 1] = own
        numbers: Array = rows.cumsum()[ids >> _ID_BITS] + ids % (1 << _ID_BITS)
        return numbers


def pooled(portion: Portion | None, topic: str, own: T, kind: Any) -> list[T]:
    """What holds of the input, as far as is known: the agreed findings, or else just this one."""
    if portion is None:
        return [own]
    if portion.agreed is None:
        portion.note(topic, own, kind)
    return portion.of_all(topic, kind) or [own]


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    """For a tuple of one, since a dataclass by itself takes no settings."""
    settings = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    return TypeAdapter(tuple[kind], config=settings)
