"""Rows of one size in one block of memory: NumPy arrays of any kind, and fixed records."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import SortKey, find_columns
from gpusort.errors import InputError
from gpusort.formats import npy, read_layouts
from gpusort.formats.dataset import PIECE_BYTES, Input, Order, Piece
from gpusort.formats.layout import Layout, read_rows
from gpusort.keys import Array, DType
from gpusort.keys.columns import from_parts, not_strings, string_fields
from gpusort.keys.fields import Field, Key, Strings, number_fields
from gpusort.keys.key_type import is_sortable
from gpusort.parallel import in_parallel, spans, streamed
from gpusort.spec import FormatName, SortSpec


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


class PlainKey(NamedTuple):
    """Bytes, or an aligned number in the machine's byte order: it can be read where it lies."""

    key: SortKey
    type_name: str
    dtype: DType
    offset: int  # in its row


class RowFiles:
    """Inputs of the formats npy, raw and records."""

    def __init__(self, format_name: FormatName, inputs: Sequence[Input], spec: SortSpec) -> None:
        self._spec, self._are_records = spec, format_name == "records"
        if self._are_records:
            self.layouts = [_records_layout(source, spec.record_layout[0]) for source in inputs]
        else:
            self.layouts = read_layouts(inputs, spec)
        first = self.layouts[0]
        self.rows, self.row_bytes = sum(own.rows for own in self.layouts), first.row_bytes
        npy_header = partial(npy.header, first.dtype, row_shape=first.shape[1:])
        self.header = npy_header if format_name == "npy" else _no_header
        names = list(self._columns(np.zeros((0, self.row_bytes), np.uint8)))
        self.sort_keys = [
            key for _, key in find_columns(spec.by, names, spec.descending, first.name)
        ]

    @cached_property
    def plain_keys(self) -> list[PlainKey]:
        """All the keys, if the files hold row after row and every key is plain. Else none."""
        if not self.rows * self.row_bytes or any(own.is_by_column for own in self.layouts):
            return []
        if any(key.collates for key in self.sort_keys):
            return []
        if self._are_records:
            _, offset, size = self._spec.record_layout
            return [PlainKey(key, "bytes", np.dtype(f"V{size}"), offset) for key in self.sort_keys]
        pair, keys = np.zeros((2, self.row_bytes), np.uint8), []  # one row would hide the stride
        columns = self._columns(pair)
        for key in self.sort_keys:
            if not _is_plain(column := columns[key.column]):
                return []
            offset = column.ctypes.data - pair.ctypes.data
            keys.append(PlainKey(key, column.dtype.name, column.dtype, offset))
        return keys

    def read(self) -> FixedRows:
        block, step = np.empty((self.rows, self.row_bytes), np.uint8), self.rows_in(PIECE_BYTES)
        firsts = accumulate((layout.rows for layout in self.layouts), initial=0)
        parts = [
            (layout, span, block[first:][span])
            for layout, first in zip(self.layouts, firsts, strict=False)
            for span in spans(layout.rows, step)
        ]
        in_parallel(lambda part: np.copyto(part[2], read_rows(*part[:2])), parts)
        return FixedRows(block, self.keys(block), self.header)

    def rows_in(self, size: int) -> int:
        return max(1, size // max(1, self.row_bytes))

    def keys(self, block: Array) -> list[Key]:
        if self._are_records:
            _, offset, size = self._spec.record_layout
            return [
                Key("0", "bytes", _bytes_fields(block, offset, size, key)) for key in self.sort_keys
            ]
        columns = self._columns(block)
        return [
            Key(key.column, columns[key.column].dtype.name, _fields(columns[key.column], key))
            for key in self.sort_keys
        ]

    def _columns(self, block: Array) -> dict[str, Array]:
        dtype, row_shape = self.layouts[0].dtype, self.layouts[0].shape[1:]
        if self._are_records:
            return {"0": block}
        array: Array = np.ndarray((len(block), *row_shape), dtype, block)
        if dtype.names is not None:
            return {name: array[name] for name in dtype.names}
        return {str(i): column for i, column in enumerate(array.T if row_shape else [array])}


def _records_layout(source: Input, record_size: int) -> Layout:
    size = source.path.stat().st_size
    if size % record_size:
        raise InputError(
            f"{source.name!r} has {size:,} bytes, which is no multiple of the record "
            f"size, {record_size}. Check record_size, and that the file is whole."
        )
    return Layout(*source, np.dtype(np.uint8), (size // record_size, record_size))


def _no_header(_: int) -> bytes:
    return b""


def _is_bytes(column: Array) -> bool:
    return column.ndim == 1 and column.dtype.kind in "SV" and column.dtype.names is None


def _is_plain(column: Array) -> bool:
    if _is_bytes(column):
        return column.itemsize > 0
    is_number = column.ndim == 1 and is_sortable(column.dtype)
    return is_number and column.dtype.isnative and column.flags.aligned


def _fields(column: Array, key: SortKey) -> list[Field]:
    dtype = column.dtype
    if not dtype.itemsize:
        return []
    if column.ndim == 1 and dtype.kind == "U":
        return string_fields(_unpadded(_as_utf8(column, key)), key)
    if _is_bytes(column):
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
