"""Order rows whose keys are wider than one word, by sorting one word after another.

The first round sorts all rows by their keys' leading 64 bits. Rows that tie form a group, and go
round again under a word that holds their group's number and their next bits. Each round is a
stable, verified argsort on the devices, so the whole order is stable too.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

from gpusort.keys.fields import Digits, Field, Strings

LENGTH_BITS = 4  # after a string's bytes in a word: how many there are, or that more follow


class Bits(NamedTuple):
    """So many bits of each row's number, above its lowest `shift`."""

    digits: Digits
    shift: int
    size: int


class Ties(Protocol):
    """The places in an order that are not settled, in groups that are numbered from 0.

    To sort them moves rows within each group, and notes which now differ from the row before.
    """

    @property
    def size(self) -> int: ...

    @property
    def groups(self) -> int: ...

    def sort_by_digits(self, taken: Sequence[Bits], *, finds_ties: bool) -> None: ...

    def sort_by_strings(self, strings: Strings, count: int) -> None:
        """By the `count` bytes after those that each group is known to share."""

    def still_tied(self, strings: Strings | None = None, passed: int = 0) -> Self:
        """The groups of several rows among these places. With `strings`, only those that have
        more bytes after the `passed` ones."""

    def skip_shared_bytes(self, strings: Strings) -> None:
        """Move each group past bytes that all its rows share, up to as far again as it has come.

        Long duplicates and prefixes then take rounds by the logarithm of their length.
        """


def settle(ties: Ties, fields: Sequence[Field], *, finds_ties: bool) -> None:
    """Sort all rows, which begin as one group. With `finds_ties`, equal keys are known after."""
    pending = deque(field for field in fields if isinstance(field, Strings) or field.bits)
    if not (pending and ties.size):  # nothing tells the rows apart, but a job still has its figures
        ties.sort_by_digits([], finds_ties=finds_ties)
    while pending and ties.size:
        if isinstance(field := pending[0], Strings):
            pending.popleft()
            _by_strings(ties, field)
        else:
            taken = _take_digits(pending, _room(ties))
            ties.sort_by_digits(taken, finds_ties=finds_ties or bool(pending))
        if pending:
            ties = ties.still_tied()


def _room(ties: Ties) -> int:
    """The bits of a word that the group's number leaves free."""
    return 64 - (ties.groups - 1).bit_length()


def _take_digits(pending: deque[Field], room: int) -> list[Bits]:
    taken = []
    while room and pending and isinstance(field := pending[0], Digits):
        pending.popleft()
        size = min(room, field.bits)
        taken.append(Bits(field, field.bits - size, size))
        room -= size
        if size < field.bits:
            pending.appendleft(field._replace(bits=field.bits - size))
    return taken


def _by_strings(ties: Ties, strings: Strings) -> None:
    while ties.size:
        count = (_room(ties) - LENGTH_BITS) // 8
        ties.sort_by_strings(strings, count)
        ties = ties.still_tied(strings, count)
        ties.skip_shared_bytes(strings)
