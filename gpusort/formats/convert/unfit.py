"""Values that the target cannot hold. Only the source knows where a row stood in the input."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.text.cells import shown

NOT_UTF8 = "Give the file's encoding, such as encoding=cp1252"
LEAVE_OUT = "or leave the column out with columns"


class UnfitError(Exception):
    def __init__(self, row: int, what: str, complaint: str, column: str | None = None) -> None:
        """The message is `what`, then the column if there is one, and then the `complaint`."""
        super().__init__(complaint)
        self.row, self.what, self.complaint, self.column = row, what, complaint, column

    def at(self, row: int) -> "UnfitError":
        return UnfitError(row, self.what, self.complaint, self.column)

    def refusal(self, place: str) -> InputError:
        column = "" if self.column is None else f" in column {self.column!r}"
        return InputError(f"{place}: {self.what}{column} {self.complaint}.")


@contextmanager
def about_column(name: str) -> Iterator[None]:
    try:
        yield
    except UnfitError as unfit:
        unfit.column = name
        raise


@contextmanager
def within_lists(offsets: Array) -> Iterator[None]:
    """An item is refused as the list that holds it. `offsets` are the lists', from 0."""
    try:
        yield
    except UnfitError as unfit:
        raise unfit.at(int(np.searchsorted(offsets, unfit.row, "right")) - 1) from None


def refuse_any(is_unfit: pa.Array, texts: pa.Array, complaint: str) -> None:
    if is_unfit.true_count:
        row = pc.index(is_unfit, True).as_py()
        raise UnfitError(row, shown(texts[row].as_py()), complaint)


def is_utf8(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text


def as_strings(cells: pa.Array, cure: str) -> pa.Array:
    """A large_binary array as large_string."""
    try:
        return cells.cast(pa.large_string())
    except pa.ArrowInvalid:
        is_unfit = pa.array([not is_utf8(cell or b"") for cell in cells.to_pylist()])
        refuse_any(is_unfit, cells, f"is not UTF-8. {cure}, {LEAVE_OUT}")
        raise
