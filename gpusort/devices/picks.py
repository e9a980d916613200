"""What a device does to pick some rows of an array: the first few, or the first of each key.

Every run here has row numbers as its values, and rows are ordered by (word, row).
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

from gpusort.devices.buffers import Buffer, WordRun
from gpusort.keys import Codec


class Picks(NamedTuple):
    """A sorted run of at least one row, and what it claims to be."""

    run: WordRun
    is_unique: bool  # it has the first row of each word, and no other
    is_cut: bool  # it leaves out whatever comes after its last row


class PickPrimitives(ABC):
    @abstractmethod
    def sample(self, bits: Buffer, codec: Codec, step: int) -> WordRun:
        """Every `step`-th row, from the first on."""

    @abstractmethod
    def until(self, bits: Buffer, codec: Codec, bound: WordRun) -> WordRun:
        """The rows that do not come after the last row of `bound`, in the input's order."""

    @abstractmethod
    def distinct(self, run: WordRun, codec: Codec) -> WordRun:
        """The first row of each word in a sorted run."""

    @abstractmethod
    def gather(self, bits: Buffer, codec: Codec, picks: Picks, *, indices: bool) -> Buffer | None:
        """The picks' keys or int64 rows, or None unless they are what they claim to be.

        The picks must rise, and each must be a row of the input. Each row of the input that is not
        cut off must be a pick or, if they are unique, come after a pick of the same word.
        """
