"""How large the row groups of a Parquet result are, or the record batches of an Arrow one."""

from collections.abc import Iterable
from statistics import median_high

from gpusort.formats import table
from gpusort.spec import SortSpec

_LEAST_COPIED_ROWS = 2**14  # smaller groups are a writer's habit, and only slow their readers
_MOST_BYTES = 2**30  # the offsets of both formats have 31 bits


def group_limits(spec: SortSpec, input_groups: Iterable[int] = ()) -> tuple[int, int]:
    """The most rows and bytes in each. `input_groups` are the rows in those of the first input."""
    if spec.row_group_rows:
        return spec.row_group_rows, _MOST_BYTES
    large = [rows for rows in input_groups if rows >= _LEAST_COPIED_ROWS]
    if len(large) > 1:
        return median_high(large), _MOST_BYTES
    return table.GROUP_ROWS, table.GROUP_BYTES
