"""Standard input and output, by way of files in $TMPDIR.

A sort reads its input more than once, and nothing may be written until the result is verified.
"""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gpusort.errors import OptionError
from gpusort.storage.place import Place
from gpusort.storage.sources import Source, files_at

STANDARD = "-"

_CHUNK_BYTES = 1 << 20


@contextmanager
def inputs_as_files(names: Sequence[str]) -> Iterator[list[Source]]:
    if names.count(STANDARD) > 1:
        raise OptionError("Standard input can be read only once. Give - once.")
    with ExitStack() as cleanup:
        yield [own for name in names for own in cleanup.enter_context(_input_as_files(name))]


@contextmanager
def output_as_file(name: str | None) -> Iterator[str | None]:
    if name != STANDARD:
        yield name
        return
    with _temporary("result") as result:
        yield str(result)
        with result.open("rb") as file, open(sys.stdout.fileno(), "wb", closefd=False) as out:
            shutil.copyfileobj(file, out, _CHUNK_BYTES)


@contextmanager
def _input_as_files(name: str) -> Iterator[list[Source]]:
    is_standard, path = name == STANDARD, Path(name)
    if not (is_standard or path.is_fifo()):
        yield files_at(Place.of(name), name)
        return
    # A service learns the name from the file's own.
    with _temporary("standard input" if is_standard else path.name) as copy:
        pipe = open(0, "rb", closefd=False) if is_standard else path.open("rb")  # noqa: SIM115
        with pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file, _CHUNK_BYTES)
        yield files_at(Place.of(copy), copy.name if is_standard else name)


@contextmanager
def _temporary(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gpusort-") as folder:
        yield Path(folder, name)
