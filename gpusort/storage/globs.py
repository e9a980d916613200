"""Which files a folder or a glob stands for, by their names alone."""

import glob
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TypeAlias

from gpusort import hive
from gpusort.errors import OptionError

ANY_FOLDERS = "**"

# How far a glob has got in some folder: the numbers of the steps that an entry there may match.
State: TypeAlias = frozenset[int]


def is_data(name: str) -> bool:
    """Of a file in a folder, by the rule of Arrow's and Spark's datasets."""
    return not name.startswith((".", "_"))


def split_glob(source: str) -> tuple[str, "Glob"]:
    """Its fixed part, which is empty or ends in a slash, and the rest."""
    start = source.rfind("/", 0, source.index("*")) + 1
    steps = PurePosixPath(source[start:]).parts
    if any(ANY_FOLDERS in step and step != ANY_FOLDERS for step in steps):
        raise OptionError(
            f"Bad glob {source!r}. Write ** as a whole step, as in sales/**/*.parquet."
        )
    return source[:start], Glob(*steps)


class Glob:
    """A folder that it matches stands for its files, and for those of its `name=value` subfolders.
    So a plain folder is a glob of no steps."""

    def __init__(self, *steps: str) -> None:
        self._steps = (*steps, "*")
        self._within_match = len(steps)  # the number of the step that was added
        self.start = self._with_shortcuts({0})

    def takes(self, state: State, file: str) -> bool:
        last_steps = (number for number in state if number >= self._within_match - 1)
        return any(_matches(self._steps[number], file, is_data(file)) for number in last_steps)

    def below(self, state: State, folder: str, *, is_link: bool = False) -> State:
        """Empty if nothing in this subfolder can match. As in a shell, ** follows no link."""
        is_partition, reached = hive.is_partition(folder), set()
        is_visible = is_data(folder) or is_partition
        for number in state:
            if number == self._within_match:
                if is_partition:
                    reached.add(number)
            elif self._steps[number] == ANY_FOLDERS:
                if is_visible and not is_link:
                    reached.add(number)
            elif _matches(self._steps[number], folder, is_visible):
                reached.add(number + 1)
        return self._with_shortcuts(reached)

    def takes_all(self, state: State) -> bool:
        """Then a user may think that all the folder's subfolders are read."""
        return any(n == self._within_match or self._steps[n] == ANY_FOLDERS for n in state)

    def _with_shortcuts(self, numbers: set[int]) -> State:
        """** also stands for no folder at all."""
        for number, step in enumerate(self._steps):
            if step == ANY_FOLDERS and number in numbers:
                numbers.add(number + 1)
        return frozenset(numbers)


def _matches(step: str, name: str, is_visible: bool) -> bool:
    """Only * is special, and it does not stand for the beginning of a hidden name."""
    if step.startswith("*") and not is_visible:
        return False
    return step == "*" or fnmatchcase(name, _escaped(step))


@lru_cache
def _escaped(step: str) -> str:
    return "*".join(map(glob.escape, step.split("*")))
