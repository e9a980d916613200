"""Rows of one size in one block of memory: NumPy arrays of any kind, and fixed records."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import SortKey, find_columns
from gpusort.errors import InputError
from gpusort.formats import npy
from gpusort.formats.dataset import PIECE_BYTES, Input, Order, Piece, joined, read_bytes
from gpusort.formats.layout import Layout
from gpusort.keys import Array
from gpusort.keys.columns import from_parts, not_strings, string_fields
from gpusort.keys.fields import Field, Key, Strings, number_fields
from gpusort.keys.key_type import is_sortable
from gpusort.parallel import spans, streamed
from gpusort.spec import SortSpec


@dataclass(frozen=True)
class FixedRows:
    block: Array  # of bytes, a row of them for each row
    keys: Sequence[Key]
    header: Callable[[int], bytes]  # for so many rows

    @property
    def rows(self) -> int:
        return len(self.block)

    def pieces(self, order: Order) -> Iterator[Piece]:
        yield self.header(order.size), 0
        batches = spans(order.size, max(1, PIECE_BYTES // max(1, self.block.shape[1])))
        for piece in streamed(lambda span: self.block.take(order[span], axis=0), batches):
            yield piece.ravel(), len(piece)


def read_arrays(layouts: Sequence[Layout], spec: SortSpec, *, has_header: bool) -> FixedRows:
    dtype, row_shape = layouts[0].dtype, layouts[0].shape[1:]
    block = joined([_read_block(layout) for layout in layouts])
    array: Array = np.ndarray((len(block), *row_shape), dtype, block)
    if dtype.names is not None:
        columns = {name: array[name] for name in dtype.names}
    else:
        columns = {str(i): column for i, column in enumerate(array.T if row_shape else [array])}
    keys = [
        Key(key.column, columns[key.column].dtype.name, _fields(columns[key.column], key))
        for _, key in find_columns(spec.by, list(columns), spec.descending, layouts[0].name)
    ]
    header = partial(npy.header, dtype, row_shape=row_shape)
    return FixedRows(block, keys, header if has_header else no_header)


def read_records(inputs: Sequence[Input], spec: SortSpec) -> FixedRows:
    size, offset, key_size = spec.record_layout
    blocks = [read_bytes(source) for source in inputs]
    for source, data in zip(inputs, blocks, strict=True):
        check_whole_records(source, data.size, size)
    block = joined(blocks).reshape(-1, size)
    keys = [
        Key("0", "bytes", _bytes_fields(block, offset, key_size, key))
        for _, key in find_columns(spec.by, ["0"], spec.descending, inputs[0].name)
    ]
    return FixedRows(block, keys, no_header)


def check_whole_records(source: Input, size: int, record_size: int) -> None:
    if size % record_size:
        raise InputError(
            f"{source.name!r} has {size:,} bytes, which is no multiple of the record "
            f"size, {record_size}. Check record_size, and that the file is whole."
        )


def no_header(_: int) -> bytes:
    return b""


def _read_block(layout: Layout) -> Array:
    data = read_bytes(Input(layout.path, layout.name))[layout.offset :]
    if layout.is_fortran and len(layout.shape) == 2:
        data = data.reshape(*layout.shape[::-1], layout.dtype.itemsize).swapaxes(0, 1).ravel()
    return data.reshape(layout.rows, layout.row_bytes)


def _fields(column: Array, key: SortKey) -> list[Field]:
    dtype = column.dtype
    if not dtype.itemsize:
        return []
    if column.ndim == 1 and dtype.kind == "U":
        return string_fields(_unpadded(_as_utf8(column, key)), key)
    if column.ndim == 1 and dtype.kind in "SV" and dtype.names is None:
        size = column.itemsize
        block = np.ascontiguousarray(column).view(np.uint8).reshape(len(column), size)
        return _bytes_fields(block, 0, size, key)
    if column.ndim > 1 or not is_sortable(dtype):
        raise InputError(
            f"The column {key.column!r} is {dtype}{column.shape[1:] or ''}, which cannot be a key. "
            "Name columns of strings, bool, times, or numbers of up to 64 bits in `by`."
        )
    if key.collates:
        raise not_strings(key, dtype)
    return number_fields(column, key)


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


def _unpadded(strings: pa.Array) -> pa.Array:
    return pc.ascii_rtrim(strings.view(pa.large_string()), "\0").view(strings.type)


def _bytes_fields(block: Array, offset: int, size: int, key: SortKey) -> list[Field]:
    rows = np.arange(len(block) + 1)
    if key.collates:
        own = np.ascontiguousarray(block[:, offset : offset + size]).ravel()
        return string_fields(_unpadded(from_parts(rows * size, own)), key)
    starts, lengths = rows[:-1] * block.shape[1] + offset, np.broadcast_to(size, len(block))
    return [Strings(block.ravel(), starts, lengths, key.descending)]
