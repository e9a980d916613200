"""The tables and columns of other libraries, such as pyarrow, pandas and Polars.

They come and go by Arrow's C interface. None of those libraries is loaded for their sake.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.keys.key_type import is_sortable
from gpusort.spec import SortSpec

if TYPE_CHECKING:
    import pyarrow as pa

NAME = "the table"  # in messages


def is_frame(data: object) -> bool:
    has_columns = hasattr(type(data), "columns") or hasattr(type(data), "schema")
    return has_columns and _speaks_arrow(data)


def is_column(data: object) -> bool:
    """Of a kind that may have nulls, which NumPy would turn into floats or objects."""
    return not is_frame(data) and (_speaks_arrow(data) or _is_from(data, "pandas"))


def gathers_itself(frame: object) -> bool:
    """A pandas frame has labels, and may hold any object. So it `take`s its own rows, in the order
    that its keys have."""
    return _is_from(frame, "pandas")


def as_table(frame: Any, spec: SortSpec) -> "pa.Table":
    """Of a pandas frame, only the keys have values."""
    import pyarrow as pa

    if not gathers_itself(frame):
        return pa.table(frame)
    names = [str(name) for name in frame.columns]
    arrays = [pa.nulls(len(frame))] * len(names)
    for position, key in spec.find_keys(names, NAME):
        arrays[position] = as_column(frame.iloc[:, position], f"The column {key.column!r}")
    return pa.table(arrays, names)


def like(frame: Any, table: "pa.Table") -> Any:
    """The table as the same kind of frame. A kind that cannot be made of one gets the table."""
    import pyarrow as pa

    if isinstance(frame, pa.RecordBatch):
        return pa.record_batch([own.combine_chunks() for own in table.columns], table.schema)
    if isinstance(frame, pa.RecordBatchReader):
        return table.to_reader()
    return type(frame)(table) if _is_from(frame, "polars") else table


def as_column(column: Any, what: str = "The column") -> "pa.ChunkedArray":
    import pyarrow as pa

    try:
        if _is_from(column, "pandas") or not hasattr(column, "__arrow_c_stream__"):
            column = pa.array(column)
        return pa.chunked_array([column] if isinstance(column, pa.Array) else column)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f"{what} has no one type that sorts ({error}). Give it one.") from None


def column_as_table(column: Any) -> "pa.Table":
    """As in an array, its one column is called 0."""
    import pyarrow as pa

    return pa.table({"0": as_column(column)})


def as_numpy(column: Any) -> Array | None:
    """None unless NumPy can hold its values exactly, in a dtype that sorts."""
    if isinstance(getattr(column, "dtype", None), np.dtype):  # pandas keeps it in NumPy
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
    if isinstance(getattr(column, "dtype", None), np.dtype):
        return False
    return bool(getattr(as_column(column).type, "ordered", False))


def _speaks_arrow(data: object) -> bool:
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")


def _is_from(data: object, library: str) -> bool:
    return any(kind.__module__.partition(".")[0] == library for kind in type(data).__mro__)
