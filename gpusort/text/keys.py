"""A key from a column of text. Its type comes from the whole column, unless the key says."""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa

from gpusort.batches import Batch
from gpusort.batches.keys import string_key
from gpusort.by import SortKey, TextType
from gpusort.keys import Array
from gpusort.spec import SortSpec
from gpusort.text.cells import Cells, trimmed
from gpusort.text.date_patterns import pattern_of
from gpusort.text.dates import Dates
from gpusort.text.numbers import Numbers

_HINTS = {"number": "decimal", "date": "date_format"}


class Reading(NamedTuple):
    """How a column is read, which then holds for any part of it."""

    type: str
    read: Callable[[pa.Array], Batch[Array]]  # some cells, as a key


def wanted_type(key: SortKey) -> TextType | None:
    return key.text_type or ("text" if key.collates else None)


def choose_reading(
    cells: Cells, key: SortKey, kind: TextType | None, spec: SortSpec, *, trusts_point: bool
) -> Reading:
    """As `kind` or, if that is None, as what fits every cell. Text is compared as it stands."""
    if kind != "text" and (typed := _typed(cells.changed(trimmed), key, kind, spec, trusts_point)):
        name, read = typed
        return Reading(name, lambda chunk: read(trimmed(chunk)))
    return text_reading(key)


def text_reading(key: SortKey) -> Reading:
    return Reading("text", lambda chunk: string_key(chunk, key))


def follows(cells: Cells, date_format: str | None) -> bool:
    """Whether most values are written in this format. The job's other keys may be anything."""
    if date_format is None:
        return False
    values = cells.changed(trimmed)
    return 2 * values.misfits(pattern_of(date_format)).rows < values.count_present()


def _typed(
    values: Cells, key: SortKey, kind: TextType | None, spec: SortSpec, trusts_point: bool
) -> Reading | None:
    present = values.count_present()
    if not (kind or present):
        return None
    # Before numbers, since a date such as 31122024 is also one.
    kind = kind or ("date" if follows(values, spec.date_format) else None)
    for name in [kind] if kind else ["number", "date"]:
        if name == "number":
            trial: Numbers | Dates = Numbers(
                values, spec.decimal or ".,", trusts_point=trusts_point
            )
        elif kind:
            trial = Dates(values, spec.date_format, tolerated=present)
        else:
            trial = Dates(values, None, tolerated=present // 2)
        if not trial.misfits.rows:
            return Reading(name, trial.reader(key))
        if kind or 2 * trial.misfits.rows < present:
            raise values.fault(
                trial.misfits.first,
                f"is not a {name}{'' if kind else ', but most of the column is'}. Correct it, "
                f"set {_HINTS[name]}, or sort the column as text with by={key.column}:text.",
            )
    return None
