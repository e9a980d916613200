"""The tables and columns of other libraries, such as pyarrow, pandas and Polars.

They come and go by Arrow's C interface. None of those libraries is loaded for their sake.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusort.by import loosely
from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.keys.key_type import is_sortable
from gpusort.spec import SortSpec

if TYPE_CHECKING:
    import pyarrow as pa

NAME = "the table"  # in messages

_ROWS_PER_TAKEN = 8  # with more rows for each that is taken, joining a frame's chunks does not pay


def is_frame(data: object) -> bool:
    has_columns = hasattr(type(data), "columns") or hasattr(type(data), "schema")
    return has_columns and _speaks_arrow(data)


def is_column(data: object) -> bool:
    """Of a kind that may have nulls, which NumPy would turn into floats or objects."""
    return not is_frame(data) and (_speaks_arrow(data) or _is_from(data, "pandas"))


def gathers_itself(frame: object) -> bool:
    """A frame of pandas or Polars may hold what Arrow cannot, such as labels or any object. So only
    its keys are sorted, and it then takes its own rows."""
    return _is_from(frame, "pandas") or _is_from(frame, "polars")


def rows_of(frame: Any, order: Array) -> Any:
    """Of a frame that gathers itself."""
    if _is_from(frame, "pandas"):
        return frame.take(order)
    if len(order) * _ROWS_PER_TAKEN > len(frame):  # Polars is slow to gather from many chunks
        frame = frame.rechunk()
    return frame[order]


def all_rows_of(frame: Any, find_order: Callable[[], Array]) -> Any:
    """The same for an order of all its rows, so that Polars can join its chunks meanwhile."""
    if not _is_from(frame, "polars") or frame.n_chunks() == 1:
        return rows_of(frame, find_order())
    with ThreadPoolExecutor(1) as thread:
        joined = thread.submit(frame.rechunk)
        order = find_order()
    return rows_of(joined.result(), order)


def as_table(frame: Any, spec: SortSpec) -> "pa.Table":
    """Of a frame that gathers itself, only the columns with keys have values."""
    table = _with_keys_only(frame, spec) if gathers_itself(frame) else whole_table(frame)
    if not table.num_columns:
        raise InputError("The table has no columns to sort by.")
    return table


def whole_table(frame: Any) -> "pa.Table":
    import pyarrow as pa

    if _is_from(frame, "polars") and any(str(kind) == "Object" for kind in frame.dtypes):
        raise InputError("The table has a column of Python objects. Drop it, or give it one type.")
    try:
        return pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"The table cannot be written as Arrow ({error}). Give each column one type, and a "
            "name of its own."
        ) from None


def _with_keys_only(frame: Any, spec: SortSpec) -> "pa.Table":
    import pyarrow as pa

    names = [str(name) for name in frame.columns]
    arrays = [pa.nulls(len(frame))] * len(names)
    for position in _columns_with_keys(names, spec):
        column = frame.iloc[:, position] if _is_from(frame, "pandas") else frame.to_series(position)
        arrays[position] = as_column(column, f"The column {names[position]!r}")
    return pa.table(arrays, names)


def _columns_with_keys(names: Sequence[str], spec: SortSpec) -> Iterable[int]:
    """A key that is no column's name is a position, or a path into a column."""
    if spec.sorts_by_every_column:
        return range(len(names))
    positions: set[int] = set()
    for key in spec.named_keys:
        path = loosely(key.column)
        positions.update(
            key.matches(names)
            or (
                position
                for position, name in enumerate(names)
                if position == key.position or path.startswith(f"{loosely(name)}.")
            )
        )
    return positions


def like(frame: Any, table: "pa.Table") -> Any:
    """The table as the same kind of frame. A kind that cannot be made of one gets the table."""
    import pyarrow as pa

    if isinstance(frame, pa.RecordBatch):
        return pa.record_batch([own.combine_chunks() for own in table.columns], table.schema)
    return table.to_reader() if isinstance(frame, pa.RecordBatchReader) else table


def as_column(column: Any, what: str = "The column") -> "pa.ChunkedArray":
    import pyarrow as pa

    try:
        values = column
        if _is_from(column, "pandas") or not hasattr(column, "__arrow_c_stream__"):
            values = pa.array(column)
        values = pa.chunked_array([values] if isinstance(values, pa.Array) else values)
        _check_objects(column, values.type)
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError) as error:
        raise InputError(f"{what} has no one type that sorts ({error}). Give it one.") from None
    return values


def _check_objects(column: Any, kind: "pa.DataType") -> None:
    """Arrow takes some columns of Python objects without complaint, but not by their values."""
    import pyarrow as pa

    dtype = str(getattr(column, "dtype", ""))
    if dtype == "Object":  # Polars hands over their addresses
        raise TypeError("it holds Python objects")
    are_days = dtype == "object" and pa.types.is_date(kind)  # which cuts off any time of day
    if are_days and any(isinstance(own, datetime) and own == own for own in column):  # NaT is not
        raise TypeError("it mixes dates and datetimes")


def column_as_table(column: Any) -> "pa.Table":
    """Its one column has its own name or, as in an array, 0."""
    import pyarrow as pa

    name = getattr(column, "name", None)
    return pa.table({name if name and isinstance(name, str) else "0": as_column(column)})


def as_numpy(column: Any) -> Array | None:
    """None unless NumPy can hold its values exactly, in a dtype that sorts."""
    if _is_in_numpy(column):
        return np.asarray(column) if is_sortable(column.dtype) else None

    import pyarrow as pa
    import pyarrow.compute as pc

    values = as_column(column)
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    kind = values.type
    is_time = pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind)
    is_exact = is_time  # where a null is NaT
    if pa.types.is_floating(kind):  # a null becomes NaN, unless it could not be told from one
        is_exact = not values.null_count or not pc.any(pc.is_nan(values)).as_py()
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        is_exact = not values.null_count
    return values.to_numpy() if is_exact else None


def has_declared_order(column: Any) -> bool:
    """Such as an ordered categorical."""
    return not _is_in_numpy(column) and bool(getattr(as_column(column).type, "ordered", False))


def _is_in_numpy(column: object) -> bool:
    """As pandas keeps most columns. Only Arrow can tell what a column of objects holds."""
    dtype = getattr(column, "dtype", None)
    return isinstance(dtype, np.dtype) and not dtype.hasobject


def _speaks_arrow(data: object) -> bool:
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")


def _is_from(data: object, library: str) -> bool:
    return any(kind.__module__.partition(".")[0] == library for kind in type(data).__mro__)
