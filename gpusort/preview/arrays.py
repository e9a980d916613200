"""The preview of NumPy arrays, bare values and fixed records."""

import io
import math

import numpy as np

from gpusort.by import SortKey, find_columns
from gpusort.errors import InputError
from gpusort.formats import npy, read_layouts
from gpusort.formats.layout import Layout
from gpusort.formats.row_keys import columns_of, plain_fields
from gpusort.formats.rows import records_bytes
from gpusort.keys import DType
from gpusort.preview import ROWS, Preview, PreviewColumn, shown_bytes, shown_cell
from gpusort.preview.peek import Head, OutOfReachError, Peek, in_memory
from gpusort.spec import FormatName, SortSpec

_HEAD_BYTES = 4 << 20


def preview_array(format_name: FormatName, file: Peek, spec: SortSpec) -> Preview:
    head = file.head(_HEAD_BYTES)
    with in_memory(head.data, file.name, _unpacked_size(format_name, file, head, spec)) as source:
        if format_name == "records":
            size, key_offset, key_size = spec.record_layout
            layout = Layout(source, np.dtype(f"V{size}"), (records_bytes(source, size) // size,))
            fields = {"0": (np.dtype(f"V{key_size}"), key_offset)}
        else:
            (layout,) = read_layouts([source], spec)
            fields = columns_of(layout.dtype, layout.shape[1:])
    find_columns(spec.by, list(fields), False, file.name)

    def cell(row: int, dtype: DType, offset: int) -> str | None:
        position = row * layout.row_bytes + offset
        if layout.is_by_column:
            position = offset * layout.rows + row * dtype.itemsize
        start, stop = layout.offset + position, layout.offset + position + dtype.itemsize
        if stop <= len(head.data):
            return _shown(head.data[start:stop], dtype)
        try:
            return None if file.compression else _shown(file.read_at(start, stop), dtype)
        except OutOfReachError:
            return None

    rows = [[cell(row, *own) for own in fields.values()] for row in range(min(ROWS, layout.rows))]
    return Preview(
        format=format_name,
        columns=[_column(format_name, name, dtype) for name, (dtype, _) in fields.items()],
        rows=rows,
        is_partial=any(None in row for row in rows),
    )


def _unpacked_size(format_name: FormatName, file: Peek, head: Head, spec: SortSpec) -> int:
    """Only the whole of a packed file tells, so there it is a size that the reader accepts."""
    if file.compression is None:
        return file.size
    if head.is_whole:
        return len(head.data)
    if format_name == "npy":
        shape, _, dtype = npy.read_header(top := io.BytesIO(head.data), file.name)
        return min(max(0, top.tell() + math.prod(shape) * dtype.itemsize), 2**62)
    row_bytes = np.dtype(spec.dtype).itemsize if spec.dtype else spec.record_layout[0]
    return len(head.data) // row_bytes * row_bytes


def _column(format_name: FormatName, name: str, dtype: DType) -> PreviewColumn:
    kind = "bytes" if format_name == "records" else dtype.name
    try:
        plain_fields(dtype, 0, dtype.itemsize, SortKey(column=name))
    except InputError as error:
        return PreviewColumn(name=name, type=kind, sortable=False, problem=str(error))
    return PreviewColumn(name=name, type=kind)


def _shown(data: bytes, dtype: DType) -> str | None:
    if not data or (dtype.kind == "V" and dtype.names is None and not dtype.shape):
        return shown_bytes(data)
    if dtype.kind == "U":  # NumPy would raise for codes that are not Unicode
        codec = "utf-32-be" if dtype.byteorder == ">" else "utf-32-le"
        return shown_cell(data.decode(codec, "replace").rstrip("\0"))
    return shown_cell(np.frombuffer(data, dtype)[0])
