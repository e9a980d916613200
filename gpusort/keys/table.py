"""Keys as Arrow columns that compare alike in any batch, so that they can be stored and joined.

A field of digits is one column of unsigned numbers. A field of strings is two: the bytes, and
whether they descend.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.keys.columns import as_strings, from_parts, stretches, to_numpy
from gpusort.keys.fields import PRESENT, Absences, Digits, Field, Key, Strings
from gpusort.keys.key_type import Array

Columns: TypeAlias = Sequence[pa.Array]
RowKey: TypeAlias = tuple[Any, ...]  # compares as its row does

_LONG_STRING = 2**12


def key_columns(keys: Sequence[Key], rows: int) -> list[pa.Array]:
    columns = [pa.array(own) if isinstance(own, np.ndarray) else own for own in _arrays(keys, rows)]
    return columns or [pa.array(np.zeros(rows, np.uint8))]


def _arrays(keys: Sequence[Key], rows: int) -> Iterator[Array | pa.Array]:
    for key in keys:
        fields, ranks = key.fields, np.full(rows, PRESENT, np.uint8)
        if fields and isinstance(first := fields[0], Absences):
            fields, ranks = fields[1:], first.words + first.origin
        yield ranks
        for field in fields:
            if isinstance(field, Digits):
                yield (field.words + field.origin) * (ranks == PRESENT)
            else:
                yield _as_column(field)
                yield np.full(rows, field.descending)


def _as_column(field: Strings) -> pa.Array:
    """Strings that already lie end to end are not copied."""
    starts, stops = field.starts, field.starts + field.lengths
    if starts.size and np.array_equal(starts[1:], stops[:-1]):
        return from_parts(np.append(starts, stops[-1]).astype(np.int64, copy=False), field.data)
    return stretches(field.data, starts, stops)


def fields_of(columns: Columns) -> list[Field]:
    return [
        Digits.of(to_numpy(column), False)
        if descends is None
        else as_strings(column, to_numpy(descends))
        for column, descends in _by_field(columns)
    ]


def abridged_at(columns: Columns, row: int) -> tuple[list[Any], bool]:
    """A key's values up to the beginning of its first long string, and whether that is all. Two
    such that differ are in the order of their whole keys."""
    values: list[Any] = []
    for column, descends in _by_field(columns):
        if descends is None:
            values.append(column[row].as_py())
            continue
        beginning = column[row].as_buffer()[:_LONG_STRING].to_pybytes()
        values += beginning, descends[row].as_py()
        if len(beginning) == _LONG_STRING:
            return values, False
    return values, True


def row_key(values: Sequence[Any]) -> RowKey:
    followed = zip(values, [*values[1:], None], strict=True)
    return tuple(_Descending(value) if after is True else value for value, after in followed)


def key_at(columns: Columns, row: int) -> RowKey:
    return row_key([column[row].as_py() for column in columns])


def compare(columns: Columns, pivot: Columns) -> tuple[Array, Array]:
    """Which rows come before the one row of `pivot`, and which tie with it."""
    before, ties = np.zeros(len(columns[0]), bool), np.ones(len(columns[0]), bool)
    for (column, _), (own, descends) in zip(_by_field(columns), _by_field(pivot), strict=True):
        # Rows that still tie run the same way as the pivot.
        precedes = pc.greater if descends is not None and descends[0].as_py() else pc.less
        before |= ties & to_numpy(precedes(column, own[0]))
        ties &= to_numpy(pc.equal(column, own[0]))
        if not ties.any():
            break
    return before, ties


def _by_field(columns: Columns) -> Iterator[tuple[pa.Array, pa.Array | None]]:
    rest = iter(columns)
    for column in rest:
        yield column, next(rest) if column.type == pa.large_binary() else None


@dataclass(frozen=True, slots=True)
class _Descending:
    value: bytes

    def __lt__(self, other: "_Descending") -> bool:
        return other.value < self.value
