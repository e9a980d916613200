"""The columns and the first rows of a file, as a job would read them.

This module has only the question and the answer. `python -m gpusort.preview` does the work.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel, Field

from gpusort.spec import FormatName, SortSpec
from gpusort.storage.sources import Source

ROWS = 20
REFUSED = 3  # the exit status with which the output is a message for the user

_LONGEST_CELL = 200


class PreviewRequest(NamedTuple):
    source: Source
    gaps: Sequence[range]  # the bytes that have not arrived
    spec: SortSpec


class PreviewColumn(BaseModel):
    """A column, as the top of the file shows it."""

    name: str
    type: str = Field(description="How it sorts without a modifier, as in a job's `input.keys`.")
    sortable: bool = Field(default=True, description="Whether its values have an order.")
    problem: str | None = Field(
        default=None,
        description="Why a sort of the top rows by it would be refused.",
    )


class Preview(BaseModel):
    """The top of a dataset."""

    format: FormatName
    columns: list[PreviewColumn]
    rows: list[list[str | None]] = Field(
        description=f"The first {ROWS}, each cell as text of at most {_LONGEST_CELL} characters."
    )
    is_partial: bool = Field(
        default=False,
        description="Some cells lie in missing parts, or would take too much reading. They are "
        "null, or there are no rows.",
    )


def shown_cell(value: object) -> str | None:
    if value is None:
        return None
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 1]}…"
    return text.encode(errors="replace").decode()  # JSON cannot hold half a surrogate pair


def shown_bytes(value: bytes) -> str:
    """Of binary data, which is often text after all."""
    text = value[:_LONGEST_CELL].decode("latin-1")
    return text if text.isascii() and text.isprintable() else f"0x{value[:_LONGEST_CELL].hex()}"
