"""A reader that can save a pass over its input, by guessing what that pass would tell."""

from abc import abstractmethod

from gpusort.figures.progress import Meter
from gpusort.formats.base import EachShare, Reader


class GuessingReader(Reader):
    @abstractmethod
    def guess_keys(self, each_share: EachShare) -> bool:
        """If True, there is no need to `prepare`, but the batches then await `confirm_keys`."""

    @abstractmethod
    def confirm_keys(self, each_share: EachShare, meter: Meter) -> bool:
        """Once all batches are read. If False, they are void, and must be read again."""
