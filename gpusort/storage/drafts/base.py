"""What all drafts share: the names of their files, and compressing those."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

from gpusort.errors import OptionError
from gpusort.formats.compression import compressed
from gpusort.formats.input import Input
from gpusort.formats.output import Output, new_file
from gpusort.formats.result_names import ResultForm
from gpusort.limits import Limits
from gpusort.storage.destinations import Destination
from gpusort.storage.parts import MOST_FOLDERS, MOST_PARTS, too_many_folders
from gpusort.storage.sources import Source
from gpusort.storage.uploads import Staged

# Is called with the draft's stamp just before the destination changes, and forbids that by raising.
# The stamp tells this result from any other at the destination.
Claim: TypeAlias = Callable[[str], None]


class Target(NamedTuple):
    """What a draft is made for."""

    destination: Destination
    form: ResultForm
    sources: Sequence[Source] = ()
    limits: Limits = Limits()
    tick: Callable[[], None] = lambda: None  # is called as bytes move, and stops them by raising


@dataclass(frozen=True)
class HandedOver:
    """A part that one draft has written, for another to publish."""

    folder: str  # below the destination
    size: int
    path: str = ""  # on a disk: from the folder that holds the destination
    staged: Staged | None = None  # in S3


class Draft(ABC):
    def __init__(self, target: Target, folder: Path) -> None:
        """The `folder` is local, and its own."""
        self._destination, self._target, self._folder = target.destination, target, folder
        self._replaced_sources = target.destination.replaced(target.sources)
        self._sizes: dict[str, int] = {}  # of its files, by their names below the destination
        self._parts_in: Counter[str] = Counter()  # by their folder
        self.first_part = 0  # if another draft writes those before it

    @property
    def size(self) -> int:
        return sum(self._sizes.values())

    @contextmanager
    def next_file(self, folder: str = "") -> Iterator[Output]:
        """A part may lie in a `folder` below the destination."""
        name = self._next_part(folder) if self._destination.in_parts else ""
        writing = self._compressing if self._target.form.compression else self._counting
        with writing(name) as output:
            yield output

    def take_over(self, part: HandedOver) -> None:
        """As the next of its folder."""
        name = self._next_part(part.folder)
        self._sizes[name] = part.size
        self._take_over(name, part)

    @contextmanager
    def _counting(self, name: str) -> Iterator[Output]:
        with self._new_file(name) as output:
            yield output
        self._sizes[name] = output.size

    @contextmanager
    def _compressing(self, name: str) -> Iterator[Output]:
        """Writers fill a file in any order, so it is compressed only once it is whole."""
        with new_file(plain := self._folder / "plain", self._blamed) as output:
            yield output
        codec, memory = self._target.form.compression, self._target.limits.host_bytes()
        assert codec is not None
        # The sort goes on beside any part.
        room = memory // (8 if self._destination.in_parts else 2)
        with self._counting(name) as packed:
            for block in compressed(plain, codec, room):
                self._target.tick()
                packed.append(block)
        plain.unlink()

    def _next_part(self, folder: str) -> str:
        number = self.first_part + self._parts_in[folder]
        self._parts_in[folder] += 1
        if len(self._parts_in) > MOST_FOLDERS:
            raise too_many_folders()
        if self.first_part + len(self._sizes) >= MOST_PARTS:
            raise OptionError(
                f"The result has over {MOST_PARTS:,} parts. Raise part_rows or part_bytes."
            )
        name = f"part-{number:05}{self._target.form.suffix}"
        return f"{folder}/{name}" if folder else name

    @abstractmethod
    def publish(self, claim: Claim | None = None) -> None: ...

    @abstractmethod
    def hand_over(self) -> list[HandedOver]:
        """In place of `publish`. Its parts then outlast this process, and a power cut."""

    @abstractmethod
    def as_inputs(self) -> list[Input]:
        """Its files. On a disk they can be read until they are published, and in S3 from then."""

    @abstractmethod
    def _new_file(self, name: str) -> AbstractContextManager[Output]:
        """A lone file has no name."""

    @abstractmethod
    def _take_over(self, name: str, part: HandedOver) -> None: ...

    @property
    @abstractmethod
    def _blamed(self) -> Path:
        """What an error names, if a local file of the draft cannot be written."""


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]
