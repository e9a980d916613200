"""Dates repeat themselves a lot, and their patterns take longer to compile than a block to read."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

_MOST_CELLS = 2**15  # the days of 90 years


class Memo:
    """Calls `read` with only those cells that it has not met, until there are too many to keep.

    Threads may share it. What two learn at once, one of them learns again later.
    """

    def __init__(self, read: Callable[[pa.Array], pa.Array], kind: pa.DataType) -> None:
        self._read = read
        self._known = pa.nulls(1, pa.large_binary()), pa.nulls(1, kind)

    def __call__(self, cells: pa.Array) -> pa.Array:
        known, values = self._known
        if len(known) > _MOST_CELLS:
            return self._read(cells)
        places = pc.index_in(cells, known)
        if places.null_count:
            new = cells.filter(places.is_null()).unique()
            known, values = (
                pa.concat_arrays([known, new]),
                pa.concat_arrays([values, self._read(new)]),
            )
            self._known, places = (known, values), pc.index_in(cells, known)
        return values.take(places)
