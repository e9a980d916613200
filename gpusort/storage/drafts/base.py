"""What all drafts share: their files, which are local."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from gpusort.errors import OptionError
from gpusort.formats.compression import compressed
from gpusort.formats.output import Output, blaming, new_file
from gpusort.formats.result_names import ResultForm
from gpusort.limits import Limits
from gpusort.storage.destinations import Destination
from gpusort.storage.parts import MOST_FOLDERS, MOST_PARTS, too_many_folders
from gpusort.storage.sources import Source

# Is called with the draft's stamp just before the destination changes, and forbids that by raising.
# The stamp tells this result from any other at the destination.
Claim: TypeAlias = Callable[[str], None]


class Draft(ABC):
    def __init__(
        self,
        destination: Destination,
        form: ResultForm,
        sources: Sequence[Source],
        folder: Path,
    ) -> None:
        self._destination, self._folder = destination, folder
        self.form = form
        self._replaced_sources = destination.replaced(sources)
        self._result = folder / "result"  # the file, or the folder of parts
        self.files: list[Path] = []
        self._parts_in: Counter[str] = Counter()  # by their folder
        if destination.in_parts:
            self._result.mkdir()

    @property
    def size(self) -> int:
        """Until it is published."""
        return sum(file.stat().st_size for file in self.files)

    @contextmanager
    def next_file(self, folder: str = "") -> Iterator[Output]:
        """A part may lie in a `folder` below the destination."""
        path = self._next_part(folder) if self._destination.in_parts else self._result
        self.files.append(path)
        with new_file(path, self._blamed) as output:
            yield output

    def compress(self, limits: Limits, tick: Callable[[], None] = lambda: None) -> None:
        """If its form says so. Writers fill a file in any order, so it comes last."""
        if (codec := self.form.compression) is None:
            return
        for path in self.files:
            with new_file(packed := self._folder / "compressed", self._blamed) as output:
                for block in compressed(path, codec, limits.host_bytes()):
                    tick()
                    output.append(block)
            packed.replace(path)

    def _name_of(self, part: Path) -> str:
        """With the folders that it lies in below the destination."""
        return part.relative_to(self._result).as_posix()

    def _next_part(self, folder: str) -> Path:
        number = self._parts_in[folder]
        self._parts_in[folder] += 1
        if len(self._parts_in) > MOST_FOLDERS:
            raise too_many_folders()
        if len(self.files) == MOST_PARTS:
            raise OptionError(
                f"The result has over {MOST_PARTS:,} parts. Raise part_rows or part_bytes."
            )
        with blaming(self._blamed):
            (self._result / folder).mkdir(parents=True, exist_ok=True)
        return self._result / folder / f"part-{number:05}{self.form.suffix}"

    @abstractmethod
    def publish(self, claim: Claim | None = None, tick: Callable[[], None] = lambda: None) -> None:
        """`tick` is called as bytes move, and stops them by raising."""

    @property
    @abstractmethod
    def _blamed(self) -> Path:
        """What an error names, if a file of the draft cannot be written."""
