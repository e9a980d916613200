"""A file's statistics for the log, by which readers skip it. A bound may be loose or absent, but
no value may lie beyond it."""

import json
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.formats.parquet.nesting import leaf_types

_PREFIX_LENGTH = 64  # of a string, in characters
_LAST_CHARACTER = "\U0010ffff"


class _Leaf(NamedTuple):
    path: tuple[str, ...]
    number: int  # among the file's leaves
    type: pa.DataType


class _Range(NamedTuple):
    """Of a leaf's values. What is None is unknown."""

    low: Any
    high: Any
    nulls: int | None


def file_statistics(path: Path, schema: pa.Schema, columns: Collection[str]) -> str:
    """As JSON, for these `columns` of a Parquet file that has the `schema`."""
    metadata = pq.read_metadata(path)
    leaves = [leaf for leaf in _leaves(list(schema), (), 0) if leaf.path[0] in columns]
    statistics = {
        "numRecords": metadata.num_rows,
        "minValues": {},
        "maxValues": {},
        "nullCount": {},
    }
    for leaf in leaves:
        low, high, nulls = _range_of(metadata, leaf)
        if nulls is not None:
            _put(statistics["nullCount"], leaf.path, nulls)
        if bounds := _bounds(low, high, leaf.type):
            _put(statistics["minValues"], leaf.path, bounds[0])
            _put(statistics["maxValues"], leaf.path, bounds[1])
    return _to_json(statistics)


def _leaves(fields: list[pa.Field], parent: tuple[str, ...], number: int) -> Iterator[_Leaf]:
    """Those in lists and maps are left out, since a row has any number of their values."""
    for field in fields:
        path = (*parent, field.name)
        if pa.types.is_struct(field.type):
            yield from _leaves(list(field.type), path, number)
        elif not pa.types.is_nested(field.type):
            yield _Leaf(path, number, field.type)
        number += len(leaf_types(field.type))


def _range_of(metadata: pq.FileMetaData, leaf: _Leaf) -> _Range:
    """The file must be ours, since other writers' bounds may pass over NaN."""
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [(group.num_rows, group.column(leaf.number).statistics) for group in groups]
    if not all(own is not None and own.has_null_count for _, own in chunks):
        return _Range(None, None, None)
    nulls = sum(own.null_count for _, own in chunks)
    with_values = [own for rows, own in chunks if own.null_count < rows]
    if with_values and all(own.has_min_max for own in with_values):
        with suppress(OverflowError, ValueError):  # a year beyond 9999, or text that is no UTF-8
            low, high = min(own.min for own in with_values), max(own.max for own in with_values)
            return _Range(low, high, nulls)
    return _Range(None, None, nulls)


def _bounds(low: Any, high: Any, kind: pa.DataType) -> tuple[Any, Any] | None:
    """In the forms that the log has for them."""
    if low is None or isinstance(low, bytes):
        return None
    if isinstance(low, float):
        if not (math.isfinite(low) and math.isfinite(high)):  # JSON has no infinity
            return None
        return low or -0.0, high or 0.0  # to some readers, -0.0 is less than 0.0
    if isinstance(low, str):
        return low[:_PREFIX_LENGTH], _not_below(high)
    if isinstance(low, datetime):
        # The log has milliseconds. Not every reader allows for that, so the maximum is rounded up.
        with suppress(OverflowError):
            return _timestamp(low, kind), _timestamp(high + timedelta(microseconds=999), kind)
        return None
    if isinstance(low, date):
        return low.isoformat(), high.isoformat()
    return low, high


def _not_below(text: str) -> str:
    """A short string that is not less than the text."""
    if len(text) <= _PREFIX_LENGTH or text[_PREFIX_LENGTH] == _LAST_CHARACTER:
        return text
    return text[:_PREFIX_LENGTH] + _LAST_CHARACTER


def _timestamp(time: datetime, kind: pa.DataType) -> str:
    """Rounded down. Parquet gives the time in UTC, if the column has a zone."""
    return time.replace(tzinfo=None).isoformat(timespec="milliseconds") + ("Z" if kind.tz else "")


def _put(tree: dict[str, Any], path: tuple[str, ...], value: Any) -> None:
    for step in path[:-1]:
        tree = tree.setdefault(step, {})
    tree[path[-1]] = value


def _to_json(value: Any) -> str:
    """A decimal is a number with all its digits, which `json` cannot write."""
    if isinstance(value, dict):
        members = (f"{_to_json(name)}:{_to_json(own)}" for name, own in value.items())
        return "{" + ",".join(members) + "}"
    if isinstance(value, Decimal):
        return format(value, "f")
    return json.dumps(value, ensure_ascii=False)  # deltalake misreads some escaped characters
