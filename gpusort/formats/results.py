"""Where a result goes: one file, or a folder of parts. Either appears whole or not at all."""

import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TypeAlias

from gpusort.errors import OptionError
from gpusort.formats.output import Output, whole_file

MOST_PARTS = 100_000  # so that their names sort as their numbers do
PART_NAME = re.compile(r"part-\d{5}\.\w+")


# Gives the next file of a result.
Results: TypeAlias = Callable[[], AbstractContextManager[Output]]


@contextmanager
def one_file(destination: Path) -> Iterator[Results]:
    """A hidden file, which takes the place of the destination if the block succeeds."""
    path = output_path(destination)
    with ExitStack() as opened:
        yield lambda: nullcontext(opened.enter_context(whole_file(path)))


class _Parts:
    def __init__(self, folder: Path, suffix: str) -> None:
        self._folder, self._suffix, self._count = folder, suffix, 0

    def next_file(self) -> AbstractContextManager[Output]:
        if self._count == MOST_PARTS:
            raise OptionError(f"The result has over {MOST_PARTS:,} parts. Raise part_rows.")
        self._count += 1
        return whole_file(self._folder / f"part-{self._count - 1:05}{self._suffix}")


@contextmanager
def whole_folder(destination: Path, suffix: str) -> Iterator[Results]:
    """A hidden folder, which takes the place of an earlier result if the block succeeds."""
    path = destination.resolve()
    _check_parent(path)
    _check_replaceable(path)
    partial = path.with_name(f".gpusort-{secrets.token_hex(8)}.partial")
    with ExitStack() as cleanup:
        partial.mkdir()
        cleanup.callback(shutil.rmtree, partial, ignore_errors=True)
        yield _Parts(partial, suffix).next_file
        if path.exists():  # a power cut must leave one of the two results
            sync(*partial.iterdir())
        replace_folder(partial, path)


def replace_folder(new: Path, path: Path) -> None:
    _check_replaceable(path)
    old = new.with_name(f"{new.name}.old")
    if path.exists():
        shutil.copymode(path, new)
        path.rename(old)
    new.rename(path)
    shutil.rmtree(old, ignore_errors=True)


def sync(*paths: Path) -> None:
    """Put these files, or these folders' lists, on the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def check_only_parts(folder: str, entries: Mapping[str, bool] | None) -> None:
    """`entries` tell by name which are files. None if it is not a folder."""
    if entries is None:
        raise OptionError(f"With part_rows the output is a folder, but {folder!r} is not one.")
    for name, is_file in entries.items():
        if not (is_file and PART_NAME.fullmatch(name)):
            raise OptionError(
                f"The folder {folder!r} holds {name!r}, which is no part of an earlier result. "
                "Name a new or an empty folder."
            )


def _check_replaceable(path: Path) -> None:
    if path.exists():
        entries = {own.name: own.is_file() for own in path.iterdir()} if path.is_dir() else None
        check_only_parts(str(path), entries)


def output_path(destination: Path) -> Path:
    """The file to replace: a link's target, and never a folder or a device such as /dev/null."""
    path = destination.resolve()
    if path.exists() and not path.is_file():
        raise OptionError(f"The output {str(destination)!r} is not a regular file. Name a file.")
    _check_parent(path)
    return path


def _check_parent(path: Path) -> None:
    if not path.parent.is_dir():
        raise OptionError(f"There is no folder {str(path.parent)!r} for the output. Create it.")
