"""What `cluster` has bought: the share of row groups that a query for one value must read.

A reader skips a group whose statistics rule the value out. The values that are asked for here are
drawn from the result's rows, so a frequent one counts as often as it occurs.
"""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import ceil
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpusort.formats.input import Input
from gpusort.keys.columns import TICKS_PER_SECOND
from gpusort.limits import LEAST_HOST_BYTES, Limits
from gpusort.parallel import in_parallel, usable_cores
from gpusort.report import Clustering

_GROUPS_DRAWN_FROM, _VALUES_FROM_EACH = 16, 16
_BYTES_AT_ONCE = 2**18
_NANOSECONDS = {unit: 10**9 // ticks for unit, ticks in TICKS_PER_SECOND.items()}
_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


@dataclass
class _Bounds:
    """One column's statistics in all row groups of some files."""

    lows: list[Any] = field(default_factory=list)
    highs: list[Any] = field(default_factory=list)
    unknown: int = 0  # groups that are always read, for want of statistics
    groups: list[tuple[Input, int, int]] = field(default_factory=list)  # and the leaf's number

    def share_read(self, values: Sequence[Any]) -> float | None:
        if not self.groups or not values:
            return None
        try:
            lows, highs = sorted(self.lows), sorted(self.highs)
            read = sum(bisect_right(lows, own) - bisect_left(highs, own) for own in values)
        except TypeError:  # the statistics are not of the values' type, as for an interval
            return None
        return (read / len(values) + self.unknown) / len(self.groups)


def clustering_of(
    columns: Sequence[str], inputs: Sequence[Input], limits: Limits
) -> Callable[[Sequence[Input]], list[Clustering]]:
    """A function of the results, which may have replaced the inputs by the time it is called."""
    return partial(_clustering, columns, _bounds(inputs, columns), limits)


def _clustering(
    columns: Sequence[str], before: dict[str, _Bounds], limits: Limits, results: Sequence[Input]
) -> list[Clustering]:
    after, found = _bounds(results, columns), []
    threads = min(usable_cores(), ceil(limits.host_bytes() / (2 * LEAST_HOST_BYTES)))
    for column in columns:
        groups = after[column].groups
        chosen = groups[:: ceil(len(groups) / _GROUPS_DRAWN_FROM) or 1]
        drawn = in_parallel(partial(_draw, column), chosen, threads)
        values = [value for own in drawn for value in own]
        found.append(
            Clustering(
                column=column,
                before=before[column].share_read(values),
                after=after[column].share_read(values),
            )
        )
    return found if any(own["after"] is not None for own in found) else []


def _bounds(files: Sequence[Input], columns: Sequence[str]) -> dict[str, _Bounds]:
    bounds = {column: _Bounds() for column in columns}
    for file in files:
        try:
            with file.arrow_file() as opened:
                metadata = pq.read_metadata(opened)
        except (pa.ArrowException, OSError):  # such as CSV, or a type that pyarrow does not know
            return {column: _Bounds() for column in columns}
        leaves = {metadata.schema.column(leaf).path: leaf for leaf in range(metadata.num_columns)}
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            for column in leaves.keys() & bounds.keys() if group.num_rows else ():
                own, statistics = bounds[column], group.column(leaves[column]).statistics
                own.groups.append((file, number, leaves[column]))
                if statistics is not None and statistics.has_min_max:
                    low, high = _ends(statistics)
                    own.lows.append(low)
                    own.highs.append(high)
                elif statistics is None or statistics.null_count != group.num_rows:
                    own.unknown += 1
    return bounds


def _ends(statistics: pq.Statistics) -> tuple[Any, Any]:
    """In the form of `_comparable`."""
    logical, low, high = statistics.logical_type, statistics.min_raw, statistics.max_raw
    if logical.type in ("TIMESTAMP", "TIME"):
        scale = _NANOSECONDS[_UNITS[json.loads(logical.to_json())["timeUnit"]]]
        return low * scale, high * scale
    if logical.type == "DECIMAL" or (logical.type == "INT" and min(low, high) < 0):
        return statistics.min, statistics.max  # the raw number lacks its scale, or has a wrong sign
    return low, high


def _comparable(values: pa.Array) -> list[Any]:
    """Python's own times lack nanoseconds and some years, so times are counted in nanoseconds."""
    values = getattr(values, "storage", values)
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    scale = 1
    if pa.types.is_temporal(values.type):
        if not pa.types.is_duration(values.type):  # which Parquet stores as a plain number
            scale = _NANOSECONDS.get(getattr(values.type, "unit", ""), 1)
        values = values.view(pa.int64() if values.type.bit_width == 64 else pa.int32())
    present = (own for own in values.to_pylist() if own is not None and own == own)
    return [own.encode() if isinstance(own, str) else own * scale for own in present]


def _draw(column: str, group: tuple[Input, int, int]) -> list[Any]:
    """Values at even steps through a row group."""
    file, number, leaf = group
    with file.arrow_file() as raw, pq.ParquetFile(raw, buffer_size=_BYTES_AT_ONCE) as opened:
        chunk = opened.metadata.row_group(number).column(leaf)
        step = ceil(chunk.num_values / _VALUES_FROM_EACH)
        rows = ceil(_BYTES_AT_ONCE * chunk.num_values / max(1, chunk.total_uncompressed_size))
        batches = opened.iter_batches(min(rows, step), [number], [column], use_threads=False)
        return [value for own in _at_steps(batches, step) for value in _comparable(own)]


def _at_steps(batches: Iterator[pa.RecordBatch], step: int) -> Iterator[pa.Array]:
    wanted = step // 2
    for batch in batches:
        if wanted < len(batch):
            value = batch.column(0).slice(wanted, 1)
            while pa.types.is_struct(value.type):  # only the path to the leaf was read
                value = pc.struct_field(value, [0])
            yield value
            wanted += step
        wanted -= len(batch)
