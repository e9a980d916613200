"""The keys of arrays and fixed records. Most are read where they lie in the row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Batch
from gpusort.by import SortKey
from gpusort.errors import InputError
from gpusort.keys import Array, DType
from gpusort.keys.collation import not_strings
from gpusort.keys.columns import from_parts
from gpusort.keys.fields import BytesField, Field, number_field
from gpusort.keys.key_type import is_sortable
from gpusort.text.strings import read_strings


def columns_of(dtype: DType, row_shape: tuple[int, ...]) -> dict[str, tuple[DType, int]]:
    """Each column's dtype, and its offset in a row."""
    if dtype.names is not None:
        assert dtype.fields is not None
        return {name: dtype.fields[name][:2] for name in dtype.names}
    count = row_shape[0] if row_shape else 1
    return {str(index): (dtype, index * dtype.itemsize) for index in range(count)}


def plain_fields(dtype: DType, offset: int, row_bytes: int, key: SortKey) -> list[Field] | None:
    """For the lane of whole rows. None for strings that the host must rewrite, as `string_column`
    does."""
    if not dtype.itemsize:
        return []
    is_bytes = dtype.kind in "SV" and dtype.names is None and not dtype.shape
    if dtype.kind == "U" or (is_bytes and key.collates):
        return None
    if is_bytes:
        return [BytesField(0, key.descending, offset, row_bytes - offset - dtype.itemsize)]
    if not is_sortable(dtype):
        raise InputError(
            f"The column {key.column!r} is {dtype.base}{dtype.shape or ''}, which cannot be a key. "
            "Name columns of strings, bool, times, or numbers of up to 64 bits in `by`."
        )
    if key.collates:
        raise not_strings(key, dtype)
    return [number_field(0, dtype, key, offset=offset)]


def string_column(block: Array, dtype: DType, offset: int, key: SortKey) -> Batch[Array]:
    """The key of a block that has a row of bytes for each row."""
    data = np.ascontiguousarray(block[:, offset : offset + dtype.itemsize]).ravel()
    if dtype.kind == "U":
        padded = _as_utf8(data.view(dtype), key)
    else:
        padded = from_parts(np.arange(len(block) + 1) * dtype.itemsize, data)
    return read_strings(pc.ascii_rtrim(padded.view(pa.large_string()), "\0").view(padded.type), key)


def _as_utf8(column: Array, key: SortKey) -> pa.Array:
    """With its padding. NumPy's own encode is a Python call for each string."""
    points = np.ascontiguousarray(column, column.dtype.newbyteorder("<")).view("<u4")
    try:
        data = (
            points.tobytes().decode("utf-32-le", "surrogatepass").encode("utf-8", "surrogatepass")
        )
    except UnicodeDecodeError:
        raise InputError(
            f"The column {key.column!r} holds codes that are not Unicode. Save the array again."
        ) from None
    rows = points.reshape(len(column), column.itemsize // 4)
    sizes = rows.shape[1] + sum((rows >= edge).sum(axis=1) for edge in (0x80, 0x800, 0x10000))
    return from_parts(np.append(0, np.cumsum(sizes)), np.frombuffer(data, np.uint8))
