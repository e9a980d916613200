"""What every format of rows gives the sort, and gets back."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.keys.fields import Key
from gpusort.parallel import in_parallel, spans

PIECE_BYTES = 16 * 2**20  # about what one thread reads, parses or gathers at a time

# Some rows of the result, as anything that an Output can append, and how many they are.
Piece: TypeAlias = tuple[Any, int]


class Input(NamedTuple):
    path: Path
    name: str  # what messages call the file


class Order(Protocol):
    """The input's row at each place of the result. An array is one."""

    @property
    def size(self) -> int: ...

    def __getitem__(self, span: slice, /) -> Array: ...


class Dataset(Protocol):
    @property
    def rows(self) -> int: ...

    @property
    def keys(self) -> Sequence[Key]: ...

    def pieces(self, order: Order) -> Iterator[Piece]:
        """A file of these rows, from its first byte to its last."""


def read_bytes(source: Input, spare: int = 0) -> Array:
    """The whole file, and then `spare` bytes more."""
    with source.path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        data = np.empty(size + spare, np.uint8)

        def read(span: slice) -> None:
            if os.preadv(file.fileno(), [data[span].data], span.start) < span.stop - span.start:
                raise shrunk(source.name)

        in_parallel(read, spans(size, PIECE_BYTES))
    return data


def shrunk(name: str) -> InputError:
    return InputError(
        f"{name!r} was truncated while it was being read. "
        "Sort it again once nothing else writes to it."
    )


def joined(arrays: Sequence[Array]) -> Array:
    """Like numpy.concatenate, but one array is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
