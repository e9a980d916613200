"""Arrow columns as NumPy arrays and back, without copying where that can be done."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.keys.key_type import Array, DType, unsigned

BYTES_TYPES = [pa.string(), pa.large_string(), pa.string_view()]
BYTES_TYPES += [pa.binary(), pa.large_binary(), pa.binary_view()]
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # by a time's unit
MONTH_DAY_NANO = np.dtype([("months", "<i4"), ("days", "<i4"), ("nanoseconds", "<i8")])


def number_parts(kind: pa.DataType) -> list[tuple[DType, int]]:
    """The dtypes that a value compares as, with their offsets in it.

    Decimals share one scale, so they compare as integers: limb by limb, the signed one first.
    """
    letter = "f" if pa.types.is_floating(kind) else "iu"[pa.types.is_unsigned_integer(kind)]
    size = min(8, kind.byte_width)
    top, *lower = range(kind.byte_width - size, -1, -size)
    return [(np.dtype(f"{letter}{size}"), top), *((unsigned(size), offset) for offset in lower)]


def string_parts(strings: pa.Array) -> tuple[Array, Array]:
    """The offsets and the bytes of a large_binary array."""
    _, offsets, data = strings.buffers()
    if not len(strings):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    borders = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
    return borders, np.frombuffer(data or b"", np.uint8)


def from_parts(offsets: Array, data: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), offsets.size - 1, buffers)


def with_gaps(data: Array, starts: Array, stops: Array) -> pa.Array:
    """Each stretch of `data`, and then what lies between it and the next, with nothing copied.

    Where the stretches are not in order, the gaps are not valid and must not be read.
    """
    offsets = np.zeros(2 * starts.size + 1, np.int64)
    offsets[0:-1:2], offsets[1::2], offsets[-1] = starts, stops, data.size
    return from_parts(offsets, data)


def stretches(data: Array, starts: Array, stops: Array) -> pa.Array:
    """A copy of data[start:stop] for each pair, as a large_binary array."""
    chosen = np.arange(0, 2 * starts.size, 2)
    return pc.take(with_gaps(data, starts, stops), chosen, boundscheck=False)


def to_numpy(column: pa.Array | pa.ChunkedArray) -> Array:
    # Arrow's own way gives up the GIL several times, even where it copies nothing.
    if isinstance(column, pa.Array) and pa.types.is_integer(column.type) and not column.null_count:
        return value_bytes(column).view(number_parts(column.type)[0][0])
    array: Array = column.to_numpy(zero_copy_only=False)
    return array


def from_integers(values: Array) -> pa.Array:
    """Like `pa.array`, which gives up the GIL several times."""
    kind, data = pa.from_numpy_dtype(values.dtype), pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(kind, values.size, [None, data])


def null_mask(column: pa.Array | pa.ChunkedArray) -> Array | None:
    return to_numpy(column.is_null()) if column.null_count else None


def value_bytes(column: pa.Array) -> Array:
    """Of a column whose values have one width."""
    width = column.type.byte_width
    data = np.frombuffer(column.buffers()[1] or b"", np.uint8)
    return data[column.offset * width : (column.offset + len(column)) * width]


def with_values(column: pa.Array, kind: pa.DataType, *buffers: Array) -> pa.Array:
    """A column of other values, with this one's nulls."""
    nulls = column.is_valid().buffers()[1] if column.null_count else None
    data = [pa.py_buffer(np.ascontiguousarray(own).reshape(-1).view(np.uint8)) for own in buffers]
    return pa.Array.from_buffers(kind, len(column), [nulls, *data])
