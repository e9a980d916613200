"""A device's part in the rounds that order rows by keys of several words: see words/ranking.py."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

from gpusort.devices.buffers import Buffer, WordRun
from gpusort.keys.fields import BytesField, NumberField

LENGTH_BITS = 4  # after a string's bytes in a word: how many there are, or that more follow


class Digits(NamedTuple):
    """So many `bits` of each row's number, above its lowest `shift`.

    The number counts the field's steps from `low`, which is the least ordinal in the batch. So it
    is short, but means nothing in any other batch.
    """

    field: NumberField
    low: int
    bits: int
    shift: int = 0


class Ties(Protocol):
    """The places in a batch's order that are not settled, in groups that are numbered from 0.

    Their words begin with the group's number, and carry each one's position among the ties.
    """

    @property
    def size(self) -> int: ...

    @property
    def groups(self) -> int: ...

    @property
    def order(self) -> Buffer:
        """The row at every place, settled or not."""

    def words_of_digits(self, taken: Sequence[Digits]) -> WordRun: ...

    def words_of_bytes(self, field: BytesField, count: int) -> WordRun:
        """Of the `count` bytes after those that each group is known to share."""

    def rearrange(self, run: WordRun, *, finds_ties: bool) -> None:
        """Move rows as their sorted words have moved, and note which differ from the one before."""

    def still_tied(self, field: BytesField | None = None, passed: int = 0) -> Self:
        """The groups of several rows among these places. With a `field`, only those that have
        more bytes after the `passed` ones."""

    def skip_shared_bytes(self, field: BytesField) -> None:
        """Move each group past bytes that all its rows share, up to as far again as it has come.

        Long duplicates and prefixes then take rounds by the logarithm of their length.
        """
